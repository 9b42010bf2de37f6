"""How closely and how smoothly bodyfit follows real takes, each fitted by itself. `score.py` measures accuracy.

The two longest takes are cut short at 22 s. Arguments choose takes by part of their names.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import loky
import numpy as np
from common import DATA, MARKER_TAKES, cell, print_table

import bodyfit
from bodyfit.baselines.rigid_fill import fill_gaps_rigidly
from bodyfit.body.anthropometry import hand_length, stature
from bodyfit.body.model import FIRST, body_of
from bodyfit.body.placement import site_normals
from bodyfit.body.skeleton import BODY_JOINT_COUNT, hinge_flexion, to_local
from bodyfit.calibration.shape_prior import largest_deviation
from bodyfit.calibration.subject.calibrate import calibrate
from bodyfit.calibration.subject.frames import candidate_frames
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.cleanup.filling import fill_gaps
from bodyfit.evaluation import measures, surface
from bodyfit.evaluation.ground import planted_speeds
from bodyfit.evaluation.withholding import edge_jumps, with_gaps
from bodyfit.fitting.problem import Problem
from bodyfit.pipeline.solve import fit_clean_take
from bodyfit.priors.prior import default_priors
from bodyfit.report import comparing
from bodyfit.session.saved import SavedFit

TAKES = (*MARKER_TAKES, "opencap/markerflip_DJ1.trc", "rehazenter/2014001_C1_01.c3d", "nimble/2022_01_0403.c3d")
SHOULDER_SITES = ("acromion", "shoulder", "scapula")
PAPER_STRETCHES = 4
MOST_FRAMES = 2600


def mean_mm(values):
    known = np.asarray(values)[np.isfinite(values)]
    return 1000 * known.mean() if known.size else np.nan


def misses(sites, take):
    return np.linalg.norm(sites - take.markers.positions, axis=-1)


def whole_take_figures(saved, take):
    fit = saved.fit
    subject = saved.subject
    shoulders = [any(word in subject.markers[label].site for word in SHOULDER_SITES) for label in take.markers.labels]
    yield "residual", mean_mm(misses(fit.markers, take))
    yield "shoulder residual", mean_mm(misses(fit.markers, take)[:, shoulders])
    yield "jitter m/s²", measures.jitter(replace(fit, joints=fit.joints[:, :BODY_JOINT_COUNT]))
    yield "foot sliding mm/s", mean_mm(planted_speeds(fit.markers, fit, subject, take))
    yield "the markers' own foot sliding mm/s", mean_mm(planted_speeds(take.markers.positions, fit, subject, take))

    frames = measures.spread_frames(fit, 40)
    yield "off the stand-off", 1000 * surface.standoff_deviation(fit, subject, take, frames)
    yield "marker–surface", mean_mm(np.abs(surface.marker_surface(fit, take, frames)))
    distances = []
    for first in take.well_seen[np.arange(PAPER_STRETCHES) * len(take.well_seen) // PAPER_STRETCHES]:
        part = take.at(slice(first, first + round(take.fps)))
        paper = fit_clean_take(part, subject, {0: Settings(preset="paper")})
        distances.append(surface.marker_surface(paper, part, measures.spread_frames(paper, 10)))
    yield "marker–surface, `--preset paper`", mean_mm(np.abs(np.concatenate(distances)))

    on_first = calibrate(
        body_of(FIRST), default_priors(), "first", [candidate_frames(take, 1)], subject.given, Progress()
    )
    on_first = on_first.changed(markers=subject.markers | on_first.markers)
    sites = fit_clean_take(take, on_first, saved.schedule).markers
    yield f"shoulder residual on `{FIRST}`", mean_mm(misses(sites, take)[:, shoulders])


def gap_figures(saved, take):
    """The subject is calibrated anew without the hidden samples."""
    gappy, hidden = with_gaps(take)
    subject = comparing.calibrate_ours([saved.path])
    fit = fit_clean_take(gappy, subject, saved.schedule)
    yield "jump at a gap's edge", mean_mm(edge_jumps(fit.markers, take, hidden))
    fill = fill_gaps(Problem.of(fit.body, default_priors(), Settings(), subject, gappy), fit, hidden)
    yield "fill error", mean_mm(misses(np.where(np.isnan(fill), fit.markers, fill), take)[hidden])
    rigid_fills = [fill_gaps_rigidly(gappy.markers.positions, donor_count) for donor_count in (3, 4, 5)]
    yield "rigid fill error", min(mean_mm(misses(positions, take)[hidden]) for positions in rigid_fills)


def subject_row(saved):
    """A swollen body or sliding markers would flatter the residual."""
    fit = saved.fit
    subject = saved.subject
    on_skin = [marker for marker in subject.markers.values() if not marker.wand]
    nominal = 1000 * subject.given.standoff * site_normals(fit.body, [marker.site for marker in on_skin])
    return {
        "slide": f"{np.linalg.norm([marker.offset_mm for marker in on_skin] - nominal, axis=1).mean():.0f}",
        "wands": len(subject.markers) - len(on_skin),
        "stature m": f"{stature(fit.body, fit.betas):.2f}",
        "hand": f"{1000 * hand_length(fit.body, fit.betas):.0f}",
        "largest beta": f"{largest_deviation(fit.body, fit.betas):.1f}",
        "least bend °": f"{np.degrees(hinge_flexion(to_local(fit.pose().world)).min()):.0f}",
        "longest stray s": f"{measures.longest_stray(fit, subject, saved.take):.2f}",
    }


def real_take(name):
    with tempfile.TemporaryDirectory() as scratch:
        (outcome,) = bodyfit.fit_session(DATA / "markers" / name, scratch, frames=slice(0, MOST_FRAMES), jobs=1)
        saved = SavedFit(outcome.path)
        take = comparing.compared_take(saved, gaps=False)
        return dict([*whole_take_figures(saved, take), *gap_figures(saved, take)]), subject_row(saved)


if __name__ == "__main__":
    names = [name for name in TAKES if any(part in name for part in sys.argv[1:] or [""])]
    figures, subjects = zip(*loky.get_reusable_executor().map(real_take, names), strict=True)
    means = [{"": key, "mean": cell(np.nanmean([take[key] for take in figures]), 2)} for key in figures[0]]
    print_table(f"Means over {len(names)} real takes, in mm unless stated", means)
    rows = [{"take": Path(name).stem[:20]} | row for name, row in zip(names, subjects, strict=True)]
    print_table("The subjects", rows)

"""Accuracy beside MoSh++ and Momentum, in one run: on real takes, each fitted by itself, and on simulation.

The two longest takes are cut short at 22 s. Arguments choose parts: `simulation`, or part of a real take's name.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import loky
import numpy as np
from common import DATA, MARKER_TAKES, cell, print_table
from peers import MOMENTUM_PYTHON, momentum_fit

import bodyfit
from bodyfit.baselines import mosh
from bodyfit.baselines.rigid_fill import rigid_fill as rigidly_filled
from bodyfit.body.anthropometry import hand_length, stature
from bodyfit.body.model import FIRST, body_of
from bodyfit.body.placement import site_normals
from bodyfit.body.skeleton import BODY_JOINT_COUNT, hinge_flexion, to_local
from bodyfit.calibration.subject.calibrate import calibrate
from bodyfit.calibration.subject.frames import thinned
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.cleanup.filling import filled
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.evaluation import measures, surface
from bodyfit.evaluation.ground import planted_speeds
from bodyfit.evaluation.withholding import edge_jumps, with_gaps
from bodyfit.fitting.problem import Problem
from bodyfit.pipeline.solve import fitted
from bodyfit.priors.prior import default_priors
from bodyfit.report import comparing
from bodyfit.session.saved import Saved

TAKES = (*MARKER_TAKES, "opencap/markerflip_DJ1.trc", "rehazenter/2014001_C1_01.c3d", "nimble/2022_01_0403.c3d")
TUNED_ON = ("squat", "85_02", "85_12", "cmu_02_05", "HDM_bd_05-01_01_120", "kinematics_tennis_serve_nan")
"""Their subjects had a part in setting the skinning, the bridging of gaps or the smoothing."""
OURS = "bodyfit"
MOSH = "MoSh++"
MOMENTUM = "Momentum"
RIGID = "rigid fill"
RECORDED = "the markers"
SHOULDER_SITES = ("acromion", "shoulder", "scapula")
SEED = 2028
PAPER_STRETCHES = 4
MOST_FRAMES = 2600


def mean_mm(values):
    known = np.asarray(values)[np.isfinite(values)]
    return 1000 * known.mean() if known.size else np.nan


def misses(sites, take):
    return np.linalg.norm(sites - take.markers.positions, axis=-1)


def with_body_joints(fit, joints):
    return replace(fit, joints=joints[:, :BODY_JOINT_COUNT])


def peers_of(saved, gaps):
    body = saved.fit.body
    hand = default_priors().hand.examples[0]
    take = comparing.compared_take(saved, gaps)
    calibration = comparing.calibrate_theirs([saved.path], gaps)
    fits = {MOSH: mosh.track(body, hand, calibration, saved.subject, take, saved.fit.up_axis)}
    return fits | ({MOMENTUM: momentum_fit(take, saved.subject)} if MOMENTUM_PYTHON.exists() else {})


def whole_take_figures(saved, take):
    fit, subject, fits = saved.fit, saved.subject, {OURS: saved.fit} | peers_of(saved, gaps=False)
    shoulders = [any(word in subject.markers[label].site for word in SHOULDER_SITES) for label in take.markers.labels]
    for method, own in fits.items():
        yield "residual", method, mean_mm(misses(own.markers, take))
        yield "shoulder residual", method, mean_mm(misses(own.markers, take)[:, shoulders])
        yield "jitter m/s²", method, measures.jitter(with_body_joints(fit, own.joints))
        yield "foot sliding mm/s", method, mean_mm(planted_speeds(own.markers, fit, subject, take))
    yield "foot sliding mm/s", RECORDED, mean_mm(planted_speeds(take.markers.positions, fit, subject, take))

    frames = measures.spread_frames(fit, 40)
    for method in (OURS, MOSH):
        yield "off the stand-off", method, 1000 * surface.standoff_deviation(fits[method], subject, take, frames)
        yield "marker–surface", method, mean_mm(np.abs(surface.marker_surface(fits[method], take, frames)))
    distances = []
    for first in take.well_seen[np.arange(PAPER_STRETCHES) * len(take.well_seen) // PAPER_STRETCHES]:
        part = take.at(slice(first, first + round(take.fps)))
        paper = fitted(part, subject, {0: Settings(preset="paper")})
        distances.append(surface.marker_surface(paper, part, measures.spread_frames(paper, 10)))
    yield "marker–surface, `--preset paper`", OURS, mean_mm(np.abs(np.concatenate(distances)))

    on_first = calibrate(body_of(FIRST), default_priors(), "first", [thinned(take, 1)], subject.given, Progress())
    on_first = on_first.changed(markers=subject.markers | on_first.markers)
    sites = fitted(take, on_first, saved.schedule).markers
    yield f"shoulder residual on `{FIRST}`", OURS, mean_mm(misses(sites, take)[:, shoulders])


def gap_figures(saved, take):
    """Every method calibrates anew without the hidden samples."""
    gappy, hidden = with_gaps(take)
    subject = comparing.calibrate_ours([saved.path])
    ours = fitted(gappy, subject, saved.schedule)
    for method, own in ({OURS: ours} | peers_of(saved, gaps=True)).items():
        yield "gap error", method, mean_mm(misses(own.markers, take)[hidden])
        yield "jump at a gap's edge", method, mean_mm(edge_jumps(own.markers, take, hidden))
        if method != OURS:
            yield "fill error", method, mean_mm(misses(own.markers, take)[hidden])
    fill = filled(Problem.of(ours.body, default_priors(), Settings(), subject, gappy), ours, hidden)
    yield "fill error", OURS, mean_mm(misses(np.where(np.isnan(fill), ours.markers, fill), take)[hidden])
    yield "fill error", RIGID, min(mean_mm(misses(rigid_fill(gappy, hidden, n), take)[hidden]) for n in (3, 4, 5))


def rigid_fill(gappy, hidden, donor_count):
    fill = gappy.markers.positions.copy()
    for marker, seen in enumerate(gappy.markers.seen.T):
        for first, last in (run for run in runs_of(~seen) if hidden[slice(*run), marker].any()):
            fill[first:last, marker] = rigidly_filled(gappy.markers.positions, marker, first, last, donor_count)
    return fill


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
        "largest beta": f"{np.abs(fit.betas).max():.1f}",
        "least bend °": f"{np.degrees(hinge_flexion(to_local(fit.pose().world)).min()):.0f}",
        "longest stray s": f"{measures.longest_stray(fit, subject, saved.take):.2f}",
    }


def real_take(name):
    with tempfile.TemporaryDirectory() as scratch:
        (outcome,) = bodyfit.fit_session(DATA / "markers" / name, scratch, frames=slice(0, MOST_FRAMES), jobs=1)
        saved = Saved(outcome.path)
        take = comparing.compared_take(saved, gaps=False)
        figures = [*gap_figures(saved, take), *whole_take_figures(saved, take)]
        return {(measure, method): value for measure, method, value in figures}, subject_row(saved)


def summary_rows(takes):
    for measure in dict.fromkeys(measure for measure, _ in takes[0]):
        methods = [method for method in (OURS, MOSH, MOMENTUM, RIGID, RECORDED) if (measure, method) in takes[0]]
        table = np.array([[figures[measure, method] for method in methods] for figures in takes])
        table = table[np.isfinite(table).all(1)]
        means = dict(zip(methods, table.mean(0), strict=True))
        rivals = table[:, 1:]
        row = {"": measure} | {key: cell(means.get(key, np.nan), 2) for key in (OURS, MOSH, MOMENTUM, RIGID, RECORDED)}
        yield row | {
            "over the best other": cell(means[OURS] / rivals.mean(0).min(), 2) if rivals.size else "",
            "worst take": cell((table[:, 0] / rivals.min(1)).max(), 2) if rivals.size else "",
        }


def print_real(names, results):
    by_name = {Path(name).stem: result for name, result in zip(names, results, strict=True)}
    held_out = {name: result for name, result in by_name.items() if name not in TUNED_ON}
    for title, some in (("real takes", by_name), ("of them, whose subjects the latest tuning never saw", held_out)):
        if some:
            takes = [figures for figures, _ in some.values()]
            print_table(f"Means over {len(some)} {title}, in mm unless stated", list(summary_rows(takes)))
    columns = ("gap error", "fill error", "residual", "shoulder residual", f"shoulder residual on `{FIRST}`")

    def beside_best_other(figures, measure):
        others = [value for (own, method), value in figures.items() if own == measure and method != OURS]
        return cell(figures[measure, OURS]) + (f" ({cell(min(others))})" if others else "")

    rows = [
        {"take": name[:20]} | {key: beside_best_other(figures, key) for key in (*columns, "jitter m/s²")}
        for name, (figures, _) in by_name.items()
    ]
    print_table("By take, with the best other method in brackets", rows)
    print_table("The subjects", [{"take": name[:20]} | row for name, (_, row) in by_name.items()])


def against_truth(path, root):
    saved = Saved(path)
    name = path.relative_to(root / "out")
    truth = bodyfit.load(root / "session/truth" / name)
    fits = {OURS: saved.fit, MOSH: bodyfit.load(root / "out/compare/fits" / name)}
    if MOMENTUM_PYTHON.exists():
        fits[MOMENTUM] = momentum_fit(replace(saved.take, views=None), saved.subject)
    rows = {}
    true_body = with_body_joints(truth, truth.joints)
    for method, fit in (fits | {"the truth": truth}).items():
        body = with_body_joints(truth, fit.joints)
        has_mesh = method != MOMENTUM
        rows[method] = [
            mean_mm(measures.vertex_errors(fit, truth, measures.spread_frames(fit, 25))) if has_mesh else np.nan,
            mean_mm(measures.joint_errors(body, true_body)),
            mean_mm(measures.joint_errors(fit, truth)[:, BODY_JOINT_COUNT:]) if has_mesh else np.nan,
            measures.jitter(body),
            abs(measures.lag(body, true_body)),
        ]
    return rows, np.nanmean(np.ma.masked_invalid(measures.hand_reprojection(truth, saved.take.views)).mean(-1))


def print_simulation(root, pool):
    bodyfit.simulate(root / "session", subjects=2, seed=SEED)
    paths = [outcome.path for outcome in bodyfit.fit_session(root / "session", root / "out")]
    table = bodyfit.compare(root / "out", unseen_camera=True).table
    takes, floors = zip(*pool.map(against_truth, paths, [root] * len(paths)), strict=True)
    ours, theirs, _ = (estimate.value for estimate in table["hand reprojection, px"])
    hands = {OURS: ours, MOSH: theirs, "the truth": np.mean(floors)}
    rows = []
    for method in takes[0]:
        figures = np.array([take[method] for take in takes])
        means = zip(("vertices mm", "body joints mm", "finger joints mm", "jitter m/s²"), figures.mean(0), strict=False)
        last = {
            "worst take's vertices": cell(figures[:, 0].max()),
            "worst lag, frames": cell(figures[:, -1].max(), 2),
            "hands in an unseen camera, px": cell(hands.get(method, np.nan), 2),
        }
        rows.append({"": method} | {title: cell(mean) for title, mean in means} | last)
    print_table("Simulation: two subjects with scans, six exercises, markers and views", rows)
    rows = [dict(zip(("", OURS, MOSH, "difference"), (name, *cells), strict=True)) for name, cells in table.items()]
    print_table("`bodyfit compare` on the same, with 95% intervals", rows)


if __name__ == "__main__":
    wanted = sys.argv[1:] or [""]
    pool = loky.get_reusable_executor()
    if not MOMENTUM_PYTHON.exists():
        print(f"Momentum is left out: there is no {MOMENTUM_PYTHON}.")
    names = [name for name in TAKES if DATA.is_dir() and any(part in name for part in wanted)]
    if names:
        print_real(names, list(pool.map(real_take, names)))
    if any(part in "simulation" for part in wanted):
        with tempfile.TemporaryDirectory() as scratch:
            print_simulation(Path(scratch), pool)

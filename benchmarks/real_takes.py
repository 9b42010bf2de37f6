"""Accuracy on real recordings, each fitted by itself with no option."""

import tempfile
from pathlib import Path

import numpy as np
from common import DATA, MARKER_TAKES, fit_from_nothing, fitted_take, print_table, subject_of

import bodyfit
from bodyfit.body.anthropometry import hand_length, stature
from bodyfit.body.placement import site_normals
from bodyfit.body.skeleton import hinge_flexion, to_local
from bodyfit.evaluation import measures, surface
from bodyfit.evaluation.withholding import gap_errors


def marker_row(name, out):
    (outcome,) = bodyfit.fit_session(DATA / "markers" / name, out)
    fit, take = outcome.load(), fitted_take(outcome)
    subject, frames = subject_of(fit), measures.spread_frames(fit, 40)
    on_skin = [marker for marker in subject.markers.values() if not marker.wand]
    nominal = 1000 * subject.given.standoff * site_normals(fit.body, [marker.site for marker in on_skin])
    return {
        "take": Path(name).stem[:20],
        "residual": f"{outcome.quality.residual_mm:.1f}",
        "gap error": f"{1000 * gap_errors(take, fit_from_nothing).mean():.1f}",
        "marker–surface": f"{1000 * np.nanmean(np.abs(surface.marker_surface(fit, take, frames))):.1f}",
        "off stand-off": f"{1000 * surface.standoff_deviation(fit, subject, take, frames):.1f}",
        "slide": f"{np.linalg.norm([marker.offset_mm for marker in on_skin] - nominal, axis=1).mean():.0f}",
        "wands": len(subject.markers) - len(on_skin),
        "stature m": f"{stature(fit.body, fit.betas):.2f}",
        "hand": f"{1000 * hand_length(fit.body, fit.betas):.0f}",
        "largest beta": f"{np.abs(fit.betas).max():.1f}",
        "least bend °": f"{np.degrees(hinge_flexion(to_local(fit.pose().world)).min()):.0f}",
        "longest stray s": f"{measures.longest_stray(fit, subject, take):.2f}",
    }


with tempfile.TemporaryDirectory() as scratch:
    rows = [marker_row(name, Path(scratch, str(number))) for number, name in enumerate(MARKER_TAKES)]
    print_table("Real markers, in mm unless stated", rows)

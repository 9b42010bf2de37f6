"""Every real marker file, fitted with no option, and the time that its report takes."""

import tempfile
import time
from pathlib import Path

from common import DATA, print_table, subject_of

import bodyfit
from bodyfit.body.anthropometry import mass, stature
from bodyfit.calibration.shape_prior import largest_deviation


def row(outcome):
    fit = outcome.load()
    subject = subject_of(fit)
    return {
        "take": outcome.take[:24],
        "markers": len(fit.marker_labels),
        "placed by motion": sum(subject.markers[label].by == "motion" for label in fit.marker_labels),
        "residual mm": f"{outcome.quality.residual_mm:.1f}",
        "touched %": f"{100 * outcome.quality.repaired_share:.2f}",
        "body": f"{stature(fit.body, fit.betas):.2f} m, {mass(fit.body, fit.betas):.0f} kg",
        "largest beta": f"{largest_deviation(fit.body, fit.betas):.1f}",
    }


with tempfile.TemporaryDirectory() as scratch:
    began = time.perf_counter()
    outcomes = bodyfit.fit_session(DATA / "markers", scratch)
    between = time.perf_counter()
    bodyfit.write_report(Path(scratch))
    print(f"Fitting took {between - began:.0f} s, and the report {time.perf_counter() - between:.0f} s.")
    print_table("Every marker file", [row(outcome) for outcome in outcomes if not outcome.error])
    for outcome in (outcome for outcome in outcomes if outcome.error):
        print(f"Refused: {outcome.error}")

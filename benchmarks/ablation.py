"""What three of the terms buy on real markers: the same takes and subjects, fitted with one lambda at zero."""

import tempfile

import loky
import numpy as np
from common import DATA, cell, print_table

import bodyfit
from bodyfit.capture.settings import Settings
from bodyfit.evaluation import measures, surface
from bodyfit.evaluation.withholding import with_gaps
from bodyfit.pipeline.solve import fit_clean_take
from bodyfit.report import comparing
from bodyfit.session.saved import SavedFit

MARKER_TERMS = ("collision", "body_prior", "temporal")
REAL_TAKES = ("cmu/85_02.c3d", "optitrack_ktk/kinematics_tennis_serve_nan.c3d")


def without(term):
    return {0: Settings(lambdas={term: 0} if term else {})}


def real_figures(path):
    take = comparing.compared_take(SavedFit(path), gaps=False)
    subject = comparing.calibrate_ours([path])
    gappy, hidden = with_gaps(take)
    off = np.random.default_rng(0).permutation(len(take.markers.labels)) % 2 == 1
    sparse = take.with_positions(np.where(off[:, None], np.nan, take.markers.positions))
    for term in (None, *MARKER_TERMS):
        fit = fit_clean_take(gappy, subject, without(term))
        misses = 1000 * measures.residuals(fit, take)
        unworn = 1000 * measures.residuals(fit_clean_take(sparse, subject, without(term)), take)[:, off]
        # Measuring it takes longer than all the rest.
        inside = surface.penetration(fit, measures.spread_frames(fit, 24)) if term in (None, "collision") else np.nan
        yield {
            "gap error mm": misses[hidden].mean(),
            "the same with half of the markers off throughout": np.nanmean(unworn),
            "residual mm": np.nanmean(misses[~hidden]),
            "jitter m/s²": measures.jitter(fit),
            "penetration cm³": 1e6 * np.mean(inside),
        }


def listed_figures(path):
    return list(real_figures(path))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = bodyfit.fit_session([DATA / "markers" / name for name in REAL_TAKES], scratch)
        by_take = list(loky.get_reusable_executor().map(listed_figures, [outcome.path for outcome in outcomes]))
    rows = [
        {"without": f"`{term}`" if term else "nothing"}
        | {key: cell(np.mean([take[key] for take in takes]), 2) for key in takes[0]}
        for term, takes in zip((None, *MARKER_TERMS), zip(*by_take, strict=True), strict=True)
    ]
    print_table("Real markers, five of them hidden in every other second", rows)

"""What each of the six terms buys: the same takes and subjects, fitted with one lambda at zero.

The argument `real` or `simulation` runs that part alone.
"""

import sys
import tempfile
from pathlib import Path

import loky
import numpy as np
from common import DATA, cell, print_table

import bodyfit
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.capture.settings import Settings
from bodyfit.evaluation import measures, surface
from bodyfit.evaluation.withholding import with_gaps
from bodyfit.pipeline.solve import fitted
from bodyfit.report import comparing
from bodyfit.session.saved import Saved

SEED = 2029
TERMS = ("markers", "keypoints", "collision", "body_prior", "hand_prior", "temporal")
MARKER_TERMS = ("collision", "body_prior", "temporal")
REAL_TAKES = ("cmu/85_02.c3d", "optitrack_ktk/kinematics_tennis_serve_nan.c3d")


def without(term):
    return {0: Settings(lambdas={term: 0} if term else {})}


def simulated_figures(path, root):
    saved = Saved(path)
    truth = bodyfit.load(root / "session/truth" / path.relative_to(root / "out"))
    for term in (None, *TERMS):
        fit = fitted(saved.take, saved.subject, without(term))
        joints = 1000 * measures.joint_errors(fit, truth)
        frames = measures.spread_frames(fit, 16)
        yield {
            "vertices mm": 1000 * measures.vertex_errors(fit, truth, frames).mean(),
            "body joints mm": joints[:, :BODY_JOINT_COUNT].mean(),
            "finger joints mm": joints[:, BODY_JOINT_COUNT:].mean(),
            "jitter over the truth's": measures.jitter(fit) / measures.jitter(truth),
        }


def real_figures(path, _):
    take = comparing.compared_take(Saved(path), gaps=False)
    subject = comparing.calibrate_ours([path])
    gappy, hidden = with_gaps(take)
    off = np.random.default_rng(0).permutation(len(take.markers.labels)) % 2 == 1
    sparse = take.with_positions(np.where(off[:, None], np.nan, take.markers.positions))
    for term in (None, *MARKER_TERMS):
        fit = fitted(gappy, subject, without(term))
        misses = 1000 * measures.residuals(fit, take)
        unworn = 1000 * measures.residuals(fitted(sparse, subject, without(term)), take)[:, off]
        # Measuring it takes longer than all the rest.
        inside = surface.penetration(fit, measures.spread_frames(fit, 24)) if term in (None, "collision") else np.nan
        yield {
            "gap error mm": misses[hidden].mean(),
            "the same with half of the markers off throughout": np.nanmean(unworn),
            "residual mm": np.nanmean(misses[~hidden]),
            "jitter m/s²": measures.jitter(fit),
            "penetration cm³": 1e6 * np.mean(inside),
        }


def listed(figures, path, root):
    return list(figures(path, root))


def print_ablation(title, terms, figures, outcomes, root):
    tasks = [loky.get_reusable_executor().submit(listed, figures, outcome.path, root) for outcome in outcomes]
    rows = [
        {"without": f"`{term}`" if term else "nothing"}
        | {key: cell(np.mean([take[key] for take in takes]), 2) for key in takes[0]}
        for term, takes in zip((None, *terms), zip(*(task.result() for task in tasks), strict=True), strict=True)
    ]
    print_table(title, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        parts = sys.argv[1:] or ["simulation", "real"]
        if "simulation" in parts:
            bodyfit.simulate(root / "session", subjects=2, seed=SEED)
            outcomes = bodyfit.fit_session(root / "session", root / "out")
            title = "Simulation: scans, markers and views"
            print_ablation(title, TERMS, simulated_figures, outcomes, root)
        if "real" in parts and DATA.is_dir():
            outcomes = bodyfit.fit_session([DATA / "markers" / name for name in REAL_TAKES], root / "real")
            title = "Real markers, five of them hidden in every other second"
            print_ablation(title, MARKER_TERMS, real_figures, outcomes, root)

"""`bodyfit compare` on real marker takes and on simulation, where both methods are also scored against the truth."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, MARKER_TAKES, print_table

import bodyfit
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.evaluation import measures
from bodyfit.report.comparison_page import OURS, THEIRS


def compare(title, inputs, out, **options):
    began = time.perf_counter()
    outcomes = bodyfit.fit_session(inputs, out, no_scan=True)
    between = time.perf_counter()
    bodyfit.write_report(out)
    print(f"\nFitting took {between - began:.0f} s, and the report {time.perf_counter() - between:.0f} s.")
    table = bodyfit.compare(out, **options).table
    columns = ("", OURS, THEIRS, "difference")
    print_table(title, [dict(zip(columns, (name, *cells), strict=True)) for name, cells in table.items()])
    return outcomes


def truth_row(method, folder, outcomes, session):
    errors = []
    for outcome in outcomes:
        name = Path(outcome.take, outcome.path.name)
        fit, truth = bodyfit.load(folder / name), bodyfit.load(session / "truth" / name)
        joints = measures.joint_errors(fit, truth)
        parts = (
            measures.vertex_errors(fit, truth, measures.spread_frames(fit, 30)),
            joints[:, :BODY_JOINT_COUNT],
            joints[:, BODY_JOINT_COUNT:],
        )
        errors.append([np.mean(part) for part in parts])
    means = [f"{1000 * error:.1f}" for error in np.mean(errors, axis=0)]
    return dict(zip(("", "vertices mm", "body joints mm", "finger joints mm"), (method, *means), strict=True))


with tempfile.TemporaryDirectory() as scratch:
    root = Path(sys.argv[1] if sys.argv[1:] else scratch)  # A folder keeps the pages.
    if DATA.is_dir():
        compare("Real markers", [DATA / "markers" / name for name in MARKER_TAKES], root / "real")
    bodyfit.simulate(root / "session", subjects=2, seed=2028)
    outcomes = compare("Simulation", root / "session", root / "simulated", unseen_camera=True)
    folders = {OURS: root / "simulated", THEIRS: root / "simulated/compare/fits"}
    print_table("Against the truth", [truth_row(*each, outcomes, root / "session") for each in folders.items()])

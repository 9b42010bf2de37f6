"""`bodyfit demo`: a simulated session, fitted and compared with its truth."""

from pathlib import Path

from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.capture.progress import Progress
from bodyfit.evaluation import measures
from bodyfit.io.fit_npz import read_fit
from bodyfit.session.request import Request
from bodyfit.session.run import Outcome, run
from bodyfit.simulation.session import simulate_session


def run_demo(folder: Path, jobs: int | None, progress: Progress) -> tuple[list[Outcome], dict[str, dict[str, float]]]:
    """The outcomes, and each take's errors."""
    session = folder / "session"
    if not session.exists():
        simulate_session(session, (), 1, None, None, 50.0, 0, progress)
    outcomes = run(Request(inputs=(session,), out=folder / "out", jobs=jobs), progress)
    errors = {}
    for outcome in (outcome for outcome in outcomes if outcome.path):
        fit = outcome.load()
        truth = read_fit(session / "truth" / outcome.take / f"{outcome.subject}.fit.npz")
        joints = 1000 * measures.joint_errors(fit, truth)
        errors[outcome.take] = {
            "vertices mm": 1000 * measures.vertex_errors(fit, truth, measures.spread_frames(fit, 30)).mean(),
            "body joints mm": joints[:, :BODY_JOINT_COUNT].mean(),
            "finger joints mm": joints[:, BODY_JOINT_COUNT:].mean(),
        }
    return outcomes, errors

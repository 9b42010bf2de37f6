"""`bodyfit demo`: a simulated session, fitted and compared with its truth."""

from pathlib import Path

from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.capture.progress import Progress
from bodyfit.commands.files import load
from bodyfit.commands.fit import fit_session
from bodyfit.commands.simulate import simulate
from bodyfit.evaluation import measures
from bodyfit.session.outcomes import Outcome


def run_demo(folder: Path, jobs: int | None, progress: Progress) -> tuple[list[Outcome], dict[str, dict[str, float]]]:
    """Simulate `folder/session`, unless it is there, and fit it into `folder/out`.

    Returns:
        The outcomes, and each take's mean errors against the truth in millimetres.
    """
    session = folder / "session"
    if not session.exists():
        simulate(session, subjects=1, fps=50.0, progress=progress)
    outcomes = fit_session(session, folder / "out", jobs=jobs, progress=progress)
    errors = {}
    for outcome in (outcome for outcome in outcomes if outcome.path):
        fit = outcome.load()
        truth = load(session / "truth" / outcome.take / f"{outcome.subject}.fit.npz")
        joint_errors = 1000 * measures.joint_errors(fit, truth)
        errors[outcome.take] = {
            "vertices mm": 1000 * measures.vertex_errors(fit, truth, measures.spread_frames(fit, 30)).mean(),
            "body joints mm": joint_errors[:, :BODY_JOINT_COUNT].mean(),
            "finger joints mm": joint_errors[:, BODY_JOINT_COUNT:].mean(),
        }
    return outcomes, errors

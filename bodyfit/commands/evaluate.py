"""`bodyfit eval`: submissions scored against a truth."""

from pathlib import Path
from typing import Any

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of
from bodyfit.pipeline.bodies import body_from


def evaluate(
    submissions: Paths,
    truth: PathLike,
    out: PathLike,
    *,
    joints: int = 17,
    right_leg_first: bool = False,
    model: PathLike | None = None,
    progress: Progress = QUIET,
) -> list[dict[str, Any]]:
    """Write the leaderboard of some submissions, and return its rows, best first."""
    from bodyfit.evaluation.protocol import Rules
    from bodyfit.report.leaderboard import write_leaderboard

    smplx = body_from(Path(model)) if model else None
    if joints not in (14, 17):
        raise InputError("Score on 17 joints, as the Fit3D paper does, or on 14, as its code does.")
    rules = Rules(joints, right_leg_first, smplx if smplx and smplx.name == "smplx" else None)
    return write_leaderboard(paths_of(submissions), Path(truth), Path(out), rules, progress)

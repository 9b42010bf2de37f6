"""`bodyfit eval`: submissions scored against a truth."""

from pathlib import Path
from typing import Any

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of
from bodyfit.pipeline.bodies import load_body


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
    """Score submissions against a truth, and write `index.html` and `leaderboard.csv`.

    Args:
        submissions: Each is JSON in Fit3D's form, an npz file of joints, or a folder.
        truth: In any of the same forms, such as a benchmark's `private/truth.json`.
        out: The folder to write in.
        joints: 17 as in the Fit3D paper, or 14 as in its code.
        right_leg_first: The submissions' joints 1 to 3 are the right leg.
        model: Your SMPL-X file, to score submissions that give its parameters.
        progress: Hears how far the work has come.

    Returns:
        The leaderboard's rows, best first, with errors in millimetres.
    """
    from bodyfit.evaluation.protocol import Rules
    from bodyfit.report.leaderboard import write_leaderboard

    smplx = load_body(Path(model)) if model else None
    if joints not in (14, 17):
        raise InputError("Score on 17 joints, as the Fit3D paper does, or on 14, as its code does.")
    rules = Rules(joints, right_leg_first, smplx if smplx and smplx.name == "smplx" else None)
    return write_leaderboard(paths_of(submissions), Path(truth), Path(out), rules, progress)

"""`bodyfit compare`: fits beside those of MoSh++."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bodyfit.capture.progress import Progress
from bodyfit.commands.report import page_options
from bodyfit.pipeline.arguments import QUIET, Globs, PathLike, globs_of

if TYPE_CHECKING:
    from bodyfit.report.comparison_page import Comparison


def compare(
    out: PathLike,
    *,
    only: Globs = (),
    images: bool = True,
    second_keypoints: PathLike | None = None,
    unseen_camera: bool = False,
    mosh: PathLike | None = None,
    model: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> "Comparison":
    """Compare an output folder's fits with those of MoSh++, and write the result in its `compare/`.

    Args:
        out: The folder that `fit_session` wrote.
        only: Globs that choose takes, by name or as subject/take.
        images: False leaves out all footage of people.
        second_keypoints: Another detector's keypoints to score the hands against. {take} and {subject} are filled in.
        unseen_camera: Score the hands in cameras that are left out of a refit. It is slower.
        mosh: MoSh++'s own results, with {take} and {subject} filled in. By default the reimplementation is run.
        model: The body model's file that those results are in.
        jobs: How many worker processes to use. By default one for each core.
        progress: Hears how far the work has come.

    Returns:
        The comparison: its `page`, and its `table` of errors with 95% intervals.
    """
    from bodyfit.report.comparison_page import write_comparison

    return write_comparison(
        Path(out),
        globs_of(only),
        page_options(images, False, second_keypoints, unseen_camera),
        jobs,
        progress,
        os.fspath(mosh) if mosh else None,
        Path(model) if model else None,
    )

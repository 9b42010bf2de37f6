"""`bodyfit compare`: fits beside those of MoSh++."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bodyfit.capture.progress import Progress
from bodyfit.commands.report import page_options
from bodyfit.pipeline.arguments import QUIET, PathLike, globs_of

if TYPE_CHECKING:
    from bodyfit.report.comparison_page import Comparison


def compare(
    out: PathLike,
    *,
    only: str | Sequence[str] = (),
    images: bool = True,
    second_keypoints: PathLike | None = None,
    unseen_camera: bool = False,
    mosh: PathLike | None = None,
    model: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> "Comparison":
    """Write the comparison in `compare/`: with MoSh++'s own results and their model, or with the reimplementation."""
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

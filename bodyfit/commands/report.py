"""`bodyfit report`: the QA report of an output folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bodyfit.capture.progress import Progress
from bodyfit.pipeline.arguments import QUIET, PathLike, globs_of
from bodyfit.report.hand_scores import Scoring

if TYPE_CHECKING:
    from bodyfit.report.take_page import Options


def write_report(
    out: PathLike,
    *,
    only: str | Sequence[str] = (),
    images: bool = True,
    videos: bool = False,
    second_keypoints: PathLike | None = None,
    unseen_camera: bool = False,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> Path:
    """Write the QA report of an output folder, and return its index.html. Without `images` it shows no footage."""
    from bodyfit.report.session_page import write_report

    return write_report(
        Path(out), globs_of(only), page_options(images, videos, second_keypoints, unseen_camera), jobs, progress
    )


def page_options(images: bool, videos: bool, second_keypoints: PathLike | None, unseen_camera: bool) -> "Options":
    from bodyfit.report.take_page import Options

    second = str(Path(second_keypoints).absolute()) if second_keypoints else None
    return Options(scoring=Scoring(second_keypoints=second, unseen_camera=unseen_camera), footage=images, film=videos)

"""`bodyfit report`: the QA report of an output folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from bodyfit.capture.progress import Progress
from bodyfit.pipeline.arguments import QUIET, Globs, PathLike, globs_of
from bodyfit.report.hand_scores import Scoring

if TYPE_CHECKING:
    from bodyfit.report.take_page import Options


def write_report(
    out: PathLike,
    *,
    only: Globs = (),
    images: bool = True,
    videos: bool = False,
    second_keypoints: PathLike | None = None,
    unseen_camera: bool = False,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> Path:
    """Write the QA report of an output folder: which seconds need a look, and why.

    Args:
        out: The folder that `fit_session` wrote. The report goes to its `report/`.
        only: Globs that choose the takes to make pages for, by name or as subject/take. Other takes keep theirs.
        images: False leaves out all footage of people.
        videos: Add an overlay video of each take. It is slow.
        second_keypoints: Another detector's keypoints to score the hands against. {take} and {subject} are filled in.
        unseen_camera: Score the hands in cameras that are left out of a refit. It is slower.
        jobs: How many worker processes to use. By default one for each core.
        progress: Hears how far the work has come.

    Returns:
        The report's `index.html`. `summary.csv` lies beside it.
    """
    from bodyfit.report.session_page import write_report

    return write_report(
        Path(out), globs_of(only), page_options(images, videos, second_keypoints, unseen_camera), jobs, progress
    )


def page_options(images: bool, videos: bool, second_keypoints: PathLike | None, unseen_camera: bool) -> "Options":
    """The arguments that `write_report` and `compare` share, as the options of a take's page."""
    from bodyfit.report.take_page import Options

    second = str(Path(second_keypoints).absolute()) if second_keypoints else None
    return Options(scoring=Scoring(second_keypoints=second, unseen_camera=unseen_camera), footage=images, film=videos)

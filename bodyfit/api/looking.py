"""The calls that open, show and judge fits."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from PIL import Image

from bodyfit.api.arguments import QUIET, PathLike, Paths, globs_of, paths_of
from bodyfit.body.fit import Fit
from bodyfit.capture.progress import Progress
from bodyfit.session.bodies import body_from, opened_fit
from bodyfit.session.pictures import picture_of
from bodyfit.session.reviews import add_marks, marks_on
from bodyfit.session.saved import Saved, saved_in
from bodyfit.session.scoring import Scoring

if TYPE_CHECKING:
    from bodyfit.report.comparison_page import Comparison
    from bodyfit.report.take_page import Options


def load(path: PathLike, model: PathLike | None = None) -> Fit:
    """Read a `.fit.npz` file. A model of your own is needed only if it is new to this machine and has moved."""
    if model:
        body_from(Path(model))
    return opened_fit(Path(path))


def picture(path: PathLike, frames: Sequence[int] = (), videos: Paths = ()) -> Image.Image:
    """A saved fit's shaded mesh over its markers, or in each of its cameras."""
    return picture_of(Saved(Path(path)), list(frames), paths_of(videos))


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
        Path(out), globs_of(only), _page_options(images, videos, second_keypoints, unseen_camera), jobs, progress
    )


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
        _page_options(images, False, second_keypoints, unseen_camera),
        jobs,
        progress,
        os.fspath(mosh) if mosh else None,
        Path(model) if model else None,
    )


def review(
    out: PathLike,
    takes: str | Sequence[str],
    verdict: Literal["accepted", "rejected", "cleared"],
    frames: str | slice | None = None,
    note: str = "",
) -> None:
    """Mark the current fits of some takes, or these frames of them."""
    add_marks(Path(out), marks_on(saved_in(Path(out), globs_of(takes)), verdict, frames, note))


def _page_options(images: bool, videos: bool, second_keypoints: PathLike | None, unseen_camera: bool) -> "Options":
    from bodyfit.report.take_page import Options

    second = str(Path(second_keypoints).absolute()) if second_keypoints else None
    return Options(scoring=Scoring(second_keypoints=second, unseen_camera=unseen_camera), footage=images, film=videos)

"""`bodyfit review`: takes and stretches marked as accepted or rejected."""

from pathlib import Path
from typing import Literal

from bodyfit.capture.errors import InputError
from bodyfit.pipeline.arguments import FrameSpan, Globs, PathLike, globs_of
from bodyfit.session.reviews import Mark, add_marks, marks_from_page, marks_on, read_marks
from bodyfit.session.saved import saved_fits_in


def review(
    out: PathLike,
    takes: Globs,
    verdict: Literal["accepted", "rejected", "cleared"],
    frames: FrameSpan | None = None,
    note: str = "",
) -> None:
    """Mark the current fits of some takes, in `OUT/reviews.toml`. Training sets and benchmarks obey the marks.

    Args:
        out: The folder that `fit_session` wrote.
        takes: Globs that choose takes, by name or as subject/take.
        verdict: "accepted", "rejected", or "cleared" to remove a mark.
        frames: Only these of the take, as "A:B" or a slice: from 0, and without B.
        note: For people.

    Raises:
        InputError: No take matches, or the frames begin after one's end.
    """
    add_marks(Path(out), marks_on(saved_fits_in(Path(out), globs_of(takes)), verdict, frames, note))


def import_marks(out: Path, page_file: Path) -> None:
    """Add the marks that a report's page saved as `marks.json` to an output folder's.

    Raises:
        InputError: The file marks a take that the folder does not hold.
    """
    names = {saved.name for saved in saved_fits_in(out)}
    marks = marks_from_page(page_file)
    for mark in marks:
        if mark.take not in names:
            raise InputError(
                f"{page_file}: it marks {mark.take}, which is not in {out}. Give the folder that its report is of."
            )
    add_marks(out, marks)


def list_marks(out: Path) -> list[tuple[Mark, bool]]:
    """An output folder's marks, each with whether it is of the current fit rather than an earlier one."""
    summaries = {saved.name: saved.place.summary() for saved in saved_fits_in(out)}
    keys = {name: summary.key for name, summary in summaries.items() if summary}
    return [(mark, mark.fit in ("", keys.get(mark.take))) for mark in read_marks(out)]

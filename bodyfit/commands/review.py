"""`bodyfit review`: takes and stretches marked as accepted or rejected."""

import json
from pathlib import Path

from bodyfit.capture.errors import InputError
from bodyfit.io.files import LARGEST_SETTINGS, read_text, reading
from bodyfit.pipeline.arguments import FrameSpan, Globs, PathLike, globs_of
from bodyfit.session.catalogue import Catalogue, saved_fits_in
from bodyfit.session.reviews import Mark, Reviews, Verdict, add_marks, read_marks


def review(
    out: PathLike,
    takes: Globs,
    verdict: Verdict,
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
    catalogue = Catalogue.read(Path(out), globs_of(takes))
    reviews = map(catalogue.review, catalogue.some_fits())
    add_marks(Path(out), [mark for of_fit in reviews for mark in of_fit.new_marks(verdict, frames, note)])


def import_marks(out: Path, page_file: Path) -> None:
    """Add the marks that a report's page saved as `marks.json` to an output folder's.

    Raises:
        InputError: The file marks a take that the folder does not hold.
    """
    names = {saved.name for saved in saved_fits_in(out)}
    with reading(page_file, "a file of marks", "Give the marks.json that the report's page saved.", LARGEST_SETTINGS):
        marks = Reviews.checked(json.loads(read_text(page_file))).marks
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

"""`bodyfit review`: takes and stretches marked as accepted or rejected."""

import json
from pathlib import Path

from bodyfit.capture.errors import InputError
from bodyfit.io.files import LARGEST_SETTINGS, read_text, reading
from bodyfit.pipeline.arguments import FrameSpan, Globs, PathLike, globs_of
from bodyfit.report.session_page import show_new_marks
from bodyfit.session.catalogue import Catalogue, stored_fits
from bodyfit.session.reviews import Mark, Verdict, add_marks, add_page_marks


def review(
    out: PathLike,
    takes: Globs,
    verdict: Verdict,
    frames: FrameSpan | None = None,
    note: str = "",
) -> None:
    """Mark the current fits of some takes, in `OUT/reviews.toml`. The report, if there is one, shows the marks at once.

    Exports of the folder, training sets and benchmarks obey them.

    Args:
        out: The folder that `fit_session` wrote.
        takes: Globs that choose takes, by name or as subject/take.
        verdict: "accepted" or "rejected"; "noted" for a note alone; or "cleared" to take back every verdict within the
            frames. Notes stay.
        frames: Only these of the take, as "A:B" or a slice: from 0, and without B.
        note: For people. It is added to any earlier note on the same frames.

    Raises:
        InputError: No take matches, or the frames begin after one's end.
    """
    catalogue = Catalogue.read(Path(out), globs_of(takes))
    reviews = map(catalogue.review, catalogue.some_fits())
    marks = [mark for of_fit in reviews for mark in of_fit.new_marks(verdict, frames, note)]
    add_marks(Path(out), marks)
    show_new_marks(Path(out), {mark.take for mark in marks})


def import_marks(out: Path, page_file: Path) -> None:
    """Add the marks that a report's page saved as `marks.json` to an output folder's.

    Raises:
        InputError: The file marks a take that the folder does not hold.
    """
    Catalogue.read(out)
    names = {saved.name for saved in stored_fits(out)}
    marks = []
    with reading(page_file, "a file of marks", "Give the marks.json that the report's page saved.", LARGEST_SETTINGS):
        for fields in json.loads(read_text(page_file))["marks"]:
            its_id = fields.pop("id", None)
            marks.append((its_id and str(its_id), Mark.checked(fields)))
    for _, mark in marks:
        if mark.take not in names:
            raise InputError(
                f"{page_file}: it marks {mark.take}, which is not in {out}. Give the folder that its report is of."
            )
    add_page_marks(out, marks)
    show_new_marks(out, {mark.take for _, mark in marks})


def list_marks(out: Path) -> list[tuple[Mark, bool]]:
    """The marks on an output folder's listed takes, each with whether it is of the current fit, not an earlier one."""
    catalogue = Catalogue.read(out)
    reviews = [catalogue.review(saved) for saved in catalogue.fits if saved.place.summary()]
    return [(mark, mark in review.marks) for review in reviews for mark in review.all_marks]

"""A reviewer's marks on takes and stretches, kept in `OUT/reviews.toml`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import BeforeValidator

from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record, lower_case
from bodyfit.io.files import LARGEST_SETTINGS, read_text, reading, write_text
from bodyfit.io.toml_records import entry, read_record
from bodyfit.pipeline.options import FrameRange
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER

FILE_NAME = "reviews.toml"


class Mark(Record):
    """A reviewer's verdict on a fit, or on some of its frames."""

    take: str
    """As subject/take."""
    verdict: Annotated[Literal["accepted", "rejected", "cleared"], BeforeValidator(lower_case)]
    frames: FrameRange | None = None
    """Of the take. None is all of it."""
    note: str = ""
    fit: str = ""
    """The key of the fit that was looked at. A mark says nothing of a later one."""

    @property
    def target(self) -> tuple:
        """What it is about. A later mark with the same target replaces it."""
        return self.take, self.fit, self.frames

    def covers(self, first: int, last: int) -> bool:
        """Whether it is about all of the take's frames `first:last`."""
        return self.frames is None or (self.frames[0] <= first and last <= (self.frames[1] or last))


class Reviews(Record):
    """The content of `reviews.toml`."""

    format_version: Literal[1] = 1
    marks: tuple[Mark, ...] = ()


def read_marks(out: Path) -> tuple[Mark, ...]:
    """An output folder's marks, oldest first."""
    return read_record(out / FILE_NAME, Reviews).marks if (out / FILE_NAME).exists() else ()


def add_marks(out: Path, marks: Sequence[Mark]) -> None:
    """Add marks to an output folder. Each replaces any on the same frames of the same fit."""
    (out / STATE_FOLDER).mkdir(exist_ok=True)
    with FileLock(out / STATE_FOLDER / "reviews.lock"):
        kept = {mark.target: mark for mark in (*read_marks(out), *marks)}
        lines = ["# Marks by `bodyfit review`, the report and the viewer.", "format_version = 1"]
        for mark in kept.values():
            if mark.verdict != "cleared":
                fields = mark.model_dump(mode="json", exclude_defaults=True)
                lines += ["", "[[marks]]", *(entry(key, value) for key, value in fields.items())]
        write_text(out / FILE_NAME, "\n".join(lines) + "\n")


def marks_on(fits: Sequence[SavedFit], verdict: str, frames: object, note: str) -> list[Mark]:
    """The same mark for each of some fits, as they now are.

    Raises:
        InputError: The verdict or the frames can't be used.
    """
    marks = []
    for saved in fits:
        mark = Mark.checked(
            {"take": saved.name, "verdict": verdict, "frames": frames, "note": note, "fit": saved.summary.key}
        )
        if mark.frames and mark.frames[0] >= saved.summary.frames[1]:
            raise InputError(
                f"--frames begins at {mark.frames[0]}, but {saved.name} ends at {saved.summary.frames[1]}."
            )
        marks.append(mark)
    return marks


def marks_from_page(path: Path) -> tuple[Mark, ...]:
    """Read the `marks.json` that a report's page saved."""
    with reading(path, "a file of marks", "Give the marks.json that the report's page saved.", LARGEST_SETTINGS):
        return Reviews.checked(json.loads(read_text(path))).marks

"""Reviewers' marks on takes, frames and findings, kept in `OUT/reviews.toml`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from filelock import FileLock
from pydantic import BeforeValidator

from bodyfit.capture.records import Record, lower_case
from bodyfit.io.files import write_text
from bodyfit.io.toml_records import editing_toml, key_as_spelt, read_record
from bodyfit.pipeline.options import FrameRange
from bodyfit.session.store import STATE_FOLDER, Store

FILE_NAME = "reviews.toml"
IMPORTS = "imported_marks"
HEADING = "# Marks by `bodyfit review`, the report and the viewer. You can edit this file.\nformat_version = 1\n"

Verdict = Literal["accepted", "rejected", "noted", "cleared"]


class Mark(Record):
    """A reviewer's verdict or note on a fit, on some of its frames, or on one of its findings."""

    take: str
    """As subject/take."""
    verdict: Annotated[Verdict, BeforeValidator(lower_case)]
    """"noted" is a note with no verdict. "cleared" is never stored: it takes a verdict back."""
    frames: FrameRange | None = None
    """Of the take. None is all of it."""
    finding: str = ""
    """The `Finding.name` of the one finding in those frames that it is about. Blank if it is about the frames."""
    note: str = ""
    fit: str = ""
    """The key of the fit that was looked at. A mark says nothing of a later one."""

    @property
    def target(self) -> tuple:
        """What it is about. A later mark with the same target updates it."""
        return self.take, self.fit, self.frames, self.finding

    def over(self, earlier: "Mark | None") -> "Mark":
        """What is stored once this mark is added. It keeps the earlier note, and a mere note keeps the verdict too."""
        notes = [earlier.note] if earlier and earlier.note else []
        if self.note.strip() not in "".join(notes):
            notes.append(self.note.strip())
        verdict = earlier.verdict if earlier and self.verdict == "noted" else self.verdict
        return self.changed(verdict="noted" if verdict == "cleared" else verdict, note="; ".join(notes))


class Reviews(Record):
    """The content of `reviews.toml`."""

    format_version: Literal[1] = 1
    marks: tuple[Mark, ...] = ()


def read_marks(out: Path) -> tuple[Mark, ...]:
    """An output folder's marks, oldest first."""
    return read_record(out / FILE_NAME, Reviews).marks if (out / FILE_NAME).exists() else ()


def add_marks(out: Path, marks: Sequence[Mark]) -> None:
    """Add marks to an output folder, each `over` any with its target. The file keeps its comments and its notes."""
    path = out / FILE_NAME
    (out / STATE_FOLDER).mkdir(exist_ok=True)
    with FileLock(out / STATE_FOLDER / "reviews.lock"):
        if not path.exists():
            write_text(path, HEADING)
        before = read_marks(out)
        after = {mark.target: mark for mark in before}
        for mark in marks:
            after[mark.target] = mark.over(after.get(mark.target))
        changed = {mark.target: after[mark.target] for mark in marks}
        with editing_toml(path) as document:
            _write_marks(document, before, changed)


def imported_ids(out: Path) -> list[str]:
    """The ids of the marks that were made on the report's pages and have been imported. The pages then forget them."""
    return list(Store(out).state(IMPORTS).get("ids", ()))


def add_page_marks(out: Path, marks: Sequence[tuple[str | None, Mark]]) -> None:
    """Add marks by their ids. One that was imported before is passed over, since it would undo a later verdict."""
    known = dict.fromkeys(imported_ids(out))
    add_marks(out, [mark for its_id, mark in marks if its_id not in known])
    known |= dict.fromkeys(its_id for its_id, _ in marks if its_id)
    Store(out).save_state(IMPORTS, {"ids": list(known)})


def _write_marks(document: Any, before: Sequence[Mark], changed: dict[tuple, Mark]) -> None:
    """Make these changes in the TOML document whose marks are `before`."""
    tables = document.setdefault(key_as_spelt(document, "marks"), tomlkit.aot())
    for index, earlier in reversed(list(enumerate(before))):
        mark = changed.get(earlier.target)
        if mark is None:
            continue
        table = tables[index]
        if _says_nothing(mark) and "#" not in table.as_string():  # A comment would go with its table.
            del tables[index]
            continue
        for field in ("verdict", "note"):
            if getattr(mark, field) != getattr(earlier, field):
                table[key_as_spelt(table, field)] = getattr(mark, field)
    known = {mark.target for mark in before}
    for target, mark in changed.items():
        if target not in known and not _says_nothing(mark):
            tables.append(mark.model_dump(mode="json", exclude_defaults=True))


def _says_nothing(mark: Mark) -> bool:
    return mark.verdict == "noted" and not mark.note

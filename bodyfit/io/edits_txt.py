"""Edit lists: text files of `capture.edits`."""

from collections.abc import Sequence
from pathlib import Path

from bodyfit.capture.edits import Edit, parse_edit
from bodyfit.capture.errors import InputError
from bodyfit.io.files import LARGEST_SETTINGS, read_text, reading, write_text

SUFFIX = ".edits.txt"
HEAD = """\
# Applied from the top down. Frames are rows of the file, A:B, counting from 0 and leaving B out.
# Correct this list and give it back with --edits. With `repair off`, nothing is done but what is listed.
"""


def read_edits(path: Path) -> list[Edit]:
    """Read an edit list. An `InputError` names the file and the line."""
    with reading(path, "an edit list", "Write one edit to a line.", LARGEST_SETTINGS):
        edits = []
        for number, line in enumerate(read_text(path).splitlines(), 1):
            try:
                edits.append(parse_edit(line))
            except InputError as error:
                raise InputError(f"line {number}: {error} Begin a line with # to have it passed over.") from error
        return [edit for edit in edits if edit]


def write_edits(path: Path, edits: Sequence[Edit]) -> None:
    """Write an edit list, under a comment on how to use it."""
    write_text(path, HEAD + "".join(f"{edit}\n" for edit in edits))

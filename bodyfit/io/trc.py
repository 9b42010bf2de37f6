"""TRC marker files, as Motion Analysis, OpenSim and spreadsheets write them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile
from bodyfit.io.files import open_text, reading
from bodyfit.io.tables import Rows, find_heading, next_row, number, on_timeline, rows_of, table_of

FIX = "Export it again as TRC or C3D."
HEADING = re.compile(r'[\s"]*datarate[" ]*?([\t,;|]| (?=\w))', re.IGNORECASE)
"""The line of the header's keys. Its group is the file's separator."""


def read_trc(path: Path) -> MarkerFile:
    """Read a TRC file's markers, in its own unit.

    Raises:
        InputError: It is not one, or is damaged. The message names the file.
    """
    with reading(path, "a TRC file", FIX), open_text(path) as lines:
        separator, keys, rows = _from_heading(lines)
        header = _header(keys, next_row(rows).cells)
        names = next_row(rows).cells[2:]
        axes = [axis for axis in next_row(rows).cells if re.match("(?i)[xyz]", axis)]
        labels = _labels(names, len(axes))
        width = 2 + 3 * len(labels)
        if separator == " ":
            rows = _complete(rows, width)
        table = table_of(rows, range(2, width, 3), width)
        file = on_timeline(labels, table, number(header["datarate"]), header.get("units", ""))
        declared = number(header.get("numframes", ""))
        if len(table.frames) < declared:  # OpenSim ignores the count, so files that were cropped by hand keep theirs.
            note = f"it has {len(table.frames):,} rows, where its header says {declared:,.0f}. Check that it is whole."
            return replace(file, notes=(*file.notes, note))
        return file


def _header(keys: list[str], values: list[str]) -> dict[str, str]:
    """OpenSim skips empty cells, so a value need not stand under its key. Where one is missing, they must."""
    packed = [list(filter(None, cells)) for cells in (keys, values)]
    return dict(zip(*packed, strict=True) if len(packed[0]) == len(packed[1]) else zip(keys, values, strict=False))


def read_start_time(path: Path) -> float:
    """The time of a TRC file's first row in seconds, or 0 if that is blank. The other rows are not read."""
    with reading(path, "a TRC file", FIX), open_text(path) as lines:
        _, _, rows = _from_heading(lines)
        _values, _names, _axes, first = (next_row(rows) for _ in range(4))
        return float(np.nan_to_num(number("".join(first.cells[1:2]))))


def _from_heading(lines: Iterator[str]) -> tuple[str, list[str], Rows]:
    """The file's separator, its header's keys, and the rows after those."""
    heading, lines_before = find_heading(lines, HEADING)
    if heading is None:
        raise InputError(f"it has no line beginning DataRate, or is not UTF-8 text. {FIX}")
    separator = heading[1]
    keys = [key.lower() for key in next_row(rows_of([heading.string], separator)).cells]
    return separator, keys, rows_of(lines, separator, lines_before + 1)


def _labels(names: list[str], axis_count: int) -> list[str]:
    """A label should stand over its X. Where each one does, a blank there is a point with no name."""
    labels = list(filter(None, names))
    are_aligned = not any(names[1::3] + names[2::3])
    if are_aligned and axis_count > 3 * len(labels):
        labels = (names[::3] + [""] * axis_count)[: axis_count // 3]
    if not labels or axis_count % 3:
        raise InputError(f"its header does not give each label the three columns X, Y and Z. {FIX}")
    return labels


def _complete(rows: Rows, width: int) -> Rows:
    """Refuse short rows: spaces can't show which marker is missing."""
    for row in rows:
        if len(row.cells) < width:
            raise InputError(f"line {row.line} has {len(row.cells)} columns, where its header has {width}. {FIX}")
        yield row

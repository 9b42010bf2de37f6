"""TRC marker files, as Motion Analysis, OpenSim and spreadsheets write them."""

import re
from pathlib import Path

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile
from bodyfit.io.files import opened, reading
from bodyfit.io.tables import Rows, next_row, number, on_timeline, rows_of, table_of

FIX = "Export it again as TRC or C3D."


def read_trc(path: Path) -> MarkerFile:
    with reading(path, "a TRC file", FIX), opened(path) as lines:
        for skipped, line in enumerate(lines, 1):  # noqa: B007
            heading = re.match(r'[\s"]*datarate[" ]*?([\t,;|]| (?=\w))', line, re.IGNORECASE)
            if heading:
                break
        else:
            raise InputError(f"it has no line beginning DataRate, or is not UTF-8 text. {FIX}")
        separator = heading[1]
        keys = [key.lower() for key in next_row(rows_of([line], separator))[1]]
        rows = rows_of(lines, separator, skipped)
        header = dict(zip(keys, next_row(rows)[1], strict=False))
        names = next_row(rows)[1][2:]
        axes = [axis for axis in next_row(rows)[1] if re.match("(?i)[xyz]", axis)]
        # A label stands over its X. Where each one does, a blank there is a point with no name.
        labels = list(filter(None, names))
        if not any(names[1::3] + names[2::3]) and len(axes) > 3 * len(labels):
            labels = [*names[::3], *[""] * len(axes)][: len(axes) // 3]
        if not labels or len(axes) % 3:
            raise InputError(f"its header does not give each label the three columns X, Y and Z. {FIX}")
        width = 2 + 3 * len(labels)
        rows = _complete(rows, width) if separator == " " else rows
        table = table_of(rows, range(2, width, 3), width, int(number(header["numframes"])))
        return on_timeline(labels, table, number(header["datarate"]), header.get("units", ""))


def _complete(rows: Rows, width: int) -> Rows:
    """Spaces can't show which marker is missing."""
    for line, cells in rows:
        if len(cells) < width:
            raise InputError(f"line {line} has {len(cells)} columns, where its header has {width}. {FIX}")
        yield line, cells

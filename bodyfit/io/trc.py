"""TRC marker files, as Motion Analysis, OpenSim and spreadsheets write them."""

import re
from pathlib import Path

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.io.files import reading
from bodyfit.io.tables import Rows, number, on_timeline, opened, rows_of, table_of

FIX = "Export it again as TRC or C3D."


def read_trc(path: Path) -> MarkerFile:
    with reading(path, "a TRC file", FIX), opened(path) as lines:
        for skipped, line in enumerate(lines, 1):  # noqa: B007
            if heading := re.match(r'[\s"]*datarate[" ]*?([\t,;|]| (?=\w))', line, re.IGNORECASE):
                break
        else:
            raise InputError(f"it has no line beginning DataRate, or is not UTF-8 text. {FIX}")
        separator = heading[1]
        keys = [key.lower() for key in next(rows_of([line], separator))[1]]
        rows = rows_of(lines, separator, skipped)
        header = dict(zip(keys, next(rows)[1], strict=False))
        labels = tuple(label for label in next(rows)[1][2:] if label)
        next(rows)  # X1, Y1, Z1, …
        width = 2 + 3 * len(labels)
        rows = _complete(rows, width) if separator == " " else rows
        table = table_of(rows, [0, *range(2, width)], width, int(number(header["numframes"])))
        markers = Markers(labels, on_timeline(table))
        return MarkerFile(markers, number(header["datarate"]), int(table[0, 0]), header.get("units", ""))


def _complete(rows: Rows, width: int) -> Rows:
    """Spaces can't show which marker is missing."""
    for line, cells in rows:
        if len(cells) < width:
            raise InputError(f"line {line} has {len(cells)} columns, where its header has {width}. {FIX}")
        yield line, cells

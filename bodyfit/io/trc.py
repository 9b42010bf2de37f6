"""TRC marker files, as Motion Analysis, OpenSim and spreadsheets write them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.io.files import reading

FIX = "Export it again as TRC or C3D."
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


def read_trc(path: Path) -> MarkerFile:
    with reading(path, "a TRC file", FIX), path.open(encoding="utf-8-sig", errors="replace") as lines:
        for skipped, line in enumerate(lines, 1):  # noqa: B007
            if heading := re.match(r'[\s"]*datarate[" ]*?([\t,;|]| (?=\w))', line, re.IGNORECASE):
                break
        else:
            raise InputError(f"it has no line beginning DataRate, or is not UTF-8 text. {FIX}")
        separator = heading[1]
        keys = [key.lower() for key in next(_rows(iter([line]), separator, 0))[1]]
        rows = _rows(lines, separator, skipped)
        header = dict(zip(keys, next(rows)[1], strict=False))
        labels = tuple(label for label in next(rows)[1][2:] if label)
        next(rows)  # X1, Y1, Z1, …
        table = np.array([_numbers(number, cells, labels, separator) for number, cells in rows])
        declared = int(_number(header["numframes"]))
        if len(table) < declared or not len(table):
            raise InputError(
                f"it ends after {len(table)} of its {declared} frames. Copy it again, or correct NumFrames."
            )
        return MarkerFile(
            Markers(labels, _on_timeline(table)), _number(header["datarate"]), int(table[0, 0]), header.get("units", "")
        )


def _rows(lines: Iterator[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """The lines that are not blank, with their numbers."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield skipped + reader.line_num, cells


def _numbers(line: int, cells: list[str], labels: tuple[str, ...], separator: str) -> np.ndarray:
    """The frame's number, its time and its coordinates. Missing markers at the end of a row may be left off."""
    width = 2 + 3 * len(labels)
    if any(cells[width:]) or (separator == " " and len(cells) < width):
        raise InputError(f"line {line} has {len(cells)} columns, where {len(labels)} markers need {width}. {FIX}")
    try:
        values = [_number(cell) for cell in cells[:width]]
    except ValueError as error:
        raise InputError(f"line {line}: {error}. Correct or remove it.") from error
    return np.array(values + [np.nan] * (width - len(values)))


def _number(cell: str) -> float:
    """No capture software groups thousands, so a comma is a decimal one."""
    return np.nan if cell.lower() in MISSING else float(cell.replace(",", "."))


def _on_timeline(table: np.ndarray) -> np.ndarray:
    """Frames left out of the file keep their place, empty."""
    steps = np.diff(table[:, 0])
    if not np.isfinite(table[:, 0]).all() or (steps < 1).any() or steps.sum() > 100 * len(table):
        raise InputError(f"its Frame# column does not count upward. {FIX}")
    # A file that was thinned to a lower rate may keep its old numbers.
    places = np.round((table[:, 0] - table[0, 0]) / (steps.min() if len(steps) else 1)).astype(int)
    positions = np.full((places[-1] + 1, table.shape[1] - 2), np.nan, np.float32)
    positions[places] = table[:, 2:]
    return positions.reshape(len(positions), -1, 3)

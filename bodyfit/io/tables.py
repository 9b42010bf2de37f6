"""What the text formats for markers share: rows of numbers, as capture software and spreadsheets write them."""

import csv
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.capture.wording import counted
from bodyfit.io.files import check_points

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
TIME_ROUNDING = 0.011
RATE_ROUNDING = 0.02
"""Seconds, and a share: spreadsheets keep two decimals, and some exporters write 29.97 Hz as 30 or 29.5."""

Rows = Iterator[tuple[int, list[str]]]
"""The lines that are not blank, with their numbers."""


class Table(NamedTuple):
    frames: Float[np.ndarray, " rows"]
    """The first column."""
    times: Float[np.ndarray, " rows"]
    """The second, or NaN."""
    positions: Float[np.ndarray, "rows K 3"]


def rows_of(lines: Iterable[str], separator: str, skipped: int = 0) -> Rows:
    last_line = ""
    width = 0
    reader = csv.reader(((last_line := text) for text in lines), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        line = skipped + reader.line_num
        if any(cells):
            if len(cells) < width and not last_line.endswith("\n"):
                raise InputError(f"it ends in the middle of line {line}. Copy it again, or end that line.")
            width = len(cells)
            yield line, cells


def next_row(rows: Rows) -> tuple[int, list[str]]:
    row = next(rows, None)
    if row is None:
        raise InputError("it ends within its header. Copy or export it again.")
    return row


def number(cell: str) -> float:
    """No capture software groups thousands, so a comma is a decimal one."""
    try:
        return np.nan if cell.lower() in MISSING else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise InputError(f"{cell!r} is not a plain number. Correct or remove it.") from None


def marker_columns(axes: Sequence[str]) -> list[int]:
    """Where each marker's coordinates begin, in a row that titles them X, Y and Z."""
    titles = [title.upper() for title in axes]
    starts = [column for column, title in enumerate(titles) if title == "X"]
    if (
        not starts
        or any(titles[start : start + 3] != ["X", "Y", "Z"] for start in starts)
        or "Y" in titles[: starts[0]]
    ):
        raise InputError("its header does not give each marker the columns X, Y and Z. Export it again.")
    return starts


def table_of(rows: Rows, starts: Sequence[int], width: int, declared: int = 1, timed: bool = True) -> Table:
    """The markers that begin in these columns, of rows that are `width` long. A row may leave off its last ones."""
    columns = [start + axis for start in starts for axis in range(3)]
    clocks = []
    positions = list[np.ndarray]()
    for line, cells in rows:
        check_points(len(positions) + 1, len(starts))
        if any(cells[width:]):
            raise InputError(f"line {line} has {len(cells)} columns, where its header has {width}. Export it again.")
        present = columns[: bisect_left(columns, len(cells))]
        positions.append(np.full(len(columns), np.nan, np.float32))
        try:
            clocks.append((number(cells[0]), number("".join(cells[1:2])) if timed else np.nan))
            positions[-1][: len(present)] = [number(cells[column]) for column in present]
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
    if len(positions) < max(declared, 1):
        raise InputError(
            f"it ends after {len(positions)} of its {counted(declared, 'frame')}. Copy it again, or correct its header."
        )
    frames, times = np.transpose(clocks)
    return Table(frames, times, np.reshape(positions, (len(positions), -1, 3)))


def on_timeline(labels: Sequence[str], table: Table, rate: float, unit: str) -> MarkerFile:
    """By the frame numbers. Frames left out of the file keep their place, empty."""
    counts = np.round(table.frames - table.frames[0])
    if not (np.isfinite(counts).all() and (np.diff(counts) >= 1).all() and counts[-1] <= 100 * len(counts)):
        raise InputError("its frame numbers, in the first column, do not count upward. Export it again.")
    # A file that was thinned may keep its old numbers, and its old rate or its new one.
    step = max(int(np.gcd.reduce(counts.astype(int))), 1)
    places = counts.astype(int) // step
    seconds = table.times[-1] - table.times[0]
    rates = [
        own
        for own in (rate / step, rate)
        if not (seconds > 0 and own > 0) or abs(places[-1] / own - seconds) <= TIME_ROUNDING + RATE_ROUNDING * seconds
    ]
    if not rates:
        raise InputError(
            f"its header says {rate:g} Hz, but its times count {places[-1] / seconds:.4g} frames a second. Correct one."
        )
    check_points(places[-1] + 1, len(labels))
    positions = np.full((places[-1] + 1, len(labels), 3), np.nan, np.float32)
    positions[places] = table.positions
    return MarkerFile(Markers(tuple(labels), positions), rates[0], int(table.frames[0]), unit)

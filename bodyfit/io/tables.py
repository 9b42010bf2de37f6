"""What the text formats for markers share: rows of numbers, as capture software and spreadsheets write them."""

import csv
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.capture.wording import count_phrase
from bodyfit.io.files import check_points

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
TIME_ROUNDING = 0.011
RATE_ROUNDING = 0.02
"""Seconds, and a share: spreadsheets keep two decimals, and some exporters write 29.97 Hz as 30 or 29.5."""
SLOWEST_TIMES = 2
"""Hz. A column of times that gives a lower rate is not in seconds."""


class Row(NamedTuple):
    """A line that is not blank."""

    line: int
    """Its number in the file, from 1."""
    cells: list[str]


Rows = Iterator[Row]


class Table(NamedTuple):
    """The numbers in a file's rows of samples."""

    frames: Float[np.ndarray, " rows"]
    """The first column."""
    times: Float[np.ndarray, " rows"]
    """The second, or NaN."""
    positions: Float[np.ndarray, "rows K 3"]


def find_heading(lines: Iterator[str], pattern: re.Pattern[str]) -> tuple[re.Match[str] | None, int]:
    """Read up to and including the first line that matches. Returns the match, and how many lines came before it."""
    for lines_before, line in enumerate(lines):
        match = pattern.match(line)
        if match:
            return match, lines_before
    return None, 0


def rows_of(lines: Iterable[str], separator: str, skipped: int = 0) -> Rows:
    """Split lines into stripped cells, as CSV. `skipped` is how many lines of the file came before these.

    Raises:
        InputError: The last line is both short and unterminated, as in a copy that was interrupted.
    """
    is_terminated = True

    def watch_line_ends() -> Iterator[str]:
        nonlocal is_terminated
        for text in lines:
            is_terminated = text.endswith("\n")
            yield text

    width = 0
    reader = csv.reader(watch_line_ends(), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        line = skipped + reader.line_num
        if any(cells):
            if len(cells) < width and not is_terminated:
                raise InputError(f"it ends in the middle of line {line}. Copy it again, or end that line.")
            width = len(cells)
            yield Row(line, cells)


def next_row(rows: Rows) -> Row:
    """The next row of a header. Raises `InputError` if the file ends."""
    row = next(rows, None)
    if row is None:
        raise InputError("it ends within its header. Copy or export it again.")
    return row


def number(cell: str) -> float:
    """A cell's value, or NaN if it is `MISSING`. No capture software groups thousands, so a comma is a decimal one."""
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
    """Parse the rows of samples. A row may leave off its last markers.

    Args:
        rows: Those after the header.
        starts: The column of each marker's X.
        width: The header's number of columns.
        declared: The header's number of frames.
        timed: Whether the second column is the time.

    Raises:
        InputError: A row is too long, a cell is not a number, or there are fewer rows than were declared.
    """
    columns = [start + axis for start in starts for axis in range(3)]
    clocks = []
    positions: list[np.ndarray] = []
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
    if not positions:
        raise InputError("it ends after its header. Copy or export it again.")
    if len(positions) < declared:
        raise InputError(
            f"it ends after {len(positions)} of its {count_phrase(declared, 'frame')}. Copy it "
            "again, or correct its header."
        )
    frames, times = np.transpose(clocks)
    return Table(frames, times, np.reshape(positions, (len(positions), -1, 3)))


def on_timeline(labels: Sequence[str], table: Table, rate: float, unit: str) -> MarkerFile:
    """Place a table's rows by their frame numbers. Frames left out of the file keep their place, empty.

    Where the times contradict the frame numbers or the rate, the times decide, as they do in OpenSim.

    Args:
        labels: Of the markers.
        table: The samples.
        rate: The header's, in Hz.
        unit: The header's.

    Raises:
        InputError: Neither the frame numbers at that rate nor the times give a steady clock.
    """
    seconds = table.times[-1] - table.times[0]
    are_timed = 0 < seconds <= (len(table.times) - 1) / SLOWEST_TIMES

    def suits_times(fps: float, frame_count: int) -> bool:
        return not are_timed or (
            fps > 0 and abs(frame_count / fps - seconds) <= TIME_ROUNDING + RATE_ROUNDING * seconds
        )

    rates = []
    notes: tuple[str, ...] = ()
    offsets = np.round(table.frames - table.frames[0])
    slots = None
    if _counts_upward(offsets):
        # A file that was thinned may keep its old numbers, and its old rate or its new one.
        step = max(int(np.gcd.reduce(offsets.astype(int))), 1)
        slots = offsets.astype(int) // step
        rates = [fps for fps in (rate / step, rate) if suits_times(fps, slots[-1])]
    elif not are_timed:
        raise InputError("its frame numbers, in the first column, do not count upward. Export it again.")
    if slots is None or not rates:
        slots = _slots_by_time(table.times - table.times[0], slots)
        rates = [rate if suits_times(rate, slots[-1]) else _roundest_rate(table.times - table.times[0], slots)]
        notes = (f"its rows are placed by their times, at {rates[0]:g} Hz. Its header says {rate:g} Hz.",)
    check_points(slots[-1] + 1, len(labels))
    positions = np.full((slots[-1] + 1, len(labels), 3), np.nan, np.float32)
    positions[slots] = table.positions
    first_frame = int(np.nan_to_num(table.frames[0]))
    return MarkerFile(Markers(tuple(labels), positions), rates[0], first_frame, unit, notes=notes)


def _counts_upward(offsets: Float[np.ndarray, " rows"]) -> bool:
    return bool(np.isfinite(offsets).all() and (np.diff(offsets) >= 1).all() and offsets[-1] <= 100 * len(offsets))


def _slots_by_time(times: Float[np.ndarray, " rows"], numbered: np.ndarray | None) -> Int[np.ndarray, " rows"]:
    """Each row's frame: the one that it is `numbered`, if the times are even in those, or else by the usual step."""
    steps = np.diff(times)
    for slots in (numbered, np.r_[0, np.round(steps / np.median(steps)).cumsum()]):
        if slots is not None and _counts_upward(slots):
            period = times[-1] / slots[-1]
            if np.abs(slots * period - times).max() <= max(TIME_ROUNDING, period / 3):
                return slots.astype(int)
    raise InputError("its times, in the second column, suit neither its header's rate nor any other. Export it again.")


def _roundest_rate(times: Float[np.ndarray, " rows"], slots: Int[np.ndarray, " rows"]) -> float:
    """The rate with the fewest decimals that explains the times, which were rounded, about as well as any."""
    period = np.polyfit(slots, times, 1)[0]
    rounding = np.ptp(times - slots * period) + 1e-9
    rates = (round(float(1 / period), decimals) for decimals in range(4))
    return next((fps for fps in rates if np.ptp(times - slots / fps) <= 2 * rounding), float(1 / period))

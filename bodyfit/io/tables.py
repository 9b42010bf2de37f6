"""What the text formats for markers share: rows of numbers, as capture software and spreadsheets write them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}

Rows = Iterator[tuple[int, list[str]]]
"""The lines that are not blank, with their numbers."""


def opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def rows_of(lines: Iterable[str], separator: str, skipped: int = 0) -> Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield skipped + reader.line_num, cells


def number(cell: str) -> float:
    """No capture software groups thousands, so a comma is a decimal one."""
    return np.nan if cell.lower() in MISSING else float(cell.replace(",", "."))


def table_of(rows: Rows, columns: Sequence[int], width: int, declared: int = 1) -> Float[np.ndarray, "rows columns"]:
    """These columns, of rows that are `width` long. Missing markers at the end of a row may be left off."""
    table = []
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(f"line {line} has {len(cells)} columns, where its header has {width}. Export it again.")
        cells += [""] * (width - len(cells))
        try:
            table.append(np.array([number(cells[column]) for column in columns], np.float32))
        except ValueError as error:
            raise InputError(f"line {line}: {error}. Correct or remove it.") from error
    if len(table) < max(declared, 1):
        raise InputError(f"it ends after {len(table)} of its {declared} frames. Copy it again, or correct its header.")
    return np.array(table)


def on_timeline(table: Float[np.ndarray, "rows 1+3K"]) -> Float[np.ndarray, "T K 3"]:
    """By the frame numbers in the first column. Frames left out of the file keep their place, empty."""
    steps = np.diff(table[:, 0])
    if not np.isfinite(table[:, 0]).all() or (steps < 1).any() or steps.sum() > 100 * len(table):
        raise InputError("its frame numbers do not count upward. Export it again.")
    # A file that was thinned to a lower rate may keep its old numbers.
    places = np.round((table[:, 0] - table[0, 0]) / (steps.min() if len(steps) else 1)).astype(int)
    positions = np.full((places[-1] + 1, table.shape[1] - 1), np.nan, np.float32)
    positions[places] = table[:, 1:]
    return positions.reshape(len(positions), -1, 3)

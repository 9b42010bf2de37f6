"""The leaderboard and its analysis, as the page and the tables of `bodyfit eval`. The server shows the same parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.evaluation.difficulty import Gain, Group
from bodyfit.evaluation.ranking import COUNTS, METRICS, Entry, Row, is_comparable, metrics_among
from bodyfit.io.files import check_output
from bodyfit.report.pages import TEMPLATES, Pages

STYLE_SHEET = TEMPLATES / "leaderboard.css"
EXTREME_EXERCISES = 5
"""The paper's Table 4 has the five hardest and the five easiest."""
FLAGS = ("trained_on_data", "true_intrinsics")
TESTS = ("p_against_above", "tied_with_above", "against_above")


class Axis(NamedTuple):
    """One axis of the gain's chart."""

    ticks: list[float]

    @staticmethod
    def spanning(values: Sequence[float]) -> "Axis":
        """With about five ticks, at multiples of 1, 2 or 5 times a power of ten."""
        rough = max(np.ptp(values), 1.0) / 5
        step = next(step for step in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if step >= rough)
        return Axis((step * np.arange(np.ceil(min(values) / step) - 1, np.floor(max(values) / step) + 2)).tolist())

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Board:
    """What a leaderboard's page shows."""

    rows: list[Row]
    metric: str
    """The one that they are ranked by."""
    joints: int
    sequence_count: int
    has_groups: bool
    """Whether any sequence has several people."""
    exercises: list[Group]
    motion_types: list[Group]
    gain: Gain | None

    @property
    def metrics(self) -> dict[str, str]:
        return metrics_among(self.rows, self.metric)

    @property
    def counts(self) -> dict[str, str]:
        return COUNTS if self.has_groups else {}

    @property
    def extreme_count(self) -> int:
        """How many exercises are shown as the hardest, and as many as the easiest."""
        return min(EXTREME_EXERCISES, len(self.exercises) // 2)

    def is_said(self, flag: str) -> bool:
        """Whether any method says so or not, for one of `FLAGS`."""
        return any(row[flag] is not None for row in self.rows)

    def is_best(self, row: Row, metric: str) -> bool:
        errors = [other[metric] for other in self.rows if is_comparable(other, metric)]
        return len(errors) > 1 and is_comparable(row, metric) and row[metric] == min(errors)

    @property
    def gain_axes(self) -> tuple[Axis, Axis]:
        """Of difficulty and of gain."""
        assert self.gain
        difficulties = [exercise.difficulty_mm for exercise in self.gain.exercises]
        gains = [exercise.gain_mm for exercise in self.gain.exercises]
        return Axis.spanning(difficulties), Axis.spanning([0, *gains])


def check_folder(out: Path) -> None:
    """Refuse to write a leaderboard over another page."""
    check_output(out, is_folder=True)
    if (out / "index.html").exists() and not (out / "leaderboard.csv").exists():
        raise InputError(f"{out} holds another index.html. Choose a folder of its own.")


def write_leaderboard(out: Path, board: Board, entries: Sequence[Entry]) -> None:
    """Write `index.html`, and the same figures and those of each sequence as CSV tables."""
    pages = Pages(out)
    pages.table("leaderboard.csv", board.rows, ["rank", "method", *METRICS, *COUNTS, "joints", *TESTS, *FLAGS])
    by_sequence = [
        {"method": entry.method, "sequence": key} | errors for entry in entries for key, errors in entry.scores.items()
    ]
    pages.table("sequences.csv", by_sequence, ["method", "sequence", *METRICS, *COUNTS])
    for kind, groups in (("exercise", board.exercises), ("motion_type", board.motion_types)):
        rows = [
            {kind: group.name, "method": name} | errors for group in groups for name, errors in group.by_method.items()
        ]
        pages.table(f"by_{kind}.csv", rows, [kind, "method", *METRICS])
    difficulty = [{"exercise": group.name} | group.means for group in board.exercises]
    pages.table("difficulty.csv", difficulty, ["exercise", *METRICS])
    gains = [board.gain._asdict() | exercise._asdict() for exercise in board.gain.exercises] if board.gain else []
    pages.table("gain.csv", gains, ["exercise", "method", "baseline", "difficulty_mm", "gain_mm", "correlation"])
    pages.put(f"assets/{STYLE_SHEET.name}", STYLE_SHEET.read_bytes())
    pages.page("index.html", "leaderboard.html", board=board)

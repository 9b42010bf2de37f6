"""What a section of a take's page is made of. Lengths are in millimetres, and frames are the take's, not the fit's."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from PIL import Image

from bodyfit.evaluation.inspection import Inspection
from bodyfit.geometry.arrays import summarise_finite
from bodyfit.render.fit_pictures import Moment, Photographs
from bodyfit.report.pictures import footage_of, photographs_in
from bodyfit.session.saved import SavedFit

CHART_POINTS = 400
CURVE_POINTS = 1200
SHORT_TAKE = 5.0
"""Seconds. A table by time has a row for each second, or for each quarter of one in a take that is shorter."""


@dataclass(frozen=True)
class Table:
    """Rows by column title. A title ends in its unit, after a comma. A column with no value in any row is left out."""

    name: str
    """Of its CSV file."""
    title: str
    columns: list[str]
    rows: list[list[Any]]

    @staticmethod
    def of(name: str, title: str, records: Sequence[Mapping[str, Any]]) -> "Table":
        titles = dict.fromkeys(title for record in records for title in record)
        columns = [title for title in titles if any(record.get(title) is not None for record in records)]
        return Table(name, title, columns, [[record.get(title) for title in columns] for record in records])

    @property
    def csv_rows(self) -> list[list[Any]]:
        """With a heading of names that a program can use, such as `worst_residual_mm`."""
        return [[re.sub(r"\W+", "_", title.replace("%", "percent")) for title in self.columns], *self.rows]


@dataclass(frozen=True)
class Chart:
    """Named series over the take's frames. None is a gap."""

    title: str
    unit: str
    kind: Literal["lines", "heat", "spans", "choice"]
    """ "heat" and "spans" have a row for each series. "choice" shows the series that the reader chooses."""
    frames: list[int]
    series: list[tuple[str, list[float | None]]]


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    caption: str


@dataclass
class Section:
    name: str
    title: str
    note: str = ""
    """What its figures mean."""
    pictures: list[Picture] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    """For the take's row of summary.csv."""


@dataclass(frozen=True)
class Shown:
    """The fit that a page is about, with its clock and its footage."""

    saved: SavedFit
    with_footage: bool

    @cached_property
    def inspection(self) -> Inspection:
        return Inspection(self.saved.fit, self.saved.subject, self.saved.take)

    def frame(self, row: int) -> int:
        return self.saved.first_row + int(row)

    def seconds(self, row: int) -> float:
        return self.frame(row) / self.saved.fit.fps

    def when(self, row: int) -> str:
        return f"frame {self.frame(row)}, at {self.seconds(row):.2f} s"

    def moment(self, row: int, culprits: Sequence[str] = ()) -> Moment:
        saved = self.saved
        return Moment(saved.fit, saved.take, row, f"frame {self.frame(row)}", saved.others_at(row), culprits)

    def photographs(self, rows: Sequence[int], cameras: Iterable[int] | None = None) -> Photographs:
        """The images of these rows in these cameras, or in all."""
        images = dict[tuple[int, int], Image.Image]()
        footage = footage_of(self.saved) if self.with_footage and rows else {}
        for camera in footage.keys() & set(footage if cameras is None else cameras):
            images |= photographs_in(self.saved, camera, footage[camera], rows)
        return images

    def by_time(self, measure: Callable[[slice], Mapping[str, Any]]) -> list[dict[str, Any]]:
        """A table's rows that cover every frame, with what `measure` makes of each one's rows of the fit."""
        fit = self.saved.fit
        step = max(1, round(fit.fps / (4 if len(fit) < SHORT_TAKE * fit.fps else 1)))
        records = []
        for first in range(0, len(fit), step):
            last = min(first + step, len(fit))
            when = {"from, s": self.seconds(first), "first frame": self.frame(first), "frames": last - first}
            records.append(when | dict(measure(slice(first, last))))
        return records

    def chart(
        self,
        title: str,
        unit: str,
        series: Mapping[str, Float[np.ndarray, " N"]],
        rows: np.ndarray | None = None,
        kind: Literal["lines", "heat", "spans"] = "lines",
    ) -> Chart:
        """Series of errors, at these rows or in all. Where frames share a point it is their worst, so none is lost."""
        table = np.array(list(series.values()), float)
        starts = np.arange(0, table.shape[1], 1 + table.shape[1] // CHART_POINTS)
        worst = np.fmax.reduceat(table, starts, axis=1)
        return self._chart(title, unit, kind, series, starts if rows is None else rows[starts], worst)

    def curves(self, title: str, unit: str, series: Mapping[str, Float[np.ndarray, " T"]]) -> Chart:
        """Series to choose among. In a long take, points are in turn the least and the most of their frames."""
        table = np.array(list(series.values()), float)
        rows = np.arange(table.shape[1])
        if len(rows) > CURVE_POINTS:
            step = 2 * (1 + len(rows) // CURVE_POINTS)
            starts = rows[::step]
            ends = [extreme.reduceat(table, starts, axis=1) for extreme in (np.fmin, np.fmax)]
            is_falling = table[:, starts] > table[:, np.minimum(starts + step, len(rows)) - 1]
            pairs = np.stack(ends, axis=-1)
            table = np.where(is_falling[..., None], pairs[..., ::-1], pairs).reshape(len(table), -1)
            rows = np.minimum(np.add.outer(starts, [step // 4, 3 * step // 4]).ravel(), rows[-1])
        return self._chart(title, unit, "choice", series, rows, table)

    def _chart(self, title: str, unit: str, kind: Any, names: Iterable[str], rows: np.ndarray, table: Any) -> Chart:
        values = np.where(np.isfinite(table), table.round(1).astype(object), np.array(None)).tolist()
        return Chart(title, unit, kind, (self.saved.first_row + rows).tolist(), list(zip(names, values, strict=True)))


def mean(values: np.ndarray) -> float | None:
    """Of the finite values. None if there are none, as in `median`."""
    return summarise_finite(np.mean, values)


def median(values: np.ndarray) -> float | None:
    return summarise_finite(np.median, values)


def means_along(values: np.ndarray, axis: int) -> np.ndarray:
    """The means of the finite values along an axis. NaN where there are none."""
    counts = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(counts, counts, np.nan)


def worst_index(values: np.ndarray) -> tuple[int, ...] | None:
    """Where the largest finite value is. None if there is none."""
    if not np.isfinite(values).any():
        return None
    return tuple(map(int, np.unravel_index(np.nanargmax(values), values.shape)))

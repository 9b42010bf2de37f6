"""Progress and tables: live on a terminal, plain lines anywhere else."""

import csv
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import rich.progress
import typer
from rich.console import Console
from rich.table import Table

from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.wording import count_phrase
from bodyfit.cli.text import printable
from bodyfit.cli.time_left import TimeLeft
from bodyfit.io.files import open_text
from bodyfit.session.outcomes import Outcome

PLAIN_INTERVAL = 10.0
"""Seconds between lines when output is not a terminal."""
SOLVED_UNITS = ("frames", "subjects", "")
"""Stages that count these first load or compile a solver or a network, and then report in small steps."""
WORST_SHOWN = 5
FIGURES = {
    "residual mm": "residual_mm",
    "body px": "body_reprojection_px",
    "hand px": "hand_reprojection_px",
    "jitter m/s²": "jitter",
}


def _make_console(stderr: bool) -> Console:
    """Names come from users' files, so nothing in them is markup. In a log, lines are not wrapped."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


class _Display(Progress):
    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars
        self._lock = threading.Lock()

    def stage(self, name: str, total: int | None, unit: str = "") -> Advance:
        if total == 0:
            return super().stage(name, total)
        task = self._bars.add_task(name, total=total, summary="")
        began = time.monotonic()
        estimate = TimeLeft(total or 0, starts_slowly=unit in SOLVED_UNITS)
        done = 0.0
        printed = began
        if self._bars.disable:
            self.note(f"{name} {_format_amount(total, unit)}" if total else name)

        def advance(steps: float) -> None:
            nonlocal done, printed
            with self._lock:
                done += steps
                now = time.monotonic()
                summary = _format_progress(done, total, unit, now - began, estimate.after(steps, now - began))
                self._bars.update(task, completed=done, summary=summary)
                finishes = total is not None and done - steps < total - 1e-6 < done
                if self._bars.disable and (finishes or now - printed > PLAIN_INTERVAL):
                    printed = now
                    self.note(f"{name}: {summary}")

        return advance

    def note(self, message: str) -> None:
        self._bars.console.print(printable(message))


def _format_amount(total: int, unit: str) -> str:
    return count_phrase(total, unit.removesuffix("s")) if unit.endswith("s") else f"{total:,} {unit}".rstrip()


def _format_progress(done: float, total: int | None, unit: str, seconds: float, left: float | None) -> str:
    if not total or not done:
        return f"{done:,.0f} {unit}"
    speed = f", {done / seconds:,.0f} frames/s" if unit == "frames" else ""
    estimate = "" if left is None else f", {timedelta(seconds=round(left))} left"
    return f"{int(done + 1e-6):,}/{_format_amount(total, unit)}{speed}{estimate}"


@contextmanager
def progress_display(on_interrupt: str = "Interrupted.") -> Iterator[Progress]:
    """A `Progress` that draws on standard error. Ctrl-C prints `on_interrupt` and exits with 130."""
    console = _make_console(stderr=True)
    text = rich.progress.TextColumn
    columns = text("{task.description}", markup=False), rich.progress.BarColumn(), text("{task.fields[summary]}")
    try:
        with rich.progress.Progress(*columns, console=console, disable=not sys.stderr.isatty()) as bars:
            yield _Display(bars)
    except KeyboardInterrupt:
        console.print(on_interrupt)
        raise typer.Exit(130) from None


def show_outcomes(outcomes: Sequence[Outcome], out: Path, with_paths: bool = False) -> None:
    """Print a row for each fit, then the errors, then how many fits are in each state."""
    columns: dict[str, list[str]] = {
        "take": [outcome.take for outcome in outcomes],
        "subject": [outcome.subject for outcome in outcomes],
        "frames": [str(outcome.frames or "") for outcome in outcomes],
        **{title: [_format_figure(outcome, field) for outcome in outcomes] for title, field in FIGURES.items()},
        "flagged frames": [_format_counts(outcome.quality.flagged) if outcome.quality else "" for outcome in outcomes],
        "repairs": [_format_counts(outcome.quality.repairs) if outcome.quality else "" for outcome in outcomes],
        "overrides": [outcome.overrides for outcome in outcomes],
        "": [outcome.state for outcome in outcomes],
        "file": [str(outcome.path) if outcome.path and with_paths else "" for outcome in outcomes],
    }
    console = _make_console(stderr=False)
    console.print(_make_table({title: cells for title, cells in columns.items() if any(cells)}))
    for outcome in outcomes:
        if outcome.error:
            console.print(printable(f"{outcome.take}: {outcome.error}"), style="red")
        for doubt in outcome.quality.doubts if outcome.quality else ():
            console.print(printable(f"{outcome.take} is doubtful: {doubt}"), style="yellow")
    counts = Counter(outcome.state for outcome in outcomes)
    console.print(f"{out}: " + ", ".join(f"{count} {state}" for state, count in counts.items()))


def show_errors(errors: Mapping[str, Mapping[str, float]]) -> None:
    """Print the demo's errors against the truth: millimetres by take and by measure."""
    titles = next(iter(errors.values()), {})
    figures = {title: [f"{row[title]:.1f}" for row in errors.values()] for title in titles}
    show_table({"against the truth": list(errors), **figures})


def show_worst(summary: Path) -> None:
    """Print the takes to look at first, from the report's `summary.csv`, which has the worst first."""
    with open_text(summary) as lines:
        takes = list(csv.DictReader(lines))
    rows = [row for row in takes if row["likely_cause"]][:WORST_SHOWN]
    for row in rows:
        row["score"] = f"{float(row['score']):.0f}"
        row["suspect_seconds"] = f"{float(row['suspect_seconds']):.2f}"
    for row in takes:
        if row["error"]:
            print(printable(f"{row['take']} failed: {row['error']}"))
    titles = {
        "take": "look first at",
        "subject": "subject",
        "score": "likely error mm",
        "suspect_seconds": "seconds",
        "likely_cause": "likely cause",
    }
    if rows:
        show_table({title: [row[key] for row in rows] for key, title in titles.items()})


def show_table(columns: Mapping[str, list[str]]) -> None:
    """Print columns of text under their titles."""
    _make_console(stderr=False).print("", _make_table(columns))


def _make_table(columns: Mapping[str, list[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for title, cells in columns.items():
        numeric = title in FIGURES or all(cell.replace(".", "").isdecimal() for cell in cells if cell)
        table.add_column(title, justify="right" if numeric else "left", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(printable, row))
    return table


def _format_figure(outcome: Outcome, field: str) -> str:
    before = getattr(outcome.before, field, None)
    now = getattr(outcome.quality, field, None)
    return "" if now is None else " → ".join(f"{value:.2f}" for value in (before, now) if value is not None)


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)

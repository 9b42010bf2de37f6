"""Taking the rows' measures for each method, with the cases spread over processes."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import joblib
import loky
import numpy as np
from rich.console import Console
from rich.progress import track

from bodyfit.session.workers import NEVER_RECYCLED, ONE_THREAD
from scoreboard.cases import Case
from scoreboard.methods import Method
from scoreboard.recording import Failure, NotSupported, Recording, Result
from scoreboard.rows import Row
from scoreboard.splits import Split


class Score(NamedTuple):
    """One method's error in one row on one case. A method that can't use the row's data has no score."""

    row: str
    method: str
    case: str
    error: float
    """NaN if it failed."""
    failure: str
    seconds: float


def score_split(split: Split, rows: Mapping[str, Row], methods: Mapping[str, Method], jobs: int) -> list[Score]:
    """Every method in every row, on the row's cases in this split. Each of the `jobs` processes uses one core."""
    rows_by_case: dict[Case, dict[str, Row]] = {}
    for key, row in rows.items():
        for case in split[row.cases]:
            rows_by_case.setdefault(case, {})[key] = row
    pool = loky.get_reusable_executor(jobs, timeout=600, env=ONE_THREAD | NEVER_RECYCLED)
    tasks = [pool.submit(score_case, case, case_rows, methods) for case, case_rows in rows_by_case.items()]
    console = Console(stderr=True)
    in_order = track(tasks, "Cases", console=console, transient=True, disable=not console.is_terminal)
    return [score for task in in_order for score in task.result()]


def score_case(case: Case, rows: Mapping[str, Row], methods: Mapping[str, Method]) -> list[Score]:
    scores = []
    for name, method in methods.items():
        mesh_fit = _SharedFits(method)
        site_fit = _SharedFits(method.for_sites())
        for key, row in rows.items():
            start = time.perf_counter()
            try:
                error = float(row.measure(case, site_fit if row.of_sites else mesh_fit))
                failure = "" if np.isfinite(error) else "It gave no result where it was measured."
            except NotSupported:
                continue
            except Failure as reason:
                error = np.nan
                failure = str(reason)
            scores.append(Score(key, name, case.name, error, failure, time.perf_counter() - start))
    return scores


class _SharedFits:
    """A method's `fit`, run once for all the rows that ask for the same recording."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._results: dict[str, Result] = {}

    def __call__(self, recording: Recording, fill_gaps: bool = True) -> Result:
        key = joblib.hash((recording, fill_gaps))
        if key not in self._results:
            self._results[key] = self._method.fit(recording, fill_gaps)
        result = self._results[key]
        if not np.isfinite(result.vertices).all():
            raise Failure("Its mesh is not finite.")
        return result

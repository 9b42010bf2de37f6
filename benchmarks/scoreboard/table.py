"""Scores as the rows of a Markdown table."""

from collections.abc import Mapping, Sequence

import numpy as np

from scoreboard.methods import Method
from scoreboard.rows import Row
from scoreboard.scoring import Score

NOT_SUPPORTED = "–"


def summary_rows(
    scores: Sequence[Score], rows: Mapping[str, Row], methods: Mapping[str, Method]
) -> list[dict[str, str]]:
    """One for each row that was scored, with a cell for each method."""
    table = []
    for key, row in rows.items():
        in_row = [score for score in scores if score.row == key]
        if in_row:
            cells = {
                method.title: cell([score for score in in_row if score.method == name])
                for name, method in methods.items()
            }
            table.append(
                {"row": f"`{key}`", "error": row.title, "cases": len({score.case for score in in_row})} | cells
            )
    return table


def case_rows(scores: Sequence[Score], rows: Mapping[str, Row], methods: Mapping[str, Method]) -> list[dict[str, str]]:
    """One for each case of each row."""
    table = []
    for key in rows:
        for case in dict.fromkeys(score.case for score in scores if score.row == key):
            cells = {
                method.title: cell([score for score in scores if score[:3] == (key, name, case)])
                for name, method in methods.items()
            }
            table.append({"row": f"`{key}`", "case": case} | cells)
    return table


def cell(scores: Sequence[Score]) -> str:
    """The mean error, with the worst in brackets. Failures are counted before it, and it is then of the rest."""
    errors = [score.error for score in scores if not score.failure]
    if not errors:
        return "failed" if scores else NOT_SUPPORTED
    figures = f"{np.mean(errors):.1f} ({max(errors):.1f})" if len(errors) > 1 else f"{errors[0]:.1f}"
    return figures if len(errors) == len(scores) else f"{len(scores) - len(errors)} failed; the rest {figures}"

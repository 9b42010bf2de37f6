"""All that leaves the server of the scores: means over many poses, rounded so that no single pose shows in them."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from bodyfit.evaluation.difficulty import Group, breakdown, gain_over
from bodyfit.evaluation.ranking import COUNTS, METRICS, Entry, Row, rank
from bodyfit.report.leaderboard import Board
from bodyfit.server.ledger import Ledger, Submission
from bodyfit.server.tracks import Track

DIGITS = 1
"""Decimals of a mean over the whole track."""
GROUP_DIGITS = 0
"""And of a mean over one exercise."""
GROUP_METRICS = ("mpjpe_mm", "pa_mpjpe_mm", "mpjae_deg")


def public_board(ledger: Ledger, track: Track, metric: str, method: str = "", baseline: str = "") -> Board:
    """The leaderboard as it now stands.

    Args:
        ledger: The submissions.
        track: Whose leaderboard.
        metric: The one to rank by.
        method: Whose gain to show, as the board names it. By default the first.
        baseline: Over whom. By default the first of the others.
    """
    board = _ranked_board(ledger, track, ledger.ranked_ids(track.name), metric)
    names = [row["method"] for row in board.rows]
    if len(names) < 2:
        return board
    method = method if method in names else names[0]
    baseline = baseline if baseline in names else next(name for name in names if name != method)
    return replace(board, gain=gain_over(baseline, method, board.exercises))


def board_as_json(board: Board) -> dict[str, Any]:
    gain = board.gain and board.gain._asdict() | {"exercises": [each._asdict() for each in board.gain.exercises]}
    return {
        "sort": board.metric,
        "joints": board.joints,
        "sequences": board.sequence_count,
        "rows": board.rows,
        "exercises": [{"exercise": group.name} | group.means for group in board.exercises],
        "gain": gain,
    }


def submission_as_json(submission: Submission) -> dict[str, Any]:
    """What a team is told of its own submission."""
    state, message, scores = submission.outcome
    answer = {"id": submission.id, "received": submission.received, **dict(submission.declaration), "state": state}
    if scores:
        (row,) = map(_rounded_row, rank([_entry(submission)]))
        answer["scores"] = {key: row[key] for key in (*METRICS, *COUNTS) if key in row}
    return answer | ({"message": message} if message else {})


@lru_cache(maxsize=32)
def _ranked_board(ledger: Ledger, track: Track, ids: tuple[int, ...], metric: str) -> Board:
    entries, exercises, motion_types = _analysis(ledger, track, ids)
    return Board(
        rows=[_rounded_row(row) for row in rank(entries, metric)],
        metric=metric,
        joints=track.joint_count,
        sequence_count=track.sequence_count,
        has_groups=track.has_groups,
        exercises=exercises,
        motion_types=motion_types,
        gain=None,
    )


@lru_cache(maxsize=2)
def _analysis(ledger: Ledger, track: Track, ids: tuple[int, ...]) -> tuple[list[Entry], list[Group], list[Group]]:
    """The entries, and their rounded errors by exercise and by motion type."""
    entries = list(map(_entry, ledger.submissions_with(ids)))
    if not entries:
        return [], [], []
    exercises = breakdown(entries, track.exercises, GROUP_METRICS)
    motion_types = breakdown(entries, track.motion_types, GROUP_METRICS)
    return entries, list(map(_rounded_group, exercises)), list(map(_rounded_group, motion_types))


def _entry(submission: Submission) -> Entry:
    declared = submission.declaration
    name = f"{declared.method} ({submission.team})"
    return Entry(name, submission.outcome.scores or {}, declared.trained_on_data, declared.true_intrinsics)


def _rounded_row(row: Row) -> Row:
    """Without the p-value too, which tells how the single sequences rank."""
    rounded = row | {metric: round(row[metric], DIGITS) for metric in METRICS if metric in row}
    rounded.pop("p_against_above", None)
    return rounded


def _rounded_group(group: Group) -> Group:
    by_method = {
        method: {metric: round(error, GROUP_DIGITS) for metric, error in errors.items()}
        for method, errors in group.by_method.items()
    }
    return Group(group.name, by_method)

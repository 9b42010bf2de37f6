"""Repairing a take's markers before it is fitted, and listing what was done as edits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from bodyfit.body.model import Body
from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.cleanup import glitches, strays
from bodyfit.cleanup.labelling import Labelling, labelling
from bodyfit.cleanup.trajectories import NONE, gathered, runs_of
from bodyfit.fitting.problem import Problem
from bodyfit.priors.prior import Priors

MOST_RELABELLINGS = 5000
"""Points that change their columns more often than this are labelled, but that is not listed."""


class Repair(NamedTuple):
    take: TakeData
    edits: list[Edit]
    touched: float
    """The share of the recorded samples that were relabelled or dropped."""
    complete: bool
    """Whether the edits say all that was done."""


def repair_markers(
    body: Body, priors: Priors, subject: Subject, take: TakeData, fixed: Bool[np.ndarray, "T K"]
) -> Repair:
    """The take has the subject's labels. Samples that are `fixed` were decided by a person, and are left alone."""
    problem = _problem(body, priors, subject, take)
    recorded = take.markers.positions
    stuck = glitches.stuck(recorded, glitches.nearest_markers(recorded)) & ~fixed
    positions = np.where(stuck[..., None], np.nan, recorded)
    points = np.concatenate([positions, take.unnamed.positions], axis=1) if take.unnamed else positions
    found = labelling(problem.on(take.with_positions(positions)), points, fixed)

    positions = gathered(points, found.columns)
    spikes, leaps = glitches.spikes(positions, glitches.nearest_markers(positions), take.fps)
    positions[spikes & ~fixed] = np.nan
    followed = _followed(problem, take.with_positions(positions), found)
    moves = strays.moves(followed, found.trajectories[found.keys], leaps, np.isfinite(positions[..., 0]))
    moves = [move for move in moves if not fixed[move.frames, take.markers.labels.index(move.labels[0])].all()]
    moves = [move for move in moves if not subject.markers[move.labels[0]].noise_mm]  # No keypoint is put on again.
    ghosts = strays.ghosts(followed, found.trajectories, moves) & np.isfinite(positions[..., 0]) & ~fixed
    positions[ghosts] = np.nan

    labels = (*take.markers.labels, *(take.unnamed.labels if take.unnamed else ()))
    relabellings = _relabellings(found.columns, np.isfinite(points[..., 0]), labels)
    edits = [
        *_drops(stuck, labels, Cause.STUCK),
        *(relabellings or ()),
        *_drops(spikes & ~fixed, labels, Cause.SPIKE),
        *_drops(ghosts, labels, Cause.GHOST),
        *moves,
    ]
    touched = (take.markers.seen & (positions != recorded).any(-1)).sum() / max(take.markers.seen.sum(), 1)
    return Repair(
        replace(take.with_positions(positions), unnamed=None), edits, float(touched), relabellings is not None
    )


def registration(body: Body, priors: Priors, subject: Subject, take: TakeData) -> list[Edit]:
    """The moves that put the subject's markers where they are in this take, such as a T-pose after one fell off."""
    problem = _problem(body, priors, subject, take)
    positions = take.markers.positions
    found = labelling(problem, positions, np.zeros(positions.shape[:2], bool))
    return strays.registered(_followed(problem, take.with_positions(gathered(positions, found.columns)), found))


def _problem(body: Body, priors: Priors, subject: Subject, take: TakeData) -> Problem:
    """The same whatever the lambdas, so that a re-run with others repairs alike."""
    return Problem.of(body, priors, Settings(lambdas={"collision": 0}), subject, take)


def _followed(problem: Problem, take: TakeData, found: Labelling) -> strays.Followed:
    rate = take.fps / (found.keys[1] - found.keys[0] if len(found.keys) > 1 else 1)
    return strays.Followed(problem.on(take.at(found.keys)), found.poses, found.keys, rate)


def _drops(dropped: Bool[np.ndarray, "T K"], labels: Sequence[str], cause: Cause) -> Iterator[Edit]:
    for marker in np.flatnonzero(dropped.any(0)).tolist():
        yield from (Edit("drop", (labels[marker],), *run).because(cause) for run in runs_of(dropped[:, marker]))


def _relabellings(
    columns: Int[np.ndarray, "T K"], seen: Bool[np.ndarray, "T P"], labels: Sequence[str]
) -> list[Edit] | None:
    """Marker by marker, the swaps that bring its samples to its column, and then the drops of what is left there."""
    count = columns.shape[1]
    edits = list[Edit]()
    columns = columns.copy()
    seen = seen.copy()
    for marker in range(count):
        own = columns[:, marker].copy()
        for other in np.unique(own[(own != marker) & (own != NONE)]).tolist():
            # A swap runs on through frames in which it changes nothing, or just the marker's partner is there.
            harmless = (own == NONE) & (
                (columns[:, other] == marker if other < count else False) | ~seen[:, [marker, other]].any(1)
            )
            for first, last in runs_of((own == other) | harmless):
                wanted = first + np.flatnonzero(seen[first:last, [marker, other]].any(1))
                if not (own[first:last] == other).any():
                    continue
                span = slice(int(wanted[0]), int(wanted[-1]) + 1)
                swaps = other < count or (columns[span] == marker).any()
                pair = (labels[marker], labels[other]) if swaps else (labels[other], labels[marker])
                edit = Edit("swap" if swaps else "rename", pair, span.start, span.stop)
                edits.append(edit.because(Cause.SWAPPED if other < count else Cause.UNNAMED))
                columns[span] = np.where(
                    columns[span] == other, marker, np.where(columns[span] == marker, other, columns[span])
                )
                handed_over = seen[span, marker] & swaps
                seen[span, marker] = seen[span, other]
                seen[span, other] = handed_over
                if len(edits) > MOST_RELABELLINGS:
                    return None
    return [*edits, *_drops(seen[:, :count] & (columns == NONE), labels, Cause.DUPLICATE)]

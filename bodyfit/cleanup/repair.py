"""Repairing a take's markers before it is fitted, and listing what was done as edits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from bodyfit.body.model import Body
from bodyfit.calibration.spacing import ANOTHER_PERSON, Spacing
from bodyfit.calibration.subject.swaps import exchanges_of
from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.cleanup import glitches, strays
from bodyfit.cleanup.editing import ANY, drop_edits, relabelling_edits
from bodyfit.cleanup.labelling import Labelling, labelling
from bodyfit.cleanup.trajectories import NONE, gathered
from bodyfit.fitting.problem import Problem
from bodyfit.priors.prior import Priors


class Repair(NamedTuple):
    take: TakeData
    edits: list[Edit]
    touched: float
    """The share of the recorded samples that were relabelled or dropped."""
    complete: bool
    """Whether the edits say all that was done."""


def repair_markers(
    body: Body, priors: Priors, subject: Subject, take: TakeData, barred: Int[np.ndarray, "T K"] | None = None
) -> Repair:
    """The take has the subject's labels. `barred` is what a person decided, from `barred_labels`."""
    problem = _problem(body, priors, subject, take)
    recorded = take.markers.positions
    barred = np.full(recorded.shape[:2], NONE) if barred is None else barred
    # Labels that are swapped throughout have not been looked at frame by frame.
    fixed = (barred == ANY) | ((barred != NONE) & (barred == NONE).any(0))
    exchanges = exchanges_of(problem)
    stuck = glitches.stuck(recorded, exchanges.spacing) & ~fixed
    positions = np.where(stuck[..., None], np.nan, recorded)
    points = np.concatenate([positions, take.unnamed.positions], axis=1) if take.unnamed else positions
    found = labelling(problem.on(take.with_positions(positions)), exchanges, points, barred)

    positions = gathered(points, found.columns)
    spikes, leaps = glitches.spikes(positions, exchanges.spacing, take.fps)
    positions[spikes & ~fixed] = np.nan
    followed = _followed(problem, take.with_positions(positions), found)
    moves = strays.moves(followed, found.trajectories[found.keys], leaps, np.isfinite(positions[..., 0]))
    moves = [move for move in moves if not fixed[move.frames, take.markers.labels.index(move.labels[0])].all()]
    moves = [move for move in moves if not subject.markers[move.labels[0]].noise_mm]  # No keypoint is put on again.
    ghosts = strays.ghosts(followed, found.trajectories, moves) & np.isfinite(positions[..., 0]) & ~fixed
    positions[ghosts] = np.nan

    labels = (*take.markers.labels, *(take.unnamed.labels if take.unnamed else ()))
    relabellings = relabelling_edits(found.columns, np.isfinite(points[..., 0]), labels)
    edits = [
        *drop_edits(stuck, labels, Cause.STUCK),
        *(relabellings or ()),
        *drop_edits(spikes & ~fixed, labels, Cause.SPIKE),
        *drop_edits(ghosts, labels, Cause.GHOST),
        *moves,
    ]
    touched = (take.markers.seen & (positions != recorded).any(-1)).sum() / max(take.markers.seen.sum(), 1)
    doubts = take.doubts + _doubt_person(exchanges.spacing, gathered(points, found.columns), subject, take)
    repaired = replace(take.with_positions(positions), unnamed=None, doubts=doubts)
    return Repair(repaired, edits, float(touched), relabellings is not None)


def registration(body: Body, priors: Priors, subject: Subject, take: TakeData) -> list[Edit]:
    """The moves that put the subject's markers where they are in this take, such as a T-pose after one fell off."""
    problem = _problem(body, priors, subject, take)
    positions = take.markers.positions
    found = labelling(problem, exchanges_of(problem), positions)
    return strays.registered(_followed(problem, take.with_positions(gathered(positions, found.columns)), found))


def _doubt_person(spacing: Spacing, positions: np.ndarray, subject: Subject, take: TakeData) -> tuple[str, ...]:
    difference = spacing.difference_from(positions)
    if difference < ANOTHER_PERSON:
        return ()
    return (
        f"{take.name} looks like another person than {subject.name}: the markers' spacing differs by "
        f"{1000 * difference:.0f} mm. If so, or if the markers were put on anew, calibrate a subject for it.",
    )


def _problem(body: Body, priors: Priors, subject: Subject, take: TakeData) -> Problem:
    """The same whatever the lambdas, so that a re-run with others repairs alike."""
    return Problem.of(body, priors, Settings(lambdas={"collision": 0}), subject, take)


def _followed(problem: Problem, take: TakeData, found: Labelling) -> strays.Followed:
    rate = take.fps / (found.keys[1] - found.keys[0] if len(found.keys) > 1 else 1)
    return strays.Followed(problem.on(take.at(found.keys)), found.poses, found.keys, rate)

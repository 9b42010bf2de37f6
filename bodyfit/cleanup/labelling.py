"""Which point is which of a calibrated subject's markers, in every frame.

The points are joined into trajectories, which start with the label that they mostly bear. The distances between them
put right what they can (`cleanup.assignment`). The body is then followed through some key frames a second, and judges
the swaps that keep the distances, such as that of two wrist markers, wherever new trajectories begin. If the
body still can't reach the points, they are labelled as if they had no names (`cleanup.unnamed`).
"""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.skeleton import LIMB_NAMES
from bodyfit.body.skinning import Pose
from bodyfit.calibration.exchanges import Exchanges
from bodyfit.calibration.subject.swaps import ANY_GAIN, CLEAR_GAIN, sure_gain, undo_swaps
from bodyfit.capture.errors import FitError
from bodyfit.cleanup.assignment import Assignment
from bodyfit.cleanup.trajectories import NONE, runs_of
from bodyfit.cleanup.unnamed import label_unnamed_points, problem_at
from bodyfit.fitting.forward import follow
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import limbs_of_sites, start
from bodyfit.fitting.status import off_track

KEY_RATE = 15.0
"""Key frames a second."""
TESTED_FRAMES = 8
FEWEST_TESTED = 3
MOSTLY = 0.5
KEPT = 0.97
"""The share of the samples that must find a label, when all the names are set aside."""
MIRRORED_LOSS = 0.6
"""Points are mirrored if their mirror image has under this share of their loss."""
MIRROR_ADVICE = (
    "Negate a level axis with --mirror (`mirror` in session.toml or Python), or leave that out if it is given."
)


class Labelling(NamedTuple):
    columns: Int[np.ndarray, "T K"]
    """Where each marker is among the take's markers and then its unnamed points, or `NONE`."""
    trajectories: Int[np.ndarray, "T K"]
    keys: Int[np.ndarray, " N"]
    poses: Pose
    """At the key frames."""
    lost_share: float
    """Of the frames, those in which a limb is far from its markers."""


def labelling(
    problem: Problem,
    exchanges: Exchanges,
    points: Float[np.ndarray, "T P 3"],
    barred: Int[np.ndarray, "T K"] | None = None,
) -> Labelling:
    """Label a take's points.

    Args:
        problem: Of the take and its subject.
        exchanges: Of its markers, from `exchanges_of`.
        points: The first K are the problem's markers, and the rest have no names.
        barred: From `barred_labels`.

    Raises:
        FitError: The points are the subject's mirror image, or have no names and are not the subject's.
    """
    assignment = Assignment.of(points, problem.marker_count, problem.take.fps, barred)
    if not problem.take.markers.seen.any():
        return _without_names(problem, exchanges, assignment)
    found = _complete(problem, exchanges, assignment, _undo_lasting_swaps(problem, exchanges, assignment), CLEAR_GAIN)
    if found.lost_share > MOSTLY:
        found = _with_names_set_aside(problem, exchanges, assignment, found) or found
    _refuse_exchanged_sides(problem, exchanges, found.columns[found.keys])
    return found


def _with_names_set_aside(
    problem: Problem, exchanges: Exchanges, assignment: Assignment, found: Labelling
) -> Labelling | None:
    """For names that are so mixed up that they only mislead. None if the points fit no better without them."""
    fullest = np.array([(found.columns != NONE).sum(1).argmax()])
    one_frame = Assignment.of(assignment.points[fullest], assignment.count, assignment.fps, assignment.barred[fullest])

    def is_better(afresh: Labelling, columns: np.ndarray) -> bool:
        return bool(afresh.lost_share < MOSTLY and (afresh.columns != NONE).sum() > KEPT * (columns != NONE).sum())

    with suppress(FitError):
        # One frame first: the search is slow on points that are not this subject's.
        trial = _without_names(problem_at(problem, assignment, fullest), exchanges, one_frame)
        if is_better(trial, found.columns[fullest]):
            afresh = _without_names(problem, exchanges, assignment)
            return afresh if is_better(afresh, found.columns) else None
    return None


def _without_names(problem: Problem, exchanges: Exchanges, assignment: Assignment) -> Labelling:
    label_unnamed_points(problem, exchanges, assignment)
    return _complete(problem, exchanges, assignment, np.zeros(0, int), ANY_GAIN)


def _complete(
    problem: Problem, exchanges: Exchanges, assignment: Assignment, judged: np.ndarray, least_gain: float
) -> Labelling:
    """From labels that are right in most frames. The body has tested the `judged` trajectories already."""
    assignment.improve(exchanges)
    step = max(1, round(problem.take.fps / KEY_RATE))
    well_seen = problem.take.with_positions(assignment.positions()).well_seen
    origin = next(iter(well_seen[well_seen % step == 0]), well_seen[0])
    keys = np.arange(origin % step, len(assignment.points), step)
    poses = _follow_from(problem_at(problem, assignment, keys, step), origin // step)
    changed = _undo_hidden_swaps(problem, exchanges, assignment, keys, poses, judged, least_gain)
    if len(judged):
        changed |= _confirm_new_labels(problem, exchanges, assignment, keys, poses)
    at_keys = problem_at(problem, assignment, keys, step)
    for first, last in runs_of(changed[keys]):
        poses.world[first:last], poses.pelvis[first:last] = _follow_from(at_keys.at(slice(first, last)), 0)
    rows = _spread(at_keys.take.well_seen)
    lost_share = float(off_track(at_keys, rows, poses.at(rows)).mean())
    if lost_share:
        _refuse_mirror_image(problem_at(problem, assignment, keys[rows]))
    return Labelling(assignment.columns.copy(), assignment.trajectories(), keys, poses, lost_share)


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[np.unique(np.linspace(0, len(rows) - 1, TESTED_FRAMES).astype(int))]


def _undo_lasting_swaps(problem: Problem, exchanges: Exchanges, assignment: Assignment) -> np.ndarray:
    """Those of most of the take. Returns the trajectories that were in all the frames tested."""
    frames = _spread(problem.take.well_seen)
    tested = problem_at(problem, assignment, frames)
    poses = start(tested, np.arange(len(frames))).pose
    assignment.exchange(undo_swaps(tested, poses, 1.0, np.ones(assignment.count, bool), exchanges)[0])
    numbers = assignment.trajectories(frames)
    return numbers[0, (numbers == numbers[0]).all(0)]


def _follow_from(problem: Problem, origin: int) -> Pose:
    """The poses of all its frames, outward from one."""
    rows = np.arange(len(problem.take))
    first = start(problem, rows[[origin]]).pose
    parts = [follow(problem, order, first, lambda _: None).pose for order in (rows[origin::-1], rows[origin:])]
    return Pose(*(np.concatenate([earlier[:0:-1], later]) for earlier, later in zip(*parts, strict=True)))


def _undo_hidden_swaps(
    problem: Problem,
    exchanges: Exchanges,
    assignment: Assignment,
    keys: np.ndarray,
    poses: Pose,
    judged: np.ndarray,
    least_gain: float,
) -> np.ndarray:
    """Test each trajectory once, against the others that are new or missing then. Returns the frames that changed."""
    changed = np.zeros(len(assignment.points), bool)
    is_judged = np.zeros(assignment.numbers.max(initial=NONE) + 2, bool)
    is_judged[np.r_[judged, NONE]] = True
    numbers = assignment.trajectories(keys)
    for row in range(len(keys) - FEWEST_TESTED + 1):
        is_new = ~is_judged[numbers[row]] & (numbers[row] == numbers[row + FEWEST_TESTED - 1])
        free = is_new | (numbers[row] == NONE)
        if not is_new.any() or free.sum() < 2:
            continue
        is_judged[numbers[row, is_new]] = True
        following = numbers[row : row + 4 * TESTED_FRAMES, is_new]
        rows = _spread(row + np.flatnonzero((following == following[0]).all(1)))
        order, _ = undo_swaps(
            problem_at(problem, assignment, keys[rows]), poses.at(rows), 1.0, free, exchanges, least_gain
        )
        if (order != np.arange(len(order))).any():
            changed |= assignment.exchange(order, keys[row])
            numbers = assignment.trajectories(keys)
    return changed


def _confirm_new_labels(
    problem: Problem, exchanges: Exchanges, assignment: Assignment, keys: np.ndarray, poses: Pose
) -> np.ndarray:
    """Among markers that were relabelled throughout, no name vouches for the order. Returns the frames that changed."""
    rows = _spread(problem_at(problem, assignment, keys).take.well_seen)
    columns = assignment.columns[keys[rows]]
    is_new = ((columns != np.arange(assignment.count)) & (columns != NONE)).all(0)
    is_new |= is_new.mean() > MOSTLY
    order = np.arange(assignment.count)
    if is_new.sum() > 2:
        tested = problem_at(problem, assignment, keys[rows])
        order, _ = undo_swaps(tested, poses.at(rows), 1.0, is_new, exchanges, ANY_GAIN)
    return assignment.exchange(order)


def _refuse_mirror_image(problem: Problem) -> None:
    """A mirror keeps every distance, so only a body that can't reach the points shows it."""
    rows = np.arange(len(problem.take))
    mirrored = problem.with_take(problem.take.with_positions(problem.take.markers.positions * (-1, 1, 1)))
    if sure_gain(MIRRORED_LOSS * start(problem, rows).loss - start(mirrored, rows).loss) > 0:
        raise FitError(f"The markers of {problem.take.name} are the mirror image of the subject's. {MIRROR_ADVICE}")


def _refuse_exchanged_sides(problem: Problem, exchanges: Exchanges, columns: Int[np.ndarray, "T K"]) -> None:
    """Exchanging left and right makes a mirror image fit too, so where most of the body needed it, that is likelier."""
    own = np.arange(problem.marker_count)
    sides = np.sign(problem.bound.points[own, 0]) * (exchanges.pairings[-1] != own)
    recorded_sides = np.r_[sides, 0][np.where(columns < len(own), columns, NONE)]
    votes = -(recorded_sides * sides).sum(0) @ limbs_of_sites(problem)[own]
    by_part = Counter[str]()
    for name, vote in zip(LIMB_NAMES, votes, strict=True):
        by_part[name.rpartition("_")[2]] += vote
    if np.sign(list(by_part.values())).sum() > 1:
        raise FitError(
            f"The markers of {problem.take.name} are mirrored, or else most of their left and right labels are "
            f"exchanged, which edits can undo. {MIRROR_ADVICE}"
        )

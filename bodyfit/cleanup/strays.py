"""Markers that are away from their sites: ghosts, which are dropped, and markers that were put on again elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.placement import offset_jacobians
from bodyfit.body.skeleton import PARENTS, to_local
from bodyfit.body.skinning import Pose
from bodyfit.capture.edits import Cause, Edit
from bodyfit.cleanup.glitches import CLEAN_LEAP, Leap
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import limbs_of_sites
from bodyfit.geometry.rotations import rotate, transpose

FAR = 0.1
DRIFTING = 0.035
GHOST = 0.045
"""Metres from its site at which a marker is dropped, along with the way there; or a whole short trajectory is."""
SMALLEST_MOVE = 0.02
SMALLEST_MOVE_BETWEEN_TAKES = 0.028
SMALLEST_REGISTERED = 0.01
LARGEST_MOVE = 0.25
SKIN_SLIDE = 0.008
"""Metres for each radian of a nearby joint. So much of a change across a gap may be the skin's own."""
STEADY = 0.3
"""A moved marker's scatter about its new place, as a share of the move."""
SHORTEST_STAY = 0.7
"""Seconds for which it must be seen there."""
MEASURED_FRAMES = 24
MEASURING_ROUNDS = 6


@dataclass(frozen=True)
class Followed:
    """The body at a take's key frames, which are the problem's."""

    problem: Problem
    poses: Pose
    keys: Int[np.ndarray, " N"]
    rate: float

    @cached_property
    def turns(self) -> Float[np.ndarray, "N K 3 3"]:
        problem = self.problem
        return offset_jacobians(problem.body, problem.bound, problem.with_fingers(self.poses))[
            :, : problem.marker_count
        ]

    @cached_property
    def misses(self) -> Float[np.ndarray, "N K 3"]:
        """From the sites to the markers, in the axes of their offsets."""
        sites = self.problem.sites(self.poses)[:, : self.problem.marker_count]
        return rotate(transpose(self.turns), self.problem.take.markers.positions - sites)

    def change_of_posture(self, marker: int, before: np.ndarray, after: np.ndarray) -> float:
        """Roughly the radians by which the joints at the ends of its bone differ, on average, between these rows."""
        local = to_local(self.poses.world)[:, 1:]
        joint = self.problem.bound.shows[marker].argmax()
        joints = np.arange(1, 1 + local.shape[1])
        apart = np.linalg.norm(local[before].mean(0) - local[after].mean(0), axis=(1, 2)) / np.sqrt(2)
        return float(apart[(joints == joint) | (PARENTS[joints] == joint)].max(initial=0))

    def left_over(self, marker: int, rows: np.ndarray, shift: np.ndarray) -> Float[np.ndarray, " 3"]:
        """A marker's usual miss in these rows, once its site is shifted and the poses have followed."""
        rows = rows[:: 1 + len(rows) // MEASURED_FRAMES]
        take = self.problem.take.at(rows)
        which = np.arange(len(rows))
        take.markers.positions[:, marker] -= rotate(self.turns[rows, marker], shift)
        problem = self.problem.on(take)
        poses = problem.solve(which, problem.solve(which, self.poses.at(rows), 3.0).pose).pose
        return np.median(replace(self, problem=problem, poses=poses).misses[:, marker], axis=0)

    def settled(self, marker: int, rows: np.ndarray, shift: np.ndarray) -> Float[np.ndarray, " 3"]:
        """The shift that leaves none."""
        for _ in range(MEASURING_ROUNDS):
            shift = shift + self.left_over(marker, rows, shift)
        return shift


def moves(followed: Followed, numbers: Int[np.ndarray, "N K"], leaps: Sequence[Leap], seen: np.ndarray) -> list[Edit]:
    """A marker changes its place only across a gap or a leap, or between takes. `numbers` are the trajectories'."""
    edits = []
    for marker, label in enumerate(followed.problem.take.markers.labels):
        rows = np.flatnonzero(np.isfinite(followed.misses[:, marker, 0]))
        own = {leap.frame: leap for leap in leaps if leap.marker == marker}
        found = _places(followed, marker, rows, numbers[:, marker], own, seen[:, marker], 0)
        for (first, shift), last in zip(found, [*(first for first, _ in found[1:]), None], strict=False):
            if SMALLEST_REGISTERED < np.linalg.norm(shift) < LARGEST_MOVE:
                edits.append(_move(label, first, last, shift, Cause.MOVED))
    return edits


def registered(followed: Followed) -> list[Edit]:
    """From a take that is there to show where the markers now sit."""
    edits = []
    for marker, label in enumerate(followed.problem.take.markers.labels):
        rows = np.flatnonzero(np.isfinite(followed.misses[:, marker, 0]))
        if not len(rows):
            continue
        guess = np.median(followed.misses[rows, marker], axis=0)
        if np.linalg.norm(guess) > SMALLEST_REGISTERED:
            edits.append(_move(label, 0, None, followed.settled(marker, rows, guess), Cause.REGISTERED))
    return edits


def ghosts(followed: Followed, numbers: Int[np.ndarray, "T K"], moved: Sequence[Edit]) -> Bool[np.ndarray, "T K"]:
    """Judged only while the rest of the limb is on its markers. If it is not, the fit may be at fault."""
    keys = followed.keys
    problem = followed.problem
    misses = followed.misses.copy()
    for edit in moved:
        rows = (keys >= edit.first) & (keys < (edit.last or len(numbers)))
        misses[rows, problem.take.markers.labels.index(edit.labels[0])] -= np.array(edit.shift_mm) / 1000
    distances = np.linalg.norm(misses, axis=-1)
    limbs = limbs_of_sites(problem)[: problem.marker_count]
    near, away = ((flags @ limbs) @ limbs.T for flags in (distances < DRIFTING, distances > GHOST))
    distances[near < 1.5 * away] = np.nan
    found = np.zeros(numbers.shape, bool)
    for marker in np.flatnonzero((distances > GHOST).any(0)):
        own = distances[:, marker]
        judged = np.isfinite(distances[:, marker])
        at_keys = numbers[keys, marker]
        for number in np.unique(at_keys[own > GHOST]):
            rows = judged & (at_keys == number)
            others = judged & (at_keys != number)
            if others.sum() > rows.sum() and np.median(own[rows]) > max(GHOST, 4 * np.median(own[others])):
                found[:, marker] |= numbers[:, marker] == number
        for first, last in runs_of(own > DRIFTING):
            if own[first:last].max() > FAR:
                span = slice(keys[first - 1] + 1 if first else 0, keys[last] if last < len(keys) else None)
                found[span, marker] |= np.isin(numbers[span, marker], at_keys[first:last])
    return found


def _places(
    followed: Followed,
    marker: int,
    rows: np.ndarray,
    numbers: np.ndarray,
    leaps: dict[int, Leap],
    seen: Bool[np.ndarray, " T"],
    since: int,
    known: np.ndarray | None = None,
) -> list[tuple[int, np.ndarray]]:
    """The frames from which the marker has each of its places, and their shifts. Cuts the rows in two recursively."""
    fewest = max(2, round(SHORTEST_STAY * followed.rate))
    misses = followed.misses[rows, marker]
    keys = followed.keys[rows]
    cuts: dict[int, int | None] = {int(cut): None for cut in np.flatnonzero(np.diff(numbers[rows])) + 1}
    cuts |= {int(np.searchsorted(keys, frame)): frame for frame in leaps}
    cuts = {cut: frame for cut, frame in cuts.items() if fewest <= cut <= len(rows) - fewest}
    sums = misses.cumsum(0)

    def contrast(cut: int) -> float:
        apart = np.linalg.norm(sums[cut - 1] / cut - (sums[-1] - sums[cut - 1]) / (len(rows) - cut))
        return float(apart * np.sqrt(cut * (len(rows) - cut))) + 1e3 * (cuts[cut] is not None)

    for cut in sorted(cuts, key=contrast)[::-1][:3]:
        before, scatter = _middle(misses[:cut])
        after, later_scatter = _middle(misses[cut:])
        frame = cuts[cut]
        change = after - before
        if frame is None:
            smallest = SMALLEST_MOVE + SKIN_SLIDE * followed.change_of_posture(marker, rows[:cut], rows[cut:])
            if np.linalg.norm(change) < smallest or max(scatter, later_scatter) > STEADY * np.linalg.norm(change):
                continue
            begins = np.flatnonzero(seen[keys[cut - 1] + 1 : keys[cut] + 1] & ~seen[keys[cut - 1] : keys[cut]])
            frame = int(keys[cut - 1] + 1 + (begins[-1] if len(begins) else 0))
            first = followed.settled(marker, rows[:cut], before)
            second = followed.settled(marker, rows[cut:], after)
        else:
            leap = rotate(transpose(followed.turns[rows[cut], marker]), leaps[frame].vector)
            # The leap tells the move better than the misses do: a bone with one marker just follows it. The place
            # that the subject knows is the nearer one.
            first = known if known is not None else -leap * (np.linalg.norm(before) > np.linalg.norm(after) + 0.004)
            second = first + leap
            usual = followed.left_over(marker, rows[:cut], first)
            moved, unmoved = (
                np.linalg.norm(followed.left_over(marker, rows[cut:], at) - usual) for at in (second, first)
            )
            if moved > (unmoved + 0.003 if leaps[frame].margin > CLEAN_LEAP else unmoved / 2):
                continue
        halves = ((rows[:cut], since, first), (rows[cut:], frame, second))
        return [
            place
            for part, start, shift in halves
            for place in _places(followed, marker, part, numbers, leaps, seen, start, shift)
        ]
    if known is None and len(rows) >= fewest:
        middle, scatter = _middle(misses)
        if np.linalg.norm(middle) > SMALLEST_MOVE_BETWEEN_TAKES and scatter < STEADY * np.linalg.norm(middle):
            known = followed.settled(marker, rows, middle)
    return [(since, np.zeros(3) if known is None else known)]


def _middle(misses: Float[np.ndarray, "N 3"]) -> tuple[Float[np.ndarray, " 3"], float]:
    middle = np.median(misses, axis=0)
    return middle, float(np.median(np.linalg.norm(misses - middle, axis=1)))


def _move(label: str, first: int, last: int | None, shift: np.ndarray, cause: Cause) -> Edit:
    return Edit("move", (label,), first, last, tuple(np.round(1000 * shift.astype(float), 1).tolist())).because(cause)

"""Which point is which marker, in every frame.

The points are joined into trajectories, which start with the label that they mostly bear. The body is then followed
through some key frames a second. Wherever other labels would bring the points much nearer to their sites, and lower
the loss once the pose has followed, the trajectories take those.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.body.skinning import Pose
from bodyfit.calibration.subject.cloud import Targets, match_cloud
from bodyfit.calibration.subject.swaps import undo_swaps
from bodyfit.capture.errors import FitError
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.cleanup.trajectories import NONE, columns_of, gathered, trajectories, usual_labels, vote
from bodyfit.fitting.forward import follow
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import start
from bodyfit.fitting.status import lost_limbs

KEY_RATE = 15.0
UNNAMED_KEY_RATE = 40.0
"""Key frames a second."""
WINDOW = 48
UNNAMED_WINDOW = 3
ROUNDS = 3
"""Key frames that are followed at a time, and how often if labels change in them."""
NEAR = 0.015
WIDEST_GATE = 0.15
FARTHEST_UNNAMED = 0.045
"""Metres: a usual miss, how far from a site a point is considered, and how far an unnamed one may end."""
LOYALTY = 1.0
"""The logarithm of how much nearer another label must bring a point."""
UNUSED_POINT = 35.0
CHANGED_LABEL = 4.0
"""In units of the loss."""
SHORTEST_CHANGE = 4
"""Key frames for which a trajectory must take another label."""
TESTED_FRAMES = 6
SEED_FRAMES = 5
SEED_TRIES = 10
FEWEST_MATCHED = 0.75
RESCUE_INTERVAL = 8


class Labelling(NamedTuple):
    columns: Int[np.ndarray, "T K"]
    """Where each marker is among the take's markers and then its unnamed points, or `NONE`."""
    trajectories: Int[np.ndarray, "T K"]
    keys: Int[np.ndarray, " N"]
    poses: Pose
    """At the key frames."""


def labelling(problem: Problem, points: Float[np.ndarray, "T P 3"], fixed: Bool[np.ndarray, "T K"]) -> Labelling:
    """The first K points are the problem's markers. Samples that are `fixed`, even as missing, stay as they are."""
    return _Labeller(problem, points, fixed).run()


class _Labeller:
    def __init__(self, problem: Problem, points: np.ndarray, fixed: np.ndarray) -> None:
        self.problem = problem
        self.points = points
        self.fixed = fixed
        self.count = problem.marker_count
        self.numbers = trajectories(points, self.count, problem.take.fps)
        self.named = bool(problem.take.markers.seen.any())
        self.step = max(1, round(problem.take.fps / (KEY_RATE if self.named else UNNAMED_KEY_RATE)))
        self.held = usual_labels(self.numbers, self.count)
        self.was_named = self.held != NONE
        self.tested: set[bytes] = set()
        """The sets of trajectories that have been tried for hidden swaps."""

    def run(self) -> Labelling:
        origin, pose = self._named_origin() if self.named else self._unnamed_origin()
        keys = np.arange(origin % self.step, len(self.points), self.step)
        parts = [*self._sweep(keys[keys >= origin], pose), *self._sweep(keys[keys < origin][::-1], pose)]
        frames, labels, world, pelvis = (np.concatenate(part) for part in zip(*parts, strict=True))
        order = np.argsort(frames)
        labels = labels[order]
        poses = Pose(world, pelvis).at(order)
        extra, extra_labels = self._between_keys(keys, labels, poses)
        columns = self._columns(
            np.arange(len(self.points)), self._spread(np.r_[keys, extra], np.vstack([labels, extra_labels]))
        )
        return Labelling(
            columns, np.where(columns == NONE, NONE, np.take_along_axis(self.numbers, columns, 1)), keys, poses
        )

    def _labels(self, frames: np.ndarray) -> Int[np.ndarray, "W P"]:
        return self.held[self.numbers[frames]]

    def _columns(self, frames: np.ndarray, labels: Int[np.ndarray, "W P"]) -> Int[np.ndarray, "W K"]:
        fixed = self.fixed[frames]
        claims = labels.copy()
        claims[:, : self.count] = np.where(fixed, np.arange(self.count), labels[:, : self.count])
        columns = columns_of(claims, self.count)
        return np.where(np.take_along_axis(self.numbers[frames], columns, 1) == NONE, NONE, columns)

    def _problem(self, frames: np.ndarray, labels: np.ndarray) -> Problem:
        take = self.problem.take.at(frames)
        positions = gathered(self.points[frames], self._columns(frames, labels))
        return self.problem.on(replace(take.with_positions(positions), fps=take.fps / self.step, unnamed=None))

    def _named_origin(self) -> tuple[int, Pose]:
        well_seen = self.problem.take.well_seen
        frames = well_seen[np.unique(np.linspace(0, len(well_seen) - 1, TESTED_FRAMES + 2).astype(int))]
        problem = self._problem(frames, self._labels(frames))
        order, poses = undo_swaps(problem, start(problem, np.arange(len(frames))).pose, 1.0, ~self.fixed[frames].any(0))
        self.held = np.r_[np.argsort(order), NONE][self.held]
        return int(frames[0]), poses.at(slice(1))

    def _unnamed_origin(self) -> tuple[int, Pose]:
        seen = (self.numbers != NONE).sum(1)
        full = np.flatnonzero(seen >= min(self.count, np.percentile(seen, 75)))
        candidates = full[:: 1 + len(full) // 200]
        spreads = np.nanmedian(
            np.abs(self.points[candidates] - np.nanmedian(self.points[candidates], 1)[:, None]).sum(-1), 1
        )
        longer = np.sort(candidates[np.argsort(-spreads)[: 1 + len(candidates) // 2]])
        tried = longer[np.unique(np.linspace(0, len(longer) - 1, SEED_FRAMES).astype(int))].tolist()
        (_, pose, labels), frame = min(((self._matched(frame), frame) for frame in tried), key=lambda pair: pair[0][0])
        if (labels != NONE).sum() < max(FEWEST_POINTS, FEWEST_MATCHED * min(self.count, seen[frame])):
            raise FitError(
                "Too few of its unnamed points match the subject's markers. Check --subject, or label some of them."
            )
        self.held[self.numbers[frame, labels != NONE]] = labels[labels != NONE]
        frames = np.array([frame])
        order, pose = undo_swaps(self._problem(frames, self._labels(frames)), pose, 1.0, np.ones(self.count, bool))
        self.held = np.r_[np.argsort(order), NONE][self.held]
        return frame, pose

    def _sweep(self, keys: np.ndarray, last: Pose) -> Iterator[tuple[np.ndarray, ...]]:
        """Window by window: the frames, their labels, and their poses' two parts."""
        length = WINDOW if self.named else UNNAMED_WINDOW
        retry = 0
        for index, first in enumerate(range(0, len(keys), length)):
            frames = keys[first : first + length]
            labels, poses = self._settled(frames, last)
            self.held[self.numbers[frames]] = labels
            self.held[NONE] = NONE
            last = Pose(*(np.concatenate(pair)[-2:] for pair in zip(last, poses, strict=True)))
            rescued = self._rescued(int(frames[-1]), last) if not self.named and index >= retry else None
            if rescued:
                retry = index + RESCUE_INTERVAL
                last = rescued
                labels = self._labels(frames)
            yield frames, labels, *poses

    def _settled(self, frames: np.ndarray, last: Pose) -> tuple[Int[np.ndarray, "W P"], Pose]:
        labels = self._labels(frames)
        rows = np.arange(len(frames))
        for _ in range(ROUNDS):
            problem = self._problem(frames, labels)
            poses = follow(problem, rows, last, lambda _: None).pose
            better = self._improved(frames, labels, poses, tracked=True)
            if (better == labels).all():
                better = self._unswapped(frames, labels, poses, np.flatnonzero(lost_limbs(problem, rows, poses).any(1)))
            if (better == labels).all():
                break
            if not self.named:  # A new trajectory is labelled best where it begins.
                new = (labels == NONE) & (better != NONE)
                self.held[self.numbers[frames][new][::-1]] = better[new][::-1]
                better = np.where(better == NONE, np.where(labels == NONE, self._labels(frames), NONE), better)
            labels = better
        return labels, poses

    def _rescued(self, frame: int, pose: Pose) -> Pose | None:
        """Where labels and points are both left over, a limb may have been lost. None if there is no sign of it."""
        labels = self.held[self.numbers[frame]]
        present = self.numbers[frame] != NONE
        labelled = (labels != NONE).sum()
        if min(self.count, present.sum()) - labelled < 2:
            return None
        _, found, better = self._matched(frame)
        if (better != NONE).sum() < labelled + 2:
            return pose
        self.held[self.numbers[frame, present]] = better[present]
        return found

    def _matched(self, frame: int) -> tuple[float, Pose, Int[np.ndarray, " P"]]:
        """From one frame's points alone: the mean loss of a point, the pose and the labels."""
        targets = Targets(self.problem.levers[: self.count], np.ones((self.points.shape[1], self.count), bool), True)
        loss, pose, labels = match_cloud(self.problem, frame, self.points[frame], targets, SEED_TRIES)[0]
        misses = np.linalg.norm(self.points[frame] - self.problem.sites(pose)[0, labels], axis=1)
        return loss / (labels != NONE).sum(), pose, np.where(misses < FARTHEST_UNNAMED, labels, NONE)

    def _unswapped(self, frames: np.ndarray, labels: np.ndarray, poses: Pose, lost: np.ndarray) -> np.ndarray:
        """The trajectories that bear swapped labels in the frames with a lost limb get the right ones."""
        if len(lost) < min(SHORTEST_CHANGE, len(frames)):
            return labels
        present = np.sort(self.numbers[frames[lost[len(lost) // 2]]]).tobytes()
        if present in self.tested:
            return labels
        self.tested.add(present)
        rows = lost[np.unique(np.linspace(0, len(lost) - 1, TESTED_FRAMES).astype(int))]
        problem = self._problem(frames[rows], labels[rows])
        right = np.r_[np.argsort(undo_swaps(problem, poses.at(rows), 1.0, ~self.fixed[frames].any(0))[0]), NONE]
        return np.where(
            np.isin(self.numbers[frames], self.numbers[frames[rows[len(rows) // 2]]]), right[labels], labels
        )

    def _improved(
        self, frames: np.ndarray, labels: Int[np.ndarray, "W P"], poses: Pose, tracked: bool
    ) -> Int[np.ndarray, "W P"]:
        columns = self._columns(frames, labels)
        sites = self.problem.sites(poses)[:, : self.count]
        misses = np.linalg.norm(gathered(self.points[frames], columns) - sites, axis=-1)
        spare = (self.numbers[frames] != NONE).sum(1) > (columns != NONE).sum(1)
        proposed = labels.copy()
        for row in np.flatnonzero((misses > 2 * NEAR).any(1) | (spare & (columns == NONE).any(1))):
            proposed[row] = self._assigned(frames[row], columns[row], sites[row])
        rows = np.flatnonzero((self._columns(frames, proposed) != columns).any(1))
        if not len(rows):
            return labels
        both = np.tile(frames[rows], 2)
        twice = np.vstack([labels[rows], proposed[rows]])
        problem = self._problem(both, twice)
        which = np.arange(2 * len(rows))
        solved = problem.solve(which, problem.solve(which, poses.at(np.tile(rows, 2)), 4.0).pose)
        now, then = np.split(solved.loss - UNUSED_POINT * problem.take.markers.seen.sum(1), 2)
        changes = ((proposed != labels) & (labels != NONE))[rows].sum(1)
        points = self.points[frames[rows]]
        labelled = proposed[rows]
        ended = np.take_along_axis(self.problem.sites(solved.pose)[len(rows) :], labelled[..., None], 1)
        astray = (
            (np.linalg.norm(points - ended, axis=-1) > FARTHEST_UNNAMED)
            & (labelled != NONE)
            & (labelled != labels[rows])
        )
        accepted = (then + CHANGED_LABEL * changes < now) & ~(astray & (labels[rows] != NONE)).any(1)
        doubtful = np.flatnonzero(
            accepted & (changes > 0) & (problem.take.seen.sum(1)[: len(rows)] >= FEWEST_POINTS) & self.named
        )
        if len(doubtful):
            # The labels may have been right and the pose lost. If a fresh start shows that in a few frames, in all.
            few = doubtful[:: 1 + len(doubtful) // 3] if tracked else doubtful
            afresh = start(problem, few).loss - UNUSED_POINT * problem.take.markers.seen[few].sum(1)
            refuted = afresh <= (then + CHANGED_LABEL * changes)[few]
            accepted[doubtful] &= ~refuted.all()
            accepted[few] &= ~refuted
        better = labels.copy()
        better[rows] = np.where(accepted[:, None], np.where(astray, NONE, labelled), labels[rows])
        return better

    def _assigned(self, frame: int, columns: Int[np.ndarray, " K"], sites: Float[np.ndarray, "K 3"]) -> np.ndarray:
        """Each point's label, by the Hungarian method. A point that nothing displaces keeps its own, however far."""
        present = np.flatnonzero(self.numbers[frame] != NONE)
        squared = ((self.points[frame, present, None] - sites) ** 2).sum(-1)
        gains = np.log((NEAR**2 + WIDEST_GATE**2) / (NEAR**2 + squared))
        own = present[:, None] == columns
        gains = np.where(own, np.maximum(gains + LOYALTY, 1e-3), np.maximum(gains, 0))
        gains[:, self.fixed[frame]] = 1e3 * own[:, self.fixed[frame]]
        rows, chosen = linear_sum_assignment(gains, maximize=True)
        labels = np.full(self.points.shape[1], NONE)
        labels[present[rows]] = np.where(gains[rows, chosen] > 0, chosen, NONE)
        return labels

    def _between_keys(self, keys: np.ndarray, labels: np.ndarray, poses: Pose) -> tuple[np.ndarray, np.ndarray]:
        """A frame of each trajectory that is too short to reach a key frame, if it could matter, and its labels."""
        vote(self.held, self.numbers[keys].ravel(), labels.ravel())
        unjudged = np.ones(len(self.held), bool)
        unjudged[self.numbers[keys]] = unjudged[NONE] = False
        frames = np.flatnonzero(unjudged[self.numbers].any(1))
        wanting = (self._columns(frames, self._labels(frames)) == NONE).any(1, keepdims=True)
        rows, columns = np.nonzero(unjudged[self.numbers[frames]] & (wanting | self.was_named[self.numbers[frames]]))
        frames = np.unique(frames[rows[np.unique(self.numbers[frames[rows], columns], return_index=True)[1]]])
        parts = [self._labels(frames[:0])]
        for some in (frames[first : first + 512] for first in range(0, len(frames), 512)):
            own = self._labels(some)
            which = np.arange(len(some))
            problem = self._problem(some, np.where(unjudged[self.numbers[some]], NONE, own))
            nearest = poses.at(np.clip(np.round((some - keys[0]) / self.step).astype(int), 0, len(keys) - 1))
            found = self._improved(
                some, own, problem.solve(which, problem.solve(which, nearest, 8.0).pose).pose, tracked=False
            )
            parts.append(np.where(unjudged[self.numbers[some]], found, own))
        return frames, np.vstack(parts)

    def _spread(self, frames: np.ndarray, labels: Int[np.ndarray, "W P"]) -> Int[np.ndarray, "T P"]:
        """From the judged frames to all. A trajectory has one label, unless it clearly passed to another marker."""
        numbers = self.numbers[frames]
        vote(self.held, numbers.ravel(), labels.ravel())
        if not self.named:  # Then no label means only that none had been found yet.
            often = np.bincount(numbers[labels != NONE], minlength=len(self.held))[numbers] >= SHORTEST_CHANGE
            vote(self.held, numbers[often & (labels != NONE)], labels[often & (labels != NONE)])
            labels = np.where(labels == NONE, self.held[numbers], labels)
        spread = self.held.astype(np.int16)[self.numbers]
        dissent = np.bincount(numbers[(labels != self.held[numbers]) & (numbers != NONE)])
        for number in np.flatnonzero(dissent >= SHORTEST_CHANGE):
            rows, columns = np.nonzero(numbers == number)
            in_time_order = np.argsort(frames[rows])
            rows = rows[in_time_order]
            columns = columns[in_time_order]
            times = frames[rows]
            own = labels[rows, columns]
            edges = np.r_[0, np.flatnonzero(np.diff(own)) + 1, len(own)]
            borders = np.r_[times[0] - self.step, (times[:-1] + times[1:] + 1) // 2, times[-1] + self.step].clip(0)
            for first, last in pairwise(edges):
                if last - first >= SHORTEST_CHANGE:
                    span = slice(borders[first], borders[last])
                    spread[span][self.numbers[span] == number] = own[first]
        return spread

"""First labels for a take whose points have none.

The body is found in one frame, and followed outward from there. Each new trajectory takes the free label whose ties it
keeps best and whose site it is near, and loses it if the body does not then reach it.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bodyfit.body.skinning import Pose
from bodyfit.calibration.exchanges import Exchanges
from bodyfit.calibration.spacing import ANYWHERE
from bodyfit.calibration.subject.cloud import Targets, match_cloud
from bodyfit.calibration.subject.swaps import ANY_GAIN, undo_swaps
from bodyfit.capture.errors import FitError
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.cleanup.assignment import Assignment
from bodyfit.cleanup.trajectories import NONE, vote
from bodyfit.fitting.forward import follow
from bodyfit.fitting.problem import Problem

KEY_RATE = 40.0
"""Frames a second in which the body is followed."""
WINDOW = 3
ROUNDS = 3
"""Key frames that are followed at a time, and how often if labels change in them."""
SITE_SPREAD = 0.015
SITE_TIES = 4
"""A marker's site counts as so many ties of no length, with this spread in metres."""
FARTHEST = 0.045
"""Metres from its site at which a point loses its label."""
SEED_FRAMES = 5
SEED_TRIES = 10
FEWEST_MATCHED = 0.75
RESCUE_INTERVAL = 8
"""Windows between two searches for a body that seems lost."""


def label_unnamed_points(problem: Problem, exchanges: Exchanges, assignment: Assignment) -> None:
    """Label the trajectories of an assignment, whatever labels they had.

    Raises:
        FitError: Too few of the points match the subject's markers.
    """
    sweep = _Sweep(problem, exchanges, assignment)
    origin, pose = sweep.find_origin()
    at_origin = sweep.labels.copy()
    keys = _with_short_trajectories(assignment, np.arange(origin % sweep.step, len(assignment.points), sweep.step))
    for outward in (keys[keys >= origin], keys[keys < origin][::-1]):
        sweep.labels = at_origin.copy()
        sweep.run(outward, pose)
    numbers = assignment.trajectories(keys)
    rows, markers = np.nonzero(numbers != NONE)
    labels = np.full_like(at_origin, NONE)
    vote(labels, numbers[rows, markers], markers)
    assignment.label(labels)


def _with_short_trajectories(assignment: Assignment, keys: np.ndarray) -> np.ndarray:
    """The key frames, and one more for each trajectory that falls between them while a marker has no other."""
    numbers = assignment.numbers
    is_present = numbers != NONE
    is_reached = np.isin(numbers, numbers[keys]) & is_present
    frames, columns = np.nonzero(is_present & ~is_reached & (is_reached.sum(1, keepdims=True) < assignment.count))
    return np.union1d(keys, frames[np.unique(numbers[frames, columns], return_index=True)[1]])


def problem_at(problem: Problem, assignment: Assignment, frames: np.ndarray, step: int = 1) -> Problem:
    """Of some frames, `step` apart, as they are labelled now."""
    take = problem.take.at(frames).with_positions(assignment.positions(frames))
    return problem.on(replace(take, fps=take.fps / step, unnamed=None))


class _Sweep:
    def __init__(self, problem: Problem, exchanges: Exchanges, assignment: Assignment) -> None:
        self.problem = problem
        self.exchanges = exchanges
        self.assignment = assignment
        self.step = max(1, round(assignment.fps / KEY_RATE))
        self.labels = np.full(assignment.numbers.max(initial=NONE) + 2, NONE)
        """Of each trajectory, at the frame that the sweep has reached."""

    def find_origin(self) -> tuple[int, Pose]:
        """Label the best of a few frames in which the body is stretched out and well seen."""
        assignment = self.assignment
        seen = (assignment.numbers != NONE).sum(1)
        full = np.flatnonzero(seen >= min(assignment.count, np.percentile(seen, 75)))
        candidates = full[:: 1 + len(full) // 200]
        points = assignment.points[candidates]
        spreads = np.nanmedian(np.abs(points - np.nanmedian(points, 1)[:, None]).sum(-1), 1)
        longer = np.sort(candidates[np.argsort(-spreads)[: 1 + len(candidates) // 2]])
        tried = longer[np.unique(np.linspace(0, len(longer) - 1, SEED_FRAMES).astype(int))].tolist()
        matches = {}
        for frame in tried:
            matches[frame] = self._match(frame)
            if (matches[frame][2] != NONE).sum() == assignment.count:
                break
        frame = min(matches, key=lambda frame: matches[frame][0])
        _, pose, labels = matches[frame]
        if (labels != NONE).sum() < max(FEWEST_POINTS, FEWEST_MATCHED * min(assignment.count, seen[frame])):
            raise FitError(
                "Too few of its unnamed points match the subject's markers. Check --subject, or label some of them."
            )
        return frame, self._adopt(frame, pose, labels)

    def run(self, keys: np.ndarray, last: Pose) -> None:
        retry = 0
        for index, first in enumerate(range(0, len(keys), WINDOW)):
            frames = keys[first : first + WINDOW]
            poses = self._settle(frames, last)
            last = Pose(*(np.concatenate(pair)[-2:] for pair in zip(last, poses, strict=True)))
            frame = int(frames[-1])
            labelled = (self.assignment.columns[frame] != NONE).sum()
            present = (self.assignment.numbers[frame] != NONE).sum()
            # Where labels and points are both left over, a limb may have been lost.
            if index >= retry and min(self.assignment.count, present) >= labelled + 2:
                retry = index + RESCUE_INTERVAL
                _, pose, labels = self._match(frame)
                if (labels != NONE).sum() >= labelled + 2:
                    last = self._adopt(frame, pose, labels)

    def _settle(self, frames: np.ndarray, last: Pose) -> Pose:
        """Follow the body through a window, and label the trajectories that begin in it."""
        assignment = self.assignment
        settled = self.labels
        for _ in range(ROUNDS):
            assignment.label(self.labels, frames)
            problem = problem_at(self.problem, assignment, frames, self.step)
            poses = follow(problem, np.arange(len(frames)), last, lambda _: None).pose
            sites = problem.sites(poses)[:, : assignment.count]
            labels = settled.copy()
            for frame, its_sites in zip(frames, sites, strict=True):
                self._label_new(labels, frame, its_sites)
            if (labels == self.labels).all():
                break
            self.labels = labels
        assignment.label(self.labels, frames)
        is_astray = np.linalg.norm(assignment.positions(frames) - sites, axis=-1) > FARTHEST
        self.labels[assignment.trajectories(frames)[is_astray]] = NONE
        assignment.label(self.labels, frames)
        return poses

    def _label_new(self, labels: np.ndarray, frame: int, sites: Float[np.ndarray, "K 3"]) -> None:
        """Give the free labels to the points that have none, by the Hungarian method."""
        assignment = self.assignment
        assignment.label(labels, np.array([frame]))
        columns = assignment.columns[frame]
        free = np.flatnonzero(columns == NONE)
        spare = np.setdiff1d(np.flatnonzero(assignment.numbers[frame] != NONE), columns)
        points = assignment.points[frame, spare]
        gains = SITE_TIES * (
            np.log(ANYWHERE / SITE_SPREAD) - np.log1p(cdist(sites[free], points) ** 2 / SITE_SPREAD**2)
        )
        rows, chosen = np.nonzero(cdist(sites[free], points) < ANYWHERE)
        if not len(rows):
            return
        own = np.arange(assignment.count)
        orders = np.where(free[rows, None] == own, assignment.count + chosen[:, None], own)
        everything = np.concatenate([assignment.positions(np.array([frame])), points[None]], axis=1)
        gains[rows, chosen] += self.exchanges.spacing.gains(everything, orders)[0]
        rows, chosen = linear_sum_assignment(np.maximum(gains, 0), maximize=True)
        is_gain = gains[rows, chosen] > 0
        labels[assignment.numbers[frame, spare[chosen[is_gain]]]] = free[rows[is_gain]]

    def _match(self, frame: int) -> tuple[float, Pose, Int[np.ndarray, " P"]]:
        """From one frame's points alone: the mean loss of a point, the pose and the labels."""
        points = self.assignment.points[frame]
        count = self.assignment.count
        targets = Targets(self.problem.levers[:count], np.ones((len(points), count), bool), exclusive=True)
        loss, pose, labels = match_cloud(self.problem, frame, points, targets, SEED_TRIES)[0]
        misses = np.linalg.norm(points - self.problem.sites(pose)[0, labels], axis=1)
        return loss / (labels != NONE).sum(), pose, np.where(misses < FARTHEST, labels, NONE)

    def _adopt(self, frame: int, pose: Pose, labels: Int[np.ndarray, " P"]) -> Pose:
        """Give one frame's trajectories these labels, but for any that the body shows to be swapped."""
        assignment = self.assignment
        frames = np.array([frame])
        self.labels[assignment.numbers[frame]] = labels
        assignment.label(self.labels, frames)
        problem = problem_at(self.problem, assignment, frames)
        order, pose = undo_swaps(problem, pose, 1.0, np.ones(assignment.count, bool), self.exchanges, ANY_GAIN)
        self.labels[assignment.numbers[frame]] = np.r_[np.argsort(order), NONE][labels]
        assignment.label(self.labels, frames)
        return pose

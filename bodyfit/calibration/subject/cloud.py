"""Poses for one frame's points, when it is not known which point is where on the body.

The prior's example poses are laid on the points in many ways. The nearest few are then matched to the points and
solved, again and again, with ever firmer data.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.body.derivatives import sites_last
from bodyfit.body.skinning import Pose, pose_points
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import solve_each
from bodyfit.fitting.start import example_poses
from bodyfit.fitting.terms import markers
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import frame_from, from_axis_angle, rotate, transpose

SOFTENING = (40, 30, 25, 20, 15, 15, 10, 10, 7, 7, 5, 4)
HEADINGS = 8
COARSE_TARGETS = 250
NEAR = 0.08
"""Metres, beyond which a point counts ever less in choosing among the examples."""
FEWEST_ANCHORS = 4


class Targets(NamedTuple):
    """M places on the body that P points may be."""

    levers: Float[np.ndarray, "M bones 3"]
    allowed: Bool[np.ndarray, "P M"]
    exclusive: bool
    """Whether a place can hold only one point."""


class Match(NamedTuple):
    loss: float
    pose: Pose
    targets: Int[np.ndarray, " P"]
    """−1 for a point that has none."""


def match_cloud(
    problem: Problem, frame: int, points: Float[np.ndarray, "P 3"], targets: Targets, tries: int
) -> list[Match]:
    """Best first. No more points are matched than the problem has markers. Points may be NaN."""
    seen = np.flatnonzero(np.isfinite(points[:, 0]))
    visible = targets._replace(allowed=targets.allowed[seen])
    starts = _starts(problem, points[seen], visible, tries)
    found = []
    for index in range(len(starts.pelvis)):
        loss, pose, chosen = _closest_points(problem, frame, points[seen], visible, starts.at(slice(index, index + 1)))
        everyone = np.full(len(points), -1)
        everyone[seen] = chosen
        found.append(Match(loss, pose, everyone))
    return sorted(found, key=lambda match: match.loss)


def squared_distances(a: Float[np.ndarray, "... A 3"], b: Float[np.ndarray, "... B 3"]) -> Float[np.ndarray, "... A B"]:
    """By one matrix product, which in float32 wants the points near the origin."""
    return np.maximum((a * a).sum(-1)[..., None] + (b * b).sum(-1)[..., None, :] - 2 * a @ transpose(b), 0)


def _closest_points(problem: Problem, frame: int, points: np.ndarray, targets: Targets, pose: Pose) -> Match:
    levers = np.array(problem.loss.levers)
    centre = points.mean(0)
    for softness in SOFTENING:
        squared = squared_distances(points - centre, pose_points(problem.body, targets.levers, pose)[0] - centre)
        costs = np.where(targets.allowed, np.log1p(squared / (0.008 * softness) ** 2), 1e3)
        rows, columns = linear_sum_assignment(costs) if targets.exclusive else (np.arange(len(costs)), costs.argmin(1))
        data = problem.frames(np.array([frame]), softness)
        data["markers"].precision[:] = 0
        data["markers"].values[0, : len(rows)] = points[rows]
        data["markers"].precision[0, : len(rows)] = 1 / markers.NOISE**2 / softness**2
        levers[..., : len(rows)] = sites_last(targets.levers[columns])
        solution = solve_each("fast", replace(problem.loss, levers=levers), data, pose)
        pose = solution.pose
    chosen = np.full(len(points), -1)
    chosen[rows] = columns
    return Match(float(solution.loss[0]), pose, chosen)


def _starts(problem: Problem, points: Float[np.ndarray, "P 3"], targets: Targets, count: int) -> Pose:
    examples = example_poses(problem)
    centre = points.mean(0)
    points = (points - centre).astype(np.float32)
    places = pose_points(problem.body, targets.levers, examples)
    sizes = targets.allowed.sum(1)
    anchors = sizes < targets.allowed.shape[1] / 4
    if anchors.sum() >= FEWEST_ANCHORS:
        expected = (targets.allowed[anchors] / sizes[anchors, None]).astype(np.float32) @ places
        rotations, shifts = (part[:, None] for part in align(expected, points[anchors], sizes[anchors] ** -0.2))
    else:
        rotations, shifts = _along_the_long_axis(places, points)
    coarse = np.union1d(
        np.arange(0, len(targets.levers), 1 + len(targets.levers) // COARSE_TARGETS), targets.allowed.argmax(1)
    )
    barred = np.where(targets.allowed[:, coarse], 0, 100).astype(np.float32)
    costs = np.empty((len(shifts), shifts.shape[1]))
    for way in range(costs.shape[1]):
        local = ((points - shifts[:, way, None]) @ rotations[:, way]).astype(np.float32)
        squared = squared_distances(local, places[:, coarse]) / np.float32(NEAR**2)
        costs[:, way] = np.log1p((squared + barred).min(2)).mean(1)
        if anchors.sum() < FEWEST_ANCHORS:  # Or a limb could lie where there are no points at all.
            costs[:, way] += np.log1p(squared.min(1)).mean(1) / (1 if targets.exclusive else 2)
    # The best of each way round comes first, since front and back look much alike.
    rank = costs + 0.05 * (costs.argsort(0).argsort(0) > 0) * (costs.shape[1] > 1)
    example, ways = np.unravel_index(np.argsort(rank, axis=None)[:count], costs.shape)
    return Pose(rotations[example, ways, None] @ examples.world[example], shifts[example, ways] + centre)


def _along_the_long_axis(places: Float[np.ndarray, "E M 3"], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotations and shifts (E, ways, …) that put each example's long axis on the points', either way up."""

    def axes(cloud: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = cloud - cloud.mean(-2, keepdims=True)
        principal = np.linalg.eigh(transpose(centred) @ centred)[1]
        frame = frame_from(principal[..., 2], principal[..., 1])
        along = (centred @ frame)[..., 0]
        return frame, cloud.mean(-2) + frame[..., 0] * (along.min(-1) + along.max(-1))[..., None] / 2

    own, own_middle = axes(places)
    theirs, middle = axes(points)
    spins = from_axis_angle(np.outer(np.arange(HEADINGS) * 2 * np.pi / HEADINGS, [1, 0, 0]))
    rotations = theirs @ np.concatenate([spins, spins * np.array([-1, -1, 1])]) @ transpose(own)[:, None]
    return rotations, middle - rotate(rotations, own_middle[:, None])

"""Which of a take's solved frames and joints can be trusted."""

import numpy as np
from jaxtyping import Bool, Int, UInt8

from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, PARENTS, SUBTREE
from bodyfit.body.skinning import Pose
from bodyfit.capture.fit import Status
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution
from bodyfit.fitting.start import limbs_of_sites

LOST_MARKER = 9.0
LOST_KEYPOINT = 5.0
"""Misses, in units of noise. A limb with two such sites, or with no others, has lost track."""


def frame_status(
    problem: Problem, solution: Solution, lost: Bool[np.ndarray, " T"], usual_points: float | None = None
) -> UInt8[np.ndarray, " T"]:
    """Each frame's bits of `Status`.

    Args:
        problem: With the take as it was recorded, before any gaps were bridged.
        solution: Of all its frames.
        lost: Whether each has a limb that is far from its data.
        usual_points: How many markers and triangulated keypoints a frame usually has. By default the take's median.
    """
    points = problem.take.seen.sum(1)
    detected = problem.take.detected.any(1)
    usual = np.median(points[detected]) if usual_points is None else usual_points
    flags = {
        Status.NO_DATA: ~detected,
        Status.LITTLE_DATA: detected & (points < max(FEWEST_POINTS, usual / 3)),
        Status.UNCONVERGED: detected & ~solution.converged,
        Status.OFF_TRACK: lost,
    }
    return np.sum([flag.value * frames for flag, frames in flags.items()], axis=0).astype(np.uint8)


def off_track(problem: Problem, which: Int[np.ndarray, " T"], poses: Pose) -> Bool[np.ndarray, " T"]:
    """Whether any limb is far from its data."""
    return np.asarray(lost_limbs(problem, which, poses).any(1))


def lost_limbs(problem: Problem, which: Int[np.ndarray, " T"], poses: Pose) -> Bool[np.ndarray, "T limbs"]:
    """Whether each limb is far from its data in these frames and poses."""
    limbs = limbs_of_sites(problem)
    is_marker = np.arange(len(limbs)) < problem.marker_count
    limbs[~is_marker & (problem.bound.shows.argmax(1) >= BODY_JOINT_COUNT)] /= 8  # Fingers are detected badly.
    misses = problem.misses(which, poses)
    misses *= problem.take.at(which).seen  # One camera's word for it is not enough.
    far = (misses > np.where(is_marker, LOST_MARKER, LOST_KEYPOINT)) @ limbs
    return far >= np.clip((misses > 0) @ limbs, 1, 2)


def observed_joints(problem: Problem) -> Bool[np.ndarray, "T J"]:
    """Whether the data determine each joint: by sites on its own bone, or on two sides of it."""
    shown = problem.take.seen.astype(np.float32) @ (problem.bound.shows > 0.25).astype(np.float32)
    beyond = shown @ SUBTREE.T.astype(np.float32)
    branches = (beyond > 0).astype(np.float32) @ (PARENTS[:, None] == np.arange(JOINT_COUNT)).astype(np.float32)
    sides = branches + (beyond < beyond[:, :1])
    return ((shown > 0) | (sides >= 2)) & (np.arange(JOINT_COUNT) < problem.joint_count)

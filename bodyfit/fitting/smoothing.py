"""The temporal model: what each frame's neighbours on both sides say of it.

Each joint's rotation, and the pelvis's position, is a track. The loss gains its squared jerk, over the square of the
jerk that is usual at that moment (`fitting.bandwidth`). Where a joint has no data it also gains the squared velocity
and acceleration, which bring the limb to rest. To find the minimum, each frame's other terms are replaced by a Gaussian
round its own solution, one joint at a time. A track is then a banded linear system.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter1d

from bodyfit.body.model import Body
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, SUBTREE, to_local, to_world, with_hands
from bodyfit.body.skinning import Pose
from bodyfit.fitting.bandwidth import jerk_weights
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import in_32_bits
from bodyfit.fitting.solver import Solution
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms.temporal import CURVATURE_OF_6D, HOLDING_PRECISION, Prediction
from bodyfit.floor.skin import ANKLES, TOES
from bodyfit.geometry import quaternions
from bodyfit.geometry.arrays import dot
from bodyfit.geometry.banded import roughness, smooth_tracks
from bodyfit.geometry.rotations import to_6d

GOOD_DATA = 0.008
"""Metres. Data that place what a joint carries this well give it full support."""
GUESS_WEIGHT = 1e-7
"""Of a joint's rotation in a frame where it has no support, so that the priors chose it. With full support it is 1."""
COASTING_TIME = 0.1
SETTLING_TIME = 0.6
"""Seconds for which a joint keeps its velocity on entering a gap, and in which it goes over to that guess."""
INERTIA = 0.25
"""Seconds for each metre of a limb's reach. Without support, it does not follow a quicker turn of the trunk."""
PRIOR_CURVATURE = 30.0
"""Per rad²: about what the priors add to a joint's evidence."""
UNSEEN_FINGER = 0.1
"""The support under which a finger has no data of its own. A marker on the back of the hand gives it a little."""
LEAST_PULL = 10.0
MOST_PULL = 100.0
"""In the last solve, as multiples of the joint's evidence. The least damps the step, since all frames take theirs at
once. Beyond the most, float32 would lose the data."""
NEGLIGIBLE_STEP = 1.0
"""In units of the loss, for any one joint: as for one marker that is moved by 4 mm, or sixteen by 1 mm."""


class Smoothed(NamedTuple):
    pose: Pose
    pull: Observation
    """The temporal term's data in each frame, with all the other frames held at `pose`."""
    settled: Bool[np.ndarray, " T"]
    """Where `pose` is so near the frame's own solution that it need not be solved again."""


def smooth(problem: Problem, tracked: Solution) -> Smoothed:
    """Minimise the temporal term together with a Gaussian round each of these solved frames."""
    evidence = np.ascontiguousarray(tracked.evidence.T, float)
    reaches = np.r_[_reaches(problem.body.plain)[: problem.joint_count], 1][:, None]
    support = np.minimum(evidence * (GOOD_DATA / reaches) ** 2, 1)
    support[TOES] = np.maximum(support[TOES], support[ANKLES])  # Without data they are straight, or bent by the floor.
    position = np.pad(tracked.pose.pelvis.T, ((0, 1), (0, 0)))[:, None]
    # A quaternion moves by half of the angle.
    tracks = np.concatenate([2 * quaternions.continuous(_guesses(problem, tracked.pose, support)), position], axis=1)

    smoothed = np.empty_like(tracks)
    stiffness = np.empty_like(support)
    for group, on_jerk in jerk_weights(problem, tracked.pose, support):
        full = support[group].min(1) == 1
        # Tracks with full support throughout share one matrix.
        for rows, shares in ((group[full], support[group[full][:1]]), (group[~full], support[group[~full]])):
            if len(rows):
                weights = shares**3 + GUESS_WEIGHT
                bands = problem.temporal.weight * _penalty(on_jerk, shares, problem.take.fps)
                smoothed[:, rows] = smooth_tracks(tracks[:, rows], weights, bands)
                stiffness[rows] = bands[0] / weights

    inertia = problem.temporal.weight * (1 - support) ** 8 * (INERTIA * reaches * problem.take.fps) ** 4
    local = _with_inertia(quaternions.matrices(smoothed[:, :-1]), inertia[:BODY_JOINT_COUNT], support)
    pose = Pose(to_world(local), smoothed[:3, -1].T)
    curvature = evidence + PRIOR_CURVATURE
    precision = np.minimum(curvature * (stiffness + LEAST_PULL), HOLDING_PRECISION + MOST_PULL * evidence)
    precision[:-1] /= CURVATURE_OF_6D.mean()
    pull = Observation(Prediction(to_6d(local), pose.pelvis), precision.T)
    settled = (curvature * ((smoothed - tracks) ** 2).sum(0)).max(0) < NEGLIGIBLE_STEP
    return Smoothed(in_32_bits(pose), in_32_bits(pull), settled)


def _guesses(problem: Problem, tracked: Pose, support: Float[np.ndarray, "J+1 T"]) -> Float[np.ndarray, "T J 3 3"]:
    """The local rotations as tracked. Fingers without data are relaxed, since tracking leaves them half bent."""
    local = to_local(tracked.world)
    if not problem.fingers:
        return local
    relaxed = with_hands(local[:, :BODY_JOINT_COUNT], problem.priors.hand.examples[0])
    return np.where(support.T[:, :-1, None, None] > UNSEEN_FINGER, local, relaxed)


def _penalty(
    on_jerk: Float[np.ndarray, " T-3"], support: Float[np.ndarray, "N T"], fps: float
) -> Float[np.ndarray, "4 N T"]:
    """The lower bands of the temporal term's matrix."""
    drag = GUESS_WEIGHT * (SETTLING_TIME * fps * (1 - support)) ** 2
    on_velocity = np.maximum(drag[:, 1:], drag[:, :-1])
    on_acceleration = np.maximum(on_velocity[:, 1:], on_velocity[:, :-1]) * (COASTING_TIME * fps) ** 2
    on_jerk = on_jerk * maximum_filter1d(support, 4)[:, 2:-1]
    count = support.shape[1]
    return roughness(on_velocity, 1, count) + roughness(on_acceleration, 2, count) + roughness(on_jerk, 3, count)


def _with_inertia(
    local: Float[np.ndarray, "T J 3 3"], inertia: Float[np.ndarray, "22 T"], support: Float[np.ndarray, "J+1 T"]
) -> Float[np.ndarray, "T J 3 3"]:
    """With these weights on the acceleration of the bones in the world, and not only relative to their parents."""
    loose = np.flatnonzero(inertia.max(1) > 0.01)
    if not len(loose):
        return local
    world = to_world(local[:, :BODY_JOINT_COUNT])
    bands = roughness(maximum_filter1d(inertia[loose], 3)[:, 1:-1], 2, len(local))
    weights = 1 + support[loose] ** 6 / GUESS_WEIGHT  # The frames with data hold the ends of a gap.
    turns = smooth_tracks(quaternions.continuous(world[:, loose]), weights, bands)
    world[:, loose] = quaternions.matrices(turns)
    return np.concatenate([to_local(world), local[:, BODY_JOINT_COUNT:]], axis=1)


@cache
def _reaches(body: Body) -> Float[np.ndarray, " J"]:
    """The root mean square distance from each joint to the skin that it carries, in metres."""
    points = body.shaped(np.zeros(1))
    arms = points[:-JOINT_COUNT] - points[-JOINT_COUNT:, None]
    carried = SUBTREE[:, body.point_joints[: body.vertex_count]]
    return np.sqrt((dot(arms, arms) * carried).sum(1) / carried.sum(1).clip(1)).clip(0.02)

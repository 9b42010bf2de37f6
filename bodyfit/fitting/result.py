"""From poses to a fit: SMPL's parameters, the joints and markers, and what can be trusted."""

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.body.placement import Placed
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_COUNT, JOINT_NAMES, SUBTREE, to_local
from bodyfit.body.skinning import Pose, joint_levers, pose_points
from bodyfit.capture.fit import FORMAT_VERSION, UP_AXES, Status, up_vector
from bodyfit.capture.take import Take
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution
from bodyfit.fitting.start import FEWEST_POINTS
from bodyfit.fitting.tracking import lost_limbs
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import to_axis_angle

FRAMES_AT_ONCE = 2048


def fit_of(problem: Problem, solution: Solution, settings: str, up_axis: str | None) -> Fit:
    take = problem.take
    points, detected = take.seen.sum(1), take.detected.any(1)
    little = points < max(FEWEST_POINTS, np.median(points[detected]) / 3)
    lost = np.concatenate([lost_limbs(problem, which, solution.pose.at(which)).any(1) for which in _blocks(len(take))])
    flags = {
        Status.NO_DATA: ~detected,
        Status.LITTLE_DATA: detected & little,
        Status.UNCONVERGED: ~solution.converged,
        Status.OFF_TRACK: lost,
    }
    status = sum(flag.value * frames for flag, frames in flags.items())
    poses = problem.with_fingers(solution.pose)
    return packed(problem.body, problem.placed, take, poses, settings, up_axis, np.asarray(status), _observed(problem))


def packed(
    body: Body,
    placed: Placed,
    take: Take,
    poses: Pose,
    settings: str,
    up_axis: str | None,
    status: np.ndarray,
    observed: Bool[np.ndarray, "T J"],
) -> Fit:
    levers = np.concatenate([joint_levers(body, placed.betas), placed.levers[: len(take.markers.labels)]])
    blocks = [poses.at(which) for which in _blocks(len(take))]
    points = np.concatenate([pose_points(body, levers, block) for block in blocks])
    return Fit(
        format_version=FORMAT_VERSION,
        model=body.identity,
        settings=settings,
        fps=take.fps,
        first_frame=take.first_frame,
        up_axis=up_axis or find_up_axis(points[:, :JOINT_COUNT]),
        betas=placed.betas.astype(np.float32),
        poses=np.concatenate([to_axis_angle(to_local(block.world)).astype(np.float32) for block in blocks]),
        transl=(poses.pelvis - body.shaped(placed.betas)[-JOINT_COUNT]).astype(np.float32),
        joints=points[:, :JOINT_COUNT],
        joint_names=np.array(JOINT_NAMES),
        markers=points[:, JOINT_COUNT:],
        marker_labels=np.array(take.markers.labels, str),
        status=status.astype(np.uint8),
        observed=observed,
    )


def find_up_axis(joints: Float[np.ndarray, "T J 3"]) -> str:
    """The axis along which the body rests on a floor at zero, and tends to stand. The floor tells for one who lies."""
    feet = joints[:, [JOINT["left_ankle"], JOINT["right_ankle"]]].mean(1)
    standing = unit(joints[:, JOINT["head"]] - feet).mean(0)

    def score(axis: str) -> float:
        lowest = (joints[:, :BODY_JOINT_COUNT] @ up_vector(axis)).min(1)
        on_floor = np.mean((lowest > -0.05) & (lowest < 0.15)) * (np.percentile(lowest, 2) > -0.1)
        return standing @ up_vector(axis) + 1.5 * on_floor + 0.4 * (axis in ("+y", "+z"))

    return max(UP_AXES, key=score)


def _observed(problem: Problem) -> Bool[np.ndarray, "T J"]:
    """A joint is determined by data on its own bone, or on one beyond it."""
    shown = problem.take.seen.astype(np.float32) @ (problem.placed.shows > 0.25).astype(np.float32)
    return (shown @ SUBTREE.T.astype(np.float32) > 0) & (np.arange(JOINT_COUNT) < problem.joint_count)


def _blocks(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // FRAMES_AT_ONCE))

"""Counting a skeleton's motion from a T-pose or an A-pose, whatever its zero pose and its joints' own axes.

A file's rotations say how each joint has turned from the zero pose. They are a body's pose only once it is known how
each joint's own axes lie in the body. A T-pose or an A-pose shows that. Without one, `joint_axes` estimates it.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import SIDES
from bodyfit.calibration.models.humanoid import LIMB_CHAINS, finger_chains, match_joints, nearest_axes, standing_axes
from bodyfit.calibration.models.joint_axes import estimate_joint_axes
from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import frame_from, rotate

LEFT, UP, FORWARD = np.eye(3)
MOST_ASYMMETRY = 8
MOST_LEAN = 12
MOST_FOOT_TURN = 30
MOST_BEND = 50
"""Degrees, in a rest pose: between a bone and its mirror image; of a leg or the trunk from the vertical; of a foot from
forward; and of an elbow, of a collar from sideways and of a thumb's side of the hand from forward."""
LEAST_ARM_SPREAD = 30
"""Degrees, in a first frame that serves as the rest pose. With the arms lower the skeleton is merely standing."""


def from_rest_pose(*motions: Motion) -> Motion:
    """One motion, counted from a pose in which the skeleton stands upright along the file's axes.

    Args:
        motions: The motion, counted from each pose that the file offers as its zero pose. The first that is a T-pose or
            an A-pose is kept. Failing that the first frame is tried, and then the pose is estimated.

    Raises:
        InputError: The skeleton is not one humanoid, or is mirrored.
    """
    for motion in motions:
        if _rests_upright(motion):
            return motion
    motion = motions[0]
    joints = match_joints(motion)
    first = {name: motion.positions[0, joint] for name, joint in joints.items()}
    left = first["left_hip"] - first["right_hip"]
    axes = nearest_axes(left, first["head"] - first["pelvis"])
    heading = frame_from(left - (left @ axes[1]) * axes[1], axes[1])
    from_first_frame = _recounted(motion, motion.turns[0].mT @ heading @ axes)
    if _rests_upright(from_first_frame, LEAST_ARM_SPREAD):
        return from_first_frame
    estimate = estimate_joint_axes(motion)
    if estimate.is_mirrored:
        raise InputError(f"{motion.source}: its feet point backward, as in a mirror. Export it with right-handed axes.")
    return replace(_recounted(motion, estimate.joint_axes @ estimate.standing_axes), has_estimated_rest=True)


def _recounted(motion: Motion, changes: Float[np.ndarray, "N 3 3"]) -> Motion:
    """The same movement, with each joint's world rotation G replaced by G C, for its constant change C."""
    parents = motion.parents[1:]
    rotations = motion.rotations @ changes
    rotations[:, 1:] = changes[parents].mT @ rotations[:, 1:]
    # From the positions, because a joint with position channels need not keep the file's offset.
    sample = slice(None, None, 1 + len(rotations) // 100)
    bones = motion.positions[sample, 1:] - motion.positions[sample, parents]
    offsets = rotate(changes[parents].mT, rotate(motion.turns[sample, parents].mT, bones).mean(0))
    return replace(motion, rotations=rotations, offsets=np.r_[motion.offsets[:1], offsets])


def _rests_upright(motion: Motion, least_arm_spread: float = 0) -> bool:
    """Whether, with every rotation zero, it stands along the file's axes with its arms out or down."""
    joints = match_joints(motion)
    rest = motion.rest @ standing_axes(motion).T
    trunk = rest[joints["head"]] - (rest[joints["left_hip"]] + rest[joints["right_hip"]]) / 2
    checks = [_degrees(trunk, UP) < MOST_LEAN]
    limbs = []
    for side, outward in zip(SIDES, (1, -1), strict=True):
        as_left = rest * (outward, 1, 1)
        (thigh, shank), (upper_arm, forearm) = unit(
            np.diff(as_left[[[joints[f"{side}_{name}"] for name in chain] for chain in LIMB_CHAINS]], axis=1)
        )
        limbs.append([thigh, shank, upper_arm, forearm])
        checks += [
            max(_degrees(thigh, -UP), _degrees(shank, -UP)) < MOST_LEAN,
            _degrees(upper_arm, LEFT - UP) < 45 + MOST_LEAN,
            _degrees(upper_arm, -UP) >= least_arm_spread,
            abs(_degrees(upper_arm, FORWARD) - 90) < 2 * MOST_LEAN,
            _degrees(upper_arm, forearm) < MOST_BEND,
        ]
        if f"{side}_collar" in joints:
            collar = as_left[joints[f"{side}_shoulder"]] - as_left[joints[f"{side}_collar"]]
            checks.append(_degrees(collar, LEFT) < MOST_BEND)
        if f"{side}_foot" in joints:
            toe = joints[f"{side}_foot"]
            foot = as_left[toe] - as_left[joints[f"{side}_ankle"]]
            # A toe joint lies below the ankle. A foot that is level was laid along an axis, with its toes in the air.
            is_level = bool(motion.names[toe]) and _degrees(foot, -UP) > 85
            checks.append(_degrees(foot * (1, 0, 1), FORWARD) < MOST_FOOT_TURN and not is_level)
        fingers = finger_chains(motion, joints[f"{side}_wrist"])
        if {"IDX", "PNK"} <= fingers.keys():
            checks.append(_degrees(as_left[fingers["IDX"][0]] - as_left[fingers["PNK"][0]], FORWARD) < MOST_BEND)
    return all(checks) and max(map(_degrees, *limbs, strict=True)) < MOST_ASYMMETRY


def _degrees(a: Float[np.ndarray, " 3"], b: Float[np.ndarray, " 3"]) -> float:
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)))

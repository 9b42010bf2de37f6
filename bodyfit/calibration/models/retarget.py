"""Carry a humanoid skeleton's motion onto the body's 22 joints.

Each limb bone takes the direction of its counterpart, so the two skeletons may rest in different poses and have
different proportions.
"""

from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES, SIDES
from bodyfit.body.skinning import Pose
from bodyfit.calibration.models.humanoid import LIMB_CHAINS, chain_length, lineage_of, match_joints, standing_axes
from bodyfit.capture.motion import Motion
from bodyfit.geometry.rotations import (
    about_axis,
    from_axis_angle,
    half_twist,
    rotate,
    rotation_between,
    scale_rotations,
    transpose,
)


def retarget(body: Body, motion: Motion) -> Pose:
    """Pose the body as a skeleton is posed in each frame.

    Args:
        body: The body model.
        motion: Of a humanoid skeleton in any unit, counted from a T-pose or an A-pose as `from_rest_pose` gives it.

    Returns:
        The 22 body joints' world rotations and the pelvis's path: Y up, facing +Z at rest, in metres for the mean body.

    Raises:
        InputError: The skeleton is not one humanoid.
    """
    source = match_joints(motion)
    axes = standing_axes(motion)
    rest = motion.rest @ axes.T
    turns = axes @ motion.turns @ axes.T
    ours = _t_pose_joints(body)

    world = {name: turns[:, joint] for name, joint in source.items()}
    for side in SIDES:
        for chain in LIMB_CHAINS:
            alignment = np.eye(3)
            upper, lower, end = (f"{side}_{name}" for name in chain)
            for bone, child in ((upper, lower), (lower, end)):
                theirs = rest[source[child]] - rest[source[bone]]
                alignment = rotation_between(alignment @ (ours[child] - ours[bone]), theirs) @ alignment
                world[bone] = world[bone] @ alignment
        world[f"{side}_wrist"] = world[f"{side}_wrist"] @ alignment
        world[f"{side}_shoulder"] = _facing_the_bend(world[f"{side}_shoulder"], world[f"{side}_elbow"], side)
        world[f"{side}_elbow"] = _with_pronation(world[f"{side}_elbow"], world[f"{side}_wrist"])
        world.setdefault(f"{side}_foot", world[f"{side}_ankle"])
        collar = source.get(f"{side}_collar")
        if collar is None or np.allclose(motion.rotations[:, collar], np.eye(3), atol=1e-3):
            world[f"{side}_collar"] = collar_following_arm(world["spine3"], world[f"{side}_shoulder"], side)
    spine = [joint for joint in lineage_of(motion, source["spine3"]) if joint >= source["pelvis"]]
    for name, share in (("spine1", 0.36), ("spine2", 0.7)):
        below, fraction = divmod(share * (len(spine) - 1), 1)
        lower_turn = turns[:, spine[int(below)]]
        upper_turn = turns[:, spine[min(int(below) + 1, len(spine) - 1)]]
        world[name] = lower_turn @ scale_rotations(transpose(lower_turn) @ upper_turn, fraction)

    leg = [f"left_{name}" for name in LIMB_CHAINS[0]]
    scale = chain_length([ours[name] for name in leg]) / chain_length([rest[source[name]] for name in leg])
    hips = motion.positions[:, [source["left_hip"], source["right_hip"]]].mean(1) @ axes.T
    pelvis = scale * hips - rotate(world["pelvis"], (ours["left_hip"] + ours["right_hip"]) / 2)
    return Pose(np.stack([world[name] for name in JOINT_NAMES[:BODY_JOINT_COUNT]], axis=1), pelvis)


def collar_following_arm(
    chest: Float[np.ndarray, "... 3 3"], upper_arm: Float[np.ndarray, "... 3 3"], side: str
) -> Float[np.ndarray, "... 3 3"]:
    """A collar's world rotation, for a motion that has none.

    The shoulder girdle rises and comes forward with the arm, by about a third of the arm's elevation.

    Args:
        chest: The world rotation of `spine3`.
        upper_arm: The world rotation of the shoulder joint.
        side: "left" or "right".
    """
    outward = 1 if side == "left" else -1
    _, up, forward = np.moveaxis(outward * (transpose(chest) @ upper_arm)[..., 0], -1, 0)
    lift = 0.3 * np.logaddexp(0, 4 * (np.arcsin(np.clip(up, -1, 1)) + 0.3)) / 4 - 0.03
    return chest @ from_axis_angle(outward * np.stack([np.zeros_like(up), -0.2 * forward, lift], axis=-1))


def _facing_the_bend(upper_arm: np.ndarray, forearm: np.ndarray, side: str) -> Float[np.ndarray, "T 3 3"]:
    """The upper arm, twisted so that a clearly bent elbow bends as a hinge. Many files ignore that."""
    along, up, forward = np.moveaxis((transpose(upper_arm) @ forearm)[..., 0], -1, 0)
    sign = 1 if side == "left" else -1
    certainty = np.interp(np.arccos(np.clip(along, -1, 1)), np.radians([12, 25]), [0, 1])
    twist = -certainty * np.arctan2(sign * up, sign * forward)
    return upper_arm @ about_axis(np.array([1.0, 0, 0]), np.cos(twist), np.sin(twist))


def _with_pronation(forearm: np.ndarray, hand: np.ndarray) -> Float[np.ndarray, "T 3 3"]:
    """The forearm, with any twist that the source puts in the wrist. A wrist can't twist."""
    along = np.array([1.0, 0, 0])
    half = about_axis(along, *half_twist(transpose(forearm) @ hand, along))
    return forearm @ half @ half


@cache
def _t_pose_joints(body: Body) -> dict[str, np.ndarray]:
    return dict(zip(JOINT, t_posed_sites(body, np.zeros(1), JOINT_NAMES), strict=True))

"""Carry a humanoid skeleton's motion onto the body's 22 joints.

Only the hands, feet and head are found by name; the rest follows from the hierarchy. Each limb bone takes the
direction of its counterpart, so the two skeletons may rest in different poses and have different proportions.
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES, SIDES
from bodyfit.body.skinning import Pose
from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import (
    about_axis,
    from_axis_angle,
    half_twist,
    rotate,
    rotation_between,
    scale_rotations,
    transpose,
)

LIMB_CHAINS = (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))


def retarget(body: Body, motion: Motion) -> Pose:
    """Pose the body as a skeleton is posed in each frame.

    Args:
        body: The body model.
        motion: Of a humanoid skeleton that stands upright at rest, in any unit.

    Returns:
        The 22 body joints' world rotations and the pelvis's path: Y up, facing +Z at rest, in metres for the mean body.

    Raises:
        InputError: The skeleton is not one upright humanoid.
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
    spine = [joint for joint in _lineage(motion, source["spine3"]) if joint >= source["pelvis"]]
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


def straightest_rest_pose(motions: Sequence[Motion]) -> Motion:
    """Of one motion counted from several rest poses, the one whose rest pose has the straightest limbs."""

    def crookedness(motion: Motion) -> float:
        rest = {name: motion.rest[joint] for name, joint in match_joints(motion).items()}
        try:
            up = standing_axes(motion)[1]
        except InputError:
            return np.inf
        limbs = unit(
            np.diff([[rest[f"{side}_{name}"] for name in chain] for chain in LIMB_CHAINS for side in SIDES], axis=1)
        )
        return round(float(np.abs(np.diff(limbs, axis=1)).sum() + np.abs(limbs[:2] + up).sum()), 2)

    return min(motions, key=crookedness)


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


def chain_length(points: np.ndarray | list[np.ndarray]) -> float:
    """The summed lengths of the bones between consecutive joints."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def _lineage(motion: Motion, joint: int) -> list[int]:
    """From the root to the joint, without twist bones."""
    chain = [joint]
    while chain[-1] > 0:
        chain.append(int(motion.parents[chain[-1]]))
    return [link for link in reversed(chain) if not re.search("twist|roll", motion.names[link].lower())]


def match_joints(motion: Motion) -> dict[str, int]:
    """The skeleton's joint index for each of our joint names that it has.

    Raises:
        InputError: It lacks a hand, a foot or a head, or the file holds several skeletons.
    """
    plain = [re.sub(r"^.*:|^bip\d+|[^a-z]", "", name.lower()) for name in motion.names]

    def find(what: str, pattern: str) -> list[list[int]]:
        """The longest lineage, and any that rival it. A mesh or a handle of the same name hangs nearer the root."""
        named = {joint for joint, name in enumerate(plain) if re.fullmatch(pattern, name)}
        lineages = sorted((_lineage(motion, joint) for joint in sorted(named)), key=len, reverse=True)
        lineages = [lineage for lineage in lineages if len(lineage) > 2 and named.isdisjoint(lineage[:-1])]
        if not lineages:
            raise InputError(f"{motion.source}: no joint is named as the {what}. It takes a humanoid skeleton.")
        return [lineage for lineage in lineages if len(lineage) >= len(lineages[0]) - 2]

    def find_pair(what: str, pattern: str) -> list[list[list[int]]]:
        return [
            find(f"{side} {what}", f"({side}|{side[0]})({pattern})|({pattern})({side}|{side[0]})") for side in SIDES
        ]

    ends = [*find_pair("hand", "hand|wrist"), *find_pair("foot", "foot|ankle"), find("head", "head")]
    count = min(map(len, ends))
    if count > 1:
        raise InputError(f"{motion.source}: it holds {count} skeletons. Export each to a file of its own.")
    arms = [rivals[0] for rivals in ends[:2]]
    legs = [rivals[0] for rivals in ends[2:4]]
    head = ends[4][0]
    chest = max(set(arms[0]) & set(arms[1]))
    matched = {"pelvis": max(set(legs[0]) & set(legs[1]) & set(head)), "spine3": chest, "head": head[-1]}
    matched["neck"] = next((joint for joint in head if joint > chest), head[-1])
    for side, arm, leg in zip(SIDES, arms, legs, strict=True):
        for names, lineage in zip(LIMB_CHAINS, (leg, arm), strict=True):
            matched |= {f"{side}_{name}": joint for name, joint in zip(names, lineage[-3:], strict=True)}
        if len(arm) > 3 and arm[-4] != chest:
            matched[f"{side}_collar"] = arm[-4]
        matched |= {f"{side}_foot": int(toe) for toe in np.flatnonzero(motion.parents == leg[-1])[:1]}
    return matched


def standing_axes(motion: Motion) -> Float[np.ndarray, "3 3"]:
    """The file's axes that point to the resting skeleton's left, up and forward, as rows.

    Raises:
        InputError: At rest it does not stand upright along an axis, or it is mirrored.
    """
    joints = match_joints(motion)
    rest = {name: motion.rest[joint] for name, joint in joints.items()}
    left = np.round(unit(rest["left_hip"] - rest["right_hip"]))
    up = np.round(unit(rest["head"] - rest["pelvis"]))
    axes = np.stack([left, up, np.cross(left, up)])
    if not np.allclose(axes @ axes.T, np.eye(3)) or unit(rest["left_hip"] - rest["left_ankle"]) @ up < 0.8:
        raise InputError(
            f"{motion.source}: with all rotations zero the skeleton does not stand upright. "
            "Export it with a T-pose or an A-pose as its rest pose."
        )
    below_ankles = motion.offsets[np.isin(motion.parents, [joints[f"{side}_ankle"] for side in SIDES])]
    if len(below_ankles) and (unit(below_ankles) @ axes[2] < -0.5).all():
        raise InputError(f"{motion.source}: its feet point backward, as in a mirror. Export it with right-handed axes.")
    return axes

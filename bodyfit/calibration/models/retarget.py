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
    between,
    from_axis_angle,
    half_twist,
    partial,
    rotate,
    transpose,
)

LIMB_CHAINS = (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))


def retarget(body: Body, motion: Motion) -> Pose:
    """Y up, facing +Z at rest, in metres for the mean body."""
    source = match_joints(motion)
    axes = standing_axes(motion)
    rest = motion.rest @ axes.T
    turned = axes @ motion.turns @ axes.T
    ours = _t_pose_joints(body)

    world = {name: turned[:, joint] for name, joint in source.items()}
    for side in SIDES:
        for chain in LIMB_CHAINS:
            alignment = np.eye(3)
            upper, lower, end = (f"{side}_{name}" for name in chain)
            for bone, child in ((upper, lower), (lower, end)):
                theirs = rest[source[child]] - rest[source[bone]]
                alignment = between(alignment @ (ours[child] - ours[bone]), theirs) @ alignment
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
        below, rest_of_way = divmod(share * (len(spine) - 1), 1)
        lower_turn = turned[:, spine[int(below)]]
        upper_turn = turned[:, spine[min(int(below) + 1, len(spine) - 1)]]
        world[name] = lower_turn @ partial(transpose(lower_turn) @ upper_turn, rest_of_way)

    leg = [f"left_{name}" for name in LIMB_CHAINS[0]]
    scale = _length([ours[name] for name in leg]) / _length([rest[source[name]] for name in leg])
    hips = motion.positions[:, [source["left_hip"], source["right_hip"]]].mean(1) @ axes.T
    pelvis = scale * hips - rotate(world["pelvis"], (ours["left_hip"] + ours["right_hip"]) / 2)
    return Pose(np.stack([world[name] for name in JOINT_NAMES[:BODY_JOINT_COUNT]], axis=1), pelvis)


def best_at_rest(motions: Sequence[Motion]) -> Motion:
    """Of one motion counted from several poses, that whose pose stands straightest."""

    def crookedness(motion: Motion) -> float:
        at = {name: motion.rest[joint] for name, joint in match_joints(motion).items()}
        try:
            up = standing_axes(motion)[1]
        except InputError:
            return np.inf
        limbs = unit(
            np.diff([[at[f"{side}_{name}"] for name in chain] for chain in LIMB_CHAINS for side in SIDES], axis=1)
        )
        return round(float(np.abs(np.diff(limbs, axis=1)).sum() + np.abs(limbs[:2] + up).sum()), 2)

    return min(motions, key=crookedness)


def collar_following_arm(
    chest: Float[np.ndarray, "... 3 3"], upper_arm: Float[np.ndarray, "... 3 3"], side: str
) -> Float[np.ndarray, "... 3 3"]:
    """The shoulder girdle rises and comes forward with the arm, by about a third of its elevation."""
    outward = 1 if side == "left" else -1
    _, up, forward = np.moveaxis(outward * (transpose(chest) @ upper_arm)[..., 0], -1, 0)
    lift = 0.3 * np.logaddexp(0, 4 * (np.arcsin(np.clip(up, -1, 1)) + 0.3)) / 4 - 0.03
    return chest @ from_axis_angle(outward * np.stack([np.zeros_like(up), -0.2 * forward, lift], axis=-1))


def _facing_the_bend(upper_arm: np.ndarray, forearm: np.ndarray, side: str) -> Float[np.ndarray, "T 3 3"]:
    """An elbow is a hinge, so where it is clearly bent, it fixes the upper arm's twist. Many files ignore that."""
    along, up, forward = np.moveaxis((transpose(upper_arm) @ forearm)[..., 0], -1, 0)
    sign = 1 if side == "left" else -1
    certainty = np.interp(np.arccos(np.clip(along, -1, 1)), np.radians([12, 25]), [0, 1])
    twist = -certainty * np.arctan2(sign * up, sign * forward)
    return upper_arm @ about_axis(np.array([1.0, 0, 0]), np.cos(twist), np.sin(twist))


def _with_pronation(forearm: np.ndarray, hand: np.ndarray) -> Float[np.ndarray, "T 3 3"]:
    """A wrist can't twist, so any twist that the source puts there goes to the forearm."""
    along = np.array([1.0, 0, 0])
    half = about_axis(along, *half_twist(transpose(forearm) @ hand, along))
    return forearm @ half @ half


@cache
def _t_pose_joints(body: Body) -> dict[str, np.ndarray]:
    return dict(zip(JOINT, t_posed_sites(body, np.zeros(1), JOINT_NAMES), strict=True))


def _length(points: list[np.ndarray]) -> float:
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def _lineage(motion: Motion, joint: int) -> list[int]:
    """From the root to the joint, without twist bones."""
    chain = [joint]
    while chain[-1] > 0:
        chain.append(int(motion.parents[chain[-1]]))
    return [link for link in reversed(chain) if not re.search("twist|roll", motion.names[link].lower())]


def match_joints(motion: Motion) -> dict[str, int]:
    plain = [re.sub(r"^.*:|^bip\d+|[^a-z]", "", name.lower()) for name in motion.names]

    def find(what: str, pattern: str) -> list[list[int]]:
        """The longest lineage, and any that rival it. A mesh or a handle of the same name hangs nearer the root."""
        named = {joint for joint, name in enumerate(plain) if re.fullmatch(pattern, name)}
        lineages = sorted((_lineage(motion, joint) for joint in sorted(named)), key=len, reverse=True)
        lineages = [own for own in lineages if len(own) > 2 and named.isdisjoint(own[:-1])]
        if not lineages:
            raise InputError(f"{motion.source}: no joint is named as the {what}. It takes a humanoid skeleton.")
        return [own for own in lineages if len(own) >= len(lineages[0]) - 2]

    def sided(what: str, pattern: str) -> list[list[list[int]]]:
        return [
            find(f"{side} {what}", f"({side}|{side[0]})({pattern})|({pattern})({side}|{side[0]})") for side in SIDES
        ]

    ends = [*sided("hand", "hand|wrist"), *sided("foot", "foot|ankle"), find("head", "head")]
    count = min(map(len, ends))
    if count > 1:
        raise InputError(f"{motion.source}: it holds {count} skeletons. Export each to a file of its own.")
    arms = [own[0] for own in ends[:2]]
    legs = [own[0] for own in ends[2:4]]
    head = ends[4][0]
    chest = max(set(arms[0]) & set(arms[1]))
    found = {"pelvis": max(set(legs[0]) & set(legs[1]) & set(head)), "spine3": chest, "head": head[-1]}
    found["neck"] = next((joint for joint in head if joint > chest), head[-1])
    for side, arm, leg in zip(SIDES, arms, legs, strict=True):
        for names, lineage in zip(LIMB_CHAINS, (leg, arm), strict=True):
            found |= {f"{side}_{name}": joint for name, joint in zip(names, lineage[-3:], strict=True)}
        if len(arm) > 3 and arm[-4] != chest:
            found[f"{side}_collar"] = arm[-4]
        found |= {f"{side}_foot": int(toe) for toe in np.flatnonzero(motion.parents == leg[-1])[:1]}
    return found


def standing_axes(motion: Motion) -> Float[np.ndarray, "3 3"]:
    """Rows: the file's axes that point to the resting skeleton's left, up and forward."""
    joints = match_joints(motion)
    rest = {name: motion.rest[joint] for name, joint in joints.items()}
    left, up = (
        np.round(unit(vector)) for vector in (rest["left_hip"] - rest["right_hip"], rest["head"] - rest["pelvis"])
    )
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

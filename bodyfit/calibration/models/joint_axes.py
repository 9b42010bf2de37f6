"""Estimating how each joint's own axes lie in the body, from a skeleton's bones and its motion.

A joint's anatomical axes are those that point left, up and forward in the T-pose. Each rule here says where two of them
are in the world in some frames, and that is averaged in the joint's own axes. The rules use only the joints' positions
and the anatomical axes found so far, so they do not depend on the file's zero pose or its joint orientations.

A limb's axes follow from its bone and the hinge about which it bends, and a hand's from its knuckles. The others are
taken to be neutral on average: the trunk and head while the skeleton stands tallest, and a foot while it is lowest.

A head that is turned throughout a short take would pass for neutral. But animators' rigs lay each joint's own axes
along its bone and across the body. Where the hips and the legs show that, a sideways axis is taken to be the nearest of
the joint's own.
"""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import SIDES
from bodyfit.calibration.models.humanoid import chain_length, finger_chains, lineage_of, match_joints, nearest_axes
from bodyfit.calibration.models.retarget import collar_following_arm
from bodyfit.capture.motion import Motion
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.procrustes import best_rotation
from bodyfit.geometry.rotations import frame_from, rotate, rotation_between

LEFT, UP, FORWARD = np.eye(3)
SAMPLED_FRAMES = 1000
EXTREME = 0.02
"""The share of a length within which a frame counts among those in which the body is tallest, or a foot lowest."""
LEAST_BEND = 0.03
"""The sine of a knee's or an elbow's mean bend at which its hinge says as much as the parent's axes do."""
ALIGNED = np.cos(np.radians(30))
PLAUSIBLE = np.cos(np.radians(45))
"""An end site that points further than this from where it is expected was made up by the exporter."""
EXACTLY_ALIGNED = np.cos(np.radians(1))

type Vectors = Float[np.ndarray, "T 3"]
type Weights = Float[np.ndarray, " T"]


class AxesEstimate(NamedTuple):
    """What `estimate_joint_axes` finds."""

    joint_axes: Float[np.ndarray, "N 3 3"]
    """Each joint's anatomical axes in its own, as columns."""
    standing_axes: Float[np.ndarray, "3 3"]
    """The file's axes that are nearest to the standing skeleton's left, up and forward, as rows."""
    is_mirrored: bool
    """Whether the feet point behind the pelvis."""


def estimate_joint_axes(motion: Motion) -> AxesEstimate:
    """The anatomical axes of every joint of a humanoid skeleton. Raises `InputError` if it is not one."""
    skeleton = _Skeleton(motion)
    trunk = skeleton.middle("shoulder") - skeleton.middle("hip")
    stature = skeleton.place("head") - skeleton.middle("ankle")
    standing = _near_greatest(np.linalg.norm(stature, axis=1), np.linalg.norm(stature, axis=1).max())
    axes = nearest_axes(standing @ skeleton.across("hip"), standing @ stature)
    is_upright = unit(standing @ stature) @ axes[1] > ALIGNED
    _orient_trunk(skeleton, unit(trunk), standing)
    _orient_head(skeleton)
    for side, outward in zip(SIDES, (LEFT, -LEFT), strict=True):
        _orient_limb(skeleton, side, ("pelvis", "hip", "knee", "ankle"), -UP, LEFT)
        _orient_limb(skeleton, side, ("spine3", "shoulder", "elbow", "wrist"), outward, np.cross(outward, FORWARD))
        _orient_collar(skeleton, side)
        _orient_foot(skeleton, side, axes[1] if is_upright else None)
        _orient_hand(skeleton, side, outward)
    for joint, parent in list(enumerate(motion.parents))[1:]:
        if joint not in skeleton.axes:
            skeleton.follow(joint, skeleton.world(parent if parent in skeleton.axes else "pelvis"), standing)
    if 0 not in skeleton.axes:
        skeleton.follow(0, skeleton.world("pelvis"), standing)
    forward = skeleton.world("pelvis")[..., 2]
    feet = [skeleton.bone(f"{side}_ankle", f"{side}_foot") for side in SIDES if f"{side}_foot" in skeleton.joints]
    is_mirrored = bool(feet) and all(standing @ dot(foot, forward) < -0.3 for foot in feet)
    return AxesEstimate(np.array([skeleton.axes[joint] for joint in range(len(motion.names))]), axes, is_mirrored)


class _Skeleton:
    """Some of a motion's frames, and the anatomical axes found so far. A joint is given by our name or its index."""

    def __init__(self, motion: Motion) -> None:
        sample = slice(None, None, 1 + len(motion.rotations) // SAMPLED_FRAMES)
        self.motion = motion
        self.joints = match_joints(motion)
        self.turns = motion.turns[sample]
        self.positions = motion.positions[sample]
        self.evenly = np.full(len(self.turns), 1 / len(self.turns))
        self.axes: dict[int, Float[np.ndarray, "3 3"]] = {}
        telling = [self.local("pelvis", self.across("hip"))]
        telling += [self.local(f"{side}_knee", self.bone(f"{side}_knee", f"{side}_ankle")) for side in SIDES]
        self.has_squared_axes = bool((np.abs(unit(np.array(telling))).max(1) > EXACTLY_ALIGNED).all())

    def squared(self, direction: Float[np.ndarray, " 3"]) -> Float[np.ndarray, " 3"]:
        """The nearest of a joint's own axes, if the rig's are square to the body. Otherwise the direction itself."""
        return direction * (np.abs(direction) == np.abs(direction).max()) if self.has_squared_axes else direction

    def index(self, joint: str | int) -> int:
        return self.joints[joint] if isinstance(joint, str) else int(joint)

    def place(self, joint: str | int) -> Vectors:
        return self.positions[:, self.index(joint)]

    def bone(self, start: str | int, end: str | int) -> Vectors:
        return unit(self.place(end) - self.place(start))

    def middle(self, pair: str) -> Vectors:
        return (self.place(f"left_{pair}") + self.place(f"right_{pair}")) / 2

    def across(self, pair: str) -> Vectors:
        return self.place(f"left_{pair}") - self.place(f"right_{pair}")

    def children(self, joint: str | int) -> list[int]:
        return np.flatnonzero(self.motion.parents == self.index(joint)).tolist()

    def world(self, joint: str | int) -> Float[np.ndarray, "T 3 3"]:
        """A joint's anatomical axes in the world, as columns."""
        return self.turns[:, self.index(joint)] @ self.axes[self.index(joint)]

    def local(self, joint: str | int, vectors: np.ndarray, weights: Weights | None = None) -> Float[np.ndarray, " 3"]:
        """The mean of world vectors in a joint's own axes."""
        return (self.evenly if weights is None else weights) @ rotate(self.turns[:, self.index(joint)].mT, vectors)

    def orient(
        self, joint: str | int, first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
    ) -> None:
        """Set a joint's axes from two directions, each as in the T-pose and in its own axes. The first is exact."""
        self.axes[self.index(joint)] = frame_from(first[1], second[1]) @ frame_from(first[0], second[0]).T

    def follow(self, joint: str | int, world: Float[np.ndarray, "T 3 3"], weights: Weights) -> None:
        """Set a joint's axes so that they are these in the world, on average."""
        index = self.index(joint)
        self.axes[index] = best_rotation(np.tensordot(weights, self.turns[:, index].mT @ world, 1))


def _near_greatest(lengths: Float[np.ndarray, " T"], scale: float) -> Weights:
    """Weights, which sum to one, of the frames in which a length is within about `EXTREME` scales of its greatest."""
    weights = np.exp(np.minimum(lengths - np.percentile(lengths, 90), 0) / (EXTREME * scale + 1e-12))
    return weights / weights.sum()


def _orient_trunk(skeleton: _Skeleton, up: Vectors, standing: Weights) -> None:
    hips = unit(skeleton.across("hip"))
    shoulders = skeleton.across("shoulder")
    if {"left_collar", "right_collar"} <= skeleton.joints.keys():
        collars = skeleton.across("collar")  # Fixed to the chest, but they may start at one point.
        if np.linalg.norm(collars) > 0.05 * np.linalg.norm(shoulders):
            shoulders = collars
    chain = [
        joint for joint in lineage_of(skeleton.motion, skeleton.joints["head"]) if joint >= skeleton.joints["pelvis"]
    ]
    for step, joint in enumerate(chain):
        share = min(step / max(chain.index(skeleton.joints["spine3"]), 1), 1)
        left = skeleton.squared(skeleton.local(joint, (1 - share) * hips + share * unit(shoulders)))
        skeleton.orient(joint, (LEFT, left), (UP, skeleton.local(joint, up, standing)))


def _orient_head(skeleton: _Skeleton) -> None:
    """Improve on the head's mean posture by the bones that are fixed to it: one to its crown, or one to each eye."""
    left, up, _ = skeleton.axes[skeleton.joints["head"]].T
    names = {child: skeleton.motion.names[child].lower() for child in skeleton.children("head")}
    eyes = [child for child, name in names.items() if re.search("eye(?!lid|brow|lash)", name)]
    if len(eyes) == 2:
        across = skeleton.local("head", skeleton.bone(*eyes))
        left = across * np.sign(across @ left)
    for child, name in names.items():
        crown = skeleton.local("head", skeleton.bone("head", child))
        if re.search("^$|head|top|end|nub", name) and crown @ up > PLAUSIBLE:
            skeleton.orient("head", (UP, crown), (LEFT, left))
            return
    skeleton.orient("head", (LEFT, left), (UP, up))


def _orient_limb(skeleton: _Skeleton, side: str, names: tuple[str, ...], along: np.ndarray, hinge: np.ndarray) -> None:
    """A leg's or an arm's two bones. `along` is their direction in the T-pose, and `hinge` the axis that bends them."""
    chain = [names[0], *(f"{side}_{name}" for name in names[1:])]
    bones = [skeleton.bone(chain[1], chain[2]), skeleton.bone(chain[2], chain[3])]
    bends = np.cross(*bones)
    for parent, joint, bone in zip(chain, chain[1:], bones, strict=False):
        above = skeleton.world(parent)
        untwisted = rotate(rotation_between(above @ along, bone), above @ hinge)
        # A limb that is nearly straight may be overextended, or bowed to the side.
        axis = np.linalg.norm(bends, axis=1, keepdims=True) * bends + LEAST_BEND * untwisted
        skeleton.orient(joint, (along, skeleton.local(joint, bone)), (hinge, skeleton.local(joint, axis)))


def _orient_collar(skeleton: _Skeleton, side: str) -> None:
    collar = f"{side}_collar"
    if collar in skeleton.joints:
        chest = skeleton.world("spine3")
        is_fixed = np.ptp(skeleton.motion.rotations[:, skeleton.joints[collar]], axis=0).max() < 1e-3
        usual = chest if is_fixed else collar_following_arm(chest, skeleton.world(f"{side}_shoulder"), side)
        skeleton.follow(collar, usual, skeleton.evenly)


def _orient_foot(skeleton: _Skeleton, side: str, vertical: np.ndarray | None) -> None:
    """Level while it is lowest or, in a motion with no standing in it, at right angles to the shank on average."""
    ankle = f"{side}_ankle"
    shank = skeleton.world(f"{side}_knee")
    weights = skeleton.evenly
    if vertical is not None:
        leg = chain_length([skeleton.place(f"{side}_{name}")[0] for name in ("hip", "knee", "ankle")])
        weights = _near_greatest(-skeleton.place(ankle) @ vertical, leg / 2)
    up = skeleton.local(ankle, shank[..., 1] if vertical is None else vertical, weights)
    toe = skeleton.joints.get(f"{side}_foot")
    forward = 1e-3 * shank[..., 2] + (0 if toe is None else skeleton.bone(ankle, toe))
    skeleton.orient(ankle, (LEFT, skeleton.squared(np.cross(up, skeleton.local(ankle, forward)))), (UP, up))
    if toe is not None:
        skeleton.follow(toe, skeleton.world(ankle), weights)


def _orient_hand(skeleton: _Skeleton, side: str, outward: np.ndarray) -> None:
    """By the knuckles if it has them, with the fingers at rest where they are most open. Otherwise by the forearm."""
    wrist = skeleton.joints[f"{side}_wrist"]
    forearm = skeleton.world(f"{side}_elbow")
    fingers = finger_chains(skeleton.motion, wrist)
    knuckles = [chain[0] for code, chain in fingers.items() if code != "THM"]
    straight = forearm @ outward
    ends = [end for end in skeleton.children(wrist) if dot(skeleton.bone(wrist, end), straight).mean() > PLAUSIBLE]
    along = 1e-3 * straight + sum(skeleton.bone(wrist, end) for end in knuckles or ends)
    forward = skeleton.squared(skeleton.local(wrist, forearm[..., 2]))
    if {"IDX", "PNK"} <= fingers.keys():
        forward = skeleton.local(wrist, skeleton.bone(fingers["PNK"][0], fingers["IDX"][0]))
    skeleton.orient(wrist, (outward, skeleton.local(wrist, along)), (FORWARD, forward))
    for chain in fingers.values():
        reach = np.linalg.norm(skeleton.place(chain[-1]) - skeleton.place(wrist), axis=1)
        for joint in chain:
            skeleton.follow(joint, skeleton.world(wrist), _near_greatest(reach, reach.max()))

"""SMPL-H's 52 joints, and the step between world and parent-relative rotations."""

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.geometry.arrays import Array, dot, namespace
from bodyfit.geometry.rotations import compose, mirror_rotations, rotate, transpose

SIDES = ("left", "right")
FINGERS = ("index", "middle", "pinky", "ring", "thumb")

_BODY = (
    "pelvis left_hip right_hip spine1 left_knee right_knee spine2 left_ankle right_ankle spine3 left_foot right_foot "
    "neck left_collar right_collar head left_shoulder right_shoulder left_elbow right_elbow left_wrist right_wrist"
)
JOINT_NAMES = (*_BODY.split(), *(f"{side}_{finger}{n}" for side in SIDES for finger in FINGERS for n in (1, 2, 3)))
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}
JOINT_COUNT = len(JOINT_NAMES)
BODY_JOINT_COUNT = 22
HAND_JOINT_COUNT = 15

PARENTS = np.array(
    [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19]
    + [JOINT[f"{name.split('_')[0]}_wrist"] if name[-1] == "1" else JOINT[name] - 1 for name in JOINT_NAMES[22:]]
)

TWIST_HOSTS = np.array([JOINT[f"{side}_{name}"] for name in ("hip", "shoulder", "elbow") for side in SIDES])
"""The near half of each of these bones is skinned to a helper bone that takes half of the joint's twist."""


def other_side(name: str) -> str:
    """`right_knee` for `left_knee`, and so on. A name without a side is returned as it is."""
    side, _, rest = name.partition("_")
    return f"{SIDES[1 - SIDES.index(side)]}_{rest}" if side in SIDES else name


def _subtrees() -> Bool[np.ndarray, "J J"]:
    inside = np.eye(JOINT_COUNT, dtype=bool)
    for joint in range(JOINT_COUNT - 1, 0, -1):
        inside[PARENTS[joint]] |= inside[joint]
    return inside


SUBTREE = _subtrees()
"""`SUBTREE[j, k]`: joint k is j, or lies beyond it."""

CARRIERS = np.concatenate([np.arange(BODY_JOINT_COUNT), *([JOINT[f"{s}_wrist"]] * HAND_JOINT_COUNT for s in SIDES)])
"""Each body joint itself, and for a finger's joint its wrist."""

LIMB_NAMES = ("trunk", "head", "left_arm", "right_arm", "left_leg", "right_leg")
_LIMB_ROOTS = [JOINT[name] for name in ("neck", "left_collar", "right_collar", "left_hip", "right_hip")]
LIMB_OF_JOINT = np.arange(1, 6) @ SUBTREE[_LIMB_ROOTS]
"""Each joint's index in `LIMB_NAMES`."""


def bone_joints(joint_count: int = JOINT_COUNT) -> Int[np.ndarray, " bones"]:
    """The joint that each skinning bone pivots on: the joints themselves, then the twist helpers."""
    return np.concatenate([np.arange(joint_count), TWIST_HOSTS])


def to_local(world: Float[Array, "... J 3 3"]) -> Float[Array, "... J 3 3"]:
    """Parent-relative rotations, G_parentᵀ G, from world orientations G. The pelvis keeps its own."""
    below = compose(transpose(world[..., PARENTS[1 : world.shape[-3]], :, :]), world[..., 1:, :, :])
    return namespace(world).concatenate([world[..., :1, :, :], below], axis=-3)


def to_world(local: Float[np.ndarray, "... J 3 3"]) -> Float[np.ndarray, "... J 3 3"]:
    """Forward kinematics: world orientations from parent-relative rotations."""
    world = local.copy()
    for joint in range(1, local.shape[-3]):
        world[..., joint, :, :] = world[..., PARENTS[joint], :, :] @ local[..., joint, :, :]
    return world


def mirror_pose(local: Float[np.ndarray, "... J 3 3"]) -> Float[np.ndarray, "... J 3 3"]:
    """The same pose with left and right exchanged."""
    return mirror_rotations(local[..., [JOINT[other_side(name)] for name in JOINT_NAMES[: local.shape[-3]]], :, :])


def with_hands(body: Float[np.ndarray, "... 22 3 3"], left: Float[np.ndarray, "... 15 3 3"]) -> np.ndarray:
    """All 52 local rotations, with one left-hand pose on both hands."""
    left = np.broadcast_to(left, (*body.shape[:-3], HAND_JOINT_COUNT, 3, 3))
    return np.concatenate([body, left, mirror_rotations(left)], axis=-3)


HINGES = np.array([JOINT[f"{side}_{name}"] for name in ("knee", "elbow") for side in SIDES])
HINGE_BONES = np.array([[0, -1, 0], [0, -1, 0], [1, 0, 0], [-1, 0, 0]], np.float32)
"""The direction of the shank or the forearm in the T-pose."""
HINGE_AXES = np.array([[1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0]], np.float32)
"""A positive turn about these bends the knee or the elbow the right way."""


def hinge_flexion(local: Float[Array, "... J 3 3"]) -> Float[Array, "... 4"]:
    """Radians by which the knees and the elbows are bent. Negative is backwards."""
    bone = rotate(local[..., HINGES, :, :], HINGE_BONES)
    return namespace(local).arctan2(dot(bone, np.cross(HINGE_AXES, HINGE_BONES)), dot(bone, HINGE_BONES))

"""bodyfit's body as the arrays of a Momentum character. Momentum works in centimetres.

The character has the body's joints and twist helpers. Its identity is an overall scale, the lengths of the bones, the
sizes of the head, hands and feet, and blend shapes. Soft limits pull each parameter toward the bind pose.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from bodyfit.body.model import Body
from bodyfit.body.skeleton import (
    BODY_JOINT_COUNT,
    CARRIERS,
    JOINT_COUNT,
    JOINT_NAMES,
    PARENTS,
    TWIST_HOSTS,
    bone_joints,
)
from bodyfit.geometry.rotations import frame_from

CENTIMETRES = 100
ROWS = 7
"""Of the parameter transform, for each joint: its translation, its Euler angles and the logarithm of its scale."""
ANGLE_SPREADS = {
    "hip": (0.25, 0.25, 0.8),
    "knee": (0.15, 0.05, 1.2),
    "ankle": (0.2, 0.2, 0.35),
    "foot": (0.03, 0.03, 0.2),
    "spine": (0.12, 0.1, 0.18),
    "neck": (0.25, 0.15, 0.25),
    "head": (0.25, 0.15, 0.25),
    "collar": (0.1, 0.2, 0.15),
    "shoulder": (0.6, 0.8, 0.8),
    "elbow": (0.8, 0.2, 1.2),
    "wrist": (0.2, 0.4, 0.25),
    "thumb": (0.2, 0.4, 0.4),
    "1": (0.05, 0.15, 0.7),
    "": (0.03, 0.03, 0.7),
}
"""Radians that a joint usually turns about x, y and z, by the first of these words that is in its name."""
SIZE_SPREAD = 0.06
BENDS = {"left_knee_rz": 1, "right_knee_rz": 1, "left_elbow_rz": 1, "right_elbow_rz": -1}
OVERSTRETCH = {"knee": 0.35, "elbow": 0.9}
"""Which way a hinge bends, and the radians that it may go the other way from the bind pose, which is bent."""


class Limit(NamedTuple):
    parameter: str
    low: float
    high: float
    weight: float


def character_arrays(body: Body, joint_count: int, solved_joints: int) -> dict[str, np.ndarray]:
    """The skeleton, the skinned mesh and the parameter transform.

    Args:
        body: The body model.
        joint_count: 52, or 22 for a skeleton with no fingers.
        solved_joints: How many of those can turn.
    """
    joints = body.template[-JOINT_COUNT:]
    axes = joint_axes(body)
    pivots = bone_joints(joint_count)
    parents = np.r_[PARENTS[:joint_count], TWIST_HOSTS]
    parent_axes = axes[parents]
    parent_joints = joints[parents]
    parent_axes[0] = np.eye(3)
    parent_joints[0] = 0
    offsets = CENTIMETRES * np.einsum("jik,ji->jk", parent_axes, joints[pivots] - parent_joints)
    columns = _parameter_columns(offsets, joint_count, solved_joints)
    return {
        "joint_names": np.array([*JOINT_NAMES[:joint_count], *[f"{JOINT_NAMES[host]}_twist" for host in TWIST_HOSTS]]),
        "parents": parents,
        "turns": np.float32(Rotation.from_matrix(parent_axes.mT @ axes[pivots]).as_quat()),
        "offsets": np.float32(offsets),
        "parameter_names": np.array(list(columns)),
        "transform": np.stack(list(columns.values()), axis=1),
        "vertices": np.float32(CENTIMETRES * body.template[: body.vertex_count]),
        "faces": np.int32(body.faces),
        "skin_weights": bone_weights(body.skin_weights[: body.vertex_count], joint_count),
    }


def joint_axes(body: Body) -> Float[np.ndarray, "J 3 3"]:
    """Each joint's frame in the bind pose. x is along its bone and z is its main hinge, so that the Euler angles stay
    clear of their singular middle angle.
    """
    is_finger = np.arange(JOINT_COUNT) >= BODY_JOINT_COUNT
    on_arm = is_finger | [name.endswith(("collar", "shoulder", "elbow", "wrist")) for name in JOINT_NAMES]
    along = np.where(on_arm[:, None], [1.0, 0, 0], [0, 1.0, 0])
    along[TWIST_HOSTS] = body.twist_axes
    toward = np.where(is_finger[:, None], [0, 1.0, 0], [0, 0, 1.0])
    return body.bind_turns[:JOINT_COUNT].mT @ frame_from(along, toward)


def bone_weights(weights: Float[np.ndarray, "N bones"], joint_count: int) -> Float[np.ndarray, "N kept"]:
    """Skin weights for the character. Without fingers, theirs go to the wrists."""
    joints: Int[np.ndarray, " J"] = np.arange(JOINT_COUNT) if joint_count == JOINT_COUNT else CARRIERS
    bones = np.r_[joints, joint_count + np.arange(len(TWIST_HOSTS))]
    return np.float32(weights @ np.eye(bones.max() + 1)[bones])


@cache
def blend_shapes(body: Body, count: int) -> Float[np.ndarray, "count V 3"]:
    """The principal components of the body's shapes, less what the skeleton's own change explains.

    Momentum's blend shapes move no joints. Each is one standard deviation, in centimetres.
    """
    pivot_shifts = body.shape_directions[:, -JOINT_COUNT:][:, bone_joints()]
    surface = body.shape_directions[:, : body.vertex_count] - body.skin_weights[: body.vertex_count] @ pivot_shifts
    flat = surface.reshape(len(surface), -1)
    _, axes = np.linalg.eigh(flat @ flat.T)
    return np.float32(CENTIMETRES * np.tensordot(axes.T[::-1][:count], surface, 1))


def parameter_limits(names: np.ndarray, pose_weight: float, size_weight: float, stop_weight: float) -> list[Limit]:
    """Stops for the knees and elbows, and a quadratic pull on each angle and size, by the inverse of its variance."""
    limits = []
    for name in names.tolist():
        joint, _, axis = name.rpartition("_r")
        if name.startswith("scale_") and name != "scale_global":
            limits.append(Limit(name, 0, 0, size_weight / SIZE_SPREAD**2))
        elif joint in JOINT_NAMES[1:]:
            spreads = next(spreads for word, spreads in ANGLE_SPREADS.items() if word in joint)
            limits.append(Limit(name, 0, 0, pose_weight / spreads["xyz".index(axis)] ** 2))
    for name, sign in BENDS.items():
        low, high = sorted([-sign * OVERSTRETCH[name.split("_")[1]], sign * np.pi])
        limits.append(Limit(name, low, high, stop_weight))
    return [limit for limit in limits if limit.weight]


def _parameter_columns(offsets: Float[np.ndarray, "bones 3"], joint_count: int, solved_joints: int) -> dict:
    """Each parameter's column of the transform: those of the pose, and then the subject's, named `scale_*`."""
    columns = {}

    def drive(parameter: str, joint: int, row: int, gain: float = 1.0) -> None:
        columns.setdefault(parameter, np.zeros(ROWS * len(offsets), np.float32))[ROWS * joint + row] = gain

    # In metres, since Momentum damps and smooths all parameters alike, and the others are radians.
    for row, axis in enumerate("xyz"):
        drive(f"root_t{axis}", 0, row, CENTIMETRES)
    for joint, name in enumerate(["root", *JOINT_NAMES[1:solved_joints]]):
        for row, axis in enumerate("xyz"):
            drive(f"{name}_r{axis}", joint, 3 + row)
    for helper, host in enumerate(TWIST_HOSTS, joint_count):
        drive(f"{JOINT_NAMES[host]}_rx", helper, 3, -0.5)
    drive("scale_global", 0, 6)
    for joint in range(1, solved_joints):
        pair = JOINT_NAMES[joint].removeprefix("left_").removeprefix("right_")
        for row, length in enumerate(offsets[joint]):
            drive(f"scale_{pair}", joint, row, length)
        if pair in ("head", "wrist", "ankle"):
            drive(f"scale_beyond_{pair}", joint, 6)
    return columns

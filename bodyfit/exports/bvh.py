"""A fit's skeleton as BVH, with curves that an animator can edit."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.skeleton import JOINT_COUNT, JOINT_NAMES, PARENTS
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.exports.bones import RestBones
from bodyfit.geometry.euler import continuous_euler, gimbal_margin
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.files import writing

ORDERS = tuple(map("".join, permutations("XYZ")))
USUAL_ORDERS = {
    "pelvis": "YZX",  # The heading first, so that it is one curve.
    **dict.fromkeys(("spine", "neck", "head", "hip", "knee", "ankle", "foot"), "XZY"),
    **dict.fromkeys(("elbow", "thumb"), "YZX"),
    **dict.fromkeys(("collar", "shoulder", "wrist", "index", "middle", "ring", "pinky"), "ZYX"),
}
"""The main bend is first, and the twist about the bone last. The middle axis, which locks at 90°, moves least."""
SAFE_MARGIN = np.radians(25)
"""Nearer than this to gimbal lock, the outer curves move over twice as fast as the bone does."""


def write_bvh(path: Path, fit: Fit, unit: str = "m") -> None:
    """Write the 52 joints as BVH: upright on the floor with Y up, and in degrees from the subject's T-pose.

    The root's OFFSET stands the rest pose on the floor. Its position channels replace that offset.

    Args:
        path: The file to write.
        fit: Of any body model.
        unit: Of its lengths, such as "cm".
    """
    rotation, translation = fit.upright_transform("+y")
    orders = []
    angles = np.empty((len(fit), JOINT_COUNT, 3))
    for joint, name in enumerate(JOINT_NAMES):
        local = from_axis_angle(fit.poses[:, joint])
        local = local if joint else rotation @ local
        orders.append(rotation_order(name, local))
        angles[:, joint] = np.degrees(continuous_euler(local, orders[joint]))
    positions = (fit.joints[:, 0] @ rotation.T + translation) / METRES_PER_UNIT[unit]
    bones = RestBones(*np.divide(RestBones.of(fit), METRES_PER_UNIT[unit]))
    head = ["HIERARCHY", *_hierarchy(0, bones, orders), "MOTION", f"Frames: {len(fit)}"]
    head += [f"Frame Time: {1 / fit.fps:.9f}", ""]
    columns = list(_depth_first(0))
    with writing(path) as handle:
        handle.write("\n".join(head).encode())
        for block in frame_blocks(len(fit)):
            curves = angles[block, columns].reshape(-1, 3 * JOINT_COUNT)
            np.savetxt(handle, np.hstack([positions[block], curves]), "%.5f")


def rotation_order(joint: str, local: Float[np.ndarray, "T 3 3"]) -> str:
    """A joint's usual order or, if these rotations bring that near gimbal lock, the order that they keep furthest."""
    usual = USUAL_ORDERS[joint.rpartition("_")[2].rstrip("123")]
    if gimbal_margin(local, usual) >= SAFE_MARGIN:
        return usual
    return max((usual, *ORDERS), key=lambda order: gimbal_margin(local, order))


def _children(joint: int) -> list[int]:
    return np.flatnonzero(joint == PARENTS).tolist()


def _depth_first(joint: int) -> Iterator[int]:
    yield joint
    for child in _children(joint):
        yield from _depth_first(child)


def _hierarchy(joint: int, bones: RestBones, orders: Sequence[str]) -> Iterator[str]:
    """The lines for a joint and all below it."""
    channels = [f"{axis}position" for axis in "XYZ" if not joint] + [f"{axis}rotation" for axis in orders[joint]]
    inside = [
        _offset(bones.starts[joint] - (bones.starts[PARENTS[joint]] if joint else 0)),
        f"CHANNELS {len(channels)} {' '.join(channels)}",
    ]
    for child in _children(joint):
        inside += _hierarchy(child, bones, orders)
    if not _children(joint):
        inside += ["End Site", "{", f"\t{_offset(bones.ends[joint] - bones.starts[joint])}", "}"]
    yield from (f"{'JOINT' if joint else 'ROOT'} {JOINT_NAMES[joint]}", "{", *(f"\t{line}" for line in inside), "}")


def _offset(vector: Float[np.ndarray, " 3"]) -> str:
    return "OFFSET {:.6f} {:.6f} {:.6f}".format(*vector)

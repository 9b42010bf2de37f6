"""Joint angles in the ISB's joint coordinate systems (Wu et al. 2002 and 2005).

A joint's three angles are the Euler angles of its distal segment in the axes of its proximal one. The first is about an
axis of the proximal segment, the last about one of the distal segment, and the second about the floating axis between.
Left limbs are mirrored first, so that a positive angle is the same movement on both sides.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.biomechanics.segments import MIRROR, SegmentAxes, segment_axes, segments_observed
from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import SIDES
from bodyfit.geometry.euler import to_euler, wrapped


class Angle(NamedTuple):
    """One of a joint's angles, named for its positive direction."""

    name: str
    sign: int = 1
    """−1 where that direction is a negative turn about the axis, on the right side."""
    centre: float = 0
    """It is given within 180 degrees of this many."""


class Joint(NamedTuple):
    """Two segments, and the angles between them."""

    proximal: str | None
    """None is the laboratory."""
    distal: str
    order: str
    angles: tuple[Angle, ...]
    """About the first so many axes of `order`."""
    is_mirrored: bool = False

    def on_side(self, side: str) -> "Joint":
        """One of the `LIMB_JOINTS`, on the left or the right."""
        proximal = self.proximal if self.proximal in ("pelvis", "thorax") else f"{side}_{self.proximal}"
        angles = tuple(angle._replace(name=f"{side}_{angle.name}") for angle in self.angles)
        return Joint(proximal, f"{side}_{self.distal}", self.order, angles, side == "left")


def _spinal_angles(name: str) -> tuple[Angle, ...]:
    return Angle(f"{name}_flexion", -1), Angle(f"{name}_bending"), Angle(f"{name}_rotation")


TRUNK_JOINTS = (
    # The heading comes first, so that tilt and obliquity mean the same whichever way the subject faces.
    Joint(None, "pelvis", "YXZ", (Angle("pelvis_rotation"), Angle("pelvis_obliquity"), Angle("pelvis_tilt", -1))),
    Joint("pelvis", "thorax", "ZXY", _spinal_angles("trunk")),
    Joint("thorax", "head", "ZXY", _spinal_angles("neck")),
)
LIMB_JOINTS = (
    Joint("pelvis", "thigh", "ZXY", (Angle("hip_flexion", 1, 45), Angle("hip_adduction"), Angle("hip_rotation"))),
    Joint("thigh", "shank", "ZXY", (Angle("knee_flexion", -1, 90), Angle("knee_adduction"), Angle("knee_rotation"))),
    Joint("shank", "foot", "ZXY", (Angle("ankle_dorsiflexion"), Angle("ankle_inversion"), Angle("ankle_rotation"))),
    Joint("foot", "toes", "ZXY", (Angle("toe_extension"),)),
    Joint(
        "thorax",
        "upper_arm",
        "ZXY",
        (Angle("shoulder_flexion", 1, 60), Angle("shoulder_adduction"), Angle("shoulder_rotation")),
    ),
    Joint(
        "upper_arm",
        "forearm",
        "ZXY",
        (Angle("elbow_flexion", 1, 90), Angle("elbow_adduction"), Angle("forearm_pronation", 1, 90)),
    ),
    Joint("forearm", "hand", "ZXY", (Angle("wrist_flexion"), Angle("wrist_ulnar_deviation"))),
)
SHOULDER_ELEVATION = Joint(
    "thorax",
    "upper_arm",
    "YXY",
    (Angle("shoulder_plane", 1, 45), Angle("shoulder_elevation", -1, 90), Angle("shoulder_axial_rotation")),
)
JOINTS = (*TRUNK_JOINTS, *(joint.on_side(side) for joint in (*LIMB_JOINTS, SHOULDER_ELEVATION) for side in SIDES))


def joint_angles(fit: Fit, *, keep_unobserved: bool = False) -> dict[str, Float[np.ndarray, " T"]]:
    """A fit's joint angles in the ISB's conventions, in degrees from the anatomical position.

    Args:
        fit: Of any body model.
        keep_unobserved: Where the data do not show a joint's segments, give the fit's guess in place of NaN.

    Returns:
        Each angle in every frame, by names such as "right_knee_flexion" that say which way is positive.
    """
    angles = angles_between(segment_axes(fit))
    if not keep_unobserved:
        observed = segments_observed(fit)
        for joint in JOINTS:
            is_known = observed[joint.distal] & observed[joint.proximal or joint.distal]
            for angle in joint.angles:
                angles[angle.name][~is_known] = np.nan
    return angles


def angles_between(axes: SegmentAxes) -> dict[str, Float[np.ndarray, " T"]]:
    """The angles of all the `JOINTS`, in degrees, from the segments' axes in a world with Y up."""
    angles = {}
    for joint in JOINTS:
        relative = axes[joint.proximal].mT @ axes[joint.distal] if joint.proximal else axes[joint.distal]
        turns = to_euler(MIRROR * relative if joint.is_mirrored else relative, joint.order)
        if joint.order == "YXY":  # The ISB takes the solution in which the turn about X is negative.
            turns = turns * (1, -1, 1) + (np.pi, 0, np.pi)
        for angle, turn in zip(joint.angles, turns.T, strict=False):
            angles[angle.name] = wrapped(angle.sign * turn, np.radians(angle.centre))
    angles["pelvis_rotation"] = np.unwrap(angles["pelvis_rotation"])
    return {name: np.degrees(turn) for name, turn in angles.items()}

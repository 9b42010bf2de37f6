"""The parts of the body, and which of them may overlap."""

import numpy as np
from jaxtyping import Bool

from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES

_SIDED_PARTS = {"hip": "thigh", "knee": "shank", "ankle": "foot", "shoulder": "upper_arm", "elbow": "forearm"}
_PART_ROOTS = {"pelvis": "trunk", "neck": "head"} | {
    f"{side}_{joint}": f"{side}_{part}" for side in SIDES for joint, part in (_SIDED_PARTS | {"wrist": "hand"}).items()
}
"""The joint at which each part begins."""
PART_NAMES = tuple(_PART_ROOTS.values())

LIFT = 2e-4
"""Whether a vertex is inside is tested this many metres out along its normal, clear of its own faces."""


def _part_of(joint: int) -> int:
    name = JOINT_NAMES[joint]
    return PART_NAMES.index(_PART_ROOTS[name]) if name in _PART_ROOTS else _part_of(PARENTS[joint])


PART_OF_JOINT = np.array([_part_of(joint) for joint in JOINT.values()])


def _creases() -> Bool[np.ndarray, "parts parts"]:
    creases = np.eye(len(PART_NAMES), dtype=bool)
    creases[PART_OF_JOINT[1:], PART_OF_JOINT[PARENTS[1:]]] = True
    return creases | creases.T


CREASES = _creases()
"""The pairs that skinning makes overlap: a part with itself, or with one that it is jointed to."""

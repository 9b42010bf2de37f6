"""Which parts of the body may press into which, and how far."""

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES

_SIDED_PARTS = {"hip": "thigh", "knee": "shank", "ankle": "foot", "shoulder": "upper_arm", "elbow": "forearm"}
_PART_ROOTS = {"pelvis": "trunk", "neck": "head"} | {
    f"{side}_{joint}": f"{side}_{part}" for side in SIDES for joint, part in (_SIDED_PARTS | {"wrist": "hand"}).items()
}
"""The joint at which each part begins."""
PART_NAMES = tuple(_PART_ROOTS.values())

LIFT = 2e-4
"""Whether a vertex is inside is tested this many metres out along its normal, clear of its own faces."""
FLESH_GIVE = 0.003
"""Metres by which a thigh or an upper arm yields to another fleshy part before the pose has to."""


def _part_of(joint: int) -> int:
    name = JOINT_NAMES[joint]
    return PART_NAMES.index(_PART_ROOTS[name]) if name in _PART_ROOTS else _part_of(PARENTS[joint])


PART_OF_JOINT = np.array([_part_of(joint) for joint in JOINT.values()])


def _give() -> Float[np.ndarray, "parts parts"]:
    fleshy = np.array([name.endswith(("thigh", "upper_arm", "head")) for name in PART_NAMES])
    give = FLESH_GIVE * np.outer(fleshy, fleshy).astype(np.float32)
    give[PART_OF_JOINT[1:], PART_OF_JOINT[PARENTS[1:]]] = np.inf
    np.fill_diagonal(give, np.inf)
    return np.maximum(give, give.T)


GIVE = _give()
"""Metres by which each part may enter each other part at no cost.

It is infinite for the creases, which skinning makes overlap: a part with itself, or with one that it is jointed to.
"""

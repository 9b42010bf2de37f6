"""Ways in which people differ that Anny has no control for, each as a displacement of one standard deviation."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import cdist

from bodyfit.body.model import Body
from bodyfit.body.sites import joint_weights, spread_vertices, vertex_normals
from bodyfit.body.skeleton import JOINT, JOINT_COUNT, PARENTS, SIDES, SUBTREE

MIRROR = np.array([-1, 1, 1])
CENTRE_SPREADS_MM = {
    "hip": (16, 16, 16),
    "knee": (6, 16, 12),
    "ankle": (6, 8, 10),
    "foot": (0, 8, 12),
    "collar": (18, 24, 24),
    "shoulder": (16, 16, 16),
    "elbow": (12, 8, 8),
    "wrist": (8, 5, 5),
    "spine1": (0, 25, 20),
    "spine2": (0, 25, 20),
    "spine3": (0, 25, 20),
    "neck": (0, 22, 18),
    "head": (0, 18, 15),
}
"""How far a joint's centre may lie from its usual place beneath the same skin, along the T-pose's axes."""
LOPSIDED_CENTRES = ("hip", "shoulder")
LOPSIDED_BONES = ("knee", "ankle", "elbow", "wrist")
"""By the joints at their far ends."""
LOPSIDED_SPREAD = 0.005
"""Metres by which each side differs from the mean of the two."""
FLESH_SPREAD = 0.004
FLESH_REACH = 0.06
"""Metres: how far flesh stands out or in, and the standard deviation of one swelling's Gaussian profile."""
LEAN_PARTS = {"wrist": 0.1, "ankle": 0.4, "head": 0.4, "elbow": 0.5}
"""The share of `FLESH_SPREAD` that each joint's part has, with all that it carries."""


def centre_modes(body: Body) -> Float[np.ndarray, "M P 3"]:
    """Each moves a joint's centre along one axis, alike on both sides, and leaves the skin where it is."""
    return np.array(
        [
            _centre_shift(body, name, axis, spread / 1000, right_sign=1)
            for name, spreads in CENTRE_SPREADS_MM.items()
            for axis, spread in enumerate(spreads)
            if spread
        ]
    )


def lopsided_modes(body: Body) -> Float[np.ndarray, "M P 3"]:
    """Each moves a centre, or lengthens a bone, one way on the left and the other way on the right."""
    centres = [
        _centre_shift(body, name, axis, LOPSIDED_SPREAD, right_sign=-1)
        for name in LOPSIDED_CENTRES
        for axis in range(3)
    ]
    bones = [_stretch(body, f"left_{end}") - _stretch(body, f"right_{end}") for end in LOPSIDED_BONES]
    return np.concatenate([centres, LOPSIDED_SPREAD * np.array(bones)])


def flesh_modes(body: Body) -> Float[np.ndarray, "M P 3"]:
    """Smooth swellings along the normals, alike on both sides. Together they are a Gaussian process on the skin."""
    points = body.template
    normals = vertex_normals(points, body.faces)
    centres = spread_vertices(body, FLESH_REACH)
    centres = centres[points[centres, 0] >= 0]
    swellings = np.zeros((len(centres), len(points)))
    for flip in (1, MIRROR):
        squared = ((points - flip * points[centres, None]) ** 2).sum(-1)
        facing = (1 + (flip * normals[centres]) @ normals.T) / 2
        swellings += np.exp(-squared / (2 * FLESH_REACH**2)) * facing
    shares = np.ones(JOINT_COUNT)
    for name, share in LEAN_PARTS.items():
        for joint in _joints_named(name):
            shares[SUBTREE[joint]] = np.minimum(shares[SUBTREE[joint]], share)
    spreads = FLESH_SPREAD * joint_weights(body.skin_weights) @ shares
    # Each vertex moves with its neighbourhood, or the folds of the face and the fingers would cross.
    outward = _smoothed_over(points, normals, FLESH_REACH / 4)
    outward[-JOINT_COUNT:] = 0
    return (swellings * spreads / np.linalg.norm(swellings, axis=0).clip(1e-6))[..., None] * outward


def _smoothed_over(points: np.ndarray, values: np.ndarray, reach: float) -> np.ndarray:
    weights = np.exp(-cdist(points, points[::4], "sqeuclidean") / (2 * reach**2)) + 1e-12
    return weights @ values[::4] / weights.sum(1, keepdims=True)


def _joints_named(name: str) -> list[int]:
    return [JOINT[name]] if name in JOINT else [JOINT[f"{side}_{name}"] for side in SIDES]


def _centre_shift(body: Body, name: str, axis: int, metres: float, right_sign: int) -> Float[np.ndarray, "P 3"]:
    shift = np.zeros_like(body.template)
    for joint, signs in zip(_joints_named(name), (1, right_sign * MIRROR), strict=False):
        shift[joint - JOINT_COUNT] = metres * (signs * np.eye(3)[axis]) @ body.bind_turns[joint]
    return shift


def _stretch(body: Body, end: str) -> Float[np.ndarray, "P 3"]:
    """Lengthens the bone that ends at this joint by a metre. What lies beyond it moves along."""
    start = PARENTS[JOINT[end]]
    origin = body.template[start - JOINT_COUNT]
    bone = body.template[JOINT[end] - JOINT_COUNT] - origin
    weights = joint_weights(body.skin_weights)
    along = ((body.template - origin) @ bone / (bone @ bone)).clip(0, 1)
    shares = weights[:, start] * along + weights @ SUBTREE[JOINT[end]]
    return shares[:, None] * bone / np.linalg.norm(bone)

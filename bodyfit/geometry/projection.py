"""Pinhole cameras with OpenCV's radial and tangential distortion."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.arrays import Array, namespace, unit
from bodyfit.geometry.rotations import rotate, transpose

NEAREST_DEPTH = 0.05
WIDEST_TANGENT = 2.5
"""Far outside the image the distortion polynomial folds back, so it is held at its value here."""


class Cameras(NamedTuple):
    """C cameras. `rotation` and `translation` take the world to the camera: x right, y down, z ahead, in metres."""

    rotation: Float[Array, "C 3 3"]
    translation: Float[Array, "C 3"]
    focal: Float[Array, "C 2"]
    centre: Float[Array, "C 2"]
    distortion: Float[Array, "C 5"]
    """k1, k2, p1, p2, k3."""
    size: Float[Array, "C 2"]
    """Width and height in pixels."""

    @property
    def positions(self) -> Float[Array, "C 3"]:
        return -rotate(transpose(self.rotation), self.translation)

    def select(self, indices: list[int]) -> "Cameras":
        return Cameras(*(field[indices] for field in self))


def to_camera(cameras: Cameras, points: Float[Array, "... N 3"]) -> Float[Array, "... C N 3"]:
    return rotate(cameras.rotation[:, None], points[..., None, :, :]) + cameras.translation[:, None]


def project(cameras: Cameras, points: Float[Array, "... N 3"]) -> Float[Array, "... C N 2"]:
    """Pixel positions of world points in every camera."""
    local = to_camera(cameras, points)
    ideal = local[..., :2] / namespace(local).maximum(local[..., 2:], NEAREST_DEPTH)
    return (ideal + _distortion(cameras, ideal)) * cameras.focal[:, None] + cameras.centre[:, None]


def rays(cameras: Cameras, pixels: Float[np.ndarray, "... C N 2"]) -> Float[np.ndarray, "... C N 3"]:
    """Unit world directions from each camera through its pixels."""
    distorted = (pixels - cameras.centre[:, None]) / cameras.focal[:, None]
    ideal = distorted
    for _ in range(10):
        ideal = distorted - _distortion(cameras, ideal)
    local = np.concatenate([ideal, np.ones_like(ideal[..., :1])], axis=-1)
    return unit(rotate(transpose(cameras.rotation)[:, None], local))


def look_at(
    positions: Float[np.ndarray, "C 3"], target: np.ndarray, up: np.ndarray, focal: float, size: tuple[int, int]
) -> Cameras:
    """Distortion-free, upright cameras aimed at a target."""
    ahead = unit(target - positions)
    right = unit(np.cross(ahead, up))
    rotation = np.stack([right, np.cross(ahead, right), ahead], axis=1)
    sizes = np.tile(np.array(size, float), (len(positions), 1))
    distortion = np.zeros((len(positions), 5))
    return Cameras(rotation, -rotate(rotation, positions), np.full_like(sizes, focal), sizes / 2, distortion, sizes)


def _distortion(cameras: Cameras, ideal: Float[Array, "... C N 2"]) -> Float[Array, "... C N 2"]:
    xp = namespace(ideal)
    k1, k2, p1, p2, k3 = (cameras.distortion[:, index, None] for index in range(5))
    x, y = (xp.clip(ideal[..., axis], -WIDEST_TANGENT, WIDEST_TANGENT) for axis in range(2))
    r2 = x * x + y * y
    common = r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
    return xp.stack([x * common + p2 * r2, y * common + p1 * r2], axis=-1)

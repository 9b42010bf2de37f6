"""Pinhole cameras with OpenCV's lens models, and Fit3D's."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.arrays import Array, namespace, unit
from bodyfit.geometry.rotations import rotate, transpose

NEAREST_DEPTH = 0.05
WIDEST_TANGENT = 2.5
"""Far outside the image the distortion polynomial folds back, so it is held at its value here."""
OPENCV, FISHEYE, FIT3D = range(3)


class Cameras(NamedTuple):
    """C cameras. `rotation` and `translation` take the world to the camera: x right, y down, z ahead, in metres."""

    rotation: Float[Array, "C 3 3"]
    translation: Float[Array, "C 3"]
    focal: Float[Array, "C 2"]
    centre: Float[Array, "C 2"]
    distortion: Float[Array, "C 5"]
    """k1, k2, p1, p2, k3. For other lenses four more follow: k4, k5, k6 and the kind. A fisheye's four come first."""
    size: Float[Array, "C 2"]
    """Width and height in pixels."""

    @property
    def positions(self) -> Float[Array, "C 3"]:
        return -rotate(transpose(self.rotation), self.translation)

    def select(self, indices: list[int]) -> "Cameras":
        return Cameras(*(field[indices] for field in self))


def lens_kinds(cameras: Cameras) -> Float[Array, " C"]:
    return cameras.distortion[:, 8:].sum(1)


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
    size = np.sqrt((distorted**2).sum(-1, keepdims=True)) + 1e-9
    # A fisheye is far from a pinhole, so its steps are scaled by the slope of the tangent.
    fisheye = (lens_kinds(cameras) == FISHEYE)[:, None, None]
    slope = np.where(fisheye, np.tan(np.minimum(size, 1.4)) / np.minimum(size, 1.4), 1) if fisheye.any() else 1
    for _ in range(8 if cameras.distortion.shape[1] == 5 else 40):
        ideal = ideal + (distorted - ideal - _distortion(cameras, ideal)) * slope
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
    if cameras.distortion.shape[1] == 5:
        common = r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
        return xp.stack([x * common + p2 * r2, y * common + p1 * r2], axis=-1)
    k4, k5, k6, kind = (cameras.distortion[:, index, None] for index in range(5, 9))
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) - 1
    common = radial + xp.where(kind == FIT3D, 1, 2) * (p1 * y + p2 * x)
    radius = xp.sqrt((ideal**2).sum(-1) + 1e-12)
    angle = xp.arctan(radius)
    bent = angle * (1 + angle**2 * (k1 + angle**2 * (k2 + angle**2 * (p1 + angle**2 * p2))))
    pinhole = xp.stack([x * common + p2 * r2, y * common + p1 * r2], axis=-1)
    return xp.where(kind[..., None] == FISHEYE, ideal * (bent / radius - 1)[..., None], pinhole)

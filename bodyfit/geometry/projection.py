"""Pinhole cameras with OpenCV's lens models, and Fit3D's."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.geometry.arrays import Array, namespace, unit
from bodyfit.geometry.rotations import rotate, transpose

NEAREST_DEPTH = 0.05
"""Metres. A point that is nearer, or behind the camera, is projected as if it were at this depth."""
WIDEST_TANGENT = 2.5
"""Far outside the image the distortion polynomial folds back, so it is held at its value here."""
OPENCV, FISHEYE, FIT3D = range(3)
LENS_TANGENTS = np.tan(np.radians(np.linspace(0, 88, 133)))
"""The ideal radii at which a lens's profile is sampled."""
LEAST_LENS_SLOPE = 0.1
"""Focal lengths of image to each radian. Where a lens model gives less it is about to fold back, and is not trusted."""


class Cameras(NamedTuple):
    """C cameras. `rotation` and `translation` take the world to the camera: x right, y down, z ahead, in metres."""

    rotation: Float[Array, "C 3 3"]
    translation: Float[Array, "C 3"]
    focal: Float[Array, "C 2"]
    """Along x and y, in pixels."""
    centre: Float[Array, "C 2"]
    """The principal point, in pixels. The centre of the top left pixel is (0, 0)."""
    distortion: Float[Array, "C 5"]
    """k1, k2, p1, p2, k3. For other lenses four more follow: k4, k5, k6 and the kind. A fisheye's four come first."""
    size: Float[Array, "C 2"]
    """Width and height in pixels."""

    @property
    def positions(self) -> Float[Array, "C 3"]:
        """The cameras' optical centres in the world: −Rᵀ t."""
        return -rotate(transpose(self.rotation), self.translation)

    def select(self, indices: list[int]) -> "Cameras":
        """Some of the cameras, in this order."""
        return Cameras(*(field[indices] for field in self))


def lens_kinds(cameras: Cameras) -> Float[Array, " C"]:
    """Each camera's lens model: `OPENCV`, `FISHEYE` or `FIT3D`."""
    return cameras.distortion[:, 8:].sum(1)


def to_camera(cameras: Cameras, points: Float[Array, "... N 3"]) -> Float[Array, "... C N 3"]:
    """World points in every camera's frame: R p + t, in metres."""
    return rotate(cameras.rotation[:, None], points[..., None, :, :]) + cameras.translation[:, None]


def project(cameras: Cameras, points: Float[Array, "... N 3"]) -> Float[Array, "... C N 2"]:
    """Pixel positions of world points in every camera.

    A point (x, y, z) in the camera's frame has the ideal image u = (x, y) / z. Its pixel is f (u + d(u)) + c, with the
    lens's distortion d, the focal lengths f and the principal point c.
    """
    local = to_camera(cameras, points)
    ideal = local[..., :2] / namespace(local).maximum(local[..., 2:], NEAREST_DEPTH)
    return (ideal + _distortion(cameras.distortion, ideal)) * cameras.focal[:, None] + cameras.centre[:, None]


def rays(cameras: Cameras, pixels: Float[np.ndarray, "... C N 2"]) -> Float[np.ndarray, "... C N 3"]:
    """Unit world directions from each camera through its pixels: the inverse of `project`.

    A pixel that is not `within_lens` has no ray. It gets that of the nearest pixel that has one.
    """
    ideal = (pixels - cameras.centre[:, None]) / cameras.focal[:, None]
    if cameras.distortion.any():
        ideal = _undistort(cameras, ideal.astype(float)).astype(ideal.dtype)
    local = np.concatenate([ideal, np.ones_like(ideal[..., :1])], axis=-1)
    return unit(rotate(transpose(cameras.rotation)[:, None], local))


def within_lens(cameras: Cameras, pixels: Float[np.ndarray, "... C N 2"]) -> Bool[np.ndarray, "... C N"]:
    """Whether the lens model sends a ray to each pixel.

    A polynomial that was fitted to the middle of an image may fold back before it reaches the corners.
    """
    reach = np.array([profile[-1].min() for profile in _lens_profiles(cameras)])
    return np.linalg.norm((pixels - cameras.centre[:, None]) / cameras.focal[:, None], axis=-1) <= reach[:, None]


def _lens_profiles(cameras: Cameras) -> list[Float[np.ndarray, "samples 8"]]:
    return [_lens_profile(tuple(coefficients)) for coefficients in cameras.distortion.tolist()]


@lru_cache(maxsize=256)
def _lens_profile(coefficients: tuple[float, ...]) -> Float[np.ndarray, "samples 8"]:
    """A lens's distorted radius at the `LENS_TANGENTS` in eight directions, for as long as all of them rise."""
    angles = np.arange(8) * np.pi / 4
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    ideal = LENS_TANGENTS[:, None, None] * directions
    radii = ((ideal + _distortion(np.array([coefficients]), ideal)) * directions).sum(-1)
    rises = np.diff(radii, axis=0).min(1) > LEAST_LENS_SLOPE * np.arctan(LENS_TANGENTS[1])
    return radii[: 1 + rises.cumprod().sum()]


def _undistort(cameras: Cameras, distorted: Float[np.ndarray, "... C N 2"]) -> Float[np.ndarray, "... C N 2"]:
    """Solve u + d(u) = v by Newton's method. It starts from the lens's mean profile, so on the near side of a fold."""
    radii = np.sqrt(distorted[..., :1] ** 2 + distorted[..., 1:] ** 2 + 1e-24)
    directions = distorted / radii
    ideal_radii = np.empty_like(radii)
    for camera, profile in enumerate(_lens_profiles(cameras)):
        own = np.s_[..., camera, :, :]
        radii[own] = np.minimum(radii[own], profile[-1].min())
        ideal_radii[own] = np.interp(radii[own], profile.mean(1), LENS_TANGENTS[: len(profile)])
    targets = directions * radii
    ideal = directions * ideal_radii
    for step in range(15):
        shift = _distortion(cameras.distortion, ideal)
        miss = targets - ideal - shift
        if not (np.abs(miss) > 1e-7).any():
            break
        if step % 3 == 0:  # The Jacobian changes little, and costs twice what a step does.
            by_x, by_y = (
                axis + (_distortion(cameras.distortion, ideal + 1e-7 * axis) - shift) / 1e-7 for axis in np.eye(2)
            )
            determinant = _determinant(by_x, by_y)
        ideal[..., 0] += _determinant(miss, by_y) / determinant
        ideal[..., 1] += _determinant(by_x, miss) / determinant
    return ideal


def _determinant(a: Float[np.ndarray, "... 2"], b: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "..."]:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def look_at(
    positions: Float[np.ndarray, "C 3"], target: np.ndarray, up: np.ndarray, focal: float, size: tuple[int, int]
) -> Cameras:
    """Upright cameras without distortion, aimed at a target.

    Args:
        positions: Of the cameras, in metres.
        target: The point at the middle of each image.
        up: The world's vertical.
        focal: In pixels.
        size: The images' width and height.
    """
    ahead = unit(target - positions)
    right = unit(np.cross(ahead, up))
    rotation = np.stack([right, np.cross(ahead, right), ahead], axis=1)
    sizes = np.tile(np.array(size, float), (len(positions), 1))
    distortion = np.zeros((len(positions), 5))
    return Cameras(rotation, -rotate(rotation, positions), np.full_like(sizes, focal), sizes / 2, distortion, sizes)


def _distortion(lenses: Float[Array, "C 5"], ideal: Float[Array, "... C N 2"]) -> Float[Array, "... C N 2"]:
    """What the lens adds to an ideal image point: Brown-Conrady's terms, or the equidistant fisheye's.

    Fit3D's model lacks the factor 2 in the tangential term. A fisheye keeps its k3 and k4 in the places of p1 and p2.
    """
    xp = namespace(ideal)

    def coefficients(start: int, stop: int) -> list[Float[Array, "C 1"]]:
        return [lenses[:, index, None] for index in range(start, stop)]

    k1, k2, p1, p2, k3 = coefficients(0, 5)
    x = xp.clip(ideal[..., 0], -WIDEST_TANGENT, WIDEST_TANGENT)
    y = xp.clip(ideal[..., 1], -WIDEST_TANGENT, WIDEST_TANGENT)
    r2 = x * x + y * y
    if lenses.shape[1] == 5:
        common = r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
        return xp.stack([x * common + p2 * r2, y * common + p1 * r2], axis=-1)
    k4, k5, k6, kind = coefficients(5, 9)
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) - 1
    common = radial + xp.where(kind == FIT3D, 1, 2) * (p1 * y + p2 * x)
    radius = xp.sqrt((ideal**2).sum(-1) + 1e-12)
    angle = xp.arctan(radius)
    fisheye_radius = angle * (1 + angle**2 * (k1 + angle**2 * (k2 + angle**2 * (p1 + angle**2 * p2))))
    pinhole = xp.stack([x * common + p2 * r2, y * common + p1 * r2], axis=-1)
    return xp.where(kind[..., None] == FISHEYE, ideal * (fisheye_radius / radius - 1)[..., None], pinhole)

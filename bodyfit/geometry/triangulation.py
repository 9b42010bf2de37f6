"""3D points from their pixels in several cameras."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.projection import Cameras, rays

OUTLIER_DISTANCE = 0.04
"""A ray that misses the point by this many metres counts half."""


def triangulate(
    cameras: Cameras, pixels: Float[np.ndarray, "... C N 2"], weights: Float[np.ndarray, "... C N"]
) -> Float[np.ndarray, "... N 3"]:
    """Robust triangulation of points from their pixels. See `intersect_rays`.

    Args:
        cameras: C cameras.
        pixels: Of each point in each camera.
        weights: The detections' confidences. Where one is zero, its pixel may be anything.

    Returns:
        The points in metres. NaN where fewer than two cameras see one.
    """
    directions = rays(cameras, np.where(weights[..., None] > 0, pixels, cameras.centre[:, None]))
    return intersect_rays(cameras, directions, weights)


def intersect_rays(
    cameras: Cameras, directions: Float[np.ndarray, "... C N 3"], weights: Float[np.ndarray, "... C N"]
) -> Float[np.ndarray, "... N 3"]:
    """The point nearest to its rays, discounting those that miss. NaN where it has fewer than two.

    The squared distance from p to a ray with origin o and unit direction d is ‖(I − d dᵀ)(p − o)‖². The weighted sum
    of those is minimised four times, each with Cauchy weights from the last (iteratively reweighted least squares).
    """
    projectors = np.eye(3) - directions[..., :, None] * directions[..., None, :]
    origins = cameras.positions[:, None]
    robust_weights = weights
    for _ in range(4):
        weighted = robust_weights[..., None, None] * projectors
        normal_matrix = weighted.sum(-4) + 1e-9 * np.eye(3)
        right_side = (weighted @ origins[..., None]).sum(-4)
        points = np.linalg.solve(normal_matrix, right_side)[..., 0]
        miss = np.cross(points[..., None, :, :] - origins, directions)
        robust_weights = weights / (1 + dot(miss, miss) / OUTLIER_DISTANCE**2)
    return np.where(((weights > 0).sum(-2) >= 2)[..., None], points, np.nan)


def ray_distances(
    cameras: Cameras, directions: Float[np.ndarray, "... C N 3"], points: Float[np.ndarray, "... C N 3"]
) -> Float[np.ndarray, "... C N"]:
    """Metres from each point to its camera's ray. Behind the camera, that is to the camera itself."""
    offsets = points - cameras.positions[:, None]
    return np.sqrt(np.maximum(dot(offsets, offsets) - np.maximum(dot(offsets, directions), 0) ** 2, 0))


def ray_gaps(
    cameras: Cameras,
    directions: Float[np.ndarray, "... C N 3"],
    camera: int,
    camera_rays: Float[np.ndarray, "... N 3"] | None = None,
) -> Float[np.ndarray, "... C N"]:
    """How far one camera's rays pass from each camera's rays to the same points, in metres.

    Two lines with origins o and directions d are |(o₂ − o₁) · n| apart, where n is the unit vector along d₁ × d₂.

    Args:
        cameras: C cameras.
        directions: Unit rays from each.
        camera: The index of the one to compare with.
        camera_rays: Other rays from that camera, to use in place of its `directions`.
    """
    camera_rays = directions[..., camera, :, :] if camera_rays is None else camera_rays
    common_normals = unit(np.cross(camera_rays[..., None, :, :], directions))
    return np.abs(dot(common_normals, (cameras.positions - cameras.positions[camera])[:, None]))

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
    """The point nearest to its rays, discounting those that miss. NaN where fewer than two cameras see it."""
    directions = rays(cameras, np.where(weights[..., None] > 0, pixels, cameras.centre[:, None]))
    return meeting_points(cameras, directions, weights)


def meeting_points(
    cameras: Cameras, directions: Float[np.ndarray, "... C N 3"], weights: Float[np.ndarray, "... C N"]
) -> Float[np.ndarray, "... N 3"]:
    """The same from the rays themselves."""
    across = np.eye(3) - directions[..., :, None] * directions[..., None, :]
    origins = cameras.positions[:, None]
    trust = weights
    for _ in range(4):
        weighted = trust[..., None, None] * across
        normal = weighted.sum(-4) + 1e-9 * np.eye(3)
        right = (weighted @ origins[..., None]).sum(-4)
        points = np.linalg.solve(normal, right)[..., 0]
        miss = np.cross(points[..., None, :, :] - origins, directions)
        trust = weights / (1 + dot(miss, miss) / OUTLIER_DISTANCE**2)
    return np.where(((weights > 0).sum(-2) >= 2)[..., None], points, np.nan)


def ray_distances(
    cameras: Cameras, directions: Float[np.ndarray, "... C N 3"], points: Float[np.ndarray, "... C N 3"]
) -> Float[np.ndarray, "... C N"]:
    """From each point to its camera's ray."""
    away = points - cameras.positions[:, None]
    return np.sqrt(np.maximum(dot(away, away) - np.maximum(dot(away, directions), 0) ** 2, 0))


def ray_gaps(
    cameras: Cameras,
    directions: Float[np.ndarray, "... C N 3"],
    camera: int,
    own: Float[np.ndarray, "... N 3"] | None = None,
) -> Float[np.ndarray, "... C N"]:
    """How far one camera's rays, or others from there, pass from each camera's rays to the same points."""
    own = directions[..., camera, :, :] if own is None else own
    across = unit(np.cross(own[..., None, :, :], directions))
    return np.abs(dot(across, (cameras.positions - cameras.positions[camera])[:, None]))

"""Rigid alignment of corresponding points."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.rotations import rotate, transpose


def align(
    source: Float[np.ndarray, "... N 3"], target: Float[np.ndarray, "... N 3"], weights: Float[np.ndarray, "... N"]
) -> tuple[Float[np.ndarray, "... 3 3"], Float[np.ndarray, "... 3"]]:
    """The rotation and translation that take `source` closest to `target`. Never a reflection."""
    share = (weights / weights.sum(-1, keepdims=True))[..., None]
    source_centre = (share * source).sum(-2)
    target_centre = (share * target).sum(-2)
    covariance = transpose(share * (target - target_centre[..., None, :])) @ (source - source_centre[..., None, :])
    rotation = best_rotation(covariance)
    return rotation, target_centre - rotate(rotation, source_centre)


def best_rotation(covariance: Float[np.ndarray, "... 3 3"]) -> Float[np.ndarray, "... 3 3"]:
    """From Σ target sourceᵀ, of centred points."""
    left, _, right = np.linalg.svd(covariance)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right

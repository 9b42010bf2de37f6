"""Rigid alignment of corresponding points."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.rotations import rotate, transpose


def align(
    source: Float[np.ndarray, "... N 3"], target: Float[np.ndarray, "... N 3"], weights: Float[np.ndarray, "... N"]
) -> tuple[Float[np.ndarray, "... 3 3"], Float[np.ndarray, "... 3"]]:
    """Weighted rigid alignment (Kabsch): the R and t that minimise Σ wᵢ ‖R sourceᵢ + t − targetᵢ‖².

    Args:
        source: The points to move.
        target: Where they should go. They must be finite, even where the weight is zero.
        weights: Of each pair, on any scale.

    Returns:
        The rotation R, which is never a reflection, and the translation t.
    """
    unit_weights = (weights / weights.sum(-1, keepdims=True))[..., None]
    source_centre = (unit_weights * source).sum(-2)
    target_centre = (unit_weights * target).sum(-2)
    covariance = transpose(unit_weights * (target - target_centre[..., None, :])) @ (
        source - source_centre[..., None, :]
    )
    rotation = best_rotation(covariance)
    return rotation, target_centre - rotate(rotation, source_centre)


def best_rotation(covariance: Float[np.ndarray, "... 3 3"]) -> Float[np.ndarray, "... 3 3"]:
    """The rotation that maximises tr(Rᵀ C), for the cross-covariance C = Σ target sourceᵀ of centred points.

    With C = U S Vᵀ it is U diag(1, 1, det U Vᵀ) Vᵀ.
    """
    left, _, right = np.linalg.svd(covariance)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right

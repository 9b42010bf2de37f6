"""Penalised least squares along time, as banded linear systems."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import solveh_banded

STIFFEST = 1e11
"""Beyond this ratio of a penalty to a weight, float64 can't solve the system."""


def roughness(weights: Float[np.ndarray, "N T-order"], order: int, count: int) -> Float[np.ndarray, "4 N T"]:
    """The lower bands of the matrix that sums weighted squared differences, of order 1 to 3, in `count` frames."""
    stencil = np.diff(np.eye(order + 1), order)[:, 0]
    bands = np.zeros((4, len(weights), count))
    for first, left in enumerate(stencil):
        for band, right in enumerate(stencil[first:]):
            bands[band, :, first : first + weights.shape[1]] += left * right * weights
    return bands


def smooth_tracks(
    tracks: Float[np.ndarray, "D N T"], weights: Float[np.ndarray, "M T"], bands: Float[np.ndarray, "4 M T"]
) -> Float[np.ndarray, "D N T"]:
    """The x that minimises Σ weights · (x − tracks)² + xᵀ B x, for N tracks of D coordinates.

    B has these `bands`. M is N, or 1 if all the tracks share their weights.
    """
    weights = np.maximum(weights, bands[0] / STIFFEST)
    matrix = bands.reshape(len(bands), -1).copy()
    matrix[0] += weights.ravel()
    sides = (weights * tracks).reshape(-1, weights.size).T
    solved = solveh_banded(matrix, sides, overwrite_ab=True, overwrite_b=True, lower=True, check_finite=False)
    return solved.T.reshape(tracks.shape)

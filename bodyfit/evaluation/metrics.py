"""The benchmark's errors, frame by frame, in the units of their inputs."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.procrustes import best_rotation


def distance(predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, " T"]:
    """The mean Euclidean distance over each frame's points."""
    apart = predicted.mT - true.mT
    return np.sqrt(np.einsum("tin,tin->tn", apart, apart)).mean(1)


def procrustes(
    predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]
) -> tuple[np.ndarray, np.ndarray]:
    """Align the prediction to the truth in each frame, by the best rotation, translation and scale. It never mirrors.

    Returns:
        The mean distance that is left (T), and the rotation (T, 3, 3).
    """
    source = predicted.mT - predicted.mT.mean(2, keepdims=True)
    target = true.mT - true.mT.mean(2, keepdims=True)
    covariance = target @ source.mT
    turn = best_rotation(covariance)
    scale = (turn * covariance).sum((1, 2)) / np.maximum(np.einsum("tin,tin->t", source, source), 1e-20)
    return distance((scale[:, None, None] * turn @ source).mT, target.mT), turn


def angle(predicted: Float[np.ndarray, "T J 3 3"], true: Float[np.ndarray, "T J 3 3"]) -> Float[np.ndarray, " T"]:
    """The mean geodesic angle between the rotations, in degrees: 2 arcsin(‖R − R′‖ / √8)."""
    chord = np.linalg.norm(predicted - true, axis=(-2, -1))
    return np.degrees(2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1))).mean(1)


def velocity(predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, " T-1"]:
    """The mean distance between the points' first differences, in units per frame."""
    return distance(np.diff(predicted, axis=0), np.diff(true, axis=0))


def acceleration(predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, " T-2"]:
    """The mean distance between the points' second differences, in units per frame squared."""
    return distance(np.diff(predicted, 2, axis=0), np.diff(true, 2, axis=0))


def overlap(first: Float[np.ndarray, "... 4"], second: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "..."]:
    """Intersection over union, of boxes given by their corners."""
    shared = (np.minimum(first, second)[..., 2:] - np.maximum(first, second)[..., :2]).clip(0).prod(-1)
    both = (first[..., 2:] - first[..., :2]).prod(-1) + (second[..., 2:] - second[..., :2]).prod(-1)
    return shared / np.maximum(both - shared, 1e-9)

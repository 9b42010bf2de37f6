"""The benchmark's errors, frame by frame, in the units of their inputs."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.procrustes import best_rotation


def distance(predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, " T"]:
    apart = predicted.mT - true.mT
    return np.sqrt(np.einsum("tin,tin->tn", apart, apart)).mean(1)


def procrustes(
    predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]
) -> tuple[np.ndarray, np.ndarray]:
    """The distance that is left after the best turn, shift and scale, and that turn. It never mirrors."""
    source, target = (own.mT - own.mT.mean(2, keepdims=True) for own in (predicted, true))
    covariance = target @ source.mT
    turn = best_rotation(covariance)
    scale = (turn * covariance).sum((1, 2)) / np.maximum(np.einsum("tin,tin->t", source, source), 1e-20)
    return distance((scale[:, None, None] * turn @ source).mT, target.mT), turn


def angle(predicted: Float[np.ndarray, "T J 3 3"], true: Float[np.ndarray, "T J 3 3"]) -> Float[np.ndarray, " T"]:
    """Geodesic, in degrees."""
    chord = np.linalg.norm(predicted - true, axis=(-2, -1))
    return np.degrees(2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1))).mean(1)


def acceleration(predicted: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, " T-2"]:
    """Per frame squared."""
    return distance(np.diff(predicted, 2, axis=0), np.diff(true, 2, axis=0))


def overlap(first: Float[np.ndarray, "... 4"], second: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "..."]:
    """Intersection over union, of boxes given by their corners."""
    shared = (np.minimum(first, second)[..., 2:] - np.maximum(first, second)[..., :2]).clip(0).prod(-1)
    both = (first[..., 2:] - first[..., :2]).prod(-1) + (second[..., 2:] - second[..., :2]).prod(-1)
    return shared / np.maximum(both - shared, 1e-9)

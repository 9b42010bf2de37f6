"""Small helpers on arrays. The first let one function serve NumPy on the host and JAX inside the solver."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Array = Any
"""A NumPy or a JAX array. A function that takes one returns the same kind."""


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else `numpy`."""
    modules = (array.__array_namespace__() for array in arrays)
    return next((module for module in modules if module is not np), np)


def unit(vectors: Array) -> Array:
    """Vectors along the last axis, scaled to length one. Zero stays zero."""
    return vectors / namespace(vectors).sqrt(dot(vectors, vectors) + 1e-24)[..., None]


def dot(a: Array, b: Array) -> Array:
    """The dot product of 3-vectors, spelt out because XLA fuses sums of slices but not reductions."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def known_median(values: np.ndarray, axis: int) -> np.ndarray:
    """The median of the values that are not NaN, or NaN if there are none. `np.nanmedian` is slow on a short axis."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    ranked = np.sort(values, axis)
    count = np.isfinite(values).sum(axis, keepdims=True)
    upper = np.take_along_axis(ranked, count // 2, axis)
    lower = np.take_along_axis(ranked, np.maximum(count - 1, 0) // 2, axis)
    return (upper + lower).squeeze(axis) / 2


def summarise_finite(summary: Callable[[np.ndarray], np.floating], values: np.ndarray) -> float | None:
    """A statistic, such as `np.mean`, of the finite values. None if there are none."""
    known = values[np.isfinite(values)]
    return float(summary(known)) if known.size else None


def as_float32(values: Array) -> np.ndarray:
    return np.asarray(values, np.float32)

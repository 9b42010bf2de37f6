"""Virtual points that are known by their geometry, whatever their names.

Software builds them from other points, so they keep a relation in every frame more exactly than markers on skin can.
"""

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.capture.take import Markers

EXACTNESS = 2e-3
"""The largest error of a construction, as a share of its size. It allows for a file's rounding."""
TESTED_FRAMES = 12
MOST_POINTS = 256
"""The search takes the cube of the number of points."""


def constructed_labels(markers: Markers) -> set[str]:
    """The points that are a bone's axes, midway between two others, or another's projection onto the floor."""
    counts = markers.seen.sum(1)
    if not counts.any() or len(markers.labels) > MOST_POINTS:
        return set()
    full = np.flatnonzero(counts >= 0.9 * counts.max())
    spaced = full[np.unique(np.linspace(0, len(full) - 1, TESTED_FRAMES).astype(int))]
    frames = markers.positions[np.r_[counts.argmax(), spaced]].astype(float)
    distances = np.linalg.norm(frames[:, :, None] - frames[:, None], axis=-1)
    columns = _bone_axes(distances) | _midpoints(frames, distances) | _projections(frames)
    return {markers.labels[column] for column in columns}


def _bone_axes(distances: Float[np.ndarray, "T K K"]) -> set[int]:
    """An origin and three points equally far from it at right angles, and so √2 times as far from each other."""
    columns = set()
    for origin, arms in enumerate(distances[0]):
        is_square = _agree(arms[:, None], arms) & _agree(distances[0], np.sqrt(2) * arms)
        for first, second in np.argwhere(np.triu(is_square)).tolist():
            for third in np.flatnonzero(is_square[first] & is_square[second]).tolist():
                tips = [first, second, third]
                edges = distances[:, tips, np.roll(tips, 1)]
                if _holds(edges, np.sqrt(2) * distances[:, origin, tips]):
                    columns |= {origin, *tips}
    return columns


def _midpoints(frames: Float[np.ndarray, "T K 3"], distances: Float[np.ndarray, "T K K"]) -> set[int]:
    columns = set()
    for middle, arms in enumerate(distances[0]):
        is_halved = _agree(arms[:, None], arms) & _agree(distances[0], 2 * arms)
        for first, second in np.argwhere(np.triu(is_halved)).tolist():
            misses = np.linalg.norm(frames[:, [first, second]].mean(1) - frames[:, middle], axis=-1)
            if _holds(distances[:, first, middle] + misses, distances[:, first, middle]):
                columns.add(middle)
    return columns


def _projections(frames: Float[np.ndarray, "T K 3"]) -> set[int]:
    """Points with one coordinate of exactly zero, and the other two of another point."""
    columns = set()
    is_missing = np.isnan(frames)
    for column, axis in np.argwhere(((frames == 0) | is_missing).all(0) & ~is_missing[0]).tolist():
        level = np.delete(frames, axis, axis=2)
        is_above = ((level == level[:, [column]]).all(-1) | is_missing[:, [column], 0]).all(0)
        if is_above.sum() > 1:
            columns.add(column)
    return columns


def _agree(lengths: np.ndarray, others: np.ndarray) -> Bool[np.ndarray, "..."]:
    return np.asarray(np.abs(lengths - others) < EXACTNESS * others)


def _holds(lengths: np.ndarray, others: np.ndarray) -> bool:
    """Whether they agree in all the frames that have both."""
    return bool((_agree(lengths, others) | np.isnan(lengths + others)).all())

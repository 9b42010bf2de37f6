"""The usual way to fill a gap with no body: the marker is carried by a few others as if they were one rigid piece."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import rotate


def rigid_fill(
    positions: Float[np.ndarray, "T K 3"], marker: int, first: int, last: int, donor_count: int
) -> Float[np.ndarray, "last-first 3"]:
    """A marker's path through one gap. The fills from the gap's two ends are cross-faded.

    Args:
        positions: All the markers, NaN where they are missing.
        marker: The column to fill.
        first: The gap's first frame.
        last: The frame after its last.
        donor_count: How many markers carry it. They are seen throughout, and keep their distance from it best.

    Returns:
        Its positions, or NaN if it is seen at neither end or there are too few donors.
    """
    seen = np.isfinite(positions[..., 0])
    fill = np.full((last - first, 3), np.nan)
    ends = [frame for frame in (first - 1, last) if 0 <= frame < len(seen) and seen[frame, marker]]
    candidates = np.flatnonzero(seen[np.r_[first:last, np.array(ends, int)]].all(0))
    if not ends or len(candidates) < donor_count:
        return fill
    spreads = np.nanstd(np.linalg.norm(positions[:, candidates] - positions[:, [marker]], axis=-1), axis=0)
    donors = positions[:, candidates[np.argsort(spreads)[:donor_count]]]
    fills = []
    for end in ends:
        turns, shifts = align(donors[[end]], donors[first:last], np.ones((1, donor_count)))
        fills.append(rotate(turns, positions[end, marker]) + shifts)
    return fills[0] + np.linspace(0, 1, len(fill) + 2)[1:-1, None] * (fills[-1] - fills[0])


def fill_gaps_rigidly(positions: Float[np.ndarray, "T K 3"], donor_count: int) -> Float[np.ndarray, "T K 3"]:
    """A copy of the markers with `rigid_fill` in every gap."""
    filled = positions.copy()
    markers, edges = np.nonzero(np.diff(np.isnan(positions[..., 0]).T, prepend=False, append=False))
    for marker, first, last in zip(markers[::2], edges[::2], edges[1::2], strict=True):
        filled[first:last, marker] = rigid_fill(positions, marker, first, last, donor_count)
    return filled

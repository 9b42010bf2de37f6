"""The usual way to fill a gap with no body: the marker is carried by a few others as if they were one rigid piece."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import rotate


def rigidly_filled(
    positions: Float[np.ndarray, "T K 3"], marker: int, first: int, last: int, donor_count: int
) -> Float[np.ndarray, "last-first 3"]:
    """The donors are seen throughout and keep their distance from it best. The fills from both ends are cross-faded.

    NaN if the marker is never seen, or there are too few donors.
    """
    seen = np.isfinite(positions[..., 0])
    fill = np.full((last - first, 3), np.nan)
    ends = [frame for frame in (first - 1, last) if 0 <= frame < len(seen) and seen[frame, marker]]
    able = np.flatnonzero(seen[np.r_[first:last, np.array(ends, int)]].all(0))
    if not ends or len(able) < donor_count:
        return fill
    spreads = np.nanstd(np.linalg.norm(positions[:, able] - positions[:, [marker]], axis=-1), axis=0)
    donors = positions[:, able[np.argsort(spreads)[:donor_count]]]
    fills = []
    for end in ends:
        turns, shifts = align(donors[[end]], donors[first:last], np.ones((1, donor_count)))
        fills.append(rotate(turns, positions[end, marker]) + shifts)
    return fills[0] + np.linspace(0, 1, len(fill) + 2)[1:-1, None] * (fills[-1] - fills[0])

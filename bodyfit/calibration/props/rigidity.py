"""Which points keep their distances throughout, as those on one solid object do."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from bodyfit.geometry.arrays import dot, known_median

SAMPLED_FRAMES = 150
FEWEST_FRAMES = 5
"""In which two points must be seen together."""
MOST_FRAMES = 0.9
"""The share of the frames in which a distance must hold. The others may have labels that are wrong."""
TOLERANCES = (0.002, 0.015)
"""Metres: the least and the most by which a distance on a solid object may vary. Between them, the noise decides."""
FLEX = 0.01
"""The share of its length by which it may vary too, as a shaft bends and the capture volume is a little warped."""

type Tracks = Float[np.ndarray, "T K 3"]


class Ties(NamedTuple):
    """Distances from each of some points to each of some others, in metres. NaN if two are not seen together."""

    lengths: Float[np.ndarray, "K N"]
    """Medians."""
    deviations: Float[np.ndarray, "T K N"]
    """From those, in each frame."""

    @staticmethod
    def between(first: Tracks, second: Tracks) -> "Ties":
        spokes = first[:, :, None] - second[:, None]
        apart = np.sqrt(dot(spokes, spokes))
        are_seen_together = np.isfinite(apart).sum(0) >= min(FEWEST_FRAMES, len(apart))
        lengths = np.where(are_seen_together, known_median(apart, axis=0), np.nan)
        return Ties(lengths, np.abs(apart - lengths))

    def slack(self, share: float) -> Float[np.ndarray, "K N"]:
        """The deviation that each stays within in this share of its frames. Infinite where nothing is known."""
        return np.nan_to_num(known_quantile(self.deviations, share), nan=np.inf, posinf=np.inf)


class RigidGroup(NamedTuple):
    """Two or more points that keep their distances."""

    columns: Int[np.ndarray, " M"]
    tolerance: float
    """Metres by which those may vary."""
    slack: float
    """Metres by which the least steady of them does."""


def rigid_groups(tracks: Tracks, least_tolerance: float = 0) -> list[RigidGroup]:
    """Cluster some points so that every distance within a cluster holds. The largest cluster comes first.

    Args:
        tracks: In metres, with NaN in gaps. The work grows with the frames, so give a `sample_of` a long take's.
        least_tolerance: Metres by which any distance may vary, whatever the noise.
    """
    if tracks.shape[1] < 2:
        return []
    ties = Ties.between(tracks, tracks)
    slack = ties.slack(MOST_FRAMES)
    np.fill_diagonal(slack, np.inf)
    noise = np.quantile(slack.min(1), 0.5, method="lower")
    np.fill_diagonal(slack, 0)
    tolerances = max(np.clip(3 * noise, *TOLERANCES), least_tolerance) + FLEX * np.nan_to_num(ties.lengths)
    strains = squareform(np.minimum(slack / tolerances, 2), checks=False)
    numbers = fcluster(linkage(strains, "complete"), 1, "distance")
    clusters = sorted((np.flatnonzero(numbers == number) for number in np.unique(numbers)), key=len, reverse=True)
    return [
        RigidGroup(own, float(tolerances[np.ix_(own, own)].max()), float(slack[np.ix_(own, own)].max()))
        for own in clusters
        if len(own) > 1
    ]


def sample_of(tracks: Tracks) -> Int[np.ndarray, " N"]:
    """About `SAMPLED_FRAMES` frames, spread over those in which two of the points are seen."""
    frames = np.flatnonzero(np.isfinite(tracks[..., 0]).sum(1) > 1)
    return frames[:: 1 + len(frames) // SAMPLED_FRAMES]


def known_quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the first axis, of the values that are not NaN, or NaN if there are none."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    ranks = (share * np.isfinite(values).sum(0, keepdims=True)).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), ranks, 0)[0]

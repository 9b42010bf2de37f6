"""Labels that have jumped to another person's marker, as they do when people touch.

Each marker keeps nearly the same distances from some others on its person. A point that breaks those of its own label
and keeps those of someone else's, which is missing or astray too, is given to that one.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.take import TakeData
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.geometry.arrays import known_median

NEIGHBOURS = 10
SAMPLED_FRAMES = 200
ROUNDS = 3
LEAST_SPREAD = 0.004
FAR_OUT = 6.0
"""Metres by which any distance varies, and the spreads at which one counts as half broken."""
ASTRAY = 0.35
AT_HOME = 0.45
CLEAR_GAIN = 0.25
"""Shares of a marker's distances that are broken."""


class _Ties(NamedTuple):
    """For each marker of everyone, to the steadiest on the same person."""

    neighbours: Int[np.ndarray, "K N"]
    lengths: Float[np.ndarray, "K N"]
    spreads: Float[np.ndarray, "K N"]

    def broken(self, positions: np.ndarray, marker: int, points: Float[np.ndarray, "T ... 3"]) -> np.ndarray:
        """If the marker were at these points. NaN where too little is known."""
        around = positions[:, self.neighbours[marker]].reshape(len(points), *[1] * (points.ndim - 2), -1, 3)
        off = (np.linalg.norm(points[..., None, :] - around, axis=-1) - self.lengths[marker]) / self.spreads[marker]
        known = np.isfinite(off).sum(-1)
        return np.nansum(1 - 1 / (1 + (off / FAR_OUT) ** 2), -1) / np.where(known > 3, known, np.nan)


def return_jumped_labels(
    takes: Mapping[str, TakeData], fixed: Bool[np.ndarray, "T K"]
) -> tuple[dict[str, TakeData], list[Edit]]:
    """The takes are by prefix, and `fixed` is over all their markers in that order."""
    counts = [len(take.markers.labels) for take in takes.values()]
    if np.count_nonzero(counts) < 2:
        return dict(takes), []
    labels = [f"{prefix}:{label}".removeprefix(":") for prefix, take in takes.items() for label in take.markers.labels]
    positions = np.concatenate([take.markers.positions for take in takes.values()], axis=1)
    owners = np.repeat(np.arange(len(takes)), counts)
    edits = list[Edit]()
    ties = _ties(positions, owners)
    for _ in range(ROUNDS):  # Of a whole hand that jumps, some markers show only once the others are back.
        found = len(edits)
        broken = np.stack([ties.broken(positions, k, positions[:, k]) for k in range(len(labels))], axis=1)
        for marker in np.argsort(-np.nan_to_num(broken).max(0)).tolist():
            for first, last in runs_of((broken[:, marker] > ASTRAY) & ~fixed[:, marker]):
                swap = _swap(positions, ties, owners, marker, first, last, fixed)
                if swap:
                    other, span = swap
                    positions[span, [marker, other]] = positions[span, [other, marker]]
                    pair = labels[marker], labels[other]
                    edits.append(Edit("swap", pair, span.start, span.stop).because(Cause.OTHER_PERSON))
        if len(edits) == found:
            break
    parts = zip(takes.items(), np.split(positions, np.cumsum(counts)[:-1], axis=1), strict=True)
    return {prefix: take.with_positions(own) for (prefix, take), own in parts}, edits


def _ties(positions: Float[np.ndarray, "T K 3"], owners: Int[np.ndarray, " K"]) -> _Ties:
    sample = positions[:: 1 + len(positions) // SAMPLED_FRAMES]
    apart = np.linalg.norm(sample[:, :, None] - sample[:, None], axis=-1)
    lengths = known_median(apart, axis=0)
    spreads = LEAST_SPREAD + 1.5 * known_median(np.abs(apart - lengths), axis=0) + 0.02 * lengths
    usable = (owners[:, None] == owners) & ~np.eye(len(owners), dtype=bool) & np.isfinite(spreads)
    neighbours = np.argsort(np.where(usable, spreads, np.inf), axis=1)[:, :NEIGHBOURS]
    lengths = np.where(usable, lengths, np.nan)
    return _Ties(neighbours, *(np.take_along_axis(each, neighbours, 1) for each in (lengths, spreads)))


def _swap(
    positions: np.ndarray, ties: _Ties, owners: np.ndarray, marker: int, first: int, last: int, fixed: np.ndarray
) -> tuple[int, slice] | None:
    """The label that a run of stray samples should have, and the frames around for which that is the better one."""

    def gains(frames: slice, other: int) -> tuple[np.ndarray, np.ndarray]:
        """Also how well the marker's point suits the other label."""
        some = positions[frames]
        own, theirs = (ties.broken(some, label, some[:, [marker, other]]) for label in (marker, other))
        both = np.stack([own[:, 0] - theirs[:, 0], theirs[:, 1] - own[:, 1]])
        # A label that is in its place is not given up for a stray.
        at_home = np.isfinite(both[1]) & (both[1] < 0)
        return np.where(at_home, -1, np.fmin.reduce(both)), theirs[:, 0]

    few = slice(first, last, 1 + (last - first) // 8)
    middle = positions[(first + last) // 2]
    # A label's place is beside its neighbours.
    reach = np.abs(np.linalg.norm(middle[ties.neighbours] - middle[marker], axis=-1) - ties.lengths)
    nearby = np.flatnonzero((owners != owners[marker]) & (np.fmin.reduce(reach, axis=1) < 0.05))
    tried = {other: [known_median(each, axis=0) for each in gains(few, other)] for other in nearby.tolist()}
    tried = {other: scores for other, scores in tried.items() if scores[0] > CLEAR_GAIN and scores[1] < AT_HOME}
    if not tried:
        return None
    other = min(tried, key=lambda other: tried[other][1])
    margin = last - first + 120
    around = slice(max(first - margin, 0), last + margin)
    gain = np.where(fixed[around, [marker, other]].any(1), -1, gains(around, other)[0])
    for begin, end in runs_of(~(gain <= 0)):
        better = around.start + begin + np.flatnonzero(gain[begin:end] > 0)
        if len(better) and better[0] <= (first + last) // 2 <= better[-1]:
            return other, slice(int(better[0]), int(better[-1]) + 1)
    return None

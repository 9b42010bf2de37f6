"""Which markers keep their distances, and what an assignment of points to markers costs.

Each marker is tied to the few others whose distances from it vary least. A tie has a usual length L and a spread s.
Two points at the distance d cost

    log(1 + ((d − L) / s)²) − log(ANYWHERE / s),

the negative log of the odds that they are the tie's two markers (a Cauchy distribution) and not any two points. An
assignment costs the sum over the ties that have both ends. So a point that keeps a marker's ties is worth labelling,
a wrong label is worse than none, and no pose is needed. Every search for swapped labels uses this one cost.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.geometry.arrays import dot, known_median

TIES = 14
"""For each marker. Enough to reach past a cluster and its bone, to the bones on both sides."""
ANYWHERE = 0.25
"""Metres: the spread of the distance between two points that have nothing to do with each other."""
SKIN = 0.005
STRETCH = 0.02
"""What any distance varies by: metres, and a share of its length."""
RIGID = 1.2
WIDEST_PLATE = 0.13
"""Metres. A cluster's plate is the same on everyone."""
FEWEST_PAIRS = 4
ANOTHER_PERSON = 0.015
"""Metres of median difference on one bone: more than a sprint makes of a static trial, and than a new placing makes."""
SAMPLED_FRAMES = 120
USUAL_SHARE = 0.4
USUAL_DEVIATION = 0.52
"""A tie is measured in this share of the frames. That share of a Gaussian lies within so many standard deviations."""


@dataclass(frozen=True)
class Spacing:
    """The usual distances between K markers, and how much each varies. In metres."""

    lengths: Float[np.ndarray, "K K"]
    spreads: Float[np.ndarray, "K K"]
    """Infinite where nothing is known."""

    @staticmethod
    def of(lengths: Float[np.ndarray, "K K"], variation: Float[np.ndarray, "K K"]) -> "Spacing":
        """From each distance's usual value and its standard deviation in motion."""
        spreads = np.hypot(variation, SKIN + STRETCH * lengths)
        spreads[np.isnan(spreads) | np.eye(len(lengths), dtype=bool)] = np.inf
        return Spacing(lengths.astype(np.float32), spreads.astype(np.float32))

    @staticmethod
    def posed(sites: Float[np.ndarray, "poses K 3"]) -> "Spacing":
        """From a body in many poses."""
        apart = distances(sites)
        return Spacing.of(apart.mean(0), apart.std(0))

    @staticmethod
    def measured(positions: Float[np.ndarray, "T K 3"]) -> "Spacing":
        """From a recording, whose labels may be wrong for up to half of the time.

        A distance then has two usual lengths. So that all are of one labelling, each is measured in the frames where
        it is nearest to what it is in one typical frame.
        """
        apart = distances(positions[:: 1 + len(positions) // SAMPLED_FRAMES])
        middle = known_median(apart, axis=0)
        deviations = np.abs(apart - middle)
        outliers = ~(deviations < SKIN + 5 * known_median(deviations, axis=0))
        typical = apart[outliers.sum((1, 2)).argmin()]
        deviations = np.abs(apart - np.where(np.isnan(typical), middle, typical))
        lengths = known_median(np.where(deviations <= _usual(deviations), apart, np.nan), axis=0)
        return Spacing.of(lengths, _usual(np.abs(apart - lengths)) / USUAL_DEVIATION)

    def widened(self, doubt: Float[np.ndarray, " K"] | float) -> "Spacing":
        """For markers that may each be so many metres from where they were, along each axis."""
        doubts = np.broadcast_to(doubt, len(self.spreads)).astype(np.float32)
        return Spacing(self.lengths, np.hypot(self.spreads, np.hypot(doubts[:, None], doubts)))

    def within(self, groups: Int[np.ndarray, " K"]) -> "Spacing":
        """With no ties between markers of different groups, such as two people."""
        return Spacing(self.lengths, np.where(groups[:, None] == groups, self.spreads, np.inf))

    @property
    def rigid(self) -> Bool[np.ndarray, "K K"]:
        """Whether motion changes each distance less than the skin does anyway."""
        return self.spreads < RIGID * (SKIN + STRETCH * self.lengths)

    def difference_from(self, positions: Float[np.ndarray, "T K 3"]) -> float:
        """Metres by which a recording's long rigid distances differ from these, at the median. 0 if too few tell."""
        lengths = known_median(distances(positions[:: 1 + len(positions) // SAMPLED_FRAMES]), axis=0)
        differences = np.abs(lengths - self.lengths)[np.triu(self.rigid & (self.lengths > WIDEST_PLATE))]
        known = differences[np.isfinite(differences)]
        return float(np.median(known)) if len(known) >= FEWEST_PAIRS else 0.0

    @cached_property
    def ties(self) -> Int[np.ndarray, "K N"]:
        """The markers that each is tied to, steadiest first."""
        return np.argsort(self.spreads, axis=1, kind="stable")[:, : min(TIES, len(self.spreads) - 1)]

    @cached_property
    def _of_ties(self) -> tuple[Float[np.ndarray, "K N"], Float[np.ndarray, "K N"]]:
        """Lengths and spreads. The spread of a tie that says nothing is NaN."""
        lengths = np.take_along_axis(self.lengths, self.ties, 1)
        spreads = np.take_along_axis(self.spreads, self.ties, 1)
        return lengths, np.where(spreads < ANYWHERE, spreads, np.nan)

    def misfits(self, positions: Float[np.ndarray, "... K 3"]) -> Float[np.ndarray, "... K"]:
        """How badly each marker keeps its ties: the mean of log(1 + z²), weighted toward the steadiest.

        It is about 0.3 for a marker that is in its place, and NaN for one with under two ties to judge by.
        """
        lengths, spreads = self._of_ties
        spokes = positions[..., None, :] - positions[..., self.ties, :]
        strains = np.log1p(((np.sqrt(dot(spokes, spokes)) - lengths) / spreads) ** 2)
        is_known = np.isfinite(strains)
        weights = np.where(is_known, 1 / spreads, 0)
        total = (np.where(is_known, strains, 0) * weights).sum(-1)
        return total / np.where(is_known.sum(-1) > 1, weights.sum(-1), np.nan)

    def gains(self, points: Float[np.ndarray, "T P 3"], orders: Int[np.ndarray, "C K"]) -> Float[np.ndarray, "T C"]:
        """By how much each of C other assignments lowers each frame's cost.

        Args:
            points: The first K are the markers as they are assigned now. NaN where there is none.
            orders: Each marker's point in the other assignments.
        """
        lengths, spreads = self._of_ties
        is_moved = orders != np.arange(orders.shape[1])
        changed = np.flatnonzero((is_moved[..., None] | is_moved[:, self.ties]) & np.isfinite(spreads))
        rows, ties = np.divmod(changed, self.ties.size)
        ends = np.stack(np.broadcast_arrays(np.arange(len(self.ties))[:, None], self.ties)).reshape(2, -1)
        new_ends = orders.take(ends.take(ties, axis=1) + rows * orders.shape[1])
        coordinates = np.moveaxis(points, -1, 0).copy()

        def costs(ties: np.ndarray, ends: np.ndarray) -> np.ndarray:
            apart = np.sqrt(sum((axis.take(ends[0], axis=1) - axis.take(ends[1], axis=1)) ** 2 for axis in coordinates))
            spread = spreads.take(ties)
            cost = np.log((spread + (apart - lengths.take(ties)) ** 2 / spread) / ANYWHERE)
            return np.where(np.isnan(cost), 0, cost)

        saved = costs(np.arange(self.ties.size), ends).take(ties, axis=1) - costs(ties, new_ends)
        sums = np.pad(saved.cumsum(1, dtype=float), ((0, 0), (1, 0)))
        return np.diff(sums[:, np.searchsorted(rows, np.arange(len(orders) + 1))], axis=1)


def distances(positions: Float[np.ndarray, "... K 3"]) -> Float[np.ndarray, "... K K"]:
    """Between each two points."""
    spokes = positions[..., :, None, :] - positions[..., None, :, :]
    return np.sqrt(dot(spokes, spokes))


def _usual(deviations: Float[np.ndarray, "T K K"]) -> Float[np.ndarray, "K K"]:
    """What `USUAL_SHARE` of the known ones are within."""
    ranks = (USUAL_SHARE * np.isfinite(deviations).sum(0, keepdims=True)).astype(int)
    return np.take_along_axis(np.sort(deviations, axis=0), ranks, 0)[0]

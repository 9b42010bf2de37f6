"""Comparing two methods' errors on the same samples, with confidence intervals from a block bootstrap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

BLOCK_SECONDS = 2.0
"""Errors within such a time are alike, so it is the blocks that are resampled, within resampled takes."""
RESAMPLES = 1000
MOST_SAMPLES = 20_000
"""A median's interval is taken from a random subset of this size."""


class Paired(NamedTuple):
    """The two methods' errors on one take, and the number of the block of time that each sample is in."""

    values: Float[np.ndarray, "2 N"]
    blocks: Int[np.ndarray, " N"]

    @staticmethod
    def of(ours: np.ndarray, theirs: np.ndarray, frames: np.ndarray, fps: float) -> "Paired":
        """Pair two arrays of errors, leaving out the samples that either lacks.

        Args:
            ours: With a first axis of frames, and NaN where there is no sample.
            theirs: Of the same shape.
            frames: The frame number of each row.
            fps: The take's rate.
        """
        known = np.isfinite(ours + theirs)
        seconds = frames[np.nonzero(known)[0]] / fps
        return Paired(np.stack([ours[known], theirs[known]]), (seconds // BLOCK_SECONDS).astype(int))


class Estimate(NamedTuple):
    """A statistic and its 95% confidence interval."""

    value: float
    low: float | None
    high: float | None
    """Both are None if there is only one block."""

    def __str__(self) -> str:
        return f"{self.value:.2f}" + ("" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})")


def compare_errors(takes: Sequence[Paired], statistic: str) -> tuple[Estimate, Estimate, Estimate] | None:
    """A statistic of both methods' errors over some takes.

    Each resample draws takes with replacement, and then blocks within each drawn take. Both methods get the same
    draws, so the interval of the difference is a paired one.

    Args:
        takes: The errors of each.
        statistic: "mean", "median", or "worse": the percentage of samples on which a method has the larger error.

    Returns:
        Ours, theirs, and ours less theirs. None if there are no samples.
    """
    takes = [take for take in takes if len(take.blocks)]
    if not takes:
        return None
    values = np.hstack([take.values for take in takes]).astype(float)
    if statistic == "worse":
        values = 100.0 * (values > values[::-1])
    numbers = [np.unique(take.blocks, return_inverse=True)[1] for take in takes]
    sizes = [of_take.max() + 1 for of_take in numbers]
    starts = np.cumsum([0, *sizes[:-1]])
    blocks = np.concatenate([of_take + start for of_take, start in zip(numbers, starts, strict=True)])

    rng = np.random.default_rng(0)
    take_draws = rng.multinomial(len(takes), np.full(len(takes), 1 / len(takes)), RESAMPLES)
    block_draws = [
        rng.multinomial(draws * size, np.full(size, 1 / size)) for draws, size in zip(take_draws.T, sizes, strict=True)
    ]
    weights = np.hstack(block_draws)
    if statistic == "median":
        whole = np.median(values, axis=1)
        subset = rng.permutation(len(blocks))[:MOST_SAMPLES]
        resampled = np.array([_weighted_medians(errors[subset], blocks[subset], weights) for errors in values])
    else:
        whole = values.mean(1)
        counts = weights @ np.bincount(blocks)
        resampled = np.array([weights @ np.bincount(blocks, errors) / counts for errors in values])

    def estimate(value: float, resamples: np.ndarray) -> Estimate:
        if sum(sizes) == 1:
            return Estimate(float(value), None, None)
        return Estimate(float(value), *np.percentile(resamples, [2.5, 97.5]).tolist())

    return (
        estimate(whole[0], resampled[0]),
        estimate(whole[1], resampled[1]),
        estimate(whole[0] - whole[1], resampled[0] - resampled[1]),
    )


def _weighted_medians(
    values: np.ndarray, blocks: np.ndarray, weights: Int[np.ndarray, "resamples blocks"]
) -> list[float]:
    order = np.argsort(values)
    totals = (draws[blocks[order]].cumsum() for draws in weights)
    return [values[order[np.searchsorted(total, total[-1] / 2)]] for total in totals]

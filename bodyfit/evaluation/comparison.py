"""Two methods' errors on the same samples, with confidence intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

BLOCK_SECONDS = 2.0
"""Errors within such a time are alike, so it is the blocks that are resampled, within resampled takes."""
RESAMPLES = 1000
MOST_SAMPLES = 20_000
"""For a median's interval."""


class Paired(NamedTuple):
    """From one take."""

    values: Float[np.ndarray, "2 N"]
    blocks: Int[np.ndarray, " N"]

    @staticmethod
    def of(ours: np.ndarray, theirs: np.ndarray, frames: np.ndarray, fps: float) -> "Paired":
        """The first axis is the frame's. Samples that either method lacks are left out."""
        known = np.isfinite(ours + theirs)
        return Paired(
            np.stack([ours[known], theirs[known]]), (frames[np.nonzero(known)[0]] / fps // BLOCK_SECONDS).astype(int)
        )


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None
    """Of 95%. None if there is only one block."""

    def __str__(self) -> str:
        return f"{self.value:.2f}" + ("" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})")


def compared(takes: Sequence[Paired], statistic: str) -> tuple[Estimate, Estimate, Estimate] | None:
    """Ours, theirs, and ours less theirs. The statistic is the `mean`, the `median`, or the share that is `worse`."""
    takes = [take for take in takes if len(take.blocks)]
    if not takes:
        return None
    values = np.hstack([take.values for take in takes]).astype(float)
    values = 100.0 * (values > values[::-1]) if statistic == "worse" else values
    numbered = [np.unique(take.blocks, return_inverse=True)[1] for take in takes]
    sizes = [own.max() + 1 for own in numbered]
    rng = np.random.default_rng(0)
    blocks = np.concatenate([own + first for own, first in zip(numbered, np.cumsum([0, *sizes]), strict=False)])
    of_takes = rng.multinomial(len(takes), np.full(len(takes), 1 / len(takes)), RESAMPLES)
    weights = np.hstack(
        [rng.multinomial(times * size, np.full(size, 1 / size)) for times, size in zip(of_takes.T, sizes, strict=True)]
    )
    if statistic == "median":
        whole = np.median(values, axis=1)
        some = rng.permutation(len(blocks))[:MOST_SAMPLES]
        again = np.array([_medians(own[some], blocks[some], weights) for own in values])
    else:
        whole = values.mean(1)
        again = np.array([weights @ np.bincount(blocks, own) / (weights @ np.bincount(blocks)) for own in values])

    def estimate(value: float, resampled: np.ndarray) -> Estimate:
        return Estimate(
            float(value), *(np.percentile(resampled, [2.5, 97.5]).tolist() if sum(sizes) > 1 else (None, None))
        )

    return (
        estimate(whole[0], again[0]),
        estimate(whole[1], again[1]),
        estimate(whole[0] - whole[1], again[0] - again[1]),
    )


def _medians(values: np.ndarray, blocks: np.ndarray, weights: Int[np.ndarray, "resamples blocks"]) -> list[float]:
    order = np.argsort(values)
    totals = (own[blocks[order]].cumsum() for own in weights)
    return [values[order[np.searchsorted(total, total[-1] / 2)]] for total in totals]

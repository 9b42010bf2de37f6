"""Where a missing marker would have been, learnt from how it moves among its neighbours in the rest of the take.

Skin slides, muscles bulge and joints are not quite the model's, all in ways that are the subject's own and repeat with
the pose. The markers round a missing one show that pose. So for each gap a Gaussian process learns the marker's place,
in a frame that its neighbours carry, from their places in that frame and from the time. The prediction meets the
recording at both ends, and counts in the fit by its variance: the mesh moves on as if the marker were still there.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.spatial.distance import cdist

from bodyfit.capture.take import Markers
from bodyfit.geometry.arrays import dot
from bodyfit.geometry.rotations import frame_from

SHORT_GAP = 0.05
"""Seconds. Up to this a marker's own path says enough."""
FEWEST_NEIGHBOURS = 3
MOST_NEIGHBOURS = 12
FEWEST_EXAMPLES = 8
MOST_EXAMPLES = 80
EDGE_STEPS = np.array([0, 2, 8, 26])
"""Frames from each end of a gap that are examples too."""
LEARNING_REACH = 15.0
PREDICTIONS_PER_SECOND = 30
"""Examples lie within this many seconds of the gap. Between predictions, the place in the frame is interpolated."""
NEARNESS = 0.03
"""Neighbours are ranked by how much their distance from the marker varies, plus this share of it."""
POSE_SCALE = 4.0
DRIFT_TIME = 0.3
WOBBLE_TIME = 0.15
MIXTURES = np.array([[1, 1, 0.002, 0.002, 1e-4], [1, 1, 0.1, 0.003, 0.01], [0.1, 0.3, 1, 1e-4, 1e-5]])
"""Of kernels: linear and curved in the neighbours, smooth and rough in time, and noise. A gap takes the likeliest."""
SURE = 0.02
"""Metres. A marker that is predicted to within this can be a neighbour, though it ranks lower."""
LEAST_TRUST = 0.003


class Predicted(NamedTuple):
    positions: Float[np.ndarray, "T K 3"]
    """NaN where nothing can be said."""
    variances: Float[np.ndarray, "T K"]
    """Square metres along each axis. Zero for a recorded sample."""


def bridge_gaps(markers: Markers, fps: float, noise: float) -> Markers:
    """With the gaps predicted. A prediction that is uncertain by `noise` counts half."""
    if (markers.seen == markers.seen[:1]).all():
        return markers
    positions, variances = predict_gaps(markers.positions, fps)
    trust = (1 / (1 + variances / noise**2)).astype(np.float32)
    positions[trust < LEAST_TRUST] = np.nan
    return Markers(markers.labels, positions, trust)


def predict_gaps(recorded: Float[np.ndarray, "T K 3"], fps: float) -> Predicted:
    """The shorter gaps come first, so that those which are predicted well can serve the longer ones."""
    positions = _with_short_gaps_closed(recorded, SHORT_GAP * fps)
    seen = np.isfinite(positions[..., 0])
    known = seen.copy()
    variances = np.zeros(seen.shape, np.float32)
    gaps = _gaps(seen | ~seen.any(0))
    if not len(gaps):
        return Predicted(positions, variances)
    remoteness = _remoteness(positions)
    reach = round(LEARNING_REACH * fps)
    for marker, first, last in gaps[np.argsort(gaps[:, 2] - gaps[:, 1], kind="stable")].tolist():
        gap = slice(first, last)
        start = max(first - reach, 0)
        doubts = np.sqrt(variances[gap].mean(0))
        usable = known[max(first - 1, 0) : last + 1].all(0) & (seen[gap].mean(0) > 0.5)
        ranked = np.where(usable, remoteness[marker] + 2 * doubts, np.inf)
        neighbours = np.argsort(ranked)[: min(MOST_NEIGHBOURS, np.isfinite(ranked).sum())]
        sightings = start + np.flatnonzero(seen[start : last + reach, marker])
        neighbours, examples = _examples(known, sightings, neighbours, first)
        if len(neighbours) < FEWEST_NEIGHBOURS:
            continue
        frames = np.r_[examples, gap]
        positions[gap, marker], variance = _from_neighbours(
            positions[examples, marker], positions[frames[:, None], neighbours], ranked[neighbours], frames, fps
        )
        variance += variances[gap, neighbours] @ (ranked[neighbours[0]] / ranked[neighbours]) ** 2
        # A marker that was only seen briefly, as in a static pose, has not shown how much it can vary.
        ends = sightings[np.clip(np.searchsorted(sightings, first) - np.array([1, 0]), 0, len(sightings) - 1)]
        variance *= (1 + np.abs(np.arange(first, last) - ends[:, None]).min(0) / len(sightings)) ** 2
        variances[gap, marker] = variance
        known[gap, marker] = variance < SURE**2
    return Predicted(positions, variances)


def _gaps(known: Bool[np.ndarray, "T K"]) -> Int[np.ndarray, "N 3"]:
    """Each as its marker, its first frame and the frame after its last."""
    markers, edges = np.nonzero(np.diff(known.T, prepend=True, append=True))
    return np.column_stack([markers[::2], edges[::2], edges[1::2]])


def _with_short_gaps_closed(recorded: Float[np.ndarray, "T K 3"], longest: float) -> Float[np.ndarray, "T K 3"]:
    """By a cubic that leaves and arrives at the marker's velocities, or at its mean one where those are unknown."""
    gaps = _gaps(np.isfinite(recorded[..., 0]))
    positions = recorded.copy()
    gaps = gaps[(gaps[:, 2] - gaps[:, 1] <= longest) & (gaps[:, 1] > 1) & (gaps[:, 2] < len(recorded) - 1)]
    lengths = gaps[:, 2] - gaps[:, 1]
    marker, first, last = gaps.repeat(lengths, axis=0).T
    steps = np.arange(len(first)) - (lengths.cumsum() - lengths).repeat(lengths)
    span = (last - first + 1)[:, None]
    earlier, start, end, later = (recorded[frame, marker] for frame in (first - 2, first - 1, last, last + 1))
    share = (steps[:, None] + 1) / span
    velocity = (end - start) / span
    # The neighbouring samples fix the acceleration at each end.
    leaving = np.nan_to_num(start - earlier - velocity)
    arriving = np.nan_to_num(later - end - velocity)
    bend = span**2 / (span + 1) * share * (1 - share) * ((1 - share) * leaving - share * arriving)
    positions[first + steps, marker] = start + share * (end - start) + bend
    return positions


def _remoteness(positions: Float[np.ndarray, "T K 3"]) -> Float[np.ndarray, "K K"]:
    """Infinite for a pair that is hardly ever seen together."""
    sample = positions[:: 1 + len(positions) // 100]
    spokes = sample[:, :, None] - sample[:, None]
    distances = np.sqrt(dot(spokes, spokes))
    together = np.isfinite(distances).sum(0)
    mean = np.nansum(distances, axis=0) / together.clip(1)
    spread = np.sqrt(np.nansum((distances - mean) ** 2, axis=0) / together.clip(1))
    return np.where(together > 1, spread + NEARNESS * mean + 1e-5, np.inf)


def _examples(
    known: Bool[np.ndarray, "T K"], sightings: np.ndarray, neighbours: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """The neighbours that leave enough frames in which all are seen with the marker, and some of those frames."""
    beside = known[sightings][:, neighbours]
    # One that is often missing would cost more examples than it is worth.
    usual = beside.mean(0) > 0.5
    neighbours = neighbours[usual]
    together = np.logical_and.accumulate(beside[:, usual], axis=1)
    count = int((together.sum(0) >= max(FEWEST_EXAMPLES, len(sightings) / 3)).sum())
    if not count:
        return neighbours[:0], sightings[:0]
    usable = sightings[together[:, count - 1]]
    cut = np.searchsorted(usable, first)
    rows = np.r_[np.linspace(0, len(usable) - 1, MOST_EXAMPLES).astype(int), cut - 1 - EDGE_STEPS, cut + EDGE_STEPS]
    return neighbours[:count], usable[np.unique(rows.clip(0, len(usable) - 1))]


def _from_neighbours(
    examples: Float[np.ndarray, "E 3"],
    neighbours: Float[np.ndarray, "E+N M 3"],
    remoteness: Float[np.ndarray, " M"],
    frames: Int[np.ndarray, " E+N"],
    fps: float,
) -> tuple[Float[np.ndarray, "N 3"], Float[np.ndarray, " N"]]:
    """The first E rows are the examples', and the rest the gap's."""
    count = len(examples)
    closeness = remoteness[0] / remoteness
    shares = closeness**4 + 1e-3
    shares /= shares.sum()
    centres = shares @ neighbours
    spokes = neighbours - centres[:, None]
    # The frame's axes are the blends of the spokes that are the closest neighbours' principal axes as the gap begins.
    blends = np.linalg.svd(np.sqrt(shares)[:, None] * spokes[count], full_matrices=False)[0][:, :2].T * np.sqrt(shares)
    turns = frame_from(blends[0] @ spokes, blends[1] @ spokes)

    gap = frames[count:]
    knots = np.linspace(0, len(gap) - 1, 2 + int(len(gap) / fps * PREDICTIONS_PER_SECOND)).round().astype(int)
    rows = np.r_[:count, count + np.unique(knots)]
    places = spokes[rows] @ turns[rows]
    features = ((places - places[:count].mean(0)) * closeness[:, None] ** 1.5).reshape(len(rows), -1)
    features /= np.sqrt((features[:count] ** 2).sum() / count) + 1e-4
    own = ((examples - centres[:count])[:, None] @ turns[:count])[:, 0]
    found = _regressed(features.astype(float), frames[rows] / fps, own.astype(float))
    *place, variance = (np.interp(gap, frames[rows[count:]], column) for column in found.T)
    return centres[count:] + (turns[count:] @ np.transpose(place)[..., None])[..., 0], variance


def _regressed(
    features: Float[np.ndarray, "E+N F"], times: Float[np.ndarray, " E+N"], known: Float[np.ndarray, "E 3"]
) -> Float[np.ndarray, "N 4"]:
    """The posterior's mean, and then its variance."""
    count = len(known)
    mean = known.mean(0)
    lags = np.abs(times[:, None] - times[:count]).astype(np.float32)
    kernels = np.stack(
        [
            1 + features @ features[:count].T,
            _matern(cdist(features, features[:count]) / POSE_SCALE),
            _matern(np.minimum(lags / DRIFT_TIME, 20)),
            np.exp(-np.minimum(lags / WOBBLE_TIME, 30)),
        ]
    )
    mixed = (MIXTURES[:, :-1] @ kernels.reshape(len(kernels), -1)).reshape(len(MIXTURES), -1, count)
    mixed[:, range(count), range(count)] += MIXTURES[:, -1:]
    whitenings = np.array([dtrtri(dpotrf(own[:count], True)[0], True)[0] for own in mixed])
    whitened = whitenings @ (known - mean)
    scales = (whitened**2).mean((1, 2)) + 1e-12
    best = (np.log(scales) - 2 * np.log(whitenings.diagonal(axis1=1, axis2=2)).mean(1)).argmin()
    explained = mixed[best, count:] @ whitenings[best].T
    prior = MIXTURES[best, :-1].sum() + MIXTURES[best, 0] * (features[count:] ** 2).sum(1)
    return np.column_stack([mean + explained @ whitened[best], scales[best] * (prior - (explained**2).sum(1)).clip(0)])


def _matern(distances: np.ndarray) -> np.ndarray:
    return (1 + 3**0.5 * distances) * np.exp(-(3**0.5) * distances)

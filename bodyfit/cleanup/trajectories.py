"""Following points from frame to frame by their motion alone, whichever column they are in."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

NONE = -1
JUMP = 0.012
"""Metres by which a step must differ from both of its neighbours to be a jump."""
FASTEST = 25.0
"""Metres a second."""
REACH = 0.02
REACH_PER_STEP = 0.6
"""A point is sought within this many metres of where it was heading, plus this share of its last step."""
HARDEST = 120.0
ONE_LIMB = 0.15
"""Metres a second squared, and metres."""
CLEARLY_NEAREST = 2.0
CLEARLY_ANOTHER = 5.0
"""How many times nearer a point must be than the one that follows in the same named column."""


def smooth_steps(positions: Float[np.ndarray, "T P 3"], fps: float) -> Bool[np.ndarray, "T P"]:
    """Whether each sample carries on from the one before in its column."""
    smooth = np.zeros(positions.shape[:2], bool)
    for column, track in enumerate(positions.swapaxes(0, 1)):
        steps = np.diff(track, axis=0)
        alike = np.r_[False, _lengths(np.diff(steps, axis=0)) < JUMP, False][: len(steps) + 1]
        lengths = _lengths(steps)
        smooth[1:, column] = (alike[:-1] | alike[1:] | (lengths < JUMP / 2)) & (lengths < FASTEST / fps)
    return smooth


def trajectories(points: Float[np.ndarray, "T P 3"], named: int, fps: float) -> Int[np.ndarray, "T P"]:
    """A number for each sample, shared by those of one point. −1 where there is none. In doubt, a new one begins."""
    seen = np.isfinite(points[..., 0])
    smooth = smooth_steps(points, fps)
    smooth &= smooth.sum(0) > seen.sum(0) / 2  # In a column that is shuffled, a smooth step is chance.
    before = np.where(smooth, np.arange(points.shape[1], dtype=np.int32), np.int32(-1))
    begins = seen & ~smooth
    numbers = np.full(seen.shape, -1, np.int32)
    count = 0
    events = np.flatnonzero(begins.any(1)).tolist()
    for frame, onward in zip(events, [*events[1:], len(points)], strict=True):
        ended = np.flatnonzero(seen[frame - 1] & ~smooth[frame])
        if frame and len(ended):
            _link(points, before, frame, ended, np.flatnonzero(begins[frame]), named, fps)
        row = np.where(before[frame] >= 0, numbers[frame - 1, before[frame]], -1)
        new = seen[frame] & (before[frame] < 0)
        row[new] = count + np.arange(new.sum())
        count += int(new.sum())
        numbers[frame:onward] = np.where(seen[frame:onward], row, -1)
    return numbers


def usual_labels(numbers: Int[np.ndarray, "T P"], named: int) -> Int[np.ndarray, " N+1"]:
    """For each trajectory, the one of the first `named` columns that it is mostly in. The last entry is for `NONE`."""
    labels = np.full(numbers.max(initial=NONE) + 2, NONE)
    frames, columns = np.nonzero(numbers[:, :named] != NONE)
    vote(labels, numbers[frames, columns], columns)
    return labels


def vote(held: Int[np.ndarray, " N+1"], numbers: np.ndarray, labels: np.ndarray) -> None:
    """Give each of these trajectories its commonest label."""
    width = labels.max(initial=0) + 2
    pairs, counts = np.unique(numbers.astype(np.int64) * width + labels + 1, return_counts=True)
    pairs = pairs[np.argsort(counts, kind="stable")]
    held[pairs // width] = pairs % width - 1
    held[NONE] = NONE


def columns_of(labels: Int[np.ndarray, "T P"], count: int) -> Int[np.ndarray, "T K"]:
    """Where each label is. Of two points that claim one, the one that was recorded under it wins."""
    columns = np.full((len(labels), count + 1), NONE, np.int32)
    own = np.arange(count, dtype=np.int32)
    columns[np.arange(len(labels))[:, None], labels] = np.arange(labels.shape[1])
    return np.where(labels[:, :count] == own, own, columns[:, :-1])


def gathered(points: Float[np.ndarray, "T P 3"], columns: Int[np.ndarray, "T K"]) -> Float[np.ndarray, "T K 3"]:
    positions = points[np.arange(len(points))[:, None], columns]
    positions[columns == NONE] = np.nan
    return positions


def _link(
    points: np.ndarray, before: np.ndarray, frame: int, ended: np.ndarray, begun: np.ndarray, named: int, fps: float
) -> None:
    last = points[frame - 1, ended]
    earlier = before[frame - 1, ended]
    steps = np.where(earlier[:, None] >= 0, last - points[frame - 2, earlier], 0)
    reach = REACH + np.where(earlier >= 0, REACH_PER_STEP * _lengths(steps), 1 / fps)
    earliest = np.where(earlier >= 0, before[frame - 2, earlier], -1)
    turn = steps - points[frame - 2, earlier] + points[max(frame - 3, 0), earliest]
    heading = last + steps + np.where(((earliest >= 0) & (_lengths(steps) > REACH))[:, None], 0.7 * turn, 0)
    apart = cdist(heading, points[frame, begun])
    # A limb that speeds up takes all its markers off their headings alike. They keep their labels, and rival no other.
    surprises = np.where((ended < named)[:, None], points[frame, ended] - heading, np.nan)
    alike = (cdist(surprises, surprises) < 0.5 * _lengths(surprises)) & (cdist(last, last) < ONE_LIMB)
    loyal = ended[(alike.sum(0) > 1) & (_lengths(surprises) < reach + HARDEST / fps**2)]
    before[frame, loyal] = loyal
    apart[np.isin(ended, loyal)] = apart[:, np.isin(begun, loyal)] = np.inf
    rows, columns = linear_sum_assignment(np.minimum(apart, reach[:, None]) - reach[:, None])
    nearest = apart[rows, columns]
    apart[rows, columns] = np.inf
    rivals = np.minimum(apart[rows].min(1), apart[:, columns].min(0))
    sure = (nearest < reach[rows]) & (CLEARLY_NEAREST * nearest <= rivals)
    own = _lengths(points[frame, ended] - heading)[rows]
    sure &= ~((ended[rows] < named) & (ended[rows] != begun[columns]) & (own < CLEARLY_ANOTHER * nearest))
    before[frame, begun[columns[sure]]] = ended[rows[sure]]


def _lengths(vectors: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, " N"]:
    return np.sqrt(np.einsum("ni,ni->n", vectors, vectors))


def runs_of(flags: Bool[np.ndarray, " T"]) -> list[tuple[int, int]]:
    """Each stretch of true ones, as its first index and the one after its last."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))

"""Following a prop through points that have no labels, where a marker comes back from each gap in another column."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from bodyfit.calibration.props.bodies import is_moving
from bodyfit.calibration.props.poses import STRAY, Shape, pose_of, shape_of
from bodyfit.calibration.props.rigidity import Tracks
from bodyfit.calibration.spacing import distances
from bodyfit.geometry.rotations import rotate

FASTEST = 15.0
"""Metres a second. A column that moves faster has gone over to another point."""
CLEAR = 0.05
"""Metres from all of a prop's markers at which a point is something else, for as long as it stays in its column."""
MOST_GUESSES = 200
EXTENDING_FRAMES = 40

type Points = Float[np.ndarray, "P 3"]
type Columns = Int[np.ndarray, " M"]
"""Each marker's column, or −1."""


class Sighting(NamedTuple):
    """Some frames in which a prop's markers are known."""

    frames: Int[np.ndarray, " N"]
    columns: Int[np.ndarray, "N M"]
    """Each marker's, or −1."""


def follow(points: Tracks, sighting: Sighting, tolerance: float, fps: float) -> Int[np.ndarray, "T M"]:
    """Each of a prop's markers' column in every frame, or −1. It may turn out to have more than were sighted.

    Args:
        points: All the points, in metres, with NaN in gaps.
        sighting: Where to start, going both ways.
        tolerance: Metres by which the markers' distances may vary.
        fps: Frames a second.
    """
    shape = shape_of(gathered(points[sighting.frames], sighting.columns))
    fullest = (sighting.columns >= 0).sum(1).argmax()
    start = sighting.frames[fullest]
    before, after = (
        _follow_onward(shape, part, sighting.columns[fullest], STRAY * tolerance, fps)
        for part in (points[start::-1], points[start:])
    )
    found = np.concatenate([before[:0:-1], after])
    fuller = _with_another_marker(points, found, tolerance)
    return found if fuller is None else follow(points, fuller, tolerance, fps)


def _with_another_marker(points: Tracks, found: Int[np.ndarray, "T M"], tolerance: float) -> Sighting | None:
    """A sighting with one more point, in any column, that keeps its distances from the markers while they move."""
    frames = np.flatnonzero((found >= 0).all(1))
    frames = frames[:: 1 + len(frames) // EXTENDING_FRAMES]
    is_free = np.isfinite(points[frames, :, 0])
    np.put_along_axis(is_free, found[frames], False, axis=1)
    rows, columns = np.nonzero(is_free)
    if not len(rows):
        return None
    others = points[frames[rows], columns]
    lengths = np.linalg.norm(gathered(points[frames], found[frames])[rows] - others[:, None], axis=-1)
    same = max(KDTree(lengths).query_ball_point(lengths, tolerance, p=np.inf), key=len)
    if len(set(rows[same])) <= len(frames) / 2 or not is_moving(others[same, None]):
        return None
    return Sighting(frames[rows[same]], np.column_stack([found[frames[rows[same]]], columns[same]]))


def gathered(points: Tracks, columns: Int[np.ndarray, "T M"]) -> Tracks:
    """The markers' tracks, from their columns in each frame."""
    return np.where(columns[..., None] >= 0, np.take_along_axis(points, columns[..., None], 1), np.nan)


def _follow_onward(shape: Shape, points: Tracks, columns: Columns, reach: float, fps: float) -> Int[np.ndarray, "T M"]:
    """The columns are sought only in the frames in which one begins or ends. Between those they stay."""
    seen = np.isfinite(points[..., 0])
    goes_on = np.linalg.norm(np.diff(points, axis=0), axis=-1) < FASTEST / fps
    changes = 1 + np.flatnonzero(((seen[1:] | seen[:-1]) & ~goes_on).any(1))
    found = np.full((len(points), len(shape)), -1)
    is_foreign = np.zeros(points.shape[1], bool)
    rotation = pose_of(shape, gathered(points[:1], columns[None]))[0][0]
    places = shape
    for first, frame in zip([0, *changes], [*changes, len(points)], strict=True):
        found[first:frame] = columns
        if frame == len(points):
            break
        if (columns >= 0).any():
            rotation, places = _placed(shape, points[frame - 1], columns, rotation)
        if (columns >= 0).sum() >= min(3, len(shape)):
            is_foreign |= np.linalg.norm(points[frame - 1, :, None] - places, axis=-1).min(1) > CLEAR
        is_foreign &= goes_on[frame - 1]
        columns = np.where((columns >= 0) & goes_on[frame - 1, columns], columns, -1)
        is_free = seen[frame] & ~is_foreign
        if (columns < 0).any() and is_free.sum() > (columns >= 0).sum():
            columns = _completed(shape, points[frame], is_free, columns, (rotation, places), reach)
    return found


def _placed(shape: Shape, points: Points, columns: Columns, guess: np.ndarray) -> tuple[np.ndarray, Shape]:
    """The prop's rotation, and where all its markers are."""
    rotations, positions = pose_of(shape, gathered(points[None], columns[None]), guess[None])
    return rotations[0], rotate(rotations[0], shape) + positions[0]


def _completed(
    shape: Shape,
    points: Points,
    is_free: Bool[np.ndarray, " P"],
    columns: Columns,
    last_pose: tuple[np.ndarray, Shape],
    reach: float,
) -> Columns:
    """The columns with as many more markers as fit. A tie, as on a symmetric prop, goes to the least movement."""
    rotation, last_places = last_pose
    free = np.flatnonzero(is_free)
    fewest = min(3, len(shape))
    guesses = [columns] if (columns >= 0).any() else []
    if (columns >= 0).sum() < fewest:
        guesses += _matches(shape, points, free, columns, reach)
    best = columns
    best_score = (-(columns >= 0).sum(), np.inf)
    for guess in guesses:
        places = _placed(shape, points, guess, rotation)[1]
        apart = np.linalg.norm(places[:, None] - points[free], axis=-1)
        is_mutual = apart.argmin(0)[apart.argmin(1)] == np.arange(len(shape))
        filled = np.where(is_mutual & (apart.min(1) < reach), free[apart.argmin(1)], -1)
        score = (-(filled >= 0).sum(), np.linalg.norm(places - last_places, axis=1).mean())
        if score < best_score and (guess is columns or (filled >= 0).sum() >= fewest):
            best = filled
            best_score = score
    return best


def _matches(shape: Shape, points: Points, free: np.ndarray, columns: Columns, reach: float) -> list[Columns]:
    """The ways to lay three of the markers, or both of two, on points that are as far apart. `columns` are kept."""
    apart = distances(points[free])
    np.fill_diagonal(apart, np.inf)
    fits = np.abs(apart - distances(shape)[..., None, None]) < reach
    allowed = np.where(columns[:, None] >= 0, columns[:, None] == free, ~np.isin(free, columns))
    fits &= allowed[:, None, :, None] & allowed[None, :, None, :]
    matches: list[Columns] = []
    for markers in combinations(range(len(shape)), min(3, len(shape))):
        first, second, *third = markers
        tuples = np.argwhere(fits[first, second])
        if third:
            pairs, others = np.nonzero(fits[first, third[0]][tuples[:, 0]] & fits[second, third[0]][tuples[:, 1]])
            tuples = np.column_stack([tuples[pairs], others])
        for chosen in tuples[: MOST_GUESSES - len(matches)]:
            matches.append(columns.copy())
            matches[-1][list(markers)] = free[chosen]
    return matches

"""Where a foot that touches the floor should be: down on it, and in one place unless it really slides."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import distance_transform_edt, find_objects, gaussian_filter1d, label, median_filter

from bodyfit.floor.contacts import STILL, Clearance, pad_velocities, without_flickers
from bodyfit.floor.plane import Floor
from bodyfit.geometry.arrays import dot

TOLERANCE = 0.003
"""Metres by which a foot that stands may be above the floor, or away from its place."""
SETTLING_TIME = 0.015
"""Seconds over which a foot is eased down as it lands, and let go as it leaves."""
SHORTEST_STAND = 0.1
LONGEST_BREAK = 0.5
"""Seconds."""
WIDEST_WANDER = 3.0
"""Times the data's noise. A point that goes further from its place has really moved."""
WANDER_TIME = 2.0
"""Seconds. Where a point does move, only what goes to and fro in less time than this is taken for wander."""


class Holds(NamedTuple):
    """For each foot's `Skin.pads`, in metres."""

    shifts: Float[np.ndarray, "T 2 pads 3"]
    """Along the floor, to where it should be."""
    leeway: Float[np.ndarray, "T 2 pads"]
    """How far from there it may be. It grows once the foot has left, so that nothing jerks."""


def sole_drops(
    clearance: Clearance, touching: Bool[np.ndarray, "T 2 2"], floor: Floor, fps: float
) -> Float[np.ndarray, "T 2 2"]:
    """Metres by which each heel and ball must come down for its foot to be on the floor.

    The foot comes down as a whole. Its higher end follows further if the difference could be noise.
    """
    hover = clearance.parts[:, :4].reshape(-1, 2, 2).min(2, keepdims=True).clip(0)
    above = clearance.soles.clip(0) - hover
    tilt = np.minimum(above, 4 * floor.doubt - above).clip(0) * touching.all(2, keepdims=True)
    share = gaussian_filter1d(touching.any(2, keepdims=True).astype(float), SETTLING_TIME * fps, axis=0, mode="nearest")
    return share * np.minimum(hover + tilt, 5 * floor.noise)


def planting(
    clearance: Clearance,
    touching: Bool[np.ndarray, "T 2 2"],
    drops: Float[np.ndarray, "T 2 2"],
    floor: Floor,
    fps: float,
) -> Holds:
    """Hold a heel or a ball in one place while it stands still, and the top of the foot while both do."""
    normal = floor.plane[:3]
    speeds = np.linalg.norm(pad_velocities(clearance, floor, fps), axis=-1)
    is_still = without_flickers(touching & (speeds < STILL * floor.noise), SHORTEST_STAND * fps)
    for side, end in np.ndindex(2, 2):
        is_still[:, side, end] |= _stays_put(clearance.pads[:, side, end], is_still[:, side, end], floor, fps)
    is_still = np.concatenate([is_still, is_still.all(2, keepdims=True)], axis=2)
    paths = clearance.pads - (clearance.pads @ normal)[..., None] * normal
    # The top of the foot swings forward as the ball is brought down.
    along_sole = paths[:, :, 1] - paths[:, :, 0]
    top_height = (clearance.pads[:, :, 2] - clearance.pads[:, :, 0]) @ normal
    swing = (drops[..., 1] - drops[..., 0]) * top_height / dot(along_sole, along_sole).clip(0.01)
    lowered = paths.copy()
    lowered[:, :, 2] += swing[..., None] * along_sole
    holds = Holds(np.zeros(paths.shape), np.full(is_still.shape, np.inf))
    for side, pad in np.argwhere(is_still.any(0)):
        shifts = holds.shifts[:, side, pad]
        for (frames,) in find_objects(label(is_still[:, side, pad])[0]):
            shifts[frames] = _without_wander(lowered[frames, side, pad], floor, fps) - paths[frames, side, pad]
        frames_away, (nearest,) = distance_transform_edt(~is_still[:, side, pad], return_indices=True)
        shifts[:] = shifts[nearest]
        holds.leeway[:, side, pad] = max(TOLERANCE - floor.doubt, 0) + frames_away / fps * STILL * floor.noise
    return holds


def _stays_put(
    path: Float[np.ndarray, "T 3"], is_still: Bool[np.ndarray, " T"], floor: Floor, fps: float
) -> Bool[np.ndarray, " T"]:
    """The short breaks between two stands in which a point goes no further than it might wander."""
    stays = np.zeros(len(path), bool)
    for (frames,) in find_objects(label(~is_still)[0]):
        if frames.start and frames.stop < min(len(path), frames.start + LONGEST_BREAK * fps):
            between = (path[frames.start - 1] + path[frames.stop]) / 2
            furthest = np.linalg.norm(path[frames] - between, axis=1).max()
            stays[frames] = furthest < WIDEST_WANDER * floor.noise
    return stays


def _without_wander(path: Float[np.ndarray, "T 3"], floor: Floor, fps: float) -> Float[np.ndarray, "... 3"]:
    place = np.median(path, axis=0)
    if np.percentile(np.linalg.norm(path - place, axis=1), 95) < WIDEST_WANDER * floor.noise:
        return place
    # A running median leaves a steady slide and a step as they are.
    return np.column_stack([median_filter(axis, round(WANDER_TIME * fps) | 1, mode="nearest") for axis in path.T])

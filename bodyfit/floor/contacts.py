"""What touches the floor in each frame.

A part touches when it is low. A heel or a toe must be lower, and slow too, since one that swings clears the floor by
only a centimetre. One that lies right on the floor touches at any speed: it slides, or has just struck.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, median_filter, uniform_filter1d

from bodyfit.body.skinning import Pose
from bodyfit.capture.fit import CONTACT_NAMES
from bodyfit.floor.plane import Floor
from bodyfit.floor.skin import Lowest, Skin

ON_FLOOR = 0.005
"""Metres: the height under which a heel or a toe touches. For one that is slow, the data's noise is added."""
NEAR_FLOOR = 0.008
"""Likewise, with twice the noise, for other parts, and for a foot that stands still."""
SLOW = (0.25, 1.2)
SHARE_OF_SWING = 0.3
SWING_TIME = 0.8
"""Slow is this share of the foot's top speed within so many seconds, between these bounds in metres a second. Speeds
are against the floor, or a treadmill's belt."""
SLOWEST_SWING = 0.8
"""Metres a second. A foot that stays slower is not stepping, so if it is low it slides, as in a push-up."""
STILL = 15.0
"""A point stands still if it moves by less than this many times the data's noise in a second."""
SPEED_NOISE = 0.4
"""Metres a second. The tracks are smoothed over the time in which this speed covers the data's noise."""
SHORTEST = 0.04
"""Seconds for which a contact lasts, and a break in it."""
BELT_TIME = 2.0
"""Seconds of stance over which a belt's speed is measured."""


class Clearance(NamedTuple):
    """How a body moves over the floor. Lengths are in metres."""

    parts: Float[np.ndarray, "T C"]
    """The height of each of `CONTACT_NAMES`."""
    soles: Float[np.ndarray, "T 2 2"]
    """For each foot, that of its heel and of its ball, without the toes."""
    pads: Float[np.ndarray, "T 2 pads 3"]
    """Where `Skin.pads` are."""

    @staticmethod
    def of(skin: Skin, poses: Pose, lowest: Lowest) -> "Clearance":
        heights = lowest.heights
        parts = [heights[:, skin.groups.parts == part].min(1, initial=np.inf) for part in range(len(CONTACT_NAMES))]
        pads = skin.points(poses, skin.pads.ravel()).reshape(-1, *skin.pads.shape, 3)
        return Clearance(np.column_stack(parts), heights[:, skin.groups.soles], pads)


def find_contacts(clearance: Clearance, floor: Floor, fps: float) -> Bool[np.ndarray, "T C"]:
    """Whether each of `CONTACT_NAMES` touches the floor."""
    touching = clearance.parts < NEAR_FLOOR + 2 * floor.noise
    is_near = touching[:, :4].reshape(-1, 2, 2)
    velocities = pad_velocities(clearance, floor, fps)
    speeds = np.linalg.norm(velocities - _belt_velocity(velocities, is_near, fps)[:, None, None], axis=-1)
    heights = clearance.parts[:, :4].reshape(-1, 2, 2)
    swings = maximum_filter1d(speeds, 1 + round(SWING_TIME * fps), axis=0)
    slow = np.where(swings < SLOWEST_SWING, SLOWEST_SWING, np.clip(SHARE_OF_SWING * swings, *SLOW))
    rolls = (heights < ON_FLOOR + floor.noise) & (speeds < np.maximum(slow, 2 * STILL * floor.noise))
    rests = is_near & (heights <= heights.min(2, keepdims=True) + 3 * floor.doubt) & (speeds < STILL * floor.noise)
    touching[:, :4] = (rolls | rests | (clearance.soles < ON_FLOOR)).reshape(-1, 4)
    return without_flickers(touching, SHORTEST * fps)


def without_flickers(flags: Bool[np.ndarray, "T ..."], frames: float) -> Bool[np.ndarray, "T ..."]:
    """Without runs, of either value, that are shorter than about so many frames."""
    return uniform_filter1d(flags.astype(np.float32), max(2 * round(frames) - 1, 1), axis=0, mode="nearest") > 0.5


def pad_velocities(clearance: Clearance, floor: Floor, fps: float) -> Float[np.ndarray, "T 2 2 3"]:
    """Of each heel and ball along the floor, in metres a second."""
    if len(clearance.pads) < 2:
        return np.zeros((len(clearance.pads), 2, 2, 3))
    velocities = fps * np.gradient(clearance.pads[:, :, :2], axis=0)
    velocities -= (velocities @ floor.plane[:3])[..., None] * floor.plane[:3]
    return gaussian_filter1d(velocities, floor.noise / SPEED_NOISE * fps, axis=0)


def _belt_velocity(
    velocities: Float[np.ndarray, "T 2 2 3"], is_low: Bool[np.ndarray, "T 2 2"], fps: float
) -> Float[np.ndarray, "T 3"]:
    """The usual velocity of the slowest point that is down. It is zero but on a treadmill."""
    frames = np.flatnonzero(is_low.any((1, 2)))
    if not len(frames):
        return np.zeros((len(velocities), 3))
    speeds = np.where(is_low, np.linalg.norm(velocities, axis=-1), np.inf).reshape(-1, 4)
    slowest = velocities.reshape(-1, 4, 3)[frames, speeds[frames].argmin(1)]
    window = min(round(BELT_TIME * fps), len(frames)) | 1
    usual = (median_filter(component, window) for component in slowest.T)
    return np.column_stack([np.interp(np.arange(len(velocities)), frames, component) for component in usual])

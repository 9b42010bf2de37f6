"""What the floor asks of each frame, as limits on a few dozen vertices. Lengths are in metres."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.body.skinning import Pose
from bodyfit.floor.contacts import Clearance, find_contacts
from bodyfit.floor.plane import Floor
from bodyfit.floor.skin import ANKLES, SINKING, TOES, Lowest, Skin
from bodyfit.floor.stance import TOLERANCE, planting, sole_drops
from bodyfit.geometry.arrays import Array

PUSHED_COUNT = 40
"""The lowest vertices, which are kept out of the floor."""
LIMIT_COUNT = PUSHED_COUNT + 2 * (2 + 6)
"""Each foot has two more that hold it down, and six that hold it in its place."""
BONE_NOISE = 0.0005
FLESH_NOISE = 0.003
HOLDING_NOISE = 0.001
"""The standard deviations of the limits: for most of the skin; for the trunk and the thighs, which flatten; and for
holding a foot down and in its place."""
DEEPEST = 0.04
"""Where the data put the body deeper than this, the floor gives way, and at twice the depth altogether. There is no
floor there: a foot hangs over the edge of a platform, say."""
ROCKING = 0.15
"""Radians. A foot rocks as it is pushed out, so the vertices that would be lowest after such a tilt are held too."""
FREE = 1e6

_FLESHY = [
    joint
    for joint, name in enumerate(JOINT_NAMES)
    if any(part in name for part in ("pelvis", "spine", "collar", "hip"))
]


class Limits(NamedTuple):
    """Of one frame or, with a leading axis, of several. Each holds one vertex x to low ≤ direction·x ≤ high."""

    rows: Int[Array, "... L"]
    """Among the vertices of the body's outline."""
    directions: Float[Array, "... L 3"]
    lows: Float[Array, "... L"]
    highs: Float[Array, "... L"]


def no_limits(frame_count: int) -> tuple[Limits, Float[np.ndarray, "T L"]]:
    """Limits with a precision of zero."""
    shape = (frame_count, LIMIT_COUNT)
    lows, highs, precision = np.zeros((3, *shape), np.float32)
    return Limits(np.zeros(shape, np.int32), np.zeros((*shape, 3), np.float32), lows, highs), precision


def floor_limits(
    skin: Skin, poses: Pose, observed: Bool[np.ndarray, "T J"], floor: Floor, fps: float
) -> tuple[Limits, Float[np.ndarray, "T L"]]:
    """Each frame's limits, and their precisions. A frame that keeps them already gets `no_limits`.

    Args:
        skin: The body's outline.
        poses: As the data alone put the body, in consecutive frames. Fingers that they lack are left out.
        observed: Which joints have data.
        floor: It must exist.
        fps: Of the poses.
    """
    normal = floor.plane[:3]
    offset = floor.plane[3]
    joints = skin.groups.joints
    lowest = skin.lowest(poses, floor.plane)
    lowest.heights[:, joints >= poses.world.shape[1]] = np.inf
    depths = -np.where(observed[:, joints] & ~skin.groups.is_digit, lowest.heights, np.inf).min(1, keepdims=True)
    allowed = SINKING + 2 * (depths - DEEPEST - floor.noise).clip(0)
    pushed = _lowest_vertices(skin, poses, lowest, floor)
    is_fleshy = np.isin(skin.groups.row_joints, _FLESHY)

    clearance = Clearance.of(skin, poses, lowest)
    touching = find_contacts(clearance, floor, fps)[:, :4].reshape(-1, 2, 2)
    drops = sole_drops(clearance, touching, floor, fps)
    ceilings = np.where(drops > 0.01 * TOLERANCE, (clearance.soles - drops).clip(0) + TOLERANCE, FREE)
    holds = planting(clearance, touching, drops, floor, fps)
    shifts = (holds.shifts @ floor.axes.T).reshape(-1, 12)
    places = (clearance.pads @ floor.axes.T).reshape(-1, 12) + shifts
    leeway = holds.leeway.reshape(-1, 6).repeat(2, axis=1).clip(max=FREE)

    limits, precision = no_limits(len(pushed))
    out = slice(PUSHED_COUNT)
    limits.rows[:, out] = pushed
    limits.lows[:, out] = -allowed - offset
    limits.highs[:, out] = FREE
    precision[:, out] = np.where(is_fleshy[pushed], FLESH_NOISE, BONE_NOISE) ** -2

    down = slice(PUSHED_COUNT, PUSHED_COUNT + 4)
    limits.rows[:, down] = lowest.rows[:, skin.groups.soles.ravel()]
    limits.lows[:, down] = -FREE
    limits.highs[:, down] = ceilings.reshape(-1, 4) - offset
    limits.directions[:, : down.stop] = normal

    held = slice(down.stop, LIMIT_COUNT)
    limits.rows[:, held] = skin.pads.repeat(2)
    limits.directions[:, held] = np.tile(floor.axes, (6, 1))
    limits.lows[:, held] = places - leeway
    limits.highs[:, held] = places + leeway
    precision[:, PUSHED_COUNT:] = HOLDING_NOISE**-2

    is_kept = (lowest.heights >= -allowed).all(1) & (drops <= TOLERANCE).all((1, 2)) & (np.abs(shifts) <= leeway).all(1)
    for array in (*limits, precision):
        array[is_kept] = 0
    return limits, precision


def _lowest_vertices(skin: Skin, poses: Pose, lowest: Lowest, floor: Floor) -> Int[np.ndarray, "T pushed"]:
    """Rows of the outline: the lowest vertex of each of the lowest groups, and more of those on the feet."""
    normal = floor.plane[:3]
    tilts = ROCKING * floor.axes
    on_feet = np.flatnonzero(np.isin(skin.groups.joints, [*ANKLES, *TOES]))
    rocked = skin.lowest_if_tilted(poses, normal + np.concatenate([tilts, -tilts]), on_feet)
    rows = np.sort(np.hstack([lowest.rows, rocked]), axis=1)
    heights = np.take_along_axis(lowest.heights, np.searchsorted(skin.groups.bounds, rows, "right") - 1, axis=1)
    # A vertex that comes twice is taken last, but before fingers that are not solved.
    heights[:, 1:] += rows[:, 1:] == rows[:, :-1]
    return np.take_along_axis(rows, np.argpartition(heights, PUSHED_COUNT, axis=1)[:, :PUSHED_COUNT], axis=1)

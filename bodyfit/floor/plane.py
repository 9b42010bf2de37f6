"""Finding the floor from some postures of a take. A plane is (n, d), with the height of a point x being n·x + d.

The floor is the plane that the feet stand on and that nothing is beneath. Failing that, it is a known plane on which
the body rests: the one of the subject's other takes, or one through the origin along the lab's axes.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.capture.fit import NO_FLOOR, UP_AXES, nearest_axis, up_vector
from bodyfit.floor.postures import Postures
from bodyfit.geometry.arrays import unit

type Plane = Float[np.ndarray, " 4"]

FLAT = np.cos(np.radians(20))
"""Of a sole against the floor."""
NEARLY_PARALLEL = np.cos(np.radians(12))
RESTING = 0.05
"""Metres from a known plane within which a body rests on it. Shoes, mats and the lab's calibration come to less."""
BENEATH = 0.08
"""Metres. Flesh flattens, and hands are fitted badly, but not by this much."""
SOMETIMES = 0.05
"""The share of the postures that must stand or rest on a plane. One in fifty may be beneath it."""
TRIALS = 200
FOOTPRINT = 0.15
"""Metres. All the postures that stand within one such square count as one, since they share their error."""
SOLE_ERROR = np.radians(5)
BALANCE_ERROR = np.radians(2)
"""Standard deviations of the vertical: as the soles give it, and as the line from the feet to the body's centre."""
SIGNIFICANT = 2.5
"""Standard deviations by which a floor must slope, or else it is level."""
ONE_SIDED = 0.6
"""The length of the mean of the trunk's markers' unit normals, beyond which one whole side of it has none."""
TRUSTED_NOISE = 0.004
"""Metres. Data as good as skin markers are believed where they show a foot roll or tilt."""


class Floor(NamedTuple):
    """What is known of the floor in one take."""

    plane: Plane = NO_FLOOR
    up_axis: str | None = None
    """None if nothing here tells."""
    noise: float = 0.0
    """Metres by which the data may misplace a foot."""

    @property
    def axes(self) -> Float[np.ndarray, "2 3"]:
        """Two unit vectors along it, at right angles."""
        return _axes_across(self.plane[:3])

    @property
    def doubt(self) -> float:
        """The noise beyond that of skin markers."""
        return max(self.noise - TRUSTED_NOISE, 0)

    @property
    def exists(self) -> bool:
        return bool(np.isfinite(self.plane).all())


class _Stance(NamedTuple):
    """A plane that the feet stand on."""

    plane: Plane
    score: float
    footprints: Float[np.ndarray, "M 3"]
    """The lowest point of the soles, in the postures that touch it."""
    touching: Bool[np.ndarray, " N"]


def find_floor(postures: Postures, usual: Plane | None = None, up_axis: str | None = None) -> Floor:
    """The floor of a take, which may be none.

    Args:
        postures: Some of the take's frames, solved.
        usual: The floor of the subject's calibration takes.
        up_axis: If the user gave one. The floor is then within 45° of level.
    """
    known = [*([] if usual is None else [usual]), *(np.append(up_vector(axis), 0) for axis in UP_AXES)]
    known = [plane for plane in known if up_axis in (None, nearest_axis(plane[:3]))]
    plane = NO_FLOOR
    lying_up = None if up_axis else _up_of_one_who_lies(postures)
    if postures.feet_seen.any():
        plane = _choose_plane(postures, known, usual, up_axis, lying_up)
    hint = plane if np.isfinite(plane).all() else lying_up if lying_up is not None else usual
    return Floor(plane, up_axis or (None if hint is None else nearest_axis(hint[:3])), postures.noise)


def _choose_plane(
    postures: Postures, known: list[Plane], usual: Plane | None, up_axis: str | None, lying_up: np.ndarray | None
) -> Plane:
    directions = [plane[:3] for plane in known] + _common_sole_directions(postures)
    found = (_best_stance(postures, up) for up in directions if up_axis in (None, nearest_axis(up)))
    stances = sorted(filter(None, found), key=lambda stance: -stance.score)
    for stance in stances:
        near = [plane for plane in known if _is_near(stance, plane)]
        if near:
            return _refine(postures, stance, near[0], is_known=True)

    clear = [plane for plane in known if _is_clear(postures, plane)]
    rests = [np.mean(postures.lowest(plane) < RESTING) for plane in clear]
    if max(rests, default=0) > SOMETIMES:
        return clear[np.argmax(rests)]
    for stance in stances:
        up = stance.plane[:3]
        hangs = postures.hands_overhead(up)[stance.touching].all()
        lies = lying_up is not None and up @ lying_up < FLAT
        if not (hangs or lies or _is_stairway(postures, stance)):
            return _refine(postures, stance, max(known, key=lambda plane: plane[:3] @ up), is_known=False)
    return usual if any(plane is usual for plane in clear) and usual is not None else NO_FLOOR


def _is_stairway(postures: Postures, stance: _Stance) -> bool:
    """Feet can point along a flight of steps, but the body over them stays upright along the lab's axis."""
    lines = unit(postures.centres[stance.touching] - stance.footprints)
    upright = unit(lines.mean(0))
    axis = up_vector(nearest_axis(upright))
    normal = stance.plane[:3]
    return bool(axis @ normal < FLAT and upright @ normal < min(FLAT, upright @ axis))


def _up_of_one_who_lies(postures: Postures) -> Float[np.ndarray, " 3"] | None:
    """A bench hides the markers on one side of the trunk. The others face along +y or +z, from above its zero."""
    facing = postures.markers_facing.mean(0)
    up = up_vector("+y" if facing[1] > facing[2] else "+z")
    is_above_zero = (postures.centres @ up).min() > 0
    return up if facing @ up > ONE_SIDED and is_above_zero else None


def _is_clear(postures: Postures, plane: Plane) -> bool:
    return bool(np.mean(postures.lowest(plane) < -BENEATH) <= 0.02)


def _is_near(stance: _Stance, plane: Plane) -> bool:
    heights = stance.footprints @ plane[:3] + plane[3]
    return bool(stance.plane[:3] @ plane[:3] > NEARLY_PARALLEL and abs(np.median(heights)) < RESTING)


def _common_sole_directions(postures: Postures) -> list[Float[np.ndarray, " 3"]]:
    """The three ways in which the soles most often face. One who also lies and kneels has more than one."""
    normals = postures.sole_normals[postures.feet_seen]
    directions: list[np.ndarray] = []
    while len(normals) and len(directions) < 3:
        alike = normals[(normals @ normals.T > NEARLY_PARALLEL).sum(1).argmax()] @ normals.T
        directions.append(unit(normals[alike > NEARLY_PARALLEL].mean(0)))
        normals = normals[alike < FLAT]
    return directions


def _best_stance(postures: Postures, up: Float[np.ndarray, " 3"]) -> _Stance | None:
    """Of the planes that face about this way, the one that the most postures stand on with none beneath it.

    Those tried are the level plane under each posture, and sloping ones through random threes.
    """
    is_flat = ((postures.sole_normals @ up > FLAT) & postures.feet_seen).any(1)
    if not is_flat.any():
        return None
    feet = postures.lower_foot(up)
    has_foot = np.isfinite(feet[:, 0])
    threes = np.random.default_rng(0).choice(feet[has_foot], (TRIALS, 3))
    spans = threes - threes.mean(1, keepdims=True)
    # The ridge keeps the plane level in any direction in which the three lie close together.
    scatter = spans.mT @ spans + FOOTPRINT**2 * (np.eye(3) - np.outer(up, up))
    sloping = np.linalg.eigh(scatter)[1][..., 0]
    normals = np.concatenate([np.tile(up, (has_foot.sum(), 1)), sloping * np.sign(sloping @ up)[:, None]])
    offsets = -(normals * np.concatenate([feet[has_foot], threes.mean(1)])).sum(1)

    heights = np.nan_to_num(normals @ feet.T + offsets[:, None], nan=np.inf)
    spread = 2.5 * postures.noise
    scores = np.exp(-((heights / spread) ** 2) / 2).mean(1)
    scores *= np.mean(heights < -RESTING - spread, axis=1) <= 0.02
    # A plane that slopes from a box down to the floor touches more postures than either, but no sole lies flat on it.
    scores *= np.exp((normals @ up - 1) / SOLE_ERROR**2) * np.where(np.abs(normals).max(1) == 1, 1, 0.7)
    best = scores.argmax()
    plane = np.append(normals[best], offsets[best])
    touching = np.abs(heights[best]) < 2 * spread
    if not scores[best] or np.mean(touching & is_flat) < SOMETIMES or not _is_clear(postures, plane):
        return None
    return _Stance(plane, scores[best], feet[touching], touching)


def _refine(postures: Postures, stance: _Stance, reference: Plane, is_known: bool) -> Plane:
    """The least-squares plane through the footprints. It differs from `reference` only as far as they show.

    Args:
        postures: All of them.
        stance: Near the result.
        reference: The most nearly parallel of the known planes.
        is_known: Whether the feet are at that plane's height. If not, the soles and the body's balance also tell the
            slope, which someone who stands on one spot would leave open.
    """
    is_parallel = stance.plane[:3] @ reference[:3] > NEARLY_PARALLEL
    up = reference[:3] if is_parallel else stance.plane[:3]
    across = _axes_across(up)
    footprints = stance.footprints
    cells = np.unique(np.round(footprints @ across.T / FOOTPRINT), axis=0, return_inverse=True)[1]
    weights = 1 / np.bincount(cells)[cells]
    spans = footprints - np.average(footprints, axis=0, weights=weights)
    weighted = spans @ across.T * weights[:, None] / (1.25 * postures.noise) ** 2
    precision = weighted.T @ spans @ across.T
    pull = -weighted.T @ spans @ up

    hints = [(up, np.radians(10))] if is_known else _hints_of_vertical(postures, stance)
    # One who is on the floor only in passing is not in balance there.
    trust = 1.0 if is_known else stance.touching.mean()
    for vertical, error in hints:
        precision += trust * np.eye(2) / error**2
        pull += trust * across @ vertical / error**2
    precisions, axes = np.linalg.eigh(precision)
    slopes = axes.T @ pull / precisions
    if is_parallel:
        slopes *= slopes**2 * precisions > SIGNIFICANT**2
    normal = unit(up + axes @ slopes @ across)
    offset = -np.median(footprints @ normal)
    if is_parallel and not slopes.any():
        return np.append(up, reference[3] if abs(offset - reference[3]) < 1.5 * postures.noise else offset)
    return np.append(normal, offset)


def _hints_of_vertical(postures: Postures, stance: _Stance) -> list[tuple[Float[np.ndarray, " 3"], float]]:
    """Unit vectors, each with its standard deviation in radians."""
    up = stance.plane[:3]
    is_down = postures.sole_middles @ up + stance.plane[3] < RESTING
    is_flat = is_down & (postures.sole_normals @ up > FLAT) & postures.feet_seen
    standing = is_flat.any(1)
    if not standing.any():
        return [(up, SOLE_ERROR)]
    supports = np.ma.masked_array(postures.sole_middles, ~is_down[..., None].repeat(3, -1)).mean(1)
    lines = unit(postures.centres[standing] - supports[standing].data)
    hints = [(unit(np.median(postures.sole_normals[is_flat], axis=0)), SOLE_ERROR)]
    is_balanced = lines @ up > FLAT
    if is_balanced.mean() > 0.5:
        hints.append((unit(lines[is_balanced].mean(0)), BALANCE_ERROR))
    return hints


def _axes_across(normal: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "2 3"]:
    return np.linalg.svd(normal[None])[2][1:]

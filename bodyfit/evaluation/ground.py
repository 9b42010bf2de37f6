"""How a fit meets the floor. Lengths are in metres."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.fit import Fit
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import SUBTREE
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.floor.contacts import Clearance
from bodyfit.floor.fits import lowest_in_blocks
from bodyfit.floor.skin import ANKLES, skin_of

SPEED_TIME = 0.1
"""Seconds over which a speed is taken, so that noise does not pass for sliding."""
TOUCHING = 0.04
PLANTED_SPEED = 0.1
"""A foot is planted if it is within `TOUCHING` metres of the floor, and slower than this in metres a second."""


class Ground(NamedTuple):
    """The whole mesh against the fit's floor, in every frame."""

    frames: Int[np.ndarray, " T"]
    depth: Float[np.ndarray, " T"]
    """Of the lowest vertex beneath the floor."""
    hover: Float[np.ndarray, "T 2"]
    """The height of each foot above it, while the foot is planted. NaN at other times."""
    sliding: Float[np.ndarray, "T 2"]
    """Likewise the metres a second at which the stiller end of its sole moves."""


def ground(fit: Fit, subject: Subject, take: TakeData) -> Ground | None:
    """Measure how deep the body goes into the floor, and how well planted feet keep to it.

    A foot is planted when it is low and any markers on it are still. The fit's own `contact` has no say.

    Args:
        fit: The fit to measure.
        subject: Says which markers are on the feet.
        take: The recording that was fitted.

    Returns:
        None if the fit has no floor.
    """
    if not fit.has_floor:
        return None
    skin = skin_of(fit.body, fit.betas, whole=True)
    blocks = [
        (lowest.heights.min(1), *Clearance.of(skin, poses, lowest)) for poses, lowest in lowest_in_blocks(fit, skin)
    ]
    lowest, parts, _, pads = map(np.concatenate, zip(*blocks, strict=True))
    heights = parts[:, :4].reshape(-1, 2, 2).min(2)
    speeds = _horizontal_speeds(pads[:, :, :2], fit).min(2)
    planted = (heights < TOUCHING) & fit.observed[:, ANKLES]
    for side, on_foot in enumerate(_markers_on_feet(fit, subject, take)):
        if on_foot.any():
            of_markers = _horizontal_speeds(take.markers.positions[:, on_foot], fit)
            planted[:, side] &= np.fmax.reduce(of_markers, axis=1) < PLANTED_SPEED
        else:
            planted[:, side] &= speeds[:, side] < 3 * PLANTED_SPEED
    return Ground(
        np.arange(len(fit)),
        np.maximum(-lowest, 0),
        np.where(planted, heights.clip(0), np.nan),
        np.where(planted, speeds, np.nan),
    )


def planted_speeds(
    points: Float[np.ndarray, "T K 3"], fit: Fit, subject: Subject, take: TakeData
) -> Float[np.ndarray, " N"]:
    """Horizontal speeds of the feet's markers, in metres a second, whenever all of a foot's recorded ones are still.

    Args:
        points: Any method's sites for the take's markers.
        fit: Gives the body and the up axis.
        subject: Says which markers are on the feet.
        take: The recording.
    """
    speeds = _horizontal_speeds(points, fit)
    recorded = _horizontal_speeds(take.markers.positions, fit)
    feet = _markers_on_feet(fit, subject, take)
    return np.concatenate([speeds[(recorded[:, foot] < PLANTED_SPEED).all(1)][:, foot].ravel() for foot in feet])


def _markers_on_feet(fit: Fit, subject: Subject, take: TakeData) -> Bool[np.ndarray, "2 K"]:
    carriers = site_joints(fit.body, [subject.markers[label].site for label in take.markers.labels])
    return SUBTREE[ANKLES][:, carriers] & take.markers.seen.any(0)


def _horizontal_speeds(points: Float[np.ndarray, "T ... 3"], fit: Fit) -> Float[np.ndarray, "T ..."]:
    """NaN in the first and the last frames."""
    reach = max(1, round(SPEED_TIME * fit.fps / 2))
    moves = np.full(points.shape, np.nan, np.float32)
    moves[reach:-reach] = points[2 * reach :] - points[: -2 * reach]
    return np.linalg.norm(moves - (moves @ fit.up)[..., None] * fit.up, axis=-1) * fit.fps / (2 * reach)

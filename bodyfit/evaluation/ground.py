"""How a fit meets the floor. Lengths are in metres."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.fit import FEET, Fit, frame_blocks
from bodyfit.body.sites import anchor_levers, named_sites, proxy_levers, site_joints
from bodyfit.body.skeleton import SIDES, SUBTREE
from bodyfit.body.skinning import pose_points
from bodyfit.capture.fit import up_vector
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.evaluation.surface import proxy_joints

RATE = 10.0
"""Frames a second that are looked at, so that noise does not pass for sliding."""
AT_ZERO = 0.05
SOMETIMES = 0.1
"""If the body rests within this of zero for this share of the time, that is the floor. If not, its lowest rest is."""
TOUCHING = 0.04
PLANTED_SPEED = 0.1
"""A foot is planted if it is within `TOUCHING` metres of the floor, and slower than this in metres a second."""


class Ground(NamedTuple):
    """The floor, and the body's contact with it in the sampled `frames`."""

    frames: Int[np.ndarray, " N"]
    floor: float
    """Its height along the up axis."""
    usual_depth: float
    """How far beneath it the body usually rests. Shoes, a mat or the lab's origin can account for some."""
    depth: Float[np.ndarray, " N"]
    """Of the lowest observed part beneath the floor."""
    sliding: Float[np.ndarray, "N 2"]
    """Metres a second at which the stiller end of each sole moves while the foot is planted. NaN at other times."""


def ground(fit: Fit, subject: Subject, take: TakeData) -> Ground | None:
    """Find the floor, how deep the body goes into it, and how fast planted feet slide.

    A foot is planted when it is down and any markers on it are still.

    Args:
        fit: The fit to measure.
        subject: Says which markers are on the feet.
        take: The recording that was fitted.

    Returns:
        None if the feet are never observed.
    """
    if not fit.observed[:, FEET].any():
        return None
    body = fit.body
    up = up_vector(fit.up_axis)
    step = max(1, round(fit.fps / RATE))
    frames = np.arange(0, len(fit), step)
    joints = proxy_joints(fit)
    coarse = proxy_levers(fit.body, fit.betas)
    sole_ends = [f"{side}_{end}" for side in SIDES for end in ("sole", "toe_top")]
    soles = anchor_levers(body, fit.betas, named_sites(body, sole_ends))
    lowest = []
    ends = []
    for block in frame_blocks(len(frames)):
        rows = frames[block]
        pose = fit.pose(rows)
        lowest.append(np.where(fit.observed[rows][:, joints], pose_points(body, coarse, pose) @ up, np.inf).min(1))
        ends.append(pose_points(body, soles, pose).reshape(-1, 2, 2, 3))
    heights = np.concatenate(lowest)
    feet = np.concatenate(ends)
    floor, rest_height = _floor_and_rest(heights)

    speeds = partial(_horizontal_speeds, up=up, rate=fit.fps / step)
    low = (feet @ up).min(2) < max(floor, rest_height) + TOUCHING
    planted = low & np.roll(low, 1, axis=0) & fit.observed[frames][:, FEET]
    carriers = site_joints(body, [subject.markers[label].site for label in take.markers.labels])
    for side, ankle in enumerate(FEET):
        markers = take.markers.positions[frames][:, SUBTREE[ankle, carriers]]
        if markers.size:
            planted[:, side] &= np.fmax.reduce(speeds(markers), axis=1) < PLANTED_SPEED
        else:
            planted[:, side] &= speeds(feet)[:, side].min(1) < 3 * PLANTED_SPEED
    return Ground(
        frames,
        floor,
        max(floor - rest_height, 0),
        np.maximum(floor - heights, 0),
        np.where(planted, speeds(feet).min(2), np.nan),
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
    step = max(1, round(take.fps / RATE))
    up = up_vector(fit.up_axis)
    carriers = site_joints(fit.body, [subject.markers[label].site for label in take.markers.labels])
    speeds = _horizontal_speeds(points[::step], up, take.fps / step)
    recorded = _horizontal_speeds(take.markers.positions[::step], up, take.fps / step)
    feet = [SUBTREE[ankle, carriers] & take.markers.seen.any(0) for ankle in FEET]
    return np.concatenate([speeds[(recorded[:, foot] < PLANTED_SPEED).all(1)][:, foot].ravel() for foot in feet])


def _floor_and_rest(heights: Float[np.ndarray, " N"]) -> tuple[float, float]:
    """The floor's height, and the height at which the body rests, from its lowest point in each frame."""
    at_zero = heights[np.abs(heights) < AT_ZERO]
    if len(at_zero) > SOMETIMES * len(heights):
        return 0.0, float(np.median(at_zero))
    known = heights[np.isfinite(heights)]
    lowest_rest = float(np.percentile(known, 5)) if len(known) else 0.0
    return lowest_rest, lowest_rest


def _horizontal_speeds(points: Float[np.ndarray, "T ... 3"], up: np.ndarray, rate: float) -> Float[np.ndarray, "T ..."]:
    moves = np.diff(points, axis=0, prepend=np.full_like(points[:1], np.nan))
    return np.linalg.norm(moves - (moves @ up)[..., None] * up, axis=-1) * rate

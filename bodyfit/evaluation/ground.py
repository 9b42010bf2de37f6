"""How a fit meets the floor. Lengths are in metres."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.fit import FEET, Fit, blocks
from bodyfit.body.sites import anchor_levers, named_sites, proxy_levers, site_joints
from bodyfit.body.skeleton import SIDES, SUBTREE
from bodyfit.body.skinning import pose_points
from bodyfit.capture.fit import up_vector
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.evaluation.surface import proxy_joints

RATE = 10.0
"""Frames a second that are looked at, so that noise does not pass for sliding."""
AT_ZERO = 0.05
SOMETIMES = 0.1
"""If the body rests within this of zero for this share of the time, that is the floor. If not, its lowest rest is."""
TOUCHING = 0.04
PLANTED_SPEED = 0.1


class Ground(NamedTuple):
    frames: Int[np.ndarray, " N"]
    floor: float
    usual_depth: float
    """Shoes, a mat or the lab's origin can account for some."""
    depth: Float[np.ndarray, " N"]
    """Of the lowest observed part beneath the floor."""
    sliding: Float[np.ndarray, "N 2"]
    """Metres a second at which the stiller end of each sole moves while the foot is planted. NaN at other times."""


def ground(fit: Fit, subject: Subject, take: Take) -> Ground | None:
    """None if the feet are not observed. A foot is planted when it is down and any markers on it are still."""
    if not fit.observed[:, FEET].any():
        return None
    body = fit.body
    up = up_vector(fit.up_axis)
    step = max(1, round(fit.fps / RATE))
    frames = np.arange(0, len(fit), step)
    joints = proxy_joints(fit)
    coarse = proxy_levers(fit.body, fit.betas)
    soles = anchor_levers(
        body, fit.betas, named_sites(body, [f"{s}_{end}" for s in SIDES for end in ("sole", "toe_top")])
    )
    lowest = []
    ends = []
    for some in (frames[at] for at in blocks(len(frames))):
        pose = fit.pose(some)
        lowest.append(np.where(fit.observed[some][:, joints], pose_points(body, coarse, pose) @ up, np.inf).min(1))
        ends.append(pose_points(body, soles, pose).reshape(-1, 2, 2, 3))
    heights = np.concatenate(lowest)
    feet = np.concatenate(ends)
    at_zero = heights[np.abs(heights) < AT_ZERO]
    resting = len(at_zero) > SOMETIMES * len(heights)
    level = float(
        np.median(at_zero)
        if resting
        else np.percentile(heights[np.isfinite(heights)], 5)
        if np.isfinite(heights).any()
        else 0
    )
    floor = 0.0 if resting else level

    speeds = partial(_level_speeds, up=up, rate=fit.fps / step)
    low = (feet @ up).min(2) < max(floor, level) + TOUCHING
    planted = low & np.roll(low, 1, axis=0) & fit.observed[frames][:, FEET]
    carriers = site_joints(body, [subject.markers[label].site for label in take.markers.labels])
    for side, ankle in enumerate(FEET):
        own = take.markers.positions[frames][:, SUBTREE[ankle, carriers]]
        still = (
            np.fmax.reduce(speeds(own), axis=1) < PLANTED_SPEED
            if own.size
            else speeds(feet)[:, side].min(1) < 3 * PLANTED_SPEED
        )
        planted[:, side] &= still
    return Ground(
        frames,
        floor,
        max(floor - level, 0),
        np.maximum(floor - heights, 0),
        np.where(planted, speeds(feet).min(2), np.nan),
    )


def planted_speeds(
    points: Float[np.ndarray, "T K 3"], fit: Fit, subject: Subject, take: Take
) -> Float[np.ndarray, " N"]:
    """Of the feet's markers, or of any method's sites for them, whenever all of a foot's recorded markers are still."""
    step = max(1, round(take.fps / RATE))
    up = up_vector(fit.up_axis)
    carriers = site_joints(fit.body, [subject.markers[label].site for label in take.markers.labels])
    own, recorded = (_level_speeds(at[::step], up, take.fps / step) for at in (points, take.markers.positions))
    feet = [SUBTREE[ankle, carriers] & take.markers.seen.any(0) for ankle in FEET]
    return np.concatenate([own[(recorded[:, foot] < PLANTED_SPEED).all(1)][:, foot].ravel() for foot in feet])


def _level_speeds(points: Float[np.ndarray, "T ... 3"], up: np.ndarray, rate: float) -> Float[np.ndarray, "T ..."]:
    moves = np.diff(points, axis=0, prepend=np.full_like(points[:1], np.nan))
    return np.linalg.norm(moves - (moves @ up)[..., None] * up, axis=-1) * rate

"""How near a fit is to its data, or to the truth. Lengths are in metres."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.hands import HAND_POINTS
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.placement import bind_subject
from bodyfit.body.sites import anchor_levers, named_sites, site_joints
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT, SIDES
from bodyfit.body.skinning import pose_points
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData, Views, no_markers
from bodyfit.geometry.projection import project

HAND_KEYPOINTS = [f"{side}_hand_{point}" for side in SIDES for point in HAND_POINTS]


def spread_frames(fit: Fit, count: int) -> np.ndarray:
    """Up to `count` evenly spaced rows, from the first to the last."""
    return np.unique(np.linspace(0, len(fit) - 1, count).round().astype(int))


def residuals(fit: Fit, take: TakeData) -> Float[np.ndarray, "T K"]:
    """The distance from each marker's fixed site on the mesh to its recorded centre. NaN in gaps."""
    return np.concatenate(
        [
            np.linalg.norm(fit.markers[block] - take.markers.positions[block], axis=-1)
            for block in frame_blocks(len(fit))
        ]
    )


def longest_stray(fit: Fit, subject: Subject, take: TakeData, distance: float = 0.05) -> float:
    """The most seconds on end for which one limb's markers are, on average, over `distance` from their sites."""
    limbs = LIMB_OF_JOINT[site_joints(fit.body, [subject.markers[label].site for label in take.markers.labels])]
    misses = np.ma.masked_invalid(residuals(fit, take))
    longest = 0
    for limb in range(len(LIMB_NAMES)):
        far = np.r_[False, (misses[:, limbs == limb].mean(1) > distance).filled(False), False]
        longest = max(longest, np.diff(np.flatnonzero(np.diff(far)))[::2].max(initial=0))
    return longest / fit.fps


def projected_keypoints(
    fit: Fit, subject: Subject, take: TakeData, frames: slice | np.ndarray
) -> Float[np.ndarray, "T C N 2"]:
    """The pixel of each keypoint's site in each of the take's cameras, in these rows of the fit."""
    assert take.views is not None
    return project(take.views.cameras, pose_points(fit.body, _keypoint_levers(fit, subject, take), fit.pose(frames)))


def reprojection(fit: Fit, subject: Subject, take: TakeData) -> Float[np.ndarray, "T C N"]:
    """Pixels from each keypoint's site to its detection, or NaN. The take may have cameras that were not fitted."""
    assert take.views is not None
    return _misses(fit, _keypoint_levers(fit, subject, take), take.views)


def hand_reprojection(fit: Fit, views: Views) -> Float[np.ndarray, "T C 2 21"]:
    """Pixels from each hand's own 21 joints to their detections, with no allowance for a detector's bias."""
    names = HAND_KEYPOINTS
    levers = _hand_levers(fit)
    misses = np.full((*views.confidence.shape[:2], len(names)), np.nan, np.float32)
    shown = np.isin(names, views.names)
    if shown.any():
        columns = [views.names.index(name) for name in names if name in views.names]
        of_hands = replace(views, pixels=views.pixels[:, :, columns], confidence=views.confidence[:, :, columns])
        misses[..., shown] = _misses(fit, levers[shown], of_hands)
    return misses.reshape(*misses.shape[:2], len(SIDES), -1)


def hand_joints(fit: Fit, row: int) -> Float[np.ndarray, "2 21 3"]:
    """The points that `hand_reprojection` projects, in one row of the fit."""
    return pose_points(fit.body, _hand_levers(fit), fit.pose(row)).reshape(len(SIDES), -1, 3)


def _hand_levers(fit: Fit) -> Float[np.ndarray, "42 bones 3"]:
    sites = [KEYPOINT_SITES[name].site for name in HAND_KEYPOINTS]
    return anchor_levers(fit.body, fit.betas, named_sites(fit.body, sites))


def _keypoint_levers(fit: Fit, subject: Subject, take: TakeData) -> Float[np.ndarray, "N bones 3"]:
    return bind_subject(fit.body, subject, replace(take, markers=no_markers(0))).levers


def _misses(fit: Fit, levers: Float[np.ndarray, "N bones 3"], views: Views) -> Float[np.ndarray, "T C N"]:
    misses = np.empty(views.confidence.shape, np.float32)
    for block in frame_blocks(len(fit)):
        apart = project(views.cameras, pose_points(fit.body, levers, fit.pose(block))) - views.pixels[block]
        misses[block] = np.where(views.confidence[block] > 0, np.linalg.norm(apart, axis=-1), np.nan)
    return misses


def on_hands(take: TakeData) -> np.ndarray:
    """Which of the take's keypoints are a hand's."""
    return np.array([KEYPOINT_SITES[name].on_hand for name in take.keypoint_names], bool)


def joint_errors(fit: Fit, truth: Fit) -> Float[np.ndarray, "T J"]:
    """The distance of each joint from the true one, with no alignment."""
    return np.linalg.norm(fit.joints - truth.joints, axis=-1)


def vertex_errors(fit: Fit, truth: Fit, frames: np.ndarray) -> Float[np.ndarray, "frames V"]:
    """The distance of each vertex from the true one in these rows, with no alignment. Both have one mesh."""
    return np.linalg.norm(fit.vertices(frames) - truth.vertices(frames), axis=-1)


def lag(fit: Fit, truth: Fit, farthest: int = 4) -> float:
    """The frames by which the fit is behind: the shift of the truth that best aligns their joints' velocities.

    Positions would confuse a shift in time with a steady error along the path.
    """
    velocity = CubicSpline(np.arange(len(truth) - 1), np.diff(truth.joints, axis=0))
    frames = np.arange(farthest, len(fit) - 1 - farthest)
    fitted = np.diff(fit.joints, axis=0)[frames]
    return float(
        minimize_scalar(lambda shift: ((fitted - velocity(frames - shift)) ** 2).sum(), bounds=(-farthest, farthest)).x
    )


def jitter(fit: Fit) -> float:
    """The joints' mean acceleration, in m/s²."""
    windows = (fit.joints[block.start : block.stop + 2] for block in frame_blocks(len(fit)))
    total = sum(np.linalg.norm(np.diff(joints, 2, axis=0), axis=-1).mean(1).sum() for joints in windows)
    return float(total / max(len(fit) - 2, 1) * fit.fps**2)

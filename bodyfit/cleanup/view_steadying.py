"""What would jolt a fit to views although the subject moved smoothly: a limb that leaps in one view, and a view that
comes and goes."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import distance_transform_cdt, uniform_filter1d

from bodyfit.body.skeleton import SIDES
from bodyfit.capture.take import TakeData, Views
from bodyfit.fitting.noise import keypoint_noise
from bodyfit.geometry.arrays import dot, known_median
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import intersect_rays

LIMB_POINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle", "heel", "foot_index", "toe")
LONGEST_LEAP = 0.1
"""Seconds. A keypoint is compared with its own track this far to each side."""
SMALLEST_LEAP = 0.04
"""Metres at the subject's distance."""
FADING_TIME = 0.2
"""Seconds in which a view's weight falls before it loses the subject, and rises once it has found them again."""
FAINTEST = 0.05
FLICKER_TIME = 0.07
"""Seconds to each side over which a hand must be seen to count in full."""
AT_ONCE = 4096


def steady_views(take: TakeData, fixed: Bool[np.ndarray, "T C"]) -> TakeData:
    """Drop the keypoints that leap in one view alone, and fade each view where it loses the subject or a hand.

    Args:
        take: With consecutive frames, and views.
        fixed: The frames of each view that an edit has decided on. No keypoint of those is dropped.
    """
    views = take.views
    assert views is not None
    placed = np.flatnonzero(take.seen.any(1))
    if len(views.camera_names) < 2 or not len(placed):
        return take
    confidence = views.confidence * _fades(views, take.fps)[..., None]
    if not take.markers.labels:  # Markers hold an arm firmly enough.
        for side in SIDES:
            hand = np.char.startswith(views.names, f"{side}_hand_")
            confidence[..., hand] *= _persistence(views.confidence[..., hand].sum(2) > 0, take.fps)[..., None]
    limbs = np.flatnonzero([name.endswith(LIMB_POINTS) and "hand" not in name for name in views.names])
    pixels_per_metre = keypoint_noise(take.at(placed[:: 1 + len(placed) // 20])).pixels_per_metre
    for first in range(0, len(take) if len(limbs) else 0, AT_ONCE):
        rows = np.arange(first, min(first + AT_ONCE, len(take)))
        leaps = _find_leaps(views, rows, limbs, take.fps, pixels_per_metre)
        confidence[first : first + AT_ONCE, :, limbs] *= ~leaps | fixed[rows, :, None]
    return replace(take, views=replace(views, confidence=confidence))


def _fades(views: Views, fps: float) -> Float[np.ndarray, "T C"]:
    """A factor on each view's confidence.

    Views never quite agree, so the body steps whenever one is lost or found, and shakes if that keeps happening. A view
    fades only where two others, which are steadier, can stand in for it.
    """
    is_seen = views.confidence.max(2) > 0
    fades = np.ones(is_seen.shape, np.float32)
    for camera in np.flatnonzero(~is_seen.all(0)):
        fades[:, camera] = np.minimum(distance_transform_cdt(is_seen[:, camera]) / (FADING_TIME * fps), 1)
    second_best = np.sort(fades)[:, -2:-1]
    return np.clip(fades / np.maximum(second_best, 1e-6), FAINTEST, 1)


def _persistence(is_seen: Bool[np.ndarray, "T C"], fps: float) -> Float[np.ndarray, "T C"]:
    """The share of the nearby frames in which each view has a hand.

    A hand that is found only now and then is often misplaced, and its 21 keypoints together outweigh the arm's three.
    """
    return uniform_filter1d(is_seen.astype(np.float32), 1 + 2 * round(FLICKER_TIME * fps), axis=0).clip(FAINTEST, 1)


def _find_leaps(
    views: Views, rows: np.ndarray, limbs: np.ndarray, fps: float, pixels_per_metre: Float[np.ndarray, " C"]
) -> Bool[np.ndarray, "T C n"]:
    """Keypoints that leave their track in one view much further than in any other, as no true movement would.

    Geometry alone can't always name the view: any two agree if the fault lies along their epipolar line.
    """
    step = max(1, round(LONGEST_LEAP * fps / 3))
    frames = rows + step * np.arange(-3, 4)[:, None]
    clipped = frames.clip(0, len(views.pixels) - 1)[..., None]
    is_seen = (views.confidence[clipped, :, limbs] > 0) & (frames[..., None] == clipped)[..., None]
    # A window that is cut on one side is cut on the other too, or its median would lag.
    windows = np.where((is_seen & is_seen[::-1])[..., None], views.pixels[clipped, :, limbs], np.nan).swapaxes(2, 3)
    strays = np.linalg.norm(windows[3] - known_median(windows, axis=0), axis=-1) / pixels_per_metre[:, None]
    strays = np.nan_to_num(strays)
    is_suspect = (strays > SMALLEST_LEAP) & (strays > 2 * np.sort(strays, axis=1)[:, -2:-1])
    # One keypoint can't carry a limb off against the robust loss.
    is_suspect &= is_suspect.sum(2, keepdims=True) > 1
    frame, camera, point = np.nonzero(is_suspect)
    is_proven = np.zeros_like(is_suspect)
    is_proven[frame, camera, point] = _is_impossible(views.cameras, windows[[1, 3, 5]][:, frame, :, point], camera)
    return is_suspect & (is_proven.sum(2, keepdims=True) > 1)


def _is_impossible(
    cameras: Cameras, pixels: Float[np.ndarray, "M 3 C 2"], suspects: np.ndarray
) -> Bool[np.ndarray, " M"]:
    """Whether no movement in space explains a keypoint's bend in all views, while one explains it in all but a suspect.

    A bend e is how far a ray passes from the middle of the rays before and after. A movement δ bends a ray with
    direction d by (I − d dᵀ) δ, so a set of views leaves the misfit min Σ ‖(I − d dᵀ) δ − e‖².

    Args:
        cameras: C cameras.
        pixels: Of M keypoints: before, at and after the moment. NaN where missing.
        suspects: The view in which each leaps.
    """
    directions = rays(cameras, pixels[..., None, :].astype(float))
    is_seen = np.isfinite(directions[..., 0, 0]).all(1)
    before, now, after = np.nan_to_num(directions).swapaxes(0, 1)
    middle = (before + after) / 2
    points = np.nan_to_num(intersect_rays(cameras, before, is_seen[..., None].astype(float)))
    bends = (now - middle)[:, :, 0] * np.linalg.norm(points - cameras.positions, axis=-1, keepdims=True)
    projectors = np.eye(3) - middle.mT @ middle

    def misfit(is_used: Bool[np.ndarray, "M C"]) -> Float[np.ndarray, " M"]:
        normal_matrix = (is_used[..., None, None] * projectors).sum(1) + 1e-3 * np.eye(3)
        movement = np.linalg.solve(normal_matrix, (is_used[..., None] * bends).sum(1)[..., None])
        left = (projectors @ movement[:, None])[..., 0] - bends
        return (is_used * dot(left, left)).sum(1)

    is_other = is_seen & (np.arange(is_seen.shape[1]) != suspects[:, None])
    return is_other.any(1) & (misfit(is_seen) > 4 * misfit(is_other) + (SMALLEST_LEAP / 2) ** 2)

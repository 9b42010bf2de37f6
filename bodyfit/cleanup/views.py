"""From keypoint arrays as a detector wrote them to views on the take's clock."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bodyfit.body.keypoint_sets import BLAZEPOSE, KEYPOINT_SITES, MEDIAPIPE
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.take import Views
from bodyfit.geometry.projection import Cameras
from bodyfit.io.keypoints_npz import KeypointFile

LEAST_CONFIDENCE = 0.1
IMAGE_MARGIN = 0.25
"""Detectors guess at points somewhat beyond the image, by up to this share of its size."""


def views_of(
    file: KeypointFile, cameras: Cameras, camera_names: tuple[str, ...], source: str, note: Callable[[str], None]
) -> Views:
    points = file.keypoints[:, :, None] if file.keypoints.ndim == 4 else file.keypoints
    if points.ndim != 5 or points.shape[-1] != 3 or not points.size:
        raise InputError(f"{source}: `keypoints` is {file.keypoints.shape}. It must be (cameras, frames, points, 3).")
    if len(points) != len(camera_names):
        raise InputError(
            f"{source}: it holds {len(points)} views, but the calibration has {len(camera_names)} cameras. "
            "The first axis of `keypoints` is the camera, in the calibration's order."
        )
    if not 0 < file.fps < 1e5:
        raise InputError(f"{source}: `fps` is {file.fps:g}. Set it to the video's frame rate.")
    points = np.where(np.isfinite(points).all(-1, keepdims=True), points, 0)
    people = np.flatnonzero((points[..., 2] > 0).any((0, 1, 3)))
    if len(people) != 1:
        raise InputError(f"{source}: it holds detections of {len(people)} people. Keep just the subject's.")
    points = points[:, :, people[0]].swapaxes(0, 1)
    pixels, confidence = points[..., :2], points[..., 2]
    if np.percentile(confidence[confidence > 0], 50) > 2 or np.abs(pixels).max() < 4:
        raise InputError(f"{source}: each keypoint must be x and y in pixels, then a confidence from 0 to 1.")
    in_image = (np.abs(pixels / cameras.size[:, None] - 0.5) < 0.5 + IMAGE_MARGIN).all(-1)
    confidence = np.where(in_image & (confidence >= LEAST_CONFIDENCE), np.minimum(confidence, 1), 0)

    names = _names(file, points.shape[2], source)
    known = [index for index, name in enumerate(names) if name in KEYPOINT_SITES]
    if left_out := [name for name in names if name not in KEYPOINT_SITES]:
        if not known:
            raise InputError(f"{source}: {unknown('keypoint', left_out[0], KEYPOINT_SITES)}")
        note(f"{source}: left out {len(left_out)} keypoints whose names are not known: {', '.join(left_out[:8])}")
    on_hands = [index for index in known if KEYPOINT_SITES[names[index]].on_hand]
    if not confidence[..., on_hands].any():
        known = [index for index in known if index not in on_hands]
    pixels = np.where(confidence[..., None] > 0, pixels, 0)
    return Views(cameras, camera_names, tuple(names[k] for k in known), pixels[:, :, known], confidence[:, :, known])


def resampled(views: Views, fps: float, new_fps: float, frame_count: int) -> Views:
    """On another clock that starts at the same instant. Between two frames a keypoint needs to be in both."""
    times = np.round(np.arange(frame_count) * fps / new_fps, 4)
    before, after = (np.minimum(rounded(times), len(views.pixels) - 1).astype(int) for rounded in (np.floor, np.ceil))
    share = (times % 1).astype(np.float32)[:, None, None, None]
    confidence = np.minimum(views.confidence[before], views.confidence[after])
    confidence[times > len(views.pixels) - 1] = 0
    # A detection that is spread over several frames must not count several times.
    confidence *= np.float32(min(1, fps / new_fps) ** 0.5)
    return replace(
        views, pixels=(1 - share) * views.pixels[before] + share * views.pixels[after], confidence=confidence
    )


def _names(file: KeypointFile, count: int, source: str) -> tuple[str, ...]:
    names = file.names or {len(layout): layout for layout in (MEDIAPIPE, BLAZEPOSE)}.get(count, ())
    names = tuple(name.strip().lower().replace(" ", "_") for name in names)
    if len(set(names)) != count or len(names) != count:
        raise InputError(
            f"{source}: the order of its {count} keypoints is not known. Give MediaPipe's 75 (33 of the body, then "
            "the left and the right hand) or 33, or add `names`, a different one for each point."
        )
    return names

"""Checks that a take can be fitted at all, for the faults that a fit would absorb rather than show."""

import numpy as np

from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.take import TakeData
from bodyfit.fitting.noise import keypoint_noise
from bodyfit.geometry.arrays import summarise_finite
from bodyfit.geometry.projection import rays
from bodyfit.geometry.triangulation import ray_distances
from bodyfit.pipeline.recording import Recording

LARGEST_RAY_MISS = 0.07
"""Metres between a camera's rays and the others'. Well-calibrated cameras and a good detector give 0.01 to 0.03."""
LARGEST_MARKER_MISS = 0.11
"""Metres between the keypoints' rays and the nearest marker."""


def check_take(recording: Recording, take: TakeData) -> None:
    """Refuse one person's take if it has too few points, or its cameras and markers disagree.

    Args:
        recording: What the take is part of, for the names of its files.
        take: One person's data.

    Raises:
        InputError: No fit of it could be trusted.
    """
    awaits_labels = take.unnamed and not take.markers.labels
    try:
        if not awaits_labels:
            take.check_enough_points()
    except BodyfitError as error:
        raise InputError(f"{recording.origin}: {error}") from error
    if take.views:
        _check_cameras_agree(recording, take.views.camera_names, keypoint_noise(take).by_camera)
        _check_views_meet_markers(recording, take)


def _check_cameras_agree(recording: Recording, names: tuple[str, ...], misses: np.ndarray) -> None:
    """The fit takes the keypoints' noise from how well the cameras agree, so it would not notice that they don't.

    A minority that miss the others are no reason to refuse. They are among the take's doubts.
    """
    is_outlier = misses > LARGEST_RAY_MISS
    if is_outlier.any() and is_outlier.sum() >= (misses > 0).sum() / 2:
        outliers = ", ".join(f"{names[camera]} by {misses[camera]:.2f} m" for camera in np.flatnonzero(is_outlier))
        raise InputError(
            f"{recording.origin}: the views don't meet in space ({outliers}), in any order. Check that "
            f"{recording.paths['cameras']} is their calibration, at their image size, and that they are in step. "
            "`bodyfit calibrate` can find their places and times."
        )


def _check_views_meet_markers(recording: Recording, take: TakeData) -> None:
    """Views can agree with each other and still be in another frame, or on another clock, than the markers."""
    sample = take.at(slice(None, None, 1 + len(take) // 60))
    if sample.views is None or not sample.markers.seen.any():
        return
    cameras = sample.views.cameras
    directions = rays(cameras, sample.views.pixels)
    tracks = sample.markers.positions.swapaxes(0, 1)
    misses = np.fmin.reduce([ray_distances(cameras, directions, track[:, None, None]) for track in tracks])
    # The nearer ones, since markers need not cover the body.
    miss = summarise_finite(lambda known: np.percentile(known, 30), misses[sample.views.confidence > 0])
    if miss and miss > LARGEST_MARKER_MISS:
        raise InputError(
            f"{recording.origin}: its keypoints pass {miss:.2f} m from the nearest marker. Put "
            f"{recording.paths['cameras']} in the markers' frame and on their clock with `bodyfit calibrate --markers`."
        )

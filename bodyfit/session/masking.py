"""Asking a detector for the subject's mask in a few frames of each video, from which calibration takes their build."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import KeypointFile
from bodyfit.detection.detector import SegmentingDetector, box_of
from bodyfit.io.masks import write_mask
from bodyfit.io.video import Footage
from bodyfit.session.workers import Workers

MASKS_PER_CAMERA = 6


def masks_folder(keypoint_file: Path) -> Path:
    """Where the masks that were made with these keypoints are."""
    return keypoint_file.with_name(f".{keypoint_file.stem}.masks")


def detect_masks(
    detector: SegmentingDetector, footage: Sequence[Footage], file: KeypointFile, folder: Path, workers: Workers
) -> None:
    """Fill a folder with masks of the one person of a keypoint file."""
    views = file.views
    assert views is not None
    strides = np.broadcast_to(file.stride, len(footage))
    is_parallel = getattr(detector, "parallel", False)

    def run(camera: int) -> None:
        arguments = (detector, footage[camera], file.keypoints[camera], int(strides[camera]), folder, views[camera])
        return workers.run(_mask_camera, *arguments) if is_parallel else _mask_camera(*arguments)

    list(workers.each(run, range(len(footage))) if is_parallel else map(run, range(len(footage))))


def _mask_camera(
    detector: SegmentingDetector,
    footage: Footage,
    keypoints: Float[np.ndarray, "T N 3"],
    stride: int,
    folder: Path,
    view: str,
) -> None:
    # Even an empty folder keeps its place, for views that are matched to cameras by their order.
    (folder / view).mkdir(parents=True, exist_ok=True)
    pixels = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan)
    rows = (np.arange(MASKS_PER_CAMERA) + 0.5) * len(keypoints) / MASKS_PER_CAMERA
    for frame, picture in footage.pictures((stride * rows.astype(int)).tolist()):
        box = box_of(pixels[frame // stride])
        mask = None if box is None else detector.segment(picture, box)
        if mask is None:
            continue
        if np.shape(mask) != picture.shape[:2]:
            raise InputError(f"The detector {detector.name!r} must give a mask of the image's own height and width.")
        write_mask(folder, view, frame, np.asarray(mask) > 0.5)

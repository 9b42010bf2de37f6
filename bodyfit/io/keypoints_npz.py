"""Keypoints in npz: the fields of a `KeypointFile`, of which only `keypoints` and `fps` are needed."""

from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import KeypointFile
from bodyfit.io.files import read_arrays, reading, write_arrays

FIX = "It needs `keypoints`, (cameras, frames, points, 3), and `fps`."
SLOWEST = 0.01
"""Frames a second."""


def read_keypoints(path: Path) -> KeypointFile:
    """Read a keypoint file. Its keys may be in any letter case.

    Raises:
        InputError: An array is missing, or does not have an entry for each camera. The message names the file.
    """
    with reading(path, "a keypoint file", FIX):
        arrays = {key.lower(): value for key, value in read_arrays(path).items()}
        names = tuple(map(str, arrays["names"])) if "names" in arrays else None
        views = tuple(map(str, arrays["views"])) if "views" in arrays else None
        keypoints = arrays["keypoints"].astype(np.float32)
        fps = arrays["fps"].astype(float).squeeze()
        sizes = arrays.get("sizes")
        stride = arrays.get("stride", np.array(1))
        per_camera = [field for field in (fps, views, sizes, stride) if field is not None and np.ndim(field)]
        if any(len(field) != len(keypoints) for field in per_camera):
            raise InputError("`fps`, `views`, `sizes` and `stride` must each have an entry for every camera.")
        if not (fps >= SLOWEST).all():
            raise InputError(f"`fps` is {fps.min():g}. Set it to the video's frame rate.")
        if not ((stride < 1e5) & (stride == stride // 1)).all():
            raise InputError("`stride` must be a whole number of video frames.")
        if sizes is not None and (sizes.shape[1:] != (2,) or not (sizes > 0).all()):
            raise InputError("`sizes` must be each camera's width and height in pixels.")
        return KeypointFile(keypoints, fps if fps.ndim else fps.item(), names, views, sizes, np.maximum(stride, 1))


def write_keypoints(path: Path, file: KeypointFile, **more: str) -> None:
    """Write a keypoint file atomically. `more` are further keys, which reading ignores."""
    write_arrays(path, {key: value for key, value in file._asdict().items() if value is not None} | more)

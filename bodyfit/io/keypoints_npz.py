"""Keypoints in npz: the fields of a `KeypointFile`, of which only `keypoints` and `fps` are needed."""

from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import KeypointFile
from bodyfit.io.files import read_arrays, reading, write_arrays

FIX = "It needs `keypoints`, (cameras, frames, points, 3), and `fps`."
SLOWEST = 0.01


def read_keypoints(path: Path) -> KeypointFile:
    with reading(path, "a keypoint file", FIX):
        arrays = {key.lower(): value for key, value in read_arrays(path).items()}
        names, views = (tuple(map(str, arrays[key])) if key in arrays else None for key in ("names", "views"))
        keypoints = arrays["keypoints"].astype(np.float32)
        fps = arrays["fps"].astype(float).squeeze()
        sizes = arrays.get("sizes")
        stride = arrays.get("stride", np.array(1))
        if any(
            each is not None and np.ndim(each) and len(each) != len(keypoints) for each in (fps, views, sizes, stride)
        ):
            raise InputError("`fps`, `views`, `sizes` and `stride` must each have an entry for every camera.")
        if not (fps >= SLOWEST).all():
            raise InputError(f"`fps` is {fps.min():g}. Set it to the video's frame rate.")
        if not ((stride < 1e5) & (stride == stride // 1)).all():
            raise InputError("`stride` must be a whole number of video frames.")
        if sizes is not None and (sizes.shape[1:] != (2,) or not (sizes > 0).all()):
            raise InputError("`sizes` must be each camera's width and height in pixels.")
        return KeypointFile(keypoints, fps if fps.ndim else fps.item(), names, views, sizes, np.maximum(stride, 1))


def write_keypoints(path: Path, file: KeypointFile, **more: str) -> None:
    write_arrays(path, {key: value for key, value in file._asdict().items() if value is not None} | more)

"""Keypoints in npz: `keypoints` [camera, frame, (person,) point, (x, y, confidence)], `fps`, and maybe `names`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.io.files import read_arrays, reading, write_arrays

FIX = "It needs `keypoints`, (cameras, frames, points, 3), and `fps`."


class KeypointFile(NamedTuple):
    keypoints: Float[np.ndarray, "C T ... N 3"]
    fps: float
    names: tuple[str, ...] | None = None


def read_keypoints(path: Path) -> KeypointFile:
    with reading(path, "a keypoint file", FIX):
        arrays = {key.lower(): value for key, value in read_arrays(path).items()}
        names = tuple(map(str, arrays["names"])) if "names" in arrays else None
        return KeypointFile(arrays["keypoints"].astype(np.float32), float(arrays["fps"].item()), names)


def write_keypoints(path: Path, file: KeypointFile) -> None:
    write_arrays(path, {key: value for key, value in file._asdict().items() if value is not None})

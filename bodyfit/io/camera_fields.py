"""One camera from the numbers that every format has in some form."""

from typing import Any
from xml.etree import ElementTree

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.geometry.image_grids import joined
from bodyfit.geometry.projection import FISHEYE, OPENCV, Cameras
from bodyfit.geometry.rotations import from_axis_angle


def camera_of(
    matrix: Any, distortion: Any, rotation: Any, translation: Any, size: Any = None, lens: int = OPENCV
) -> Cameras:
    """World-to-camera. The rotation is a matrix or Rodrigues' vector. With no size, the centre is the middle."""
    matrix, distortion, rotation = (np.array(field, float) for field in (matrix, distortion, rotation))
    matrix = matrix.reshape(3, 3)
    distortion = distortion.ravel()
    if np.abs(matrix[[1, 2, 2, 2], [0, 0, 1, 2]] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError("a camera's matrix does not end in the row 0, 0, 1. If it is MATLAB's, transpose it.")
    if abs(matrix[0, 1]) > 1e-3 * matrix[0, 0] or distortion[4 if lens == FISHEYE else 8 :].any():
        raise InputError("a camera has skew, or a thin-prism or tilted lens. Calibrate it without those.")
    rotation = rotation.reshape(3, 3) if rotation.size == 9 else from_axis_angle(rotation.reshape(3))
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise InputError("a camera's rotation is not a rotation. Export the calibration again.")
    full = np.r_[np.r_[distortion, np.zeros(8)][:8], lens]
    size = 2 * matrix[:2, 2] if size is None else np.array(size, float).reshape(2)
    fields = (
        rotation,
        np.array(translation, float).reshape(3),
        matrix.diagonal()[:2],
        matrix[:2, 2],
        full if full[5:].any() else full[:5],
        size,
    )
    return Cameras(*(field[None] for field in fields))


def rig_of(cameras: dict[str, Cameras], sized: bool = True) -> Rig:
    if not cameras:
        raise InputError("it describes no camera. Export the calibration again.")
    return Rig(joined(list(cameras.values())), tuple(cameras), np.zeros(len(cameras)), sized)


def matrix_of(focal: Any, centre: Any) -> np.ndarray:
    fx, fy = np.ravel(focal)
    cx, cy = np.ravel(centre)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def xml_of(content: bytes) -> ElementTree.Element:
    """Python's parser fetches nothing, and without a DOCTYPE no entity can swell."""
    if b"<!DOCTYPE" in content.replace(b"\0", b""):
        raise InputError("it has a DOCTYPE, as no calibration has. Export it again.")
    return ElementTree.fromstring(content)

"""One camera from the numbers that every format has in some form."""

from typing import Any
from xml.etree import ElementTree

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.geometry.image_grids import concatenate_cameras
from bodyfit.geometry.projection import FISHEYE, OPENCV, Cameras
from bodyfit.geometry.rotations import from_axis_angle


def camera_of(
    matrix: Any, distortion: Any, rotation: Any, translation: Any, size: Any = None, lens: int = OPENCV
) -> Cameras:
    """One camera, from numbers in any nesting or as text.

    Args:
        matrix: The 3×3 intrinsic matrix, in pixels.
        distortion: In OpenCV's order. Those left off are zero.
        rotation: From the world to the camera, as a matrix or Rodrigues' vector.
        translation: From the world to the camera, in the file's unit.
        size: The image's width and height. By default, twice the principal point.
        lens: `OPENCV`, `FISHEYE` or `FIT3D`.

    Raises:
        InputError: The matrix is transposed or skewed, the lens is of another model, or the rotation is not one.
    """
    matrix = np.array(matrix, float).reshape(3, 3)
    distortion = np.array(distortion, float).ravel()
    rotation = np.array(rotation, float)
    if np.abs(matrix[[1, 2, 2, 2], [0, 0, 1, 2]] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError("a camera's matrix does not end in the row 0, 0, 1. If it is MATLAB's, transpose it.")
    if abs(matrix[0, 1]) > 1e-3 * matrix[0, 0] or distortion[4 if lens == FISHEYE else 8 :].any():
        raise InputError("a camera has skew, or a thin-prism or tilted lens. Calibrate it without those.")
    rotation = rotation.reshape(3, 3) if rotation.size == 9 else from_axis_angle(rotation.reshape(3))
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise InputError("a camera's rotation is not a rotation. Export the calibration again.")
    coefficients = np.r_[np.r_[distortion, np.zeros(8)][:8], lens]
    centre = matrix[:2, 2]
    camera = Cameras(
        rotation=rotation,
        translation=np.array(translation, float).reshape(3),
        focal=matrix.diagonal()[:2],
        centre=centre,
        distortion=coefficients if coefficients[5:].any() else coefficients[:5],
        size=2 * centre if size is None else np.array(size, float).reshape(2),
    )
    return Cameras(*(field[None] for field in camera))


def rig_of(cameras: dict[str, Cameras], sized: bool = True) -> Rig:
    """Named cameras as a rig with no time offsets. `sized` is whether the file gave their image sizes."""
    if not cameras:
        raise InputError("it describes no camera. Export the calibration again.")
    return Rig(concatenate_cameras(list(cameras.values())), tuple(cameras), np.zeros(len(cameras)), sized)


def matrix_of(focal: Any, centre: Any) -> np.ndarray:
    """The intrinsic matrix for two focal lengths and a principal point, in pixels."""
    fx, fy = np.ravel(focal)
    cx, cy = np.ravel(centre)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def xml_of(content: bytes) -> ElementTree.Element:
    """Parse XML that has no DOCTYPE. Python's parser fetches nothing, and without one no entity can swell."""
    if b"<!DOCTYPE" in content.replace(b"\0", b""):
        raise InputError("it has a DOCTYPE, as no calibration has. Export it again.")
    return ElementTree.fromstring(content)

"""Markers, keypoints and cameras that a caller gives as arrays, checked and put in the same form as parsed files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bodyfit.body.skeleton_names import SKELETONS
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.records import plain_key
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.capture.units import METRES_PER_UNIT, unit_symbol
from bodyfit.geometry.projection import Cameras
from bodyfit.io.cameras import FARTHEST_CAMERA
from bodyfit.io.files import check_points, naming

CAMERA_SHAPES = {"rotation": (3, 3), "translation": (3,), "focal": (2,), "centre": (2,), "size": (2,)}
"""Of each field of one camera."""


@dataclass(frozen=True, eq=False)
class Arrays:
    """Those parts of a take that are in memory and have no file."""

    markers: MarkerFile | None = None
    keypoints: KeypointFile | None = None
    cameras: Rig | None = None

    @property
    def names(self) -> dict[str, Path]:
        """What messages and records call each part in place of a file's name, such as `<markers>`."""
        return {kind: Path(f"<{kind}>") for kind, part in vars(self).items() if part is not None}

    def digest(self, kind: str) -> str:
        """The SHA-256 of the `markers`, `keypoints` or `cameras`."""
        parts: Sequence[Any] = ()
        if kind == "markers" and self.markers:
            parts = (self.markers.markers.labels, self.markers.markers.positions, self.markers.fps, self.markers.unit)
        elif kind == "keypoints" and self.keypoints:
            parts = (self.keypoints.keypoints, self.keypoints.fps, self.keypoints.names or ())
        elif kind == "cameras" and self.cameras:
            parts = self.cameras.cameras
        digest = hashlib.sha256()
        for array in map(np.ascontiguousarray, parts):
            digest.update(str(array.shape).encode())
            digest.update(array.data)
        return digest.hexdigest()


def markers_from_array(
    positions: ArrayLike, labels: Sequence[str] | None, fps: float | None, unit: str = "m"
) -> MarkerFile:
    """Check an array of markers.

    Args:
        positions: (frames, markers, 3), with NaN in gaps.
        labels: One for each marker.
        fps: Frames a second.
        unit: Of the positions.

    Raises:
        InputError: One is missing, or they don't agree.
    """
    array = _as_numbers(positions, "Markers")
    if labels is None or isinstance(labels, str) or not fps or array.shape[1:] != (len(labels), 3) or not array.size:
        label_count = "no" if labels is None else 1 if isinstance(labels, str) else len(labels)
        raise InputError(
            "Markers must be an array (frames, markers, 3) with `labels`, one for each marker, and `fps`. "
            f"Got {array.shape}, {label_count} labels and fps={fps!r}."
        )
    if unit_symbol(unit) not in METRES_PER_UNIT:
        raise unknown("unit", unit, METRES_PER_UNIT)
    with naming(Path("<markers>")):
        check_points(*array.shape[:2])
    return MarkerFile(Markers(tuple(map(str, labels)), array), _as_rate(fps), unit=unit)


def skeleton_labels(keypoint_set: str) -> tuple[str, ...]:
    """The labels of an array of 3D keypoints that are in a common skeleton's order.

    Raises:
        InputError: No skeleton has this name.
    """
    if plain_key(keypoint_set) not in SKELETONS:
        raise unknown("keypoint set", keypoint_set, SKELETONS)
    return SKELETONS[plain_key(keypoint_set)]


def keypoints_from_array(keypoints: ArrayLike, names: Sequence[str] | None, fps: float | None) -> KeypointFile:
    """Check an array of keypoints.

    Args:
        keypoints: (cameras, frames, points, 3) or (cameras, frames, people, points, 3): x and y in pixels, then a
            confidence from 0 to 1.
        names: One for each point. None for MediaPipe's order.
        fps: Frames a second.

    Raises:
        InputError: It has another shape, or no frame rate.
    """
    array = _as_numbers(keypoints, "Keypoints").astype(np.float32)
    if array.ndim not in (4, 5) or array.shape[-1] != 3:
        raise InputError(f"`keypoints` is {array.shape}. It must be (cameras, frames, points, 3).")
    if not fps:
        raise InputError("An array of keypoints needs `fps` or `keypoint_fps`.")
    return KeypointFile(array, _as_rate(fps), None if names is None else tuple(map(str, names)))


def rig_from_cameras(cameras: Cameras) -> Rig:
    """Check some cameras, and name them cam1, cam2, …

    Raises:
        InputError: A field has the wrong shape, or a value that no calibration has.
    """
    cameras = Cameras(*(_as_numbers(field, "Each field of the cameras").astype(float) for field in cameras))
    count = len(np.atleast_2d(cameras.size))
    lens_size = 9 if cameras.distortion.shape[-1:] == (9,) else 5
    for name, shape in (CAMERA_SHAPES | {"distortion": (lens_size,)}).items():
        field = getattr(cameras, name)
        if field.shape != (count, *shape) or not np.isfinite(field).all():
            raise InputError(f"The cameras' `{name}` is {field.shape}. It must be {(count, *shape)}, with no NaN.")
    is_orthonormal = np.allclose(cameras.rotation @ cameras.rotation.mT, np.eye(3), atol=0.01)
    if not (count and is_orthonormal and (np.linalg.det(cameras.rotation) > 0).all()):
        raise InputError("Each camera's `rotation` must be a rotation matrix, from the world to the camera.")
    if min(cameras.focal.min(), cameras.size.min()) <= 0:
        raise InputError("The cameras' `focal` and `size` must be above 0, in pixels.")
    if np.linalg.norm(cameras.translation, axis=1).max() > FARTHEST_CAMERA:
        raise InputError(f"A camera is over {FARTHEST_CAMERA:g} m from the origin. Give `translation` in metres.")
    return Rig(cameras, tuple(f"cam{number + 1}" for number in range(count)), np.zeros(count))


def _as_numbers(values: ArrayLike, description: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{description} must be an array, with as many values in each row.") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{description} must be an array of numbers, not of {array.dtype}. `read_take` reads files.")
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    return array


def _as_rate(fps: float) -> float:
    if not (np.ndim(fps) == 0 and np.asarray(fps).dtype.kind in "fiu" and 0 < fps < np.inf):
        raise InputError(f"`fps` is {fps!r}. Give the number of frames a second.")
    return float(fps)

"""Pose2Sim's camera calibration: a TOML table for each camera, world-to-camera, in metres."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from bodyfit.capture.errors import InputError
from bodyfit.geometry.projection import Cameras
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle
from bodyfit.io.files import read_text, reading, write_text

FIX = "Each camera needs a table with size, matrix, distortions, rotation and translation."
FARTHEST_CAMERA = 200.0


def read_cameras(path: Path) -> tuple[Cameras, tuple[str, ...]]:
    """The cameras in the file's order, and their names."""
    with reading(path, "a Pose2Sim camera file", FIX):
        tables = {
            name: {key.lower(): value for key, value in table.items()}
            for name, table in tomllib.loads(read_text(path)).items()
            if isinstance(table, dict) and name.lower() != "metadata"
        }
        if not tables:
            raise InputError(f"it describes no camera. {FIX}")
        cameras = Cameras(*map(np.stack, zip(*(_camera(*item) for item in tables.items()), strict=True)))
        if not all(np.isfinite(field).all() for field in cameras) or min(cameras.focal.min(), cameras.size.min()) <= 0:
            raise InputError("it holds NaN, or a focal length or image size that is not positive. Calibrate again.")
        if np.linalg.norm(cameras.translation, axis=1).max() > FARTHEST_CAMERA:
            raise InputError(f"a camera is over {FARTHEST_CAMERA:g} m from the origin. Give translations in metres.")
        return cameras, tuple(str(table.get("name", name)) for name, table in tables.items())


def write_cameras(path: Path, cameras: Cameras, names: tuple[str, ...]) -> None:
    tables = {
        name: {
            "name": name,
            "size": size,
            "matrix": [[focal[0], 0.0, centre[0]], [0.0, focal[1], centre[1]], [0.0, 0.0, 1.0]],
            "distortions": distortion,
            "rotation": to_axis_angle(np.array(rotation)).tolist(),
            "translation": translation,
            "fisheye": False,
        }
        for name, rotation, translation, focal, centre, distortion, size in zip(
            names, *(field.tolist() for field in cameras), strict=True
        )
    }
    write_text(path, tomli_w.dumps(tables))


def _camera(name: str, table: dict[str, Any]) -> tuple[np.ndarray, ...]:
    matrix, distortion = np.array(table["matrix"], float).reshape(3, 3), np.array(table["distortions"], float).ravel()
    if table.get("fisheye") or distortion[5:].any() or matrix[0, 1]:
        raise InputError(f"camera {name} is not a pinhole with k1, k2, p1, p2 and k3. Calibrate it with that model.")
    rotation, translation = (np.array(table[key], float).reshape(3) for key in ("rotation", "translation"))
    size = np.array(table["size"], float).reshape(2)
    return (
        from_axis_angle(rotation),
        translation,
        matrix.diagonal()[:2],
        matrix[:2, 2],
        np.r_[distortion, [0] * 5][:5],
        size,
    )

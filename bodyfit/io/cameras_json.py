"""The JSON calibrations of CMU Panoptic, with all the cameras in one file, and of Fit3D, with one to a file."""

import json
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.geometry.projection import FIT3D, Cameras, rays, within_lens
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of
from bodyfit.io.files import read_text

WORST_LENS_PX = 3.0


def read_json_rig(*paths: Path) -> Rig:
    """Read Panoptic's one file, or Fit3D's file for each camera."""
    documents = [json.loads(read_text(path)) for path in paths]
    if "cameras" in documents[0]:
        return _panoptic(documents[0]["cameras"])
    cameras = {path.parent.name: _fit3d(document) for path, document in zip(paths, documents, strict=True)}
    return rig_of(cameras, sized=False)


def _panoptic(entries: list[dict]) -> Rig:
    cameras = {}
    for entry in entries:
        if entry["name"] in cameras:
            raise InputError("two of its cameras have the same name. Rename one.")
        translation = np.array(entry["t"], float) / 100  # From centimetres.
        cameras[entry["name"]] = camera_of(entry["K"], entry["distCoef"], entry["R"], translation, entry["resolution"])
    return rig_of(cameras)


def _fit3d(document: dict) -> Cameras:
    lens = document["intrinsics_w_distortion"]
    rotation = np.array(document["extrinsics"]["R"], float)
    k1, k2, k3 = np.ravel(lens["k"])
    p1, p2 = np.ravel(lens["p"])
    translation = -rotation @ np.array(document["extrinsics"]["T"], float).ravel()
    return camera_of(matrix_of(lens["f"], lens["c"]), [k1, k2, p1, p2, k3], rotation, translation, lens=FIT3D)


def fit3d_camera(camera: Cameras) -> dict:
    """One camera as Fit3D's JSON has it.

    Its lens model is not OpenCV's, so the coefficients are a least-squares fit over a grid on the image.

    Raises:
        InputError: That fit misses by over `WORST_LENS_PX`, at the 75th percentile.
    """
    grid = np.mgrid[0:1:21j, 0:1:21j].reshape(2, -1).T * camera.size
    grid = grid[within_lens(camera, grid[None])[0]]
    directions = rays(camera, grid[None])[0] @ camera.rotation[0].T
    ideal = directions[:, :2] / directions[:, 2:]
    r2 = (ideal**2).sum(1, keepdims=True)
    x, y = ideal.T[..., None]
    columns = [
        *(ideal * r2**power for power in (1, 2, 3)),
        ideal * y + r2 * (0, 1),
        ideal * x + r2 * (1, 0),
    ]
    basis = np.stack(columns, axis=-1).reshape(-1, 5)
    displacements = ((grid - camera.centre) / camera.focal - ideal).ravel()
    coefficients = np.linalg.lstsq(basis, displacements)[0]
    miss_px = np.percentile(np.abs(basis @ coefficients - displacements), 75) * camera.focal.max()
    if miss_px > WORST_LENS_PX:
        raise InputError(
            f"Fit3D's lens model misses one of these cameras by {miss_px:.0f} px. Undistort its video first."
        )
    pinhole = {"f": camera.focal[0], "c": camera.centre[0]}
    return {
        "extrinsics": {"R": camera.rotation[0], "T": camera.positions},
        "intrinsics_w_distortion": {
            "f": camera.focal,
            "c": camera.centre,
            "k": coefficients[None, :3],
            "p": coefficients[None, 3:],
        },
        "intrinsics_wo_distortion": pinhole,
    }

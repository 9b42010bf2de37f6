"""The JSON calibrations of CMU Panoptic, with all the cameras in one file, and of Fit3D, with one to a file."""

import json
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.geometry.projection import FIT3D, Cameras, rays
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of
from bodyfit.io.files import read_text

WORST_LENS_PX = 3.0


def read_json_rig(*paths: Path) -> Rig:
    documents = [json.loads(read_text(path)) for path in paths]
    if "cameras" in documents[0]:
        cameras = {
            camera["name"]: camera_of(
                camera["K"], camera["distCoef"], camera["R"], np.array(camera["t"], float) / 100, camera["resolution"]
            )
            for camera in documents[0]["cameras"]
        }
        if len(cameras) < len(documents[0]["cameras"]):
            raise InputError("two of its cameras have the same name. Rename one.")
        return rig_of(cameras)
    return rig_of(
        {path.parent.name: _fit3d(document) for path, document in zip(paths, documents, strict=True)}, sized=False
    )


def _fit3d(document: dict) -> Cameras:
    lens = document["intrinsics_w_distortion"]
    rotation = np.array(document["extrinsics"]["R"], float)
    k1, k2, k3 = np.ravel(lens["k"])
    p1, p2 = np.ravel(lens["p"])
    translation = -rotation @ np.array(document["extrinsics"]["T"], float).ravel()
    return camera_of(matrix_of(lens["f"], lens["c"]), [k1, k2, p1, p2, k3], rotation, translation, lens=FIT3D)


def fit3d_camera(camera: Cameras) -> dict:
    """Its lens is not OpenCV's, so the coefficients are those that come nearest over the image."""
    grid = np.mgrid[0:1:21j, 0:1:21j].reshape(2, -1).T * camera.size
    ahead = rays(camera, grid[None])[0] @ camera.rotation[0].T
    ideal = ahead[:, :2] / ahead[:, 2:]
    squared = (ideal**2).sum(1, keepdims=True)
    x, y = ideal.T[..., None]
    columns = [
        *(ideal * squared**power for power in (1, 2, 3)),
        ideal * y + squared * (0, 1),
        ideal * x + squared * (1, 0),
    ]
    basis = np.stack(columns, axis=-1).reshape(-1, 5)
    wanted = ((grid - camera.centre) / camera.focal - ideal).ravel()
    coefficients = np.linalg.lstsq(basis, wanted)[0]
    miss = np.percentile(np.abs(basis @ coefficients - wanted), 75) * camera.focal.max()
    if miss > WORST_LENS_PX:
        raise InputError(f"Fit3D's lens model misses one of these cameras by {miss:.0f} px. Undistort its video first.")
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

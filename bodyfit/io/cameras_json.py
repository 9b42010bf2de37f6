"""The JSON calibrations of CMU Panoptic, with all the cameras in one file, and of Fit3D, with one to a file."""

import json
from pathlib import Path

import numpy as np

from bodyfit.capture.rig import Rig
from bodyfit.geometry.projection import FIT3D, Cameras
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of
from bodyfit.io.files import read_text


def read_json_rig(*paths: Path) -> Rig:
    documents = [json.loads(read_text(path)) for path in paths]
    if "cameras" in documents[0]:
        cameras = {
            camera["name"]: camera_of(
                camera["K"], camera["distCoef"], camera["R"], np.array(camera["t"]) / 100, camera["resolution"]
            )
            for camera in documents[0]["cameras"]
        }
        return rig_of(cameras)
    return rig_of(
        {path.parent.name: _fit3d(document) for path, document in zip(paths, documents, strict=True)}, sized=False
    )


def _fit3d(document: dict) -> Cameras:
    lens, rotation = document["intrinsics_w_distortion"], np.array(document["extrinsics"]["R"], float)
    (k1, k2, k3), (p1, p2) = np.ravel(lens["k"]), np.ravel(lens["p"])
    translation = -rotation @ np.ravel(document["extrinsics"]["T"])
    return camera_of(matrix_of(lens["f"], lens["c"]), [k1, k2, p1, p2, k3], rotation, translation, lens=FIT3D)

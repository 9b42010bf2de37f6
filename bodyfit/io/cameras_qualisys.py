"""Qualisys' `.qca.txt`."""

from pathlib import Path

import numpy as np

from bodyfit.capture.rig import Rig
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of, xml_of

SUBPIXELS = 64
DISTORTION = (
    "radialDistortion1",
    "radialDistortion2",
    "tangentalDistortion1",
    "tangentalDistortion2",
    "radialDistortion3",
)


def read_qualisys_rig(path: Path) -> Rig:
    """The video cameras, if there are marker cameras too. Binned video shows by its size, like any that is resized."""
    listed = [camera for camera in xml_of(path.read_bytes()).iterfind("cameras/camera") if camera.get("active") != "0"]
    cameras = {}
    for camera in [
        c for c in listed if any(word in c.get("model", "").lower() for word in ("video", "210c"))
    ] or listed:
        view, pose, lens = (
            {key: float(value) for key, value in camera.findall(tag)[0].attrib.items()}
            for tag in ("fov_video", "transform", "intrinsic")
        )
        focal, centre = (
            np.array([lens[f"{name}U"], lens[f"{name}V"]]) / SUBPIXELS for name in ("focalLength", "centerPoint")
        )
        rotation = np.diag([1, -1, -1]) @ [[pose[f"r{row}{column}"] for column in "123"] for row in "123"]
        cameras[camera.attrib["serial"]] = camera_of(
            matrix_of(focal, centre - (view["left"], view["top"])),
            [lens.get(name, 0) for name in DISTORTION],
            rotation,
            -rotation @ [pose[axis] / 1000 for axis in "xyz"],
            (view["right"] - view["left"] + 1, view["bottom"] - view["top"] + 1),
        )
    return rig_of(cameras)

"""Qualisys' `.qca.txt`."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bodyfit.capture.rig import Rig
from bodyfit.geometry.projection import Cameras
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of, xml_of

SUBPIXELS = 64
"""Qualisys gives focal lengths and principal points in 64ths of a pixel."""
DISTORTION = (
    "radialDistortion1",
    "radialDistortion2",
    "tangentalDistortion1",
    "tangentalDistortion2",
    "radialDistortion3",
)


def read_qualisys_rig(path: Path) -> Rig:
    """Read the calibrated cameras that can record video or, if there are none, the marker cameras.

    Binned video needs nothing here: it shows by its size, like any that is resized.
    """
    cameras = xml_of(path.read_bytes()).iterfind("cameras/camera")
    active = [camera for camera in cameras if camera.get("active") != "0" and camera.get("calibrated") != "false"]
    chosen = list(filter(_is_video, active)) or active
    return rig_of({camera.attrib["serial"]: _camera(camera) for camera in chosen})


def _is_video(camera: Element) -> bool:
    model = camera.get("model", "").lower()
    return any(word in model for word in ("video", "hybrid", "210c"))


def _camera(camera: Element) -> Cameras:
    def numbers(tag: str) -> dict[str, float]:
        return {key: float(value) for key, value in camera.findall(tag)[0].attrib.items()}

    view = numbers("fov_video")
    pose = numbers("transform")
    lens = numbers("intrinsic")
    focal = np.array([lens["focalLengthU"], lens["focalLengthV"]]) / SUBPIXELS
    centre = np.array([lens["centerPointU"], lens["centerPointV"]]) / SUBPIXELS
    # Qualisys' cameras look along −z, with y up.
    rotation = np.diag([1, -1, -1]) @ [[pose[f"r{row}{column}"] for column in "123"] for row in "123"]
    return camera_of(
        matrix=matrix_of(focal, centre - (view["left"], view["top"])),
        distortion=[lens.get(name, 0) for name in DISTORTION],
        rotation=rotation,
        translation=-rotation @ [pose[axis] / 1000 for axis in "xyz"],
        size=(view["right"] - view["left"] + 1, view["bottom"] - view["top"] + 1),
    )

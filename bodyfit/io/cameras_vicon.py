"""Vicon's `.xcp`."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit.capture.rig import Rig
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of, xml_of


def read_vicon_rig(path: Path) -> Rig:
    """The video cameras, if it says which they are."""
    listed = [
        (camera, frames[0])
        for camera in xml_of(path.read_bytes()).iter("Camera")
        if (frames := camera.findall("KeyFrames/KeyFrame"))
    ]
    cameras = {}
    for camera, frame in [pair for pair in listed if _is_video(pair[0])] or listed:
        size = _numbers(camera.attrib["SENSOR_SIZE"])
        centre = _numbers(frame.attrib["PRINCIPAL_POINT"])
        focal = float(frame.attrib["FOCAL_LENGTH"])
        rotation = Rotation.from_quat(_numbers(frame.attrib["ORIENTATION"])).as_matrix()
        # VICON_RADIAL2 begins with its model's name and its centre, which is the principal point.
        radial = frame.get("VICON_RADIAL2", "").split()[3:] or frame.get("VICON_RADIAL", "").split()
        cameras[camera.attrib["DEVICEID"]] = camera_of(
            matrix_of((focal, focal / float(camera.get("PIXEL_ASPECT_RATIO", 1))), centre),
            _as_opencv(np.array(radial, float), focal, float(np.linalg.norm(np.maximum(centre, size - centre)))),
            rotation,
            -rotation @ _numbers(frame.attrib["POSITION"]) / 1000,
            size,
        )
    return rig_of(cameras)


def _is_video(camera: Element) -> bool:
    described = f"{camera.get('TYPE')} {camera.get('DISPLAY_TYPE')}".lower()
    return camera.get("ISDV") == "1" or any(
        word in described for word in ("video", "vue", "basler", "blackfly", "720c")
    )


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _as_opencv(radial: np.ndarray, focal: float, widest: float) -> list[float]:
    """Vicon's polynomial, in pixels, corrects a raw radius. OpenCV's distorts an ideal one, so it is fitted to it."""
    raw = np.linspace(0, widest, 200)[1:]
    ideal = raw * np.polynomial.polynomial.polyval(raw**2, np.r_[1, radial])
    k1, k2, k3 = np.linalg.lstsq((ideal[:, None] / focal) ** [3, 5, 7], (raw - ideal) / focal)[0]
    return [k1, k2, 0, 0, k3]

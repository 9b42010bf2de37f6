"""Vicon's `.xcp`."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit.capture.rig import Rig
from bodyfit.geometry.projection import Cameras
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of, xml_of

KEY_FRAME = "KeyFrames/KeyFrame"
"""The element that holds a camera's calibration."""


def read_vicon_rig(path: Path) -> Rig:
    """Read the calibrated video cameras or, if none is known to be one, all the calibrated cameras."""
    calibrated = [camera for camera in xml_of(path.read_bytes()).iter("Camera") if camera.findall(KEY_FRAME)]
    chosen = list(filter(_is_video, calibrated)) or calibrated
    return rig_of({camera.attrib["DEVICEID"]: _camera(camera) for camera in chosen})._replace(windowed=True)


def _camera(camera: Element) -> Cameras:
    key_frame = camera.findall(KEY_FRAME)[0]
    size = _numbers(camera.attrib["SENSOR_SIZE"])
    centre = _numbers(key_frame.attrib["PRINCIPAL_POINT"])
    focal = float(key_frame.attrib["FOCAL_LENGTH"])
    rotation = Rotation.from_quat(_numbers(key_frame.attrib["ORIENTATION"])).as_matrix()
    # VICON_RADIAL2 begins with its model's name and its centre, which is the principal point.
    radial = key_frame.get("VICON_RADIAL2", "").split()[3:] or key_frame.get("VICON_RADIAL", "").split()
    corner_radius = float(np.linalg.norm(np.maximum(centre, size - centre)))
    return camera_of(
        matrix=matrix_of((focal, focal / float(camera.get("PIXEL_ASPECT_RATIO", 1))), centre),
        distortion=_as_opencv(np.array(radial, float), focal, corner_radius),
        rotation=rotation,
        translation=-rotation @ _numbers(key_frame.attrib["POSITION"]) / 1000,
        size=size,
    )


def _is_video(camera: Element) -> bool:
    kind = f"{camera.get('TYPE')} {camera.get('DISPLAY_TYPE')}".lower()
    return camera.get("ISDV") == "1" or any(word in kind for word in ("video", "vue", "basler", "blackfly", "720c"))


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _as_opencv(radial: np.ndarray, focal: float, corner_radius: float) -> list[float]:
    """Vicon's polynomial, in pixels, corrects a raw radius. OpenCV's distorts an ideal one, so it is fitted to it."""
    raw = np.linspace(0, corner_radius, 200)[1:]
    ideal = raw * np.polynomial.polynomial.polyval(raw**2, np.r_[1, radial])
    k1, k2, k3 = np.linalg.lstsq((ideal[:, None] / focal) ** [3, 5, 7], (raw - ideal) / focal)[0]
    return [k1, k2, 0, 0, k3]

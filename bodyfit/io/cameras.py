"""Any camera calibration, from a file or a folder of them."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.io.cameras_json import read_json_rig
from bodyfit.io.cameras_opencap import read_opencap_rig
from bodyfit.io.cameras_opencv import read_opencv_rig
from bodyfit.io.cameras_qualisys import read_qualisys_rig
from bodyfit.io.cameras_toml import read_toml_rig
from bodyfit.io.cameras_vicon import read_vicon_rig
from bodyfit.io.files import LARGEST_SETTINGS, reading, visible_paths

READERS: dict[str, Callable[..., Rig]] = {
    ".toml": read_toml_rig,
    ".txt": read_qualisys_rig,
    ".qca": read_qualisys_rig,
    ".xcp": read_vicon_rig,
    ".yml": read_opencv_rig,
    ".yaml": read_opencv_rig,
    ".json": read_json_rig,
    ".pickle": read_opencap_rig,
    ".pkl": read_opencap_rig,
}
FIX = "Give one of Pose2Sim, Anipose, Caliscope, Qualisys, Vicon, EasyMocap, Panoptic, OpenCap or Fit3D."
FARTHEST_CAMERA = 200.0
LARGEST_IMAGE = 2**15
LONGEST_OFFSET = 36_000
"""Metres, pixels and seconds."""


def camera_files(path: Path, take: str = "") -> list[Path]:
    """The files that make up the calibration at `path`: some formats have several, and Fit3D a set for each `take`."""
    if re.fullmatch(r"(in|ex)tri\.ya?ml", path.name):
        return sorted(path.parent.glob("[ie][nx]tri.y*ml")) or [path]
    if not path.is_dir():
        return [path]
    layouts = (  # EasyMocap's, Fit3D's, and then OpenCap's three.
        path.glob("[ie][nx]tri.y*ml"),
        (file for file in path.glob("*/*.json") if file.stem == take),
        (file for depth in ("", "*/", "*/*/") for file in path.glob(f"{depth}cameraIntrinsicsExtrinsics.pickle")),
        path.glob("*.pickle"),
        path.glob("*/cameraIntrinsics.pickle"),
    )
    for layout in layouts:
        files = visible_paths(layout)
        if files:
            return files
    return [path]


def read_rig(path: Path, take: str = "") -> Rig:
    """Read a calibration in any known format.

    Args:
        path: A file or a folder.
        take: The take's name, by which Fit3D's files are chosen.

    Returns:
        The cameras in the file's order, in metres.

    Raises:
        InputError: It can't be read, or its numbers can't be a camera's. The message names the file.
    """
    files = camera_files(path, take)
    for file in files:
        with reading(file, "a camera calibration", FIX, LARGEST_SETTINGS):
            if file.is_file() and not file.stat().st_size:
                raise InputError("it is empty. Export the calibration again.")
    with reading(path, "a camera calibration", FIX):
        reader = READERS.get(files[0].suffix.lower())
        if reader is None or files[0].is_dir():
            for_take = f", for {take}" if path.is_dir() else ""
            raise InputError(f"no camera calibration is known by such a name{for_take}. {FIX}")
        rig = reader(*files)
        cameras = rig.cameras
        in_range = all((np.abs(field) < 1e9).all() for field in (*cameras, rig.offsets))
        if not in_range or min(cameras.focal.min(), cameras.size.min()) <= 0:
            raise InputError("it holds NaN, a huge number, or a focal length or size of 0 or less. Calibrate again.")
        if cameras.size.max() > LARGEST_IMAGE or np.abs(rig.offsets).max() > LONGEST_OFFSET:
            raise InputError("an image size or a time offset in it is far too large. Export the calibration again.")
        if np.linalg.norm(cameras.translation, axis=1).max() > FARTHEST_CAMERA:
            raise InputError(f"a camera is over {FARTHEST_CAMERA:g} m from the origin. Check its units.")
        return rig

"""Finding the calibration that goes with a take."""

import re
from pathlib import Path

from bodyfit.capture.errors import InputError
from bodyfit.io.cameras import camera_files, read_rig
from bodyfit.io.files import open_text, visible_paths
from bodyfit.pipeline.sources import Source, is_unplaced
from bodyfit.session.config import LEVELS_ABOVE

CALIBRATION_NAME = re.compile(r".*\.(qca\.txt|xcp)|intri\.ya?ml|calibration_.*\.json", re.IGNORECASE)
"""Of Qualisys, Vicon, EasyMocap and Panoptic."""


def with_nearest_cameras(source: Source, take_folder: Path, root: Path) -> Source:
    """A take with the nearest calibration at or above its folder, or with a fault if two are equally near.

    Args:
        source: The take.
        take_folder: Where the search begins.
        root: The folder that the user gave. The search ends `LEVELS_ABOVE` it.
    """
    levels = len(take_folder.relative_to(root).parts) + LEVELS_ABOVE
    for folder in (take_folder, *take_folder.resolve().parents)[: levels + 1]:
        calibrations = _calibrations_in(folder)
        if len(calibrations) > 1:
            names = f"{calibrations[0].name} and {calibrations[1].name}"
            fault = f"{folder}: both {names} describe cameras. Choose with --cameras."
            return source.changed(faults=source.faults | {"cameras": fault})
        if calibrations:
            return source.changed(cameras=calibrations[0])
    return source


def _calibrations_in(folder: Path) -> list[Path]:
    """Only those in TOML, if there are any: the other formats are converted to it."""
    files = visible_paths(path for pattern in ("*.*", "[cC]alibration/*.*") for path in folder.glob(pattern))
    in_toml = [path for path in files if path.suffix.lower() == ".toml" and _gives_camera_places(path)]
    if in_toml:
        return in_toml
    calibrations = [path for path in files if CALIBRATION_NAME.fullmatch(path.name)]
    if (folder / "camera_parameters").is_dir():  # Fit3D.
        calibrations.append(folder / "camera_parameters")
    if camera_files(folder / "Videos")[0].suffix == ".pickle":  # OpenCap.
        calibrations.append(folder / "Videos")
    return calibrations


def _gives_camera_places(path: Path) -> bool:
    """Whether a TOML file is a calibration with more than lenses. The folders above a session may hold anything."""
    try:
        with open_text(path) as handle:
            has_camera_matrix = re.search(r"(?mi)^[ \t]*matrix\s*=", handle.read(2**16))
        return bool(has_camera_matrix) and not is_unplaced(read_rig(path))
    except InputError:
        return True  # So that a damaged one is reported rather than passed over.
    except OSError:
        return False

"""The TOML calibrations of Pose2Sim, Anipose and Caliscope: a table for each camera, world-to-camera."""

from pathlib import Path

import numpy as np
import tomlkit
from pydantic import TypeAdapter

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.rig import Rig
from bodyfit.capture.units import METRES_PER_UNIT, unit_symbol
from bodyfit.geometry.projection import FISHEYE, FIT3D, OPENCV, lens_kinds
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.io.camera_fields import camera_of, rig_of
from bodyfit.io.files import read_toml, write_text

NO_CAMERAS = ("metadata", "charuco", "checkerboard", "capture_volume")
SURELY_METRES = 60.0
SURELY_MILLIMETRES = 1000.0
"""The distance of the farthest camera from the origin. Anipose keeps the board's unit, and does not say which."""


def read_toml_rig(path: Path) -> Rig:
    document = {name: table for name, table in read_toml(path).items() if isinstance(table, dict)}
    if "cameras" in document and "matrix" not in document["cameras"]:
        document = {f"cam_{name}": table for name, table in document["cameras"].items() if not table.get("ignore")}
    tables = {name: {key.lower(): value for key, value in table.items()} for name, table in document.items()}
    others = {name.lower(): tables.pop(name) for name in list(tables) if name.lower() in NO_CAMERAS}
    names = [str(table.get("name") or name) for name, table in tables.items()]
    cameras = {
        name: camera_of(
            table["matrix"],
            table["distortions"],
            table["rotation"],
            table["translation"],
            table["size"],
            FISHEYE
            if TypeAdapter(bool).validate_python(table.get("fisheye", False))
            else FIT3D
            if table.get("lens") == "fit3d"
            else OPENCV,
        )
        for name, table in zip(names if len(set(names)) == len(names) else tables, tables.values(), strict=True)
    }
    rig = rig_of(cameras)
    farthest = np.linalg.norm(rig.cameras.translation, axis=1).max()
    unit = unit_symbol(others.get("metadata", {}).get("unit", "")) or (
        "mm" if farthest > SURELY_MILLIMETRES else None if farthest > SURELY_METRES else "m"
    )
    if unit is None:
        raise InputError(f'a camera is {farthest:.0f} from the origin. Say in what, as unit = "cm" under [metadata].')
    if unit not in METRES_PER_UNIT:
        raise unknown("unit", unit, METRES_PER_UNIT)
    offsets = np.array([table.get("time_offset", 0) for table in tables.values()], float)
    return Rig(rig.cameras._replace(translation=rig.cameras.translation * METRES_PER_UNIT[unit]), rig.names, offsets)


def write_rig(path: Path, rig: Rig, placed: bool = True) -> None:
    """As Pose2Sim reads it. Cameras that are not `placed` have only their lenses calibrated."""
    tables = {}
    for index, (name, kind) in enumerate(zip(rig.names, lens_kinds(rig.cameras).tolist(), strict=True)):
        rotation, translation, focal, centre, distortion, size = (field[index].tolist() for field in rig.cameras)
        tables[name] = {
            "name": name,
            "size": size,
            "matrix": [[focal[0], 0.0, centre[0]], [0.0, focal[1], centre[1]], [0.0, 0.0, 1.0]],
            "distortions": distortion[: 4 if kind == FISHEYE else 8 if any(distortion[5:8]) else 5],
            "rotation": to_axis_angle(np.array(rotation)).tolist(),
            "translation": translation,
            "fisheye": kind == FISHEYE,
        }
        tables[name] |= {"lens": "fit3d"} if kind == FIT3D else {}
        tables[name] |= {"time_offset": round(float(rig.offsets[index]), 5)} if rig.offsets.any() else {}
    write_text(path, "# The cameras' places are not calibrated yet.\n" * (not placed) + tomlkit.dumps(tables))

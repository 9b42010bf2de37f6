"""The TOML calibrations of Pose2Sim, Anipose and Caliscope: a table for each camera, world-to-camera."""

from pathlib import Path

import numpy as np
import tomlkit
from pydantic import TypeAdapter

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.rig import Rig
from bodyfit.capture.units import METRES_PER_UNIT, unit_symbol
from bodyfit.geometry.projection import FISHEYE, FIT3D, OPENCV, Cameras, lens_kinds
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.io.camera_fields import camera_of, matrix_of, rig_of
from bodyfit.io.files import read_toml, write_text

SURELY_METRES = 60.0
SURELY_MILLIMETRES = 1000.0
"""The distance of the farthest camera from the origin. Anipose keeps the board's unit, and does not say which."""


def read_toml_rig(path: Path) -> Rig:
    """Read the cameras, in metres. Keys may be in any letter case, and a table that has no lens is no camera."""
    document = {name: table for name, table in read_toml(path).items() if isinstance(table, dict)}
    if "cameras" in document and "matrix" not in document["cameras"]:  # Caliscope's later layout.
        document = {f"cam_{name}": table for name, table in document["cameras"].items() if not table.get("ignore")}
    all_tables = {name: _given_fields(table) for name, table in document.items()}
    tables = {name: table for name, table in all_tables.items() if table.keys() & {"matrix", "distortions"}}
    metadata = {name.lower(): table for name, table in all_tables.items()}.get("metadata", {})
    names = [str(table.get("name") or name) for name, table in tables.items()]
    if len(set(names)) < len(names):
        names = list(tables)
    rig = rig_of({name: _camera(table) for name, table in zip(names, tables.values(), strict=True)})
    unit = unit_symbol(metadata.get("unit", "")) or _unit_by_size(rig)
    if unit not in METRES_PER_UNIT:
        raise unknown("unit", unit, METRES_PER_UNIT)
    offsets = np.array([table.get("time_offset", 0) for table in tables.values()], float)
    cameras = rig.cameras._replace(translation=rig.cameras.translation * METRES_PER_UNIT[unit])
    unposed = tuple(name for name, table in zip(names, tables.values(), strict=True) if _is_unposed(table))
    return Rig(cameras, rig.names, offsets, unposed=unposed if len(unposed) < len(names) else ())


def _given_fields(table: dict) -> dict:
    """Caliscope writes "null" for what it has not calibrated, or leaves it out."""
    return {key.lower(): value for key, value in table.items() if value != "null"}


def _is_unposed(table: dict) -> bool:
    return table.keys().isdisjoint(("rotation", "translation"))


def _camera(table: dict) -> Cameras:
    lens = FIT3D if table.get("lens") == "fit3d" else OPENCV
    if TypeAdapter(bool).validate_python(table.get("fisheye", False)):
        lens = FISHEYE
    pose = (np.zeros(3), np.zeros(3)) if _is_unposed(table) else (table["rotation"], table["translation"])
    return camera_of(table["matrix"], table["distortions"], pose[0], pose[1], table["size"], lens)


def _unit_by_size(rig: Rig) -> str:
    farthest = np.linalg.norm(rig.cameras.translation, axis=1).max()
    if farthest > SURELY_MILLIMETRES:
        return "mm"
    if farthest > SURELY_METRES:
        raise InputError(f'a camera is {farthest:.0f} from the origin. Say in what, as unit = "cm" under [metadata].')
    return "m"


def write_rig(path: Path, rig: Rig, placed: bool = True) -> None:
    """Write a rig as Pose2Sim reads it, in metres. If it is not `placed`, a comment says that only its lenses count."""
    cameras = rig.cameras
    tables = {}
    for index, (name, kind) in enumerate(zip(rig.names, lens_kinds(cameras).tolist(), strict=True)):
        distortion = cameras.distortion[index].tolist()
        pinhole_count = 8 if any(distortion[5:8]) else 5
        table = {
            "name": name,
            "size": cameras.size[index].tolist(),
            "matrix": matrix_of(cameras.focal[index], cameras.centre[index]).tolist(),
            "distortions": distortion[: 4 if kind == FISHEYE else pinhole_count],
            "rotation": to_axis_angle(np.array(cameras.rotation[index], float)).tolist(),
            "translation": cameras.translation[index].tolist(),
            "fisheye": kind == FISHEYE,
        }
        if kind == FIT3D:
            table["lens"] = "fit3d"
        if rig.offsets.any():
            table["time_offset"] = round(float(rig.offsets[index]), 5)
        tables[name] = table
    comment = "" if placed else "# The cameras' places are not calibrated yet.\n"
    write_text(path, comment + tomlkit.dumps(tables))

"""Force plates, which say when a foot is on the floor. No method sees them."""

import re
from pathlib import Path
from typing import NamedTuple

import ezc3d
import numpy as np
from jaxtyping import Bool, Float

from bodyfit.cleanup.trajectories import runs_of
from bodyfit.io.trc import read_start_time

LOADED = 20.0
"""Newtons, the usual threshold for gait events."""
LIGHTEST_STEP = 200.0
"""Newtons at its peak. Less is a plate's noise, or its ringing after a step."""


class Plate(NamedTuple):
    """One plate in each frame of the markers."""

    force: Float[np.ndarray, " T"]
    """Vertical, in newtons."""
    centre: Float[np.ndarray, "T 3"]
    """Of pressure, in metres."""


def read_plates(forces: Path, markers: Path, fps: float, frame_count: int) -> list[Plate]:
    """From a C3D file, Z up, or from the OpenSim force file, Y up, that goes with a TRC file."""
    if forces.suffix == ".c3d":
        plates = ezc3d.c3d(str(forces), extract_forceplat_data=True)["data"]["platform"]
        step = plates[0]["force"].shape[1] // frame_count
        return [
            Plate(np.abs(plate["force"][2, ::step]), plate["center_of_pressure"].T[::step] / 1000) for plate in plates
        ]
    table = np.genfromtxt(forces.read_text().partition("endheader")[2].strip().splitlines(), names=True)
    times = read_start_time(markers) + np.arange(frame_count) / fps
    column = {name: np.interp(times, table["time"], table[name]) for name in table.dtype.names}
    prefixes = [match[1] for name in column if (match := re.fullmatch("(.*_)vy", name))]
    return [
        Plate(column[f"{prefix}vy"], np.column_stack([column[f"{prefix}p{axis}"] for axis in "xyz"]))
        for prefix in prefixes
    ]


def loaded_frames(plates: list[Plate], feet: Float[np.ndarray, "T 2 3"]) -> Bool[np.ndarray, "T 2"]:
    """Whether each foot bears on a plate. A step is that of the foot that is nearer to its centre of pressure."""
    loaded = np.zeros(feet.shape[:2], bool)
    for force, centre in plates:
        for first, last in runs_of(force > LOADED):
            if force[first:last].max() > LIGHTEST_STEP:
                distances = np.linalg.norm(feet[first:last] - centre[first:last, None], axis=-1)
                loaded[first:last, np.median(distances, axis=0).argmin()] = True
    return loaded


def event_errors(loaded: Bool[np.ndarray, " T"], touching: Bool[np.ndarray, " T"]) -> list[int]:
    """For each touch-down and lift-off on a plate, by how many frames one foot's contact comes later.

    A step is matched with the contact that overlaps it most. With none, both its events are off by its whole length.
    """
    errors = []
    for first, last in runs_of(loaded):
        overlaps = {run: min(run[1], last) - max(run[0], first) for run in runs_of(touching)}
        start, end = max(overlaps, key=overlaps.get) if max(overlaps.values(), default=0) > 0 else (last, first)
        errors += [start - first] * (first > 0) + [end - last] * (last < len(loaded))
    return errors

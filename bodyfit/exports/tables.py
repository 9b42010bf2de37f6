"""Joint angles and gait events as text tables: CSV, and OpenSim's motion files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.biomechanics.angles import joint_angles
from bodyfit.biomechanics.gait import gait_events
from bodyfit.biomechanics.rajagopal import rajagopal_coordinates
from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.skeleton import SIDES
from bodyfit.io.files import write_text, writing


class Clock(NamedTuple):
    """When each row of a fit is."""

    frames: Int[np.ndarray, " T"]
    """Counted from the take's start."""
    times: Float[np.ndarray, " T"]
    """In seconds, as the recording counts them."""


def write_mot(path: Path, fit: Fit, clock: Clock) -> None:
    """Write the coordinates of OpenSim's Rajagopal model, as its inverse kinematics tool would."""
    columns = {"time": clock.times} | rajagopal_coordinates(fit)
    head = ["Coordinates", "version=1", f"nRows={len(fit)}", f"nColumns={len(columns)}", "inDegrees=yes", "endheader"]
    with writing(path) as handle:
        handle.write("\n".join([*head, "\t".join(columns), ""]).encode())
        np.savetxt(handle, np.column_stack(list(columns.values())), "%.6f", "\t")


def write_angles_csv(path: Path, fit: Fit, clock: Clock) -> None:
    """Write a row for each frame: its status, the ISB's angles, the contacts and any gait event.

    An angle that the data do not show is left blank.
    """
    angles = joint_angles(fit)
    contacts = [f"{name}_contact" for name in fit.contact_names]
    events = np.full((len(fit), len(SIDES)), "", object)
    for event in gait_events(fit):
        events[event.frame, SIDES.index(event.side)] = event.kind
    names = ["frame", "time", "status", *angles, *contacts, *(f"{side}_event" for side in SIDES)]
    template = ",".join(["%d", "%.6f", "%d", *["%.3f"] * len(angles), *["%d"] * len(contacts), "%s", "%s"]) + "\n"
    numbers = np.column_stack([*clock, fit.status, *angles.values(), fit.contact])
    with writing(path) as handle:
        handle.write((",".join(names) + "\n").encode())
        for block in frame_blocks(len(fit)):
            lines = (template % tuple(row) for row in np.hstack([numbers[block], events[block]]))
            handle.write("".join(lines).replace("nan", "").encode())


def write_events_csv(path: Path, fit: Fit, clock: Clock) -> None:
    """Write a row for each gait event."""
    lines = [
        f"{clock.frames[event.frame]},{clock.times[event.frame]:.6f},{event.side},{event.kind},{event.part}"
        for event in gait_events(fit)
    ]
    write_text(path, "\n".join(["frame,time,side,kind,part", *lines, ""]))

"""A fit's markers and joint centres as C3D and TRC."""

from pathlib import Path

import numpy as np

from bodyfit.biomechanics.gait import gait_events
from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.capture.take import Markers
from bodyfit.exports.tables import Clock
from bodyfit.io.c3d import write_c3d
from bodyfit.io.c3d_events import Event
from bodyfit.io.files import writing

C3D_EVENTS = {"foot_strike": ("Foot Strike", 1), "foot_off": ("Foot Off", 2)}
"""Vicon's label and icon for each kind, which other gait software reads too."""


def write_points_c3d(path: Path, fit: Fit, subject: str, original: Path | None) -> None:
    """Write the markers' sites and the joint centres (`<joint>_JC`), all flagged as computed, and the gait events.

    Args:
        path: The file to write.
        fit: In the input's axes.
        subject: Whose the events are said to be.
        original: The C3D file that was fitted, if any. All but its points is kept.
    """
    points = _points(fit)
    events = []
    for event in gait_events(fit):
        label, icon = C3D_EVENTS[event.kind]
        events.append(Event(label, event.side.title(), event.frame / fit.fps, subject, icon=icon))
    write_c3d(path, points, fit.fps, fit.first_frame, filled=points.seen, original=original, events=events)


def write_points_trc(path: Path, fit: Fit, clock: Clock) -> None:
    """Write the same points as OpenSim's TRC, in millimetres."""
    points = _points(fit)
    first = max(fit.first_frame, 1)
    labels = ["_".join(label.split()) for label in points.labels]
    rate = f"{fit.fps:g}"
    head: list[list] = [
        ["PathFileType", "4", "(X/Y/Z)", "_".join(path.name.split())],
        "DataRate CameraRate NumFrames NumMarkers Units OrigDataRate OrigDataStartFrame OrigNumFrames".split(),  # noqa: SIM905
        [rate, rate, len(fit), len(labels), "mm", rate, first, len(fit)],
        ["Frame#", "Time", *(f"{label}\t\t" for label in labels)],
        ["", "", *(f"{axis}{number + 1}" for number in range(len(labels)) for axis in "XYZ")],
        [],
    ]
    with writing(path) as handle:
        handle.write("".join("\t".join(map(str, row)) + "\n" for row in head).encode())
        for block in frame_blocks(len(fit)):
            rows = np.arange(len(fit))[block]
            table = np.column_stack(
                [first + rows, clock.times[block], 1000 * points.positions[block].reshape(len(rows), -1)]
            )
            np.savetxt(handle, table, ["%d", "%.6f", *["%.3f"] * (table.shape[1] - 2)], "\t")


def _points(fit: Fit) -> Markers:
    """The markers' sites, the joint centres and the props' markers."""
    labels = [*fit.marker_labels.tolist(), *(f"{name}_JC" for name in JOINT_NAMES)]
    labels += [label for prop in fit.props for label in prop.labels]
    positions = [fit.markers, fit.joints, *(prop.markers for prop in fit.props)]
    return Markers(tuple(labels), np.concatenate(positions, axis=1))

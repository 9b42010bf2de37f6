"""C3D marker files."""

import warnings
from pathlib import Path

import c3d
import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.io.files import reading, writing

C3D_KEY = 0x50
"""The second byte of every C3D file."""

# Its warnings are about analog data and descriptions, which play no part, or about a file cut short, which is refused.
warnings.filterwarnings("ignore", module=r"c3d\.")


def read_c3d(path: Path) -> MarkerFile:
    fix = "Export it again from the capture software, or as TRC."
    with reading(path, "a readable C3D file", fix), path.open("rb") as handle:
        if handle.read(2)[1:] != bytes([C3D_KEY]):
            raise InputError("it does not begin as a C3D file does. Check that it is one, and not empty.")
        reader = c3d.Reader(handle)
        # Labels past the 255th go on in LABELS2, and so on.
        lists = (reader.get(f"POINT:LABELS{number}") for number in ("", *range(2, 2 + reader.point_used // 255)))
        labels = [label.strip() for names in lists if names is not None for label in np.ravel(names.string_array)]
        labels = labels[: reader.point_used]
        if not labels:
            raise InputError("it holds no labelled points. Label the markers and export it again.")
        if 8 * int(reader.point_used) * int(reader.frame_count) > path.stat().st_size or reader.frame_count < 1:
            raise InputError(f"it is too short for its {reader.frame_count} frames. Copy or export it again.")
        positions, count = np.empty((reader.frame_count, len(labels), 3), np.float32), 0
        for count, (_, points, _) in enumerate(reader.read_frames(copy=False, analog_transform=False), 1):
            positions[count - 1] = np.where(points[: len(labels), 3:4] < 0, np.nan, points[: len(labels), :3])
        if count < reader.frame_count:
            raise InputError(f"it ends after {count} of its {reader.frame_count} frames. Copy or export it again.")
        unit = reader.get("POINT:UNITS")
        unit_name = "" if unit is None else unit.string_value.strip(" \0")
        return MarkerFile(
            Markers(tuple(labels), positions), float(reader.point_rate), int(reader.first_frame), unit_name
        )


def write_c3d(path: Path, markers: Markers, fps: float) -> None:
    """From metres, as millimetres."""
    samples = np.zeros((*markers.seen.shape, 5), np.float32)
    samples[..., :3] = 1000 * np.nan_to_num(markers.positions)
    samples[..., 3] = np.where(markers.seen, 1, -1)
    frames = np.empty((len(samples), 2), object)
    for row, points in zip(frames, samples, strict=True):
        row[0], row[1] = points, np.zeros((0, 0))
    writer = c3d.Writer(point_rate=fps)
    writer.add_frames(frames)
    writer.set_point_labels(markers.labels)
    with writing(path) as handle:
        writer.write(handle)

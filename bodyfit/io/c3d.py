"""Markers from and to C3D files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.io.c3d_carrying import excerpt, metres_along_axes
from bodyfit.io.c3d_events import Event, put_events, read_events
from bodyfit.io.c3d_file import C3dFile, read_c3d_file, write_c3d_file
from bodyfit.io.c3d_parameters import LONGEST_TEXT, Parameters
from bodyfit.io.c3d_traits import read_traits
from bodyfit.io.files import naming

QUANTITIES = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")
COMPUTED = (*QUANTITIES, "MODELED_MARKERS")
"""The parameters in which a gait model lists the points that it computed. The first are not lengths."""
SAME_PLACE = 1e-5
"""Metres within which a sample is still the original's."""


def read_c3d(path: Path) -> MarkerFile:
    """Read a C3D file's points, in its own unit, with NaN where one is missing.

    Raises:
        InputError: It is damaged, cut short or holds no points. The message names the file.
    """
    file = read_c3d_file(path)
    file.points[file.quality < 0] = np.nan
    parameters = file.parameters
    computed = frozenset(name for kind in COMPUTED for name in parameters.texts(f"POINT:{kind}"))
    unit = "".join(parameters.texts("POINT:UNITS")[:1])
    return MarkerFile(
        Markers(file.labels, file.points), file.fps, file.first_frame, unit, computed, stated=read_traits(parameters)
    )


def write_c3d(
    path: Path,
    markers: Markers,
    fps: float,
    first_frame: int = 1,
    filled: Bool[np.ndarray, "T K"] | None = None,
    *,
    original: Path | None = None,
    events: Sequence[Event] = (),
) -> None:
    """Write markers as a C3D file of floats, in millimetres.

    Args:
        path: The file, which is replaced atomically.
        markers: In metres, with NaN where one is missing.
        fps: Frames a second.
        first_frame: The number of the first frame. C3D counts from 1.
        filled: Samples that were not measured. They get a residual of zero, which is the format's mark for that.
        original: The C3D file that the markers came from, in which `first_frame` is their first. Its analog channels,
            force plates, events and parameters are kept. With force plates, so is its unit, which is theirs too.
        events: With times that count from the markers' first frame. Where the original has events of a label and a
            context, those stand instead.

    Raises:
        InputError: A label is too long for the format, or the original is not of these markers.
    """
    if any(len(label.encode()) > LONGEST_TEXT for label in markers.labels):
        raise InputError(f"{path}: a label is over {LONGEST_TEXT} bytes long, too long for C3D. Rename it.")
    measured = np.ones_like(markers.seen) if filled is None else ~filled
    quality = np.where(markers.seen, measured, np.float32(-1))
    file = C3dFile(1000 * np.nan_to_num(markers.positions), quality, np.zeros((len(quality), 0, 0)), fps, first_frame)
    file.parameters.put("POINT:UNITS", "mm")
    file.parameters.put_list("POINT:LABELS", markers.labels)
    file.parameters.put_list("POINT:DESCRIPTIONS", [""] * len(markers.labels))
    if original:
        source = read_c3d_file(original)
        with naming(original):
            file = _with_points(excerpt(source, first_frame, len(quality), fps), markers, quality)
    own = read_events(file.parameters)
    kinds = {(event.label.casefold(), event.context.casefold()) for event in own}
    added = [event for event in events if (event.label.casefold(), event.context.casefold()) not in kinds]
    if added:
        origin = (max(first_frame, 1) - 1) / fps
        put_events(file.parameters, own + [event._replace(time=origin + event.time) for event in added])
    write_c3d_file(path, file)


def _with_points(original: C3dFile, markers: Markers, quality: np.ndarray) -> C3dFile:
    """The original with these points in place of its own. What it says of a point that is still there is kept."""
    factors = metres_along_axes(original, markers)
    # ROTATION points to a further section of data, a model's segments, which is not carried over.
    parameters = Parameters(
        {key: entry for key, entry in original.parameters.items() if key.split(":")[0] != "ROTATION"}
    )
    unit = "mm"
    if parameters.count("FORCE_PLATFORM:USED"):
        unit = next(name for name, metres in METRES_PER_UNIT.items() if metres == abs(factors[0]))
        corners = parameters.numbers("FORCE_PLATFORM:CORNERS")
        if (factors < 0).any() and corners.size and not corners.size % 12:
            parameters.put("FORCE_PLATFORM:CORNERS", (corners.reshape(-1, 4, 3) * np.sign(factors)).astype(np.float32))
    points = np.nan_to_num(markers.positions) / np.float32(METRES_PER_UNIT[unit])

    columns = {label: column for column, label in reversed(list(enumerate(original.labels)))}
    quantities = {name for kind in QUANTITIES for name in parameters.texts(f"POINT:{kind}")}
    has_residuals = (original.quality > 0).any()
    for new, label in enumerate(markers.labels):
        if label not in columns:
            continue
        recorded = original.points[:, columns[label]]
        is_same = (np.abs(factors * recorded - markers.positions[:, new]) < SAME_PLACE).all(1)
        is_same &= (quality[:, new] > 0) & (original.quality[:, columns[label]] >= 0) & has_residuals
        if label in quantities:
            points[:, new] = recorded
            is_same[:] = True
        quality[is_same, new] = original.quality[is_same, columns[label]]

    descriptions = dict(zip(original.labels, parameters.texts("POINT:DESCRIPTIONS"), strict=False))
    parameters.put("POINT:UNITS", unit)
    parameters.put_list("POINT:LABELS", markers.labels)
    parameters.put_list("POINT:DESCRIPTIONS", [descriptions.get(label, "") for label in markers.labels])
    scale = original.scale * abs(factors[0]) / METRES_PER_UNIT[unit]
    return replace(original, points=points, quality=quality, scale=scale, parameters=parameters)

"""Carrying all but the points of a C3D file over into a new one, which may have other frames or another rate."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import Markers
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.io.c3d_events import put_events, read_events
from bodyfit.io.c3d_file import C3dFile
from bodyfit.io.c3d_parameters import Parameters

COMPARED_FRAMES = 9
FARTHEST_FROM_ORIGINAL = 0.1
"""Metres from a typical new point to the nearest of the original's, beyond which they are not of one recording."""
MIRRORS = np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)])


def excerpt(file: C3dFile, first_frame: int, frame_count: int, fps: float) -> C3dFile:
    """Part of a file, at any rate, with its analog channels and its events still in step.

    Args:
        file: The original.
        first_frame: The original's number for the first frame to keep. The frame keeps that number.
        frame_count: How many frames the result has.
        fps: The result's rate. Each of its frames has the points of the original's nearest.

    Raises:
        InputError: The original does not have those frames.
    """
    start = first_frame - file.first_frame
    step = 1.0 if math.isclose(fps, file.fps, rel_tol=1e-6) else file.fps / fps
    rows = start + np.round(step * np.arange(frame_count)).astype(int)
    if start < 0 or rows[-1] >= len(file.points):
        raise InputError("it no longer has the frames that were fitted. Fit it again.")
    is_cut_before = start > 0
    is_cut_after = rows[-1] + step <= len(file.points) - 1
    earliest = -0.5 / fps if is_cut_before else -math.inf
    latest = (frame_count - 0.5) / fps if is_cut_after else math.inf

    skipped = start / file.fps
    header_events = [event._replace(time=event.time - skipped) for event in file.header_events]
    parameters = Parameters(file.parameters)
    old_origin = (max(file.first_frame, 1) - 1) / file.fps + skipped
    new_origin = (max(first_frame, 1) - 1) / (file.fps / step)
    events = read_events(parameters)
    kept = [event for event in events if earliest <= event.time - old_origin < latest]
    if kept != events or (events and not math.isclose(old_origin, new_origin)):
        put_events(parameters, [event._replace(time=event.time - old_origin + new_origin) for event in kept])
    _move_baseline(parameters, start, step, frame_count)
    return replace(
        file,
        points=file.points[rows],
        quality=file.quality[rows],
        analog=_analog_excerpt(file.analog, start, step, frame_count),
        fps=fps,
        first_frame=first_frame,
        parameters=parameters,
        header_events=tuple(event for event in header_events if earliest <= event.time < latest),
    )


def metres_along_axes(file: C3dFile, markers: Markers) -> Float[np.ndarray, " 3"]:
    """The factors that put a file's points on these markers of the same frames: its true unit, and any mirroring.

    Raises:
        InputError: None does, so the file is of another recording.
    """
    is_seen = file.quality >= 0
    rows = np.flatnonzero(is_seen.any(1) & markers.seen.any(1))
    rows = rows[:: 1 + len(rows) // COMPARED_FRAMES]

    def distance(factors: np.ndarray) -> float:
        nearest = []
        for row in rows:
            offsets = markers.positions[row, markers.seen[row], None] - factors * file.points[row, is_seen[row]]
            nearest.append(np.nan_to_num(np.linalg.norm(offsets, axis=-1), nan=np.inf).min(1))
        # Up to half of the new points may be joint centres, and others were hidden.
        return float(np.percentile(np.concatenate(nearest), 20)) if nearest else math.inf

    best = min((metres * mirror for metres, mirror in product(METRES_PER_UNIT.values(), MIRRORS)), key=distance)
    if distance(best) > FARTHEST_FROM_ORIGINAL:
        raise InputError("it no longer holds the markers that were fitted. Fit it again.")
    return best


def _analog_excerpt(analog: np.ndarray, start: int, step: float, frame_count: int) -> np.ndarray:
    """Every frame must hold equally many samples. Where the new rate forbids that, they are made denser."""
    _, ratio, channel_count = analog.shape
    if not channel_count:
        return np.zeros((frame_count, ratio, 0))
    new_ratio = math.ceil(ratio * step - 1e-4)
    samples = analog.reshape(len(analog) * ratio, channel_count)
    places = np.round(start * ratio + np.arange(frame_count * new_ratio) * (ratio * step / new_ratio), 4)
    before = np.minimum(places.astype(int), len(samples) - 1)
    result = samples[before].astype(np.float32)
    if (places % 1).any():
        result += (places % 1).astype(np.float32)[:, None] * (
            samples[np.minimum(before + 1, len(samples) - 1)] - result
        )
    return result.reshape(frame_count, new_ratio, channel_count)


def _move_baseline(parameters: Parameters, start: int, step: float, frame_count: int) -> None:
    """FORCE_PLATFORM:ZERO gives the frames in which the plates are unloaded. If those are cut, there are none."""
    span = parameters.numbers("FORCE_PLATFORM:ZERO")
    if len(span) == 2 and span[1] >= max(span[0], 1) and (start or step != 1 or span[1] > frame_count):
        first = max(math.ceil((max(span[0], 1) - 1 - start) / step), 0) + 1
        last = min(math.floor((span[1] - 1 - start) / step) + 1, frame_count)
        parameters.put("FORCE_PLATFORM:ZERO", np.array((first, last) if first <= last else (0, 0), np.uint16))

"""Everything in a C3D file, as c3d.org's guide describes it: points, analog channels, parameters and events.

It is done here because each library refuses some vendors' files, over parameters that play no part in a fit, and
writes long takes, many points or labels beyond ASCII wrongly.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.wording import count_phrase
from bodyfit.io.c3d_parameters import (
    BLOCK,
    C3D_KEY,
    DEC,
    INTEL,
    MIPS,
    Parameters,
    encode_parameters,
    read_numbers,
    read_parameters,
)
from bodyfit.io.files import check_points, naming, reading, writing

LAST_SHORT_FRAME = 65535
"""The largest number that the header's 16-bit words hold."""
HEADER_EVENTS_KEY = 12345
MOST_HEADER_EVENTS = 18
HEADER_EVENTS = struct.Struct("<298xHH2x18f18s2x72s44x")
"""The header's last part: the key, how many events there are, and their times, flags and four-letter labels."""


class HeaderEvent(NamedTuple):
    """An event of the older kind, which the header holds."""

    time: float
    """Seconds after the file's first frame, whatever its number."""
    flag: int
    label: bytes


@dataclass(frozen=True)
class C3dFile:
    """A C3D file's content, in its own units."""

    points: Float[np.ndarray, "T K 3"]
    quality: Float[np.ndarray, "T K"]
    """The cameras that saw a sample, and its residual in steps of `scale`. Negative if missing, and 0 if computed."""
    analog: np.ndarray
    """(frames, samples in a frame, channels), before ANALOG's offsets and scales."""
    fps: float
    first_frame: int
    scale: float = 1.0
    parameters: Parameters = field(default_factory=Parameters)
    header_events: tuple[HeaderEvent, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """Of the points. One that has none is called *N, as Vicon does."""
        count = self.points.shape[1]
        names = self.parameters.texts("POINT:LABELS") + [""] * count
        return tuple(name or f"*{column}" for column, name in enumerate(names[:count]))


def read_c3d_file(path: Path) -> C3dFile:
    """Read a C3D file from any processor, of integers or floats.

    Raises:
        InputError: It is damaged, cut short or holds no points. The message names the file.
    """
    with reading(path, "a readable C3D file", "Export it again from the capture software, or as TRC."):
        raw = path.read_bytes()
        if raw[1:2] != bytes([C3D_KEY]):
            raise InputError("it does not begin as a C3D file does. Check that it is one.")
        parameter_start = (raw[0] - 1) * BLOCK
        if not 0 < parameter_start < len(raw) - BLOCK:
            raise InputError("it ends within its header. Copy or export it again.")
        processor = raw[parameter_start + 3]
        if processor not in (DEC, MIPS):  # PhaseSpace writes no parameters at all.
            processor = INTEL
        parameters = read_parameters(raw, parameter_start + 4, processor)
        header_words = read_numbers(raw[2:20], 2, processor).view("u2").tolist()
        point_count, analog_words, first_frame, last_frame, *_, data_block, analog_ratio = header_words
        # Where the two disagree, as in files of Motion Analysis, it is the header that gives a body of human size.
        scale = float(read_numbers(raw[12:16], 4, processor)[0]) or float(parameters["POINT:SCALE"].values.flat[0])
        rate = float(read_numbers(raw[20:24], 4, processor)[0]) or float(parameters["POINT:RATE"].values.flat[0])
        if not point_count:
            raise InputError("it holds no points. Reconstruct the markers and export it again.")
        if data_block < 2 or not np.isfinite(scale):
            raise InputError("its header is damaged. Copy or export it again.")

        word_size = 4 if scale < 0 else 2  # A negative scale marks floats, which are not scaled.
        frame_words = 4 * point_count + analog_words
        data = memoryview(raw)[(data_block - 1) * BLOCK :]
        frames_held = len(data) // (word_size * frame_words)
        first_frame, frame_count = _frame_span(parameters, first_frame, last_frame, frames_held)
        if not 0 < frame_count <= frames_held:
            raise InputError(
                f"it ends after {frames_held} of its {count_phrase(frame_count, 'frame')}. Copy or export it again."
            )
        check_points(frame_count, point_count)
        words = read_numbers(data[: frame_count * word_size * frame_words], word_size, processor)
        words = words.reshape(frame_count, frame_words)
        samples = words[:, : 4 * point_count].reshape(frame_count, point_count, 4)
        analog = words[:, 4 * point_count :]
        if word_size == 2 and parameters.texts("ANALOG:FORMAT") == ["UNSIGNED"]:
            analog = analog.view("u2")
        if analog_words and (not analog_ratio or analog_words % analog_ratio):
            analog_ratio = 1
        return C3dFile(
            points=samples[..., :3] * np.float32(scale if scale > 0 else 1),
            quality=samples[..., 3],
            analog=analog.reshape(frame_count, analog_ratio, analog_words // max(analog_ratio, 1)),
            fps=rate,
            first_frame=first_frame,
            scale=abs(scale),
            parameters=parameters,
            header_events=_header_events(raw, processor),
        )


def write_c3d_file(path: Path, file: C3dFile) -> None:
    """Write floats for an Intel processor, atomically. The parameters that describe the data's layout are set here.

    Raises:
        InputError: It is more than the format can hold.
    """
    frame_count, point_count = file.quality.shape
    _, analog_ratio, channel_count = file.analog.shape
    analog_words = analog_ratio * channel_count
    first = max(file.first_frame, 1)
    last = first + frame_count - 1
    parameters = Parameters(file.parameters)
    parameters.put("POINT:USED", _word(point_count))
    parameters.put("POINT:FRAMES", _word(frame_count))
    parameters.put("POINT:SCALE", np.float32(-file.scale))
    parameters.put("POINT:RATE", np.float32(file.fps))
    parameters.put("POINT:DATA_START", _word(0))
    if frame_count >= LAST_SHORT_FRAME or "POINT:LONG_FRAMES" in parameters:
        parameters.put("POINT:LONG_FRAMES", np.float32(frame_count))
    parameters.put("ANALOG:USED", _word(channel_count))
    parameters.put("ANALOG:RATE", np.float32(file.fps * analog_ratio))
    if "ANALOG:GEN_SCALE" not in parameters:
        parameters.put("ANALOG:GEN_SCALE", np.float32(1))
    parameters.put("TRIAL:ACTUAL_START_FIELD", np.array([first], "<u4").view("<u2"))
    parameters.put("TRIAL:ACTUAL_END_FIELD", np.array([last], "<u4").view("<u2"))
    with naming(path):
        if analog_words > LAST_SHORT_FRAME:
            raise InputError("a frame would have more analog samples than C3D can hold. Choose a higher --fps.")
        data_block = 2 + len(encode_parameters(parameters)) // BLOCK
    parameters.put("POINT:DATA_START", _word(data_block))

    header = _encode_header_events(file.header_events)
    words = (point_count, analog_words, _word(first), _word(last), 0)
    struct.pack_into("<BB5HfHHf", header, 0, 2, C3D_KEY, *words, -file.scale, data_block, analog_ratio, file.fps)
    data = np.empty((frame_count, 4 * point_count + analog_words), "<f4")
    data[:, : 4 * point_count] = np.dstack([file.points, file.quality]).reshape(frame_count, -1)
    data[:, 4 * point_count :] = file.analog.reshape(frame_count, analog_words)
    with writing(path) as handle:
        handle.write(header)
        handle.write(encode_parameters(parameters))
        handle.write(data.data)
        handle.write(bytes(BLOCK - data.nbytes % BLOCK))


def _word(value: int) -> np.uint16:
    return np.uint16(min(value, LAST_SHORT_FRAME))


def _header_events(raw: bytes, processor: int) -> tuple[HeaderEvent, ...]:
    count = int(read_numbers(raw[300:302], 2, processor)[0])
    if not 0 <= count <= MOST_HEADER_EVENTS:
        return ()
    times = read_numbers(raw[304:376], 4, processor).tolist()
    return tuple(HeaderEvent(times[n], raw[376 + n], raw[396 + 4 * n : 400 + 4 * n]) for n in range(count))


def _encode_header_events(events: tuple[HeaderEvent, ...]) -> bytearray:
    times = [event.time for event in events] + [0.0] * (MOST_HEADER_EVENTS - len(events))
    flags = bytes(event.flag for event in events)
    labels = b"".join(event.label for event in events)
    return bytearray(HEADER_EVENTS.pack(HEADER_EVENTS_KEY, len(events), *times, flags, labels))


def _frame_span(parameters: Parameters, first: int, last: int, frames_held: int) -> tuple[int, int]:
    """The first frame's number, and how many there are. The header's words stop at 65,535, or start again from 0."""
    fields = [parameters.numbers(f"TRIAL:ACTUAL_{end}_FIELD") for end in ("START", "END")]
    if first <= last < LAST_SHORT_FRAME and frames_held - (last - first) <= LAST_SHORT_FRAME:
        return first, last - first + 1
    if all(field.dtype == np.int16 and len(field) == 2 for field in fields):
        first, last = np.stack(fields).view("u2").dot([1, 1 << 16]).tolist()
        return first, last - first + 1
    for name in ("LONG_FRAMES", "FRAMES"):
        frames = parameters.numbers(f"POINT:{name}")
        if frames.dtype == np.float32 and len(frames):
            return first, int(frames[0])
    return first, frames_held

"""C3D marker files, as c3d.org's guide describes them.

It is done here because each library refuses some vendors' files, over parameters that play no part in a fit, and
writes long takes, many points or labels beyond ASCII wrongly.
"""

import math
import struct
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.capture.wording import count_phrase
from bodyfit.io.files import check_points, reading, writing

C3D_KEY = 0x50
"""The second byte of every C3D file."""
BLOCK = 512
INTEL = 84
DEC = 85
MIPS = 86
"""The processors that wrote C3D. Each has its own byte order or form of float."""
LAST_SHORT_FRAME = 65535
"""The largest number that the header's 16-bit words hold."""
LONGEST_LIST = 255
"""Of the values in one parameter. Labels past the 255th go on in LABELS2, and so on."""
LONGEST_LABEL = 120
COMPUTED = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS", "MODELED_MARKERS")
"""The parameters in which a gait model lists the points that it computed."""

Parameters = dict[str, np.ndarray]


def read_c3d(path: Path) -> MarkerFile:
    """Read a C3D file's points, in its own unit, with NaN where one is missing. Analog data are skipped.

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
        parameters = _parameters(raw, parameter_start + 4, processor)
        header_words = _numbers(raw[2:18], 2, processor).view("u2").tolist()
        point_count, analog_words, first_frame, last_frame, *_, data_block = header_words
        # Where the two disagree, as in files of Motion Analysis, it is the header that gives a body of human size.
        scale = float(_numbers(raw[12:16], 4, processor)[0]) or float(parameters["POINT:SCALE"][0])
        rate = float(_numbers(raw[20:24], 4, processor)[0]) or float(parameters["POINT:RATE"][0])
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
        words = _numbers(data[: frame_count * word_size * frame_words], word_size, processor)
        samples = words.reshape(frame_count, frame_words)[:, : 4 * point_count].reshape(frame_count, point_count, 4)
        positions = samples[..., :3] * np.float32(scale if scale > 0 else 1)
        positions[samples[..., 3] < 0] = np.nan  # The fourth word is the residual.

        markers = Markers(_labels(parameters, point_count), positions)
        computed = frozenset(name for kind in COMPUTED for name in _texts(parameters, kind))
        return MarkerFile(markers, rate, first_frame, "".join(_texts(parameters, "UNITS")), computed)


def write_c3d(
    path: Path, markers: Markers, fps: float, first_frame: int = 1, filled: Bool[np.ndarray, "T K"] | None = None
) -> None:
    """Write markers as a C3D file of floats, in millimetres.

    Args:
        path: The file, which is replaced atomically.
        markers: In metres, with NaN where one is missing.
        fps: Frames a second.
        first_frame: The number of the first frame. C3D counts from 1.
        filled: Samples that were not measured. They get a residual of zero, which is the format's mark for that.

    Raises:
        InputError: A label is too long for the format.
    """
    frame_count, point_count = markers.seen.shape
    first = max(first_frame, 1)
    samples = np.zeros((frame_count, point_count, 4), "<f4")
    samples[..., :3] = 1000 * np.nan_to_num(markers.positions)
    samples[..., 3] = np.where(markers.seen, 1 if filled is None else ~filled, -1)

    def short(value: int) -> np.ndarray:
        return np.array(min(value, LAST_SHORT_FRAME), "<u2")

    def real(value: float) -> np.ndarray:
        return np.array(value, "<f4")

    point = {"USED": short(point_count), "FRAMES": short(frame_count), "SCALE": real(-1), "RATE": real(fps)}
    point |= {"UNITS": np.array(b"mm"), "DATA_START": short(0)}
    if frame_count >= LAST_SHORT_FRAME:
        point["LONG_FRAMES"] = real(frame_count)
    for part, begin in enumerate(range(0, point_count, LONGEST_LIST), 1):
        labels = [label.encode() for label in markers.labels[begin : begin + LONGEST_LIST]]
        width = max(1, *map(len, labels))
        if width > LONGEST_LABEL:
            raise InputError(f"{path}: a label is over {LONGEST_LABEL} bytes long, too long for C3D. Rename it.")
        suffix = str(part) if part > 1 else ""
        point[f"LABELS{suffix}"] = np.strings.ljust(labels, width)
        point[f"DESCRIPTIONS{suffix}"] = np.full(len(labels), b" ")
    span = {"ACTUAL_START_FIELD": first, "ACTUAL_END_FIELD": first + frame_count - 1}
    groups = {
        "POINT": point,
        "ANALOG": {"USED": short(0), "RATE": real(0), "GEN_SCALE": real(1)},
        "TRIAL": {name: np.array([frame], "<u4").view("<u2") for name, frame in span.items()},
    }
    parameter_blocks = len(_section(groups)) // BLOCK + 1
    point["DATA_START"] = short(2 + parameter_blocks)
    numbers = [short(number) for number in (point_count, 0, *span.values(), 0)]
    header = struct.pack("<BB5HfHHf", 2, C3D_KEY, *numbers, -1, 2 + parameter_blocks, 0, fps)
    with writing(path) as handle:
        for content in (header, _section(groups, parameter_blocks), samples.tobytes()):
            handle.write(content)
            handle.write(bytes(BLOCK - len(content) % BLOCK))


def _section(groups: dict[str, Parameters], blocks: int = 0) -> bytes:
    """The parameter section, in which each entry gives the distance to the next."""

    def entry(name: str, group: int, content: bytes) -> bytes:
        return struct.pack(f"<bb{len(name)}sh", len(name), group, name.encode(), len(content) + 3) + content + b"\0"

    entries = [bytes([1, C3D_KEY, blocks, INTEL])]
    for number, (group, parameters) in enumerate(groups.items(), 1):
        entries.append(entry(group, -number, b""))
        for name, values in parameters.items():
            is_text = values.dtype.kind == "S"
            shape = (values.itemsize, *values.shape) if is_text else values.shape
            kind = struct.pack("bB", -1 if is_text else values.itemsize, len(shape))
            entries.append(entry(name, number, kind + bytes(shape) + values.tobytes()))
    return b"".join(entries)


def _numbers(raw: bytes | memoryview, width: int, processor: int) -> np.ndarray:
    if width == 4 and processor == DEC:
        # DEC's float is IEEE's with its two words exchanged, and four times as large.
        return np.frombuffer(raw, "<u2").reshape(-1, 2)[:, ::-1].ravel().view("<f4") / 4
    kind = {1: "u1", 2: "i2", 4: "f4"}[width]
    return np.frombuffer(raw, (">" if processor == MIPS else "<") + kind).astype(kind, copy=False)


def _parameters(raw: bytes, offset: int, processor: int) -> Parameters:
    """The parameter section that begins at `offset`, by GROUP:NAME. Of a repeated name, the first."""
    groups: dict[int, str] = {}
    entries: list[tuple[int, str, np.ndarray]] = []
    end = min(len(raw), offset + 255 * BLOCK)
    while offset + 4 < end and raw[offset] and raw[offset + 1]:
        name_length, group = struct.unpack_from("bb", raw, offset)
        name_end = offset + 2 + abs(name_length)  # A negative length marks a locked entry.
        name = raw[offset + 2 : name_end].decode("latin-1").upper()
        to_next_entry = int(_numbers(raw[name_end : name_end + 2], 2, processor).view("u2")[0])
        if group < 0:
            groups[-group] = name
        else:
            entries.append((group, name, _parameter_values(raw, name_end + 2, end, processor)))
        offset = name_end + to_next_entry if to_next_entry else end
    return {f"{groups.get(group)}:{name}": values for group, name, values in reversed(entries) if len(values)}


def _parameter_values(raw: bytes, offset: int, end: int, processor: int) -> np.ndarray:
    """From a type, a rank, a shape and the data. The type is the bytes of a number, or −1 for text."""
    (width,) = struct.unpack_from("b", raw, offset)
    if width not in (-1, 1, 2, 4):
        return np.zeros(0)
    shape = list(raw[offset + 2 : offset + 2 + raw[offset + 1]])
    begin = offset + 2 + len(shape)
    content = raw[begin : min(begin + abs(width) * math.prod(shape), end)]
    if width < 0 and content:
        return np.frombuffer(content, f"S{shape[0] if shape else 1}")
    return _numbers(content, abs(width), processor)


def _labels(parameters: Parameters, point_count: int) -> tuple[str, ...]:
    """A point that has no label is called *N, as Vicon does."""
    suffixes = ("", *range(2, 2 + point_count // LONGEST_LIST))
    names = [name for suffix in suffixes for name in _texts(parameters, f"LABELS{suffix}")]
    names += [""] * (point_count - len(names))
    return tuple(name or f"*{column}" for column, name in enumerate(names[:point_count]))


def _texts(parameters: Parameters, name: str) -> list[str]:
    return [text.decode(errors="replace").strip() for text in parameters.get(f"POINT:{name}", ())]


def _frame_span(parameters: Parameters, first: int, last: int, frames_held: int) -> tuple[int, int]:
    """The first frame's number, and how many there are. The header's words stop at 65,535, or start again from 0."""
    fields = [parameters.get(f"TRIAL:ACTUAL_{end}_FIELD", np.zeros(0)) for end in ("START", "END")]
    if first <= last < LAST_SHORT_FRAME and frames_held - (last - first) <= LAST_SHORT_FRAME:
        return first, last - first + 1
    if all(field.dtype == np.int16 and len(field) == 2 for field in fields):
        first, last = np.stack(fields).view("u2").dot([1, 1 << 16]).tolist()
        return first, last - first + 1
    for name in ("LONG_FRAMES", "FRAMES"):
        frames = parameters.get(f"POINT:{name}", np.zeros(0))
        if frames.dtype == np.float32:
            return first, int(frames[0])
    return first, frames_held

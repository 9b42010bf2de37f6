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
from bodyfit.capture.wording import counted
from bodyfit.io.files import check_points, reading, writing

C3D_KEY = 0x50
"""The second byte of every C3D file."""
BLOCK = 512
INTEL = 84
DEC = 85
MIPS = 86
LAST_SHORT_FRAME = 65535
LONGEST_LIST = 255
LONGEST_LABEL = 120
COMPUTED = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS", "MODELED_MARKERS")
"""The parameters in which a gait model lists the points that it computed."""

Parameters = dict[str, np.ndarray]


def read_c3d(path: Path) -> MarkerFile:
    with reading(path, "a readable C3D file", "Export it again from the capture software, or as TRC."):
        raw = path.read_bytes()
        if raw[1:2] != bytes([C3D_KEY]):
            raise InputError("it does not begin as a C3D file does. Check that it is one.")
        start = (raw[0] - 1) * BLOCK
        if not 0 < start < len(raw) - BLOCK:
            raise InputError("it ends within its header. Copy or export it again.")
        # PhaseSpace writes no parameters at all.
        processor = raw[start + 3] if raw[start + 3] in (DEC, MIPS) else INTEL
        parameters = _parameters(raw, start + 4, processor)
        count, analog_words, first, last, _, _, _, data_block = _numbers(raw[2:18], 2, processor).view("u2").tolist()
        scale, rate = (float(_numbers(raw[at : at + 4], 4, processor)[0]) for at in (12, 20))
        # Where the two disagree, as in files of Motion Analysis, it is the header that gives a body of human size.
        scale = scale or float(parameters["POINT:SCALE"][0])
        rate = rate or float(parameters["POINT:RATE"][0])
        if not count:
            raise InputError("it holds no points. Reconstruct the markers and export it again.")
        if data_block < 2 or not np.isfinite(scale):
            raise InputError("its header is damaged. Copy or export it again.")

        width = 4 if scale < 0 else 2
        words = 4 * count + analog_words
        data = memoryview(raw)[(data_block - 1) * BLOCK :]
        held = len(data) // (width * words)
        first, frames = _frame_span(parameters, first, last, held)
        if not 0 < frames <= held:
            raise InputError(f"it ends after {held} of its {counted(frames, 'frame')}. Copy or export it again.")
        check_points(frames, count)
        points = _numbers(data[: frames * width * words], width, processor).reshape(frames, words)[:, : 4 * count]
        points = points.reshape(frames, count, 4)
        positions = points[..., :3] * np.float32(max(scale, 0) or 1)
        positions[points[..., 3] < 0] = np.nan

        # Labels past the 255th go on in LABELS2, and so on.
        names = [
            name for more in ("", *range(2, 2 + count // LONGEST_LIST)) for name in _texts(parameters, f"LABELS{more}")
        ]
        labels = tuple(name or f"*{column}" for column, name in enumerate([*names, *[""] * count][:count]))
        computed = frozenset(name for kind in COMPUTED for name in _texts(parameters, kind))
        return MarkerFile(Markers(labels, positions), rate, first, "".join(_texts(parameters, "UNITS")), computed)


def write_c3d(
    path: Path, markers: Markers, fps: float, first_frame: int = 1, filled: Bool[np.ndarray, "T K"] | None = None
) -> None:
    """From metres, as millimetres. A residual of zero is the format's mark of a sample that was not measured."""
    frames, count = markers.seen.shape
    first = max(first_frame, 1)
    samples = np.zeros((frames, count, 4), "<f4")
    samples[..., :3] = 1000 * np.nan_to_num(markers.positions)
    samples[..., 3] = np.where(markers.seen, 1 if filled is None else ~filled, -1)

    def short(value: int) -> np.ndarray:
        return np.array(min(value, LAST_SHORT_FRAME), "<u2")

    def real(value: float) -> np.ndarray:
        return np.array(value, "<f4")

    point = {"USED": short(count), "FRAMES": short(frames), "SCALE": real(-1), "RATE": real(fps)}
    point |= {"UNITS": np.array(b"mm"), "DATA_START": short(0)}
    point |= {"LONG_FRAMES": real(frames)} if frames >= LAST_SHORT_FRAME else {}
    for part, begin in enumerate(range(0, count, LONGEST_LIST), 1):
        labels = [label.encode() for label in markers.labels[begin : begin + LONGEST_LIST]]
        width = max(1, *map(len, labels))
        if width > LONGEST_LABEL:
            raise InputError(f"{path}: a label is over {LONGEST_LABEL} bytes long, too long for C3D. Rename it.")
        more = f"{part}" * (part > 1)
        point |= {f"LABELS{more}": np.strings.ljust(labels, width), f"DESCRIPTIONS{more}": np.full(len(labels), b" ")}
    span = {"ACTUAL_START_FIELD": first, "ACTUAL_END_FIELD": first + frames - 1}
    groups = {
        "POINT": point,
        "ANALOG": {"USED": short(0), "RATE": real(0), "GEN_SCALE": real(1)},
        "TRIAL": {name: np.array([frame], "<u4").view("<u2") for name, frame in span.items()},
    }
    blocks = len(_section(groups)) // BLOCK + 1
    point["DATA_START"] = short(2 + blocks)
    numbers = [short(number) for number in (count, 0, *span.values(), 0)]
    header = struct.pack("<BB5HfHHf", 2, C3D_KEY, *numbers, -1, 2 + blocks, 0, fps)
    with writing(path) as handle:
        for content in (header, _section(groups, blocks), samples.tobytes()):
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
            shape = (values.itemsize,) * is_text + values.shape
            kind = struct.pack("bB", -1 if is_text else values.itemsize, len(shape))
            entries.append(entry(name, number, kind + bytes(shape) + values.tobytes()))
    return b"".join(entries)


def _numbers(raw: bytes | memoryview, width: int, processor: int) -> np.ndarray:
    if width == 4 and processor == DEC:
        # DEC's float is IEEE's with its two words exchanged, and four times as large.
        return np.frombuffer(raw, "<u2").reshape(-1, 2)[:, ::-1].ravel().view("<f4") / 4
    kind = {1: "u1", 2: "i2", 4: "f4"}[width]
    return np.frombuffer(raw, (">" if processor == MIPS else "<") + kind).astype(kind, copy=False)


def _parameters(raw: bytes, at: int, processor: int) -> Parameters:
    """By GROUP:NAME. Of a repeated name, the first."""
    groups: dict[int, str] = {}
    found: list[tuple[int, str, np.ndarray]] = []
    end = min(len(raw), at + 255 * BLOCK)
    while at + 4 < end and raw[at] and raw[at + 1]:
        length, group = struct.unpack_from("bb", raw, at)
        name = raw[at + 2 : at + 2 + abs(length)].decode("latin-1").upper()
        at = at + 2 + abs(length)
        onward = int(_numbers(raw[at : at + 2], 2, processor).view("u2")[0])
        if group < 0:
            groups[-group] = name
        elif (width := struct.unpack_from("b", raw, at + 2)[0]) in (-1, 1, 2, 4):
            shape = list(raw[at + 4 : at + 4 + raw[at + 3]])
            begin = at + 4 + len(shape)
            values = raw[begin : min(begin + abs(width) * math.prod(shape), end)]
            is_text = width < 0 and values
            found.append(
                (
                    group,
                    name,
                    np.frombuffer(values, f"S{[*shape, 1][0]}") if is_text else _numbers(values, abs(width), processor),
                )
            )
        at = at + onward if onward else end
    return {f"{groups.get(group)}:{name}": values for group, name, values in reversed(found) if len(values)}


def _texts(parameters: Parameters, name: str) -> list[str]:
    return [text.decode(errors="replace").strip() for text in parameters.get(f"POINT:{name}", ())]


def _frame_span(parameters: Parameters, first: int, last: int, held: int) -> tuple[int, int]:
    """The first frame's number, and how many there are. The header's words stop at 65,535, or start again from 0."""
    fields = [parameters.get(f"TRIAL:ACTUAL_{end}_FIELD", np.zeros(0)) for end in ("START", "END")]
    if first <= last < LAST_SHORT_FRAME and held - (last - first) <= LAST_SHORT_FRAME:
        return first, last - first + 1
    if all(field.dtype == np.int16 and len(field) == 2 for field in fields):
        first, last = (int(field.view("u2") @ np.array([1, 1 << 16])) for field in fields)
        return first, last - first + 1
    for name in ("LONG_FRAMES", "FRAMES"):
        frames = parameters.get(f"POINT:{name}", np.zeros(0))
        if frames.dtype == np.float32:
            return first, int(frames[0])
    return first, held

"""The parameter section of a C3D file, and the number formats of the three processors that wrote such files."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bodyfit.capture.errors import InputError

C3D_KEY = 0x50
"""The second byte of every C3D file."""
BLOCK = 512
INTEL = 84
DEC = 85
MIPS = 86
"""The processors that wrote C3D. Each has its own byte order or form of float."""
LARGEST_BYTE = 255
"""It limits the section's blocks, and each dimension of a parameter. Longer lists go on in LABELS2, and so on."""
LONGEST_TEXT = 120
"""Bytes. A list of longer ones would overflow the signed word that leads to the next entry."""
TEXT = np.dtype("S1")


class Entry(NamedTuple):
    """A parameter, or a group, which has no values."""

    values: np.ndarray = np.zeros(0)
    """Bytes, words, floats or single characters. The axes are the reverse of the file's, which are Fortran's."""
    description: bytes = b""
    locked: bool = False
    spelling: bytes = b""
    """Its name as the file has it. The format ignores letter case, but some readers don't."""


class Parameters(dict[str, Entry]):
    """Groups by their names, and parameters by GROUP:NAME, in upper case."""

    def numbers(self, key: str) -> np.ndarray:
        """A parameter's values in one row. There are none if it is missing, or is text."""
        values = self.get(key, Entry()).values
        return np.zeros(0) if values.dtype == TEXT else values.ravel()

    def count(self, key: str) -> int:
        """A parameter that counts something, such as ANALOG:USED, or 0 if it is missing."""
        return next((int(value) % 2**16 for value in self.numbers(key)), 0)

    def texts(self, key: str) -> list[str]:
        """A list of texts, with its continuations and without padding."""
        parts = (np.atleast_1d(self[part].values) for part in self._parts(key) if self[part].values.dtype == TEXT)
        rows = (row for part in parts for row in part.reshape(math.prod(part.shape[:-1]), part.shape[-1]))
        return [decode(row.tobytes().rstrip(b"\0")).strip() for row in rows]

    def listed(self, key: str) -> list[float]:
        """A list of numbers, with its continuations."""
        return [value for part in self._parts(key) for value in self.numbers(part).tolist()]

    def put(self, key: str, values: np.ndarray | np.generic | str) -> None:
        """Set a parameter. One that is there keeps its description."""
        self.setdefault(key.partition(":")[0], Entry())
        array = np.frombuffer(values.encode(), TEXT) if isinstance(values, str) else np.asarray(values)
        self[key] = self.get(key, Entry())._replace(values=array)

    def put_list(self, key: str, values: np.ndarray | Sequence[str]) -> None:
        """Set a list of any length. Texts are cut to `LONGEST_TEXT`."""
        if not isinstance(values, np.ndarray):
            texts = [text.encode()[:LONGEST_TEXT].decode(errors="ignore").encode() for text in values]
            width = max([1, *map(len, texts)])
            values = np.frombuffer(b"".join(text.ljust(width) for text in texts), TEXT).reshape(len(texts), width)
        for part in self._parts(key)[1:]:
            del self[part]
        for number, begin in enumerate(range(0, max(len(values), 1), LARGEST_BYTE), 1):
            self.put(key + str(number) * (number > 1), values[begin : begin + LARGEST_BYTE])

    def _parts(self, key: str) -> list[str]:
        parts = [key] if key in self else []
        while parts and f"{key}{len(parts) + 1}" in self:
            parts.append(f"{key}{len(parts) + 1}")
        return parts


def decode(text: bytes) -> str:
    """The format says ASCII. Newer programs write UTF-8, and older ones Windows' code page."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", errors="replace")


def read_numbers(raw: bytes | memoryview, width: int, processor: int) -> np.ndarray:
    """Bytes, signed words or floats, by their width."""
    if width == 4 and processor == DEC:
        # DEC's float is IEEE's with its two words exchanged, and four times as large.
        return np.frombuffer(raw, "<u2").reshape(-1, 2)[:, ::-1].ravel().view("<f4") / 4
    kind = {1: "u1", 2: "i2", 4: "f4"}[width]
    return np.frombuffer(raw, (">" if processor == MIPS else "<") + kind).astype(kind, copy=False)


def read_parameters(raw: bytes, offset: int, processor: int) -> Parameters:
    """The section whose first entry is at `offset`. Of a repeated name, the last that has values is taken."""
    parameters = Parameters()
    groups: dict[int, str] = {}
    members: list[tuple[int, str, Entry]] = []
    end = min(len(raw), offset + LARGEST_BYTE * BLOCK)
    while offset + 4 < end and raw[offset] and raw[offset + 1]:
        name_length, group = struct.unpack_from("bb", raw, offset)
        name_end = offset + 2 + abs(name_length)
        spelling = raw[offset + 2 : name_end]
        name = spelling.upper().decode("latin-1")
        to_next_entry = int(read_numbers(raw[name_end : name_end + 2], 2, processor).view("u2")[0])
        offset = name_end + to_next_entry if to_next_entry else end
        content = memoryview(raw)[name_end + 2 : end]
        if group < 0:
            groups[-group] = name
            parameters.setdefault(name, Entry(np.zeros(0), _description(content), name_length < 0, spelling))
        else:
            entry = _read_entry(content, processor)
            members += [(group, name, entry._replace(locked=name_length < 0, spelling=spelling))] if entry else []
    for group, name, entry in members:
        key = f"{groups.get(group)}:{name}"
        if group in groups and (entry.values.size or key not in parameters):
            parameters[key] = entry
    return parameters


def encode_parameters(parameters: Parameters) -> bytes:
    """The section for an Intel processor, in whole blocks.

    Raises:
        InputError: It is larger than the format allows.
    """
    entries = []
    for number, group in enumerate((key for key in parameters if ":" not in key), 1):
        entries.append(_encode_entry(group, -number, b"", parameters[group]))
        for key, entry in parameters.items():
            if key.startswith(f"{group}:"):
                values = entry.values
                kind = struct.pack("bB", -1 if values.dtype == TEXT else values.itemsize, values.ndim)
                content = kind + bytes(values.shape[::-1]) + values.astype(values.dtype.newbyteorder("<")).tobytes()
                entries.append(_encode_entry(key.removeprefix(f"{group}:"), number, content, entry))
    section = b"".join(entries)
    blocks = (4 + len(section)) // BLOCK + 1
    if blocks > LARGEST_BYTE:
        raise InputError("its labels, events and parameters are more than C3D can hold. Write fewer frames at a time.")
    return (bytes([1, C3D_KEY, blocks, INTEL]) + section).ljust(blocks * BLOCK, b"\0")


def _read_entry(content: memoryview, processor: int) -> Entry | None:
    """From a type, a rank, a shape, the data and a description. The type is the bytes of a number, or −1 for text."""
    (width,) = struct.unpack_from("b", content)
    begin = 2 + content[1]
    shape = tuple(content[2:begin])
    end = begin + abs(width) * math.prod(shape)
    if width not in (-1, 1, 2, 4) or len(shape) > 7 or end > len(content):
        return None
    data = content[begin:end].tobytes()
    values = np.frombuffer(data, TEXT) if width < 0 else read_numbers(data, width, processor)
    return Entry(values.reshape(shape[::-1]), _description(content[end:]))


def _description(content: memoryview) -> bytes:
    return content[1 : 1 + content[0]].tobytes() if content else b""


def _encode_entry(name: str, group: int, content: bytes, entry: Entry) -> bytes:
    """A negative length of its name marks it as locked. The word after its name is the distance to the next entry."""
    content += bytes([len(entry.description)]) + entry.description
    encoded = entry.spelling or name.encode()
    head = struct.pack("bb", -len(encoded) if entry.locked else len(encoded), group)
    return head + encoded + struct.pack("<H", len(content) + 2) + content

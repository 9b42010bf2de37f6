"""Biovision hierarchy (BVH) motion files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.capture.wording import count_phrase
from bodyfit.geometry.rotations import about_axis, rotate
from bodyfit.io.files import check_points, read_text, reading

EXPECTED = ("a BVH file", "Export the motion as BVH again.")
MOTION_HEAD = re.compile(r"\bMOTION\s+Frames\s*:\s*(\d+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)


def read_bvh(path: Path) -> Motion:
    """Read a BVH file, in its own unit.

    Raises:
        InputError: It is damaged, cut short, or holds several skeletons. The message names the file.
    """
    with reading(path, *EXPECTED):
        return parse_bvh(read_text(path), str(path))


def parse_bvh(text: str, source: str) -> Motion:
    """The motion in the text of a BVH file. `source` is the name that it is known by."""
    head = MOTION_HEAD.search(text)
    if head is None:
        raise InputError("it has no MOTION section with `Frames:` and `Frame Time:`. Export the motion as BVH again.")
    names, parents, offsets, channels = _hierarchy(text[: head.start()])
    frame_count = int(head[1])
    frame_time = float(head[2])
    numbers = text[head.end() :].split()
    row_count, left_over = divmod(len(numbers), len(channels))
    check_points(row_count, len(names), bytes_each=72)
    if left_over or row_count < max(frame_count - 1, 1):  # Exporters disagree on whether a frame 0 counts.
        raise InputError(
            f"it should hold {count_phrase(frame_count, 'frame')} of {len(channels)} numbers, but holds "
            f"{len(numbers) / len(channels):g}. Is it cut short? If not, correct its `Frames:`."
        )
    values = np.array(numbers, float).reshape(-1, len(channels))
    if not (np.abs(values) < 1e9).all() or not (np.abs(offsets) < 1e9).all() or not 0 < frame_time < np.inf:
        raise InputError("it holds NaN or infinity, or its frame time is not positive. Export it again.")
    rotations = np.tile(np.eye(3), (len(values), len(names), 1, 1))
    translations = {0: np.tile(offsets[0], (len(values), 1))}
    for (joint, channel), column in zip(channels, values.T, strict=True):
        axis = "xyz".index(channel[0])
        if channel.endswith("rotation") and column.any():
            angles = np.radians(column)
            rotations[:, joint] = rotations[:, joint] @ about_axis(np.eye(3)[axis], np.cos(angles), np.sin(angles))
        elif channel.endswith("position"):
            if joint not in translations:
                translations[joint] = np.tile(offsets[joint], (len(values), 1))
            translations[joint][:, axis] = column
    for joint, translation in translations.items():
        if joint and not any(offsets[joint]):  # Its position channels stand for its offset.
            offsets[joint] = translation[0].tolist()
    motion = Motion(
        source, 1 / frame_time, tuple(names), np.array(parents), np.array(offsets), rotations, translations[0][:, None]
    )
    positions = [translations[0]]
    for joint in range(1, max(translations) + 1):  # The hips often hang from a root that stays on the floor.
        translation = translations.get(joint, motion.offsets[joint])
        positions.append(positions[parents[joint]] + rotate(motion.turns[:, parents[joint]], translation))
    return replace(motion, located=np.stack(positions, axis=1))


def _hierarchy(text: str) -> tuple[list[str], list[int], list[list[float]], list[tuple[int, str]]]:
    """The joints' names, parents and offsets, and each column's joint and channel."""
    words = iter(re.findall(r"[{}]|[^\s{}]+", text))
    names: list[str] = []
    parents = []
    offsets = []
    channels = []
    open_joints = [-1]
    for word in map(str.upper, words):
        if word in ("ROOT", "JOINT", "END"):
            parents.append(open_joints[-1])
            open_joints.append(len(names))
            name = " ".join(iter(words.__next__, "{"))  # All the words up to the brace.
            names.append("" if word == "END" else name)
        elif word == "OFFSET":
            offsets.append([float(next(words)) for _ in range(3)])
        elif word == "CHANNELS":
            channels += [(open_joints[-1], next(words).lower()) for _ in range(int(next(words)))]
        elif word == "}":
            open_joints.pop()
    if open_joints != [-1] or len(offsets) != len(names) or not channels:
        raise InputError("its hierarchy lacks a brace, an OFFSET or CHANNELS. Export the motion as BVH again.")
    if parents.count(-1) > 1:
        raise InputError(f"it holds {parents.count(-1)} skeletons. Export each to a file of its own.")
    for _, channel in channels:
        if not re.fullmatch("[xyz](position|rotation|scale)", channel):
            raise InputError(f"{channel!r} is not a channel. Export the motion as BVH again.")
    return names, parents, offsets, channels

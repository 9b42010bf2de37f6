"""Biovision hierarchy (BVH) motion files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.geometry.rotations import about_axis, rotate
from bodyfit.io.files import read_text, reading

EXPECTED = ("a BVH file", "Export the motion as BVH again.")


def read_bvh(path: Path) -> Motion:
    with reading(path, *EXPECTED):
        return parse_bvh(read_text(path), str(path))


def parse_bvh(text: str, source: str) -> Motion:
    words = iter(text.split())
    names: list[str] = []
    parents: list[int] = []
    offsets: list[list[float]] = []
    channels: list[tuple[int, str]] = []
    open_joints = [-1]
    for word in map(str.upper, words):
        if word in ("ROOT", "JOINT", "END"):
            parents.append(open_joints[-1])
            open_joints.append(len(names))
            name = " ".join(iter(words.__next__, "{"))
            names.append("" if word == "END" else name)
        elif word == "OFFSET":
            offsets.append([float(next(words)) for _ in range(3)])
        elif word == "CHANNELS":
            channels += [(open_joints[-1], next(words).lower()) for _ in range(int(next(words)))]
        elif word == "}":
            open_joints.pop()
        elif word == "MOTION":
            break
    else:
        raise InputError("it has no MOTION section. Export the motion as BVH again.")

    _, frame_count, _, _, frame_time, *numbers = words
    if len(numbers) != int(frame_count) * len(channels) or not numbers:
        raise InputError(f"it should hold {frame_count} frames of {len(channels)} numbers. Is it cut short?")
    values = np.array(numbers, float).reshape(-1, len(channels))
    if not np.isfinite(values).all() or not float(frame_time) > 0:
        raise InputError("its motion holds NaN, or its frame time is not positive. Export it again.")
    rotations = np.tile(np.eye(3), (len(values), len(names), 1, 1))
    shifts = {0: np.tile(offsets[0], (len(values), 1))}
    for (joint, channel), column in zip(channels, values.T, strict=True):
        axis = "xyz".index(channel[0])
        if channel.endswith("rotation") and column.any():
            angles = np.radians(column)
            rotations[:, joint] = rotations[:, joint] @ about_axis(np.eye(3)[axis], np.cos(angles), np.sin(angles))
        elif channel.endswith("position"):
            shifts.setdefault(joint, np.tile(offsets[joint], (len(values), 1)))[:, axis] = column
    motion = Motion(
        source, 1 / float(frame_time), tuple(names), np.array(parents), np.array(offsets), rotations, shifts[0][:, None]
    )
    located = [shifts[0]]
    for joint in range(1, max(shifts) + 1):  # The hips often hang from a root that stays on the floor.
        shift = shifts.get(joint, motion.offsets[joint])
        located.append(located[parents[joint]] + rotate(motion.turns[:, parents[joint]], shift))
    return replace(motion, located=np.stack(located, axis=1))

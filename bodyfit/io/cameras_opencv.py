"""OpenCV's YAML: EasyMocap's `intri.yml` and `extri.yml`, or one stereo pair."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.io.camera_fields import camera_of, rig_of
from bodyfit.io.files import DEEPEST, read_text

LONGEST_TEXT = 2**20
"""PyYAML takes seconds for so much. A camera takes 1 kB."""


def read_opencv_rig(*paths: Path) -> Rig:
    entries: dict[str, Any] = {}
    for path in paths:
        text = re.sub(r"(?m)^%YAML.*", "", read_text(path))  # OpenCV's first line is not YAML.
        _check(text)
        # The base loader builds nothing but strings, so a camera called 01 keeps its name.
        loaded = yaml.load(text, yaml.BaseLoader)
        entries |= {key: value["data"] if isinstance(value, dict) else value for key, value in loaded.items()}
    if "names" not in entries and "K2" in entries:
        poses = {"1": (np.zeros(3), np.zeros(3)), "2": (entries["R"], entries["T"])}
        return rig_of(
            {f"cam{n}": camera_of(entries[f"K{n}"], entries[f"D{n}"], *pose) for n, pose in poses.items()}, sized=False
        )
    sizes = {
        name: [entries[f"{axis}_{name}"] for axis in "WH"]
        for name in entries["names"]
        if float(entries.get(f"W_{name}", 0)) > 0
    }
    cameras = {
        name: camera_of(
            entries[f"K_{name}"], entries[f"dist_{name}"], entries[f"R_{name}"], entries[f"T_{name}"], sizes.get(name)
        )
        for name in entries["names"]
    }
    return rig_of(cameras, sized=len(sizes) == len(cameras))


def _check(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > DEEPEST or len(text) > LONGEST_TEXT:
            raise InputError("it is huge, deeply nested or has aliases, as OpenCV's files never do. Export it again.")

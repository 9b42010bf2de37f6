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
    """Read EasyMocap's two files, or the one file of a stereo pair."""
    entries: dict[str, Any] = {}
    for path in paths:
        text = re.sub(r"(?m)^%YAML.*", "", read_text(path))  # OpenCV's first line is not YAML.
        _check_structure(text)
        # The base loader builds nothing but strings, so a camera called 01 keeps its name.
        document = yaml.load(text, yaml.BaseLoader)
        entries |= {key: value["data"] if isinstance(value, dict) else value for key, value in document.items()}
    is_stereo_pair = "names" not in entries and "K2" in entries
    return _stereo_pair(entries) if is_stereo_pair else _easymocap(entries)


def _stereo_pair(entries: dict[str, Any]) -> Rig:
    """The first camera's frame is the world."""
    first = camera_of(entries["K1"], entries["D1"], np.zeros(3), np.zeros(3))
    second = camera_of(entries["K2"], entries["D2"], entries["R"], entries["T"])
    return rig_of({"cam1": first, "cam2": second}, sized=False)


def _easymocap(entries: dict[str, Any]) -> Rig:
    cameras = {}
    all_sized = True
    for name in entries["names"]:
        has_size = float(entries.get(f"W_{name}", 0)) > 0
        all_sized &= has_size
        cameras[name] = camera_of(
            matrix=entries[f"K_{name}"],
            distortion=entries[f"dist_{name}"],
            rotation=entries[f"R_{name}"],
            translation=entries[f"T_{name}"],
            size=(entries[f"W_{name}"], entries[f"H_{name}"]) if has_size else None,
        )
    return rig_of(cameras, all_sized)


def _check_structure(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if isinstance(event, yaml.AliasEvent) or depth > DEEPEST or len(text) > LONGEST_TEXT:
            raise InputError("it is huge, deeply nested or has aliases, as OpenCV's files never do. Export it again.")

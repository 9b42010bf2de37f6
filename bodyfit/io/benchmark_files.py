"""Where a benchmark keeps its files, and its split of the subjects."""

import json
from pathlib import Path
from typing import Literal, get_args

from bodyfit.io.files import LARGEST_SETTINGS, read_text, reading

TrackName = Literal["sparse", "dense"]
TRACKS: tuple[TrackName, ...] = get_args(TrackName)
type Split = dict[str, list[str]]
"""The subjects under "train" and "test"."""


def truth_file(benchmark: Path, track: TrackName = "sparse") -> Path:
    return benchmark / "private" / ("truth_dense.json" if track == "dense" else "truth.json")


def template_file(benchmark: Path, track: TrackName = "sparse") -> Path:
    return benchmark / "public" / ("template_dense.json" if track == "dense" else "template.json")


def images_folder(benchmark: Path) -> Path:
    return benchmark / "public" / "images"


def read_split(path: Path) -> Split:
    """Read a benchmark's or a release's `split.json`. Someone who is under both is a test subject."""
    with reading(path, "a benchmark's split", "Give the split.json that `bodyfit benchmark` wrote.", LARGEST_SETTINGS):
        document = json.loads(read_text(path))
        test = list(map(str, document.get("test", ())))
        return {"train": [name for name in map(str, document["train"]) if name not in test], "test": test}

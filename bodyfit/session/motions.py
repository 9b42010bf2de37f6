"""Animated skeletons as takes."""

from pathlib import Path

from bodyfit.body.model import default_body
from bodyfit.capture.take import MarkerFile
from bodyfit.fitting.retarget import best_at_rest
from bodyfit.fitting.virtual_markers import virtual_markers
from bodyfit.io.bvh import read_bvh
from bodyfit.io.fbx import read_fbx

MOTION_SUFFIXES = (".fbx", ".bvh")


def read_motion_markers(path: Path) -> MarkerFile:
    motion = read_bvh(path) if path.suffix.lower() == ".bvh" else best_at_rest(read_fbx(path))
    return virtual_markers(default_body(), motion)

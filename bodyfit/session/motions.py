"""Animated skeletons as takes."""

from pathlib import Path

from bodyfit.body.model import default_body
from bodyfit.capture.take import MarkerFile
from bodyfit.fitting.motion_files import read_motion
from bodyfit.fitting.virtual_markers import virtual_markers


def read_motion_markers(path: Path) -> MarkerFile:
    return virtual_markers(default_body(), read_motion(path))

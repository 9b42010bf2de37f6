"""Animated skeletons as takes."""

from pathlib import Path

from bodyfit.body.model import default_body
from bodyfit.calibration.models.motion_files import read_motion
from bodyfit.calibration.models.virtual_markers import virtual_markers
from bodyfit.capture.take import MarkerFile


def read_motion_markers(path: Path) -> MarkerFile:
    return virtual_markers(default_body(), read_motion(path))

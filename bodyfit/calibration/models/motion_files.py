"""An animated skeleton from a file of either kind, counted from a pose that it can be retargeted from."""

from pathlib import Path

from bodyfit.calibration.models.retarget import best_at_rest
from bodyfit.capture.motion import Motion
from bodyfit.io.bvh import read_bvh
from bodyfit.io.fbx import read_fbx

MOTION_SUFFIXES = (".fbx", ".bvh")


def read_motion(path: Path) -> Motion:
    return read_bvh(path) if path.suffix.lower() == ".bvh" else best_at_rest(read_fbx(path))

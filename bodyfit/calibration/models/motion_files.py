"""Reading an animated skeleton from a BVH or an FBX file."""

from pathlib import Path

from bodyfit.calibration.models.rest_pose import from_rest_pose
from bodyfit.capture.motion import Motion
from bodyfit.io.bvh import read_bvh
from bodyfit.io.fbx import read_fbx

MOTION_SUFFIXES = (".fbx", ".bvh")


def read_motion(path: Path) -> Motion:
    """The file's motion, counted from a T-pose or an A-pose."""
    return from_rest_pose(read_bvh(path)) if path.suffix.lower() == ".bvh" else from_rest_pose(*read_fbx(path))

"""Reading an animated skeleton from a BVH or an FBX file."""

from pathlib import Path

from bodyfit.calibration.models.retarget import straightest_rest_pose
from bodyfit.capture.motion import Motion
from bodyfit.io.bvh import read_bvh
from bodyfit.io.fbx import read_fbx

MOTION_SUFFIXES = (".fbx", ".bvh")


def read_motion(path: Path) -> Motion:
    """The file's motion. Of an FBX file's several rest poses, it is counted from the one that stands straightest."""
    return read_bvh(path) if path.suffix.lower() == ".bvh" else straightest_rest_pose(read_fbx(path))

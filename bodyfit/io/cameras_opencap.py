"""OpenCap's pickles, one to a camera."""

import re
from pathlib import Path

import numpy as np

from bodyfit.capture.rig import Rig
from bodyfit.io.array_pickle import read_array_pickle
from bodyfit.io.camera_fields import camera_of, rig_of


def read_opencap_rig(*paths: Path) -> Rig:
    """Read a pickle for each camera. One that has only the lens is put at the origin."""
    cameras = {}
    for path in paths:
        fields = read_array_pickle(path)
        name = path.parent.name if re.match("(?i)cameraIntrinsics", path.stem) else path.stem
        cameras[name] = camera_of(
            matrix=fields["intrinsicMat"],
            distortion=fields["distortion"],
            rotation=fields.get("rotation", np.eye(3)),
            translation=np.asarray(fields.get("translation", np.zeros(3))) / 1000,
            size=np.ravel(fields["imageSize"])[::-1],
        )
    return rig_of(cameras)

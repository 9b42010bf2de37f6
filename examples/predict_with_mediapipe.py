"""Fill in a benchmark's template with MediaPipe's single-view 3D pose: `predict_with_mediapipe.py TEMPLATE OUT`."""

import json
import sys
from pathlib import Path

import numpy as np

from bodyfit.capture.progress import Progress
from bodyfit.detection.mediapipe_release import import_mediapipe
from bodyfit.detection.models import find_models

mp = import_mediapipe()
vision = mp.tasks.vision


def as_h36m(points):
    """From BlazePose's 33. It has no spine or crown, so those are guessed."""
    hips, shoulders, ears, mouth = (points[pair].mean(0) for pair in ([23, 24], [11, 12], [7, 8], [9, 10]))
    thorax = shoulders + 0.12 * (shoulders - hips)
    trunk = (hips + thorax) / 2, thorax, (2 * mouth + ears) / 3, ears + 0.5 * (ears - thorax)
    return np.array([hips, *points[[23, 25, 27, 24, 26, 28]], *trunk, *points[[11, 13, 15, 12, 14, 16]]])


def predicted(network, path):
    """Its world landmarks have the camera's axes but the hips' origin, so the translation error means nothing."""
    found = network.detect(mp.Image.create_from_file(str(path))).pose_world_landmarks
    return as_h36m(np.array([(point.x, point.y, point.z) for point in found[0]])) if found else None


template, out = map(Path, sys.argv[1:])
submission = json.loads(template.read_text())
options = vision.PoseLandmarkerOptions(
    mp.tasks.BaseOptions(str(find_models(Progress())[0])), min_pose_detection_confidence=0.1
)
with vision.PoseLandmarker.create_from_options(options) as network:
    for take in (take for takes in submission.values() for take in takes.values()):
        poses = [predicted(network, template.parent / "images" / name) for name in take["other"]["images"]]
        usual = np.mean([pose for pose in poses if pose is not None], axis=0)
        take["persons"] = [{"joints3d": {"joints3d": [(usual if pose is None else pose).tolist() for pose in poses]}}]
out.write_text(json.dumps(submission))

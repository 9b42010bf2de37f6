"""Fill in the template of a benchmark of one take from a fit: `predict_from_fit.py FIT TEMPLATE OUT`.

The fit must be from the same calibration, and its rows must be the videos' frames.
"""

import json
import sys
from pathlib import Path

import numpy as np

import bodyfit
from bodyfit.body.joint_sets import H36M, joints_of

fit, template, out = map(Path, sys.argv[1:])
in_world = joints_of(bodyfit.load(fit), H36M)
submission = json.loads(template.read_text())
((take,),) = (takes.values() for takes in submission.values())
camera = take["other"]["cam_params"]["extrinsics"]
in_camera = (in_world[take["other"]["video_fr_ids"]] - camera["T"]) @ np.transpose(camera["R"])
take["persons"] = [{"joints3d": {"joints3d": in_camera.tolist()}}]
out.write_text(json.dumps(submission))

"""Fill in a benchmark's template from fits: `predict_from_export.py EXPORT TEMPLATE SUBMISSION`.

EXPORT is what `bodyfit export --format fit3d` wrote of one take, whose frames are the videos' own.
"""

import json
import sys
from pathlib import Path

import numpy as np

export, template, out = map(Path, sys.argv[1:])
(joints_file,) = export.rglob("joints3d_25/*.json")
in_world = np.array(json.loads(joints_file.read_text())["joints3d_25"])[:, :17]
submission = json.loads(template.read_text())
((take,),) = (takes.values() for takes in submission.values())
camera = take["other"]["cam_params"]["extrinsics"]
in_camera = (in_world[take["other"]["video_fr_ids"]] - camera["T"]) @ np.transpose(camera["R"])
take["persons"] = [{"joints3d": {"joints3d": in_camera.tolist()}}]
out.write_text(json.dumps(submission))

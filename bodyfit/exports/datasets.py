"""A fit as AMASS, Fit3D and HUM4D keep their ground truth."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.joint_sets import FIT3D_25, SMPL_24, joints_of
from bodyfit.body.smpl_parameters import smpl_rotations, smplx_fields
from bodyfit.capture.take import Views
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.io.cameras_json import fit3d_camera
from bodyfit.io.files import file_name, write_arrays, write_text, writing


def write_amass(path: Path, fit: Fit, gender: str) -> None:
    """Z up."""
    fit = fit.upright("+z")
    poses = to_axis_angle(smpl_rotations(fit.body, fit.pose())).reshape(len(fit), -1)
    arrays: dict[str, Any] = {"gender": gender, "surface_model_type": fit.body.name, "trans": np.float64(fit.transl)}
    arrays |= {"poses": poses, "betas": np.float64(fit.betas), "num_betas": len(fit.betas)}
    arrays |= {"mocap_frame_rate": fit.fps, "mocap_framerate": fit.fps, "mocap_time_length": len(fit) / fit.fps}
    arrays |= {"root_orient": poses[:, :3], "pose_body": poses[:, 3:66], "pose_hand": poses[:, -90:]}
    if fit.body.name == "smplx":
        arrays |= {"pose_jaw": poses[:, 66:69], "pose_eye": poses[:, 69:75]}
    write_arrays(path, arrays)


def write_fit3d(folder: Path, action: str, fit: Fit, views: Views | None) -> None:
    """In one subject's folder, in the cameras' world."""
    documents: dict[str, Any] = {"joints3d_25": {"joints3d_25": joints_of(fit, FIT3D_25)}}
    if fit.body.name == "smplx":
        documents["smplx"] = smplx_fields(fit)
    for index, name in enumerate(views.camera_names if views else ()):
        assert views is not None
        documents[f"camera_parameters/{file_name(name)}"] = fit3d_camera(views.cameras.select([index]))
    for kind, document in documents.items():
        write_text(folder / kind / f"{action}.json", as_json(document))


def write_hum4d(path: Path, fit: Fit) -> None:
    """As plain lists, so that no version of NumPy is needed to read it."""
    fields = {"pose": to_axis_angle(smpl_rotations(fit.body, fit.pose())), "trans": fit.transl, "betas": fit.betas}
    about = {"joint_names": list(SMPL_24), "fps": fit.fps, "start_frame": fit.first_frame}
    with writing(path) as handle:
        plain = {key: value.tolist() for key, value in fields.items()}
        pickle.dump(plain | about | {"end_frame": fit.first_frame + len(fit) - 1}, handle, protocol=2)


def as_json(document: Any) -> str:
    return json.dumps(document, default=lambda array: np.round(np.asarray(array, float), 7).tolist())

"""Writing a fit in the formats in which AMASS, Fit3D and HUM4D keep their ground truth."""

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

AMASS_BETAS = 16
AMASS_DMPLS = 8
"""AMASS's loaders take just so many shape and soft-tissue coefficients."""


def write_amass(path: Path, fit: Fit, gender: str) -> None:
    """Write an AMASS npz file: axis-angle poses in the model's own joint order, on the floor with Z up, in metres.

    Args:
        path: The file to write.
        fit: Of an SMPL-H or SMPL-X body. AMASS's loaders use only its first `AMASS_BETAS` betas.
        gender: Which of that model's files the fit was made with: "neutral", "female" or "male".
    """
    fit = fit.upright("+z")
    poses = to_axis_angle(smpl_rotations(fit.body, fit.pose())).reshape(len(fit), -1)
    betas = np.pad(fit.betas.astype(float), (0, max(AMASS_BETAS - len(fit.betas), 0)))
    arrays: dict[str, Any] = {
        "gender": gender,
        "surface_model_type": fit.body.name,
        "trans": np.float64(fit.transl),
        "poses": poses,
        "betas": betas,
        "num_betas": len(betas),
        "dmpls": np.zeros((len(fit), AMASS_DMPLS)),
        "mocap_frame_rate": fit.fps,
        "mocap_framerate": fit.fps,  # AMASS's releases spell it both ways.
        "mocap_time_length": len(fit) / fit.fps,
        "root_orient": poses[:, :3],
        "pose_body": poses[:, 3:66],
        "pose_hand": poses[:, -90:],
    }
    if fit.body.name == "smplx":
        arrays |= {"pose_jaw": poses[:, 66:69], "pose_eye": poses[:, 69:75]}
    write_arrays(path, arrays)


def write_fit3d(folder: Path, action: str, fit: Fit, views: Views | None) -> None:
    """Write Fit3D's JSON files for one take, in the cameras' world, in metres.

    Args:
        folder: The subject's. It gets `joints3d_25/`, `camera_parameters/` and, for an SMPL-X fit, `smplx/`.
        action: The take's name, which names each file.
        fit: Of any body model.
        views: The take's cameras, if it has any.
    """
    documents: dict[str, Any] = {"joints3d_25": {"joints3d_25": joints_of(fit, FIT3D_25)}}
    if fit.body.name == "smplx":
        documents["smplx"] = smplx_fields(fit)
    if views:
        for index, name in enumerate(views.camera_names):
            documents[f"camera_parameters/{file_name(name)}"] = fit3d_camera(views.cameras.select([index]))
    for kind, document in documents.items():
        write_text(folder / kind / f"{action}.json", as_json(document))


def write_hum4d(path: Path, fit: Fit) -> None:
    """Write a fit of an SMPL body as HUM4D's pickle. It holds plain lists, so any version of NumPy can use it."""
    document = {
        "pose": to_axis_angle(smpl_rotations(fit.body, fit.pose())).tolist(),
        "trans": fit.transl.tolist(),
        "betas": fit.betas.tolist(),
        "joint_names": list(SMPL_24),
        "fps": fit.fps,
        "start_frame": fit.first_frame,
        "end_frame": fit.first_frame + len(fit) - 1,
    }
    with writing(path) as handle:
        pickle.dump(document, handle, protocol=2)


def as_json(document: Any) -> str:
    """JSON in which arrays are nested lists, rounded to seven decimals."""
    return json.dumps(document, default=lambda array: np.round(np.asarray(array, float), 7).tolist())

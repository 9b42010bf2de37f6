"""The SMPL family's files: models, and motions as AMASS and MoSh++ keep them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_COUNT, PARENTS
from bodyfit.body.smpl_parameters import JOINT_COUNTS, shared_joints
from bodyfit.capture.errors import InputError
from bodyfit.geometry.arrays import as_float32
from bodyfit.io.array_pickle import read_array_pickle
from bodyfit.io.files import read_arrays, reading

MODEL_KEYS = ("v_template", "f", "shapedirs", "posedirs", "J_regressor", "weights", "kintree_table")
MOTION_KEYS = ("poses", "fullpose", "trans", "betas", "mocap_frame_rate", "mocap_framerate", "stageii_debug_details")
MOST_BETAS = 300


class ModelFile(NamedTuple):
    """What bodyfit needs of a model. Its N joints are our first 22, or all 52."""

    name: str
    vertices: Float[np.ndarray, "V 3"]
    faces: Int[np.ndarray, "F 3"]
    shape_directions: Float[np.ndarray, "B V 3"]
    pose_directions: Float[np.ndarray, "9(N-1) V 3"]
    regressor: Float[np.ndarray, "N V"]
    weights: Float[np.ndarray, "V N"]


class SmplMotion(NamedTuple):
    """A motion in a model's own parameters: local axis-angles in radians, and translations in metres."""

    poses: Float[np.ndarray, "T theirs 3"]
    trans: Float[np.ndarray, "T 3"]
    betas: Float[np.ndarray, " B"]
    fps: float | None


def read_model(path: Path) -> ModelFile:
    """Read an SMPL, SMPL-H or SMPL-X model from its npz or pickle, keeping only the joints that bodyfit has.

    Raises:
        InputError: It is none of those, or is damaged. The message names the file.
    """
    with reading(path, "an SMPL, SMPL-H or SMPL-X model", "Give the model's own .npz or .pkl file."):
        fields = _fields(path, MODEL_KEYS)
        arrays = {key: np.asarray(fields[key]) for key in MODEL_KEYS}
        name = _check_model(arrays)
        vertex_count = len(arrays["v_template"])
        joint_count = JOINT_COUNTS[name]
        shared = shared_joints(joint_count)
        # SMPL's hands move with the wrists, and SMPL-X's jaw and eyes with the head.
        if joint_count >= JOINT_COUNT:
            our_joints = np.full(joint_count, JOINT["head"])
        else:
            our_joints = np.r_[:BODY_JOINT_COUNT, JOINT["left_wrist"], JOINT["right_wrist"]]
        our_joints[shared] = np.arange(len(shared))
        # SMPL-X's expressions follow its shapes: 10 after 10, or 100 after 300.
        beta_count = 10 if name == "smplx" and arrays["shapedirs"].shape[2] < MOST_BETAS else MOST_BETAS
        shapes = arrays["shapedirs"].reshape(vertex_count, 3, -1)[..., :beta_count]
        correctives = arrays["posedirs"].reshape(vertex_count, 3, joint_count - 1, 9)[:, :, shared[1:] - 1]
        return ModelFile(
            name=name,
            vertices=as_float32(arrays["v_template"].reshape(vertex_count, 3)),
            faces=arrays["f"].reshape(-1, 3).astype(np.int32),
            shape_directions=as_float32(shapes.transpose(2, 0, 1)),
            pose_directions=as_float32(correctives.reshape(vertex_count, 3, -1).transpose(2, 0, 1)),
            regressor=as_float32(arrays["J_regressor"].reshape(joint_count, vertex_count)[shared]),
            weights=as_float32(arrays["weights"].reshape(vertex_count, joint_count) @ np.eye(len(shared))[our_joints]),
        )


def _check_model(arrays: dict[str, np.ndarray]) -> str:
    """Refuse arrays that can't be a model of the family. Returns which model they are."""
    vertices = arrays["v_template"]
    faces = arrays["f"]
    names = {count: name for name, count in JOINT_COUNTS.items()}
    joint_count = arrays["weights"].shape[1]
    if joint_count not in names:
        raise InputError(f"it has {joint_count} joints, where SMPL has 24, SMPL-H 52 and SMPL-X 55.")
    shared = shared_joints(joint_count)
    if (arrays["kintree_table"][0, shared[1:]] != shared[PARENTS[1 : len(shared)]]).any():
        raise InputError("its joints are not in the SMPL family's order.")
    for key in ("v_template", "shapedirs", "posedirs", "J_regressor", "weights"):
        if not np.isfinite(arrays[key]).all():
            raise InputError("it holds NaN. Download it again.")
    if not 1.2 < np.ptp(vertices[:, 1]) < 2.3 or not 0 <= faces.min() < faces.max() < len(vertices):
        raise InputError("its template is not a mesh of an adult, in metres and with Y up.")
    if not np.allclose([*arrays["weights"].sum(1), *arrays["J_regressor"].sum(1)], 1, atol=0.05):
        raise InputError("the rows of its `weights` or `J_regressor` do not add up to 1. Download it again.")
    return names[joint_count]


def read_smpl_motion(path: Path) -> SmplMotion:
    """Read AMASS's npz or MoSh++'s pickle. Raises `InputError` if it is neither, or is damaged."""
    with reading(path, "an AMASS or MoSh++ file", "It needs `poses` or `fullpose`, `trans` and `betas`."):
        fields = _fields(path, MOTION_KEYS)
        fields = fields.get("stageii_debug_details", {}) | fields  # MoSh++'s pickle has its rate in there.
        poses = np.asarray(fields["fullpose"] if "fullpose" in fields else fields["poses"], float)
        poses = poses.reshape(len(poses), -1, 3)
        rate = fields.get("mocap_frame_rate", fields.get("mocap_framerate"))
        trans = np.asarray(fields["trans"], float).reshape(len(poses), 3)
        betas = np.asarray(fields["betas"], float)
        if poses.shape[1] not in JOINT_COUNTS.values() or not np.isfinite(poses.sum() + trans.sum() + betas.sum()):
            raise InputError("its poses must be finite, and of 24, 52 or 55 joints.")
        if rate is not None and not 0 < float(rate) < np.inf:
            raise InputError(f"its frame rate is {float(rate):g}. Correct it.")
        return SmplMotion(poses, trans, betas.ravel(), None if rate is None else float(rate))


def _fields(path: Path, keys: Collection[str]) -> dict[str, Any]:
    return read_arrays(path, keys) if path.suffix.lower() == ".npz" else read_array_pickle(path, keys)

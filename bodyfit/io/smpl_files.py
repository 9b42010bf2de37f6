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
    poses: Float[np.ndarray, "T theirs 3"]
    trans: Float[np.ndarray, "T 3"]
    betas: Float[np.ndarray, " B"]
    fps: float | None


def read_model(path: Path) -> ModelFile:
    with reading(path, "an SMPL, SMPL-H or SMPL-X model", "Give the model's own .npz or .pkl file."):
        fields = _fields(path, MODEL_KEYS)
        vertices, faces, shapes, poses, regressor, weights, tree = (np.asarray(fields[key]) for key in MODEL_KEYS)
        names = {count: name for name, count in JOINT_COUNTS.items()}
        count = weights.shape[1]
        if count not in names:
            raise InputError(f"it has {count} joints, where SMPL has 24, SMPL-H 52 and SMPL-X 55.")
        shared = shared_joints(count)
        size = len(vertices)
        if (tree[0, shared[1:]] != shared[PARENTS[1 : len(shared)]]).any():
            raise InputError("its joints are not in the SMPL family's order.")
        if not all(np.isfinite(array).all() for array in (vertices, shapes, poses, regressor, weights)):
            raise InputError("it holds NaN. Download it again.")
        if not 1.2 < np.ptp(vertices[:, 1]) < 2.3 or not 0 <= faces.min() < faces.max() < size:
            raise InputError("its template is not a mesh of an adult, in metres and with Y up.")
        if not np.allclose([*weights.sum(1), *regressor.sum(1)], 1, atol=0.05):
            raise InputError("the rows of its `weights` or `J_regressor` do not add up to 1. Download it again.")
        # SMPL's hands move with the wrists, and SMPL-X's jaw and eyes with the head.
        owners = np.full(count, JOINT["head"]) if count >= JOINT_COUNT else np.r_[:BODY_JOINT_COUNT, 20, 21]
        owners[shared] = np.arange(len(shared))
        # SMPL-X's expressions follow its shapes: 10 after 10, or 100 after 300.
        betas = 10 if names[count] == "smplx" and shapes.shape[2] < MOST_BETAS else MOST_BETAS
        return ModelFile(
            names[count],
            as_float32(vertices.reshape(size, 3)),
            faces.reshape(-1, 3).astype(np.int32),
            as_float32(shapes.reshape(size, 3, -1)[..., :betas].transpose(2, 0, 1)),
            as_float32(
                poses.reshape(size, 3, count - 1, 9)[:, :, shared[1:] - 1].reshape(size, 3, -1).transpose(2, 0, 1)
            ),
            as_float32(regressor.reshape(count, size)[shared]),
            as_float32(weights.reshape(size, count) @ np.eye(len(shared))[owners]),
        )


def read_smpl_motion(path: Path) -> SmplMotion:
    with reading(path, "an AMASS or MoSh++ file", "It needs `poses` or `fullpose`, `trans` and `betas`."):
        fields = _fields(path, ("poses", "trans", "betas", "mocap_frame_rate", "mocap_framerate"))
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
    return read_arrays(path, keys) if path.suffix.lower() == ".npz" else read_array_pickle(path)

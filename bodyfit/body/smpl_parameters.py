"""Poses as the SMPL family's own parameters, which differ from a fit's in their joints and maybe in their rest pose."""

import numpy as np
from jaxtyping import Float

from bodyfit.body.correctives import model_rotations
from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose

JOINT_COUNTS = {"smpl": 24, "smplh": 52, "smplx": 55}
TITLES = {"smpl": "SMPL", "smplh": "SMPL-H", "smplx": "SMPL-X"}
SMPLX_PARTS = {"global_orient": 1, "body_pose": 21, "jaw_pose": 1, "leye_pose": 1, "reye_pose": 1}
SMPLX_PARTS |= {"left_hand_pose": 15, "right_hand_pose": 15}


def shared_joints(count: int) -> np.ndarray:
    """The index of each of our first joints in an SMPL-family skeleton of `count` joints.

    SMPL's two hand joints, and SMPL-X's jaw and eyes, have no counterpart among ours.
    """
    return np.r_[:BODY_JOINT_COUNT, count - 30 : count] if count >= JOINT_COUNT else np.arange(BODY_JOINT_COUNT)


def smpl_rotations(body: Body, pose: Pose) -> Float[np.ndarray, "T theirs 3 3"]:
    """A pose as the local rotations of `body`, an SMPL-family model. Joints that we lack stay at rest."""
    count = JOINT_COUNTS[body.name]
    rotations = np.tile(np.eye(3), (len(pose.world), count, 1, 1))
    shared = shared_joints(count)
    rotations[:, shared] = model_rotations(body, pose)[:, : len(shared)]
    return rotations


def pose_from_smpl(
    body: Body, rotations: Float[np.ndarray, "T theirs 3 3"], betas: np.ndarray, transl: Float[np.ndarray, "T 3"]
) -> Pose:
    """The inverse of `smpl_rotations`, with the pelvis at J₀(β) + transl, in metres."""
    local = np.tile(np.eye(3), (len(rotations), JOINT_COUNT, 1, 1))
    shared = shared_joints(rotations.shape[1])
    local[:, : len(shared)] = rotations[:, shared]
    return Pose(to_world(local) @ body.bind_turns[:JOINT_COUNT].mT, body.rest_pelvis(betas) + transl)


def smplx_fields(fit: Fit) -> dict[str, np.ndarray]:
    """An SMPL-X fit's parameters as Fit3D has them: rotation matrices, and ten betas in every frame."""
    part_ends = np.cumsum(list(SMPLX_PARTS.values()))
    rotations = np.split(smpl_rotations(fit.body, fit.pose()), part_ends[:-1], axis=1)
    betas = np.tile(np.r_[fit.betas, np.zeros(10)][:10], (len(fit), 1))
    fields = dict(zip(SMPLX_PARTS, rotations, strict=True))
    return fields | {"transl": fit.transl, "betas": betas, "expression": 0 * betas}

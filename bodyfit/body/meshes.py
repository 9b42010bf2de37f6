"""The whole mesh, for a shape that may change from frame to frame."""

import numpy as np
from jaxtyping import Float

from bodyfit.body.correctives import corrective_offsets
from bodyfit.body.model import Body
from bodyfit.body.skeleton import JOINT_COUNT, PARENTS, bone_joints
from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.geometry.rotations import rotate


def bone_transforms(
    body: Body, joints: Float[np.ndarray, "... J 3"], pose: Pose
) -> tuple[Float[np.ndarray, "... bones 3 3"], Float[np.ndarray, "... bones 3"]]:
    """The rigid transform of each bone, x ↦ R x + t, from the bind pose to a pose with its pelvis at the origin.

    Args:
        body: The model.
        joints: In the bind pose, in metres. The translations are linear in them.
        pose: Its `pelvis` is not used.

    Returns:
        The rotations R and the translations t.
    """
    rotations = bone_orientations(pose.world, body.twist_axes) @ body.bind_turns
    pivots = bone_joints()
    posed_joints = rotate(rotations[..., PARENTS.clip(0), :, :], joints - joints[..., PARENTS.clip(0), :])
    for joint in range(1, JOINT_COUNT):
        posed_joints[..., joint, :] += posed_joints[..., PARENTS[joint], :]
    return rotations, posed_joints[..., pivots, :] - rotate(rotations, joints[..., pivots, :])


def posed_points(body: Body, betas: Float[np.ndarray, "T B"], pose: Pose) -> Float[np.ndarray, "T P 3"]:
    """Linear blend skinning of the whole mesh, with any pose correctives.

    Args:
        body: The model.
        betas: A row for each frame, or one row for all.
        pose: T frames.

    Returns:
        The vertices and then the joints, in metres. It is a transposed view: in memory each coordinate is a row.
    """
    rest = body.template.T + np.tensordot(np.float32(betas), body.directions_by_axis[: betas.shape[1]], 1)
    rotations, translations = bone_transforms(body, rest[..., -JOINT_COUNT:].mT, pose)
    if len(body.pose_directions):
        rest = rest + corrective_offsets(body, pose).mT
    transforms = np.concatenate(
        [rotations, (translations + pose.pelvis[:, None])[..., None]], axis=-1, dtype=np.float32
    )
    points = np.empty((len(transforms), 3, len(body.template)), np.float32)
    for frame, (frame_transforms, at_rest) in enumerate(
        zip(transforms, np.broadcast_to(rest, points.shape), strict=True)
    ):
        blended = (frame_transforms.reshape(-1, 12).T @ body.skin_weights.T).reshape(3, 4, -1)
        points[frame] = np.einsum("ijp,jp->ip", blended[:, :3], at_rest) + blended[:, 3]
    return points.mT

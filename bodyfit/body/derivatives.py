"""How skinned points move with the pose and with the shape. The tracker, scans and conversion all use these.

The pose's unknowns are a small rotation ε_j of each joint about its own axes and a translation of the pelvis, laid out
as (3, J + 1) and flattened. A point is x = Σ_b G_b c_b + pelvis (`body.skinning`). With its arm about joint j,
a_j = Σ_{b beyond j} G_b c_b,

    ∂x/∂ε_jk = G_j e_k × a_j.

A twist helper turns with its joint, less half of the change in that joint's twist τ about its axis t. For a local
rotation R,

    ∂τ/∂ε = (t + Rᵀt) / (1 + t · Rᵀt).

Everything but `shape_jacobian` takes NumPy or JAX arrays.
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors
from bodyfit.body.skeleton import JOINT_COUNT, PARENTS, SUBTREE, TWIST_HOSTS, bone_joints
from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.geometry.arrays import Array, as_float32, dot, namespace
from bodyfit.geometry.rotations import compose, from_small_vector, rotate, transpose


def unknown_count(joint_count: int) -> int:
    return 3 * (joint_count + 1)


def apply_step(pose: Pose, step: Float[Array, " n"]) -> Pose:
    """The pose after a step in the unknowns, in radians and metres."""
    world = compose(from_small_vector(world_rotations(pose, step).T), pose.world)
    return Pose(world, pose.pelvis + step.reshape(3, -1)[:, -1])


def world_rotations(pose: Pose, step: Float[Array, " n"]) -> Float[Array, "3 J"]:
    """The rotation vector ω_k = Σ G_j ε_j, over the joints j on its chain, by which a step turns each bone."""
    joint_count = len(pose.world)
    in_world = rotate(pose.world, step.reshape(3, -1).T[:joint_count])
    return multiply_rows(in_world.T, SUBTREE[:joint_count, :joint_count])


def multiply_rows(vectors: Float[Array, "3 A"], constant: Float[np.ndarray, "A B"]) -> Float[Array, "3 B"]:
    """`vectors @ constant`. XLA compiles a vector's product in place, but calls a library for a matrix's."""
    return namespace(vectors).stack([row @ constant.astype(np.float32) for row in vectors])


def sites_last(levers: Float[Array, "S bones 3"]) -> Float[Array, "bones 3 S"]:
    """Levers in the layout in which loops vectorise over the sites."""
    return levers.transpose(1, 2, 0)


def pose_jacobian(
    levers: Float[Array, "S bones 3"], bones: Float[Array, "bones 3 3"], twist_axes: Float[Array, "helpers 3"]
) -> Float[Array, "3 S n"]:
    """The derivative of each coordinate of each point by each of the pose's unknowns."""
    return namespace(bones).stack(pose_jacobian_rows(sites_last(levers), bones, twist_axes)).mT


def pose_jacobian_rows(
    levers: Float[Array, "bones 3 S"],
    bones: Float[Array, "bones 3 3"],
    twist_axes: Float[Array, "helpers 3"],
    follows_pelvis: bool = True,
) -> list[Float[Array, "n S"]]:
    """The same as one matrix for each coordinate, since XLA does not vectorise a loop whose last axis is reshaped.

    Args:
        levers: Of the points, in metres.
        bones: World orientations, from `bone_orientations`.
        twist_axes: The body's.
        follows_pelvis: False for the vector between two points, which a translation leaves as it is.
    """
    xp = namespace(bones)
    joint_count = len(bones) - len(TWIST_HOSTS)
    arms_by_bone = [dot(bones[:, c, None], levers.mT) for c in range(3)]

    beyond = np.pad(SUBTREE[:joint_count, bone_joints(joint_count)], ((0, 1), (0, 0))).astype(np.float32)
    joint_axes = xp.pad(bones[:joint_count], ((0, 1), (0, 0), (0, 0))).transpose(1, 2, 0)
    turning = cross(joint_axes[..., None], [beyond @ arms for arms in arms_by_bone])

    helper_axes, twist_rates = twist_derivatives(bones, twist_axes)
    twisting = cross(helper_axes.T[..., None], [arms[joint_count:] for arms in arms_by_bone])
    hosting = np.arange(joint_count + 1)[:, None] == TWIST_HOSTS
    helpers = hosting.argmax(1)
    half_rates = (twist_rates[helpers].T * hosting.any(1))[..., None] / 2

    is_translation = np.arange(joint_count + 1) == joint_count
    shifting = np.eye(3, dtype=np.float32)[..., None, None] * is_translation[:, None] * follows_pelvis
    rows = [turning[c] - half_rates * twisting[c][helpers] + shifting[c] for c in range(3)]
    return [row.reshape(unknown_count(joint_count), -1) for row in rows]


def twist_derivatives(
    bones: Float[Array, "bones 3 3"], twist_axes: Float[Array, "helpers 3"]
) -> tuple[Float[Array, "helpers 3"], Float[Array, "helpers 3"]]:
    """For each twist helper, its axis in the world, and ∂τ/∂ε."""
    hosts = bones[TWIST_HOSTS]
    parents = bones[PARENTS[TWIST_HOSTS]]
    unswung = rotate(transpose(hosts), rotate(parents, twist_axes))
    return rotate(hosts, twist_axes), (twist_axes + unswung) / (1.0001 + dot(twist_axes, unswung))[:, None]


def cross(a: Any, b: Any) -> list[Array]:
    """The cross product of vectors whose first index is the coordinate."""
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def shape_jacobian(
    body: Body, beta_count: int, anchors: Anchors, weights: Float[np.ndarray, "S bones"], poses: Pose
) -> Float[np.ndarray, "T S 3 B"]:
    """The derivative of posed points by the betas, in metres. It does not depend on the betas.

    Args:
        body: The model.
        beta_count: How many of its shape directions to use.
        anchors: The places on the body that the points follow as the shape changes.
        weights: The points' skin weights.
        poses: T of them, with all 52 joints.
    """
    directions = body.shape_directions[:beta_count]
    weights = as_float32(weights)
    rotations = as_float32(bone_orientations(poses.world, body.twist_axes) @ body.bind_turns)
    frame_count = len(rotations)
    site_count = len(weights)
    skin_rotations = (
        (weights @ rotations.reshape(frame_count, -1, 9)).swapaxes(0, 1).reshape(site_count, 3 * frame_count, 3)
    )
    by_skin = skin_rotations @ np.ascontiguousarray(anchors.blend(directions).transpose(1, 2, 0), np.float32)
    # A point moves with every bone on its chain, and against the pivots of those that it is skinned to.
    joints = as_float32(directions[:, -JOINT_COUNT:]).transpose(1, 2, 0)
    vectors = np.concatenate([joints[1:] - joints[PARENTS[1:]], joints[bone_joints()]])
    carriers = np.r_[PARENTS[1:], : weights.shape[1]]
    shares = np.hstack([weights @ as_float32(SUBTREE[1:, bone_joints()].T), -weights])
    used = shares.any(0)
    turned = rotations[:, carriers[used]].swapaxes(0, 1).reshape(-1, 3 * frame_count, 3) @ vectors[used]
    by_joints = shares[:, used] @ turned.reshape(-1, 3 * frame_count * beta_count)
    shape = (site_count, frame_count, 3, beta_count)
    return (by_skin.reshape(shape) + by_joints.reshape(shape)).swapaxes(0, 1)

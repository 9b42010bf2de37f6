"""The solver's unknowns, and how sites move with them.

A step holds a small turn ε_j of each joint about its own axes and a shift of the pelvis, laid out as (3, J + 1) and
flattened. Bone k then turns in the world by ω_k = Σ G_j ε_j over the joints j on its chain. That is one constant
matrix product, so no loop over the skeleton is ever run, while the priors' curvature stays a constant.

A site is x = Σ_b G_b c_b + pelvis (`body.skinning`), so with its arm about joint j, a_j = Σ_{b beyond j} G_b c_b,

    ∂x/∂ε_jk = G_j e_k × a_j.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import SUBTREE, bone_joints
from bodyfit.body.skinning import Pose
from bodyfit.geometry.rotations import compose, from_small_vector, rotate, transpose


def unknown_count(joint_count: int) -> int:
    return 3 * (joint_count + 1)


def stepped(pose: Pose, step: Float[jax.Array, " n"]) -> Pose:
    joints = len(pose.world)
    step = step.reshape(3, joints + 1).T
    turns = SUBTREE[:joints, :joints].T.astype(np.float32) @ rotate(pose.world, step[:joints])
    return Pose(compose(from_small_vector(turns), pose.world), pose.pelvis + step[joints])


def site_jacobian(
    levers: Float[jax.Array, "S bones 3"], bones: Float[jax.Array, "bones 3 3"], joint_count: int, follows_pelvis: bool
) -> Float[jax.Array, "3 S n"]:
    """By coordinate, site and unknown. Twist helpers are taken to turn with their joints."""
    beyond = np.pad(SUBTREE[:joint_count, bone_joints(joint_count)].T, ((0, 0), (0, 1))).astype(np.float32)
    by_axis, turned = levers.transpose(2, 0, 1), bones.transpose(1, 2, 0)
    pieces = sum(turned[:, k, None] * by_axis[k] for k in range(3))
    x, y, z = (pieces @ beyond)[:, :, None]
    u, v, w = jnp.pad(turned[..., :joint_count], ((0, 0), (0, 0), (0, 1)))
    shift = np.eye(3, dtype=np.float32)[:, None, :, None] * (np.arange(joint_count + 1) == joint_count) * follows_pelvis
    return (jnp.stack([v * z - w * y, w * x - u * z, u * y - v * x]) + shift).reshape(3, len(levers), -1)


def site_curvature(jacobian: Float[jax.Array, "3 S n"], stiffness: Float[jax.Array, "S 3 3"]) -> Float[jax.Array, "n n"]:
    """Σ JᵀWJ over the sites."""
    weighted = sum(stiffness.transpose(2, 1, 0)[k, :, :, None] * jacobian[k] for k in range(3))
    size = jacobian.shape[-1]
    return transpose(jacobian.reshape(-1, size)) @ jnp.reshape(weighted, (-1, size))


def spread_out(curvature: Float[np.ndarray, "3N 3N"], first_joint: int, joint_count: int) -> Float[np.ndarray, "n n"]:
    """A matrix over N consecutive joints' turns, joint by joint, laid out over all the unknowns."""
    joints = first_joint + np.arange(len(curvature) // 3)
    places = (joints[:, None] + (joint_count + 1) * np.arange(3)).ravel()
    whole = np.zeros((unknown_count(joint_count),) * 2, np.float32)
    whole[np.ix_(places, places)] = curvature
    return whole

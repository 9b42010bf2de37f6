"""The solver's unknowns, and how sites move with them.

A step holds a small turn ε_j of each joint about its own axes and a shift of the pelvis, laid out as (3, J + 1) and
flattened. Bone k then turns in the world by ω_k = Σ G_j ε_j over the joints j on its chain. That is one constant
matrix product, so no loop over the skeleton is ever run, while the priors' curvature stays a constant.

A site is x = Σ_b G_b c_b + pelvis (`body.skinning`), so with its arm about joint j, a_j = Σ_{b beyond j} G_b c_b,

    ∂x/∂ε_jk = G_j e_k × a_j.

A twist helper turns with its joint, less half of the change in that joint's twist τ about its axis t. For a local
rotation R,  ∂τ/∂ε = (t + Rᵀt) / (1 + t · Rᵀt).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import PARENTS, SUBTREE, TWIST_HOSTS, bone_joints
from bodyfit.body.skinning import Pose
from bodyfit.geometry.arrays import dot
from bodyfit.geometry.rotations import compose, from_small_vector, rotate, transpose


def unknown_count(joint_count: int) -> int:
    return 3 * (joint_count + 1)


def stepped(pose: Pose, step: Float[jax.Array, " n"]) -> Pose:
    joints = len(pose.world)
    step = step.reshape(3, joints + 1).T
    turns = SUBTREE[:joints, :joints].T.astype(np.float32) @ rotate(pose.world, step[:joints])
    return Pose(compose(from_small_vector(turns), pose.world), pose.pelvis + step[joints])


def site_jacobian(
    levers: Float[jax.Array, "S bones 3"],
    bones: Float[jax.Array, "bones 3 3"],
    twist_axes: Float[jax.Array, "helpers 3"],
    follows_pelvis: bool,
) -> Float[jax.Array, "3 S n"]:
    """By coordinate, site and unknown."""
    joints = len(bones) - len(TWIST_HOSTS)
    beyond = np.pad(SUBTREE[:joints, bone_joints(joints)].T, ((0, 0), (0, 1))).astype(np.float32)
    by_axis, turned = levers.transpose(2, 0, 1), bones.transpose(1, 2, 0)
    pieces = turned[:, 0, None] * by_axis[0] + turned[:, 1, None] * by_axis[1] + turned[:, 2, None] * by_axis[2]
    turning = _cross(jnp.pad(turned[..., :joints], ((0, 0), (0, 0), (0, 1)))[:, None], (pieces @ beyond)[:, :, None])
    shifting = np.eye(3, dtype=np.float32)[:, None, :, None] * (np.arange(joints + 1) == joints) * follows_pelvis

    hosts, parents = bones[TWIST_HOSTS], bones[PARENTS[TWIST_HOSTS]]
    unswung = rotate(transpose(hosts), rotate(parents, twist_axes))
    twist_rates = (twist_axes + unswung) / (1.001 + dot(twist_axes, unswung))[:, None]
    by_unknown = twist_rates[..., None] * np.eye(joints + 1, dtype=np.float32)[TWIST_HOSTS, None]
    untwisting = _cross(rotate(hosts, twist_axes).T[:, None], pieces[..., joints:]) @ by_unknown.reshape(len(hosts), -1)
    return (turning + shifting).reshape(untwisting.shape) - untwisting / 2


def _cross(a: Float[jax.Array, "3 ..."], b: Float[jax.Array, "3 ..."]) -> Float[jax.Array, "3 ..."]:
    return jnp.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))])


def site_curvature(
    jacobian: Float[jax.Array, "3 S n"], stiffness: Float[jax.Array, "S 3 3"]
) -> Float[jax.Array, "n n"]:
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

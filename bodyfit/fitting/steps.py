"""The solver's unknowns, and how sites move with them.

A step holds a small turn ε_j of each joint about its own axes and a shift of the pelvis, laid out as (3, J + 1) and
flattened. Bone k then turns in the world by ω_k = Σ G_j ε_j over the joints j on its chain. That is one constant
matrix product, so no loop over the skeleton is ever run, while the priors' curvature stays a constant.

A site is x = Σ_b G_b c_b + pelvis (`body.skinning`), so with its arm about joint j, a_j = Σ_{b beyond j} G_b c_b,

    ∂x/∂ε_jk = G_j e_k × a_j.

A twist helper turns with its joint, less half of the change in that joint's twist τ about its axis t. For a local
rotation R,  ∂τ/∂ε = (t + Rᵀt) / (1 + t · Rᵀt).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import PARENTS, SUBTREE, TWIST_HOSTS, bone_joints, to_local
from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.geometry.arrays import Array, dot, namespace
from bodyfit.geometry.rotations import compose, from_small_vector, rotate, transpose


class Skeleton(NamedTuple):
    """A pose as the terms read it."""

    bones: Float[jax.Array, "bones 3 3"]
    local: Float[jax.Array, "J 3 3"]
    pelvis: Float[jax.Array, " 3"]

    @staticmethod
    def of(pose: Pose, twist_axes: Float[jax.Array, "helpers 3"]) -> "Skeleton":
        return Skeleton(bone_orientations(pose.world, twist_axes), to_local(pose.world), pose.pelvis)


_stored = jax.lax.optimization_barrier
"""Keeps XLA from folding a transpose into a matrix product, which then takes a slower way."""


def unknown_count(joint_count: int) -> int:
    return 3 * (joint_count + 1)


def stepped(pose: Pose, step: Float[jax.Array, " n"]) -> Pose:
    return Pose(compose(from_small_vector(_turns(pose, step).T), pose.world), pose.pelvis + step.reshape(3, -1)[:, -1])


def _turns(pose: Pose, step: Float[jax.Array, " n"]) -> Float[jax.Array, "3 J"]:
    """Each bone's ω."""
    joints = len(pose.world)
    return _times(rotate(pose.world, step.reshape(3, -1).T[:joints]).T, SUBTREE[:joints, :joints])


def _times(vectors: Float[jax.Array, "3 A"], constant: Float[np.ndarray, "A B"]) -> Float[jax.Array, "3 B"]:
    """Row by row. XLA compiles a vector's product in place, but calls a library for a matrix's, however small."""
    return namespace(vectors).stack([row @ constant.astype(np.float32) for row in vectors])


def sites_last(levers: Float[Array, "S bones 3"]) -> Float[Array, "bones 3 S"]:
    """The solver's layout, in which the compiler vectorises over the sites."""
    return levers.transpose(1, 2, 0)


def arms(levers: Float[jax.Array, "bones 3 S"], bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, "S 3"]:
    """`skinning.carry`, in that layout."""
    return _stored(_stored(bones.swapaxes(0, 1)).reshape(3, -1) @ levers.reshape(3 * len(bones), -1)).T


def site_jacobian(
    levers: Float[jax.Array, "S bones 3"],
    bones: Float[jax.Array, "bones 3 3"],
    twist_axes: Float[jax.Array, "helpers 3"],
    follows_pelvis: bool,
) -> Float[jax.Array, "3 S n"]:
    """By coordinate, site and unknown."""
    return jnp.stack(jacobian_rows(sites_last(levers), bones, twist_axes, follows_pelvis)).mT


def jacobian_rows(
    levers: Float[jax.Array, "bones 3 S"],
    bones: Float[jax.Array, "bones 3 3"],
    twist_axes: Float[jax.Array, "helpers 3"],
    follows_pelvis: bool,
) -> list[Float[jax.Array, "n S"]]:
    """For each coordinate. They are kept apart, since XLA does not vectorise a loop whose last axis is reshaped."""
    joints = len(bones) - len(TWIST_HOSTS)
    axes, rates = _twists(bones, twist_axes)
    beyond = np.pad(SUBTREE[:joints, bone_joints(joints)], ((0, 1), (0, 0))).astype(np.float32)
    hosting = np.arange(joints + 1)[:, None] == TWIST_HOSTS
    pieces = [dot(bones[:, c, None], levers.mT) for c in range(3)]
    hinges = jnp.pad(bones[:joints], ((0, 1), (0, 0), (0, 0))).transpose(1, 2, 0)
    turning = _cross(hinges[..., None], [beyond @ piece for piece in pieces])
    twisting = _cross(axes.T[..., None], [piece[joints:] for piece in pieces])
    halves = (rates[hosting.argmax(1)].T * hosting.any(1))[..., None] / 2
    helpers = hosting.argmax(1)
    shifting = (
        np.eye(3, dtype=np.float32)[..., None, None] * (np.arange(joints + 1) == joints)[:, None] * follows_pelvis
    )
    return [(turning[c] - halves * twisting[c][helpers] + shifting[c]).reshape(3 * (joints + 1), -1) for c in range(3)]


def site_curvature(
    jacobian: list[Float[jax.Array, "n S"]], stiffness: Float[jax.Array, "S 3 3"]
) -> Float[jax.Array, "n n"]:
    """Σ JᵀWJ over the sites."""
    x, y, z = jacobian
    weighted = weighted_rows(jacobian, stiffness)
    return x @ weighted[0].T + y @ weighted[1].T + z @ weighted[2].T


def weighted_rows(jacobian: list[Float[jax.Array, "n S"]], stiffness: Float[jax.Array, "S 3 3"]) -> list[jax.Array]:
    """WJ, by coordinate."""
    # As a product, the transpose is done once rather than for every unknown.
    x, y, z = jacobian
    by_entry = np.eye(9, dtype=np.float32) @ stiffness.reshape(-1, 9).T
    return [by_entry[c] * x + by_entry[c + 1] * y + by_entry[c + 2] * z for c in (0, 3, 6)]


def gradient_by_step(
    start: Pose, step: Float[jax.Array, " n"], at: Skeleton, gradient: Skeleton, twist_axes: jax.Array
) -> Float[jax.Array, " n"]:
    """The chain rule, from a gradient by the entries of the skeleton that the step leads to."""
    joints = len(at.local)
    on_bones = _torques(at.bones, gradient.bones)
    axes, rates = _twists(at.bones, twist_axes)
    untwisting = dot(axes, on_bones.T[joints:])[:, None] * rotate(at.bones[TWIST_HOSTS], rates) / -2
    in_joints = rotate(at.bones[:joints], rotate(transpose(at.local), _torques(at.local, gradient.local).T))
    # A torque in a joint acts on its bone, and oppositely on the parent.
    own = np.eye(joints)
    opposed = own - (PARENTS[:joints, None] == np.arange(joints))
    shares = np.concatenate([own[bone_joints(joints)], opposed, opposed[TWIST_HOSTS]])
    torques = _times(jnp.concatenate([on_bones, in_joints.T, untwisting.T], 1), shares)
    turns = _turns(start, step)
    by_turn = (4 * torques + 2 * jnp.stack(_cross(torques, turns))) / (
        4 + dot(turns.T, turns.T)
    )  # Cayley's map's derivative.
    by_joint = rotate(transpose(start.world), _times(by_turn, SUBTREE[:joints, :joints].T).T)
    return jnp.concatenate([by_joint, gradient.pelvis[None]]).T.ravel()


def _torques(rotations: Float[jax.Array, "N 3 3"], gradient: Float[jax.Array, "N 3 3"]) -> Float[jax.Array, "3 N"]:
    pairs = ((1, 2), (2, 0), (0, 1))
    return jnp.stack([dot(rotations[:, i], gradient[:, j]) - dot(rotations[:, j], gradient[:, i]) for i, j in pairs])


def _twists(bones: Float[jax.Array, "bones 3 3"], twist_axes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each helper, its axis in the world and ∂τ/∂ε."""
    hosts = bones[TWIST_HOSTS]
    parents = bones[PARENTS[TWIST_HOSTS]]
    unswung = rotate(transpose(hosts), rotate(parents, twist_axes))
    return rotate(hosts, twist_axes), (twist_axes + unswung) / (1.0001 + dot(twist_axes, unswung))[:, None]


def _cross(a: Any, b: Any) -> list[jax.Array]:
    """Of vectors given by coordinate."""
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def spread_out(curvature: Float[np.ndarray, "3N 3N"], first_joint: int, joint_count: int) -> Float[np.ndarray, "n n"]:
    """A matrix over N consecutive joints' turns, joint by joint, laid out over all the unknowns."""
    joints = first_joint + np.arange(len(curvature) // 3)
    places = (joints[:, None] + (joint_count + 1) * np.arange(3)).ravel()
    whole = np.zeros((unknown_count(joint_count),) * 2, np.float32)
    whole[np.ix_(places, places)] = curvature
    return whole

"""A pose as the terms read it, and the chain rule from there back to the solver's unknowns (`body.derivatives`)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.derivatives import cross, multiply_rows, twist_derivatives, unknown_count, world_rotations
from bodyfit.body.skeleton import PARENTS, SUBTREE, TWIST_HOSTS, bone_joints, to_local
from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.geometry.arrays import dot
from bodyfit.geometry.rotations import rotate, transpose


class Skeleton(NamedTuple):
    """One frame's pose. It has J = 52 joints if the take shows the fingers, and otherwise the first 22."""

    bones: Float[jax.Array, "bones 3 3"]
    """World orientations of the J joints, and then of the twist helpers. In the T-pose facing +Z, all are identity."""
    local: Float[jax.Array, "J 3 3"]
    """Each joint's rotation relative to its parent. The pelvis's is its world orientation."""
    pelvis: Float[jax.Array, " 3"]
    """Its position in metres."""

    @staticmethod
    def of(pose: Pose, twist_axes: Float[jax.Array, "helpers 3"]) -> "Skeleton":
        return Skeleton(bone_orientations(pose.world, twist_axes), to_local(pose.world), pose.pelvis)

    def offsets(self, levers: Float[jax.Array, "bones 3 S"]) -> Float[jax.Array, "S 3"]:
        """Σ_b G_b c_b: the vectors from the pelvis to the points with these levers."""
        # The barriers keep XLA from folding a transpose into the product, which then takes a slower way.
        stacked = jax.lax.optimization_barrier(self.bones.swapaxes(0, 1)).reshape(3, -1)
        return jax.lax.optimization_barrier(stacked @ levers.reshape(3 * len(self.bones), -1)).T

    def positions(self, levers: Float[jax.Array, "bones 3 S"]) -> Float[jax.Array, "S 3"]:
        """Where the points with these levers are in the world, in metres."""
        return self.offsets(levers) + self.pelvis


def gradient_by_step(
    start: Pose, step: Float[jax.Array, " n"], skeleton: Skeleton, gradient: Skeleton, twist_axes: jax.Array
) -> Float[jax.Array, " n"]:
    """The loss's gradient by a step from `start`, given its `gradient` by the `skeleton` that the step leads to.

    A gradient by a rotation's entries is a torque on that bone. Each joint bears the torques of all the bones beyond
    it, which is one constant matrix product, so no loop over the skeleton is run.
    """
    joint_count = len(skeleton.local)
    on_bones = _torques(skeleton.bones, gradient.bones)
    helper_axes, twist_rates = twist_derivatives(skeleton.bones, twist_axes)
    on_helpers = dot(helper_axes, on_bones.T[joint_count:])
    untwisting = on_helpers[:, None] * rotate(skeleton.bones[TWIST_HOSTS], twist_rates) / -2
    in_parents = _torques(skeleton.local, gradient.local).T
    in_joints = rotate(skeleton.bones[:joint_count], rotate(transpose(skeleton.local), in_parents))

    # A torque in a joint acts on its bone, and oppositely on the parent.
    identity = np.eye(joint_count)
    opposed = identity - (PARENTS[:joint_count, None] == np.arange(joint_count))
    shares = np.concatenate([identity[bone_joints(joint_count)], opposed, opposed[TWIST_HOSTS]])
    torques = multiply_rows(jnp.concatenate([on_bones, in_joints.T, untwisting.T], 1), shares)

    # The derivative of the Cayley map, by which a step turns each bone.
    rotations = world_rotations(start, step)
    by_rotation = (4 * torques + 2 * jnp.stack(cross(torques, rotations))) / (4 + dot(rotations.T, rotations.T))
    borne = multiply_rows(by_rotation, SUBTREE[:joint_count, :joint_count].T)
    by_joint = rotate(transpose(start.world), borne.T)
    return jnp.concatenate([by_joint, gradient.pelvis[None]]).T.ravel()


def _torques(rotations: Float[jax.Array, "N 3 3"], gradient: Float[jax.Array, "N 3 3"]) -> Float[jax.Array, "3 N"]:
    pairs = ((1, 2), (2, 0), (0, 1))
    return jnp.stack([dot(rotations[:, i], gradient[:, j]) - dot(rotations[:, j], gradient[:, i]) for i, j in pairs])


def site_curvature(
    jacobian: list[Float[jax.Array, "n S"]], stiffness: Float[jax.Array, "S 3 3"]
) -> Float[jax.Array, "n n"]:
    """Σ JᵀWJ over the sites, W being each one's `stiffness`."""
    x, y, z = jacobian
    weighted = weighted_rows(jacobian, stiffness)
    return x @ weighted[0].T + y @ weighted[1].T + z @ weighted[2].T


def weighted_rows(jacobian: list[Float[jax.Array, "n S"]], stiffness: Float[jax.Array, "S 3 3"]) -> list[jax.Array]:
    """WJ, by coordinate."""
    x, y, z = jacobian
    # As a product, the transpose is done once rather than for every unknown.
    by_entry = np.eye(9, dtype=np.float32) @ stiffness.reshape(-1, 9).T
    return [by_entry[c] * x + by_entry[c + 1] * y + by_entry[c + 2] * z for c in (0, 3, 6)]


def over_all_unknowns(
    matrix: Float[np.ndarray, "3N 3N"], first_joint: int, joint_count: int
) -> Float[np.ndarray, "n n"]:
    """A matrix over the rotations of N consecutive joints, joint by joint, in the solver's order and padded."""
    joints = first_joint + np.arange(len(matrix) // 3)
    unknowns = (joints[:, None] + (joint_count + 1) * np.arange(3)).ravel()
    whole = np.zeros((unknown_count(joint_count),) * 2, np.float32)
    whole[np.ix_(unknowns, unknowns)] = matrix
    return whole

"""Gauss-Newton steps that bring skinned points nearer their targets, for many frames in one compiled call."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

from bodyfit.body.derivatives import apply_step, pose_jacobian_rows
from bodyfit.body.skeleton import JOINT_COUNT
from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.fitting.runtime import compiled, in_32_bits
from bodyfit.fitting.solver import pad_by_repeating

DAMPING = 1e-4
"""Square metres of lever that hold each joint where it is, for those with little skin of their own."""


def step_poses(
    levers: Float[np.ndarray, "bones 3 M"],
    twist_axes: Float[np.ndarray, "helpers 3"],
    poses: Pose,
    misses: Float[np.ndarray, "T M 3"],
    batch: int,
) -> Pose:
    """The poses after one step in their rotations, given the vectors from the points to their targets.

    They are padded to `batch` frames, so that calls with fewer share one compiled program.
    """
    stepped = _compiled_steps(levers, twist_axes, *pad_by_repeating(in_32_bits((poses, misses)), batch))
    return Pose(*map(np.asarray, stepped)).at(slice(len(misses)))


def _steps(levers: jax.Array, twist_axes: jax.Array, poses: Pose, misses: jax.Array) -> Pose:
    damping = jnp.diag(jnp.tile(jnp.full(JOINT_COUNT + 1, DAMPING).at[0].set(0), 3))

    def step(frame: tuple[Pose, jax.Array]) -> Pose:
        pose, frame_misses = frame
        bones = bone_orientations(pose.world, twist_axes)
        jacobian = jnp.hstack(pose_jacobian_rows(levers, bones, twist_axes, follows_pelvis=False))
        factor = jax.lax.linalg.cholesky((jacobian @ jacobian.T + damping).T, symmetrize_input=False)
        return apply_step(pose, cho_solve((factor, True), jacobian @ frame_misses.T.ravel()))

    return jax.lax.map(step, (poses, misses))


_compiled_steps = compiled(_steps, "step_poses")

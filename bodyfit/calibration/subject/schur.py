"""What the frames say about the shape and the placements, once their poses are free to follow.

The unknowns u are the betas and then each site's offset. In one frame let the sites move by A du + J dθ, let W be the
data's second derivative by the sites and H the whole loss's by the pose. Eliminating dθ leaves the Schur complement

    AᵀWA − AᵀWJ H⁻¹ JᵀWA,

which sums over frames, so a step on u costs no more than its own small system.
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float, Int

from bodyfit.body.derivatives import pose_jacobian, pose_jacobian_rows, shape_jacobian, unknown_count
from bodyfit.body.placement import offset_jacobians
from bodyfit.body.sites import named_sites
from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.body.skinning import Pose, bone_orientations, joint_levers
from bodyfit.calibration.quadratic import Quadratic, block_diagonal
from bodyfit.fitting.loss import Frame, Loss, data_costs, data_stiffness, gauss_newton, total_and_gradient
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import compiled
from bodyfit.fitting.skeleton import Skeleton, weighted_rows
from bodyfit.fitting.solver import pad_by_repeating
from bodyfit.fitting.terms import markers
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import transpose

BATCH = 32


class _Linearisation(NamedTuple):
    """Of one frame, with H = L Lᵀ."""

    coupling: Float[Array, "... S 3 n"]
    """W J L⁻ᵀ."""
    stiffness: Float[Array, "... S 3 3"]
    """W."""
    site_gradient: Float[Array, "... S 3"]
    pose_gradient: Float[Array, "... n"]
    """L⁻¹ times the whole loss's gradient by the pose, which is not quite zero."""
    whitening: Float[Array, "... n n"]
    """L⁻¹."""


class _SiteJacobian(NamedTuple):
    """A, in two parts."""

    by_shape: Float[np.ndarray, "T S 3 B"]
    by_offset: Float[np.ndarray, "T movable 3 3"]

    def project(self, columns: Float[np.ndarray, "T S 3 X"]) -> Float[np.ndarray, "T U X"]:
        """Aᵀ times the columns."""

        def stacked(array: np.ndarray) -> np.ndarray:
            return array.reshape(len(array), -1, array.shape[-1])

        shape_rows = transpose(stacked(self.by_shape)) @ stacked(columns)
        offset_rows = stacked(transpose(self.by_offset) @ columns[:, : self.by_offset.shape[1]])
        return np.concatenate([shape_rows, offset_rows], axis=1)


def schur_complement(problem: Problem, poses: Pose, softness: float) -> Quadratic:
    """The loss of all the problem's frames to second order in u, with their poses eliminated.

    Args:
        problem: The frames.
        poses: Solved for them.
        softness: Multiplies the data's noise.
    """
    linear, sites = _linearise_frames(problem, poses, softness)
    beta_count = sites.by_shape.shape[-1]
    by_offset = sites.by_offset
    with_shape = sites.project(linear.stiffness @ sites.by_shape).sum(0, dtype=float)
    offset_blocks = transpose(by_offset) @ linear.stiffness[:, : by_offset.shape[1]] @ by_offset
    offsets_alone = block_diagonal(offset_blocks.sum(0, dtype=float))
    direct = np.hstack([with_shape, np.vstack([with_shape[beta_count:].T, offsets_alone])])
    coupling = np.hstack(list(sites.project(linear.coupling)))
    gradient = sites.project(linear.site_gradient[..., None]).sum(0, dtype=float)[:, 0]
    return Quadratic(direct - coupling @ coupling.T, gradient - coupling @ linear.pose_gradient.ravel())


def joint_sensitivity(problem: Problem, poses: Pose) -> Float[np.ndarray, "T 52 3 U"]:
    """The derivative of each frame's joints by u, as its pose follows by dθ = −H⁻¹ JᵀWA du."""
    body = problem.body
    linear, sites = _linearise_frames(problem, poses, 1.0)
    pose_by_unknowns = -transpose(sites.project(linear.coupling) @ linear.whitening)
    levers = problem.solvable(joint_levers(body, problem.bound.betas))
    bones = bone_orientations(poses.world, body.twist_axes)
    by_pose = np.array([pose_jacobian(levers, frame, body.twist_axes) for frame in bones], np.float32)
    sensitivity = (by_pose @ pose_by_unknowns[:, None]).swapaxes(1, 2)
    joints = named_sites(body, JOINT_NAMES)
    beta_count = len(problem.bound.betas)
    weights = joints.blend(body.skin_weights)
    sensitivity[..., :beta_count] += shape_jacobian(body, beta_count, joints, weights, problem.with_fingers(poses))
    return sensitivity


def _linearise_frames(problem: Problem, poses: Pose, softness: float) -> tuple[_Linearisation, _SiteJacobian]:
    count = len(problem.take)
    rows = (problem.frames(np.arange(count), softness), poses)
    batches = [
        _linearise_batch(problem.loss, pad_by_repeating(jax.tree.map(itemgetter(batch), rows), BATCH))
        for batch in (slice(first, first + BATCH) for first in range(0, count, BATCH))
    ]
    # JAX works on the batches meanwhile.
    whole_poses = problem.with_fingers(poses)
    by_offset = offset_jacobians(problem.body, problem.bound, whole_poses).astype(np.float32)
    jacobian = _SiteJacobian(_sites_by_shape(problem, whole_poses), by_offset)

    linear = jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *batches)
    sites = _unpadded_sites(problem, linear.stiffness.shape[1])
    by_site = {name: getattr(linear, name)[:, sites] for name in ("coupling", "stiffness", "site_gradient")}
    return linear._replace(**by_site), jacobian


def _sites_by_shape(problem: Problem, poses: Pose) -> Float[np.ndarray, "T S 3 B"]:
    """The markers and the keypoints, and then the depth term's sites, which have no offsets."""
    body = problem.body
    groups = [(named_sites(body, problem.bound.sites), problem.bound.weights)]
    if problem.patches:
        groups.append((problem.patches.anchors, problem.patches.anchors.blend(body.skin_weights)))
    jacobians = [shape_jacobian(body, len(problem.bound.betas), anchors, weights, poses) for anchors, weights in groups]
    return np.concatenate(jacobians, axis=1)


def _unpadded_sites(problem: Problem, padded_count: int) -> Int[np.ndarray, " S"]:
    count = problem.marker_count
    return np.r_[:count, count + markers.padding(count) : padded_count]


def _linearise(loss: Loss, frame: Frame, pose: Pose) -> _Linearisation:
    skeleton = Skeleton.of(pose, loss.twist_axes)
    size = unknown_count(len(pose.world))
    positions = skeleton.positions(loss.levers)
    factor = jnp.linalg.cholesky(gauss_newton(loss, frame, pose))
    whitening = solve_triangular(factor, jnp.eye(size), lower=True)
    stiffness = 2 * data_stiffness(loss, frame, positions)
    weighted = weighted_rows(pose_jacobian_rows(loss.levers, skeleton.bones, loss.twist_axes), stiffness)
    return _Linearisation(
        jnp.stack([(whitening @ rows).T for rows in weighted], axis=1),
        stiffness,
        jax.grad(lambda moved: sum(data_costs(loss, frame, moved).values()))(positions),
        whitening @ total_and_gradient(loss, frame, pose, jnp.zeros(size))[1],
        whitening,
    )


_linearise_batch = compiled(lambda loss, batch: jax.lax.map(lambda row: _linearise(loss, *row), batch), "linearise")

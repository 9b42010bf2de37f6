"""What the frames say about the shape and the placements, once their poses are free to follow.

The unknowns u are the betas and then each site's offset. In one frame let the sites move by A du + J dθ, let W be the
data's second derivative by the sites and H the whole loss's by the pose. Eliminating dθ leaves the Schur complement

    AᵀWA − AᵀWJ H⁻¹ JᵀWA,

which sums over frames, so a step on u costs no more than its own small system.
"""

from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float
from scipy.linalg import block_diag

from bodyfit.body.placement import offset_turns
from bodyfit.body.sites import named_sites
from bodyfit.body.skeleton import JOINT_COUNT
from bodyfit.body.skinning import Pose, bone_orientations, carry, levers_of
from bodyfit.calibration.quadratic import Quadratic
from bodyfit.collision.contacts import no_contacts
from bodyfit.fitting.loss import Frame, Loss, data_stiffness, data_values, gauss_newton, total_and_gradient
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import compiled, traced_once
from bodyfit.fitting.solver import padded
from bodyfit.fitting.steps import arms, jacobian_rows, unknown_count, weighted_rows
from bodyfit.geometry.rotations import transpose

BATCH = 32


def schur_complement(problem: Problem, poses: Pose, softness: float) -> Quadratic:
    """Summed over the problem's frames."""
    body = problem.body
    bound = problem.bound
    count = len(problem.take)
    frames = problem.frames(np.arange(count), softness)
    batches = [
        _linearised(problem.loss, padded(jax.tree.map(itemgetter(slice(first, first + BATCH)), (frames, poses)), BATCH))
        for first in range(0, count, BATCH)
    ]

    directions = body.shape_directions[: len(bound.betas)]
    moves = named_sites(body, bound.sites).blend(directions)
    weights = bound.weights
    patches = problem.patches
    if patches:
        moves = np.concatenate([moves, patches.anchors.blend(directions)], axis=1)
        weights = np.concatenate([weights, patches.anchors.blend(body.skin_weights)])
    levers = problem.solvable(levers_of(body, directions[:, -JOINT_COUNT:], moves, weights))
    by_shape = carry(levers.reshape(-1, *levers.shape[2:]), bone_orientations(poses.world, body.twist_axes))
    by_shape = np.moveaxis(by_shape.reshape(count, len(directions), -1, 3), 1, -1).copy()
    by_offset = offset_turns(body, bound, problem.with_fingers(poses)).astype(np.float32)

    # JAX has been at work on the batches meanwhile.
    whitened, stiffness, pull, unspent = (np.concatenate(part)[:count] for part in zip(*batches, strict=True))
    # The depth term's sites come last, and have no offsets.
    movable = len(problem.rows)
    rows = np.r_[problem.rows, -len(patches.levers) if patches else 0 : 0]
    whitened, stiffness, pull = (part[:, rows] for part in (whitened, stiffness, pull))

    def stacked(array: np.ndarray) -> np.ndarray:
        return array.reshape(count, -1, array.shape[-1])

    def projected(columns: Float[np.ndarray, "T S 3 X"]) -> Float[np.ndarray, "T U X"]:
        """Aᵀ times the columns."""
        shape_rows = transpose(stacked(by_shape)) @ stacked(columns)
        return np.concatenate([shape_rows, stacked(transpose(by_offset) @ columns[:, :movable])], axis=1)

    with_shape = projected(stiffness @ by_shape).sum(0, dtype=float)
    offsets_alone = block_diag(*(transpose(by_offset) @ stiffness[:, :movable] @ by_offset).sum(0, dtype=float))
    direct = np.hstack([with_shape, np.vstack([with_shape[len(directions) :].T, offsets_alone])])
    coupling = np.hstack(list(projected(whitened)), dtype=float)
    gradient = projected(pull[..., None]).sum(0, dtype=float)[:, 0] - coupling @ unspent.ravel()
    return Quadratic(direct - coupling @ coupling.T, gradient)


def _linearise(loss: Loss, frame: Frame, pose: Pose) -> tuple[jax.Array, ...]:
    """With H = L Lᵀ: W J L⁻ᵀ, then W, the data's gradient by the sites, and L⁻¹ times the whole loss's by the pose."""
    bones = bone_orientations(pose.world, loss.twist_axes)
    size = unknown_count(len(pose.world))
    sites = arms(loss.levers, bones) + pose.pelvis
    contacts = no_contacts(loss.collision.proxy, 1)
    factor = jnp.linalg.cholesky(gauss_newton(loss, frame, contacts, pose))
    whitening = solve_triangular(factor, jnp.eye(size), lower=True)
    stiffness = 2 * data_stiffness(loss, frame, sites)
    weighted = weighted_rows(jacobian_rows(loss.levers, bones, loss.twist_axes, follows_pelvis=True), stiffness)
    return (
        jnp.stack([(whitening @ rows).T for rows in weighted], axis=1),
        stiffness,
        jax.grad(lambda moved: sum(data_values(loss, frame, moved).values()))(sites),
        whitening @ total_and_gradient(loss, frame, contacts, pose, jnp.zeros(size))[1],
    )


_linearised = compiled(
    traced_once("evidence", lambda loss, each: jax.lax.map(lambda one: _linearise(loss, *one), each))
)

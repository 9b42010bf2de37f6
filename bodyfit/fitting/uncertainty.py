"""How far each joint is likely to be from where its data would put it if they were complete and free of noise.

The loss is a χ², so with its Gauss-Newton matrix H the pose's covariance is 2 H⁻¹, and a joint with the Jacobian J has
the mean squared error 2 tr(J H⁻¹ Jᵀ). H is that of the default data terms and priors, whatever the fit's lambdas, with
each limb's noise raised to what its residuals show. It is worked out a few times a second.
"""

from dataclasses import replace
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float, Int

from bodyfit.body.derivatives import pose_jacobian_rows, sites_last
from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world, with_hands
from bodyfit.body.skinning import Pose, bone_orientations, joint_levers, pose_points
from bodyfit.capture.settings import Settings
from bodyfit.fitting.loss import Frame, Loss, gauss_newton
from bodyfit.fitting.presets import terms_of
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import compiled, in_32_bits
from bodyfit.fitting.solver import pad_by_repeating
from bodyfit.fitting.start import limbs_of_sites

SAMPLE_RATE = 6.0
"""Hz."""
BATCH = 16
DRIFT = 0.5
"""Metres a second by which a joint's error can grow from a frame in which it is well known."""
LARGEST_ERROR = 1.0
"""Metres. A joint that nothing holds is given this."""
USUAL_SQUARED_MISS = 2.0
"""Of a site, in units of its noise: three coordinates, less the share that the pose absorbs."""
HAND_EXAMPLES = 32


def pose_errors(problem: Problem, poses: Pose) -> Float[np.ndarray, "T 52"]:
    """Each joint's root mean square error in metres, for a subject who is calibrated perfectly.

    Args:
        problem: With the take as it was recorded. A predicted marker may be far off, so it counts as missing.
        poses: Solved for all its frames.
    """
    count = len(problem.take)
    sampled = np.unique(np.r_[: count : max(1, round(problem.take.fps / SAMPLE_RATE)), count - 1])
    terms = {name: term for name, term in terms_of(Settings()).items() if term.guides_start}
    standard = replace(problem, terms=terms)
    frames = _with_measured_noise(standard, sampled, problem.misses(sampled, poses.at(sampled)))
    levers = joint_levers(problem.body, problem.bound.betas)
    solved_levers = in_32_bits(sites_last(problem.solvable(levers)))
    rows = (frames, in_32_bits(poses.at(sampled)))
    batches = [
        _variances(standard.loss, solved_levers, pad_by_repeating(jax.tree.map(itemgetter(batch), rows), BATCH))
        for batch in (slice(first, first + BATCH) for first in range(0, len(sampled), BATCH))
    ]
    variances = np.concatenate(batches)[: len(sampled)]
    if not problem.fingers:
        variances = variances + _guessed_finger_variances(problem, levers)
    errors = np.fmin(np.sqrt(variances), LARGEST_ERROR)
    errors = _limit_drift(errors, sampled / problem.take.fps)
    return np.stack([np.interp(np.arange(count), sampled, joint) for joint in errors.T], axis=1, dtype=np.float32)


def _with_measured_noise(problem: Problem, which: Int[np.ndarray, " T"], misses: Float[np.ndarray, "T S"]) -> Frame:
    """The frames' data, less precise on each limb whose sites miss by more than their noise."""
    limbs = limbs_of_sites(problem)
    mean_squares = misses**2 @ limbs / np.maximum((misses > 0) @ limbs, 1)
    inflation = np.maximum(mean_squares / USUAL_SQUARED_MISS, 1) @ limbs.T
    frames = problem.frames(which)
    count = problem.marker_count
    if "markers" in frames:
        frames["markers"].precision[:, :count] /= inflation[:, :count]
    if "keypoints" in frames:
        frames["keypoints"].precision[:] /= inflation[:, None, count:]
    return frames


def _frame_variances(loss: Loss, levers: jax.Array, frame: Frame, pose: Pose) -> Float[jax.Array, " 52"]:
    factor = jnp.linalg.cholesky(gauss_newton(loss, frame, pose))
    jacobian = pose_jacobian_rows(levers, bone_orientations(pose.world, loss.twist_axes), loss.twist_axes)
    whitened = solve_triangular(factor, jnp.concatenate(jacobian, axis=1), lower=True)
    return 2 * (whitened**2).sum(0).reshape(3, -1).sum(0)


_variances = compiled(
    lambda loss, levers, batch: jax.lax.map(lambda row: _frame_variances(loss, levers, *row), batch), "variances"
)


def _guessed_finger_variances(problem: Problem, levers: Float[np.ndarray, "52 bones 3"]) -> Float[np.ndarray, " 52"]:
    """How far the hand prior's examples put each joint from where its likeliest pose does."""
    hands = problem.priors.hand.examples[:HAND_EXAMPLES]
    bodies = np.tile(np.eye(3, dtype=np.float32), (len(hands), BODY_JOINT_COUNT, 1, 1))
    joints = pose_points(problem.body, levers, Pose(to_world(with_hands(bodies, hands)), np.zeros(3)))
    return ((joints - joints[0]) ** 2).sum(-1).mean(0)


def _limit_drift(errors: Float[np.ndarray, "N 52"], times: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N 52"]:
    """The least, over all frames, of the error there plus the drift since or until then."""
    drift = DRIFT * times[:, None]
    from_before = np.minimum.accumulate(errors - drift) + drift
    from_after = np.minimum.accumulate((errors + drift)[::-1])[::-1] - drift
    return np.minimum(from_before, from_after)

"""Solving frames one after another, in a single compiled loop. A GPU runs many such loops side by side, as lanes."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.derivatives import apply_step, unknown_count
from bodyfit.body.skeleton import CARRIERS, to_local
from bodyfit.body.skinning import Pose
from bodyfit.capture.extras import import_extra
from bodyfit.fitting import bfgs
from bodyfit.fitting.loss import Frame, Loss, curvatures, find_contacts, total, total_and_gradient, with_contacts
from bodyfit.fitting.runtime import compiled, in_32_bits, lane_count
from bodyfit.fitting.terms.temporal import Prediction
from bodyfit.fitting.warm_start import WarmStart, cold_start, has_left_contacts, refresh
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import compose, from_6d, from_small_vector, to_6d, transpose

RUN_LENGTH = 128
"""Frames to a call. Shorter runs are padded, so that every take of a kind shares one compiled program."""
LANE_LENGTH = 8
EVALUATIONS_PER_HESSIAN = 12
MOST_HESSIANS = 8
UNCHECKED_TRAVEL = 0.015
"""Metres. A solve that may have carried a part this far into another is checked for new contacts."""
UNCHECKED_ROTATION = 0.3
"""Radians from the pose of the Hessian. There the robust losses had let go of the data, and the evidence is too low."""
REFERENCE_PATIENCE = 5
"""Iterations with no lower loss, after which the reference solver stops."""
USUAL_RISE = 1.5
"""A frame whose loss is more than this many times that of the one before gets no slack."""


class Solution(NamedTuple):
    """Of one frame or, with a leading axis, of several."""

    pose: Pose
    loss: Float[Array, "..."]
    evaluations: Int[Array, "..."]
    converged: Bool[Array, "..."]
    evidence: Float[Array, "... J+1"]
    """How firmly the data hold each joint: see `loss.curvatures`."""

    def at(self, frames: slice | np.ndarray) -> "Solution":
        return jax.tree.map(itemgetter(frames), self)

    def with_frames(self, frames: np.ndarray, others: "Solution") -> "Solution":
        """A copy in which these frames, by number or by mask, are replaced by `others`."""

        def replaced(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
            whole = whole.copy()
            whole[frames] = part
            return whole

        return jax.tree.map(replaced, self, others)

    @staticmethod
    def joined(parts: Iterable["Solution"]) -> "Solution":
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


class SolveOptions(NamedTuple):
    sequential: bool = False
    """Whether each frame starts from, and is pulled toward, the pose extrapolated from the two before it. The starts
    are then the two poses before the first frame. If not, each frame has its own."""
    momentum: float = 0.0
    """The share of each bone's velocity that the extrapolation keeps."""
    slack: float = 1.0
    """Multiplies the fast solver's tolerance."""


INDEPENDENT = SolveOptions()


def solve_fast(loss: Loss, frame: Frame, start: Pose, warm: WarmStart, slack: Callable) -> tuple[Solution, WarmStart]:
    """BFGS from the Gauss-Newton matrix. If a few steps don't settle it, that and the contacts are made anew."""

    def attempt(state: tuple[Solution, WarmStart, jax.Array]) -> tuple[Solution, WarmStart, jax.Array]:
        last, warm, attempts = state
        warm = refresh(warm, loss, frame, last.pose, forced=(attempts > 0) & ~last.converged)
        evaluate = partial(total_and_gradient, loss, with_contacts(frame, warm.contacts), last.pose)
        minimum = bfgs.minimise(evaluate, warm.hessian.factor, EVALUATIONS_PER_HESSIAN, warm.hessian.contraction, slack)
        evaluations = last.evaluations + minimum.evaluations
        pose = apply_step(last.pose, minimum.x)
        solution = Solution(pose, minimum.value, evaluations, minimum.converged, warm.hessian.evidence)
        hessian = warm.hessian._replace(contraction=minimum.contraction)
        return solution, warm._replace(hessian=hessian), attempts + 1

    def unfinished(state: tuple[Solution, WarmStart, jax.Array]) -> jax.Array:
        solution, warm, attempts = state
        local = to_local(solution.pose.world)
        unchecked = has_left_contacts(warm, local, UNCHECKED_TRAVEL)
        unchecked |= jnp.abs(local - warm.hessian.local).max() > UNCHECKED_ROTATION
        return (~solution.converged | unchecked) & (attempts < MOST_HESSIANS)

    return jax.lax.while_loop(unfinished, attempt, (_unsolved(start), warm, jnp.int32(0)))[:2]


def solve_reference(
    loss: Loss, frame: Frame, start: Pose, warm: WarmStart, slack: Callable
) -> tuple[Solution, WarmStart]:
    """jaxopt's textbook BFGS, from the identity, on the same loss and unknowns."""
    jaxopt = import_extra("jaxopt", "reference")
    frame = with_contacts(frame, find_contacts(loss, start))
    solver = jaxopt.BFGS(lambda step: total(loss, frame, apply_step(start, step)))

    def unfinished(state: tuple[Any, jax.Array, jax.Array]) -> jax.Array:
        # Its own tolerance on the gradient is out of float32's reach, so it also stops once the loss no longer falls.
        (_, now), _, stalls = state
        return (now.error > solver.tol) & (now.iter_num < solver.maxiter) & (stalls < REFERENCE_PATIENCE)

    def iterate(state: tuple[Any, jax.Array, jax.Array]) -> tuple[Any, jax.Array, jax.Array]:
        current, lowest, stalls = state
        current = solver.update(*current)
        value = current.state.value
        return current, jnp.minimum(value, lowest), jnp.where(value < lowest, 0, stalls + 1)

    zero = jnp.zeros(unknown_count(len(start.world)))
    first = jaxopt.OptStep(zero, solver.init_state(zero))
    (step, last), _, _ = jax.lax.while_loop(unfinished, iterate, (first, first.state.value, jnp.int32(0)))
    pose = apply_step(start, step)
    evidence = curvatures(loss, frame, pose)[1]
    return Solution(pose, last.value, last.num_fun_eval, jnp.isfinite(last.value), evidence), warm


SOLVERS = {"fast": solve_fast, "reference": solve_reference}


def solve_each(solver: str, loss: Loss, frames: Frame, starts: Pose, options: SolveOptions = INDEPENDENT) -> Solution:
    """Any number of frames, each from its own start."""
    runs = []
    for first in range(0, len(starts.pelvis), RUN_LENGTH):
        run = slice(first, first + RUN_LENGTH)
        runs.append(solve_run(solver, loss, jax.tree.map(itemgetter(run), frames), starts.at(run), options))
    return Solution.joined(runs)


def solve_run(solver: str, loss: Loss, frames: Frame, starts: Pose, options: SolveOptions) -> Solution:
    """Up to `RUN_LENGTH` frames, in one call of the compiled loop."""
    count = len(frames["temporal"].precision)
    arguments = pad_by_repeating((frames, in_32_bits(starts)), RUN_LENGTH)
    solution = _solve_run[solver](loss, *arguments, np.int32(count), jax.tree.map(np.float32, options))
    return jax.tree.map(lambda array: np.asarray(array)[:count].copy(), solution)


def solve_in_lanes(loss: Loss, frames: Frame, heads: np.ndarray, starts: Pose, options: SolveOptions) -> Solution:
    """Up to `lane_count()` lanes at once, each from its head to the next one's, at most `LANE_LENGTH` frames on.

    Sequential lanes have one start each.
    """
    lanes = lane_count()
    counts = np.diff(heads, append=len(frames["temporal"].precision))
    steps = np.arange(LANE_LENGTH)
    rows = pad_by_repeating(heads[:, None] + steps % counts[:, None], lanes)
    lane_numbers = pad_by_repeating(np.arange(len(heads))[:, None].repeat(LANE_LENGTH, 1), lanes)
    solution = _solve_lanes(
        loss,
        jax.tree.map(itemgetter(rows), frames),
        in_32_bits(starts.at(lane_numbers if options.sequential else rows)),
        pad_by_repeating(counts, lanes).astype(np.int32),
        jax.tree.map(np.float32, options),
    )
    return jax.tree.map(lambda array: np.asarray(array)[: len(heads)][steps < counts[:, None]], solution)


def pad_by_repeating(tree: Array, length: int) -> Array:
    """With every array made `length` long by repeating it."""
    return jax.tree.map(lambda array: array if len(array) == length else array[np.arange(length) % len(array)], tree)


def _one_lane(solver: str, loss: Loss, frames: Frame, starts: Pose, count: jax.Array, options: Any) -> Solution:
    def solve(
        index: jax.Array, state: tuple[Solution, Pose, Pose, WarmStart]
    ) -> tuple[Solution, Pose, Pose, WarmStart]:
        solutions, older, last, warm = state
        frame, given_start = jax.tree.map(itemgetter(index), (frames, starts))
        extrapolated = _extrapolate(older, last, options.momentum)
        start, prediction = jax.tree.map(
            partial(jnp.where, options.sequential),
            (extrapolated, Prediction.of(extrapolated)),
            (given_start, frame["temporal"].values),
        )
        frame["temporal"] = frame["temporal"]._replace(values=prediction)
        # Far from its data a robust loss is nearly flat, and a loose tolerance would stop there.
        usual = jnp.where(options.sequential, USUAL_RISE * solutions.loss[index - 1], jnp.inf)
        solution, warm = SOLVERS[solver](
            loss, frame, start, warm, lambda value: jnp.where(value < usual, options.slack, 1)
        )
        solutions = jax.tree.map(lambda whole, row: whole.at[index].set(row), solutions, solution)
        return solutions, last, solution.pose, warm

    cold = cold_start(loss, jax.tree.map(itemgetter(0), frames), starts.at(0))
    return jax.lax.fori_loop(0, count, solve, (_unsolved(starts), starts.at(0), starts.at(1), cold))[0]


_solve_run = {solver: compiled(partial(_one_lane, solver), solver) for solver in SOLVERS}
_solve_lanes = compiled(jax.vmap(partial(_one_lane, "fast"), (None, 0, 0, 0, None)), "lanes", accelerated=True)


def _unsolved(poses: Pose) -> Solution:
    shape = poses.pelvis.shape[:-1]
    evidence = jnp.zeros((*shape, poses.world.shape[-3] + 1))
    return Solution(poses, jnp.zeros(shape), jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool), evidence)


def _extrapolate(older: Pose, last: Pose, momentum: jax.Array) -> Pose:
    """Keeps a share of each bone's velocity. Fingers, whose own is mostly noise, just go with the wrist."""
    rotation = compose(last.world, transpose(older.world))[CARRIERS[: len(last.world)]]
    velocity = jnp.stack([rotation[:, j, i] - rotation[:, i, j] for i, j in ((1, 2), (2, 0), (0, 1))], axis=1) / 2
    # Passing through 6D keeps rounding errors from piling up over a long take.
    world = from_6d(to_6d(compose(from_small_vector(momentum * velocity), last.world)))
    return Pose(world, last.pelvis + momentum * (last.pelvis - older.pelvis))

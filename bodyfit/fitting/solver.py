"""Solving frames one after another, in a single compiled loop. A GPU runs many such loops side by side, as lanes."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.skeleton import CARRIERS, to_local
from bodyfit.body.skinning import Pose
from bodyfit.fitting import bfgs
from bodyfit.fitting.loss import Frame, Loss, find_contacts, total, total_and_gradient
from bodyfit.fitting.runtime import compiled, lane_count, traced_once
from bodyfit.fitting.seeds import Kept, nothing_kept, suited
from bodyfit.fitting.steps import stepped, unknown_count
from bodyfit.geometry.arrays import Array, as_float32
from bodyfit.geometry.rotations import compose, from_6d, from_small_vector, to_6d, transpose

RUN_LENGTH = 128
"""Frames to a call. Shorter runs are padded, so that every take of a kind shares one compiled program."""
LANE_LENGTH = 8
EVALUATIONS_PER_SEED = 12
MOST_SEEDS = 8
REFERENCE_PATIENCE = 5
USUAL_RISE = 1.5
"""A frame whose loss is more than this many times that of the one before gets no slack."""


class Solution(NamedTuple):
    pose: Pose
    loss: Float[Array, "..."]
    evaluations: Int[Array, "..."]
    converged: Bool[Array, "..."]

    def at(self, frames: slice | np.ndarray) -> "Solution":
        return jax.tree.map(lambda array: array[frames], self)

    @staticmethod
    def joined(parts: Iterable["Solution"]) -> "Solution":
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


class SolveOptions(NamedTuple):
    """How to go through a run of frames."""

    in_turn: bool = False
    """Whether each starts from, and expects, the previous pose carried onward. If not, each has its own start."""
    momentum: float = 0.0
    slack: float = 1.0
    """Multiplies the fast solver's tolerance."""


APART = SolveOptions()


def solve_fast(loss: Loss, frame: Frame, start: Pose, kept: Kept, allowance: Callable) -> tuple[Solution, Kept]:
    """Seeded BFGS. If a few steps don't settle it, the seed and the contacts are made afresh."""

    def attempt(state: tuple[Solution, Kept, jax.Array]) -> tuple[Solution, Kept, jax.Array]:
        (pose, _, evaluations, _), kept, attempts = state
        seed, contacts, _ = kept = suited(kept, loss, frame, pose, afresh=attempts > 0)
        evaluate = partial(total_and_gradient, loss, frame, contacts, pose)
        found = bfgs.minimise(evaluate, seed.factor, EVALUATIONS_PER_SEED, seed.contraction, allowance)
        solution = Solution(stepped(pose, found.x), found.value, evaluations + found.evaluations, found.converged)
        return solution, kept._replace(seed=seed._replace(contraction=found.contraction)), attempts + 1

    return jax.lax.while_loop(
        lambda state: ~state[0].converged & (state[2] < MOST_SEEDS), attempt, (_unsolved(start), kept, jnp.int32(0))
    )[:2]


def solve_reference(loss: Loss, frame: Frame, start: Pose, kept: Kept, allowance: Callable) -> tuple[Solution, Kept]:
    """jaxopt's textbook BFGS, from the identity, on the same loss and unknowns."""
    import jaxopt

    contacts = find_contacts(loss, start)
    solver = jaxopt.BFGS(lambda step: total(loss, frame, contacts, stepped(start, step)))

    def unfinished(state: tuple[Any, jax.Array, jax.Array]) -> jax.Array:
        # Its own tolerance on the gradient is out of float32's reach, so it also stops once the loss no longer falls.
        (_, now), _, stalls = state
        return (now.error > solver.tol) & (now.iter_num < solver.maxiter) & (stalls < REFERENCE_PATIENCE)

    def iterate(state: tuple[Any, jax.Array, jax.Array]) -> tuple[Any, jax.Array, jax.Array]:
        found, lowest, stalls = state
        found = solver.update(*found)
        return found, jnp.minimum(found.state.value, lowest), jnp.where(found.state.value < lowest, 0, stalls + 1)

    zero = jnp.zeros(unknown_count(len(start.world)))
    first = jaxopt.OptStep(zero, solver.init_state(zero))
    (step, last), _, _ = jax.lax.while_loop(unfinished, iterate, (first, first.state.value, jnp.int32(0)))
    return Solution(stepped(start, step), last.value, last.num_fun_eval, jnp.isfinite(last.value)), kept


SOLVERS = {"fast": solve_fast, "reference": solve_reference}


def solve_each(solver: str, loss: Loss, frames: Frame, starts: Pose, way: SolveOptions = APART) -> Solution:
    """Any number of frames, each from its own start."""
    runs = []
    for first in range(0, len(starts.pelvis), RUN_LENGTH):
        some = slice(first, first + RUN_LENGTH)
        runs.append(_run(solver, loss, jax.tree.map(itemgetter(some), frames), starts.at(some), way))
    return Solution.joined(runs)


def solve_in_turn(solver: str, loss: Loss, frames: Frame, last_two: Pose, way: SolveOptions) -> Solution:
    """Up to `RUN_LENGTH` consecutive frames."""
    return _run(solver, loss, frames, last_two, way)


def solve_in_lanes(loss: Loss, frames: Frame, heads: np.ndarray, starts: Pose, way: SolveOptions) -> Solution:
    """Up to `lane_count()` lanes at once, each from its head to the next one's, at most `LANE_LENGTH` frames on.

    Frames that are solved in turn have one start a lane.
    """
    counts = np.diff(heads, append=len(frames.markers.precision))
    steps = np.arange(LANE_LENGTH)
    lanes = lane_count()
    rows = padded(heads[:, None] + steps % counts[:, None], lanes)
    own = padded(np.arange(len(heads))[:, None].repeat(LANE_LENGTH, 1), lanes) if way.in_turn else rows
    frames = jax.tree.map(itemgetter(rows), frames)
    starts = jax.tree.map(as_float32, starts.at(own))
    solution = _solve_lanes(loss, frames, starts, padded(counts, lanes).astype(np.int32), jax.tree.map(np.float32, way))
    return jax.tree.map(lambda array: np.asarray(array)[: len(heads)][steps < counts[:, None]], solution)


def padded(tree: Array, length: int) -> Array:
    """Every array made `length` long by repeating it."""
    return jax.tree.map(lambda array: array if len(array) == length else array[np.arange(length) % len(array)], tree)


def _run(solver: str, loss: Loss, frames: Frame, starts: Pose, way: SolveOptions) -> Solution:
    count = len(frames.markers.precision)
    whole = padded((frames, jax.tree.map(as_float32, starts)), RUN_LENGTH)
    solution = _solve_run[solver](loss, *whole, np.int32(count), jax.tree.map(np.float32, way))
    return jax.tree.map(lambda array: np.asarray(array)[:count].copy(), solution)


def _one_lane(solver: str, loss: Loss, frames: Frame, starts: Pose, count: jax.Array, way: Any) -> Solution:
    def solve(index: jax.Array, state: tuple[Solution, Pose, Pose, Kept]) -> tuple[Solution, Pose, Pose, Kept]:
        solutions, older, last, kept = state
        frame, own = jax.tree.map(lambda array: array[index], (frames, starts))
        onward = _carried_onward(older, last, way.momentum)
        expecting = frame.temporal._replace(rotations=to_6d(to_local(onward.world)), pelvis=onward.pelvis)
        start, temporal = jax.tree.map(partial(jnp.where, way.in_turn), (onward, expecting), (own, frame.temporal))
        # Far from its data a robust loss is nearly flat, and a loose tolerance would stop there.
        usual = jnp.where(way.in_turn, USUAL_RISE * solutions.loss[index - 1], jnp.inf)
        solution, kept = SOLVERS[solver](
            loss, frame._replace(temporal=temporal), start, kept, lambda value: jnp.where(value < usual, way.slack, 1)
        )
        solutions = jax.tree.map(lambda whole, one: whole.at[index].set(one), solutions, solution)
        return solutions, last, solution.pose, kept

    kept = nothing_kept(loss, jax.tree.map(itemgetter(0), frames), starts.at(0))
    return jax.lax.fori_loop(0, count, solve, (_unsolved(starts), starts.at(0), starts.at(1), kept))[0]


for kind in (Pose, Solution):
    jax.export.register_namedtuple_serialization(kind, serialized_name=f"bodyfit.{kind.__name__}")
_solve_run = {solver: compiled(traced_once(solver, partial(_one_lane, solver))) for solver in SOLVERS}
_solve_lanes = compiled(jax.vmap(partial(_one_lane, "fast"), (None, 0, 0, 0, None)), accelerated=True)


def _unsolved(poses: Pose) -> Solution:
    shape = poses.pelvis.shape[:-1]
    return Solution(poses, jnp.zeros(shape), jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool))


def _carried_onward(older: Pose, last: Pose, momentum: jax.Array) -> Pose:
    """Keeps a share of each bone's velocity. Fingers, whose own is mostly noise, just go with the wrist."""
    turn = compose(last.world, transpose(older.world))[CARRIERS[: len(last.world)]]
    velocity = jnp.stack([turn[:, j, i] - turn[:, i, j] for i, j in ((1, 2), (2, 0), (0, 1))], axis=1) / 2
    # Passing through 6D keeps rounding errors from piling up over a long take.
    world = from_6d(to_6d(compose(from_small_vector(momentum * velocity), last.world)))
    return Pose(world, last.pelvis + momentum * (last.pelvis - older.pelvis))

"""Following a subject through a stretch of frames, in two passes.

The first solves each frame from the one before (`fitting.forward`). The second solves the frames again, against their
neighbours on both sides (`fitting.smoothing`). On a GPU both are done in many short lanes at once.
"""

from dataclasses import replace
from operator import itemgetter

import jax
import numpy as np
from jaxtyping import Int

from bodyfit.body.skinning import Pose
from bodyfit.capture.progress import Advance
from bodyfit.fitting.depth_pass import fit_to_depth
from bodyfit.fitting.forward import (
    SLACK,
    first_pass_precision,
    follow,
    options_for,
    pass_count,
    pulled_frames,
    suspect_frames,
)
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import lane_count
from bodyfit.fitting.smoothing import smooth
from bodyfit.fitting.solver import LANE_LENGTH, RUN_LENGTH, Solution, SolveOptions, solve_each, solve_in_lanes
from bodyfit.fitting.start import start
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms.temporal import Prediction

FEWEST_HEADS = 12
"""Of lanes, in a second. Any further apart, and fast motion is lost between them."""


def track_poses(problem: Problem, advance: Advance) -> Solution:
    """Solve every frame of the problem's take. `advance` hears of each once in each pass."""
    first_pass = _first_pass_in_lanes if _has_lanes(problem) else _first_pass
    solution = first_pass(problem, advance)
    if problem.take.depth:
        problem, solution = fit_to_depth(problem, solution)
    solution = solution._replace(pose=_improved(problem, solution.pose))
    problem, changed = problem.revised(solution.pose)
    if pass_count(problem) == 1:
        return first_pass(problem, lambda _: None) if changed.any() else solution
    if changed.any():
        hold = Observation(Prediction.of(solution.pose), first_pass_precision(problem, np.arange(len(changed))))
        solution = _solve_again(problem, solution, hold, np.flatnonzero(changed), lambda _: None)

    smoothed = smooth(problem, solution)
    again = np.flatnonzero(~(smoothed.settled & solution.converged))
    advance(len(problem.take) - len(again))
    return _solve_again(
        problem, solution._replace(pose=_improved(problem, smoothed.pose)), smoothed.pull, again, advance
    )


def _improved(problem: Problem, poses: Pose) -> Pose:
    for term in problem.prepared_terms.values():
        poses = term.improve(problem, poses)
    return poses


def _has_lanes(problem: Problem) -> bool:
    """A causal temporal term carries each frame's lag into the next, so its frames can't be split up."""
    return lane_count() > 1 and problem.solver == "fast" and not problem.temporal.causal


def _first_pass(problem: Problem, advance: Advance) -> Solution:
    """From the first well-seen frame, forward to the end and backward to the beginning."""
    frames = np.arange(len(problem.take))
    origin = problem.take.well_seen[0]
    pose = start(problem, frames[[origin]]).pose
    parts = [follow(problem, frames[origin:], pose, advance)]
    if origin:
        parts.insert(0, follow(problem, frames[origin - 1 :: -1], pose, advance).at(slice(None, None, -1)))
    return Solution.joined(parts)


def _first_pass_in_lanes(problem: Problem, advance: Advance) -> Solution:
    """The lanes' heads are tracked first, as a take of a lower rate. Then every lane goes on from its head."""
    take = problem.take
    spacing = int(np.clip(take.fps // FEWEST_HEADS, 1, LANE_LENGTH))
    heads = np.union1d([0], np.arange(take.well_seen[0] % spacing, len(take), spacing))
    at_heads = problem.at(heads)
    starts = _first_pass(at_heads.with_take(replace(at_heads.take, fps=take.fps / spacing)), lambda _: None).pose
    bounds = np.r_[heads, len(take)]
    parts = []
    for first in range(0, len(heads), lane_count()):
        edges = bounds[first : first + lane_count() + 1]
        frames = pulled_frames(problem, np.arange(edges[0], edges[-1]))
        lane_starts = starts.at(slice(first, first + len(edges) - 1))
        parts.append(solve_in_lanes(problem.loss, frames, edges[:-1] - edges[0], lane_starts, options_for(problem)))
        advance(edges[-1] - edges[0])
    solution = Solution.joined(parts)

    # Where the next head is lost too, the data are at fault, and that head has been started afresh already.
    suspect = suspect_frames(problem, np.arange(len(take)), solution.pose)
    for lane in np.flatnonzero(np.logical_or.reduceat(suspect, heads) & ~np.r_[suspect[heads[1:]], False]).tolist():
        which = np.arange(bounds[lane], bounds[lane + 1])
        again = follow(problem, which, starts.at(slice(lane, lane + 1)), lambda _: None)
        solution = solution.with_frames(which, again)
    return solution


def _solve_again(
    problem: Problem, solution: Solution, pull: Observation, again: Int[np.ndarray, " N"], advance: Advance
) -> Solution:
    """With these frames solved once more, from their poses so far. `pull` is the temporal term's data in all."""
    at_once = LANE_LENGTH * (lane_count() if _has_lanes(problem) else RUN_LENGTH)
    options = SolveOptions(slack=SLACK)
    parts = []
    for first in range(0, len(again), at_once):
        which = again[first : first + at_once]
        starts = solution.pose.at(which)
        frames = problem.frames(which) | {"temporal": jax.tree.map(itemgetter(which), pull)}
        if _has_lanes(problem):
            parts.append(solve_in_lanes(problem.loss, frames, np.arange(0, len(which), LANE_LENGTH), starts, options))
        else:
            parts.append(solve_each(problem.solver, problem.loss, frames, starts, options))
        advance(len(which))
    return solution.with_frames(again, Solution.joined(parts)) if parts else solution

"""Following a subject through a stretch of frames, in two passes.

The first solves each frame from the one before (`fitting.forward`). The second solves again, against their neighbours
on both sides, the frames whose data are noisy or weak. On a GPU both are done in many short lanes at once.
"""

from dataclasses import replace

import jax
import numpy as np
from scipy.ndimage import maximum_filter1d

from bodyfit.body.skeleton import to_world
from bodyfit.capture.progress import Advance
from bodyfit.fitting.depth_pass import fit_to_depth
from bodyfit.fitting.forward import (
    HOLDING_PRECISION,
    SLACK,
    blank_frames,
    follow,
    is_noisy,
    options_for,
    pass_count,
    pulled_frames,
    suspect_frames,
)
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import lane_count
from bodyfit.fitting.smoothing import predict_from_both_sides
from bodyfit.fitting.solver import LANE_LENGTH, RUN_LENGTH, Solution, SolveOptions, solve_each, solve_in_lanes
from bodyfit.fitting.start import start
from bodyfit.geometry.rotations import from_6d

WEAKLY_HELD = 0.3
"""Of a joint's firmest pull in the second pass, which goes by the square of its share of the data."""
AROUND_THE_WEAK = 0.1
"""Seconds on each side of a weakly held frame that are solved again with it."""
FEWEST_HEADS = 12
"""Of lanes, in a second. Any further apart, and fast motion is lost between them."""


def track_poses(problem: Problem, advance: Advance) -> Solution:
    """Solve every frame of the problem's take. `advance` hears of each once in each pass."""
    first_pass = _first_pass_in_lanes if _has_lanes(problem) else _first_pass
    solution = first_pass(problem, advance)
    if problem.take.depth:
        problem, solution = fit_to_depth(problem, solution)
    corrected, changed = problem.revised(solution.pose)
    if pass_count(problem) == 1:
        return first_pass(corrected, lambda _: None) if changed.any() else solution
    everywhere = is_noisy(problem) or bool(changed.any()) or problem.temporal.weight > 1
    return _second_pass(corrected, solution, everywhere, advance)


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


def _second_pass(problem: Problem, tracked: Solution, everywhere: bool, advance: Advance) -> Solution:
    """Where markers hold every bone, the pull would change next to nothing, so those frames are left as they are."""
    predicted = predict_from_both_sides(problem, tracked.pose)
    weak = (predicted.precision < WEAKLY_HELD * predicted.precision.max(0)).any(1) | ~tracked.converged | everywhere
    again = np.flatnonzero(maximum_filter1d(weak, 1 + 2 * round(AROUND_THE_WEAK * problem.take.fps)))
    advance(len(problem.take) - len(again))
    at_once = LANE_LENGTH * (lane_count() if _has_lanes(problem) else RUN_LENGTH)
    options = SolveOptions(slack=SLACK)
    parts = []
    for first in range(0, len(again), at_once):
        which = again[first : first + at_once]
        pull = jax.tree.map(lambda array, which=which: array[which], predicted)
        starts = tracked.pose.at(which)
        blank = blank_frames(problem, which)
        pull.precision[blank] = HOLDING_PRECISION
        starts.world[blank] = to_world(from_6d(pull.values.rotations[blank]))
        starts.pelvis[blank] = pull.values.pelvis[blank]
        frames = problem.frames(which) | {"temporal": pull}
        if _has_lanes(problem):
            parts.append(solve_in_lanes(problem.loss, frames, np.arange(0, len(which), LANE_LENGTH), starts, options))
        else:
            parts.append(solve_each(problem.solver, problem.loss, frames, starts, options))
        advance(len(which))
    return tracked.with_frames(again, Solution.joined(parts)) if parts else tracked

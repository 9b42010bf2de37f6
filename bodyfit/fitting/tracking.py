"""Following a subject through a stretch of frames.

The first pass solves each frame from the one before, and starts afresh wherever a limb has lost its data. The second
solves again, against their neighbours on both sides, the frames whose data are noisy or weak. On a GPU both are done in
many short lanes at once.
"""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter1d

from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose, is_wrung
from bodyfit.capture.progress import Advance
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.fitting.depth_pass import onto_depth
from bodyfit.fitting.loss import Frame
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import lane_count
from bodyfit.fitting.smoothing import expectations
from bodyfit.fitting.solver import (
    LANE_LENGTH,
    RUN_LENGTH,
    Solution,
    SolveOptions,
    solve_each,
    solve_in_lanes,
    solve_in_turn,
)
from bodyfit.fitting.start import limbs_of_sites, start
from bodyfit.fitting.terms.temporal import TemporalData
from bodyfit.geometry.rotations import from_6d

MOMENTUM = 0.8
"""The share of its velocity that a bone is expected to keep."""
SLACK = 3.0
NOISY_SLACK = 30.0
"""Of the tolerance, where smoothing follows and takes out the noise that is left; and where a whole pass does too."""
SLOWEST_WITH_SLACK = 45.0
"""Hz. Below it a frame starts too far from its solution."""
BODY_PULL = 60.0
FINGER_PULL = 3.0
"""Of the first pass's temporal term, at 120 Hz: enough to hold what the data leave free, too little to cause lag."""
HOLDING_PULL = 1e7
"""Keeps a blank frame where its neighbours put it, rather than where the prior would."""
LOST_MARKER = 9.0
LOST_KEYPOINT = 5.0
"""Misses, in units of noise. A limb with two such sites, or with no others, has lost track."""
RETRY_INTERVAL = 0.2
"""Seconds to wait after a fresh start has failed to help. It doubles while the data stay at fault."""
LONGEST_RETRY_INTERVAL = 1.6
CLEARLY_BETTER = 0.9
STOPPED_SHORT = 0.5
"""A frame whose loss falls to this share by merely being solved again had not been solved."""
WEAKLY_HELD = 0.3
"""Of a joint's firmest pull in the second pass, which goes by the square of its share of the data."""
AROUND_THE_WEAK = 0.1
"""Seconds."""
FEWEST_HEADS = 12
"""Of lanes, in a second. Any further apart, and fast motion is lost between them."""


def pass_count(problem: Problem) -> int:
    return 2 if not problem.settings.paper and problem.settings.weight("temporal") > 0 and len(problem.take) > 2 else 1


def track_poses(problem: Problem, advance: Advance) -> Solution:
    """`advance` hears of every frame once in each pass."""
    first_pass = _first_pass_in_lanes if _has_lanes(problem) else _first_pass
    solution = first_pass(problem, advance)
    if problem.take.depth:
        problem, solution = onto_depth(problem, solution)
    corrected = problem.corrected(solution.pose)
    if pass_count(problem) == 1:
        return solution if corrected is problem else first_pass(corrected, lambda _: None)
    everywhere = _noisy(problem) or corrected is not problem or problem.settings.weight("temporal") > 1
    return _second_pass(corrected, solution, everywhere, advance)


def _has_lanes(problem: Problem) -> bool:
    """The paper's temporal term carries each frame's lag into the next, so its frames can't be split up."""
    return lane_count() > 1 and problem.settings.solver == "fast" and not problem.settings.paper


def _second_pass(problem: Problem, tracked: Solution, everywhere: bool, advance: Advance) -> Solution:
    """Where markers hold every bone, the pull would change next to nothing, so those frames are left as they are."""
    expected = expectations(problem, tracked.pose)
    count = len(problem.take)
    weak = (expected.weights < WEAKLY_HELD * expected.weights.max(0)).any(1) | ~tracked.converged | everywhere
    again = np.flatnonzero(maximum_filter1d(weak, 1 + 2 * round(AROUND_THE_WEAK * problem.take.fps)))
    at_once = LANE_LENGTH * (lane_count() if _has_lanes(problem) else RUN_LENGTH)
    parts = [tracked]
    way = SolveOptions(slack=SLACK)
    advance(count - len(again))
    for first in range(0, len(again), at_once):
        which = again[first : first + at_once]
        pull = TemporalData(*(part[which] for part in expected))
        starts = tracked.pose.at(which)
        blank = _blank(problem, which)
        pull.weights[blank] = HOLDING_PULL
        starts.world[blank] = to_world(from_6d(pull.rotations[blank]))
        starts.pelvis[blank] = pull.pelvis[blank]
        frames = problem.frames(which)._replace(temporal=pull)
        if _has_lanes(problem):
            parts.append(solve_in_lanes(problem.loss, frames, np.arange(0, len(which), LANE_LENGTH), starts, way))
        else:
            parts.append(solve_each(problem.settings.solver, problem.loss, frames, starts, way))
        advance(len(which))
    rows = np.arange(count)
    rows[again] = count + np.arange(len(again))
    return Solution.joined(parts).at(rows)


def lost_limbs(problem: Problem, which: np.ndarray, poses: Pose) -> Bool[np.ndarray, "T limbs"]:
    limbs = limbs_of_sites(problem)
    is_marker = np.arange(len(limbs)) < problem.marker_count
    limbs[~is_marker & (problem.bound.shows.argmax(1) >= BODY_JOINT_COUNT)] /= 8  # Fingers are detected badly.
    misses = problem.misses(which, poses)
    misses *= problem.take.at(which).seen  # One camera's word for it is not enough.
    far = (misses > np.where(is_marker, LOST_MARKER, LOST_KEYPOINT)) @ limbs
    return far >= np.clip((misses > 0) @ limbs, 1, 2)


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
    take, spacing = problem.take, int(np.clip(problem.take.fps // FEWEST_HEADS, 1, LANE_LENGTH))
    heads = np.union1d([0], np.arange(take.well_seen[0] % spacing, len(take), spacing))
    starts = _first_pass(problem.on(replace(take.at(heads), fps=take.fps / spacing)), lambda _: None).pose
    bounds = np.r_[heads, len(take)]
    parts = []
    for first in range(0, len(heads), lane_count()):
        some = bounds[first : first + lane_count() + 1]
        which = np.arange(some[0], some[-1])
        own = starts.at(slice(first, first + len(some) - 1))
        parts.append(solve_in_lanes(problem.loss, _pulled(problem, which), some[:-1] - some[0], own, _onward(problem)))
        advance(len(which))
    solution = Solution.joined(parts)

    # Where the next head is lost too, the data are at fault, and that head has been started afresh already.
    suspect = _suspect(problem, np.arange(len(take)), solution.pose)
    for lane in np.flatnonzero(np.logical_or.reduceat(suspect, heads) & ~np.r_[suspect[heads[1:]], False]).tolist():
        which = np.arange(bounds[lane], bounds[lane + 1])
        again = follow(problem, which, starts.at(slice(lane, lane + 1)), lambda _: None)
        for whole, part in zip(jax.tree.leaves(solution), jax.tree.leaves(again), strict=True):
            whole[which] = part
    return solution


def _suspect(problem: Problem, which: np.ndarray, poses: Pose) -> Bool[np.ndarray, " T"]:
    return lost_limbs(problem, which, poses).any(1) | is_wrung(problem.body, poses.world)


def follow(problem: Problem, order: np.ndarray, pose: Pose, advance: Advance) -> Solution:
    """Through these frames, from the last one or two poses before them."""
    parts = []
    last_two = pose.at(np.array([-len(pose.pelvis[-2:]), -1]))
    done = 0
    next_retry = 0
    interval = RETRY_INTERVAL
    startable = problem.take.at(order).seen.sum(1) >= FEWEST_POINTS
    while done < len(order):
        which = order[done : done + RUN_LENGTH]
        run = _in_turn(problem, which, last_two)
        history = Pose(*map(np.concatenate, zip(last_two, run.pose, strict=True)))
        last_two = history.at(slice(-2, None))
        suspect = _suspect(problem, which, run.pose)
        for at in np.flatnonzero(suspect & startable[done : done + len(which)]).tolist():
            if done + at < next_retry:
                continue
            fresh = start(problem, which[[at]])
            again = problem.solve(which[[at]], run.pose.at(slice(at, at + 1)))
            # A single pass has no slack, and its temporal term is meant to cost something.
            stopped_short = pass_count(problem) > 1 and again.loss[0] < STOPPED_SHORT * run.loss[at]
            if stopped_short or fresh.loss[0] < CLEARLY_BETTER * again.loss[0]:
                fresh = min(fresh, again, key=lambda solution: solution.loss[0])
                run = Solution.joined([run.at(slice(at)), fresh])
                last_two = fresh.pose.at(np.array([0, 0]))
                interval = RETRY_INTERVAL
                break
            next_retry = done + at + max(1, round(interval * problem.take.fps))
            interval = min(2 * interval, LONGEST_RETRY_INTERVAL)
        if not suspect.any():
            interval = RETRY_INTERVAL
        parts.append(run)
        done += len(run.loss)
        advance(len(run.loss))
    return Solution.joined(parts)


def first_pass_weights(problem: Problem) -> Float[np.ndarray, " J+1"]:
    weights = np.full(problem.joint_count + 1, problem.settings.weight("temporal"))
    if not problem.settings.paper:
        weights *= BODY_PULL * min(1, problem.take.fps / 120) ** 2
        weights[BODY_JOINT_COUNT:-1] *= FINGER_PULL / BODY_PULL
    return weights


def _in_turn(problem: Problem, which: np.ndarray, last_two: Pose) -> Solution:
    return solve_in_turn(problem.settings.solver, problem.loss, _pulled(problem, which), last_two, _onward(problem))


def _onward(problem: Problem) -> SolveOptions:
    momentum = 0.0 if problem.settings.paper else MOMENTUM
    strict = pass_count(problem) == 1 or problem.take.fps < SLOWEST_WITH_SLACK
    return SolveOptions(True, momentum, 1.0 if strict else NOISY_SLACK if _noisy(problem) else SLACK)


def _noisy(problem: Problem) -> bool:
    """Such data have the second pass in every frame."""
    return bool(problem.take.views or problem.take.depth or problem.fingers)


def _pulled(problem: Problem, which: np.ndarray) -> Frame:
    frames = problem.frames(which)
    frames.temporal.weights[:] = np.where(_blank(problem, which)[:, None], HOLDING_PULL, first_pass_weights(problem))
    return frames


def _blank(problem: Problem, which: np.ndarray) -> Bool[np.ndarray, " T"]:
    """Frames with too little data even to place a rigid body."""
    return problem.take.at(which).detected.sum(1) < 3

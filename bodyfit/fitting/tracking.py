"""Following a subject through a stretch of frames.

The first pass solves each frame from the one before, and starts afresh wherever a limb has lost its data. The second
solves each again against its neighbours on both sides.
"""

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose, is_wrung
from bodyfit.capture.progress import Advance
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.fitting.depth_pass import onto_depth
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.smoothing import expectations
from bodyfit.fitting.solver import RUN_LENGTH, Solution, solve_each, solve_in_turn
from bodyfit.fitting.start import limbs_of_sites, start
from bodyfit.fitting.terms.temporal import TemporalData
from bodyfit.geometry.rotations import from_6d

MOMENTUM = 0.8
"""The share of its velocity that a bone is expected to keep."""
BODY_PULL, FINGER_PULL = 60.0, 3.0
"""Of the first pass's temporal term, at 120 Hz: enough to hold what the data leave free, too little to cause lag."""
HOLDING_PULL = 1e7
"""Keeps a blank frame where its neighbours put it, rather than where the prior would."""
LOST_MARKER, LOST_KEYPOINT = 9.0, 5.0
"""Misses, in units of noise. A limb with two such sites, or with no others, has lost track."""
RETRY_INTERVAL = 0.2
"""Seconds to wait after a fresh start has failed to help. It doubles while the data stay at fault."""
LONGEST_RETRY_INTERVAL = 1.6
CLEARLY_BETTER = 0.9


def pass_count(problem: Problem) -> int:
    return 2 if not problem.settings.paper and problem.settings.weight("temporal") > 0 and len(problem.take) > 2 else 1


def track(problem: Problem, advance: Advance) -> Solution:
    """`advance` hears of every frame once in each pass."""
    solution = _first_pass(problem, advance)
    if problem.take.depth:
        problem, solution = onto_depth(problem, solution)
    corrected = problem.corrected(solution.pose)
    if pass_count(problem) == 1:
        return solution if corrected is problem else _first_pass(corrected, lambda _: None)
    problem = corrected
    expected, parts = expectations(problem, solution.pose), []
    for first in range(0, len(problem.take), RUN_LENGTH):
        which = np.arange(first, min(first + RUN_LENGTH, len(problem.take)))
        pull, starts, blank = (
            TemporalData(*(part[which] for part in expected)),
            solution.pose.at(which),
            _blank(problem, which),
        )
        pull.weights[blank] = HOLDING_PULL
        starts.world[blank], starts.pelvis[blank] = to_world(from_6d(pull.rotations[blank])), pull.pelvis[blank]
        parts.append(
            solve_each(problem.settings.solver, problem.loss, problem.frames(which)._replace(temporal=pull), starts)
        )
        advance(len(which))
    return Solution.joined(parts)


def lost_limbs(problem: Problem, which: np.ndarray, poses: Pose) -> Bool[np.ndarray, "T limbs"]:
    limbs = limbs_of_sites(problem)
    is_marker = np.arange(len(limbs)) < problem.marker_count
    limbs[~is_marker & (problem.placed.shows.argmax(1) >= BODY_JOINT_COUNT)] /= 8  # Fingers are detected badly.
    misses = problem.misses(which, poses)
    misses *= problem.take.at(which).seen  # One camera's word for it is not enough.
    far = (misses > np.where(is_marker, LOST_MARKER, LOST_KEYPOINT)) @ limbs
    return far >= np.clip((misses > 0) @ limbs, 1, 2)


def _first_pass(problem: Problem, advance: Advance) -> Solution:
    """From the first well-seen frame, forward to the end and backward to the beginning."""
    frames, origin = np.arange(len(problem.take)), problem.take.well_seen[0]
    pose = start(problem, frames[[origin]]).pose
    parts = [follow(problem, frames[origin:], pose, advance)]
    if origin:
        parts.insert(0, follow(problem, frames[origin - 1 :: -1], pose, advance).at(slice(None, None, -1)))
    return Solution.joined(parts)


def follow(problem: Problem, order: np.ndarray, pose: Pose, advance: Advance) -> Solution:
    """Through these frames, from the last one or two poses before them."""
    parts, last_two = [], pose.at(np.array([-len(pose.pelvis[-2:]), -1]))
    done, next_retry, interval = 0, 0, RETRY_INTERVAL
    startable = problem.take.at(order).seen.sum(1) >= FEWEST_POINTS
    while done < len(order):
        which = order[done : done + RUN_LENGTH]
        run = _in_turn(problem, which, last_two)
        history = Pose(*map(np.concatenate, zip(last_two, run.pose, strict=True)))
        last_two = history.at(slice(-2, None))
        suspect = lost_limbs(problem, which, run.pose).any(1) | is_wrung(problem.body, run.pose.world)
        for at in np.flatnonzero(suspect & startable[done : done + len(which)]).tolist():
            if done + at < next_retry:
                continue
            fresh = start(problem, which[[at]])
            if fresh.loss[0] < CLEARLY_BETTER * problem.solve(which[[at]], run.pose.at(slice(at, at + 1))).loss[0]:
                run, last_two = Solution.joined([run.at(slice(at)), fresh]), fresh.pose.at(np.array([0, 0]))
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
    settings, frames = problem.settings, problem.frames(which)
    frames.temporal.weights[:] = np.where(_blank(problem, which)[:, None], HOLDING_PULL, first_pass_weights(problem))
    return solve_in_turn(settings.solver, problem.loss, frames, last_two, 0.0 if settings.paper else MOMENTUM)


def _blank(problem: Problem, which: np.ndarray) -> Bool[np.ndarray, " T"]:
    """Frames with too little data even to place a rigid body."""
    return problem.take.at(which).detected.sum(1) < 3

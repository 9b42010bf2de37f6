"""Solving each frame from the ones before it, and starting afresh wherever a limb has lost its data."""

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.skinning import Pose, is_overtwisted
from bodyfit.capture.progress import Advance
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.fitting.loss import Frame
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import RUN_LENGTH, Solution, SolveOptions, solve_run
from bodyfit.fitting.start import start
from bodyfit.fitting.status import off_track
from bodyfit.fitting.terms.temporal import HOLDING_PRECISION

SLACK = 3.0
"""Of the tolerance, where smoothing follows and takes out the noise that is left."""
SLOWEST_WITH_SLACK = 45.0
"""Hz. Below it a frame starts too far from its solution."""
RETRY_INTERVAL = 0.2
LONGEST_RETRY_INTERVAL = 1.6
"""Seconds to wait after a fresh start has failed to help. It doubles while the data stay at fault."""
CLEARLY_BETTER = 0.9
"""A fresh start is kept if it leaves less than this share of the loss."""
STOPPED_SHORT = 0.5
"""A frame whose loss falls to this share by merely being solved again had not been solved."""


class ForwardPass:
    """What tracking remembers from frame to frame.

    Args:
        before: The last one or two poses before the first frame.
    """

    def __init__(self, before: Pose) -> None:
        self.last_two = before.at(np.array([-len(before.pelvis[-2:]), -1]))
        self._frames_to_retry = 0
        self._retry_interval = RETRY_INTERVAL

    def advance(self, problem: Problem, which: Int[np.ndarray, " T"]) -> tuple[Solution, Bool[np.ndarray, " T"]]:
        """Solve up to `RUN_LENGTH` next frames. It stops early, after a frame that it had to start afresh.

        Returns:
            Their solutions, and whether each has a limb that is far from its data.
        """
        run = solve_run(
            problem.solver, problem.loss, pulled_frames(problem, which), self.last_two, options_for(problem)
        )
        self.last_two = Pose(*(np.concatenate(parts)[-2:] for parts in zip(self.last_two, run.pose, strict=True)))
        lost = off_track(problem, which, run.pose)
        suspect = lost | is_overtwisted(problem.body, run.pose.world)
        if not suspect.any():
            self._retry_interval = RETRY_INTERVAL
        startable = problem.take.at(which).seen.sum(1) >= FEWEST_POINTS
        for row in np.flatnonzero(suspect & startable).tolist():
            if row < self._frames_to_retry:
                continue
            better = _better_start(problem, which[[row]], run.at(slice(row, row + 1)))
            if better:
                run = Solution.joined([run.at(slice(row)), better])
                lost = np.r_[lost[:row], off_track(problem, which[[row]], better.pose)]
                self.last_two = better.pose.at(np.array([0, 0]))
                self._retry_interval = RETRY_INTERVAL
                break
            self._frames_to_retry = row + max(1, round(self._retry_interval * problem.take.fps))
            self._retry_interval = min(2 * self._retry_interval, LONGEST_RETRY_INTERVAL)
        self._frames_to_retry -= len(run.loss)
        return run, lost


def follow(problem: Problem, order: Int[np.ndarray, " T"], before: Pose, advance: Advance) -> Solution:
    """Solve these frames in this order, from the last one or two poses `before` them."""
    forward = ForwardPass(before)
    runs = []
    done = 0
    while done < len(order):
        runs.append(forward.advance(problem, order[done : done + RUN_LENGTH])[0])
        done += len(runs[-1].loss)
        advance(len(runs[-1].loss))
    return Solution.joined(runs)


def _better_start(problem: Problem, frame: Int[np.ndarray, " 1"], tracked: Solution) -> Solution | None:
    fresh = start(problem, frame)
    again = problem.solve(frame, tracked.pose)
    # A single pass has no slack, and its temporal term is meant to cost something.
    stopped_short = pass_count(problem) > 1 and again.loss[0] < STOPPED_SHORT * tracked.loss[0]
    if stopped_short or fresh.loss[0] < CLEARLY_BETTER * again.loss[0]:
        return min(fresh, again, key=lambda solution: solution.loss[0])
    return None


def suspect_frames(problem: Problem, which: Int[np.ndarray, " T"], poses: Pose) -> Bool[np.ndarray, " T"]:
    return off_track(problem, which, poses) | is_overtwisted(problem.body, poses.world)


def smooths(problem: Problem) -> bool:
    """Whether frames are also pulled toward those after them."""
    return problem.temporal.weight > 0 and not problem.temporal.causal


def pass_count(problem: Problem) -> int:
    return 2 if smooths(problem) and len(problem.take) > 2 else 1


def options_for(problem: Problem) -> SolveOptions:
    strict = pass_count(problem) == 1 or problem.take.fps < SLOWEST_WITH_SLACK
    return SolveOptions(sequential=True, momentum=problem.temporal.momentum, slack=1.0 if strict else SLACK)


def pulled_frames(problem: Problem, which: Int[np.ndarray, " T"]) -> Frame:
    """These frames' data, with the first pass's temporal precision."""
    frames = problem.frames(which)
    frames["temporal"].precision[:] = first_pass_precision(problem, which)
    return frames


def first_pass_precision(problem: Problem, which: Int[np.ndarray, " T"]) -> Float[np.ndarray, "T J+1"]:
    """A frame with too little data even to place a rigid body is held, or it would go where the priors put it."""
    usual = problem.temporal.first_pass_precision(problem.joint_count, problem.take.fps)
    blank = problem.take.at(which).detected.sum(1) < 3
    return np.where(blank[:, None], HOLDING_PRECISION, usual).astype(np.float32)

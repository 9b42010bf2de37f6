"""Fitting one stretch of frames: bridging its gaps, tracking, smoothing, and flagging what can't be trusted."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from bodyfit.body.fit import TrackedPoses
from bodyfit.capture.progress import Advance
from bodyfit.capture.take import FEWEST_POINTS, TakeData
from bodyfit.cleanup.gaps import bridge_gaps
from bodyfit.fitting.forward import pass_count, smooths
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution
from bodyfit.fitting.status import frame_status, observed_joints, off_track
from bodyfit.fitting.terms import markers
from bodyfit.fitting.tracking import track_poses
from bodyfit.fitting.uncertainty import pose_errors
from bodyfit.geometry.arrays import dot

LEAP = 0.2
TOP_SPEED = 12.0
"""Metres, and metres a second, that most of a body's markers never move from one frame to the next."""


def fit_frames(problem: Problem, advance: Advance) -> TrackedPoses:
    """`advance` is told of each frame once, in shares."""
    solution = _track_and_smooth(problem, advance) if smooths(problem) else track_poses(problem, advance)
    lost = off_track(problem, np.arange(len(problem.take)), solution.pose)
    status = frame_status(problem, solution, lost)
    errors = pose_errors(problem, solution.pose)
    return TrackedPoses.of(problem.with_fingers(solution.pose), status, observed_joints(problem), errors)


def _track_and_smooth(problem: Problem, advance: Advance) -> Solution:
    solutions = []
    for first, last in pairwise([0, *_cuts(problem.take), len(problem.take)]):
        part = problem.at(slice(first, last))
        part = part.with_take(replace(part.take, markers=bridge_gaps(part.take.markers, part.take.fps, markers.NOISE)))
        solutions.append(track_poses(part, partial(_in_shares, advance, pass_count(part))))
    return Solution.joined(solutions)


def _in_shares(advance: Advance, passes: int, frames: float) -> None:
    advance(frames / passes)


def _cuts(take: TakeData) -> list[int]:
    """Frames at which the whole body is suddenly elsewhere, as where recordings were joined. Nothing spans those."""
    steps = np.diff(take.markers.positions, axis=0)
    squared = dot(steps, steps)
    far = (squared > (LEAP + TOP_SPEED / take.fps) ** 2).sum(1)
    known = np.isfinite(squared).sum(1)
    return (1 + np.flatnonzero((far >= FEWEST_POINTS) & (far > 0.75 * known))).tolist()

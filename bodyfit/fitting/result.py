"""Fit a stretch of frames, and say which of them can be trusted."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from jaxtyping import Bool

from bodyfit.body.fit import TrackedPoses
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_subject
from bodyfit.body.skeleton import JOINT_COUNT, PARENTS, SUBTREE
from bodyfit.capture.fit import Status
from bodyfit.capture.progress import Advance
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import FEWEST_POINTS, Take, no_markers
from bodyfit.fitting.gaps import bridged
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.smoothing import polished
from bodyfit.fitting.solver import Solution
from bodyfit.fitting.terms import markers
from bodyfit.fitting.tracking import lost_limbs, pass_count, track_poses
from bodyfit.geometry.arrays import dot
from bodyfit.priors.prior import Priors

LEAP = 0.2
TOP_SPEED = 12.0
"""Metres, and metres a second, that most of a body's markers never move from one frame to the next."""


def problem_of(body: Body, priors: Priors, settings: Settings, subject: Subject, take: Take) -> Problem:
    """Data whose lambda is zero play no part at all, not even in the start."""
    if not settings.weight("markers"):
        take = replace(take, markers=no_markers(len(take)))
    if not settings.weight("keypoints"):
        take = replace(take, views=None)
    if not settings.weight("depth"):
        take = replace(take, depth=None)
    _ = take.well_seen  # Raises if nothing is left.
    return Problem.of(body, priors, settings, take, bind_subject(body, subject, take, on_skin=settings.paper))


def fit_frames(problem: Problem, advance: Advance) -> TrackedPoses:
    """`advance` is told of each frame once, in shares."""
    take = problem.take
    solution = solved(problem, advance)
    points = take.seen.sum(1)
    detected = take.detected.any(1)
    flags = {
        Status.NO_DATA: ~detected,
        Status.LITTLE_DATA: detected & (points < max(FEWEST_POINTS, np.median(points[detected]) / 3)),
        Status.UNCONVERGED: detected & ~solution.converged,
        Status.OFF_TRACK: lost_limbs(problem, np.arange(len(take)), solution.pose).any(1),
    }
    status = np.sum([flag.value * frames for flag, frames in flags.items()], axis=0)
    return TrackedPoses.of(problem.with_fingers(solution.pose), status, _observed(problem))


def solved(problem: Problem, advance: Advance) -> Solution:
    """Bridging gaps and polishing belong to the default temporal term. Without it a frame has only its own data."""
    take = problem.take
    if problem.settings.paper or not problem.settings.weight("temporal"):
        return track_poses(problem, advance)
    parts = []
    for part in (take.at(slice(*ends)) for ends in pairwise([0, *_cuts(take), len(take)])):
        own = problem.on(replace(part, markers=bridged(part.markers, part.fps, markers.NOISE)))
        solution = track_poses(own, partial(_in_shares, advance, pass_count(own)))
        parts.append(solution._replace(pose=polished(own, solution.pose)))
    return Solution.joined(parts)


def _in_shares(advance: Advance, passes: int, frames: float) -> None:
    advance(frames / passes)


def _cuts(take: Take) -> list[int]:
    """Frames at which the whole body is suddenly elsewhere, as where recordings were joined. Nothing spans those."""
    steps = np.diff(take.markers.positions, axis=0)
    squared = dot(steps, steps)
    far, known = (flags.sum(1) for flags in (squared > (LEAP + TOP_SPEED / take.fps) ** 2, np.isfinite(squared)))
    return (1 + np.flatnonzero((far >= FEWEST_POINTS) & (far > 0.75 * known))).tolist()


def _observed(problem: Problem) -> Bool[np.ndarray, "T J"]:
    """A joint is determined by data on its own bone, or by data on two sides of it."""
    shown = problem.take.seen.astype(np.float32) @ (problem.bound.shows > 0.25).astype(np.float32)
    beyond = shown @ SUBTREE.T.astype(np.float32)
    branches = (beyond > 0).astype(np.float32) @ (PARENTS[:, None] == np.arange(JOINT_COUNT)).astype(np.float32)
    sides = branches + (beyond < beyond[:, :1])
    return ((shown > 0) | (sides >= 2)) & (np.arange(JOINT_COUNT) < problem.joint_count)

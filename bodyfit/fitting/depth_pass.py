"""Moving tracked poses onto what the depth cameras see."""

from dataclasses import replace

import numpy as np

from bodyfit.fitting.depth_matching import Planes
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution, solve_each
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms.temporal import Prediction

FRAMES_HELD = 32
"""Whose images are in memory at once."""
ROUNDS = 2
HOLDING_PRECISION = 10.0
"""Toward the tracked pose, for what neither the keypoints nor the depth show."""


def fit_to_depth(problem: Problem, tracked: Solution) -> tuple[Problem, Solution]:
    """Point-to-plane ICP. The problem returned has the last planes, so that no image is read twice."""
    solutions = []
    planes = []
    for first in range(0, len(problem.take), FRAMES_HELD):
        held = slice(first, first + FRAMES_HELD)
        part = problem.at(held)
        part = part.with_take(replace(part.take, depth=part.take.depth and part.take.depth.kept()))
        which = np.arange(len(part.take))
        solution = tracked.at(held)
        precision = np.full((len(which), problem.joint_count + 1), HOLDING_PRECISION, np.float32)
        hold = {"temporal": Observation(Prediction.of(solution.pose), precision)}
        for _ in range(ROUNDS):
            frames = part.with_depth_planes(solution.pose).frames(which) | hold
            solution = solve_each(problem.solver, problem.loss, frames, solution.pose)
        solutions.append(solution)
        planes.append(part.with_depth_planes(solution.pose).planes or ())
    joined = Planes(*map(np.concatenate, zip(*planes, strict=True)))
    return problem.with_data(planes=joined), Solution.joined(solutions)

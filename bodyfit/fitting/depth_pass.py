"""Moving tracked poses onto what the depth cameras see."""

from dataclasses import replace

import numpy as np

from bodyfit.body.skeleton import to_local
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution, solve_each
from bodyfit.fitting.terms.depth import DepthData
from bodyfit.fitting.terms.temporal import TemporalData
from bodyfit.geometry.rotations import to_6d

FRAMES_HELD = 32
ROUNDS = 2
HOLD = 10.0
"""Toward the tracked pose, for what neither the keypoints nor the depth show."""


def onto_depth(problem: Problem, tracked: Solution) -> tuple[Problem, Solution]:
    """By iterated closest planes. The problem returned has the last planes, so that no image is read twice."""
    solutions = []
    planes = []
    for first in range(0, len(problem.take), FRAMES_HELD):
        held = slice(first, first + FRAMES_HELD)
        take = problem.take.at(held)
        solution = tracked.at(held)
        part = problem.on(replace(take, depth=take.depth and take.depth.kept()))
        world, pelvis = solution.pose
        hold = TemporalData(to_6d(to_local(world)), pelvis, np.full((len(take), world.shape[1] + 1), HOLD, np.float32))
        for _ in range(ROUNDS):
            frames = part.matched(solution.pose).frames(np.arange(len(take)))._replace(temporal=hold)
            solution = solve_each(problem.settings.solver, problem.loss, frames, solution.pose)
        solutions.append(solution)
        planes.append(part.matched(solution.pose).planes or ())
    joined = DepthData(*map(np.concatenate, zip(*planes, strict=True)))
    return problem.on(problem.take, joined), Solution.joined(solutions)

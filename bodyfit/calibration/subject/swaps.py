"""Labels that are on each other's markers in all of some frames.

A fit can hide such a swap, by turning a forearm round or crossing the legs. So the distances between markers on
neighbouring bones suggest swaps, and each is solved and kept only if the loss is clearly lower.
"""

from itertools import combinations

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.skeleton import BODY_JOINT_COUNT, CARRIERS, JOINT_NAMES, PARENTS, SUBTREE
from bodyfit.body.skinning import Pose, t_pose
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import SOFTENING, STAGE_SLACK, start

MOST_SWAPS = 8
MOST_TRIED = 6
CLEAR_GAIN = 12.0
"""Of the loss, in most frames."""


def undo_swaps(problem: Problem, poses: Pose, softness: float, free: np.ndarray) -> tuple[Int[np.ndarray, " K"], Pose]:
    """For each marker, the column of the problem's take that holds it. Only `free` ones are swapped."""
    frames = np.arange(len(problem.take))
    order = np.arange(problem.marker_count)
    positions = problem.take.markers.positions
    current = problem.solve(np.arange(len(problem.take)), poses, softness)
    for _ in range(MOST_SWAPS):
        swaps = _suggestions(problem, positions[:, order], softness, free)
        if not swaps:
            break
        repeated = np.tile(frames, len(swaps))
        trial = problem.on(
            problem.take.at(repeated).with_positions(np.concatenate([positions[:, order[s]] for s in swaps]))
        )
        which = np.arange(len(repeated))
        tried = current.pose.at(repeated)
        for stage in SOFTENING:
            tried = trial.solve(which, tried, stage, STAGE_SLACK).pose
        solved = trial.solve(which, tried, softness)
        gains = np.percentile(current.loss - solved.loss.reshape(len(swaps), -1), 30, axis=1)
        if gains.max() < CLEAR_GAIN:
            break
        best = int(gains.argmax())
        # The labels as they were may only have lost track.
        if (
            np.percentile(
                _afresh(problem, positions[:, order], softness) - solved.loss.reshape(len(swaps), -1)[best], 30
            )
            < CLEAR_GAIN
        ):
            break
        order = order[swaps[best]]
        current = solved.at(best * len(frames) + frames)
    return order, current.pose


def _afresh(problem: Problem, positions: np.ndarray, softness: float) -> Float[np.ndarray, " T"]:
    return start(problem.on(problem.take.with_positions(positions)), np.arange(len(positions)), softness).loss


def _suggestions(problem: Problem, positions: np.ndarray, softness: float, free: np.ndarray) -> list[np.ndarray]:
    """Permutations that leave the distances no worse, best first."""
    count = problem.marker_count
    rest = problem.sites(Pose(t_pose().world[None, : problem.joint_count], np.zeros((1, 3))))[0, :count]
    joints = CARRIERS[problem.bound.shows[:count].argmax(1)]
    steps = (SUBTREE[:, joints, None] != SUBTREE[:, None, joints]).sum(0)
    expected = np.linalg.norm(rest[:, None] - rest, axis=-1)
    spread = 0.004 * softness + 0.006 + 0.015 * steps
    weights = ((steps <= 2) & (expected < 0.5) & ~np.eye(count, dtype=bool)) / (1.0 + steps)
    measured = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)

    def misfit(order: np.ndarray) -> float:
        moved = np.flatnonzero(order != np.arange(count))
        before, after = (
            np.log1p(((apart - expected[moved]) / spread[moved]) ** 2)
            for apart in (measured[:, moved], measured[:, order[moved]][..., order])
        )
        return float(np.nansum((after - before) * weights[moved]) / len(positions))

    # Marker k's misfit if it were in column c and the others stayed. It rules out most pairs at once.
    typical = np.ma.median(np.ma.masked_invalid(measured), axis=0).filled(np.nan)
    alone = np.log1p(((typical - expected[:, None]) / spread[:, None]) ** 2) * weights[:, None]
    alone = np.nansum(np.where(np.eye(count, dtype=bool), 0, alone), axis=-1)
    change = alone - alone.diagonal()[:, None]
    usable = free & np.isfinite(positions[..., 0]).any(0)
    groups = [
        [(a, b)] for a, b in combinations(np.flatnonzero(usable).tolist(), 2) if change[a, b] + change[b, a] < 2.5
    ]
    groups += _limbs_across(rest, joints, usable)
    orders = []
    for pairs in groups:
        orders.append(np.arange(count))
        orders[-1][np.ravel(pairs)] = np.flip(pairs, 1).ravel()
    ranked = sorted((misfit(order), index) for index, order in enumerate(orders))
    return [orders[index] for worsening, index in ranked[:MOST_TRIED] if worsening < 0.5]


def _limbs_across(rest: np.ndarray, joints: np.ndarray, usable: np.ndarray) -> list[list[tuple[int, int]]]:
    """Left for right in a whole limb, from each of its joints outward."""
    apart = np.linalg.norm(rest[:, None] * (-1, 1, 1) - rest, axis=-1)
    twins = apart.argmin(1)
    paired = usable & usable[twins] & (twins[twins] == np.arange(len(rest))) & (twins != np.arange(len(rest)))
    lefts = [joint for joint in range(BODY_JOINT_COUNT) if JOINT_NAMES[joint].startswith("left") and joint in PARENTS]
    groups = [[(a, int(twins[a])) for a in np.flatnonzero(paired & SUBTREE[joint, joints]).tolist()] for joint in lefts]
    return [pairs for pairs in groups if len(pairs) > 1]

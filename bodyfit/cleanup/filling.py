"""Filling a marker's gaps from the body.

A marker is never quite at its site, and the body shifts when it loses one. So other frames are solved as if the marker
were missing there too, and a Gaussian process learns how far off its site then is: from the time, the pose, and how
far off its neighbours are.
"""

from itertools import product

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import CARRIERS, PARENTS, to_local
from bodyfit.body.skinning import Pose
from bodyfit.cleanup.editing import interpolated
from bodyfit.cleanup.strays import Followed
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.fitting.problem import Problem
from bodyfit.geometry.rotations import rotate, to_6d, transpose

SHORT_GAP, BLIND_GAP = 0.05, 0.5
"""Seconds. The first are bridged by a spline. Longer than the second, a limb with no data at all is left empty."""
EDGE_FRAMES, MOST_EXAMPLES, NEIGHBOURS = 10, 220, 6
AT_ONCE = 2048


def filled(problem: Problem, fit: Fit, wanted: Bool[np.ndarray, "T K"]) -> Float[np.ndarray, "T K 3"]:
    """The problem's markers, with the `wanted` samples filled wherever the body is known."""
    markers, fps = problem.take.markers, problem.take.fps
    positions, seen = markers.positions.copy(), markers.seen
    joints = CARRIERS[problem.placed.shows[: problem.marker_count].argmax(1)]
    for marker in np.flatnonzero(seen.any(0)).tolist():
        joint = joints[marker]
        known = fit.observed[:, joint] | fit.observed[:, max(PARENTS[joint], 0)]
        for first, last in runs_of(wanted[:, marker] & ~seen[:, marker]):
            between = first > 0 and last < len(seen) and seen[[first - 1, last], marker].all()
            if between and last - first <= SHORT_GAP * fps:
                positions[first:last, marker] = interpolated(markers.positions[:, marker], first, last)
            elif between and last - first <= BLIND_GAP * fps and not known[first:last].all():
                frames = np.arange(first - 1, last + 1)
                sites = problem.sites(_poses(problem, fit, frames))[:, marker]
                ends = positions[frames[[0, -1]], marker] - sites[[0, -1]]
                positions[first:last, marker] = (sites + np.linspace(ends[0], ends[1], len(frames)))[1:-1]
            else:
                frames = first + np.flatnonzero(known[first:last])
                for some in (frames[at : at + AT_ONCE] for at in range(0, len(frames), AT_ONCE)):
                    positions[some, marker] = _predicted(problem, fit, seen, marker, joint, some)
    return positions


def _poses(problem: Problem, fit: Fit, frames: np.ndarray) -> Pose:
    poses = fit.pose(frames)
    return poses._replace(world=poses.world[:, : problem.joint_count])


def _predicted(problem: Problem, fit: Fit, seen: np.ndarray, marker: int, joint: int, gap: np.ndarray) -> np.ndarray:
    usable = np.flatnonzero(seen[:, marker])
    at, count = np.searchsorted(usable, gap[0]), min(MOST_EXAMPLES, 4 * len(gap))
    # Evenly over the minute or so around, and densely at the gap's edges.
    around = usable[max(at - 15 * count, 0) : at + 15 * count]
    examples = np.union1d(
        around[:: 1 + len(around) // count], usable[max(at - 2 * EDGE_FRAMES, 0) : at + 2 * EDGE_FRAMES][::2]
    )
    examples = np.union1d(examples, usable[max(at - 1, 0) : at + 1])
    frames, count = np.r_[examples, gap], len(examples)
    take = problem.take.at(frames)
    blind = problem.on(
        take.with_positions(np.where((seen[gap].mean(0) < 0.5)[:, None], np.nan, take.markers.positions))
    )
    poses = blind.solve(np.arange(len(frames)), _poses(problem, fit, frames)).pose
    followed, sites = Followed(problem.on(take), poses, frames, 0.0), problem.sites(poses)[:, : problem.marker_count]

    apart = np.where(seen[gap].all(0), np.linalg.norm(sites - sites[:, [marker]], axis=-1).mean(0), np.inf)
    nearest = np.argsort(apart)[: min(NEIGHBOURS, np.isfinite(apart).sum())]
    own = transpose(followed.turns[:, [marker]])
    neighbours = np.nan_to_num(rotate(own, take.markers.positions[:, nearest] - sites[:, nearest])).reshape(
        len(frames), -1
    )
    near_joints = [
        j for j in range(1, problem.joint_count) if joint in (j, PARENTS[j], PARENTS[PARENTS[j]]) or j == PARENTS[joint]
    ]
    posture = to_6d(to_local(poses.world))[:, near_joints].reshape(len(frames), -1)
    shifts = _regressed(frames / take.fps, posture, neighbours, followed.misses[:count, marker])
    return sites[count:, marker] + rotate(followed.turns[count:, marker], shifts)


def _regressed(
    times: Float[np.ndarray, " N"], posture: np.ndarray, neighbours: np.ndarray, known: Float[np.ndarray, "E 3"]
) -> Float[np.ndarray, "N-E 3"]:
    """The first E rows are the examples. The kernels' weights are those of a small grid that make them likeliest."""
    count, mean = len(known), known.mean(0)
    targets = (known - mean).astype(float)
    lags, postures = np.abs(times[:, None] - times[:count]), cdist(posture, posture[:count])
    neighbours = neighbours - neighbours[:count].mean(0)
    linear = neighbours @ neighbours[:count].T
    kernels = [
        _matern(postures / (2 * np.median(postures[:count]) + 1e-6)),
        linear / (linear[:count].diagonal().mean() + 1e-12),
        _matern(lags / 0.5),
        np.exp(-lags / 0.15),
    ]
    best = (np.inf, np.zeros((len(times) - count, 3)))
    for weights in product([1.0], [0.03, 0.3], [0.003, 0.03, 0.3], [0.003, 0.03]):
        kernel = np.tensordot(weights, kernels, 1)
        factor = cho_factor(kernel[:count] + 5e-4 * np.eye(count))
        solved = cho_solve(factor, targets)
        surprise = count * np.log((targets * solved).sum() + 1e-12) + 2 * np.log(factor[0].diagonal()).sum()
        best = min(best, (surprise, kernel[count:] @ solved), key=lambda pair: pair[0])
    return mean + best[1]


def _matern(distances: np.ndarray) -> np.ndarray:
    return (1 + np.sqrt(3) * distances) * np.exp(-np.sqrt(3) * distances)

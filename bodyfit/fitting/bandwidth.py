"""How firmly each moment of a take is smoothed: the variance of its noise, over the square of its usual jerk.

No cutoff frequency is set. The noise is measured. The usual jerk is raised to the body's own wherever that stands out
of the noise, so the prior is heavy-tailed, and leaves a tremor or an impact as it is.

Both are measured on points of the body, and all its joints share them. The errors of the joints along a limb largely
cancel at its end, and would no longer if each joint were smoothed in its own way. Each hand's fingers have their own.
"""

from math import comb

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from bodyfit.body.skeleton import BODY_JOINT_COUNT, FINGERS, JOINT, PARENTS, SIDES, SUBTREE, bone_joints
from bodyfit.body.skinning import Pose, joint_levers, pose_points
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.terms import markers
from bodyfit.geometry.arrays import summarise_finite
from bodyfit.geometry.banded import roughness, smooth_tracks

CALM_JERK = 40.0
CALM_FINGER_JERK = 15.0
"""m/s³: the least that counts as usual, for a point of the body, and for a finger within its hand."""
TAIL = 0.1
"""The share of a point's own squared jerk that is added to the square of the usual one."""
BEYOND_NOISE = 5.0
"""Where a third difference is this many times the largest noise, that share has doubled."""
JERK_TIME = 0.06
NOISE_TIME = 0.3
"""Seconds over which the jerk and the noise are averaged."""
FIRST_WEIGHT = 10.0
"""The reweighting begins with light smoothing, or a tremor would be gone before it was noticed."""
REWEIGHTINGS = 3
ORDER = 4
"""Of the differences that tell noise from motion."""
NOISE_MARGIN = 3.0
"""A point's white noise is at most this many times the markers'."""
LARGEST_KEYPOINT_NOISE = 0.02
LEAST_MARKER_NOISE = 1e-4
"""Metres. The second is what the solver's own tolerance leaves."""
SLOWEST_RATE = 30.0
"""Hz. Below it motion itself looks like noise, so less and less is taken for noise."""
SAMPLED_MOMENTS = 60
MEDIAN_OF_SQUARES = 0.455
"""Of a standard normal variable."""
LEFT_IN_MISSES = 0.5
"""The share of the markers' noise, by variance, that the pose does not absorb."""
BODY_POINTS = [JOINT["pelvis"], JOINT["head"]] + [
    JOINT[f"{side}_{name}"] for side in SIDES for name in ("knee", "ankle", "foot", "elbow", "middle1")
]


def jerk_weights(
    problem: Problem, poses: Pose, support: Float[np.ndarray, "J+1 T"]
) -> list[tuple[Int[np.ndarray, " N"], Float[np.ndarray, " T-3"]]]:
    """The body's tracks, and each hand's, with the weight on their squared third differences.

    Args:
        problem: With the take.
        poses: Solved frame by frame.
        support: From 0 to 1: how well the data show each joint's rotation, and in the last row the pelvis's position.
    """
    fps = problem.take.fps
    levers = problem.solvable(joint_levers(problem.body, problem.bound.betas))
    largest = _largest_noise(problem, poses)
    points = pose_points(problem.body, levers[BODY_POINTS], poses)
    weights = _noise_over_jerk(points, support[PARENTS[BODY_POINTS]], largest[-1], CALM_JERK, fps)
    groups = [(np.r_[:BODY_JOINT_COUNT, -1], weights)]
    for side in SIDES if problem.fingers else ():
        wrist = JOINT[f"{side}_wrist"]
        fingers = np.flatnonzero(SUBTREE[wrist])[1:]
        ends = [JOINT[f"{side}_{finger}3"] for finger in FINGERS]
        from_wrist = pose_points(problem.body, levers[ends] - levers[wrist], poses._replace(pelvis=np.zeros(3)))
        points = from_wrist @ poses.world[:, wrist]
        weights = _noise_over_jerk(points, support[PARENTS[ends]], largest[fingers].max(), CALM_FINGER_JERK, fps)
        groups.append((fingers, weights))
    return groups


def camera_noise(problem: Problem, poses: Pose) -> float:
    """The skin markers' white noise along each axis, in metres, or `markers.NOISE` if it can't be measured.

    A marker misses its site by some 4 mm, but nearly all of that is the skin's slow movement, which smoothing can't
    remove. The cameras' own noise shows in the quick changes of those misses, and true motion does not.
    """
    firsts = np.arange(0, len(problem.take) - ORDER, 1 + len(problem.take) // SAMPLED_MOMENTS)
    rows = (firsts[:, None] + np.arange(ORDER + 1)).ravel()
    on_skin = np.flatnonzero(problem.bound.noise == 0)
    if not (len(rows) and len(on_skin)):
        return markers.NOISE
    misses = problem.sites(poses.at(rows))[:, on_skin] - problem.take.markers.positions[rows][:, on_skin]
    power = summarise_finite(np.median, _white_power(misses.reshape(len(firsts), ORDER + 1, -1), 1))
    if power is None:
        return markers.NOISE
    return max((power / MEDIAN_OF_SQUARES / LEFT_IN_MISSES) ** 0.5, LEAST_MARKER_NOISE)


def _largest_noise(problem: Problem, poses: Pose) -> Float[np.ndarray, " J+1"]:
    """The metres of white noise that its data could give each track, by how firmly markers and keypoints hold it."""
    precision = [problem.take.markers.weights.mean(0) / (markers.NOISE * problem.noise_ratios) ** 2]
    views = problem.take.views
    if views and problem.noise:
        precision.append((views.confidence**2).mean(0).sum(0) / problem.noise.metres**2)
    beyond = SUBTREE[: problem.joint_count, bone_joints(problem.joint_count)].astype(np.float32)
    squared_arms = ((beyond @ problem.levers) ** 2).sum(-1)
    holds = np.concatenate(precision)[:, None] * np.pad(squared_arms, ((0, 0), (0, 1)), constant_values=1)
    by_skin = holds[np.flatnonzero(problem.bound.noise == 0)].sum(0) / (holds.sum(0) + 1)
    variances = by_skin * (NOISE_MARGIN * camera_noise(problem, poses)) ** 2 + (1 - by_skin) * LARGEST_KEYPOINT_NOISE**2
    return np.sqrt(variances) * min(1, problem.take.fps / SLOWEST_RATE) ** 2


def _noise_over_jerk(
    points: Float[np.ndarray, "T N 3"], support: Float[np.ndarray, "N T"], largest_noise: float, calm: float, fps: float
) -> Float[np.ndarray, " T-3"]:
    """By iteratively reweighted least squares on these points, of which only those with support count."""
    count = len(points)
    if count <= ORDER:
        return np.zeros(max(count - 3, 0))
    tracks = np.ascontiguousarray(points.T, float)
    shown = minimum_filter1d(support, ORDER + 3) ** 2
    counted = shown[:, 2:-2]
    power = np.minimum(_white_power(tracks, -1).mean(0), 3 * largest_noise**2)
    noise = _averaged((counted * power).sum(0), NOISE_TIME, fps) / (_averaged(counted.sum(0), NOISE_TIME, fps) + 1e-3)
    noise = np.minimum(np.r_[noise, noise[-1]], largest_noise**2)
    least = (calm / fps**3) ** 2
    weights = np.minimum(noise / least, FIRST_WEIGHT)
    for _ in range(REWEIGHTINGS):
        smoothed = smooth_tracks(tracks, np.ones((1, count)), roughness(weights[None], 3, count))
        own = _averaged(shown[:, 2:-1] * (np.diff(smoothed, 3) ** 2).sum(0), JERK_TIME, fps).max(0)
        weights = noise / (least + TAIL * own * (1 + own / (BEYOND_NOISE * largest_noise) ** 2))
    return weights


def _white_power(values: np.ndarray, axis: int) -> np.ndarray:
    """Squared differences along the axis of time, scaled so that their mean is the variance of white noise."""
    return np.diff(values, ORDER, axis) ** 2 / comb(2 * ORDER, ORDER)


def _averaged(values: Float[np.ndarray, "... T"], seconds: float, fps: float) -> Float[np.ndarray, "... T"]:
    """Of values that are not negative, over a window of at least three frames."""
    return uniform_filter1d(values, 1 + 2 * max(1, round(seconds * fps / 2))).clip(0)

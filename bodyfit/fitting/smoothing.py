"""What a frame's neighbours on both sides lead one to expect of it.

Each joint's 6D rotation, as tracked, is passed through a smoothing spline, which has no lag. A frame counts by how
much of that bone's data it has, so the spline bridges a gap from both of its ends. The second pass then pulls each
frame toward the spline: firmly where the data are noisy, and gently inside a gap, so that any data left there win.
A last spline, which penalises jerk and so cuts off more steeply, polishes what that pass finds.
"""

from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float
from scipy.linalg import solveh_banded
from scipy.ndimage import uniform_filter1d

from bodyfit.body.skeleton import BODY_JOINT_COUNT, SUBTREE, bone_joints, to_local, to_world, with_hands
from bodyfit.body.skinning import Pose, apply_levers, joint_levers
from bodyfit.fitting.problem import BEYOND_KNUCKLE, Problem
from bodyfit.fitting.runtime import in_32_bits
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms import markers
from bodyfit.fitting.terms.temporal import Prediction
from bodyfit.geometry.arrays import dot
from bodyfit.geometry.rotations import from_6d, to_6d

MARKER_CUTOFF_HZ = 12.0
KEYPOINT_CUTOFF_HZ = 6.0
FINGER_CUTOFF_HZ = 3.5
GAP_CUTOFF_HZ = 0.15
"""In gaps too long to bridge at this frequency, a bone returns to where the prior puts it."""
COASTING_TIME = 0.06
"""Seconds for which a bone keeps its velocity on entering a gap."""
RELAXING_TIME = 0.8
"""Seconds in which fingers that go unseen get most of the way to a relaxed hand."""
MARKER_PULL = 0.03
KEYPOINT_PULL = 0.3
"""The spline's pull on a joint, as a share of its data's."""
GAP_PULL = 300.0
MARKER_POLISH = (10.0, 0.002)
KEYPOINT_POLISH = (6.0, 0.012)
"""A cutoff in Hz, and the metres by which noise alone could have moved the joints."""
FINGER_POLISH_HZ = 4.0
STIFFEST = 1e11
"""Beyond this ratio of roughness to data, float64 can't solve for the spline."""


def predict_from_both_sides(problem: Problem, tracked: Pose) -> Observation:
    """The temporal term's data for the second pass."""
    fps = problem.take.fps
    strength = problem.weight("temporal")
    joints = problem.joint_count
    precision = _site_precision(problem)
    support = _support(problem, precision)

    # How firmly the data hold each joint and the pelvis's position, from the sites' lever arms in the T-pose.
    arms = np.einsum("sbi,jb->sji", problem.levers, SUBTREE[:joints, bone_joints(joints)].astype(np.float32))
    holds = precision.mean(0)[:, None] * np.column_stack([(arms**2).sum(-1) * 2 / 3, np.ones(len(arms))])
    skin_markers = np.flatnonzero(problem.bound.noise == 0)
    by_markers = holds[skin_markers].sum(0)
    by_keypoints = np.delete(holds, skin_markers, axis=0).sum(0)
    cutoffs = np.full(joints + 1, KEYPOINT_CUTOFF_HZ)
    cutoffs[BODY_JOINT_COUNT:joints] = FINGER_CUTOFF_HZ
    marked = by_markers > by_keypoints
    cutoffs[marked] = MARKER_CUTOFF_HZ
    pull = np.where(marked, MARKER_PULL, KEYPOINT_PULL) * (by_markers + by_keypoints)

    rotations = to_6d(to_local(tracked.world))
    trust = support + (GAP_CUTOFF_HZ / cutoffs) ** 4
    if problem.fingers:
        fingers = slice(BODY_JOINT_COUNT, joints)
        relaxed = problem.priors.hand.examples[0]
        blind = support[:, fingers] == 0
        at_rest = to_6d(with_hands(to_local(tracked.world[:1, :BODY_JOINT_COUNT]), relaxed))[:, fingers]
        rotations[:, fingers] = np.where(blind[..., None], at_rest, rotations[:, fingers])
        trust[:, fingers] += blind / (RELAXING_TIME * COASTING_TIME * (2 * np.pi * FINGER_CUTOFF_HZ) ** 2) ** 2
    roughness = strength * (_roughness(len(support), fps, 2) + _roughness(len(support), fps, 1) / COASTING_TIME**2)
    smooth = [
        _spline(track, trust[:, column], roughness / (2 * np.pi * cutoff) ** 4)
        for column, (track, cutoff) in enumerate(zip([*rotations.swapaxes(0, 1), tracked.pelvis], cutoffs, strict=True))
    ]
    nearby_support = uniform_filter1d(support, 1 + 2 * round(COASTING_TIME * fps / 2), axis=0)
    weights = strength * (GAP_PULL + pull * nearby_support**2)
    local = from_6d(np.stack(smooth[:-1], axis=1))
    pelvis = smooth[-1]
    if problem.take.views:  # Their cutoff is low enough to blunt a quick movement.
        body = slice(BODY_JOINT_COUNT)
        turns = to_world(local[:, body]) - tracked.world[:, body]
        shifts = pelvis - tracked.pelvis
        kept = (1 - _share_of_noise(problem, turns, shifts))[:, None] * support
        local[:, body] = from_6d(to_6d(local[:, body]) + kept[:, body, None] * (rotations - to_6d(local))[:, body])
        pelvis = pelvis - kept[:, -1:] * shifts
    return in_32_bits(Observation(Prediction(to_6d(local), pelvis), weights))


def polish(problem: Problem, poses: Pose) -> Pose:
    """Without what noise the last pass let through.

    The body is smoothed in its bones' world orientations. Every point of the skin is linear in those, so it is as if
    each were smoothed alone, and a planted foot stays where it is. Wherever that would take out more than noise,
    as in a sprint or a landing, it gives way. The fingers are smoothed within their hands.
    """
    fps = problem.take.fps
    strength = problem.weight("temporal")
    body = slice(BODY_JOINT_COUNT)
    count = len(poses.pelvis)

    def smooth(track: Float[np.ndarray, "T ..."], cutoff: float) -> np.ndarray:
        bands = _roughness(count, fps, 3) * min(strength / (2 * np.pi * cutoff) ** 6, STIFFEST / (2 * fps) ** 6)
        return _spline(track.reshape(count, -1), np.ones(count), bands).reshape(track.shape)

    cutoff = (MARKER_POLISH if (problem.bound.noise == 0).any() else KEYPOINT_POLISH)[0]
    turns = smooth(poses.world[:, body], cutoff) - poses.world[:, body]
    shifts = smooth(poses.pelvis, cutoff) - poses.pelvis
    share = _share_of_noise(problem, turns, shifts)
    world = from_6d(to_6d(poses.world[:, body] + share[:, None, None, None] * turns))
    if problem.fingers:
        marked = any(site.endswith(BEYOND_KNUCKLE) for site in problem.bound.sites[: problem.marker_count])
        in_hands = to_6d(to_local(poses.world)[:, BODY_JOINT_COUNT:])
        fingers = from_6d(smooth(in_hands, cutoff if marked else FINGER_POLISH_HZ))
        world = to_world(np.concatenate([to_local(world), fingers], axis=1))
    return Pose(world, poses.pelvis + share[:, None] * shifts)


def _share_of_noise(
    problem: Problem, turns: Float[np.ndarray, "T 22 3 3"], shifts: Float[np.ndarray, "T 3"]
) -> Float[np.ndarray, " T"]:
    """Near 1 where smoothing moves the joints no further than noise could have, and near 0 where much further."""
    cutoff, noise = MARKER_POLISH if (problem.bound.noise == 0).any() else KEYPOINT_POLISH
    body = slice(BODY_JOINT_COUNT)
    moves = apply_levers(joint_levers(problem.body, problem.bound.betas)[body, body], turns) + shifts[:, None]
    power = uniform_filter1d(dot(moves, moves).mean(1), 1 + 2 * round(problem.take.fps / cutoff))
    return 1 / (1 + (power / (problem.weight("temporal") * noise**2)) ** 2)


def _site_precision(problem: Problem) -> Float[np.ndarray, "T S"]:
    """Per m², roughly, along each axis."""
    take = problem.take
    weight = problem.weight
    parts = [take.markers.weights * np.float32(weight("markers") / markers.NOISE**2) / problem.noise_ratios**2]
    if take.views and problem.noise:
        per_view = (weight("keypoints") * 2 / 3 / problem.noise.metres**2).astype(np.float32)
        parts.append((take.views.confidence**2).sum(1) * per_view)
    return np.concatenate(parts, axis=1)


def _support(problem: Problem, precision: Float[np.ndarray, "T S"]) -> Float[np.ndarray, "T J+1"]:
    """From 0 to 1: each bone's data as a share of its usual best. A bone with no sites of its own goes by all."""
    shows = problem.bound.shows[:, : problem.joint_count]
    shows = np.column_stack([np.where(shows > 0.25, shows, 0), np.zeros(len(shows))]).astype(np.float32)
    shows[:, ~(precision.any(0) @ shows > 0)] = 1
    amount = precision @ shows
    usual = np.array([np.percentile(column[column > 0], 75) for column in amount.T])
    return np.minimum(amount / usual, 1)


def _roughness(count: int, fps: float, order: int) -> Float[np.ndarray, "4 T"]:
    """The lower bands of the matrix that sums squared velocities, accelerations or jerks."""
    stencil = fps**order * np.diff(np.eye(order + 1), order)[:, 0]
    bands = np.zeros((4, count))
    for first, second in combinations_with_replacement(range(order + 1), 2):
        bands[second - first, first : first + max(count - order, 0)] += stencil[first] * stencil[second]
    return bands


def _spline(track: Float[np.ndarray, "T D"], weights: Float[np.ndarray, " T"], roughness: np.ndarray) -> np.ndarray:
    bands = roughness + np.outer([1, 0, 0, 0], weights)
    return solveh_banded(bands, weights[:, None] * track.astype(float), lower=True).astype(np.float32)

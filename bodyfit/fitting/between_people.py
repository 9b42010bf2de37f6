"""The collision term between people.

Each person is first fitted alone. Near that fit their loss is the quadratic sᵀHs / 2 in a step s. Contacts add
Σ k (d − Js)² where that is positive, d being a contact's depth and J moving both people. With a force f ≥ 0 for each
contact the minimum is at s = H⁻¹Jᵀf, where (J H⁻¹ Jᵀ + 1 / 2k) f = d is a small non-negative problem. So whoever's data
hold them less firmly gives way more. Contacts are found anew a few times at each key frame, and the steps interpolated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls

from bodyfit.body.derivatives import apply_step, pose_jacobian, unknown_count
from bodyfit.body.fit import TrackedPoses, frame_blocks
from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose, apply_levers, bone_orientations, joint_levers, pose_points
from bodyfit.capture.fit import Status
from bodyfit.collision.contacts import touches_between_people
from bodyfit.fitting.loss import Loss, gauss_newton
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.robust import slope
from bodyfit.fitting.runtime import compiled
from bodyfit.fitting.term import Term
from bodyfit.fitting.terms.collision import SOFTNESS, CollisionTerm, penetration
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.geometry.tracks import interpolate_track

KEY_RATE = 40.0
"""Key frames a second."""
MOST_ROUNDS = 6
WITHIN_REACH = 0.5
"""Metres between two people's joints, beyond which their skins can't meet."""
SETTLED = 0.003
"""Metres by which a contact may be deeper than the last step foresaw. No more than the clearance."""
MOST_STRAIN = 400.0
"""Of the loss: what seven markers cost that are 30 mm off. Beyond it the term fades."""
HOLDING_PRECISION = 300.0
"""Keeps what no data show from swinging far."""


class SoloFit(NamedTuple):
    """One person, fitted as if alone."""

    problem: Problem
    track: TrackedPoses
    weights: Float[np.ndarray, " T"]
    """The collision term's, in each frame."""

    def poses(self, rows: Int[np.ndarray, " N"]) -> Pose:
        world = to_world(from_axis_angle(self.track.poses[rows, : self.problem.joint_count]))
        return Pose(world.astype(np.float32), self.track.pelvis[rows])


class _Overlaps(NamedTuple):
    """Slots that each hold a vertex of one person that is in another."""

    active: Bool[jax.Array, " slots"]
    depths: Float[jax.Array, " slots"]
    stiffness: Float[jax.Array, " slots"]
    """k at a weight of 1, per m²."""
    by_own_step: Float[jax.Array, "slots n"]
    by_others_step: Float[jax.Array, "slots m"]
    """How each person's step takes the vertex out."""


def collision_weight(terms: Mapping[str, Term]) -> float:
    """With which these terms keep people out of each other."""
    return sum(term.weight for term in terms.values() if isinstance(term, CollisionTerm) and term.between_people)


def separate_people(people: Sequence[SoloFit]) -> list[TrackedPoses]:
    """Move people who share a timeline out of each other. Frames in which nobody touches are returned as they were."""
    # Fingers that no data show are free to give way, rather than push the hand off its markers.
    people = [
        person._replace(problem=replace(person.problem, fingers=person.problem.body.name != "smpl"))
        for person in people
    ]
    take = people[0].problem.take
    keys = np.union1d(np.arange(0, len(take), max(1, round(take.fps / KEY_RATE))), [len(take) - 1])
    steps = [np.zeros((len(keys), unknown_count(person.problem.joint_count)), np.float32) for person in people]
    for block in frame_blocks(len(keys)):
        near = _within_reach(people, keys[block])
        for key in block.start + np.flatnonzero(near.any((1, 2))):
            earlier = np.concatenate([persons_steps[key - 1] for persons_steps in steps])
            solved = _separating_steps(people, keys[[key]], near[key - block.start], earlier)
            for persons_steps, step in zip(steps, solved, strict=True):
                persons_steps[key] = step
    return [_apply_steps(person, keys, persons_steps) for person, persons_steps in zip(people, steps, strict=True)]


def _within_reach(people: Sequence[SoloFit], rows: Int[np.ndarray, " N"]) -> Bool[np.ndarray, "N P P"]:
    joints = []
    for person in people:
        problem, track, weights = person
        levers = problem.solvable(joint_levers(problem.body, problem.bound.betas))[:BODY_JOINT_COUNT]
        present = (weights[rows] > 0) & (track.status[rows] & Status.NO_DATA.value == 0)
        joints.append(np.where(present[:, None, None], pose_points(problem.body, levers, person.poses(rows)), np.nan))
    near = np.zeros((len(rows), len(people), len(people)), bool)
    for a, b in permutations(range(len(people)), 2):
        near[:, a, b] = (np.linalg.norm(joints[a][:, :, None] - joints[b][:, None], axis=-1) < WITHIN_REACH).any((1, 2))
    return near


def _separating_steps(
    people: Sequence[SoloFit], row: Int[np.ndarray, " 1"], near: Bool[np.ndarray, "P P"], step: np.ndarray
) -> list[np.ndarray]:
    """From the last key frame's `step`, so that a hand stays on the side of an arm that it came from."""
    alone = [person.poses(row).at(0) for person in people]
    losses = [person.problem.loss for person in people]
    edges = np.cumsum([0, *(unknown_count(len(pose.world)) for pose in alone)])
    factors = list[tuple]()
    strain = 0.0
    # Contacts that were found earlier stay, or a limb would swing back into what it was pushed out of.
    jacobian = np.zeros((0, edges[-1]))
    depths = np.zeros(0)
    compliance = np.zeros(0)
    for _ in range(MOST_ROUNDS):
        poses = list(map(apply_step, alone, np.split(as_float32(step), edges[1:-1]), strict=True))
        deepest = -np.inf
        for a, b in np.argwhere(near).tolist():
            overlaps = jax.tree.map(np.asarray, _overlaps(losses[a], poses[a], losses[b], poses[b]))
            overlaps = jax.tree.map(itemgetter(overlaps.active), overlaps)
            rows = np.zeros((len(overlaps.depths), edges[-1]))
            rows[:, edges[a] : edges[a + 1]] = overlaps.by_own_step
            rows[:, edges[b] : edges[b + 1]] = overlaps.by_others_step
            weight = min(people[a].weights[row[0]], people[b].weights[row[0]])
            jacobian = np.vstack([jacobian, rows])
            depths = np.r_[depths, overlaps.depths + rows @ step]
            compliance = np.r_[compliance, 1 / (2 * weight * overlaps.stiffness)]
            deepest = overlaps.depths.max(initial=deepest)
        if deepest < SETTLED and (factors or (deepest < 0 and not step.any())):
            break
        if not len(depths):
            step = 0 * step
            continue
        factors = factors or [
            cho_factor(_hessian(person, row, pose)) for person, pose in zip(people, alone, strict=True)
        ]
        by_force = np.vstack(list(map(cho_solve, factors, np.split(jacobian.T, edges[1:-1]), strict=True)))
        root = cholesky(jacobian @ by_force + np.diag(compliance))
        forces = nnls(root, solve_triangular(root, depths, trans="T"), maxiter=30 * len(depths))[0]
        step = by_force @ forces
        strain = step @ jacobian.T @ forces / 2 / MOST_STRAIN
        if strain > 3:
            break
    # Two recordings may have been merged into one file. Where the data insist that people overlap, they are right.
    return np.split(step * np.clip(1.5 - strain / 2, 0, 1), edges[1:-1])


def _hessian(person: SoloFit, row: Int[np.ndarray, " 1"], pose: Pose) -> Float[np.ndarray, "n n"]:
    frame = jax.tree.map(itemgetter(0), person.problem.frames(row))
    frame["temporal"].precision[:] = HOLDING_PRECISION
    return np.array(_gauss_newton(person.problem.loss, frame, pose), float)


def _find_overlaps(loss: Loss, pose: Pose, other_loss: Loss, other_pose: Pose) -> _Overlaps:
    term = loss.terms["collision"]
    other_term = other_loss.terms["collision"]
    assert isinstance(term, CollisionTerm)
    assert isinstance(other_term, CollisionTerm)
    bones = bone_orientations(pose.world, loss.twist_axes)
    other_bones = bone_orientations(other_pose.world, other_loss.twist_axes)
    between_pelvises = other_pose.pelvis - pose.pelvis
    touches = touches_between_people(term.proxy, bones, other_term.proxy, other_bones, between_pelvises)
    apart = apply_levers(touches.levers, bones) - apply_levers(touches.partner_levers, other_bones) - between_pelvises
    depths = penetration(apart, touches.normals, touches.give)
    stiffness = slope(term.robust_loss, (depths.clip(0) / SOFTNESS) ** 2) / SOFTNESS**2

    def along_normals(levers: jax.Array, bones: jax.Array, twist_axes: jax.Array) -> jax.Array:
        return jnp.einsum("si,isn->sn", touches.normals, pose_jacobian(levers, bones, twist_axes))

    by_own_step = along_normals(touches.levers, bones, loss.twist_axes)
    by_others_step = -along_normals(touches.partner_levers, other_bones, other_loss.twist_axes)
    return _Overlaps(touches.active, depths, stiffness, by_own_step, by_others_step)


_gauss_newton = compiled(gauss_newton, "gauss_newton")
_overlaps = compiled(_find_overlaps, "overlaps")


def _apply_steps(person: SoloFit, keys: Int[np.ndarray, " N"], steps: Float[np.ndarray, "N n"]) -> TrackedPoses:
    among_keys = np.interp(np.arange(len(person.weights)), keys, np.arange(len(keys)))
    touched = np.flatnonzero(np.interp(among_keys, np.arange(len(keys)), steps.any(1)))
    track = person.track._replace(poses=person.track.poses.copy(), pelvis=person.track.pelvis.copy())
    for block in frame_blocks(len(touched)):
        rows = touched[block]
        poses = person.poses(rows)
        interpolated = interpolate_track(steps[:, None], among_keys[rows])[:, 0]
        stepped = [apply_step(poses.at(index), step) for index, step in enumerate(interpolated)]
        moved = Pose(*map(np.stack, zip(*stepped, strict=True)))
        packed = TrackedPoses.of(person.problem.with_fingers(moved), track.status, track.observed)
        track.poses[rows] = packed.poses
        track.pelvis[rows] = packed.pelvis
    return track

"""The collision term between people.

Each person is first fitted alone. Near that fit their loss is the quadratic sᵀHs / 2 in a step s. Contacts add
Σ k (d − Js)² where that is positive, J moving both people. With a force f ≥ 0 for each contact the minimum is at
s = H⁻¹Jᵀf, where (J H⁻¹ Jᵀ + 1 / 2k) f = d is a small non-negative problem. So whoever's data hold them less firmly
gives way more. Contacts are found anew a few times, at some frames a second, and the steps interpolated.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls

from bodyfit.body.fit import TrackedPoses, blocks
from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose, bone_orientations, carry, joint_levers, pose_points
from bodyfit.capture.fit import Status
from bodyfit.collision.contacts import no_contacts, touches_between_people
from bodyfit.collision.proxy import Proxy
from bodyfit.fitting.loss import Frame, Loss, gauss_newton
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import compiled
from bodyfit.fitting.steps import site_jacobian, stepped, unknown_count
from bodyfit.fitting.terms.collision import firmness, pressed
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.geometry.tracks import between_frames

KEY_RATE = 40.0
MOST_ROUNDS = 6
WITHIN_REACH = 0.5
"""Metres between two people's joints, beyond which their skins can't meet."""
SETTLED = 0.003
"""Metres by which a contact may be deeper than the last step foresaw. No more than the clearance."""
MOST_STRAIN = 400.0
"""Of the loss: what seven markers cost that are 30 mm off. Beyond it the term fades."""
HOLD = 300.0
"""Keeps what no data show from swinging far."""


class SoloFit(NamedTuple):
    problem: Problem
    track: TrackedPoses
    weights: Float[np.ndarray, " T"]
    """The collision term's, in each frame."""

    def poses(self, rows: np.ndarray) -> Pose:
        world = to_world(from_axis_angle(self.track.poses[rows, : self.problem.joint_count]))
        return Pose(world.astype(np.float32), self.track.pelvis[rows])


def parted(people: Sequence[SoloFit]) -> list[TrackedPoses]:
    """They share a timeline. Frames in which nobody touches are returned as they were."""
    # Fingers that no data show are free to give way, rather than push the hand off its markers.
    people = [one._replace(problem=replace(one.problem, fingers=one.problem.body.name != "smpl")) for one in people]
    count = len(people[0].problem.take)
    fps = people[0].problem.take.fps
    keys = np.union1d(np.arange(0, count, max(1, round(fps / KEY_RATE))), [count - 1])
    steps = [np.zeros((len(keys), unknown_count(person.problem.joint_count)), np.float32) for person in people]
    for block in blocks(len(keys)):
        near = _within_reach(people, keys[block])
        for key in np.flatnonzero(near.any((1, 2))):
            earlier = np.concatenate([own[block.start + key - 1] for own in steps])
            for own, step in zip(steps, _steps(people, keys[block][[key]], near[key], earlier), strict=True):
                own[block.start + key] = step
    return [_moved(person, keys, own) for person, own in zip(people, steps, strict=True)]


def _within_reach(people: Sequence[SoloFit], rows: np.ndarray) -> Bool[np.ndarray, "N P P"]:
    joints = []
    near = np.zeros((len(rows), len(people), len(people)), bool)
    for problem, track, weights in people:
        levers = problem.solvable(joint_levers(problem.body, problem.bound.betas))[:BODY_JOINT_COUNT]
        there = (weights[rows] > 0) & (track.status[rows] & Status.NO_DATA.value == 0)
        poses = SoloFit(problem, track, weights).poses(rows)
        joints.append(np.where(there[:, None, None], pose_points(problem.body, levers, poses), np.nan))
    for a, b in permutations(range(len(people)), 2):
        near[:, a, b] = (np.linalg.norm(joints[a][:, :, None] - joints[b][:, None], axis=-1) < WITHIN_REACH).any((1, 2))
    return near


def _steps(
    people: Sequence[SoloFit], row: np.ndarray, near: Bool[np.ndarray, "P P"], step: np.ndarray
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
    softness = np.zeros(0)
    for _ in range(MOST_ROUNDS):
        poses = [
            stepped(pose, cast(jax.Array, as_float32(own)))
            for pose, own in zip(alone, np.split(step, edges[1:-1]), strict=True)
        ]
        deepest = -np.inf
        for a, b in np.argwhere(near).tolist():
            shapes = ((losses[one].collision.proxy, losses[one].twist_axes, poses[one]) for one in (a, b))
            active, depth, *rows = map(np.asarray, _pressing(*(part for shape in shapes for part in shape)))
            new = np.zeros((active.sum(), edges[-1]))
            new[:, edges[a] : edges[a + 1]], new[:, edges[b] : edges[b + 1]] = (own[active] for own in rows)
            weight = min(people[a].weights[row[0]], people[b].weights[row[0]])
            jacobian = np.vstack([jacobian, new])
            depths = np.r_[depths, depth[active] + new @ step]
            softness = np.r_[softness, 1 / (2 * weight * firmness(depth[active].clip(0)))]
            deepest = depth[active].max(initial=deepest)
        if deepest < SETTLED and (factors or (deepest < 0 and not step.any())):
            break
        if not len(depths):
            step = 0 * step
            continue
        factors = factors or [
            cho_factor(_curvature_of(person, row, pose)) for person, pose in zip(people, alone, strict=True)
        ]
        by_person = zip(factors, np.split(jacobian.T, edges[1:-1]), strict=True)
        yielding = np.vstack([cho_solve(factor, own) for factor, own in by_person])
        root = cholesky(jacobian @ yielding + np.diag(softness))
        forces = nnls(root, solve_triangular(root, depths, trans="T"), maxiter=30 * len(depths))[0]
        step = yielding @ forces
        strain = step @ jacobian.T @ forces / 2 / MOST_STRAIN
        if strain > 3:
            break
    # Two recordings may have been merged into one file. Where the data insist that people overlap, they are right.
    return np.split(step * np.clip(1.5 - strain / 2, 0, 1), edges[1:-1])


def _curvature_of(person: SoloFit, row: np.ndarray, pose: Pose) -> Float[np.ndarray, "n n"]:
    frame = jax.tree.map(lambda array: array[0], person.problem.frames(row))
    frame.temporal.weights[:] = HOLD
    return np.array(_curvature(person.problem.loss, frame, pose), float)


@compiled
def _curvature(loss: Loss, frame: Frame, pose: Pose) -> Float[jax.Array, "n n"]:
    return gauss_newton(loss, frame, no_contacts(loss.collision.proxy, 1), pose)


@compiled
def _pressing(
    proxy: Proxy, axes: jax.Array, pose: Pose, other: Proxy, other_axes: jax.Array, other_pose: Pose
) -> tuple[jax.Array, ...]:
    """For each slot: whether it is used, how deep its vertex is, and how each person's step takes it out."""
    bones = bone_orientations(pose.world, axes)
    other_bones = bone_orientations(other_pose.world, other_axes)
    apart = other_pose.pelvis - pose.pelvis
    found = touches_between_people(proxy, bones, other, other_bones, apart)
    spokes = carry(found.levers, bones) - carry(found.partner_levers, other_bones) - apart
    own, theirs = (
        jnp.einsum("si,isn->sn", found.normals, site_jacobian(*each, follows_pelvis=True))
        for each in ((found.levers, bones, axes), (found.partner_levers, other_bones, other_axes))
    )
    return found.active, pressed(spokes, found.normals, found.give), own, -theirs


def _moved(person: SoloFit, keys: np.ndarray, steps: Float[np.ndarray, "N n"]) -> TrackedPoses:
    track = person.track
    places = np.interp(np.arange(len(person.weights)), keys, np.arange(len(keys)))
    touched = np.flatnonzero(np.interp(places, np.arange(len(keys)), steps.any(1)))
    track = track._replace(poses=track.poses.copy(), pelvis=track.pelvis.copy())
    for rows in (touched[block] for block in blocks(len(touched))):
        poses = person.poses(rows)
        own = between_frames(steps[:, None], places[rows])[:, 0]
        moved = Pose(*map(np.stack, zip(*(stepped(poses.at(n), step) for n, step in enumerate(own)), strict=True)))
        track.poses[rows], track.pelvis[rows], _, _ = TrackedPoses.of(person.problem.with_fingers(moved), *track[2:])
    return track

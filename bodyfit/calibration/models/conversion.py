"""A fit carried to another model, by fitting that model to the corresponding points of its mesh.

The shape is found once, in the T-pose. Each frame then takes two Gauss-Newton steps from the same pose. A point is
x = Σ G_b c_b + pelvis, so the normal equations need only the Gram matrix of the levers c, turned by the G, however many
points there are.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve

from bodyfit.body.correctives import corrections
from bodyfit.body.fit import Fit
from bodyfit.body.model import Body, default_body
from bodyfit.body.sites import Anchors, anchor_levers, spread_vertices
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, PARENTS, bone_joints
from bodyfit.body.skinning import Pose, bone_orientations, pose_points, t_pose
from bodyfit.calibration.priors import adult_prior
from bodyfit.calibration.scan.figure import Figure
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import from_small_vector

SHAPE_NOISE = 0.004
SHAPE_ROUNDS = 4
MOST_BETAS = 96
STEPS = 2
AT_ONCE = 64
STEADYING = 1e-4
"""Square metres of lever that hold each bone toward its parent's turn, for those with little skin of their own."""


def counterparts(body: Body, fingers: bool) -> Anchors:
    """Points all over the skin, closer together on the fingers, that correspond between any two models."""
    ours = default_body()
    fine = spread_vertices(ours, 0.014)
    chosen = np.union1d(spread_vertices(ours, 0.055), fine[ours.point_joints[fine] >= BODY_JOINT_COUNT])
    chosen = chosen if fingers else chosen[ours.point_joints[chosen] < BODY_JOINT_COUNT]
    if not body.source:
        return Anchors(chosen[:, None], np.ones((len(chosen), 1), np.float32))
    return Anchors(body.counterpart_corners[chosen], body.counterpart_shares[chosen])


def converted(fit: Fit, body: Body, beta_count: int = MOST_BETAS) -> tuple[Fit, float, float]:
    """Also the mean distance left between corresponding points, and how much of it is left in the T-pose."""
    fingers = "smpl" not in (body.name, fit.body.name)
    upright = t_pose().at(np.newaxis)
    source = counterparts(fit.body, fingers)
    target = counterparts(body, fingers)
    source_levers = anchor_levers(fit.body, fit.betas, source)

    def wanted(pose: Pose) -> Float[np.ndarray, "T N 3"]:
        return pose_points(fit.body, source_levers, pose) + corrections(fit.body, pose, source)

    figure = Figure(body, np.zeros(min(beta_count, len(body.shape_directions))), t_pose())
    for _ in range(SHAPE_ROUNDS):
        cost = figure.pulled_to(target, wanted(upright)[0], SHAPE_NOISE).plus(figure.held_near(t_pose().world))
        figure = figure.improved(cost.plus(adult_prior(figure.betas, figure.size)))
    at_rest = np.linalg.norm(target.blend(figure.points) - wanted(upright)[0], axis=1).mean()

    solver = _Solver(figure, target)
    parts = []
    misses = 0.0
    for first in range(0, len(fit), AT_ONCE):
        pose = fit.pose(slice(first, first + AT_ONCE))
        pelvis = pose.pelvis + pose.world[:, 0] @ figure.pose.pelvis
        pose, apart = solver.solved(Pose(pose.world @ figure.pose.world, pelvis), wanted(pose))
        parts.append(pose)
        misses += apart.sum()
    pose = Pose(*map(np.concatenate, zip(*parts, strict=True)))
    result = replace(fit, model=body.identity, betas=as_float32(figure.betas)).with_pose(pose)
    if body.name == "smpl":
        result = replace(result, observed=fit.observed & (np.arange(JOINT_COUNT) < BODY_JOINT_COUNT))
    return result, misses / len(fit), float(at_rest)


class _Solver:
    def __init__(self, figure: Figure, anchors: Anchors) -> None:
        self.body = figure.body
        self.anchors = anchors
        self.levers = anchor_levers(figure.body, figure.betas, anchors)
        self.merging = np.eye(JOINT_COUNT, dtype=np.float32)[bone_joints()]
        merged = np.einsum("nbi,bj->nji", self.levers, self.merging).reshape(len(self.levers), -1)
        # Without their mean the levers leave the pelvis's position to be solved by itself.
        merged -= merged.mean(0)
        self.gram = (merged.T @ merged).reshape(JOINT_COUNT, 3, JOINT_COUNT, 3)
        differences = np.eye(JOINT_COUNT)[1:] - np.eye(JOINT_COUNT)[PARENTS[1:]]
        self.steadying = STEADYING * np.kron(differences.T @ differences, np.eye(3))

    def solved(self, pose: Pose, wanted: Float[np.ndarray, "T N 3"]) -> tuple[Pose, Float[np.ndarray, " T"]]:
        for step in range(STEPS + 1):
            if step < STEPS:
                bulging = corrections(self.body, pose, self.anchors)
            misses = wanted - bulging - pose_points(self.body, self.levers, pose)
            pose = pose._replace(pelvis=pose.pelvis + misses.mean(1))
            misses = misses - misses.mean(1, keepdims=True)
            if step == STEPS:
                break
            moments = (self.levers.reshape(len(self.levers), -1).T @ as_float32(misses)).reshape(len(misses), -1, 3, 3)
            turned = bone_orientations(pose.world, self.body.twist_axes) @ moments
            torques = self.merging.T @ (turned - turned.mT)[..., [1, 2, 0], [2, 0, 1]]
            # Anew for each step: a bone is so easily twisted that a stale matrix makes the steps diverge.
            factors = [
                cho_factor(matrix, check_finite=False) for matrix in self._normal_matrices(as_float32(pose.world))
            ]
            turns = [
                cho_solve(own, torque.ravel(), check_finite=False) for own, torque in zip(factors, torques, strict=True)
            ]
            pose = pose._replace(world=from_small_vector(np.reshape(turns, torques.shape)) @ pose.world)
        return pose, np.linalg.norm(misses, axis=-1).mean(1)

    def _normal_matrices(self, world: Float[np.ndarray, "T J 3 3"]) -> Float[np.ndarray, "T 3J 3J"]:
        """Block (a, b) is tr(S) I − Sᵀ, with S = G_a Σ c_a c_bᵀ G_bᵀ."""
        count = len(world)
        size = 3 * JOINT_COUNT
        half = (world @ self.gram.reshape(JOINT_COUNT, 3, size)).reshape(count, size, size)
        turned = (world @ half.mT.reshape(count, JOINT_COUNT, 3, size)).reshape(count, JOINT_COUNT, 3, JOINT_COUNT, 3)
        matrices = -turned.swapaxes(2, 4)
        traces = np.einsum("taibi->tab", turned)
        for axis in range(3):
            matrices[:, :, axis, :, axis] += traces
        return matrices.reshape(count, size, size) + self.steadying

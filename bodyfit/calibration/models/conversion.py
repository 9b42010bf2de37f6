"""A fit carried to another model, by fitting that model to the corresponding points of its mesh.

The shape is found once, in the T-pose. Each frame then takes two Gauss-Newton steps from the same pose. A point is
x = Σ G_b c_b + pelvis, which is linear in its levers c. So with the decomposition U S Vᵀ of all the levers, the rows of
S Vᵀ are the levers of a few virtual points that give the very same least squares, for any number of real ones.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from bodyfit.body.correctives import corrections
from bodyfit.body.derivatives import sites_last
from bodyfit.body.fit import Fit
from bodyfit.body.model import Body, default_body
from bodyfit.body.sites import Anchors, anchor_levers, spread_vertices
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT
from bodyfit.body.skinning import Pose, pose_points, t_pose
from bodyfit.calibration.scan.figure import Figure
from bodyfit.calibration.shape_prior import standard_prior
from bodyfit.geometry.arrays import as_float32

SHAPE_NOISE = 0.004
SHAPE_ROUNDS = 4
MOST_BETAS = 96
STEPS = 2
AT_ONCE = 64


def counterparts(body: Body, fingers: bool) -> Anchors:
    """Points all over the skin, closer together on the fingers, that correspond between any two models."""
    ours = default_body()
    fine = spread_vertices(ours, 0.014)
    chosen = np.union1d(spread_vertices(ours, 0.055), fine[ours.point_joints[fine] >= BODY_JOINT_COUNT])
    chosen = chosen if fingers else chosen[ours.point_joints[chosen] < BODY_JOINT_COUNT]
    if not body.source:
        return Anchors(chosen[:, None], np.ones((len(chosen), 1), np.float32))
    return Anchors(body.counterpart_corners[chosen], body.counterpart_shares[chosen])


def convert_fit(fit: Fit, body: Body, beta_count: int = MOST_BETAS) -> tuple[Fit, float, float]:
    """Carry a fit to another model.

    Returns:
        The new fit; the mean distance left between corresponding points, in metres; and the same in the T-pose.
    """
    fingers = "smpl" not in (body.name, fit.body.name)
    upright = t_pose().at(np.newaxis)
    source = counterparts(fit.body, fingers)
    target = counterparts(body, fingers)
    source_levers = anchor_levers(fit.body, fit.betas, source)

    def targets_in(pose: Pose) -> Float[np.ndarray, "T N 3"]:
        return pose_points(fit.body, source_levers, pose) + corrections(fit.body, pose, source)

    figure = Figure(body, np.zeros(min(beta_count, len(body.shape_directions))), t_pose())
    for _ in range(SHAPE_ROUNDS):
        cost = figure.point_to_point_cost(target, targets_in(upright)[0], SHAPE_NOISE).plus(
            figure.pose_prior_cost(t_pose().world)
        )
        figure = figure.improved(cost.plus(standard_prior(figure.betas, figure.size)))
    at_rest = np.linalg.norm(target.blend(figure.points) - targets_in(upright)[0], axis=1).mean()

    solver = _PoseSolver(figure, target)
    parts = []
    misses = 0.0
    for first in range(0, len(fit), AT_ONCE):
        pose = fit.pose(slice(first, first + AT_ONCE))
        pelvis = pose.pelvis + pose.world[:, 0] @ figure.pose.pelvis
        pose, apart = solver.solve(Pose(pose.world @ figure.pose.world, pelvis), targets_in(pose))
        parts.append(pose)
        misses += apart.sum()
    pose = Pose(*map(np.concatenate, zip(*parts, strict=True)))
    result = fit.with_shape(body, figure.betas).with_pose(pose)
    if body.name == "smpl":
        result = replace(result, observed=fit.observed & (np.arange(JOINT_COUNT) < BODY_JOINT_COUNT))
    return result, misses / len(fit), float(at_rest)


class _PoseSolver:
    """Finds the poses in which a figure's anchors are nearest to some targets."""

    def __init__(self, figure: Figure, anchors: Anchors) -> None:
        self.body = figure.body
        self.anchors = anchors
        self.levers = anchor_levers(figure.body, figure.betas, anchors)
        # Without their mean the levers leave the pelvis's position to be solved by itself.
        centred = (self.levers - self.levers.mean(0)).reshape(len(self.levers), -1)
        left, singular, right = np.linalg.svd(centred, full_matrices=False)
        rank = np.count_nonzero(singular > 1e-6 * singular[0])
        self.basis = left[:, :rank]
        virtual = singular[:rank, None] * right[:rank]
        self.virtual_levers = np.ascontiguousarray(sites_last(virtual.reshape(len(virtual), -1, 3)))

    def solve(self, poses: Pose, targets: Float[np.ndarray, "T N 3"]) -> tuple[Pose, Float[np.ndarray, " T"]]:
        """From these starts. Also returns each frame's mean distance from the targets, in metres."""
        from bodyfit.calibration.models.pose_steps import step_poses  # Imports JAX, which most exports never need.

        for _ in range(STEPS):
            plain_targets = targets - corrections(self.body, poses, self.anchors)
            misses = plain_targets - pose_points(self.body, self.levers, poses)
            virtual_misses = self.basis.T @ as_float32(misses - misses.mean(1, keepdims=True))
            poses = step_poses(self.virtual_levers, self.body.twist_axes, poses, virtual_misses, AT_ONCE)
        misses = plain_targets - pose_points(self.body, self.levers, poses)
        shifts = misses.mean(1)
        distances = np.linalg.norm(misses - shifts[:, None], axis=-1).mean(1)
        return poses._replace(pelvis=poses.pelvis + shifts), distances

"""One shape in one pose, fitted to many points of the skin at once.

The tracker's solver holds the shape fixed and is compiled for a few dozen sites. Here thousands of points change their
partners at every step, so this is Gauss-Newton in NumPy. The unknowns are the betas, and then the pose's as in
`body.derivatives`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.derivatives import pose_jacobian_rows, shape_jacobian, sites_last, unknown_count
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, joint_weights, vertex_normals
from bodyfit.body.skeleton import JOINT_COUNT, JOINT_NAMES, to_local, to_world
from bodyfit.body.skinning import Pose, bone_orientations, levers_of
from bodyfit.calibration.quadratic import DAMPING, Quadratic, least_squares
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle

_SPREADS = {
    "pelvis": (30, 30, 30),
    "hip": (0.2, 0.2, 0.2),
    "knee": (0.2, 0.08, 0.03),
    "ankle": (0.2, 0.2, 0.15),
    "foot": (0.05, 0.02, 0.02),
    "neck": (0.08, 0.1, 0.08),
    "head": (0.15, 0.2, 0.1),
    "collar": (0.04, 0.08, 0.1),
    "shoulder": (0.4, 0.4, 0.5),
    "elbow": (0.7, 0.4, 0.15),
    "wrist": (0.08, 0.2, 0.3),
    "thumb1": (0.25, 0.25, 0.25),
}
SPREADS = np.array(
    [_SPREADS.get(name.split("_")[-1], (0.04,) * 3 if "spine" in name else (0.06, 0.12, 0.3)) for name in JOINT_NAMES]
)
"""Standard deviations, in radians, of each joint's rotation about its own axes in someone who stands for a scan."""
LONGEST_ROTATION = 0.4
"""Radians at any joint in one step."""


@dataclass(frozen=True)
class Figure:
    """A shaped and posed body. Its costs are quadratics in a step, to be summed and given to `improved`."""

    body: Body
    betas: Float[np.ndarray, " B"]
    pose: Pose

    @cached_property
    def points(self) -> Float[np.ndarray, "P 3"]:
        """The vertices and then the joints, in metres."""
        return np.ascontiguousarray(posed_points(self.body, self.betas[None], self.pose.at(np.newaxis))[0])

    @cached_property
    def normals(self) -> Float[np.ndarray, "P 3"]:
        return vertex_normals(self.points, self.body.faces)

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return len(self.betas) + unknown_count(JOINT_COUNT)

    def point_to_plane_cost(
        self, anchors: Anchors, targets: Float[np.ndarray, "N 3"], directions: Float[np.ndarray, "N 3"]
    ) -> Quadratic:
        """Σ (d · (x − target))² over the anchors' positions x. The length of a direction d is one over its noise."""
        by_shape, by_pose = self._jacobians(anchors)
        directions = as_float32(directions)
        along = [np.einsum("sc,scb->sb", directions, by_shape), np.einsum("sc,cns->sn", directions, by_pose)]
        misses = ((anchors.blend(self.points) - targets) * directions).sum(1)
        return least_squares(np.hstack(along, dtype=float), misses, self.size)

    def point_to_point_cost(self, anchors: Anchors, targets: Float[np.ndarray, "N 3"], noise: float) -> Quadratic:
        """Σ ‖x − target‖² / noise², in metres."""
        by_shape, by_pose = self._jacobians(anchors)
        jacobian = np.concatenate([by_shape, by_pose.transpose(2, 0, 1)], axis=-1, dtype=float)
        misses = anchors.blend(self.points) - targets
        return least_squares(jacobian.reshape(misses.size, -1) / noise, misses.ravel() / noise, self.size)

    def pose_prior_cost(self, local: Float[np.ndarray, "J 3 3"]) -> Quadratic:
        """Holds each joint near these local rotations, to within `SPREADS`."""
        away = to_axis_angle(local.mT @ to_local(self.pose.world)) / SPREADS
        away[0] = 0
        with_pelvis = ((0, 1), (0, 0))
        jacobian = np.diag(np.pad(1 / SPREADS, with_pelvis).T.ravel())
        jacobian = np.pad(jacobian, ((0, 0), (len(self.betas), 0)))
        return least_squares(jacobian, np.pad(away, with_pelvis).T.ravel(), self.size)

    def improved(self, cost: Quadratic) -> "Figure":
        """After the damped Gauss-Newton step on this cost."""
        return self.stepped(cost._replace(curvature=cost.curvature + DAMPING * np.eye(self.size)).best_step())

    def stepped(self, step: Float[np.ndarray, " U"]) -> "Figure":
        """After this step, which is shortened in place if it would turn a joint by over `LONGEST_ROTATION`."""
        by_joint = step[len(self.betas) :].reshape(3, -1).T
        step /= max(1, np.abs(self.pose.world @ by_joint[:-1, :, None]).max() / LONGEST_ROTATION)
        world = to_world(to_local(self.pose.world) @ from_axis_angle(by_joint[:-1]))
        pose = Pose(world, self.pose.pelvis + by_joint[-1])
        return replace(self, betas=self.betas + step[: len(self.betas)], pose=pose)

    def _jacobians(self, anchors: Anchors) -> tuple[Float[np.ndarray, "N 3 B"], Float[np.ndarray, "3 n N"]]:
        """By the shape and by the pose. The mesh is taken as bound in this very pose, with no twist helpers."""
        body = self.body
        weights = anchors.blend(body.skin_weights)
        first_corners = at_points(anchors.corners[:, 0])
        by_shape = shape_jacobian(body, len(self.betas), first_corners, weights, self.pose.at(np.newaxis))[0]
        bones = as_float32(bone_orientations(self.pose.world, body.twist_axes))
        on_joints = np.pad(joint_weights(weights), ((0, 0), (0, len(bones) - JOINT_COUNT)))
        rebound = replace(body, bind_turns=bones.mT)
        levers = levers_of(rebound, self.points[-JOINT_COUNT:], anchors.blend(self.points), on_joints)
        levers = np.ascontiguousarray(sites_last(levers))
        return by_shape, np.stack(pose_jacobian_rows(levers, bones, as_float32(body.twist_axes)))


def at_points(indices: Int[np.ndarray, " N"]) -> Anchors:
    """Anchors that are single vertices or joints."""
    return Anchors(indices[:, None], np.ones((len(indices), 1), np.float32))


def rest_pose(body: Body) -> Pose:
    """The pose in which the mesh is stored."""
    return Pose(body.bind_turns[:JOINT_COUNT].mT.astype(float), np.zeros(3))

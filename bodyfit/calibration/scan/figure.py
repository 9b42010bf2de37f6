"""One shape in one pose, fitted to many points of the skin at once.

The tracker's solver holds the shape fixed and is compiled for a few dozen sites. Here thousands of points change their
partners at every step, so this is Gauss-Newton in NumPy. The unknowns are the betas, a turn of each joint in the world,
and a shift.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from bodyfit.body.meshes import bone_transforms, posed_points
from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, joint_weights, vertex_normals
from bodyfit.body.skeleton import JOINT_COUNT, JOINT_NAMES, SUBTREE, to_local, to_world
from bodyfit.body.skinning import Pose
from bodyfit.calibration.quadratic import Quadratic, least_squares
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
"""Radians by which each joint of someone standing for a scan turns about its own axes."""
LONGEST_TURN = 0.4


@dataclass(frozen=True)
class Figure:
    body: Body
    betas: Float[np.ndarray, " B"]
    pose: Pose

    @cached_property
    def points(self) -> Float[np.ndarray, "P 3"]:
        return np.ascontiguousarray(posed_points(self.body, self.betas[None], self.pose.at(np.newaxis))[0])

    @cached_property
    def normals(self) -> Float[np.ndarray, "P 3"]:
        return vertex_normals(self.points, self.body.faces)

    @property
    def size(self) -> int:
        return len(self.betas) + 3 * JOINT_COUNT + 3

    def pulled(
        self, anchors: Anchors, targets: Float[np.ndarray, "N 3"], directions: Float[np.ndarray, "N 3"]
    ) -> Quadratic:
        """The sum of the squared misses along `directions`, whose lengths are the weights."""
        body, shapes, directions = self.body, self.body.shape_directions[: len(self.betas)], as_float32(directions)
        weights = anchors.blend(body.skin_weights)
        at = anchors.blend(self.points)
        turns, by_shape = bone_transforms(body, shapes[:, -JOINT_COUNT:], self.pose)
        unturned = np.einsum("nij,ni->nj", np.tensordot(weights, as_float32(turns), 1), directions)
        shape_columns = np.einsum("bnj,nj->nb", shapes[:, anchors.corners[:, 0]], unturned)
        spread = (weights[:, :, None] * directions[:, None]).reshape(len(weights), -1)
        shape_columns += spread @ as_float32(by_shape).reshape(len(shapes), -1).T
        beyond = joint_weights(weights) @ as_float32(SUBTREE.T)
        arms = (at[:, None] - self.points[-JOINT_COUNT:]) * beyond[..., None]
        turn_columns = np.cross(arms, directions[:, None]).reshape(len(at), -1)
        jacobian = np.hstack([shape_columns, turn_columns, directions]).astype(float)
        return least_squares(jacobian, ((at - targets) * directions).sum(1), self.size)

    def pulled_to(self, anchors: Anchors, targets: Float[np.ndarray, "N 3"], noise: float) -> Quadratic:
        """In all three directions."""
        tripled = Anchors(*(part.repeat(3, axis=0) for part in anchors))
        return self.pulled(tripled, targets.repeat(3, axis=0), np.tile(np.eye(3), (len(targets), 1)) / noise)

    def held_near(self, local: Float[np.ndarray, "J 3 3"]) -> Quadratic:
        jacobian = np.zeros((JOINT_COUNT, 3, JOINT_COUNT, 3))
        joints = np.arange(JOINT_COUNT)
        jacobian[joints, :, joints] = self.pose.world.mT / SPREADS[..., None]
        away = to_axis_angle(local.mT @ to_local(self.pose.world)) / SPREADS
        away[0] = 0
        jacobian = np.pad(jacobian.reshape(away.size, -1), ((0, 0), (len(self.betas), 0)))
        return least_squares(jacobian, away.ravel(), self.size)

    def improved(self, cost: Quadratic) -> "Figure":
        step = cost._replace(curvature=cost.curvature + 1e-3 * np.eye(self.size)).best_step()
        step /= max(1, np.abs(step[len(self.betas) : -3]).max() / LONGEST_TURN)
        turns = (self.pose.world.mT @ step[len(self.betas) : -3].reshape(-1, 3, 1))[..., 0]
        pose = Pose(to_world(to_local(self.pose.world) @ from_axis_angle(turns)), self.pose.pelvis + step[-3:])
        return replace(self, betas=self.betas + step[: len(self.betas)], pose=pose)


def at_points(indices: np.ndarray) -> Anchors:
    return Anchors(indices[:, None], np.ones((len(indices), 1), np.float32))


def rest_pose(body: Body) -> Pose:
    """That in which the mesh is stored."""
    return Pose(body.bind_turns[:JOINT_COUNT].mT.astype(float), np.zeros(3))

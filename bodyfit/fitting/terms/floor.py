"""Floor: keeps the skin out of the floor, and a foot that stands on it down and in its place."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.derivatives import pose_jacobian_rows, sites_last
from bodyfit.body.skeleton import TWIST_HOSTS
from bodyfit.body.skinning import Pose
from bodyfit.fitting.skeleton import Skeleton
from bodyfit.fitting.status import observed_joints
from bodyfit.fitting.term import Curvature, Observation, Term
from bodyfit.floor.digits import with_toes_bent
from bodyfit.floor.limits import Limits, floor_limits, no_limits
from bodyfit.floor.plane import Floor
from bodyfit.floor.skin import Skin, outline, skin_of
from bodyfit.geometry.arrays import Array, dot
from bodyfit.geometry.branching import run_if

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem

PADDING = 3072
"""The outline's vertices are rounded up to a multiple of this, so that all bodies share a compiled program."""
NEARLY_BINDING = 0.001
"""Metres. A limit this near counts in the curvature, or a step that costs next to nothing would go far through it."""


class FloorTerm(Term):
    """r = by how much a vertex x is outside its limits along a direction u: u·x − clip(u·x, low, high).

    The limits are chosen once a first pass has shown what is near the floor (`floor.limits`). Until then, and in
    frames that keep them anyway, it costs no time.
    """

    name = "floor"
    reads = ("bones", "pelvis")
    floor = Floor()
    """The take's. Tracking supplies it."""
    vertex_levers: Float[Array, "S bones 3"]

    def prepare(self, problem: "Problem") -> Self:
        groups = outline(problem.body)
        count = len(groups.vertices)
        levers = np.zeros((count + -count % PADDING, problem.joint_count + len(TWIST_HOSTS), 3), np.float32)
        if self.floor.exists:
            levers[:count] = problem.solvable(skin_of(problem.body, problem.bound.betas).levers)
        return self.changed(vertex_levers=levers, floor=self.floor._replace(up_axis=None))

    def observe(self, problem: "Problem", frames: Int[np.ndarray, " T"]) -> Observation:
        return Observation(*no_limits(len(frames)))

    def improve(self, problem: "Problem", poses: Pose) -> Pose:
        return with_toes_bent(self._skin(problem), poses, self.floor) if self.floor.exists else poses

    def revise(self, problem: "Problem", poses: Pose) -> Observation | None:
        if not self.floor.exists:
            return None
        observed = observed_joints(problem)
        return Observation(*floor_limits(self._skin(problem), poses, observed, self.floor, problem.take.fps))

    def is_active(self, observation: Observation) -> Bool[jax.Array, ""]:
        return observation.precision.any()

    def residuals(self, skeleton: Skeleton, data: Limits) -> Float[jax.Array, " L"]:
        along = self._along(skeleton, data)
        return along - jnp.clip(along, data.lows, data.highs)

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        limits = observation.values

        def matrix() -> Float[jax.Array, "n n"]:
            rows = jnp.stack(pose_jacobian_rows(self._levers(limits), skeleton.bones, twist_axes))
            jacobian = (rows * limits.directions.T[:, None]).sum(0)
            along = self._along(skeleton, limits)
            binds = (along < limits.lows + NEARLY_BINDING) | (along > limits.highs - NEARLY_BINDING)
            return (jacobian * self.weight * observation.precision * binds) @ jacobian.T

        return Curvature(run_if(self.is_active(observation), matrix))

    def _skin(self, problem: "Problem") -> Skin:
        return Skin(problem.body, outline(problem.body), self.vertex_levers)

    def _along(self, skeleton: Skeleton, limits: Limits) -> Float[jax.Array, " L"]:
        return dot(skeleton.positions(self._levers(limits)), limits.directions)

    def _levers(self, limits: Limits) -> Float[jax.Array, "bones 3 L"]:
        return sites_last(self.vertex_levers[limits.rows])

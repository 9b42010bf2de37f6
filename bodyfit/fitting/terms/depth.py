"""Depth: how far each of some points on the skin is from the plane in which the depth cameras see the skin there."""

from typing import TYPE_CHECKING, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from bodyfit.fitting.depth_matching import no_planes
from bodyfit.fitting.robust import Cauchy
from bodyfit.fitting.term import DataTerm, Observation
from bodyfit.geometry.arrays import dot

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem


class DepthTerm(DataTerm):
    """r = n · x − h for each point x, with its plane's normal n and height h from `fitting.depth_matching`."""

    name = "depth"
    robust_loss = Cauchy(2.5)

    def prepare(self, problem: "Problem") -> Self | None:
        return self if problem.patches else None

    def levers(self, problem: "Problem") -> Float[np.ndarray, "D bones 3"]:
        assert problem.patches is not None
        return problem.solvable(problem.patches.levers)

    def observe(self, problem: "Problem", frames: Int[np.ndarray, " T"]) -> Observation:
        assert problem.patches is not None
        planes = problem.planes.at(frames) if problem.planes else no_planes(len(frames), problem.patches)
        return Observation((planes.normals, planes.heights), planes.precision)

    def residuals(self, positions: Float[jax.Array, "D 3"], data: tuple[jax.Array, jax.Array]) -> jax.Array:  # type: ignore[override]
        normals, heights = data
        return (dot(positions, normals) - heights)[:, None]

    def stiffness(self, positions: Float[jax.Array, "D 3"], observation: Observation) -> Float[jax.Array, "D 3 3"]:
        weights = self.weights_of(self.residuals(positions, observation.values), observation)
        normals, _ = observation.values
        return weights[:, None, None] * normals[:, :, None] * normals[:, None, :]

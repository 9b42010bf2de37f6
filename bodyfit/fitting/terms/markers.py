"""Markers: the distance from each marker's site to its recorded centre. Equation 1 of the paper."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from bodyfit.fitting.robust import Cauchy, RobustLoss, Squared
from bodyfit.fitting.term import DataTerm, Observation

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem

NOISE = 0.004
"""Metres along each axis. Mostly the skin's movement over the bone, not the cameras' error."""
PADDING = 64
"""Marker counts are rounded up to a multiple of this, so that similar sets share a compiled program."""


class MarkerTerm(DataTerm):
    """r = x − m for each marker, with its site x where the marker's centre is, and a precision of 1 / `NOISE`²."""

    name = "markers"
    robust_loss: RobustLoss = Cauchy(4.0)
    on_skin = False
    """Whether the markers' sites are moved down onto the skin."""

    def prepare(self, problem: "Problem") -> Self | None:
        return self if problem.marker_count else None

    def levers(self, problem: "Problem") -> Float[np.ndarray, "K bones 3"]:
        levers = problem.levers[: problem.marker_count]
        return np.pad(levers, ((0, padding(len(levers))), (0, 0), (0, 0)))

    def observe(self, problem: "Problem", frames: Int[np.ndarray, " T"]) -> Observation:
        markers = problem.take.markers.at(frames)
        count = problem.marker_count
        positions = np.zeros((len(frames), count + padding(count), 3), np.float32)
        precision = np.zeros(positions.shape[:2], np.float32)
        positions[:, :count] = np.where(np.isnan(markers.positions), 0, markers.positions)
        precision[:, :count] = markers.weights * self.precision(count) / problem.noise_ratios**2
        return Observation(positions, precision)

    def precision(self, marker_count: int) -> float:
        """Of a recorded marker, per m²."""
        return 1 / NOISE**2

    def residuals(self, positions: Float[jax.Array, "K 3"], data: Float[jax.Array, "K 3"]) -> jax.Array:  # type: ignore[override]
        return positions - data

    def stiffness(self, positions: Float[jax.Array, "K 3"], observation: Observation) -> Float[jax.Array, "K 3 3"]:
        weights = self.weights_of(self.residuals(positions, observation.values), observation)
        return weights[:, None, None] * jnp.eye(3)


class PaperMarkerTerm(MarkerTerm):
    """The mean squared distance, with the markers on the surface."""

    weight = 2e6  # Per m²: 53 markers with 5 mm of noise.
    robust_loss = Squared()
    on_skin = True

    def precision(self, marker_count: int) -> float:
        return 1 / marker_count


def padding(marker_count: int) -> int:
    return -marker_count % PADDING

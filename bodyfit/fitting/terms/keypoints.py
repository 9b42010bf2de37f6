"""Keypoints: the pixel distance from each projected site to its detection in each view. Equation 2 of the paper."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from bodyfit.fitting.noise import KeypointNoise
from bodyfit.fitting.robust import Cauchy, RobustLoss, Squared
from bodyfit.fitting.term import DataTerm, Observation
from bodyfit.geometry.projection import NEAREST_DEPTH, Cameras, project, to_camera

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem


class KeypointTerm(DataTerm):
    """r = π_c(x) − k for each camera c and keypoint, with a precision of (confidence / measured noise)²."""

    name = "keypoints"
    robust_loss: RobustLoss = Cauchy(3.0)
    cameras: Cameras

    def prepare(self, problem: "Problem") -> Self | None:
        views = problem.take.views
        return self.changed(cameras=views.cameras) if views else None

    def levers(self, problem: "Problem") -> Float[np.ndarray, "N bones 3"]:
        return problem.levers[problem.marker_count :]

    def observe(self, problem: "Problem", frames: Int[np.ndarray, " T"]) -> Observation:
        assert problem.take.views is not None
        assert problem.noise is not None
        views = problem.take.views.at(frames)
        return Observation(views.pixels, self.precision(views.confidence, problem.noise))

    def precision(self, confidence: Float[np.ndarray, "T C N"], noise: KeypointNoise) -> Float[np.ndarray, "T C N"]:
        """Per px²."""
        return (confidence / noise.pixels) ** 2

    def residuals(self, positions: Float[jax.Array, "N 3"], data: Float[jax.Array, "C N 2"]) -> jax.Array:  # type: ignore[override]
        return project(self.cameras, positions) - data

    def stiffness(self, positions: Float[jax.Array, "N 3"], observation: Observation) -> Float[jax.Array, "N 3 3"]:
        """That of a pinhole camera: the lens's distortion changes it little."""
        weights = self.weights_of(self.residuals(positions, observation.values), observation)
        local = to_camera(self.cameras, positions)
        depth = jnp.maximum(local[..., 2:], NEAREST_DEPTH)
        axes = self.cameras.rotation[:, None]
        across = axes[..., :2, :] - (local[..., :2] / depth)[..., None] * axes[..., 2:, :]
        rows = across * (jnp.sqrt(weights)[..., None] * self.cameras.focal[:, None] / depth)[..., None]
        return (rows[..., :, None] * rows[..., None, :]).sum((0, 2))


class PaperKeypointTerm(KeypointTerm):
    """The mean squared pixel distance."""

    weight = 10.0  # Per px²: 300 keypoints with 5.5 px of noise.
    robust_loss = Squared()

    def precision(self, confidence: Float[np.ndarray, "T C N"], noise: KeypointNoise) -> Float[np.ndarray, "T C N"]:
        return (confidence > 0) / confidence[0].size

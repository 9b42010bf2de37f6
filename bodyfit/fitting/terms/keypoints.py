"""Keypoints: the pixel distance from each projected site to its detection in each view. Equation 2 of the paper."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from bodyfit.fitting.terms.robust import cauchy, cauchy_slope
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.projection import NEAREST_DEPTH, Cameras, project, to_camera

OUTLIER = 3.0
"""The pull is greatest at this many times the noise."""


class KeypointTerm(NamedTuple):
    weight: Float[Array, ""]
    yielding: Float[Array, ""]
    cameras: Cameras


class KeypointData(NamedTuple):
    pixels: Float[Array, "... C N 2"]
    precision: Float[Array, "... C N"]
    """Per px². Zero for a missing keypoint."""


def loss(term: KeypointTerm, data: KeypointData, sites: Float[jax.Array, "N 3"]) -> Float[jax.Array, ""]:
    return term.weight * cauchy(_squared(term, data, sites), term.yielding).sum()


def stiffness(term: KeypointTerm, data: KeypointData, sites: Float[jax.Array, "N 3"]) -> Float[jax.Array, "N 3 3"]:
    """Half the Gauss-Newton second derivative by each site's position, leaving out the lens's distortion."""
    local = to_camera(term.cameras, sites)
    axes = term.cameras.rotation[:, None]
    depth = jnp.maximum(local[..., 2:], NEAREST_DEPTH)
    pull = term.weight * data.precision * cauchy_slope(_squared(term, data, sites), term.yielding)
    across = axes[..., :2, :] - (local[..., :2] / depth)[..., None] * axes[..., 2:, :]
    rows = across * (jnp.sqrt(pull)[..., None] * term.cameras.focal[:, None] / depth)[..., None]
    return (rows[..., :, None] * rows[..., None, :]).sum((0, 2))


def _squared(term: KeypointTerm, data: KeypointData, sites: jax.Array) -> Float[jax.Array, "C N"]:
    miss = project(term.cameras, sites) - data.pixels
    return data.precision * (miss[..., 0] ** 2 + miss[..., 1] ** 2)

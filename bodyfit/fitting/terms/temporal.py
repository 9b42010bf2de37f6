"""Temporal: the distance, in 6D rotations and metres, from the pose that the neighbouring frames lead one to expect.

In the paper's equation 5 that is the previous frame, which drags the fit behind the motion. By default it is first a
weak pull toward the extrapolated pose, and then a pull toward the mean of both sides (`fitting.smoothing`).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from bodyfit.geometry.arrays import Array, dot
from bodyfit.geometry.rotations import to_6d


class TemporalData(NamedTuple):
    rotations: Float[Array, "... J 6"]
    """Parent-relative; the pelvis's is its world orientation."""
    pelvis: Float[Array, "... 3"]
    weights: Float[Array, "... J+1"]
    """For each joint, and last for the pelvis's position."""


def loss(data: TemporalData, local: Float[jax.Array, "J 3 3"], pelvis: Float[jax.Array, " 3"]) -> Float[jax.Array, ""]:
    turned = (data.weights[:-1, None] * (to_6d(local) - data.rotations) ** 2).sum()
    return turned + data.weights[-1] * dot(pelvis - data.pelvis, pelvis - data.pelvis)


def curvature(data: TemporalData) -> Float[jax.Array, "J+1 3"]:
    """The diagonal of half the Gauss-Newton matrix. A turn about z moves both of the 6D form's columns."""
    return (data.weights[:, None] * jnp.array([1.0, 1.0, 2.0])).at[-1].set(data.weights[-1])

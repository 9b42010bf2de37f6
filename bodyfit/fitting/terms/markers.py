"""Markers: the distance from each marker's site to its recorded centre. Equation 1 of the paper."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from bodyfit.fitting.terms.robust import cauchy, cauchy_slope
from bodyfit.geometry.arrays import Array, dot

NOISE = 0.004
"""Metres along each axis. Mostly the skin's movement over the bone, not the cameras' error."""
OUTLIER = 4.0
"""The pull is greatest at this many times the noise."""


class MarkerTerm(NamedTuple):
    weight: Float[Array, ""]
    yielding: Float[Array, ""]


class MarkerData(NamedTuple):
    positions: Float[Array, "... K 3"]
    precision: Float[Array, "... K"]
    """Per m². Zero for a missing marker."""


def loss(term: MarkerTerm, data: MarkerData, sites: Float[jax.Array, "K 3"]) -> Float[jax.Array, ""]:
    return term.weight * cauchy(_squared(data, sites), term.yielding).sum()


def stiffness(term: MarkerTerm, data: MarkerData, sites: Float[jax.Array, "K 3"]) -> Float[jax.Array, "K 3 3"]:
    """Half the Gauss-Newton second derivative by each site's position."""
    pull = term.weight * data.precision * cauchy_slope(_squared(data, sites), term.yielding)
    return pull[:, None, None] * jnp.eye(3)


def _squared(data: MarkerData, sites: jax.Array) -> Float[jax.Array, " K"]:
    return data.precision * dot(sites - data.positions, sites - data.positions)

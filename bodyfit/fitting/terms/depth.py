"""Depth: how far each of some points on the skin is from the plane in which the depth cameras see the skin there."""

from typing import NamedTuple

import jax
from jaxtyping import Float

from bodyfit.fitting.terms.robust import cauchy, cauchy_slope
from bodyfit.geometry.arrays import Array, dot

YIELDING = 1 / 2.5**2
"""The pull is greatest at 2.5 times the noise."""


class DepthTerm(NamedTuple):
    weight: Float[Array, ""]


class DepthData(NamedTuple):
    """A plane for each point, from `fitting.depth_matching`."""

    normals: Float[Array, "... D 3"]
    heights: Float[Array, "... D"]
    """Of the plane above the origin, along its normal."""
    precision: Float[Array, "... D"]
    """Per m². Zero where no camera sees the point."""


def loss(term: DepthTerm, data: DepthData, sites: Float[jax.Array, "D 3"]) -> Float[jax.Array, ""]:
    return term.weight * cauchy(_squared(data, sites), YIELDING).sum()


def stiffness(term: DepthTerm, data: DepthData, sites: Float[jax.Array, "D 3"]) -> Float[jax.Array, "D 3 3"]:
    pull = term.weight * data.precision * cauchy_slope(_squared(data, sites), YIELDING)
    return pull[:, None, None] * data.normals[:, :, None] * data.normals[:, None, :]


def _squared(data: DepthData, sites: jax.Array) -> Float[jax.Array, " D"]:
    return data.precision * (dot(sites, data.normals) - data.heights) ** 2

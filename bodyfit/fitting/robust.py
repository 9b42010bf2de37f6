"""Robust losses: functions ρ(s) of a residual's squared length s, in units of its noise, with ρ(s) ≈ s near zero."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

type RobustLoss = Callable[[jax.Array], jax.Array]
"""Any elementwise function that JAX can differentiate."""


@dataclass(frozen=True)
class Squared:
    """ρ(s) = s: plain least squares."""

    def __call__(self, squared: jax.Array) -> jax.Array:
        return squared


@dataclass(frozen=True)
class Cauchy:
    """ρ(s) = c² log(1 + s / c²). A residual pulls hardest at a length of c, and ever less beyond.

    Args:
        scale: c, in units of the residual's noise.
    """

    scale: float

    def __call__(self, squared: jax.Array) -> jax.Array:
        return self.scale**2 * jnp.log1p(squared / self.scale**2)


def slope(robust_loss: RobustLoss, squared: jax.Array) -> jax.Array:
    """ρ′(s): the weight that a residual has in the Gauss-Newton matrix."""
    return jax.jvp(robust_loss, (squared,), (jnp.ones_like(squared),))[1]

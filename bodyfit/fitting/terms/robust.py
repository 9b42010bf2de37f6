"""Cauchy's loss, which lets outliers go."""

import jax
import jax.numpy as jnp


def cauchy(squared: jax.Array, yielding: jax.Array | float) -> jax.Array:
    """`squared` while it is well under 1 / `yielding`, and logarithmic beyond. With `yielding` 0, just `squared`."""
    safe = jnp.where(yielding > 0, yielding, 1)
    return jnp.where(yielding > 0, jnp.log1p(safe * squared) / safe, squared)


def cauchy_slope(squared: jax.Array, yielding: jax.Array | float) -> jax.Array:
    return 1 / (1 + yielding * squared)

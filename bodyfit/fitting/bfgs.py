"""BFGS that starts from a given Hessian instead of the identity.

With the seed factored as L Lᵀ, this is the textbook method in the coordinates z = Lᵀx, where the seed is the identity.
Near the optimum the first step is thus a Gauss-Newton step, and the updates supply the curvature that it lacks.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Bool, Float, Int

RELATIVE_TOLERANCE = 2e-4
"""Stop when the Newton decrement promises less than this share of the loss."""
ABSOLUTE_TOLERANCE = 1e-3
LONGEST_STEP = 0.6
"""In radians or metres, for any one unknown."""
SUFFICIENT_DECREASE = 1e-4


class Minimum(NamedTuple):
    x: Float[jax.Array, " n"]
    value: Float[jax.Array, ""]
    evaluations: Int[jax.Array, ""]
    converged: Bool[jax.Array, ""]


class _State(NamedTuple):
    best: Minimum
    gradient: Float[jax.Array, " n"]
    inverse: Float[jax.Array, "n n"]
    trial: Float[jax.Array, " n"]
    """The step to try next. It, the gradient and the inverse Hessian are in the seed's coordinates."""


def minimise(
    function: Callable[[jax.Array], jax.Array], seed: Float[jax.Array, "n n"], most_evaluations: int
) -> Minimum:
    """From x = 0. The line search backtracks within the one loop, so `function` is compiled only once."""
    factor = jax.lax.linalg.cholesky(seed, symmetrize_input=False)

    def iterate(state: _State) -> _State:
        best, first = state.best, state.best.evaluations == 0
        move = solve_triangular(factor, state.trial, lower=True, trans=1)
        shortened = jnp.minimum(1, LONGEST_STEP / (jnp.abs(move).max() + 1e-12))
        step, x = shortened * state.trial, best.x + shortened * move
        value, gradient = jax.value_and_grad(function)(x)
        gradient = solve_triangular(factor, gradient, lower=True)
        accepted = first | (value <= best.value + SUFFICIENT_DECREASE * step @ state.gradient)

        # A rejected step tells of the curvature along it too.
        change = jnp.nan_to_num(gradient - state.gradient)
        inverse = _updated(state.inverse, step, change)
        gradient = jnp.where(accepted, gradient, state.gradient)
        newton = -inverse @ gradient
        value = jnp.where(accepted, value, best.value)
        converged = -newton @ gradient / 2 < RELATIVE_TOLERANCE * value + ABSOLUTE_TOLERANCE
        backtrack = jnp.where(accepted, 1, jnp.minimum(1, 0.5 * jnp.sqrt((step @ step) / (newton @ newton + 1e-20))))
        best = Minimum(jnp.where(accepted, x, best.x), value, best.evaluations + 1, converged)
        return _State(best, gradient, inverse, backtrack * newton)

    zero = jnp.zeros(len(seed))
    start = _State(Minimum(zero, jnp.zeros(()), jnp.int32(0), jnp.array(False)), zero, jnp.eye(len(seed)), zero)
    return jax.lax.while_loop(
        lambda state: ~state.best.converged & (state.best.evaluations < most_evaluations), iterate, start
    ).best


def _updated(inverse: Float[jax.Array, "n n"], step: jax.Array, change: jax.Array) -> Float[jax.Array, "n n"]:
    """The BFGS update, skipped where the loss does not curve upward along the step."""
    curving, predicted = step @ change, inverse @ change
    rho = jnp.where(curving > 1e-3 * (step @ step) + 1e-12, 1 / curving, 0)
    other = rho * ((1 + rho * change @ predicted) / 2 * step - predicted)
    return inverse + step[:, None] * other + other[:, None] * step

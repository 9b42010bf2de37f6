"""BFGS that starts from a given Hessian, the seed, instead of the identity.

With the seed factored as L Lᵀ, this is the textbook method in the coordinates z = Lᵀx, where the seed is the identity.
Near the optimum the first step is thus a Gauss-Newton step, and the updates supply the curvature that it lacks. Each
update adds s oᵀ + o sᵀ to the inverse Hessian, so those two vectors are kept in place of the matrix.

The Newton decrement is the gain that the next step promises. Each step leaves a share of it, the contraction. The last
step is taken without an evaluation, as soon as what it should leave is within the tolerance.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Bool, Float, Int

RELATIVE_TOLERANCE = 2e-4
"""Of the loss, the share that may be left to gain."""
ABSOLUTE_TOLERANCE = 1e-3
LONGEST_STEP = 0.6
"""In radians or metres, for any one unknown."""
SUFFICIENT_DECREASE = 1e-4
FIRST_DOUBT = 2.0
BEST_FIRST = 0.004
"""A first step is expected to leave this many times the share that the last function's did, and no less than this."""
LATER_DOUBT = 10.0
BEST_LATER = 0.05
"""Likewise a later step, by the one before it. What is left by then lies in directions that the seed knows least."""


class Minimum(NamedTuple):
    x: Float[jax.Array, " n"]
    value: Float[jax.Array, ""]
    evaluations: Int[jax.Array, ""]
    converged: Bool[jax.Array, ""]
    contraction: Float[jax.Array, ""]
    """Expected of the first step on a similar function, from the same seed."""


class _State(NamedTuple):
    best: Minimum
    gradient: Float[jax.Array, " n"]
    newton: Float[jax.Array, " n"]
    updates: Float[jax.Array, "evaluations 2 n"]
    step: Float[jax.Array, " n"]
    """The one to try next. It and the fields above are in the seed's coordinates."""
    move: Float[jax.Array, " n"]
    """That step, in the function's own coordinates."""


def minimise(
    evaluate: Callable[[jax.Array], tuple[jax.Array, Float[jax.Array, " n"]]],
    factor: Float[jax.Array, "n n"],
    most_evaluations: int,
    contraction: Float[jax.Array, ""] | float = 1.0,
    allowance: Callable[[jax.Array], jax.Array | float] = lambda _: 1.0,
) -> Minimum:
    """From x = 0. `evaluate` gives the value and the gradient, and `factor` is the seed's L.
    `allowance` multiplies the tolerance at a value.

    The line search backtracks within the one loop, so `evaluate` is compiled only once.
    """

    def iterate(state: _State) -> _State:
        best, step, first = state.best, state.step, state.best.evaluations == 0
        x = best.x + state.move
        value, gradient = evaluate(x)
        gradient = solve_triangular(factor, gradient, lower=True)
        accepted = first | (value <= best.value + SUFFICIENT_DECREASE * step @ state.gradient)

        # A rejected step tells of the curvature along it too.
        newton = -gradient - jnp.tensordot((state.updates @ gradient)[:, ::-1], state.updates, 2)
        other = jnp.nan_to_num(_update(step, gradient - state.gradient, state.newton - newton))
        x, value, gradient, newton = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old),
            (x, value, gradient, newton),
            (best.x, best.value, state.gradient, state.newton),
        )
        newton -= step * (other @ gradient) + other * (step @ gradient)

        decrement = -newton @ gradient / 2
        measured = jnp.where(accepted, decrement / (1e-20 - state.newton @ state.gradient / 2), 1)
        by_seed = jnp.clip(FIRST_DOUBT * best.contraction, BEST_FIRST, 1)
        left = jnp.where(first, by_seed, jnp.clip(LATER_DOUBT * measured, BEST_LATER, 1))
        # Rounding can make the decrement negative, if the seed is very poor.
        converged = (decrement >= 0) & (
            left * decrement < allowance(value) * RELATIVE_TOLERANCE * value + ABSOLUTE_TOLERANCE
        )
        contraction = jnp.where(first, left, jnp.where(best.evaluations == 1, measured, best.contraction))

        backtrack = jnp.where(accepted, 1, jnp.minimum(1, 0.5 * jnp.sqrt((step @ step) / (newton @ newton + 1e-20))))
        move = solve_triangular(factor, newton, lower=True, trans=1)
        length = jnp.minimum(backtrack, LONGEST_STEP / (jnp.abs(move).max() + 1e-12))
        updates = state.updates.at[best.evaluations].set(jnp.stack([step, other]))
        best = Minimum(x, value, best.evaluations + 1, converged, contraction)
        return _State(best, gradient, newton, updates, length * newton, length * move)

    zero = jnp.zeros(len(factor))
    unknown = Minimum(zero, jnp.zeros(()), jnp.int32(0), jnp.array(False), jnp.float32(contraction))
    best, gradient, _, _, step, move = jax.lax.while_loop(
        lambda state: ~state.best.converged & (state.best.evaluations < most_evaluations),
        iterate,
        _State(unknown, zero, zero, jnp.zeros((most_evaluations, 2, len(factor))), zero, zero),
    )
    step, move = (jnp.where(best.converged, last, 0) for last in (step, move))
    return best._replace(x=best.x + move, value=jnp.maximum(best.value + step @ gradient / 2, 0))


def _update(step: jax.Array, change: jax.Array, predicted: jax.Array) -> Float[jax.Array, " n"]:
    """The o of the BFGS update, or zero where the loss does not curve upward along the step.

    `change` is the gradient's, and `predicted` is the inverse Hessian times that.
    """
    curving = step @ change
    rho = jnp.where(curving > 1e-3 * (step @ step) + 1e-12, 1 / curving, 0)
    return rho * ((1 + rho * change @ predicted) / 2 * step - predicted)

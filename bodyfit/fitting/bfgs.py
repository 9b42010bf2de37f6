"""BFGS that starts from a given initial Hessian instead of the identity.

With that Hessian factored as L Lᵀ, this is the textbook method in the whitened coordinates z = Lᵀx. Near the optimum
the first step is thus a Gauss-Newton step, and the updates supply the curvature that it lacks. Each update adds
s oᵀ + o sᵀ to the inverse Hessian, so those two vectors are kept in place of the matrix.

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
"""The share of the loss that may be left to gain."""
ABSOLUTE_TOLERANCE = 1e-3
LONGEST_STEP = 0.6
"""In radians or metres, for any one unknown."""
SUFFICIENT_DECREASE = 1e-4
"""Armijo's constant."""
FIRST_STEP_MARGIN = 2.0
LEAST_FIRST_CONTRACTION = 0.004
"""A first step is expected to leave this many times the share that the last function's did, and no less than this."""
LATER_STEP_MARGIN = 10.0
LEAST_LATER_CONTRACTION = 0.05
"""Likewise a later step, by the one before it. What is left by then lies where the initial Hessian is poorest."""


class Minimum(NamedTuple):
    x: Float[jax.Array, " n"]
    value: Float[jax.Array, ""]
    evaluations: Int[jax.Array, ""]
    converged: Bool[jax.Array, ""]
    contraction: Float[jax.Array, ""]
    """Expected of the first step on a similar function, from the same initial Hessian."""


class _State(NamedTuple):
    best: Minimum
    gradient: Float[jax.Array, " n"]
    direction: Float[jax.Array, " n"]
    """The quasi-Newton step."""
    updates: Float[jax.Array, "evaluations 2 n"]
    step: Float[jax.Array, " n"]
    """The one to try next. It and the three fields above are whitened."""
    move: Float[jax.Array, " n"]
    """That step, in the function's own coordinates."""


def minimise(
    evaluate: Callable[[jax.Array], tuple[jax.Array, Float[jax.Array, " n"]]],
    factor: Float[jax.Array, "n n"],
    most_evaluations: int,
    contraction: Float[jax.Array, ""] | float = 1.0,
    slack: Callable[[jax.Array], jax.Array | float] = lambda _: 1.0,
) -> Minimum:
    """Minimise a function from x = 0. The line search backtracks within the one loop, so it is compiled only once.

    Args:
        evaluate: Gives the function's value and gradient.
        factor: L, the lower Cholesky factor of the initial Hessian.
        most_evaluations: After which it gives up.
        contraction: From the last `Minimum` that was found with this factor.
        slack: Gives the factor on the tolerance at a value of the function.
    """

    def iterate(state: _State) -> _State:
        best = state.best
        step = state.step
        first = best.evaluations == 0
        x = best.x + state.move
        value, gradient = evaluate(x)
        gradient = solve_triangular(factor, gradient, lower=True)
        accepted = first | (value <= best.value + SUFFICIENT_DECREASE * step @ state.gradient)

        # A rejected step tells of the curvature along it too.
        direction = -gradient - jnp.tensordot((state.updates @ gradient)[:, ::-1], state.updates, 2)
        update = jnp.nan_to_num(_update(step, gradient - state.gradient, state.direction - direction))
        x, value, gradient, direction = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old),
            (x, value, gradient, direction),
            (best.x, best.value, state.gradient, state.direction),
        )
        direction -= step * (update @ gradient) + update * (step @ gradient)

        decrement = -direction @ gradient / 2
        measured = jnp.where(accepted, decrement / (1e-20 - state.direction @ state.gradient / 2), 1)
        after_first = jnp.clip(FIRST_STEP_MARGIN * best.contraction, LEAST_FIRST_CONTRACTION, 1)
        after_later = jnp.clip(LATER_STEP_MARGIN * measured, LEAST_LATER_CONTRACTION, 1)
        expected = jnp.where(first, after_first, after_later)
        tolerance = slack(value) * RELATIVE_TOLERANCE * value + ABSOLUTE_TOLERANCE
        # Rounding can make the decrement negative, if the initial Hessian is very poor.
        converged = (decrement >= 0) & (expected * decrement < tolerance)
        contraction = jnp.where(first, expected, jnp.where(best.evaluations == 1, measured, best.contraction))

        half_of_last = 0.5 * jnp.sqrt((step @ step) / (direction @ direction + 1e-20))
        backtrack = jnp.where(accepted, 1, jnp.minimum(1, half_of_last))
        move = solve_triangular(factor, direction, lower=True, trans=1)
        length = jnp.minimum(backtrack, LONGEST_STEP / (jnp.abs(move).max() + 1e-12))
        updates = state.updates.at[best.evaluations].set(jnp.stack([step, update]))
        best = Minimum(x, value, best.evaluations + 1, converged, contraction)
        return _State(best, gradient, direction, updates, length * direction, length * move)

    zero = jnp.zeros(len(factor))
    unevaluated = Minimum(zero, jnp.zeros(()), jnp.int32(0), jnp.array(False), jnp.float32(contraction))
    last = jax.lax.while_loop(
        lambda state: ~state.best.converged & (state.best.evaluations < most_evaluations),
        iterate,
        _State(unevaluated, zero, zero, jnp.zeros((most_evaluations, 2, len(factor))), zero, zero),
    )
    best = last.best
    step = jnp.where(best.converged, last.step, 0)
    move = jnp.where(best.converged, last.move, 0)
    return best._replace(x=best.x + move, value=jnp.maximum(best.value + step @ last.gradient / 2, 0))


def _update(step: jax.Array, change: jax.Array, predicted: jax.Array) -> Float[jax.Array, " n"]:
    """The o of the BFGS update, or zero where the loss does not curve upward along the step.

    `change` is the gradient's, and `predicted` is the inverse Hessian times that.
    """
    curving = step @ change
    rho = jnp.where(curving > 1e-3 * (step @ step) + 1e-12, 1 / curving, 0)
    return rho * ((1 + rho * change @ predicted) / 2 * step - predicted)

"""Powell's dogleg, for a sum of squares."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve

MOST_ITERATIONS = 100
FIRST_RADIUS = 0.5

NormalEquations = tuple[float, Float[np.ndarray, " n"], Float[np.ndarray, "n n"]]
"""rᵀr, Jᵀr and JᵀJ."""


def dogleg(
    linearise: Callable[[Float[np.ndarray, " n"]], NormalEquations], x: Float[np.ndarray, " n"], tolerance: float
) -> Float[np.ndarray, " n"]:
    """Minimise ‖r(x)‖² by Gauss-Newton steps inside a trust region.

    Args:
        linearise: Gives the normal equations at a point.
        x: The start.
        tolerance: The search ends when a step that the trust region did not cut short lowers the cost by less than
            this share of it.
    """
    cost, gradient, matrix = linearise(x)
    radius = FIRST_RADIUS
    for _ in range(MOST_ITERATIONS):
        newton = _newton_step(gradient, matrix)
        step = newton if np.linalg.norm(newton) <= radius else _dogleg_step(newton, gradient, matrix, radius)
        predicted_gain = -(2 * gradient + matrix @ step) @ step
        if predicted_gain < 1e-7 * cost:
            break
        trial = linearise(x + step)
        gain = cost - trial[0]
        if gain > 0.75 * predicted_gain:
            radius = max(radius, 2.5 * float(np.linalg.norm(step)))
        elif not gain > 0.25 * predicted_gain:  # Also when the cost is NaN.
            radius = 0.25 * float(np.linalg.norm(step))
        if gain > 0:
            x = x + step
            cost, gradient, matrix = trial
            if gain < tolerance * cost and (step is newton or gain < 0.1 * tolerance * cost):
                break
    return x


def _newton_step(
    gradient: Float[np.ndarray, " n"], matrix: Float[np.ndarray, "n n"], damping: float = 1e-6
) -> Float[np.ndarray, " n"]:
    """The Gauss-Newton step. It is damped, since a single-precision sum can fall just short of positive definite."""
    try:
        factor = cho_factor(matrix + np.diag(damping * (matrix.diagonal() + 1e-3)))
    except np.linalg.LinAlgError:
        return _newton_step(gradient, matrix, 10 * damping)
    return -cho_solve(factor, gradient)


def _dogleg_step(
    newton: Float[np.ndarray, " n"], gradient: Float[np.ndarray, " n"], matrix: Float[np.ndarray, "n n"], radius: float
) -> Float[np.ndarray, " n"]:
    """Where the path through the Cauchy point to the Gauss-Newton step leaves the trust region."""
    cauchy = -gradient * (gradient @ gradient) / (gradient @ matrix @ gradient)
    if np.linalg.norm(cauchy) >= radius:
        return cauchy * radius / np.linalg.norm(cauchy)
    onward = newton - cauchy
    a = onward @ onward
    b = cauchy @ onward
    c = cauchy @ cauchy - radius**2
    return cauchy + onward * (np.sqrt(b * b - a * c) - b) / a

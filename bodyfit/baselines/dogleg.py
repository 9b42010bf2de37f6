"""Powell's dogleg, for a sum of squares."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve

MOST_ITERATIONS = 100
FIRST_RADIUS = 0.5

Normal = tuple[float, Float[np.ndarray, " n"], Float[np.ndarray, "n n"]]
"""rᵀr, Jᵀr and JᵀJ."""


def dogleg(linearised: Callable[[np.ndarray], Normal], x: Float[np.ndarray, " n"], tolerance: float) -> np.ndarray:
    """Stops when a step that the trust region did not cut short lowers the cost by less than `tolerance` of it."""
    cost, gradient, matrix = linearised(x)
    radius = FIRST_RADIUS
    for _ in range(MOST_ITERATIONS):
        newton = _newton_step(gradient, matrix)
        step = newton if np.linalg.norm(newton) <= radius else _bent(newton, gradient, matrix, radius)
        promised = -(2 * gradient + matrix @ step) @ step
        if promised < 1e-7 * cost:
            break
        trial = linearised(x + step)
        gain = cost - trial[0]
        radius = (
            max(radius, 2.5 * np.linalg.norm(step))
            if gain > 0.75 * promised
            else radius
            if gain > 0.25 * promised
            else 0.25 * np.linalg.norm(step)
        )
        if gain > 0:
            x = x + step
            cost, gradient, matrix = trial
            if gain < tolerance * cost and (step is newton or gain < 0.1 * tolerance * cost):
                break
    return x


def _newton_step(gradient: np.ndarray, matrix: np.ndarray, damping: float = 1e-6) -> np.ndarray:
    """The matrix was summed in single precision, which can leave it just short of positive definite."""
    try:
        factor = cho_factor(matrix + np.diag(damping * (matrix.diagonal() + 1e-3)))
    except np.linalg.LinAlgError:
        return _newton_step(gradient, matrix, 10 * damping)
    return -cho_solve(factor, gradient)


def _bent(newton: np.ndarray, gradient: np.ndarray, matrix: np.ndarray, radius: float) -> np.ndarray:
    """Where the path by way of the steepest descent's minimum to Newton's step leaves the trust region."""
    cauchy = -gradient * (gradient @ gradient) / (gradient @ matrix @ gradient)
    if np.linalg.norm(cauchy) >= radius:
        return cauchy * radius / np.linalg.norm(cauchy)
    onward = newton - cauchy
    a = onward @ onward
    b = cauchy @ onward
    c = cauchy @ cauchy - radius**2
    return cauchy + onward * (np.sqrt(b * b - a * c) - b) / a

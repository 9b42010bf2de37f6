"""A cost to second order, so that data terms and priors can be summed before one Gauss-Newton step is taken."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

DAMPING = 1e-3
"""Keeps still the unknowns that a cost does not depend on."""


class Quadratic(NamedTuple):
    """The cost of a step du in the U unknowns: value + gradient · du + du · curvature · du / 2."""

    curvature: Float[np.ndarray, "U U"]
    gradient: Float[np.ndarray, " U"]
    value: float = 0.0

    def plus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.curvature + other.curvature, self.gradient + other.gradient, self.value + other.value)

    def after(self, step: Float[np.ndarray, " U"]) -> "Quadratic":
        """The same cost, of a further step from the end of this one."""
        change = self.curvature @ step
        return Quadratic(self.curvature, self.gradient + change, self.value + (self.gradient + change / 2) @ step)

    def best_step(self) -> Float[np.ndarray, " U"]:
        """The step that minimises the cost: −curvature⁻¹ · gradient."""
        return -np.linalg.solve(self.curvature, self.gradient)

    def marginal(self, count: int) -> "Quadratic":
        """The cost of the first unknowns when the others follow them: the Schur complement."""
        following = self._following(count)
        coupling = self.curvature[:count, count:]
        return Quadratic(
            self.curvature[:count, :count] + coupling @ following[:, :-1],
            self.gradient[:count] + coupling @ following[:, -1],
            self.value + self.gradient[count:] @ following[:, -1] / 2,
        )

    def best_step_given(self, first: Float[np.ndarray, " F"]) -> Float[np.ndarray, " U"]:
        """The step that minimises the cost, of those that begin so."""
        return np.r_[first, self._following(len(first)) @ np.r_[first, 1]]

    def _following(self, count: int) -> Float[np.ndarray, "U-count count+1"]:
        """The other unknowns' best step, as an affine map of the first ones'."""
        others = self.curvature[count:, count:] + DAMPING * np.eye(len(self.gradient) - count)
        return -np.linalg.solve(others, np.column_stack([self.curvature[count:, :count], self.gradient[count:]]))


def least_squares(jacobian: Float[np.ndarray, "R U"], residuals: Float[np.ndarray, " R"], size: int) -> Quadratic:
    """The cost ‖residuals + jacobian · du‖².

    Args:
        jacobian: Of the residuals in the first U unknowns. They don't depend on the others.
        residuals: In standard deviations.
        size: The number of unknowns, U or more.
    """
    jacobian = np.pad(jacobian, ((0, 0), (0, size - jacobian.shape[1])))
    return Quadratic(2 * jacobian.T @ jacobian, 2 * jacobian.T @ residuals, float(residuals @ residuals))


def block_diagonal(blocks: Float[np.ndarray, "N R C"]) -> Float[np.ndarray, "N*R N*C"]:
    """As SciPy's `block_diag` for blocks of one shape, without its cost for each block."""
    count, rows, columns = blocks.shape
    matrix = np.zeros((count, rows, count, columns))
    matrix[np.arange(count), :, np.arange(count)] = blocks
    return matrix.reshape(count * rows, count * columns)

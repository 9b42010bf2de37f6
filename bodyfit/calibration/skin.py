"""What a scan or some silhouettes say of the betas, as a cost that subject calibration adds to that of the sites."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import named_sites
from bodyfit.body.skeleton import JOINT, SUBTREE
from bodyfit.calibration.quadratic import Quadratic


class SkinCost(NamedTuple):
    """A quadratic in the betas alone."""

    betas: Float[np.ndarray, " B"]
    cost: Quadratic
    """Of a step from those."""

    def at(self, betas: Float[np.ndarray, " B"], size: int) -> Quadratic:
        """The cost of a step from other betas, in `size` unknowns of which the betas are the first."""
        curvature, gradient, value = self.cost.after(betas - self.betas)
        return Quadratic(np.pad(curvature, (0, size - len(betas))), np.pad(gradient, (0, size - len(betas))), value)


def on_scalp(body: Body) -> np.ndarray:
    """Which of the body's points hair may hide."""
    ear, nose = named_sites(body, ["left_ear", "nose"]).blend(body.template)
    above = (body.template - ear)[:, 1]
    behind = (nose - body.template)[:, 2]
    return SUBTREE[JOINT["neck"], body.point_joints] & (above > np.maximum(0.08 - 0.8 * behind, -0.07))


def on_hands(body: Body) -> np.ndarray:
    return (SUBTREE[JOINT["left_wrist"]] | SUBTREE[JOINT["right_wrist"]])[body.point_joints]

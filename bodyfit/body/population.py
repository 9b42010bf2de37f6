"""How people's shapes are spread, from children to very large adults. `tools/build_population.py` makes the asset.

The mean shape is linear in five traits, and what they leave is one Gaussian whose size goes with the stature.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import ASSETS

USUAL_STATURE = 1.7
USUAL_WIDTH = 6.5
"""Of an adult of 72 kg."""
LOPSIDED_BONES = slice(156, 160)
"""The betas that make a limb's bone longer on one side than on the other."""
STATURE, WIDTH, YOUTH, SEX, SEX_BY_WIDTH = range(1, 6)
"""The rows of `Population.by_trait`, after the constant's."""


class Peers(NamedTuple):
    """What NHANES says of the people of one stature: each trait's usual value and standard deviation."""

    log_bmi: float
    log_bmi_spread: float
    youth: float
    """1 up to the age of nine, and 0 from seventeen."""
    youth_spread: float
    sex: float
    """−1 for a woman and 1 for a man. It is scaled by 1 − `youth`, as a child's shape hardly shows it."""
    sex_spread: float


class Population(NamedTuple):
    """Over the default body's betas."""

    by_trait: Float[np.ndarray, "6 B"]
    """The mean betas are `trait_values` times this."""
    covariance: Float[np.ndarray, "B B"]
    """Of the betas about that mean, at `USUAL_STATURE`."""
    statures: Float[np.ndarray, " G"]
    peers_by_stature: Float[np.ndarray, "G 6"]

    def peers(self, stature: float) -> Peers:
        return Peers(*(np.interp(stature, self.statures, column) for column in self.peers_by_stature.T))


def trait_values(
    stature: np.ndarray | float, mass: np.ndarray | float, youth: np.ndarray | float, sex: np.ndarray | float
) -> Float[np.ndarray, "... 6"]:
    """A constant and the five traits, from metres and kilograms. Girths are linear in the width, √(mass / stature)."""
    width = np.sqrt(mass / stature) - USUAL_WIDTH
    return np.stack(np.broadcast_arrays(1.0, stature - USUAL_STATURE, width, youth, sex, sex * width), axis=-1)


@cache
def population() -> Population:
    return Population(**np.load(ASSETS / "population.npz"))

"""Hand prior: ‖NF(θ)‖² over each hand's 15 joints, the right one mirrored. The second half of equation 4."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import mirrored
from bodyfit.priors.flow import Flow, features, latent

STRENGTH = 0.3
"""Under one because smoothing pools several frames' keypoints, while each of those frames pays the prior."""


class HandPriorTerm(NamedTuple):
    weight: Float[Array, ""]
    flow: Flow
    curvature: Float[Array, "n n"]
    """The prior's mean curvature for both hands, spread out over the solver's unknowns."""


def loss(term: HandPriorTerm, local: Float[jax.Array, "52 3 3"]) -> Float[jax.Array, ""]:
    left, right = jnp.split(local[BODY_JOINT_COUNT:], 2)
    return term.weight * (latent(term.flow, features(jnp.stack([left, mirrored(right)]))) ** 2).sum()


def curvature(term: HandPriorTerm) -> Float[jax.Array, "n n"]:
    return term.weight * term.curvature

"""Hand prior: ‖NF(θ)‖² over each hand's 15 joints, the right one mirrored. The second half of equation 4.

The default adds stops at the ends of the fingers' ranges, which a false detection would otherwise pull them past.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.hands import finger_angles
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import mirrored
from bodyfit.priors.flow import Flow, features, latent

STRENGTH = 0.3
"""Under one because smoothing pools several frames' keypoints, while each of those frames pays the prior."""
LEAST = np.radians(np.tile([(-30, -28), (-6, -10), (-10, -10)], (4, 1)))
MOST = np.radians(np.tile([(100, 28), (115, 10), (90, 10)], (4, 1)))
"""Flexion and sideways bend, from the knuckle outward."""
STOP_STIFFNESS = 1 / np.radians(1.5) ** 2


class HandPriorTerm(NamedTuple):
    weight: Float[Array, ""]
    stop_stiffness: Float[Array, ""]
    axes: Float[Array, "12 3 3"]
    flow: Flow
    curvature: Float[Array, "n n"]
    """The prior's mean curvature for both hands, spread out over the solver's unknowns."""


def loss(term: HandPriorTerm, local: Float[jax.Array, "52 3 3"]) -> Float[jax.Array, ""]:
    hands = _as_left_hands(local)
    stopped = term.stop_stiffness * (_past_stops(term, hands) ** 2).sum()
    return term.weight * sum((latent(term.flow, hand) ** 2).sum() for hand in features(hands)) + stopped


def curvature(term: HandPriorTerm, local: Float[jax.Array, "52 3 3"]) -> tuple[Float[jax.Array, "n n"], jax.Array]:
    """The flow's part, and the stops' diagonal (52, 3)."""
    stops = term.stop_stiffness * (_past_stops(term, _as_left_hands(local)) != 0)
    diagonal = jnp.pad((stops[..., None] * term.axes[:, :0:-1] ** 2).sum(-2), ((0, 0), (0, 3), (0, 0)))
    return term.weight * term.curvature, jnp.pad(diagonal.reshape(-1, 3), ((BODY_JOINT_COUNT, 0), (0, 0)))


def _as_left_hands(local: Float[jax.Array, "52 3 3"]) -> Float[jax.Array, "2 15 3 3"]:
    left, right = jnp.split(local[BODY_JOINT_COUNT:], 2)
    return jnp.stack([left, mirrored(right)])


def _past_stops(term: HandPriorTerm, hands: Float[jax.Array, "2 15 3 3"]) -> Float[jax.Array, "2 12 2"]:
    angles = finger_angles(term.axes, hands)
    return angles - jnp.clip(angles, LEAST, MOST)

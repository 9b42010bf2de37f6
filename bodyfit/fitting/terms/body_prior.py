"""Body prior: ‖NF(θ)‖² over the 21 body joints. The first half of the paper's equation 4.

The default bends it into a Cauchy loss, so that it yields where the data insist on a pose that it has never seen,
and adds a stop that keeps knees and elbows from bending backwards. Legs that a take never shows are held at rest: the
flow would make them kneel, kick or sit to suit the arms.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import BODY_JOINT_COUNT, HINGE_AXES, HINGES, hinge_flexion
from bodyfit.fitting.terms.robust import cauchy, cauchy_slope
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.branching import if_so
from bodyfit.geometry.rotations import to_6d
from bodyfit.priors.flow import Flow, features, latent

STRENGTH = 0.5
YIELDING = 1 / 150
STRAIGHTEST = np.radians(-4)
REST_STIFFNESS = 200.0
STOP_STIFFNESS = 1 / np.radians(1) ** 2


class BodyPriorTerm(NamedTuple):
    weight: Float[Array, ""]
    yielding: Float[Array, ""]
    stop_stiffness: Float[Array, ""]
    rest: Float[Array, "J 6"]
    rest_stiffness: Float[Array, " J"]
    flow: Flow
    curvature: Float[Array, "n n"]
    """The prior's mean curvature, spread out over the solver's unknowns."""


def loss(term: BodyPriorTerm, local: Float[jax.Array, "J 3 3"]) -> Float[jax.Array, ""]:
    backwards = jnp.minimum(hinge_flexion(local) - STRAIGHTEST, 0)
    held = (
        term.stop_stiffness * (backwards**2).sum()
        + (term.rest_stiffness[:, None] * (to_6d(local) - term.rest) ** 2).sum()
    )
    return term.weight * cauchy(_energy(term, local), term.yielding) + held


def curvature(term: BodyPriorTerm, local: Float[jax.Array, "J 3 3"]) -> tuple[Float[jax.Array, "n n"], jax.Array]:
    """Half the Gauss-Newton matrix: the flow's part, and the stops' and the rests' diagonal (J, 3)."""
    stops = term.stop_stiffness * (hinge_flexion(local) < STRAIGHTEST)
    diagonal = (
        (term.rest_stiffness[:, None] * jnp.array([1.0, 1.0, 2.0])).at[HINGES].add(stops[:, None] * HINGE_AXES**2)
    )
    energy = if_so(term.weight > 0, _energy, term, local)
    return term.weight * cauchy_slope(energy, term.yielding) * term.curvature, diagonal


def _energy(term: BodyPriorTerm, local: jax.Array) -> Float[jax.Array, ""]:
    return (latent(term.flow, features(local[1:BODY_JOINT_COUNT])) ** 2).sum()

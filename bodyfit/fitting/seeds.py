"""The two things that take long to work out, the seed and the contacts. Each serves for as many frames as it suits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_local
from bodyfit.body.skinning import Pose
from bodyfit.collision.contacts import Contacts, no_contacts
from bodyfit.fitting.loss import Frame, Loss, find_contacts, gauss_newton, precisions
from bodyfit.fitting.steps import unknown_count
from bodyfit.geometry.branching import in_any_lane

LARGEST_TURN = 0.06
"""Radians at any joint."""
LARGEST_CHANGE = 0.5
"""In any site's precision or temporal weight, as a share of the greater."""
FRESH_CONTRACTION = 0.01
WORST_CONTRACTION = 0.05
REACH = 0.4
"""Metres by which two parts are taken to close in for each radian of the joint that turns most."""
UNNOTICED = 0.002
"""Metres by which they may move though they touch. Contacts follow the bones meanwhile."""


class Seed(NamedTuple):
    factor: Float[jax.Array, "n n"]
    """Cholesky's, of the Gauss-Newton matrix."""
    local: Float[jax.Array, "J 3 3"]
    precisions: Float[jax.Array, " weights"]
    """The pose and the data that it was made for."""
    contraction: Float[jax.Array, ""]
    """How well it has done lately: see `bfgs`."""


class Kept(NamedTuple):
    seed: Seed
    contacts: Contacts
    local: Float[jax.Array, "J 3 3"]
    """The pose in which the contacts were found."""


def nothing_kept(loss: Loss, frame: Frame, pose: Pose) -> Kept:
    nowhere = jnp.zeros_like(pose.world)
    seed = Seed(jnp.eye(unknown_count(len(nowhere))), nowhere, precisions(frame), jnp.ones(()))
    return Kept(seed, no_contacts(loss.collision.proxy, loss.collision.slots), nowhere)


def suited(kept: Kept, loss: Loss, frame: Frame, pose: Pose, afresh: Bool[jax.Array, ""]) -> Kept:
    """With whatever no longer suits this frame made anew."""
    seed = kept.seed
    local = to_local(pose.world)
    weights = precisions(frame)
    travel = REACH * jnp.abs(local - kept.local)[1:BODY_JOINT_COUNT].max()
    contacts, found_in = jax.lax.cond(
        in_any_lane(afresh | (travel > kept.contacts.clearance + UNNOTICED)),
        lambda: (find_contacts(loss, pose), local),
        lambda: (kept.contacts, kept.local),
    )

    def fresh() -> Seed:
        # LAPACK reads by columns, so the transpose saves a copy.
        factor = jax.lax.linalg.cholesky(gauss_newton(loss, frame, contacts, pose).T, symmetrize_input=False)
        return Seed(factor, local, weights, jnp.float32(FRESH_CONTRACTION))

    worn = afresh | (seed.contraction > WORST_CONTRACTION) | (jnp.abs(local - seed.local).max() > LARGEST_TURN)
    worn |= (jnp.abs(weights - seed.precisions) > LARGEST_CHANGE * jnp.maximum(weights, seed.precisions)).any()
    return Kept(jax.lax.cond(in_any_lane(worn), fresh, lambda: seed), contacts, found_in)

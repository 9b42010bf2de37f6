"""The two things that take long to work out, the initial Hessian and the contacts. Each serves as long as it suits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from bodyfit.body.derivatives import unknown_count
from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_local
from bodyfit.body.skinning import Pose
from bodyfit.collision.contacts import Contacts
from bodyfit.fitting.loss import Frame, Loss, curvatures, find_contacts, no_contacts, precisions, with_contacts
from bodyfit.geometry.branching import in_any_lane

LARGEST_ROTATION = 0.06
"""Radians at any joint, after which the Hessian is made anew."""
LARGEST_PRECISION_CHANGE = 0.5
"""Likewise for any precision, as a share of the greater value."""
FRESH_CONTRACTION = 0.01
WORST_CONTRACTION = 0.05
"""The share of the Newton decrement that a step should leave with a new Hessian, and may leave with an old one."""
CLOSING_RATE = 0.4
"""Metres by which two parts are taken to close in for each radian of the joint that turns most."""
CONTACT_TOLERANCE = 0.002
"""Metres by which parts that touch may move before their contacts are found anew. Until then those follow the bones."""


class InitialHessian(NamedTuple):
    factor: Float[jax.Array, "n n"]
    """The Cholesky factor of the Gauss-Newton matrix."""
    local: Float[jax.Array, "J 3 3"]
    precisions: Float[jax.Array, " weights"]
    """The pose and the data that it was made for."""
    contraction: Float[jax.Array, ""]
    """How well it has done lately: see `bfgs`."""
    evidence: Float[jax.Array, " J+1"]


class WarmStart(NamedTuple):
    hessian: InitialHessian
    contacts: dict[str, Contacts]
    contact_pose: Float[jax.Array, "J 3 3"]
    """The local rotations at which the contacts were found."""


def cold_start(loss: Loss, frame: Frame, pose: Pose) -> WarmStart:
    """One that suits no pose."""
    no_pose = jnp.zeros_like(pose.world)
    identity = jnp.eye(unknown_count(len(no_pose)))
    hessian = InitialHessian(identity, no_pose, precisions(frame), jnp.ones(()), jnp.zeros(len(no_pose) + 1))
    return WarmStart(hessian, no_contacts(loss), no_pose)


def has_left_contacts(warm: WarmStart, local: Float[jax.Array, "J 3 3"], tolerance: float) -> Bool[jax.Array, ""]:
    """Whether parts may have touched, and then moved by over `tolerance` metres, since the contacts were found."""
    travel = CLOSING_RATE * jnp.abs(local - warm.contact_pose)[1:BODY_JOINT_COUNT].max()
    return jnp.array([travel > held.clearance + tolerance for held in warm.contacts.values()], bool).any()


def refresh(warm: WarmStart, loss: Loss, frame: Frame, pose: Pose, forced: Bool[jax.Array, ""]) -> WarmStart:
    """With whatever no longer suits this frame made anew, or everything if `forced`."""
    local = to_local(pose.world)
    contacts_stale = forced | has_left_contacts(warm, local, CONTACT_TOLERANCE)
    contacts, contact_pose = jax.lax.cond(
        in_any_lane(contacts_stale),
        lambda: (find_contacts(loss, pose), local),
        lambda: (warm.contacts, warm.contact_pose),
    )

    hessian = warm.hessian
    weights = precisions(frame)
    largest_change = LARGEST_PRECISION_CHANGE * jnp.maximum(weights, hessian.precisions)
    stale = forced | (hessian.contraction > WORST_CONTRACTION)
    stale |= jnp.abs(local - hessian.local).max() > LARGEST_ROTATION
    stale |= (jnp.abs(weights - hessian.precisions) > largest_change).any()

    def fresh() -> InitialHessian:
        matrix, evidence = curvatures(loss, with_contacts(frame, contacts), pose)
        # LAPACK reads by columns, so the transpose saves a copy.
        factor = jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)
        return InitialHessian(factor, local, weights, jnp.float32(FRESH_CONTRACTION), evidence)

    return WarmStart(jax.lax.cond(in_any_lane(stale), fresh, lambda: hessian), contacts, contact_pose)

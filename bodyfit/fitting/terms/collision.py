"""Collision: how far the proxy's vertices are inside the body. Equation 3 of the paper.

The paper pulls each inside vertex onto its nearest outside vertex. The default only pushes it out along its partner's
normal, so that parts can slide over each other, and it spares the creases. Between people it acts in `fitting.parting`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from bodyfit.collision.contacts import (
    DEEPEST_KEPT,
    MOST_INSIDE,
    Contacts,
    contacts_between_parts,
    contacts_of_all_vertices,
    no_contacts,
)
from bodyfit.collision.proxy import Proxy
from bodyfit.fitting.steps import arms, sites_last
from bodyfit.fitting.terms.robust import cauchy, cauchy_slope
from bodyfit.geometry.arrays import Array, dot

SOFTNESS = 0.001
"""Metres of penetration that cost one unit."""
CLEARANCE = 0.003
"""The full mesh bulges about this far beyond the proxy's flat faces."""
YIELDING = 1 / 25**2
"""A vertex over 25 times `SOFTNESS` deep pushes ever less: its way out is less sure, and the data may be right."""


class CollisionTerm(NamedTuple):
    weight: Float[Array, ""]
    proxy: Proxy

    @property
    def slots(self) -> int:
        return DEEPEST_KEPT

    def find(self, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
        return contacts_between_parts(self.proxy, bones)

    def loss(self, contacts: Contacts, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, ""]:
        return self.weight * cauchy(_depths(contacts, bones) ** 2, YIELDING).sum()

    def stiffness(self, contacts: Contacts, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, "slots 3 3"]:
        depths = _depths(contacts, bones)
        normals = contacts.world_normals(bones)
        pull = self.weight * (depths > 0) * firmness(depths * SOFTNESS)
        return pull[:, None, None] * normals[:, :, None] * normals[:, None, :]


class PaperCollisionTerm(NamedTuple):
    weight: Float[Array, ""]
    proxy: Proxy

    @property
    def slots(self) -> int:
        return MOST_INSIDE

    def find(self, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
        return contacts_of_all_vertices(self.proxy, bones)

    def loss(self, contacts: Contacts, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, ""]:
        apart = _apart(contacts, bones)
        return self.weight * (contacts.active * dot(apart, apart)).sum()

    def stiffness(self, contacts: Contacts, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, "slots 3 3"]:
        return self.weight * contacts.active[:, None, None] * jnp.eye(3)


def find_contacts(term: CollisionTerm | PaperCollisionTerm, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    return jax.lax.cond(term.weight > 0, lambda: term.find(bones), lambda: no_contacts(term.proxy, term.slots))


def pressed(apart: Float[Array, "N 3"], normals: Float[Array, "N 3"], give: Float[Array, " N"]) -> Float[Array, " N"]:
    """Metres by which vertices, so far from their partners, are too deep. Negative where they are clear."""
    return CLEARANCE - dot(apart, normals) - give


def firmness(metres: Float[Array, " N"]) -> Float[Array, " N"]:
    """Half the second derivative of the cost of being pressed in so far."""
    return cauchy_slope((metres / SOFTNESS) ** 2, YIELDING) / SOFTNESS**2


def _apart(contacts: Contacts, bones: jax.Array) -> Float[jax.Array, "slots 3"]:
    return arms(sites_last(contacts.levers), bones)


def _depths(contacts: Contacts, bones: jax.Array) -> Float[jax.Array, " slots"]:
    metres = pressed(_apart(contacts, bones), contacts.world_normals(bones), contacts.give)
    return contacts.active * jnp.maximum(metres, 0) / SOFTNESS

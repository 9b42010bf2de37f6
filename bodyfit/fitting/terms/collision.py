"""Collision: how far the vertices of a coarse proxy mesh are inside the body. Equation 3 of the paper."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.derivatives import pose_jacobian_rows, sites_last
from bodyfit.body.sites import proxy_levers
from bodyfit.body.skeleton import SUBTREE
from bodyfit.collision.contacts import (
    DEEPEST_KEPT,
    MOST_INSIDE,
    Contacts,
    contacts_between_parts,
    contacts_of_all_vertices,
    no_contacts,
)
from bodyfit.collision.parts import PART_OF_JOINT
from bodyfit.collision.proxy import GUESSED_FINGERS, Proxy, proxy_of
from bodyfit.fitting.robust import Cauchy, RobustLoss, Squared
from bodyfit.fitting.skeleton import Skeleton, site_curvature
from bodyfit.fitting.term import ContactTerm, Curvature, Observation
from bodyfit.geometry.arrays import Array, dot
from bodyfit.geometry.branching import run_if

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem

SOFTNESS = 0.001
"""Metres of penetration that cost one unit."""
CLEARANCE = 0.0035
"""The full mesh bulges about this far beyond the proxy's flat faces."""
GUESSED_FIRMNESS = 0.1
"""Of a part that the take never shows, and of fingers that are not solved. They must not jolt the parts with data."""


class CollisionTerm(ContactTerm):
    """r = max(0, penetration) / `SOFTNESS` for each vertex, along the normal of the face that it is behind.

    So parts can slide over each other. Parts that share a crease are spared, since skinning makes those overlap.
    """

    name = "collision"
    robust_loss: RobustLoss = Cauchy(25.0)  # The way out of a deeper contact is less sure, and the data may be right.
    between_people = True
    """Whether `fitting.between_people` keeps the people of a take out of each other too."""
    proxy: Proxy

    def prepare(self, problem: "Problem") -> Self:
        levers = problem.solvable(proxy_levers(problem.body, problem.bound.betas))
        proxy = proxy_of(problem.body, levers, problem.fingers)
        shown = np.bincount(PART_OF_JOINT, SUBTREE @ problem.shown_joints, GUESSED_FINGERS + 1) > 0
        return self.changed(proxy=proxy._replace(part_firmness=np.where(shown, 1, GUESSED_FIRMNESS)))

    def find_contacts(self, skeleton: Skeleton) -> Contacts:
        return contacts_between_parts(self.proxy, skeleton.bones)

    def no_contacts(self) -> Contacts:
        return no_contacts(self.proxy, DEEPEST_KEPT)

    def residuals(self, skeleton: Skeleton, data: Contacts) -> Float[jax.Array, "slots D"]:
        metres = penetration(skeleton.offsets(sites_last(data.levers)), data.world_normals(skeleton.bones), data.give)
        return (data.active * data.firmness * jnp.maximum(metres, 0) / SOFTNESS)[:, None]

    def stiffness(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, "slots 3 3"]:
        """Half the Gauss-Newton matrix by the vector from each vertex's partner to the vertex."""
        residuals = self.residuals_at(skeleton, observation)
        weights = (
            (residuals[:, 0] > 0)
            * self.weights_of(residuals, observation)
            * (observation.values.firmness / SOFTNESS) ** 2
        )
        normals = observation.values.world_normals(skeleton.bones)
        return weights[:, None, None] * normals[:, :, None] * normals[:, None, :]

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        stiffness = self.stiffness(skeleton, observation)

        def matrix() -> jax.Array:
            levers = sites_last(observation.values.levers)
            jacobian = pose_jacobian_rows(levers, skeleton.bones, twist_axes, follows_pelvis=False)
            return site_curvature(jacobian, stiffness)

        return Curvature(run_if(stiffness.any(), matrix))


class PaperCollisionTerm(CollisionTerm):
    """r = the vector to each inside vertex, in creases too, from its nearest outside vertex."""

    weight = 1e4  # Per m².
    robust_loss = Squared()
    between_people = False

    def find_contacts(self, skeleton: Skeleton) -> Contacts:
        return contacts_of_all_vertices(self.proxy, skeleton.bones)

    def no_contacts(self) -> Contacts:
        return no_contacts(self.proxy, MOST_INSIDE)

    def residuals(self, skeleton: Skeleton, data: Contacts) -> Float[jax.Array, "slots 3"]:
        return data.active[:, None] * skeleton.offsets(sites_last(data.levers))

    def stiffness(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, "slots 3 3"]:
        weights = observation.values.active * self.weights_of(self.residuals_at(skeleton, observation), observation)
        return weights[:, None, None] * jnp.eye(3)


def penetration(apart: Float[Array, "N 3"], normals: Float[Array, "N 3"], give: Float[Array, " N"]) -> Array:
    """Metres by which vertices that are `apart` from their partners are too deep. Negative where they are clear."""
    return CLEARANCE - dot(apart, normals) - give

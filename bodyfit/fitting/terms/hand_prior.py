"""Hand prior: ‖NF(θ)‖² over each hand's 15 joints, the right one mirrored. The second half of equation 4."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.hands import finger_angles, finger_axes
from bodyfit.body.skeleton import BODY_JOINT_COUNT, HAND_JOINT_COUNT, JOINT_COUNT
from bodyfit.fitting.skeleton import Skeleton, over_all_unknowns
from bodyfit.fitting.term import Curvature, Observation, Term
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import mirror_rotations
from bodyfit.priors.flow import Flow, features, latent, pad_flow

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem

LOWER_LIMITS = np.radians(np.tile([(-30, -28), (-6, -10), (-10, -10)], (4, 1)))
UPPER_LIMITS = np.radians(np.tile([(100, 28), (115, 10), (90, 10)], (4, 1)))
"""Flexion and abduction of the four fingers' joints, from the knuckle outward."""
LIMIT_STIFFNESS = 1 / np.radians(1.5) ** 2


class PaperHandPriorTerm(Term):
    """r = NF(θ) for each hand. Its curvature is a constant: the mean JᵀJ over the training poses."""

    name = "hand_prior"
    guides_start = True
    is_evidence = False
    reads = ("local",)
    flow: Flow
    mean_curvature: Float[Array, "n n"]

    def prepare(self, problem: "Problem") -> Self | None:
        if not problem.fingers:
            return None
        prior = problem.priors.hand
        mirror = np.tile([1, -1, -1], HAND_JOINT_COUNT)
        left = over_all_unknowns(prior.curvature, BODY_JOINT_COUNT, JOINT_COUNT)
        right = over_all_unknowns(
            prior.curvature * np.outer(mirror, mirror), JOINT_COUNT - HAND_JOINT_COUNT, JOINT_COUNT
        )
        return self.changed(flow=pad_flow(prior.flow), mean_curvature=left + right)

    def residuals(self, skeleton: Skeleton, data: None) -> Float[jax.Array, "2 D"]:
        return jnp.stack([latent(self.flow, hand) for hand in features(_as_left_hands(skeleton))])

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        return Curvature(self.weight * self.mean_curvature)


class HandPriorTerm(PaperHandPriorTerm):
    """The same with joint limits, which a false detection would otherwise pull the fingers past."""

    weight = 0.3  # Under one because smoothing pools several frames' keypoints, while each frame pays the prior.
    axes: Float[Array, "12 3 3"]

    def prepare(self, problem: "Problem") -> Self | None:
        prepared = super().prepare(problem)
        return prepared and prepared.changed(axes=finger_axes(problem.body))

    def cost(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, ""]:
        limits = self._limit_stiffness * (self._past_limits(skeleton) ** 2).sum()
        return super().cost(skeleton, observation) + limits

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        limits = self._limit_stiffness * (self._past_limits(skeleton) != 0)
        fingers = (limits[..., None] * self.axes[:, :0:-1] ** 2).sum(-2)
        with_thumbs = jnp.pad(fingers, ((0, 0), (0, 3), (0, 0))).reshape(-1, 3)
        diagonal = jnp.pad(with_thumbs, ((BODY_JOINT_COUNT, 1), (0, 0)))
        return super().curvature(skeleton, observation, twist_axes)._replace(diagonal=diagonal)

    @property
    def _limit_stiffness(self) -> Float[jax.Array, ""]:
        return jnp.where(self.weight > 0, np.float32(LIMIT_STIFFNESS), 0)

    def _past_limits(self, skeleton: Skeleton) -> Float[jax.Array, "2 12 2"]:
        angles = finger_angles(self.axes, _as_left_hands(skeleton))
        return angles - jnp.clip(angles, LOWER_LIMITS, UPPER_LIMITS)


def _as_left_hands(skeleton: Skeleton) -> Float[jax.Array, "2 15 3 3"]:
    left, right = jnp.split(skeleton.local[BODY_JOINT_COUNT:], 2)
    return jnp.stack([left, mirror_rotations(right)])

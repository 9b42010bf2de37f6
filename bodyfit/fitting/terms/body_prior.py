"""Body prior: ‖NF(θ)‖² of a normalizing flow over the 21 body joints. The first half of the paper's equation 4."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.skeleton import BODY_JOINT_COUNT, HINGE_AXES, HINGES, JOINT, JOINT_COUNT, SUBTREE, hinge_flexion
from bodyfit.fitting.robust import Cauchy
from bodyfit.fitting.skeleton import Skeleton, over_all_unknowns
from bodyfit.fitting.term import Curvature, Observation, Term
from bodyfit.fitting.terms.temporal import CURVATURE_OF_6D
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.branching import run_if
from bodyfit.geometry.rotations import to_6d
from bodyfit.priors.flow import Flow, features, latent, pad_flow

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem

STRAIGHTEST = np.radians(-4)
"""The flexion at which a knee or an elbow meets its joint limit."""
LIMIT_STIFFNESS = 1 / np.radians(1) ** 2
REST_STIFFNESS = 200.0


class PaperBodyPriorTerm(Term):
    """r = NF(θ), the flow's latent vector. Its curvature is a constant: the mean JᵀJ over the training poses."""

    name = "body_prior"
    guides_start = True
    is_evidence = False
    reads = ("local",)
    flow: Flow
    mean_curvature: Float[Array, "n n"]

    def prepare(self, problem: "Problem") -> Self:
        prior = problem.priors.body
        mean_curvature = over_all_unknowns(prior.curvature, 1, problem.joint_count)
        return self.changed(flow=pad_flow(prior.flow), mean_curvature=mean_curvature)

    def residuals(self, skeleton: Skeleton, data: None) -> Float[jax.Array, "1 D"]:
        return latent(self.flow, features(skeleton.local[1:BODY_JOINT_COUNT]))[None]

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        residuals = run_if(self.weight > 0, lambda: self.residuals(skeleton, None))  # type: ignore[arg-type]
        return Curvature(self.weights_of(residuals, observation)[0] * self.mean_curvature)


class BodyPriorTerm(PaperBodyPriorTerm):
    """The same under a Cauchy loss, so that the data win where they insist on a pose that the flow has never seen.

    It adds joint limits, which keep knees and elbows from bending backwards. Legs that a take never shows are held at
    rest, since the flow would make them kneel, kick or sit to suit the arms. The weight scales neither.
    """

    weight = 0.5
    robust_loss = Cauchy(150**0.5)
    rest: Float[Array, "J 6"]
    rest_stiffness: Float[Array, " J"]

    def prepare(self, problem: "Problem") -> Self:
        rest = np.tile(np.eye(3), (problem.joint_count, 1, 1))
        rest[1:BODY_JOINT_COUNT] = problem.priors.body.examples[0]
        rest_stiffness = REST_STIFFNESS * _never_shown(problem)[: problem.joint_count]
        return super().prepare(problem).changed(rest=to_6d(rest), rest_stiffness=rest_stiffness)

    def is_active(self, observation: Observation) -> Bool[jax.Array, ""]:
        return (self.weight > 0) | self.rest_stiffness.any()

    def cost(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, ""]:
        backwards = jnp.minimum(hinge_flexion(skeleton.local) - STRAIGHTEST, 0)
        limits = self._limit_stiffness * (backwards**2).sum()
        resting = (self.rest_stiffness[:, None] * (to_6d(skeleton.local) - self.rest) ** 2).sum()
        return super().cost(skeleton, observation) + (limits + resting)

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        limits = self._limit_stiffness * (hinge_flexion(skeleton.local) < STRAIGHTEST)
        diagonal = jnp.pad(self.rest_stiffness, (0, 1))[:, None] * CURVATURE_OF_6D
        diagonal = diagonal.at[HINGES].add(limits[:, None] * HINGE_AXES**2)
        return super().curvature(skeleton, observation, twist_axes)._replace(diagonal=diagonal)

    @property
    def _limit_stiffness(self) -> Float[jax.Array, ""]:
        return jnp.where(self.weight > 0, np.float32(LIMIT_STIFFNESS), 0)


def _never_shown(problem: "Problem") -> Bool[np.ndarray, " J"]:
    """The legs, if no site on them is ever recorded, and then also the spine beneath the lowest site."""
    shown = problem.shown_joints
    legs = SUBTREE[[JOINT["left_hip"], JOINT["right_hip"]]].any(0)
    spine = np.isin(np.arange(JOINT_COUNT), [JOINT[f"spine{number}"] for number in (1, 2, 3)])
    shown_beneath = (shown & SUBTREE.T & ~np.eye(JOINT_COUNT, dtype=bool)).any(1)
    return (legs | (spine & ~shown_beneath)) & ~shown[legs].any()

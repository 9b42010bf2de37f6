"""Temporal: the distance from the pose that the neighbouring frames predict. Equation 5 of the paper."""

from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_local
from bodyfit.body.skinning import Pose
from bodyfit.fitting.skeleton import Skeleton
from bodyfit.fitting.term import Curvature, Observation, Term
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import to_6d

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem

CURVATURE_OF_6D = np.array([1, 1, 2], np.float32)
"""Of a squared 6D difference, by a rotation about each axis. One about z moves both of the columns."""
BODY_PRECISION = 60.0
FINGER_PRECISION = 3.0
"""In the first pass, at 120 Hz: enough to hold what the data leave free, too little to cause lag."""
HOLDING_PRECISION = 1e7
"""Keeps a joint where the prediction puts it, whatever the other terms say."""


class Prediction(NamedTuple):
    rotations: Float[Array, "... J 6"]
    """Parent-relative. The pelvis's is its world orientation."""
    pelvis: Float[Array, "... 3"]

    @staticmethod
    def of(pose: Pose) -> "Prediction":
        return Prediction(to_6d(to_local(pose.world)), pose.pelvis)


class TemporalTerm(Term):
    """r = the difference from a `Prediction`, in 6D for each joint and last in metres for the pelvis's position.

    Tracking supplies the prediction and its precision: first the extrapolated pose, and then what the frames
    on both sides say (`fitting.smoothing`).
    """

    name = "temporal"
    guides_start = True
    is_evidence = False
    momentum = 0.8
    """The share of its velocity that a bone is predicted to keep."""
    causal = False
    """Whether a frame depends on earlier frames alone. If so there is one pass, in order, and no smoothing."""

    def prepare(self, problem: "Problem") -> Self:
        # The weight goes into the precision, so that a frame with no data can be held in place even at a lambda of 0.
        return self.changed(weight=1.0)

    def observe(self, problem: "Problem", frames: Int[np.ndarray, " T"]) -> Observation:
        """No pull at all, until tracking gives one."""
        count = len(frames)
        nothing = Prediction(np.zeros((count, problem.joint_count, 6)), np.zeros((count, 3)))
        return Observation(nothing, np.zeros((count, problem.joint_count + 1)))

    def first_pass_precision(self, joint_count: int, fps: float) -> Float[np.ndarray, " J+1"]:
        precision = np.full(joint_count + 1, float(self.weight))
        precision *= BODY_PRECISION * min(1, fps / 120) ** 2
        precision[BODY_JOINT_COUNT:-1] *= FINGER_PRECISION / BODY_PRECISION
        return precision

    def residuals(self, skeleton: Skeleton, data: Prediction) -> Float[jax.Array, "J+1 6"]:
        displacement = jnp.pad(skeleton.pelvis - data.pelvis, (0, 3))
        return jnp.concatenate([to_6d(skeleton.local) - data.rotations, displacement[None]])

    def is_active(self, observation: Observation) -> None:
        return None

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        weights = self.weights_of(self.residuals(skeleton, observation.values), observation)
        return Curvature(diagonal=(weights[:, None] * CURVATURE_OF_6D).at[-1].set(weights[-1]))


class PaperTemporalTerm(TemporalTerm):
    """The prediction is the previous frame, which drags the fit behind the motion."""

    weight = 30.0  # Per unit of 6D rotation squared, and per m².
    momentum = 0.0
    causal = True

    def first_pass_precision(self, joint_count: int, fps: float) -> Float[np.ndarray, " J+1"]:
        return np.full(joint_count + 1, float(self.weight))

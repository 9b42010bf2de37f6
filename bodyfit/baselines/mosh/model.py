"""How MoSh++ sees a body: axis-angle joints, markers in frames of three vertices, and a Gaussian mixture as prior.

A pose's unknowns are the pelvis's position, and then the axis-angle of every joint but the toes. Each joint turns
from a rest orientation: the pelvis from some nearby one, and the fingers from a relaxed hand.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.model import Body
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_COUNT, PARENTS
from bodyfit.body.skinning import apply_levers, bone_orientations, hold_fingers, levers_of
from bodyfit.fitting.runtime import compiled
from bodyfit.geometry.arrays import Array, dot
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import about_axis, compose, frame_from, rotate, transpose

PRIOR_FILE = Path(__file__).parent.with_name("mosh_prior.npz")
TOES = [JOINT["left_foot"], JOINT["right_foot"]]
USUAL_MARKER_COUNT = 46
"""The markers' weight is scaled as if there were always this many."""
FINGER_WEIGHT = 1.5


class Weights(NamedTuple):
    """They multiply residuals, in metres and radians, before those are squared. The defaults are the published ones.

    Those of stage I are for its first round.
    """

    calibration_markers: float = 75
    calibration_prior: float = 3
    betas: float = 10
    layout: float = 300
    """On a marker's offset from its place in the layout."""
    standoff: float = 1e4
    tracking_markers: float = 400
    tracking_prior: float = 1.6
    velocity: float = 2.5
    """On the pose's departure from a constant velocity."""


PUBLISHED_WEIGHTS = Weights()


class ShapeSpace(NamedTuple):
    """The shapes that stage I may choose from: betas = mean + basis · x, where x is standard normal."""

    mean: Float[np.ndarray, " B"]
    basis: Float[np.ndarray, "B components"]


class Calibration(NamedTuple):
    """A subject's shape, and each marker's coordinates in the frame of its three nearest vertices."""

    labels: tuple[str, ...]
    betas: Float[np.ndarray, " B"]
    corners: Int[np.ndarray, "K 3"]
    coefficients: Float[np.ndarray, "K 3"]
    rest: Float[np.ndarray, "J 3 3"]
    """52 joints if there are finger markers, or else 22."""


class Mixture(NamedTuple):
    """Eight Gaussians over the 63 axis-angle values of the body's joints."""

    weights: Float[Array, " 8"]
    means: Float[Array, "8 63"]
    whitening: Float[Array, "8 63 63"]

    def residuals(self, angles: Float[jax.Array, "J 3"]) -> Float[jax.Array, " 64"]:
        """Residuals whose squares sum to the likeliest component's negative log density, up to a constant."""
        centred = angles[1:BODY_JOINT_COUNT].ravel() - self.means
        volumes = jnp.log(self.weights) + jnp.log(jnp.diagonal(self.whitening, axis1=1, axis2=2)).sum(1)
        floors = volumes.max() - volumes + 1e-6
        whitened = jnp.einsum("ci,cij->cj", jax.lax.stop_gradient(centred), self.whitening)
        best = jnp.argmin((whitened**2).sum(1) / 2 + floors)
        return jnp.append(np.sqrt(0.5) * centred[best] @ self.whitening[best], jnp.sqrt(floors[best]))


@cache
def mixture() -> Mixture:
    """The shipped pose prior."""
    return Mixture(**np.load(PRIOR_FILE))


def free_joints(joint_count: int) -> Int[np.ndarray, " free"]:
    """The joints that are solved for: all but the toes."""
    return np.setdiff1d(np.arange(joint_count), TOES)


def joint_angles(unknowns: Float[jax.Array, " n"]) -> Float[jax.Array, "J 3"]:
    """Every joint's axis-angle, with zero for the toes."""
    free = unknowns[3:].reshape(-1, 3)
    return jnp.zeros((len(free) + len(TOES), 3)).at[free_joints(len(free) + len(TOES))].set(free)


def skin_points(
    levers: Float[Array, "S bones 3"],
    twist_axes: Float[Array, "helpers 3"],
    rest: Float[Array, "J 3 3"],
    unknowns: Float[jax.Array, " n"],
) -> Float[jax.Array, "S 3"]:
    """Points of the body in a pose, in metres.

    Args:
        levers: The points, from `body.skinning.levers_of`.
        twist_axes: The body's.
        rest: Each joint's parent-relative rotation when its unknowns are zero.
        unknowns: The pose.
    """
    angles = joint_angles(unknowns)
    size = jnp.sqrt(dot(angles, angles) + 1e-12)
    turns = compose(rest, about_axis(angles / size[:, None], jnp.cos(size), jnp.sin(size)))
    # Each pass doubles the length of the chains that are joined. The last entry stands above the root.
    world = jnp.concatenate([turns, jnp.eye(3)[None]])
    above = np.r_[PARENTS[: len(turns)], -1]
    while (above >= 0).any():
        world = compose(world[above], world)
        above = above[above]
    return apply_levers(levers, bone_orientations(world[:-1], twist_axes)) + unknowns[:3]


_skin_points = compiled(skin_points)


def in_frames(corners: Float[Array, "K 3 3"], markers: Float[Array, "K 3"]) -> Float[Array, "K 3"]:
    """Each marker's coordinates in the frame of its three vertices."""
    return rotate(transpose(_frames(corners)), markers - corners[:, 0])


def from_frames(corners: Float[Array, "... K 3 3"], coefficients: Float[Array, "K 3"]) -> Float[Array, "... K 3"]:
    """The inverse of `in_frames`."""
    return corners[..., 0, :] + rotate(_frames(corners), coefficients)


def _frames(corners: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    return frame_from(corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :])


def corner_levers(
    body: Body, hand: Float[np.ndarray, "15 3 3"] | None, calibration: Calibration
) -> Float[np.ndarray, "3K bones 3"]:
    """The levers of the markers' vertices. Fingers that are not solved for are held in `hand`, if that is given."""
    shaped = body.shaped(calibration.betas)
    corners = calibration.corners.ravel()
    levers = levers_of(body, shaped[-JOINT_COUNT:], shaped[corners], body.skin_weights[corners])
    return levers if hand is None or len(calibration.rest) == JOINT_COUNT else hold_fingers(levers, hand)


def initial_pose(
    body: Body, hand: Float[np.ndarray, "15 3 3"], calibration: Calibration, observed: Float[np.ndarray, "K 3"]
) -> tuple[Float[np.ndarray, "J 3 3"], Float[np.ndarray, " n"]]:
    """The prior's mean pose, aligned rigidly with one frame's markers: the joints' rests, and the unknowns."""
    rest = calibration.rest.copy()
    angles = np.zeros((len(rest), 3))
    angles[1:BODY_JOINT_COUNT] = (mixture().weights @ mixture().means).reshape(-1, 3)
    x = np.r_[0, 0, 0, angles[free_joints(len(rest))].ravel()]
    seen = np.isfinite(observed[:, 0])
    levers = corner_levers(body, hand, calibration)
    corners = np.array(_skin_points(levers, body.twist_axes, rest, x)).reshape(-1, 3, 3)
    rest[0], x[:3] = align(from_frames(corners, calibration.coefficients)[seen], observed[seen], np.ones(seen.sum()))
    return rest, x


def pose_residuals(
    misses: Float[jax.Array, "K 3"],
    marker_weights: Float[jax.Array, " K"],
    prior: Mixture,
    prior_weight: Float[jax.Array, ""],
    unknowns: Float[jax.Array, " n"],
) -> Float[jax.Array, " residuals"]:
    """The weighted residuals that both stages share: the markers' misses, the body's prior and the fingers' pull."""
    angles = joint_angles(unknowns)
    fingers = FINGER_WEIGHT * angles[BODY_JOINT_COUNT:].ravel()
    return jnp.concatenate(
        [(marker_weights[:, None] * misses).ravel(), prior_weight * prior.residuals(angles), fingers]
    )


def normal_equations(residuals: Float[jax.Array, " m"], jacobian: Float[jax.Array, "m n"]) -> tuple[jax.Array, ...]:
    """rᵀr, Jᵀr and JᵀJ."""
    return residuals @ residuals, residuals @ jacobian, jacobian.T @ jacobian

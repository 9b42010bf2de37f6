"""How MoSh++ sees a body: axis-angle joints, markers in frames of three vertices, and a Gaussian mixture as prior."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, PARENTS
from bodyfit.body.skinning import bone_orientations, carry
from bodyfit.geometry.arrays import Array, dot
from bodyfit.geometry.rotations import about_axis, compose, frame_from, rotate, transpose

PRIOR_FILE = Path(__file__).with_name("mosh_prior.npz")
TOES = [JOINT["left_foot"], JOINT["right_foot"]]


class Mixture(NamedTuple):
    weights: Float[Array, " 8"]
    means: Float[Array, "8 63"]
    whitening: Float[Array, "8 63 63"]

    def residuals(self, angles: Float[jax.Array, "J 3"]) -> Float[jax.Array, " 64"]:
        """Of the component that explains the pose best."""
        centred = angles[1:BODY_JOINT_COUNT].ravel() - self.means
        volumes = jnp.log(self.weights) + jnp.log(jnp.diagonal(self.whitening, axis1=1, axis2=2)).sum(1)
        floors = volumes.max() - volumes + 1e-6
        whitened = jnp.einsum("ci,cij->cj", jax.lax.stop_gradient(centred), self.whitening)
        best = jnp.argmin((whitened**2).sum(1) / 2 + floors)
        return jnp.append(np.sqrt(0.5) * centred[best] @ self.whitening[best], jnp.sqrt(floors[best]))


@cache
def mixture() -> Mixture:
    return Mixture(**np.load(PRIOR_FILE))


def free_joints(joint_count: int) -> np.ndarray:
    return np.setdiff1d(np.arange(joint_count), TOES)


def angles_of(unknowns: Float[jax.Array, " n"]) -> Float[jax.Array, "J 3"]:
    """The unknowns are the pelvis's position, and then the angles of every joint but the toes."""
    free = unknowns[3:].reshape(-1, 3)
    return jnp.zeros((len(free) + len(TOES), 3)).at[free_joints(len(free) + len(TOES))].set(free)


def posed(
    levers: Float[Array, "S bones 3"], twist_axes: Array, rest: Float[Array, "J 3 3"], unknowns: jax.Array
) -> jax.Array:
    """Each joint turns from its `rest`: the pelvis from some nearby orientation, the fingers from a relaxed hand."""
    angles = angles_of(unknowns)
    size = jnp.sqrt(dot(angles, angles) + 1e-12)
    turns = compose(rest, about_axis(angles / size[:, None], jnp.cos(size), jnp.sin(size)))
    # Each pass doubles the length of the chains that are joined. The last entry stands above the root.
    world = jnp.concatenate([turns, jnp.eye(3)[None]])
    above = np.r_[PARENTS[: len(turns)], -1]
    while (above >= 0).any():
        world = compose(world[above], world)
        above = above[above]
    return carry(levers, bone_orientations(world[:-1], twist_axes)) + unknowns[:3]


def in_frames(corners: Float[Array, "K 3 3"], markers: Float[Array, "K 3"]) -> Float[Array, "K 3"]:
    return rotate(transpose(_frames(corners)), markers - corners[:, 0])


def from_frames(corners: Float[Array, "... K 3 3"], coefficients: Float[Array, "K 3"]) -> Float[Array, "... K 3"]:
    return corners[..., 0, :] + rotate(_frames(corners), coefficients)


def _frames(corners: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    return frame_from(corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :])

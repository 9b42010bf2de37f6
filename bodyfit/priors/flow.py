"""A normalizing flow over 6D rotations: invertible linear maps between additive coupling layers.

A coupling layer shifts the second half of its input by a function of the first, which keeps volume. The Jacobian's
determinant is thus a constant, and ‖NF(θ)‖² is exactly twice the negative log-likelihood, up to a constant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import from_6d, to_6d


class Coupling(NamedTuple):
    to_hidden: Float[Array, "half H"]
    hidden_bias: Float[Array, " H"]
    to_shift: Float[Array, "H half"]
    mix: Float[Array, "D D"]
    mix_bias: Float[Array, " D"]


class Flow(NamedTuple):
    mean: Float[Array, " D"]
    whitening: Float[Array, "D D"]
    couplings: tuple[Coupling, ...]


def features(rotations: Float[Array, "... N 3 3"]) -> Float[Array, "... D"]:
    return to_6d(rotations).reshape(*rotations.shape[:-3], -1)


def latent(flow: Flow, x: Float[Array, "... D"]) -> Float[Array, "... D"]:
    z = (x - flow.mean) @ flow.whitening
    for layer in flow.couplings:
        z = _shifted(layer, z, 1) @ layer.mix + layer.mix_bias
    return z


def padded(flow: Flow) -> Flow:
    """With zeros after each half of the latent, up to a length that fills vector registers. It is a third faster."""
    half = len(flow.mean) // 2
    halves = np.eye(half, half + -half % 16, dtype=np.float32)
    both = np.kron(np.eye(2, dtype=np.float32), halves)
    layers = (
        Coupling(halves.T @ to_hidden, hidden_bias, to_shift @ halves, both.T @ mix @ both, mix_bias @ both)
        for to_hidden, hidden_bias, to_shift, mix, mix_bias in flow.couplings
    )
    return Flow(flow.mean, flow.whitening @ both, tuple(layers))


def pose_of(flow: Flow, z: Float[Array, "... D"]) -> Float[np.ndarray, "... N 3 3"]:
    """The flow's inverse, made orthonormal."""
    for layer in reversed(flow.couplings):
        z = _shifted(layer, (z - layer.mix_bias) @ jnp.linalg.inv(layer.mix), -1)
    x = z @ jnp.linalg.inv(flow.whitening) + flow.mean
    return from_6d(np.asarray(x).reshape(*x.shape[:-1], -1, 6))


def log_density(flow: Flow, x: Float[Array, "... D"]) -> Float[Array, "..."]:
    volume = sum(jnp.linalg.slogdet(matrix)[1] for matrix in (flow.whitening, *(c.mix for c in flow.couplings)))
    return volume - ((latent(flow, x) ** 2).sum(-1) + x.shape[-1] * np.log(2 * np.pi)) / 2


def _shifted(layer: Coupling, z: Float[Array, "... D"], sign: int) -> Float[Array, "... D"]:
    first, second = jnp.split(z, 2, axis=-1)
    hidden = jax.nn.squareplus(first @ layer.to_hidden + layer.hidden_bias)
    return jnp.concatenate([first, second + sign * (hidden @ layer.to_shift)], axis=-1)

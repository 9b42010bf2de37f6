"""A normalizing flow over 6D rotations: invertible linear maps between additive coupling layers.

A coupling layer shifts the second half of its input by a function of the first, which keeps volume. The Jacobian's
determinant is thus a constant, and ‖NF(θ)‖² is exactly twice the negative log-likelihood, up to a constant.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.geometry.arrays import Array
from bodyfit.geometry.rotations import from_6d, to_6d


class Coupling(NamedTuple):
    """One layer: z₂ ← z₂ + squareplus(z₁ to_hidden + hidden_bias) to_shift, and then z ← z mix + mix_bias."""

    to_hidden: Float[Array, "half H"]
    hidden_bias: Float[Array, " H"]
    to_shift: Float[Array, "H half"]
    mix: Float[Array, "D D"]
    mix_bias: Float[Array, " D"]


class Flow(NamedTuple):
    """The input is centred and whitened, and then passes through the layers in order."""

    mean: Float[Array, " D"]
    whitening: Float[Array, "D D"]
    couplings: tuple[Coupling, ...]


def features(rotations: Float[Array, "... N 3 3"]) -> Float[Array, "... D"]:
    """The flow's input for N joints' local rotations: six numbers a joint."""
    return to_6d(rotations).reshape(*rotations.shape[:-3], -1)


def latent(flow: Flow, x: Float[Array, "... D"]) -> Float[Array, "... D"]:
    """NF(x), which is standard normal over the poses that the flow was trained on."""
    z = (x - flow.mean) @ flow.whitening
    for layer in flow.couplings:
        z = _couple(layer, z, 1) @ layer.mix + layer.mix_bias
    return z


def pad_flow(flow: Flow) -> Flow:
    """The same flow with zeros after each half of the latent, to a multiple of 16.

    That fills the vector registers, and makes it a third faster.
    """
    half = len(flow.mean) // 2
    pad_half = np.eye(half, half + -half % 16, dtype=np.float32)
    pad_both = np.kron(np.eye(2, dtype=np.float32), pad_half)
    layers = tuple(
        Coupling(
            to_hidden=pad_half.T @ layer.to_hidden,
            hidden_bias=layer.hidden_bias,
            to_shift=layer.to_shift @ pad_half,
            mix=pad_both.T @ layer.mix @ pad_both,
            mix_bias=layer.mix_bias @ pad_both,
        )
        for layer in flow.couplings
    )
    return Flow(flow.mean, flow.whitening @ pad_both, layers)


def pose_of(flow: Flow, z: Float[Array, "... D"]) -> Float[np.ndarray, "... N 3 3"]:
    """The local rotations that have this latent: the flow's inverse, made orthonormal."""
    for layer in reversed(flow.couplings):
        z = _couple(layer, (z - layer.mix_bias) @ jnp.linalg.inv(layer.mix), -1)
    x = z @ jnp.linalg.inv(flow.whitening) + flow.mean
    return from_6d(np.asarray(x).reshape(*x.shape[:-1], -1, 6))


def log_density(flow: Flow, x: Float[Array, "... D"]) -> Float[Array, "..."]:
    """log p(x) = log |det ∂NF/∂x| − (‖NF(x)‖² + D log 2π) / 2, in nats."""
    linear_maps = (flow.whitening, *(layer.mix for layer in flow.couplings))
    log_determinant = sum(jnp.linalg.slogdet(matrix)[1] for matrix in linear_maps)
    return log_determinant - ((latent(flow, x) ** 2).sum(-1) + x.shape[-1] * np.log(2 * np.pi)) / 2


def _couple(layer: Coupling, z: Float[Array, "... D"], sign: int) -> Float[Array, "... D"]:
    """A layer's additive coupling or, with a `sign` of −1, its inverse."""
    first, second = jnp.split(z, 2, axis=-1)
    linear = first @ layer.to_hidden + layer.hidden_bias
    hidden = (linear + jnp.sqrt(linear**2 + 4)) / 2  # JAX's own squareplus guards against overflow, which is slower.
    return jnp.concatenate([first, second + sign * (hidden @ layer.to_shift)], axis=-1)

"""Maximum-likelihood training of a flow, and its comparison with simpler densities."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float
from sklearn.cluster import MiniBatchKMeans
from sklearn.mixture import GaussianMixture

from bodyfit.capture.progress import Advance
from bodyfit.geometry.rotations import compose, from_small_vector
from bodyfit.priors.flow import Coupling, Flow, features, latent, log_density, pose_of
from bodyfit.priors.prior import Prior

NOISE = 0.1
"""The standard deviation added to each number of the 6D rotations. Rotations fill only a thin sheet of that space, and
without noise the flow would lock every direction that the data never moved in."""
BATCH = 256
STEPS_AT_ONCE = 100
EXAMPLE_COUNT = 256
COUPLINGS = 4


def balance(poses: Float[np.ndarray, "N J 3 3"]) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, "E J 3 3"]]:
    """Cluster poses by k-means, so that rare kinds count for more in training.

    Returns:
        Each pose's sampling probability, in proportion to its cluster's size to the power −0.7; and the pose nearest to
            each cluster's centre, largest cluster first.
    """
    x = features(poses)
    clustering = MiniBatchKMeans(min(EXAMPLE_COUNT, len(x)), batch_size=4096, n_init=1, random_state=0).fit(x)
    kind = clustering.labels_
    sizes = np.bincount(kind)
    nearest_first = np.linalg.norm(x - clustering.cluster_centers_[kind], axis=1).argsort()
    kinds, first = np.unique(kind[nearest_first], return_index=True)
    probabilities = sizes[kind] ** -0.7
    return probabilities / probabilities.sum(), poses[nearest_first[first][np.argsort(-sizes[kinds])]]


def noisy_sample(
    poses: np.ndarray, probabilities: np.ndarray | None, count: int, seed: int
) -> Float[np.ndarray, "count D"]:
    """The flow's features of `count` poses, drawn with these probabilities or else evenly, with `NOISE` added."""
    rng = np.random.default_rng(seed)
    x = features(poses[rng.choice(len(poses), count, p=probabilities)])
    return x + NOISE * rng.standard_normal(x.shape, np.float32)


def train(
    poses: Float[np.ndarray, "N J 3 3"],
    probabilities: Float[np.ndarray, " N"],
    examples: Float[np.ndarray, "E J 3 3"],
    hidden: int,
    steps: int,
    advance: Advance,
) -> Prior:
    """Train a normalising flow by maximum likelihood, with Adam. It starts as the poses' Gaussian.

    Args:
        poses: Local joint rotations.
        probabilities: With which each is drawn.
        examples: Typical poses, which the prior keeps as starts for the solver.
        hidden: Units in each coupling layer.
        steps: Of the optimiser, each on `BATCH` poses.
        advance: Is told the steps as they are done.
    """
    x = noisy_sample(poses, probabilities, 50_000, seed=0)
    variances, directions = np.linalg.eigh(np.cov(x.T))
    whitening = jnp.asarray(directions / np.sqrt(variances))[:, ::-1]
    flow = Flow(jnp.asarray(x.mean(0)), whitening, _first_couplings(x.shape[1], hidden))
    optimiser = optax.chain(optax.clip_by_global_norm(50.0), optax.adam(optax.cosine_decay_schedule(2e-3, steps)))

    def step(state: Any, batch: jax.Array) -> tuple[Any, None]:
        couplings, moments = state
        gradient = jax.grad(lambda layers: -log_density(flow._replace(couplings=layers), batch).mean())(couplings)
        update, moments = optimiser.update(gradient, moments)
        return (optax.apply_updates(couplings, update), moments), None

    run = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0])
    state = (flow.couplings, optimiser.init(flow.couplings))
    for done in range(0, steps, STEPS_AT_ONCE):
        count = min(STEPS_AT_ONCE, steps - done)
        batches = noisy_sample(poses, probabilities, count * BATCH, seed=1 + done).reshape(count, BATCH, -1)
        state = jax.block_until_ready(run(state, batches))
        advance(count)
    flow = jax.device_get(flow._replace(couplings=state[0]))
    typical = poses[np.random.default_rng(0).choice(len(poses), 512, p=probabilities)]
    likeliest = pose_of(flow, np.zeros((1, x.shape[1]), np.float32))
    return Prior(flow, _mean_curvature(flow, typical), np.concatenate([likeliest, examples]))


def held_out_likelihoods(
    flow: Flow, poses: np.ndarray, probabilities: np.ndarray, held_out: np.ndarray
) -> dict[str, float]:
    """The mean log-likelihood of `held_out` poses in nats, under the flow and under Gaussian mixtures, by name.

    The mixtures are fitted to `poses`, with the probabilities and the noise that the flow was trained with.
    """
    seen = noisy_sample(poses, probabilities, 60_000, seed=0)
    unseen = noisy_sample(held_out, None, 20_000, seed=1)
    scores = {"flow": float(log_density(flow, unseen).mean())}
    for name, components in (("Gaussian", 1), ("mixture of 8 Gaussians", 8), ("mixture of 32 Gaussians", 32)):
        mixture = GaussianMixture(components, tol=0.05, random_state=0).fit(seen.astype(float))
        scores[name] = float(mixture.score(unseen))
    return scores


def _first_couplings(size: int, hidden: int) -> tuple[Coupling, ...]:
    """Layers that start as the identity but for swapping the halves, so that training starts from the Gaussian."""
    rng = np.random.default_rng(0)
    half = size // 2
    swap = np.roll(np.eye(size), half, axis=1)
    layers = [
        (rng.normal(0, half**-0.5, (half, hidden)), rng.normal(0, 0.5, hidden), np.zeros((hidden, half)), swap)
        for _ in range(COUPLINGS)
    ]
    return tuple(Coupling(*map(jnp.asarray, (*layer, np.zeros(size)))) for layer in layers)


def _mean_curvature(flow: Flow, poses: Float[np.ndarray, "N J 3 3"]) -> Float[np.ndarray, "3J 3J"]:
    """The mean of JᵀJ over these poses, with J the latent's Jacobian in small turns of the joints."""

    def latent_after(turns: jax.Array, pose: jax.Array) -> jax.Array:
        return latent(flow, features(compose(pose, from_small_vector(turns.reshape(-1, 3)))))

    jacobians = np.asarray(jax.jit(jax.vmap(jax.jacfwd(latent_after), (None, 0)))(jnp.zeros(3 * poses.shape[1]), poses))
    rows = jacobians.reshape(-1, jacobians.shape[-1])
    return rows.T @ rows / len(poses)

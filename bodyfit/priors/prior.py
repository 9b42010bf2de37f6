"""A trained pose prior, and the two that ship with the package."""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import ASSETS
from bodyfit.body.skeleton import BODY_JOINT_COUNT, HAND_JOINT_COUNT
from bodyfit.capture.errors import InputError
from bodyfit.geometry.arrays import Array
from bodyfit.priors.flow import Coupling, Flow

Kind = Literal["body", "hand"]
JOINTS_OF_KIND: dict[Kind, int] = {"body": BODY_JOINT_COUNT - 1, "hand": HAND_JOINT_COUNT}
FORMAT_VERSION = 1


class Prior(NamedTuple):
    """A density over the local rotations of N joints: the body's less the pelvis, or the left hand's."""

    flow: Flow
    curvature: Float[Array, "3N 3N"]
    """The mean of JᵀJ over training poses, J being the latent's derivative by a small turn of each joint."""
    examples: Float[Array, "E N 3 3"]
    """Poses spread over the training set, from which a fit can start. The first is the likeliest pose."""

    @property
    def kind(self) -> Kind:
        return "hand" if self.examples.shape[1] == HAND_JOINT_COUNT else "body"


class Priors(NamedTuple):
    """The two that a fit uses. The right hand is mirrored into the left's."""

    body: Prior
    hand: Prior


def prior_to_arrays(prior: Prior) -> dict[str, Any]:
    """The arrays of a prior's npz file. Each field of the coupling layers is stacked into one."""
    layers = {name: np.stack([getattr(layer, name) for layer in prior.flow.couplings]) for name in Coupling._fields}
    arrays = {"mean": prior.flow.mean, "whitening": prior.flow.whitening, "curvature": prior.curvature}
    arrays |= {"examples": prior.examples, **layers}
    return {"format_version": FORMAT_VERSION} | {key: np.asarray(value, np.float32) for key, value in arrays.items()}


def prior_from_arrays(arrays: dict[str, np.ndarray]) -> Prior:
    """The inverse of `prior_to_arrays`. Raises `InputError` for a format that is too new."""
    if arrays["format_version"] > FORMAT_VERSION:
        raise InputError("a newer bodyfit wrote this prior. Upgrade bodyfit.")
    layers = tuple(Coupling(*layer) for layer in zip(*(arrays[name] for name in Coupling._fields), strict=True))
    return Prior(Flow(arrays["mean"], arrays["whitening"], layers), arrays["curvature"], arrays["examples"])


@cache
def default_priors() -> Priors:
    """The priors that ship with bodyfit."""
    body = prior_from_arrays(dict(np.load(ASSETS / "body_prior.npz")))
    hand = prior_from_arrays(dict(np.load(ASSETS / "hand_prior.npz")))
    return Priors(body, hand)

"""One frame's loss: the sum of the terms, and its Gauss-Newton matrix."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.collision.contacts import Contacts
from bodyfit.fitting.steps import Skeleton, arms, gradient_by_step, jacobian_rows, site_curvature, sites_last, stepped
from bodyfit.fitting.terms import body_prior, collision, depth, hand_prior, keypoints, markers, temporal
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.branching import if_so

DATA_TERMS = {"markers": markers, "keypoints": keypoints, "depth": depth}
"""In the order of their sites. `Loss` and `Frame` have a field of each name."""


class Loss(NamedTuple):
    """What holds for a whole take. The S sites are the markers, padded, the keypoints, and the depth's."""

    levers: Float[Array, "bones 3 S"]
    twist_axes: Float[Array, "helpers 3"]
    markers: markers.MarkerTerm
    keypoints: keypoints.KeypointTerm | None
    collision: collision.CollisionTerm | collision.PaperCollisionTerm
    body_prior: body_prior.BodyPriorTerm
    hand_prior: hand_prior.HandPriorTerm | None
    depth: depth.DepthTerm | None


class Frame(NamedTuple):
    """What changes from frame to frame."""

    markers: markers.MarkerData
    keypoints: keypoints.KeypointData | None
    temporal: temporal.TemporalData
    depth: depth.DepthData | None


def find_contacts(loss: Loss, pose: Pose) -> Contacts:
    return collision.find_contacts(loss.collision, bone_orientations(pose.world, loss.twist_axes))


def term_values(loss: Loss, frame: Frame, contacts: Contacts, pose: Pose) -> dict[str, Float[jax.Array, ""]]:
    at = Skeleton.of(pose, loss.twist_axes)
    values = _ever_present(loss, frame, at)
    return values | {name: term(getattr(at, field)) for name, (_, term, field) in _optional(loss, contacts).items()}


def total(loss: Loss, frame: Frame, contacts: Contacts, pose: Pose) -> Float[jax.Array, ""]:
    return sum(term_values(loss, frame, contacts, pose).values(), jnp.zeros(()))


def total_and_gradient(
    loss: Loss, frame: Frame, contacts: Contacts, start: Pose, step: Float[jax.Array, " n"]
) -> tuple[Float[jax.Array, ""], Float[jax.Array, " n"]]:
    """After a step from `start`. A term that is off, or has no contacts, takes no time."""
    at = Skeleton.of(stepped(start, step), loss.twist_axes)
    value, gradient = jax.value_and_grad(lambda at: sum(_ever_present(loss, frame, at).values()))(at)
    for acts, term, field in _optional(loss, contacts).values():
        more, slope = if_so(acts, jax.value_and_grad(term), getattr(at, field))
        value = value + more
        gradient = gradient._replace(**{field: getattr(gradient, field) + slope})
    return value, gradient_by_step(start, step, at, gradient, loss.twist_axes)


def _ever_present(loss: Loss, frame: Frame, at: Skeleton) -> dict[str, jax.Array]:
    values = data_values(loss, frame, arms(loss.levers, at.bones) + at.pelvis)
    return values | {"temporal": temporal.loss(frame.temporal, at.local, at.pelvis)}


def _optional(loss: Loss, contacts: Contacts) -> dict[str, tuple[jax.Array, Callable[[jax.Array], jax.Array], str]]:
    """For each of the other terms, whether it acts, and the term as a function of one field of the skeleton."""
    body = loss.body_prior
    hand = loss.hand_prior
    terms = {
        "collision": (contacts.active.any(), partial(loss.collision.loss, contacts), "bones"),
        "body_prior": ((body.weight > 0) | body.rest_stiffness.any(), partial(body_prior.loss, body), "local"),
    }
    return terms | ({"hand_prior": (hand.weight > 0, partial(hand_prior.loss, hand), "local")} if hand else {})


def data_values(loss: Loss, frame: Frame, sites: Float[jax.Array, "S 3"]) -> dict[str, Float[jax.Array, ""]]:
    return {name: module.loss(*arguments) for name, module, arguments in _data_terms(loss, frame, sites)}


def data_stiffness(loss: Loss, frame: Frame, sites: Float[jax.Array, "S 3"]) -> Float[jax.Array, "S 3 3"]:
    return jnp.concatenate([module.stiffness(*arguments) for _, module, arguments in _data_terms(loss, frame, sites)])


def precisions(frame: Frame) -> Float[jax.Array, " weights"]:
    """The frame's part in the Gauss-Newton matrix: each site's precision, over all views, and the temporal weights."""
    present = (data.precision for name in DATA_TERMS if (data := getattr(frame, name)) is not None)
    return jnp.concatenate([*(jnp.atleast_2d(precision).sum(0) for precision in present), frame.temporal.weights])


def _data_terms(loss: Loss, frame: Frame, sites: jax.Array) -> Iterator[tuple[str, ModuleType, tuple]]:
    """Those that the take has, each with its constants, its data and its own sites."""
    for name, module in DATA_TERMS.items():
        data = getattr(frame, name)
        if data is not None:
            count = data.precision.shape[-1]
            yield name, module, (getattr(loss, name), data, sites[:count])
            sites = sites[count:]


def gauss_newton(loss: Loss, frame: Frame, contacts: Contacts, pose: Pose) -> Float[jax.Array, "n n"]:
    """Approximates the loss's second derivative by a step from `pose`. Positive definite whatever the lambdas."""
    at = Skeleton.of(pose, loss.twist_axes)

    def by_sites(levers: jax.Array, stiffness: jax.Array, follows_pelvis: bool) -> jax.Array:
        return site_curvature(jacobian_rows(levers, at.bones, loss.twist_axes, follows_pelvis), stiffness)

    def by_contacts() -> jax.Array:
        pressing = loss.collision.stiffness(contacts, at.bones)
        return if_so(pressing.any(), lambda: by_sites(sites_last(contacts.levers), pressing, follows_pelvis=False))

    stiffness = data_stiffness(loss, frame, arms(loss.levers, at.bones) + at.pelvis)
    matrix = by_sites(loss.levers, stiffness, follows_pelvis=True) + if_so(contacts.active.any(), by_contacts)
    flow, stops = body_prior.curvature(loss.body_prior, at.local)
    if loss.hand_prior is not None:
        hands, finger_stops = hand_prior.curvature(loss.hand_prior, at.local)
        flow = flow + hands
        stops = stops + finger_stops
    diagonal = temporal.curvature(frame.temporal).at[: len(stops)].add(stops).T.ravel()
    identity = np.eye(len(matrix), dtype=np.float32)
    return (matrix + flow) * (2 + 2e-5 * identity) + 2 * identity * (diagonal + 0.1)[:, None]

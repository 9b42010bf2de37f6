"""One frame's loss: the sum of the terms, and its Gauss-Newton matrix."""

from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from bodyfit.body.skeleton import to_local
from bodyfit.body.skinning import Pose, bone_orientations, carry
from bodyfit.collision.contacts import Contacts
from bodyfit.fitting.steps import site_curvature, site_jacobian
from bodyfit.fitting.terms import body_prior, collision, depth, hand_prior, keypoints, markers, temporal
from bodyfit.geometry.arrays import Array

DATA_TERMS = {"markers": markers, "keypoints": keypoints, "depth": depth}
"""In the order of their sites. `Loss` and `Frame` have a field of each name."""


class Loss(NamedTuple):
    """What holds for a whole take. The S sites are the markers, padded, the keypoints, and the depth's."""

    levers: Float[Array, "S bones 3"]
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
    bones, local = bone_orientations(pose.world, loss.twist_axes), to_local(pose.world)
    values = data_values(loss, frame, carry(loss.levers, bones) + pose.pelvis)
    values["collision"] = loss.collision.loss(contacts, bones)
    values["body_prior"] = body_prior.loss(loss.body_prior, local)
    if loss.hand_prior is not None:
        values["hand_prior"] = hand_prior.loss(loss.hand_prior, local)
    values["temporal"] = temporal.loss(frame.temporal, local, pose.pelvis)
    return values


def total(loss: Loss, frame: Frame, contacts: Contacts, pose: Pose) -> Float[jax.Array, ""]:
    return sum(term_values(loss, frame, contacts, pose).values(), jnp.zeros(()))


def data_values(loss: Loss, frame: Frame, sites: Float[jax.Array, "S 3"]) -> dict[str, Float[jax.Array, ""]]:
    return {name: module.loss(*arguments) for name, module, arguments in _data_terms(loss, frame, sites)}


def data_stiffness(loss: Loss, frame: Frame, sites: Float[jax.Array, "S 3"]) -> Float[jax.Array, "S 3 3"]:
    return jnp.concatenate([module.stiffness(*arguments) for _, module, arguments in _data_terms(loss, frame, sites)])


def _data_terms(loss: Loss, frame: Frame, sites: jax.Array) -> Iterator[tuple[str, ModuleType, tuple]]:
    """Those that the take has, each with its constants, its data and its own sites."""
    for name, module in DATA_TERMS.items():
        if (data := getattr(frame, name)) is not None:
            count = data.precision.shape[-1]
            yield name, module, (getattr(loss, name), data, sites[:count])
            sites = sites[count:]


def gauss_newton(loss: Loss, frame: Frame, contacts: Contacts, pose: Pose) -> Float[jax.Array, "n n"]:
    """Approximates the loss's second derivative by a step from `pose`. Positive definite whatever the lambdas."""
    bones, joints = bone_orientations(pose.world, loss.twist_axes), len(pose.world)
    stiffness = data_stiffness(loss, frame, carry(loss.levers, bones) + pose.pelvis)
    matrix = site_curvature(site_jacobian(loss.levers, bones, loss.twist_axes, follows_pelvis=True), stiffness)

    pressing = loss.collision.stiffness(contacts, bones)
    matrix = jax.lax.cond(
        pressing.any(),
        lambda: (
            matrix
            + site_curvature(site_jacobian(contacts.levers, bones, loss.twist_axes, follows_pelvis=False), pressing)
        ),
        lambda: matrix,
    )
    flow, stops = body_prior.curvature(loss.body_prior, to_local(pose.world))
    if loss.hand_prior is not None:
        hands, finger_stops = hand_prior.curvature(loss.hand_prior, to_local(pose.world))
        flow, stops = flow + hands, stops + finger_stops
    matrix += flow
    diagonal = temporal.curvature(frame.temporal).at[:joints].add(stops).T.ravel()
    return 2 * jnp.where(jnp.eye(len(matrix), dtype=bool), (1 + 1e-5) * matrix + diagonal + 0.1, matrix)

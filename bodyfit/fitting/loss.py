"""One frame's loss: the sum of a list of terms, with its gradient and its Gauss-Newton matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.body.derivatives import apply_step, pose_jacobian_rows, sites_last, unknown_count
from bodyfit.body.skinning import Pose
from bodyfit.collision.contacts import Contacts
from bodyfit.fitting.runtime import on_processor
from bodyfit.fitting.skeleton import Skeleton, gradient_by_step, site_curvature
from bodyfit.fitting.term import ContactTerm, DataTerm, Observation, Term
from bodyfit.fitting.term_layout import TermLayout, split_term
from bodyfit.geometry.arrays import Array
from bodyfit.geometry.branching import run_if

type Frame = dict[str, Observation]
"""What changes from frame to frame, by the terms' names. A contact term that has no entry is left out."""

DAMPING = 0.1
RELATIVE_DAMPING = 1e-5
"""Added to the Gauss-Newton matrix's diagonal, which keeps it positive definite whatever the lambdas."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Loss:
    """What holds for a whole take, in a form that can be handed to a compiled program."""

    levers: Float[Array, "bones 3 S"]
    """Of the sites of all the data terms, in their order."""
    twist_axes: Float[Array, "helpers 3"]
    weights: dict[str, Float[Array, ""]]
    arrays: dict[str, list[Array]]
    """Each term's other numbers."""
    layouts: tuple[tuple[str, TermLayout], ...] = field(metadata={"static": True})

    @staticmethod
    def of(terms: Mapping[str, Term], levers: Float[np.ndarray, "S bones 3"], twist_axes: np.ndarray) -> "Loss":
        """From prepared terms."""
        split = {name: split_term(term) for name, term in terms.items()}
        loss = Loss(
            sites_last(levers),
            twist_axes,
            weights={name: float(term.weight) for name, term in terms.items()},
            arrays={name: arrays for name, (_, arrays) in split.items()},
            layouts=tuple((name, layout) for name, (layout, _) in split.items()),
        )
        return on_processor(loss)

    @cached_property
    def terms(self) -> dict[str, Term]:
        return {name: layout.joined(self.weights[name], self.arrays[name]) for name, layout in self.layouts}

    @property
    def is_built_in(self) -> bool:
        return all(layout.token is None for _, layout in self.layouts)

    def for_start(self) -> "Loss":
        """With a weight of zero on the terms that don't guide the search for a first pose."""
        off = {name: 0.0 for name, term in self.terms.items() if not term.guides_start}
        return replace(self, weights=self.weights | on_processor(off))


def no_contacts(loss: Loss) -> dict[str, Contacts]:
    return {name: term.no_contacts() for name, term in loss.terms.items() if isinstance(term, ContactTerm)}


def find_contacts(loss: Loss, pose: Pose) -> dict[str, Contacts]:
    skeleton = Skeleton.of(pose, loss.twist_axes)
    return {
        name: jax.lax.cond(term.weight > 0, partial(term.find_contacts, skeleton), partial(_never_touching, term))
        for name, term in loss.terms.items()
        if isinstance(term, ContactTerm)
    }


def _never_touching(term: ContactTerm) -> Contacts:
    return term.no_contacts()._replace(clearance=jnp.float32(np.inf))


def with_contacts(frame: Frame, contacts: Mapping[str, Contacts]) -> Frame:
    return frame | {name: Observation(found, 1.0) for name, found in contacts.items()}


def term_costs(loss: Loss, frame: Frame, pose: Pose) -> dict[str, Float[jax.Array, ""]]:
    skeleton = Skeleton.of(pose, loss.twist_axes)
    costs = data_costs(loss, frame, skeleton.positions(loss.levers))
    return costs | {name: term.cost(skeleton, observation) for name, term, observation in _other_terms(loss, frame)}


def total(loss: Loss, frame: Frame, pose: Pose) -> Float[jax.Array, ""]:
    return sum(term_costs(loss, frame, pose).values(), jnp.zeros(()))


def total_and_gradient(
    loss: Loss, frame: Frame, start: Pose, step: Float[jax.Array, " n"]
) -> tuple[Float[jax.Array, ""], Float[jax.Array, " n"]]:
    """The loss after a step from `start`, and its gradient by the step. A term that is not active takes no time."""
    skeleton = Skeleton.of(apply_step(start, step), loss.twist_axes)
    others = [(term, observation, term.is_active(observation)) for _, term, observation in _other_terms(loss, frame)]

    def unconditional(skeleton: Skeleton) -> jax.Array:
        costs = list(data_costs(loss, frame, skeleton.positions(loss.levers)).values())
        costs += [term.cost(skeleton, observation) for term, observation, active in others if active is None]
        return sum(costs, jnp.zeros(()))

    def conditional(term: Term, observation: Observation, fields: dict[str, jax.Array]) -> jax.Array:
        return term.cost(skeleton._replace(**fields), observation)

    value, gradient = jax.value_and_grad(unconditional)(skeleton)
    for term, observation, active in others:
        if active is not None:
            fields = {name: getattr(skeleton, name) for name in term.reads}
            cost, slopes = run_if(active, jax.value_and_grad(partial(conditional, term, observation)), fields)
            value += cost
            gradient = gradient._replace(**{name: getattr(gradient, name) + slopes[name] for name in term.reads})
    return value, gradient_by_step(start, step, skeleton, gradient, loss.twist_axes)


def gauss_newton(loss: Loss, frame: Frame, pose: Pose) -> Float[jax.Array, "n n"]:
    """Approximates the loss's second derivative by a step from `pose`."""
    return curvatures(loss, frame, pose)[0]


def curvatures(loss: Loss, frame: Frame, pose: Pose) -> tuple[Float[jax.Array, "n n"], Float[jax.Array, " J+1"]]:
    """The Gauss-Newton matrix, and the evidence.

    The evidence is the precision that the data give each joint's rotation, and last the pelvis's position, if all the
    rest is known. It is per rad² or m², and the mean over the three axes.
    """
    skeleton = Skeleton.of(pose, loss.twist_axes)
    jacobian = pose_jacobian_rows(loss.levers, skeleton.bones, loss.twist_axes)
    matrix = site_curvature(jacobian, data_stiffness(loss, frame, skeleton.positions(loss.levers)))
    evidence = jnp.diagonal(matrix)
    diagonal = jnp.zeros((len(pose.world) + 1, 3))
    for _, term, observation in _other_terms(loss, frame):
        curvature = partial(term.curvature, skeleton, observation, loss.twist_axes)
        part = run_if(term.is_active(observation), curvature) if isinstance(term, ContactTerm) else curvature()
        matrix += part.matrix
        diagonal += part.diagonal
        if term.is_evidence:
            evidence += jnp.diagonal(jnp.broadcast_to(part.matrix, matrix.shape))
            evidence += jnp.broadcast_to(part.diagonal, diagonal.shape).T.ravel()
    identity = np.eye(unknown_count(len(pose.world)), dtype=np.float32)
    matrix = matrix * (2 + 2 * RELATIVE_DAMPING * identity) + 2 * identity * (diagonal.T.ravel() + DAMPING)[:, None]
    return matrix, evidence.reshape(3, -1).mean(0)


def data_costs(loss: Loss, frame: Frame, positions: Float[jax.Array, "S 3"]) -> dict[str, Float[jax.Array, ""]]:
    """Of each data term, with the sites of all of them at these positions."""
    return {
        name: term.cost_of(term.residuals(sites, frame[name].values), frame[name])
        for name, term, sites in _data_terms(loss, frame, positions)
    }


def data_stiffness(loss: Loss, frame: Frame, positions: Float[jax.Array, "S 3"]) -> Float[jax.Array, "S 3 3"]:
    """Half their Gauss-Newton matrix by each site's position."""
    blocks = [term.stiffness(sites, frame[name]) for name, term, sites in _data_terms(loss, frame, positions)]
    return jnp.concatenate(blocks)


def precisions(frame: Frame) -> Float[jax.Array, " weights"]:
    """The frame's part in the Gauss-Newton matrix: every precision, a keypoint's summed over the views."""
    return jnp.concatenate([jnp.atleast_2d(observation.precision).sum(0) for observation in frame.values()])


def _data_terms(loss: Loss, frame: Frame, positions: jax.Array) -> Iterator[tuple[str, DataTerm, jax.Array]]:
    """Each with the positions of its own sites."""
    for name, term in loss.terms.items():
        if isinstance(term, DataTerm):
            count = frame[name].precision.shape[-1]
            yield name, term, positions[:count]
            positions = positions[count:]


def _other_terms(loss: Loss, frame: Frame) -> Iterator[tuple[str, Term, Observation]]:
    for name, term in loss.terms.items():
        if not isinstance(term, DataTerm) and (name in frame or not isinstance(term, ContactTerm)):
            yield name, term, frame.get(name, Observation(None, 1.0))

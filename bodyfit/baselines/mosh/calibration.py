"""MoSh++'s stage I: the shape, the markers' places and twelve poses, solved together.

The unknowns are the shape's components, then the markers' places in the bind pose, then each frame's pose. Four
rounds raise the weight of the markers and lower those of the priors.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from bodyfit.baselines.dogleg import NormalEquations, dogleg
from bodyfit.baselines.mosh.model import (
    PUBLISHED_WEIGHTS,
    USUAL_MARKER_COUNT,
    Calibration,
    ShapeSpace,
    Weights,
    from_frames,
    in_frames,
    initial_pose,
    mixture,
    normal_equations,
    pose_residuals,
    skin_points,
)
from bodyfit.body.landmarks import REGIONS, expected_at
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites
from bodyfit.body.sites import named_sites, nearest_on_surface, vertex_normals
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, with_hands
from bodyfit.body.skinning import hold_fingers, levers_of, t_pose
from bodyfit.capture.subject import SEXES, Subject
from bodyfit.capture.take import TakeData
from bodyfit.fitting.problem import BEYOND_KNUCKLE
from bodyfit.fitting.runtime import compiled
from bodyfit.geometry.arrays import dot, unit

BETA_COUNT = 16
FRAME_COUNT = 12
ANNEALING = (1, 0.5, 0.25, 0.125)
REATTACHMENTS = 3
"""Times in each round that the markers find their nearest vertices anew."""


class MarkerLayout(NamedTuple):
    """Where a user would say that the markers are, on a body in its bind pose. In metres."""

    sites: list[str]
    points: Float[np.ndarray, "K 3"]
    standoffs: Float[np.ndarray, " K"]
    """From the skin to each marker's centre."""


def calibrate(
    body: Body, hand: Float[np.ndarray, "15 3 3"], subject: Subject, takes: Sequence[TakeData]
) -> Calibration:
    """Stage I as published, with the 16 largest components of the subject's sex. See `calibrate_in`."""
    mode = SEXES.index(subject.sex)
    variances, axes = np.linalg.eigh(body.sex_covariances[mode].astype(float))
    basis = (axes * np.sqrt(np.abs(variances)))[:, ::-1][:, :BETA_COUNT]
    return calibrate_in(ShapeSpace(body.sex_means[mode], basis), body, hand, subject, takes)


def calibrate_in(
    space: ShapeSpace,
    body: Body,
    hand: Float[np.ndarray, "15 3 3"],
    subject: Subject,
    takes: Sequence[TakeData],
    weights: Weights = PUBLISHED_WEIGHTS,
) -> Calibration:
    """Find a subject's shape and the places of their markers.

    Args:
        space: The shapes to choose from.
        body: The body model.
        hand: The left hand's relaxed pose.
        subject: Only what `marker_layout` takes from it is used.
        takes: The subject's recordings, from which twelve frames are chosen.
        weights: Of the residuals.
    """
    labels, observed = _calibration_frames(subject, takes)
    count = len(labels)
    components = space.basis.shape[1]
    directions = np.tensordot(space.basis.T.astype(np.float32), body.shape_directions[: len(space.basis)], 1)
    shapes = np.concatenate([body.shaped(space.mean)[None], directions])
    layout = marker_layout(body, subject, labels, space.mean)
    fingers = any(site.endswith(BEYOND_KNUCKLE) for site in layout.sites)
    rest = with_hands(t_pose().world[:BODY_JOINT_COUNT], hand)[: JOINT_COUNT if fingers else BODY_JOINT_COUNT]

    corners = _nearest_corners(shapes[0, : body.vertex_count], layout.points)
    start = Calibration(labels, space.mean, corners, in_frames(shapes[0][corners], layout.points), rest)
    rests, poses = zip(*[initial_pose(body, hand, start, frame) for frame in observed], strict=True)
    x = np.r_[np.zeros(components), layout.points.ravel(), np.ravel(poses)]
    places = slice(components, components + 3 * count)
    seen = np.isfinite(observed[..., 0])

    for factor in np.repeat(ANNEALING, REATTACHMENTS):
        shaped = shapes[0] + np.tensordot(x[:components], shapes[1:], 1)
        markers = x[places].reshape(-1, 3)
        corners = _nearest_corners(shaped[: body.vertex_count], markers)
        rows, targets = _linear_residuals(body, shapes, shaped, markers, layout, weights, factor)
        levers = levers_of(
            body, shapes[:, -JOINT_COUNT:], shapes[:, corners.ravel()], body.skin_weights[corners.ravel()]
        )
        marker_weights = seen * weights.calibration_markers / factor * USUAL_MARKER_COUNT / count
        frames = (np.array(rests), np.nan_to_num(observed), marker_weights)
        model = (
            levers if fingers else hold_fingers(levers, hand),
            shapes[:, corners],
            body.twist_axes,
            mixture(),
            weights.calibration_prior * factor,
        )
        x = dogleg(partial(_linearise, jax.device_put((model, frames)), rows, targets), x, 1e-3)
    shaped = shapes[0] + np.tensordot(x[:components], shapes[1:], 1)
    coefficients = in_frames(shaped[corners], x[places].reshape(-1, 3))
    return Calibration(labels, space.mean + space.basis @ x[:components], corners, coefficients, rest)


def marker_layout(body: Body, subject: Subject, labels: Sequence[str], betas: Float[np.ndarray, " B"]) -> MarkerLayout:
    """What a MoSh++ user supplies about the markers.

    Args:
        body: The body model.
        subject: As bodyfit calibrated it. It gives each wand's length, and the place of any marker whose name gives
            none. The other markers are put on the sites that they are named for.
        labels: Some of the subject's markers.
        betas: The shape to lay them on.
    """
    places = places_of_labels(labels)
    standoff = subject.given.standoff
    calibrated = [subject.markers[label] for label in labels]
    nominal = [
        expected_at(body, places[label], standoff).placement
        if placement.by == "name" and places.get(label, "anywhere") not in REGIONS
        else placement
        for label, placement in zip(labels, calibrated, strict=True)
    ]
    wands = [placement.wand for placement in calibrated]
    standoffs = np.where(wands, bind_sites(body, np.array(subject.betas), calibrated).standoffs, standoff)
    bound = bind_sites(body, betas, nominal)
    points = bound.skin.blend(body.shaped(betas)) + standoffs[:, None] * bound.normals
    return MarkerLayout(list(bound.sites), points, standoffs)


def _calibration_frames(
    subject: Subject, takes: Sequence[TakeData]
) -> tuple[tuple[str, ...], Float[np.ndarray, "12 K 3"]]:
    """The recorded labels, and the fullest frame of each twelfth of the recordings."""
    labels = tuple(label for label in subject.markers if any(label in take.markers.labels for take in takes))
    positions = np.concatenate(
        [take.markers.at(slice(None, None, 1 + len(take) // 240)).select(labels).positions for take in takes]
    )
    seen = np.isfinite(positions[..., 0]).sum(1)
    usable = np.flatnonzero(seen >= seen.max() / 2)
    spans = np.array_split(np.resize(usable, max(len(usable), FRAME_COUNT)), FRAME_COUNT)
    return labels, positions[[span[(seen[span] - 1e-6 * np.abs(span - span.mean())).argmax()] for span in spans]]


def _nearest_corners(vertices: Float[np.ndarray, "V 3"], markers: Float[np.ndarray, "K 3"]) -> Int[np.ndarray, "K 3"]:
    """The three nearest vertices that are not in a line."""
    nearest = KDTree(vertices).query(markers, k=10)[1]
    spokes = unit(vertices[nearest[:, 1:]] - vertices[nearest[:, :1]])
    third = 2 + (np.abs(dot(spokes[:, :1], spokes[:, 1:])) < 0.9).argmax(1)
    return np.column_stack([nearest[:, :2], nearest[np.arange(len(nearest)), third]])


def _linear_residuals(
    body: Body,
    shapes: Float[np.ndarray, "1+components P 3"],
    shaped: Float[np.ndarray, "P 3"],
    markers: Float[np.ndarray, "K 3"],
    layout: MarkerLayout,
    weights: Weights,
    factor: float,
) -> tuple[Float[np.ndarray, "m shared"], Float[np.ndarray, " m"]]:
    """A and b of the residuals A·x − b on the shape and the markers: the shape's prior, the layout, the stand-offs.

    A marker's distance from the skin is taken along the normal at its nearest point on `shaped`.
    """
    count = len(markers)
    components = len(shapes) - 1
    sites_by_shape = named_sites(body, layout.sites).blend(shapes[1:]).reshape(components, -1).T
    skin = nearest_on_surface(shaped, body.faces, markers)
    normals = unit(skin.blend(vertex_normals(shaped, body.faces)))
    heights = np.hstack(
        [-dot(skin.blend(shapes[1:]), normals).T, (np.eye(count)[..., None] * normals).reshape(count, -1)]
    )
    rows = np.vstack(
        [
            weights.betas * factor * np.eye(components, components + 3 * count),
            weights.layout * factor * np.hstack([-sites_by_shape, np.eye(3 * count)]),
            weights.standoff * heights,
        ]
    )
    targets = np.r_[
        np.zeros(components),
        weights.layout * factor * layout.points.ravel(),
        weights.standoff * (layout.standoffs + dot(skin.blend(shapes[0]), normals)),
    ]
    return rows, targets


def _linearise(
    data: tuple, rows: Float[np.ndarray, "m shared"], targets: Float[np.ndarray, " m"], x: Float[np.ndarray, " n"]
) -> NormalEquations:
    """The linear residuals' normal equations, with every frame's added in."""
    shared = rows.shape[1]
    poses = x[shared:].reshape(FRAME_COUNT, -1)
    linear = rows @ x[:shared] - targets
    costs, gradients, matrices = map(np.asarray, _frame_equations(*data, x[:shared], poses))
    gradient = np.pad(linear @ rows, (0, poses.size))
    matrix = np.pad(rows.T @ rows, (0, poses.size))
    for frame, pose_columns in enumerate(shared + np.arange(poses.size).reshape(poses.shape)):
        columns = np.r_[:shared, pose_columns]
        gradient[columns] += gradients[frame]
        matrix[np.ix_(columns, columns)] += matrices[frame]
    return linear @ linear + costs.sum(dtype=float), gradient, matrix


@compiled
def _frame_equations(
    model: tuple, frames: tuple, shared: Float[jax.Array, " shared"], poses: Float[jax.Array, "12 pose"]
) -> tuple[jax.Array, ...]:
    """Each frame's normal equations, in the shared unknowns and its own pose."""
    levers, corners, twist_axes, prior, prior_weight = model
    components = len(levers) - 1

    def equations(frame: tuple) -> tuple[jax.Array, ...]:
        (rest, observed, marker_weights), pose = frame

        def residuals(betas: jax.Array, shift: jax.Array, pose: jax.Array) -> jax.Array:
            shaped_levers = jnp.tensordot(jnp.append(1, betas), levers, 1)
            shaped_corners = jnp.tensordot(jnp.append(1, betas), corners, 1)
            coefficients = in_frames(shaped_corners, shared[components:].reshape(-1, 3) + shift)
            markers = from_frames(skin_points(shaped_levers, twist_axes, rest, pose).reshape(-1, 3, 3), coefficients)
            return pose_residuals(markers - observed, marker_weights, prior, prior_weight, pose)

        point = (shared[:components], jnp.zeros(3), pose)
        by_shape = jax.jacfwd(residuals, 0)(*point)
        by_shift = jax.jacfwd(residuals, 1)(*point)
        by_pose = jax.jacfwd(residuals, 2)(*point)
        # Each marker's residual depends on its own place alone, so one shift of them all gives every block.
        is_markers_row = jnp.arange(len(by_shift))[:, None] // 3 == jnp.arange(len(observed))
        by_place = (is_markers_row[..., None] * by_shift[:, None]).reshape(len(by_shift), -1)
        return normal_equations(residuals(*point), jnp.hstack([by_shape, by_place, by_pose]))

    return jax.lax.map(equations, (frames, poses))

"""A reimplementation of MoSh++ on bodyfit's body, with its published weights. It shares no code with MoSh++.

Stage I finds 16 shape components and the markers' places on twelve frames. Stage II then solves each frame from the
one before. Weights multiply residuals, in metres and radians, before they are squared.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from bodyfit.baselines.dogleg import Normal, dogleg
from bodyfit.baselines.mosh_model import Mixture, angles_of, free_joints, from_frames, in_frames, mixture, posed
from bodyfit.body.fit import Fit, TrackedPoses, blocks, fit_from_poses
from bodyfit.body.landmarks import REGIONS, expected_at
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites, bind_subject
from bodyfit.body.sites import named_sites, nearest_on_surface, vertex_normals
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, with_hands
from bodyfit.body.skinning import hold_fingers, levers_of, pose_points, t_pose
from bodyfit.capture.fit import Status
from bodyfit.capture.subject import SEXES, Subject
from bodyfit.capture.take import Take
from bodyfit.fitting.problem import BEYOND_KNUCKLE
from bodyfit.fitting.runtime import compiled
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle

NAME = "MoSh++ (reimplementation)"
BETA_COUNT = 16
FRAME_COUNT = 12
ANNEALING = (1, 0.5, 0.25, 0.125)
USUAL_MARKERS = 46
MOST_REATTACHMENTS = 3
"""Times in each round that the markers find their nearest vertices anew."""
FINGER_WEIGHT = 1.5


class Calibration(NamedTuple):
    labels: tuple[str, ...]
    betas: Float[np.ndarray, " B"]
    corners: Int[np.ndarray, "K 3"]
    coefficients: Float[np.ndarray, "K 3"]
    rest: Float[np.ndarray, "J 3 3"]
    """52 joints if there are finger markers, or else 22."""


def calibrate(body: Body, hand: np.ndarray, subject: Subject, takes: Sequence[Take]) -> Calibration:
    """Of `subject` it uses what a MoSh++ user supplies: the sex, the layout, and the length of any wand."""
    labels, observed = _twelve_frames(subject, takes)
    mode = SEXES.index(subject.sex)
    count = len(labels)
    variances, axes = np.linalg.eigh(body.sex_covariances[mode].astype(float))
    mean = body.sex_means[mode]
    basis = (axes * np.sqrt(np.abs(variances)))[:, ::-1][:, :BETA_COUNT]
    shapes = np.concatenate(
        [body.shaped(mean)[None], np.tensordot(basis.T.astype(np.float32), body.shape_directions, 1)]
    )
    sites, layout, standoffs = _layout(body, subject, labels, mean)
    by_shape = named_sites(body, sites).blend(shapes[1:]).reshape(BETA_COUNT, -1).T
    fingers = any(site.endswith(BEYOND_KNUCKLE) for site in sites)
    rest = with_hands(t_pose().world[:BODY_JOINT_COUNT], hand)[: JOINT_COUNT if fingers else BODY_JOINT_COUNT]

    shared = np.r_[np.zeros(BETA_COUNT), layout.ravel()]
    size = BETA_COUNT + 3 * count
    corners = _nearest_corners(shapes[0, : body.vertex_count], layout)
    first = Calibration(labels, mean, corners, in_frames(shapes[0][corners], layout), rest)
    rests, poses = zip(*(_laid_on(body, hand, first, frame) for frame in observed), strict=True)
    x = np.r_[shared, np.ravel(poses)]
    seen = np.isfinite(observed[..., 0])

    for factor in np.repeat(ANNEALING, MOST_REATTACHMENTS):
        shaped = shapes[0] + np.tensordot(x[:BETA_COUNT], shapes[1:], 1)
        markers = x[BETA_COUNT:size].reshape(-1, 3)
        corners = _nearest_corners(shaped[: body.vertex_count], markers)
        skin = nearest_on_surface(shaped, body.faces, markers)
        normals = unit(skin.blend(vertex_normals(shaped, body.faces)))
        heights = np.hstack(
            [-dot(skin.blend(shapes[1:]), normals).T, (np.eye(count)[..., None] * normals).reshape(count, -1)]
        )
        # The residuals on the shape and the markers are linear: these rows times the unknowns, less the targets.
        rows = np.vstack(
            [
                10 * factor * np.eye(BETA_COUNT, size),
                300 * factor * np.hstack([-by_shape, np.eye(3 * count)]),
                1e4 * heights,
            ]
        )
        targets = np.r_[
            np.zeros(BETA_COUNT), 300 * factor * layout.ravel(), 1e4 * (standoffs + dot(skin.blend(shapes[0]), normals))
        ]
        levers = levers_of(
            body, shapes[:, -JOINT_COUNT:], shapes[:, corners.ravel()], body.skin_weights[corners.ravel()]
        )
        frames = (np.array(rests), np.nan_to_num(observed), seen * 75 / factor * USUAL_MARKERS / count)
        model = (
            levers if fingers else hold_fingers(levers, hand),
            shapes[:, corners],
            body.twist_axes,
            mixture(),
            3 * factor,
        )
        x = dogleg(partial(_whole_normal, jax.device_put((model, frames)), rows, targets), x, 1e-3)
    shaped = shapes[0] + np.tensordot(x[:BETA_COUNT], shapes[1:], 1)
    coefficients = in_frames(shaped[corners], x[BETA_COUNT:size].reshape(-1, 3))
    return Calibration(labels, mean + basis @ x[:BETA_COUNT], corners, coefficients, rest)


def track(body: Body, hand: np.ndarray, calibration: Calibration, subject: Subject, take: Take, up_axis: str) -> Fit:
    """A frame with no markers, which MoSh++ would leave out, keeps the pose before it."""
    markers = take.markers.select(calibration.labels)
    rest = calibration.rest
    seen, observed, origin = markers.seen, np.nan_to_num(markers.positions), int((markers.seen.sum(1) > 2).argmax())
    model = jax.device_put((_levers(body, hand, calibration), calibration.coefficients, body.twist_axes, mixture()))
    rest, x = _laid_on(body, hand, calibration, markers.positions[origin])
    velocity = np.zeros_like(x)
    free = free_joints(len(rest))
    usual = seen.any(0).sum()
    local = np.tile(rest.astype(np.float32), (len(take), 1, 1, 1))
    pelvis = np.tile(x[:3], (len(take), 1))
    for frame in range(origin, len(take)):
        visible = seen[frame].sum()
        if visible:
            weights = seen[frame] * 400 * USUAL_MARKERS / visible
            prior = 1.6 * (1 + 2.5 * (1 - visible / usual))
            earlier = x
            for stiffer in (10, 5, 1) if frame == origin else (1,):
                data = rest, observed[frame], weights, stiffer * prior, earlier + velocity, 2.5 * (frame > origin + 1)
                x = dogleg(partial(_frame_normal, model, data), x, 1e-3 if frame == origin else 1e-2)
            velocity = (x - earlier) * (frame > origin)
            # The pelvis's turn passes into its rest, so that a spinning dancer never meets axis-angle's singularity.
            rest = np.concatenate([rest[:1] @ from_axis_angle(x[3:6]), rest[1:]])
            x = np.r_[x[:3], 0, 0, 0, x[6:]]
        local[frame] = rest
        pelvis[frame] = x[:3]
        local[frame, free] = rest[free] @ from_axis_angle(x[3:].reshape(-1, 3))
    local[:origin] = local[origin]
    pelvis[:origin] = pelvis[origin]

    local = local if len(rest) == JOINT_COUNT else with_hands(local, hand)
    observed_joints = np.tile(np.arange(JOINT_COUNT) < len(rest), (len(take), 1))
    found = TrackedPoses(
        to_axis_angle(local).astype(np.float32),
        pelvis.astype(np.float32),
        np.where(seen.any(1), 0, Status.NO_DATA.value).astype(np.uint8),
        observed_joints,
    )
    shaped = subject.changed(betas=tuple(calibration.betas.tolist()), keypoints={})
    settings = json.dumps({"method": NAME, "subject": shaped.model_dump(mode="json", exclude_none=True)})
    fit = fit_from_poses(body, bind_subject(body, shaped, take), take, found, settings, up_axis)
    levers = _levers(body, None, calibration)
    columns = [calibration.labels.index(label) for label in take.markers.labels]
    corners = (
        pose_points(body, levers, fit.pose(at)).reshape(-1, len(calibration.labels), 3, 3) for at in blocks(len(fit))
    )
    return replace(
        fit,
        markers=np.concatenate([from_frames(at, calibration.coefficients)[:, columns] for at in corners]).astype(
            np.float32
        ),
    )


def _twelve_frames(subject: Subject, takes: Sequence[Take]) -> tuple[tuple[str, ...], Float[np.ndarray, "12 K 3"]]:
    """The fullest frame of each twelfth of the recordings."""
    labels = tuple(label for label in subject.markers if any(label in take.markers.labels for take in takes))
    positions = np.concatenate(
        [take.markers.at(slice(None, None, 1 + len(take) // 240)).select(labels).positions for take in takes]
    )
    seen = np.isfinite(positions[..., 0]).sum(1)
    usable = np.flatnonzero(seen >= seen.max() / 2)
    spans = np.array_split(np.resize(usable, max(len(usable), FRAME_COUNT)), FRAME_COUNT)
    return labels, positions[[span[(seen[span] - 1e-6 * np.abs(span - span.mean())).argmax()] for span in spans]]


def _layout(
    body: Body, subject: Subject, labels: Sequence[str], betas: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """A known name's own site, or else the place that we found. And each marker's distance from the skin."""
    places = places_of_labels(labels)
    standoff = subject.given.standoff
    ours = [subject.markers[label] for label in labels]
    nominal = [
        expected_at(body, places[label], standoff).placement
        if at.by == "name" and places.get(label, "anywhere") not in REGIONS
        else at
        for label, at in zip(labels, ours, strict=True)
    ]
    standoffs = np.where([at.wand for at in ours], bind_sites(body, np.array(subject.betas), ours).standoffs, standoff)
    placed = bind_sites(body, betas, nominal)
    return list(placed.sites), placed.skin.blend(body.shaped(betas)) + standoffs[:, None] * placed.normals, standoffs


def _nearest_corners(vertices: Float[np.ndarray, "V 3"], markers: Float[np.ndarray, "K 3"]) -> Int[np.ndarray, "K 3"]:
    """The three nearest vertices that are not in a line."""
    nearest = KDTree(vertices).query(markers, k=10)[1]
    spokes = unit(vertices[nearest[:, 1:]] - vertices[nearest[:, :1]])
    third = 2 + (np.abs(dot(spokes[:, :1], spokes[:, 1:])) < 0.9).argmax(1)
    return np.column_stack([nearest[:, :2], nearest[np.arange(len(nearest)), third]])


def _levers(body: Body, hand: np.ndarray | None, calibration: Calibration) -> Float[np.ndarray, "3K bones 3"]:
    shaped = body.shaped(calibration.betas)
    corners = calibration.corners.ravel()
    levers = levers_of(body, shaped[-JOINT_COUNT:], shaped[corners], body.skin_weights[corners])
    return levers if hand is None or len(calibration.rest) == JOINT_COUNT else hold_fingers(levers, hand)


def _laid_on(
    body: Body, hand: np.ndarray, calibration: Calibration, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The prior's mean pose, aligned rigidly with a frame: the joints' rests, and the unknowns."""
    rest, angles = calibration.rest.copy(), np.zeros((len(calibration.rest), 3))
    angles[1:BODY_JOINT_COUNT] = (mixture().weights @ mixture().means).reshape(-1, 3)
    x = np.r_[0, 0, 0, angles[free_joints(len(rest))].ravel()]
    seen = np.isfinite(observed[:, 0])
    corners = np.array(_posed(_levers(body, hand, calibration), body.twist_axes, rest, x)).reshape(-1, 3, 3)
    rest[0], x[:3] = align(from_frames(corners, calibration.coefficients)[seen], observed[seen], np.ones(seen.sum()))
    return rest, x


_posed = compiled(posed)


def _pose_residuals(
    markers: jax.Array, observed: jax.Array, weights: jax.Array, prior: Mixture, strength: jax.Array, x: jax.Array
) -> jax.Array:
    angles = angles_of(x)
    fingers = FINGER_WEIGHT * angles[BODY_JOINT_COUNT:].ravel()
    return jnp.concatenate(
        [(weights[:, None] * (markers - observed)).ravel(), strength * prior.residuals(angles), fingers]
    )


def _normal(residuals: jax.Array, jacobian: jax.Array) -> tuple[jax.Array, ...]:
    return residuals @ residuals, residuals @ jacobian, jacobian.T @ jacobian


@compiled
def _stage_one(model: tuple, frames: tuple, shared: jax.Array, poses: jax.Array) -> tuple[jax.Array, ...]:
    levers, corners, twist_axes, prior, strength = model

    def of_frame(frame: tuple) -> tuple[jax.Array, ...]:
        (rest, observed, weights), pose = frame

        def residuals(betas: jax.Array, shift: jax.Array, pose: jax.Array) -> jax.Array:
            own_levers, own_corners = (jnp.tensordot(jnp.append(1, betas), part, 1) for part in (levers, corners))
            coefficients = in_frames(own_corners, shared[BETA_COUNT:].reshape(-1, 3) + shift)
            markers = from_frames(posed(own_levers, twist_axes, rest, pose).reshape(-1, 3, 3), coefficients)
            return _pose_residuals(markers, observed, weights, prior, strength, pose)

        at = shared[:BETA_COUNT], jnp.zeros(3), pose
        by_shape, by_shift, by_pose = (jax.jacfwd(residuals, argument)(*at) for argument in range(3))
        # Each marker's residual depends on its own place alone, so one shift of them all gives every block.
        own = jnp.arange(len(by_shift))[:, None] // 3 == jnp.arange(len(observed))
        by_place = (own[..., None] * by_shift[:, None]).reshape(len(own), -1)
        return _normal(residuals(*at), jnp.hstack([by_shape, by_place, by_pose]))

    return jax.lax.map(of_frame, (frames, poses))


def _whole_normal(data: tuple, rows: np.ndarray, targets: np.ndarray, x: np.ndarray) -> Normal:
    size = rows.shape[1]
    poses = x[size:].reshape(FRAME_COUNT, -1)
    linear = rows @ x[:size] - targets
    costs, gradients, matrices = map(np.asarray, _stage_one(*data, x[:size], poses))
    gradient = np.pad(linear @ rows, (0, poses.size))
    matrix = np.pad(rows.T @ rows, (0, poses.size))
    for frame, own in enumerate(size + np.arange(poses.size).reshape(poses.shape)):
        places = np.r_[:size, own]
        gradient[places] += gradients[frame]
        matrix[np.ix_(places, places)] += matrices[frame]
    return linear @ linear + costs.sum(dtype=float), gradient, matrix


@compiled
def _stage_two(model: tuple, data: tuple, x: jax.Array) -> tuple[jax.Array, ...]:
    levers, coefficients, twist_axes, prior = model
    rest, observed, weights, strength, expected, steadiness = data

    def residuals(x: jax.Array) -> jax.Array:
        markers = from_frames(posed(levers, twist_axes, rest, x).reshape(-1, 3, 3), coefficients)
        return jnp.append(
            _pose_residuals(markers, observed, weights, prior, strength, x), steadiness * (x - expected)[3:]
        )

    return _normal(residuals(x), jax.jacfwd(residuals)(x))


def _frame_normal(model: tuple, data: tuple, x: np.ndarray) -> Normal:
    cost, gradient, matrix = _stage_two(model, data, x)
    return float(cost), np.asarray(gradient, float), np.asarray(matrix, float)

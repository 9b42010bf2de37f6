"""MoSh++'s stage II: each frame's pose, solved from the frame before."""

import json
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bodyfit.baselines.dogleg import NormalEquations, dogleg
from bodyfit.baselines.mosh.model import (
    PUBLISHED_WEIGHTS,
    USUAL_MARKER_COUNT,
    Calibration,
    Weights,
    corner_levers,
    free_joints,
    from_frames,
    initial_pose,
    mixture,
    normal_equations,
    pose_residuals,
    skin_points,
)
from bodyfit.body.fit import Fit, TrackedPoses, fit_from_poses, frame_blocks
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_subject
from bodyfit.body.skeleton import JOINT_COUNT, with_hands
from bodyfit.body.skinning import pose_points
from bodyfit.capture.fit import Status
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Markers, TakeData
from bodyfit.fitting.runtime import compiled
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle

NAME = "MoSh++ (reimplementation)"
FIRST_FRAME_PRIORS = (10, 5, 1)
"""The first frame is solved three times, with the prior's weight multiplied by these."""


def track(
    body: Body,
    hand: Float[np.ndarray, "15 3 3"],
    calibration: Calibration,
    subject: Subject,
    take: TakeData,
    up_axis: str | None,
    weights: Weights = PUBLISHED_WEIGHTS,
) -> Fit:
    """Fit a take. A frame with no markers, which MoSh++ would leave out, keeps the pose before it.

    Args:
        body: The body model.
        hand: The left hand's relaxed pose.
        calibration: From stage I. It must have all of the take's labels.
        subject: Recorded in the fit's settings, with the calibration's shape.
        take: Only its markers are used.
        up_axis: Such as "+z", or None to find it.
        weights: Of the residuals.
    """
    poses = _track_poses(body, hand, calibration, take.markers.select(calibration.labels), weights)
    shaped = subject.changed(betas=tuple(calibration.betas.tolist()), keypoints={})
    settings = json.dumps({"method": NAME, "subject": shaped.model_dump(mode="json", exclude_none=True)})
    fit = fit_from_poses(body, bind_subject(body, shaped, take), take, poses, settings, up_axis)
    columns = [calibration.labels.index(label) for label in take.markers.labels]
    return replace(fit, markers=_marker_positions(body, calibration, fit)[:, columns])


def _track_poses(
    body: Body, hand: Float[np.ndarray, "15 3 3"], calibration: Calibration, markers: Markers, weights: Weights
) -> TrackedPoses:
    seen = markers.seen
    observed = np.nan_to_num(markers.positions)
    first = int((seen.sum(1) > 2).argmax())
    levers = corner_levers(body, hand, calibration)
    model = jax.device_put((levers, calibration.coefficients, body.twist_axes, mixture()))
    rest, x = initial_pose(body, hand, calibration, markers.positions[first])
    velocity = np.zeros_like(x)
    free = free_joints(len(rest))
    worn = seen.any(0).sum()
    local = np.tile(rest.astype(np.float32), (len(seen), 1, 1, 1))
    pelvis = np.tile(x[:3], (len(seen), 1))
    for frame in range(first, len(seen)):
        visible = seen[frame].sum()
        if visible:
            marker_weights = seen[frame] * weights.tracking_markers * USUAL_MARKER_COUNT / visible
            prior_weight = weights.tracking_prior * (1 + 2.5 * (1 - visible / worn))
            velocity_weight = float(weights.velocity if frame > first + 1 else 0)
            earlier = x
            for stiffness in FIRST_FRAME_PRIORS if frame == first else (1,):
                expected = earlier + velocity
                data = (rest, observed[frame], marker_weights, stiffness * prior_weight, expected, velocity_weight)
                x = dogleg(partial(_linearise, model, data), x, 1e-3 if frame == first else 1e-2)
            if frame > first:
                velocity = x - earlier
            # The pelvis's turn passes into its rest, so that a spinning dancer never meets axis-angle's singularity.
            rest = np.concatenate([rest[:1] @ from_axis_angle(x[3:6]), rest[1:]])
            x = np.r_[x[:3], 0, 0, 0, x[6:]]
        local[frame] = rest
        pelvis[frame] = x[:3]
        local[frame, free] = rest[free] @ from_axis_angle(x[3:].reshape(-1, 3))
    local[:first] = local[first]
    pelvis[:first] = pelvis[first]
    return TrackedPoses(
        to_axis_angle(local if len(rest) == JOINT_COUNT else with_hands(local, hand)).astype(np.float32),
        pelvis.astype(np.float32),
        np.where(seen.any(1), 0, Status.NO_DATA.value).astype(np.uint8),
        np.tile(np.arange(JOINT_COUNT) < len(rest), (len(seen), 1)),
        np.full((len(seen), JOINT_COUNT), np.nan, np.float32),
    )


def _marker_positions(body: Body, calibration: Calibration, fit: Fit) -> Float[np.ndarray, "T K 3"]:
    """Where the fitted body carries the calibration's markers."""
    levers = corner_levers(body, None, calibration)
    positions = []
    for frames in frame_blocks(len(fit)):
        corners = pose_points(body, levers, fit.pose(frames)).reshape(-1, len(calibration.labels), 3, 3)
        positions.append(from_frames(corners, calibration.coefficients))
    return np.concatenate(positions).astype(np.float32)


def _linearise(model: tuple, data: tuple, x: Float[np.ndarray, " n"]) -> NormalEquations:
    cost, gradient, matrix = _frame_equations(model, data, x)
    return float(cost), np.asarray(gradient, float), np.asarray(matrix, float)


@compiled
def _frame_equations(model: tuple, data: tuple, x: Float[jax.Array, " n"]) -> tuple[jax.Array, ...]:
    levers, coefficients, twist_axes, prior = model
    rest, observed, marker_weights, prior_weight, expected, velocity_weight = data

    def residuals(x: jax.Array) -> jax.Array:
        markers = from_frames(skin_points(levers, twist_axes, rest, x).reshape(-1, 3, 3), coefficients)
        pose = pose_residuals(markers - observed, marker_weights, prior, prior_weight, x)
        return jnp.append(pose, velocity_weight * (x - expected)[3:])

    return normal_equations(residuals(x), jax.jacfwd(residuals)(x))

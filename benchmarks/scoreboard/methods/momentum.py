"""Momentum, Meta's marker tracker, with bodyfit's body as its character.

It runs in an environment of its own, whose interpreter `MOMENTUM_PYTHON` names. Its tracker takes 2D keypoints only
while it calibrates, so it is also given them triangulated, as markers.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.baselines.mosh import marker_layout
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body, second_body
from bodyfit.body.placement import bind_sites
from bodyfit.body.sites import nearest_on_surface
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT
from bodyfit.body.skinning import levers_of, pose_points, t_pose
from bodyfit.capture.subject import Placement, Subject
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.projection import rays
from bodyfit.geometry.triangulation import triangulate
from scoreboard.cache import ROOT
from scoreboard.methods import momentum_character as character
from scoreboard.methods.layout import layout_of, named_layout
from scoreboard.methods.momentum_character import CENTIMETRES
from scoreboard.recording import Failure, NotSupported, Recording, Result, Views

MOMENTUM_PYTHON = Path(os.environ.get("MOMENTUM_PYTHON", ROOT / ".venv-momentum/bin/python"))
SETTINGS = {
    "calibration_iterations": 10,
    "tracking_iterations": 30,
    "refine_iterations": 4,
    "damping": 2e-3,
    "calibration_frames": 16,
    "calibration_rounds": 3,
    "blend_shapes": 32,
    "blend_gain": 10,
    "mesh_weight": 1,
    "pose_weight": 2e-4,
    "size_weight": 1e-5,
    "stop_weight": 1,
    "smoothing": 0.01,
    "refine_smoothing": 0.1,
    "gap_seconds": 0.25,
    "keypoint_weight": 0.3,
    "keypoint_hold": 5e-6,
    "projection_weight": 1,
    "loss_alpha": 2,
}
"""`blend_gain` scales the blend shapes, and so loosens their fixed prior. `momentum_peer.py` and
`momentum_character.parameter_limits` say what the others are.
"""
WAND_SPREAD_MM = 20
SOURCES = ("benchmarks/scoreboard/methods/momentum*.py", "Makefile")
"""The Makefile pins Momentum's release."""


class Placing(NamedTuple):
    """The rigid motion from a recording's axes to Momentum's. Its Euler angles can't start from just any direction,
    so the take is turned to face as the bind pose does.
    """

    turn: Float[np.ndarray, "3 3"]
    shift: Float[np.ndarray, " 3"]

    def to_momentum(self, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3"]:
        return CENTIMETRES * (points @ self.turn.T + self.shift)

    def from_momentum(self, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3"]:
        return np.float32((points / CENTIMETRES - self.shift) @ self.turn)


class Solved(NamedTuple):
    """In metres, in the recording's axes unless said otherwise."""

    sites: Float[np.ndarray, "T K 3"]
    joints: Float[np.ndarray, "T J 3"]
    vertices: Float[np.ndarray, "M V 3"]
    bind_vertices: Float[np.ndarray, "V 3"]
    bind_joints: Float[np.ndarray, "J 3"]
    """The calibrated subject in the bind pose, in the body's axes."""
    seconds: Float[np.ndarray, "2 2"]
    """For calibration and for tracking: of CPU time, and by the clock."""


def run(recording: Recording, settings: Mapping[str, float], fill_gaps: bool) -> Result:
    if recording.scan is not None:
        raise NotSupported
    body = second_body()
    layout = layout_of(recording) if recording.labels else named_layout(())
    solved = solve(recording, layout, settings if fill_gaps else {**settings, "gap_seconds": 0}, JOINT_COUNT)
    levers = levers_of(body, solved.bind_joints, solved.bind_vertices, body.skin_weights[: body.vertex_count])
    return Result(solved.vertices, body.faces, pose_points(body, levers, t_pose()), solved.joints, solved.sites)


def solve(recording: Recording, layout: Subject, settings: Mapping[str, float], joint_count: int) -> Solved:
    """Calibrate and track.

    Args:
        recording: Markers, views or both. The fingers turn only if there are views.
        layout: Where the markers start. Those that it lacks are not used.
        settings: As `SETTINGS`.
        joint_count: Of the skeleton: 52, or 22.
    """
    body = second_body()
    known = [label for label in recording.labels if label in layout.markers]
    on_skin = [label for label in known if not layout.markers[label].wand]
    wands = {label: layout.markers[label] for label in known if layout.markers[label].wand}
    keypoint_names = recording.views.names if recording.views else ()
    given = character.character_arrays(body, joint_count, joint_count if recording.views else BODY_JOINT_COUNT)
    given["blend_shapes"] = settings["blend_gain"] * character.blend_shapes(body, int(settings["blend_shapes"]))
    if on_skin:
        given |= _skinned_locators(body, layout, on_skin, joint_count)
    if wands or keypoint_names:
        given |= _rigid_locators(body, wands, keypoint_names, settings["keypoint_weight"])
    starts = np.vstack([given[key] for key in ("skinned_points", "rigid_points") if key in given]) / CENTIMETRES
    labels = [*on_skin, *wands]
    tracks = recording.positions(labels)
    if recording.views:
        by_frame = recording.views.keypoints.swapaxes(0, 1)
        tracks = np.hstack([tracks, triangulate(recording.views.cameras, by_frame[..., :2], by_frame[..., 2])])
    seen = np.isfinite(tracks[..., 0])
    first = (seen.sum(1) >= 0.8 * seen.sum(1).max()).argmax()
    placing = Placing(*align(tracks[first, seen[first]], starts[seen[first]], np.ones(seen[first].sum())))
    given |= {"tracks": placing.to_momentum(tracks), "mesh_frames": recording.mesh_frames}
    if recording.views:
        given |= _pinhole_views(recording.views, placing)
    limits = character.parameter_limits(
        given["parameter_names"], settings["pose_weight"], settings["size_weight"], settings["stop_weight"]
    )
    answer = _ask_peer(given, {**settings, "fps": recording.fps, "limits": limits})

    sites = np.full(recording.markers.shape, np.nan)
    sites[:, [recording.labels.index(label) for label in labels]] = placing.from_momentum(
        answer["sites"][:, : len(labels)]
    )
    return Solved(
        sites,
        placing.from_momentum(answer["joints"][:, :joint_count]),
        placing.from_momentum(answer["vertices"]),
        answer["bind_vertices"] / CENTIMETRES,
        answer["bind_joints"][:joint_count] / CENTIMETRES,
        answer["seconds"],
    )


def _skinned_locators(body: Body, layout: Subject, labels: list[str], joint_count: int) -> dict[str, np.ndarray]:
    """For markers on the skin, which are skinned as it is and held to it."""
    layout = layout.changed(betas=layout.betas[: len(body.shape_directions)])
    _, points, standoffs = marker_layout(body, layout, labels, np.zeros(1))
    weights = nearest_on_surface(body.template, body.faces, points).blend(body.skin_weights)
    return {
        "skinned_names": np.array(labels),
        "skinned_points": np.float32(CENTIMETRES * points),
        "skinned_weights": character.bone_weights(weights, joint_count),
        "skinned_standoffs": CENTIMETRES * standoffs,
    }


def _rigid_locators(
    body: Body, wands: dict[str, Placement], keypoint_names: tuple[str, ...], keypoint_weight: float
) -> dict[str, np.ndarray]:
    """For wands and then keypoints, each fixed to one bone. A keypoint has the site and the leeway that bodyfit gives
    it. Once triangulated, it counts `keypoint_weight` of a marker.
    """
    keypoints = [KEYPOINT_SITES[name] for name in keypoint_names]
    bound = bind_sites(body, np.zeros(1), list(wands.values()), [Placement(site=point.site) for point in keypoints])
    bones = bound.shows.argmax(1)
    offsets = np.einsum(
        "nab,na->nb", character.joint_axes(body)[bones], bound.points - body.template[-JOINT_COUNT:][bones]
    )
    spreads_mm = np.array([WAND_SPREAD_MM] * len(wands) + [point.spread_mm for point in keypoints])
    return {
        "rigid_names": np.array([*wands, *keypoint_names]),
        "rigid_points": CENTIMETRES * bound.points,
        "rigid_bones": bones,
        "rigid_offsets": np.float32(CENTIMETRES * offsets),
        "rigid_spreads": spreads_mm / 10,
        "rigid_weights": np.array([1] * len(wands) + [keypoint_weight] * len(keypoints)),
    }


def _pinhole_views(views: Views, placing: Placing) -> dict[str, np.ndarray]:
    """The cameras in Momentum's axes, and the keypoints without lens distortion, for a focal length of 1."""
    cameras = views.cameras
    by_frame = np.nan_to_num(views.keypoints.swapaxes(0, 1))
    directions = rays(cameras, by_frame[..., :2]) @ cameras.rotation.mT
    eye_from_world = np.tile(np.eye(4, dtype=np.float32), (len(cameras.rotation), 1, 1))
    rotations = cameras.rotation @ placing.turn.T
    eye_from_world[:, :3, :3] = rotations
    eye_from_world[:, :3, 3] = CENTIMETRES * (cameras.translation - rotations @ placing.shift)
    tangents = directions[..., :2] / directions[..., 2:]
    return {"eye_from_world": eye_from_world, "detections": np.concatenate([tangents, by_frame[..., 2:]], axis=-1)}


def _ask_peer(given: dict[str, np.ndarray], settings: dict) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        question = Path(scratch, "question.npz")
        answer = Path(scratch, "answer.npz")
        np.savez(question, settings=json.dumps(settings), **given)
        command = [MOMENTUM_PYTHON, "-I", Path(__file__).with_name("momentum_peer.py"), question, answer]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise Failure(f"Momentum ended with status {process.returncode}: {process.stderr[-400:]}")
        return dict(np.load(answer))

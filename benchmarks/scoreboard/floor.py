"""The measures of how a method's feet meet the floor, and their cases. Meshes are scored in every frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from common import DATA
from jaxtyping import Bool, Float

from bodyfit.body.model import default_body
from bodyfit.body.skeleton import SUBTREE
from bodyfit.capture.fit import up_vector
from bodyfit.floor.skin import ANKLES, TOES
from scoreboard.cases import OnFloor, Standing
from scoreboard.measures import MILLIMETRES, Fitter
from scoreboard.plates import event_errors, loaded_frames, read_plates
from scoreboard.recording import Recording, Result

STANDING_SPEED = 1.0
"""Metres a second, under which the lowest vertex of a foot counts toward the floor of a method that gives none."""
CONTACT_HEIGHT = 0.01
"""Metres above its usual height under load, within which a foot touches for a method that gives no contacts."""


@dataclass(frozen=True)
class _EveryFrame(Recording):
    @property
    def mesh_frames(self) -> np.ndarray:
        return np.arange(len(self))


class _Steps(NamedTuple):
    heights: Float[np.ndarray, "T 2"]
    """Of each foot's lowest vertex above the plates, in metres."""
    loaded: Bool[np.ndarray, "T 2"]
    touching: Bool[np.ndarray, "T 2"]
    fps: float


def deepest_in_floor(case: OnFloor, fit: Fitter) -> float:
    """Of any vertex in any frame. The floor is the force plates' surface or, without plates, the method's own."""
    recording = _EveryFrame(**vars(case.take.recording()))
    result = fit(recording)
    up = up_vector(case.up_axis)
    floor = np.append(up, 0) if case.forces else _own_floor(result, up, recording.fps)
    return MILLIMETRES * max(0, -(result.vertices @ floor[:3] + floor[3]).min())


def stance_height(case: OnFloor, fit: Fitter) -> float:
    """How far a loaded foot's lowest vertex is from the plate, above or below: the 95th percentile."""
    steps = _steps(case, fit)
    return MILLIMETRES * np.percentile(np.abs(steps.heights[steps.loaded]), 95)


def event_timing(case: OnFloor, fit: Fitter) -> float:
    """The mean milliseconds between the plates' touch-downs and lift-offs and the method's."""
    steps = _steps(case, fit)
    errors = [error for side in range(2) for error in event_errors(steps.loaded[:, side], steps.touching[:, side])]
    return 1000 * np.abs(errors).mean() / steps.fps


def missed_contact(case: OnFloor, fit: Fitter) -> float:
    """The percentage of loaded frames in which the foot is not said to touch."""
    steps = _steps(case, fit)
    return 100 * np.mean(~steps.touching[steps.loaded])


def wander(case: Standing, fit: Fitter) -> float:
    """The greatest horizontal distance between two places of the standing foot's ankle, or of its ball."""
    joints = fit(case.take.recording()).joints[slice(*case.frames), [ANKLES[case.side], TOES[case.side]]]
    moves = joints[:, None] - joints
    up = up_vector(case.up_axis)
    return MILLIMETRES * np.linalg.norm(moves - (moves @ up)[..., None] * up, axis=-1).max()


def _steps(case: OnFloor, fit: Fitter) -> _Steps:
    recording = _EveryFrame(**vars(case.take.recording()))
    result = fit(recording)
    plates = read_plates(DATA / case.forces, DATA / case.take.path, recording.fps, len(recording))
    loaded = loaded_frames(plates, result.joints[:, TOES])
    heights = np.column_stack([(result.vertices[:, foot] @ up_vector(case.up_axis)).min(1) for foot in _feet()])
    touching = result.feet_down
    if touching is None:
        touching = heights < np.median(heights[loaded]) + CONTACT_HEIGHT
    return _Steps(heights, loaded, touching, recording.fps)


def _own_floor(result: Result, up: Float[np.ndarray, " 3"], fps: float) -> Float[np.ndarray, " 4"]:
    """For a method that gives none: the least-squares plane through the lowest vertex of the feet, while it is slow."""
    if result.floor is not None:
        return result.floor
    feet = result.vertices[:, _feet().any(0)]
    frames = np.arange(1, len(feet))
    lowest = (feet[frames] @ up).argmin(1)
    points = feet[frames, lowest]
    points = points[fps * np.linalg.norm(points - feet[frames - 1, lowest], axis=1) < STANDING_SPEED]
    spans = points - points.mean(0)
    # The ridge keeps it level in a direction in which the steps span less than a metre or so.
    normal = np.linalg.eigh(spans.T @ spans / len(spans) + 0.1 * (np.eye(3) - np.outer(up, up)))[1][:, 0]
    normal *= np.sign(normal @ up)
    return np.append(normal, -np.median(points @ normal))


def _feet() -> Bool[np.ndarray, "2 V"]:
    body = default_body()
    return SUBTREE[ANKLES][:, body.point_joints[: body.vertex_count]]

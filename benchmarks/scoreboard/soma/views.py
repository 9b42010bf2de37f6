"""Keypoints as a detector would give them, at SOMA's own joints and vertices, in four pinhole cameras."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from scoreboard.soma.body import SIDES, Motion, SomaBody
from scoreboard.soma.motion import FINGERS, smooth_noise

JOINT_KEYPOINTS = {
    "shoulder": "Arm",
    "elbow": "ForeArm",
    "wrist": "Hand",
    "hip": "Leg",
    "knee": "Shin",
    "ankle": "Foot",
    "foot_index": "ToeEnd",
    "eye": "Eye",
    "hand_wrist": "Hand",
}
CAMERA_COUNT = 4
CLEARANCE = 4.0
"""Metres from the cameras to the circle that holds the whole take."""
PIXELS_PER_METRE = 250
"""At that circle's centre."""
JITTER_PX = 2.0
DRIFT_PX = 2.0
DRIFT_SECONDS = 0.3
"""A detection's error along each axis is part white and part slow."""
OUTLIER_SHARE = 0.02
OUTLIER_PX = 40.0
COVER = 0.15
"""A keypoint is hidden by skin that is this many metres in front of it, and within 2 cm of its ray."""


class Rig(NamedTuple):
    """Pinhole cameras. `rotation` and `translation` take the world to the camera: x right, y down, z ahead."""

    rotation: Float[np.ndarray, "C 3 3"]
    translation: Float[np.ndarray, "C 3"]
    focal: float
    width: int
    """Of the square image, in pixels."""

    def to_cameras(self, points: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, "C T N 3"]:
        return points @ self.rotation.mT[:, None] + self.translation[:, None, None]


class Detections(NamedTuple):
    rig: Rig
    names: tuple[str, ...]
    keypoints: Float[np.ndarray, "C T N 3"]
    """x and y in pixels, and a confidence, which is 0 where the point is hidden."""


def record_views(body: SomaBody, motion: Motion, rng: np.random.Generator) -> Detections:
    """What four cameras round the take see of the body, the face and the fingers."""
    names, points, weights = _keypoints(body)
    rig = _rig_round(motion.hips, rng)
    local = rig.to_cameras(body.skin(motion, points, weights))
    pixels = rig.focal * local[..., :2] / local[..., 2:] + rig.width / 2
    drift = smooth_noise(rng, pixels.swapaxes(0, 1).shape, DRIFT_SECONDS * motion.fps).swapaxes(0, 1)
    outliers = rng.random(pixels.shape[:-1]) < OUTLIER_SHARE
    pixels += DRIFT_PX * drift + np.where(outliers, OUTLIER_PX, JITTER_PX)[..., None] * rng.normal(size=pixels.shape)
    confidence = np.where(_hidden(body, motion, rig, local), 0, rng.uniform(0.7, 1, outliers.shape))
    return Detections(rig, names, np.concatenate([pixels, confidence[..., None]], axis=-1))


def _keypoints(body: SomaBody) -> tuple[tuple[str, ...], Float[np.ndarray, "N 3"], Float[np.ndarray, "N J"]]:
    """Their names, their places in the bind pose, and their skin weights."""
    joints = {}
    x, y, z = body.vertices.T
    below_eyes = (body.moved_by("Head") > 0.5) & (np.abs(y - body.joint("LeftEye")[1] + 0.02) < 0.025)
    vertices = {"nose": np.where(below_eyes, z, -np.inf).argmax()}
    for side, sign in zip(SIDES, (1, -1), strict=True):
        prefix = side.lower()
        joints |= {f"{prefix}_{name}": side + joint for name, joint in JOINT_KEYPOINTS.items()}
        for finger in FINGERS:
            chain = ("1", "2", "3", "End") if finger == "Thumb" else ("2", "3", "4", "End")
            for part, suffix in zip(("1", "2", "3", "_tip"), chain, strict=True):
                joints[f"{prefix}_hand_{finger.lower()}{part}"] = f"{side}Hand{finger}{suffix}"
        vertices[f"{prefix}_ear"] = np.where(below_eyes, sign * x, -np.inf).argmax()
        vertices[f"{prefix}_heel"] = np.where(body.moved_by(f"{side}Foot") > 0.9, z, np.inf).argmin()
    joint_rows = [body.names.index(name) for name in joints.values()]
    vertex_rows = list(vertices.values())
    points = np.vstack([body.joints[joint_rows], body.vertices[vertex_rows]])
    weights = np.vstack([np.eye(len(body.names))[body.parents[joint_rows]], body.weights[vertex_rows]])
    return (*joints, *vertices), points, weights


def _rig_round(path: Float[np.ndarray, "T 3"], rng: np.random.Generator) -> Rig:
    centre = (path.min(0) + path.max(0)) / 2
    radius = np.linalg.norm(path - centre, axis=1).max() + 1
    distance = radius + CLEARANCE
    angles = 2 * np.pi * (np.arange(CAMERA_COUNT) + rng.random()) / CAMERA_COUNT
    positions = centre + np.column_stack([distance * np.cos(angles), np.ones(CAMERA_COUNT), distance * np.sin(angles)])
    ahead = (centre - positions) / np.linalg.norm(centre - positions, axis=1, keepdims=True)
    right = np.cross(ahead, [0, 1, 0])
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    rotation = np.stack([right, np.cross(ahead, right), ahead], axis=1)
    focal = PIXELS_PER_METRE * distance
    width = int(2 * focal * np.tan(np.arcsin((radius + 0.5) / distance)))
    return Rig(rotation, -np.einsum("cab,cb->ca", rotation, positions), focal, width)


def _hidden(
    body: SomaBody, motion: Motion, rig: Rig, keypoints: Float[np.ndarray, "C T N 3"]
) -> Bool[np.ndarray, "C T N"]:
    """Judged in every fourth frame, against every fourth vertex."""
    skin = rig.to_cameras(body.skin(motion.at(slice(None, None, 4)), body.vertices[::4], body.weights[::4]))
    hidden = np.zeros(keypoints.shape[:-1], bool)
    for camera, step in np.ndindex(skin.shape[:2]):
        points = keypoints[camera, 4 * step]
        depths = np.append(skin[camera, step, :, 2], np.inf)
        tree = KDTree(skin[camera, step, :, :2] / depths[:-1, None], balanced_tree=False)
        _, near = tree.query(points[:, :2] / points[:, 2:], k=40, distance_upper_bound=0.02 / points[:, 2].mean())
        hidden[camera, 4 * step : 4 * step + 4] = depths[near].min(1) < points[:, 2] - COVER
    return hidden

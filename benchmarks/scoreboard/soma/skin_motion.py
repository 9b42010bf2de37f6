"""How skin moves over bone: measured from markers beside bone pins or fluoroscopy, and drawn anew for a take.

The recordings are those of Cereatti et al. 2017, doi:10.1016/j.jbiomech.2017.02.004. A marker's displacement in its
bone's frame is split into a part that is linear in the neighbouring joint's rotation, and a wobble that is not.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.io import loadmat
from scipy.optimize import curve_fit
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from scoreboard.soma.body import Motion, SomaBody
from scoreboard.soma.motion import FINGERS, smooth_noise

RATES = {"CSUOHIO": 200, "NTU": 30, "OTTAWA": 120, "S2M": 300}
"""In Hz, by laboratory. The others' trials have under 30 frames, and tell only of size and of smoothness in space."""
LIKENESSES = {
    "Leg": ("thigh", 1),
    "Shin": ("shank", 1),
    "Shoulder": ("scapula", 1),
    "ForeArm": ("shank", 1),
    "Arm": ("humerus", 1),
    "Hips": ("humerus", 1),
    "Spine": ("humerus", 1),
    "Chest": ("humerus", 1),
    "": ("shank", 0.5),
}
"""By a word in a joint's name: the measured segment whose skin is taken to move like its own, and a factor."""
JOINT_REACH = 0.25
"""Metres over which a joint's rotation drags the skin."""


class SkinMotion(NamedTuple):
    """Medians over the trials."""

    sizes: dict[str, float]
    """A marker's RMS travel in metres, by segment."""
    pose_share: float
    """Of its variance, what the joint's rotation explains."""
    wobble_seconds: float
    """The lag at which the rest's correlation falls to 1/e."""
    reach: float
    """The distance in metres at which two markers' correlation falls to 1/e."""


class _Trial(NamedTuple):
    segment: str
    rate: float | None
    markers: Float[np.ndarray, "T K 3"]
    joint_rotation: Float[np.ndarray, "T 3"]


@cache
def measure(folder: Path) -> SkinMotion:
    """From the `.mat` files in a folder."""
    sizes = defaultdict(list)
    shares = []
    wobbles = []
    distances = []
    correlations = []
    for trial in _read_trials(folder):
        travel = trial.markers - trial.markers.mean(0)
        sizes[trial.segment].append(np.sqrt((travel**2).sum(-1).mean()))
        distances.extend(pdist(trial.markers.mean(0)))
        correlations.extend(1 - pdist(travel.swapaxes(0, 1).reshape(travel.shape[1], -1), "cosine"))
        if trial.rate:
            travel = travel.reshape(len(travel), -1)
            rotation = trial.joint_rotation - trial.joint_rotation.mean(0)
            wobble = travel - rotation @ np.linalg.lstsq(rotation, travel)[0]
            shares.append(1 - wobble.var() / travel.var())
            wobbles.append(_correlation_frames(wobble) / trial.rate)
    (reach,), _ = curve_fit(_correlation, distances, correlations, [0.1])
    medians = {segment: float(np.median(trials)) for segment, trials in sizes.items()}
    return SkinMotion(medians, float(np.median(shares)), float(np.median(wobbles)), float(reach))


def draw_slides(
    measured: SkinMotion, body: SomaBody, motion: Motion, vertices: np.ndarray, rng: np.random.Generator
) -> Float[np.ndarray, "T K 3"]:
    """How far the skin at some vertices slides in each frame, along the surface and in the bind pose's axes."""
    points = body.vertices[vertices]
    normals = body.normals[vertices]
    mixing = np.linalg.cholesky(_correlation(cdist(points, points), measured.reach))

    def unit_slide(field: Float[np.ndarray, "T K 3"]) -> Float[np.ndarray, "T K 3"]:
        tangential = field - (field * normals).sum(-1, keepdims=True) * normals
        return tangential / np.sqrt((tangential**2).sum(-1).mean(0))[:, None]

    is_finger = [any(finger in name for finger in FINGERS) for name in body.names]
    joints = [joint for joint in range(1, len(body.names)) if not is_finger[joint]]
    local = motion.turns[:, body.parents[joints]].mT @ motion.turns[:, joints]
    rotations = Rotation.from_matrix(local.reshape(-1, 3, 3)).as_rotvec().reshape(len(motion), -1, 3)
    nearness = np.exp(-((cdist(points, body.joints[joints]) / JOINT_REACH) ** 2))
    gains = np.einsum("kl,ljab,kj->kjab", mixing, rng.normal(size=(*nearness.shape, 3, 3)), nearness, optimize=True)
    dragged = np.einsum("kjab,tjb->tka", gains, rotations - rotations.mean(0), optimize=True)
    wobble = mixing @ smooth_noise(rng, dragged.shape, measured.wobble_seconds * motion.fps)
    slides = np.sqrt(measured.pose_share) * unit_slide(dragged) + np.sqrt(1 - measured.pose_share) * unit_slide(wobble)
    return slides * (body.weights[vertices] @ [_size(measured, name) for name in body.names])[:, None]


def _size(measured: SkinMotion, joint: str) -> float:
    segment, factor = next(likeness for word, likeness in LIKENESSES.items() if word in joint)
    return factor * measured.sizes[segment]


def _correlation(distances: np.ndarray, reach: float) -> np.ndarray:
    return np.exp(-np.asarray(distances) / reach)


def _correlation_frames(signals: Float[np.ndarray, "T N"]) -> int:
    """The first lag at which the signals' correlation with themselves is under 1/e."""
    energy = (signals**2).sum()
    return next(lag for lag in range(1, len(signals)) if (signals[lag:] * signals[:-lag]).sum() < energy / np.e)


def _read_trials(folder: Path) -> Iterator[_Trial]:
    """One for each of a file's two segments, without the frames that have gaps."""
    for path in sorted(folder.glob("*.mat")):
        (content,) = [value for key, value in loadmat(path, simplify_cells=True).items() if not key.startswith("__")]
        segments = {name[2:]: value for name, value in content["subj01"]["trial01"].items() if name[:2] in ("L_", "R_")}
        upper, lower = [segment["gRa"].reshape(-1, 3, 3).mT for segment in segments.values()]
        joint = upper.mT @ lower
        for name, segment in segments.items():
            markers = np.stack(list(segment["mrk"].values()), axis=1) / 1000
            whole = np.isfinite(markers).all((1, 2)) & np.isfinite(joint).all((1, 2))
            rotations = Rotation.from_matrix(joint[whole])
            angles = (rotations.mean().inv() * rotations).as_rotvec()
            yield _Trial(name, RATES.get(path.stem.split("_")[0]), markers[whole], angles)

"""SOMA's generated motions, given to a warped body."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from scoreboard.soma.body import SIDES, Motion, SomaBody

STORED_FPS = 30
FINGER_BENDS = {"Thumb": (0.2, 0.4, 0.5), "Index": (0.9, 1.1, 0.7)}
"""Radians by which each of a finger's three joints closes from the bind pose, at most. The others are as the index."""
FINGERS = ("Thumb", "Index", "Middle", "Ring", "Pinky")
GRIP_SECONDS = 0.35


def read_motion(path: Path, soma: SomaBody, fps: float) -> Motion:
    """One of the stored motions, interpolated to a rate. A joint that it leaves out keeps its bind pose."""
    stored = np.load(path)
    driven = path.with_name("joints30.txt").read_text().split()
    stored_times = np.arange(len(stored["posed_joints"])) / STORED_FPS
    times = np.arange(0, stored_times[-1], 1 / fps)
    blends = CubicSpline(stored_times, stored["global_rot_mats"])(times)
    orientations = Rotation.from_matrix(blends.reshape(-1, 3, 3)).as_matrix().reshape(blends.shape)
    turns = np.empty((len(times), len(soma.names), 3, 3))
    for joint, name in enumerate(soma.names):
        if name in driven and not name.endswith("End"):
            turns[:, joint] = orientations[:, driven.index(name)] @ soma.axes[joint].T
        else:
            turns[:, joint] = turns[:, soma.parents[joint]]
    return Motion(fps, turns, CubicSpline(stored_times, stored["posed_joints"][:, 0])(times))


def retarget(motion: Motion, soma: SomaBody, body: SomaBody) -> Motion:
    """The same joint angles on another build. Its steps scale with its legs, and its arms clear its wider trunk."""
    turns = motion.turns.copy()
    widening = _waist_width(body) / body.stature - _waist_width(soma) / soma.stature
    chest = motion.turns[:, body.names.index("Chest")]
    for side, sign in zip(SIDES, (1, -1), strict=True):
        abduction = Rotation.from_rotvec([0, 0, sign * 2.5 * max(widening, 0)]).as_matrix()
        arm = body.beyond(f"{side}Arm")
        turns[:, arm] = (chest @ abduction @ chest.mT)[:, None] @ turns[:, arm]
    moved = Motion(motion.fps, turns, motion.hips * body.joint("LeftLeg")[1] / soma.joint("LeftLeg")[1])
    sinking = _lowest_point(body, moved) - _lowest_point(soma, motion)
    return replace(moved, hips=moved.hips - [0, sinking, 0])


def with_moving_fingers(motion: Motion, body: SomaBody, rng: np.random.Generator) -> Motion:
    """The hands open and close at random. The fingers of one hand move mostly together."""
    turns = motion.turns.copy()
    for side in SIDES:
        grip = smooth_noise(rng, (len(motion),), GRIP_SECONDS * motion.fps)
        for finger in FINGERS:
            closing = 0.25 + 0.5 * np.tanh(0.7 * grip + 0.3 * smooth_noise(rng, grip.shape, GRIP_SECONDS * motion.fps))
            first = 1 if finger == "Thumb" else 2
            for number, bend in enumerate(FINGER_BENDS.get(finger, FINGER_BENDS["Index"]), first):
                joint = body.names.index(f"{side}Hand{finger}{number}")
                hinge = _closing_axis(body, f"LeftHand{finger}{number}", side)
                local = Rotation.from_rotvec(np.outer(bend * closing, hinge)).as_matrix()
                turns[:, joint] = turns[:, body.parents[joint]] @ local
    return replace(motion, turns=turns)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], frames: float) -> Float[np.ndarray, "T ..."]:
    """Gaussian noise of unit variance whose correlation along the first axis falls to 1/e after so many frames."""
    sigma = frames / 2
    margin = int(4 * sigma) + 1
    white = rng.normal(size=(shape[0] + 2 * margin, *shape[1:]))
    return gaussian_filter1d(white, sigma, axis=0)[margin:-margin] * np.sqrt(2 * np.sqrt(np.pi) * sigma)


def _closing_axis(body: SomaBody, left_joint: str, side: str) -> Float[np.ndarray, " 3"]:
    """A left finger closes about its joint's −z. The right hand is its mirror image."""
    axis = -body.axes[body.names.index(left_joint), :, 2]
    return axis if side == "Left" else axis * [1, -1, -1]


def _waist_width(body: SomaBody) -> float:
    return float(np.ptp(body.vertices[body.moved_by("Hips", "Spine") > 0.5, 0]))


def _lowest_point(body: SomaBody, motion: Motion) -> float:
    """The height of the lower sole, in the median frame."""
    feet = np.flatnonzero(body.moved_by("Foot", "Toe") > 0.5)[::10]
    return float(np.median(body.skin(motion, body.vertices[feet], body.weights[feet])[..., 1].min(1)))

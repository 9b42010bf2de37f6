"""The measures of quick motion that a method removes, and of motion that it invents."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT
from scoreboard.cases import MarkerTake, UnseenCamera
from scoreboard.measures import MILLIMETRES, Fitter
from scoreboard.recording import Recording

RATE = 120
NOISE = 0.00015
FOREARM = ("RFRM", "RWRA", "RWRB", "RFIN")
HEELS = ("RHEE", "LHEE", "R_FCC", "L_FCC", "RCAL", "LCAL", "r_calc", "L_calc")
UNSEEN_JOINTS = [JOINT[name] for name in ("head", "left_elbow", "right_elbow", "left_wrist", "right_wrist")]


def tremor_lost(case: MarkerTake, fit: Fitter) -> float:
    """The percentage by which a hand's tremor of 10 mm at 15 Hz is too small or too large."""
    fitted, true = _hand_paths(case, fit, 0.01 * np.sin(2 * np.pi * 15 * np.arange(RATE) / RATE))
    fitted -= fitted.mean(0)
    true -= true.mean(0)
    return 100 * abs(1 - (fitted * true).sum() / (true**2).sum())


def rebound_error(case: MarkerTake, fit: Fitter) -> float:
    """How far a hand that rebounds at 4 m/s is off at the turn, against its miss 40 ms before and after."""
    fitted, true = _hand_paths(case, fit, 0.25 * np.abs(np.sin(np.linspace(-8, 8, RATE + 1).clip(-1.57, 1.57))))
    misses = fitted - true
    turn = RATE // 2
    return MILLIMETRES * np.linalg.norm(misses[turn] - misses[[turn - 5, turn + 5]].mean(0))


def heel_peak_error(case: MarkerTake, fit: Fitter) -> float:
    """The percentage by which the peak acceleration of a heel's site differs from its marker's, over both heels."""
    recording = case.recording()
    heels = [index for index, label in enumerate(recording.labels) if label in HEELS]
    recorded = _accelerations(recording.markers[:, heels], recording.fps)
    fitted = np.where(np.isnan(recorded), np.nan, _accelerations(fit(recording).sites[:, heels], recording.fps))
    return 100 * np.abs(np.nanmax(fitted, 0) / np.nanmax(recorded, 0) - 1).mean()


def unseen_shake(case: MarkerTake, fit: Fitter) -> float:
    """The mean acceleration of the shakiest of the unmarked head, elbows and wrists, over the pelvis's."""
    recording = case.recording()
    shakes = _accelerations(fit(recording).joints, recording.fps).mean(0)
    return shakes[UNSEEN_JOINTS].max() / shakes[JOINT["pelvis"]]


def video_jitter(case: UnseenCamera, fit: Fitter) -> float:
    """The body joints' mean acceleration in m/s², true movement included."""
    recording = case.recording()
    return _accelerations(fit(recording).joints[:, :BODY_JOINT_COUNT], recording.fps).mean()


def _accelerations(points: Float[np.ndarray, "T N 3"], fps: float) -> Float[np.ndarray, "T-2 N"]:
    return np.linalg.norm(np.diff(points, 2, axis=0), axis=-1) * fps**2


def _hand_paths(case: MarkerTake, fit: Fitter, travel: Float[np.ndarray, " T"]) -> tuple[np.ndarray, np.ndarray]:
    """The fitted and the true path of the right hand's marker, when a real pose is held and the elbow alone bends."""
    recording = case.recording()
    still = _fullest_frame(recording)
    elbow, hand, shoulder = (still[recording.labels.index(label)] for label in ("RELB", "RFIN", "RSHO"))
    axis = np.cross(hand - elbow, shoulder - elbow)
    turns = Rotation.from_rotvec(np.outer(travel / np.linalg.norm(hand - elbow), axis / np.linalg.norm(axis)))
    true = np.repeat(still[None], len(travel), 0)
    for marker in np.flatnonzero(np.isin(recording.labels, FOREARM)):
        true[:, marker] = elbow + turns.apply(still[marker] - elbow)
    noisy = np.float32(true + np.random.default_rng(0).normal(0, NOISE, true.shape))
    sites = fit(replace(recording, fps=RATE, markers=noisy)).sites
    return sites[:, recording.labels.index("RFIN")].copy(), true[:, recording.labels.index("RFIN")]


def _fullest_frame(recording: Recording) -> Float[np.ndarray, "K 3"]:
    return recording.markers[np.isfinite(recording.markers[..., 0]).sum(1).argmax()].astype(float)

"""Momentum set for speed, for `race.py`: 69 unknowns, two iterations a frame, and none of its optional steps.

The scoreboard has it set for accuracy.
"""

from typing import NamedTuple

import numpy as np
from scoreboard.methods import momentum
from scoreboard.recording import Recording

from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData

_OFF = ("blend_shapes", "pose_weight", "size_weight", "stop_weight", "smoothing", "refine_smoothing", "gap_seconds")
FASTEST = (
    momentum.SETTINGS
    | dict.fromkeys(_OFF, 0)
    | {
        "calibration_frames": 12,
        "calibration_iterations": 10,
        "mesh_weight": 0.01,
        "tracking_iterations": 2,
        "damping": 1e-3,
    }
)
"""With a temporal term. It is a sixth slower."""


class Seconds(NamedTuple):
    cpu: float
    wall: float


class MomentumFit(NamedTuple):
    markers: np.ndarray
    """(T, K, 3): the markers' sites in metres, in the take's own axes, also in gaps."""
    calibration: Seconds
    tracking: Seconds


def momentum_fit(take: TakeData, subject: Subject, settings: dict) -> MomentumFit:
    """`subject` gives the wands' lengths, and the places of markers whose names give none."""
    recording = Recording(take.fps, take.markers.labels, take.markers.positions)
    solved = momentum.solve(recording, subject, settings, BODY_JOINT_COUNT)
    calibration, tracking = solved.seconds.tolist()
    return MomentumFit(solved.sites, Seconds(*calibration), Seconds(*tracking))

"""What the benchmarks share. They go through the public calls wherever they can."""

import json
import os
from pathlib import Path

import numpy as np

import bodyfit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.io.take_npz import read_stored_take

DATA = Path(os.environ.get("BODYFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
if (DATA.parent / "models").is_dir():
    os.environ.setdefault("BODYFIT_MODELS", str(DATA.parent / "models"))

MARKER_TAKES = (
    "vicon53/squat.c3d",
    "cmu/85_02.c3d",
    "cmu/85_12.c3d",
    "cmu/cmu_02_05.c3d",
    "cmu/cmu_dribble_shoot_basketball.c3d",
    "hdm05/HDM_bd_05-01_01_120.c3d",
    "pig_pycgm/Static_trial.c3d",
    "pig_pycgm/Movement_trial.c3d",
    "optitrack_ktk/kinematics_tennis_serve_nan.c3d",
)


def subject_of(fit):
    return Subject.checked(json.loads(fit.settings)["subject"])


def fitted_take(outcome):
    return read_stored_take(outcome.path.with_name(f"{outcome.subject}.take.npz"))


def fit_from_nothing(take: TakeData):
    given = {}
    if take.markers.labels:
        given |= {"markers": take.markers.positions, "labels": take.markers.labels}
    views = take.views
    if views:
        keypoints = np.concatenate([views.pixels, views.confidence[..., None]], axis=-1).swapaxes(0, 1)
        given |= {"keypoints": keypoints, "keypoint_names": views.names, "cameras": views.cameras}
    fit = bodyfit.fit(fps=take.fps, **given)
    return fit, subject_of(fit)


def cell(value, digits=1):
    return f"{value:.{digits}f}" if np.isfinite(value) else ""


def print_table(title, rows):
    """As Markdown, ready for docs/benchmarks.md."""
    print(f"\n{title}\n\n| {' | '.join(rows[0])} |\n|{' --- |' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)

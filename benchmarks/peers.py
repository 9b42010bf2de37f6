"""Momentum, Meta's marker tracker, on our body and a take's markers.

It starts, as bodyfit does, from the mean body and each marker's named site, and calibrates and tracks by itself.
`MOMENTUM_PYTHON` names the interpreter of its environment.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit.body.model import default_body
from bodyfit.body.placement import bind_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, CARRIERS, JOINT, JOINT_COUNT, JOINT_NAMES, PARENTS, TWIST_HOSTS
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.capture.subject import Layout, Subject, Traits
from bodyfit.capture.take import Take
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import frame_from

HERE = Path(__file__).parent
MOMENTUM_PYTHON = Path(os.environ.get("MOMENTUM_PYTHON", HERE.parent / ".venv-momentum/bin/python"))
FASTEST = {
    "calibration": {"calib_frames": 12, "mesh_constraint_weight": 0.01},
    "tracking": {"max_iter": 2, "regularization": 1e-3},
}
"""At its usual weight the mesh holds the markers to the mean body's skin, and their error doubles."""
SMOOTHED = FASTEST | {"tracking": FASTEST["tracking"] | {"smoothing": 0.1}}
"""With the temporal weight that gave the least gap error on squat.c3d. It is a sixth slower."""
CENTIMETRES = 100


class Seconds(NamedTuple):
    cpu: float
    wall: float


class MomentumFit(NamedTuple):
    """In metres, in the take's own axes."""

    markers: np.ndarray
    """(T, K, 3): the markers' sites, also in gaps. NaN for a marker whose site is unknown."""
    joints: np.ndarray
    """(T, 22, 3), in SMPL's order."""
    calibration: Seconds
    tracking: Seconds


def momentum_fit(take: Take, subject: Subject | None = None, settings: dict = SMOOTHED) -> MomentumFit:
    """Momentum can't place a marker whose name says nothing. Those start from their places in `subject`, if given."""
    body = default_body()
    roll = MarkerTable(body, Layout(), Traits().standoff)
    found = subject.markers if subject else {}
    named = {
        label: found[label] if label in roll.regions else placement
        for label, placement in roll.enter(take.markers.labels).items()
        if label not in roll.regions or label in found
    }
    placed = bind_sites(body, np.zeros(1), list(named.values()))
    positions = take.markers.select(tuple(named)).positions

    # Euler angles can't start from just any direction, so the take is turned to face as the body does.
    first = positions[take.well_seen[0]]
    seen = np.isfinite(first[:, 0])
    turn, shift = align(first[seen], placed.points[seen], np.ones(seen.sum()))
    with tempfile.TemporaryDirectory() as scratch:
        given = Path(scratch, "given.npz")
        result = Path(scratch, "result.npz")
        np.savez(
            given,
            **_character(body),
            labels=list(named),
            sites=np.float32(CENTIMETRES * placed.points),
            site_weights=_without_fingers(placed.weights),
            positions=CENTIMETRES * (positions @ turn.T + shift),
            settings=json.dumps(settings),
        )
        subprocess.run(
            [MOMENTUM_PYTHON, "-I", HERE / "momentum_peer.py", given, result], check=True, stdout=subprocess.DEVNULL
        )
        fit = dict(np.load(result))
    sites, joints = ((fit[key] / CENTIMETRES - shift) @ turn for key in ("markers", "joints"))
    markers = np.full(take.markers.positions.shape, np.nan)
    markers[:, [take.markers.labels.index(label) for label in named]] = sites
    return MomentumFit(markers, joints[:, :BODY_JOINT_COUNT], *(Seconds(*row) for row in fit["seconds"].tolist()))


def _character(body):
    """The 22 joints and the twist helpers. Each joint's x axis is along its bone and z is its main hinge, so that
    the Euler angles stay clear of their singular middle angle.
    """
    joints = body.template[-JOINT_COUNT:]
    arms = np.array([name.endswith(("collar", "shoulder", "elbow", "wrist")) for name in JOINT_NAMES])[:, None]
    along = np.where(arms, [1.0, 0, 0], [0, 1.0, 0])
    toward = np.array([0, 0, 1.0])
    along[TWIST_HOSTS] = body.twist_axes
    axes = body.bind_turns[:JOINT_COUNT].mT @ frame_from(along, toward)
    pivots = np.r_[:BODY_JOINT_COUNT, TWIST_HOSTS]
    parents = np.r_[PARENTS[:BODY_JOINT_COUNT], TWIST_HOSTS]
    parent_axes = axes[parents]
    parent_joints = joints[parents]
    parent_axes[JOINT["pelvis"]] = np.eye(3)
    parent_joints[JOINT["pelvis"]] = 0
    return {
        "joint_names": [*JOINT_NAMES[:BODY_JOINT_COUNT], *(f"{JOINT_NAMES[host]}_twist" for host in TWIST_HOSTS)],
        "parents": parents,
        "turns": np.float32(Rotation.from_matrix(parent_axes.mT @ axes[pivots]).as_quat()),
        "offsets": np.float32(CENTIMETRES * np.einsum("jik,ji->jk", parent_axes, joints[pivots] - parent_joints)),
        "twist_hosts": TWIST_HOSTS,
        "vertices": np.float32(CENTIMETRES * body.template[: body.vertex_count]),
        "faces": np.int32(body.faces),
        "skin_weights": _without_fingers(body.skin_weights[: body.vertex_count]),
    }


def _without_fingers(weights):
    bones = np.r_[CARRIERS, BODY_JOINT_COUNT + np.arange(len(TWIST_HOSTS))]
    return np.float32(weights @ np.eye(bones.max() + 1)[bones])

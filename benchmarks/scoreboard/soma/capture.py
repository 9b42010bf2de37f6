"""One simulated person in one take."""

import json
from pathlib import Path
from typing import NamedTuple

import igl
import numpy as np
import trimesh
from jaxtyping import Float

from scoreboard.soma import skin_motion
from scoreboard.soma.body import Motion, SomaBody, read_body
from scoreboard.soma.builds import Build, warp
from scoreboard.soma.markers import record_markers
from scoreboard.soma.motion import read_motion, retarget, with_moving_fingers
from scoreboard.soma.views import Detections, record_views

FPS = 60
SCAN_POINTS = 40_000
SCAN_NOISE = 0.001


class Capture(NamedTuple):
    """The truth, and then what was recorded of it."""

    body: SomaBody
    motion: Motion
    labels: tuple[str, ...]
    markers: Float[np.ndarray, "T K 3"]
    detections: Detections
    scan: Float[np.ndarray, "N 3"]


def simulate(truth: Path, build: Build, motion_number: int, seed: int) -> Capture:
    """Capture one person.

    Args:
        truth: The folder that holds `soma_body` and `skin_motion`.
        build: The person's.
        motion_number: Which of the three stored motions they perform, from 1.
        seed: For their proportions, their fingers' motion, and every error of the recording.
    """
    folder = truth / "soma_body"
    shape_rng, finger_rng, marker_rng, view_rng, scan_rng = np.random.default_rng(seed).spawn(5)
    soma = read_body(folder)
    body = warp(soma, build, shape_rng)
    (path,) = folder.glob(f"motion_{motion_number:02}_*.npz")
    motion = with_moving_fingers(retarget(read_motion(path, soma, FPS), soma, body), body, finger_rng)
    places = json.loads((folder / "vicon53_vertices.json").read_text())
    markers = record_markers(body, motion, places, skin_motion.measure(truth / "skin_motion"), marker_rng)
    return Capture(body, motion, tuple(places), markers, record_views(body, motion, view_rng), scan(body, scan_rng))


def scan(body: SomaBody, rng: np.random.Generator) -> Float[np.ndarray, "N 3"]:
    """Noisy points on the body in its A-pose, without the soles or the skin that other skin covers."""
    mesh = trimesh.Trimesh(body.vertices, body.faces, process=False)
    points, faces = trimesh.sample.sample_surface(mesh, SCAN_POINTS, seed=int(rng.integers(2**31)))
    just_outside = points + 0.004 * mesh.face_normals[faces]
    in_view = (igl.fast_winding_number(body.vertices, body.faces, just_outside) < 0.5) & (just_outside[:, 1] > 0.002)
    return points[in_view] + rng.normal(0, SCAN_NOISE, (in_view.sum(), 3))

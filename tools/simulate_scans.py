"""Scans of adults drawn from the whole of Anny, not from bodyfit's 96 components: `simulate_scans.py DIR [SEED]`.

Each is in its own pose, place and unit, with 2 mm of noise and holes. Some stand on a floor or a turntable, and some
have hair. DIR/NN.npy is the true T-pose.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from anny_source import AnnySource
from scipy.spatial.transform import Rotation

from bodyfit.body.meshes import posed_points
from bodyfit.body.model import FIRST, body_of, default_body
from bodyfit.body.sites import vertex_normals
from bodyfit.body.skeleton import JOINT, JOINT_COUNT, SIDES, to_local, to_world
from bodyfit.body.skinning import Pose, t_pose
from bodyfit.calibration.scan.figure import rest_pose
from bodyfit.capture.subject import SEXES
from bodyfit.geometry.rotations import from_axis_angle, mirror_rotations

COUNT = 20
POINTS = 100_000
NOISE = 0.002
ARMS_OUT = np.array([[0, 0, -0.05], [0, -0.1, 0]])
ARMS_HANGING = np.array([[0, 0, -1.25], [0, -0.3, 0]])
"""The left shoulder's and elbow's rotation vectors. Every third scan keeps the rest pose instead."""

folder = Path(sys.argv[1])
rng = np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 2028)
folder.mkdir(parents=True, exist_ok=True)
source = AnnySource()
ours = default_body()
# A T-pose depends on the joints' centres, so the truth has the default body's. Its skin weights are the source's.
recentring = ours.template - body_of(FIRST).template
for number in range(COUNT):
    weights = np.concatenate([source.skin_weights, ours.skin_weights[-JOINT_COUNT:]], dtype=np.float32)
    body = replace(ours, template=source.adults(SEXES[number % 2], 1, rng)[0] + recentring, skin_weights=weights)
    local = to_local(rest_pose(ours).world)
    if number % 3:
        arm = from_axis_angle(ARMS_OUT if number % 3 == 1 else ARMS_HANGING)
        for side, turns in zip(SIDES, (arm, mirror_rotations(arm)), strict=True):
            local[[JOINT[f"{side}_shoulder"], JOINT[f"{side}_elbow"]]] = turns
    local[1:] = local[1:] @ from_axis_angle(rng.normal(0, 0.03, (JOINT_COUNT - 1, 3)))
    pose = Pose(to_world(local)[None], np.zeros((1, 3)))
    vertices = np.array(posed_points(body, np.zeros((1, 1)), pose)[0, :-JOINT_COUNT])
    if number % 4 == 3:  # Hair.
        crown = (vertices[:, 1] - vertices[:, 1].max() + 0.07).clip(0, 0.03) / 0.03
        vertices += 0.015 * crown[:, None] * vertex_normals(vertices, body.faces)
    mesh = trimesh.Trimesh(vertices, body.faces, process=False)
    points = trimesh.sample.sample_surface(mesh, POINTS, seed=number)[0]
    floor = vertices[:, 1].min()
    for hole in points[:12].copy():
        points = points[np.linalg.norm(points - hole, axis=1) > rng.uniform(0.03, 0.09)]
    points = points[points[:, 1] > floor + 0.005]
    radius = (0, 0.4, 0, 1.2, 0)[number % 5]
    if radius:  # A turntable or a floor.
        ground = rng.uniform(-radius, radius, (int(60_000 * radius), 3)) * (1, 0, 1)
        points = np.concatenate([points, ground[np.linalg.norm(ground, axis=1) < radius] + (0, floor, 0)])
    points = Rotation.random(rng=rng).apply(points + rng.normal(0, NOISE, points.shape)) + rng.normal(0, 2, 3)
    trimesh.PointCloud(points * rng.choice([1, 100, 1000, 1 / 0.0254])).export(folder / f"{number:02}.ply")
    np.save(folder / f"{number:02}.npy", posed_points(body, np.zeros((1, 1)), t_pose().at(None))[0, :-JOINT_COUNT])

"""A take of several people as HUM4D's studio would record it, with a bystander and a piece of furniture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.body.sites import proxy_levers
from bodyfit.body.skinning import pose_points
from bodyfit.capture.rig import KeypointFile
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Markers
from bodyfit.geometry.meshes import Mesh, merge_meshes
from bodyfit.io.c3d import write_c3d
from bodyfit.io.depth_images import write_depth, write_sensor
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.simulation.animation import perform
from bodyfit.simulation.depth_cameras import RGBD_NAMES, RGBD_RATE, SENSOR, DepthCamera, ring_cameras
from bodyfit.simulation.groups import perform_together
from bodyfit.simulation.recording import Faults, random_subject, recorded_keypoints, recorded_markers, truth_of

MARKER_RATE = 120.0
BYSTANDER = np.array([-3.3, 2.6, 0], np.float32)
"""Where they stand, outside the ring of cameras."""
FURNITURE = np.array([[0.4, -2.1, 0], [1.1, -1.6, 0.95]])
"""Opposite corners of a cabinet."""
FEWEST_DETECTED = 8
"""Body keypoints that a detector must see to find someone."""
JUMP_REACH = 0.3
"""Metres across which a label may jump to another person."""


class GroupTake(NamedTuple):
    """What the studio records of several people, and the truth of each."""

    markers: Markers
    """Everyone's, with prefixes."""
    keypoints: KeypointFile
    """With the people of each image in any order."""
    order: np.ndarray
    """(C, T, P): who each of those is. The last number is the bystander's."""
    truths: list[Fit]


def record_together(
    body: Body, subjects: Sequence[Subject], kind: str, seconds: float | None, faults: Faults, rng: np.random.Generator
) -> GroupTake:
    """Simulate one take of several people: markers at 120 Hz, and keypoints in six cameras at 15 Hz.

    Args:
        body: The body model.
        subjects: The true shapes and placements.
        kind: A key of `simulation.groups.KINDS`.
        seconds: Its length. None is six.
        faults: The recording's noise and gaps.
        rng: For the motion and the faults.
    """
    poses = perform_together(body, [np.array(subject.betas) for subject in subjects], kind, seconds, MARKER_RATE, rng)
    performers = list(zip(subjects, poses, strict=True))
    markers = [recorded_markers(body, subject, pose, MARKER_RATE, faults, rng) for subject, pose in performers]
    truths = [truth_of(body, subject, pose, MARKER_RATE) for subject, pose in performers]
    labels = tuple(f"{subject.name}:{label}" for subject in subjects for label in subject.markers)

    filmed = [pose.at(slice(None, None, round(MARKER_RATE / RGBD_RATE))) for pose in poses]
    bystander = random_subject(body, "bystander", faults, rng)
    count = len(filmed[0].pelvis)
    idling = perform(body, np.array(bystander.betas), "arms_crossed", count / RGBD_RATE, RGBD_RATE, rng)
    everyone = [*zip(subjects, filmed, strict=True), (bystander, idling._replace(pelvis=idling.pelvis + BYSTANDER))]
    proxies = [pose_points(body, proxy_levers(body, np.array(subject.betas)), pose) for subject, pose in everyone]
    scenes = [_with_furniture([Mesh(proxy[frame], body.proxy_faces) for proxy in proxies]) for frame in range(count)]
    points = np.stack(
        [recorded_keypoints(body, subject, pose, ring_cameras(), scenes, faults, rng) for subject, pose in everyone],
        axis=2,
    )
    points *= ((points[..., :33, 2] > 0).sum(-1) >= FEWEST_DETECTED)[..., None, None]
    order = rng.random(points.shape[:3]).argsort(-1)
    shuffled = np.take_along_axis(points, order[..., None, None], 2).swapaxes(0, 1)
    return GroupTake(
        Markers(labels, _with_jumps(markers, rng)), KeypointFile(shuffled, RGBD_RATE), order.swapaxes(0, 1), truths
    )


def write_group_take(folder: Path, take: GroupTake, rng: np.random.Generator) -> None:
    """Write a take's markers and keypoints, and render and write each camera's depth images, with noise from `rng`."""
    write_c3d(folder / "markers.c3d", take.markers, MARKER_RATE)
    write_keypoints(folder / "keypoints.npz", take.keypoints)
    cameras = {name: DepthCamera(ring_cameras().select([index])) for index, name in enumerate(RGBD_NAMES)}
    for name in cameras:
        write_sensor(folder / name / "realsense.json", SENSOR)
    for frame, row in enumerate(range(0, len(take.truths[0]), round(MARKER_RATE / RGBD_RATE))):
        scene = _with_furniture([Mesh(truth.vertices(row)[0], truth.faces) for truth in take.truths])
        for name, camera in cameras.items():
            write_depth(folder / name / "depth" / f"{frame:06}.png", camera.image(*scene, rng), SENSOR.metres_per_unit)


def _with_furniture(people: list[Mesh]) -> Mesh:
    cabinet = trimesh.creation.box(bounds=FURNITURE)
    return merge_meshes([*people, Mesh(cabinet.vertices, cabinet.faces)])


def _with_jumps(people: list[Float[np.ndarray, "T K 3"]], rng: np.random.Generator) -> Float[np.ndarray, "T PK 3"]:
    """Twice a second, the labels of two near markers on different people are exchanged for a while, each once."""
    true = np.concatenate(people, axis=1)
    positions = true.copy()
    owners = np.arange(true.shape[1]) // people[0].shape[1]
    jumped = np.zeros(len(owners), bool)
    for first in range(round(MARKER_RATE / 4), len(true), round(MARKER_RATE / 2)):
        apart = np.linalg.norm(true[first, :, None] - true[first], axis=-1)
        usable = (owners[:, None] != owners) & np.isfinite(apart) & ~jumped
        apart = np.where(usable & usable.T, apart, np.inf)
        if apart.min() < JUMP_REACH:
            pair = list(np.unravel_index(apart.argmin(), apart.shape))
            span = slice(first, first + rng.integers(20, 150))
            positions[span, pair] = positions[span, pair[::-1]]
            jumped[pair] = True
    return positions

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
from bodyfit.geometry.meshes import Mesh, merged
from bodyfit.io.c3d import write_c3d
from bodyfit.io.depth_images import write_depth, write_sensor
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.simulation.animation import perform
from bodyfit.simulation.depth_cameras import RGBD_NAMES, RGBD_RATE, SENSOR, DepthCamera, ring_cameras
from bodyfit.simulation.groups import perform_together
from bodyfit.simulation.recording import Faults, detected, random_subject, recorded_markers, truth_of

MARKER_RATE = 120.0
BYSTANDER = np.array([-3.3, 2.6, 0], np.float32)
FURNITURE = np.array([[0.4, -2.1, 0], [1.1, -1.6, 0.95]])
"""Where one stands, outside the ring, and the corners of a cabinet."""
FEWEST_DETECTED = 8
JUMP_REACH = 0.3
"""Body keypoints that a detector must see to find someone, and the metres across which a label may jump."""


class GroupTake(NamedTuple):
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
    poses = perform_together(body, [np.array(subject.betas) for subject in subjects], kind, seconds, MARKER_RATE, rng)
    markers = [recorded_markers(body, *one, MARKER_RATE, faults, rng) for one in zip(subjects, poses, strict=True)]
    truths = [truth_of(body, *one, MARKER_RATE) for one in zip(subjects, poses, strict=True)]
    labels = tuple(f"{subject.name}:{label}" for subject in subjects for label in subject.markers)

    filmed = [pose.at(slice(None, None, round(MARKER_RATE / RGBD_RATE))) for pose in poses]
    bystander = random_subject(body, "bystander", faults, rng)
    count = len(filmed[0].pelvis)
    idling = perform(body, np.array(bystander.betas), "arms_crossed", count / RGBD_RATE, RGBD_RATE, rng)
    everyone = list(
        zip([*subjects, bystander], [*filmed, idling._replace(pelvis=idling.pelvis + BYSTANDER)], strict=True)
    )
    proxies = [pose_points(body, proxy_levers(body, np.array(subject.betas)), pose) for subject, pose in everyone]
    scenes = [_furnished([Mesh(own[frame], body.proxy_faces) for own in proxies]) for frame in range(count)]
    points = np.stack([detected(body, *one, ring_cameras(), scenes, faults, rng) for one in everyone], axis=2)
    points *= ((points[..., :33, 2] > 0).sum(-1) >= FEWEST_DETECTED)[..., None, None]
    order = rng.random(points.shape[:3]).argsort(-1)
    shuffled = np.take_along_axis(points, order[..., None, None], 2).swapaxes(0, 1)
    return GroupTake(
        Markers(labels, _with_jumps(markers, rng)), KeypointFile(shuffled, RGBD_RATE), order.swapaxes(0, 1), truths
    )


def write_group_take(folder: Path, take: GroupTake, rng: np.random.Generator) -> None:
    write_c3d(folder / "markers.c3d", take.markers, MARKER_RATE)
    write_keypoints(folder / "keypoints.npz", take.keypoints)
    cameras = {name: DepthCamera(ring_cameras().select([index])) for index, name in enumerate(RGBD_NAMES)}
    for name in cameras:
        write_sensor(folder / name / "realsense.json", SENSOR)
    for frame, row in enumerate(range(0, len(take.truths[0]), round(MARKER_RATE / RGBD_RATE))):
        scene = _furnished([Mesh(truth.vertices(row)[0], truth.faces) for truth in take.truths])
        for name, camera in cameras.items():
            write_depth(folder / name / "depth" / f"{frame:06}.png", camera.image(*scene, rng), SENSOR.metres_per_unit)


def _furnished(people: list[Mesh]) -> Mesh:
    cabinet = trimesh.creation.box(bounds=FURNITURE)
    return merged([*people, Mesh(cabinet.vertices, cabinet.faces)])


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

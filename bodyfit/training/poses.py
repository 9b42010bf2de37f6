"""Training poses for the priors: read, cleaned, widened and weighted."""

import re
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bodyfit.body.hands import THUMB, hand_from_angles, hand_from_points
from bodyfit.body.model import Body
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, SIDES, hinge_flexion, mirror_pose, to_local, to_world
from bodyfit.body.skinning import is_overtwisted
from bodyfit.body.smpl_parameters import shared_joints
from bodyfit.calibration.models.motion_files import MOTION_SUFFIXES, read_motion
from bodyfit.calibration.models.rest_pose import from_rest_pose
from bodyfit.calibration.models.retarget import retarget
from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import from_axis_angle, mirror_rotations, to_axis_angle
from bodyfit.io.bvh import EXPECTED, parse_bvh
from bodyfit.io.files import check_size, read_arrays, reading
from bodyfit.io.fit_npz import read_fit
from bodyfit.io.smpl_files import read_smpl_motion

TRAINING_FPS = 8.0
"""Neighbouring frames add nothing, so faster clips are thinned to about this rate."""

LARGEST_TURN = {"spine": 1.0, "neck": 1.4, "head": 1.3, "ankle": 1.5, "wrist": 1.8, "hip": 2.7, "knee": 2.85}
"""Radians from the T-pose, past which a frame is a tracking glitch."""

UNSEEN_FREEDOM: dict[str, float | tuple[float, float, float]] = {
    "spine1": 0.05,
    "spine2": 0.05,
    "neck": 0.08,
    "collar": (0.05, 0.12, 0.14),
    "wrist": (0, 0.2, 0.4),
    "foot": (0.3, 0, 0),
}
"""Extra radians of noise on the world orientation of bones that motion files rarely track by themselves."""


def clips_in(body: Body, paths: Sequence[Path]) -> Iterator[tuple[str, Float[np.ndarray, "N 22 3 3"], bool]]:
    """Read body poses from motion files, at about `TRAINING_FPS`.

    Args:
        body: The body model that skeletons are retargeted to.
        paths: BVH, FBX, AMASS or fit files, or folders of them, or tar archives of BVH files. Nothing is unpacked.

    Yields:
        Each clip's name, its world rotations, and whether it was retargeted from a skeleton.
    """

    def skeleton_clip(motion: Motion) -> tuple[str, np.ndarray, bool]:
        return motion.source, _thin(retarget(body, motion).world, motion.fps), True

    for path in paths:
        if path.is_dir():
            yield from clips_in(body, sorted(filter(is_clip, path.rglob("*"))))
        elif path.suffix.lower() in MOTION_SUFFIXES:
            yield skeleton_clip(read_motion(path))
        elif path.suffix.lower() == ".npz":
            yield str(path), to_world(local_rotations(path, slice(BODY_JOINT_COUNT))), False
        else:
            with reading(path, "a tar archive of BVH files", EXPECTED[1]), tarfile.open(path) as archive:
                for member in archive:
                    check_size(member.offset_data + member.size)
                    is_bvh = re.search(r"(?i)(^|/)[^./][^/]*\.bvh$", member.name)
                    handle = archive.extractfile(member) if is_bvh else None
                    if handle:
                        motion = parse_bvh(handle.read().decode(errors="replace"), f"{path}/{member.name}")
                        yield skeleton_clip(from_rest_pose(motion))


def local_rotations(path: Path, joints: slice) -> Float[np.ndarray, "N joints 3 3"]:
    """Some joints' local rotations from an AMASS file, or from a fit's sound frames in which they are observed."""
    if path.name.endswith(".fit.npz"):
        fit = read_fit(path)
        sound = (fit.status == 0) & (fit.observed[:, joints].mean(1) > 0.8)
        return from_axis_angle(_thin(fit.poses[sound, joints], fit.fps))
    motion = read_smpl_motion(path)
    poses = motion.poses[:, shared_joints(motion.poses.shape[1])][:, joints]
    return from_axis_angle(_thin(poses, motion.fps or 120) if poses.size else np.zeros((0, 15, 3)))


def is_clip(path: Path) -> bool:
    """Whether a file that was found in a folder holds motion to train on.

    AMASS keeps each subject's shape beside their motions, and an output folder much else beside its fits.
    """
    if path.name.startswith(".") or re.search(r"(^shape|stagei|\.take)\.npz$", path.name):
        return False
    if {"versions", ".bodyfit", "compare"} & set(path.parts[-5:]):
        return False
    return path.suffix.lower() in (*MOTION_SUFFIXES, ".npz")


def _thin(frames: np.ndarray, fps: float) -> np.ndarray:
    return frames[:: max(1, round(fps / TRAINING_FPS))]


def body_poses(body: Body, world: np.ndarray, loosen: bool, rng: np.random.Generator) -> Float[np.ndarray, "N 21 3 3"]:
    """A clip's anatomically possible frames and their mirror images, as local rotations without the pelvis's.

    Args:
        body: The body model.
        world: The clip's world rotations (N, 22, 3, 3). `loosen` changes them in place.
        loosen: Whether to add the noise of `UNSEEN_FREEDOM`.
        rng: For that noise.
    """
    local = to_local(world)
    sound = (hinge_flexion(local) > -0.25).all(1)
    sound &= ~is_overtwisted(body, world)
    angles = np.linalg.norm(to_axis_angle(local), axis=-1)
    for name, joint in list(JOINT.items())[: world.shape[1]]:
        sound &= angles[:, joint] <= next((limit for part, limit in LARGEST_TURN.items() if part in name), np.pi)
        for part, spread in UNSEEN_FREEDOM.items():
            if loosen and name in (part, *(f"{side}_{part}" for side in SIDES)):
                world[:, joint] = world[:, joint] @ from_axis_angle(rng.normal(0, spread, (len(world), 3)))
    local = to_local(world[sound])
    return np.concatenate([local, mirror_pose(local)])[:, 1:].astype(np.float32)


def hand_poses(body: Body, path: Path) -> Float[np.ndarray, "N 15 3 3"]:
    """Left hands' local rotations, from an npz file of keypoints, an AMASS file or a fit. Right hands are mirrored.

    Raises:
        InputError: The file is none of those, or its `points` are not finite and (N, 21, 3).
    """
    with reading(path, "a file of hand poses", "It needs `points`, (N, 21, 3), of right hands in MediaPipe's order."):
        points = read_arrays(path, ["points"]).get("points")
        if points is None:
            left = local_rotations(path, slice(JOINT["left_index1"], JOINT["right_index1"]))
            right = local_rotations(path, slice(JOINT["right_index1"], len(JOINT)))
            return as_float32(np.concatenate([left, mirror_rotations(right)]))
        if points.shape[1:] != (21, 3) or not len(points) or not np.isfinite(points).all():
            raise InputError(f"`points` must be finite and (N, 21, 3), but is {points.shape}.")
    return hand_from_points(body, points.astype(float)).astype(np.float32)


def anatomical_hand_poses(body: Body, count: int, rng: np.random.Generator) -> Float[np.ndarray, "count 15 3 3"]:
    """Random poses within the joints' ranges. Neighbouring fingers, and a finger's last two joints, move together."""
    across_hand = np.array([0, 1, 3, 2])  # Where index, middle, pinky and ring lie.
    coupling = np.linalg.cholesky(0.8 ** np.abs(across_hand[:, None] - across_hand))

    def curl(shared: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(0.7 - shared - 0.9 * rng.normal(size=(count, 4)) @ coupling.T))

    grip = 1.1 * rng.normal(size=(count, 4)) @ coupling.T
    knuckle = np.radians(-20 + 115 * curl(grip))
    middle = np.radians(-3 + 113 * curl(grip))
    flexion = np.zeros((count, 5, 3))
    spread = np.zeros((count, 5))
    flexion[:, :THUMB] = np.stack([knuckle, middle, middle * rng.normal(0.62, 0.12, (count, 4))], axis=-1)
    fan = rng.normal(0.05, 0.14, (count, 1)) * (1.5 - across_hand) / 1.5 + rng.normal(0, 0.05, (count, 4))
    spread[:, :THUMB] = fan * np.cos(knuckle).clip(0.15)
    flexion[:, THUMB] = np.radians(rng.triangular((-25, -15, -25), (5, 10, 10), (35, 55, 75), (count, 3)))
    spread[:, THUMB] = np.radians(rng.triangular(-45, -15, 25, count))
    return hand_from_angles(body, flexion, spread).astype(np.float32)

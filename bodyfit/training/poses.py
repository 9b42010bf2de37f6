"""Training poses for the priors: read, cleaned, widened and weighted."""

import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bodyfit.body.hands import THUMB, hand_from_angles, hand_from_points
from bodyfit.body.model import Body
from bodyfit.body.skeleton import JOINT, SIDES, hinge_flexion, mirror_pose, to_local
from bodyfit.body.skinning import is_wrung
from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.fitting.retarget import retarget
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle
from bodyfit.io.bvh import EXPECTED, parse_bvh, read_bvh
from bodyfit.io.files import check_size, read_arrays, reading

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


def motions_in(paths: Sequence[Path]) -> Iterator[Motion]:
    """From BVH files, folders of them and tar archives, which are read in place."""
    for path in paths:
        if path.is_dir():
            yield from motions_in(sorted(file for file in path.rglob("*") if file.suffix.lower() == ".bvh"))
        elif path.suffix.lower() == ".bvh":
            yield read_bvh(path)
        else:
            with reading(path, "a tar archive of BVH files", EXPECTED[1]), tarfile.open(path) as archive:
                for member in archive:
                    check_size(member.offset_data + member.size)
                    if member.name.lower().endswith(".bvh") and (handle := archive.extractfile(member)):
                        yield parse_bvh(handle.read().decode(errors="replace"), f"{path}/{member.name}")


def body_poses(body: Body, motion: Motion, rng: np.random.Generator) -> Float[np.ndarray, "N 21 3 3"]:
    """A clip's sound frames and their mirror images."""
    world = retarget(body, motion).world[:: max(1, round(motion.fps / TRAINING_FPS))]
    local = to_local(world)
    sound = (hinge_flexion(local) > -0.25).all(1)
    sound &= ~is_wrung(body, world)
    angles = np.linalg.norm(to_axis_angle(local), axis=-1)
    for name, joint in list(JOINT.items())[: world.shape[1]]:
        sound &= angles[:, joint] <= next((limit for part, limit in LARGEST_TURN.items() if part in name), np.pi)
        for part, spread in UNSEEN_FREEDOM.items():
            if name in (part, *(f"{side}_{part}" for side in SIDES)):
                world[:, joint] = world[:, joint] @ from_axis_angle(rng.normal(0, spread, (len(world), 3)))
    local = to_local(world[sound])
    return np.concatenate([local, mirror_pose(local)])[:, 1:].astype(np.float32)


def hand_poses(body: Body, path: Path) -> Float[np.ndarray, "N 15 3 3"]:
    with reading(path, "a file of hand poses", "It needs `points`, (N, 21, 3), of right hands in MediaPipe's order."):
        points = read_arrays(path)["points"]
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
    knuckle, middle = np.radians(-20 + 115 * curl(grip)), np.radians(-3 + 113 * curl(grip))
    flexion, spread = np.zeros((count, 5, 3)), np.zeros((count, 5))
    flexion[:, :THUMB] = np.stack([knuckle, middle, middle * rng.normal(0.62, 0.12, (count, 4))], axis=-1)
    fan = rng.normal(0.05, 0.14, (count, 1)) * (1.5 - across_hand) / 1.5 + rng.normal(0, 0.05, (count, 4))
    spread[:, :THUMB] = fan * np.cos(knuckle).clip(0.15)
    flexion[:, THUMB] = np.radians(rng.triangular((-25, -15, -25), (5, 10, 10), (35, 55, 75), (count, 3)))
    spread[:, THUMB] = np.radians(rng.triangular(-45, -15, 25, count))
    return hand_from_angles(body, flexion, spread).astype(np.float32)

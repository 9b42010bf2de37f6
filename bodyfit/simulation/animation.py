"""True motion for the simulator, Z up and on the floor: from keyframes or from a motion file."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline, PchipInterpolator

from bodyfit.body.hands import THUMB, hand_from_angles
from bodyfit.body.model import Body
from bodyfit.body.sites import joint_weights, proxy_anchors, proxy_levers
from bodyfit.body.skeleton import (
    BODY_JOINT_COUNT,
    JOINT,
    JOINT_COUNT,
    LIMB_OF_JOINT,
    mirror_pose,
    to_local,
    to_world,
)
from bodyfit.body.skinning import Pose, is_overtwisted, point_levers, pose_points, t_pose
from bodyfit.calibration.models.retarget import collar_following_arm, retarget
from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.geometry.rotations import from_6d, from_axis_angle, mirror_rotations, rotate, to_6d, transpose
from bodyfit.simulation.exercises import EXERCISES

X, Y, Z = np.eye(3)
TO_Z_UP = from_axis_angle(np.pi / 2 * X)
BODY_SWAY = np.radians(1.5)
FINGER_SWAY = np.radians(6)
"""The standard deviation of the smooth noise on each joint's angle."""
FIST = np.radians([78, 95, 55])
THUMB_IN_FIST = np.radians([12, 30, 35])
SLIM_CHEST = 0.115
"""Metres from the shoulder joint forward to the front of the trunk."""
LARGEST_LEVELLING = np.radians(6)

Curves = Callable[[str], Float[np.ndarray, " T"]]
"""Gives one of an exercise's named values, such as "knee", in every frame."""


def perform(
    body: Body, betas: np.ndarray, exercise: str, seconds: float | None, fps: float, rng: np.random.Generator
) -> Pose:
    """One person doing an exercise at the origin, Z up, facing a random way.

    Args:
        body: The body model.
        betas: The person's shape.
        exercise: A key of `EXERCISES`.
        seconds: For which it is repeated. None is one repetition.
        fps: The frame rate.
        rng: For the heading and the sway.
    """
    times = np.arange(max(1, round((seconds or EXERCISES[exercise][-1][0]) * fps))) / fps
    return _z_up(on_the_spot(body, betas, EXERCISES[exercise], times, rng), heading=rng.uniform(0, 2 * np.pi))


def on_the_spot(body: Body, betas: np.ndarray, keyframes: list, times: np.ndarray, rng: np.random.Generator) -> Pose:
    """Poses through repeating keyframes, with some sway: Y up, facing +Z, and on the floor.

    Args:
        body: The body model.
        betas: The person's shape.
        keyframes: As in `EXERCISES`. They are interpolated by monotone cubics.
        times: Of the frames, in seconds.
        rng: For the sway.
    """
    key_times, keys = zip(*keyframes, strict=True)
    keys = _with_room_for_the_arms(body, betas, keys)

    def curves(side: str) -> Curves:
        def curve(name: str) -> np.ndarray:
            values = [key.get(f"{side}_{name}", key.get(name, 0.0)) for key in keys]
            return PchipInterpolator(key_times, values)(times % key_times[-1])

        return curve

    left = _left_half(body, curves("left"), times, rng)
    right = _left_half(body, curves("right"), times, rng)
    is_right = np.array([name.startswith("right") for name in JOINT])
    local = np.where(is_right[:, None, None], mirror_pose(right), left)
    local[:, :BODY_JOINT_COUNT] @= from_axis_angle(_smooth_noise(times, (BODY_JOINT_COUNT, 3), rng) * BODY_SWAY)
    levers = proxy_levers(body, betas)
    world = _level_hands_and_feet(body, levers, to_world(local), curves("")("level"))
    about_pelvis = pose_points(body, levers, Pose(world, np.zeros((len(times), 3))))
    return Pose(world, _pelvis_path(about_pelvis) + np.outer(curves("")("lift"), Y))


def replay(
    body: Body, betas: np.ndarray, motion: Motion, seconds: float | None, fps: float, rng: np.random.Generator
) -> Pose:
    """One person following a motion file, Z up and on the floor.

    The hands open and close at random, since few motion files have fingers.

    Args:
        body: The body model.
        betas: The person's shape.
        motion: Of a humanoid skeleton.
        seconds: The most to take from its start. None is all.
        fps: The rate to resample it to.
        rng: For the hands.

    Raises:
        InputError: The motion is not a sound humanoid's.
    """
    source = retarget(body, motion)
    if is_overtwisted(body, source.world, np.radians(160)).mean() > 0.25:
        raise InputError(f"{motion.source}: a limb is twisted half a turn for much of it. Choose a sound motion.")
    source_times = np.arange(max(2, len(source.pelvis))) / motion.fps
    source = source.at(np.arange(len(source_times)) % len(source.pelvis))
    times = np.arange(0, min(seconds or np.inf, source_times[-1]), 1 / fps)
    local = from_6d(CubicSpline(source_times, to_6d(to_local(source.world)))(times))

    def random_hand() -> np.ndarray:
        grip = np.clip(0.4 + 0.3 * _smooth_noise(times, (), rng), 0, 1)
        return _hand(body, grip, times, rng)

    left = random_hand()
    right = random_hand()
    world = to_world(np.concatenate([local, left, mirror_rotations(right)], axis=1))
    poses = Pose(world, CubicSpline(source_times, source.pelvis)(times))
    lowest = pose_points(body, proxy_levers(body, betas), poses)[..., 1].min(1)
    return _z_up(poses._replace(pelvis=poses.pelvis - np.median(lowest) * Y), heading=0)


def _with_room_for_the_arms(body: Body, betas: np.ndarray, keys: Sequence[dict]) -> tuple[dict, ...]:
    """The keyframes suit a slim body. A wider one holds its arms further out, and crosses them further forward."""
    points = pose_points(body, point_levers(body, betas, slice(None)), t_pose())
    shoulder = points[JOINT["left_shoulder"] - JOINT_COUNT]
    elbow = points[JOINT["left_elbow"] - JOINT_COUNT]
    upper_arm = np.linalg.norm(elbow - shoulder)
    below = (shoulder - points)[:, 1]
    trunk = points[(below > 0.1) & (below < 0.35)]
    hips = points[(below > 0.35) & (below < 0.7)]
    flanks = trunk[trunk[:, 1] < shoulder[1] - 0.8 * upper_arm]
    outward = max((hips[:, 0].max() + 0.03 - shoulder[0]) / 2, flanks[:, 0].max() + 0.03 - shoulder[0]) / upper_arm
    forward = (trunk[:, 2].max() - shoulder[2] - SLIM_CHEST) / upper_arm
    wider = max(np.degrees(outward) - 6, 0)
    further = 1.3 * max(np.degrees(forward), 0)
    adapted = []
    for key in keys:
        changes = {"arm_out": key["arm_out"] + wider}
        if key.get("crossed"):
            changes |= {name: key[name] + further for name in ("left_arm_forward", "right_arm_forward")}
        adapted.append(key | changes)
    return tuple(adapted)


def _left_half(body: Body, curve: Curves, times: np.ndarray, rng: np.random.Generator) -> Float[np.ndarray, "T J 3 3"]:
    """Local rotations of the trunk and the left limbs. The right limbs are these of other curves, mirrored."""

    def turn(axis: np.ndarray, name: str, share: float = 1.0) -> np.ndarray:
        return from_axis_angle(np.radians(share * curve(name))[:, None] * axis)

    hanging = from_axis_angle(-np.pi / 2 * Z)
    arm = turn(-X, "arm_forward") @ turn(Z, "arm_out") @ hanging @ turn(X, "arm_twist")
    collar = collar_following_arm(np.eye(3), arm, "left")
    rotations = {
        "pelvis": turn(X, "pitch"),
        "left_hip": turn(-X, "hip") @ turn(Z, "leg_out") @ turn(Y, "toes_out"),
        "left_knee": turn(X, "knee"),
        "left_ankle": turn(-X, "ankle"),
        "left_foot": turn(-X, "toes"),
        "left_collar": collar,
        "left_shoulder": transpose(collar) @ arm,
        "left_elbow": turn(-Y, "elbow") @ turn(X, "pronation"),
        "left_wrist": turn(Z, "wrist"),
    }
    rotations |= {name: turn(X, "spine", share) for name, share in (("spine1", 0.5), ("spine2", 0.3), ("spine3", 0.2))}
    rotations |= {name: turn(X, "neck", 0.5) for name in ("neck", "head")}
    local = np.tile(np.eye(3), (len(times), JOINT_COUNT, 1, 1))
    for name, rotation in rotations.items():
        local[:, JOINT[name]] = rotation
    local[:, JOINT["left_index1"] : JOINT["right_index1"]] = _hand(body, curve("grip"), times, rng)
    return local


def _hand(body: Body, grip: Float[np.ndarray, " T"], times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    flexion = grip[:, None, None] * np.array([FIST] * THUMB + [THUMB_IN_FIST])
    flexion += FINGER_SWAY * _smooth_noise(times, (5, 1), rng) * np.sqrt(grip.clip(0.1))[:, None, None]
    spread = FINGER_SWAY / 2 * _smooth_noise(times, (5,), rng) * (1 - grip[:, None])
    spread[:, THUMB] -= 0.4 * (1 - grip)
    return hand_from_angles(body, flexion, spread)


def _smooth_noise(times: Float[np.ndarray, " T"], shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of unit variance, under 1 Hz."""
    frequencies = rng.uniform(0.1, 0.9, (*shape, 4))
    phases = rng.uniform(0, 1, (*shape, 4))
    return np.sin(2 * np.pi * (np.multiply.outer(times, frequencies) + phases)).sum(-1) / np.sqrt(2)


def _level_hands_and_feet(
    body: Body, levers: np.ndarray, world: np.ndarray, level: Float[np.ndarray, " T"]
) -> np.ndarray:
    """World rotations, pitched so that the lowest points of the hands and of the feet are at one height."""
    joints = joint_weights(proxy_anchors(body).blend(body.skin_weights)).argmax(1)
    hands = joints >= JOINT["left_wrist"]
    feet = LIMB_OF_JOINT[joints] >= LIMB_OF_JOINT[JOINT["left_hip"]]
    points = pose_points(body, levers, Pose(world, np.zeros((len(world), 3))))
    pitch = np.zeros(len(world))
    for _ in range(2):
        pitched = rotate(from_axis_angle(pitch[:, None, None] * X), points)
        apart = _footprint(pitched[:, hands]) - _footprint(pitched[:, feet])
        pitch += level**2 * LARGEST_LEVELLING * np.tanh(apart[:, 1] / np.maximum(apart[:, 2], 0.3) / LARGEST_LEVELLING)
    return from_axis_angle(pitch[:, None, None] * X) @ world


def _nearness_to_floor(points: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, "T N 1"]:
    """Weights that sum to one: a soft minimum of height, over about a centimetre."""
    weights = np.exp((points[..., 1:2].min(1, keepdims=True) - points[..., 1:2]) / 0.01)
    return weights / weights.sum(1, keepdims=True)


def _footprint(points: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, "T 3"]:
    return (_nearness_to_floor(points) * points).sum(1)


def _pelvis_path(points: Float[np.ndarray, "T N 3"]) -> Float[np.ndarray, "T 3"]:
    """The path of the pelvis that keeps the lowest points on the floor and stops them from sliding."""
    slip = (_nearness_to_floor(points[1:]) * np.diff(points, axis=0)).sum(1)
    path = -np.concatenate([np.zeros((1, 3)), slip]).cumsum(0)
    # Repetitions would otherwise creep out of the cameras' view.
    path -= np.linspace(0, 1, len(path))[:, None] * path[-1]
    path[:, 1] = 0.01 - _footprint(points)[:, 1]
    return path


def _z_up(poses: Pose, heading: float) -> Pose:
    centred = poses.pelvis - poses.pelvis.mean(0) * (X + Z)
    turn = TO_Z_UP @ from_axis_angle(heading * Y)
    return Pose((turn @ poses.world).astype(np.float32), (centred @ turn.T).astype(np.float32))

"""Bending toes and fingers out of the floor. Few marker sets show them, so the floor is all that says how they bend."""

from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.ndimage import find_objects, label, maximum_filter1d, minimum_filter1d, uniform_filter1d

from bodyfit.body.fit import TrackedPoses
from bodyfit.body.skeleton import FINGERS, HAND_JOINT_COUNT, JOINT_COUNT, SUBTREE, to_world
from bodyfit.body.skinning import Pose
from bodyfit.floor.plane import Floor
from bodyfit.floor.skin import ANKLES, SINKING, TOES, WRISTS, Skin
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle

BEND_STEP = np.radians([-5, 0, 0])
BENDS = from_axis_angle(np.outer(np.arange(17), BEND_STEP)).astype(np.float32)
"""Those that are tried."""
STEEPEST_FOOT = np.cos(np.radians(115))
"""Beyond it a foot lies on its instep."""
GRIPS = np.linspace(-1.5, 2.5, 41)
"""Factors on a relaxed hand's angles. It is flat at zero, and below that the knuckles bend back."""
RELAXED = 25
"""The index of 1 among those."""
THUMB_SWING = np.radians([30, 0, 0])
"""For each unit of grip."""
IS_THUMB = np.repeat(FINGERS, 3) == "thumb"
GRIP_TIME = 0.1
"""Seconds in which a hand opens or closes."""


def with_toes_bent(skin: Skin, poses: Pose, floor: Floor) -> Pose:
    """With toes that are in the floor bent up until they are nearly clear, or as far as that helps.

    From straight toes under a steep foot, the solver would as soon fold them backwards.
    """
    normal = floor.plane[:3].astype(np.float32)
    heights = skin.lowest(poses, floor.plane).heights
    world = poses.world.copy()
    for ankle, toes in zip(ANKLES, TOES, strict=True):
        is_in_floor = heights[:, skin.groups.joints == toes].min(1) < -SINKING
        frames = np.flatnonzero(is_in_floor & (world[:, ankle, :, 1] @ normal > STEEPEST_FOOT))
        if not len(frames):
            continue
        rows = np.flatnonzero(skin.groups.row_joints == toes)
        straight = skin.points(poses.at(frames), rows) @ normal + floor.plane[3]
        up_in_toes = normal @ world[frames, toes]
        lifts = (up_in_toes @ (BENDS - BENDS[0])) @ skin.levers[rows, toes].T
        clearances = (straight + lifts).min(2).T
        # Not quite clear, so that the floor still bears on them.
        wanted = np.minimum(-1.05 * SINKING, clearances.max(1, keepdims=True) - SINKING / 10)
        best_so_far = np.maximum.accumulate(clearances, axis=1)
        steps = ((wanted - best_so_far[:, :-1]) / np.diff(best_so_far).clip(1e-9)).clip(0, 1).sum(1)
        world[frames, toes] @= from_axis_angle(np.outer(steps, BEND_STEP))
    return poses._replace(world=world)


def with_fingers_clear(skin: Skin, track: TrackedPoses, floor: Floor, fps: float) -> TrackedPoses:
    """For a take that shows no fingers: with each hand opened or closed as far as it must be to lie on the floor.

    Args:
        skin: On all 52 joints.
        track: Its fingers are relaxed throughout.
        floor: It must exist.
        fps: Of the track.
    """
    angles = track.poses.copy()
    poses = Pose(to_world(from_axis_angle(angles)), track.pelvis)
    heights = skin.lowest(poses, floor.plane).heights
    for wrist, digits in product(WRISTS, (~IS_THUMB, IS_THUMB)):
        hand = np.flatnonzero(SUBTREE[wrist])[1:]
        is_in_floor = heights[:, np.isin(skin.groups.joints, hand[digits])].min(1, initial=np.inf) < -SINKING
        if not is_in_floor.any():
            continue
        relaxed = track.poses[0, hand]
        rows = np.flatnonzero(np.isin(skin.groups.row_joints, hand[digits]))
        local = np.tile(np.eye(3), (len(GRIPS), JOINT_COUNT, 1, 1))
        local[:, hand] = _gripping(relaxed, GRIPS)
        in_wrist = skin.points(Pose(to_world(local), np.zeros((len(GRIPS), 3))), rows)
        grips = np.ones(len(angles))
        for (frames,) in find_objects(label(is_in_floor)[0]):
            now = skin.points(poses.at(frames), rows) @ floor.plane[:3] + floor.plane[3]
            up_in_wrist = floor.plane[:3] @ poses.world[frames, wrist]
            depths = [-(now + up_in_wrist @ shifts.T).min(1) for shifts in in_wrist - in_wrist[RELAXED]]
            grips[frames] = _least_grips(np.array(depths))
        reach = 1 + 2 * round(GRIP_TIME * fps)
        grips = maximum_filter1d(grips.clip(min=1), reach) + minimum_filter1d(grips.clip(max=1), reach) - 1
        frames = np.flatnonzero(maximum_filter1d(grips != 1, reach))
        eased = uniform_filter1d(grips, reach)[frames]
        angles[np.ix_(frames, hand[digits])] = to_axis_angle(_gripping(relaxed, eased)[:, digits])
    return track._replace(poses=angles)


def _least_grips(depths: Float[np.ndarray, "grips T"]) -> Float[np.ndarray, " T"]:
    """The nearest to relaxed that clear the floor, all opening or all closing, so that the hand does not flick."""
    depths = depths.clip(min=SINKING)
    ways = (np.arange(RELAXED, -1, -1), np.arange(RELAXED, len(GRIPS)))
    way = min(ways, key=lambda way: depths[way].min(0).sum())
    return GRIPS[way[depths[way].argmin(0)]]


def _gripping(relaxed: Float[np.ndarray, "15 3"], grips: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N 15 3 3"]:
    """A hand's local rotations. The thumb keeps its shape, and swings about the hand's length."""
    is_knuckle = np.arange(HAND_JOINT_COUNT) % 3 == 0
    factors = np.where(IS_THUMB, 1, np.where(is_knuckle, grips[:, None], grips[:, None].clip(min=0)))
    swings = np.outer(grips - 1, IS_THUMB & is_knuckle)[..., None] * THUMB_SWING
    return from_axis_angle(swings) @ from_axis_angle(factors[..., None] * relaxed)

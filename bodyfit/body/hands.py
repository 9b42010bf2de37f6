"""Left-hand poses from anatomical angles, and from the 21 points that hand trackers give."""

from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import FINGERS
from bodyfit.geometry.arrays import Array, dot, namespace, unit
from bodyfit.geometry.rotations import between, frame_from, from_axis_angle, rotate, transpose

HAND_POINTS = (
    "wrist",
    *(finger + part for finger in ("thumb", "index", "middle", "ring", "pinky") for part in ("1", "2", "3", "_tip")),
)
"""The order of MediaPipe, OpenPose and COCO-WholeBody."""
_CHAINS = np.array([[HAND_POINTS.index(f"{finger}1") + step for step in range(4)] for finger in FINGERS])
THUMB = FINGERS.index("thumb")
BACK_OF_HAND = np.array([0.0, 1, 0])


@cache
def _flat_hand(body: Body) -> tuple[Float[np.ndarray, "21 3"], Float[np.ndarray, "5 3 3"], Float[np.ndarray, "5 3 3"]]:
    """The points of the T-pose's left hand, and each phalanx's direction and flexion axis."""
    points = t_posed_sites(body, np.zeros(1), [f"left_{name}" for name in HAND_POINTS]).astype(float)
    directions = unit(np.diff(points[_CHAINS], axis=1))
    closing = np.tile(-BACK_OF_HAND, (len(FINGERS), 1, 1))
    closing[THUMB] = (0.2, -0.2, -1)  # The thumb closes across the palm.
    return points, directions, unit(np.cross(directions, closing))


def finger_axes(body: Body) -> Float[np.ndarray, "12 3 3"]:
    """For each joint of the four fingers: along its phalanx, the way that it closes, and its hinge."""
    _, directions, hinges = _flat_hand(body)
    return np.stack([directions, np.cross(hinges, directions), hinges], axis=2)[:THUMB].reshape(-1, 3, 3)


def finger_angles(axes: Float[Array, "12 3 3"], left: Float[Array, "... 15 3 3"]) -> Float[Array, "... 12 2"]:
    """Radians of flexion, and the sine of the bend to the side."""
    bones = rotate(left[..., :12, :, :], axes[:, 0])
    along, closing, aside = (dot(bones, axes[:, row]) for row in range(3))
    return namespace(left).stack([namespace(left).arctan2(closing, along), aside], axis=-1)


def hand_from_angles(
    body: Body, flexion: Float[np.ndarray, "... 5 3"], spread: Float[np.ndarray, "... 5"]
) -> Float[np.ndarray, "... 15 3 3"]:
    """Radians, with fingers in the order of `FINGERS`. Spread is toward the thumb; for the thumb, out of the palm."""
    _, directions, hinges = _flat_hand(body)
    local = from_axis_angle(hinges * flexion[..., None])
    sideways = np.cross(directions[:, 0], hinges[:, 0])
    sideways *= np.where(np.arange(len(FINGERS)) == THUMB, np.sign(sideways[:, 0]), -np.sign(sideways[:, 1]))[:, None]
    local[..., 0, :, :] = from_axis_angle(sideways * spread[..., None]) @ local[..., 0, :, :]
    return local.reshape(*local.shape[:-4], 15, 3, 3)


def hand_from_points(body: Body, right_hand: Float[np.ndarray, "N 21 3"]) -> Float[np.ndarray, "N 15 3 3"]:
    """The pose whose phalanges point as those of a right hand do, mirrored. Bone lengths play no part."""
    flat, directions, hinges = _flat_hand(body)
    points = right_hand * (-1, 1, 1)
    into_model = _palm_frame(flat) @ transpose(_palm_frame(points))
    wanted = rotate(into_model[:, None, None], unit(np.diff(points[:, _CHAINS], axis=2)))
    parent = np.tile(np.eye(3), (len(points), len(FINGERS), 1, 1))
    local = []
    for phalanx in range(3):
        rest = directions[:, phalanx]
        hinge = hinges[:, phalanx]
        target = rotate(transpose(parent), wanted[:, :, phalanx])
        bend = from_axis_angle(hinge * np.arctan2(dot(np.cross(hinge, rest), target), dot(rest, target))[..., None])
        turn = between(rotate(bend, rest), target) @ bend
        if phalanx > 0:
            turn[:, :THUMB] = bend[:, :THUMB]  # Beyond the knuckle a finger's joints are hinges.
        local.append(turn)
        parent = parent @ turn
    return np.stack(local, axis=2).reshape(-1, 15, 3, 3)


def _palm_frame(points: Float[np.ndarray, "... 21 3"]) -> Float[np.ndarray, "... 3 3"]:
    wrist, index, middle, pinky = (
        points[..., HAND_POINTS.index(name), :] for name in ("wrist", "index1", "middle1", "pinky1")
    )
    return frame_from(middle - wrist, index - pinky)

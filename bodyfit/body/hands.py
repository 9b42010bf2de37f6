"""Left-hand poses from anatomical angles, and from the 21 points that hand trackers give."""

from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import FINGERS
from bodyfit.geometry.arrays import Array, dot, namespace, unit
from bodyfit.geometry.rotations import frame_from, from_axis_angle, rotate, rotation_between, transpose

HAND_POINTS = (
    "wrist",
    *(finger + part for finger in ("thumb", "index", "middle", "ring", "pinky") for part in ("1", "2", "3", "_tip")),
)
"""The order of MediaPipe, OpenPose and COCO-WholeBody."""
_CHAINS = np.array([[HAND_POINTS.index(f"{finger}1") + step for step in range(4)] for finger in FINGERS])
"""Each finger's points from knuckle to tip, with the fingers in the order of `FINGERS`."""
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
    """Three unit rows for each joint of the four fingers: along its phalanx, the way that it closes, and its hinge."""
    _, directions, hinges = _flat_hand(body)
    return np.stack([directions, np.cross(hinges, directions), hinges], axis=2)[:THUMB].reshape(-1, 3, 3)


def finger_angles(axes: Float[Array, "12 3 3"], left: Float[Array, "... 15 3 3"]) -> Float[Array, "... 12 2"]:
    """The anatomical angles of the four fingers' joints.

    Args:
        axes: From `finger_axes`.
        left: A left hand's local rotations.

    Returns:
        Each joint's flexion in radians, and the sine of its bend to the side.
    """
    xp = namespace(left)
    phalanges = rotate(left[..., :12, :, :], axes[:, 0])
    along = dot(phalanges, axes[:, 0])
    closing = dot(phalanges, axes[:, 1])
    sideways = dot(phalanges, axes[:, 2])
    return xp.stack([xp.arctan2(closing, along), sideways], axis=-1)


def hand_from_angles(
    body: Body, flexion: Float[np.ndarray, "... 5 3"], spread: Float[np.ndarray, "... 5"]
) -> Float[np.ndarray, "... 15 3 3"]:
    """A left hand's local rotations, from anatomical angles with the fingers in the order of `FINGERS`.

    Args:
        body: The model.
        flexion: Of each finger's three joints, in radians.
        spread: Of each finger toward the thumb, and of the thumb out of the palm, in radians.
    """
    _, directions, hinges = _flat_hand(body)
    local = from_axis_angle(hinges * flexion[..., None])
    sideways = np.cross(directions[:, 0], hinges[:, 0])
    sideways *= np.where(np.arange(len(FINGERS)) == THUMB, np.sign(sideways[:, 0]), -np.sign(sideways[:, 1]))[:, None]
    local[..., 0, :, :] = from_axis_angle(sideways * spread[..., None]) @ local[..., 0, :, :]
    return local.reshape(*local.shape[:-4], 15, 3, 3)


def hand_from_points(body: Body, right_hand: Float[np.ndarray, "N 21 3"]) -> Float[np.ndarray, "N 15 3 3"]:
    """The left hand's local rotations whose phalanges point as a right hand's do, mirrored.

    `right_hand` is in the order of `HAND_POINTS`, in any unit and frame: only directions within the palm's frame count.
    """
    flat, directions, hinges = _flat_hand(body)
    points = right_hand * (-1, 1, 1)
    into_model = _palm_frame(flat) @ transpose(_palm_frame(points))
    targets = rotate(into_model[:, None, None], unit(np.diff(points[:, _CHAINS], axis=2)))
    parent = np.tile(np.eye(3), (len(points), len(FINGERS), 1, 1))
    local = []
    for phalanx in range(3):
        rest = directions[:, phalanx]
        hinge = hinges[:, phalanx]
        target = rotate(transpose(parent), targets[:, :, phalanx])
        bend = from_axis_angle(hinge * np.arctan2(dot(np.cross(hinge, rest), target), dot(rest, target))[..., None])
        rotation = rotation_between(rotate(bend, rest), target) @ bend
        if phalanx > 0:
            rotation[:, :THUMB] = bend[:, :THUMB]  # Beyond the knuckle a finger's joints are hinges.
        local.append(rotation)
        parent = parent @ rotation
    return np.stack(local, axis=2).reshape(-1, 15, 3, 3)


def _palm_frame(points: Float[np.ndarray, "... 21 3"]) -> Float[np.ndarray, "... 3 3"]:
    def point(name: str) -> Float[np.ndarray, "... 3"]:
        return points[..., HAND_POINTS.index(name), :]

    return frame_from(point("middle1") - point("wrist"), point("index1") - point("pinky1"))

"""Finding bodies with MediaPipe's pose network, which returns one person: the others are painted out first."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import BLAZEPOSE
from bodyfit.detection.detector import Box, box_of
from bodyfit.detection.hands import HandTracker, trunk_length
from bodyfit.detection.networks import Networks
from bodyfit.io.video import opencv
from bodyfit.io.video_files import Picture

GREY = 128
BOX_MARGIN = 0.12
"""Added round a person's last box, as a share of its longer side. It grows with each frame in which they are lost."""
MOST_PEOPLE = 6
STROKES = ([0, 11], [0, 12], [7, 8], [11, 13, 15, 19], [12, 14, 16, 20], [23, 25, 27, 31], [24, 26, 28, 32])
TRUNK_CORNERS = [11, 12, 23, 24]
"""BlazePose's points along the neck, head, arms and legs; and its shoulders and hips."""


def find_everyone(networks: Networks, picture: Picture) -> Float[np.ndarray, "P 33 3"]:
    """Find people one by one, painting each out. Asked for several at once, the network often misses the main one.

    Returns:
        `MOST_PEOPLE` poses. Those left over are zero.
    """
    people = np.zeros((MOST_PEOPLE, len(BLAZEPOSE), 3), np.float32)
    picture = picture.copy()
    for slot in range(MOST_PEOPLE):
        pose = networks.pose(picture)
        if pose is None:
            break
        people[slot] = pose
        paint_over(picture, pose, (GREY, GREY, GREY))
    return people


def follow_subject(
    networks: Networks, pictures: Iterable[Picture], box: Box | None
) -> Iterator[Float[np.ndarray, "75 3"]]:
    """Yield one person's body and hands in each picture, starting from their `box` in the first.

    All outside their last box is greyed, so that no bystander takes over.
    """
    frames_lost = 0
    hands = HandTracker(networks)
    for picture in pictures:
        pose = networks.pose(grey_outside(picture, box, BOX_MARGIN * (1 + frames_lost)), "body")
        if pose is None:
            frames_lost += 1
        else:
            frames_lost = 0
            box = box_of(pose[:, :2])
        yield hands.add_hands(picture, pose)


def paint_over(picture: np.ndarray, pose: Float[np.ndarray, "33 3"], colour: tuple[int, ...]) -> None:
    """Cover a person with a thick stick figure, in place."""
    cv2 = opencv()
    pixels = pose[:, :2].astype(np.int32)
    radius = int(np.clip(0.25 * trunk_length(pose), 3, 200))
    for stroke in STROKES:
        cv2.polylines(picture, [pixels[stroke]], False, colour, 2 * radius)
    cv2.fillConvexPoly(picture, cv2.convexHull(pixels[TRUNK_CORNERS]), colour)


def grey_outside(picture: Picture, box: Box | None, margin: float) -> Picture:
    """The picture with only a box left, widened by `margin` times its longer side. With no box, all of it."""
    if box is None:
        return picture
    reach = margin * (box[1] - box[0]).max()
    (left, top), (right, bottom) = np.maximum(box + np.array([[-reach], [reach]]), 0).astype(int)
    masked = np.full_like(picture, GREY)
    masked[top:bottom, left:right] = picture[top:bottom, left:right]
    return masked

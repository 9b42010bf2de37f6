"""The subject's keypoints in one camera's frames: the body first, and then each hand in a crop round its wrist."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import BLAZEPOSE, MEDIAPIPE
from bodyfit.body.skeleton import SIDES
from bodyfit.detection.networks import Networks
from bodyfit.io.video import opencv
from bodyfit.io.video_files import Picture

GREY = 128
BOX_MARGIN = 0.12
MOST_PEOPLE = 6
CROP = 224
CROPS = ((1.9, True), (2.8, False))
"""The hand lengths that a crop spans, and whether it is turned so that the hand points up. Each is tried in turn."""
LEAST_VISIBILITY = 0.4
"""The pose network places every point, even on legs that are out of the picture."""
WRIST_LEEWAY = 0.6
HAND_PER_TRUNK = 0.37
_POINT = {name: index for index, name in enumerate(BLAZEPOSE)}

Box = Float[np.ndarray, "2 2"]
"""Its low and its high corner."""


class HandAim(NamedTuple):
    """In pixels, for the left hand and then the right. NaN where a hand is not to be sought."""

    wrists: Float[np.ndarray, "... 2 2"]
    middles: Float[np.ndarray, "... 2 2"]
    lengths: Float[np.ndarray, "... 2"]

    def at(self, frames: int | slice | np.ndarray) -> "HandAim":
        return HandAim(*(part[frames] for part in self))


def everyone(networks: Networks, picture: Picture) -> Float[np.ndarray, "P 33 3"]:
    """Each is greyed out once found. Asking the network for several at once misses the main one half of the time."""
    found = np.zeros((MOST_PEOPLE, len(BLAZEPOSE), 3), np.float32)
    picture = picture.copy()
    for person in found:
        pose = networks.pose(picture)
        if pose is None:
            break
        person[:] = pose
        cover(picture, pose, (GREY,) * 3)
    return found


def cover(picture: np.ndarray, pose: Float[np.ndarray, "33 3"], colour: tuple[int, ...]) -> None:
    """Paint over a person."""
    hull = pose[:, :2].astype(np.int32)
    cv2 = opencv()
    width = int(np.clip(0.25 * trunk_length(pose), 3, 200))
    for ends in ([0, 11], [0, 12], [7, 8], [11, 13, 15, 19], [12, 14, 16, 20], [23, 25, 27, 31], [24, 26, 28, 32]):
        cv2.polylines(picture, [hull[ends]], False, colour, 2 * width)
    cv2.fillConvexPoly(picture, cv2.convexHull(hull[[11, 12, 23, 24]]), colour)


def followed(networks: Networks, pictures: Iterable[Picture], box: Box | None) -> Iterable[Float[np.ndarray, "75 3"]]:
    """From the subject's box in the first picture. All outside the last box is greyed, so no bystander takes over."""
    lost = 0
    hands = Hands(networks)
    for picture in pictures:
        pose = networks.pose(boxed(picture, box, BOX_MARGIN * (1 + lost)), "body")
        box, lost = (box, lost + 1) if pose is None else (box_of(pose[:, :2]), 0)
        yield hands.with_body(picture, pose)


def box_of(pixels: Float[np.ndarray, "N 2"]) -> Box | None:
    known = pixels[np.isfinite(pixels[:, 0])]
    return np.stack([known.min(0), known.max(0)]) if len(known) > 3 else None


class Hands:
    """Follows both hands, each in the kind of crop in which it was last found."""

    def __init__(self, networks: Networks, whose: str = "") -> None:
        self._networks = networks
        self._crops = [list(CROPS), list(CROPS)]
        self._tracks = [side + whose for side in SIDES]

    def with_body(self, picture: Picture, pose: Float[np.ndarray, "33 3"] | None) -> Float[np.ndarray, "75 3"]:
        keypoints = np.zeros((len(MEDIAPIPE), 3), np.float32)
        if pose is not None:
            keypoints[: len(pose)] = pose
            keypoints[len(pose) :] = self.in_picture(picture, _aim_of(pose))
            keypoints[: len(pose), 2] *= pose[:, 2] > LEAST_VISIBILITY
        return keypoints

    def in_picture(self, picture: Picture, aim: HandAim) -> Float[np.ndarray, "42 3"]:
        inside = np.asarray(((aim.middles > 0) & (aim.middles < picture.shape[1::-1])).all(1))
        return np.concatenate([self._one(picture, aim, side) if inside[side] else np.zeros((21, 3)) for side in (0, 1)])

    def _one(self, picture: Picture, aim: HandAim, side: int) -> Float[np.ndarray, "21 3"]:
        for kind in self._crops[side]:
            crop, to_picture = _crop(picture, aim, side, *kind)
            found = self._networks.hand(crop, self._tracks[side])
            if found is None:
                continue
            points = found[0] @ to_picture[:, :2].T + to_picture[:, 2]
            left = found[1]
            if _is_this_hand(points, left, aim, side):
                self._crops[side] = [kind, *(other for other in CROPS if other != kind)]
                # Taken for the other hand, it was read inside out, and its fingers are less sure.
                return np.column_stack([points, np.full(21, 0.5 + 0.5 * (1 - left if side else left))])
            self._networks.forget(self._tracks[side])
        return np.zeros((21, 3))


def _is_this_hand(points: Float[np.ndarray, "21 2"], left: float, aim: HandAim, side: int) -> bool:
    apart = np.linalg.norm(aim.wrists - points[0], axis=1) + 0.5 * np.linalg.norm(
        aim.middles - points[[0, 5, 9, 17]].mean(0), axis=1
    )
    costs = apart / aim.lengths[side] + 0.25 * np.array([1 - left, left])
    size = np.linalg.norm(points - points[0], axis=1).max() / aim.lengths[side]
    own = (
        np.linalg.norm(aim.wrists[side] - points[0]) < WRIST_LEEWAY * aim.lengths[side]
        and not costs[1 - side] < costs[side]
    )
    return bool(own and 0.2 < size < 1.8)


def _crop(
    picture: Picture, aim: HandAim, side: int, span: float, upright: bool
) -> tuple[Picture, Float[np.ndarray, "2 3"]]:
    x, y = aim.middles[side] - aim.wrists[side]
    angle = np.arctan2(x, -y) * upright
    cv2 = opencv()
    turn = span * aim.lengths[side] / CROP * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    to_picture = np.column_stack([turn, aim.middles[side] - turn @ np.full(2, (CROP - 1) / 2)])
    return cv2.warpAffine(picture, to_picture, (CROP, CROP), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP), to_picture


def _aim_of(pose: Float[np.ndarray, "33 3"]) -> HandAim:
    wrists, index, pinky = (
        pose[[_POINT[f"{side}_{name}"] for side in SIDES], :2] for name in ("wrist", "index", "pinky")
    )
    middles = (index + pinky) / 2
    return HandAim(
        wrists, middles, np.maximum(HAND_PER_TRUNK * trunk_length(pose), 1.6 * np.linalg.norm(middles - wrists, axis=1))
    )


def trunk_length(pose: Float[np.ndarray, "33 3"]) -> float:
    """Its length in pixels, by whichever of the body's parts is least foreshortened."""
    spans = (("shoulder", "hip", 1.0), ("shoulder", "elbow", 1.8), ("hip", "knee", 1.15))
    lengths = [
        np.linalg.norm(pose[_POINT[f"{side}_{a}"], :2] - pose[_POINT[f"{side}_{b}"], :2]) * factor
        for a, b, factor in spans
        for side in SIDES
    ]
    return float(np.sort(lengths)[-2])


def boxed(picture: Picture, box: Box | None, margin: float) -> Picture:
    if box is None:
        return picture
    reach = margin * (box[1] - box[0]).max()
    (left, top), (right, bottom) = np.maximum(box + np.array([[-reach], [reach]]), 0).astype(int)
    shown = np.full_like(picture, GREY)
    shown[top:bottom, left:right] = picture[top:bottom, left:right]
    return shown

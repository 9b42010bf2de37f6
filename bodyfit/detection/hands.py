"""Finding each hand with MediaPipe's hand network, in a crop that the body's pose or the markers aim."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import BLAZEPOSE, MEDIAPIPE
from bodyfit.body.skeleton import SIDES
from bodyfit.detection.detector import HandAim
from bodyfit.detection.networks import Networks
from bodyfit.io.video import opencv
from bodyfit.io.video_files import Picture


class CropKind(NamedTuple):
    span: float
    """Its side, in hand lengths."""
    upright: bool
    """Whether it is turned so that the hand points up."""


CROP_PIXELS = 224
CROP_KINDS = (CropKind(1.9, True), CropKind(2.8, False))
LEAST_VISIBILITY = 0.4
"""The pose network places every point, even on legs that are out of the picture."""
WRIST_LEEWAY = 0.6
"""Hand lengths by which a hand's wrist may miss the one expected."""
HAND_PER_TRUNK = 0.37
TRUNK_PER_SEGMENT = (("shoulder", "hip", 1.0), ("shoulder", "elbow", 1.8), ("hip", "knee", 1.15))
PALM = [0, 5, 9, 17]
"""The hand network's wrist, and the knuckles of the index, middle and little fingers."""
_POINT = {name: index for index, name in enumerate(BLAZEPOSE)}


class HandTracker:
    """Follows one person's hands. Each is sought first in the kind of crop in which it was last found."""

    def __init__(self, networks: Networks, person: str = "") -> None:
        self._networks = networks
        self._crop_kinds = [list(CROP_KINDS), list(CROP_KINDS)]
        self._tracks = [side + person for side in SIDES]

    def add_hands(self, picture: Picture, pose: Float[np.ndarray, "33 3"] | None) -> Float[np.ndarray, "75 3"]:
        """A body's pose followed by the hands at its wrists. All zeros if there is no pose."""
        keypoints = np.zeros((len(MEDIAPIPE), 3), np.float32)
        if pose is not None:
            keypoints[: len(pose)] = pose
            keypoints[len(pose) :] = self.find_hands(picture, _aim_from_pose(pose))
            keypoints[: len(pose), 2] *= pose[:, 2] > LEAST_VISIBILITY
        return keypoints

    def find_hands(self, picture: Picture, aim: HandAim) -> Float[np.ndarray, "42 3"]:
        """x, y and confidence of the left hand and then the right. Zeros for a hand that is not found."""
        in_view = np.asarray(((aim.middles > 0) & (aim.middles < picture.shape[1::-1])).all(1))
        hands = np.zeros((2, 21, 3))
        for side in np.flatnonzero(in_view).tolist():
            hands[side] = self._find_hand(picture, aim, side)
        return hands.reshape(42, 3)

    def _find_hand(self, picture: Picture, aim: HandAim, side: int) -> Float[np.ndarray, "21 3"]:
        for kind in self._crop_kinds[side]:
            crop, to_picture = _crop(picture, aim, side, kind)
            hand = self._networks.hand(crop, self._tracks[side])
            if hand is None:
                continue
            crop_points, left_probability = hand
            points = crop_points @ to_picture[:, :2].T + to_picture[:, 2]
            if _is_aimed_hand(points, left_probability, aim, side):
                self._crop_kinds[side] = [kind, *(other for other in CROP_KINDS if other != kind)]
                # Taken for the other hand, it was read inside out, and its fingers are less sure.
                side_probability = 1 - left_probability if side else left_probability
                return np.column_stack([points, np.full(21, 0.5 + 0.5 * side_probability)])
            self._networks.forget(self._tracks[side])
        return np.zeros((21, 3))


def trunk_length(pose: Float[np.ndarray, "33 3"]) -> float:
    """In pixels. Six segments each give an estimate, which foreshortening shrinks, so the second largest is used."""
    lengths = [
        np.linalg.norm(pose[_POINT[f"{side}_{upper}"], :2] - pose[_POINT[f"{side}_{lower}"], :2]) * ratio
        for upper, lower, ratio in TRUNK_PER_SEGMENT
        for side in SIDES
    ]
    return float(np.sort(lengths)[-2])


def _is_aimed_hand(points: Float[np.ndarray, "21 2"], left_probability: float, aim: HandAim, side: int) -> bool:
    """Whether a hand is at this side's wrist, of about the size expected, and no better a match for the other side."""
    wrist_distances = np.linalg.norm(aim.wrists - points[0], axis=1)
    palm_distances = np.linalg.norm(aim.middles - points[PALM].mean(0), axis=1)
    wrong_side = np.array([1 - left_probability, left_probability])
    costs = (wrist_distances + 0.5 * palm_distances) / aim.lengths[side] + 0.25 * wrong_side
    relative_size = np.linalg.norm(points - points[0], axis=1).max() / aim.lengths[side]
    is_at_wrist = wrist_distances[side] < WRIST_LEEWAY * aim.lengths[side]
    suits_other_side = costs[1 - side] < costs[side]  # False if the other hand is not sought.
    return bool(is_at_wrist and not suits_other_side and 0.2 < relative_size < 1.8)


def _crop(picture: Picture, aim: HandAim, side: int, kind: CropKind) -> tuple[Picture, Float[np.ndarray, "2 3"]]:
    """A square round one hand, and the affine map from its pixels to the picture's."""
    cv2 = opencv()
    x, y = aim.middles[side] - aim.wrists[side]
    angle = np.arctan2(x, -y) if kind.upright else 0.0
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = kind.span * aim.lengths[side] / CROP_PIXELS * rotation
    to_picture = np.column_stack([linear, aim.middles[side] - linear @ np.full(2, (CROP_PIXELS - 1) / 2)])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, to_picture, (CROP_PIXELS, CROP_PIXELS), flags=flags), to_picture


def _aim_from_pose(pose: Float[np.ndarray, "33 3"]) -> HandAim:
    def both_sides(name: str) -> Float[np.ndarray, "2 2"]:
        return pose[[_POINT[f"{side}_{name}"] for side in SIDES], :2]

    wrists = both_sides("wrist")
    middles = (both_sides("index") + both_sides("pinky")) / 2
    lengths = np.maximum(HAND_PER_TRUNK * trunk_length(pose), 1.6 * np.linalg.norm(middles - wrists, axis=1))
    return HandAim(wrists, middles, lengths)

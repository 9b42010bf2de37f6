"""Detectors' keypoints, and the sites that they stand for."""

from collections.abc import Sequence
from typing import NamedTuple

from bodyfit.body.hands import HAND_POINTS
from bodyfit.body.skeleton import JOINT_NAMES, SIDES, other_side


class KeypointSite(NamedTuple):
    """The place on the body that a keypoint stands for."""

    site: str
    spread_mm: float
    """How far, along each axis, a detector's idea of this point may lie from the site."""
    on_hand: bool = False


_SIDED = {
    "eye_inner": ("eye_inner", 8),
    "eye": ("eye", 8),
    "eye_outer": ("eye_outer", 8),
    "ear": ("ear", 12),
    "mouth": ("mouth", 8),
    "shoulder": ("shoulder", 14),
    "elbow": ("elbow", 10),
    "wrist": ("wrist", 10),
    "pinky": ("pinky1", 20),
    "index": ("index1", 20),
    "thumb": ("thumb2", 20),
    "hip": ("hip", 20),
    "knee": ("knee", 14),
    "ankle": ("ankle", 10),
    "heel": ("heel", 14),
    "foot_index": ("toe_top", 14),
    "big_toe": ("toe_top", 14),
    "small_toe": ("fifth_metatarsal", 16),
}

KEYPOINT_SITES = (
    {"nose": KeypointSite("nose", 8)}
    | {f"{side}_{name}": KeypointSite(f"{side}_{site}", mm) for side in SIDES for name, (site, mm) in _SIDED.items()}
    | {
        f"{side}_hand_{name}": KeypointSite(f"{side}_{name}", 5 if name in ("wrist", "thumb1") else 2.5, on_hand=True)
        for side in SIDES
        for name in HAND_POINTS
    }
)
"""Every keypoint that bodyfit can fit, by name."""
SPREAD_MM_AT_SITE = dict.fromkeys(JOINT_NAMES, 20.0) | {
    keypoint.site: keypoint.spread_mm for keypoint in reversed(KEYPOINT_SITES.values())
}
"""The same spreads, by site. Where two keypoints share a site, it is the looser one's."""
WANDER = 0.6
"""A keypoint wanders on the body from pose to pose, in all views at once, by this share of its spread."""

_BLAZEPOSE_PAIRS = "ear mouth shoulder elbow wrist pinky index thumb hip knee ankle heel foot_index"
BLAZEPOSE = (
    "nose",
    *(f"{side}_{name}" for side in SIDES for name in ("eye_inner", "eye", "eye_outer")),
    *(f"{side}_{name}" for name in _BLAZEPOSE_PAIRS.split() for side in SIDES),
)
HANDS = tuple(f"{side}_hand_{name}" for side in SIDES for name in HAND_POINTS)
MEDIAPIPE = (*BLAZEPOSE, *HANDS)

UNUSED = ("face_", "neck", "upper_neck", "head_top", "mid_hip")
"""Points that detectors place by too loose a rule, and the face, which the body does not move."""


def _pairs(names: str) -> tuple[str, ...]:
    """Left and right of the first name, then of the second, and so on."""
    return tuple(f"{side}_{name}" for name in names.split() for side in SIDES)


def _side_by_side(names: str, sides: tuple[str, ...] = SIDES) -> tuple[str, ...]:
    """All the names on one side, and then on the other."""
    return tuple(f"{side}_{name}" for side in sides for name in names.split())


_COCO = ("nose", *_pairs("eye ear shoulder elbow wrist hip knee ankle"))
_FEET = _side_by_side("big_toe small_toe heel")
_FACE = tuple(f"face_{number}" for number in range(68))
_OPENPOSE_ARMS = _side_by_side("shoulder elbow wrist", SIDES[::-1])
_OPENPOSE_LEGS = _side_by_side("hip knee ankle", SIDES[::-1])
_OPENPOSE_FACE = ("right_eye", "left_eye", "right_ear", "left_ear")
_HALPE = (*_COCO, "head_top", "neck", "mid_hip", *_pairs("big_toe small_toe heel"))
KEYPOINT_SETS = {
    "mediapipe": MEDIAPIPE,
    "blazepose": BLAZEPOSE,
    "body_25": ("nose", "neck", *_OPENPOSE_ARMS, "mid_hip", *_OPENPOSE_LEGS, *_OPENPOSE_FACE, *_FEET),
    "body_25b": (*_COCO, "upper_neck", "head_top", *_FEET),
    "openpose_18": ("nose", "neck", *_OPENPOSE_ARMS, *_OPENPOSE_LEGS, *_OPENPOSE_FACE),
    "coco_17": _COCO,
    "coco_wholebody": (*_COCO, *_FEET, *_FACE, *HANDS),
    "halpe_26": _HALPE,
    "halpe_136": (*_HALPE, *_FACE, *HANDS),
}
"""The names of common detectors' keypoints, in the order in which they give them."""


def mirror_order(names: Sequence[str]) -> list[int]:
    """The index of each keypoint's twin on the other side, or its own if it has none."""
    return [names.index(other_side(name) if other_side(name) in names else name) for name in names]

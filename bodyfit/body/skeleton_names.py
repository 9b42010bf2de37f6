"""The names that markerless tools give to 3D keypoints, and the keypoints (`body.keypoint_sets`) that they stand for.

Covers the spellings of OpenPose, Pose2Sim and OpenCap (RBigToe), of COCO, MMPose and MediaPipe (right_foot_index), and
of Human3.6M (RFoot for the ankle, or RightUpLeg for the hip).
"""

import re
from collections.abc import Sequence

from bodyfit.body.keypoint_sets import KEYPOINT_SETS, KEYPOINT_SITES
from bodyfit.body.marker_sets import bare_names
from bodyfit.body.skeleton import SIDES

_H36M_LEGS = "right_hip right_knee right_ankle left_hip left_knee left_ankle"
_H36M_ARMS = "left_shoulder left_elbow left_wrist right_shoulder right_elbow right_wrist"
SKELETONS = KEYPOINT_SETS | {
    "h36m_17": ("mid_hip", *_H36M_LEGS.split(), "spine", "thorax", "upper_neck", "head_top", *_H36M_ARMS.split())
}
"""The names of common skeletons' points, in their order."""

_SIDED = {
    name.removeprefix("left_").replace("_", ""): name.removeprefix("left_")
    for name in KEYPOINT_SITES
    if name.startswith("left_")
} | {"toe": "big_toe"}
_BONE_NAMES = {"upleg": "hip", "leg": "knee", "foot": "ankle", "arm": "shoulder", "forearm": "elbow", "hand": "wrist"}
"""An animation rig names each joint for the bone that starts there."""
_SIDE = re.compile("(?P<side>left|right|l|r)(?P<part>.+)")
_SIDE_LAST = re.compile("(?P<part>.+?)(?P<side>left|right|l|r)")


def keypoints_of_labels(labels: Sequence[str]) -> dict[str, str]:
    """The keypoint that each label would stand for, were it one. Skin markers can have the same names.

    Where two labels spell one keypoint, the first has it.
    """
    codes = {label: re.sub("[^a-z0-9]", "", name.lower()) for label, name in bare_names(labels).items()}
    readings = {
        label: [match for match in (_SIDE.fullmatch(code), _SIDE_LAST.fullmatch(code)) if match]
        for label, code in codes.items()
    }
    meanings = _meanings_in_set({match["part"] for matches in readings.values() for match in matches})
    label_of = {code: label for label, code in codes.items() if code == "nose"}
    for label, matches in readings.items():
        match = next((match for match in matches if match["part"] in meanings), None)
        if match:
            side = SIDES[match["side"].startswith("r")]
            label_of.setdefault(f"{side}_{meanings[match['part']]}", label)
    return {label: keypoint for keypoint, label in label_of.items()}


def _meanings_in_set(parts: set[str]) -> dict[str, str]:
    if "upleg" in parts:
        return _BONE_NAMES
    ends = {part: _BONE_NAMES[part] for part in ("foot", "hand") if _BONE_NAMES[part] not in parts}
    return _SIDED | ends

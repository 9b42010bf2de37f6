"""Where a marker is expected, given the place that its name stands for.

A place is a named site, a landmark near one, or a region, in which the marker's own motion must say where it is.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.keypoint_sets import SPREAD_MM_AT_SITE
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites, offset_axes, site_normals
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, SIDES
from bodyfit.capture.subject import Placement
from bodyfit.geometry.rotations import rotate, transpose

_CENTRE_LANDMARKS = {
    "forehead": ("nose", (0, 65, -15)),
    "occiput": ("head_top", (0, -85, -95)),
    "t2": ("c7", (0, -40, -15)),
    "t7": ("t10", (0, 70, 0)),
    "chest": ("jugular_notch", (0, -50, 25)),
}
_SIDED_LANDMARKS = {
    "inferior_angle": ("scapula", (0, -65, 0)),
    "scapular_root": ("scapula", (-15, 45, 0)),
    "acromial_angle": ("back_shoulder", (0, 10, 10)),
    "olecranon": ("lateral_elbow", (10, -35, -35)),
    "wrist_back": ("radial_wrist", (0, 15, -25)),
    "iliac_crest": ("side_waist", (0, 30, 0)),
    "trochanter": ("side_waist", (15, -100, 0)),
    "patella": ("lateral_knee", (-50, 10, 60)),
    "fibular_head": ("lateral_knee", (5, -55, -15)),
    "tibial_tuberosity": ("lateral_knee", (-35, -70, 45)),
}
"""From a site, in mm: outward, up and forward. The nearest skin to there is the landmark."""
LANDMARKS = _CENTRE_LANDMARKS | {
    f"{side}_{name}": (f"{side}_{site}", (sign * out, up, forward))
    for side, sign in zip(SIDES, (1, -1), strict=True)
    for name, (site, (out, up, forward)) in _SIDED_LANDMARKS.items()
}
_SIDED_REGIONS = {
    "shoulder": "collar shoulder spine3",
    "upper_arm": "shoulder",
    "forearm": "elbow",
    "hand": "wrist",
    "hip": "hip pelvis",
    "thigh": "hip",
    "shank": "knee",
    "foot": "ankle foot",
}
REGIONS = {
    "anywhere": list(range(BODY_JOINT_COUNT)),
    "head": [JOINT["head"]],
    "pelvis": [JOINT["pelvis"], JOINT["spine1"]],
    "trunk": [JOINT[name] for name in ("pelvis", "spine1", "spine2", "spine3", "neck", "left_collar", "right_collar")],
} | {
    f"{side}_any_{name}": [JOINT.get(f"{side}_{joint}") or JOINT[joint] for joint in joints.split()]
    for side in SIDES
    for name, joints in _SIDED_REGIONS.items()
}
"""The joints whose skin makes up each."""

_USUAL_PAIRS = (
    "front_head back_head acromion lateral_elbow medial_elbow radial_wrist ulnar_wrist hand_back radial_hand "
    "ulnar_hand asis psis lateral_knee medial_knee lateral_ankle medial_ankle heel first_metatarsal fifth_metatarsal "
    "toe_top"
)
USUAL_SITES = (
    *("head_top", "c7", "t10", "jugular_notch", "xiphoid", "sacrum"),
    *(f"{side}_{site}" for side in SIDES for site in _USUAL_PAIRS.split()),
)
"""The bony landmarks that most marker sets use."""

SLIDE_MM = 12.0
LANDMARK_SLIDE_MM = 22.0
UNKNOWN_SLIDE_MM = 60.0
"""How far, along each axis, a marker lies from where it is expected."""
_LOOSE_SLIDE_MM = {
    "upper_arm": (50, 25, 25),
    "forearm": (60, 20, 20),
    "lateral_thigh": (35, 70, 35),
    "lateral_shank": (25, 70, 25),
    "shin": (35, 70, 35),
    "lateral_knee": (12, 12, 18),
    "medial_knee": (12, 12, 18),
    "scapula": (35, 40, 35),
    "t10": (12, 35, 20),
    "t7": (12, 35, 20),
    "chest": (15, 60, 30),
    "xiphoid": (12, 25, 20),
    "front_waist": (20, 20, 20),
    "side_waist": (20, 20, 20),
    "back_waist": (22, 20, 20),
    "front_shoulder": (20, 25, 20),
    "back_shoulder": (20, 25, 20),
    "acromion": (18, 15, 15),
}
_OFTEN_ON_WANDS = re.compile("wrist|hand|thigh|shank|shin|upper_arm|forearm|sacrum")


class ExpectedPlacement(NamedTuple):
    """Where a marker is expected before calibration, and how far it may be from there."""

    placement: Placement
    """It is a wand if markers there often are. They start out free, or the body would swell to reach them."""
    normal: Float[np.ndarray, " 3"]
    """Of the skin there, in the axes of the placement's offset."""
    slide_mm: tuple[float, ...]
    """The standard deviation of its place: to the left, up and forward."""
    at_site: bool = True
    """Whether it is the marker that its site is named for."""


def sites_of_labels(labels: Sequence[str]) -> dict[str, str]:
    """The named site at or near each label that stands for one spot."""
    places = places_of_labels(labels)
    return {label: LANDMARKS.get(name, (name,))[0] for label, name in places.items() if name not in REGIONS}


def expected_at(body: Body, name: str, standoff: float) -> ExpectedPlacement:
    """Where a marker is expected on the mean body.

    Args:
        body: The model.
        name: A site or a landmark.
        standoff: Metres from the skin to the marker's centre.
    """
    site, shift_mm = LANDMARKS.get(name, (name, None))
    if shift_mm:
        bound = bind_sites(body, np.zeros(1), [Placement(site=site, offset_mm=shift_mm)])
        normal = rotate(transpose(offset_axes(body, [site])), bound.normals)[0]
        to_skin = np.array(shift_mm) / 1000 - bound.standoffs[0] * normal
        usual_slide_mm = LANDMARK_SLIDE_MM
    else:
        normal = site_normals(body, [site])[0]
        to_skin = np.zeros(3)
        usual_slide_mm = SLIDE_MM
    slide_mm = _LOOSE_SLIDE_MM.get(re.sub("^(left|right)_", "", name), (usual_slide_mm,) * 3)
    offset_mm = (1000 * (to_skin + standoff * normal)).tolist()
    placement = Placement(site=site, offset_mm=offset_mm, wand=bool(_OFTEN_ON_WANDS.search(site)))
    return ExpectedPlacement(placement, normal, slide_mm, at_site=not shift_mm)


def expected_keypoint(site: str) -> ExpectedPlacement:
    """Where a 3D keypoint is expected: on its site, with no stand-off."""
    slide_mm = (SPREAD_MM_AT_SITE.get(site, LANDMARK_SLIDE_MM),) * 3
    return ExpectedPlacement(Placement(site=site), np.zeros(3), slide_mm)


def in_region(name: str) -> Bool[np.ndarray, " 22"]:
    """Which of the body's joints make up one of the `REGIONS`."""
    return np.isin(np.arange(BODY_JOINT_COUNT), REGIONS[name])

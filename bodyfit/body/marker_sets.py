"""Marker labels, and the sites that they stand for.

Covers Vicon's 53-marker set with its finger markers, the CMU and HDM05 set, Plug-in Gait and Motive's Conventional.
"""

import re
from collections.abc import Sequence

from bodyfit.body.skeleton import SIDES

_CENTRE = {"ARIEL": "head_top", "C7": "c7", "T10": "t10", "CLAV": "jugular_notch", "STRN": "xiphoid", "SACR": "sacrum"}
_SIDED = {
    "FHD": "front_head",
    "BHD": "back_head",
    "BAC": "scapula",
    "BAK": "scapula",
    "SHO": "acromion",
    "FSH": "front_shoulder",
    "BSH": "back_shoulder",
    "UPA": "upper_arm",
    "ELB": "lateral_elbow",
    "IEL": "medial_elbow",
    "MELB": "medial_elbow",
    "FRM": "forearm",
    "FRA": "forearm",
    "WRE": "forearm",
    "WRA": "radial_wrist",
    "WRB": "ulnar_wrist",
    "IWR": "radial_wrist",
    "OWR": "ulnar_wrist",
    "FIN": "hand_back",
    "IHAND": "radial_hand",
    "OHAND": "ulnar_hand",
    "ASI": "asis",
    "PSI": "psis",
    "FWT": "front_waist",
    "MWT": "side_waist",
    "BWT": "back_waist",
    "HIP": "lateral_thigh",
    "THI": "lateral_thigh",
    "KNE": "lateral_knee",
    "KNI": "medial_knee",
    "KNM": "medial_knee",
    "TIB": "lateral_shank",
    "SHN": "shin",
    "ANK": "lateral_ankle",
    "MED": "medial_ankle",
    "HEE": "heel",
    "HEL": "heel",
    "TOE": "second_metatarsal",
    "MT1": "first_metatarsal",
    "MT5": "fifth_metatarsal",
} | {
    f"{code}{number}": f"{finger}{number}_back"
    for code, finger in (("THM", "thumb"), ("IDX", "index"), ("MDL", "middle"), ("RNG", "ring"), ("PNK", "pinky"))
    for number in (1, 2, 3)
}
_WITH_METATARSALS = {"TOE": "toe_top"}
"""Sets that mark the fifth metatarsal, as CMU's and Vicon's do, put their toe marker beyond the ball of the foot."""

SLIDE_MM = 12.0
"""How far, along each axis, a marker on a bony landmark lies from its site."""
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
    "xiphoid": (12, 25, 20),
    "front_waist": (20, 20, 20),
    "side_waist": (20, 20, 20),
    "back_waist": (22, 20, 20),
    "front_shoulder": (20, 25, 20),
    "back_shoulder": (20, 25, 20),
    "acromion": (18, 15, 15),
}
_OFTEN_ON_WANDS = re.compile("wrist|hand|thigh|shank|shin|upper_arm|forearm|sacrum")

_VICON_PAIRS = "FHD BHD FSH BSH UPA ELB IEL WRE IWR OWR IHAND OHAND FWT MWT BWT HIP KNE KNI SHN ANK HEL MT5 MT1 TOE"
VICON_53 = ("ARIEL", "C7", "T10", "CLAV", "STRN", *(side + name for side in "LR" for name in _VICON_PAIRS.split()))


def sites_of_labels(labels: Sequence[str]) -> dict[str, str]:
    """The site of each label that is known, whatever its case and punctuation."""
    plain = {label: re.sub("[^A-Z0-9]", "", label.upper()) for label in labels}
    sided = _SIDED | (_WITH_METATARSALS if {"LMT5", "RMT5"} & set(plain.values()) else {})
    known = _CENTRE | {side[0].upper() + code: f"{side}_{site}" for side in SIDES for code, site in sided.items()}
    return {label: known[code] for label, code in plain.items() if code in known}


def slide_mm(site: str) -> tuple[float, float, float]:
    """The spread of a marker's place about its site, along the T-pose's axes."""
    return _LOOSE_SLIDE_MM.get(re.sub("^(left|right)_", "", site), (SLIDE_MM,) * 3)


def often_on_wand(site: str) -> bool:
    return bool(_OFTEN_ON_WANDS.search(site))


def on_finger(site: str) -> bool:
    """Beyond the knuckle, so that a marker there tells how the finger is bent."""
    return site.endswith(("2_back", "3_back"))

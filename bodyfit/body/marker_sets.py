"""Marker labels, and the places on the body that they stand for.

Covers the sets of Vicon (Plug-in Gait, the 53-marker set, CMU's), Motive, Qualisys, Helen Hayes, OpenSim and OpenCap,
and the ISB's landmarks. A name only gives the start: one that turns out wrong is placed by its motion.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

COPY = "~"
"""Joins a repeated label and its number."""
AFFIXED_SHARE = 0.6
"""The share of a set's labels that must have a prefix or a suffix for it to be common."""
CLEAR_GAIN = 6
"""Of `_count_sided_places`, for an affix to be taken off: three landmarks, or six regions."""
_LATERAL = "(LAT(ERAL)?|OUT|L)"
_MEDIAL = "(MED(IAL)?|IN|M)"

_CENTRE = {
    "head_top": "ARIEL|HEADTOP|TOPHEAD|THEAD?|VERTEX|P?TOPOFHEAD",
    "forehead": "HEADFRONT|FRONTHEAD|FHEAD?|FHD|SGL|GLABELLA|FOREHEAD",
    "occiput": "HEADBACK|(REAR|BACK)HEAD|BHD|P?BACKOFHEAD",
    "c7": "C7|CV7|PC7SPINALPROCESS",
    "t2": "TV?[12]|SPINETHORACIC2|BACKTOP|SPINETOP",
    "t7": "TV?[78]|PT8SPINALPROCESS",
    "t10": "TV?10",
    "jugular_notch": "CLAV|SJN|P?IJ|MAN(UBRIUM)?|JUGULARNOTCH",
    "xiphoid": "STRN|SXS|PPX|PX|X[IY]PH?(OID)?",
    "sacrum": "[VP]?SAC(R|RUM|RAL)?|WAISTBACK",
    "chest": "CHEST|STERNUM|STER",
    "head": "HEADSIDE|HEAD\\d+",
    "pelvis": "(PV|PEL|PELV|PELVIS)\\d+",
    "trunk": "(THORAX|TRUNK|TORSO|BACK|SPINE(THORACIC)?)\\d+|[TL]V?\\d\\d?",
}
_SIDED = {
    "front_head": "FHD|FHEAD|HEADFRONT",
    "back_head": "BHD|BHEAD|HEADBACK",
    "scapula": "BA[CK]|BACK|SCAP(ULA)?|OFF(SET)?",
    "inferior_angle": "SIA",
    "scapular_root": "SRS",
    "acromion": "SHO|SH|SHL|SHOULDER(TOP)?|AC|ACR(OM)?|ACROMI(ON|UM)|SAE|CAJ",
    "acromial_angle": "SAA",
    "front_shoulder": "FSH",
    "back_shoulder": "BSH",
    "upper_arm": "UPA",
    "lateral_elbow": f"ELB|ELBOW|HLE|ELB(OW)?{_LATERAL}|{_LATERAL}ELB(OW)?|ARMLATEPICONDYLE",
    "medial_elbow": f"IEL|HME|ELB(OW)?{_MEDIAL}|{_MEDIAL}ELB(OW)?|ARMMEDEPICONDYLE",
    "olecranon": "UOA|OLECRANON",
    "forearm": "FRM|FRA|WRE",
    "radial_wrist": "WRA|IWR|RSP|RAD|(WRIST|FA)?RADIUS|WRISTIN|LWRIST|RADIALSTYLOID",
    "ulnar_wrist": "WRB|OWR|USP|UHE|ULN|(WRIST|FA)?ULNA|WRISTOUT|MWRIST|ULNARSTYLOID",
    "wrist_back": "WRIST|WRI?",
    "hand_back": "FIN",
    "radial_hand": "IHAND|HANDIN|HM2|HAND2",
    "ulnar_hand": "OHAND|HANDOUT|HM5",
    "asis": "ASIS?|IAS",
    "psis": "PSIS?|IPS",
    "front_waist": "FWT|WAISTFRONT",
    "side_waist": "MWT|WAIST",
    "iliac_crest": "ILCR|ICR|ILIACCREST|ICT",
    "back_waist": "BWT|WAISTBACK",
    "trochanter": "FTC|GTR?|GTRO|TRO(CH?)?|(GREATER)?TROCHANTER",
    "lateral_thigh": "THI",
    "lateral_knee": f"KNEE?|FLE|LFC|LEPI|KNEE?{_LATERAL}|{_LATERAL}KNEE?|KNEELATEPICONDYLE",
    "medial_knee": f"KNI|KNM|FME|MFC|MEPI|KNEE?{_MEDIAL}|{_MEDIAL}KNEE?|KNEEMEDEPICONDYLE",
    "patella": "PAT(ELLA)?|MIDDLEKNEECAP",
    "fibular_head": "FAX",
    "tibial_tuberosity": "TTC|TUB|TIB(IAL)?TUB(ERCLE|EROSITY)?",
    "lateral_shank": "TIB",
    "shin": "SHN",
    "lateral_ankle": f"ANK(LE)?|FAL|ANK(LE)?{_LATERAL}|{_LATERAL}(ANK(LE)?|MAL(LEOLUS)?)",
    "medial_ankle": f"MED|TAM|ANK(LE)?{_MEDIAL}|{_MEDIAL}(ANK(LE)?|MAL(LEOLUS)?)",
    "heel": "HEEL?|HEL|HEELBACK|FCC|CALC?|CALCANEUS",
    "second_metatarsal": "TOE|FM2|MT2|FOREFOOT2",
    "first_metatarsal": f"MT1|FM1|1META|TOE{_MEDIAL}|FOREFOOTIN|FIRSTMETATARSAL",
    "fifth_metatarsal": f"MT5|FM5|5META|TOE{_LATERAL}|FOREFOOT(5|OUT)|FIFTHMETATARSAL",
    "toe_top": "TOETIP|BIGTOE|HALLUX|HLX",
    "any_shoulder": "SHOULDER.+",
    "any_upper_arm": "(U(PPER)?ARM|HUMERUS|BICEPS?).*|ARM|UA\\d",
    "any_forearm": "(FOREARM|FARM|WRIST).*|FA\\d",
    "any_hand": "HAND.*",
    "any_hip": "HIP",
    "any_thigh": "THIGH.*|TH[I]?\\d+",
    "any_shank": "(MID|DISTAL)?(SHANK|SHIN|TIBIA).*|(SH|SK|SHA|TIB|TB)\\d+",
    "any_foot": "(MID|FORE|REAR|LATERAL|POSTERIOR)?FOOT.*|FT\\d+|TOE.+",
}
_FINGERS = {
    "thumb": "THM|THUMB",
    "index": "IDX|INDEX",
    "middle": "MDL|MIDDLE",
    "ring": "RNG|RING",
    "pinky": "PNK|PINKY",
}
_SIDED |= {f"{finger}{n}_back": f"({names}){n}" for finger, names in _FINGERS.items() for n in (1, 2, 3)}
_SIDED |= {f"{finger}3_back": f"({names})(3|TIP)" for finger, names in _FINGERS.items()}
_CENTRE_NAMES = {place: re.compile(names) for place, names in _CENTRE.items()}
_SIDED_NAMES = {place: re.compile(names) for place, names in _SIDED.items()}

_VICON_PAIRS = "FHD BHD FSH BSH UPA ELB IEL WRE IWR OWR IHAND OHAND FWT MWT BWT HIP KNE KNI SHN ANK HEL MT5 MT1 TOE"
VICON_53 = ("ARIEL", "C7", "T10", "CLAV", "STRN", *(side + name for side in "LR" for name in _VICON_PAIRS.split()))


def places_of_labels(labels: Sequence[str]) -> dict[str, str]:
    """The site, landmark or region (`body.landmarks`) of each label that is known, in any case and punctuation.

    Give a whole marker set at once: what a label means can depend on the others, and a prefix or a suffix that they
    share is seen through.
    """
    names = bare_names(labels)
    places = places_as_written(list(names.values()))
    return {label: places[name] for label, name in names.items() if name in places}


def bare_names(labels: Sequence[str]) -> dict[str, str]:
    """Each label without the set's `common_affixes`."""
    return _strip_affixes(labels, *common_affixes(tuple(labels)))


@lru_cache(maxsize=64)
def common_affixes(labels: tuple[str, ...]) -> tuple[str, str]:
    """The prefix and the suffix without which the most labels are known. Both are blank unless that is clearly more.

    The L of a set that is all on the left is no prefix, since nothing is known without it.
    """
    prefixes = _common_beginnings(labels)
    suffixes = [ending[::-1] for ending in _common_beginnings([label[::-1] for label in labels])]
    if prefixes == suffixes == [""]:
        return "", ""
    counts = {
        affixes: _count_sided_places(list(_strip_affixes(labels, *affixes).values()))
        for affixes in product(prefixes, suffixes)
    }
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] >= counts["", ""] + CLEAR_GAIN else ("", "")


def _common_beginnings(labels: Sequence[str]) -> list[str]:
    """The beginnings that most labels share, the blank one first. Each ends at a separator, or where the labels part.

    A cut anywhere else could make a side of a word's last letter, as of the r in Marker_Knee.
    """
    counts = Counter(label[:length] for label in labels for length in range(1, len(label)))
    common = {text: count for text, count in counts.items() if count >= AFFIXED_SHARE * len(labels)}
    continued = {text[:-1] for text, count in common.items() if count == common.get(text[:-1])}
    return ["", *sorted((text for text in common if text not in continued or not text[-1].isalnum()), key=len)]


def _strip_affixes(labels: Sequence[str], prefix: str, suffix: str) -> dict[str, str]:
    names = {}
    for label in labels:
        name, copy, number = label.partition(COPY)
        names[label] = name.removeprefix(prefix).removesuffix(suffix) + copy + number
    return names


def _count_sided_places(labels: Sequence[str]) -> int:
    """Two for each landmark and one for each region. The midline's don't count: point10 ends in T10 by chance."""
    sided = {place for place in places_as_written(labels).values() if place.startswith(("left_", "right_"))}
    return sum(1 if "_any_" in place else 2 for place in sided)


def places_as_written(labels: Sequence[str]) -> dict[str, str]:
    """`places_of_labels`, with no affix taken off."""
    # A label that was cut short and so came twice no longer says which of the two places it means.
    repeated = {label.rpartition(COPY)[0] for label in labels}
    unique = [label for label in labels if COPY not in label and label not in repeated]
    code_of_label = {label: re.sub("[^A-Z0-9]|STUDY$", "", label.upper()) for label in unique}
    codes = set(code_of_label.values())
    meanings = _meanings_in_set(codes)
    places = {}
    for label, code in code_of_label.items():
        place = _match(_CENTRE_NAMES, code) or _sided_place(code, codes, meanings)
        if place:
            places[label] = place
    return places


def _meanings_in_set(codes: set[str]) -> dict[str, str]:
    """The places that this marker set uses in a way of its own."""
    meanings = {}
    # Sets that mark the fifth metatarsal put the toe marker beyond the ball of the foot.
    if {"LMT5", "RMT5"} & codes and {"LTOE", "RTOE"} & codes:
        meanings["second_metatarsal"] = "toe_top"
    if {"LMWT", "RMWT"} & codes:
        meanings["any_hip"] = "lateral_thigh"
    return meanings


def _sided_place(code: str, codes: set[str], meanings: dict[str, str]) -> str | None:
    for side, rest in _readings(code, codes):
        place = _match(_SIDED_NAMES, rest)
        if place:
            return f"{side}_{meanings.get(place, place)}"
    return None


def _match(table: dict[str, re.Pattern[str]], code: str) -> str | None:
    return next((place for place, names in table.items() if names.fullmatch(code)), None)


def _readings(code: str, codes: set[str]) -> list[tuple[str, str]]:
    """Each way to take a side out of a name. A last L could mean lateral, unless the set has the other side too."""
    readings = []
    for side, word, other in (("left", "LEFT", "R"), ("right", "RIGHT", "L")):
        patterns = [f"P?{word}()(.+)", f"{word[0]}()(.+)", f"(WAIST|HEAD)(?:{word}|{word[0]})(.*)", f"(.+){word}()"]
        if code[:-1] + other in codes:
            patterns.append(f"(.+){word[0]}()")
        matches = (re.fullmatch(pattern, code) for pattern in patterns)
        readings += [(rank, side, match[1] + match[2]) for rank, match in enumerate(matches) if match]
    return [(side, rest) for _, side, rest in sorted(readings)]

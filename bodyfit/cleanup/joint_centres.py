"""3D keypoints, such as a markerless tool's joint centres, in a file that could as well hold skin markers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import KEYPOINT_SITES, SPREAD_MM_AT_SITE, WANDER
from bodyfit.body.landmarks import REGIONS, sites_of_labels
from bodyfit.body.skeleton import JOINT, SIDES
from bodyfit.body.skeleton_names import keypoints_of_labels
from bodyfit.capture.subject import Layout, LayoutEntry
from bodyfit.capture.take import Markers
from bodyfit.geometry.arrays import summarise_finite

LIMBS = (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
NEVER_MARKED = ("nose", "left_eye", "left_ear", "left_foot_index", "left_small_toe")
"""Keypoints that no common marker set has."""
PREDICTED = ("_study", "_augmenter")
"""OpenCap and Pose2Sim end so the names of the markers that they predict from the keypoints."""
MOST_LANDMARKS = 3
"""A skeleton's other points, such as its chest or the top of its head, may be named as so many skin markers are."""
WIDEST_HIPS = 0.66
"""As a share of the thigh's length. Hip joints are 0.4 to 0.6 apart, and markers on the hips' skin over 0.7."""
BACKWARD = 0.05
"""Metres. A nose and toes each reach about 0.13 forward, and straight knees within 0.03 either way."""
NORMAL_MEDIAN_DEVIATION = 0.6745


def find_keypoints(markers: Markers) -> dict[str, str]:
    """The keypoint that each label stands for, or nothing if the points are markers on the skin.

    A skeleton has both legs or both arms under their joints' names, and none of a marker set's other landmarks. Some
    marker sets are named just so. A skeleton is told from those by a face or toes, or by how near its hips are.
    """
    labels = [label for label in markers.labels if not label.lower().endswith(PREDICTED)]
    keypoints = keypoints_of_labels(labels)
    names = set(keypoints.values())
    has_limbs = any(all(f"{side}_{joint}" in names for side in SIDES for joint in limb[:2]) for limb in LIMBS)
    if not has_limbs or len(sites_of_labels(labels).keys() - keypoints.keys()) > MOST_LANDMARKS:
        return {}
    if names.intersection(NEVER_MARKED):
        return keypoints
    tracks = _tracks(markers, keypoints)
    width = summarise_finite(np.median, _lengths(tracks, "left_hip", "right_hip"))
    thigh = summarise_finite(np.median, _lengths(tracks, "left_hip", "left_knee"))
    return keypoints if width and thigh and width < WIDEST_HIPS * thigh else {}


def keypoint_layout(takes: Sequence[Markers], layout: Layout) -> Layout:
    """An entry with a site and a noise for each 3D keypoint of one person's takes.

    The noise is the hypotenuse of the measured jitter and of how far such a keypoint wanders on the body.

    Args:
        takes: In metres.
        layout: The user's. A label that it puts on a joint is a keypoint too, and one that it puts elsewhere is not.
    """
    entries: dict[str, LayoutEntry] = {}
    jitters = []
    for markers in takes:
        keypoints = find_keypoints(markers)
        entries |= {label: LayoutEntry(site=KEYPOINT_SITES[name].site) for label, name in keypoints.items()}
        for label in markers.labels:
            given = layout.of(label)
            if given and given.site in JOINT and given.site not in REGIONS:
                entries[label] = given
            elif given:
                entries.pop(label, None)
        jitters += _jitters(_tracks(markers, keypoints))
    jitter_mm = 1000 * np.median(jitters) if jitters else 0.0

    def with_noise(entry: LayoutEntry) -> LayoutEntry:
        noise_mm = np.hypot(jitter_mm, WANDER * SPREAD_MM_AT_SITE[entry.site])
        return entry.changed(wand=False, noise_mm=entry.noise_mm or round(float(noise_mm), 1))

    return Layout(markers={label: with_noise(entry) for label, entry in entries.items()})


def are_mirrored(markers: Markers) -> bool:
    """Whether keypoints' toes, nose and knees point backward, as their left and their up define that."""
    tracks = _tracks(markers, find_keypoints(markers))
    if not tracks:
        return False
    missing = np.full((len(markers.positions), 3), np.nan)

    def middle(part: str) -> Float[np.ndarray, "T 3"]:
        return (tracks.get(f"left_{part}", missing) + tracks.get(f"right_{part}", missing)) / 2

    def forward(across: str, up: np.ndarray, ahead: np.ndarray) -> float:
        """The median metres by which `ahead` points forward."""
        facing = np.cross(tracks.get(f"left_{across}", missing) - middle(across), up)
        reach = (facing * ahead).sum(1) / np.maximum(np.linalg.norm(facing, axis=1), 1e-9)
        return summarise_finite(np.median, reach) or 0.0

    toes = np.fmax(middle("big_toe"), middle("foot_index"))
    reaches = [
        forward("shoulder", middle("shoulder") - middle("hip"), tracks.get("nose", missing) - middle("shoulder")),
        forward("hip", middle("knee") - middle("ankle"), toes - middle("ankle")),
        forward("hip", middle("hip") - middle("ankle"), middle("knee") - middle("ankle")),
    ]
    return sum(reaches) < -BACKWARD


def _tracks(markers: Markers, keypoints: dict[str, str]) -> dict[str, Float[np.ndarray, "T 3"]]:
    return {name: markers.positions[:, markers.labels.index(label)] for label, name in keypoints.items()}


def _lengths(tracks: dict[str, np.ndarray], first: str, second: str) -> Float[np.ndarray, " N"]:
    """The distance between two keypoints, in the frames that have both."""
    if first not in tracks or second not in tracks:
        return np.zeros(0)
    lengths = np.linalg.norm(tracks[first] - tracks[second], axis=1)
    return lengths[np.isfinite(lengths)]


def _jitters(tracks: dict[str, np.ndarray]) -> list[float]:
    """A keypoint's noise along each axis, by each long bone: its length should not vary, and has that of two."""
    bones = [(f"{side}_{a}", f"{side}_{b}") for side in SIDES for limb in LIMBS for a, b in pairwise(limb)]
    return [
        float(np.median(np.abs(lengths - np.median(lengths))) / NORMAL_MEDIAN_DEVIATION / np.sqrt(2))
        for lengths in (_lengths(tracks, *bone) for bone in bones)
        if len(lengths)
    ]

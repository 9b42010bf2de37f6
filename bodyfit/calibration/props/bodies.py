"""Whether a rigid group of markers is on a prop or on a body, judged by the markers whose sites are known.

A cluster that is strapped to a limb is as rigid as a dumbbell, and a dumbbell follows the hand as closely as a cluster
does. What tells them apart is where they are: a prop reaches to places where no part of the body is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.model import Body
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import JOINT, LIMB_NAMES, LIMB_OF_JOINT, SIDES, SUBTREE
from bodyfit.calibration.props.rigidity import Ties, Tracks, known_quantile
from bodyfit.calibration.spacing import distances
from bodyfit.capture.take import Markers
from bodyfit.geometry.arrays import dot, known_median, unit

WIDEST_HAND = 0.16
"""Metres across the forearm that the markers of a hand or a forearm may span."""
SHORTEST_ROD = 0.22
"""Metres between two markers that are a prop by themselves. Nearer ones may be on wands across a hand."""
LONGEST_BONE = 0.65
LONGEST_HANDLE = 0.7
NEIGHBOUR = 0.3
FAR = 0.4
"""Metres: between two markers on one bone; from a hand to the nearest marker of what it holds; to a marker that is on
the same part of the body; and to the nearest marker, from one that can't be on a body that has markers all over."""
GRIP = 0.015
STRAPPED = 0.025
"""Metres by which a distance changes: from a hand to what it holds, at the median; and on one part of the body."""
MOVING = 0.05
"""Metres that something must travel to count as moving."""


@dataclass(frozen=True)
class Wearer:
    """One person's markers. Those whose sites are known tell where the parts of the body are."""

    tracks: Tracks
    sites: np.ndarray
    """Each one's name, or a blank."""
    joints: np.ndarray
    """Each one's joint, or −1."""

    @staticmethod
    def of(body: Body, markers: Markers, sites: Mapping[str, str]) -> "Wearer":
        joints = dict(zip(sites, site_joints(body, list(sites.values())).tolist(), strict=True))
        names = np.array([sites.get(label, "") for label in markers.labels], str)
        return Wearer(markers.positions, names, np.array([joints.get(label, -1) for label in markers.labels], int))

    def at(self, frames: np.ndarray) -> "Wearer":
        return replace(self, tracks=self.tracks[frames])

    def select(self, columns: Bool[np.ndarray, " K"]) -> "Wearer":
        return Wearer(self.tracks[:, columns], self.sites[columns], self.joints[columns])

    def without_arms(self) -> "Wearer":
        return self.select(~(self.below("left_shoulder") | self.below("right_shoulder")))

    def below(self, joint: str) -> Bool[np.ndarray, " K"]:
        """Which markers are known to be on this joint's bone, or beyond it."""
        return (self.joints >= 0) & SUBTREE[JOINT[joint], self.joints]

    def on(self, limb: str) -> Bool[np.ndarray, " K"]:
        return (self.joints >= 0) & (LIMB_OF_JOINT[self.joints] == LIMB_NAMES.index(limb))

    def named(self, side: str, part: str) -> Bool[np.ndarray, " K"]:
        return np.strings.startswith(self.sites, side) & np.strings.endswith(self.sites, part)

    def at_hand(self, side: str) -> Bool[np.ndarray, " K"]:
        """Which are on a hand or at its wrist."""
        return self.below(f"{side}_wrist") | self.named(side, "wrist")

    def across_forearm(self, side: str, points: Tracks) -> Tracks:
        """Points from the forearm's line, at right angles to it. NaN without known markers at both of its ends."""
        on_wrist = self.named(side, "wrist")
        wrist = known_median(self.tracks[:, on_wrist if on_wrist.any() else self.at_hand(side)], 1)[:, None]
        forearm = unit(wrist - known_median(self.tracks[:, self.named(side, "elbow")], 1)[:, None])
        return points - wrist - dot(points - wrist, forearm)[..., None] * forearm

    @property
    def beside_hands(self) -> Bool[np.ndarray, " K"]:
        """Which are placed on a hand, but are usually further to its side than a hand reaches."""
        beside = np.zeros(len(self.sites), bool)
        for side in SIDES:
            sideways = known_median(np.linalg.norm(self.across_forearm(side, self.tracks), axis=-1), axis=0)
            beside |= self.below(f"{side}_wrist") & (sideways > WIDEST_HAND / 2)
        return beside

    @property
    def at_shoulders(self) -> Bool[np.ndarray, " K"]:
        return np.isin(self.joints, [JOINT[name] for name in ("spine3", "neck", "left_collar", "right_collar")])

    @property
    def is_covered(self) -> bool:
        """Whether the pelvis, the shoulders, the wrists and the feet all have known markers."""
        ends = [part for side in SIDES for part in (self.at_hand(side), self.below(f"{side}_ankle"))]
        return all(part.any() for part in (self.joints == JOINT["pelvis"], self.at_shoulders, *ends))


def is_surely_a_prop(group: Tracks, wearer: Wearer) -> bool:
    """Whether some rigid markers can't be part of a person, so that calibration should do without them.

    Args:
        group: In metres, in some frames.
        wearer: The person's other markers, in the same frames.
    """
    if is_held(group, wearer):
        return True
    lengths = np.nan_to_num(Ties.between(group, group).lengths)
    ends = group[:, list(np.unravel_index(lengths.argmax(), lengths.shape))]
    nearest = np.fmin.reduce(np.linalg.norm(ends[:, :, None] - wearer.tracks[:, None], axis=-1), -1, initial=np.nan)
    are_far = known_quantile(nearest, 0.75) > FAR
    if wearer.is_covered and are_far.any():
        return True
    # One end of a straight limb is at the trunk.
    return bool(lengths.max() > LONGEST_BONE and are_far.all() and is_moving(group))


def is_held(group: Tracks, wearer: Wearer) -> bool:
    """Whether they follow a hand more closely than the trunk, the head or a leg, and are wider than a hand."""
    ties = Ties.between(group, wearer.tracks)
    slack = ties.slack(0.5).max(0)
    are_off_the_arms = wearer.on("trunk") | wearer.on("head") | wearer.on("left_leg") | wearer.on("right_leg")
    # A pelvis or a head that has no known marker may be what the hands rest on.
    is_at_shoulders = (ties.lengths[:, wearer.at_shoulders] < FAR).all(0).any()
    if not wearer.on("trunk").any() or (is_at_shoulders and not wearer.on("head").any()):
        return False
    for side in SIDES:
        hand = wearer.at_hand(side)
        if not (ties.lengths[:, hand] < LONGEST_HANDLE).any():
            continue
        grip = slack[hand].min()
        across = wearer.across_forearm(side, group)
        beside_count = (known_median(np.linalg.norm(across, axis=-1), axis=0) > WIDEST_HAND / 2).sum()
        is_wide = (known_quantile(distances(across), 0.25) > (WIDEST_HAND if beside_count > 2 else SHORTEST_ROD)).any()
        if is_wide and grip < GRIP and 2 * grip < slack[are_off_the_arms].min() - 0.002:
            return True
    return False


def is_at_a_hand(group: Tracks, wearer: Wearer) -> bool:
    """Whether the marker that is usually nearest to their middle is on a hand or a wrist."""
    lengths = np.nan_to_num(Ties.between(known_median(group, axis=1)[:, None], wearer.tracks).lengths[0], nan=np.inf)
    at_hands = wearer.at_hand("left") | wearer.at_hand("right")
    return bool(lengths[at_hands].min(initial=np.inf) < lengths[~at_hands].min(initial=np.inf))


def is_worn(group: Tracks, wearer: Wearer) -> bool:
    """Whether most of them stay near one of the person's markers, at a steady distance."""
    ties = Ties.between(group, wearer.tracks)
    return bool(((ties.lengths < NEIGHBOUR) & (ties.slack(0.8) < STRAPPED)).any(1).mean() > 0.5)


def is_moving(group: Tracks) -> bool:
    """Whether any of them leaves its usual place for a tenth of the time."""
    away: Float[np.ndarray, "T M"] = np.linalg.norm(group - known_median(group, axis=0), axis=-1)
    return bool((known_quantile(away, 0.9) > MOVING).any())

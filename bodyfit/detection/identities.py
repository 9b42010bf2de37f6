"""Who is who where there are no markers: broken trails are joined by motion and body size, and bystanders left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.skeleton import SIDES
from bodyfit.detection.following import Trail, trails_of
from bodyfit.detection.people import NOBODY, SEEN_ALIKE
from bodyfit.geometry.arrays import known_median, summarise_finite
from bodyfit.geometry.projection import Cameras

BONES = (("hip", "knee"), ("knee", "ankle"), ("hip", "shoulder"), ("shoulder", "elbow"), ("elbow", "wrist"))
"""The first three make up a person's height."""
BONE_SPREAD = 0.008
BONE_NOISE = 0.05
"""Metres by which one person's bone differs from trail to trail, and from frame to frame."""
STRANGER = 9.0
FARTHEST = 4.0
"""In squared standard deviations: what it costs to take a trail for someone new, and the most that distance costs."""
SHORTEST_STAY = 1.0
"""Seconds for which someone must be seen to be a subject."""
OVERLAP = 0.5
"""Seconds that two trails of one person may share."""
TOGETHER = 1.0
"""Trails that begin within so many seconds are matched together."""
FORGOTTEN = 10.0
"""Seconds of absence after which a passer-by is no longer matched."""
MOST_BONES = 1200
"""Samples of bone length that are kept for a person."""
ONE_PLACE = 0.25
"""Metres within which two trails may be the same person."""


@dataclass(frozen=True, eq=False)
class Identity:
    """One person's trail or trails, over N frames."""

    frames: Int[np.ndarray, " N"]
    chosen: Int[np.ndarray, "N C"]
    middles: Float[np.ndarray, "N 3"]
    """The median of their joints, in metres."""
    bones: Float[np.ndarray, "some B"]
    """Samples of the lengths of `BONES`, from both sides."""
    velocity: Float[np.ndarray, " 3"]
    """At the end, in metres a frame."""

    @staticmethod
    def of(trail: Trail, names: tuple[str, ...]) -> "Identity":
        joints = np.array(trail.joints)
        nowhere = np.full((len(joints), 3), np.nan)
        named = dict(zip(names, joints.swapaxes(0, 1), strict=True))
        ends = [[[named.get(f"{side}_{end}", nowhere) for end in bone] for bone in BONES] for side in SIDES]
        bones = np.linalg.norm(np.diff(ends, axis=2)[:, :, 0], axis=-1).mT.reshape(-1, len(BONES))
        frames = np.array(trail.frames)
        middles = known_median(joints, axis=1)
        placed = np.isfinite(middles[:, 0])
        middles = np.column_stack([np.interp(frames, frames[placed], axis) for axis in middles[placed].T])
        return Identity(frames, np.array(trail.chosen), middles, bones, trail.velocity)

    def plus(self, other: "Identity") -> "Identity":
        """Both as one person. In a frame that both have, the one that more cameras see counts."""
        frames = np.concatenate([self.frames, other.frames])
        chosen = np.concatenate([self.chosen, other.chosen])
        middles = np.concatenate([self.middles, other.middles])
        bones = np.concatenate([self.bones, other.bones])
        order = np.lexsort(((chosen == NOBODY).sum(1), frames))
        order = order[np.diff(frames[order], prepend=-1) > 0]
        velocity = max(self, other, key=lambda identity: identity.frames[-1]).velocity
        return Identity(frames[order], chosen[order], middles[order], bones[:: 1 + len(bones) // MOST_BONES], velocity)

    @cached_property
    def size(self) -> Float[np.ndarray, " B"]:
        """The median length of each of `BONES`, in metres."""
        return known_median(self.bones, axis=0)

    @cached_property
    def views(self) -> float:
        """How many cameras see them when they are not hidden."""
        return float(np.percentile((self.chosen != NOBODY).sum(1), 85))

    def unlikeness(self, other: "Identity") -> float:
        """The mean squared difference of their bones' lengths, in variances."""
        variance = BONE_SPREAD**2 + BONE_NOISE**2 / min(len(self.frames), len(other.frames))
        return (summarise_finite(np.mean, (self.size - other.size) ** 2) or 0) / variance

    def frames_apart(self, other: "Identity") -> int:
        """The number of frames in which the two are clearly in different places."""
        _, mine, theirs = np.intersect1d(self.frames, other.frames, assume_unique=True, return_indices=True)
        placed = np.minimum((self.chosen[mine] != NOBODY).sum(1), (other.chosen[theirs] != NOBODY).sum(1)) > 1
        return int((placed & (np.linalg.norm(self.middles[mine] - other.middles[theirs], axis=1) > ONE_PLACE)).sum())


def subjects_of(
    cameras: Cameras, people: Float[np.ndarray, "T P C n 3"], names: tuple[str, ...], fps: float, count: int | None
) -> Int[np.ndarray, "S T C"]:
    """Find the subjects among everyone who was detected, and follow each through a take.

    Args:
        cameras: C cameras.
        people: The detections, on one clock.
        names: Of their keypoints.
        fps: Of the detections.
        count: How many subjects there are. By default, all who stay and are seen about as well as the best.

    Returns:
        Each subject's slot in each frame and camera, or `NOBODY`. The tallest subject comes first.
    """
    trails = [Identity.of(trail, names) for trail in trails_of(cameras, people, mirror_order(names), fps)]
    stay = min(SHORTEST_STAY * fps, len(people) / 2)
    enough_views = SEEN_ALIKE * max((trail.views for trail in trails if len(trail.frames) >= stay), default=2)
    everyone = _link_trails(trails, fps, enough_views)
    well_seen = _merge_by_size([person for person in everyone if person.views >= enough_views], fps)
    others = [person for person in everyone if person.views < enough_views]
    everyone = sorted(well_seen + others, key=lambda person: -(person.chosen != NOBODY).sum())
    staying = [person for person in well_seen if len(person.frames) >= stay]
    subjects = (staying or everyone[:1]) if count is None else everyone[:count]
    chosen = np.full((len(subjects), len(people), people.shape[2]), NOBODY)
    for slots, person in zip(chosen, sorted(subjects, key=lambda person: -np.nansum(person.size[:3])), strict=True):
        slots[person.frames] = person.chosen
    return chosen


def _merge_by_size(pieces: list[Identity], fps: float) -> list[Identity]:
    """Two of about one size who are never seen in different places at once are one person, who was lost for a while."""
    people: list[Identity] = []
    for piece in sorted(pieces, key=lambda person: -len(person.frames)):
        allowed = min(OVERLAP * fps, len(piece.frames) / 4)
        costs = [person.unlikeness(piece) if person.frames_apart(piece) <= allowed else np.inf for person in people]
        if min(costs, default=np.inf) < STRANGER:
            people[np.argmin(costs)] = people[np.argmin(costs)].plus(piece)
        else:
            people.append(piece)
    return people


def _link_trails(trails: list[Identity], fps: float, enough_views: float) -> list[Identity]:
    """Join each trail to an earlier person's, by the Hungarian method, or else take it for someone new."""
    known = list[Identity]()
    gone = list[Identity]()
    while trails:
        # People who come back at about one time must not be taken for each other, so they are matched together.
        until = min(trails[0].frames[0] + TOGETHER * fps, trails[0].frames[-1])
        count = 1
        while count < len(trails) and trails[count].frames[0] <= until:
            until = min(until, trails[count].frames[-1])
            count = count + 1
        batch = trails[:count]
        trails = trails[count:]
        costs = np.array([[_link_cost(person, trail, fps, enough_views) for person in known] for trail in batch])
        rows, columns = linear_sum_assignment(np.hstack([costs, np.full((count, count), STRANGER)]))
        for row, column in zip(rows, columns, strict=True):
            if column < costs.shape[1]:
                known[column] = known[column].plus(batch[row])
            else:
                known.append(batch[row])
        has_left = [person.views < enough_views and person.frames[-1] < until - FORGOTTEN * fps for person in known]
        gone += [person for person, is_gone in zip(known, has_left, strict=True) if is_gone]
        known = [person for person, is_gone in zip(known, has_left, strict=True) if not is_gone]
    return known + gone


def _link_cost(person: Identity, trail: Identity, fps: float, enough_views: float) -> float:
    """How unlikely it is that a trail continues a person's, by place and by size, in squared standard deviations."""
    seconds_away = (trail.frames[0] - person.frames[-1]) / fps
    if seconds_away < -OVERLAP or trail.frames[-1] <= person.frames[-1]:
        return np.inf
    predicted = person.middles[-1] + person.velocity * fps * np.clip(seconds_away, 0, 0.5)
    distance = ((trail.middles[0] - predicted) ** 2).sum() / (0.2 + 0.5 * abs(seconds_away)) ** 2
    are_subjects = [identity.views >= enough_views for identity in (person, trail)]
    if all(are_subjects) and seconds_away >= OVERLAP:
        distance = min(distance, FARTHEST)
    elif any(are_subjects) and seconds_away >= TOGETHER:
        return np.inf  # A bystander is not taken for a subject who is away merely for being of their size.
    return distance + person.unlikeness(trail)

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
from bodyfit.geometry.arrays import known_median, of_known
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
OVERLAP = 0.5
TOGETHER = 1.0
FORGOTTEN = 10.0
"""Seconds: that a subject stays; that two of their trails share; between trails matched together; and a passer-by's
absence."""
MOST_BONES = 1200
ONE_PLACE = 0.25


@dataclass(frozen=True, eq=False)
class Identity:
    frames: Int[np.ndarray, " N"]
    chosen: Int[np.ndarray, "N C"]
    middles: Float[np.ndarray, "N 3"]
    bones: Float[np.ndarray, "some B"]
    velocity: Float[np.ndarray, " 3"]
    """At the end, in metres a frame."""

    @staticmethod
    def of(trail: Trail, names: tuple[str, ...]) -> "Identity":
        joints, nowhere = np.array(trail.joints), np.full((len(trail.joints), 3), np.nan)
        named = dict(zip(names, joints.swapaxes(0, 1), strict=True))
        ends = [[[named.get(f"{side}_{end}", nowhere) for end in bone] for bone in BONES] for side in SIDES]
        bones = np.linalg.norm(np.diff(ends, axis=2)[:, :, 0], axis=-1).mT.reshape(-1, len(BONES))
        frames = np.array(trail.frames)
        middles = known_median(joints, axis=1)
        placed = np.isfinite(middles[:, 0])
        middles = np.column_stack([np.interp(frames, frames[placed], axis) for axis in middles[placed].T])
        return Identity(frames, np.array(trail.chosen), middles, bones, trail.velocity)

    def plus(self, other: "Identity") -> "Identity":
        """In a frame that both have, the one that more cameras see counts."""
        frames, chosen, middles, bones = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("frames", "chosen", "middles", "bones")
        )
        order = np.lexsort(((chosen == NOBODY).sum(1), frames))
        order = order[np.diff(frames[order], prepend=-1) > 0]
        velocity = max(self, other, key=lambda one: one.frames[-1]).velocity
        return Identity(frames[order], chosen[order], middles[order], bones[:: 1 + len(bones) // MOST_BONES], velocity)

    @cached_property
    def size(self) -> Float[np.ndarray, " B"]:
        return known_median(self.bones, axis=0)

    @cached_property
    def views(self) -> float:
        """How many cameras see them when they are not hidden."""
        return float(np.percentile((self.chosen != NOBODY).sum(1), 85))

    def unlikeness(self, other: "Identity") -> float:
        """Of their sizes, in squared standard deviations."""
        variance = BONE_SPREAD**2 + BONE_NOISE**2 / min(len(self.frames), len(other.frames))
        return (of_known(np.mean, (self.size - other.size) ** 2) or 0) / variance

    def frames_apart(self, other: "Identity") -> int:
        """In which the two are clearly in different places."""
        _, mine, theirs = np.intersect1d(self.frames, other.frames, assume_unique=True, return_indices=True)
        placed = np.minimum((self.chosen[mine] != NOBODY).sum(1), (other.chosen[theirs] != NOBODY).sum(1)) > 1
        return int((placed & (np.linalg.norm(self.middles[mine] - other.middles[theirs], axis=1) > ONE_PLACE)).sum())


def subjects_of(
    cameras: Cameras, people: Float[np.ndarray, "T P C n 3"], names: tuple[str, ...], fps: float, count: int | None
) -> Int[np.ndarray, "S T C"]:
    """Each one's detections, the tallest first. Without a `count`, of all who are seen about as well as the best."""
    trails = [Identity.of(trail, names) for trail in trails_of(cameras, people, mirror_order(names), fps)]
    stay = min(SHORTEST_STAY * fps, len(people) / 2)
    enough_views = SEEN_ALIKE * max((trail.views for trail in trails if len(trail.frames) >= stay), default=2)
    everyone = _joined(trails, fps, enough_views)
    well_seen = _merged([one for one in everyone if one.views >= enough_views], fps)
    others = [one for one in everyone if one.views < enough_views]
    everyone = sorted(well_seen + others, key=lambda one: -(one.chosen != NOBODY).sum())
    staying = [one for one in well_seen if len(one.frames) >= stay]
    subjects = (staying or everyone[:1]) if count is None else everyone[:count]
    chosen = np.full((len(subjects), len(people), people.shape[2]), NOBODY)
    for own, one in zip(chosen, sorted(subjects, key=lambda one: -np.nansum(one.size[:3])), strict=True):
        own[one.frames] = one.chosen
    return chosen


def _merged(pieces: list[Identity], fps: float) -> list[Identity]:
    """Two of about one size who are never seen in different places at once are one person, who was lost for a while."""
    whole: list[Identity] = []
    for piece in sorted(pieces, key=lambda one: -len(one.frames)):
        allowed = min(OVERLAP * fps, len(piece.frames) / 4)
        costs = [one.unlikeness(piece) if one.frames_apart(piece) <= allowed else np.inf for one in whole]
        if min(costs, default=np.inf) < STRANGER:
            whole[np.argmin(costs)] = whole[np.argmin(costs)].plus(piece)
        else:
            whole.append(piece)
    return whole


def _joined(trails: list[Identity], fps: float, enough_views: float) -> list[Identity]:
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
        costs = np.array([[_cost(one, trail, fps, enough_views) for one in known] for trail in batch])
        rows, columns = linear_sum_assignment(np.hstack([costs, np.full((count, count), STRANGER)]))
        for row, column in zip(rows, columns, strict=True):
            if column < costs.shape[1]:
                known[column] = known[column].plus(batch[row])
            else:
                known.append(batch[row])
        passed = [one.views < enough_views and one.frames[-1] < until - FORGOTTEN * fps for one in known]
        gone += [one for one, left in zip(known, passed, strict=True) if left]
        known = [one for one, left in zip(known, passed, strict=True) if not left]
    return known + gone


def _cost(one: Identity, trail: Identity, fps: float, enough_views: float) -> float:
    away = (trail.frames[0] - one.frames[-1]) / fps
    if away < -OVERLAP or trail.frames[-1] <= one.frames[-1]:
        return np.inf
    heading = one.middles[-1] + one.velocity * fps * np.clip(away, 0, 0.5)
    distance = ((trail.middles[0] - heading) ** 2).sum() / (0.2 + 0.5 * abs(away)) ** 2
    # A bystander is not taken for a subject who is away merely for being of their size.
    if away < OVERLAP or min(one.views, trail.views) < enough_views:
        distance = distance if away < TOGETHER or max(one.views, trail.views) < enough_views else np.inf
    else:
        distance = min(distance, FARTHEST)
    return distance + one.unlikeness(trail)

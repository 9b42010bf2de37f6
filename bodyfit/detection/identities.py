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
BONE_SPREAD, BONE_NOISE = 0.008, 0.03
"""Metres by which one person's bone differs from trail to trail, and from frame to frame."""
STRANGER, FARTHEST = 9.0, 4.0
"""In squared standard deviations: what it costs to take a trail for someone new, and the most that distance costs."""
SHORTEST_STAY, OVERLAP, TOGETHER, FORGOTTEN = 1.0, 0.5, 1.0, 10.0
"""Seconds: that a subject stays; that two of their trails share; between trails matched together; and a passer-by's
absence."""
SAMPLED_FRAMES = 600


@dataclass(frozen=True)
class Identity:
    frames: Int[np.ndarray, " N"]
    chosen: Int[np.ndarray, "N C"]
    bones: Float[np.ndarray, "some 2 B"]
    first: Float[np.ndarray, " 3"]
    last: Float[np.ndarray, " 3"]
    velocity: Float[np.ndarray, " 3"]

    @staticmethod
    def of(trail: Trail, names: tuple[str, ...]) -> "Identity":
        joints, nowhere = np.array(trail.joints), np.full((len(trail.joints), 3), np.nan)
        named = dict(zip(names, joints.swapaxes(0, 1), strict=True))
        ends = [[[named.get(f"{side}_{end}", nowhere) for end in bone] for bone in BONES] for side in SIDES]
        bones = np.linalg.norm(np.diff(ends, axis=2)[:, :, 0], axis=-1).transpose(2, 0, 1)
        middles = known_median(joints, axis=1)
        first, last = middles[np.isfinite(middles[:, 0])][[0, -1]]
        return Identity(np.array(trail.frames), np.array(trail.chosen), bones, first, last, trail.velocity)

    def then(self, later: "Identity") -> "Identity":
        bones, own = np.concatenate([self.bones, later.bones]), self.frames < later.frames[0]
        frames, chosen = np.r_[self.frames[own], later.frames], np.vstack([self.chosen[own], later.chosen])
        bones = bones[:: 1 + len(bones) // SAMPLED_FRAMES]
        return Identity(frames, chosen, bones, self.first, later.last, later.velocity)

    @cached_property
    def size(self) -> Float[np.ndarray, " B"]:
        return known_median(self.bones.reshape(-1, len(BONES)), axis=0)

    @cached_property
    def views(self) -> float:
        """How many cameras see them when they are not hidden."""
        return float(np.percentile((self.chosen != NOBODY).sum(1), 75))


def subjects_of(
    cameras: Cameras, people: Float[np.ndarray, "T P C n 3"], names: tuple[str, ...], fps: float, count: int | None
) -> Int[np.ndarray, "S T C"]:
    """Each one's detections, the tallest first. Without a `count`, of all who are seen about as well as the best."""
    trails = [Identity.of(trail, names) for trail in trails_of(cameras, people, mirror_order(names), fps)]
    stay = min(SHORTEST_STAY * fps, len(people) / 2)
    most_views = max((trail.views for trail in trails if len(trail.frames) >= stay), default=2)
    everyone = sorted(_joined(trails, fps, SEEN_ALIKE * most_views), key=lambda one: -(one.chosen != NOBODY).sum())
    well_seen = [one for one in everyone if one.views >= SEEN_ALIKE * most_views and len(one.frames) >= stay]
    subjects = (well_seen or everyone[:1]) if count is None else everyone[:count]
    chosen = np.full((len(subjects), len(people), people.shape[2]), NOBODY)
    for own, one in zip(chosen, sorted(subjects, key=lambda one: -np.nansum(one.size[:3])), strict=True):
        own[one.frames] = one.chosen
    return chosen


def _joined(trails: list[Identity], fps: float, enough_views: float) -> list[Identity]:
    known, gone = list[Identity](), list[Identity]()
    while trails:
        # People who come back at about one time must not be taken for each other, so they are matched together.
        until, count = min(trails[0].frames[0] + TOGETHER * fps, trails[0].frames[-1]), 1
        while count < len(trails) and trails[count].frames[0] <= until:
            until, count = min(until, trails[count].frames[-1]), count + 1
        batch, trails = trails[:count], trails[count:]
        costs = np.array([[_cost(one, trail, fps, enough_views) for one in known] for trail in batch])
        rows, columns = linear_sum_assignment(np.hstack([costs, np.full((count, count), STRANGER)]))
        for row, column in zip(rows, columns, strict=True):
            if column < costs.shape[1]:
                known[column] = known[column].then(batch[row])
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
    heading = one.last + one.velocity * fps * np.clip(away, 0, 0.5)
    distance = ((trail.first - heading) ** 2).sum() / (0.2 + 0.5 * abs(away)) ** 2
    # A bystander is not taken for a subject who is away merely for being of their size.
    if away < OVERLAP or min(one.views, trail.views) < enough_views:
        distance = distance if away < TOGETHER or max(one.views, trail.views) < enough_views else np.inf
    else:
        distance = min(distance, FARTHEST)
    variance = BONE_SPREAD**2 + BONE_NOISE**2 / min(len(one.frames), len(trail.frames))
    return distance + (of_known(np.mean, (one.size - trail.size) ** 2) or 0) / variance

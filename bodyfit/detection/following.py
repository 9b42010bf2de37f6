"""Following people from frame to frame in space, by the keypoints of several cameras."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.detection.people import NOBODY, SAME_PERSON, matched, misses_of
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import meeting_points, ray_distances

SURPRISE = 3.0
"""Metres a second by which a person may differ from their heading."""
LONGEST_COAST = 0.4
SEARCH_INTERVAL = 0.1
"""Seconds: for which someone is expected after two cameras last saw them, and between vain searches for newcomers."""
SMALLEST = 0.1
LARGEST = 1.0
"""Metres from a person's middle to their usual joint."""


@dataclass
class Trail:
    """One person for as long as they are followed without a break."""

    expected: Float[np.ndarray, "n 3"]
    velocity: Float[np.ndarray, " 3"] = field(default_factory=lambda: np.zeros(3))
    """Metres a frame."""
    frames: list[int] = field(default_factory=list)
    chosen: list[Int[np.ndarray, " C"]] = field(default_factory=list)
    joints: list[Float[np.ndarray, "n 3"]] = field(default_factory=list)
    """NaN where two cameras don't see one."""
    placed: int = 0
    """The last frame in which two cameras saw them."""
    claim: float = 1.0
    """Grows with the cameras that have lately agreed on them. Two may do so by chance."""

    def extend(self, frame: int, chosen: np.ndarray, joints: np.ndarray) -> None:
        if np.isfinite(joints).any():
            surprise = np.nan_to_num(known_median(joints - self.expected, axis=0))
            self.velocity = self.velocity + 0.6 * surprise / max(frame - self.placed, 1)
            self.expected = np.where(np.isnan(joints), self.expected + surprise, joints)
            self.placed = frame
        self.claim += 0.1 * (max((chosen != NOBODY).sum() - 1, 1) ** 2 - self.claim)
        if (chosen != NOBODY).any():
            self.frames.append(frame)
            self.chosen.append(chosen)
            self.joints.append(joints)
        self.expected = self.expected + self.velocity


class Scene:
    """The detections of one frame."""

    def __init__(self, cameras: Cameras, people: Float[np.ndarray, "P C n 3"], twins: list[int]) -> None:
        self.cameras = cameras
        self.twins = twins
        self.directions = rays(cameras, people[..., :2])
        self.confidence = people[..., 2]
        self.detected = (self.confidence > 0).sum(-1) >= min(3, people.shape[2])

    def misses(self, joints: Float[np.ndarray, "G n 3"]) -> Float[np.ndarray, "G P C"]:
        def to(points: np.ndarray) -> np.ndarray:
            return ray_distances(self.cameras, self.directions, points[:, None, None])

        return misses_of(to(joints), to(joints[:, self.twins]), self.confidence * self.detected[..., None])

    def joints(self, chosen: Int[np.ndarray, "G C"]) -> Float[np.ndarray, "G n 3"]:
        cameras = np.arange(chosen.shape[1])
        weights = self.confidence[chosen, cameras] * (chosen != NOBODY)[..., None]
        return meeting_points(self.cameras, self.directions[chosen, cameras], weights)

    def people(self, free: Bool[np.ndarray, "P C"]) -> Int[np.ndarray, "G C"]:
        """Groups of these detections whose rays meet, those that most cameras agree on first."""
        free, views = free & self.detected, np.arange(free.shape[1])
        pairs = [
            (a, b) for a, b in combinations(np.argwhere(free).tolist(), 2) if _are_partners(a[1], b[1], len(views))
        ]
        guesses = np.full((len(pairs), len(views)), NOBODY)
        found = []
        for guess, ((i, a), (j, b)) in zip(guesses, pairs, strict=True):
            guess[a] = i
            guess[b] = j
        joints = self.joints(guesses)
        spans = known_median(np.linalg.norm(joints - known_median(joints, axis=1)[:, None], axis=-1), axis=1)
        # Two cameras alone agree easily, so a near miss must count for much less than a hit.
        support = (1 - self.misses(joints[(spans > SMALLEST) & (spans < LARGEST)]) / SAME_PERSON).clip(0) ** 2
        while len(support):
            by_view = (support * free).max(1)
            scores = by_view.sum(1) * ((by_view > 0.25).sum(1) > 1)
            if scores.max() == 0:
                break
            best = scores.argmax()
            found.append(np.where(by_view[best] > 0, (support[best] * free).argmax(0), NOBODY))
            free = free & (np.arange(len(free))[:, None] != found[-1])
        return np.reshape(found, (-1, len(views))).astype(int)


def trails_of(cameras: Cameras, people: Float[np.ndarray, "T P C n 3"], twins: list[int], fps: float) -> list[Trail]:
    """In the order in which they begin."""
    trails: list[Trail] = []
    live = list[Trail]()
    next_search = 0.0
    slots = np.arange(people.shape[1])[:, None]
    for frame, detections in enumerate(people):
        scene = Scene(cameras, detections, twins)
        live = [t for t in live if frame - t.placed <= LONGEST_COAST * fps + 1]
        expected = np.reshape([trail.expected for trail in live], (-1, *detections.shape[2:]))
        reach = SAME_PERSON + SURPRISE / fps * np.sqrt([frame - trail.placed for trail in live])
        claims = np.reshape([trail.claim for trail in live], (-1, 1, 1))
        joints = scene.joints(matched(scene.misses(expected), reach[:, None, None], claims))
        chosen = matched(scene.misses(np.where(np.isnan(joints), expected, joints)), SAME_PERSON, claims)
        held = chosen[:, None] == slots
        if frame >= next_search and (scene.detected & ~held.any(0)).any(0).sum() > 1:
            # What only two cameras hold may be two people whose rays happened to meet.
            new = scene.people(~held[held.sum((1, 2)) > 2].any(0))
            new = new[((new[:, None] == slots) & ~held.any(0)).sum((1, 2)) > 1]
            chosen[(held & (new[:, None] == slots).any(0)).any(1)] = NOBODY
            born = [Trail(joints, placed=frame) for joints in scene.joints(new)]
            trails = trails + born
            live = live + born
            chosen = np.vstack([chosen, new])
            next_search = frame + SEARCH_INTERVAL * fps * (not born)
        for trail, own, joints in zip(live, chosen, scene.joints(chosen), strict=True):
            trail.extend(frame, own, joints)
    return [trail for trail in trails if trail.frames]


def _are_partners(a: int, b: int, count: int) -> bool:
    """In a large rig each camera is tried with a few others only, so that the work grows slowly with the cameras."""
    return 0 < min((a - b) % count, (b - a) % count) <= 3

"""Following people from frame to frame in space, by the keypoints of several cameras."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.detection.people import NOBODY, SAME_PERSON, assign_detections, misses_of
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import intersect_rays, ray_distances

SURPRISE = 3.0
"""Metres a second by which a person may stray from their predicted path."""
LONGEST_COAST = 0.4
SEARCH_INTERVAL = 0.1
"""Seconds: for which someone is expected after two cameras last saw them, and between vain searches for newcomers."""
SMALLEST = 0.1
LARGEST = 1.0
"""Metres from a person's middle to their usual joint."""


@dataclass
class Trail:
    """One person for as long as they are followed without a break: a tracklet, with a constant-velocity prediction."""

    expected: Float[np.ndarray, "n 3"]
    """Their joints as predicted for the next frame, in metres."""
    velocity: Float[np.ndarray, " 3"] = field(default_factory=lambda: np.zeros(3))
    """Metres a frame."""
    frames: list[int] = field(default_factory=list)
    chosen: list[Int[np.ndarray, " C"]] = field(default_factory=list)
    """Their slot in each camera, for each of `frames`."""
    joints: list[Float[np.ndarray, "n 3"]] = field(default_factory=list)
    """NaN where two cameras don't see one."""
    placed: int = 0
    """The last frame in which two cameras saw them."""
    claim: float = 1.0
    """Grows with the cameras that have lately agreed on them. Two may do so by chance."""

    def extend(self, frame: int, chosen: np.ndarray, joints: np.ndarray) -> None:
        """Take in one frame's slots and triangulated joints, and predict the next frame: an alpha-beta filter."""
        if np.isfinite(joints).any():
            innovation = np.nan_to_num(known_median(joints - self.expected, axis=0))
            self.velocity = self.velocity + 0.6 * innovation / max(frame - self.placed, 1)
            self.expected = np.where(np.isnan(joints), self.expected + innovation, joints)
            self.placed = frame
        self.claim += 0.1 * (max((chosen != NOBODY).sum() - 1, 1) ** 2 - self.claim)
        if (chosen != NOBODY).any():
            self.frames.append(frame)
            self.chosen.append(chosen)
            self.joints.append(joints)
        self.expected = self.expected + self.velocity


class Scene:
    """The detections of one frame, as rays. `twins` is each keypoint's index on the other side of the body."""

    def __init__(self, cameras: Cameras, people: Float[np.ndarray, "P C n 3"], twins: list[int]) -> None:
        self.cameras = cameras
        self.twins = twins
        self.directions = rays(cameras, people[..., :2])
        self.confidence = people[..., 2]
        self.detected = (self.confidence > 0).sum(-1) >= min(3, people.shape[2])

    def misses(self, joints: Float[np.ndarray, "G n 3"]) -> Float[np.ndarray, "G P C"]:
        """Metres by which each detection misses each of G people's joints."""
        straight = ray_distances(self.cameras, self.directions, joints[:, None, None])
        crossed = ray_distances(self.cameras, self.directions, joints[:, self.twins][:, None, None])
        return misses_of(straight, crossed, self.confidence * self.detected[..., None])

    def joints(self, chosen: Int[np.ndarray, "G C"]) -> Float[np.ndarray, "G n 3"]:
        """Triangulate each of G groups of detections. NaN where two cameras don't see a joint."""
        cameras = np.arange(chosen.shape[1])
        weights = self.confidence[chosen, cameras] * (chosen != NOBODY)[..., None]
        return intersect_rays(self.cameras, self.directions[chosen, cameras], weights)

    def people(self, free: Bool[np.ndarray, "P C"]) -> Int[np.ndarray, "G C"]:
        """Group the `free` detections into people, those that most cameras agree on first.

        Each pair of detections in two cameras is triangulated as a hypothesis. The one with most support from all the
        cameras takes its detections, and so on with the rest.
        """
        free = free & self.detected
        camera_count = free.shape[1]
        joints = self.joints(_pair_hypotheses(free))
        spans = known_median(np.linalg.norm(joints - known_median(joints, axis=1)[:, None], axis=-1), axis=1)
        # Two cameras alone agree easily, so a near miss must count for much less than a hit.
        support = (1 - self.misses(joints[(spans > SMALLEST) & (spans < LARGEST)]) / SAME_PERSON).clip(0) ** 2
        groups = []
        while len(support):
            by_view = (support * free).max(1)
            scores = by_view.sum(1) * ((by_view > 0.25).sum(1) > 1)
            if scores.max() == 0:
                break
            best = scores.argmax()
            groups.append(np.where(by_view[best] > 0, (support[best] * free).argmax(0), NOBODY))
            free = free & (np.arange(len(free))[:, None] != groups[-1])
        return np.reshape(groups, (-1, camera_count)).astype(int)


def trails_of(cameras: Cameras, people: Float[np.ndarray, "T P C n 3"], twins: list[int], fps: float) -> list[Trail]:
    """Track everyone through a take.

    In each frame the live trails are matched to the detections twice: by their prediction, and then by the joints that
    this gives. Detections that are left over may start new trails.

    Args:
        cameras: C cameras.
        people: The detections, on one clock.
        twins: Each keypoint's index on the other side of the body.
        fps: Of the detections.

    Returns:
        The trails, in the order in which they begin.
    """
    trails: list[Trail] = []
    live: list[Trail] = []
    next_search = 0.0
    slots = np.arange(people.shape[1])[:, None]
    for frame, detections in enumerate(people):
        scene = Scene(cameras, detections, twins)
        live = [trail for trail in live if frame - trail.placed <= LONGEST_COAST * fps + 1]
        expected = np.reshape([trail.expected for trail in live], (-1, *detections.shape[2:]))
        reach = SAME_PERSON + SURPRISE / fps * np.sqrt([frame - trail.placed for trail in live])
        claims = np.reshape([trail.claim for trail in live], (-1, 1, 1))
        joints = scene.joints(assign_detections(scene.misses(expected), reach[:, None, None], claims))
        chosen = assign_detections(scene.misses(np.where(np.isnan(joints), expected, joints)), SAME_PERSON, claims)
        held = chosen[:, None] == slots
        unclaimed = ~held.any(0)
        if frame >= next_search and (scene.detected & unclaimed).any(0).sum() > 1:
            # What only two cameras hold may be two people whose rays happened to meet.
            firmly_held = held[held.sum((1, 2)) > 2].any(0)
            groups = scene.people(~firmly_held)
            groups = groups[((groups[:, None] == slots) & unclaimed).sum((1, 2)) > 1]
            taken = (groups[:, None] == slots).any(0)
            chosen[(held & taken).any(1)] = NOBODY
            new_trails = [Trail(joints, placed=frame) for joints in scene.joints(groups)]
            trails += new_trails
            live += new_trails
            chosen = np.vstack([chosen, groups])
            next_search = frame if new_trails else frame + SEARCH_INTERVAL * fps
        for trail, trail_slots, joints in zip(live, chosen, scene.joints(chosen), strict=True):
            trail.extend(frame, trail_slots, joints)
    return [trail for trail in trails if trail.frames]


def _pair_hypotheses(free: Bool[np.ndarray, "P C"]) -> Int[np.ndarray, "pairs C"]:
    """A choice of slots for each pair of free detections in partner cameras."""
    camera_count = free.shape[1]
    hypotheses = []
    for (slot, camera), (other_slot, other_camera) in combinations(np.argwhere(free).tolist(), 2):
        if _are_partners(camera, other_camera, camera_count):
            chosen = [NOBODY] * camera_count
            chosen[camera] = slot
            chosen[other_camera] = other_slot
            hypotheses.append(chosen)
    return np.array(hypotheses, int).reshape(-1, camera_count)


def _are_partners(a: int, b: int, count: int) -> bool:
    """In a large rig each camera is tried with a few others only, so that the work grows slowly with the cameras."""
    return 0 < min((a - b) % count, (b - a) % count) <= 3

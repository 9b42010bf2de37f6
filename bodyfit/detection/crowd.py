"""Following everyone in one camera's pictures with MediaPipe. Who is who is settled later, in space."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float

from bodyfit.detection.detector import box_of
from bodyfit.detection.frames import BOX_MARGIN, GREY, MOST_PEOPLE, grey_outside, paint_over
from bodyfit.detection.hands import HandTracker, trunk_length
from bodyfit.detection.networks import Networks
from bodyfit.io.video_files import Picture

SEARCH_INTERVAL = 8
"""Frames between searches for newcomers."""
PATIENCE = 3
"""Frames for which someone who is lost is still sought where they last were."""
ONE_PERSON = 0.2
"""The share of a trunk's length within which two poses are of the same person."""


def follow_crowd(networks: Networks, pictures: Iterable[Picture]) -> Iterator[Float[np.ndarray, "P 75 3"]]:
    """Yield everyone's body and hands in each picture, in `MOST_PEOPLE` slots. An empty slot is zero.

    Each person is sought in their last box, with the others painted over wherever they don't overlap.
    """
    last_poses: dict[int, np.ndarray] = {}
    frames_lost = np.zeros(MOST_PEOPLE, int)
    trackers = [HandTracker(networks, str(slot)) for slot in range(MOST_PEOPLE)]
    for frame, picture in enumerate(pictures):
        poses = _find_again(networks, picture, last_poses, frames_lost)
        frames_lost = np.where(np.isin(np.arange(MOST_PEOPLE), list(poses)), 0, frames_lost + 1)
        last_poses = {slot: pose for slot, pose in (last_poses | poses).items() if frames_lost[slot] <= PATIENCE}
        if frame % SEARCH_INTERVAL == 0:
            for slot in sorted(set(range(MOST_PEOPLE)) - last_poses.keys()):
                newcomer = networks.pose(_paint_out(picture, list(last_poses.values())))
                if newcomer is None or not _is_new(newcomer, last_poses.values()):
                    break
                poses[slot] = newcomer
                last_poses[slot] = newcomer
                frames_lost[slot] = 0
        yield np.stack([tracker.add_hands(picture, poses.get(slot)) for slot, tracker in enumerate(trackers)])


def _find_again(
    networks: Networks, picture: Picture, last_poses: dict[int, np.ndarray], frames_lost: np.ndarray
) -> dict[int, np.ndarray]:
    """The poses of those already followed, by slot. If two slots find one person, the one seen last keeps them."""
    poses: dict[int, np.ndarray] = {}
    for slot in sorted(last_poses, key=lambda slot: frames_lost[slot]):
        others = [pose for other, pose in last_poses.items() if other != slot]
        alone = _paint_out(picture, others, spared=last_poses[slot])
        margin = BOX_MARGIN * (1 + frames_lost[slot])
        pose = networks.pose(grey_outside(alone, box_of(last_poses[slot][:, :2]), margin), f"body{slot}")
        if pose is None:
            continue
        if _is_new(pose, poses.values()):
            poses[slot] = pose
        else:
            networks.forget(f"body{slot}")
    return poses


def _paint_out(picture: Picture, poses: list[np.ndarray], spared: np.ndarray | None = None) -> Picture:
    mask = np.zeros(picture.shape[:2], np.uint8)
    for pose in poses:
        paint_over(mask, pose, (1,))
    if spared is not None:
        paint_over(mask, spared, (0,))
    painted = picture.copy()
    painted[mask.view(bool)] = GREY
    return painted


def _is_new(pose: Float[np.ndarray, "33 3"], known: Iterable[np.ndarray]) -> bool:
    distances = (np.median(np.linalg.norm(pose[:, :2] - other[:, :2], axis=1)) for other in known)
    return all(distance > ONE_PERSON * trunk_length(pose) for distance in distances)

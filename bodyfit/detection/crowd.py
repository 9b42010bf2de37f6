"""Everyone's keypoints in one camera's frames. Who is who is settled later, in space."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float

from bodyfit.detection.frames import BOX_MARGIN, GREY, MOST_PEOPLE, Hands, box_of, boxed, cover, trunk_length
from bodyfit.detection.networks import Networks
from bodyfit.io.video_files import Picture

SEARCH_INTERVAL = 8
PATIENCE = 3
"""Frames between searches for newcomers, and for which someone is sought where they last were."""
ONE_PERSON = 0.2
"""The share of a trunk's length within which two poses are of the same person."""


def followed_crowd(networks: Networks, pictures: Iterable[Picture]) -> Iterator[Float[np.ndarray, "P 75 3"]]:
    """Each is sought in their last box, with the others painted over wherever they don't overlap."""
    last = dict[int, np.ndarray]()
    lost = np.zeros(MOST_PEOPLE, int)
    hands = [Hands(networks, str(slot)) for slot in range(MOST_PEOPLE)]
    for frame, picture in enumerate(pictures):
        found: dict[int, np.ndarray] = {}
        for slot, before in sorted(last.items(), key=lambda item: lost[item[0]]):
            shown = _without(picture, [pose for other, pose in last.items() if other != slot], before)
            pose = networks.pose(boxed(shown, box_of(before[:, :2]), BOX_MARGIN * (1 + lost[slot])), f"body{slot}")
            if pose is not None and _is_new(pose, found.values()):
                found[slot] = pose
            elif pose is not None:
                networks.forget(f"body{slot}")
        lost = np.where(np.isin(np.arange(MOST_PEOPLE), list(found)), 0, lost + 1)
        last = {slot: pose for slot, pose in (last | found).items() if lost[slot] <= PATIENCE}
        for slot in (slot for slot in range(MOST_PEOPLE) if slot not in last and frame % SEARCH_INTERVAL == 0):
            pose = networks.pose(_without(picture, list(last.values())))
            if pose is None or not _is_new(pose, last.values()):
                break
            found[slot] = pose
            last[slot] = pose
            lost[slot] = 0
        yield np.stack([own.with_body(picture, found.get(slot)) for slot, own in enumerate(hands)])


def _without(picture: Picture, others: list[np.ndarray], spared: np.ndarray | None = None) -> Picture:
    mask = np.zeros(picture.shape[:2], np.uint8)
    shown = picture.copy()
    for pose in others:
        cover(mask, pose, (1,))
    if spared is not None:
        cover(mask, spared, (0,))
    shown[mask.view(bool)] = GREY
    return shown


def _is_new(pose: Float[np.ndarray, "33 3"], known: Iterable[np.ndarray]) -> bool:
    apart = (np.median(np.linalg.norm(pose[:, :2] - other[:, :2], axis=1)) for other in known)
    return all(distance > ONE_PERSON * trunk_length(pose) for distance in apart)

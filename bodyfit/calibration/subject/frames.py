"""Which frames to calibrate on: well spread over the poses, and between them showing every marker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.capture.depth import Depth
from bodyfit.capture.errors import FitError
from bodyfit.capture.masks import Masks
from bodyfit.capture.take import FEWEST_POINTS, Markers, TakeData
from bodyfit.fitting.noise import points_in_space

FRAME_COUNT = 64
CANDIDATE_COUNT = 1200
SIGHTINGS_WANTED = 3
"""Frames to calibrate on; frames of all the takes to choose those from; and frames that should show each site."""
MASK_COUNT = 24


def sample_frames(takes: Sequence[TakeData], labels: tuple[str, ...]) -> list[TakeData]:
    """Choose the frames to calibrate on.

    Args:
        takes: Of one subject.
        labels: The markers that each result has, in this order.

    Returns:
        About `FRAME_COUNT` frames in all, as one take for each camera rig.

    Raises:
        FitError: No frame has enough data to find a pose from.
    """
    by_rig: dict[bytes, list[TakeData]] = {}
    for take in takes:
        candidates = candidate_frames(take, len(takes))
        if len(candidates):
            rig = b"".join(field.tobytes() for field in take.views.cameras) if take.views else b""
            candidates = replace(candidates, markers=candidates.markers.select(labels))
            by_rig.setdefault(rig + f"{take.keypoint_names} {bool(take.depth)}".encode(), []).append(candidates)
    if not by_rig:
        raise FitError(f"No frame has {FEWEST_POINTS} known markers, or keypoints seen by two cameras.")
    merged = [_concatenate(group) for group in by_rig.values()]
    shares = np.array([len(take) for take in merged]) / sum(map(len, merged))
    samples = []
    for take, share in zip(merged, shares, strict=True):
        masks = take.masks and take.masks.thinned(int(np.ceil(MASK_COUNT * share)))
        masked = masks.frames if masks else np.zeros(0, int)
        count = int(np.ceil(FRAME_COUNT * share))
        frames = _spread_frames(take, max(count - len(masked), count // 2))
        samples.append(replace(take, masks=masks).at(np.union1d(frames, masked)))
    return samples


def candidate_frames(take: TakeData, take_count: int) -> TakeData:
    """The frames worth choosing from: well seen, evenly spaced, and with every site in some of them.

    Args:
        take: One of the subject's takes.
        take_count: How many there are. Each gives as many frames, so a static trial is not lost among long ones.
    """
    seen = take.seen
    points = seen.sum(1)
    usable = np.flatnonzero(points >= max(FEWEST_POINTS, points.max(initial=0) / 2))
    evenly = usable[:: max(1, len(usable) * take_count // CANDIDATE_COUNT)]
    if take.masks:
        masks = take.masks.thinned(MASK_COUNT)
        take = replace(take, masks=masks)
        evenly = np.union1d(evenly, np.intersect1d(usable, masks.frames))
    return replace(take, unnamed=None).at(_with_every_site(evenly, seen & (points >= FEWEST_POINTS)[:, None]))


def _with_every_site(chosen: np.ndarray, seen: Bool[np.ndarray, "T S"]) -> np.ndarray:
    """The chosen frames, and more for each site that they show too seldom."""
    for column in seen.T:
        if column[chosen].sum() < SIGHTINGS_WANTED:
            sightings = np.flatnonzero(column)
            chosen = np.union1d(chosen, sightings[:: max(1, len(sightings) // SIGHTINGS_WANTED)])
    return chosen


def _spread_frames(take: TakeData, count: int) -> np.ndarray:
    """Two from each equal span of time: the middle one, and the well-seen one in the most unusual pose.

    Clustering the poses would choose other frames, and so give another body, for the least change in the data.
    """
    if len(take) <= count:
        return np.arange(len(take))
    seen = take.seen
    spans = np.array_split(np.arange(len(take)), max(count // 2, 1))
    unusualness = np.abs(_pose_descriptors(points_in_space(take))).mean(1)
    merit = unusualness / (unusualness.mean() + 1e-9) + 2 * seen.mean(1)
    chosen = [frame for span in spans for frame in (span[len(span) // 2], span[merit[span].argmax()])]
    return _with_every_site(np.unique(chosen), seen)


def _pose_descriptors(points: Float[np.ndarray, "T S 3"]) -> Float[np.ndarray, "T D"]:
    """Distances between some pairs of points, which don't depend on where the subject stands or faces."""
    first, second = np.random.default_rng(0).integers(points.shape[1], size=(2, 300))
    distances = np.ma.masked_invalid(np.linalg.norm(points[:, first] - points[:, second], axis=-1))
    return (distances - distances.mean(0)).filled(0).astype(float)


def _concatenate(takes: list[TakeData]) -> TakeData:
    first = takes[0]
    markers = Markers(first.markers.labels, np.concatenate([take.markers.positions for take in takes]))
    views = first.views and replace(
        first.views,
        pixels=np.concatenate([take.views.pixels for take in takes if take.views]),
        confidence=np.concatenate([take.views.confidence for take in takes if take.views]),
    )
    depth = first.depth and Depth(np.concatenate([take.depth.exposures for take in takes if take.depth]))
    images = [take.masks.images if take.masks else Masks.of([()] * len(take)).images for take in takes]
    masks = Masks(np.concatenate(images))
    return replace(first, markers=markers, views=views, masks=masks if len(masks.frames) else None, depth=depth)

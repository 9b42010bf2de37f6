"""Which of the people detected in each view is which subject."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.skeleton import SIDES
from bodyfit.capture.take import Markers
from bodyfit.detection.aiming import near
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import ray_distances

CORE = tuple(f"{side}_{name}" for name in ("shoulder", "hip", "knee", "elbow", "ankle", "wrist") for side in SIDES)
SAME_PERSON = 0.15
NEAR_MARKERS = 0.45
"""Metres by which a detection's rays may miss a person's joints, or their markers."""
SEEN_ALIKE = 0.7
"""The share of the best-seen person's cameras that see another subject. Fewer see a bystander."""
NOBODY = -1


def core_of(
    people: Float[np.ndarray, "... N 3"], names: tuple[str, ...]
) -> tuple[Float[np.ndarray, "... n 3"], tuple[str, ...]]:
    """The limbs' joints and their names, or all the keypoints if none of those is detected."""
    core = [names.index(name) for name in CORE if name in names and people[..., names.index(name), 2].any()]
    return people[..., core or slice(None), :], tuple(names[index] for index in core) or names


def misses_of(
    straight: Float[np.ndarray, "... n"], crossed: Float[np.ndarray, "... n"], confidence: Float[np.ndarray, "... n"]
) -> Float[np.ndarray, "..."]:
    """A detection's usual distance from a person, also if it has their left and right swapped. Infinite if unknown."""

    def usual(distances: np.ndarray) -> np.ndarray:
        weights = confidence * np.isfinite(distances)
        total = weights.sum(-1)
        # The square of the mean root, which one stray keypoint moves little.
        mean = (weights * np.sqrt(np.nan_to_num(distances))).sum(-1) / np.maximum(total, 1e-9)
        return np.where(total > 0, mean**2, np.inf)

    return np.minimum(usual(straight), usual(crossed) + 0.02)


def matched(
    misses: Float[np.ndarray, "S P C"], reach: np.ndarray | float, claims: np.ndarray | float = 1
) -> Int[np.ndarray, "S C"]:
    """In each view, by the Hungarian method. No detection is two people's. The higher claim wins a tie."""
    gains = claims * np.maximum(np.log(reach / (misses + 1e-3).clip(max=1e3)), 0)
    chosen = np.full(misses.shape[::2], NOBODY)
    for camera in range(misses.shape[2]):
        rows, columns = linear_sum_assignment(gains[..., camera], maximize=True)
        chosen[rows, camera] = np.where(gains[rows, columns, camera] > 0, columns, NOBODY)
    return chosen


def led_by_markers(
    cameras: Cameras,
    people: Float[np.ndarray, "T P C n 3"],
    names: tuple[str, ...],
    subjects: Sequence[Markers],
    rows: Int[np.ndarray, "T C"],
) -> Int[np.ndarray, "S T C"]:
    """`rows` are the markers' frames at which each camera's were taken."""
    directions = rays(cameras, people[..., :2])
    misses = []
    for markers in subjects:
        # A keypoint is held against the markers at its joint or, where their names don't say, against the nearest.
        nearest = np.full(people.shape[:-1], np.nan)
        for marker in markers.positions.swapaxes(0, 1):
            nearest = np.fmin(nearest, ray_distances(cameras, directions, marker[rows][:, None, :, None]))
        joints = np.stack([near(markers, name) for name in names], axis=1)[rows][:, None]
        straight, crossed = (
            ray_distances(cameras, directions, own) for own in (joints, joints[..., mirror_order(names), :])
        )
        straight, crossed = (np.where(np.isnan(own), nearest, own) for own in (straight, crossed))
        misses.append(misses_of(straight, crossed, people[..., 2]))
    return np.stack([matched(frame, NEAR_MARKERS) for frame in np.stack(misses, axis=1)], axis=1)


def largest(people: Float[np.ndarray, "T P C n 3"]) -> Int[np.ndarray, "T C"]:
    """For views that are not calibrated."""
    pixels = np.ma.masked_where(np.broadcast_to(people[..., 2:] <= 0, people[..., :2].shape), people[..., :2])
    sizes = pixels.std(-2).sum(-1).filled(0) * people[..., 2].mean(-1)
    return np.where(sizes.max(1) > 0, sizes.argmax(1), NOBODY)


def only(people: Float[np.ndarray, "T P C N 3"], chosen: Int[np.ndarray, "T C"]) -> Float[np.ndarray, "T C N 3"]:
    return (
        np.take_along_axis(people, chosen[:, None, :, None, None], axis=1)[:, 0] * (chosen != NOBODY)[..., None, None]
    )

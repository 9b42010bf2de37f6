"""Which of the people detected in each view is which subject.

Arrays of detections are (T, P, C, N, 3): frames, slots for people, cameras, keypoints, and x, y and a confidence. A
choice among them is a slot for each camera, or `NOBODY`.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.skeleton import SIDES
from bodyfit.capture.take import Markers
from bodyfit.detection.aiming import markers_near_keypoint
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import ray_distances

CORE = tuple(f"{side}_{name}" for name in ("shoulder", "hip", "knee", "elbow", "ankle", "wrist") for side in SIDES)
SAME_PERSON = 0.15
NEAR_MARKERS = 0.45
"""Metres by which a detection's rays may miss a person's joints, or their markers."""
SEEN_ALIKE = 0.7
"""The share of the best-seen person's cameras that see another subject. Fewer see a bystander."""
NOBODY = -1


def limb_keypoints(
    people: Float[np.ndarray, "... N 3"], names: tuple[str, ...]
) -> tuple[Float[np.ndarray, "... n 3"], tuple[str, ...]]:
    """The limbs' joints and their names, or all the keypoints if none of those is detected."""
    core = [names.index(name) for name in CORE if name in names and people[..., names.index(name), 2].any()]
    if not core:
        return people, names
    return people[..., core, :], tuple(names[index] for index in core)


def misses_of(
    straight: Float[np.ndarray, "... n"], crossed: Float[np.ndarray, "... n"], confidence: Float[np.ndarray, "... n"]
) -> Float[np.ndarray, "..."]:
    """How far a detection's rays typically pass from a person, in metres. Infinite if nothing can be compared.

    It is (Σ w √d / Σ w)², which one stray keypoint moves little. Swapping left and right is allowed, for 2 cm more.

    Args:
        straight: The distance d from each keypoint's ray to the same joint, or NaN.
        crossed: The same, to the joint on the other side.
        confidence: The keypoints' weights w.
    """

    def typical(distances: np.ndarray) -> np.ndarray:
        weights = confidence * np.isfinite(distances)
        total = weights.sum(-1)
        mean_root = (weights * np.sqrt(np.nan_to_num(distances))).sum(-1) / np.maximum(total, 1e-9)
        return np.where(total > 0, mean_root**2, np.inf)

    return np.minimum(typical(straight), typical(crossed) + 0.02)


def assign_detections(
    misses: Float[np.ndarray, "S P C"], reach: np.ndarray | float, claims: np.ndarray | float = 1
) -> Int[np.ndarray, "S C"]:
    """Assign each view's detections to people, one to one, by the Hungarian method.

    It maximises Σ claim · log(reach / miss).

    Args:
        misses: Metres from each of S people to each detection.
        reach: Metres beyond which a detection is not theirs.
        claims: Each person's weight. The higher wins a detection that suits two.

    Returns:
        Each person's slot in each camera, or `NOBODY`.
    """
    gains = claims * np.maximum(np.log(reach / (misses + 1e-3).clip(max=1e3)), 0)
    chosen = np.full(misses.shape[::2], NOBODY)
    for camera in range(misses.shape[2]):
        rows, columns = linear_sum_assignment(gains[..., camera], maximize=True)
        chosen[rows, camera] = np.where(gains[rows, columns, camera] > 0, columns, NOBODY)
    return chosen


def assign_by_markers(
    cameras: Cameras,
    people: Float[np.ndarray, "T P C n 3"],
    names: tuple[str, ...],
    subjects: Sequence[Markers],
    rows: Int[np.ndarray, "T C"],
) -> Int[np.ndarray, "S T C"]:
    """Assign detections to the subjects whose markers their rays pass nearest.

    A keypoint is compared with the markers at its joint or, where their labels don't say, with the nearest marker.

    Args:
        cameras: C cameras, in the markers' frame.
        people: The detections.
        names: Of their keypoints.
        subjects: Each one's markers.
        rows: The markers' frame at which each camera took each of its own.

    Returns:
        Each subject's slot in each frame and camera, or `NOBODY`.
    """
    directions = rays(cameras, people[..., :2])
    misses = []
    for markers in subjects:
        nearest = np.full(people.shape[:-1], np.nan)
        for marker in markers.positions.swapaxes(0, 1):
            nearest = np.fmin(nearest, ray_distances(cameras, directions, marker[rows][:, None, :, None]))
        joints = np.stack([markers_near_keypoint(markers, name) for name in names], axis=1)[rows][:, None]
        straight = ray_distances(cameras, directions, joints)
        crossed = ray_distances(cameras, directions, joints[..., mirror_order(names), :])
        straight = np.where(np.isnan(straight), nearest, straight)
        crossed = np.where(np.isnan(crossed), nearest, crossed)
        misses.append(misses_of(straight, crossed, people[..., 2]))
    return np.stack([assign_detections(frame, NEAR_MARKERS) for frame in np.stack(misses, axis=1)], axis=1)


def largest_person(people: Float[np.ndarray, "T P C n 3"]) -> Int[np.ndarray, "T C"]:
    """The slot of the largest person in each image, weighted by confidence. It needs no calibration."""
    pixels = np.ma.masked_where(np.broadcast_to(people[..., 2:] <= 0, people[..., :2].shape), people[..., :2])
    sizes = pixels.std(-2).sum(-1).filled(0) * people[..., 2].mean(-1)
    return np.where(sizes.max(1) > 0, sizes.argmax(1), NOBODY)


def select_people(
    people: Float[np.ndarray, "T P C N 3"], chosen: Int[np.ndarray, "T C"]
) -> Float[np.ndarray, "T C N 3"]:
    """The keypoints in the chosen slots, with zeros for `NOBODY`."""
    keypoints = np.take_along_axis(people, chosen[:, None, :, None, None], axis=1)[:, 0]
    return keypoints * (chosen != NOBODY)[..., None, None]

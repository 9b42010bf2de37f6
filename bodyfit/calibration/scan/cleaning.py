"""Finding the person in a scan: without floor, turntable, walls and specks, and in metres."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from bodyfit.capture.errors import InputError
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.geometry.arrays import unit

LENGTHS = (1.0, 2.3)
"""Metres that a scan is long, even with its feet cut off."""
PLANE_TRIES = 400
MOST_PLANES = 4
CELLS = 70
"""Voxels along the scan's longest side, in the search for connected pieces."""


def person_in(points: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "M 3"]:
    """The scan's largest connected piece, once the planes that bound the scene are removed.

    Args:
        points: In any unit, and in a random order.

    Raises:
        InputError: The points have no extent.
    """
    for _ in range(MOST_PLANES):
        beyond = _beyond_a_plane(points)
        if beyond.all():
            break
        points = points[beyond]
    low, high = np.percentile(points, [0.5, 99.5], axis=0)
    step = (high - low).max() / CELLS
    if not step > 0:
        raise InputError("its points are all in one place. Export the scan again.")
    cells = (np.floor((points - low) / step).clip(-CELLS // 3, CELLS + CELLS // 3) + CELLS // 3).astype(int)
    occupied = np.zeros(cells.max(0) + 1, bool)
    occupied[*cells.T] = True
    pieces = ndimage.label(ndimage.binary_dilation(occupied), np.ones((3, 3, 3)))[0][*cells.T]
    return points[pieces == np.bincount(pieces).argmax()]


def principal_axes(points: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "3 3"]:
    """The eigenvectors of the points' covariance, as columns, with the longest axis last."""
    return np.linalg.eigh(np.cov(points.T))[1]


def metres_per_unit(points: Float[np.ndarray, "N 3"], height: float | None) -> tuple[float, str]:
    """Find a scan's unit from its length.

    Args:
        points: Of the person alone.
        height: Their stated height in metres, if any.

    Returns:
        The metres in a unit, and the unit's name. That is blank if no usual unit fits, and the height gave the scale.

    Raises:
        InputError: No usual unit fits, and there is no height.
    """
    length = np.ptp(np.percentile(points @ principal_axes(points)[:, 2], [0.05, 99.95]))
    for name, metres in METRES_PER_UNIT.items():
        in_metres = length * metres
        if LENGTHS[0] < in_metres < LENGTHS[1] and (not height or abs(in_metres / height - 1) < 0.2):
            return metres, name
    if height:
        return height / length, ""
    raise InputError(f"it is {length:.3g} long, which is nobody in any usual unit. Give --height to scale it.")


def _beyond_a_plane(points: Float[np.ndarray, "N 3"]) -> Bool[np.ndarray, " N"]:
    """Which points are clear of the largest plane that bounds the scene; all, if there is none.

    RANSAC: a plane is fitted to each of many small patches. Of those with nearly all points on one side, the one with
    most inliers is refitted to them.
    """
    rng = np.random.default_rng(0)
    sample = points[:4000]
    thickness = 0.004 * np.ptp(np.percentile(sample @ principal_axes(sample), [1, 99], axis=0), axis=0).max()
    seeds = sample[rng.integers(len(sample), size=PLANE_TRIES)]
    neighbours = np.argsort(np.linalg.norm(sample[:1000] - seeds[:, None], axis=-1), axis=1)[:, :40]
    patches = sample[neighbours] - sample[neighbours].mean(1, keepdims=True)
    normals = np.linalg.eigh(patches.mT @ patches)[1][..., 0]
    heights = np.einsum("tni,ti->tn", sample - sample[neighbours].mean(1, keepdims=True), normals)
    one_sided = np.minimum((heights > 3 * thickness).mean(1), (heights < -3 * thickness).mean(1)) < 0.1
    inliers = np.abs(heights[(one_sided * (np.abs(heights) < thickness).mean(1)).argmax()]) < thickness
    if inliers.mean() < 0.05 or inliers.mean() > 0.97:
        return np.ones(len(points), bool)
    for _ in range(2):
        centre = sample[inliers].mean(0)
        normal = principal_axes(sample[inliers])[:, 0]
        inliers = np.abs((sample - centre) @ normal) < thickness
    normal = normal * np.sign(np.sign((sample[~inliers] - centre) @ normal).sum() + 0.5)
    beyond = (points - centre) @ normal > 0.2 * thickness + 3.5 * ((sample[inliers] - centre) @ normal).std()
    # A flat back must stay. A floor lies across the body, and a wall holds far more of the points.
    across = beyond.sum() > 100 and abs(unit(normal) @ principal_axes(points[beyond])[:, 2]) > 0.8
    return beyond if across or (inliers.mean() > 0.3 and beyond.sum() > 500) else np.ones(len(points), bool)

"""Finding the person in a scan: without floor, turntable, walls and specks, and in metres."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from bodyfit.capture.errors import InputError
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.geometry.arrays import unit

LENGTHS = (1.15, 2.3)
"""Metres that an adult's scan is long, even with its feet cut off."""
PLANE_TRIES = 400
MOST_PLANES = 4
CELLS = 70


def person_in(points: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "M 3"]:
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
    filled = np.zeros(cells.max(0) + 1, bool)
    filled[*cells.T] = True
    pieces = ndimage.label(ndimage.binary_dilation(filled), np.ones((3, 3, 3)))[0][*cells.T]
    return points[pieces == np.bincount(pieces).argmax()]


def principal_axes(points: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "3 3"]:
    """As columns, the longest last."""
    return np.linalg.eigh(np.cov(points.T))[1]


def metres_per_unit(points: Float[np.ndarray, "N 3"], height: float | None) -> tuple[float, str]:
    """Also the unit's name, which is blank if the scale comes from the height."""
    length = np.ptp(np.percentile(points @ principal_axes(points)[:, 2], [0.05, 99.95]))
    for name, metres in METRES_PER_UNIT.items():
        if LENGTHS[0] < length * metres < LENGTHS[1] and abs(length * metres / (height or length * metres) - 1) < 0.2:
            return metres, name
    if height:
        return height / length, ""
    raise InputError(f"it is {length:.3g} long, which is no adult in any usual unit. Give --height to scale it.")


def _beyond_a_plane(points: Float[np.ndarray, "N 3"]) -> Bool[np.ndarray, " N"]:
    """Those clear of the largest plane that bounds the scene, or all if there is none."""
    rng = np.random.default_rng(0)
    sample = points[:4000]
    thickness = 0.004 * np.ptp(np.percentile(sample @ principal_axes(sample), [1, 99], axis=0), axis=0).max()
    first = sample[rng.integers(len(sample), size=PLANE_TRIES)]
    near = np.argsort(np.linalg.norm(sample[:1000] - first[:, None], axis=-1), axis=1)[:, :40]
    patches = sample[near] - sample[near].mean(1, keepdims=True)
    normals = np.linalg.eigh(patches.mT @ patches)[1][..., 0]
    heights = np.einsum("tni,ti->tn", sample - sample[near].mean(1, keepdims=True), normals)
    lopsided = np.minimum((heights > 3 * thickness).mean(1), (heights < -3 * thickness).mean(1)) < 0.1
    on_it = np.abs(heights[(lopsided * (np.abs(heights) < thickness).mean(1)).argmax()]) < thickness
    if on_it.mean() < 0.05 or on_it.mean() > 0.97:
        return np.ones(len(points), bool)
    for _ in range(2):
        centre = sample[on_it].mean(0)
        normal = principal_axes(sample[on_it])[:, 0]
        on_it = np.abs((sample - centre) @ normal) < thickness
    normal = normal * np.sign(np.sign((sample[~on_it] - centre) @ normal).sum() + 0.5)
    beyond = (points - centre) @ normal > 0.2 * thickness + 3.5 * ((sample[on_it] - centre) @ normal).std()
    # A flat back is no floor. That lies across the body, and a wall is far wider than it.
    across = beyond.sum() > 100 and abs(unit(normal) @ principal_axes(points[beyond])[:, 2]) > 0.8
    return beyond if across or (on_it.mean() > 0.3 and beyond.sum() > 500) else np.ones(len(points), bool)

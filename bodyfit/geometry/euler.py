"""Euler angles, in radians. An order such as "ZXY" means R = Rz Rx Ry: about Z, then the new X, then the newest Y."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation


def to_euler(rotations: Float[np.ndarray, "T 3 3"], order: str) -> Float[np.ndarray, "T 3"]:
    """The usual angles: the middle one is within ±π/2, or from 0 to π if the first axis is also the last."""
    return Rotation.from_matrix(rotations, assume_valid=True).as_euler(order, suppress_warnings=True)


def continuous_euler(rotations: Float[np.ndarray, "T 3 3"], order: str) -> Float[np.ndarray, "T 3"]:
    """Angles about three different axes, without jumps from one frame to the next.

    (a, b, c) and (a + π, π − b, c + π) are the same rotation, and so is either with whole turns added. Each frame takes
    the form that is nearest to the frame before.
    """
    usual = to_euler(rotations, order)
    other = usual * (1, -1, 1) + np.pi
    changes_form = _distance(other[1:], usual[:-1]) < _distance(usual[1:], usual[:-1])
    takes_other = np.r_[0, changes_form.cumsum()] % 2 == 1
    return np.unwrap(np.where(takes_other[:, None], other, usual), axis=0)


def gimbal_margin(rotations: Float[np.ndarray, "T 3 3"], order: str) -> float:
    """How near the middle angle ever comes to ±π/2, where the first axis and the last coincide."""
    sines = rotations[:, "XYZ".index(order[0]), "XYZ".index(order[2])]
    return float(np.arccos(min(np.abs(sines).max(), 1)))


def wrapped(angles: np.ndarray, centre: np.ndarray | float = 0) -> np.ndarray:
    """The same angles, within π of `centre`."""
    return (angles - centre + np.pi) % (2 * np.pi) + centre - np.pi


def _distance(a: Float[np.ndarray, "T 3"], b: Float[np.ndarray, "T 3"]) -> Float[np.ndarray, " T"]:
    return np.abs(wrapped(a - b)).sum(1)

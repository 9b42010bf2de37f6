"""Rotation matrices and their other forms, over any leading axes."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from bodyfit.geometry.arrays import Array, dot, namespace, unit


def transpose(rotations: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """The inverse of each rotation."""
    return rotations.swapaxes(-1, -2)


def compose(a: Float[Array, "... 3 3"], b: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """`a @ b`. XLA runs many tiny matrix products far faster as one elementwise loop."""
    if namespace(a, b) is np:
        return a @ b
    return dot(a[..., :, None, :], transpose(b)[..., None, :, :])


def rotate(rotations: Float[Array, "... 3 3"], vectors: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    """R v, with the leading axes broadcast against each other."""
    return dot(rotations, vectors[..., None, :])


def cross_matrix(vectors: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The skew-symmetric matrix [v]×, which takes w to v × w."""
    generators = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(2, 1, 0).astype(np.float32)
    return dot(generators, vectors[..., None, None, :])


def from_small_vector(vectors: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The rotation for a small rotation vector v, in radians, by Cayley's map.

    R = ((4 − v·v) I + 2 v vᵀ + 4 [v]×) / (4 + v·v). It equals exp [v]× to second order, with no trigonometry and no
    singular point.
    """
    squared = dot(vectors, vectors)[..., None, None]
    outer = vectors[..., :, None] * vectors[..., None, :]
    return ((4 - squared) * np.eye(3, dtype=np.float32) + 2 * outer + 4 * cross_matrix(vectors)) / (4 + squared)


def from_axis_angle(vectors: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3 3"]:
    """exp [v]×: the rotation about each vector by its length, in radians."""
    return Rotation.from_rotvec(np.array(vectors, float).reshape(-1, 3)).as_matrix().reshape(*np.shape(vectors), 3)


def to_axis_angle(rotations: Float[np.ndarray, "... 3 3"]) -> Float[np.ndarray, "... 3"]:
    """Rotation vectors in radians, of length up to π. SciPy's own `as_rotvec` takes four times as long."""
    quaternions = Rotation.from_matrix(rotations.reshape(-1, 3, 3), assume_valid=True).as_quat()
    axes = quaternions[:, :3]
    cosine = quaternions[:, 3]
    angles = np.copysign(2 * np.arctan2(np.sqrt(dot(axes, axes)), np.abs(cosine)), cosine)
    return (unit(axes) * angles[:, None]).reshape(rotations.shape[:-1])


def to_6d(rotations: Float[Array, "... 3 3"]) -> Float[Array, "... 6"]:
    """The continuous 6D representation: the first two columns, row by row."""
    return rotations[..., :2].reshape(*rotations.shape[:-2], 6)


def from_6d(features: Float[Array, "... 6"]) -> Float[Array, "... 3 3"]:
    """The inverse of `to_6d`. The two columns are made orthonormal by Gram-Schmidt."""
    return frame_from(features[..., 0::2], features[..., 1::2])


def frame_from(first: Float[Array, "... 3"], second: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The rotation whose x axis is along `first` and whose y axis leans toward `second`."""
    xp = namespace(first, second)
    x = unit(first)
    y = unit(second - dot(x, second)[..., None] * x)
    return xp.stack([xp.broadcast_to(x, y.shape), y, xp.cross(x, y)], axis=-1)


def rotation_between(
    start: Float[np.ndarray, "... 3"], end: Float[np.ndarray, "... 3"]
) -> Float[np.ndarray, "... 3 3"]:
    """The smallest rotation that turns one direction into another."""
    normal = np.cross(unit(start), unit(end))
    angle = np.arctan2(np.linalg.norm(normal, axis=-1), dot(unit(start), unit(end)))
    return from_axis_angle(unit(normal) * angle[..., None])


def scale_rotations(rotations: Float[np.ndarray, "... 3 3"], share: float | np.ndarray) -> Float[np.ndarray, "... 3 3"]:
    """The rotation about the same axis through a share of the angle: exp(share · log R)."""
    return from_axis_angle(to_axis_angle(rotations) * np.asarray(share)[..., None])


def half_twist(rotations: Float[Array, "... 3 3"], axes: Float[Array, "... 3"]) -> tuple[Array, Array]:
    """The twist of a swing-twist decomposition, as the cosine and the sine of half its angle.

    For the quaternion (w, v) of a rotation, those are in the ratio w : v·axis. Here both are scaled by 4w, which makes
    them linear in the matrix: 1 + tr R, and the axis's component of R − Rᵀ. A small constant keeps a half turn finite.

    Args:
        rotations: To decompose.
        axes: Unit vectors about which they twist.
    """
    r = rotations
    cosine = 1 + r[..., 0, 0] + r[..., 1, 1] + r[..., 2, 2] + 1e-4
    sine = (
        axes[..., 0] * (r[..., 2, 1] - r[..., 1, 2])
        + axes[..., 1] * (r[..., 0, 2] - r[..., 2, 0])
        + axes[..., 2] * (r[..., 1, 0] - r[..., 0, 1])
    )
    length = namespace(r).sqrt(cosine**2 + sine**2)
    return cosine / length, sine / length


def about_axis(axes: Float[Array, "... 3"], cosine: Array, sine: Array) -> Float[Array, "... 3 3"]:
    """The rotation about a unit axis a, by Rodrigues' formula: a aᵀ + cos θ (I − a aᵀ) + sin θ [a]×."""
    along = axes[..., :, None] * axes[..., None, :]
    across = np.eye(3, dtype=np.float32) - along
    return along + cosine[..., None, None] * across + sine[..., None, None] * cross_matrix(axes)


def mirror_rotations(rotations: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """The same movement on the other side of the plane x = 0."""
    return rotations * np.outer([-1, 1, 1], [-1, 1, 1]).astype(np.float32)

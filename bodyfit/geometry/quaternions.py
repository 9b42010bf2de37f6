"""Tracks of rotations as quaternions (x, y, z, w), with the coordinate first and time last, where NumPy is quickest."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation


def continuous(rotations: Float[np.ndarray, "T N 3 3"]) -> Float[np.ndarray, "4 N T"]:
    """Unit quaternions, each with the sign that is nearer to the one before it."""
    flat = Rotation.from_matrix(rotations.reshape(-1, 3, 3), assume_valid=True).as_quat()
    tracks = np.ascontiguousarray(flat.reshape(*rotations.shape[:2], 4).T)
    tracks[..., 1:] *= np.copysign(1, (tracks[..., 1:] * tracks[..., :-1]).sum(0)).cumprod(-1)
    return tracks


def matrices(tracks: Float[np.ndarray, "4 N T"]) -> Float[np.ndarray, "T N 3 3"]:
    """Of quaternions of any length, in float32."""
    rotations = Rotation.from_quat(tracks.T.reshape(-1, 4)).as_matrix()
    return rotations.astype(np.float32).reshape(*tracks.shape[:0:-1], 3, 3)

"""Triangle meshes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int


class Mesh(NamedTuple):
    vertices: Float[np.ndarray, "V 3"]
    faces: Int[np.ndarray, "F 3"]


def merge_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Several meshes as one, with their vertices in order."""
    index_offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = [mesh.faces.astype(np.int64) + offset for mesh, offset in zip(meshes, index_offsets, strict=False)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))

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


def linked_points(points: Float[np.ndarray, "N 3"], ball_radius: float, rod_radius: float) -> Mesh:
    """A ball on each point, and the shortest set of rods that joins them all."""
    from scipy.sparse.csgraph import minimum_spanning_tree  # These two are slow to import.
    from trimesh import creation

    ball = creation.icosphere(1, ball_radius)
    parts = [Mesh(ball.vertices + point, ball.faces) for point in points]
    for ends in np.transpose(minimum_spanning_tree(np.linalg.norm(points[:, None] - points, axis=-1)).nonzero()):
        rod = creation.cylinder(rod_radius, segment=points[ends], sections=8)
        parts.append(Mesh(rod.vertices, rod.faces))
    return merge_meshes(parts)

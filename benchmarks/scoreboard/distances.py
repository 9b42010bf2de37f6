"""Distances to and between meshes, and between outlines."""

import igl
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

Points = Float[np.ndarray, "N 3"]
Vertices = Float[np.ndarray, "V 3"]
Faces = Int[np.ndarray, "F 3"]


def vertex_areas(vertices: Vertices, faces: Faces) -> Float[np.ndarray, " V"]:
    """A third of the area of the triangles round each vertex."""
    return igl.massmatrix(np.float64(vertices), np.int64(faces), igl.MASSMATRIX_TYPE_BARYCENTRIC).diagonal()


def volume(vertices: Vertices, faces: Faces) -> float:
    a, b, c = np.float64(vertices)[faces.T]
    return float((a * np.cross(b, c)).sum() / 6)


def distances_to(points: Points, vertices: Vertices, faces: Faces) -> Float[np.ndarray, " N"]:
    """From each point to the nearest place on a mesh."""
    return np.sqrt(igl.point_mesh_squared_distance(np.float64(points), np.float64(vertices), np.int64(faces))[0])


def heights_above(points: Points, vertices: Vertices, faces: Faces) -> Float[np.ndarray, " N"]:
    """The same, negative inside the mesh."""
    inside = igl.winding_number(np.float64(vertices), np.int64(faces), np.float64(points)) > 0.5
    return np.where(inside, -1, 1) * distances_to(points, vertices, faces)


def vertex_distance(
    first: Float[np.ndarray, "... V 3"], second: Float[np.ndarray, "... V 3"], areas: np.ndarray
) -> float:
    """The mean, by area, of the distance between the same vertex of two meshes."""
    return float(np.average(np.linalg.norm(first - second, axis=-1), axis=-1, weights=areas).mean())


def outline_distance(first: Bool[np.ndarray, "H W"], second: Bool[np.ndarray, "H W"]) -> float:
    """The mean distance in pixels from each silhouette's edge to the other's. NaN if either is empty."""
    if not (first.any() and second.any()):
        return np.nan
    edges = [np.argwhere(mask & ~binary_erosion(mask)) for mask in (first, second)]
    there = KDTree(edges[1]).query(edges[0])[0]
    back = KDTree(edges[0]).query(edges[1])[0]
    return float(there.mean() + back.mean()) / 2

"""A z-buffer rasteriser in NumPy."""

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.sites import vertex_normals
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.projection import NEAREST_DEPTH, Cameras, project, to_camera

LIGHT = unit(np.array([-0.35, -0.55, -0.75]))
"""In the camera's frame: from above the left shoulder."""
SAMPLES_AT_ONCE = 2_000_000


def rasterise(
    camera: Cameras,
    vertices: Float[np.ndarray, "V 3"],
    faces: Int[np.ndarray, "F 3"],
    shades: Float[np.ndarray, " V"] | None = None,
) -> tuple[Float[np.ndarray, "H W"], Float[np.ndarray, "H W"]]:
    """Draw a mesh in one camera, with Gouraud shading. Faces that point away are culled.

    Every pixel of each face's bounding box is a sample, which is kept if its barycentric coordinates are all positive.

    Args:
        camera: One camera.
        vertices: In the world, in metres.
        faces: Anticlockwise from outside.
        shades: A value at each vertex to interpolate. By default its brightness under `LIGHT`, from 0 to 1.

    Returns:
        At each pixel the shade, 0 off the mesh; and the depth in metres, infinite off the mesh.
    """
    width, height = camera.size[0].astype(int)
    if not len(faces):
        return np.zeros((height, width)), np.full((height, width), np.inf)
    pixels = project(camera, vertices)[0]
    depths = to_camera(camera, vertices)[0, :, 2]
    a, b, c = pixels[faces.T]
    area = _cross(b - a, c - a)
    box_corner = np.clip(np.ceil(np.minimum(np.minimum(a, b), c)), 0, (width, height)).astype(int)
    box_size = np.clip(np.floor(np.maximum(np.maximum(a, b), c)) + 1, 0, (width, height)).astype(int) - box_corner
    counts = box_size[:, 0] * box_size[:, 1] * (area < 0) * (depths[faces.T] > NEAREST_DEPTH).all(0)
    if shades is None:
        is_drawn = np.zeros(len(vertices), bool)
        is_drawn[faces[counts > 0]] = True
        normals = vertex_normals(vertices, faces[is_drawn[faces.T].any(0)]) @ camera.rotation[0].T
        shades = 0.25 + 0.55 * np.maximum(normals @ LIGHT, 0) + 0.2 * np.abs(normals[:, 2])

    brightness = np.zeros(height * width)
    depth = np.full(height * width, np.inf)
    batch_of_face = counts.cumsum() // SAMPLES_AT_ONCE
    for batch in np.unique(batch_of_face):
        members = np.flatnonzero((batch_of_face == batch) & (counts > 0))
        face = members.repeat(counts[members])
        rank = np.arange(len(face)) - (counts[members].cumsum() - counts[members]).repeat(counts[members])
        samples = box_corner[face] + np.stack([rank % box_size[face, 0], rank // box_size[face, 0]], axis=1)
        offsets = [corner[face] - samples for corner in (a, b, c)]
        barycentric = np.stack([_cross(offsets[k - 2], offsets[k - 1]) for k in range(3)]) / area[face]
        covered = (barycentric >= 0).all(0)
        barycentric = barycentric[:, covered]
        corner_ids = faces[face[covered]].T
        index = samples[covered] @ (1, width)
        sample_depth = 1 / (barycentric / depths[corner_ids]).sum(0)
        np.minimum.at(depth, index, sample_depth)
        front = sample_depth == depth[index]
        brightness[index[front]] = (barycentric * shades[corner_ids]).sum(0)[front]
    return brightness.reshape(height, width), depth.reshape(height, width)


def _cross(a: Float[np.ndarray, "... 2"], b: Float[np.ndarray, "... 2"]) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]

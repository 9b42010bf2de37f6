"""Each marker's distance from the mesh in every frame, at a small part of the cost of `surface.marker_surface`.

A marker stays over the same patch of skin. So the whole mesh is searched for its nearest vertex only in key frames, and
in the frames between, the distance is taken exactly to the faces round that vertex. A frame in which a marker has
jumped is made a key frame too.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from bodyfit.body.fit import Fit
from bodyfit.body.skinning import pose_points, vertex_levers
from bodyfit.capture.take import TakeData

KEY_RATE = 6.0
"""Key frames a second."""
JUMP = 0.015
"""Metres by which a marker's residual must differ from that in its key frame to need a search of its own."""
PATCH_FACES = 16
BLOCK = 256
SAMPLES_AT_ONCE = 1024
"""Few enough that their triangles stay in the processor's cache."""


def skin_distances(fit: Fit, take: TakeData) -> Float[np.ndarray, "T K"]:
    """Metres from each recorded marker's centre to the posed mesh, negative inside it. NaN in gaps."""
    body = fit.body
    rest = body.shaped(fit.betas)[: body.vertex_count]
    centres = KDTree(rest[fit.faces].mean(1), balanced_tree=False)
    levers = vertex_levers(body, fit.betas)
    distances = np.full(take.markers.seen.shape, np.nan, np.float32)

    def posed(rows: np.ndarray, which: np.ndarray | slice) -> Float[np.ndarray, "rows N 3"]:
        if len(body.pose_directions):
            return fit.vertices(rows)[:, which]
        return pose_points(body, levers[which], fit.pose(rows))

    for first in range(0, len(fit), BLOCK):
        rows = np.arange(first, min(first + BLOCK, len(fit)))
        positions = take.markers.positions[rows]
        frame, marker = np.nonzero(np.isfinite(positions[..., 0]))
        if not len(frame):
            continue
        key = _key_frames(positions - fit.markers[rows], max(1, round(fit.fps / KEY_RATE)))[frame, marker]
        keys, key_of_sample = np.unique(key, return_inverse=True)
        nearest = np.array(list(map(_nearest_vertices, posed(rows[keys], slice(None)), positions[keys], strict=True)))
        seeds, seed_of_sample = np.unique(nearest[key_of_sample, marker], return_inverse=True)
        used, patches = np.unique(fit.faces[centres.query(rest[seeds], PATCH_FACES)[1]], return_inverse=True)
        coordinates = np.ascontiguousarray(posed(rows, used).reshape(-1, 3).T)
        for start in range(0, len(frame), SAMPLES_AT_ONCE):
            part = slice(start, start + SAMPLES_AT_ONCE)
            corners = (patches[seed_of_sample[part]] + len(used) * frame[part, None, None]).T
            points = positions[frame[part], marker[part]].T
            relative = coordinates.take(corners, axis=1) - points[:, None, None]
            distances[rows[frame[part]], marker[part]] = _signed_distances(relative)
    return distances


def _key_frames(residuals: Float[np.ndarray, "T K 3"], step: int) -> Int[np.ndarray, "T K"]:
    """The frame in which each sample's patch is sought: the middle one of its `step` frames, or else its own."""
    own = np.arange(len(residuals))
    regular = np.minimum(own // step * step + step // 2, own[-1])
    is_alike = np.linalg.norm(residuals - residuals[regular], axis=-1) < JUMP
    return np.where(is_alike, regular[:, None], own[:, None])


def _nearest_vertices(vertices: Float[np.ndarray, "V 3"], points: Float[np.ndarray, "K 3"]) -> Int[np.ndarray, " K"]:
    """Coordinates count from a vertex, since 32 bits are too few for squared distances from a far origin."""
    local = vertices - vertices[0]
    scores = np.nan_to_num(points - vertices[0]) @ local.T
    scores -= np.einsum("vi,vi->v", local, local) / 2
    return scores.argmax(1)


def _signed_distances(corners: Float[np.ndarray, "3 3 F N"]) -> Float[np.ndarray, " N"]:
    """From the origin to the nearest of each sample's F triangles. The axes are coordinate, corner, face, sample."""
    edges = np.roll(corners, -1, axis=1) - corners
    normals = _cross(edges[:, 0], edges[:, 1])
    heights = -(normals * corners[:, 0]).sum(0) / np.sqrt((normals**2).sum(0) + 1e-30)
    is_above = ((_cross(corners, edges) * normals[:, None]).sum(0) > 0).all(0)
    along = np.clip(-(corners * edges).sum(0) / ((edges**2).sum(0) + 1e-30), 0, 1)
    squared = np.where(is_above, heights**2, ((corners + along * edges) ** 2).sum(0).min(0))
    nearest = (squared.argmin(0), np.arange(squared.shape[1]))
    return np.copysign(np.sqrt(squared[nearest]), heights[nearest])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Along the first axis. `np.cross` would move that axis last, which is several times slower."""
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])

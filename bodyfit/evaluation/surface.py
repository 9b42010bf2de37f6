"""Measures on the posed mesh, by libigl. Lengths are in metres."""

import igl
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from bodyfit.body.fit import Fit
from bodyfit.body.sites import joint_weights, proxy_anchors, proxy_levers, vertex_normals
from bodyfit.body.skinning import pose_points
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.collision.parts import CREASES, LIFT, PART_OF_JOINT
from bodyfit.geometry.arrays import dot
from bodyfit.geometry.meshes import Mesh


def marker_surface(fit: Fit, take: TakeData, frames: np.ndarray) -> Float[np.ndarray, "frames K"]:
    """Each recorded marker's exact distance from the posed mesh, negative inside it. NaN in gaps."""
    markers = take.markers.at(frames)
    faces = fit.faces.astype(np.int64)
    distances = np.full(markers.seen.shape, np.nan)
    for row, frame, seen, positions in zip(distances, frames, markers.seen, markers.positions, strict=True):
        if seen.any():
            row[seen] = _signed_distances(fit.vertices(frame)[0], faces, positions[seen])
    return distances


def standoff_deviation(fit: Fit, subject: Subject, take: TakeData, frames: np.ndarray) -> float:
    """The mean of |distance from the mesh − stand-off| over the markers that are not on wands."""
    on_skin = [subject.markers[label].on_skin for label in fit.marker_labels]
    return float(np.nanmean(np.abs(marker_surface(fit, take, frames)[:, on_skin] - subject.given.standoff)))


def penetration(fit: Fit, frames: np.ndarray) -> Float[np.ndarray, " frames"]:
    """The body's overlap with itself in each of these rows, in cubic metres.

    It is the sum of area times depth, over the full mesh's vertices that are inside a part that they share no crease
    with.
    """
    joints = fit.body.point_joints[: fit.body.vertex_count]
    return np.array([_self_overlap(fit.vertices(frame)[0], fit.faces, joints, joints >= 0) for frame in frames])


def coarse_penetration(fit: Fit, frames: np.ndarray) -> Float[np.ndarray, " frames"]:
    """`penetration` on the collision proxy, which is fifteen times quicker, and only of observed parts."""
    body = fit.body
    joints = proxy_joints(fit)
    meshes = pose_points(body, proxy_levers(body, fit.betas), fit.pose(frames))
    known = fit.observed[frames][:, joints]
    return np.array(
        [_self_overlap(mesh, body.proxy_faces, joints, counted) for mesh, counted in zip(meshes, known, strict=True)]
    )


def overlap_between(first: Mesh, second: Mesh) -> float:
    """Two people's overlap in cubic metres: area times depth, over each one's vertices that are inside the other."""
    return _volume_inside(first, second) + _volume_inside(second, first)


def _volume_inside(mesh: Mesh, solid: Mesh) -> float:
    points = mesh.vertices.astype(float)
    vertices = solid.vertices.astype(float)
    faces = solid.faces.astype(np.int64)
    in_box = np.flatnonzero(((points > vertices.min(0)) & (points < vertices.max(0))).all(1))
    if not len(in_box):
        return 0.0
    inside = in_box[igl.fast_winding_number(vertices, faces, points[in_box]) > 0.5]
    if not len(inside):
        return 0.0
    depths = np.sqrt(igl.point_mesh_squared_distance(points[inside], vertices, faces)[0])
    return _vertex_areas(points, mesh.faces.astype(np.int64))[inside] @ depths


def proxy_joints(fit: Fit) -> Int[np.ndarray, " N"]:
    """The joint that mostly carries each vertex of the collision proxy."""
    return joint_weights(proxy_anchors(fit.body).blend(fit.body.skin_weights)).argmax(1)


def _signed_distances(vertices: Float[np.ndarray, "V 3"], faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each point's exact distance from a mesh, negative inside it.

    Only faces that could hold a nearest point go to libigl. Such a face has a corner no further off than the nearest
    vertex is, plus the face's longest edge over √3.
    """
    a, b, c = vertices[faces.T]
    longest = np.sqrt(np.maximum(np.maximum(dot(a - b, a - b), dot(b - c, b - c)), dot(c - a, c - a)))
    tree = KDTree(vertices, balanced_tree=False, compact_nodes=False)
    slack = np.full(len(vertices), np.inf)
    nearest = tree.query(points)[0]
    neighbourhoods = tree.query_ball_point(points, nearest + longest.max())
    for point, bound, around in zip(points, nearest, neighbourhoods, strict=True):
        slack[around] = np.minimum(slack[around], np.linalg.norm(vertices[around] - point, axis=1) - bound)
    faces = faces[slack[faces].min(1) <= longest / np.sqrt(3) + 1e-6]
    squared, face, closest = igl.point_mesh_squared_distance(points.astype(float), vertices.astype(float), faces)
    return np.copysign(np.sqrt(squared), dot(points - closest, vertex_normals(vertices, faces)[faces[face]].sum(1)))


def _vertex_areas(vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"]) -> Float[np.ndarray, " V"]:
    return np.bincount(faces.ravel(), igl.doublearea(vertices, faces).repeat(3) / 6)


def _self_overlap(
    vertices: np.ndarray, faces: np.ndarray, joints: Int[np.ndarray, " V"], counted: Bool[np.ndarray, " V"]
) -> float:
    vertices = vertices.astype(float)
    faces = faces.astype(np.int64)
    parts = PART_OF_JOINT[joints]
    volume = 0.0
    areas = _vertex_areas(vertices, faces)
    lifted = vertices + LIFT * vertex_normals(vertices, faces)
    inside = counted & (igl.fast_winding_number(vertices, faces, lifted) > 0.5)
    for part in np.unique(parts[inside]):
        others = faces[(~CREASES[part, parts] & counted)[faces].all(1)]
        suspects = np.flatnonzero(inside & (parts == part))
        if not len(others):
            continue
        within = suspects[igl.winding_number(vertices, others, vertices[suspects]) > 0.5]
        if len(within):
            volume += areas[within] @ np.sqrt(igl.point_mesh_squared_distance(vertices[within], vertices, others)[0])
    return volume

"""Sites: places on or in the body that follow its shape and its pose."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import igl
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from bodyfit.body.model import Body
from bodyfit.body.skeleton import JOINT_COUNT, bone_joints
from bodyfit.body.skinning import levers_of, pose_points, t_pose
from bodyfit.geometry.arrays import unit


class Anchors(NamedTuple):
    """Places on the body, each a barycentric blend of three of its points."""

    corners: Int[np.ndarray, "S 3"]
    shares: Float[np.ndarray, "S 3"]

    def blend(self, values: Float[np.ndarray, "... P D"]) -> Float[np.ndarray, "... S D"]:
        """Per-point values, such as positions or skin weights, at the anchors."""
        return (values[..., self.corners, :] * self.shares[..., None]).sum(-2)


def named_sites(body: Body, names: Sequence[str]) -> Anchors:
    """The anchors of some of `body.site_names`."""
    rows = [body.site_names.index(name) for name in names]
    return Anchors(body.site_corners[rows], body.site_shares[rows])


def anchor_levers(
    body: Body, betas: Float[np.ndarray, " B"], anchors: Anchors, offsets: np.ndarray | float = 0
) -> Float[np.ndarray, "S bones 3"]:
    """The levers (`body.skinning`) that pose these anchors on one shape. `offsets` are metres in the bind pose."""
    shaped = body.shaped(betas)
    return levers_of(body, shaped[-JOINT_COUNT:], anchors.blend(shaped) + offsets, anchors.blend(body.skin_weights))


def t_posed_sites(body: Body, betas: Float[np.ndarray, " B"], names: Sequence[str]) -> Float[np.ndarray, "S 3"]:
    """Named sites in the T-pose, in metres from the pelvis."""
    return pose_points(body, anchor_levers(body, betas, named_sites(body, names)), t_pose())


def joint_weights(bone_weights: Float[np.ndarray, "S bones"]) -> Float[np.ndarray, "S J"]:
    """Skin weights with each twist helper counted as its joint."""
    return bone_weights @ np.eye(JOINT_COUNT, dtype=np.float32)[bone_joints()]


def site_joints(body: Body, names: Sequence[str]) -> Int[np.ndarray, " S"]:
    """The joint that moves each site most."""
    return joint_weights(named_sites(body, names).blend(body.skin_weights)).argmax(1)


def vertex_normals(vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"]) -> Float[np.ndarray, "V 3"]:
    """Unit normals, each the mean of its faces' weighted by area. Zero for a point that is in no face."""
    a, b, c = vertices[faces.T]
    per_corner = np.cross(b - a, c - a).repeat(3, axis=0)
    return unit(np.stack([np.bincount(faces.ravel(), column, len(vertices)) for column in per_corner.T], axis=1))


def nearest_on_surface(
    vertices: np.ndarray, faces: Int[np.ndarray, "F 3"], points: Float[np.ndarray, "S 3"]
) -> Anchors:
    """The nearest place on a mesh to each point.

    It is sought among the faces round each point's nearest vertices, which is far cheaper than a tree of all the faces.
    """
    vertices = vertices[: faces.max() + 1].astype(float)
    points = points.astype(float)
    near = np.zeros(len(vertices), bool)
    near[KDTree(vertices, balanced_tree=False).query(points, k=12)[1]] = True
    faces = faces[near[faces].any(1)].astype(np.int64)
    _, nearest, closest = igl.point_mesh_squared_distance(points, vertices, faces)
    corners = faces[nearest]
    return Anchors(corners, igl.barycentric_coordinates(closest, *vertices[corners.T]).reshape(-1, 3))


@cache
def spread_vertices(body: Body, spacing: float) -> Int[np.ndarray, " M"]:
    """Indices of vertices about `spacing` metres apart, without the hollows of the mouth and the eyes."""
    vertices = body.template[: body.vertex_count]
    chosen = np.unique(np.floor(vertices / spacing), axis=0, return_index=True)[1]
    # A point 1 cm off the skin of a hollow is near the opposite wall.
    lifted = vertices[chosen] + 0.01 * vertex_normals(vertices, body.faces)[chosen]
    return chosen[KDTree(vertices[::3]).query(lifted)[0] > 0.006]


def proxy_anchors(body: Body) -> Anchors:
    """Where the collision mesh's vertices are on the body, before their offsets."""
    return Anchors(body.proxy_corners, body.proxy_shares)


def proxy_levers(body: Body, betas: Float[np.ndarray, " B"]) -> Float[np.ndarray, "N bones 3"]:
    """The levers that pose the collision mesh on one shape."""
    return anchor_levers(body, betas, proxy_anchors(body), body.proxy_offsets)

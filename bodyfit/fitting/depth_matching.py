"""Where the depth cameras see the skin, given a pose that is nearly right.

Each of some points on the skin is looked up in every image that it faces. What is seen there counts only if it is about
as far away as the point: furniture, other people and the subject's own limbs are well in front, and the room behind.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import map_coordinates

from bodyfit.body.model import Body
from bodyfit.body.placement import skin_jacobians
from bodyfit.body.sites import Anchors, anchor_levers, named_sites, spread_vertices, vertex_normals
from bodyfit.body.skeleton import JOINT, SUBTREE
from bodyfit.body.skinning import Pose, pose_points
from bodyfit.capture.depth import Depth
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.projection import project, to_camera
from bodyfit.geometry.rotations import rotate

SPACING = 0.06
LEAST_FACING = 0.45
"""The cosine between the skin's normal and the way to the camera. Near the outline, depth mixes with what is behind."""
REACH = 0.045
"""Metres in front of or behind a point within which a surface may be its own."""
NOISE_AT_ONE_METRE = 0.001
"""A stereo camera's noise grows with the square of the distance."""
SKIN_NOISE = 0.005
USUAL_SPEED = 0.5
"""Metres by which skin differs from the mesh, and metres a second."""


class Planes(NamedTuple):
    """For each frame and point, the plane in which the cameras see the skin there."""

    normals: Float[np.ndarray, "T D 3"]
    heights: Float[np.ndarray, "T D"]
    """Of the plane above the origin, along its normal, in metres."""
    precision: Float[np.ndarray, "T D"]
    """Per m². Zero where no camera sees the point."""

    def at(self, frames: slice | np.ndarray) -> "Planes":
        return Planes(*(field[frames] for field in self))


class Patches(NamedTuple):
    """D points spread over the skin."""

    anchors: Anchors
    levers: Float[np.ndarray, "D bones 3"]
    normals: Float[np.ndarray, "D 3"]
    """In the bind pose."""


def patches_of(body: Body, betas: Float[np.ndarray, " B"]) -> Patches:
    anchors = _anchors(body)
    normals = anchors.blend(vertex_normals(body.shaped(betas), body.faces))
    return Patches(anchors, anchor_levers(body, betas, anchors), normals)


def no_planes(frame_count: int, patches: Patches) -> Planes:
    shape = frame_count, len(patches.levers)
    return Planes(np.zeros((*shape, 3), np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.float32))


def planes_seen(body: Body, patches: Patches, depth: Depth, poses: Pose) -> Planes:
    """The poses have all 52 joints."""
    points = pose_points(body, patches.levers, poses)
    normals = unit(rotate(skin_jacobians(body, patches.anchors.blend(body.skin_weights), poses), patches.normals))
    planes = no_planes(len(points), patches)
    for frame, exposures in enumerate(depth.exposures):
        lifts, certainty = np.zeros((2, points.shape[1]))
        for camera, read, late in exposures:
            distances = to_camera(camera, points[frame])[0, :, 2]
            sight = camera.positions - points[frame]
            pixels = project(camera, points[frame])[0].T[::-1]
            nearer = distances - map_coordinates(read(), pixels, order=1, cval=np.nan, prefilter=False)
            facing = dot(unit(sight), normals[frame])
            noise = NOISE_AT_ONE_METRE * distances**2
            is_skin = (facing > LEAST_FACING) & (distances > 0) & (np.abs(nearer) * facing < REACH)
            # Seen aslant, the noise along the ray matters less, but a pixel spans more of the skin's curve.
            weights = is_skin / (
                (noise * facing) ** 2 + (0.002 / facing.clip(0.1) ** 2) ** 2 + (USUAL_SPEED * late) ** 2
            )
            lifts += weights * np.nan_to_num(nearer / distances * dot(sight, normals[frame]))
            certainty += weights
        planes.normals[frame] = normals[frame]
        planes.heights[frame] = dot(points[frame], normals[frame]) + lifts / np.maximum(certainty, 1e-9)
        planes.precision[frame] = certainty / (1 + certainty * SKIN_NOISE**2)
    return planes


@cache
def _anchors(body: Body) -> Anchors:
    """Not on the hands, which are a few pixels wide, or the scalp, which hair hides."""
    vertices = spread_vertices(body, SPACING)
    on_hand = (SUBTREE[JOINT["left_wrist"]] | SUBTREE[JOINT["right_wrist"]])[body.point_joints[vertices]]
    above_the_ears = body.template[vertices, 1] > named_sites(body, ["left_ear"]).blend(body.template)[0, 1]
    vertices = vertices[~on_hand & ~(above_the_ears & (body.point_joints[vertices] == JOINT["head"]))]
    return Anchors(vertices[:, None], np.ones((len(vertices), 1), np.float32))

"""Labels for every pixel of a camera's image: which part of a person it shows and how far off, and what is hidden."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from bodyfit.body.fit import Fit
from bodyfit.body.joint_sets import joints_among
from bodyfit.body.model import Body
from bodyfit.body.sites import joint_weights
from bodyfit.body.skeleton import BODY_JOINT_COUNT, CARRIERS, JOINT_COUNT, JOINT_NAMES
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import NEAREST_DEPTH, Cameras, project
from bodyfit.render.raster import rasterise

PART_NAMES = ("background", *JOINT_NAMES[:BODY_JOINT_COUNT])
"""A part is the skin that a joint moves, so `left_knee` is the left shank. The fingers are in the wrist's."""
OUTSIDE, HIDDEN, VISIBLE = range(3)
"""A keypoint's visibility, numbered as in COCO."""
OWN_SKIN_DEPTHS = 1.5
OWN_SKIN_MARGIN = 0.04
"""A keypoint's own skin lies within so many times its usual depth under the skin, and so many metres more."""
SPINE = ("spine1", "spine2", "spine3", "neck", "head")
"""They lie just under the back's skin, but are seen from the front too. So they get the pelvis's depth."""
DIRECTIONS = unit(np.array([step for step in product((-1.0, 0, 1), repeat=3) if any(step)]))


class DenseLabels(NamedTuple):
    """One person in one image. Where someone else is in front of them, they are absent."""

    parts: UInt8[np.ndarray, "H W"]
    """Indices into `PART_NAMES`."""
    depth: Float[np.ndarray, "H W"]
    """Metres along the camera's axis, and 0 off the person."""
    visibility: UInt8[np.ndarray, " N"]


class Labeller:
    """Labels the frames of one person in one camera.

    A keypoint is mostly a joint, which is always under some skin. So it counts as visible if the skin that covers its
    pixel is its own: near to it on the unposed body. A hand on a knee hides the knee, and a head hides its own nose.

    Args:
        lens: One camera, at the origin of the fit's axes.
        fit: In that camera's frame.
        keypoint_names: As `body.joint_sets` names them.
    """

    def __init__(self, lens: Cameras, fit: Fit, keypoint_names: Sequence[str]) -> None:
        self._lens = lens
        self._fit = fit
        self._names = keypoint_names
        unposed = fit.body.shaped(fit.betas)
        self._unposed_faces = unposed[fit.faces].mean(1)
        self._unposed_keypoints = joints_among(fit.body, unposed[None], keypoint_names)[0]
        depths = np.array([_usual_depth(self._unposed_faces - point) for point in self._unposed_keypoints])
        depths[np.isin(keypoint_names, SPINE)] = _usual_depth(self._unposed_faces - unposed[-JOINT_COUNT])
        self._reach = OWN_SKIN_DEPTHS * depths + OWN_SKIN_MARGIN

    def labels(self, row: int, others: Sequence[Mesh]) -> DenseLabels:
        """Of one row of the fit, among the meshes of the other people there."""
        fit = self._fit
        points = fit.points(row)
        triangles = np.concatenate([points[0, fit.faces], *(mesh.vertices[mesh.faces] for mesh in others)])
        face, depth = _nearest_faces(self._lens, triangles)
        is_own = (face >= 0) & (face < len(fit.faces))
        parts = np.zeros(face.shape, np.uint8)
        parts[is_own] = _parts_of_faces(fit.body.plain)[face[is_own]]

        keypoints = joints_among(fit.body, points, self._names)[0]
        is_within = is_in_image(self._lens, keypoints)
        x, y = np.round(project(self._lens, keypoints)[0] * is_within[:, None]).astype(int).T
        skin = self._unposed_faces[np.where(is_own[y, x], face[y, x], 0)]
        is_own_skin = is_own[y, x] & (np.linalg.norm(skin - self._unposed_keypoints, axis=1) < self._reach)
        is_visible = is_own_skin | (depth[y, x] > keypoints[:, 2])
        visibility = np.where(is_within, np.where(is_visible, VISIBLE, HIDDEN), OUTSIDE)
        return DenseLabels(parts, np.where(is_own, depth, 0), visibility.astype(np.uint8))


def is_in_image(lens: Cameras, points: Float[np.ndarray, "... N 3"]) -> Bool[np.ndarray, "... N"]:
    """Whether points in a camera's frame fall on one of its pixels."""
    pixels = np.round(project(lens, points)[..., 0, :, :])
    return ((pixels >= 0) & (pixels < lens.size[0])).all(-1) & _is_projectable(lens, points)


def _is_projectable(lens: Cameras, points: Float[np.ndarray, "... N 3"]) -> Bool[np.ndarray, "... N"]:
    """False behind the camera, and so far aside that the lens's polynomial has turned back toward the image."""
    outward = (project(lens, points * (1.01, 1.01, 1)) - project(lens, points))[..., 0, :, :]
    return ((outward * points[..., :2]).sum(-1) >= 0) & (points[..., 2] > NEAREST_DEPTH)


def _usual_depth(skin: Float[np.ndarray, "F 3"]) -> float:
    """The median, over all directions, of the origin's distance from the skin. It is 0 where it looks out freely."""
    distances = np.full(len(DIRECTIONS), np.inf)
    np.minimum.at(distances, (skin @ DIRECTIONS.T).argmax(1), np.linalg.norm(skin, axis=1))
    return float(np.median(np.nan_to_num(distances, posinf=0)))


def _nearest_faces(
    lens: Cameras, triangles: Float[np.ndarray, "F 3 3"]
) -> tuple[Int[np.ndarray, "H W"], Float[np.ndarray, "H W"]]:
    """The index of the triangle that each pixel shows, or −1; and its depth, or infinity."""
    corners = triangles.reshape(-1, 3).astype(float)
    drawn = np.arange(len(corners)).reshape(-1, 3)[_is_projectable(lens, corners).reshape(-1, 3).all(1)]
    numbers, depth = rasterise(lens, corners, drawn, 1.0 + np.arange(len(corners)) // 3)
    return np.round(numbers).astype(np.int32) - 1, depth


@lru_cache(maxsize=4)
def _parts_of_faces(body: Body) -> UInt8[np.ndarray, " F"]:
    part_weights = joint_weights(body.skin_weights) @ np.eye(BODY_JOINT_COUNT)[CARRIERS]
    return (1 + part_weights[body.faces].sum(1).argmax(1)).astype(np.uint8)

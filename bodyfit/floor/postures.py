"""A few solved frames, as the search for the floor reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, skin_jacobians
from bodyfit.body.sites import anchor_levers, spread_vertices
from bodyfit.body.skeleton import JOINT, LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.body.skinning import Pose, joint_levers, pose_points
from bodyfit.floor.skin import ANKLES, WRISTS, skin_of, vertex_anchors
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import rotate

FEWEST_TRUNK_MARKERS = 4


class Postures(NamedTuple):
    """N frames. Lengths are in metres."""

    points: Float[np.ndarray, "N S 3"]
    """The body's outline, without toes and fingers. NaN on any bone that has no data."""
    soles: Float[np.ndarray, "N rows 3"]
    """Those of them that are on the feet."""
    feet: Float[np.ndarray, "N 2 3 3"]
    """Each foot's orientation."""
    sole_middles: Float[np.ndarray, "N 2 3"]
    feet_seen: Bool[np.ndarray, "N 2"]
    joints: Float[np.ndarray, "N J 3"]
    centres: Float[np.ndarray, "N 3"]
    """Of the skin, which is near the centre of mass."""
    markers_facing: Float[np.ndarray, "N 3"]
    """The mean of the skin's normals under the trunk's recorded markers. Zero with too few."""
    noise: float
    """By which the data may misplace a foot."""

    @staticmethod
    def of(
        body: Body,
        bound: BoundSites,
        poses: Pose,
        observed: Bool[np.ndarray, "N J"],
        markers_seen: Bool[np.ndarray, "N K"],
        noise: float,
    ) -> "Postures":
        """From poses with all 52 joints, and which joints and markers have data in each."""
        skin = skin_of(body, bound.betas)
        groups = skin.groups
        points = np.where(observed[:, groups.row_joints, None], skin.points(poses), np.nan)
        evenly = spread_vertices(body.plain, 0.06)
        centre = anchor_levers(body, bound.betas, vertex_anchors(evenly)).mean(0)
        return Postures(
            points=points[:, ~groups.is_digit.repeat(np.diff(groups.bounds))],
            soles=points[:, np.isin(groups.row_joints, ANKLES)],
            feet=poses.world[:, ANKLES],
            sole_middles=skin.points(poses, skin.pads[:, :2].ravel()).reshape(-1, 2, 2, 3).mean(2),
            feet_seen=observed[:, ANKLES],
            joints=pose_points(body, joint_levers(body, bound.betas), poses),
            centres=pose_points(body, centre[None], poses)[:, 0],
            markers_facing=_markers_facing(body, bound, poses, markers_seen),
            noise=noise,
        )

    @staticmethod
    def joined(parts: Sequence["Postures"]) -> "Postures":
        *arrays, noises = zip(*parts, strict=True)
        return Postures._make([*map(np.concatenate, arrays), max(noises)])

    @property
    def sole_normals(self) -> Float[np.ndarray, "N 2 3"]:
        """Upward, for a foot that stands."""
        return self.feet[..., 1]

    def lowest(self, plane: Float[np.ndarray, " 4"]) -> Float[np.ndarray, " N"]:
        """The height of each posture's lowest point."""
        return np.fmin.reduce(self.points @ plane[:3], axis=1) + plane[3]

    def lower_foot(self, up: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "N 3"]:
        """The lowest point of either foot. NaN if neither has data."""
        rows = np.nan_to_num(self.soles @ up, nan=np.inf).argmin(1)
        return self.soles[np.arange(len(rows)), rows].astype(float)

    def hands_overhead(self, up: Float[np.ndarray, " 3"]) -> Bool[np.ndarray, " N"]:
        heights = self.joints @ up
        return heights[:, WRISTS].min(1) > heights[:, JOINT["head"]]


def _markers_facing(
    body: Body, bound: BoundSites, poses: Pose, seen: Bool[np.ndarray, "N K"]
) -> Float[np.ndarray, "N 3"]:
    count = seen.shape[1]
    on_trunk = LIMB_OF_JOINT[bound.shows[:count].argmax(1)] == LIMB_NAMES.index("trunk")
    counted = seen & on_trunk & (bound.noise == 0)
    if not counted.any():
        return np.zeros((len(seen), 3))
    normals = unit(rotate(skin_jacobians(body, bound.weights[:count], poses), bound.normals))
    totals = counted.sum(1, keepdims=True)
    return (normals * counted[..., None]).sum(1) / np.maximum(totals, 1) * (totals >= FEWEST_TRUNK_MARKERS)

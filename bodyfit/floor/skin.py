"""The skin in small groups of vertices, and how high the lowest vertex of each is above a plane."""

from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, anchor_levers
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES, SIDES
from bodyfit.body.skinning import Pose, apply_levers, bone_orientations
from bodyfit.capture.fit import CONTACT_NAMES
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import rotate

DIRECTION_COUNT = 100
"""A group's outline is its outermost vertex in each of so many directions. No other vertex is 4 mm beyond those."""
REACH = 0.1
"""Metres above the plane, beyond which a height need not be exact."""
SINKING = 0.002
"""Metres by which the skin may be in the floor."""
NO_PART = -1
ANKLES = np.array([JOINT[f"{side}_ankle"] for side in SIDES])
TOES = np.array([JOINT[f"{side}_foot"] for side in SIDES])
WRISTS = np.array([JOINT[f"{side}_wrist"] for side in SIDES])
SOLE_HEIGHT = 0.02
"""Metres. A foot's outline has all its vertices up to here, since a sole that bends is not convex."""

_UPWARD = (0, 1, 0)
_FORWARD = (0, 0, 1)
_HALVES = {
    "pelvis": (_FORWARD, "pelvis", "pelvis"),
    "spine": (_FORWARD, "back", "chest"),
    "collar": (_FORWARD, "back", "chest"),
    "neck": (_FORWARD, "", ""),
    "head": (_UPWARD, "head", "head"),
    "hip": (_UPWARD, "{side}_knee", "pelvis"),
    "knee": (_UPWARD, "", "{side}_knee"),
    "ankle": (_FORWARD, "{side}_heel", "{side}_toe"),
    "foot": (_FORWARD, "{side}_toe", "{side}_toe"),
    "shoulder": ((1, 0, 0), "", "{side}_elbow"),
    "elbow": ((1, 0, 0), "{side}_elbow", ""),
    "wrist": ((1, 0, 0), "{side}_hand", "{side}_hand"),
}
"""How the skin of each joint is cut in two: along which axis of the T-pose, for the left side, and the contact that
each half makes."""


class Groups(NamedTuple):
    """G groups of vertices: two for each of the body's joints, and one for each joint of a finger."""

    vertices: Int[np.ndarray, " S"]
    """Of the mesh, group by group."""
    bounds: Int[np.ndarray, " G+1"]
    """Where each group begins among `vertices`."""
    joints: Int[np.ndarray, " G"]
    parts: Int[np.ndarray, " G"]
    """Indices into `CONTACT_NAMES`, or `NO_PART`."""

    @property
    def rows(self) -> list[slice]:
        """Each group's place among `vertices`."""
        return [slice(first, last) for first, last in pairwise(self.bounds)]

    @property
    def row_joints(self) -> Int[np.ndarray, " S"]:
        """The joint of each of `vertices`."""
        return self.joints.repeat(np.diff(self.bounds))

    @property
    def soles(self) -> Int[np.ndarray, "2 2"]:
        """For each foot, the groups of its heel and of its ball."""
        return np.array([np.flatnonzero(self.joints == ankle) for ankle in ANKLES])

    @property
    def is_digit(self) -> Bool[np.ndarray, " G"]:
        """Whether each group is of toes or fingers, whose bend few markers show."""
        return (self.joints >= BODY_JOINT_COUNT) | np.isin(self.joints, TOES)


class Lowest(NamedTuple):
    """The lowest vertex of each group in each frame."""

    heights: Float[np.ndarray, "T G"]
    """Metres above the plane. Exact below `REACH`."""
    rows: Int[np.ndarray, "T G"]
    """Among `Groups.vertices`."""


class Skin:
    """One subject's vertices, ready to be measured against a plane.

    Args:
        body: The subject's model.
        groups: Of the whole mesh, or its `outline`.
        levers: Of the groups' vertices, on the joints that the poses will have.
    """

    def __init__(self, body: Body, groups: Groups, levers: Float[np.ndarray, "S bones 3"]) -> None:
        self.body = body
        self.groups = groups
        self.levers = levers

    def points(self, poses: Pose, rows: np.ndarray | slice = slice(None)) -> Float[np.ndarray, "T rows 3"]:
        """Where these of the vertices are, in metres."""
        return apply_levers(self.levers[rows], self._bones(poses)) + as_float32(poses.pelvis[:, None])

    def lowest(self, poses: Pose, plane: Float[np.ndarray, " 4"]) -> Lowest:
        """Only the groups that are near the plane are looked at, so this takes far less time than posing the mesh."""
        normal = as_float32(plane[:3])
        up_in_bones = (normal @ self._bones(poses)).reshape(len(poses.pelvis), -1)
        pelvis_heights = as_float32(poses.pelvis @ plane[:3] + plane[3])[:, None]
        firsts = self.groups.bounds[:-1]
        heights = up_in_bones @ self.levers[firsts].reshape(len(firsts), -1).T + pelvis_heights
        rows = np.tile(firsts, (len(heights), 1))
        is_near = heights < REACH + self._sizes
        for group in np.flatnonzero(is_near.any(0)):
            frames = np.flatnonzero(is_near[:, group])
            columns, levers = self._used_levers[group]
            of_vertices = up_in_bones[:, columns][frames] @ levers
            lowest = of_vertices.argmin(1)
            rows[frames, group] += lowest
            heights[frames, group] = of_vertices[np.arange(len(frames)), lowest] + pelvis_heights[frames, 0]
        return Lowest(heights, rows)

    def lowest_if_tilted(
        self, poses: Pose, normals: Float[np.ndarray, "N 3"], groups: np.ndarray
    ) -> Int[np.ndarray, "T groups*N"]:
        """The rows of the lowest vertex of each of these groups, if each of these directions were up."""
        up_in_bones = np.einsum("nc,tbck->tnbk", as_float32(normals), self._bones(poses), optimize=True)
        up_in_bones = up_in_bones.reshape(len(poses.pelvis) * len(normals), -1)
        rows = []
        for group in groups:
            columns, levers = self._used_levers[group]
            rows.append(self.groups.bounds[group] + (up_in_bones[:, columns] @ levers).argmin(1))
        return np.column_stack(rows).reshape(len(poses.pelvis), -1)

    @cached_property
    def pads(self) -> Int[np.ndarray, "2 pads"]:
        """For each foot, the rows of three vertices that fix it: under the heel, under the ball, and over the heel."""
        in_t_pose = self.levers.sum(1)
        groups = self.groups.rows

        def outermost(group: int, direction: tuple[float, float, float]) -> int:
            return groups[group].start + (in_t_pose[groups[group]] @ direction).argmax()

        return np.array(
            [
                [outermost(heel, (0, -1, -0.1)), outermost(ball, (0, -1, 0.1)), outermost(heel, (0, 1, 0))]
                for heel, ball in self.groups.soles
            ]
        )

    def _bones(self, poses: Pose) -> Float[np.ndarray, "T bones 3 3"]:
        return as_float32(bone_orientations(poses.world, self.body.twist_axes))

    @cached_property
    def _sizes(self) -> Float[np.ndarray, " G"]:
        """How far any vertex of a group can be from its first, in any pose."""
        return np.array(
            [
                np.linalg.norm(self.levers[rows] - self.levers[rows.start], axis=-1).sum(1).max()
                for rows in self.groups.rows
            ]
        )

    @cached_property
    def _used_levers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Most of a group's levers are zero: all but those of the bones between it and the pelvis."""
        by_group = (self.levers[rows].reshape(rows.stop - rows.start, -1) for rows in self.groups.rows)
        return [(np.flatnonzero(levers.any(0)), levers[:, levers.any(0)].T.copy()) for levers in by_group]


def skin_of(body: Body, betas: Float[np.ndarray, " B"], whole: bool = False) -> Skin:
    """For poses with all 52 joints: the `whole` mesh, or else only its outline, which is quicker."""
    return _skin_of(body, tuple(as_float32(betas).tolist()), whole)


@lru_cache(maxsize=4)
def _skin_of(body: Body, betas: tuple[float, ...], whole: bool) -> Skin:
    groups = _whole_mesh(body.plain) if whole else outline(body)
    return Skin(body, groups, anchor_levers(body, np.array(betas), vertex_anchors(groups.vertices)))


def vertex_anchors(vertices: Int[np.ndarray, " S"]) -> Anchors:
    return Anchors(vertices[:, None], np.ones((len(vertices), 1), np.float32))


def outline(body: Body) -> Groups:
    """Only the vertices that can be the lowest of their group."""
    return _outline(body.plain)


@cache
def _whole_mesh(body: Body) -> Groups:
    points = _in_own_bones(body)
    members = []
    joints = []
    parts = []
    for joint, name in enumerate(JOINT_NAMES):
        vertices = np.flatnonzero(body.point_joints[: body.vertex_count] == joint)
        if not len(vertices):
            continue
        side = name.partition("_")[0]
        if joint < BODY_JOINT_COUNT:
            axis, *contacts = _HALVES[name.rpartition("_")[2].rstrip("123")]
            along = points[vertices] @ (np.array(axis) * (-1 if side == "right" else 1, 1, 1))
            is_first = along < (along.min() + along.max()) / 2
            members += [vertices[is_first], vertices[~is_first]]
        else:
            contacts = ["{side}_hand"]
            members.append(vertices)
        joints += [joint] * len(contacts)
        parts += [CONTACT_NAMES.index(part.format(side=side)) if part else NO_PART for part in contacts]
    return Groups(np.concatenate(members), _bounds(members), np.array(joints), np.array(parts))


@cache
def _outline(body: Body) -> Groups:
    whole = _whole_mesh(body)
    points = _in_own_bones(body)
    members = []
    for rows, joint in zip(whole.rows, whole.joints, strict=True):
        vertices = whole.vertices[rows]
        directions = _spread_directions(DIRECTION_COUNT if joint < BODY_JOINT_COUNT else DIRECTION_COUNT // 3)
        kept = (points[vertices] @ directions.T).argmax(0)
        if joint in ANKLES or joint in TOES:
            heights = points[vertices, 1]
            kept = np.append(kept, np.flatnonzero(heights < heights.min() + SOLE_HEIGHT))
        members.append(vertices[np.unique(kept)])
    return whole._replace(vertices=np.concatenate(members), bounds=_bounds(members))


def _bounds(members: list[np.ndarray]) -> Int[np.ndarray, " G+1"]:
    return np.cumsum([0, *map(len, members)])


def _in_own_bones(body: Body) -> Float[np.ndarray, "V 3"]:
    """The mean shape's vertices, each turned with its bone into the T-pose's axes."""
    count = body.vertex_count
    return rotate(body.bind_turns[body.point_joints[:count]], body.template[:count])


def _spread_directions(count: int) -> Float[np.ndarray, "count 3"]:
    """A Fibonacci lattice on the sphere, from straight down to straight up."""
    heights = np.linspace(-1, 1, count)
    angles = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), heights, radii * np.sin(angles)])

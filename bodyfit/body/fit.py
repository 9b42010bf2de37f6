"""A fit together with the body that turns it into meshes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from bodyfit.body.model import Body, default_body
from bodyfit.body.placement import Placed
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_COUNT, JOINT_NAMES, to_local, to_world
from bodyfit.body.skinning import Pose, joint_levers, pose_from_parameters, pose_points, vertex_levers
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import FORMAT_VERSION, UP_AXES, FitArrays, up_vector
from bodyfit.capture.take import Take
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle

FEET = [JOINT["left_ankle"], JOINT["right_ankle"]]
Frames = int | slice | Sequence[int] | np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Fit(FitArrays):
    """The arrays of a fit's file as attributes, and its mesh."""

    @property
    def body(self) -> Body:
        body = default_body()
        if self.model != body.identity:
            raise InputError(f"This fit was made with the body model {self.model}, not with {body.identity}.")
        return body

    @property
    def faces(self) -> Int[np.ndarray, "F 3"]:
        return self.body.faces

    def pose(self, frames: Frames = slice(None)) -> Pose:
        rows = (
            frames
            if isinstance(frames, slice)
            else np.atleast_1d(np.arange(len(self))[np.asarray(frames) if np.size(frames) else []])
        )
        return pose_from_parameters(self.body, self.betas, self.poses[rows], self.transl[rows])

    def vertices(self, frames: Frames = slice(None)) -> Float[np.ndarray, "frames V 3"]:
        """The mesh in these rows of the fit, counted from 0. Each takes 150 kB."""
        return pose_points(self.body, self._vertex_levers, self.pose(frames))

    @cached_property
    def _vertex_levers(self) -> Float[np.ndarray, "V bones 3"]:
        return vertex_levers(self.body, self.betas)

    def __repr__(self) -> str:
        return f"<Fit: {len(self)} frames at {self.fps:g} Hz, {len(self.marker_labels)} markers, {self.up_axis} up>"


class Track(NamedTuple):
    """What tracking finds in each frame."""

    poses: Float[np.ndarray, "T J 3"]
    pelvis: Float[np.ndarray, "T 3"]
    status: UInt8[np.ndarray, " T"]
    observed: Bool[np.ndarray, "T J"]

    @staticmethod
    def of(poses: Pose, status: np.ndarray, observed: np.ndarray) -> "Track":
        angles = to_axis_angle(to_local(poses.world)).astype(np.float32)
        return Track(angles, poses.pelvis.astype(np.float32), status.astype(np.uint8), observed)


def packed(body: Body, placed: Placed, take: Take, track: Track, settings: str, up_axis: str | None) -> Fit:
    levers = np.concatenate([joint_levers(body, placed.betas), placed.levers[: len(take.markers.labels)]])
    joints = np.empty(track.poses.shape, np.float32)
    markers = np.empty(take.markers.positions.shape, np.float32)
    for block in blocks(len(take)):
        pose = Pose(to_world(from_axis_angle(track.poses[block])), track.pelvis[block])
        joints[block], markers[block] = np.split(pose_points(body, levers, pose), [JOINT_COUNT], axis=1)
    return Fit(
        format_version=FORMAT_VERSION,
        model=body.identity,
        settings=settings,
        fps=take.fps,
        first_frame=take.first_frame,
        up_axis=up_axis or find_up_axis(joints[:: 1 + len(joints) // 5000], bool(track.observed[:, FEET].any())),
        betas=placed.betas.astype(np.float32),
        poses=track.poses,
        transl=track.pelvis - body.shaped(placed.betas)[-JOINT_COUNT],
        joints=joints,
        joint_names=np.array(JOINT_NAMES),
        markers=markers,
        marker_labels=np.array(take.markers.labels, str),
        status=track.status,
        observed=track.observed,
    )


def blocks(frame_count: int) -> list[slice]:
    """Few enough frames at a time that the memory needed does not grow with the take."""
    return [slice(first, first + 1024) for first in range(0, frame_count, 1024)]


def find_up_axis(joints: Float[np.ndarray, "T J 3"], has_feet: bool = True) -> str:
    """The axis along which the body rests on a floor at zero, and tends to stand. The floor tells for one who lies."""
    base = joints[:, FEET].mean(1) if has_feet else joints[:, JOINT["spine1"]]
    standing = unit(joints[:, JOINT["head"]] - base).mean(0)

    def score(axis: str) -> float:
        lowest = (joints[:, :BODY_JOINT_COUNT] @ up_vector(axis)).min(1)
        on_floor = np.mean((lowest > -0.05) & (lowest < 0.15)) * (np.percentile(lowest, 2) > -0.1)
        return standing @ up_vector(axis) + 1.5 * on_floor * has_feet + 0.4 * (axis in ("+y", "+z"))

    return max(UP_AXES, key=score)

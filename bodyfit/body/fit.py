"""A fit together with the body that turns it into meshes."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from bodyfit.body.correctives import marker_corrections
from bodyfit.body.detail import with_detail
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import Body, body_of
from bodyfit.body.placement import BoundSites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_COUNT, JOINT_NAMES, to_local, to_world
from bodyfit.body.skinning import Pose, joint_levers, pose_from_parameters, pose_points, vertex_levers
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import CONTACT_NAMES, FORMAT_VERSION, NO_FLOOR, UP_AXES, FitArrays, up_vector
from bodyfit.capture.props import Prop, prop_arrays
from bodyfit.capture.take import TakeData
from bodyfit.geometry.arrays import as_float32, unit
from bodyfit.geometry.rotations import from_6d, from_axis_angle, rotation_between, to_6d, to_axis_angle
from bodyfit.geometry.tracks import interpolate_track

FEET = [JOINT["left_ankle"], JOINT["right_ankle"]]
type Frames = int | slice | Sequence[int] | np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Fit(FitArrays):
    """One subject's pose in every frame of one take, in metres and in the input's own axes.

    Every key of the fit's file is an attribute: `joints` (T, 52, 3), `poses` (T, 52, 3) as axis-angle from each joint's
    parent, `transl`, `betas`, `markers`, `status` and so on. `vertices` and `faces` give its mesh.
    """

    @property
    def body(self) -> Body:
        """The body model that it is in, with the subject's `detail`. `body.shaped(betas)` is their unposed body."""
        return with_detail(body_of(self.model), self.detail)

    @property
    def faces(self) -> Int[np.ndarray, "F 3"]:
        """The mesh's triangles, as indices into `vertices`."""
        return self.body.faces

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why its frames are `DOUBTFUL`, and what would settle each doubt. Empty for most fits."""
        return tuple(json.loads(self.settings).get("doubts", ()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as an npz file, which `bodyfit.load` and `numpy.load` read.

        The file appears only once it is whole, so a failure leaves any earlier one as it was.

        Args:
            path: Its name must end in .npz, and by custom in .fit.npz. Missing folders are made.
        """
        from bodyfit.io.fit_npz import write_fit  # The one import against the layers: see pyproject.toml.

        if Path(path).suffix.lower() != ".npz":
            raise InputError(f"{path}: a fit's name must end in .fit.npz. `bodyfit.export` writes other formats.")
        write_fit(Path(path), self)

    def pose(self, frames: Frames = slice(None)) -> Pose:
        """Each joint's world rotation and the pelvis's position, in these rows of the fit."""
        rows = frames
        if not isinstance(frames, slice):
            rows = np.atleast_1d(np.arange(len(self))[np.asarray(frames) if np.size(frames) else []])
        return pose_from_parameters(self.body, self.betas, self.poses[rows], self.transl[rows])

    def vertices(self, frames: Frames = slice(None)) -> Float[np.ndarray, "frames V 3"]:
        """The mesh's vertices, in metres.

        Args:
            frames: A row of the fit, counted from 0, or a slice or a list of them. Each takes 150 kB.
        """
        if len(self.body.pose_directions):
            return self.points(frames)[:, :-JOINT_COUNT]
        return pose_points(self.body, self._vertex_levers, self.pose(frames))

    def points(self, frames: Frames) -> Float[np.ndarray, "frames P 3"]:
        """The vertices and then the joints in these rows of the fit, in metres."""
        return posed_points(self.body, self.betas[None], self.pose(frames))

    def with_shape(self, body: Body, betas: Float[np.ndarray, " B"]) -> "Fit":
        """A copy on another body. Follow it with `with_pose`, since `transl` and `joints` are left as they were."""
        return replace(self, model=body.identity, betas=as_float32(betas), detail=body.detail)

    def with_pose(self, pose: Pose) -> "Fit":
        """A copy with another pose in every row. Its `poses`, `transl` and `joints` follow, but not `markers`."""
        return replace(
            self,
            poses=as_float32(to_axis_angle(to_local(pose.world))),
            transl=as_float32(pose.pelvis - self.body.rest_pelvis(self.betas)),
            joints=pose_points(self.body, joint_levers(self.body, self.betas), pose),
        )

    def with_props(self, props: Sequence[Prop]) -> "Fit":
        """A copy with these props in place of its own. Each has a pose for every row."""
        return replace(self, **prop_arrays(props, len(self)))

    def at(self, rows: Float[np.ndarray, " N"], fps: float) -> "Fit":
        """Resample the fit, interpolating rotations in their 6D form.

        Args:
            rows: Of this fit. They need not be whole numbers.
            fps: The frame rate that the result is said to have.
        """
        nearest = np.round(rows).astype(int)
        rows = np.round(rows, 4)
        needed = np.unique((np.floor(rows).astype(int)[:, None] + np.arange(-1, 3)).clip(0, len(self) - 1))
        pose = self.pose(needed)
        rows_among_needed = np.searchsorted(needed, np.floor(rows)) + rows % 1
        local = from_6d(interpolate_track(to_6d(to_local(pose.world)), rows_among_needed))
        return replace(
            self,
            fps=fps,
            first_frame=self.first_frame + int(nearest[0]),
            markers=interpolate_track(self.markers, rows),
            status=self.status[nearest],
            observed=self.observed[nearest],
            joint_error=self.joint_error[nearest],
            **prop_arrays([prop.at(rows) for prop in self.props], len(rows)),
            contact=self.contact[nearest],
        ).with_pose(Pose(to_world(local), interpolate_track(pose.pelvis[:, None], rows_among_needed)[:, 0]))

    def moved(self, rotation: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, " 3"]) -> "Fit":
        """The fit in other axes, such as a camera's: each point x becomes rotation @ x + translation."""
        pose = self.pose()
        rotated = self.with_pose(Pose(rotation @ pose.world, pose.pelvis @ rotation.T + translation))
        rotated = rotated.with_props([prop.moved(rotation, translation) for prop in self.props])
        normal = rotation @ self.floor[:3]
        floor = np.append(normal, self.floor[3] - normal @ translation)
        return replace(rotated, markers=as_float32(self.markers @ rotation.T + translation), floor=floor)

    def upright_transform(self, up_axis: str) -> tuple[Float[np.ndarray, "3 3"], Float[np.ndarray, " 3"]]:
        """The rotation and the translation, as `moved` takes them, that stand the fit on a level floor at zero.

        It is the smallest turn that does so, and a shift along the new up axis. A fit with no floor is only turned, so
        that its own `up_axis` points up.

        Args:
            up_axis: The axis that is to point up, such as "+y".
        """
        old = up_vector(self.up_axis)
        new = up_vector(up_axis)
        turn = rotation_between(old, new) if old @ new > -1 else np.diag(np.where(np.roll(np.abs(old), 1), 1.0, -1.0))
        return turn @ rotation_between(self.up, old), new * (self.floor[3] if self.has_floor else 0.0)

    def upright(self, up_axis: str) -> "Fit":
        """The fit standing on a level floor at zero, with this axis, such as "+y", pointing up."""
        return replace(self.moved(*self.upright_transform(up_axis)), up_axis=up_axis)

    @cached_property
    def _vertex_levers(self) -> Float[np.ndarray, "V bones 3"]:
        return vertex_levers(self.body, self.betas)

    def __repr__(self) -> str:
        return f"<Fit: {len(self)} frames at {self.fps:g} Hz, {len(self.marker_labels)} markers, {self.up_axis} up>"


class TrackedPoses(NamedTuple):
    """What tracking finds in each frame."""

    poses: Float[np.ndarray, "T J 3"]
    pelvis: Float[np.ndarray, "T 3"]
    status: UInt8[np.ndarray, " T"]
    observed: Bool[np.ndarray, "T J"]
    joint_error: Float[np.ndarray, "T J"]

    @staticmethod
    def of(
        poses: Pose, status: np.ndarray, observed: np.ndarray, joint_error: np.ndarray | float = np.nan
    ) -> "TrackedPoses":
        """From world rotations, with each frame's status, observed joints and, if known, errors in metres."""
        angles = to_axis_angle(to_local(poses.world)).astype(np.float32)
        errors = np.full(observed.shape, joint_error, np.float32)
        return TrackedPoses(angles, poses.pelvis.astype(np.float32), status.astype(np.uint8), observed, errors)


def fit_from_poses(
    body: Body, bound: BoundSites, take: TakeData, track: TrackedPoses, settings: str, up_axis: str | None
) -> Fit:
    """Pack tracked poses as a fit, with its joints and markers posed.

    Args:
        body: The body model.
        bound: The subject's shape, and their markers' sites on it.
        take: What was tracked, for its labels and its clock.
        track: A pose for each of its frames.
        settings: JSON, for the fit's `settings`.
        up_axis: Such as "+z". None has it found from the motion.
    """
    levers = np.concatenate([joint_levers(body, bound.betas), bound.levers[: len(take.markers.labels)]])
    joints = np.empty(track.poses.shape, np.float32)
    markers = np.empty(take.markers.positions.shape, np.float32)
    for block in frame_blocks(len(take)):
        pose = Pose(to_world(from_axis_angle(track.poses[block])), track.pelvis[block])
        joints[block], markers[block] = np.split(pose_points(body, levers, pose), [JOINT_COUNT], axis=1)
        markers[block] += marker_corrections(body, bound, pose)
    return Fit(
        format_version=FORMAT_VERSION,
        model=body.identity,
        settings=settings,
        fps=take.fps,
        first_frame=take.first_frame,
        up_axis=up_axis or find_up_axis(joints[:: 1 + len(joints) // 5000], bool(track.observed[:, FEET].any())),
        betas=bound.betas.astype(np.float32),
        detail=body.detail,
        poses=track.poses,
        transl=track.pelvis - as_float32(body.rest_pelvis(bound.betas)),
        joints=joints,
        joint_names=np.array(JOINT_NAMES),
        markers=markers,
        marker_labels=np.array(take.markers.labels, str),
        status=track.status,
        observed=track.observed,
        joint_error=track.joint_error,
        **prop_arrays((), len(take)),
        floor=NO_FLOOR,
        contact=np.zeros((len(take), len(CONTACT_NAMES)), bool),
        contact_names=np.array(CONTACT_NAMES),
    )


def frame_blocks(frame_count: int) -> list[slice]:
    """Slices of few enough frames that the memory needed for one does not grow with the take."""
    return [slice(first, first + 1024) for first in range(0, frame_count, 1024)]


def find_up_axis(joints: Float[np.ndarray, "T J 3"], has_feet: bool = True) -> str:
    """The axis along which the body tends to stand, and to rest on a floor at zero. The floor tells for one who lies.

    Args:
        joints: In metres.
        has_feet: Whether the data show the feet. If not, only the trunk's direction counts.
    """
    base = joints[:, FEET].mean(1) if has_feet else joints[:, JOINT["spine1"]]
    standing = unit(joints[:, JOINT["head"]] - base).mean(0)

    def score(axis: str) -> float:
        lowest = (joints[:, :BODY_JOINT_COUNT] @ up_vector(axis)).min(1)
        on_floor = np.mean((lowest > -0.05) & (lowest < 0.15)) * (np.percentile(lowest, 2) > -0.1)
        return standing @ up_vector(axis) + 1.5 * on_floor * has_feet + 0.4 * (axis in ("+y", "+z"))

    return max(UP_AXES, key=score)

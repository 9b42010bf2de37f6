"""One subject's pose in every frame of one take."""

from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from bodyfit.capture.props import Prop
from bodyfit.capture.records import Record
from bodyfit.geometry.rotations import from_axis_angle

FORMAT_VERSION = 1
UP_AXES = ("+x", "+y", "+z", "-x", "-y", "-z")
CONTACT_NAMES = (
    *("left_heel", "left_toe", "right_heel", "right_toe"),
    *("left_hand", "right_hand", "left_knee", "right_knee", "left_elbow", "right_elbow"),
    *("pelvis", "back", "chest", "head"),
)
NO_FLOOR = np.full(4, np.nan)


class Status(IntFlag):
    """What is wrong with a frame of a fit, as bits. Zero is a converged frame with enough data."""

    NO_DATA = 1
    LITTLE_DATA = 2
    """Fewer than six markers or triangulated keypoints, or under a third of the take's usual number."""
    UNCONVERGED = 4
    OFF_TRACK = 8
    """A limb is far from its data, even after a fresh start."""
    DOUBTFUL = 16
    """The data are met, but by a body that is hard to believe, or by two quite different ones."""


class Quality(Record):
    """A summary of how well a fit meets its data."""

    frames: int
    residual_mm: float | None
    """The mean distance from the markers' sites to their recorded centres."""
    body_reprojection_px: float | None
    hand_reprojection_px: float | None
    """Medians, on the very keypoints that were fitted."""
    jitter: float
    """The joints' mean acceleration in m/s², true movement included."""
    flagged: dict[str, int]
    """How many frames have each bit of `Status`."""
    repairs: dict[str, int] = {}
    """How many edits of each kind the repair made."""
    repaired_share: float = 0.0
    """Of the recorded samples, those that it relabelled or dropped."""
    doubts: tuple[str, ...] = ()
    """Why its frames are `DOUBTFUL`."""

    @property
    def fault(self) -> str | None:
        """Why the fit as a whole can't be trusted, or None if it can."""
        with_data = self.frames - self.flagged["no_data"]
        meanings = {"off_track": "A limb is far from its data", "unconverged": "The solver did not settle"}
        for flag, meaning in meanings.items():
            if self.flagged[flag] > with_data / 2:
                return (
                    f"{meaning} in {self.flagged[flag]} of {self.frames} frames. Check the labels, the lambdas, the "
                    "cameras, and that the take is this subject's."
                ) + "".join(f" {doubt}" for doubt in self.doubts)
        return None


@dataclass(frozen=True)
class FitArrays:
    """The keys of a fit's file. Lengths are in metres, in the input's own axes."""

    format_version: int
    model: str
    """The body model's name, a colon, and its SHA-256."""
    settings: str
    """JSON of every setting and input hash."""
    fps: float
    first_frame: int
    up_axis: str
    betas: Float[np.ndarray, " B"]
    detail: Float[np.ndarray, "V 3"]
    """What the subject's scan and soles add to the vertices in the bind pose, as float16. No rows with neither."""
    poses: Float[np.ndarray, "T J 3"]
    """Parent-relative axis-angles from the T-pose, in radians."""
    transl: Float[np.ndarray, "T 3"]
    """The pelvis less its place in the bind pose, as in SMPL."""
    joints: Float[np.ndarray, "T J 3"]
    joint_names: np.ndarray
    markers: Float[np.ndarray, "T K 3"]
    marker_labels: np.ndarray
    status: UInt8[np.ndarray, " T"]
    """Bits of `Status`."""
    observed: Bool[np.ndarray, "T J"]
    joint_error: Float[np.ndarray, "T J"]
    """Each joint's expected distance from the truth. NaN where it was not estimated."""
    prop_names: np.ndarray
    prop_rotations: Float[np.ndarray, "T P 3"]
    """Axis-angles from each prop's own axes to the input's, in radians."""
    prop_positions: Float[np.ndarray, "T P 3"]
    prop_observed: Bool[np.ndarray, "T P"]
    prop_markers: Float[np.ndarray, "M 3"]
    """The markers of all props, each in its prop's own axes."""
    prop_marker_labels: np.ndarray
    prop_of_marker: Int[np.ndarray, " M"]
    floor: Float[np.ndarray, " 4"]
    """The plane n·x + d = 0, as the unit vector n, which points up, and then d. NaN if there is none."""
    contact: Bool[np.ndarray, "T C"]
    """Whether each of `contact_names` touches the floor."""
    contact_names: np.ndarray

    def __len__(self) -> int:
        return len(self.poses)

    @cached_property
    def props(self) -> tuple[Prop, ...]:
        """The rigid objects that were nearest to this subject, each with its pose in every frame."""
        return tuple(
            Prop(
                name=name,
                labels=tuple(self.prop_marker_labels[self.prop_of_marker == column].tolist()),
                shape=self.prop_markers[self.prop_of_marker == column],
                rotations=from_axis_angle(self.prop_rotations[:, column]),
                positions=self.prop_positions[:, column],
                observed=self.prop_observed[:, column],
            )
            for column, name in enumerate(self.prop_names.tolist())
        )

    @property
    def has_floor(self) -> bool:
        return bool(np.isfinite(self.floor).all())

    @property
    def up(self) -> Float[np.ndarray, " 3"]:
        """The unit vector that points up: the floor's normal, or `up_axis` if there is no floor."""
        return self.floor[:3] if self.has_floor else up_vector(self.up_axis)


def up_vector(axis: str) -> Float[np.ndarray, " 3"]:
    """The unit vector of one of `UP_AXES`."""
    return np.concatenate([np.eye(3), -np.eye(3)])[UP_AXES.index(axis)]


def nearest_axis(direction: Float[np.ndarray, " 3"]) -> str:
    """The one of `UP_AXES` that points most nearly this way."""
    return UP_AXES[np.concatenate([direction, -direction]).argmax()]

"""What a method is given, and what it gives back. Lengths are in metres."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit import Cameras
from bodyfit.capture.take import Markers, TakeData

MESH_FRAME_COUNT = 8


class Views(NamedTuple):
    cameras: Cameras
    names: tuple[str, ...]
    keypoints: Float[np.ndarray, "C T N 3"]
    """x and y in pixels, and a confidence, which is 0 where the point is missing."""


@dataclass(frozen=True)
class Recording:
    """All that any method is told. It holds no sex, height or mass."""

    fps: float
    labels: tuple[str, ...]
    markers: Float[np.ndarray, "T K 3"]
    """NaN in gaps. With views alone there are no columns."""
    views: Views | None = None
    scan: Float[np.ndarray, "N 3"] | None = None
    may_have_wands: bool = True
    masks: tuple[Bool[np.ndarray, "M H W"], ...] = ()
    """For each camera of the views, in the `mesh_frames`."""

    def __len__(self) -> int:
        return len(self.markers)

    @property
    def mesh_frames(self) -> Int[np.ndarray, " M"]:
        """The frames in which meshes are scored: the middles of equal stretches."""
        return (np.arange(MESH_FRAME_COUNT) * len(self) + len(self) // 2) // MESH_FRAME_COUNT

    def positions(self, labels: Collection[str]) -> Float[np.ndarray, "T labels 3"]:
        return self.markers[:, [self.labels.index(label) for label in labels]]

    def without(self, labels: Collection[str]) -> "Recording":
        kept = tuple(label for label in self.labels if label not in labels)
        return replace(self, labels=kept, markers=self.positions(kept))

    def marker_take(self) -> TakeData:
        return TakeData("take", self.fps, 0, Markers(self.labels, self.markers))


class Result(NamedTuple):
    """A method's fit, in the recording's axes. All the methods use bodyfit's mesh, so their vertices correspond."""

    vertices: Float[np.ndarray, "M V 3"]
    """In the recording's `mesh_frames`."""
    faces: Int[np.ndarray, "F 3"]
    t_pose: Float[np.ndarray, "V 3"]
    """The subject's shape, Y up."""
    joints: Float[np.ndarray, "T 52 3"]
    sites: Float[np.ndarray, "T K 3"]
    """Where the body carries each of the recording's markers, also in gaps. NaN for one that it left out."""
    floor: Float[np.ndarray, " 4"] | None = None
    feet_down: Bool[np.ndarray, "T 2"] | None = None
    """Its floor's plane, and whether each foot touches it, if the method finds those."""


class NotSupported(Exception):
    """The method has no use for one of the recording's kinds of data."""


class Failure(Exception):
    """The method refused the recording, or broke down on it."""

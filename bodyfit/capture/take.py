"""One subject's recording: markers, views, or both, in metres and on one clock."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.capture.depth import Depth
from bodyfit.capture.errors import FitError
from bodyfit.capture.masks import Masks
from bodyfit.capture.subject import NOTHING_STATED, Traits
from bodyfit.geometry.projection import Cameras

FEWEST_POINTS = 6
"""Markers or triangulated keypoints that a frame needs for a pose to be found from it alone."""
MOVED = "\n"
"""Follows the label of a marker that is, for a while, somewhere else and so counts as another."""


@dataclass(frozen=True)
class Markers:
    """The trajectories of K labelled markers over T frames."""

    labels: tuple[str, ...]
    positions: Float[np.ndarray, "T K 3"]
    """NaN where a marker is missing."""
    trust: Float[np.ndarray, "T K"] | None = None
    """Only where gaps were bridged: 1 for a recorded sample, and less for a predicted one."""

    @property
    def seen(self) -> Bool[np.ndarray, "T K"]:
        """Whether each sample is there."""
        return np.isfinite(self.positions[..., 0])

    @property
    def weights(self) -> Float[np.ndarray, "T K"]:
        """How much each sample counts: 0 in a gap, and otherwise its `trust`."""
        return self.seen * (np.float32(1) if self.trust is None else self.trust)

    def at(self, frames: slice | np.ndarray) -> "Markers":
        """These frames of them."""
        return Markers(self.labels, self.positions[frames], None if self.trust is None else self.trust[frames])

    def select(self, labels: tuple[str, ...]) -> "Markers":
        """These labels in this order. One that is not recorded is missing throughout."""
        positions = np.full((len(self.positions), len(labels), 3), np.nan, np.float32)
        for column, label in enumerate(labels):
            if label in self.labels:
                positions[:, column] = self.positions[:, self.labels.index(label)]
        return Markers(labels, positions)


@dataclass(frozen=True)
class MarkerFile:
    """Markers as recorded: raw labels, and lengths in `unit`, which may be blank."""

    markers: Markers
    fps: float
    first_frame: int = 0
    unit: str = ""
    computed: frozenset[str] = frozenset()
    """Labels that the file itself says are a model's angles, forces or virtual points."""
    notes: tuple[str, ...] = ()
    """What the reader had to decide, for the user to hear."""
    stated: Traits = NOTHING_STATED
    """The sex, height and weight that the file gives for its subject."""


@dataclass(frozen=True)
class Views:
    """One person's N keypoints in C cameras, on the take's clock."""

    cameras: Cameras
    camera_names: tuple[str, ...]
    names: tuple[str, ...]
    pixels: Float[np.ndarray, "T C N 2"]
    confidence: Float[np.ndarray, "T C N"]
    """From 0, where the keypoint is missing, to 1."""
    clocks: Float[np.ndarray, "C 2"] | None = None
    """Each video's frame rate, and the time of its first frame in the uncropped take."""
    corrections: tuple[tuple[str, str], ...] = ()
    """What was wrong with a camera throughout, and was put right: the cause, and a sentence."""

    def at(self, frames: slice | np.ndarray) -> "Views":
        """These frames of them."""
        return replace(self, pixels=self.pixels[frames], confidence=self.confidence[frames])

    def of_cameras(self, indices: list[int]) -> "Views":
        """These cameras of them, in this order."""
        names = tuple(self.camera_names[index] for index in indices)
        clocks = None if self.clocks is None else self.clocks[indices]
        return Views(
            self.cameras.select(indices),
            names,
            self.names,
            self.pixels[:, indices],
            self.confidence[:, indices],
            clocks,
        )


@dataclass(frozen=True)
class TakeData:
    """One person's data as the solver takes them. `bodyfit.Take` holds one as its `data`."""

    name: str
    fps: float
    first_frame: int
    """The number that the file gives to row 0."""
    markers: Markers
    """May have no labels, but always has a row for every frame."""
    views: Views | None = None
    unnamed: Markers | None = None
    """Points with no label. A column need not stay with one point."""
    depth: Depth | None = None
    masks: Masks | None = None
    stated: Traits = NOTHING_STATED
    """What the marker file says of this person."""
    doubts: tuple[str, ...] = ()
    """What is hard to believe of this take, and what would settle it. With any, its fit is `DOUBTFUL`."""
    on_props: tuple[str, ...] = ()
    """In frames that are chosen for calibration: the labels that the whole take shows to be on props."""

    def __len__(self) -> int:
        return len(self.markers.positions)

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        return self.views.names if self.views else ()

    @property
    def seen(self) -> Bool[np.ndarray, "T S"]:
        """Markers, then keypoints: whether its place in space is known. That takes two cameras."""
        return self._recorded(cameras=2)

    @property
    def detected(self) -> Bool[np.ndarray, "T S"]:
        """Markers, then keypoints: whether anything is known of it."""
        return self._recorded(cameras=1)

    def check_enough_points(self) -> None:
        """Raise a `FitError` unless some frame has enough points for a pose to be found from it alone."""
        if self.seen.sum(1).max() < FEWEST_POINTS:
            raise FitError(
                f"No frame to be fitted has {FEWEST_POINTS} known markers, or keypoints that two cameras see."
            )

    @property
    def well_seen(self) -> np.ndarray:
        """The frames that tracking may start from: those with most of the take's usual number of points."""
        self.check_enough_points()
        points = self.seen.sum(1)
        return np.flatnonzero(points >= max(FEWEST_POINTS, 0.8 * np.percentile(points[points >= FEWEST_POINTS], 75)))

    def _recorded(self, cameras: int) -> Bool[np.ndarray, "T S"]:
        if self.views is None:
            return self.markers.seen
        return np.concatenate([self.markers.seen, (self.views.confidence > 0).sum(1) >= cameras], axis=1)

    def at(self, frames: slice | np.ndarray) -> "TakeData":
        """These frames of it. With a slice, `first_frame` follows."""
        views = self.views and self.views.at(frames)
        skipped = frames.indices(len(self))[0] if isinstance(frames, slice) else 0
        markers = self.markers.at(frames)
        unnamed = self.unnamed and self.unnamed.at(frames)
        first_frame = self.first_frame + skipped
        depth = self.depth and self.depth.at(frames)
        masks = self.masks and self.masks.at(frames)
        return replace(
            self, first_frame=first_frame, markers=markers, views=views, unnamed=unnamed, depth=depth, masks=masks
        )

    def with_positions(self, positions: Float[np.ndarray, "T K 3"]) -> "TakeData":
        """A copy with other positions for the same markers."""
        return replace(self, markers=replace(self.markers, positions=positions.astype(np.float32, copy=False)))


def no_markers(frame_count: int) -> Markers:
    """The markers of a take that has none."""
    return Markers((), np.zeros((frame_count, 0, 3), np.float32))

"""The kinds of case that a measure is taken on. A case describes its data, and reads or simulates them when asked."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import DATA
from jaxtyping import Bool

from bodyfit import Cameras, read_take
from bodyfit.body.keypoint_sets import MEDIAPIPE
from bodyfit.io.cameras import read_rig
from bodyfit.render.raster import rasterise
from scoreboard.recording import MESH_FRAME_COUNT, Recording, Views
from scoreboard.silhouettes import silhouettes
from scoreboard.soma.builds import Build
from scoreboard.soma.capture import FPS, Capture, simulate

_simulate = lru_cache(maxsize=1)(simulate)


@dataclass(frozen=True)
class Simulated:
    name: str
    build: Build
    motion: int
    seed: int

    def capture(self) -> Capture:
        return _simulate(DATA / "truth", self.build, self.motion, self.seed)

    def recording(
        self, markers: bool = True, views: bool = False, scan: bool = False, masks: bool = False
    ) -> Recording:
        """With these kinds of data."""
        capture = self.capture()
        rig, names, keypoints = capture.detections
        size = np.full((len(rig.rotation), 2), float(rig.width))
        focal = np.full_like(size, rig.focal)
        cameras = Cameras(rig.rotation, rig.translation, focal, size / 2, np.zeros((len(size), 5)), size)
        recording = Recording(
            FPS,
            capture.labels,
            np.float32(capture.markers),
            Views(cameras, names, np.float32(keypoints)) if views else None,
            capture.scan if scan else None,
            may_have_wands=False,
        )
        if masks:
            meshes = capture.body.posed_vertices(capture.motion.at(recording.mesh_frames))
            depths = (
                [rasterise(cameras.select([camera]), mesh, capture.body.faces)[1] for mesh in meshes]
                for camera in range(len(size))
            )
            recording = replace(recording, masks=tuple(map(np.isfinite, depths)))
        return recording if markers else recording.without(capture.labels)


@dataclass(frozen=True)
class MarkerTake:
    """A real marker file, and the cleaning that it gets before any method sees it."""

    path: str
    """Inside the data folder."""
    frames: tuple[int, int | None] = (0, None)
    swaps: tuple[tuple[str, str], ...] = ()
    """Pairs of labels that are exchanged throughout."""
    virtual: str = ""
    """A regular expression for the labels of points that are not markers."""
    withheld: str = ""
    """The markers, all on the skin, that the unseen-marker error is taken at."""
    stature: float | None = None
    mass: float | None = None

    @property
    def name(self) -> str:
        return Path(self.path).stem

    def recording(self) -> Recording:
        take = read_take(DATA / self.path)
        exchange = dict(self.swaps) | {second: first for first, second in self.swaps}
        labels = tuple(exchange.get(label, label) for label in take.labels)
        positions = take.positions[slice(*self.frames)]
        if len(positions) == 1:  # Momentum can't calibrate on a single frame.
            positions = positions.repeat(MESH_FRAME_COUNT, axis=0)
        recording = Recording(take.fps, labels, np.ascontiguousarray(positions, np.float32))
        return recording.without([label for label in labels if re.fullmatch(self.virtual, label)])


class TwoTakes(NamedTuple):
    """Of one person."""

    first: MarkerTake
    second: MarkerTake

    @property
    def name(self) -> str:
        return f"{self.first.name} and {self.second.name}"


@dataclass(frozen=True)
class UnseenCamera:
    """A real take in several videos with model-labelled keypoints, and the camera that is kept from the fit."""

    folder: str
    calibration: str
    camera: int

    @property
    def name(self) -> str:
        return f"{Path(self.folder).name} without camera {self.camera + 1}"

    def masks(self, camera: int) -> Bool[np.ndarray, "M H W"]:
        """In the recording's `mesh_frames`."""
        everything = self._all_cameras()
        video = sorted((DATA / self.folder).glob("*.mp4"))[camera]
        return silhouettes(video, everything.mesh_frames, everything.views.keypoints[camera, everything.mesh_frames])

    def recording(self) -> Recording:
        """The other cameras."""
        everything = self._all_cameras()
        others = [camera for camera in range(len(everything.views.keypoints)) if camera != self.camera]
        return replace(everything, views=_select(everything.views, others), masks=tuple(map(self.masks, others)))

    def unseen_view(self) -> Views:
        return _select(self._all_cameras().views, [self.camera])

    def _all_cameras(self) -> Recording:
        stored = np.load(DATA / self.folder / "keypoints_mediapipe.npz")
        keypoints = np.float32(stored["keypoints"][:, :, 0])
        views = Views(read_rig(DATA / self.folder / self.calibration).cameras, MEDIAPIPE, keypoints)
        return Recording(float(stored["fps"]), (), np.zeros((keypoints.shape[1], 0, 3), np.float32), views)


class OnFloor(NamedTuple):
    """A real take of someone who moves about on a floor."""

    take: MarkerTake
    up_axis: str
    forces: str = ""
    """The file of its force plates, whose surface is at zero."""

    @property
    def name(self) -> str:
        return self.take.name


class Standing(NamedTuple):
    """A real take, and frames in which one foot stays where it is."""

    take: MarkerTake | UnseenCamera
    up_axis: str
    side: int
    """0 for the left foot."""
    frames: tuple[int, int]

    @property
    def name(self) -> str:
        return self.take.name


def _select(views: Views, cameras: list[int]) -> Views:
    return Views(views.cameras.select(cameras), views.names, views.keypoints[cameras])


Case = Simulated | MarkerTake | TwoTakes | UnseenCamera | OnFloor | Standing

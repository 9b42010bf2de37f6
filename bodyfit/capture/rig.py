"""The cameras of a capture, and keypoints as a detector wrote them."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.projection import Cameras
from bodyfit.geometry.tracks import interpolate_track


class Rig(NamedTuple):
    """A take's calibrated cameras, with their names and clocks."""

    cameras: Cameras
    names: tuple[str, ...]
    offsets: Float[np.ndarray, " C"]
    """The take's time, in seconds, at each camera's first frame."""
    sized: bool = True
    """Whether the calibration gives the image sizes. If not, they are guessed from the principal points."""
    unposed: tuple[str, ...] = ()
    """The cameras of which the calibration gives only the lens. They stand at the origin."""
    windowed: bool = False
    """Whether the sizes are those of the sensors, of which a video may show only the middle."""

    def select(self, indices: list[int]) -> "Rig":
        """Some of the cameras, in this order."""
        names = tuple(self.names[index] for index in indices)
        unposed = tuple(name for name in self.unposed if name in names)
        return self._replace(
            cameras=self.cameras.select(indices), names=names, offsets=self.offsets[indices], unposed=unposed
        )

    @property
    def posed(self) -> "Rig":
        """The cameras whose places are known."""
        return self.select([index for index, name in enumerate(self.names) if name not in self.unposed])


class KeypointFile(NamedTuple):
    """Keypoints as a detector gave them, for C cameras."""

    keypoints: Float[np.ndarray, "C T ... N 3"]
    """x and y in pixels, and a confidence. There may be an axis of people."""
    fps: float | Float[np.ndarray, " C"]
    names: tuple[str, ...] | None = None
    views: tuple[str, ...] | None = None
    """The names of the videos or folders that they came from."""
    sizes: Float[np.ndarray, "C 2"] | None = None
    """Of the images that they were detected in."""
    stride: int | np.ndarray = 1
    """Video frames to each of these."""

    @property
    def rates(self) -> Float[np.ndarray, " C"]:
        """`fps` for each camera."""
        return np.broadcast_to(np.asarray(self.fps, float), len(self.keypoints))

    def select(self, cameras: list[int]) -> "KeypointFile":
        """Some of the cameras, in this order."""
        return self._replace(
            keypoints=self.keypoints[cameras],
            fps=self.rates[cameras],
            views=self.views and tuple(self.views[camera] for camera in cameras),
            sizes=None if self.sizes is None else self.sizes[cameras],
            stride=np.broadcast_to(self.stride, len(self.keypoints))[cameras],
        )


class Detections(NamedTuple):
    """One person's keypoints. Camera c's row t is at `rig.offsets[c] + t / rates[c]` seconds of the take."""

    rig: Rig
    names: tuple[str, ...]
    keypoints: Float[np.ndarray, "T C N 3"]
    rates: Float[np.ndarray, " C"]
    strides: np.ndarray
    """Video frames to each row."""
    corrections: tuple[tuple[str, str], ...] = ()
    """See `Views.corrections`."""
    doubts: tuple[str, ...] = ()
    """See `Take.doubts`."""

    @property
    def tracks(self) -> Float[np.ndarray, "C T N 2"]:
        """The pixels, by camera. NaN where a point is missing."""
        return np.where(self.keypoints[..., 2:] > 0, self.keypoints[..., :2], np.nan).swapaxes(0, 1)

    def shared_times(self, count: int, until: float = np.inf) -> Float[np.ndarray, " count"]:
        """Evenly spaced times, in seconds, at which all the cameras record. With `until`, only from 0 to then."""
        first = self.rig.offsets.max()
        last = (self.rig.offsets + (len(self.keypoints) - 1) / self.rates).min()
        return np.linspace(first if np.isinf(until) else max(first, 0), min(last, until), count)

    def seen_times(self, count: int) -> Float[np.ndarray, " count"]:
        """Times in seconds, spread over the frames in which the best-placed camera sees this person."""
        is_seen = self.keypoints[..., 2].max(2) > 0
        camera = is_seen.sum(0).argmax()
        frames = np.flatnonzero(is_seen[:, camera])
        return frames[np.arange(count) * len(frames) // count] / self.rates[camera] + self.rig.offsets[camera]

    def at_times(self, times: np.ndarray) -> Float[np.ndarray, "times C N 2"]:
        """The pixels, interpolated at times on the take's clock, in seconds."""
        clocks = zip(self.tracks, self.rig.offsets, self.rates, strict=True)
        return np.stack([interpolate_track(track, (times - offset) * rate) for track, offset, rate in clocks], axis=1)

    def on_rig(self, **fields: Any) -> "Detections":
        """A copy with some of the rig's fields replaced."""
        return self._replace(rig=self.rig._replace(**fields))

    @property
    def seconds(self) -> float:
        """The take's time at which the last camera ends."""
        return float((self.rig.offsets + len(self.keypoints) / self.rates).max())

"""Images that show where people are, for some frames of a take. Each is read only when it is wanted."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int, Shaped


@dataclass(frozen=True)
class Masks:
    """A take's masks, frame by frame."""

    images: Shaped[np.ndarray, " T"]
    """For each frame, a tuple with the camera's name and the file of each of its masks."""

    @staticmethod
    def of(frames: list[tuple[tuple[str, Path], ...]]) -> Masks:
        return Masks(np.fromiter(frames, object, len(frames)))

    @property
    def frames(self) -> Int[np.ndarray, " n"]:
        """Those that have any."""
        return np.flatnonzero([len(images) for images in self.images])

    def at(self, frames: slice | np.ndarray) -> Masks:
        return Masks(self.images[frames])

    def thinned(self, image_count: int) -> Masks:
        """With about so many images at most, in frames that are evenly spread."""
        frames = self.frames
        stride = max(1, round(sum(map(len, self.images)) / image_count))
        kept = set(frames[stride // 2 :: stride].tolist())
        return Masks.of([images if frame in kept else () for frame, images in enumerate(self.images)])

"""What depth cameras saw of a take. The images are far too many to hold, so each is read when it is wanted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from bodyfit.geometry.projection import Cameras


class Exposure(NamedTuple):
    """One camera's image that is nearest in time to one frame of the take."""

    camera: Cameras
    read: Callable[[], Float[np.ndarray, "H W"]]
    """Metres along the camera's axis. NaN in holes and at edges."""
    late: float
    """Seconds after the frame."""


@dataclass(frozen=True)
class Depth:
    exposures: Shaped[np.ndarray, " T"]
    """A tuple of `Exposure` for each frame."""

    @staticmethod
    def of(frames: list[tuple[Exposure, ...]]) -> "Depth":
        return Depth(np.fromiter(frames, object, len(frames)))

    def at(self, frames: slice | np.ndarray) -> "Depth":
        return replace(self, exposures=self.exposures[frames])

    def kept(self) -> "Depth":
        """With every image read now, for work that comes back to them."""
        return Depth.of(
            [tuple(each._replace(read=each.read().view) for each in frame) for frame in self.exposures.tolist()]
        )

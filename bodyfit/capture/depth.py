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
    """A take's depth images, frame by frame."""

    exposures: Shaped[np.ndarray, " T"]
    """A tuple of `Exposure` for each frame."""

    @staticmethod
    def of(frames: list[tuple[Exposure, ...]]) -> "Depth":
        return Depth(np.fromiter(frames, object, len(frames)))

    def at(self, frames: slice | np.ndarray) -> "Depth":
        return replace(self, exposures=self.exposures[frames])

    def kept(self) -> "Depth":
        """The same with every image read now and held in memory, for work that comes back to them."""

        def preload(exposure: Exposure) -> Exposure:
            image = exposure.read()
            return exposure._replace(read=image.view)  # Unlike a lambda, a bound method can be pickled.

        return Depth.of([tuple(map(preload, exposures)) for exposures in self.exposures.tolist()])

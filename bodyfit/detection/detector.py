"""What a keypoint detector must offer. MediaPipe is one, and a lab's own network can be another."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

Box = Float[np.ndarray, "2 2"]
"""The top left and the bottom right corner, in pixels."""


class Detector(Protocol):
    """A network that finds people's 2D keypoints in an image.

    Any object with `name`, `keypoint_names` and `detect` is one. It is called in the process and the thread that called
    bodyfit, so it may hold a GPU session. If it also has `parallel = True`, it is pickled and run in the workers.

    Attributes:
        name: Identifies the weights and settings. Detections are stored under it, so it must change when they do.
        keypoint_names: A set that bodyfit knows, such as "coco_17", or a name for each of the N keypoints.
    """

    if TYPE_CHECKING:  # At run time, properties would keep a subclass from assigning to these.

        @property
        def name(self) -> str: ...

        @property
        def keypoint_names(self) -> str | Sequence[str]: ...

    @abstractmethod
    def detect(self, image: UInt8[np.ndarray, "H W 3"], /) -> ArrayLike | None:
        """Find everyone in an RGB image.

        Returns:
            (P, N, 3), with people in any order: x and y in pixels, where the centre of the top left pixel is (0, 0),
            and a confidence from 0 to 1. One person may be (N, 3), and nobody may be None or an empty list.
        """


class HandAim(NamedTuple):
    """Where the left and the right hand are expected, in pixels. NaN where a hand is not to be sought."""

    wrists: Float[np.ndarray, "... 2 2"]
    middles: Float[np.ndarray, "... 2 2"]
    lengths: Float[np.ndarray, "... 2"]

    def at(self, frames: int | slice | np.ndarray) -> "HandAim":
        return HandAim(self.wrists[frames], self.middles[frames], self.lengths[frames])


class Aim(NamedTuple):
    """Whom to follow through a run of images."""

    box: Box | None = None
    """Round the subject in the first image, if that is known."""
    hands: HandAim | None = None
    """The subject's hands in each image. If this is given, only the hands are wanted."""
    everyone: bool = False
    """There are several subjects, so all the people are wanted."""


@runtime_checkable
class TrackingDetector(Detector, Protocol):
    """A detector that gains from being told where to look, and from seeing a camera's images in order.

    Its `detect` is asked only for a first look at who is there, from which the aims are worked out.
    """

    @abstractmethod
    def follow(self, images: Iterable[UInt8[np.ndarray, "H W 3"]], aim: Aim, /) -> Iterable[ArrayLike | None]:
        """Yield, for each image in turn, those whom `aim` asks for, in the form that `detect` returns."""


@runtime_checkable
class SegmentingDetector(Detector, Protocol):
    """A detector that also gives a person's mask. It is asked for a few frames, which then shape the subject."""

    @abstractmethod
    def segment(self, image: UInt8[np.ndarray, "H W 3"], box: Box, /) -> ArrayLike | None:
        """Return (H, W) values from 0 to 1, over a half on the person whose keypoints `box` holds; or None."""


def box_of(pixels: Float[np.ndarray, "N 2"]) -> Box | None:
    """The bounding box of the points that are not NaN, or None if there are fewer than four."""
    known = pixels[np.isfinite(pixels[:, 0])]
    return np.stack([known.min(0), known.max(0)]) if len(known) > 3 else None

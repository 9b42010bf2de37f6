"""MediaPipe's pose and hand networks, with their results in pixels."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.detection.mediapipe_release import import_mediapipe
from bodyfit.detection.models import Models
from bodyfit.io.video_files import Picture

TICK = 60_000
"""Milliseconds between frames as MediaPipe is told them. Its smoothing, which would lag, then does nothing."""
LEAST_CONFIDENCE = {"Pose": {"detection": 0.3, "presence": 0.4}, "Hand": {"detection": 0.05, "presence": 0.08}}
"""Low for a hand, because the crop is known to hold one."""


class Networks:
    """The two networks, each made when first used.

    A `track` names one instance of a network. That instance starts from what it found in its last picture, which
    spares it the search. Without a track, the whole picture is searched.
    """

    def __init__(self, models: Models, stack: ExitStack) -> None:
        self._models = models
        self._stack = stack
        self._clock = count(0, TICK)
        self._landmarkers: dict[tuple[str, str | None], Any] = {}

    def pose(self, picture: Picture, track: str | None = None) -> Float[np.ndarray, "33 3"] | None:
        """One person's x, y and confidence, or None if nobody is found."""
        poses = self._run("Pose", picture, track).pose_landmarks
        if not poses:
            return None
        points = np.array([(point.x, point.y, min(point.visibility, point.presence)) for point in poses[0]])
        height, width, _ = picture.shape
        return points * (width, height, 1) - (0.5, 0.5, 0)

    def mask(self, picture: Picture) -> Float[np.ndarray, "H W"] | None:
        """The probability that each pixel is on the person, or None if nobody is found.

        The width must be a multiple of four, since MediaPipe can't hand back a mask whose rows are padded.
        """
        masks = self._run("Pose", picture, None, with_mask=True).segmentation_masks
        return masks[0].numpy_view().reshape(picture.shape[:2]).copy() if masks else None

    def hand(self, picture: Picture, track: str) -> tuple[Float[np.ndarray, "21 2"], float] | None:
        """One hand's points and the probability that it is a left hand, or None if none is found."""
        result = self._run("Hand", picture, track)
        if not result.hand_landmarks:
            return None
        points = np.array([(point.x, point.y) for point in result.hand_landmarks[0]])
        side = result.handedness[0][0]
        left_probability = side.score if side.category_name == "Left" else 1 - side.score
        height, width, _ = picture.shape
        return points * (width, height) - 0.5, left_probability

    def forget(self, track: str) -> None:
        """Lose a track by showing it a blank picture, which is far quicker than making the network anew."""
        for kind in LEAST_CONFIDENCE:
            if (kind, track) in self._landmarkers:
                self._run(kind, np.zeros((64, 64, 3), np.uint8), track)

    def _run(self, kind: str, picture: Picture, track: str | None, with_mask: bool = False) -> Any:
        mediapipe = import_mediapipe()
        key = ("Mask" if with_mask else kind, track)
        if key not in self._landmarkers:
            self._landmarkers[key] = self._make_landmarker(mediapipe, kind, bool(track), with_mask)
        landmarker = self._landmarkers[key]
        image = mediapipe.Image(mediapipe.ImageFormat.SRGB, np.ascontiguousarray(picture))
        return landmarker.detect_for_video(image, next(self._clock)) if track else landmarker.detect(image)

    def _make_landmarker(self, mediapipe: Any, kind: str, is_tracking: bool, with_mask: bool) -> Any:
        vision = mediapipe.tasks.vision
        model = self._models.hand if kind == "Hand" else self._models.pose
        thresholds = {f"min_{kind.lower()}_{step}_confidence": least for step, least in LEAST_CONFIDENCE[kind].items()}
        options = getattr(vision, f"{kind}LandmarkerOptions")(
            mediapipe.tasks.BaseOptions(model_asset_buffer=model.read_bytes()),
            vision.RunningMode.VIDEO if is_tracking else vision.RunningMode.IMAGE,
            **thresholds,
            **({"output_segmentation_masks": True} if with_mask else {}),
        )
        return self._stack.enter_context(getattr(vision, f"{kind}Landmarker").create_from_options(options))


@contextmanager
def open_networks(models: Models) -> Iterator[Networks]:
    """Networks that are closed when the block ends.

    This is for a worker process: it silences standard error, to which MediaPipe's C++ logs pages of notices.
    """
    with _silent_stderr(), ExitStack() as stack:
        try:
            yield Networks(models, stack)
        except OSError as error:
            if ".so" not in str(error):
                raise
            raise InputError(
                f"MediaPipe can't load a system library ({error}). On Debian or Ubuntu, install libegl1 and libgles2."
            ) from error


@contextmanager
def _silent_stderr() -> Iterator[None]:
    original = os.dup(2)
    null_device = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_device, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
        os.close(null_device)

"""MediaPipe's pose and hand networks, in pixels."""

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
    """A network with a `track` follows what it found in its last picture, which spares it the search."""

    def __init__(self, models: Models, stack: ExitStack) -> None:
        self._models = models
        self._stack = stack
        self._clock = count(0, TICK)
        self._made = dict[tuple, Any]()

    def pose(self, picture: Picture, track: str | None = None) -> Float[np.ndarray, "33 3"] | None:
        found = self._run("Pose", picture, track).pose_landmarks
        if not found:
            return None
        return np.array([(p.x, p.y, min(p.visibility, p.presence)) for p in found[0]]) * (*picture.shape[1::-1], 1) - (
            0.5,
            0.5,
            0,
        )

    def hand(self, picture: Picture, track: str) -> tuple[Float[np.ndarray, "21 2"], float] | None:
        """With the odds that it is a left one."""
        result = self._run("Hand", picture, track)
        if not result.hand_landmarks:
            return None
        points = np.array([(p.x, p.y) for p in result.hand_landmarks[0]])
        side = result.handedness[0][0]
        return points * picture.shape[1::-1] - 0.5, side.score if side.category_name == "Left" else 1 - side.score

    def forget(self, track: str) -> None:
        """A blank picture loses the track, which is far quicker than making the network anew."""
        for kind, own in list(self._made):
            if own == track:
                self._run(kind, np.zeros((64, 64, 3), np.uint8), track)

    def _run(self, kind: str, picture: Picture, track: str | None) -> Any:
        mediapipe = import_mediapipe()
        if (kind, track) not in self._made:
            vision = mediapipe.tasks.vision
            name = kind.lower()
            options = {f"min_{name}_{step}_confidence": least for step, least in LEAST_CONFIDENCE[kind].items()}
            model = self._models.hand if kind == "Hand" else self._models.pose
            chosen = getattr(vision, f"{kind}LandmarkerOptions")(
                mediapipe.tasks.BaseOptions(model_asset_buffer=model.read_bytes()),
                vision.RunningMode.VIDEO if track else vision.RunningMode.IMAGE,
                **options,
            )
            self._made[kind, track] = self._stack.enter_context(
                getattr(vision, f"{kind}Landmarker").create_from_options(chosen)
            )
        image = mediapipe.Image(mediapipe.ImageFormat.SRGB, np.ascontiguousarray(picture))
        network = self._made[kind, track]
        return network.detect_for_video(image, next(self._clock)) if track else network.detect(image)


@contextmanager
def networks(models: Models) -> Iterator[Networks]:
    """For a worker, whose standard error this silences: MediaPipe's C++ logs pages of notices to it."""
    with ExitStack() as stack:
        original = os.dup(2)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for step in (lambda: os.close(nowhere), lambda: os.close(original), lambda: os.dup2(original, 2)):
            stack.callback(step)
        os.dup2(nowhere, 2)
        try:
            yield Networks(models, stack)
        except OSError as error:
            if ".so" not in str(error):
                raise
            raise InputError(
                f"MediaPipe can't load a system library ({error}). On Debian or Ubuntu, install libegl1 and libgles2."
            ) from error

"""A video's pictures as JPEGs, in whatever order the timeline asks for them."""

import threading
from collections.abc import Iterator
from functools import lru_cache

from PIL import Image

from bodyfit.io.video import Footage
from bodyfit.io.video_files import Picture, decode_pictures
from bodyfit.report.pages import jpeg

WIDEST_IN_PLAY = 1280
"""Pixels. A larger picture is halved while the take is playing."""


@lru_cache(maxsize=120)
def picture_at(footage: Footage, frame: int, is_playing: bool) -> bytes | None:
    """None if the video has no picture there."""
    pixels = _decoder_of(footage).picture(frame) if footage.has_pictures([frame])[0] else None
    if pixels is None:
        return None
    picture = Image.fromarray(pixels)
    return jpeg(picture.reduce(2) if is_playing and max(picture.size) > WIDEST_IN_PLAY else picture)


class _Decoder:
    """Stays where it is in a video, so that playing decodes each picture once."""

    def __init__(self, footage: Footage) -> None:
        self._footage = footage
        self._lock = threading.Lock()
        self._wanted = 0
        self._pictures: Iterator[Picture] | None = None

    def picture(self, frame: int) -> Picture | None:
        footage = self._footage
        if footage.video is None:
            return next((pixels for _, pixels in footage.pictures([frame])), None)
        number = int(footage.nearest_pictures([frame])[0])
        with self._lock:
            pictures = self._pictures if number >= self._wanted else None
            pictures = pictures or decode_pictures(footage.video, iter(lambda: self._wanted, None))
            self._wanted = number
            self._pictures = None  # One that raises or ends is not used again.
            pixels = next(pictures, None)
            self._pictures = None if pixels is None else pictures
            return pixels


@lru_cache(maxsize=8)
def _decoder_of(footage: Footage) -> _Decoder:
    return _Decoder(footage)

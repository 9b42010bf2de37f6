"""Single frames of a video. OpenCV is optional, and needs system libraries, so it is imported only here."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from bodyfit.capture.errors import InputError


def read_frames(path: Path, times: Iterable[float]) -> dict[int, Image.Image]:
    """The frame nearest to each time in seconds, by that time's index. Those past the video's end are left out."""
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs OpenCV ({error}). Install bodyfit's `video` extra, and libGL."
        ) from error
    video, pictures = cv2.VideoCapture(str(path.resolve())), {}
    if not video.isOpened():
        raise InputError(f"{path}: not a video that OpenCV can read. Check the path, or convert it to H.264.")
    for index, time in enumerate(times):
        video.set(cv2.CAP_PROP_POS_FRAMES, round(time * video.get(cv2.CAP_PROP_FPS)))
        found, picture = video.read()
        if found:
            pictures[index] = Image.fromarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))
    video.release()
    return pictures

"""Videos and folders of images. OpenCV is optional, and needs system libraries, so it is imported only when used."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from bodyfit.capture.errors import InputError
from bodyfit.io.files import MOST_FRAMES, drafting, reading, visible

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
LONGEST_SKIP = 120
"""Frames that are decoded and thrown away rather than sought past."""
FEWEST_HELD = 0.9
"""Of the frames that a video's header counts. Some containers only estimate that, from the sound's length too."""

Picture = UInt8[np.ndarray, "H W 3"]


def opencv() -> ModuleType:
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"Video needs OpenCV ({error}). Install bodyfit's `video` extra and, on Linux, libgl1 and libglib2.0-0."
        ) from error
    return cv2


def view_names(videos: Sequence[Path]) -> tuple[str, ...]:
    """The nearest part of their paths that tells them apart. Fit3D's all have the action's name."""
    parts = [(*path.absolute().parts[:-1], path.name if path.is_dir() else path.stem)[::-1] for path in videos]
    levels = list(zip(*parts, strict=False))
    return next((names for names in levels if len(set(names)) == len(names)), levels[0])


def images_in(folder: Path) -> list[Path]:
    """Of a folder that has both colour and depth, the colour."""
    inner = next((sub for sub in sorted(folder.iterdir()) if sub.name.lower() in ("color", "rgb", "images")), folder)
    return visible(path for path in inner.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)


def by_frame(images: Sequence[Path]) -> dict[int, Path]:
    """Where the names count the frames, those that were dropped keep their places."""
    numbers = np.array([float(["nan", *re.findall(r"\d+", image.stem)][-1]) for image in images])
    steps = np.diff(numbers)
    is_count = len(steps) > 0 and steps.min() > 0 and np.median(steps) == 1 and steps.sum() < 2 * len(images)
    return dict(
        zip((numbers - numbers[0]).astype(int).tolist() if is_count else range(len(images)), images, strict=True)
    )


def _for_opencv(path: Path) -> str:
    """A path, resolved, is never taken for a URL or a camera's number. One that is not UTF-8 crashes OpenCV."""
    if re.search("[\ud800-\udfff]", name := str(path.resolve())):
        raise InputError(f"{path}: its path is not valid UTF-8, which OpenCV needs. Rename the file or its folder.")
    return name


def _capture(path: Path, *settings: int) -> Any:
    return opencv().VideoCapture(_for_opencv(path), opencv().CAP_FFMPEG, list(settings))


@dataclass(frozen=True)
class Footage:
    path: Path
    size: tuple[int, int]
    """Width and height, once any rotation that the file asks for is made."""
    count: int
    """As the file states it, which can be a few too many."""
    fps: float | None
    """A folder of images has none."""

    @staticmethod
    def of(path: Path) -> "Footage":
        if path.is_dir():
            images = by_frame(images_in(path))
            if not images:
                raise InputError(f"{path}: it holds no images. Give a video, or a folder of JPEG or PNG files.")
            return Footage(path, read_image(images[0]).shape[1::-1], max(images) + 1, None)
        cv2 = opencv()
        video = _capture(path)
        found, picture = video.read()
        count = video.get(cv2.CAP_PROP_FRAME_COUNT)
        fps = video.get(cv2.CAP_PROP_FPS)
        video.release()
        if not (found and 0 < count <= MOST_FRAMES and fps > 0):
            raise InputError(f"{path}: not a video that OpenCV can read. Check the file, or convert it to H.264.")
        return Footage(path, picture.shape[1::-1], int(count), fps)

    def pictures(self, frames: Iterable[int]) -> Iterator[tuple[int, Picture]]:
        """RGB, in rising order. Frames that it does not have are left out."""
        wanted = sorted({frame for frame in frames if 0 <= frame < self.count})
        if self.path.is_dir():
            images = by_frame(images_in(self.path))
            black = np.zeros((*self.size[::-1], 3), np.uint8)
            for frame in wanted:
                picture = read_image(images[frame]) if frame in images else black
                if picture.shape != black.shape:
                    raise InputError(f"{images[frame]}: one camera's pictures differ in size. Resize or remove it.")
                yield frame, picture
            return
        cv2 = opencv()
        video = _capture(self.path, cv2.CAP_PROP_N_THREADS, 1)
        position = 0
        try:
            for frame in wanted:
                if frame - position > LONGEST_SKIP and video.set(cv2.CAP_PROP_POS_FRAMES, frame):
                    position = frame
                for _ in range(frame - position):
                    video.grab()
                found, picture = video.read()
                position = frame + 1
                if not found:
                    self._check_whole()
                    return
                yield frame, cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
        finally:
            video.release()

    def _check_whole(self) -> None:
        """Packets are counted undecoded. A video trimmed without re-encoding holds some that it never shows."""
        video = _capture(self.path, opencv().CAP_PROP_FORMAT, -1)
        held = sum(iter(video.grab, False))
        video.release()
        if held < FEWEST_HELD * self.count - 5:
            raise InputError(
                f"{self.path}: it holds {held:,} of its {self.count:,} frames. Copy it again or, if its frame rate "
                "varies, convert it to a constant one."
            )


def write_video(path: Path, pictures: Iterable[Image.Image], fps: float) -> None:
    """As WebM, which browsers play and OpenCV's wheels can encode."""
    cv2 = opencv()
    writer = None
    with drafting(path, path.suffix) as draft:
        for picture in pictures:
            writer = writer or cv2.VideoWriter(_for_opencv(draft), cv2.VideoWriter.fourcc(*"VP80"), fps, picture.size)
            if not writer.isOpened():
                raise InputError(f"{path}: this build of OpenCV can't write WebM. Install bodyfit's `video` extra.")
            writer.write(np.asarray(picture)[..., ::-1].copy())
        if writer:
            writer.release()


def read_image(path: Path) -> Picture:
    with (
        reading(path, "an image", "Export it again as JPEG or PNG."),
        Image.open(path, formats=("JPEG", "PNG", "BMP")) as image,
    ):
        return np.asarray(image.convert("RGB"))

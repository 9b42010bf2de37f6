"""One camera's footage, a video or a folder of images, on a steady clock."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.io.files import MOST_FRAMES, reading, visible_paths
from bodyfit.io.video_files import Picture, VideoIndex, decode_pictures, index_video

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
FEWEST_HELD = 0.9
"""Of the frames that a video's header counts. Some containers only estimate that, from the sound's length too."""
MOST_JITTER = 1 / 3
"""The share of a frame by which the timestamps of a constant-rate video may stray. A dropped frame makes it a half."""


def opencv() -> Any:
    """Import OpenCV, which is optional."""
    return import_extra("cv2", "video", "On Linux, OpenCV also needs libgl1 and libglib2.0-0.")


@dataclass(frozen=True, eq=False)
class Footage:
    """A camera's pictures on a steady clock: frame n is the instant n / fps after the first picture.

    At a constant rate, frame n is picture n. If pictures were dropped or the rate varies, `fps` is the usual rate and
    each frame shows the picture whose timestamp is nearest, so the footage stays in step with other cameras.
    """

    path: Path
    size: tuple[int, int]
    """Width and height, once any rotation that the file asks for is made."""
    fps: float | None
    """A folder of images has none."""
    picture_frames: Float[np.ndarray, " N"]
    """When each picture was taken, in frames."""
    video: VideoIndex | None = None

    @staticmethod
    def of(path: Path) -> "Footage":
        """Open a video or a folder of images.

        Raises:
            InputError: It can't be read, or it is a video that was cut short.
        """
        if path.is_dir():
            return _folder_footage(path)
        if not path.is_file():
            raise InputError(f"{path}: there is no such video or folder. Check the path.")
        status = path.stat()
        return _video_footage(path, (status.st_ino, status.st_size, status.st_mtime_ns))

    @property
    def count(self) -> int:
        """The number of frames, with any that were dropped."""
        return round(self.picture_frames[-1]) + 1

    @property
    def is_steady(self) -> bool:
        """False for a video that dropped frames or varied its rate."""
        return self.video is None or np.array_equal(self.picture_frames, np.arange(len(self.picture_frames)))

    @property
    def timestamps(self) -> Float[np.ndarray, " N"] | None:
        """Each picture's own time as the video stores it, in seconds after the first. A folder of images has none."""
        return self.video.times if self.video else None

    def nearest_pictures(self, frames: Sequence[int] | np.ndarray) -> Int[np.ndarray, " n"]:
        """The number of the picture that was taken nearest to each frame."""
        midpoints = (self.picture_frames[1:] + self.picture_frames[:-1]) / 2
        return np.searchsorted(midpoints, frames)

    def has_pictures(self, frames: Sequence[int] | np.ndarray, within: float = 0.5) -> Bool[np.ndarray, " n"]:
        """Whether a picture was taken `within` so many frames of each frame."""
        return np.abs(self.picture_frames[self.nearest_pictures(frames)] - frames) <= within + 1e-6

    def pictures(self, frames: Iterable[int]) -> Iterator[tuple[int, Picture]]:
        """Yield each of these frames with its picture, in rising order.

        Frames past the end are left out. A dropped frame has the nearest picture in a video, and is black in a folder.
        """
        wanted = sorted({frame for frame in frames if 0 <= frame < self.count})
        pictures = decode_pictures(self.video, self.nearest_pictures(wanted)) if self.video else self._images(wanted)
        return zip(wanted, pictures, strict=False)

    def _images(self, frames: Iterable[int]) -> Iterator[Picture]:
        images = by_frame(images_in(self.path))
        black = np.zeros((*self.size[::-1], 3), np.uint8)
        for frame in frames:
            picture = read_image(images[frame]) if frame in images else black
            if picture.shape != black.shape:
                raise InputError(f"{images[frame]}: one camera's pictures differ in size. Resize or remove it.")
            yield picture


def _folder_footage(path: Path) -> Footage:
    images = by_frame(images_in(path))
    if not images:
        raise InputError(f"{path}: it holds no images. Give a video, or a folder of JPEG or PNG files.")
    height, width, _ = read_image(images[0]).shape
    return Footage(path, (width, height), None, np.array(list(images), float))


@lru_cache(maxsize=64)
def _video_footage(path: Path, _file_state: tuple[int, ...]) -> Footage:
    """Cached for as long as the file is unchanged, because indexing reads all of it."""
    video = index_video(path)
    fps, picture_frames = _steady_clock(video)
    footage = Footage(path, video.size, fps, picture_frames, video)
    if not (fps > 0 and footage.count <= MOST_FRAMES):
        raise InputError(f"{path}: its timestamps give no usable frame rate. Convert it to a constant one.")
    held = max(video.packet_count, footage.count)
    stated = video.stated_count or round(video.stated_seconds * fps)
    if held < FEWEST_HELD * stated - 5:
        raise InputError(f"{path}: it holds {held:,} of its {stated:,} frames. Copy it again.")
    return footage


def _steady_clock(video: VideoIndex) -> tuple[float, Float[np.ndarray, " N"]]:
    """A frame rate, and each picture's time in frames at that rate."""
    times = video.times
    numbers = np.arange(len(times), dtype=float)
    if len(times) == 1:
        return video.stated_fps, numbers
    mean_fps = numbers[-1] / times[-1]
    if np.abs(times * mean_fps - numbers).max() < MOST_JITTER:
        # The header's rate is exact, where timestamps may be rounded to milliseconds.
        header_agrees = np.isclose(video.stated_fps, mean_fps, rtol=0.01, atol=mean_fps / len(times))
        return (video.stated_fps if header_agrees else float(mean_fps)), numbers
    intervals = np.diff(video.timestamps)
    median = np.quantile(intervals, 0.5, method="lower")
    usual = intervals[np.abs(intervals - median) <= MOST_JITTER * median]
    fps = float(len(usual) / (int(usual.sum()) * video.time_base))
    return fps, times * fps


def view_names(videos: Sequence[Path]) -> tuple[str, ...]:
    """Name each video by the last part of the paths that tells them apart.

    That is usually the file's stem. Fit3D's videos all have the action's name, so there it is the folder.
    """
    parts = []
    for path in videos:
        last_part = path.name if path.is_dir() else path.stem
        parts.append((last_part, *reversed(path.absolute().parts[:-1])))
    levels = list(zip(*parts, strict=False))
    return next((names for names in levels if len(set(names)) == len(names)), levels[0])


def images_in(folder: Path) -> list[Path]:
    """A folder's images in natural order. If it has subfolders for colour and depth, the colour ones."""
    colour_folders = (child for child in sorted(folder.iterdir()) if child.name.lower() in ("color", "rgb", "images"))
    image_folder = next(colour_folders, folder)
    return visible_paths(path for path in image_folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)


def by_frame(images: Sequence[Path]) -> dict[int, Path]:
    """Number images from frame 0. Where their names count the frames, a dropped frame leaves a gap."""
    numbers = np.array([_last_number(image.stem) for image in images])
    steps = np.diff(numbers)
    names_count_frames = len(steps) > 0 and steps.min() > 0 and np.median(steps) == 1 and steps.sum() < 2 * len(images)
    if not names_count_frames:
        return dict(enumerate(images))
    frames = (numbers - numbers[0]).astype(int).tolist()
    return dict(zip(frames, images, strict=True))


def _last_number(name: str) -> float:
    numbers = re.findall(r"\d+", name)
    return float(numbers[-1]) if numbers else np.nan


def read_image(path: Path) -> Picture:
    """Read a JPEG, PNG or BMP file as RGB."""
    with (
        reading(path, "an image", "Export it again as JPEG or PNG."),
        Image.open(path, formats=("JPEG", "PNG", "BMP")) as image,
    ):
        return np.asarray(image.convert("RGB"))

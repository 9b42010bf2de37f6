"""Pictures of a saved fit over the data that it was fitted to."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import Image

from bodyfit.calibration.cameras.matching import camera_order
from bodyfit.capture.errors import InputError
from bodyfit.io.video import Footage, view_names
from bodyfit.io.video_files import Picture, write_video
from bodyfit.render.fit_pictures import Photographs, distinct_frames, draw_fit, draw_frame
from bodyfit.session.saved import SavedFit

DEFAULT_FRAME_COUNT = 6
MOST_FRAMES = 48
FILM_RATE = 15.0
FILM_BATCH = 12


def picture_of(saved: SavedFit, frames: Sequence[int] = (), videos: Sequence[Path] = ()) -> Image.Image:
    """Draw some frames of a fit over its data.

    Args:
        saved: The fit.
        frames: Its rows to draw. By default a few that are unlike each other.
        videos: One for each camera. By default those that the take had when it was fitted.

    Raises:
        InputError: A frame is out of range, or there are too many.
    """
    frames = frames or distinct_frames(saved.fit, DEFAULT_FRAME_COUNT)
    if len(frames) > MOST_FRAMES or not all(0 <= frame < len(saved.fit) for frame in frames):
        raise InputError(f"{saved.path}: choose at most {MOST_FRAMES} frames, from 0 to {len(saved.fit) - 1}.")
    return draw_fit(saved.fit, saved.take, frames, photographs(saved, frames, videos), saved.others_at)


def write_film(path: Path, saved: SavedFit, footage: bool = True, videos: Sequence[Path] = ()) -> None:
    """Write a video of a fit at about `FILM_RATE`: over the cameras' images if `footage`, as `picture_of` draws it."""
    step = max(1, round(saved.fit.fps / FILM_RATE))
    frames = list(range(0, len(saved.fit), step))

    def pictures() -> Iterator[Image.Image]:
        for first in range(0, len(frames), FILM_BATCH):
            batch = frames[first : first + FILM_BATCH]
            behind = photographs(saved, batch, videos) if footage else {}
            yield from (draw_frame(saved.fit, saved.take, frame, behind, company=saved.others_at) for frame in batch)

    write_video(path, pictures(), saved.fit.fps / step)


def recorded_videos(saved: SavedFit) -> list[Path]:
    """Those that the take had when it was fitted. They may have been moved since."""
    return [Path(video["path"]) for video in saved.record.get("videos", ())]


def videos_by_camera(saved: SavedFit, chosen: Sequence[Path] = ()) -> dict[int, Path]:
    """The `chosen` videos, or else those of the fit's own that are still there, by camera index."""
    names = saved.take.views.camera_names if saved.take.views else ()
    if chosen and len(chosen) != len(names):
        raise InputError(
            f"The take has {len(names)} cameras, but {len(chosen)} videos were given. Give one for each, in order."
        )
    videos = chosen or recorded_videos(saved)
    if not names or len(videos) != len(names):
        return {}
    by_camera = zip(camera_order(view_names(videos), names), videos, strict=True)
    return {camera: path for camera, path in by_camera if chosen or path.exists()}


def footage_of(saved: SavedFit, chosen: Sequence[Path] = ()) -> dict[int, Footage]:
    """`videos_by_camera`, opened."""
    return {camera: Footage.of(path) for camera, path in videos_by_camera(saved, chosen).items()}


def video_frames(saved: SavedFit, camera: int, footage: Footage, rows: Sequence[int]) -> list[int]:
    """The frame of one camera's video that was taken nearest to each of these rows of the fit."""
    views = saved.take.views
    assert views is not None
    rate, offset = (saved.fit.fps, 0) if views.clocks is None else views.clocks[camera]
    times = (saved.first_row + np.array(rows)) / saved.fit.fps - offset
    return np.round(times * (footage.fps or rate)).clip(0).astype(int).tolist()


def photographs(saved: SavedFit, frames: Sequence[int], chosen: Sequence[Path] = ()) -> Photographs:
    """The cameras' images at these rows of the fit, by row and camera index. `chosen` is as in `footage_of`."""
    images = dict[tuple[int, int], Image.Image]()
    for camera, footage in footage_of(saved, chosen).items():
        images |= photographs_in(saved, camera, footage, frames)
    return images


def photographs_in(saved: SavedFit, camera: int, footage: Footage, frames: Sequence[int]) -> Photographs:
    """`photographs` for one camera."""
    assert saved.take.views is not None
    shown = video_frames(saved, camera, footage, frames)
    size = saved.take.views.cameras.size[camera]
    pictures = {index: at_camera_size(pixels, size) for index, pixels in footage.pictures(shown)}
    return {(frame, camera): pictures[index] for frame, index in zip(frames, shown, strict=True) if index in pictures}


def at_camera_size(pixels: Picture, size: Float[np.ndarray, " 2"]) -> Image.Image:
    """An image at its calibration's size. The keypoints may have been detected on a copy of another size."""
    picture = Image.fromarray(pixels)
    wanted = tuple(size.astype(int))
    return picture if np.allclose(picture.size, wanted, rtol=0.02) else picture.resize(wanted)

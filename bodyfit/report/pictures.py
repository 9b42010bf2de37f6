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
from bodyfit.render.fit_pictures import Photographs, draw_fit, draw_frame, telling_frames
from bodyfit.session.saved import Saved

DEFAULT_FRAME_COUNT = 6
MOST_FRAMES = 48
FILM_RATE = 15.0
FILM_BATCH = 12


def picture_of(saved: Saved, frames: Sequence[int] = (), videos: Sequence[Path] = ()) -> Image.Image:
    """By default of a few unlike frames, over the videos that the take had when it was fitted."""
    frames = frames or telling_frames(saved.fit, DEFAULT_FRAME_COUNT)
    if len(frames) > MOST_FRAMES or not all(0 <= frame < len(saved.fit) for frame in frames):
        raise InputError(f"{saved.path}: choose at most {MOST_FRAMES} frames, from 0 to {len(saved.fit) - 1}.")
    return draw_fit(saved.fit, saved.take, frames, photographs(saved, frames, videos), saved.others_at)


def write_film(path: Path, saved: Saved, footage: bool = True, videos: Sequence[Path] = ()) -> None:
    step = max(1, round(saved.fit.fps / FILM_RATE))
    frames = list(range(0, len(saved.fit), step))

    def pictures() -> Iterator[Image.Image]:
        for some in (frames[first : first + FILM_BATCH] for first in range(0, len(frames), FILM_BATCH)):
            behind = photographs(saved, some, videos) if footage else {}
            yield from (draw_frame(saved.fit, saved.take, frame, behind, company=saved.others_at) for frame in some)

    write_video(path, pictures(), saved.fit.fps / step)


def footage_of(saved: Saved, chosen: Sequence[Path] = ()) -> dict[int, Footage]:
    """By camera. None if the videos have been moved away."""
    names = saved.take.views.camera_names if saved.take.views else ()
    if chosen and len(chosen) != len(names):
        raise InputError(
            f"The take has {len(names)} cameras, but {len(chosen)} videos were given. Give one for each, in order."
        )
    videos = chosen or [path for video in saved.record.get("videos", ()) if (path := Path(video["path"])).exists()]
    if not names or len(videos) != len(names):
        return {}
    return dict(zip(camera_order(view_names(videos), names), map(Footage.of, videos), strict=True))


def photographs(saved: Saved, frames: Sequence[int], chosen: Sequence[Path] = ()) -> Photographs:
    views = saved.take.views
    found = dict[tuple[int, int], Image.Image]()
    for camera, footage in footage_of(saved, chosen).items():
        assert views is not None
        rate, offset = (saved.fit.fps, 0) if views.clocks is None else views.clocks[camera]
        times = (saved.first_row + np.array(frames)) / saved.fit.fps - offset
        shown = np.round(times * (footage.fps or rate)).clip(0).astype(int).tolist()
        for index, pixels in footage.pictures(shown):
            picture = at_camera_size(pixels, views.cameras.size[camera])
            found |= {(frame, camera): picture for frame, own in zip(frames, shown, strict=True) if own == index}
    return found


def at_camera_size(pixels: Picture, size: Float[np.ndarray, " 2"]) -> Image.Image:
    """The keypoints may have been detected on a copy of another size."""
    picture = Image.fromarray(pixels)
    wanted = tuple(size.astype(int))
    return picture if np.allclose(picture.size, wanted, rtol=0.02) else picture.resize(wanted)

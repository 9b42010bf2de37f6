"""A picture of a saved fit over the data that it was fitted to."""

import json
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError
from bodyfit.capture.take import Take
from bodyfit.io.video import read_frames
from bodyfit.render.fit_pictures import Photographs, draw_fit, telling_frames
from bodyfit.session.saved import Saved

DEFAULT_FRAME_COUNT = 6
MOST_FRAMES = 48


def picture_of(path: Path, frames: Sequence[int] = (), videos: Sequence[Path] = ()) -> Image.Image:
    """By default of a few unlike frames, over the videos that the take had when it was fitted."""
    saved = Saved(path)
    fit, take = saved.fit, saved.take
    frames = frames or telling_frames(fit, DEFAULT_FRAME_COUNT)
    if len(frames) > MOST_FRAMES or not all(0 <= frame < len(fit) for frame in frames):
        raise InputError(f"{path}: choose at most {MOST_FRAMES} frames, from 0 to {len(fit) - 1}.")
    return draw_fit(fit, take, frames, _photographs(fit, take, frames, videos))


def _photographs(fit: Fit, take: Take, frames: Sequence[int], chosen: Sequence[Path]) -> Photographs:
    record, cameras = json.loads(fit.settings), len(take.views.camera_names) if take.views else 0
    if chosen and len(chosen) != cameras:
        raise InputError(
            f"The take has {cameras} cameras, but {len(chosen)} videos were given. Give one for each, in order."
        )
    videos = chosen or [path for video in record.get("videos", ()) if (path := Path(video["path"])).is_file()]
    if not videos or len(videos) != cameras:
        return {}
    times = [(record["frames"][0] + frame) / fit.fps for frame in frames]
    return {
        (frames[index], camera): picture
        for camera, video in enumerate(videos)
        for index, picture in read_frames(video, times).items()
    }

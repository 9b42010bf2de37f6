"""A saved fit as one camera saw it: on the video's clock, in the camera's frame, and without its doubtful frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.sites import proxy_levers
from bodyfit.body.skinning import pose_points
from bodyfit.geometry.projection import Cameras, project
from bodyfit.io.files import file_name, writing
from bodyfit.io.video import Footage
from bodyfit.report.pictures import at_camera_size, footage_of
from bodyfit.session.judging import Review
from bodyfit.session.saved import SavedFit


@dataclass(frozen=True)
class Clip:
    """One camera's frames of a fit. In its methods, `which` indexes those N frames."""

    saved: SavedFit
    name: str
    camera: Cameras
    rate: float
    frames: Int[np.ndarray, " N"]
    """Those of the video that the fit covers too."""
    rows: Float[np.ndarray, " N"]
    """The fit's fractional row at each."""
    sound: Bool[np.ndarray, " N"]
    """Whether each passes QA and review."""
    footage: Footage | None

    @property
    def lens(self) -> Cameras:
        """The camera, at the origin of its own frame."""
        return self.camera._replace(rotation=np.eye(3)[None], translation=np.zeros((1, 3)))

    def seen(self, fit: Fit, which: np.ndarray) -> Fit:
        """The fit at some of these frames, in the camera's coordinates."""
        return fit.at(self.rows[which], self.rate).moved(self.camera.rotation[0], self.camera.translation[0])

    def boxes(self, seen: Fit) -> Float[np.ndarray, "n 4"]:
        """The corners of the box round the body in each frame of a `seen` fit, in pixels, cut to the image."""
        levers = proxy_levers(seen.body, seen.betas)
        corners = []
        for block in frame_blocks(len(seen)):
            pixels = project(self.lens, pose_points(seen.body, levers, seen.pose(block)))[:, 0]
            corners.append(np.stack([pixels.min(1), pixels.max(1)], axis=1))
        return np.concatenate(corners).clip(0, self.camera.size[0] - 1).reshape(-1, 4)

    def image_names(self, which: np.ndarray) -> list[str]:
        return [f"{self.saved.name}/{file_name(self.name)}/{frame:06}.jpg" for frame in self.frames[which]]

    def write_images(self, folder: Path, which: np.ndarray) -> Bool[np.ndarray, " n"]:
        """Write these frames' JPEGs under `folder`. Returns which of them the video has: it may have dropped some."""
        if self.footage is None:
            return np.ones(len(which), bool)
        frames = self.frames[which]
        names = dict(zip(frames.tolist(), self.image_names(which), strict=True))
        written = []
        for frame, pixels in self.footage.pictures(frames[self.footage.has_pictures(frames)].tolist()):
            with writing(folder / names[frame]) as handle:
                at_camera_size(pixels, self.camera.size[0]).save(handle, "JPEG", quality=95)
            written.append(frame)
        return np.isin(self.frames[which], written)


def clips_of(review: Review) -> Iterator[Clip]:
    """A clip for each camera of a reviewed fit's take."""
    saved = review.saved
    fit = saved.fit
    views = saved.take.views
    videos = footage_of(saved)
    if views is None:
        return
    for camera, name in enumerate(views.camera_names):
        sound = review.passed(name)
        rate, offset = (fit.fps, 0) if views.clocks is None else views.clocks[camera]
        footage = videos.get(camera)
        rate = (footage and footage.fps) or float(rate)
        count = footage.count if footage else int(((saved.first_row + len(fit)) / fit.fps - offset) * rate) + 1
        frames = np.arange(count)
        rows = np.round((frames / rate + offset) * fit.fps - saved.first_row, 3)
        covered = (rows >= 0) & (rows <= len(fit) - 1)
        frames = frames[covered]
        rows = rows[covered]
        both = sound[np.floor(rows).astype(int)] & sound[np.ceil(rows).astype(int)]
        yield Clip(saved, name, views.cameras.select([camera]), rate, frames, rows, both, footage)

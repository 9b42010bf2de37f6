"""A saved fit as one camera saw it: on the video's clock, in the camera's frame, and without its doubtful frames."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.sites import proxy_levers
from bodyfit.body.skinning import pose_points
from bodyfit.capture.errors import InputError
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import Cameras, project
from bodyfit.io.files import file_name
from bodyfit.io.video import Footage
from bodyfit.report.pictures import at_camera_size, footage_of
from bodyfit.session.judging import Review
from bodyfit.session.saved import SavedFit, is_there


@dataclass(frozen=True)
class Clip:
    """One camera's frames of a fit. In its methods, `which` indexes those N frames."""

    saved: SavedFit
    name: str
    camera: Cameras
    """Its size is that of the pictures."""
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

    def indices_at(self, frames: np.ndarray) -> tuple[Int[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
        """The nearest index to each of these frames of the video, and whether the fit covers that frame."""
        indices = np.searchsorted(self.frames, frames).clip(0, len(self.frames) - 1)
        return indices, self.frames[indices] == frames

    def meshes(self, frames: np.ndarray) -> Iterator[Mesh | None]:
        """The body in each of these frames of the video, in the camera's coordinates. None while they are away."""
        indices, is_covered = self.indices_at(frames)
        seen = self.seen(self.saved.fit, indices)
        for row in range(len(frames)):
            yield Mesh(seen.vertices(row)[0], seen.faces) if is_covered[row] and is_there(seen, row) else None

    def has_pictures(self, frames: np.ndarray) -> Bool[np.ndarray, " n"]:
        """Which of these frames of the video it did not drop. All, if there is no footage to ask."""
        return self.footage.has_pictures(frames) if self.footage else np.ones(len(frames), bool)

    def jpegs(self, frames: np.ndarray) -> Iterator[bytes]:
        """The picture of each of these frames of the video, which must rise and be among `has_pictures`.

        Raises:
            InputError: The video can't be decoded as far.
        """
        assert self.footage is not None
        pictures = self.footage.pictures(frames.tolist())
        for frame in frames:
            _, pixels = next(pictures, (frame, None))
            if pixels is None:
                raise InputError(f"{self.footage.path}: frame {frame} can't be decoded. Copy the video again.")
            content = io.BytesIO()
            at_camera_size(pixels, self.camera.size[0]).save(content, "JPEG", quality=95)
            yield content.getvalue()


def image_name(*folders: str, frame: int) -> str:
    """The path of a frame's picture, in the folders of a subject, a take and a camera."""
    return "/".join([*map(file_name, folders), f"{frame:06}.jpg"])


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
        yield Clip(saved, name, _sized_to(views.cameras.select([camera]), footage), rate, frames, rows, both, footage)


def _sized_to(camera: Cameras, footage: Footage | None) -> Cameras:
    """With the size that its pictures are written at. A video may be a few pixels narrower than its calibration."""
    if footage is None:
        return camera
    blank = np.zeros(footage.size[::-1], np.uint8)
    return camera._replace(size=np.array([at_camera_size(blank, camera.size[0]).size], float))

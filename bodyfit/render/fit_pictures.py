"""A fit at a glance: some frames, each over its markers or in every camera."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from PIL import Image

from bodyfit.body.fit import Fit
from bodyfit.body.hands import HAND_POINTS
from bodyfit.body.skeleton import JOINT, SIDES, SUBTREE
from bodyfit.capture.take import TakeData, Views
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.image_grids import crop_camera
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import Cameras, look_at, project
from bodyfit.render.pictures import CONTACT, FLOOR, Callout, Dots, contact_sheet, draw_callouts, draw_mesh, is_in_view
from bodyfit.render.scenery import contact_rings, floor_grid, prop_meshes

TILE = (330, 420)
HAND_INSET = 110
VIEWING_DISTANCE = 5.0
"""Metres from the body to the camera, for a take that has none."""
WIDE_FOCAL = 300
"""Pixels. That camera takes in all that is near the body, and the picture is then cropped from its image."""
FARTHEST_FRAMED = 1.0
"""Metres from its site within which a marker that is pointed at is kept in the picture."""
MOST_CALLOUTS = 8
SMALLEST_WINDOW = 20
"""Pixels of the camera's image that a tile shows, at the least."""

Photographs = Mapping[tuple[int, int], Image.Image]
"""By frame and camera."""
Company = Callable[[int], Sequence[Mesh]]
"""The other people in a frame."""


def _alone(frame: int) -> Sequence[Mesh]:
    return ()


def distinct_frames(fit: Fit, count: int) -> list[int]:
    """Up to `count` frames with unlike postures, by farthest-point sampling from the first unflagged frame."""
    candidates = np.flatnonzero(fit.status == 0) if (fit.status == 0).any() else np.arange(len(fit))
    candidates = candidates[:: 1 + len(candidates) // 5000]
    postures = (fit.joints[candidates] - fit.joints[candidates, :1]).reshape(len(candidates), -1)
    chosen = [0]
    distances = np.full(len(candidates), np.inf)
    for _ in range(count - 1):
        distances = np.minimum(distances, np.linalg.norm(postures - postures[chosen[-1]], axis=1))
        chosen.append(int(distances.argmax()))
    return sorted(set(candidates[chosen].tolist()))


def draw_fit(
    fit: Fit, take: TakeData, frames: Sequence[int], photographs: Photographs | None = None, company: Company = _alone
) -> Image.Image:
    """A column for each frame. The rows are the take's cameras or, without any, a front and a side view.

    Args:
        fit: The body to draw.
        take: Its markers and keypoints, frame for frame.
        frames: Rows of the fit.
        photographs: To draw over, at the size of the cameras' images.
        company: Gives the other people in a frame.
    """
    columns = [Moment(fit, take, frame, f"frame {frame}", company(frame)).tiles(photographs or {}) for frame in frames]
    return contact_sheet([tile for row in zip(*columns, strict=True) for tile in row], len(columns))


def draw_frame(
    fit: Fit,
    take: TakeData,
    frame: int,
    photographs: Photographs,
    first: int = 0,
    title: str = "",
    company: Company = _alone,
) -> Image.Image:
    """One frame's views, four to a row.

    The arguments are those of `draw_fit`. The caption is `title`, or else the frame's number counted from `first`.
    """
    moment = Moment(fit, take, frame, title or f"frame {first + frame}", company(frame))
    return contact_sheet(moment.tiles(photographs), 4)


@dataclass(frozen=True)
class Moment:
    """One frame of a fit with its data, the floor and the props, to be drawn from any side."""

    fit: Fit
    take: TakeData
    frame: int
    caption: str
    others: Sequence[Mesh] = ()
    culprits: Sequence[str] = ()
    """The names of the markers and joints to point at."""

    def tiles(self, photographs: Photographs) -> list[Image.Image]:
        """The view in each of the take's cameras or, without any, `side_views`."""
        views = self.take.views
        if views is None:
            return self.side_views()
        return [self._camera_tile(views, index, photographs) for index in range(len(views.camera_names))]

    def side_views(self) -> list[Image.Image]:
        """From the front and from the side."""
        up = self.fit.up
        joints = self.fit.joints[self.frame]
        ahead = unit(np.cross(joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]], up))
        centre = (self._vertices.min(0) + self._vertices.max(0)) / 2
        near = [ends[0] for ends in self._culprits.values() if np.linalg.norm(ends[0] - ends[1]) < FARTHEST_FRAMED]
        grid = floor_grid(self.fit, self.frame, 0.25, 2).reshape(-1, 3)
        framed = np.vstack([self._vertices, grid, *near])
        tiles = []
        for azimuth in np.radians([20, 110]):
            direction = np.cos(azimuth) * ahead + np.sin(azimuth) * np.cross(up, ahead) + 0.2 * up
            camera = look_at((centre + VIEWING_DISTANCE * direction)[None], centre, up, WIDE_FOCAL, TILE)
            tiles.append(self._window(camera, project(camera, framed)[0], TILE, self.caption))
        return tiles

    def hand_views(
        self, views: Views, index: int, side: str, joints: Float[np.ndarray, "21 3"], photographs: Photographs
    ) -> list[Image.Image]:
        """The body in one camera, and a close-up of one hand with a line from each joint to its detection.

        Args:
            views: The detections, which need not be those that were fitted.
            index: Of the camera.
            side: Of the hand.
            joints: The hand's, in the world and in the order of `HAND_POINTS`.
            photographs: To draw over.
        """
        camera = views.cameras.select([index])
        detected = self._hand_detections(views, index, side)
        pairs = zip(detected, project(camera, joints)[0], strict=True)
        misses = [Callout("", *pair) for pair in pairs if np.isfinite(pair[0]).all()]
        worst = max(misses, key=lambda miss: float(np.linalg.norm(miss.recorded - miss.fitted)))
        photograph = photographs.get((self.frame, index))
        keypoints = views.pixels[self.frame, index, views.confidence[self.frame, index] > 0]
        hand = self._hand_pixels(views, index, side)
        caption = f"{self.caption}, {views.camera_names[index]}"
        whole = np.vstack([self._body_pixels(camera), hand])
        return [
            self._window(camera, whole, TILE, caption, photograph, keypoints, [worst._replace(text=f"{side} hand")]),
            self._window(camera, hand, TILE, f"{side} hand", photograph, detected, misses, is_close_up=True),
        ]

    @cached_property
    def _vertices(self) -> Float[np.ndarray, "V 3"]:
        return self.fit.vertices(self.frame)[0]

    @cached_property
    def _culprits(self) -> dict[str, Float[np.ndarray, "2 3"]]:
        """By its label: where each was recorded, and where the fit has it."""
        labels = self.take.markers.labels
        ends = {}
        for name in self.culprits[:MOST_CALLOUTS]:
            if name in labels:
                site = self.fit.markers[self.frame, labels.index(name)]
                recorded = self.take.markers.positions[self.frame, labels.index(name)]
                miss = 1000 * np.linalg.norm(recorded - site)
                text = f"{name}, {miss:.0f} mm" if np.isfinite(miss) else f"{name}, missing"
                ends[text] = np.stack([recorded if np.isfinite(miss) else site, site])
            elif name in JOINT:
                ends[name.replace("_", " ")] = self.fit.joints[self.frame, [JOINT[name]] * 2]
        return ends

    def _camera_tile(self, views: Views, index: int, photographs: Photographs) -> Image.Image:
        """The body in one camera, over a close-up of each hand."""
        camera = views.cameras.select([index])
        photograph = photographs.get((self.frame, index))
        keypoints = views.pixels[self.frame, index, views.confidence[self.frame, index] > 0]
        caption = f"{self.caption}, {views.camera_names[index]}"
        whole = np.vstack([self._body_pixels(camera), keypoints.clip(0, camera.size[0])])
        sheet = Image.new("RGB", (TILE[0], TILE[1] + HAND_INSET), "white")
        sheet.paste(self._window(camera, whole, TILE, caption, photograph, keypoints))
        size = (TILE[0] // 2, HAND_INSET)
        for column, side in enumerate(SIDES):
            hand = self._hand_pixels(views, index, side)
            inset = self._window(camera, hand, size, f"{side} hand", photograph, keypoints, is_close_up=True)
            sheet.paste(inset, (column * size[0], TILE[1]))
        return sheet

    def _body_pixels(self, camera: Cameras) -> Float[np.ndarray, "N 2"]:
        """Of what the camera sees of the body, or the corners of its image if it sees none."""
        seen = self._vertices[is_in_view(camera, self._vertices)]
        return project(camera, seen)[0].clip(0, camera.size[0]) if len(seen) else camera.size * [[0], [1]]

    def _hand_detections(self, views: Views, index: int, side: str) -> Float[np.ndarray, "21 2"]:
        detected = dict(zip(views.names, views.pixels[self.frame, index], strict=True))
        confidence = dict(zip(views.names, views.confidence[self.frame, index], strict=True))
        names = [f"{side}_hand_{point}" for point in HAND_POINTS]
        return np.array([detected[name] if confidence.get(name) else (np.nan, np.nan) for name in names])

    def _hand_pixels(self, views: Views, index: int, side: str) -> Float[np.ndarray, "N 2"]:
        """Of the hand's mesh and of its detections, however far apart they are."""
        camera = views.cameras.select([index])
        on_hand = SUBTREE[JOINT[f"{side}_wrist"]][self.fit.body.point_joints[: len(self._vertices)]]
        mesh = project(camera, self._vertices[on_hand])[0].clip(0, camera.size[0])
        detected = self._hand_detections(views, index, side)
        return np.vstack([mesh, detected[np.isfinite(detected[:, 0])]])

    def _window(
        self,
        camera: Cameras,
        framed: Float[np.ndarray, "N 2"],
        size: tuple[int, int],
        caption: str,
        photograph: Image.Image | None = None,
        keypoints: Float[np.ndarray, "M 2"] | None = None,
        callouts: Sequence[Callout] = (),
        is_close_up: bool = False,
    ) -> Image.Image:
        """The part of a camera's image that holds the `framed` pixels. A close-up has no floor and no culprits."""
        corner, scale = _framing(framed, size)

        def zoomed(pixels: np.ndarray) -> np.ndarray:
            return (pixels - corner + 0.5) * scale - 0.5

        mapping = (1 / scale, 0, corner[0], 0, 1 / scale, corner[1])
        background = photograph and photograph.transform(
            size, Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR
        )
        dots = []
        if not is_close_up:
            grid = floor_grid(self.fit, self.frame, 0.75, 400).reshape(-1, 3)
            rings = contact_rings(self.fit, self.frame, 90).reshape(-1, 3)
            dots = [Dots(grid[is_in_view(camera, grid)], FLOOR), Dots(rings, CONTACT, 2)]
            callouts = [*callouts, *(Callout(text, *project(camera, ends)[0]) for text, ends in self._culprits.items())]
        meshes = [Mesh(self._vertices, self.fit.faces), *self.others, *prop_meshes(self.fit, self.frame)]
        body, *others = (_cull_to_view(camera, mesh) for mesh in meshes)
        picture = draw_mesh(
            crop_camera(camera, corner, scale, size),
            *body,
            background,
            self.take.markers.positions[self.frame],
            None if keypoints is None else zoomed(keypoints),
            caption,
            others,
            dots,
        )
        return draw_callouts(picture, [Callout(text, zoomed(start), zoomed(end)) for text, start, end in callouts])


def _cull_to_view(camera: Cameras, mesh: Mesh) -> Mesh:
    return mesh._replace(faces=mesh.faces[is_in_view(camera, mesh.vertices)[mesh.faces.T].all(0)])


def _framing(pixels: Float[np.ndarray, "N 2"], size: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The corner and the enlargement that frame these pixels."""
    low = pixels.min(0)
    high = pixels.max(0)
    scale = float((np.array(size) / np.maximum(1.14 * (high - low), SMALLEST_WINDOW)).min())
    return (low + high) / 2 - np.array(size) / scale / 2, scale

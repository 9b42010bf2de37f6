"""A fit at a glance: some frames, each over its markers or in every camera."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image

from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import JOINT, SIDES, SUBTREE
from bodyfit.capture.fit import up_vector
from bodyfit.capture.take import TakeData
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.image_grids import crop_camera
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import Cameras, look_at, project, to_camera
from bodyfit.render.pictures import contact_sheet, draw_mesh

TILE = (330, 420)
HAND_INSET = 110
VIEWING_DISTANCE = 5.0
"""Metres from the body to the camera, for a take that has none."""
BEYOND_THE_IMAGE = 1.3
"""Faces are drawn out to this multiple of the image's half-width and half-height."""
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
    columns = [_tiles(fit, take, frame, photographs or {}, f"frame {frame}", company(frame)) for frame in frames]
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
    return contact_sheet(_tiles(fit, take, frame, photographs, title or f"frame {first + frame}", company(frame)), 4)


def _tiles(
    fit: Fit, take: TakeData, frame: int, photographs: Photographs, caption: str, others: Sequence[Mesh]
) -> list[Image.Image]:
    vertices = fit.vertices(frame)[0]
    views = take.views
    if views is None:
        return [_marker_tile(fit, take, frame, vertices, azimuth, caption, others) for azimuth in np.radians([20, 110])]
    cameras = range(len(views.camera_names))
    return [
        _camera_tile(fit, take, frame, vertices, camera, photographs.get((frame, camera)), caption, others)
        for camera in cameras
    ]


def _marker_tile(
    fit: Fit,
    take: TakeData,
    frame: int,
    vertices: Float[np.ndarray, "V 3"],
    azimuth: float,
    caption: str,
    others: Sequence[Mesh],
) -> Image.Image:
    up = up_vector(fit.up_axis)
    joints = fit.joints[frame]
    ahead = unit(np.cross(joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]], up))
    centre = (vertices.min(0) + vertices.max(0)) / 2
    eye = centre + VIEWING_DISTANCE * (np.cos(azimuth) * ahead + np.sin(azimuth) * np.cross(up, ahead) + 0.1 * up)
    camera = look_at(eye[None], centre, up, 1000, TILE)
    camera = crop_camera(camera, *_window(project(camera, vertices)[0], TILE), TILE)
    return draw_mesh(camera, vertices, fit.faces, markers=take.markers.positions[frame], caption=caption, others=others)


def _camera_tile(
    fit: Fit,
    take: TakeData,
    frame: int,
    vertices: np.ndarray,
    index: int,
    photograph: Image.Image | None,
    title: str,
    others: Sequence[Mesh],
) -> Image.Image:
    """The body in one camera, over a close-up of each hand."""
    views = take.views
    assert views is not None
    camera = views.cameras.select([index])
    detected = views.confidence[frame, index] > 0
    faces = _cull_to_view(camera, Mesh(vertices, fit.faces)).faces
    others = [_cull_to_view(camera, other) for other in others]
    pixels = np.clip(project(camera, vertices)[0], 0, camera.size[0])

    def draw_window(framed: np.ndarray, size: tuple[int, int], caption: str) -> Image.Image:
        corner, scale = _window(framed, size)
        mapping = (1 / scale, 0, corner[0], 0, 1 / scale, corner[1])
        background = photograph and photograph.transform(
            size, Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR
        )
        keypoints = (views.pixels[frame, index, detected] - corner + 0.5) * scale - 0.5
        zoomed_camera = crop_camera(camera, corner, scale, size)
        return draw_mesh(
            zoomed_camera, vertices, faces, background, take.markers.positions[frame], keypoints, caption, others
        )

    whole_image = camera.size * [[0], [1]]
    tile = draw_window(
        pixels[faces[:, 0]] if len(faces) else whole_image, TILE, f"{title}, {views.camera_names[index]}"
    )
    sheet = Image.new("RGB", (TILE[0], TILE[1] + HAND_INSET), "white")
    sheet.paste(tile)
    for column, side in enumerate(SIDES):
        hand = SUBTREE[JOINT[f"{side}_wrist"]][fit.body.point_joints[: len(vertices)]]
        size = (TILE[0] // 2, HAND_INSET)
        sheet.paste(draw_window(pixels[hand], size, f"{side} hand"), (column * size[0], TILE[1]))
    return sheet


def _cull_to_view(camera: Cameras, mesh: Mesh) -> Mesh:
    """Far outside the image a lens's model is wild, so a body is cut off there."""
    local = to_camera(camera, mesh.vertices)[0]
    near = (np.abs(local[:, :2]) < BEYOND_THE_IMAGE * local[:, 2:] * camera.size[0] / camera.focal[0] / 2).all(1)
    return mesh._replace(faces=mesh.faces[near[mesh.faces].all(1)])


def _window(pixels: Float[np.ndarray, "N 2"], size: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The corner and the enlargement that frame these pixels."""
    low = pixels.min(0)
    high = pixels.max(0)
    scale = float((np.array(size) / np.maximum(1.14 * (high - low), SMALLEST_WINDOW)).min())
    return (low + high) / 2 - np.array(size) / scale / 2, scale

"""The shaded mesh over markers, keypoints or a photograph."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw

from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import Cameras, project, to_camera
from bodyfit.render.raster import rasterise

SKIN = np.array([214.0, 224.0, 240.0])
OTHERS = ((240, 200, 150), (175, 220, 170), (225, 175, 215))
OPACITY_OVER_PHOTOGRAPH = 0.7
OPACITY_OVER_SUBJECT = 0.35
SEEN_MARKER = "#d62020"
HIDDEN_MARKER = "#f0b060"
KEYPOINT = "#10a040"


def draw_mesh(
    camera: Cameras,
    vertices: Float[np.ndarray, "V 3"],
    faces: Int[np.ndarray, "F 3"],
    background: Image.Image | None = None,
    markers: Float[np.ndarray, "K 3"] | None = None,
    keypoints: Float[np.ndarray, "N 2"] | None = None,
    caption: str = "",
    others: Sequence[Mesh] = (),
) -> Image.Image:
    """Draw a shaded body as one camera sees it. Points that are NaN are left out.

    Args:
        camera: One camera, whose size is the picture's.
        vertices: In the world, in metres.
        faces: Of the mesh.
        background: A photograph of that size. By default white.
        markers: In the world. Those behind the mesh are drawn small and pale.
        keypoints: In pixels.
        caption: For the top left corner.
        others: Other people, who are tinted, and faint where they hide this one.
    """
    brightness, depth = rasterise(camera, vertices, faces)
    colours = brightness[..., None] * SKIN
    on_subject = np.isfinite(depth)
    nearest = depth
    for other, tint in zip(others, cycle(OTHERS), strict=False):
        shade, distances = rasterise(camera, *other)
        coverage = ((distances < nearest) * np.where(on_subject, OPACITY_OVER_SUBJECT, 1))[..., None]
        colours = colours + coverage * (shade[..., None] * tint - colours)
        nearest = np.minimum(distances, nearest)
    backdrop = np.full((*depth.shape, 3), 255.0) if background is None else np.asarray(background, float)
    opacity = np.isfinite(nearest)[..., None] * (1 if background is None else OPACITY_OVER_PHOTOGRAPH)
    picture = Image.fromarray((opacity * colours + (1 - opacity) * backdrop).astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    if markers is not None:
        for (x, y), distance in zip(project(camera, markers)[0], to_camera(camera, markers)[0, :, 2], strict=True):
            if 0 <= x < picture.width and 0 <= y < picture.height:
                is_visible = distance < depth[int(y), int(x)] + 0.007
                pen.circle((x, y), 2.5 if is_visible else 1.5, SEEN_MARKER if is_visible else HIDDEN_MARKER)
    if keypoints is not None:
        for x, y in keypoints[np.isfinite(keypoints).all(1)]:
            pen.circle((x, y), 1.5, KEYPOINT)
    pen.text((4, 2), caption, "black", stroke_width=2, stroke_fill="white")
    return picture


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Pictures of one size in a grid, row by row."""
    width, height = pictures[0].size
    rows = math.ceil(len(pictures) / columns)
    sheet = Image.new("RGB", (width * min(columns, len(pictures)), height * rows), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet

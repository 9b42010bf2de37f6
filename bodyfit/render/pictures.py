"""The shaded mesh over markers, keypoints or a photograph."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image, ImageDraw

from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import NEAREST_DEPTH, Cameras, project, to_camera
from bodyfit.render.raster import rasterise

SKIN = np.array([214.0, 224.0, 240.0])
OTHERS = ((240, 200, 150), (175, 220, 170), (225, 175, 215))
OPACITY_OVER_PHOTOGRAPH = 0.7
OPACITY_OVER_SUBJECT = 0.35
SEEN_MARKER = "#d62020"
HIDDEN_MARKER = "#f0b060"
KEYPOINT = "#10a040"
CALLOUT = "#a0009a"
FLOOR = (140, 146, 158)
CONTACT = (0, 110, 220)
BEYOND_THE_IMAGE = 1.3
"""Things are drawn out to this multiple of the image's half-width and half-height."""
LABEL_HEIGHT = 16


class Dots(NamedTuple):
    """Points in the world, close enough together to pass for lines. The bodies hide those behind them."""

    points: Float[np.ndarray, "N 3"]
    colour: tuple[int, int, int]
    width: int = 1


class Callout(NamedTuple):
    """A label on something that was recorded, with a line to where the fit has it. Both are in pixels."""

    text: str
    recorded: Float[np.ndarray, " 2"]
    fitted: Float[np.ndarray, " 2"]


def draw_mesh(
    camera: Cameras,
    vertices: Float[np.ndarray, "V 3"],
    faces: Int[np.ndarray, "F 3"],
    background: Image.Image | None = None,
    markers: Float[np.ndarray, "K 3"] | None = None,
    keypoints: Float[np.ndarray, "N 2"] | None = None,
    caption: str = "",
    others: Sequence[Mesh] = (),
    dots: Sequence[Dots] = (),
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
        dots: Such as the floor's lines.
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
    pixels = (opacity * colours + (1 - opacity) * backdrop).astype(np.uint8)
    for points, colour, width in dots:
        places = project(camera, points)[0].round()
        inside = ((places >= 0) & (places <= camera.size[0] - width)).all(1) & (to_camera(camera, points)[0, :, 2] > 0)
        columns, rows = places[inside].astype(int).T
        unhidden = to_camera(camera, points[inside])[0, :, 2] < nearest[rows, columns]
        for down, right in np.ndindex(width, width):
            pixels[rows[unhidden] + down, columns[unhidden] + right] = colour
    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    if markers is not None:
        for (x, y), distance in zip(project(camera, markers)[0], to_camera(camera, markers)[0, :, 2], strict=True):
            if 0 <= x < picture.width and 0 <= y < picture.height:
                is_visible = distance < depth[int(y), int(x)] + 0.007
                pen.circle((x, y), 2.5 if is_visible else 1.5, SEEN_MARKER if is_visible else HIDDEN_MARKER)
    if keypoints is not None:
        for x, y in keypoints[np.isfinite(keypoints).all(1)]:
            pen.circle((x, y), 1.5, KEYPOINT)
    pen.text((4, 2), caption, "black", font_size=12, stroke_width=2, stroke_fill="white")
    return picture


def draw_callouts(picture: Image.Image, callouts: Sequence[Callout]) -> Image.Image:
    """Draw callouts on a picture, and return it. Labels stay inside it, and clear of each other."""
    pen = ImageDraw.Draw(picture)
    lowest = 4.0
    for text, recorded, fitted in sorted(callouts, key=lambda callout: callout.recorded[1]):
        x, y = recorded.tolist()
        pen.line([(x, y), tuple(fitted.tolist())], CALLOUT, 2 if text else 1)
        if not text:
            continue
        pen.circle((x, y), 8, outline=CALLOUT, width=2)
        width = pen.textlength(text, font_size=13)
        left = np.clip(x + 14 if x > picture.width / 2 else x - 14 - width, 2, picture.width - width - 2)
        lowest = max(lowest + LABEL_HEIGHT, min(y - 22, picture.height - LABEL_HEIGHT - 2))
        pen.text((left, lowest), text, CALLOUT, font_size=13, stroke_width=3, stroke_fill="white")
    return picture


def is_in_view(camera: Cameras, points: Float[np.ndarray, "N 3"]) -> Bool[np.ndarray, " N"]:
    """Whether each point is in one camera's image or near it. Far outside the image a lens's model is wild."""
    local = to_camera(camera, points)[0]
    reach = BEYOND_THE_IMAGE * local[:, 2:] * camera.size[0] / camera.focal[0] / 2
    is_within = np.abs(local[:, :2]) < reach
    return is_within[:, 0] & is_within[:, 1] & (local[:, 2] > NEAREST_DEPTH)


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Pictures of one size in a grid, row by row."""
    width, height = pictures[0].size
    rows = math.ceil(len(pictures) / columns)
    sheet = Image.new("RGB", (width * min(columns, len(pictures)), height * rows), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet

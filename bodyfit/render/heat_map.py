"""The distances between a body and its scan, both ways."""

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw

from bodyfit.geometry.projection import look_at, project, to_camera
from bodyfit.render.pictures import contact_sheet
from bodyfit.render.raster import rasterise

TILE = (340, 420)
DISTANCE = 6.0
LARGEST_MM = 20
COLOURS = np.array([(30, 70, 200), (235, 235, 235), (210, 30, 30)])
HOLE = (120, 120, 120)


def draw_heat_map(
    vertices: Float[np.ndarray, "V 3"],
    faces: Int[np.ndarray, "F 3"],
    to_scan: Float[np.ndarray, " V"],
    points: Float[np.ndarray, "N 3"],
    to_body: Float[np.ndarray, " N"],
    axes: Float[np.ndarray, "3 3"],
) -> Image.Image:
    """The body above and the scan below, from four sides, each coloured by its distance from the other.

    Args:
        vertices: Of the body, in metres.
        faces: Of the body.
        to_scan: Each vertex's signed distance in metres, positive where the scan is outside. NaN at a hole.
        points: Of the scan.
        to_body: Each point's, with the same sign.
        axes: Its columns are the body's left, up and forward.
    """
    left, up, forward = axes.T
    middle = axes @ ((vertices @ axes).max(0) + (vertices @ axes).min(0)) / 2
    cameras = look_at(middle + DISTANCE * np.array([forward, left, -forward, -left]), middle, up, 190 * DISTANCE, TILE)
    bodies = []
    scans = []
    for index in range(4):
        camera = cameras.select([index])
        shade, depth = rasterise(camera, vertices, faces)
        tints = np.stack([rasterise(camera, vertices, faces, channel)[0] for channel in _colours(to_scan).T], axis=-1)
        bodies.append(np.where(np.isfinite(depth)[..., None], tints * (0.4 + 0.6 * shade[..., None]), 255))
        far_to_near = np.argsort(-to_camera(camera, points)[0, :, 2])
        picture = np.full((*TILE[::-1], 3), 40.0)
        x, y = project(camera, points)[0, far_to_near].clip(0, np.subtract(TILE, 2)).astype(int).T
        picture[y[:, None] + (0, 0, 1, 1), x[:, None] + (0, 1, 0, 1)] = _colours(to_body)[far_to_near, None]
        scans.append(picture)
    sheet = contact_sheet([Image.fromarray(np.uint8(tile)) for tile in (*bodies, *scans)], 4)
    legend = f"Red: the scan is {LARGEST_MM} mm outside the body. Blue: as far inside. Grey: a hole. Below: the scan."
    ImageDraw.Draw(sheet).text((4, 2), legend, "black")
    return sheet


def _colours(metres: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N 3"]:
    colours = np.stack([np.interp(1000 * metres / LARGEST_MM, (-1, 0, 1), channel) for channel in COLOURS.T], axis=1)
    return np.where(np.isnan(metres)[:, None], HOLE, colours)

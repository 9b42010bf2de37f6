"""Draw the default body with its named sites: `python tools/show_sites.py sites.png`."""

import sys

import numpy as np
from PIL import Image, ImageDraw

from bodyfit.body.model import default_body
from bodyfit.body.sites import named_sites
from bodyfit.body.skeleton import JOINT
from bodyfit.body.skinning import point_levers, pose_points, t_pose
from bodyfit.geometry.projection import look_at, project, to_camera
from bodyfit.render.raster import rasterise

body = default_body()
points = pose_points(body, point_levers(body, np.zeros(1), slice(None)), t_pose())
names = [name for name in body.site_names if not name.startswith("right")]
sites = dict(zip(names, named_sites(body, names).blend(points), strict=True))
views = [  # The site to aim at, the direction to look from, and the metres to take in.
    ("sacrum", (0, 0, 1), 2.1),
    ("sacrum", (0, 0, -1), 2.1),
    ("sacrum", (1, 0, 0.05), 2.1),
    ("head", (0.5, 0, 1), 0.4),
    ("left_middle1", (0, 1, 0.01), 0.3),
    ("left_ankle", (0.6, 1, 0.7), 0.45),
]
SIZE = 700
sheet = Image.new("RGB", (3 * SIZE, 2 * SIZE))
for index, (aim, direction, extent) in enumerate(views):
    target = sites[aim]
    distance = 6 if extent > 1 else 0.5
    eye = target + distance * np.array([direction]) / np.linalg.norm(direction)
    camera = look_at(eye, target, np.array([0, 1, 0]), SIZE * distance / extent, (SIZE, SIZE))
    brightness, depth = rasterise(camera, points[: body.vertex_count], body.faces)
    picture = Image.fromarray(np.uint8(255 * np.where(np.isfinite(depth), brightness, 1))).convert("RGB")
    pen = ImageDraw.Draw(picture)
    for name, site in sites.items():
        x, y = project(camera, site[None])[0, 0]
        if not (0 <= x < SIZE and 0 <= y < SIZE):
            continue
        if name in JOINT:
            pen.circle((x, y), 2, "green")
        elif to_camera(camera, site[None])[0, 0, 2] < depth[int(y), int(x)] + 0.02:
            pen.circle((x, y), 3, "red")
            pen.text((x + 5, y - 5), name.removeprefix("left_"), "blue")
    sheet.paste(picture, (index % 3 * SIZE, index // 3 * SIZE))
sheet.save(sys.argv[1])

"""The `silhouette` term: the distance from the mesh's outline to the person's, in some masks of their takes.

It shapes the subject and has no part in tracking. Each mask's frame gets a `Figure` in the calibrated pose, which may
then turn a little, so that an error of the pose is not taken for girth.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates
from scipy.spatial import KDTree

from bodyfit.body.sites import spread_vertices
from bodyfit.body.skeleton import to_local
from bodyfit.calibration.quadratic import Quadratic
from bodyfit.calibration.scan.figure import Figure, at_points
from bodyfit.calibration.skin import SkinCost, on_hands, on_scalp
from bodyfit.calibration.subject.explanation import Explanation, step_between, take_step
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.projection import Cameras, project, to_camera
from bodyfit.io.masks import read_mask

SCALES = (0.08, 0.05, 0.03, 0.02, 0.015)
"""Metres: the Cauchy loss's scale in each round. Outside the mesh, where clothes are, it is half of that."""
NOISE = 0.006
INDEPENDENT_POINTS = 400
"""All the outlines together count as so many points with that noise, in metres."""
SPACING = 0.015
GRAZING = 0.2
"""Of the outline's vertices: the metres between them, and the largest cosine between their normals and the view."""
MASK_PIXEL = 0.004
MARGIN = 0.15
"""Metres on the body: the size to which a mask's pixels are coarsened, and how far round the body it is read."""


class Outline(NamedTuple):
    """One mask near the person."""

    camera: Cameras
    corner: Float[np.ndarray, " 2"]
    step: float
    """The camera's pixel at the first sample, and from one sample to the next."""
    fields: Float[np.ndarray, "3 H W"]
    """The distance from the outline in samples, negative inside, and its gradient along x and y."""

    @staticmethod
    def of(camera: Cameras, mask: np.ndarray, figure: Figure) -> Outline | None:
        """None if the person is not in the mask."""
        joints = figure.points[figure.body.vertex_count :]
        depth = to_camera(camera, joints)[0, :, 2]
        if depth.min() < MARGIN:
            return None
        # One scale for both axes, since a video may be a few pixels narrower than its calibration says.
        scale = float((mask.shape[::-1] / camera.size[0]).max())
        pixels = scale * project(camera, joints)[0]
        per_metre = scale * camera.focal.mean() / depth.mean()
        stride = max(1, round(MASK_PIXEL * per_metre))
        left, top = np.maximum(pixels.min(0) - 2 * MARGIN * per_metre, 0).astype(int)
        right, bottom = np.maximum(pixels.max(0) + 2 * MARGIN * per_metre, 0).astype(int)
        inside = mask[top:bottom:stride, left:right:stride]
        if min(inside.shape) < 2 or inside.all() or not inside.any():
            return None
        distances = np.where(inside, 0.5 - distance_transform_edt(inside), distance_transform_edt(~inside) - 0.5)
        fields = np.float32([distances, *np.gradient(gaussian_filter(distances, 1.5))[::-1]])
        return Outline(camera, (np.array([left, top]) + 0.5) / scale - 0.5, stride / scale, fields)

    def matches(self, figure: Figure) -> tuple[np.ndarray, Float[np.ndarray, " N"]]:
        """The vertices on the mesh's outline, and the metres by which the person's lies outside each."""
        camera = self.camera
        vertices = spread_vertices(figure.body.plain, SPACING)
        covered = KDTree(project(camera, figure.points[vertices])[0])
        vertices = vertices[~(on_scalp(figure.body) | on_hands(figure.body))[vertices]]
        facing = dot(figure.normals[vertices], unit(camera.positions - figure.points[vertices]))
        vertices = vertices[np.abs(facing) < GRAZING]
        points = figure.points[vertices]
        pixels = project(camera, points)[0]
        outward = project(camera, points + 2 * SPACING * figure.normals[vertices])[0] - pixels
        reach = np.linalg.norm(outward, axis=1)
        # An arm in front of the trunk has an edge too, but no mask shows it.
        is_outermost = covered.query(pixels + outward)[0] > 0.7 * reach
        samples = ((pixels - self.corner) / self.step).T[::-1]
        distance, *gradient = (map_coordinates(field, samples, order=1, cval=np.nan) for field in self.fields)
        is_matched = is_outermost & ((np.transpose(gradient) * outward).sum(1) > 0.5 * reach)
        return vertices[is_matched], (-distance * self.step * 2 * SPACING / reach)[is_matched]


class MaskedFrame(NamedTuple):
    figure: Figure
    held: Float[np.ndarray, "J 3 3"]
    """The calibrated pose's local rotations."""
    outlines: list[Outline]

    def cost(self, scale: float, share: float) -> Quadratic:
        """In a step of the betas and the pose. Each of its outlines is this share of them all."""
        figure = self.figure
        matches = [outline.matches(figure) for outline in self.outlines]
        vertices, gaps = map(np.concatenate, zip(*matches, strict=True))
        cost = figure.pose_prior_cost(self.held)
        if not len(vertices):
            return cost
        weights = INDEPENDENT_POINTS * share * len(self.outlines) / len(vertices) / NOISE**2
        weights /= 1 + (gaps / np.where(gaps > 0, scale / 2, scale)) ** 2
        normals = figure.normals[vertices]
        targets = figure.points[vertices] + gaps[:, None] * normals
        return cost.plus(figure.point_to_plane_cost(at_points(vertices), targets, normals * np.sqrt(weights)[:, None]))


def fit_to_silhouettes(explanation: Explanation, weight: float) -> None:
    """Refine an explanation's subject by its frames' masks, if they have any. `weight` is the term's lambda."""
    frames = list(_masked_frames(explanation)) if weight else []
    data_cost = explanation.data_cost
    if not frames or data_cost is None:
        return
    share = weight / sum(len(frame.outlines) for frame in frames)
    for scale in SCALES:
        subject = explanation.subject
        betas = np.array(subject.betas)
        costs = [frame.cost(scale, share) for frame in frames]
        skin = SkinCost(betas, reduce(Quadratic.plus, (cost.marginal(len(betas)) for cost in costs)))
        explanation.subject, explanation.cost = take_step(explanation.table, subject, data_cost, True, skin=skin)
        step = step_between(subject, explanation.subject)
        data_cost = data_cost.after(step)
        frames = [
            frame._replace(figure=frame.figure.stepped(cost.best_step_given(step[: len(betas)])))
            for frame, cost in zip(frames, costs, strict=True)
        ]
    explanation.data_cost = data_cost


def _masked_frames(explanation: Explanation) -> Iterator[MaskedFrame]:
    betas = np.array(explanation.subject.betas)
    for sample in explanation.samples:
        views = sample.take.views
        if not (views and sample.take.masks):
            continue
        for frame in sample.take.masks.frames:
            figure = Figure(explanation.table.body, betas, sample.problem.with_fingers(sample.poses.at(frame)))
            outlines = [
                Outline.of(views.cameras.select([views.camera_names.index(name)]), read_mask(path), figure)
                for name, path in sample.take.masks.images[frame]
                if name in views.camera_names
            ]
            if any(outlines):
                yield MaskedFrame(figure, to_local(figure.pose.world), list(filter(None, outlines)))

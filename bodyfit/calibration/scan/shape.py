"""A subject's shape from a scan, with no landmarks.

The body is laid along the scan's principal axes, each way up and each way round, with its arms at three heights. The
best of those starts is refined by iterated closest points, with a robust loss that narrows to the scan's own noise.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from bodyfit.body.anthropometry import stature
from bodyfit.body.model import Body, default_body
from bodyfit.body.sites import Anchors, named_sites, nearest_on_surface, spread_vertices
from bodyfit.body.skeleton import JOINT, to_local, to_world
from bodyfit.body.skinning import Pose
from bodyfit.calibration.scan.cleaning import metres_per_unit, person_in, principal_axes
from bodyfit.calibration.scan.detail import INDEPENDENT_POINTS, SMALLEST_NOISE, detail_heights, scan_noise
from bodyfit.calibration.scan.figure import Figure, at_points, rest_pose
from bodyfit.calibration.shape_prior import is_human, likelier_sex, shape_prior, size_prior, standard_prior
from bodyfit.calibration.skin import on_scalp
from bodyfit.capture.subject import Sex, Traits
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.rotations import from_axis_angle, mirror_rotations

ARM_DROPS = np.radians([5, 45, 75])
"""Of the arms below the horizontal, in the starting poses."""
TRIAL_SCALES = (0.12, 0.08, 0.06, 0.04)
ROUGH_SCALES = (0.04, 0.03, 0.02, 0.02, 0.015, 0.01, 0.01)
"""Metres: the robust loss's scale in each round."""
TRIAL_BETAS = 6
MOST_BETAS = 160
FINE_COUNTS = (4000,) * 7 + (16_000,) * 4
"""The points that each round of the close fit uses. The first find the shape, and the last average out the noise."""
FEWEST_INDEPENDENT = 250
SCALP_WEIGHT = 0.1
SHOULDER_WEIGHT = 0.05
SHOULDER_REACH = 0.11
FAR = 0.025
BAD_SHARE = 0.12
"""A scan is bad if more than this share of its points is over `FAR` metres from the body."""
LEAST_COVERED = 0.45


class ScanFit(NamedTuple):
    """A body fitted to a scan, and how far apart the two are. Lengths are in metres."""

    figure: Figure
    """In metres, in the scan's axes."""
    sex: Sex
    metres_per_unit: float
    unit: str
    points: Float[np.ndarray, "N 3"]
    to_body: Float[np.ndarray, " N"]
    """From each point of the scan, negative inside."""
    to_scan: Float[np.ndarray, " V"]
    """From each vertex to the scan's surface. NaN where the scan has a hole."""
    detail: Float[np.ndarray, " V"]
    """The part of that which is taken for skin."""

    @property
    def coverage(self) -> float:
        """The share of the skin that has scan near it."""
        return float(np.isfinite(self.to_scan[spread_vertices(self.figure.body, 0.03)]).mean())

    @property
    def fault(self) -> str | None:
        """Why the scan should not be used, if there is a reason."""
        far = np.mean(np.abs(self.to_body) > FAR)
        if far > BAD_SHARE or not is_human(self.figure.body, self.figure.betas):
            return (
                f"a bad scan: {far:.0%} of it is over {1000 * FAR:.0f} mm from the nearest body. Check that its views "
                "line up, and that it is of one person, standing, in tight clothes."
            )
        if self.coverage < LEAST_COVERED:
            return f"a bad scan: it covers {self.coverage:.0%} of the body. Scan the subject from all sides."
        return None


def fit_scan(body: Body, points: Float[np.ndarray, "N 3"], traits: Traits) -> ScanFit:
    """Fit a body's shape and pose to a scan of one standing person.

    Args:
        body: The body model.
        points: The scan, in a random order and in any unit and axes. It may include floor and walls.
        traits: What is known of the subject. Their height scales a scan that is in no usual unit.

    Raises:
        InputError: The scan has no extent, or its unit can't be told.
    """
    points = person_in(points)
    metres, unit_name = metres_per_unit(points, traits.height_m)
    origin = metres * points.mean(0)
    cloud = Cloud(metres * points - origin)
    figure = _best_start(body, cloud)
    held = _pose_at_ease(figure)
    figure = cloud.fit_roughly(figure, held, ROUGH_SCALES[4:], 2500, 48)
    figure, sex = cloud.fit_closely(figure, traits, held)
    if not unit_name and traits.height_m:
        # The scan's length is not quite the stature, so it is scaled again by that of a body fitted freely.
        free_figure, _ = cloud.fit_closely(figure, Traits(sex=sex), held, FINE_COUNTS[-2:])
        scale = traits.height_m / stature(body, free_figure.betas)
        cloud = Cloud(scale * cloud.points)
        metres = scale * metres
        origin = scale * origin
        figure, sex = cloud.fit_closely(figure, traits, held)
    anchors, to_body, _ = cloud.signed_distances(figure, 20_000)
    detail = detail_heights(figure, anchors, to_body)
    to_scan = cloud.distances_from(figure)
    figure = replace(figure, pose=figure.pose._replace(pelvis=figure.pose.pelvis + origin))
    return ScanFit(figure, sex, metres, unit_name, cloud.points[: len(to_body)] + origin, to_body, to_scan, detail)


class Cloud:
    """A scan's points in metres, to fit a figure to. They are in a random order, so the first few are a fair sample."""

    def __init__(self, points: Float[np.ndarray, "N 3"]) -> None:
        self.points = points
        self.tree = KDTree(points)

    def fit_roughly(
        self, figure: Figure, held: np.ndarray, scales: Sequence[float], count: int, beta_count: int
    ) -> Figure:
        """Iterated closest points under a Geman-McClure loss, one Gauss-Newton step a round.

        Points are matched to vertices and vertices to points, so that a limb that is far off is drawn in too.

        Args:
            figure: The start.
            held: Local joint rotations (J, 3, 3) that the pose is held near.
            scales: Of the robust loss in each round, in metres.
            count: Of the points to use.
            beta_count: Of the betas to fit.
        """
        body = figure.body
        points = self.points[:count]
        figure = _with_betas(figure, beta_count)
        spread = spread_vertices(body, 0.015)
        probes = spread[:: 1 + 2 * len(spread) // count]
        for scale in scales:
            vertices = np.r_[spread[KDTree(figure.points[spread]).query(points)[1]], probes]
            targets = np.concatenate([points, self.points[self.tree.query(figure.points[probes])[1]]])
            apart = targets - figure.points[vertices]
            normals = figure.normals[vertices]
            # Along the normal, but for a point that is far off to the side.
            along_normal = scale / 2 * normals * np.sign(dot(apart, normals))[:, None]
            is_far = dot(apart, apart) > (scale / 2) ** 2
            directions = unit(along_normal + apart * is_far[:, None])
            weights = (_independent_points(scale / 2) / len(targets)) ** 0.5 * scale / (scale**2 + dot(apart, apart))
            cost = figure.point_to_plane_cost(at_points(vertices), targets, directions * weights[:, None]).plus(
                figure.pose_prior_cost(held)
            )
            figure = figure.improved(cost.plus(standard_prior(figure.betas, figure.size)))
        return figure

    def fit_closely(
        self, figure: Figure, traits: Traits, held: np.ndarray, counts: Sequence[int] = FINE_COUNTS
    ) -> tuple[Figure, Sex]:
        """Point-to-plane iterated closest points, under a Cauchy loss whose scale follows the median residual.

        Args:
            figure: A start within a centimetre or so.
            traits: Any stated sex, height and weight.
            held: Local joint rotations (J, 3, 3) that the pose is held near.
            counts: Of the points in each Gauss-Newton step.

        Returns:
            The figure, and the sex that was given or that its shape is nearer to.
        """
        body = figure.body
        figure = _with_betas(figure, MOST_BETAS)
        vertex_weights = _vertex_weights(body)
        for count in counts:
            anchors, distances, normals = self.signed_distances(figure, count)
            noise = scan_noise(distances)
            # Hair and clothes lie outside the skin, and nothing but noise lies inside it.
            weights = vertex_weights[anchors.corners[:, 0]] / noise**2
            weights /= 1 + (distances / np.where(distances > 0, 2.2 * noise, 3.5 * noise)) ** 2
            directions = normals * np.sqrt(weights * _independent_points(noise) / len(weights))[:, None]
            cost = figure.point_to_plane_cost(anchors, self.points[: len(weights)], directions).plus(
                figure.pose_prior_cost(held)
            )
            cost = cost.plus(size_prior(body, figure.betas, traits, True, figure.size))
            figure = figure.improved(cost.plus(shape_prior(body, figure.betas, traits.sex, figure.size, spread=1)))
        return figure, traits.sex or likelier_sex(body, figure.betas)

    def signed_distances(self, figure: Figure, count: int) -> tuple[Anchors, np.ndarray, np.ndarray]:
        """For the first `count` points: the nearest place on the skin, the metres outside it, and the normal there."""
        points = self.points[:count]
        anchors = nearest_on_surface(figure.points, figure.body.faces, points)
        apart = points - anchors.blend(figure.points)
        normals = unit(anchors.blend(figure.normals))
        return anchors, np.copysign(np.linalg.norm(apart, axis=1), dot(apart, normals)), normals

    def distances_from(self, figure: Figure) -> Float[np.ndarray, " V"]:
        """Metres along each vertex's normal to the scan's surface. NaN where the scan has a hole."""
        vertices = figure.points[: figure.body.vertex_count]
        normals = figure.normals[: figure.body.vertex_count]
        apart = self.points[self.tree.query(vertices, k=4)[1]].mean(1) - vertices
        outward = dot(apart, normals)
        spacing = np.median(self.tree.query(self.points[:500], k=5)[0][:, -1])
        aside = np.linalg.norm(apart - outward[:, None] * normals, axis=1)
        return np.where((aside < 0.005 + spacing) & (np.abs(outward) < 0.06), outward, np.nan)

    def mismatch(self, figure: Figure) -> float:
        """A Chamfer distance in metres, capped at 5 cm a point, by which starts are ranked."""
        spread = figure.points[spread_vertices(figure.body, 0.015)]
        to_body = KDTree(spread).query(self.points[:3000])[0]
        to_scan = self.tree.query(spread[::3])[0]
        return np.minimum(to_body, 0.05).mean() + 0.5 * np.minimum(to_scan, 0.05).mean()


def _best_start(body: Body, cloud: Cloud) -> Figure:
    """Every start is fitted briefly, the best five further, and the best three of those further still."""

    def fit_each(figures: Iterable[Figure], scales: Sequence[float], count: int, beta_count: int) -> list[Figure]:
        fitted = [cloud.fit_roughly(figure, _pose_at_ease(figure), scales, count, beta_count) for figure in figures]
        return sorted(fitted, key=cloud.mismatch)

    figures = fit_each(_starting_figures(body, cloud.points), TRIAL_SCALES[:2], 400, TRIAL_BETAS)
    figures = fit_each(figures[:5], TRIAL_SCALES[2:], 700, TRIAL_BETAS)
    return fit_each(figures[:3], ROUGH_SCALES[:5], 1500, 24)[0]


def _independent_points(noise: float) -> float:
    """How many independent points the scan counts as.

    Misses beyond a good scanner's noise are of hair, clothes or misaligned views, and don't average out.
    """
    return max(INDEPENDENT_POINTS * (SMALLEST_NOISE / noise) ** 2, FEWEST_INDEPENDENT)


def _starting_figures(body: Body, points: Float[np.ndarray, "N 3"]) -> Iterator[Figure]:
    _, across, along = principal_axes(points).T
    for drop in ARM_DROPS:
        local = to_local(rest_pose(default_body()).world)
        local[JOINT["left_shoulder"]] = from_axis_angle(np.array([0, -0.1, -drop]))
        local[JOINT["left_elbow"]] = from_axis_angle(np.array([0, -0.3, 0]))
        for name in ("shoulder", "elbow"):
            local[JOINT[f"right_{name}"]] = mirror_rotations(local[JOINT[f"left_{name}"]])
        upright = Figure(body, np.zeros(TRIAL_BETAS), Pose(to_world(local), np.zeros(3)))
        middle = upright.points[spread_vertices(body, 0.03)].mean(0)
        for left, up in product((across, -across), (along, -along)):
            turn = np.column_stack([left, up, np.cross(left, up)])
            yield replace(upright, pose=Pose(turn @ upright.pose.world, -turn @ middle))


def _pose_at_ease(figure: Figure) -> Float[np.ndarray, "J 3 3"]:
    """Local rotations of standing at ease, with the figure's own shoulders, elbows and hips."""
    local = to_local(rest_pose(default_body()).world)
    current = to_local(figure.pose.world)
    for name in ("shoulder", "elbow", "hip"):
        for joint in (JOINT[f"left_{name}"], JOINT[f"right_{name}"]):
            local[joint] = current[joint]
    return local


def _with_betas(figure: Figure, count: int) -> Figure:
    count = min(count, len(figure.body.shape_directions))
    return replace(figure, betas=np.r_[figure.betas, np.zeros(count)][:count])


def _vertex_weights(body: Body) -> Float[np.ndarray, " P"]:
    """Low on the scalp, which hair hides, and on the shoulders, whose skinning is the least true."""
    shoulders = named_sites(body, ["left_shoulder", "right_shoulder"]).blend(body.template)
    on_shoulder = np.linalg.norm(body.template[:, None] - shoulders, axis=-1).min(1) < SHOULDER_REACH
    return np.where(on_scalp(body), SCALP_WEIGHT, np.where(on_shoulder, SHOULDER_WEIGHT, 1))

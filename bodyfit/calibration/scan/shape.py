"""A subject's shape from a scan, with no landmarks.

The body is laid along the scan's principal axes, each way up and each way round, with its arms at three heights. The
best of those starts is refined by iterated closest points, with a robust loss that narrows to the scan's own noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from bodyfit.body.anthropometry import stature
from bodyfit.body.model import Body, default_body
from bodyfit.body.sites import Anchors, named_sites, nearest_on_surface, spread_vertices
from bodyfit.body.skeleton import JOINT, SUBTREE, to_local, to_world
from bodyfit.body.skinning import Pose
from bodyfit.calibration import priors as calibration_priors
from bodyfit.calibration.scan.cleaning import metres_per_unit, person_in, principal_axes
from bodyfit.calibration.scan.figure import Figure, at_points, rest_pose
from bodyfit.capture.subject import SEXES, Sex, Traits
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.rotations import from_axis_angle, mirrored

ARM_DROPS = np.radians([5, 45, 75])
TRIAL_REACHES = (0.12, 0.08, 0.06, 0.04)
ROUGH_REACHES = (0.04, 0.03, 0.02, 0.02, 0.015, 0.01, 0.01)
FINE_ROUNDS = 12
"""Metres: the robust loss's scale in each round."""
TRIAL_BETAS = 6
MOST_BETAS = 96
FINE_POINTS = 6000
INDEPENDENT_POINTS = 1200
FEWEST_INDEPENDENT = 250
SMALLEST_NOISE = 0.002
SCALP_WEIGHT = 0.1
SHOULDER_WEIGHT = 0.05
SHOULDER_REACH = 0.11
FAR = 0.025
BAD_SHARE = 0.12
LEAST_COVERED = 0.45
ODDEST_BETA = 7.0


class ScanFit(NamedTuple):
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

    @property
    def coverage(self) -> float:
        return float(np.isfinite(self.to_scan[spread_vertices(self.figure.body, 0.03)]).mean())

    @property
    def fault(self) -> str | None:
        far = np.mean(np.abs(self.to_body) > FAR)
        if far > BAD_SHARE or np.abs(self.figure.betas).max() > ODDEST_BETA:
            return (
                f"a bad scan: {far:.0%} of it is over {1000 * FAR:.0f} mm from the nearest body. Check that its views "
                "line up, and that it is of one adult, standing, in tight clothes."
            )
        if self.coverage < LEAST_COVERED:
            return f"a bad scan: it covers {self.coverage:.0%} of the body. Scan the subject from all sides."
        return None


def fit_scan(body: Body, points: Float[np.ndarray, "N 3"], traits: Traits) -> ScanFit:
    points = person_in(points)
    metres, unit_name = metres_per_unit(points, traits.height_m)
    origin = metres * points.mean(0)
    cloud = Cloud(metres * points - origin)
    tried = [cloud.followed(start, _at_ease(start), TRIAL_REACHES[:2], 400) for start in _starts(body, cloud.points)]
    tried = [
        cloud.followed(own, _at_ease(own), TRIAL_REACHES[2:], 700) for own in sorted(tried, key=cloud.mismatch)[:5]
    ]
    tried = [
        cloud.followed(own, _at_ease(own), ROUGH_REACHES[:5], 1500, 24) for own in sorted(tried, key=cloud.mismatch)[:3]
    ]
    figure = min(tried, key=cloud.mismatch)
    figure = cloud.followed(figure, held := _at_ease(figure), ROUGH_REACHES[4:], 2500, 48)
    figure, sex = cloud.refined(figure, traits, held)
    if not unit_name and traits.height_m:
        scale = traits.height_m / stature(body, cloud.refined(figure, Traits(sex=sex), held, 3)[0].betas)
        cloud = Cloud(scale * cloud.points)
        metres = scale * metres
        origin = scale * origin
        figure, sex = cloud.refined(figure, traits, held)
    to_body = cloud.signed_distances(figure, 20_000)[1]
    to_scan = cloud.distances_from(figure)
    figure = replace(figure, pose=figure.pose._replace(pelvis=figure.pose.pelvis + origin))
    return ScanFit(figure, sex, metres, unit_name, cloud.points[: len(to_body)] + origin, to_body, to_scan)


class Cloud:
    """Points in a random order, so that the first few are a fair sample."""

    def __init__(self, points: Float[np.ndarray, "N 3"]) -> None:
        self.points = points
        self.tree = KDTree(points)

    def followed(
        self, figure: Figure, held: np.ndarray, reaches: Sequence[float], count: int, betas: int = TRIAL_BETAS
    ) -> Figure:
        """Both ways, between nearest points, so that a limb that is far off is drawn in too."""
        body = figure.body
        points = self.points[:count]
        figure = _with_betas(figure, betas)
        spread = spread_vertices(body, 0.015)
        some = spread[:: 1 + 2 * len(spread) // count]
        for reach in reaches:
            vertices = np.r_[spread[KDTree(figure.points[spread]).query(points)[1]], some]
            targets = np.concatenate([points, self.points[self.tree.query(figure.points[some])[1]]])
            apart = targets - figure.points[vertices]
            normals = figure.normals[vertices]
            # Along the normal, but for a point that is far off to the side.
            directions = unit(
                reach / 2 * normals * np.sign(dot(apart, normals))[:, None]
                + apart * (dot(apart, apart) > (reach / 2) ** 2)[:, None]
            )
            weights = (_independent(reach / 2) / len(targets)) ** 0.5 * reach / (reach**2 + dot(apart, apart))
            cost = figure.pulled(at_points(vertices), targets, directions * weights[:, None]).plus(
                figure.held_near(held)
            )
            figure = figure.improved(cost.plus(calibration_priors.adult_prior(figure.betas, figure.size)))
        return figure

    def refined(
        self, figure: Figure, traits: Traits, held: np.ndarray, rounds: int = FINE_ROUNDS
    ) -> tuple[Figure, Sex]:
        body = figure.body
        sex = traits.sex or SEXES[0]
        figure = _with_betas(figure, MOST_BETAS)
        trust = _trust(body)
        for number in range(rounds):
            anchors, distances, normals = self.signed_distances(figure, FINE_POINTS)
            noise = max(1.48 * np.median(np.abs(distances)), SMALLEST_NOISE)
            # Hair and clothes lie outside the skin, and nothing but noise lies inside it.
            weights = trust[anchors.corners[:, 0]] / noise**2
            weights /= 1 + (distances / np.where(distances > 0, 2.2 * noise, 3.5 * noise)) ** 2
            directions = normals * np.sqrt(weights * _independent(noise) / len(weights))[:, None]
            cost = figure.pulled(anchors, self.points[: len(weights)], directions).plus(figure.held_near(held))
            cost = cost.plus(calibration_priors.measured_prior(body, figure.betas, traits, True, figure.size))
            if number in (0, 3) and not traits.sex:
                sex = calibration_priors.likelier_sex(body, figure.betas, cost)
            figure = figure.improved(
                cost.plus(calibration_priors.shape_prior(body, figure.betas, sex, figure.size, spread=1))
            )
        return figure, sex

    def signed_distances(self, figure: Figure, count: int) -> tuple[Anchors, np.ndarray, np.ndarray]:
        """Each point's nearest place on the skin, how far outside it the point is, and the way out."""
        points = self.points[:count]
        anchors = nearest_on_surface(figure.points, figure.body.faces, points)
        apart = points - anchors.blend(figure.points)
        normals = unit(anchors.blend(figure.normals))
        return anchors, np.copysign(np.linalg.norm(apart, axis=1), dot(apart, normals)), normals

    def distances_from(self, figure: Figure) -> Float[np.ndarray, " V"]:
        vertices, normals = (own[: figure.body.vertex_count] for own in (figure.points, figure.normals))
        apart = self.points[self.tree.query(vertices, k=4)[1]].mean(1) - vertices
        outward = dot(apart, normals)
        spacing = np.median(self.tree.query(self.points[:500], k=5)[0][:, -1])
        aside = np.linalg.norm(apart - outward[:, None] * normals, axis=1)
        return np.where((aside < 0.005 + spacing) & (np.abs(outward) < 0.06), outward, np.nan)

    def mismatch(self, figure: Figure) -> float:
        spread = figure.points[spread_vertices(figure.body, 0.015)]
        there = KDTree(spread).query(self.points[:3000])[0]
        back = self.tree.query(spread[::3])[0]
        return np.minimum(there, 0.05).mean() + 0.5 * np.minimum(back, 0.05).mean()


def _independent(noise: float) -> float:
    """Misses beyond a good scanner's noise are of hair, clothes or misaligned views, and don't average out."""
    return max(INDEPENDENT_POINTS * (SMALLEST_NOISE / noise) ** 2, FEWEST_INDEPENDENT)


def _starts(body: Body, points: Float[np.ndarray, "N 3"]) -> Iterator[Figure]:
    _, across, along = principal_axes(points).T
    for drop in ARM_DROPS:
        local = to_local(rest_pose(default_body()).world)
        local[JOINT["left_shoulder"]] = from_axis_angle(np.array([0, -0.1, -drop]))
        local[JOINT["left_elbow"]] = from_axis_angle(np.array([0, -0.3, 0]))
        for name in ("shoulder", "elbow"):
            local[JOINT[f"right_{name}"]] = mirrored(local[JOINT[f"left_{name}"]])
        upright = Figure(body, np.zeros(TRIAL_BETAS), Pose(to_world(local), np.zeros(3)))
        middle = upright.points[spread_vertices(body, 0.03)].mean(0)
        for left, up in product((across, -across), (along, -along)):
            turn = np.column_stack([left, up, np.cross(left, up)])
            yield replace(upright, pose=Pose(turn @ upright.pose.world, -turn @ middle))


def _at_ease(figure: Figure) -> Float[np.ndarray, "J 3 3"]:
    """Standing at ease, with the arms and legs as far apart as they are."""
    local = to_local(rest_pose(default_body()).world)
    own = to_local(figure.pose.world)
    for name in ("shoulder", "elbow", "hip"):
        for joint in (JOINT[f"left_{name}"], JOINT[f"right_{name}"]):
            local[joint] = own[joint]
    return local


def _with_betas(figure: Figure, count: int) -> Figure:
    count = min(count, len(figure.body.shape_directions))
    return replace(figure, betas=np.r_[figure.betas, np.zeros(count)][:count])


def _trust(body: Body) -> Float[np.ndarray, " P"]:
    """Little in the scalp, which hair hides, and in the shoulders, whose skinning is the least true."""
    ear, nose, *shoulders = named_sites(body, ["left_ear", "nose", "left_shoulder", "right_shoulder"]).blend(
        body.template
    )
    above = (body.template - ear)[:, 1]
    behind = (nose - body.template)[:, 2]
    scalp = SUBTREE[JOINT["neck"], body.point_joints] & (above > np.maximum(0.08 - 0.8 * behind, -0.07))
    on_shoulder = np.linalg.norm(body.template[:, None] - shoulders, axis=-1).min(1) < SHOULDER_REACH
    return np.where(scalp, SCALP_WEIGHT, np.where(on_shoulder, SHOULDER_WEIGHT, 1))

"""A scan's detail beyond the betas, and the cost that keeps a subject's skin on the scan while the betas change."""

import igl
import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.linalg import spsolve

from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, spread_vertices
from bodyfit.body.skeleton import to_local
from bodyfit.calibration.scan.figure import Figure, at_points, rest_pose
from bodyfit.calibration.skin import SkinCost, on_hands, on_scalp

SMALLEST_NOISE = 0.002
"""Metres: a good scanner's."""
INDEPENDENT_POINTS = 1200
"""How many points a good scan counts as, since the model's errors are alike from one point to the next."""
THICKEST_DETAIL = 0.012
DEEPEST_DETAIL = 0.025
"""Metres outside and inside the fitted body. What stands further out is hair or clothes."""
SMOOTHING_LENGTH = 0.008
SHRINKAGE = 0.05
"""The weight of a pull toward no detail, against that of a good scan."""
SPACING = 0.025


def scan_noise(distances: Float[np.ndarray, " N"]) -> float:
    """A robust standard deviation of a scan's distances from the body, in metres."""
    return max(1.48 * float(np.median(np.abs(distances))), SMALLEST_NOISE)


def detail_heights(figure: Figure, anchors: Anchors, distances: Float[np.ndarray, " N"]) -> Float[np.ndarray, " V"]:
    """How far the scanned skin stands above each vertex, in metres.

    It is a smooth fit to the points' distances. It fades to zero in holes, on the scalp and the hands, where the scan
    stands far out, and everywhere in a rough scan.

    Args:
        figure: Fitted to the scan.
        anchors: The nearest place on it to each point of the scan.
        distances: From there to the point, negative inside.
    """
    body = figure.body
    vertices = figure.points[: body.vertex_count].astype(float)
    faces = body.faces.astype(np.int64)
    areas = igl.massmatrix(vertices, faces, igl.MASSMATRIX_TYPE_BARYCENTRIC)
    is_skin = ~(on_scalp(body) | on_hands(body))[anchors.corners[:, 0]]
    weights = is_skin / (1 + (distances / np.where(distances > 0, THICKEST_DETAIL, DEEPEST_DETAIL)) ** 8)
    weights *= areas.sum() / len(weights) * (SMALLEST_NOISE / scan_noise(distances)) ** 4
    rows = np.arange(len(weights)).repeat(3)
    blending = sparse.csr_array(
        (anchors.shares.ravel(), (rows, anchors.corners.ravel())), (len(weights), len(vertices))
    )
    prior = SHRINKAGE * areas - SMOOTHING_LENGTH**2 * igl.cotmatrix(vertices, faces)
    normal_matrix = blending.T @ sparse.diags_array(weights) @ blending + prior
    return spsolve(sparse.csc_array(normal_matrix), blending.T @ (weights * distances))


def scanned_skin_cost(body: Body, betas: Float[np.ndarray, " B"]) -> SkinCost:
    """The cost of leaving a scanned subject's skin.

    A scan shows neither the joints' centres, nor where along a limb the knee is, nor how much of a stoop is posture.
    So the skin is held only along its normals, with the scan's pose free, and the markers settle the rest.
    """
    figure = Figure(body, betas, rest_pose(body))
    vertices = spread_vertices(body.plain, SPACING)
    vertices = vertices[~on_scalp(body)[vertices]]
    directions = figure.normals[vertices] * (INDEPENDENT_POINTS / len(vertices)) ** 0.5 / SMALLEST_NOISE
    cost = figure.point_to_plane_cost(at_points(vertices), figure.points[vertices], directions)
    return SkinCost(betas, cost.plus(figure.pose_prior_cost(to_local(figure.pose.world))).marginal(len(betas)))

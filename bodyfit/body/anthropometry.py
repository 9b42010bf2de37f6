"""A shape's stature, mass and hand length."""

from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.derivatives import shape_jacobian
from bodyfit.body.model import Body
from bodyfit.body.sites import named_sites, t_posed_sites
from bodyfit.body.skinning import t_pose

TOP_AND_SOLES = ("head_top", "left_sole", "right_sole")
DENSITY = 985.0
"""Of a whole body with air in its lungs, in kg/m³."""


def stature(body: Body, betas: Float[np.ndarray, " B"]) -> float:
    """Metres from the soles to the top of the head, in the T-pose."""
    top, *soles = t_posed_sites(body, betas, TOP_AND_SOLES)[:, 1]
    return float(top - np.mean(soles))


@cache
def stature_gradient(body: Body) -> Float[np.ndarray, " B"]:
    """Metres of stature per unit of each beta. It is a constant, as stature is linear in the betas."""
    anchors = named_sites(body, TOP_AND_SOLES)
    count = len(body.shape_directions)
    by_betas = shape_jacobian(body, count, anchors, anchors.blend(body.skin_weights), t_pose().at(np.newaxis))[0]
    return np.array([1, -0.5, -0.5]) @ by_betas[:, 1]


def hand_length(body: Body, betas: Float[np.ndarray, " B"]) -> float:
    """Metres from the wrist joint to the tip of the middle finger, with the hand flat."""
    wrist, tip = t_posed_sites(body, betas, ["left_wrist", "left_middle_tip"])
    return float(np.linalg.norm(tip - wrist))


def mass(body: Body, betas: Float[np.ndarray, " B"]) -> float:
    """Kilograms, at a uniform density. The volume is Σ a · (b × c) / 6 over the faces' corners."""
    a, b, c = body.shaped(betas).astype(float)[body.faces.T]
    return float(DENSITY * (a * np.cross(b, c)).sum() / 6)


def mass_gradient(body: Body, betas: Float[np.ndarray, " B"]) -> Float[np.ndarray, " B"]:
    """Kilograms per unit of each beta. The volume's gradient at a vertex is a third of its faces' area vectors."""
    a, b, c = body.shaped(betas)[body.faces.T]
    area_normals = np.cross(b - a, c - a) / 2
    thirds = area_normals.repeat(3, axis=0) / 3
    by_vertex = np.float32([np.bincount(body.faces.ravel(), column, len(body.template)) for column in thirds.T]).T
    return DENSITY * np.tensordot(body.shape_directions[: len(betas)], by_vertex, 2)

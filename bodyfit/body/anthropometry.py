"""A shape's stature, mass and hand length."""

from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.sites import t_posed_sites

DENSITY = 985.0
"""Of a whole body with air in its lungs, in kg/m³."""


def stature(body: Body, betas: Float[np.ndarray, " B"]) -> float:
    """Metres from the sole to the top of the head, in the T-pose."""
    top, sole = t_posed_sites(body, betas, ["head_top", "left_sole"])
    return float(top[1] - sole[1])


@cache
def stature_gradient(body: Body) -> Float[np.ndarray, " B"]:
    """Metres of stature per unit of each beta. It is a constant, as stature is linear in the betas."""
    steps = np.eye(len(body.shape_directions))
    return np.array([stature(body, step) for step in steps]) - stature(body, 0 * steps[0])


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
    by_vertex = np.zeros_like(body.template)
    np.add.at(by_vertex, body.faces, area_normals[:, None] / 3)
    return DENSITY * np.tensordot(body.shape_directions[: len(betas)], by_vertex, 2)

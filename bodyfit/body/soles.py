"""The soles of a subject's shoes. The underside of each foot is moved down by their thickness, and no joint moves."""

from functools import cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.skeleton import JOINT, SIDES, SUBTREE

FULLY_MOVED = 0.005
UNMOVED = 0.025
"""Metres above the foot's lowest point. The sites of the usual markers are all higher."""


@cache
def sole_directions(body: Body) -> Float[np.ndarray, "V 3"]:
    """How each vertex moves in the bind pose for a metre of sole."""
    directions = np.zeros((body.vertex_count, 3), np.float32)
    for ankle in (JOINT[f"{side}_ankle"] for side in SIDES):
        foot = np.flatnonzero(SUBTREE[ankle, body.point_joints[: body.vertex_count]])
        up = body.bind_turns[ankle, 1]
        heights = body.template[foot] @ up
        directions[foot] = np.outer(np.interp(heights - heights.min(), [FULLY_MOVED, UNMOVED], [1, 0]), -up)
    return directions

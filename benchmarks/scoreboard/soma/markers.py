"""Markers as a person would stick them on, and as cameras would record them."""

import igl
import numpy as np
from jaxtyping import Float, Int

from scoreboard.soma.body import Motion, SomaBody
from scoreboard.soma.skin_motion import SkinMotion, draw_slides

STANDOFF = 0.0095
"""From the skin to the centre of a 14 mm marker on its base."""
LANDMARK_ERROR = 0.008
LOOSE_ERROR = 0.02
"""Along each axis of the skin: how far from its place a marker is put, with a bone to feel for and without."""
LOOSE = ("UPA", "WRE", "MWT", "HIP", "SHN")
NOISE = 0.0003
"""The cameras' own, along each axis."""


def record_markers(
    body: SomaBody, motion: Motion, places: dict[str, int], skin_motion: SkinMotion, rng: np.random.Generator
) -> Float[np.ndarray, "T K 3"]:
    """The markers' centres in each frame. They slide over the true skin, and keep their stand-off from it.

    Args:
        body: The subject.
        motion: The take.
        places: Each label's vertex.
        skin_motion: As it was measured.
        rng: For the misplacement, the skin's motion and the noise.
    """
    vertices = np.array(list(places.values()))
    errors = np.where([label.endswith(LOOSE) for label in places], LOOSE_ERROR, LANDMARK_ERROR)
    normals = body.normals[vertices]
    misplacements = errors[:, None] * rng.normal(size=normals.shape)
    misplacements -= (misplacements * normals).sum(1, keepdims=True) * normals
    corners, shares = _nearest_skin(body, body.vertices[vertices] + misplacements)
    stuck = (shares[..., None] * body.vertices[corners]).sum(-2)
    nearest = corners[np.arange(len(corners)), shares.argmax(1)]

    corners, shares = _nearest_skin(body, stuck + draw_slides(skin_motion, body, motion, nearest, rng))
    skin = (shares[..., None] * body.vertices[corners]).sum(-2)
    # A marker's base rests on a patch of skin, and does not tilt with each triangle.
    outward = (shares[..., None] * body.smooth(body.normals, 2)[corners]).sum(-2)
    outward /= np.linalg.norm(outward, axis=-1, keepdims=True)
    weights = (shares[..., None] * body.weights[corners]).sum(-2)
    centres = body.skin(motion, skin + STANDOFF * outward, weights)
    return centres + rng.normal(0, NOISE, centres.shape)


def _nearest_skin(
    body: SomaBody, points: Float[np.ndarray, "... 3"]
) -> tuple[Int[np.ndarray, "... 3"], Float[np.ndarray, "... 3"]]:
    """The corners of each point's nearest triangle in the bind pose, and its barycentric coordinates there."""
    _, faces, closest = igl.point_mesh_squared_distance(points.reshape(-1, 3), body.vertices, body.faces)
    corners = body.faces[faces]
    shares = igl.barycentric_coordinates(closest, *body.vertices[corners.T])
    return corners.reshape(points.shape), shares.reshape(points.shape)

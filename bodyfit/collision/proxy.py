"""The coarse, closed copy of a subject's mesh on which collisions are found."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.model import Body
from bodyfit.body.sites import joint_weights, proxy_anchors
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, PARENTS, SIDES, SUBTREE
from bodyfit.collision.parts import CREASES, PART_NAMES, PART_OF_JOINT
from bodyfit.geometry.arrays import Array

NO_CONTACT = 1e3
"""Stands for an infinite give."""
BLIND_HAND_GIVE = 0.006
"""Metres by which a hand whose fingers are not solved may enter another part."""
HANDS = [PART_NAMES.index(f"{side}_hand") for side in SIDES]
GUESSED_FINGERS = len(CREASES)


class Proxy(NamedTuple):
    """A collision mesh of N vertices. For the broad phase it is cut into pieces, each round one bone."""

    levers: Float[Array, "N bones 3"]
    """Pose the vertices, as in `body.skinning`."""
    faces: Int[Array, "F 3"]
    face_parts: Int[Array, " F"]
    face_joints: Int[Array, " F"]
    """The joint of each face's piece."""
    vertex_faces: Int[Array, "N most"]
    """The faces round each vertex, padded with -1."""
    vertex_give: Float[Array, "N parts"]
    """Metres by which each vertex may enter each part."""
    piece_joints: Int[Array, " pieces"]
    piece_vertices: Int[Array, "pieces most"]
    """Each piece's, repeated to fill the row."""
    piece_give: Float[Array, "pieces N"]
    vertex_parts: Int[Array, " N"]
    part_firmness: Float[Array, " parts"]
    """From 0 to 1. A contact is as firm as the softer of its two parts."""


def proxy_of(body: Body, levers: Float[np.ndarray, "N bones 3"], fingers: bool) -> Proxy:
    """A subject's collision mesh.

    Args:
        body: The model.
        levers: Of the proxy's vertices for the subject's shape.
        fingers: Whether the fingers are solved. If not, they are only a guess, and the hands have some give.
    """
    return _layout(body, fingers)._replace(levers=levers)


@cache
def _layout(body: Body, fingers: bool) -> Proxy:
    """All of a proxy that does not depend on the shape."""
    faces = body.proxy_faces
    weights = joint_weights(proxy_anchors(body).blend(body.skin_weights))
    part_of_joint, give = _parts_and_give(fingers)
    vertex_give = give[part_of_joint[weights.argmax(1)]]
    face_joints = weights[faces].sum(1).argmax(1)
    face_pieces = _piece_of_joint()[face_joints]
    piece_joints = np.unique(face_pieces)
    members = [np.unique(faces[face_pieces == joint]) for joint in piece_joints]
    return Proxy(
        levers=np.empty(0),
        faces=faces,
        face_parts=part_of_joint[face_joints],
        face_joints=face_pieces,
        vertex_faces=_adjacent_faces(faces, len(weights)),
        vertex_give=vertex_give,
        piece_joints=piece_joints,
        piece_vertices=np.stack([np.resize(row, max(map(len, members))) for row in members]),
        piece_give=vertex_give[:, part_of_joint[piece_joints]].T,
        vertex_parts=part_of_joint[weights.argmax(1)],
        part_firmness=np.ones(len(give), np.float32),
    )


def _parts_and_give(fingers: bool) -> tuple[Int[np.ndarray, " J"], Float[np.ndarray, "parts parts"]]:
    """Fingers that are not solved make a part of their own, the last."""
    give = np.where(np.pad(CREASES, (0, 1)), NO_CONTACT, 0).astype(np.float32)
    part_of_joint = PART_OF_JOINT.copy()
    if not fingers:
        part_of_joint[BODY_JOINT_COUNT:] = GUESSED_FINGERS
        # Such a hand has few markers and spins at the least push, as in a clap.
        hands = [*HANDS, GUESSED_FINGERS]
        give[GUESSED_FINGERS] = give[HANDS].max(0)
        give[hands] = np.maximum(give[hands], BLIND_HAND_GIVE)
        give[:, hands] = give[hands].T
        give[np.ix_(hands, hands)] = NO_CONTACT
    return part_of_joint, give


def _piece_of_joint() -> Int[np.ndarray, " J"]:
    """Each joint has a piece of its own, but for the toes, collars and fingers, which join their parent's."""
    pieces = np.arange(len(PARENTS))
    for side in SIDES:
        small_bones = [JOINT[f"{side}_foot"], JOINT[f"{side}_collar"]]
        pieces[small_bones] = PARENTS[small_bones]
        wrist = JOINT[f"{side}_wrist"]
        pieces[SUBTREE[wrist]] = wrist
    return pieces


def _adjacent_faces(faces: Int[np.ndarray, "F 3"], vertex_count: int) -> Int[np.ndarray, "N most"]:
    corners = np.argsort(faces.ravel(), kind="stable")
    vertices = faces.ravel()[corners]
    ranks = np.arange(len(vertices)) - np.searchsorted(vertices, vertices)
    adjacent = np.full((vertex_count, ranks.max() + 1), -1)
    adjacent[vertices, ranks] = corners // 3
    return adjacent

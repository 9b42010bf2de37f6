"""The coarse, closed copy of a subject's mesh on which collisions are found."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.model import Body
from bodyfit.body.sites import joint_weights, proxy_anchors
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, PARENTS, SIDES, SUBTREE
from bodyfit.collision.parts import GIVE, PART_OF_JOINT
from bodyfit.geometry.arrays import Array

NO_CONTACT = 1e3
"""Stands for an infinite give."""
BLIND_HAND_GIVE = 0.012


class Proxy(NamedTuple):
    """For culling it is cut into pieces, each round one bone."""

    levers: Float[Array, "N bones 3"]
    faces: Int[Array, "F 3"]
    face_parts: Int[Array, " F"]
    face_joints: Int[Array, " F"]
    vertex_faces: Int[Array, "N most"]
    """The faces round each vertex, padded with -1."""
    vertex_give: Float[Array, "N parts"]
    piece_joints: Int[Array, " pieces"]
    piece_vertices: Int[Array, "pieces most"]
    piece_give: Float[Array, "pieces N"]


def proxy_of(body: Body, levers: Float[np.ndarray, "N bones 3"], fingers: bool) -> Proxy:
    """Fingers that are not solved are only a guess, so they collide with nothing."""
    return _layout(body, fingers)._replace(levers=levers)


@cache
def _layout(body: Body, fingers: bool) -> Proxy:
    faces = body.proxy_faces
    weights = joint_weights(proxy_anchors(body).blend(body.skin_weights))
    vertex_joints = weights.argmax(1)
    face_joints = weights[faces].sum(1).argmax(1)
    # An extra part, which nothing touches, takes the fingers that are not solved.
    give = np.pad(np.minimum(GIVE, NO_CONTACT), (0, 1), constant_values=NO_CONTACT)
    parts = PART_OF_JOINT.copy()
    if not fingers:
        parts[BODY_JOINT_COUNT:] = len(GIVE)
        # Such a hand has few markers and spins at the least push, as in a clap.
        hands = parts[[JOINT[f"{side}_wrist"] for side in SIDES]]
        give[hands] = np.maximum(give[hands], BLIND_HAND_GIVE)
        give[:, hands] = give[hands].T
        give[np.ix_(hands, hands)] = NO_CONTACT

    owner = np.arange(len(PARENTS))
    for name in ("foot", "collar"):
        merged = [JOINT[f"{side}_{name}"] for side in SIDES]
        owner[merged] = PARENTS[merged]
    for wrist in (JOINT[f"{side}_wrist"] for side in SIDES):
        owner[SUBTREE[wrist]] = wrist
    piece_joints = np.unique(owner[face_joints])
    members = [np.unique(faces[owner[face_joints] == joint]) for joint in piece_joints]
    corners = np.argsort(faces.ravel(), kind="stable")
    owners = faces.ravel()[corners]
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    around = np.full((len(weights), ranks.max() + 1), -1)
    around[owners, ranks] = corners // 3
    vertex_give = give[parts[vertex_joints]]
    return Proxy(
        levers=np.empty(0),
        faces=faces,
        face_parts=parts[face_joints],
        face_joints=owner[face_joints],
        vertex_faces=around,
        vertex_give=vertex_give,
        piece_joints=piece_joints,
        piece_vertices=np.stack([np.resize(row, max(map(len, members))) for row in members]),
        piece_give=vertex_give[:, parts[piece_joints]].T,
    )

"""The pose correctives of SMPL-family models: shifts of the bind pose's vertices, linear in the local rotations."""

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, skin_jacobians
from bodyfit.body.sites import Anchors
from bodyfit.body.skeleton import JOINT_COUNT, to_local
from bodyfit.body.skinning import Pose
from bodyfit.geometry.rotations import rotate


def model_rotations(body: Body, pose: Pose) -> Float[np.ndarray, "... 52 3 3"]:
    """Parent-relative rotations, from the model's own rest pose rather than from the T-pose."""
    return to_local(pose.world @ body.bind_turns[:JOINT_COUNT])


def corrective_offsets(body: Body, pose: Pose, anchors: Anchors | None = None) -> Float[np.ndarray, "T S 3"]:
    """The correctives Σ (R − I) · P, in metres in the bind pose, at some anchors or at every point.

    R are the `model_rotations` of all joints but the pelvis, and P the model's `pose_directions`.
    """
    directions = body.pose_directions if anchors is None else anchors.blend(body.pose_directions)
    features = (model_rotations(body, pose)[:, 1:] - np.eye(3)).reshape(len(pose.world), -1).astype(np.float32)
    return np.tensordot(features[:, : len(directions)], directions, 1)


def corrections(body: Body, pose: Pose, anchors: Anchors) -> Float[np.ndarray, "T S 3"] | float:
    """What the correctives add to these anchors in the world, in metres. A plain 0 if the model has none."""
    if not len(body.pose_directions):
        return 0.0
    return rotate(skin_jacobians(body, anchors.blend(body.skin_weights), pose), corrective_offsets(body, pose, anchors))


def marker_corrections(body: Body, bound: BoundSites, pose: Pose) -> Float[np.ndarray, "T K 3"] | float:
    """The `corrections` at the skin beneath each marker. A wand moves with its bone alone, and has none."""
    return corrections(body, pose, bound.skin._replace(shares=bound.skin.shares * ~bound.wands[:, None]))

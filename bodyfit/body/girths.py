"""A shape's girths, as a tape would measure them in the T-pose."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull

from bodyfit.body.meshes import posed_points
from bodyfit.body.model import Body
from bodyfit.body.skeleton import JOINT, JOINT_COUNT
from bodyfit.body.skinning import t_pose

TRUNK = ("pelvis", "spine1", "spine2", "spine3", "left_collar", "right_collar")


def girths(body: Body, betas: Float[np.ndarray, " B"]) -> dict[str, float]:
    """The chest, waist, hips, thigh, calf and upper arm, in metres.

    Each is the largest of seven cross-sections along a stretch between two joints. The waist is the smallest.
    """
    points = posed_points(body, betas[None], t_pose().at(np.newaxis))[0]
    joints = points[-JOINT_COUNT:]

    def sections(start: str, end: str, span: tuple[float, float], bones: tuple[str, ...], axis: int = 1) -> list[float]:
        """Girths of these bones' skin across an axis, over a `span` of the way from one joint to another."""
        on_bones = np.isin(body.point_joints, [JOINT[bone] for bone in bones])
        faces = body.faces[on_bones[body.faces].all(1)]
        edges = points[faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)]
        low = joints[JOINT[start], axis]
        high = joints[JOINT[end], axis]
        return [_tape(edges, axis, low + share * (high - low)) for share in np.linspace(*span, 7)]

    return {
        "chest": max(sections("left_hip", "left_shoulder", (0.68, 0.78), TRUNK)),
        "waist": min(sections("left_hip", "left_shoulder", (0.25, 0.5), TRUNK)),
        "hips": max(sections("left_hip", "left_knee", (-0.1, 0.12), (*TRUNK, "left_hip", "right_hip"))),
        "thigh": max(sections("left_hip", "left_knee", (0.33, 0.5), ("left_hip",))),
        "calf": max(sections("left_knee", "left_ankle", (0.2, 0.5), ("left_knee",))),
        "upper_arm": max(sections("left_shoulder", "left_elbow", (0.5, 0.7), ("left_shoulder",), axis=0)),
    }


def _tape(edges: Float[np.ndarray, "E 2 3"], axis: int, level: float) -> float:
    """The length round the convex hull of the points at which these edges cross a level."""
    heights = edges[..., axis] - level
    crossing = heights.prod(1) < 0
    if crossing.sum() < 3:
        return np.nan
    start, end = edges[crossing].swapaxes(0, 1)
    below, above = heights[crossing].T
    section = np.delete(start + (below / (below - above))[:, None] * (end - start), axis, axis=1)
    return float(ConvexHull(section).area)  # In the plane, that is its perimeter.

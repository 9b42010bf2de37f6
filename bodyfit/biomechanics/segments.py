"""The body's segments, with the anatomical axes of the International Society of Biomechanics (ISB).

In the anatomical position every segment has X forward, Y up and Z to the right. The axes come from the joint centres
and landmarks of the subject's fitted body, so they need no static trial and no particular marker set.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.sites import anchor_levers, named_sites, t_posed_sites
from bodyfit.body.skeleton import JOINT
from bodyfit.body.skinning import pose_points
from bodyfit.capture.fit import Status
from bodyfit.geometry.procrustes import best_rotation
from bodyfit.geometry.rotations import frame_from

UP = np.array([0.0, 1.0, 0.0])
RIGHT = np.array([-1.0, 0.0, 0.0])
FORWARD = np.array([0.0, 0.0, 1.0])
"""In the T-pose."""
MIRROR = np.outer([1, 1, -1], [1, 1, -1])
"""Multiplies a left segment's axes, element by element, to give those of its mirror image on the right."""

SegmentAxes = dict[str, Float[np.ndarray, "T 3 3"]]
"""Each segment's X, Y and Z in the world, as the columns of a rotation."""


class Segment(NamedTuple):
    """A rigid part of the body, and how its axes lie in the T-pose."""

    joint: str
    """The joint whose bone it is."""
    distal: str | None = None
    """Y runs from this joint's centre to that of `joint`. Without one it is vertical, as it is for the trunk of one who
    stands upright, and for a foot that is flat on the floor."""
    right: np.ndarray = RIGHT
    """The direction to which Z is nearest."""
    landmarks: Sequence[str] = ()
    """Where the model shares a segment out among several bones, it follows these sites in place of its bone."""


def _limbs(side: str, outward: int) -> dict[str, Segment]:
    """With the arm out and the palm down, the elbow's outer side is up and the wrist's is forward."""
    segments = {
        "thigh": Segment(f"{side}_hip", f"{side}_knee"),
        "shank": Segment(f"{side}_knee", f"{side}_ankle"),
        "foot": Segment(f"{side}_ankle"),
        "toes": Segment(f"{side}_foot"),
        "upper_arm": Segment(f"{side}_shoulder", f"{side}_elbow", outward * UP),
        "forearm": Segment(
            f"{side}_elbow",
            f"{side}_wrist",
            outward * FORWARD,
            landmarks=[f"{side}_{name}" for name in ("elbow", "radial_wrist", "ulnar_wrist")],
        ),
        "hand": Segment(f"{side}_wrist", f"{side}_middle1", outward * FORWARD),
    }
    return {f"{side}_{name}": segment for name, segment in segments.items()}


SEGMENTS = {
    "pelvis": Segment("pelvis", landmarks=("left_asis", "right_asis", "left_psis", "right_psis")),
    "thorax": Segment("spine3", landmarks=("c7", "t10", "jugular_notch", "xiphoid")),
    "head": Segment("head"),
    **_limbs("left", -1),
    **_limbs("right", 1),
}


def segment_axes(fit: Fit) -> SegmentAxes:
    """The axes of all the `SEGMENTS` in every frame, in the world of `fit.upright("+y")`."""
    to_upright, _ = fit.upright_transform("+y")
    in_t_pose = {name: _t_posed_axes(fit, segment) for name, segment in SEGMENTS.items()}
    clusters = {name: _Cluster.of(fit, segment.landmarks) for name, segment in SEGMENTS.items() if segment.landmarks}
    axes = {name: np.empty((len(fit), 3, 3)) for name in SEGMENTS}
    for block in frame_blocks(len(fit)):
        pose = fit.pose(block)
        for name, segment in SEGMENTS.items():
            turn = pose.world[:, JOINT[segment.joint]]
            if name in clusters:
                turn = best_rotation(pose_points(fit.body, clusters[name].levers, pose).mT @ clusters[name].centred)
            axes[name][block] = to_upright @ turn @ in_t_pose[name]
    return axes


def segments_observed(fit: Fit) -> dict[str, Bool[np.ndarray, " T"]]:
    """Whether the data show each segment in each frame."""
    has_data = (fit.status & Status.NO_DATA.value) == 0
    return {name: fit.observed[:, JOINT[segment.joint]] & has_data for name, segment in SEGMENTS.items()}


class _Cluster(NamedTuple):
    """A segment's landmarks: what poses them, and where they are about their own mean in the T-pose."""

    levers: Float[np.ndarray, "S bones 3"]
    centred: Float[np.ndarray, "S 3"]

    @staticmethod
    def of(fit: Fit, names: Sequence[str]) -> "_Cluster":
        rest = t_posed_sites(fit.body, fit.betas, names).astype(float)
        return _Cluster(anchor_levers(fit.body, fit.betas, named_sites(fit.body, names)), rest - rest.mean(0))


def _t_posed_axes(fit: Fit, segment: Segment) -> Float[np.ndarray, "3 3"]:
    up = UP
    if segment.distal:
        top, bottom = t_posed_sites(fit.body, fit.betas, [segment.joint, segment.distal])
        up = top - bottom
    return np.roll(frame_from(up, segment.right), 1, axis=-1)

"""Other datasets' joints, each the mean of some of our sites."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from bodyfit.body.correctives import corrections
from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, anchor_levers, named_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_NAMES, SIDES
from bodyfit.body.skinning import pose_points

_MEANS = {
    "mid_hip": ("left_hip", "right_hip"),
    "spine": ("left_hip", "right_hip", "neck", "neck"),
    "thorax": ("neck",),
    "mid_shoulder": ("left_shoulder", "right_shoulder"),
    "jaw": ("left_mouth", "right_mouth", "head"),
    "crown": ("head_top", "head_top", "head"),
}
_MEANS |= {f"{side}_hand": (f"{side}_middle1",) for side in SIDES}
_MEANS |= {f"{side}_big_toe": (f"{side}_toe_top",) for side in SIDES}
_MEANS |= {f"{side}_small_toe": (f"{side}_fifth_metatarsal",) for side in SIDES}


def _sided(names: str, sides: Sequence[str] = SIDES) -> tuple[str, ...]:
    return tuple(f"{side}_{name}" for side in sides for name in names.split())


H36M = ("mid_hip", *_sided("hip knee ankle"), "spine", "thorax", "jaw", "crown", *_sided("shoulder elbow wrist"))
"""In Fit3D's order, which has the left leg first."""
FIT3D_25 = (*H36M, *_sided("foot toe_tip"), *_sided("thumb_tip middle_tip"))
SMPL_24 = (*JOINT_NAMES[:BODY_JOINT_COUNT], *_sided("hand"))
OPENPOSE_25 = ("nose", "mid_shoulder", *_sided("shoulder elbow wrist", SIDES[::-1]), "mid_hip")
OPENPOSE_25 += (*_sided("hip knee ankle", SIDES[::-1]), *_sided("eye", SIDES[::-1]), *_sided("ear", SIDES[::-1]))
OPENPOSE_25 += _sided("big_toe small_toe heel")
HMR_EXTRA = (*_sided("ankle knee hip", ["right"]), *_sided("hip knee ankle", ["left"]))
HMR_EXTRA += (*_sided("wrist elbow shoulder", ["right"]), *_sided("shoulder elbow wrist", ["left"]))
HMR_EXTRA += ("neck", "head_top", "mid_hip", "mid_shoulder", "spine", "jaw", "crown")


def joints_among(body: Body, points: Float[np.ndarray, "T P 3"], names: Sequence[str]) -> Float[np.ndarray, "T N 3"]:
    """Named joints, such as those of `H36M`, from all of a posed body's points (`meshes.posed_points`)."""
    return np.stack([named_sites(body, _MEANS.get(name, [name])).blend(points).mean(1) for name in names], axis=1)


def joints_of(fit: Fit, names: Sequence[str]) -> Float[np.ndarray, "T N 3"]:
    """Named joints in every frame of a fit, in metres, without posing the whole mesh."""
    body = fit.body
    groups = [named_sites(body, _MEANS.get(name, [name])) for name in names]
    anchors = Anchors(*map(np.concatenate, zip(*groups, strict=True)))
    levers = anchor_levers(body, fit.betas, anchors)
    averaging = block_diag(*(np.full(len(group.corners), 1 / len(group.corners)) for group in groups))
    joints = []
    for pose in map(fit.pose, frame_blocks(len(fit))):
        joints.append(averaging @ (pose_points(body, levers, pose) + corrections(body, pose, anchors)))
    return np.concatenate(joints)

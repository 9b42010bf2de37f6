"""The joints as the bones of an animation rig: each needs an end as well as a start."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES
from bodyfit.body.skinning import pose_points, t_pose, vertex_levers

_ENDS = {"pelvis": "spine1", "spine3": "neck", "head": "head_top"}
_ENDS |= {f"{side}_wrist": f"{side}_middle1" for side in SIDES} | {f"{side}_foot": f"{side}_toe_tip" for side in SIDES}
"""For the joints that have several children or none, but for the fingers' last."""


class RestBones(NamedTuple):
    """The subject's 52 bones in the T-pose, standing at the origin on the floor y = 0, in metres."""

    starts: Float[np.ndarray, "J 3"]
    ends: Float[np.ndarray, "J 3"]

    @staticmethod
    def of(fit: Fit) -> "RestBones":
        lowest = pose_points(fit.body, vertex_levers(fit.body, fit.betas), t_pose())[:, 1].min()
        sites = [*JOINT_NAMES, *map(_end_site, JOINT_NAMES)]
        return RestBones(*np.split(t_posed_sites(fit.body, fit.betas, sites) - (0, lowest, 0), 2))


def _end_site(joint: str) -> str:
    children = np.flatnonzero(JOINT[joint] == PARENTS)
    return _ENDS.get(joint) or (JOINT_NAMES[children[0]] if len(children) else f"{joint[:-1]}_tip")

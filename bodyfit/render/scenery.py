"""What is drawn round a fit's body, in pictures and in the viewer: the floor, the contacts with it, and props."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import JOINT, SIDES
from bodyfit.capture.props import Prop
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.meshes import Mesh

GRID_STEP = 0.25
CONTACT_RADIUS = 0.055
"""Metres."""
_LIMB_PARTS = {"heel": "ankle", "toe": "foot", "hand": "middle1", "knee": "knee", "elbow": "elbow"}
JOINT_OVER_CONTACT = {"pelvis": "pelvis", "back": "spine2", "chest": "spine3", "head": "head"} | {
    f"{side}_{part}": f"{side}_{joint}" for side in SIDES for part, joint in _LIMB_PARTS.items()
}


def floor_grid(fit: Fit, row: int, reach: float, samples: int) -> Float[np.ndarray, "lines samples 3"]:
    """Lines on the floor under the body, which stay in place as it moves. There are none if the fit has no floor.

    Args:
        fit: Gives the floor.
        row: Of the fit.
        reach: Metres to each side of the pelvis.
        samples: Points along each line.
    """
    if not fit.has_floor:
        return np.zeros((0, samples, 3))
    axes = _floor_axes(fit)
    middle = np.round(axes @ fit.joints[row, 0] / GRID_STEP) * GRID_STEP
    across = np.arange(-reach, reach + GRID_STEP / 2, GRID_STEP)
    one_way = np.stack(np.meshgrid(np.linspace(-reach, reach, samples), across), axis=-1)
    return (np.concatenate([one_way, one_way[..., ::-1]]) + middle) @ axes - fit.floor[3] * fit.up


def touching(fit: Fit, row: int) -> list[str]:
    """The names of the parts that are on the floor in this row."""
    return fit.contact_names[fit.contact[row]].tolist() if fit.has_floor else []


def contact_rings(fit: Fit, row: int, samples: int) -> Float[np.ndarray, "contacts samples 3"]:
    """A circle on the floor under each part that touches it in this row."""
    joints = fit.joints[row, [JOINT[JOINT_OVER_CONTACT[name]] for name in touching(fit, row)]]
    if not len(joints):
        return np.zeros((0, samples, 3))
    beneath = joints - np.outer(joints @ fit.up + fit.floor[3], fit.up)
    angles = np.linspace(0, 2 * np.pi, samples)
    return beneath[:, None] + CONTACT_RADIUS * np.column_stack([np.cos(angles), np.sin(angles)]) @ _floor_axes(fit)


def prop_meshes(fit: Fit, row: int) -> list[Mesh]:
    """The fit's props, where they are in this row."""
    return [Mesh(prop.placed(_mesh_of(prop).vertices, row), _mesh_of(prop).faces) for prop in fit.props]


@lru_cache(maxsize=32)
def _mesh_of(prop: Prop) -> Mesh:
    return prop.mesh


def _floor_axes(fit: Fit) -> Float[np.ndarray, "2 3"]:
    first = unit(np.cross(fit.up, np.eye(3)[np.abs(fit.up).argmin()]))
    return np.stack([first, np.cross(fit.up, first)])

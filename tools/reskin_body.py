"""Rebuild bodyfit/assets/body_skinning.npz, which makes the body `anny2` of `anny`. It needs no torch.

The amounts minimise the marker loss of six real subjects together, each with their own shape, marker places and poses,
by Gauss-Newton steps. Changes that the subjects did not agree on were left out, and the rest rounded toward zero.
"""

import igl
import numpy as np
from binding import binding
from jaxtyping import Float

from bodyfit.body.model import ASSETS, Body, first_body
from bodyfit.body.sites import joint_weights, named_sites, site_joints
from bodyfit.body.skeleton import JOINT, JOINT_COUNT, JOINT_NAMES, PARENTS, SIDES, TWIST_HOSTS
from bodyfit.exports.scene import INFLUENCES
from bodyfit.geometry.arrays import as_float32, dot

PIVOT_SHIFTS_MM = {
    "hip": (0, 0, 8),
    "spine1": (0, -7, 18),
    "spine2": (0, 5, 8),
    "spine3": (0, 3, -5),
    "neck": (0, -6, 6),
    "head": (0, -15, 9),
    "collar": (-10, -22, 9),
    "shoulder": (-2, 14, 3),
}
"""Outward, up and forward. The shoulder's centre lay 7 cm beneath the acromion, so a rising arm swung too wide."""
PATCHES = (
    ("acromion", 0.125, "collar", 0.11),
    ("back_shoulder", 0.125, "collar", 0.25),
    ("scapula", 0.175, "collar", 0.25),
    ("jugular_notch", 0.15, "neck", 0.1),
    ("t10", 0.225, "spine1", 0.1),
    ("t10", 0.225, "collar", 0.08),
    ("upper_arm", 0.225, "shoulder_twist", 0.5),
    ("upper_arm", 0.225, "collar", 0.1),
    ("asis", 0.15, "pelvis", 0.3),
)
"""Round a site, out to a radius in metres, a bone gains up to this weight. Skin follows its bone less than it did."""
SOFTENING_RADIUS = 0.225
SOFTENING_ROUNDS = 15
SOFTENING_RATE = 0.7
BONE = JOINT | {f"{JOINT_NAMES[host]}_twist": JOINT_COUNT + number for number, host in enumerate(TWIST_HOSTS)}


def on_side(name: str, side: str, names: dict[str, int] | tuple[str, ...]) -> str:
    """A name as it is if it is among `names`, as those on the midline are, or else with its side."""
    return name if name in names else f"{side}_{name}"


def bump(body: Body, centre: Float[np.ndarray, " 3"], radius: float) -> Float[np.ndarray, " V"]:
    """A smooth weight for each vertex, (1 − d² / r²)³ at the distance d from a centre, and zero beyond the radius r."""
    offsets = body.template[: body.vertex_count] - centre
    return (1 - dot(offsets, offsets) / radius**2).clip(0) ** 3


def softened_shoulders(body: Body) -> Float[np.ndarray, "V bones"]:
    """Skin weights with Laplacian smoothing round each shoulder.

    Passing from collar to arm within 5 cm, they folded the skin into a step beside a raised arm.
    """
    weights = body.skin_weights[: body.vertex_count]
    adjacency = igl.adjacency_matrix(body.faces.astype(np.int64))
    centres = named_sites(body, [f"{side}_shoulder" for side in SIDES]).blend(body.template)
    rates = SOFTENING_RATE * sum(bump(body, centre, SOFTENING_RADIUS) for centre in centres)
    for _ in range(SOFTENING_ROUNDS):
        weights = weights + rates[:, None] * (adjacency @ weights / (adjacency @ np.ones((len(weights), 1))) - weights)
    return weights


def skin_weights(body: Body) -> Float[np.ndarray, "P bones"]:
    """The softened weights with the `PATCHES` added, pruned and normalised."""
    weights = softened_shoulders(body)
    by_joint = joint_weights(body.skin_weights[: body.vertex_count])
    for name, radius, bone, gain in PATCHES:
        for side in SIDES:
            site = on_side(name, side, body.site_names)
            (joint,) = site_joints(body, [site])
            (centre,) = named_sites(body, [site]).blend(body.template)
            # Only skin of the site's own bone and those jointed to it: the arm hangs close beside the ribs.
            parent = [PARENTS[joint]] if joint > 0 else []
            attached = by_joint[:, [joint, *parent, *np.flatnonzero(joint == PARENTS)]].sum(1)
            side_gain = gain / 2 if site == name else gain  # A site on the midline is visited for both sides.
            weights[:, BONE[on_side(bone, side, BONE)]] += side_gain * attached * bump(body, centre, radius)
    # No more bones to a vertex than an exported mesh can have.
    weights[weights <= np.maximum(np.sort(weights)[:, -INFLUENCES - 1, None], 0.002)] = 0
    return np.concatenate([weights / weights.sum(1, keepdims=True), body.skin_weights[body.vertex_count :]])


def moved_template(body: Body) -> Float[np.ndarray, "P 3"]:
    """The template with its joints moved by `PIVOT_SHIFTS_MM`."""
    template = body.template.copy()
    for name, shift in PIVOT_SHIFTS_MM.items():
        flips = {on_side(name, "left", JOINT): (1, 1, 1), on_side(name, "right", JOINT): (-1, 1, 1)}
        for joint, flip in flips.items():
            template[JOINT[joint] - JOINT_COUNT] += np.multiply(shift, flip) / 1000
    return template


if __name__ == "__main__":
    template = moved_template(first_body())
    weights = skin_weights(first_body())
    arrays = {"joints": template[-JOINT_COUNT:], "skin_weights": weights} | binding(template, weights)
    np.savez_compressed(ASSETS / "body_skinning.npz", **{name: as_float32(array) for name, array in arrays.items()})

"""Markers fixed to an animated skeleton, through which it is fitted like any other take.

Each sits where the mean body has it, but counted from the skeleton's own nearest joint. The fit then takes the
skeleton's limb lengths, and its hands and feet land where the skeleton's do.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.marker_sets import VICON_53, places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import site_normals
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES
from bodyfit.calibration.models.humanoid import FINGER_NAMES, chain_length, finger_chains, match_joints, standing_axes
from bodyfit.calibration.models.retarget import retarget
from bodyfit.capture.motion import Motion
from bodyfit.capture.subject import Traits
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.geometry.rotations import rotate, rotation_between

ESTIMATED_REST = (
    "neither its zero pose nor its first frame is a T-pose or an A-pose, so its rest pose is estimated from the "
    "motion. The head, hands and feet may be turned some degrees from the truth."
)


class _Anchor(NamedTuple):
    """A joint that markers are counted from."""

    track: Float[np.ndarray, "T 3"]
    """Where the skeleton has it."""
    origin: Float[np.ndarray, " 3"]
    """Where the mean body has it, in the T-pose."""


def virtual_markers(body: Body, motion: Motion) -> MarkerFile:
    """The 53 markers of Vicon's set on a moving skeleton, and three more on each finger that it has.

    Args:
        body: The body model, whose mean shape gives the markers' offsets from the joints.
        motion: Of a humanoid skeleton. One in no usual unit is scaled to the mean adult's legs.

    Returns:
        The markers in metres, in the file's axes.
    """
    source = match_joints(motion)
    ours = t_posed_sites(body, np.zeros(1), JOINT_NAMES)
    world = standing_axes(motion).T @ retarget(body, motion).world
    leg = [f"left_{name}" for name in ("hip", "knee", "ankle")]
    length = chain_length(motion.rest[[source[name] for name in leg]])
    usual = chain_length(ours[[JOINT[name] for name in leg]])
    metres = next((unit for unit in METRES_PER_UNIT.values() if 0.75 < unit * length / usual < 1.25), usual / length)
    positions = metres * motion.positions
    size = metres * length / usual

    def middle(name: str) -> _Anchor:
        pair = [f"{side}_{name}" for side in SIDES]
        track = positions[:, [source[name] for name in pair]].mean(1)
        return _Anchor(track, ours[[JOINT[name] for name in pair]].mean(0))

    # Skeletons differ most in the spine, so the trunk's markers are counted from the hips and the shoulders.
    anchors = {
        JOINT[name]: _Anchor(positions[:, joint], ours[JOINT[name]])
        for name, joint in source.items()
        if name.startswith(SIDES)
    }
    anchors |= {JOINT[name]: middle("hip") for name in ("pelvis", "spine1")}
    anchors |= {JOINT[name]: middle("shoulder") for name in ("spine2", "spine3", "neck")}
    for side in SIDES:
        anchors[JOINT[f"{side}_collar"]] = anchors[JOINT[f"{side}_shoulder"]]
        anchors[JOINT[f"{side}_foot"]] = _carry(anchors[JOINT[f"{side}_ankle"]], world, ours, f"{side}_foot", size)
    neck = _carry(anchors[JOINT["spine3"]], world, ours, "neck", size)
    anchors[JOINT["head"]] = _carry(neck, world, ours, "head", size)

    tracks = {}
    for label, (joint, point) in _t_posed_markers(body, VICON_53).items():
        near = [joint, *(child for child in np.flatnonzero(joint == PARENTS).tolist() if joint and child in anchors)]
        track, origin = min(
            (anchors[index] for index in near), key=lambda anchor: np.linalg.norm(anchor.origin - point)
        )
        tracks[label] = track + rotate(world[:, joint], size * (point - origin))
    for side in SIDES:
        wrist = source[f"{side}_wrist"]
        resting = motion.turns[0, wrist].T @ world[0, JOINT[f"{side}_wrist"]]
        for code, chain in finger_chains(motion, wrist).items():
            if len(chain) < 3:
                continue
            sites = _t_posed_markers(body, [f"{side[0].upper()}{code}{number}" for number in (1, 2, 3)])
            first = JOINT[f"{side}_{FINGER_NAMES[code].partition('|')[0]}1"]
            for number, (label, (_, point)) in enumerate(sites.items()):
                start = min(number, 1)
                their_bone = motion.rest[chain[start + 1]] - motion.rest[chain[start]]
                our_bone = ours[first + start + 1] - ours[first + start]
                offset = rotation_between(resting @ our_bone, their_bone) @ resting @ (point - ours[first + number])
                tracks[label] = positions[:, chain[number]] + rotate(motion.turns[:, chain[number]], size * offset)
    markers = Markers(tuple(tracks), np.stack(list(tracks.values()), axis=1, dtype=np.float32))
    return MarkerFile(markers, motion.fps, 0, "m", notes=(ESTIMATED_REST,) if motion.has_estimated_rest else ())


def _carry(anchor: _Anchor, world: np.ndarray, ours: Float[np.ndarray, "J 3"], name: str, size: float) -> _Anchor:
    """An anchor at our own joint of this name, which hangs from `anchor` and turns with the joint's parent."""
    joint = JOINT[name]
    return _Anchor(anchor.track + rotate(world[:, PARENTS[joint]], size * (ours[joint] - anchor.origin)), ours[joint])


def _t_posed_markers(body: Body, labels: tuple[str, ...] | list[str]) -> dict[str, tuple[int, np.ndarray]]:
    """Each marker's joint, and its place in the T-pose."""
    sites = list(places_of_labels(labels).values())
    points = t_posed_sites(body, np.zeros(1), sites) + Traits().standoff * site_normals(body, sites)
    return dict(zip(labels, zip(site_joints(body, sites).tolist(), points, strict=True), strict=True))

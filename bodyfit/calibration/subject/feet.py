"""Standing a calibrated subject on the floor.

Markers alone leave a foot's pitch open by some degrees, since nobody knows how high on the heel or the shoe they were
stuck. The floor tells it: a foot that stands is flat. What is left between the soles and the lab's zero is shoe.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from bodyfit.body.detail import own_body
from bodyfit.body.placement import bind_sites, offset_axes
from bodyfit.body.sites import named_sites
from bodyfit.body.skeleton import JOINT_COUNT, SUBTREE
from bodyfit.body.skinning import joint_levers
from bodyfit.calibration.subject.sample import Sample
from bodyfit.capture.subject import Placement, Subject
from bodyfit.fitting.postures import postures_of
from bodyfit.floor.plane import FLAT, RESTING, Plane, find_floor
from bodyfit.floor.postures import Postures
from bodyfit.floor.skin import ANKLES, outline, skin_of
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import rotate, rotation_between, transpose

UP = np.array([0.0, 1, 0])
FEWEST_POSTURES = 3
NO_SOLE = 0.004
"""Metres. A smaller gap between the feet and the lab's zero is within the error of their markers."""
SOLES = (-0.018, 0.045)
"""The gaps that can be the subject's own. The model's foot is thicker than some bare ones, which makes it negative."""


def stand_on_floor(subject: Subject, samples: Sequence[Sample]) -> Subject:
    """The subject with the floor of their takes, their feet flat on it, and their soles. Unchanged if there is none.

    Args:
        subject: As calibration left them, with no soles.
        samples: Their calibration frames, solved.
    """
    postures = Postures.joined([postures_of(sample.problem, sample.poses) for sample in samples])
    floor = find_floor(postures)
    if not floor.exists:
        return subject
    plane = floor.plane.copy()
    stances = {side: stance for side in range(2) if (stance := _flat_stance(subject, postures, plane, side))}
    sole = 0.0
    if stances:
        gaps = np.array([gap for _, gap in stances.values()])
        above_zero = gaps.mean() - plane[3]
        # A user's own model must give the very mesh that its own code would, and keypoints misplace a foot by as
        # much as a sole is thick.
        thinnest, thickest = (-NO_SOLE, NO_SOLE) if own_body(subject).source or floor.doubt > NO_SOLE else SOLES
        if np.abs(plane[:3]).max() == 1 and thinnest < above_zero < thickest:
            sole = above_zero if abs(above_zero) > NO_SOLE else 0.0
            gaps -= plane[3] + sole
            plane[3] = 0
        else:
            plane[3] -= gaps.mean()
            gaps -= gaps.mean()
        for (side, (rotation, _)), gap in zip(stances.items(), gaps, strict=True):
            subject = _move_on_foot(subject, side, rotation, gap)
    return _with_soles(subject, sole).changed(floor=tuple(np.round(plane, 6).tolist()))


def _flat_stance(
    subject: Subject, postures: Postures, plane: Plane, side: int
) -> tuple[Float[np.ndarray, "3 3"], float] | None:
    """While one foot stands: the turn of its markers that would lay it flat, and how high its sole would then be."""
    body = own_body(subject)
    betas = np.array(subject.betas)
    ankle = ANKLES[side]
    is_on_foot = outline(body).row_joints == ankle
    from_ankle = (skin_of(body, betas).levers[is_on_foot] - joint_levers(body, betas)[ankle]).sum(1)
    ankle_heights = postures.joints[:, ankle] @ plane[:3] + plane[3]
    ups = plane[:3] @ postures.feet[:, side]
    is_down = postures.feet_seen[:, side] & (ups @ UP > FLAT)
    is_down &= np.abs(ankle_heights + from_ankle[:, 1].min()) < RESTING
    if is_down.sum() < FEWEST_POSTURES:
        return None
    # A foot that rolls onto its heel or its toes lifts the ankle, so the flattest postures are the lowest.
    is_flat = is_down & (ankle_heights < np.percentile(ankle_heights[is_down], 25) + 2 * postures.noise)
    rotation = rotation_between(unit(np.median(ups[is_flat], axis=0)), UP)
    gaps = ankle_heights + (ups @ rotation.T @ from_ankle.T).min(1)
    return rotation, float(np.median(gaps[is_flat]))


def _move_on_foot(subject: Subject, side: int, rotation: Float[np.ndarray, "3 3"], lift: float) -> Subject:
    """With the markers and keypoints of one foot turned about its ankle, and raised by `lift` metres."""
    body = own_body(subject)
    betas = np.array(subject.betas)
    ankle = ANKLES[side]
    bound = bind_sites(body, betas, list(subject.markers.values()), list(subject.keypoints.values()))
    in_foot = (bound.points - body.shaped(betas)[ankle - JOINT_COUNT]) @ body.bind_turns[ankle].T
    shifts = (in_foot @ rotation.T - in_foot + lift * UP) @ body.bind_turns[ankle]
    return _shift_sites(subject, shifts * (bound.shows @ SUBTREE[ankle])[:, None])


def _with_soles(subject: Subject, thickness: float) -> Subject:
    """A marker whose site is on the sole stays where it is."""
    shod = subject.changed(sole_mm=round(1000 * thickness, 1))
    sites = named_sites(own_body(subject), _sites(subject))
    return _shift_sites(shod, sites.blend(own_body(subject).template - own_body(shod).template))


def _sites(subject: Subject) -> list[str]:
    return [placement.site for placement in (*subject.markers.values(), *subject.keypoints.values())]


def _shift_sites(subject: Subject, shifts: Float[np.ndarray, "S 3"]) -> Subject:
    """With the markers and then the keypoints moved by these metres in the bind pose."""
    offsets_mm = 1000 * rotate(transpose(offset_axes(own_body(subject), _sites(subject))), shifts)

    def shifted(placements: Mapping[str, Placement], by: np.ndarray) -> dict[str, Placement]:
        return {
            name: placement.changed(offset_mm=tuple(np.clip(placement.offset_mm + shift, -500, 500).tolist()))
            for (name, placement), shift in zip(placements.items(), by, strict=True)
        }

    count = len(subject.markers)
    return subject.changed(
        markers=shifted(subject.markers, offsets_mm[:count]), keypoints=shifted(subject.keypoints, offsets_mm[count:])
    )

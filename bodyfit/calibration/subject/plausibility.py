"""Whether to believe the best explanation of a subject's data, since a subject is kept and used for later takes."""

from collections.abc import Sequence

import numpy as np

from bodyfit.body.anthropometry import mass, stature
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import JOINT, SIDES, SUBTREE
from bodyfit.body.skinning import pose_points
from bodyfit.calibration.props.rods import labels_on_rods
from bodyfit.calibration.shape_prior import is_human
from bodyfit.calibration.subject.explanation import Explanation
from bodyfit.calibration.subject.sample import pooled
from bodyfit.calibration.subject.score import Rival
from bodyfit.calibration.subject.stated_size import contradictions
from bodyfit.capture.errors import FitError
from bodyfit.capture.wording import listing
from bodyfit.fitting.status import lost_limbs

MOST_FRAMES_LOST = 0.6
"""The share of the sampled frames in which a limb may be far from its data."""
FEWEST_ON_A_FOOT = 3
LOWEST_BMI = 15.0
ADULT_HEIGHT = 1.6
"""Metres. Children may be thinner than that."""
HIGHEST_COST = 45.0
"""The score for each point, beyond which a body is doubted, or refused if the points have no names. A walk gives about
10, and a sprint or a breakdance 32."""
CLOSE = 25.0
"""Scores that differ by less leave a doubt. It is wide, as the model's own errors move a score by about 10."""
DOUBTED_DEVIATIONS = 3.0
REFUSED_DEVIATIONS = 6.0
"""Standard deviations between a stated size and that of the data."""
APART = 0.1
"""Metres by which two rivals' hips and shoulders must differ, on average, for the choice to matter."""
SYMPTOMS = {
    "residual": "the markers don't stay in one place on it",
    "sites": "the markers are on no landmarks",
    "skin": "the markers are far from its skin",
    "left_out": "many of the points don't move with it",
    "labels": "many of the labels are wrong",
    "shape": "it has nobody's shape",
    "poses": "it takes poses that people don't",
    "hinges": "its knees or elbows bend backwards",
    "travel": "it moves backwards",
}
"""What a high cost in each part of the score says of a body."""


def judge(rivals: Sequence[Rival]) -> tuple[str, ...]:
    """Refuse the best explanation, or say what is doubtful in it.

    Args:
        rivals: Best first.

    Returns:
        A sentence for each doubt, which says what would settle it.

    Raises:
        FitError: The markers are mirrored, or contradict the stated size, or no body explains the data.
    """
    best = rivals[0]
    close = [rival for rival in rivals[1:] if rival.score.total < best.score.total + CLOSE]
    sizes = contradictions(best.explanation)
    fault = fault_of(best)
    if fault:
        doubted = [size.sentence for size in sizes if size.deviations > DOUBTED_DEVIATIONS]
        raise FitError(" ".join([fault, *doubted]))
    if best.explanation.is_mirrored:
        raise FitError(f"The markers of {best.explanation.subject.name} are mirrored. {_mirror_advice(best)}")
    for size in sizes:
        if size.deviations > REFUSED_DEVIATIONS:
            raise FitError(size.sentence)
    doubts = [size.sentence for size in sizes if size.deviations > DOUBTED_DEVIATIONS]
    doubts.extend(filter(None, (_doubt_between(best, rival) for rival in close)))
    doubts.extend(_doubt_bare_feet(best.explanation))
    doubts.extend(_doubt_gauntness(best.explanation))
    if not doubts and is_far_fetched(best):
        doubts.append(
            f"The body of {best.explanation.subject.name} is hard to believe: {_symptoms(best)}. Look at a picture "
            "of the fit, and give any labels that are not where their names say in a layout file."
        )
    return tuple(dict.fromkeys(doubts))


def fault_of(rival: Rival) -> str | None:
    """Why no body is as this explanation has it, or None if one may be."""
    explanation = rival.explanation
    subject = explanation.subject
    no_body = _why_no_body(rival)
    if no_body:
        props = labels_on_rods(explanation.fullest.take.markers)
        prop = f' {listing(props)} move as one long rigid object. If it is a prop, give them there as "prop".'
        return (
            f"No body was found in the points of {subject.name}: {no_body}. It takes markers on the trunk and on both "
            f"legs or both arms. If there is a body, name some of its markers in a layout file."
        ) + (prop if props else "")
    limbs = [lost_limbs(sample.problem, sample.frames, sample.poses) for sample in explanation.samples]
    lost_share = np.concatenate(limbs).any(1).mean()
    body = explanation.table.body
    betas = np.array(subject.betas)
    if lost_share > MOST_FRAMES_LOST or not is_human(body, betas):
        return (
            f"No human body explains the data of {subject.name}: the nearest is {stature(body, betas):.2f} m tall, "
            f"weighs {mass(body, betas):.0f} kg, and has a limb far from its data in "
            f"{lost_share:.0%} of the frames tried. Check the labels, any height, weight or scan given, and that the "
            "cameras are in the keypoints' order and in the markers' frame of reference."
        )
    return None


def is_far_fetched(rival: Rival) -> bool:
    """Whether an explanation of markers alone scores far worse than sound recordings do."""
    explanation = rival.explanation
    count = pooled(explanation.samples)[1].seen.any(0).sum()
    return bool(rival.score.total > HIGHEST_COST * count) and not explanation.subject.keypoints


def _symptoms(rival: Rival) -> str:
    parts = rival.score._asdict()
    return " and ".join(SYMPTOMS[part] for part in sorted(parts, key=parts.__getitem__, reverse=True)[:2])


def _why_no_body(rival: Rival) -> str | None:
    """Points that are located by their motion can be put somewhere on a body whatever they are on."""
    explanation = rival.explanation
    table = explanation.table
    subject = explanation.subject
    markers = pooled(explanation.samples)[1]
    is_mostly_located = len(table.regions) - len(table.misnamed) > len(markers.labels) / 2
    if is_mostly_located and is_far_fetched(rival):
        return f"for the nearest one, {_symptoms(rival)}"
    torn = table.split_between_limbs(subject, markers) if table.regions else []
    if len(torn) > 2:
        return f"{', '.join(torn)} move together, but fit only on different limbs"
    lone = table.on_a_lone_limb(subject)
    return f"{listing(lone)} could be on a limb or on a prop" if lone else None


def _doubt_between(best: Rival, rival: Rival) -> str | None:
    name = best.explanation.subject.name
    if rival.explanation.is_mirrored:
        return f"The markers of {name} may be mirrored, or else some labels are exchanged. {_mirror_advice(rival)}"
    if np.linalg.norm(_trunk_corners(best.explanation) - _trunk_corners(rival.explanation), axis=1).mean() < APART:
        return None
    return (
        f"The points of {name} fit about as well with the body another way round. "
        "Name four markers, such as those on the pelvis, in a layout file."
    )


def _doubt_bare_feet(explanation: Explanation) -> list[str]:
    """A leg that is bent wrongly can take its foot's markers for the shank's, and leave the others out."""
    table = explanation.table
    subject = explanation.subject
    seen = pooled(explanation.samples)[1].seen.any(0)
    stray = [label for label, is_seen in zip(subject.markers, seen, strict=True) if is_seen and label in table.left_out]
    kept = {label: marker.site for label, marker in subject.markers.items() if label not in table.left_out}
    joints = site_joints(table.body, list(kept.values()))
    is_located = np.isin(list(kept), list(table.regions))
    for side in SIDES:
        on_shank = SUBTREE[JOINT[f"{side}_knee"], joints]
        on_foot = SUBTREE[JOINT[f"{side}_ankle"], joints]
        if len(stray) >= FEWEST_ON_A_FOOT and on_shank.any() and is_located[on_shank].all() and not on_foot.any():
            return [
                f"No marker was found on the {side} foot of {subject.name}, while {listing(stray)} fit nowhere. "
                "Name some markers of the feet in a layout file."
            ]
    return []


def _doubt_gauntness(explanation: Explanation) -> list[str]:
    """A body shrinks onto points that lie on the bones, as those of an inertial suit's export do."""
    subject = explanation.subject
    height = stature(explanation.table.body, np.array(subject.betas))
    weight = mass(explanation.table.body, np.array(subject.betas))
    if subject.scan or subject.given.weight_kg or height < ADULT_HEIGHT or weight > LOWEST_BMI * height**2:
        return []
    return [
        f"The markers make {subject.name} {height:.2f} m tall and only {weight:.0f} kg. They may be virtual points on "
        "the bones, and not on the skin. Give the true weight."
    ]


def _trunk_corners(explanation: Explanation) -> np.ndarray:
    """The hips and the shoulders in the first frame."""
    sample = explanation.fullest
    levers = sample.problem.named_levers(["left_hip", "right_hip", "left_shoulder", "right_shoulder"])
    return pose_points(explanation.table.body, levers, sample.poses.at(0))


def _mirror_advice(mirrored: Rival) -> str:
    """Any axis would do for the body, so one is named that leaves up as it is."""
    upward = np.abs(mirrored.explanation.fullest.poses.world[:, JOINT["pelvis"], :, 1].mean(0))
    axis = "y" if upward.argmax() == 0 else "x"
    return (
        f'If they were exported with a left-handed axis, give --mirror {axis} (mirror = "{axis}" in session.toml or '
        "Python), or leave that out if it is given. If all the left and right labels are exchanged, swap them by edits."
    )

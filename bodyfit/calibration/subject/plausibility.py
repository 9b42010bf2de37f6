"""Refusing a calibration that explains its data badly, since a subject is kept and used for later takes."""

from collections.abc import Sequence

import numpy as np

from bodyfit.body.anthropometry import stature
from bodyfit.body.fit import FEET
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import JOINT, SUBTREE
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.capture.errors import FitError
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.capture.wording import listing

MOST_FRAMES_LOST = 0.6
"""The share of the sampled frames in which a limb may be far from its data."""
LARGEST_BETA = 6.0
"""Standard deviations from the mean adult."""
MOST_LEFT_OUT = 0.5
"""The share of the labels that may turn out not to be markers."""


def check_plausible(table: MarkerTable, subject: Subject, samples: Sequence[Sample], lost_share: float) -> None:
    """Check a subject at the end of calibration.

    Args:
        table: What became of each label.
        subject: With all of its labels, those left out too.
        samples: The frames that it was calibrated on.
        lost_share: The share of those frames in which a limb is far from its data.

    Raises:
        FitError: The points are not on a body, or no adult body explains them.
    """
    _check_points_are_a_body(table, subject, samples)
    height = stature(table.body, np.array(subject.betas))
    largest_beta = np.abs(subject.betas).max()
    if (subject.given.height_m or subject.scan) and _is_held_too_short(table, subject):
        raise FitError(
            f"The markers of {subject.name} stand clear of both the head and the feet of a body of {height:.2f} m. "
            "Check the height or the scan given. If they are on wands, say so in a layout file."
        )
    if lost_share > MOST_FRAMES_LOST or (largest_beta > LARGEST_BETA and not subject.scan):
        raise FitError(
            f"No adult body explains the data of {subject.name}: the nearest is {height:.2f} m tall, "
            f"{largest_beta:.1f} standard deviations from the mean, and has a limb far from its data in "
            f"{lost_share:.0%} of the frames tried. Check the labels, any height, weight or scan given, and that the "
            "cameras are in the keypoints' order and in the markers' frame of reference."
        )


def _check_points_are_a_body(table: MarkerTable, subject: Subject, samples: Sequence[Sample]) -> None:
    no_body = f"No body was found in the points of {subject.name}"
    needed = "It takes markers on the trunk and on both legs or both arms."
    advice = "If there is a body, name some of its markers in a layout file."
    count = len(subject.markers)
    named_count = count - len(table.regions)
    left_out = len(table.left_out)
    if left_out > MOST_LEFT_OUT * count > named_count + FEWEST_POINTS:
        raise FitError(f"{no_body}: {left_out} of {count} don't move as markers on one would. {advice}")
    torn = table.split_between_limbs(subject, pooled(samples)[1]) if table.regions else []
    if len(torn) > 2:
        raise FitError(
            f"{no_body}: {', '.join(torn)} move together, but fit only on different limbs. {needed} {advice}"
        )
    doubtful = table.on_a_lone_limb(subject)
    if doubtful:
        raise FitError(f"{no_body}: {listing(doubtful)} could be on a limb or on a prop. {needed} {advice}")


def _is_held_too_short(table: MarkerTable, subject: Subject) -> bool:
    """A body that is held too short can only reach the markers at its two ends by taking them for wands."""
    wands = [
        marker.site for label, marker in subject.markers.items() if marker.wand and not table.is_wand(label, False)
    ]
    joints = site_joints(table.body, wands)
    on_head = (joints == JOINT["head"]).sum()
    on_feet = SUBTREE[FEET][:, joints].sum()
    return bool(min(on_head, on_feet) > 2)

"""Names that are wrong in all of a subject's takes.

Swapped labels are put right in the frames that are calibrated on, so that the subject is true to the anatomy. The
repair of each take then finds the same swaps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from bodyfit.body.placement import bind_subject, offset_jacobians
from bodyfit.body.sites import t_posed_sites
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.calibration.subject.swaps import undo_swaps
from bodyfit.capture.subject import Subject
from bodyfit.geometry.rotations import rotate, transpose

TESTED_FRAMES = 10
ASTRAY_MM = 110.0
"""A marker that is this far from where its name puts it, beyond its usual slide, is somewhere else."""


def undo_lasting_swaps(table: MarkerTable, subject: Subject, samples: Sequence[Sample], softness: float) -> Subject:
    """Exchange labels in the samples where that much improves the fit of a body with each marker on its site.

    Args:
        table: Where each marker is expected.
        subject: With the shape so far.
        samples: They are relabelled in place, and their poses are then solved again.
        softness: How many times the usual noise a marker is from its site on this shape.

    Returns:
        The subject, with those markers back at their expected placements.
    """
    free = np.array([table.is_named(label) for label in subject.markers], bool)
    if free.sum() < 2:
        return subject
    expected = {label: table.expected[label].placement for label in subject.markers if table.is_named(label)}
    fullest = max(samples, key=lambda sample: sample.take.markers.seen.sum())
    frames = np.unique(np.linspace(0, len(fullest.take) - 1, TESTED_FRAMES).astype(int))
    problem = fullest.problem.at(frames)
    bound = bind_subject(table.body, subject.changed(markers=subject.markers | expected), problem.take)
    order, _ = undo_swaps(replace(problem, bound=bound, planes=None), fullest.poses.at(frames), softness, free)
    moved = np.array(list(subject.markers))[order != np.arange(len(order))].tolist()
    if not moved:
        return subject
    subject = subject.changed(markers=subject.markers | {label: expected[label] for label in moved})
    for sample in samples:
        sample.relabel(order)
        sample.start(subject, table.left_out, softness)
    return subject


def doubt_names(table: MarkerTable, subject: Subject, samples: Sequence[Sample]) -> None:
    """Have markers that are far from their names' sites located from their motion: labs differ in what a name means."""
    if not subject.markers:
        return
    nominal, recorded = _expected_and_recorded(table, subject, samples)
    for label, away in zip(subject.markers, np.abs(recorded - nominal), strict=True):
        if table.is_named(label) and np.linalg.norm(np.maximum(away - table.expected[label].slide_mm, 0)) > ASTRAY_MM:
            table.regions[label] = "anywhere"
            table.misnamed += (label,)


def _expected_and_recorded(
    table: MarkerTable, subject: Subject, samples: Sequence[Sample]
) -> tuple[Float[np.ndarray, "K 3"], Float[np.ndarray, "K 3"]]:
    """Where each marker is expected, and where the recording puts it at the median. In the T-pose, in mm."""
    markers = subject.markers
    count = len(markers)
    sites = 1000 * t_posed_sites(table.body, np.array(subject.betas), [marker.site for marker in markers.values()])
    poses, recorded = pooled(samples)
    fitted = np.concatenate([sample.problem.sites(sample.poses)[:, :count] for sample in samples])
    turns = offset_jacobians(table.body, samples[0].problem.bound, poses)[:, :count]
    misses = np.ma.median(np.ma.masked_invalid(rotate(transpose(turns), recorded.positions - fitted)), axis=0).filled(0)
    expected = [table.expected[label].placement.offset_mm for label in markers]
    return sites + expected, sites + [marker.offset_mm for marker in markers.values()] + 1000 * misses

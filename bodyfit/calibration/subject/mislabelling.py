"""Names that are wrong in all of a subject's takes.

Swapped labels are put right in the frames that are calibrated on, so that the subject is true to the anatomy. The
repair of each take then finds the same swaps.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float

from bodyfit.body.placement import offset_jacobians
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.calibration.subject.swaps import undo_swaps
from bodyfit.capture.subject import Subject
from bodyfit.geometry.rotations import rotate, transpose

TESTED_FRAMES = 10
UNCALIBRATED = 5.0
"""How many times the usual noise a marker is from its site on the mean body."""
SWAP_GAIN_MM = 22.0
"""How much nearer to their sites two markers must come, on average, for their labels to be exchanged."""
ASTRAY_MM = 110.0
"""A marker that is this far from where its name puts it, beyond its usual slide, is somewhere else."""


def undo_gross_swaps(table: MarkerTable, subject: Subject, samples: Sequence[Sample]) -> None:
    """Exchange labels in the samples where that much improves the mean body's fit, and solve their poses again."""
    free = np.array([table.is_named(label) for label in subject.markers], bool)
    if free.sum() < 2:
        return
    fullest = max(samples, key=lambda sample: sample.take.markers.seen.sum())
    frames = np.unique(np.linspace(0, len(fullest.take) - 1, TESTED_FRAMES).astype(int))
    order, _ = undo_swaps(
        fullest.problem.on(fullest.problem.take.at(frames)), fullest.poses.at(frames), UNCALIBRATED, free
    )
    if (order == np.arange(len(order))).all():
        return
    for sample in samples:
        sample.relabel(order)
        sample.start(subject, table.left_out, UNCALIBRATED)


def undo_swaps_on_one_bone(table: MarkerTable, subject: Subject, samples: Sequence[Sample]) -> Subject:
    """Exchange the labels of two markers on one bone that each lie much nearer to the other's site.

    Such close neighbours show only once the shape is near.

    Returns:
        The subject, with those markers back at their expected placements. The samples are relabelled in place.
    """
    markers = dict(subject.markers)
    labels = list(subject.markers)
    if not labels:
        return subject
    nominal, recorded = _expected_and_recorded(table, subject, samples)
    apart = np.linalg.norm(recorded[:, None] - nominal, axis=-1)
    joints = site_joints(table.body, [marker.site for marker in markers.values()])
    order = np.arange(len(labels))
    for a, b in combinations([index for index, label in enumerate(labels) if table.is_named(label)], 2):
        gains = apart[[a, b], [a, b]] - apart[[a, b], [b, a]]
        if joints[a] == joints[b] and gains.min() > SWAP_GAIN_MM / 2 and gains.mean() > SWAP_GAIN_MM:
            markers |= {labels[k]: table.expected[labels[k]].placement for k in (a, b)}
            order[[a, b]] = (b, a)
            apart[[a, b]] = np.nan
    for sample in samples:
        sample.relabel(order)
    return subject.changed(markers=markers)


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

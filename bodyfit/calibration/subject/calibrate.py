"""Calibrating a subject: their shape and marker placement, from some frames of their takes.

The explanations that the data leave open are refined and scored (`calibration.subject.rivals`). The best is the
subject, unless it can't be believed (`calibration.subject.plausibility`).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bodyfit.body.detail import own_body
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.calibration.scan.detail import scanned_skin_cost
from bodyfit.calibration.shape_prior import likelier_sex
from bodyfit.calibration.subject.apparel import with_apparel_marked
from bodyfit.calibration.subject.explanation import NOISE_SCALES, Explanation
from bodyfit.calibration.subject.feet import stand_on_floor
from bodyfit.calibration.subject.frames import sample_frames
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.plausibility import DOUBTED_DEVIATIONS, judge
from bodyfit.calibration.subject.rivals import explain
from bodyfit.calibration.subject.sample import Sample
from bodyfit.calibration.subject.score import Rival
from bodyfit.calibration.subject.silhouettes import fit_to_silhouettes
from bodyfit.calibration.subject.soft_tissue import learn_soft_tissue
from bodyfit.calibration.subject.stated_size import contradictions
from bodyfit.calibration.subject.uncertainty import joint_errors_mm
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.subject import SEXES, Layout, Placement, Subject, Traits
from bodyfit.capture.take import MOVED, TakeData
from bodyfit.priors.prior import Priors

NO_LAYOUT = Layout()


def calibrate(
    body: Body,
    priors: Priors,
    name: str,
    takes: Sequence[TakeData],
    traits: Traits,
    progress: Progress,
    layout: Layout = NO_LAYOUT,
    scanned: Subject | None = None,
    silhouette_weight: float = 1.0,
) -> Subject:
    """Estimate one person's shape, and where their markers and keypoints sit on it.

    Args:
        body: The body model.
        priors: The pose priors.
        name: Of the subject.
        takes: Of this person, in metres. About 64 frames of them are used.
        traits: What is known of their sex, height, weight and marker size.
        progress: Advances once a round.
        layout: The user's sites for labels. They override what the labels' names say.
        scanned: A subject from a scan, whose skin is then kept.
        silhouette_weight: The lambda of the takes' masks.

    Returns:
        The subject, with any doubts, and rounded to the digits that its file keeps.

    Raises:
        FitError: No frame has enough data, or they are mirrored, or no body explains them.
    """
    advance = progress.stage(f"calibrating {name}", len(NOISE_SCALES))
    betas = np.zeros(len(body.shape_directions))
    if scanned:
        body = own_body(scanned)
        betas[: len(scanned.betas)] = scanned.betas
    table = MarkerTable(body, layout, traits.standoff)
    subject = Subject(
        name=name,
        model=body.label,
        sex=SEXES[0],
        betas=tuple(betas),
        scan=scanned.scan if scanned else None,
        detail=scanned.detail if scanned else None,
        given=traits,
        markers=table.enter(list(dict.fromkeys(label for take in takes for label in take.markers.labels))),
        keypoints={key: Placement(site=KEYPOINT_SITES[key].site) for take in takes for key in take.keypoint_names},
    )
    samples = [Sample.of(body, priors, subject, take) for take in sample_frames(takes, tuple(subject.markers))]
    blank = Explanation(table, subject, samples, scan=scanned_skin_cost(body, betas) if scanned else None)
    rivals = _explain_as_stated(blank, {} if scanned else _stated_traits(takes, traits), advance)
    doubts = judge(rivals)
    best = rivals[0].explanation
    fit_to_silhouettes(best, silhouette_weight)
    assert best.cost is not None
    table = best.table
    joint_error_mm = joint_errors_mm(best.subject, best.samples, best.cost.curvature)
    sex = best.subject.given.sex or likelier_sex(body, np.array(best.subject.betas))
    subject = best.subject.changed(sex=sex, given=traits, doubts=doubts, joint_error_mm=joint_error_mm)

    subject = with_apparel_marked(table, stand_on_floor(subject, best.samples))

    # The second place of a marker that moved is of one take only, so it is no part of the subject.
    lasting = {label: marker for label, marker in subject.markers.items() if MOVED not in label}
    kept = {label: marker for label, marker in lasting.items() if label not in table.left_out}
    left_out = {label: reason for label, reason in table.left_out.items() if label in lasting}
    soft_tissue = {label: slide for label, slide in learn_soft_tissue(best.samples).items() if label in kept}
    return _round_as_stored(subject.changed(markers=kept, soft_tissue_mm=soft_tissue)).changed(
        left_out=left_out, layout=layout.markers, calibrated_on=tuple(take.name for take in takes)
    )


def _stated_traits(takes: Sequence[TakeData], given: Traits) -> dict[str, Any]:
    """What the marker files say and the user does not. The first file that gives a value wins."""
    stated = {name: value for take in reversed(takes) for name, value in take.stated if value}
    return {name: value for name, value in stated.items() if not getattr(given, name)}


def _explain_as_stated(blank: Explanation, stated: dict[str, Any], advance: Advance) -> list[Rival]:
    """The rivals under the marker files' traits, unless the data contradict those: they may be a template's."""
    if not stated:
        return explain(blank, advance)
    told = blank.copy()
    told.subject = blank.subject.changed(given=blank.subject.given.changed(**stated), stated=Traits(**stated))
    rivals = explain(told, advance)
    if all(size.deviations <= DOUBTED_DEVIATIONS for size in contradictions(rivals[0].explanation)):
        return rivals
    correction = "The height and weight in the marker file are not used, as the markers contradict them."
    blank.subject = blank.subject.changed(corrections=(correction,))
    return explain(blank, lambda _: None)


def _round_as_stored(subject: Subject) -> Subject:
    """To the digits that its file keeps, so that a saved subject gives the very same fits."""

    def round_offsets(placements: Mapping[str, Placement]) -> dict[str, Placement]:
        return {
            name: placement.changed(offset_mm=tuple(np.round(placement.offset_mm, 1).tolist()))
            for name, placement in placements.items()
        }

    return subject.changed(
        betas=tuple(np.round(subject.betas, 3).tolist()),
        markers=round_offsets(subject.markers),
        keypoints=round_offsets(subject.keypoints),
    )

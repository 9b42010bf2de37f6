"""Calibrating a subject: their shape and marker placement, from some frames of their takes.

The unknowns are the betas and each marker's and keypoint's offset from its site. Each round solves the frames' poses,
eliminates them by a Schur complement (`calibration.subject.schur`), adds the priors (`calibration.priors`) and takes
one Gauss-Newton step. The data's noise starts wide and narrows from round to round. With a scan, the betas are held.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, bind_sites
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.calibration.priors import (
    adult_prior,
    likelier_sex,
    measured_prior,
    shape_prior,
    slide_prior,
    standoff_jacobian,
    standoff_prior,
)
from bodyfit.calibration.quadratic import Quadratic
from bodyfit.calibration.subject import mislabelling
from bodyfit.calibration.subject.frames import sample_frames
from bodyfit.calibration.subject.locating import locate_markers, search_poses
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.plausibility import check_plausible
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.calibration.subject.schur import schur_complement
from bodyfit.calibration.subject.uncertainty import joint_errors_mm
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import SEXES, Layout, Placement, Subject, Traits
from bodyfit.capture.take import MOVED, Take
from bodyfit.fitting.status import lost_limbs
from bodyfit.priors.prior import Priors

BETA_COUNT = 48
NOISE_SCALES = (10, 7, 5, 3, 2, 1.5) + (1,) * 10
"""Each round multiplies the data's noise by one of these."""
SWAP_ROUND = 2
DOUBT_ROUND = 4
RESTART_ROUNDS = (2, 6)
WAND_ROUND = 8
"""The rounds in which swaps on one bone are undone, misplaced names are set aside, the poses are started afresh, and
wands begin to be recognised."""
INDEPENDENT_FRAMES = 10.0
"""The skin's errors repeat from frame to frame, so all the frames together count as only this many."""
LONGEST_OFFSET_STEP = 0.04
LONGEST_BETA_STEP = 2.0
"""The trust region: metres for an offset, and standard deviations for a beta."""
SHORTEST_WAND = 0.015
"""Metres beyond the usual stand-off."""
LOCATING_ROUNDS = (0, 1, 2, 4, 6)
LAST_LOCATING_ROUND = 9
"""The rounds in which markers whose names say nothing are located from their motion."""
NO_LAYOUT = Layout()


def calibrate(
    body: Body,
    priors: Priors,
    name: str,
    takes: Sequence[Take],
    traits: Traits,
    progress: Progress,
    layout: Layout = NO_LAYOUT,
    scanned: Subject | None = None,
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
        scanned: A subject from a scan, whose betas and sex are then kept.

    Returns:
        The subject, rounded to the digits that its file keeps.

    Raises:
        FitError: No frame has enough data, or no adult body explains the data.
    """
    advance = progress.stage(f"calibrating {name}", len(NOISE_SCALES))
    table = MarkerTable(body, layout, traits.standoff)
    subject = Subject(
        name=name,
        model=body.label,
        sex=scanned.sex if scanned else traits.sex or SEXES[0],
        betas=scanned.betas if scanned else (0.0,) * min(BETA_COUNT, len(body.shape_directions)),
        scan=scanned.scan if scanned else None,
        given=traits,
        markers=table.enter(list(dict.fromkeys(label for take in takes for label in take.markers.labels))),
        keypoints={key: Placement(site=KEYPOINT_SITES[key].site) for take in takes for key in take.keypoint_names},
    )
    samples = [Sample.of(body, priors, subject, take) for take in sample_frames(takes, tuple(subject.markers))]
    if table.regions:
        problem = max(samples, key=lambda sample: sample.take.markers.seen.sum()).problem
        frames, poses = search_poses(problem, table.regions, table.standoff)
        tracks = problem.take.markers.select(tuple(table.regions)).positions[frames]
        spots = locate_markers(
            problem, problem.with_fingers(poses), tracks, list(table.regions.values()), table.standoff
        )
        subject = table.place_at_spots(subject, spots, sure=False)
    for sample in samples:
        sample.start(subject, table.left_out, NOISE_SCALES[0])
    mislabelling.undo_gross_swaps(table, subject, samples)

    for number, softness in enumerate(NOISE_SCALES):
        if number == SWAP_ROUND:
            subject = mislabelling.undo_swaps_on_one_bone(table, subject, samples)
        if number == DOUBT_ROUND:
            mislabelling.doubt_names(table, subject, samples)
        if table.regions and number in (*LOCATING_ROUNDS, LAST_LOCATING_ROUND):
            poses, markers = pooled(samples)
            tracks = markers.select(tuple(table.regions)).positions
            regions = list(table.regions.values())
            spots = locate_markers(samples[0].problem, poses, tracks, regions, table.standoff)
            subject = table.place_at_spots(subject, spots, sure=number == LAST_LOCATING_ROUND)
        for sample in samples:
            sample.follow(subject, table.left_out, softness, afresh=number in RESTART_ROUNDS)
        with_depth = any(sample.problem.planes for sample in samples)
        subject, curvature = _take_step(table, subject, _data_cost(subject, samples, softness), number, with_depth)
        advance(1)
    lost = np.concatenate([lost_limbs(sample.problem, sample.frames, sample.poses).any(1) for sample in samples]).mean()
    check_plausible(table, subject, samples, lost)
    subject = subject.changed(joint_error_mm=joint_errors_mm(subject, samples, curvature))

    # The second place of a marker that moved is of one take only, so it is no part of the subject.
    lasting = {label: marker for label, marker in subject.markers.items() if MOVED not in label}
    kept = {label: marker for label, marker in lasting.items() if label not in table.left_out}
    left_out = {label: reason for label, reason in table.left_out.items() if label in lasting}
    return _round_as_stored(subject.changed(markers=kept)).changed(
        left_out=left_out, layout=layout.markers, calibrated_on=tuple(take.name for take in takes)
    )


def _data_cost(subject: Subject, samples: list[Sample], softness: float) -> Quadratic:
    """The sum of the samples' Schur complements, scaled to count as `INDEPENDENT_FRAMES` frames."""
    size = len(subject.betas) + 3 * (len(subject.markers) + len(subject.keypoints))
    curvature = np.zeros((size, size))
    gradient = np.zeros(size)
    for sample in samples:
        reduced = schur_complement(sample.problem, sample.poses, softness)
        unknowns = sample.unknowns(subject)
        curvature[np.ix_(unknowns, unknowns)] += reduced.curvature
        gradient[unknowns] += reduced.gradient
    share = min(1, INDEPENDENT_FRAMES / sum(len(sample.frames) for sample in samples))
    return Quadratic(share * curvature, share * gradient)


def _take_step(
    table: MarkerTable, subject: Subject, data: Quadratic, round_number: int, with_depth: bool
) -> tuple[Subject, Float[np.ndarray, "U U"]]:
    """One Gauss-Newton step on the data's cost plus the priors, shortened to the trust region; and their Hessian."""
    body = table.body
    betas = np.array(subject.betas)
    size = len(data.gradient)
    bound = bind_sites(body, betas, list(subject.markers.values()), list(subject.keypoints.values()))
    girth_shown = with_depth or _markers_show_girth(subject, bound)
    cost = data.plus(measured_prior(body, betas, subject.given, girth_shown, size))
    cost = cost.plus(slide_prior(subject.markers, table.expected, subject.keypoints, len(betas)))
    cost = cost.plus(standoff_prior(body, subject.markers, table.expected, bound, table.standoff))
    sex = subject.sex
    if round_number == 0 and not (subject.given.sex or subject.scan):
        sex = likelier_sex(body, betas, cost)
    if subject.scan:
        cost = cost.plus(adult_prior(0 * betas, size, spread=1e-5))  # Holds the betas where they are.
    else:
        cost = cost.plus(shape_prior(body, betas, sex, size))
    step = cost.best_step()
    longest = np.where(np.arange(size) < len(betas), LONGEST_BETA_STEP, LONGEST_OFFSET_STEP)
    step /= max(1, np.abs(step / longest).max())

    shifts_mm = 1000 * step[len(betas) :].reshape(-1, 3)
    markers = _shift_offsets(subject.markers, shifts_mm[: len(subject.markers)])
    keypoints = _shift_offsets(subject.keypoints, shifts_mm[len(subject.markers) :])
    if round_number >= WAND_ROUND:
        # A wand is a marker that stands further out than the skin beneath it could plausibly reach.
        jacobian = standoff_jacobian(body, subject.markers, bound)
        deviations = np.sqrt(2 * (jacobian * np.linalg.solve(cost.curvature, jacobian.T).T).sum(1))
        clear = bound.standoffs + jacobian @ step - table.standoff > np.maximum(SHORTEST_WAND, 2.5 * deviations)
        markers = {
            label: marker.changed(wand=table.is_wand(label, bool(stands_clear)))
            for (label, marker), stands_clear in zip(markers.items(), clear, strict=True)
        }
    return subject.changed(
        sex=sex, betas=tuple(betas + step[: len(betas)]), markers=markers, keypoints=keypoints
    ), cost.curvature


def _markers_show_girth(subject: Subject, bound: BoundSites) -> bool:
    """Whether the trunk has over three markers at known sites, or over twelve of any kind."""
    on_trunk = LIMB_OF_JOINT[bound.shows[: len(subject.markers)].argmax(1)] == LIMB_NAMES.index("trunk")
    on_trunk &= bound.noise == 0  # 3D keypoints say nothing of the skin.
    is_named = np.array([marker.by != "motion" for marker in subject.markers.values()], bool)
    return bool((on_trunk & is_named).sum() > 3 or on_trunk.sum() > 12)


def _shift_offsets(placements: Mapping[str, Placement], shifts_mm: Float[np.ndarray, "N 3"]) -> dict[str, Placement]:
    return {
        name: placement.changed(offset_mm=tuple(placement.offset_mm + shift))
        for (name, placement), shift in zip(placements.items(), shifts_mm, strict=True)
    }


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

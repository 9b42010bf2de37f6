"""A subject's shape and marker placement, from some frames of their takes. With a scan, only the placement.

Each round solves the frames' poses, then takes one Gauss-Newton step on the betas and the offsets with the poses
eliminated (`calibration.subject.schur`), against what is believed of them (`calibration.priors`).
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from bodyfit.body.anthropometry import stature
from bodyfit.body.fit import FEET
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import JOINT, LIMB_NAMES, LIMB_OF_JOINT, SUBTREE
from bodyfit.calibration import priors as calibration_priors
from bodyfit.calibration.quadratic import Quadratic
from bodyfit.calibration.subject import mislabelling
from bodyfit.calibration.subject.frames import sample_frames
from bodyfit.calibration.subject.locating import located, searched
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.calibration.subject.schur import schur_complement
from bodyfit.capture.errors import FitError
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import SEXES, Layout, Placement, Subject, Traits
from bodyfit.capture.take import FEWEST_POINTS, MOVED, Take
from bodyfit.capture.wording import listing
from bodyfit.fitting.tracking import lost_limbs
from bodyfit.priors.prior import Priors

BETA_COUNT = 48
SOFTENING = (10, 7, 5, 3, 2, 1.5) + (1,) * 10
"""Each round multiplies the data's noise by one of these."""
SWAP_ROUND = 2
DOUBT_ROUND = 4
RESTART_ROUNDS = (2, 6)
WAND_ROUND = 8
INDEPENDENT_FRAMES = 10.0
"""The skin's errors repeat from frame to frame, so all the frames together count as only this many."""
LONGEST_OFFSET_STEP = 0.04
LONGEST_BETA_STEP = 2.0
SHORTEST_WAND = 0.015
"""Metres beyond the usual stand-off."""
LOCATING_ROUNDS = (0, 1, 2, 4, 6)
LAST_LOCATING_ROUND = 9
MOST_FRAMES_LOST = 0.6
ODDEST_BETA = 6.0
MOST_LEFT_OUT = 0.5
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
    advance = progress.stage(f"calibrating {name}", len(SOFTENING))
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
        frames, poses = searched(problem, table.regions, table.standoff)
        tracks = problem.take.markers.select(tuple(table.regions)).positions[frames]
        spots = located(problem, problem.with_fingers(poses), tracks, list(table.regions.values()), table.standoff)
        subject = table.moved_to(subject, spots, sure=False)
    for sample in samples:
        sample.start(subject, table.left_out, SOFTENING[0])
    mislabelling.undo_gross_swaps(table, subject, samples)

    for number, softness in enumerate(SOFTENING):
        if number == SWAP_ROUND:
            subject = mislabelling.undo_swaps_on_one_bone(table, subject, samples)
        if number == DOUBT_ROUND:
            mislabelling.doubt_names(table, subject, samples)
        if table.regions and number in (*LOCATING_ROUNDS, LAST_LOCATING_ROUND):
            poses, markers = pooled(samples)
            tracks = markers.select(tuple(table.regions)).positions
            regions = list(table.regions.values())
            spots = located(samples[0].problem, poses, tracks, regions, table.standoff)
            subject = table.moved_to(subject, spots, sure=number == LAST_LOCATING_ROUND)
        for sample in samples:
            sample.follow(subject, table.left_out, softness, restart=number in RESTART_ROUNDS)
        with_depth = any(sample.problem.planes for sample in samples)
        subject = _improved(table, subject, _pooled_evidence(subject, samples, softness), number, with_depth)
        advance(1)
    _check(table, subject, samples)
    markers_kept = {
        label: at for label, at in subject.markers.items() if label not in table.left_out and MOVED not in label
    }
    left_out = {label: reason for label, reason in table.left_out.items() if MOVED not in label}
    return _rounded(subject.changed(markers=markers_kept)).changed(
        left_out=left_out, layout=layout.markers, calibrated_on=tuple(take.name for take in takes)
    )


def _pooled_evidence(subject: Subject, samples: list[Sample], softness: float) -> Quadratic:
    names = [*subject.markers, *subject.keypoints]
    count = len(subject.betas)
    size = count + 3 * len(names)
    curvature = np.zeros((size, size))
    gradient = np.zeros(size)
    for sample in samples:
        rows = [names.index(name) for name in (*subject.markers, *sample.problem.take.keypoint_names)]
        found = schur_complement(sample.problem, sample.poses, softness)
        places = np.concatenate([np.arange(count), count + (3 * np.c_[rows] + np.arange(3)).ravel()])
        curvature[np.ix_(places, places)] += found.curvature
        gradient[places] += found.gradient
    share = min(1, INDEPENDENT_FRAMES / sum(len(sample.frames) for sample in samples))
    return Quadratic(share * curvature, share * gradient)


def _improved(table: MarkerTable, subject: Subject, seen: Quadratic, round_number: int, with_depth: bool) -> Subject:
    body = table.body
    betas = np.array(subject.betas)
    size = len(seen.gradient)
    standoff = table.standoff
    bound = bind_sites(body, betas, list(subject.markers.values()), list(subject.keypoints.values()))
    on_trunk = LIMB_OF_JOINT[bound.shows[: len(subject.markers)].argmax(1)] == LIMB_NAMES.index("trunk")
    girth_shown = (
        sum(trunk and at.by != "motion" for trunk, at in zip(on_trunk, subject.markers.values(), strict=True)) > 3
        or on_trunk.sum() > 12
        or with_depth
    )
    shared = reduce(
        Quadratic.plus,
        [
            seen,
            calibration_priors.measured_prior(body, betas, subject.given, girth_shown, size),
            calibration_priors.slide_prior(subject.markers, table.expected, subject.keypoints, len(betas)),
            calibration_priors.standoff_prior(body, subject.markers, table.expected, bound, standoff),
        ],
    )
    in_doubt = round_number == 0 and not (subject.given.sex or subject.scan)
    sex = calibration_priors.likelier_sex(body, betas, shared) if in_doubt else subject.sex
    held = calibration_priors.adult_prior(0 * betas, size, spread=1e-5)
    cost = shared.plus(held if subject.scan else calibration_priors.shape_prior(body, betas, sex, size))
    step = cost.best_step()
    longest = np.where(np.arange(size) < len(betas), LONGEST_BETA_STEP, LONGEST_OFFSET_STEP)
    step /= max(1, np.abs(step / longest).max())

    shifts = iter(1000 * step[len(betas) :].reshape(-1, 3))
    markers, keypoints = (
        {name: at.changed(offset_mm=tuple(at.offset_mm + next(shifts))) for name, at in group.items()}
        for group in (subject.markers, subject.keypoints)
    )
    if round_number >= WAND_ROUND:
        # A wand is a marker that stands further out than the skin beneath it could plausibly reach.
        jacobian = calibration_priors.standoff_jacobian(body, subject.markers, bound)
        doubt = np.sqrt(2 * (jacobian * np.linalg.solve(cost.curvature, jacobian.T).T).sum(1))
        clear = bound.standoffs + jacobian @ step - standoff > np.maximum(SHORTEST_WAND, 2.5 * doubt)
        markers = {
            label: at.changed(wand=table.is_wand(label, bool(stands_clear)))
            for (label, at), stands_clear in zip(markers.items(), clear, strict=True)
        }
    return subject.changed(sex=sex, betas=tuple(betas + step[: len(betas)]), markers=markers, keypoints=keypoints)


def _check(table: MarkerTable, subject: Subject, samples: list[Sample]) -> None:
    """A subject is kept for later takes, so one that explains the data badly must not be."""
    lost = np.concatenate([lost_limbs(sample.problem, sample.frames, sample.poses).any(1) for sample in samples]).mean()
    left_out = len(table.left_out)
    advice = "If there is a body, name some of its markers in a layout file."
    if left_out > MOST_LEFT_OUT * len(subject.markers) > len(subject.markers) - len(table.regions) + FEWEST_POINTS:
        raise FitError(
            f"No body was found in the points of {subject.name}: {left_out} of {len(subject.markers)} don't move as "
            f"markers on one would. {advice}"
        )
    if table.regions and len(torn := table.torn_apart(subject, pooled(samples)[1])) > 2:
        raise FitError(
            f"No body was found in the points of {subject.name}: {', '.join(torn)} move together, but fit only on "
            f"different limbs. It takes markers on the trunk and on both legs or both arms. {advice}"
        )
    doubtful = table.on_a_lone_limb(subject)
    if doubtful:
        raise FitError(
            f"No body was found in the points of {subject.name}: {listing(doubtful)} could be on a limb or on a prop. "
            f"It takes markers on the trunk and on both legs or both arms. {advice}"
        )
    height = stature(table.body, np.array(subject.betas))
    oddness = np.abs(subject.betas).max()
    if (subject.given.height_m or subject.scan) and _outgrows_its_body(table, subject):
        raise FitError(
            f"The markers of {subject.name} stand clear of both the head and the feet of a body of {height:.2f} m. "
            "Check the height or the scan given. If they are on wands, say so in a layout file."
        )
    if lost > MOST_FRAMES_LOST or (oddness > ODDEST_BETA and not subject.scan):
        raise FitError(
            f"No adult body explains the data of {subject.name}: the nearest is {height:.2f} m tall, {oddness:.1f} "
            f"standard deviations from the mean, and has a limb far from its data in {lost:.0%} of the frames tried. "
            "Check the labels, any height, weight or scan given, and that the cameras are in the keypoints' order "
            "and in the markers' frame of reference."
        )


def _outgrows_its_body(table: MarkerTable, subject: Subject) -> bool:
    """A body that is held too short can only reach the markers at its two ends by taking them for wands."""
    sites = [at.site for label, at in subject.markers.items() if at.wand and not table.is_wand(label, False)]
    joints = site_joints(table.body, sites)
    return bool(min((joints == JOINT["head"]).sum(), SUBTREE[FEET][:, joints].sum()) > 2)


def _rounded(subject: Subject) -> Subject:
    """To the digits that its file keeps, so that a saved subject gives the very same fits."""
    markers, keypoints = (
        {name: at.changed(offset_mm=tuple(np.round(at.offset_mm, 1).tolist())) for name, at in group.items()}
        for group in (subject.markers, subject.keypoints)
    )
    betas = tuple(np.round(subject.betas, 3).tolist())
    return subject.changed(betas=betas, markers=markers, keypoints=keypoints)

"""Where the data leave a choice, the rival explanations are each refined, and their scores choose.

Refining one costs a whole calibration, so a rival is built only when a cheap test says that it could win.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import SIDES
from bodyfit.calibration.shape_prior import usual_shape
from bodyfit.calibration.subject.explanation import LAST_LOCATING_ROUND, Explanation
from bodyfit.calibration.subject.limb_ends import FOOT, HAND, LimbEnd, name_limb_end
from bodyfit.calibration.subject.locating import (
    COVERAGES,
    FirstPoses,
    is_anchored,
    locate_markers,
    outstretched_frames,
    search_poses,
)
from bodyfit.calibration.subject.plausibility import fault_of, is_far_fetched
from bodyfit.calibration.subject.score import Rival, score
from bodyfit.capture.errors import FitError
from bodyfit.capture.progress import Advance
from bodyfit.fitting.start import example_poses, limbs_of_sites
from bodyfit.geometry.procrustes import align

SHORTEST_WHOLE_BODY = 1.35
"""Metres. Points that never span more may be on half of a body."""
PROMISING = 1.35
"""First poses are refined if they cost at most this many times as much as the best."""
LIKELY_MIRRORED = 0.95
MANY_EXCHANGED = 0.2
"""The share of the labels."""
COMPARED_FRAMES = 16
"""Rivals without names are many, so they are compared on about so few frames."""
MIRROR = np.array([-1, 1, 1], np.float32)


def explain(blank: Explanation, advance: Advance) -> list[Rival]:
    """Build, refine and score the explanations that the data leave open.

    Args:
        blank: With the mean shape, each named marker at its site, and no poses yet.
        advance: Hears of each round of the first rival.

    Returns:
        One or more rivals that differ in which way round the body is, best first.

    Raises:
        FitError: In none of them are enough of the points markers.
    """
    if blank.subject.keypoints or is_anchored(tuple(blank.subject.markers), blank.table.regions):
        return _explain_named(blank, advance)
    rivals = _rank(_nameless_starts(blank), advance)
    if fault_of(rivals[0]):
        return rivals
    for end in (HAND, FOOT):
        renamed = _with_ends_named(rivals[0].explanation, end)
        if renamed:
            with suppress(FitError):
                rivals[0] = min(rivals[0], _refine(renamed, _ignore), key=_total)
    return [rivals[0]._replace(explanation=_on_all_frames(rivals[0].explanation, blank)), *rivals[1:]]


def _explain_named(blank: Explanation, advance: Advance) -> list[Rival]:
    """The markers as they are and, if they may be mirrored, their mirror image."""
    if blank.subject.keypoints:
        return _rank([_located(blank)], advance)
    if _mirrored_misfit(blank) < LIKELY_MIRRORED:
        return _rank(map(_located, (blank.copy(), _mirror_image(blank))), advance)
    (plain,) = _rank([_located(blank.copy())], advance)
    rivals = [plain]
    # Poses that are unlike the prior's examples can hide a mirror from that test.
    order = plain.explanation.samples[0].order
    if is_far_fetched(plain) or np.mean(order != np.arange(len(order))) > MANY_EXCHANGED:
        with suppress(FitError):
            rivals.append(_refine(_located(_mirror_image(blank)), _ignore))
    return sorted(rivals, key=_total)


def _rank(starts: Iterable[Explanation], advance: Advance) -> list[Rival]:
    rivals = []
    failures = []
    for index, start in enumerate(starts):
        try:
            rivals.append(_refine(start, _ignore if index else advance))
        except FitError as error:
            failures.append(error)
    if not rivals:
        raise failures[0]
    return sorted(rivals, key=_total)


def _refine(explanation: Explanation, advance: Advance) -> Rival:
    explanation.refine(advance)
    return Rival(explanation, score(explanation))


def _total(rival: Rival) -> float:
    return rival.score.total


def _ignore(steps: float) -> None:
    """The progress bar counts the rounds of one rival."""


def _mirror_image(blank: Explanation) -> Explanation:
    mirrored = blank.copy()
    mirrored.is_mirrored = True
    for sample in mirrored.samples:
        sample.take = sample.take.with_positions(sample.take.markers.positions * MIRROR)
        sample.problem = sample.problem.with_take(sample.take)
    return mirrored


def _located(start: Explanation) -> Explanation:
    """With a first place for any markers that have no site, where the others say how the body lies."""
    return _locate(start, _search(start, "whole")[0]) if start.table.regions else start


def _mirrored_misfit(blank: Explanation) -> float:
    """How far the named markers' mirror image is from the prior's example poses, over how far they themselves are.

    The whole body and each limb are aligned rigidly with their nearest example. Sound takes give 1.3 to 4, or
    about 1 where the names are too few to tell.
    """
    problem = blank.fullest.problem
    markers = problem.take.markers
    named = np.array([label not in blank.table.regions for label in markers.labels])
    sites = problem.sites(example_poses(problem))
    groups = np.column_stack([named, named[:, None] * limbs_of_sites(problem)]).T > 0
    frames = outstretched_frames(markers.positions)
    misfits = np.full(2, 1e-9)
    for points in markers.positions[frames[[0, -1]]]:
        for group in groups & np.isfinite(points[:, 0]):
            if group.sum() > 3:
                misfits += [_rigid_misfit(sites[:, group], points[group] * signs) for signs in (1, MIRROR)]
    return misfits[1] / misfits[0]


def _rigid_misfit(examples: Float[np.ndarray, "E N 3"], points: Float[np.ndarray, "N 3"]) -> float:
    rotations, shifts = align(examples, points, np.ones(len(points)))
    return np.linalg.norm(examples @ rotations.mT + shifts[:, None] - points, axis=-1).sum(1).min()


def _nameless_starts(blank: Explanation) -> Iterator[Explanation]:
    """The points on a whole body or on half of one, and facing either way."""
    positions = blank.fullest.take.markers.positions
    points = positions[outstretched_frames(positions)]
    span = np.nanmax(np.linalg.norm(points[:, :, None] - points[:, None], axis=-1))
    coverages = COVERAGES if span < SHORTEST_WHOLE_BODY else ["whole"]
    searches = sorted((poses for coverage in coverages for poses in _search(blank, coverage)), key=attrgetter("cost"))
    for poses in searches:
        if poses.cost <= PROMISING * searches[0].cost:
            yield _on_few_frames(_locate(blank.copy(), poses))


def _on_few_frames(explanation: Explanation) -> Explanation:
    step = -(-sum(len(sample.frames) for sample in explanation.samples) // COMPARED_FRAMES)
    samples = [
        replace(sample, take=sample.take.at(sample.frames[::step]), poses=sample.poses.at(sample.frames[::step]))
        for sample in explanation.samples
    ]
    return replace(explanation, samples=samples)


def _on_all_frames(explanation: Explanation, blank: Explanation) -> Explanation:
    """An explanation of a few of the blank one's frames, after its last rounds are run again on all of them."""
    if sum(len(sample.frames) for sample in blank.samples) <= COMPARED_FRAMES:
        return explanation
    whole = replace(blank, table=explanation.table, subject=explanation.subject).copy()
    for sample in whole.samples:
        sample.relabel(explanation.samples[0].order)
    whole.refine(_ignore, first_round=LAST_LOCATING_ROUND)
    return whole


def _search(start: Explanation, coverage: str) -> list[FirstPoses]:
    return search_poses(start.fullest.problem, start.table.regions, start.table.standoff, coverage)


def _locate(start: Explanation, first: FirstPoses) -> Explanation:
    """Place the markers that have no site where these poses put them."""
    table = start.table
    problem = start.fullest.problem
    tracks = problem.take.markers.select(tuple(table.regions)).positions[first.frames]
    poses = problem.with_fingers(first.poses)
    spots = locate_markers(problem, poses, tracks, list(table.regions.values()), table.standoff)
    start.subject = table.place_at_spots(start.subject, spots, sure=False)
    return start


def _with_ends_named(explanation: Explanation, end: LimbEnd) -> Explanation | None:
    """With the markers of both hands or both feet where their distances say, or None if those have no markers."""
    table = explanation.table
    sites: dict[str, str | None] = {}
    for side in SIDES:
        of_side = name_limb_end(explanation, end, side)
        if of_side.keys() <= table.regions.keys():
            sites |= of_side
    if not any(sites.values()):
        return None
    renamed = explanation.copy()
    renamed.subject = renamed.table.guess_sites(renamed.subject, sites)
    if not renamed.subject.scan:
        usual = usual_shape(table.body, np.array(renamed.subject.betas))
        renamed.subject = renamed.subject.changed(betas=tuple(usual))
    return renamed

"""One explanation of a subject's calibration frames, and the rounds that refine it.

The unknowns are the betas and each marker's and keypoint's offset from its site. Each round solves the frames' poses,
eliminates them by a Schur complement (`calibration.subject.schur`), adds the priors (`calibration.priors`) and takes
one Gauss-Newton step. The data's noise starts wide and narrows from round to round.
A scan adds the cost of leaving its skin (`calibration.scan.detail`).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from bodyfit.body.placement import BoundSites, bind_sites
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.calibration.priors import (
    slide_prior,
    standoff_jacobian,
    standoff_prior,
)
from bodyfit.calibration.quadratic import Quadratic
from bodyfit.calibration.shape_prior import shape_prior, size_prior
from bodyfit.calibration.skin import SkinCost
from bodyfit.calibration.subject import mislabelling
from bodyfit.calibration.subject.locating import locate_markers
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.calibration.subject.schur import schur_complement
from bodyfit.capture.progress import Advance
from bodyfit.capture.subject import Placement, Subject

NOISE_SCALES = (10, 7, 5, 3, 2, 1.5) + (1,) * 10
"""Each round multiplies the data's noise by one of these."""
SWAP_ROUNDS = {0: 5.0, 2: 3.0}
"""The rounds in which swapped labels are undone, and how many times the usual noise a marker then is from its site.
Close neighbours show only once the shape is near."""
DOUBT_ROUND = 4
RESTART_ROUNDS = (2, 6)
WAND_ROUND = 8
"""The rounds in which misplaced names are set aside, the poses are started afresh, and wands begin to be recognised."""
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
SETTLED = 4.0
"""After those, the rounds end with a step that gains less than this. The next would gain a tenth of it or so."""


@dataclass
class Explanation:
    """A shape, a place on it for each point, and a pose for each frame."""

    table: MarkerTable
    subject: Subject
    """With all of its labels, those left out too."""
    samples: list[Sample]
    is_mirrored: bool = False
    """Whether it explains the markers' mirror image."""
    scan: SkinCost | None = field(default=None, repr=False)
    data_cost: Quadratic | None = field(default=None, repr=False)
    """Of the last round, in a step from the present subject."""
    cost: Quadratic | None = field(default=None, repr=False)
    """With the priors, as the last round minimised it."""

    def copy(self) -> "Explanation":
        """One that can be changed and refined without touching this one."""
        return replace(self, table=self.table.copy(), samples=[replace(sample) for sample in self.samples])

    @property
    def fullest(self) -> Sample:
        """The sample with the most markers seen."""
        return max(self.samples, key=lambda sample: sample.take.markers.seen.sum())

    def refine(self, advance: Advance, first_round: int = 0) -> None:
        """Find first poses for the present placements, and run the rounds from this one on.

        Raises:
            FitError: Too few of the points are left as markers.
        """
        table = self.table
        subject = self.subject
        samples = self.samples
        for sample in samples:
            sample.start(subject, table.left_out, NOISE_SCALES[first_round])

        for number, softness in enumerate(NOISE_SCALES[first_round:], first_round):
            if number in SWAP_ROUNDS:
                subject = mislabelling.undo_lasting_swaps(table, subject, samples, SWAP_ROUNDS[number])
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
            data_cost = _data_cost(subject, samples, softness)
            with_depth = any(sample.problem.planes for sample in samples)
            self.subject, self.cost = take_step(table, subject, data_cost, with_depth, number >= WAND_ROUND, self.scan)
            step = step_between(subject, self.subject)
            self.data_cost = data_cost.after(step)
            gain = -self.cost.gradient @ step / 2
            if number > LAST_LOCATING_ROUND and gain < SETTLED and _wands(subject) == _wands(self.subject):
                advance(len(NOISE_SCALES) - number)
                return
            subject = self.subject
            advance(1)


def _wands(subject: Subject) -> list[bool]:
    return [marker.wand for marker in subject.markers.values()]


def step_between(before: Subject, after: Subject) -> Float[np.ndarray, " U"]:
    """The step in the unknowns that leads from one subject to another with the same sites."""

    def unknowns(subject: Subject) -> Float[np.ndarray, " U"]:
        offsets_mm = [placement.offset_mm for placement in (*subject.markers.values(), *subject.keypoints.values())]
        return np.concatenate([subject.betas, np.ravel(offsets_mm) / 1000])

    return unknowns(after) - unknowns(before)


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


def take_step(
    table: MarkerTable,
    subject: Subject,
    data: Quadratic,
    girth_shown: bool,
    find_wands: bool = False,
    skin: SkinCost | None = None,
) -> tuple[Subject, Quadratic]:
    """One Gauss-Newton step on the data's cost plus the priors, shortened to the trust region.

    Args:
        table: Where each marker is expected.
        subject: Before the step.
        data: The data's cost, in a step from that subject.
        girth_shown: Whether to leave the body mass index loose even if the markers don't show the trunk's girth.
        find_wands: Whether to decide anew which markers are on wands.
        skin: What a scan or silhouettes say of the betas.

    Returns:
        The subject after the step, and the cost that the step minimised.
    """
    body = table.body
    betas = np.array(subject.betas)
    size = len(data.gradient)
    bound = bind_sites(body, betas, list(subject.markers.values()), list(subject.keypoints.values()))
    girth_shown = girth_shown or bool(skin) or _markers_show_girth(subject, bound)
    cost = data.plus(size_prior(body, betas, subject.given, girth_shown, size))
    cost = cost.plus(slide_prior(body, subject.markers, table.expected, subject.keypoints, len(betas)))
    cost = cost.plus(standoff_prior(body, subject.markers, table.expected, bound, table.standoff))
    cost = cost.plus(shape_prior(body, betas, subject.given.sex, size))
    if skin:
        cost = cost.plus(skin.at(betas, size))
    step = cost.best_step()
    longest = np.where(np.arange(size) < len(betas), LONGEST_BETA_STEP, LONGEST_OFFSET_STEP)
    step /= max(1, np.abs(step / longest).max())

    shifts_mm = 1000 * step[len(betas) :].reshape(-1, 3)
    markers = _shift_offsets(subject.markers, shifts_mm[: len(subject.markers)])
    keypoints = _shift_offsets(subject.keypoints, shifts_mm[len(subject.markers) :])
    if find_wands:
        # A wand is a marker that stands further out than the skin beneath it could plausibly reach.
        jacobian = standoff_jacobian(body, subject.markers, bound)
        deviations = np.sqrt(2 * (jacobian * np.linalg.solve(cost.curvature, jacobian.T).T).sum(1))
        clear = bound.standoffs + jacobian @ step - table.standoff > np.maximum(SHORTEST_WAND, 2.5 * deviations)
        markers = {
            label: marker.changed(wand=table.is_wand(label, bool(stands_clear)))
            for (label, marker), stands_clear in zip(markers.items(), clear, strict=True)
        }
    moved = subject.changed(betas=tuple(betas + step[: len(betas)]), markers=markers, keypoints=keypoints)
    return moved, cost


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

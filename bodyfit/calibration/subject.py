"""A subject's shape and marker placement, from some frames of their takes and no scan.

Each round solves the frames' poses, then takes one Gauss-Newton step on the betas and the offsets with the poses
eliminated (`calibration.evidence`), against what is believed of them (`calibration.beliefs`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np
from jaxtyping import Float

from bodyfit.body.anthropometry import stature
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.marker_sets import often_on_wand, sites_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import offset_axes, place, place_subject, site_normals
from bodyfit.body.sites import named_sites, site_joints, t_posed_sites
from bodyfit.body.skinning import Pose
from bodyfit.calibration import beliefs
from bodyfit.calibration.evidence import Quadratic, evidence, site_motions
from bodyfit.calibration.frames import sample_frames
from bodyfit.capture.errors import FitError
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import SEXES, Placement, Subject, Traits
from bodyfit.capture.take import Take
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import better_of, start
from bodyfit.fitting.tracking import lost_limbs
from bodyfit.geometry.rotations import rotate, transpose
from bodyfit.priors.prior import Priors

BETA_COUNT = 48
SOFTENING = (10, 7, 5, 3, 2, 1.5) + (1,) * 10
"""Each round multiplies the data's noise by one of these."""
SWAP_ROUND, RESTART_ROUNDS, WAND_ROUND = 2, (2, 6), 8
INDEPENDENT_FRAMES = 10.0
"""The skin's errors repeat from frame to frame, so all the frames together count as only this many."""
LONGEST_OFFSET_STEP, LONGEST_BETA_STEP = 0.04, 2.0
SHORTEST_WAND = 0.015
"""Metres beyond the usual stand-off."""
SWAP_GAIN_MM = 22.0
MOST_FRAMES_LOST, ODDEST_BETA = 0.6, 6.0


@dataclass
class _Sample:
    """Some frames from one camera rig, and their poses so far."""

    problem: Problem
    poses: Pose

    @property
    def frames(self) -> np.ndarray:
        return np.arange(len(self.problem.take))

    def follow(self, subject: Subject, softness: float, restart: bool) -> None:
        self.problem = replace(self.problem, placed=place_subject(self.problem.body, subject, self.problem.take))
        solution = self.problem.solve(self.frames, self.poses, softness)
        self.poses = (better_of(solution, start(self.problem, self.frames, softness)) if restart else solution).pose


def calibrate(
    body: Body, priors: Priors, name: str, takes: Sequence[Take], traits: Traits, progress: Progress
) -> Subject:
    advance = progress.stage(f"calibrating {name}", len(SOFTENING))
    subject = _first_guess(body, name, takes, traits)
    settings = Settings(lambdas={"collision": 0})
    samples = []
    for take in sample_frames(takes, tuple(subject.markers)):
        problem = Problem.of(body, priors, settings, take, place_subject(body, subject, take))
        samples.append(_Sample(problem, start(problem, np.arange(len(take)), SOFTENING[0]).pose))

    for number, softness in enumerate(SOFTENING):
        if number == SWAP_ROUND:
            subject = _unswapped(body, subject, samples, progress)
        for sample in samples:
            sample.follow(subject, softness, restart=number in RESTART_ROUNDS)
        subject = _improved(body, subject, _pooled_evidence(body, subject, samples, softness), number)
        advance(1)
    _check(body, subject, samples)
    return _rounded(subject).changed(calibrated_on=tuple(take.name for take in takes))


def _first_guess(body: Body, name: str, takes: Sequence[Take], traits: Traits) -> Subject:
    sites = sites_of_labels(list(dict.fromkeys(label for take in takes for label in take.markers.labels)))
    keypoints = {name: Placement(site=KEYPOINT_SITES[name].site) for take in takes for name in take.keypoint_names}
    markers = {label: _on_site(body, site, traits) for label, site in sites.items()}
    sex, betas = traits.sex or SEXES[0], (0.0,) * BETA_COUNT
    return Subject(name=name, model=body.name, sex=sex, betas=betas, given=traits, markers=markers, keypoints=keypoints)


def _on_site(body: Body, site: str, traits: Traits) -> Placement:
    """Markers that are often on wands start out free, or the body would swell to reach them."""
    offset = 1000 * traits.standoff * site_normals(body, [site])[0]
    return Placement(site=site, offset_mm=offset.tolist(), wand=often_on_wand(site))


def _pooled_evidence(body: Body, subject: Subject, samples: list[_Sample], softness: float) -> Quadratic:
    names, placements = [*subject.markers, *subject.keypoints], [*subject.markers.values(), *subject.keypoints.values()]
    size = BETA_COUNT + 3 * len(names)
    curvature, gradient = np.zeros((size, size)), np.zeros(size)
    for sample in samples:
        rows = [names.index(name) for name in (*subject.markers, *sample.problem.take.keypoint_names)]
        sites = [placements[row].site for row in rows]
        found = evidence(sample.problem, sample.poses, softness, named_sites(body, sites), offset_axes(body, sites))
        places = np.concatenate([np.arange(BETA_COUNT), BETA_COUNT + (3 * np.c_[rows] + np.arange(3)).ravel()])
        curvature[np.ix_(places, places)] += found.curvature
        gradient[places] += found.gradient
    share = min(1, INDEPENDENT_FRAMES / sum(len(sample.frames) for sample in samples))
    return Quadratic(share * curvature, share * gradient)


def _improved(body: Body, subject: Subject, seen: Quadratic, round_number: int) -> Subject:
    betas, size, standoff = np.array(subject.betas), len(seen.gradient), subject.given.standoff
    placed = place(body, betas, list(subject.markers.values()), list(subject.keypoints.values()))
    shared = reduce(
        Quadratic.plus,
        [
            seen,
            beliefs.measured_belief(body, betas, subject.given, size),
            beliefs.slide_belief(body, subject.markers, subject.keypoints, standoff, len(betas)),
            beliefs.standoff_belief(body, subject.markers, placed, standoff),
        ],
    )
    sex = subject.given.sex or (beliefs.likelier_sex(body, betas, shared) if round_number == 0 else subject.sex)
    cost = shared.plus(beliefs.shape_belief(body, betas, sex, size))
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
        jacobian = beliefs.standoff_jacobian(body, subject.markers, placed)
        doubt = np.sqrt(2 * (jacobian * np.linalg.solve(cost.curvature, jacobian.T).T).sum(1))
        clear = placed.standoffs + jacobian @ step - standoff > np.maximum(SHORTEST_WAND, 2.5 * doubt)
        markers = {label: at.changed(wand=bool(wand)) for (label, at), wand in zip(markers.items(), clear, strict=True)}
    return subject.changed(sex=sex, betas=tuple(betas + step[: len(betas)]), markers=markers, keypoints=keypoints)


def _unswapped(body: Body, subject: Subject, samples: list[_Sample], progress: Progress) -> Subject:
    """Exchange the sites of two markers on one bone that each lie much nearer to the other's."""
    markers, labels = dict(subject.markers), list(subject.markers)
    if not labels:
        return subject
    sites = [marker.site for marker in markers.values()]
    nominal = 1000 * t_posed_sites(body, np.array(subject.betas), sites)
    recorded = nominal + [marker.offset_mm for marker in markers.values()] + 1000 * _misplacement(body, sites, samples)
    apart, joints = np.linalg.norm(recorded[:, None] - nominal, axis=-1), site_joints(body, sites)
    for a, b in combinations(range(len(labels)), 2):
        gains = apart[[a, b], [a, b]] - apart[[a, b], [b, a]]
        if joints[a] == joints[b] and gains.min() > SWAP_GAIN_MM / 2 and gains.mean() > SWAP_GAIN_MM:
            progress.note(f"{subject.name}: {labels[a]} and {labels[b]} are in each other's place, and are fitted so.")
            markers[labels[a]], markers[labels[b]] = (_on_site(body, sites[k], subject.given) for k in (b, a))
            apart[[a, b]] = np.nan
    return subject.changed(markers=markers)


def _misplacement(body: Body, sites: list[str], samples: list[_Sample]) -> Float[np.ndarray, "K 3"]:
    """The median of each marker's residual, in the axes of its offset."""
    residuals = []
    for problem, poses in ((sample.problem, sample.poses) for sample in samples):
        turned = site_motions(problem, poses, np.eye(3))[:, : len(sites)] @ offset_axes(body, sites)
        residuals.append(
            rotate(transpose(turned), problem.take.markers.positions - problem.sites(poses)[:, : len(sites)])
        )
    return np.ma.median(np.ma.masked_invalid(np.concatenate(residuals)), axis=0).filled(0)


def _check(body: Body, subject: Subject, samples: list[_Sample]) -> None:
    """A subject is kept for later takes, so one that explains the data badly must not be."""
    lost = np.concatenate([lost_limbs(sample.problem, sample.frames, sample.poses).any(1) for sample in samples]).mean()
    height, oddness = stature(body, np.array(subject.betas)), np.abs(subject.betas).max()
    if lost > MOST_FRAMES_LOST or oddness > ODDEST_BETA:
        raise FitError(
            f"No adult body explains the data of {subject.name}: the nearest is {height:.2f} m tall, {oddness:.1f} "
            f"standard deviations from the mean, and has a limb far from its data in {lost:.0%} of the frames tried. "
            "Check the labels, any height or weight given, and that the cameras are in the keypoints' order and in "
            "the markers' frame of reference."
        )


def _rounded(subject: Subject) -> Subject:
    """To the digits that its file keeps, so that a saved subject gives the very same fits."""
    markers, keypoints = (
        {name: at.changed(offset_mm=tuple(np.round(at.offset_mm, 1).tolist())) for name, at in group.items()}
        for group in (subject.markers, subject.keypoints)
    )
    betas = tuple(np.round(subject.betas, 3).tolist())
    return subject.changed(betas=betas, markers=markers, keypoints=keypoints)

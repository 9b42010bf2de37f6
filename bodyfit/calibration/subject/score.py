"""One score for a whole explanation of a subject's calibration frames.

It is −2 log of the explanation's probability, up to a constant that all explanations of the same points share. Lower
is better, and a difference of 2 log k means odds of k to 1. As in calibration, the frames together count as
`INDEPENDENT_FRAMES`.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import linear_sum_assignment

from bodyfit.body.landmarks import USUAL_SITES, expected_at
from bodyfit.body.placement import BoundSites, bind_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, LIMB_NAMES, LIMB_OF_JOINT, hinge_flexion, to_local
from bodyfit.body.skinning import Pose
from bodyfit.calibration.priors import CAUCHY_SCALE, STANDOFF_SPREAD, WAND_SPREAD
from bodyfit.calibration.shape_prior import shape_cost
from bodyfit.calibration.subject.explanation import INDEPENDENT_FRAMES, Explanation
from bodyfit.calibration.subject.limb_ends import ANYWHERE, RARITY
from bodyfit.calibration.subject.marker_table import GUESSED_SLIDE_MM
from bodyfit.calibration.subject.sample import pooled
from bodyfit.fitting.runtime import compiled
from bodyfit.fitting.terms.body_prior import LIMIT_STIFFNESS, STRAIGHTEST, BodyPriorTerm
from bodyfit.priors.flow import features, latent

ON_A_WAND = 5.0
LEFT_OUT = 50.0
"""For a point that is no marker. It is what a marker costs that is anywhere, on a wand, and missed by 8 mm."""
WRONG_NAME = 12.0
"""For a marker that is not where its name says."""
LABELLING_MISTAKE = 10.0
EXCHANGED_LABEL = 1.0
"""For each part of the body with exchanged labels, and for each such label."""
MIRRORED = 35.0
"""Markers that fit equally well either way must leave no doubt."""
WALKING_BACKWARDS = 12.0
STRIDE = 1.2
"""Metres. Less travel than this counts in proportion, and a longer step between two frames is a cut."""
SCORED_POSES = 64
RESIDUAL_SCALE = 4.0
POSE_SCALE = 150**0.5
"""Of the Cauchy losses on the data and on the poses, as in the fit."""


class Score(NamedTuple):
    """The parts of an explanation's score."""

    residual: float
    """The data's distances from their sites."""
    sites: float
    """The markers' distances from the landmarks that they are named for or, without names, nearest to."""
    skin: float
    """Their distances from the skin."""
    left_out: float
    """The points that are not explained."""
    labels: float
    """The mistakes that it takes the lab to have made."""
    shape: float
    poses: float
    hinges: float
    """Knees and elbows that bend backwards."""
    travel: float
    """Moving backwards."""

    @property
    def total(self) -> float:
        return sum(self)


class Rival(NamedTuple):
    """A refined explanation, and its score."""

    explanation: Explanation
    score: Score


def score(explanation: Explanation) -> Score:
    """Score an explanation that has been refined."""
    table = explanation.table
    subject = explanation.subject
    samples = explanation.samples
    betas = np.array(subject.betas)
    bound = bind_sites(table.body, betas, list(subject.markers.values()), list(subject.keypoints.values()))
    kept = np.array([label not in table.left_out for label in subject.markers], bool)
    unexplained = ~kept & pooled(samples)[1].seen.any(0)
    frame_count = sum(len(sample.frames) for sample in samples)
    weight = min(frame_count, INDEPENDENT_FRAMES)
    misses = np.concatenate([sample.problem.misses(sample.frames, sample.poses).ravel() for sample in samples])
    world = np.concatenate([sample.poses.world[:, :BODY_JOINT_COUNT] for sample in samples])
    local = to_local(world[np.arange(SCORED_POSES) * frame_count // SCORED_POSES]).astype(np.float32)
    latents = np.asarray(_latents(samples[0].problem.priors.body.flow, features(local[:, 1:])))
    backwards = np.minimum(hinge_flexion(local) - STRAIGHTEST, 0)
    return Score(
        residual=float(weight / frame_count * _cauchy(misses**2, RESIDUAL_SCALE).sum()),
        sites=_site_cost(explanation, bound, kept),
        skin=float(_skin_costs(bound, table.standoff)[kept & (bound.noise == 0)].sum()),
        left_out=float(LEFT_OUT * unexplained.sum()),
        labels=_label_cost(explanation, bound),
        shape=0.0 if subject.scan else shape_cost(table.body, betas),
        poses=float(weight * BodyPriorTerm.weight * _cauchy((latents**2).sum(1), POSE_SCALE).mean()),
        hinges=float(weight * LIMIT_STIFFNESS * (backwards**2).sum(1).mean()),
        travel=float(np.mean([_travel_cost(sample.poses) for sample in samples])),
    )


def _cauchy(squared: np.ndarray, scale: float) -> np.ndarray:
    return scale**2 * np.log1p(squared / scale**2)


def _site_cost(explanation: Explanation, bound: BoundSites, kept: Bool[np.ndarray, " K"]) -> float:
    """A named marker is measured from its own site. The others share out the free landmarks, or else are anywhere."""
    table = explanation.table
    markers = explanation.subject.markers
    located = np.array([label in table.regions for label in markers], bool)
    named = {label: marker for label, marker in markers.items() if label not in table.regions}
    cost = 0.0
    for label, marker in named.items():
        nominal, normal, slide_mm, _ = table.expected[label]
        slide = np.subtract(marker.offset_mm, nominal.offset_mm)
        slide -= marker.wand * (slide @ normal) * normal
        cost += _cauchy(((slide / slide_mm) ** 2).sum(), CAUCHY_SCALE)
    if not (located & kept).any():
        return float(cost)
    free = sorted({*USUAL_SITES, *RARITY} - {marker.site for marker in named.values()})
    placements = [expected_at(table.body, site, table.standoff).placement for site in free]
    landmarks = bind_sites(table.body, bound.betas, placements)
    slides = bound.points[: len(markers)][located & kept, None] - landmarks.points
    outward = np.maximum((slides * landmarks.normals).sum(-1), 0)
    squared = ((slides**2).sum(-1) - outward**2) / (GUESSED_SLIDE_MM / 1000) ** 2 + (outward / WAND_SPREAD) ** 2
    gains = np.minimum(squared + [RARITY.get(site, 0) for site in free] - ANYWHERE, 0)
    return float(cost + ANYWHERE * len(gains) + gains[linear_sum_assignment(gains)].sum())


def _skin_costs(bound: BoundSites, standoff: float) -> Float[np.ndarray, " K"]:
    """Each marker is on the skin, or on a wand if that is likelier."""
    excess = bound.standoffs - standoff
    on_skin = _cauchy((excess / STANDOFF_SPREAD) ** 2, CAUCHY_SCALE)
    return np.where(excess > 0, np.minimum(on_skin, ON_A_WAND + (excess / WAND_SPREAD) ** 2), on_skin)


def _label_cost(explanation: Explanation, bound: BoundSites) -> float:
    table = explanation.table
    order = explanation.samples[0].order
    exchanged = np.flatnonzero(order != np.arange(len(order)))
    parts = {LIMB_NAMES[limb].rpartition("_")[2] for limb in LIMB_OF_JOINT[bound.shows[exchanged].argmax(1)]}
    exchanges = LABELLING_MISTAKE * len(parts) + EXCHANGED_LABEL * len(exchanged)
    return exchanges + WRONG_NAME * len(table.misnamed) + MIRRORED * explanation.is_mirrored


def _travel_cost(poses: Pose) -> float:
    """By the share of the pelvis's path that goes backwards, beyond what goes forwards."""
    steps = np.diff(poses.pelvis, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    forwards = (steps * poses.world[1:, 0, :, 2]).sum(1)
    unbroken = lengths < STRIDE
    return WALKING_BACKWARDS * max(-forwards[unbroken].sum(), 0) / max(lengths[unbroken].sum(), STRIDE)


_latents = compiled(latent, "latents")

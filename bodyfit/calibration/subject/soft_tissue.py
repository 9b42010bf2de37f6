"""How each marker slides over its bone as the neighbouring joints turn.

With G the orientation of the marker's bone and Gₙ a neighbour's, the slide is Σₙ (Gₙ − G R̄ₙ) dₙ, where R̄ₙ is the mean
of Gᵀ Gₙ. It is zero in the subject's usual pose, and linear in the orientations, so it joins the marker's levers
(`body.skinning`) and costs tracking nothing. The vectors d come from a ridge regression of the calibration's misses.
"""

from collections.abc import Sequence

import numpy as np

from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_NAMES, PARENTS
from bodyfit.calibration.subject.explanation import INDEPENDENT_FRAMES
from bodyfit.calibration.subject.sample import Sample, pooled
from bodyfit.capture.subject import SoftTissue
from bodyfit.fitting.terms.markers import NOISE

SLIDE_SPREAD = 0.03
"""Metres a radian: the standard deviation of each d."""
CAUCHY_SCALE = 4 * NOISE
SMALLEST_SLIDE = 0.001
"""Metres, root mean square. A neighbour that explains less is left out."""


def learn_soft_tissue(samples: Sequence[Sample]) -> dict[str, SoftTissue]:
    """By label, for the markers that slide. The samples' poses must have been solved for their subject."""
    poses, markers = pooled(samples)
    problem = samples[0].problem
    fitted = np.concatenate([sample.problem.take.markers.positions for sample in samples])
    sites = np.concatenate([sample.problem.sites(sample.poses)[:, : problem.marker_count] for sample in samples])
    slides = {}
    for column, label in enumerate(markers.labels):
        seen = np.isfinite(fitted[:, column, 0])
        joint = int(problem.bound.shows[column].argmax())
        if seen.sum() < INDEPENDENT_FRAMES or joint >= BODY_JOINT_COUNT or problem.bound.noise[column]:
            continue
        slides[label] = _slide_of(poses.world[seen], joint, (fitted - sites)[seen, column])
    return {label: slide for label, slide in slides.items() if slide}


def _slide_of(world: np.ndarray, joint: int, misses: np.ndarray) -> SoftTissue:
    """One marker's, from the joints' orientations (T, J, 3, 3) and its misses (T, 3) in metres."""
    neighbours = [other for other in range(BODY_JOINT_COUNT) if joint == PARENTS[other] or other == PARENTS[joint]]
    own = world[:, joint, None]
    usual = (own.mT @ world[:, neighbours]).mean(0)
    by_neighbour = world[:, neighbours] - own @ usual
    jacobian = by_neighbour.swapaxes(1, 2).reshape(len(world), 3, -1)
    weights = INDEPENDENT_FRAMES / len(world) / NOISE**2 / (1 + (misses**2).sum(1) / CAUCHY_SCALE**2)
    curvature = np.einsum("t,tia,tib->ab", weights, jacobian, jacobian) + np.eye(jacobian.shape[2]) / SLIDE_SPREAD**2
    vectors = np.linalg.solve(curvature, np.einsum("t,tia,ti->a", weights, jacobian, misses)).reshape(-1, 3, 1)
    kept = ((by_neighbour @ vectors) ** 2).sum((2, 3)).mean(0) > SMALLEST_SLIDE**2
    if not kept.any():
        return {}
    levers = {
        joint: -(usual @ vectors)[kept].sum(0),
        **dict(zip(np.array(neighbours)[kept], vectors[kept], strict=True)),
    }
    return {JOINT_NAMES[bone]: tuple(np.round(1000 * lever[:, 0], 1).tolist()) for bone, lever in levers.items()}

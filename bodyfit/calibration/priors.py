"""What is expected of a subject before any frame is seen: of their shape, and of where markers and keypoints sit.

Each belief is a `Quadratic` in a step of the betas and the offsets, on the scale of the loss: squares of
standard deviations.
"""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from bodyfit.body.anthropometry import mass, mass_gradient, stature, stature_gradient
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.landmarks import Expected
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, offset_axes
from bodyfit.body.sites import named_sites
from bodyfit.calibration.quadratic import Quadratic, least_squares
from bodyfit.capture.subject import SEXES, Placement, Sex, Traits

STANDOFF_SPREAD = 0.003
WAND_SPREAD = 0.05
BAR_SPREAD = 0.006
"""The two markers on a bar across the wrist or the hand reach equally far, to within this."""
FAR_OUT = 3.0
"""Standard deviations beyond which a marker is let go: it was stuck on somewhere else, or over clothes."""
SHAPE_SPREAD = 0.75
"""Under one, or the finer shape components would spend themselves on the errors of skinning, and come out lumpy."""
SEX_NOISE = 8.0
"""Evidence for either sex that real markers give through the model's errors alone."""
MIDDLE_STATURE = 1.705
SEX_EVIDENCE_PER_METRE = 57.0
"""From men of 1.77 m and women of 1.64 m, both give or take 0.07 m."""
HEIGHT_SPREAD = 0.003
WEIGHT_SPREAD = 0.5
USUAL_BMI = 23.0
BMI_SPREAD = 8.0
UNSEEN_BMI_SPREAD = 1.2


def shape_prior(
    body: Body, betas: Float[np.ndarray, " B"], sex: Sex, size: int, spread: float = SHAPE_SPREAD
) -> Quadratic:
    mode = SEXES.index(sex)
    count = len(betas)
    factor = np.linalg.cholesky(body.sex_covariances[mode, :count, :count].astype(float))
    whitening = np.linalg.inv(factor) / spread
    belief = least_squares(whitening, whitening @ (betas - body.sex_means[mode, :count]), size)
    return belief._replace(value=belief.value + 2 * np.log(factor.diagonal()).sum())


def adult_prior(betas: Float[np.ndarray, " B"], size: int, spread: float = 1.0) -> Quadratic:
    """Of either sex."""
    return least_squares(np.eye(len(betas)) / spread, betas / spread, size)


def likelier_sex(body: Body, betas: Float[np.ndarray, " B"], others: Quadratic) -> Sex:
    """By the body's build where that is clear, and otherwise by its stature."""
    female, male = (others.plus(shape_prior(body, betas, sex, len(others.gradient), spread=1)) for sex in SEXES)
    by_build = _implausibility(female) - _implausibility(male)
    height = stature(body, betas + (female.best_step() + male.best_step())[: len(betas)] / 2)
    for_male = by_build - np.clip(by_build, -SEX_NOISE, SEX_NOISE) + SEX_EVIDENCE_PER_METRE * (height - MIDDLE_STATURE)
    return "male" if for_male > 0 else "female"


def _implausibility(cost: Quadratic) -> float:
    """Twice the negative log of the evidence, by Laplace's approximation."""
    return cost.value + cost.gradient @ cost.best_step() / 2 + np.linalg.slogdet(cost.curvature)[1]


def measured_prior(
    body: Body, betas: Float[np.ndarray, " B"], traits: Traits, girth_shown: bool, size: int
) -> Quadratic:
    """Joints say nothing of girth, and clusters overstate it. Without a weight, such a body keeps to a usual one."""
    rows = []
    residuals = []
    if traits.height_m is not None:
        rows.append(stature_gradient(body)[: len(betas)] / HEIGHT_SPREAD)
        residuals.append((stature(body, betas) - traits.height_m) / HEIGHT_SPREAD)
    if traits.weight_kg is not None:
        rows.append(mass_gradient(body, betas) / WEIGHT_SPREAD)
        residuals.append((mass(body, betas) - traits.weight_kg) / WEIGHT_SPREAD)
    else:
        height = stature(body, betas)
        spread = height**2 * (BMI_SPREAD if girth_shown else UNSEEN_BMI_SPREAD)
        rows.append(
            (mass_gradient(body, betas) - 2 * USUAL_BMI * height * stature_gradient(body)[: len(betas)]) / spread
        )
        residuals.append((mass(body, betas) - USUAL_BMI * height**2) / spread)
    return least_squares(np.reshape(rows, (-1, len(betas))), np.array(residuals), size)


def slide_prior(
    markers: Mapping[str, Placement],
    expected: Mapping[str, Expected],
    keypoints: Mapping[str, Placement],
    beta_count: int,
) -> Quadratic:
    """Markers and keypoints stay near their sites. A wand may reach far, but straight out from the skin."""
    blocks = [np.zeros((0, beta_count))]
    residuals = []
    for label, marker in markers.items():
        nominal, normal, slide_mm, _ = expected[label]
        outward = np.outer(normal, normal)
        whitening = np.diag(1000 / np.array(slide_mm))
        if marker.wand:
            whitening = whitening @ (np.eye(3) - outward) + outward / WAND_SPREAD
        residual = whitening @ np.subtract(marker.offset_mm, nominal.offset_mm) / 1000
        trust = (1 + residual @ residual / FAR_OUT**2) ** -0.5
        blocks.append(trust * whitening)
        residuals.append(trust * residual)
    for name, keypoint in keypoints.items():
        blocks.append(1000 * np.eye(3) / KEYPOINT_SITES[name].spread_mm)
        residuals.append(blocks[-1] @ keypoint.offset_mm / 1000)
    jacobian = block_diag(*blocks)
    return least_squares(jacobian, np.concatenate(residuals), jacobian.shape[1])


def standoff_jacobian(body: Body, markers: Mapping[str, Placement], bound: BoundSites) -> Float[np.ndarray, "K U"]:
    sites = [marker.site for marker in markers.values()]
    directions = body.shape_directions[: len(bound.betas)]
    apart = named_sites(body, sites).blend(directions) - bound.skin.blend(directions)
    by_offset = block_diag(np.zeros((0, 0)), *(bound.normals[:, None] @ offset_axes(body, sites)))
    unmoved = np.zeros((len(sites), 3 * (len(bound.points) - len(sites))))
    return np.hstack([(apart * bound.normals).sum(-1).T, by_offset, unmoved])


def standoff_prior(
    body: Body, markers: Mapping[str, Placement], expected: Mapping[str, Expected], bound: BoundSites, standoff: float
) -> Quadratic:
    """A marker's centre is a known distance from the skin. A wand's is at least that."""
    excess = (bound.standoffs - standoff) / STANDOFF_SPREAD
    free = np.array([marker.wand for marker in markers.values()], bool)
    # A point of unknown name may be a virtual one, which must not shrink the body to get out of it.
    named = np.array([marker.by != "motion" for marker in markers.values()], bool)
    yielding = 1 / np.sqrt(1 + (excess / FAR_OUT) ** 2)
    trust = np.where(excess < 0, np.where(named, 1, yielding), ~free * yielding)
    jacobian = standoff_jacobian(body, markers, bound)
    rows_by_label = zip(markers.items(), np.eye(len(markers)), strict=True)
    row_of = {at.site: row for (label, at), row in rows_by_label if expected[label].at_site}
    bars = [
        (row - row_of[other]) * STANDOFF_SPREAD / BAR_SPREAD
        for site, row in row_of.items()
        if "radial" in site and (other := site.replace("radial", "ulnar")) in row_of
    ]
    rows = np.vstack([np.diag(trust), *bars])
    return least_squares(rows @ jacobian / STANDOFF_SPREAD, rows @ excess, jacobian.shape[1])

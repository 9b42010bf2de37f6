"""Priors on a subject: on their shape, and on where their markers and keypoints sit.

Each prior is a `Quadratic` in a step of the unknowns, which are the B betas and then three offsets, in metres, for each
marker and keypoint. Its value is a sum of squared standard deviations, as the data's loss is. `size` is the number of
unknowns.
"""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from bodyfit.body.anthropometry import mass, mass_gradient, stature, stature_gradient
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.landmarks import ExpectedPlacement
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, offset_axes
from bodyfit.body.sites import named_sites
from bodyfit.calibration.quadratic import Quadratic, least_squares
from bodyfit.capture.subject import SEXES, Placement, Sex, Traits

STANDOFF_SPREAD = 0.003
"""Metres: the standard deviation of a marker's distance from the skin."""
WAND_SPREAD = 0.05
"""Metres: the standard deviation of a wand's length."""
BAR_SPREAD = 0.006
"""Metres. The two markers on a bar across the wrist or the hand reach equally far, to within this."""
CAUCHY_SCALE = 3.0
"""Standard deviations beyond which a marker's prior fades: it was stuck on somewhere else, or over clothes."""
SHAPE_SPREAD = 0.75
"""Under one, or the finer shape components would spend themselves on the errors of skinning, and come out lumpy."""
SEX_NOISE = 8.0
"""Twice the log odds for either sex that real markers give through the model's errors alone."""
MIDDLE_STATURE = 1.705
SEX_ODDS_PER_METRE = 57.0
"""Twice the log odds of male, a metre above `MIDDLE_STATURE`: men are 1.77 ± 0.07 m, women 1.64 ± 0.07 m."""
HEIGHT_SPREAD = 0.003
WEIGHT_SPREAD = 0.5
"""The standard deviations of a stated height, in metres, and of a stated weight, in kilograms."""
USUAL_BMI = 23.0
BMI_SPREAD = 8.0
UNSEEN_BMI_SPREAD = 1.2
"""The standard deviations of the body mass index, in kg/m², where the data show girth and where they don't."""


def shape_prior(
    body: Body, betas: Float[np.ndarray, " B"], sex: Sex, size: int, spread: float = SHAPE_SPREAD
) -> Quadratic:
    """The Gaussian of one sex's shapes: (β − μ)ᵀ Σ⁻¹ (β − μ) / spread² + log det Σ.

    The constant log det Σ makes the costs of the two sexes comparable.

    Args:
        body: Holds each sex's mean μ and covariance Σ.
        betas: The current shape β.
        sex: Whose Gaussian to use.
        size: The number of unknowns.
        spread: Scales the standard deviations.
    """
    mode = SEXES.index(sex)
    count = len(betas)
    factor = np.linalg.cholesky(body.sex_covariances[mode, :count, :count].astype(float))
    whitening = np.linalg.inv(factor) / spread
    prior = least_squares(whitening, whitening @ (betas - body.sex_means[mode, :count]), size)
    return prior._replace(value=prior.value + 2 * np.log(factor.diagonal()).sum())


def adult_prior(betas: Float[np.ndarray, " B"], size: int, spread: float = 1.0) -> Quadratic:
    """The Gaussian of all adults' shapes, of either sex: ‖β‖² / spread², in `size` unknowns."""
    return least_squares(np.eye(len(betas)) / spread, betas / spread, size)


def likelier_sex(body: Body, betas: Float[np.ndarray, " B"], others: Quadratic) -> Sex:
    """The sex whose shape prior suits the data better: by build where that is clear, and otherwise by stature.

    Args:
        body: Holds each sex's shape prior.
        betas: The current shape.
        others: The sum of the data's cost and of every prior but that on shape.
    """
    size = len(others.gradient)
    female = others.plus(shape_prior(body, betas, "female", size, spread=1))
    male = others.plus(shape_prior(body, betas, "male", size, spread=1))
    by_build = _marginal_cost(female) - _marginal_cost(male)
    beyond_noise = by_build - np.clip(by_build, -SEX_NOISE, SEX_NOISE)
    height = stature(body, betas + (female.best_step() + male.best_step())[: len(betas)] / 2)
    odds_of_male = beyond_noise + SEX_ODDS_PER_METRE * (height - MIDDLE_STATURE)
    return "male" if odds_of_male > 0 else "female"


def _marginal_cost(cost: Quadratic) -> float:
    """−2 log of the marginal likelihood by Laplace's approximation: the least cost, plus log det curvature."""
    return cost.value + cost.gradient @ cost.best_step() / 2 + np.linalg.slogdet(cost.curvature)[1]


def measured_prior(
    body: Body, betas: Float[np.ndarray, " B"], traits: Traits, girth_shown: bool, size: int
) -> Quadratic:
    """Holds stature and mass to the stated height and weight, or without a weight to a usual body mass index.

    Args:
        body: The body model.
        betas: The current shape.
        traits: The stated height and weight, each optional.
        girth_shown: Whether the data measure the trunk's girth. Joints say nothing of it and marker clusters overstate
            it, so with only those the index is held tightly.
        size: The number of unknowns.
    """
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
        usual_mass_gradient = 2 * USUAL_BMI * height * stature_gradient(body)[: len(betas)]
        rows.append((mass_gradient(body, betas) - usual_mass_gradient) / spread)
        residuals.append((mass(body, betas) - USUAL_BMI * height**2) / spread)
    return least_squares(np.reshape(rows, (-1, len(betas))), np.array(residuals), size)


def slide_prior(
    markers: Mapping[str, Placement],
    expected: Mapping[str, ExpectedPlacement],
    keypoints: Mapping[str, Placement],
    beta_count: int,
) -> Quadratic:
    """Holds each offset near its expected value: under a Cauchy loss for markers, and a Gaussian for keypoints.

    A wand may reach far, but only along the skin's normal.

    Args:
        markers: The current placements, by label.
        expected: By label, the expected placement, the skin's normal there, and the standard deviations in mm.
        keypoints: The current placements, by name. Their expected offset is zero.
        beta_count: The number of unknowns that come before the offsets.
    """
    blocks = [np.zeros((0, beta_count))]
    residuals = []
    for label, marker in markers.items():
        nominal, normal, slide_mm, _ = expected[label]
        outward = np.outer(normal, normal)
        whitening = np.diag(1000 / np.array(slide_mm))
        if marker.wand:
            whitening = whitening @ (np.eye(3) - outward) + outward / WAND_SPREAD
        residual = whitening @ np.subtract(marker.offset_mm, nominal.offset_mm) / 1000
        weight = 1 if marker.noise_mm else (1 + residual @ residual / CAUCHY_SCALE**2) ** -0.5
        blocks.append(weight * whitening)
        residuals.append(weight * residual)
    for name, keypoint in keypoints.items():
        blocks.append(1000 * np.eye(3) / KEYPOINT_SITES[name].spread_mm)
        residuals.append(blocks[-1] @ keypoint.offset_mm / 1000)
    jacobian = block_diag(*blocks)
    return least_squares(jacobian, np.concatenate(residuals), jacobian.shape[1])


def standoff_jacobian(body: Body, markers: Mapping[str, Placement], bound: BoundSites) -> Float[np.ndarray, "K U"]:
    """The derivative of each marker's distance from the skin, in metres, with respect to the unknowns."""
    sites = [marker.site for marker in markers.values()]
    directions = body.shape_directions[: len(bound.betas)]
    site_less_skin = named_sites(body, sites).blend(directions) - bound.skin.blend(directions)
    by_offset = block_diag(np.zeros((0, 0)), *(bound.normals[:, None] @ offset_axes(body, sites)))
    by_keypoints = np.zeros((len(sites), 3 * (len(bound.points) - len(sites))))
    return np.hstack([(site_less_skin * bound.normals).sum(-1).T, by_offset, by_keypoints])


def standoff_prior(
    body: Body,
    markers: Mapping[str, Placement],
    expected: Mapping[str, ExpectedPlacement],
    bound: BoundSites,
    standoff: float,
) -> Quadratic:
    """Holds each marker's centre at a known distance from the skin, and a wand's at that distance or more.

    A marker that is too far out is under a Cauchy loss. The radial and ulnar markers of a wrist are held equally far
    out.

    Args:
        body: The body model.
        markers: The current placements, by label.
        expected: By label, where each marker is expected.
        bound: The markers and then the keypoints, bound to the current shape.
        standoff: Metres from the skin to a marker's centre.
    """
    excess = (bound.standoffs - standoff) / STANDOFF_SPREAD
    is_wand = np.array([marker.wand for marker in markers.values()], bool)
    is_named = np.array([marker.by != "motion" for marker in markers.values()], bool)
    cauchy_weights = 1 / np.sqrt(1 + (excess / CAUCHY_SCALE) ** 2)
    # A point of unknown name may be a virtual one, which must not shrink the body to get out of it.
    if_inside = np.where(is_named, 1, cauchy_weights)
    if_outside = np.where(is_wand, 0, cauchy_weights)
    rows = [np.diag(np.where(excess < 0, if_inside, if_outside) * (bound.noise == 0))]

    labelled_rows = zip(markers, np.eye(len(markers)), strict=True)
    row_of_site = {markers[label].site: row for label, row in labelled_rows if expected[label].at_site}
    for site, row in row_of_site.items():
        partner = site.replace("radial", "ulnar")
        if partner != site and partner in row_of_site:
            rows.append((row - row_of_site[partner]) * STANDOFF_SPREAD / BAR_SPREAD)
    weighting = np.vstack(rows)
    jacobian = standoff_jacobian(body, markers, bound)
    return least_squares(weighting @ jacobian / STANDOFF_SPREAD, weighting @ excess, jacobian.shape[1])

"""The prior on a subject's betas: one Gaussian, whose mean and covariance follow the shape's own stature and mass.

It says nothing of stature and mass themselves, which `size_prior` holds. Age and sex are directions in it, each as wide
as it is uncertain among people of that stature. So the prior changes smoothly from a child to an adult of either sex.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

from bodyfit.body.anthropometry import mass, mass_gradient, stature, stature_gradient
from bodyfit.body.model import Body
from bodyfit.body.population import (
    LOPSIDED_BONES,
    SEX,
    SEX_BY_WIDTH,
    STATURE,
    USUAL_STATURE,
    WIDTH,
    YOUTH,
    population,
    trait_values,
)
from bodyfit.calibration.quadratic import Quadratic, least_squares
from bodyfit.capture.subject import Sex, Traits

SHAPE_SPREAD = 0.65
"""Under one, or the finer shape components would spend themselves on the errors of skinning, and come out lumpy."""
KNOWN_SEX_SPREAD = 0.1
FREE_STATURE = 1.0
FREE_WIDTH = 10.0
"""Standard deviations so wide that they leave these two traits free."""
HEIGHT_SPREAD = 0.003
WEIGHT_SPREAD = 0.5
"""The standard deviations of a stated height, in metres, and of a stated weight, in kilograms."""
STATURE_SPREAD = 0.2
"""Metres, among people of all ages."""
UNSEEN_BMI_SPREAD = 0.05
"""Of the logarithm of the body mass index, where the data don't show girth."""
STATURES = (0.95, 2.35)
BODY_MASS_INDICES = (9, 75)
"""Nobody who is fitted lies outside these."""
LARGEST_DEVIATION = 6.0
USUAL_LOPSIDEDNESS = 1.0
"""Standard deviations up to which the difference between two twin bones is Gaussian."""


class ShapeDistribution(NamedTuple):
    """Of the betas of people with one stature and mass."""

    mean: Float[np.ndarray, " B"]
    covariance: Float[np.ndarray, "B B"]
    own_covariance: Float[np.ndarray, "B B"]
    """The part of it that the traits leave."""
    sex: float
    """The expected value of that trait, from −1 for a woman to 1 for a man."""
    with_sex: Float[np.ndarray, " B"]
    """Its covariance with the betas."""


def shape_distribution(
    body: Body, betas: Float[np.ndarray, " B"], sex: Sex | None = None, spread: float = 1.0
) -> ShapeDistribution:
    """The shapes of people with this shape's stature and mass. For a user's own model it is the standard normal.

    Args:
        body: The body model.
        betas: The current shape. It may have fewer betas than the model.
        sex: If it is known.
        spread: Scales the standard deviations of what the traits leave.
    """
    count = len(betas)
    if body.source:
        own_covariance = spread**2 * np.eye(count)
        return ShapeDistribution(np.zeros(count), own_covariance, own_covariance, 0.0, np.zeros(count))
    people = population()
    by_trait = people.by_trait[:, :count]
    height = float(np.clip(stature(body, betas), *STATURES))
    weight = max(mass(body, betas), BODY_MASS_INDICES[0] * height**2)
    peers = people.peers(height)
    taller = people.peers(height + 0.01)
    if sex:
        sign = 1 if sex == "male" else -1
        peers = peers._replace(sex=sign * (1 - peers.youth), sex_spread=KNOWN_SEX_SPREAD)
        taller = taller._replace(sex=sign * (1 - taller.youth))
    traits = trait_values(height, weight, peers.youth, peers.sex)
    by_sex = by_trait[SEX] + traits[WIDTH] * by_trait[SEX_BY_WIDTH]
    by_width = by_trait[WIDTH] + peers.sex * by_trait[SEX_BY_WIDTH]
    by_stature = (
        by_trait[STATURE] + ((taller.youth - peers.youth) * by_trait[YOUTH] + (taller.sex - peers.sex) * by_sex) / 0.01
    )
    directions = np.array(
        [
            FREE_STATURE * by_stature,
            FREE_WIDTH * by_width,
            peers.youth_spread * by_trait[YOUTH],
            peers.sex_spread * by_sex,
        ]
    )
    own_covariance = (spread * height / USUAL_STATURE) ** 2 * people.covariance[:count, :count]
    # Few people have one bone much shorter than its twin, but some have: a heavy tail, by reweighting.
    bones = np.arange(count)[LOPSIDED_BONES]
    own_covariance[bones, bones] += np.maximum(betas[bones] ** 2 - USUAL_LOPSIDEDNESS**2, 0)
    covariance = own_covariance + directions.T @ directions
    return ShapeDistribution(traits @ by_trait, covariance, own_covariance, peers.sex, peers.sex_spread**2 * by_sex)


def shape_prior(
    body: Body, betas: Float[np.ndarray, " B"], sex: Sex | None, size: int, spread: float = SHAPE_SPREAD
) -> Quadratic:
    """The cost (β − μ)ᵀ Σ⁻¹ (β − μ) of the `shape_distribution`, in `size` unknowns."""
    mean, covariance, *_ = shape_distribution(body, betas, sex, spread)
    whitening = solve_triangular(np.linalg.cholesky(covariance), np.eye(len(betas)), lower=True)
    return least_squares(whitening, whitening @ (betas - mean), size)


def shape_cost(body: Body, betas: Float[np.ndarray, " B"]) -> float:
    """The sum of a shape's squared standard deviations: in its proportions, its stature and its body mass index."""
    size = len(betas)
    cost = shape_prior(body, betas, None, size, spread=1).plus(size_prior(body, betas, Traits(), True, size))
    return cost.value + (0 if body.source else 2 * float(np.log1p(betas[LOPSIDED_BONES] ** 2).sum()))


def likelier_sex(body: Body, betas: Float[np.ndarray, " B"]) -> Sex:
    """The sex that this shape is nearer to. It is a label, and has no effect on the shape."""
    if body.source:
        return "male" if population().peers(stature(body, betas)).sex > 0 else "female"
    mean, covariance, _, sex, with_sex = shape_distribution(body, betas, spread=SHAPE_SPREAD)
    return "male" if sex + with_sex @ np.linalg.solve(covariance, betas - mean) > 0 else "female"


def usual_shape(body: Body, betas: Float[np.ndarray, " B"]) -> Float[np.ndarray, " B"]:
    """The likeliest shape with the same stature."""
    size = len(betas)
    traits = Traits.model_construct(height_m=stature(body, betas))
    return betas + shape_prior(body, betas, None, size).plus(size_prior(body, betas, traits, False, size)).best_step()


def largest_deviation(body: Body, betas: Float[np.ndarray, " B"]) -> float:
    """Of any beta from what the shape's stature, mass, age and sex explain, in standard deviations."""
    mean, covariance, own_covariance, _, _ = shape_distribution(body, betas)
    unexplained = own_covariance @ np.linalg.solve(covariance, betas - mean)
    return float(np.abs(unexplained / np.sqrt(own_covariance.diagonal())).max())


def is_human(body: Body, betas: Float[np.ndarray, " B"]) -> bool:
    """Whether anyone has this stature, this body mass index and these proportions."""
    height = stature(body, betas)
    return bool(
        STATURES[0] < height < STATURES[1]
        and BODY_MASS_INDICES[0] < mass(body, betas) / height**2 < BODY_MASS_INDICES[1]
        and largest_deviation(body, betas) < LARGEST_DEVIATION
    )


def size_prior(body: Body, betas: Float[np.ndarray, " B"], traits: Traits, girth_shown: bool, size: int) -> Quadratic:
    """Holds stature and mass to the stated height and weight, or else to those of people in general.

    Args:
        body: The body model.
        betas: The current shape.
        traits: The stated height and weight, each optional.
        girth_shown: Whether the data measure the trunk's girth. Joints say nothing of it and marker clusters overstate
            it, so with only those the body mass index is held tightly.
        size: The number of unknowns.
    """
    height = stature(body, betas)
    weight = mass(body, betas)
    by_height = stature_gradient(body)[: len(betas)]
    by_weight = mass_gradient(body, betas)
    height_spread = HEIGHT_SPREAD if traits.height_m else STATURE_SPREAD
    rows = [by_height / height_spread]
    residuals = [(height - (traits.height_m or USUAL_STATURE)) / height_spread]
    if traits.weight_kg:
        rows.append(by_weight / WEIGHT_SPREAD)
        residuals.append((weight - traits.weight_kg) / WEIGHT_SPREAD)
    else:
        peers = population().peers(height)
        spread = peers.log_bmi_spread if girth_shown else UNSEEN_BMI_SPREAD
        weight = max(weight, 1.0)
        rows.append((by_weight / weight - 2 * by_height / height) / spread)
        residuals.append((np.log(weight / height**2) - peers.log_bmi) / spread)
    return least_squares(np.array(rows), np.array(residuals), size)


def standard_prior(betas: Float[np.ndarray, " B"], size: int, spread: float = 1.0) -> Quadratic:
    """‖β‖² / spread², in `size` unknowns. It steadies a rough fit of any model."""
    return least_squares(np.eye(len(betas)) / spread, betas / spread, size)

"""Rebuild body_shapes.npz, which makes the body `anny3` of `anny2`, and population.npz, the prior on its betas.

    python tools/build_population.py DATA/truth/anthropometry

1. Anny is sampled at the ages and statures of people in NHANES, and their shapes are regressed on their traits.
2. Directions are added for what `anny2`'s can't reach of those shapes, and for `shape_modes`.
3. The mean and the covariance are corrected, so that the model's measurements are spread as ANSUR II's are.

Stored fits name `anny3` by the hash of body_shapes.npz. population.npz is no part of that hash.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag
from shape_modes import centre_modes, flesh_modes, lopsided_modes
from surveys import People, Tape, read_ansur, read_nhanes

from bodyfit.body.anthropometry import DENSITY
from bodyfit.body.model import ASSETS, SHAPE_QUANTUM, Body, first_body, second_body
from bodyfit.body.population import USUAL_STATURE, YOUTH, Peers, Population, trait_values
from bodyfit.body.skeleton import JOINT, JOINT_COUNT
from bodyfit.capture.subject import SEXES

SAMPLE_COUNT = 1600
AGES = (4, 45)
OLDEST_PEER = 30
"""Years: of the shapes sampled, and of those who give the usual build. Those who come to a lab are mostly young."""
SKIN_DIRECTIONS = 21
TRAIT_RANGES = np.array([1, 0.5, 3, 1, 1, 3])
"""How far each of the `trait_values` may go. By these, the new directions serve the traits first."""
STATURES = np.linspace(1.05, 1.9, 18)
BANDWIDTH = 0.05
"""Metres: the statures for which `Peers` are tabled, and the width of the kernel that gathers them."""
TAPE_ERROR = 0.003
"""Metres by which a measurement of the model may differ from the survey's of the same person."""
LEAST_SPREAD = 0.15
"""Of any beta. It keeps the covariance invertible."""


def youth(people: People) -> Float[np.ndarray, " N"]:
    return np.clip((17 - people.years) / 8, 0, 1)


def sex(people: People) -> Float[np.ndarray, " N"]:
    return np.where(people.is_male, 1, -1) * (1 - youth(people))


def traits_of(people: People) -> Float[np.ndarray, "N 6"]:
    return trait_values(people.stature, people.mass, youth(people), sex(people))


def peers_at(people: People, stature: float) -> Peers:
    """The body mass index has a long upper tail, so its usual value is its mode."""
    weights = np.exp(-(((people.stature - stature) / BANDWIDTH) ** 2) / 2)

    def moments(values: np.ndarray) -> tuple[float, float]:
        mean = np.average(values, weights=weights)
        return mean, np.average((values - mean) ** 2, weights=weights) ** 0.5

    log_bmi = np.log(people.mass / people.stature**2)
    spread = moments(log_bmi)[1]
    grid = np.linspace(2.5, 3.6, 441)
    density = np.exp(-(((grid[:, None] - log_bmi) / (spread / 2)) ** 2) / 2) @ weights
    return Peers(grid[density.argmax()], spread, *moments(youth(people)), *moments(sex(people)))


def sample_anny(nhanes: People) -> tuple[People, Float[np.ndarray, "N P 3"]]:
    """Some of the survey's people, women first, and a random shape of each one's sex, age and stature."""
    from anny_source import AnnySource

    source = AnnySource()
    rng = np.random.default_rng(0)
    people = nhanes.at(rng.choice(len(nhanes.years), SAMPLE_COUNT, replace=False))
    people = people.at(np.argsort(people.is_male, kind="stable"))
    groups = {name: people.at(people.is_male == (name == "male")) for name in SEXES}
    shapes = [source.people(name, group.years, group.stature, rng) for name, group in groups.items()]
    return people, np.concatenate(shapes)


def with_our_joints(shapes: Float[np.ndarray, "N P 3"], statures: Float[np.ndarray, " N"]) -> np.ndarray:
    """With `anny2`'s joint centres, and with the spine's at fixed shares of the trunk's length.

    Anny puts a woman's spine3 5 cm from a man's, which nothing in the skin or its motion bears out.
    """
    template = second_body().template
    shapes = shapes + np.float32(statures / USUAL_STATURE)[:, None, None] * (template - first_body().template)
    neck = JOINT["neck"] - JOINT_COUNT
    lengths = shapes[:, neck, 1] / template[neck, 1]
    leans = shapes[:, neck] - lengths[:, None] * template[neck]
    for joint in (JOINT[f"spine{number}"] - JOINT_COUNT for number in (1, 2, 3)):
        shapes[:, joint] = lengths[:, None] * template[joint] + leans * template[joint, 1] / template[neck, 1]
    return shapes


def masses(shapes: Float[np.ndarray, "N P 3"], faces: np.ndarray) -> Float[np.ndarray, " N"]:
    return np.array([DENSITY * (a * np.cross(b, c)).sum() / 6 for a, b, c in (shape[faces.T] for shape in shapes)])


class Projection:
    """Least squares onto some shape directions, in which each vertex counts mostly by its area."""

    def __init__(self, body: Body, directions: Float[np.ndarray, "B P 3"]) -> None:
        a, b, c = body.template[body.faces.T]
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3)
        area = np.bincount(body.faces.ravel(), areas, len(body.template))
        self.importance = np.sqrt(area + 0.3 * area.mean()).astype(np.float32)
        self.importance[-JOINT_COUNT:] = 3 * self.importance.max()
        self.directions = directions

    def weighted(self, fields: Float[np.ndarray, "N P 3"]) -> Float[np.ndarray, "N 3P"]:
        return (fields * self.importance[:, None]).reshape(len(fields), -1)

    def betas(self, fields: Float[np.ndarray, "N P 3"]) -> Float[np.ndarray, "N B"]:
        basis = self.weighted(self.directions).astype(float)
        return np.linalg.solve(basis @ basis.T, np.float32(basis) @ self.weighted(fields).T).T

    def principal_remainders(self, fields: Float[np.ndarray, "N P 3"], count: int) -> Float[np.ndarray, "count P 3"]:
        """The principal components of what the directions leave of independent fields, each of one deviation."""
        remainders = fields - np.tensordot(np.float32(self.betas(fields)), self.directions, 1)
        weighted = self.weighted(remainders)
        mixtures = np.linalg.eigh((weighted @ weighted.T).astype(float))[1][:, ::-1][:, :count]
        return np.tensordot(np.float32(mixtures.T), remainders, 1)


def corrected_by_ansur(
    body: Body, folder: Path, by_trait: Float[np.ndarray, "6 B"], covariance: Float[np.ndarray, "B B"]
) -> tuple[Float[np.ndarray, "6 B"], Float[np.ndarray, "B B"]]:
    """Give the measurements the survey's mean and covariance, and keep the shape's distribution given them.

    With M the measurements' Jacobian, the gain is K = Σ Mᵀ (M Σ Mᵀ + R)⁻¹. If the soldiers differ from the mean shapes
    of their traits by a bias b with a covariance C about it, the mean moves by K b, and Σ becomes Σ − K M Σ + K C Kᵀ.
    """
    tape = Tape(body)
    soldiers, measured = read_ansur(folder, list(tape.measurements))
    traits = traits_of(soldiers)
    is_exact = np.array([measurement.is_exact for measurement in tape.measurements.values()])
    jacobian = (tape(by_trait[0] + 0.01 * np.eye(len(covariance))) - tape(by_trait[:1])).T / 0.01
    innovation = jacobian @ covariance @ jacobian.T + TAPE_ERROR**2 * np.eye(len(jacobian))
    gain = np.linalg.solve(innovation, jacobian @ covariance).T
    misses = measured - tape(traits @ by_trait)
    misses -= ~is_exact * misses.mean(0)
    of_adults = np.arange(len(by_trait)) != YOUTH
    bias = np.zeros((len(by_trait), len(jacobian)))
    bias[of_adults] = np.linalg.lstsq(traits[:, of_adults], misses)[0]
    left = np.cov((misses - traits @ bias).T)
    # The survey has no children, so a child of six gets a slim adult's correction, to scale.
    bias[YOUTH] = (1.17 / 1.7 * trait_values(1.7, 60, 0, 0) - trait_values(1.17, 22, 0, 0)) @ bias
    return by_trait + bias @ gain.T, covariance - gain @ jacobian @ covariance + gain @ left @ gain.T


def build(folder: Path, nhanes: People, people: People, shapes: np.ndarray) -> tuple[np.ndarray, Population]:
    """The new shape directions, in steps of `SHAPE_QUANTUM`, and the prior over all the betas."""
    base = second_body()
    shapes = with_our_joints(shapes, people.stature)
    traits = traits_of(people._replace(mass=masses(shapes, base.faces)))
    by_trait = np.tensordot(np.float32(np.linalg.pinv(traits)), shapes - base.template, 1)
    scales = np.float32(USUAL_STATURE / people.stature / len(shapes) ** 0.5)[:, None, None]
    departures = scales * (shapes - base.template - np.tensordot(np.float32(traits), by_trait, 1))
    departures = np.concatenate([departures, np.float32(flesh_modes(base))])

    skeletal = np.concatenate([centre_modes(base), lopsided_modes(base)], dtype=np.float32)
    without_skin = Projection(base, np.concatenate([base.shape_directions, skeletal]))
    fields = np.concatenate([np.float32(TRAIT_RANGES)[:, None, None] * by_trait, departures])
    skin = without_skin.principal_remainders(fields, SKIN_DIRECTIONS)
    steps = np.round(np.concatenate([skin, skeletal]) / SHAPE_QUANTUM).astype(np.int16)
    directions = np.concatenate([base.shape_directions, steps * np.float32(SHAPE_QUANTUM)])

    projection = Projection(base, directions)
    spread = projection.betas(departures)
    body = replace(base, shape_directions=directions)
    mean, covariance = corrected_by_ansur(body, folder, projection.betas(by_trait), spread.T @ spread)
    covariance += block_diag(LEAST_SPREAD**2 * np.eye(len(directions) - len(skeletal)), np.eye(len(skeletal)))
    peers = nhanes.at(nhanes.years <= OLDEST_PEER)
    return steps, Population(mean, covariance, STATURES, np.array([peers_at(peers, metres) for metres in STATURES]))


def young_people(folder: Path) -> People:
    nhanes = read_nhanes(folder)
    return nhanes.at((nhanes.years >= AGES[0]) & (nhanes.years <= AGES[1]))


def save(steps: np.ndarray, population: Population) -> None:
    np.savez_compressed(ASSETS / "body_shapes.npz", shape_directions=steps)
    np.savez_compressed(ASSETS / "population.npz", **population._asdict())


if __name__ == "__main__":
    surveys = Path(sys.argv[1])
    young = young_people(surveys)
    save(*build(surveys, young, *sample_anny(young)))

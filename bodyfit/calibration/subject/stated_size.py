"""Whether the data bear out a stated height or weight, or a scan's stature.

The calibration's last quadratic is minimised again without what was stated, so no pose is solved again.
"""

from typing import NamedTuple

import numpy as np

from bodyfit.body.anthropometry import mass, mass_gradient, stature, stature_gradient
from bodyfit.calibration.subject.explanation import Explanation, step_between, take_step

STATURE_ERROR = 0.036
MASS_ERROR = 0.12
"""The standard deviations of the calibrated stature, in metres, and mass, as a share, over people of known size."""
MOST_STEPS = 8
SETTLED = 0.15
"""Steps end when stature and mass change by less than this share of those errors."""


class Contradiction(NamedTuple):
    """What was stated of a subject, against what their data say."""

    deviations: float
    """How far apart they are, in standard deviations."""
    sentence: str


def contradictions(explanation: Explanation) -> list[Contradiction]:
    """One for the stature if a height or a scan was given, and one for the mass if a weight was, however small."""
    table = explanation.table
    body = table.body
    stated = explanation.subject
    data_cost = explanation.data_cost
    if data_cost is None or not (stated.given.height_m or stated.given.weight_kg or stated.scan):
        return []
    # A body that was held too small has taken markers on the skin for wands.
    markers = {
        label: marker.changed(wand=table.expected[label].placement.wand) for label, marker in stated.markers.items()
    }
    free = stated.changed(given=stated.given.changed(height_m=None, weight_kg=None), scan=None, markers=markers)
    betas = np.array(stated.betas)
    count = len(betas)
    gradients = np.stack([stature_gradient(body)[:count], mass_gradient(body, betas)])
    errors = np.array([STATURE_ERROR, MASS_ERROR * mass(body, betas)])
    for _ in range(MOST_STEPS):
        moved, cost = take_step(table, free, data_cost, girth_shown=True)
        step = step_between(free, moved)
        data_cost = data_cost.after(step)
        free = moved
        if (np.abs(gradients @ step[:count]) < SETTLED * errors).all():
            break
    covariance = 2 * np.linalg.inv(cost.curvature)[:count, :count]
    height_spread, mass_spread = np.sqrt(errors**2 + (gradients @ covariance @ gradients.T).diagonal())
    height = stature(body, np.array(free.betas))
    weight = mass(body, np.array(free.betas))

    found = []
    stated_height = stature(body, betas) if stated.scan else stated.given.height_m
    if stated_height:
        source = "the scan" if stated.scan else "the height given"
        sentence = (
            f"The data say that {stated.name} is {height:.2f} m tall, but {source} is {stated_height:.2f} m. "
            "Check the height or the scan, and the unit of the data."
        )
        found.append(Contradiction(abs(height - stated_height) / height_spread, sentence))
    if stated.given.weight_kg and not stated.scan:
        sentence = (
            f"The data say that {stated.name} weighs {weight:.0f} kg, but the weight given is "
            f"{stated.given.weight_kg:.0f} kg. Check the weight, and that it is in kilograms."
        )
        found.append(Contradiction(abs(weight - stated.given.weight_kg) / mass_spread, sentence))
    return found

"""Rods, such as a club: points that keep their distances while they swing, over a length that no bone has."""

from itertools import compress

import numpy as np

from bodyfit.calibration.props.bodies import LONGEST_BONE
from bodyfit.calibration.props.rigidity import FEWEST_FRAMES, MOST_FRAMES, Ties, sample_of
from bodyfit.capture.take import Markers
from bodyfit.geometry.arrays import known_median

RIGID = 0.015
"""The share by which a rod's length may change, at the median of the frames in which it has swung."""
LEAST_SWING = 0.3
"""Metres by which the line between two points must leave its usual direction. A body at rest is rigid too."""
ON_A_ROD = 0.04
"""Metres within which a marker keeps its distances from the ends of a rod that it is on, as a wrist does not."""


def labels_on_rods(markers: Markers) -> tuple[str, ...]:
    """The labels that are on rods, if over two are at their ends. A limb that is kept straight may pass for one."""
    tracks = markers.positions[sample_of(markers.positions)]
    ties = Ties.between(tracks, tracks)
    lines = tracks[:, :, None] - tracks[:, None]
    has_swung = np.linalg.norm(lines - known_median(lines, axis=0), axis=-1) > LEAST_SWING
    is_steady = known_median(np.where(has_swung, ties.deviations, np.nan), axis=0) < RIGID * ties.lengths
    are_ends = (is_steady & (ties.lengths > LONGEST_BONE) & (has_swung.sum(0) >= FEWEST_FRAMES)).any(1)
    if are_ends.sum() < 3:
        return ()
    return tuple(compress(markers.labels, are_ends | (ties.slack(MOST_FRAMES)[are_ends].max(0) < ON_A_ROD)))

"""Props, such as a club or a barbell: points that keep their distances over a length that no bone has."""

import numpy as np

from bodyfit.capture.take import Markers

LONGEST_BONE = 0.65
"""Metres between two markers on one bone, wands included."""
RIGID = 0.015
"""The share by which a rod's length may change, at the median of the frames in which it has swung."""
LEAST_SWING = 0.3
"""Metres by which the line between two points must leave its usual direction. A body at rest is rigid too."""
FEWEST_SWUNG_FRAMES = 5


def rigid_props(markers: Markers) -> tuple[str, ...]:
    """The labels at the ends of rigid rods that swing and are longer than any bone, if there are over two."""
    lines = np.ma.masked_invalid(markers.positions[:, :, None] - markers.positions[:, None])
    lengths = np.sqrt((lines**2).sum(-1))
    usual = np.ma.median(lengths, axis=0)
    has_swung = (np.sqrt(((lines - np.ma.median(lines, axis=0)) ** 2).sum(-1)) > LEAST_SWING).filled(False)
    strain = np.ma.median(np.ma.masked_where(~has_swung, np.abs(lengths / usual - 1)), axis=0)
    is_rod = ((strain < RIGID) & (usual > LONGEST_BONE)).filled(False) & (has_swung.sum(0) >= FEWEST_SWUNG_FRAMES)
    labels = tuple(label for label, is_end in zip(markers.labels, is_rod.any(1), strict=True) if is_end)
    return labels if len(labels) > 2 else ()

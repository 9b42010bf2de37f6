"""Labels that have jumped to another person's marker, as they do when people touch.

It is the search of `cleanup.assignment` over everyone's markers at once, with the ties that the take itself shows.
"""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from jaxtyping import Int

from bodyfit.calibration.exchanges import Exchanges, twins_of
from bodyfit.calibration.spacing import Spacing
from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.take import TakeData
from bodyfit.cleanup.assignment import Assignment
from bodyfit.cleanup.editing import relabelling_edits

LARGEST_GROUP = 8
"""Markers that jump together, as those of a forearm and its hand."""


def return_jumped_labels(
    takes: Mapping[str, TakeData], barred: Int[np.ndarray, "T K"] | None = None
) -> tuple[dict[str, TakeData], list[Edit]]:
    """The takes are by prefix. `barred` is as in `Assignment`, over all their markers in that order."""
    counts = [len(take.markers.labels) for take in takes.values()]
    if np.count_nonzero(counts) < 2:
        return dict(takes), []
    labels = [f"{prefix}:{label}".removeprefix(":") for prefix, take in takes.items() for label in take.markers.labels]
    positions = np.concatenate([take.markers.positions for take in takes.values()], axis=1)
    owners = np.repeat(np.arange(len(takes)), counts)
    assignment = Assignment.as_recorded(positions, len(labels), next(iter(takes.values())).fps, barred)
    assignment.improve(Exchanges(Spacing.measured(positions).within(owners), _counterparts(takes), LARGEST_GROUP))

    owner_of = dict(zip(labels, owners, strict=True))
    edits = [
        edit.because(Cause.OTHER_PERSON) if len({owner_of[label] for label in edit.labels}) > 1 else edit
        for edit in relabelling_edits(assignment.columns, np.isfinite(positions[..., 0]), labels) or ()
    ]
    parts = zip(takes.items(), np.split(assignment.positions(), np.cumsum(counts)[:-1], axis=1), strict=True)
    return {prefix: take.with_positions(own) for (prefix, take), own in parts}, edits


def _counterparts(takes: Mapping[str, TakeData]) -> Int[np.ndarray, "M K"]:
    """For each two people, each marker's namesake on the other: on the same side of the body, and on the opposite."""
    keys = [(prefix, label) for prefix, take in takes.items() for label in take.markers.labels]
    columns = {key: column for column, key in enumerate(keys)}
    pairings = []
    for first, second in combinations(takes, 2):
        labels = takes[first].markers.labels
        for namesakes in (labels, [labels[twin] for twin in twins_of(labels)]):
            pairings.append(np.arange(len(keys)))
            for label, namesake in zip(labels, namesakes, strict=True):
                if (second, namesake) in columns:
                    pair = [columns[first, label], columns[second, namesake]]
                    pairings[-1][pair] = pair[::-1]
    return np.array(pairings)

"""Ways to keep part of a marker recording from the fit."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool
from scipy.optimize import linear_sum_assignment

from bodyfit.baselines.rigid_fill import fill_gaps_rigidly
from bodyfit.evaluation.withholding import with_gaps
from scoreboard.recording import Recording

DONOR_COUNT = 4


def halves(recording: Recording) -> tuple[Recording, Recording]:
    """Two recordings with no marker in common, each spread over the whole body.

    The markers are paired off, the nearest first, and each half gets one of each pair. A pair's markers go to the
    halves whose markers so far are further from them.
    """
    sample = recording.markers[:: 1 + len(recording) // 50]
    apart = np.ma.masked_invalid(np.linalg.norm(sample[:, :, None] - sample[:, None], axis=-1)).mean(0).filled(np.inf)
    nearness = 1 / (apart + np.eye(len(apart))) ** 2
    members: tuple[list[int], list[int]] = ([], [])
    free = set(range(len(apart)))
    for pair in sorted(zip(*np.triu_indices(len(apart), 1), strict=True), key=lambda pair: apart[pair]):
        if free.issuperset(pair):
            free -= set(pair)
            crowding = [[nearness[marker, half].sum() for marker in pair] for half in members]
            for half, choice in zip(*linear_sum_assignment(crowding), strict=True):
                members[half].append(pair[choice])
    first = {recording.labels[marker] for marker in members[0]}
    return recording.without(set(recording.labels) - first), recording.without(first)


def hide_gaps(recording: Recording) -> tuple[Recording, Bool[np.ndarray, "T K"]]:
    """Five markers are hidden in every other second. Also returns the samples that were lost."""
    take, hidden = with_gaps(recording.marker_take())
    return replace(recording, markers=take.markers.positions), hidden


def fill_rigidly(recording: Recording) -> Recording:
    """With each gap filled from the four markers that keep their distance from it best."""
    return replace(recording, markers=fill_gaps_rigidly(recording.markers, DONOR_COUNT))

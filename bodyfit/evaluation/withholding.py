"""Measures that keep some data from the fit, and so can't be flattered by it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.evaluation.measures import reprojection, residuals

Fitter = Callable[[TakeData], tuple[Fit, Subject]]
"""Calibrates and fits a take from nothing."""

HIDDEN_AT_ONCE = 5
GAP_SECONDS = 1.0
EDGE_SECONDS = 0.05


def with_gaps(take: TakeData, seed: int = 0) -> tuple[TakeData, Bool[np.ndarray, "T K"]]:
    """Hide five random markers, or a quarter of a small set, in every other second.

    Returns:
        The take with those gaps, and which recorded samples were hidden.
    """
    rng = np.random.default_rng(seed)
    length = round(GAP_SECONDS * take.fps)
    count = len(take.markers.labels)
    hidden = np.zeros(take.markers.seen.shape, bool)
    for first in range(length // 2, len(take) - length, 2 * length):
        hidden[first : first + length, rng.choice(count, min(HIDDEN_AT_ONCE, count // 4), replace=False)] = True
    return take.with_positions(np.where(hidden[..., None], np.nan, take.markers.positions)), hidden & take.markers.seen


def gap_errors(take: TakeData, fitter: Fitter, seed: int = 0) -> Float[np.ndarray, " N"]:
    """Fit a take `with_gaps`, and give the metres from each hidden sample to its marker's site."""
    gappy, hidden = with_gaps(take, seed)
    return residuals(fitter(gappy)[0], take)[hidden]


def edge_jumps(
    sites: Float[np.ndarray, "T K 3"], take: TakeData, hidden: Bool[np.ndarray, "T K"]
) -> Float[np.ndarray, " N"]:
    """The metres that a site moves against its marker, from just before a gap's edge until just after.

    The window is some frames wide, or smoothing would pass for a cure.

    Args:
        sites: Any method's sites for the markers, fitted with the gaps.
        take: Without the gaps.
        hidden: The samples that the method was not given.
    """
    misses = sites - take.markers.positions
    reach = max(1, round(EDGE_SECONDS * take.fps))
    frames, markers = np.nonzero(np.diff(hidden, axis=0))
    before = (frames + 1 - reach).clip(0)
    after = (frames + reach).clip(max=len(take) - 1)
    jumps = np.linalg.norm(misses[after, markers] - misses[before, markers], axis=-1)
    return jumps[np.isfinite(jumps)]


def unseen_camera_errors(take: TakeData, camera: int, fitter: Fitter) -> Float[np.ndarray, "T N"]:
    """Fit a take without one camera, and give that camera's reprojection errors in pixels. NaN where it saw nothing."""
    assert take.views is not None
    others = [index for index in range(len(take.views.camera_names)) if index != camera]
    fit, subject = fitter(replace(take, views=take.views.of_cameras(others)))
    return reprojection(fit, subject, take)[:, camera]

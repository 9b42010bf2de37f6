"""Measures that keep some data from the fit, and so can't be flattered by it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Markers, Take
from bodyfit.evaluation.measures import reprojection, residuals

Fitter = Callable[[Take], tuple[Fit, Subject]]
"""Calibrates and fits a take from nothing."""

HIDDEN_AT_ONCE = 5
GAP_SECONDS = 1.0


def gap_errors(take: Take, fitter: Fitter, seed: int = 0) -> Float[np.ndarray, " N"]:
    """Five random markers are hidden in every other second. Metres from their sites to where they were."""
    rng, length = np.random.default_rng(seed), round(GAP_SECONDS * take.fps)
    hidden = np.zeros(take.markers.seen.shape, bool)
    for first in range(length // 2, len(take) - length, 2 * length):
        hidden[first : first + length, rng.choice(len(take.markers.labels), HIDDEN_AT_ONCE, replace=False)] = True
    positions = np.where(hidden[..., None], np.nan, take.markers.positions)
    fit, _ = fitter(replace(take, markers=Markers(take.markers.labels, positions)))
    return residuals(fit, take)[hidden & take.markers.seen]


def unseen_camera_errors(take: Take, camera: int, fitter: Fitter) -> Float[np.ndarray, "T N"]:
    """Pixels, in the one camera that the fit was not given. NaN where it detected nothing."""
    assert take.views is not None
    others = [index for index in range(len(take.views.camera_names)) if index != camera]
    fit, subject = fitter(replace(take, views=take.views.of_cameras(others)))
    return reprojection(fit, subject, take)[:, camera]

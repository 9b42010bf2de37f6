"""Our reimplementation of MoSh++, with a shape space of both sexes."""

from collections.abc import Mapping

import numpy as np

from bodyfit.baselines import mosh
from bodyfit.body.model import default_body
from bodyfit.priors.prior import default_priors
from scoreboard.methods.layout import layout_of
from scoreboard.methods.ours import result_of
from scoreboard.recording import NotSupported, Recording, Result

SETTINGS = {
    "components": 16,
    "betas": 10,
    "layout": 600,
    "calibration_prior": 6,
    "tracking_prior": 1.6,
    "velocity": 2.5,
}
"""How many components of shape it solves for, and some of its `Weights`."""
SOURCES = ("bodyfit/baselines/*.npz", "bodyfit/assets/hand*.npz", "benchmarks/scoreboard/methods/mosh.py")


def run(recording: Recording, settings: Mapping[str, float], fill_gaps: bool) -> Result:
    """It has no gap filler."""
    if recording.views or recording.scan is not None:
        raise NotSupported
    body = default_body()
    hand = default_priors().hand.examples[0]
    subject = layout_of(recording)
    take = recording.without(set(recording.labels) - set(subject.markers)).marker_take()
    weights = mosh.Weights(**{name: value for name, value in settings.items() if name != "components"})
    beta_count = len(body.shape_directions)
    space = mosh.ShapeSpace(np.zeros(beta_count), np.eye(beta_count, int(settings["components"])))
    calibration = mosh.calibrate_in(space, body, hand, subject, [take], weights)
    return result_of(mosh.track(body, hand, calibration, subject, take, None, weights), recording)

"""The few figures that sum up a fit. They are cheap enough to be taken of every one."""

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.capture.fit import Quality, Status
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.evaluation import measures
from bodyfit.geometry.arrays import summarise_finite


def quality_of(fit: Fit, subject: Subject, take: TakeData) -> Quality:
    """The residual, the reprojection errors, the jitter and the counts of flagged frames of a fit to this take."""
    body_px = None
    hand_px = None
    if take.views:
        misses = measures.reprojection(fit, subject, take)
        hands = measures.on_hands(take)
        body_px = summarise_finite(np.median, misses[..., ~hands])
        hand_px = summarise_finite(np.median, misses[..., hands])
    return Quality(
        frames=len(fit),
        residual_mm=summarise_finite(np.mean, 1000 * measures.residuals(fit, take)),
        body_reprojection_px=body_px,
        hand_reprojection_px=hand_px,
        doubts=fit.doubts,
        jitter=measures.jitter(fit),
        flagged={flag.name.lower(): int(np.count_nonzero(fit.status & flag.value)) for flag in Status if flag.name},
    )

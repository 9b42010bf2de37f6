"""How far a subject's joints may be off because their shape and placements are not known exactly.

With the calibration's Hessian C, the unknowns u have the covariance 2 C⁻¹. A joint that moves with them by S then has
the mean squared error 2 tr(S C⁻¹ Sᵀ), which is averaged over some of the calibration's frames.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from bodyfit.calibration.subject.sample import Sample
from bodyfit.calibration.subject.schur import joint_sensitivity
from bodyfit.capture.subject import Subject

FRAMES_USED = 8
"""Of each sample."""


def joint_errors_mm(
    subject: Subject, samples: Sequence[Sample], hessian: Float[np.ndarray, "U U"]
) -> tuple[float, ...]:
    """The root mean square error of each of the 52 joints, rounded as the subject's file keeps it."""
    covariance = (2 * np.linalg.inv(hessian)).astype(np.float32)
    variances = []
    for sample in samples:
        frames = sample.frames[:: max(1, len(sample.frames) // FRAMES_USED)]
        sensitivity = joint_sensitivity(sample.problem.at(frames), sample.poses.at(frames))
        unknowns = sample.unknowns(subject)
        rows = sensitivity.reshape(-1, len(unknowns))
        squared = (rows @ covariance[np.ix_(unknowns, unknowns)] * rows).sum(1)
        variances.append(squared.reshape(sensitivity.shape[:3]).sum(2))
    errors = np.sqrt(np.concatenate(variances).mean(0, dtype=float).clip(0))
    return tuple(np.round(1000 * errors, 1).tolist())

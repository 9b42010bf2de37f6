"""How wrong a fit is likely to be: one measure, in metres, by which both findings and takes are ranked.

In each frame it is from the widest error bar of a body joint, added in quadrature to the largest `error` of a finding
there. A stretch of frames is summed up by the root mean square over its worst quarter second. So a long take is not
ranked by its length, and a fault of one frame counts for less than one that lasts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.evaluation.findings import Finding

WINDOW = 0.25
"""Seconds."""
NARROW_BAR = 0.025
SHARE_OF_WIDER = 1 / 3
"""Beyond so many metres, only this share of an error bar counts. A hidden limb's bar allows for any movement, and most
hidden limbs make far less."""


@dataclass(frozen=True)
class Assessment:
    """What was found in one fit. It is small, so that a whole session's can be ranked without opening a fit."""

    fps: float
    stated_errors: Float[np.ndarray, " T"]
    """From the largest `joint_error` of the body joints that the capture was meant to show. Zero without any."""
    findings: list[Finding]
    """Worst first, and then the repairs in order of time."""

    @staticmethod
    def of(
        fit: Fit, equipped: Bool[np.ndarray, " J"], causes: Iterable[Finding], symptoms: Iterable[Finding]
    ) -> "Assessment":
        """Rank a fit's findings.

        Args:
            fit: Gives the rate and the error bars.
            equipped: The joints that count. The arms of a legs-only marker set would otherwise decide every rank.
            causes: They are all listed.
            symptoms: Each is left out where an unrepaired cause explains it.
        """
        errors = np.nan_to_num(fit.joint_error[:, :BODY_JOINT_COUNT][:, equipped[:BODY_JOINT_COUNT]])
        widest = errors.max(1, initial=0).astype(float)
        stated = np.minimum(widest, NARROW_BAR + SHARE_OF_WIDER * (widest - NARROW_BAR).clip(0))
        unranked = Assessment(fit.fps, stated.round(4), [])
        findings = list(causes)
        repairs = sorted((finding for finding in findings if finding.repaired), key=lambda finding: finding.first)
        faults = [finding for finding in findings if not finding.repaired]
        # A doubt covers the whole take, and a bad view says nothing of the body, so neither may hide a symptom.
        explaining = [fault for fault in faults if fault.cause != "doubtful" and not fault.camera]
        faults += [symptom for symptom in symptoms if not any(map(symptom.overlaps, explaining))]
        faults.sort(key=unranked.error_of, reverse=True)
        return Assessment(fit.fps, unranked.stated_errors, faults + repairs)

    def likely_errors(self, counted: Sequence[Finding], excused: Sequence[Finding] = ()) -> Float[np.ndarray, " T"]:
        """The likely error of each frame's worst joint.

        Args:
            counted: The findings that add to it.
            excused: Findings that were judged. Round their frames the stated error counts only up to its usual size.
        """
        stated = self.stated_errors.copy()
        usual = np.median(stated)
        margin = round(WINDOW * self.fps)  # Error bars widen a little before a gap, and narrow a little after it.
        for finding in excused:
            if not finding.camera:
                rows = slice(max(finding.first - margin, 0), finding.last + margin)
                stated[rows] = np.minimum(stated[rows], usual)
        added = np.zeros(len(stated))
        for finding in counted:
            rows = slice(finding.first, finding.last)
            stated[rows] = self.stated_errors[rows]
            added[rows] = np.maximum(added[rows], finding.error)
        return np.hypot(stated, added)

    def error_of(self, finding: Finding) -> float:
        """The likely error that one finding would give its take, if no other frame had any."""
        return self.at_worst(np.hypot(self.stated_errors[finding.first : finding.last], finding.error))

    def at_worst(self, errors: Float[np.ndarray, " N"]) -> float:
        """The root mean square of consecutive frames' errors over the `WINDOW` in which it is largest."""
        length = max(1, min(round(WINDOW * self.fps), len(self.stated_errors)))
        sums = np.cumsum(np.r_[0, errors**2, np.zeros(length)])
        return float(np.sqrt((sums[length:] - sums[:-length]).max() / length))

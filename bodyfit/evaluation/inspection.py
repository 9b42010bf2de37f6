"""Measuring one fit against its recording, for its findings and its page. Lengths are in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.fit import Fit
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import SUBTREE
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.collision.parts import PART_NAMES, PART_OF_JOINT
from bodyfit.evaluation import findings, measures, surface
from bodyfit.evaluation.assessment import Assessment
from bodyfit.evaluation.ground import Ground, ground
from bodyfit.evaluation.marker_findings import of_markers
from bodyfit.evaluation.view_findings import of_views

PENETRATION_FRAMES = (70, 3, 80)
"""One frame in so many is measured, but at least and at most so many."""


@dataclass(frozen=True)
class Inspection:
    """A fit, its subject as they were used, and its take after edits and repairs. Each measure is taken once."""

    fit: Fit
    subject: Subject
    take: TakeData

    @cached_property
    def residuals(self) -> Float[np.ndarray, "T K"]:
        return measures.residuals(self.fit, self.take)

    @cached_property
    def reprojection(self) -> Float[np.ndarray, "T C N"]:
        """In pixels. Only for a take with views."""
        return measures.reprojection(self.fit, self.subject, self.take)

    @cached_property
    def ground(self) -> Ground | None:
        return ground(self.fit, self.subject, self.take)

    @cached_property
    def penetration(self) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """Some rows, and the cubic metres by which the body is inside itself in each."""
        rows = sample_rows(self.fit, PENETRATION_FRAMES)
        return rows, surface.coarse_penetration(self.fit, rows)

    @cached_property
    def equipped(self) -> Bool[np.ndarray, " J"]:
        """The joints that the capture was meant to show: those with data, or with a subject's marker at or beyond."""
        sites = [marker.site for marker in self.subject.markers.values()] if self.take.markers.labels else []
        return self.fit.observed.any(0) | SUBTREE[:, site_joints(self.fit.body, sites)].any(1)

    def assess(self, repairs: Sequence[findings.Finding] = ()) -> Assessment:
        """Find and rank the stretches that need a look. `repairs` are findings for what the repair did."""
        fit = self.fit
        causes = [*findings.of_status(fit, self.equipped), *repairs]
        causes += of_markers(fit, self.subject, self.take, self.residuals)
        if self.take.views:
            causes += of_views(fit, self.subject, self.take, self.reprojection)
        symptoms = [
            *findings.of_other_flags(fit),
            *findings.of_leaps(fit),
            *findings.of_motion(fit, self.take.markers.positions),
            *findings.of_contact(fit, *self.penetration, self.ground),
            *findings.of_uncertainty(fit),
        ]
        return Assessment.of(fit, self.equipped, causes, symptoms)


def sample_rows(fit: Fit, rule: tuple[int, int, int]) -> np.ndarray:
    """Evenly spaced rows to measure. `rule` is: one in so many, but at least and at most so many."""
    one_in, fewest, most = rule
    return measures.spread_frames(fit, int(np.clip(len(fit) // one_in, fewest, most)))


def regions_of(fit: Fit, subject: Subject) -> np.ndarray:
    """Each marker's part of the body, without its side."""
    parts = PART_OF_JOINT[site_joints(fit.body, [subject.markers[label].site for label in fit.marker_labels])]
    return np.array(
        [PART_NAMES[part].removeprefix("left_").removeprefix("right_").replace("_", " ") for part in parts], str
    )

"""Markers on shoes and caps. The body is bare, so they stand clear of it, as markers on wands do."""

import numpy as np

from bodyfit.body.placement import bind_sites
from bodyfit.body.skeleton import JOINT, SUBTREE
from bodyfit.calibration.priors import CAUCHY_SCALE, STANDOFF_SPREAD
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.capture.subject import Subject

COVERED = SUBTREE[[JOINT["head"], JOINT["left_ankle"], JOINT["right_ankle"]]].any(0)


def with_apparel_marked(table: MarkerTable, subject: Subject) -> Subject:
    """With `wand` set for each marker of the head or a foot that is so far out that the skin has let go of it."""
    bound = bind_sites(
        table.body, np.array(subject.betas), list(subject.markers.values()), list(subject.keypoints.values())
    )
    is_clear = bound.standoffs - table.standoff > CAUCHY_SCALE * STANDOFF_SPREAD
    on_apparel = is_clear & COVERED[bound.shows[: len(subject.markers)].argmax(1)] & (bound.noise == 0)
    markers = {
        label: marker.changed(wand=table.is_wand(label, True)) if is_worn else marker
        for (label, marker), is_worn in zip(subject.markers.items(), on_apparel, strict=True)
    }
    return subject.changed(markers=markers)

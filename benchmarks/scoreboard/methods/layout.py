"""The marker layout that the rivals' users would make by hand, and that bodyfit does without.

A marker starts on the site that it is named for. Neither rival can find a marker whose name gives no place, or a
wand's length, so those come from bodyfit's calibration of the same recording. That is kept until `build/score` is
deleted, so that a change to bodyfit does not move the rivals' figures.
"""

import json
from dataclasses import replace

from bodyfit.body.landmarks import REGIONS, expected_at
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import default_body
from bodyfit.capture.subject import Subject, Traits
from scoreboard.cache import MEMORY
from scoreboard.methods import ours
from scoreboard.recording import Failure, Recording


def layout_of(recording: Recording) -> Subject:
    """A subject, for `mosh.marker_layout`. If bodyfit refuses the recording, it has only the markers of known name."""
    try:
        subject = Subject.checked(_calibration(replace(recording, views=None, scan=None)))
    except Failure:
        return named_layout(recording.labels)
    markers = named_layout(recording.labels).markers | subject.markers
    if not recording.may_have_wands:
        markers = {label: placement.changed(wand=False) for label, placement in markers.items()}
    return subject.changed(markers=markers)


def named_layout(labels: tuple[str, ...]) -> Subject:
    """The mean body, with each marker whose name stands for one spot on the skin there."""
    body = default_body()
    markers = {
        label: expected_at(body, place, Traits().standoff).placement.changed(wand=False)
        for label, place in places_of_labels(labels).items()
        if place not in REGIONS
    }
    return Subject(name="layout", model=body.name, sex="female", betas=(0.0,), markers=markers)


@MEMORY.cache
def _calibration(recording: Recording) -> dict:
    return json.loads(ours.fit(recording, {}).settings)["subject"]

"""Keeping a take's props out of its people's calibration, and finding their poses for the fit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from bodyfit.body.landmarks import LANDMARKS, REGIONS, sites_of_labels
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import default_body
from bodyfit.calibration.props.bodies import Wearer
from bodyfit.calibration.props.finding import columns_on_props, labelled_props, named_apart, unlabelled_props
from bodyfit.calibration.props.rigidity import MOST_FRAMES, Ties, sample_of
from bodyfit.calibration.subject.props import rigid_props
from bodyfit.capture.props import Prop
from bodyfit.capture.subject import Layout, Subject
from bodyfit.capture.take import Markers, TakeData
from bodyfit.pipeline.recording import EditedTakes

ON_A_PROP = "it is on a prop"
ON_A_ROD = 0.04
"""Metres within which a marker keeps its distances from the ends of a rod that it is on, as a wrist does not."""


def with_props_marked(take: TakeData, layout: Layout) -> TakeData:
    """A person's take, with `on_props` set. A label that bodyfit or the layout knows is never among them."""
    labels = take.markers.labels
    known = {*places_of_labels(labels), *filter(layout.of, labels)}
    columns = columns_on_props(
        _by_names(take.markers, layout), np.array([label not in known for label in labels], bool)
    )
    return replace(take, on_props=tuple(labels[column] for column in columns))


def long_rods(takes: Sequence[TakeData]) -> list[str]:
    """The unknown labels that are on swinging rods longer than any bone. A straight limb may be one."""
    rods = []
    for take in takes:
        known = places_of_labels(take.markers.labels)
        unknown = take.markers.select(tuple(label for label in take.markers.labels if label not in known))
        unknown = unknown.at(sample_of(unknown.positions))
        ends = unknown.select(rigid_props(unknown))
        if ends.labels:
            along = Ties.between(unknown.positions, ends.positions).slack(MOST_FRAMES).max(1) < ON_A_ROD
            rods += [*ends.labels, *compress(unknown.labels, along)]
    return list(dict.fromkeys(rods))


def without_labels(takes: Sequence[TakeData], labels: Sequence[str]) -> list[TakeData]:
    """The takes without these markers."""
    return [
        replace(take, markers=take.markers.select(tuple(label for label in take.markers.labels if label not in labels)))
        for take in takes
    ]


def separate_props(
    takes: EditedTakes, prefix: str, subject: Subject, take: TakeData, frames: slice
) -> tuple[TakeData, tuple[Prop, ...]]:
    """Find the props among the points that are no part of a person's fit.

    Args:
        takes: Everyone in the recording.
        prefix: Which of them.
        subject: That person's calibration.
        take: Their part of some frames, with only the subject's markers.
        frames: Which those are.

    Returns:
        The take without the props' unnamed points, and the props.
    """
    sites = {label: subject.markers[label].site for label in take.markers.labels}
    wearers = [Wearer.of(default_body(), take.markers, sites)]
    wearers += [
        _by_names(other.markers.at(frames), takes.layout) for person, other in takes.people.items() if person != prefix
    ]
    recorded = takes.people[prefix].markers.at(frames)
    known = {*subject.markers, *places_of_labels(recorded.labels)}
    props = labelled_props(recorded.select(tuple(label for label in recorded.labels if label not in known)), wearers)
    for own in takes.objects:
        props += labelled_props(own.markers.at(frames), () if own.is_a_prop else wearers, own.name)
    if take.unnamed:
        found, points = unlabelled_props(_unused_points(take.unnamed, take.markers), wearers, take.fps)
        if found:
            take = replace(take, unnamed=replace(take.unnamed, positions=points))
            props += found
    return take, named_apart(props)


def _by_names(markers: Markers, layout: Layout) -> Wearer:
    entries = {label: layout.of(label) for label in markers.labels}
    laid_out = {label: entry.site for label, entry in entries.items() if entry and entry.site not in REGIONS}
    sites = {label: LANDMARKS.get(name, (name,))[0] for label, name in laid_out.items()}
    return Wearer.of(default_body(), markers, sites_of_labels(markers.labels) | sites)


def _unused_points(unnamed: Markers, markers: Markers) -> np.ndarray:
    """Without those that labelling gave to a marker."""
    is_used = np.zeros(unnamed.positions.shape[:2], bool)
    for track in markers.positions.swapaxes(0, 1):
        is_used |= unnamed.positions[..., 0] == track[:, :1]
    return np.where(is_used[..., None], np.nan, unnamed.positions)

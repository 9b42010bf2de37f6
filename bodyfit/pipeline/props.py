"""Keeping a take's props out of its people's calibration, and finding their poses for the fit."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from bodyfit.body.landmarks import LANDMARKS, REGIONS, sites_of_labels
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import default_body
from bodyfit.calibration.props.bodies import Wearer
from bodyfit.calibration.props.finding import WINDOW, columns_on_props, labelled_props, named_apart, unlabelled_props
from bodyfit.calibration.props.rigidity import FEWEST_FRAMES, Tracks
from bodyfit.calibration.props.rods import labels_on_rods
from bodyfit.capture.errors import FitError
from bodyfit.capture.props import Prop
from bodyfit.capture.subject import Layout, Subject
from bodyfit.capture.take import Markers, TakeData
from bodyfit.capture.wording import listing
from bodyfit.cleanup.markers import FEWEST_KNOWN
from bodyfit.cleanup.trajectories import NONE, gathered, smooth_steps, trajectories
from bodyfit.pipeline.recording import EditedTakes

ON_A_PROP = "it is on a prop"


def with_props_marked(take: TakeData, layout: Layout) -> TakeData:
    """A person's take, with `on_props` set. A label that bodyfit or the layout knows is never among them."""
    labels = take.markers.labels
    known = _known(take.markers, layout)
    columns = columns_on_props(_by_names(take.markers, layout), ~np.isin(labels, list(known)))
    if len(known) < FEWEST_KNOWN and len(columns) > len(labels) / 2:  # A person who stands still is rigid too.
        columns = []
    return replace(take, on_props=tuple(labels[column] for column in columns))


def calibrate_without_props(
    solve: Callable[[Sequence[TakeData]], Subject], takes: Sequence[TakeData], layout: Layout
) -> Subject:
    """Calibrate a subject on the markers that are not on props, and list the others as left out.

    Where the labels say nothing, only a first calibration tells what is a prop, and then there is a second: a club
    can't be told from a straight leg until no body explains it, nor a dumbbell from a hand until the arms are known.

    Args:
        solve: Calibrates on some takes.
        takes: The frames to calibrate on, as `with_props_marked` gives them.
        layout: What the user says of the labels.

    Raises:
        FitError: No body explains the takes, with or without what may be props.
    """

    def solve_without(labels: Iterable[str]) -> Subject:
        left_out = dict.fromkeys(labels, ON_A_PROP)
        subject = solve([replace(take, markers=_without(take.markers, left_out)) for take in takes])
        return subject.changed(left_out=subject.left_out | left_out)

    on_props = [label for take in takes for label in take.on_props if not layout.of(label)]
    try:
        subject = solve_without(on_props)
    except FitError as refusal:
        unknown = [_without(take.markers, {*on_props, *_known(take.markers, layout)}) for take in takes]
        rods = [label for markers in unknown for label in labels_on_rods(markers)]
        if not rods:
            raise
        try:
            subject = solve_without([*on_props, *rods])
        except FitError:
            raise refusal from None  # It names the rods.
        doubt = (
            f"{listing(list(dict.fromkeys(rods)))} are taken for a prop, since no body explains the points with them. "
            'If they are one, and not a straight limb, give them as "prop" in a layout file.'
        )
        return subject.changed(doubts=(*subject.doubts, doubt))
    held = [label for take in takes for label in _held_labels(take.markers, subject, layout)]
    return solve_without([*on_props, *held]) if subject.markers.keys() & held else subject


def _held_labels(markers: Markers, subject: Subject, layout: Layout) -> list[str]:
    """Of the markers that calibration put on a hand or left out, those that are on a prop."""
    sites = {label: subject.markers[label].site for label in markers.labels if label in subject.markers}
    wearer = Wearer.of(default_body(), markers, sites)
    is_unknown = ~np.isin(markers.labels, list(_known(markers, layout)))
    columns = columns_on_props(wearer, is_unknown & (wearer.beside_hands | (wearer.joints < 0)))
    return [markers.labels[column] for column in columns]


def _known(markers: Markers, layout: Layout) -> set[str]:
    return {*places_of_labels(markers.labels), *filter(layout.of, markers.labels)}


def _without(markers: Markers, labels: Collection[str]) -> Markers:
    kept = tuple(label for label in markers.labels if label not in labels)
    return markers if kept == markers.labels else markers.select(kept)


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
    props = labelled_props(_without(recorded, {*subject.markers, *places_of_labels(recorded.labels)}), wearers)
    for own in takes.objects:
        props += labelled_props(own.markers.at(frames), () if own.is_a_prop else wearers, own.name)
    if take.unnamed:
        points = _unused_points(take.unnamed, take.markers)
        columns = _steady_columns(points, take.fps)
        found, taken = unlabelled_props(gathered(points, columns), wearers, take.fps)
        if found:
            points[np.nonzero(taken)[0], columns[taken]] = np.nan
            take = replace(take, unnamed=replace(take.unnamed, positions=points))
            props += found
    return take, named_apart(props)


def _by_names(markers: Markers, layout: Layout) -> Wearer:
    entries = {label: layout.of(label) for label in markers.labels}
    laid_out = {label: entry.site for label, entry in entries.items() if entry and entry.site not in REGIONS}
    sites = {label: LANDMARKS.get(name, (name,))[0] for label, name in laid_out.items()}
    return Wearer.of(default_body(), markers, sites_of_labels(markers.labels) | sites)


def _steady_columns(points: Tracks, fps: float) -> Int[np.ndarray, "T Q"]:
    """An order of each frame's points in which a column stays with one point. It is theirs, unless that is shuffled."""
    if smooth_steps(points, fps).sum() >= np.isfinite(points[..., 0]).sum() / 2:
        return np.broadcast_to(np.arange(points.shape[1]), points.shape[:2])
    numbers = trajectories(points, 0, fps)
    frames, columns = np.nonzero(numbers != NONE)
    _, firsts, owners, lengths = np.unique(
        numbers[frames, columns], return_index=True, return_inverse=True, return_counts=True
    )
    ends = [0.0]
    steady = np.full(len(lengths), NONE)
    for number in np.flatnonzero(lengths >= FEWEST_FRAMES):  # In the order in which they begin.
        start = frames[firsts[number]]
        if min(ends) > start:
            ends.append(0)
        steady[number] = np.argmin(ends)
        ends[steady[number]] = start + lengths[number] + WINDOW * fps
    order = np.full((len(points), len(ends) + 1), NONE)
    order[frames, steady[owners]] = columns
    return order[:, :-1]


def _unused_points(unnamed: Markers, markers: Markers) -> Tracks:
    """Without those that labelling gave to a marker."""
    is_used = np.zeros(unnamed.positions.shape[:2], bool)
    for track in markers.positions.swapaxes(0, 1):
        is_used |= unnamed.positions[..., 0] == track[:, :1]
    return np.where(is_used[..., None], np.nan, unnamed.positions)

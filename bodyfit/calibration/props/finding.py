"""Finding the props among a take's points."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
from jaxtyping import Bool

from bodyfit.calibration.props.bodies import (
    SHORTEST_ROD,
    Wearer,
    is_at_a_hand,
    is_held,
    is_moving,
    is_surely_a_prop,
    is_worn,
)
from bodyfit.calibration.props.following import Sighting, follow, gathered
from bodyfit.calibration.props.poses import posed_prop
from bodyfit.calibration.props.rigidity import RigidGroup, Ties, Tracks, rigid_groups, sample_of
from bodyfit.capture.props import Prop
from bodyfit.capture.take import Markers

NAME = "prop"
WINDOW = 2.0
"""Seconds of a take in which a prop's unlabelled markers are expected to stay in their columns."""
MOST_WINDOWS = 40
MOST_POINTS = 150
"""That are searched at once. The work grows as their square."""


def columns_on_props(wearer: Wearer, are_unknown: np.ndarray) -> list[int]:
    """Which of a person's markers are surely on a prop. Only those that `are_unknown` by name are considered."""
    candidates = np.flatnonzero(are_unknown)[:MOST_POINTS]
    sample = wearer.at(sample_of(wearer.tracks[:, candidates]))
    found = []
    for group in rigid_groups(sample.tracks[:, candidates]):
        columns = candidates[group.columns]
        others = sample.select(~np.isin(np.arange(len(are_unknown)), columns))
        if is_surely_a_prop(sample.tracks[:, columns], others):
            found += columns.tolist()
    return found


def labelled_props(markers: Markers, wearers: Sequence[Wearer], name: str = "") -> list[Prop]:
    """The props among some labelled markers that are no part of anyone's fit.

    Args:
        markers: In metres.
        wearers: The people. With none, every rigid group is a prop.
        name: Of the object that the file says they are on, if it does. A hand is then taken to hold it, however small.
    """
    frames = sample_of(markers.positions)
    sample = markers.positions[frames, :MOST_POINTS]
    people = [wearer.at(frames) for wearer in wearers]
    groups = [
        group
        for group in rigid_groups(sample)
        if not people or _is_a_prop(sample[:, group.columns], people, bool(name))
    ]
    if not groups:
        return []
    # A noisy object falls into pieces, which are about as steady against each other as each is within itself.
    on_props = np.concatenate([group.columns for group in groups])
    props = []
    for columns, tolerance, _ in rigid_groups(sample, 3 * max(group.slack for group in groups)):
        if np.isin(columns, on_props).any():
            labels = tuple(markers.labels[column] for column in columns)
            props.append(posed_prop(name or _shared_name(labels), markers.select(labels), tolerance))
    return props


def unlabelled_props(
    points: Tracks, wearers: Sequence[Wearer], fps: float
) -> tuple[list[Prop], Bool[np.ndarray, "T P"]]:
    """The props among points that have no labels, and which samples are theirs.

    A prop is recognised in a few seconds in which it moves, and is then followed through the rest by its shape. What
    never moves is not one, since reflections in the room don't either.

    Args:
        points: In metres. A column may go over to another point now and then.
        wearers: The people.
        fps: Frames a second.
    """
    length = min(round(WINDOW * fps), len(points))
    starts = np.linspace(0, len(points) - length, min(2 * len(points) // length, MOST_WINDOWS)).astype(int)
    windows = [start + np.arange(0, length, 1 + length // 40) for start in np.unique(starts)]
    sightings = [(frames, group) for frames in windows for group in _props_in(points, wearers, frames)]
    props = []
    was_seen = np.isfinite(points[..., 0])
    points = points.copy() if sightings else points
    for frames, (columns, tolerance, _) in sorted(sightings, key=lambda sighting: -len(sighting[1].columns)):
        seen = np.isfinite(points[frames][:, columns, 0])
        if not seen.any(0).all():  # They have been found already.
            continue
        found = follow(points, Sighting(frames, np.where(seen, columns, -1)), tolerance, fps)
        tracks = gathered(points, found)
        sample = sample_of(tracks)
        if len(sample) and _is_a_prop(tracks[sample], [wearer.at(sample) for wearer in wearers]):
            points[np.nonzero(found >= 0)[0], found[found >= 0]] = np.nan
            props.append(posed_prop(NAME, Markers(("",) * found.shape[1], tracks), tolerance))
    return props, was_seen & np.isnan(points[..., 0])


def named_apart(props: Sequence[Prop]) -> tuple[Prop, ...]:
    """With a number after each name that several have, and with labels for the markers that have none."""
    names = [prop.name for prop in props]
    named = []
    for index, prop in enumerate(props):
        name = prop.name if names.count(prop.name) == 1 else f"{prop.name}_{names[: index + 1].count(prop.name)}"
        labels = tuple(label or f"{name}:{number}" for number, label in enumerate(prop.labels, 1))
        named.append(replace(prop, name=name, labels=labels))
    return tuple(named)


def _props_in(points: Tracks, wearers: Sequence[Wearer], frames: np.ndarray) -> list[RigidGroup]:
    window = points[frames]
    columns = np.flatnonzero(np.isfinite(window[..., 0]).mean(0) > 0.5)[:MOST_POINTS]
    people = [wearer.at(frames) for wearer in wearers]
    groups = [group._replace(columns=columns[group.columns]) for group in rigid_groups(window[:, columns])]
    return [
        group
        for group in groups
        if is_moving(window[:, group.columns]) and _is_a_prop(window[:, group.columns], people)
    ]


def _is_a_prop(group: Tracks, people: Sequence[Wearer], is_an_object: bool = False) -> bool:
    if group.shape[1] == 2 and not (is_moving(group) and Ties.between(group, group).lengths[0, 1] > SHORTEST_ROD):
        return False
    if any(is_held(group, person) for person in people):
        return True
    wearers = [person.without_arms() if is_an_object and is_at_a_hand(group, person) else person for person in people]
    return not any(is_worn(group, wearer) for wearer in wearers)


def _shared_name(labels: Sequence[str]) -> str:
    """What the labels begin with, as "Bar" for Bar_L and Bar_R."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*labels, strict=False))
    name = re.sub(r"[\W_\d]+$", "", "".join(letters[0] for letters in shared))
    return name if len(name) > 1 else NAME

"""One person's take on its way to the solver: cropped, matched to the subject's markers, and repaired.

JAX is imported only where the repair runs, since the process that plans a session never needs it.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bodyfit.body.detail import own_body
from bodyfit.capture.edits import REPAIR_OFF, Edit
from bodyfit.capture.errors import InputError
from bodyfit.capture.props import Prop
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.cleanup.editing import ANY, barred_labels, camera_of_edit, own_label
from bodyfit.cleanup.jumps import return_jumped_labels
from bodyfit.cleanup.labels import split_prefix
from bodyfit.cleanup.trajectories import NONE
from bodyfit.cleanup.view_repair import repair_views
from bodyfit.cleanup.view_steadying import steady_views
from bodyfit.pipeline.props import separate_props
from bodyfit.pipeline.recording import EditedTakes


class CleanedTake(NamedTuple):
    """A take as the solver gets it, and the edits that made it so."""

    take: TakeData
    given: list[Edit]
    """By a person, as written."""
    found: list[Edit]
    """By the repair, in the file's frames."""
    moves: list[Edit]
    """Of both kinds, in the frames and with the labels of `take`."""
    repaired_share: float = 0.0
    """Of the recorded samples, those that the repair relabelled or dropped."""
    complete: bool = True
    """Whether `found` lists all that the repair did."""
    props: tuple[Prop, ...] = ()


def recover_markers(takes: EditedTakes, prefix: str, repair: bool = True) -> tuple[TakeData, list[Edit]]:
    """Give one person back any of their markers whose labels jumped to other people.

    Returns:
        The take of the person with this label prefix, and the swaps that were made in it.
    """
    people = takes.people
    if not repair or REPAIR_OFF in takes.edits or len(people) == 1:
        return people[prefix], []
    barred = np.hstack([barred_labels(takes.edits, person, take.markers) for person, take in people.items()])
    people, swaps = return_jumped_labels(people, np.where(barred == NONE, NONE, ANY))
    return people[prefix], [swap for swap in swaps if prefix in (split_prefix(label)[0] for label in swap.labels)]


def choose_registration(people: dict[str, TakeData], prefix: str, path: Path) -> TakeData:
    """The take of the person with this label prefix in a registration file, or of its only person."""
    if len(people) > 1 and prefix not in people:
        raise InputError(f"{path}: it holds several people, and none has the prefix {prefix}.")
    return people.get(prefix) or next(iter(people.values()))


def clean_take(
    takes: EditedTakes,
    prefix: str,
    subject: Subject,
    frames: tuple[int, int],
    repair: bool = True,
    registration: TakeData | None = None,
) -> CleanedTake:
    """Prepare one person's take for the solver.

    Args:
        takes: Everyone in the recording.
        prefix: Which of them.
        subject: That person's calibration.
        frames: The first frame to keep, and the one after the last.
        repair: Whether to mend swaps, spikes, ghosts and moved markers.
        registration: A take, such as a T-pose, that shows where the markers now sit.

    Raises:
        FitError: No frame is left with enough points to start from.
    """
    first, last = frames
    take, jumps = recover_markers(takes, prefix, repair)
    jumps = [swap for swap in jumps if swap.first < last and (swap.last or 0) > first]
    take = with_subjects_labels(take.at(slice(first, last)), subject)
    needs_labelling = take.unnamed and not take.markers.seen.any()
    if not needs_labelling:  # Before the repair, which might take a prop's point for a marker that is missing.
        take, props = separate_props(takes, prefix, subject, take, slice(first, last))
    given_in_crop = [edit.later_by(-first) for edit in takes.edits]
    registered = _find_registration_moves(registration, subject, take) if registration else []
    moves = [*registered, *_select_moves(given_in_crop, prefix, take)]
    cleaned = CleanedTake(take, [*registered, *takes.edits], [], moves)
    repair = repair and REPAIR_OFF not in takes.edits
    if take.markers.labels and (repair or needs_labelling):
        cleaned = _repair_markers(cleaned, subject, prefix, given_in_crop)
    if repair:
        cleaned = _repair_views(cleaned, given_in_crop)
    cleaned.take.check_enough_points()
    if needs_labelling:
        _, props = separate_props(
            takes, prefix, subject, replace(cleaned.take, unnamed=take.unnamed), slice(first, last)
        )
    found = [*jumps, *(edit.later_by(first) for edit in cleaned.found)]
    return cleaned._replace(take=replace(cleaned.take, unnamed=None), found=found, props=props)


def label_in_file(label: str, prefix: str, take: TakeData) -> str:
    """One of the take's labels as an edit must name it, where the file may hold other people too."""
    return f"{prefix}:{label}" if prefix and label in take.markers.labels else label


def with_subjects_labels(take: TakeData, subject: Subject) -> TakeData:
    """The take with only the markers that the subject has. One that has only unnamed points gets them all, unseen."""
    labels = tuple(label for label in take.markers.labels if label in subject.markers)
    if not labels and take.unnamed:
        labels = tuple(subject.markers)
    return take if labels == take.markers.labels else replace(take, markers=take.markers.select(labels))


def _select_moves(edits: Sequence[Edit], prefix: str, take: TakeData) -> list[Edit]:
    """The `move` edits that are of this person's markers, with the take's own labels."""
    moves = []
    for edit in edits:
        label = own_label(edit.labels[0], prefix, take.markers.labels) if edit.action == "move" else None
        if label:
            moves.append(edit._replace(labels=(label,)))
    return moves


def _find_registration_moves(registration_take: TakeData, subject: Subject, take: TakeData) -> list[Edit]:
    from bodyfit.cleanup.repair import registration
    from bodyfit.priors.prior import default_priors

    shown = with_subjects_labels(registration_take, subject)
    moves = registration(own_body(subject), default_priors(), subject, shown)
    return [move for move in moves if move.labels[0] in take.markers.labels]


def _repair_markers(cleaned: CleanedTake, subject: Subject, prefix: str, given: Sequence[Edit]) -> CleanedTake:
    from bodyfit.cleanup.repair import repair_markers
    from bodyfit.priors.prior import default_priors

    take = cleaned.take
    barred = barred_labels([*given, *cleaned.moves], prefix, take.markers)
    # The markers are judged by themselves: a bad view must not make a good marker look wrong.
    repair = repair_markers(own_body(subject), default_priors(), subject, replace(take, views=None), barred)
    found = [
        edit._replace(labels=tuple(label_in_file(name, prefix, take) for name in edit.labels)) for edit in repair.edits
    ]
    moves = [*(edit for edit in repair.edits if edit.action == "move"), *cleaned.moves]
    mended = replace(repair.take, views=take.views)
    return CleanedTake(mended, cleaned.given, found, moves, repair.touched, repair.complete)


def _repair_views(cleaned: CleanedTake, given: Sequence[Edit]) -> CleanedTake:
    views = cleaned.take.views
    if views is None:
        return cleaned
    is_decided = np.zeros(views.confidence.shape[:2], bool)
    for edit in given:
        camera = camera_of_edit(edit, views.camera_names)
        if camera is not None:
            is_decided[edit.frames, camera] = True
    take, found = repair_views(cleaned.take, is_decided)
    return cleaned._replace(take=steady_views(take, is_decided), found=cleaned.found + found)

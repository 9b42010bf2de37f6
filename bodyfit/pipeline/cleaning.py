"""A take's way from its files to the solver: a person's edits, then the repair."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bodyfit.body.model import body_of
from bodyfit.capture.edits import REPAIR_OFF, Edit, parsed
from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.cleanup.editing import camera_of_edit, decided, own_label
from bodyfit.cleanup.jumps import returned
from bodyfit.cleanup.labels import split_prefix
from bodyfit.cleanup.view_repair import repaired_views
from bodyfit.pipeline.sources import Source, read_takes


class Cleaning(Record):
    edits: tuple[str, ...] = ()
    """Beyond those in the take's edit file."""
    repair: bool = True
    registration: Path | None = None

    def with_those_of(self, source: Source) -> list[Edit]:
        return [*source.read_edits(), *filter(None, map(parsed, self.edits))]


class Cleaned(NamedTuple):
    take: Take
    given: list[Edit]
    """By a person, as written."""
    found: list[Edit]
    """By the repair, in the file's frames."""
    moves: list[Edit]
    """Of both kinds, in the frames and with the labels of `take`."""
    touched: float = 0.0
    complete: bool = True


def own_take(source: Source, prefix: str, cleaning: Cleaning) -> tuple[Take, list[Edit]]:
    """One person's, edited, with any of their markers back from other people; and the swaps that brought those."""
    given = cleaning.with_those_of(source)
    takes = read_takes(source, edits=given)
    swaps = list[Edit]()
    if cleaning.repair and REPAIR_OFF not in given and len(takes) > 1:
        takes, swaps = returned(takes, np.hstack([decided(given, own, take.markers) for own, take in takes.items()]))
    return takes[prefix], [edit for edit in swaps if prefix in (split_prefix(label)[0] for label in edit.labels)]


def cleaned(source: Source, prefix: str, subject: Subject, frames: tuple[int, int], cleaning: Cleaning) -> Cleaned:
    from bodyfit.cleanup.repair import registration, repaired  # Imports JAX.
    from bodyfit.priors.prior import default_priors

    body = body_of(subject.model)
    given = cleaning.with_those_of(source)
    take, jumps = own_take(source, prefix, cleaning)
    jumps = [edit for edit in jumps if edit.first < frames[1] and (edit.last or 0) > frames[0]]
    take = with_subjects_labels(take.at(slice(*frames)), subject)
    own = [edit.later_by(-frames[0]) for edit in given]
    moves = [
        edit._replace(labels=(label,))
        for edit in own
        if edit.action == "move" and (label := own_label(edit.labels[0], prefix, take.markers.labels))
    ]
    if cleaning.registration:
        people = read_takes(Source(name="registration", markers=cleaning.registration, layout=source.layout))
        if len(people) > 1 and prefix not in people:
            raise InputError(f"{cleaning.registration}: it holds several people, and none has the prefix {prefix}.")
        shown = with_subjects_labels(people.get(prefix) or next(iter(people.values())), subject)
        registered = [
            e for e in registration(body, default_priors(), subject, shown) if e.labels[0] in take.markers.labels
        ]
        moves = [*registered, *moves]
        given = [*registered, *given]
    result = Cleaned(take, given, [], moves)
    repairing = cleaning.repair and REPAIR_OFF not in given
    if take.markers.labels and (repairing or (take.unnamed and not take.markers.seen.any())):
        # The markers are judged by themselves: a bad view must not make a good marker look wrong.
        repair = repaired(
            body, default_priors(), subject, replace(take, views=None), decided([*own, *moves], prefix, take.markers)
        )
        found = [
            edit._replace(labels=tuple(in_file(name, prefix, take) for name in edit.labels)) for edit in repair.edits
        ]
        moves = [*(edit for edit in repair.edits if edit.action == "move"), *moves]
        result = Cleaned(replace(repair.take, views=take.views), given, found, moves, repair.touched, repair.complete)
    if take.views and repairing:
        fixed = np.zeros(take.views.confidence.shape[:2], bool)
        for edit in own:
            camera = camera_of_edit(edit, take.views.camera_names)
            if camera is not None:
                fixed[edit.frames, camera] = True
        take, found = repaired_views(result.take, fixed)
        result = result._replace(take=take, found=result.found + found)
    return result._replace(
        take=replace(result.take, unnamed=None), found=[*jumps, *(edit.later_by(frames[0]) for edit in result.found)]
    )


def in_file(label: str, prefix: str, take: Take) -> str:
    """One of the take's labels as an edit must name it, where the file may hold other people too."""
    return f"{prefix}:{label}" if prefix and label in take.markers.labels else label


def with_subjects_labels(take: Take, subject: Subject) -> Take:
    """Those of the take's that the subject has, or all of the subject's for a take that has only unnamed points."""
    labels = tuple(label for label in take.markers.labels if label in subject.markers)
    labels = labels or (tuple(subject.markers) if take.unnamed else ())
    return take if labels == take.markers.labels else replace(take, markers=take.markers.select(labels))

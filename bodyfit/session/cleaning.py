"""A take's way from its files to the solver: a person's edits, then the repair."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bodyfit.body.model import default_body
from bodyfit.capture.edits import REPAIR_OFF, Edit, parsed
from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.cleanup.editing import decided, own_label
from bodyfit.session.layers import Layer
from bodyfit.session.sources import Source, read_takes


class Cleaning(Record):
    edits: tuple[str, ...] = ()
    """Beyond those in the take's edit file."""
    repair: bool = True
    registration: Path | None = None

    @staticmethod
    def of(layers: Sequence[Layer]) -> "Cleaning":
        chosen = {
            key: value
            for layer in layers
            for key in ("repair", "registration")
            if (value := getattr(layer, key)) is not None
        }
        return Cleaning(edits=tuple(line for layer in layers for line in layer.edit), **chosen)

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


def cleaned(source: Source, prefix: str, subject: Subject, frames: tuple[int, int], cleaning: Cleaning) -> Cleaned:
    from bodyfit.cleanup.repair import registration, repaired  # Imports JAX.
    from bodyfit.priors.prior import default_priors

    body, given = default_body(), cleaning.with_those_of(source)
    take = with_subjects_labels(read_takes(source, edits=given)[prefix].at(slice(*frames)), subject)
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
        moves, given = [*registered, *moves], [*registered, *given]
    unlabelled = bool(take.unnamed) and not take.markers.seen.any()
    if not (take.markers.labels and (unlabelled or (cleaning.repair and REPAIR_OFF not in given))):
        return Cleaned(replace(take, unnamed=None), given, [], moves)
    repair = repaired(body, default_priors(), subject, take, decided([*own, *moves], prefix, take.markers))
    found = [
        edit.later_by(frames[0])._replace(
            labels=tuple(f"{prefix}:{name}" if prefix and name in take.markers.labels else name for name in edit.labels)
        )
        for edit in repair.edits
    ]
    moves = [*(edit for edit in repair.edits if edit.action == "move"), *moves]
    return Cleaned(repair.take, given, found, moves, repair.touched, repair.complete)


def with_subjects_labels(take: Take, subject: Subject) -> Take:
    """Those of the take's that the subject has, or all of the subject's for a take that has only unnamed points."""
    labels = tuple(label for label in take.markers.labels if label in subject.markers)
    labels = labels or (tuple(subject.markers) if take.unnamed else ())
    return take if labels == take.markers.labels else replace(take, markers=take.markers.select(labels))

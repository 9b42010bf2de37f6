"""When a saved subject is calibrated again without being asked, and what the user changed in their file.

A subject is frozen, with one exception: an edit that corrects much of a take changes what they were calibrated from.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Placement, Subject
from bodyfit.cleanup.labels import split_prefix

LASTING_SHARE = 0.25
"""Of a take's frames. Calibration is robust to a fault in fewer, so such an edit changes no other frames."""
CORRECTING_ACTIONS = ("swap", "rename", "drop", "mirror")


class Basis(Record):
    """What a subject was calibrated from, and what came of it. The output folder's state keeps it."""

    edits: dict[str, tuple[str, ...]]
    """The `lasting_edits` of each take, by its name."""
    subject: Subject
    """As calibration left it, before any change by the user."""


class OwnChanges(NamedTuple):
    """What the user did to a subject's file, which a new calibration keeps."""

    markers: dict[str, Placement]
    keypoints: dict[str, Placement]
    deleted_markers: frozenset[str]

    def apply(self, subject: Subject) -> Subject:
        """A new calibration with these changes made in it."""
        markers = subject.markers | self.markers
        return subject.changed(
            markers={label: marker for label, marker in markers.items() if label not in self.deleted_markers},
            keypoints=subject.keypoints | self.keypoints,
            left_out={label: reason for label, reason in subject.left_out.items() if label not in self.markers},
        )


def read_basis(state: Mapping[str, object], name: str) -> Basis | None:
    """A subject's entry in the state. None for one that was stored without it, which then stays frozen."""
    with suppress(KeyError, ValueError, InputError):
        return Basis.model_validate(state[name])
    return None


def lasting_edits(edits: Iterable[Edit], prefix: str, frame_count: int) -> tuple[str, ...]:
    """Those of a take's edits that bear on one person's calibration, as lines without their comments."""
    return tuple(
        str(edit._replace(reason=""))
        for edit in edits
        if edit.action in CORRECTING_ACTIONS
        and len(range(frame_count)[edit.frames]) >= LASTING_SHARE * frame_count
        and any(split_prefix(label)[0].casefold() in ("", prefix.casefold()) for label in edit.labels)
    )


def find_own_changes(subject: Subject | None, basis: Basis | None, keep_deleted: bool) -> OwnChanges:
    """The placements that say `by = "hand"` or are not as calibration left them, and the markers that were deleted."""
    if subject is None:
        return OwnChanges({}, {}, frozenset())
    # With other betas it may be another calibration altogether, such as one copied back from earlier/.
    original = basis.subject if basis and basis.subject.betas == subject.betas else subject

    def by_hand(placements: Mapping[str, Placement], calibrated: Mapping[str, Placement]) -> dict[str, Placement]:
        return {
            name: placement.changed(by="hand")
            for name, placement in placements.items()
            if placement.by == "hand" or placement != calibrated.get(name)
        }

    return OwnChanges(
        by_hand(subject.markers, original.markers),
        by_hand(subject.keypoints, original.keypoints),
        frozenset(original.markers.keys() - subject.markers.keys() if keep_deleted else ()),
    )


def with_placements_by_hand(borrowed: Subject, saved: Subject | None, state: dict[str, Any], name: str) -> Subject:
    """A subject from another file, with the markers that were since placed by hand in the output folder's copy of it.

    That file is an input, so the viewer saves to the copy. Where the file itself has changed since, it prevails.

    Args:
        borrowed: As its file has it now.
        saved: The copy, if there is one.
        state: By subject, the file's markers at the last run. It is brought up to date.
        name: Of the subject.
    """
    now = borrowed.model_dump(mode="json")["markers"]
    is_a_copy = saved is not None and saved.betas == borrowed.betas
    before = state.get(name, now if is_a_copy else {})
    state[name] = now
    by_hand = {
        label: placement
        for label, placement in (saved.markers.items() if saved else ())
        if placement.by == "hand" and label in now and before.get(label) == now[label]
    }
    return borrowed.changed(markers=borrowed.markers | by_hand)


def review_basis(saved: Subject, basis: Basis, edits: Mapping[str, tuple[str, ...]]) -> tuple[bool, str]:
    """Whether to calibrate a saved subject again, and what to tell the user, if anything.

    Args:
        saved: As their file now is.
        basis: What they were calibrated from.
        edits: The `lasting_edits` of each of their takes in this run.
    """
    edited = [take for take, lines in basis.edits.items() if edits.get(take, lines) != lines]
    if not edited:
        return False, ""
    cause = f"The edits of {', '.join(edited)} change what {saved.name} was calibrated from"
    absent = [take for take in basis.edits if take not in edits]
    if absent:
        return False, f"{cause}, but {', '.join(absent)} is not given. Fit the whole session, or add --recalibrate."
    if saved.betas != basis.subject.betas:
        return False, f"{cause}, but their betas were changed by hand. --recalibrate would replace those."
    return True, f"{cause}, so they are calibrated again. That changes the fits of all their takes."

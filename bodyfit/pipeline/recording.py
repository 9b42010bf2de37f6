"""A recording, which is one take's files as parsed, and its separation into a `TakeData` for each person.

Nothing here reads a marker or keypoint file, so other edits or another layout can be tried without parsing again.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from bodyfit.body.model import default_body
from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.subject import PROP, Layout
from bodyfit.capture.take import MarkerFile, Markers, TakeData, no_markers
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.editing import apply_edits, apply_view_edits, camera_of_edit
from bodyfit.cleanup.labels import computed_labels, is_unnamed, split_prefix
from bodyfit.cleanup.markers import people_in
from bodyfit.cleanup.views import on_clock, on_one_rig
from bodyfit.io.files import check_points, naming
from bodyfit.pipeline.depth import depth_of
from bodyfit.pipeline.masks import masks_of
from bodyfit.pipeline.options import parse_edit_lines

ONE_CAMERA = "one camera can't place a body in depth. Give a second camera, or markers."

type Note = Callable[[str], None]
"""Hears of a decision that was taken for the user."""


def ignore(_: object) -> None:
    """A `Note` or an `Advance` that does nothing."""


@dataclass(frozen=True)
class Recording:
    """All that was recorded of one take, with everyone in it."""

    name: str
    paths: dict[str, Path]
    """What messages call its `markers`, `keypoints`, `cameras` and `edits`."""
    markers: MarkerFile | None = None
    """With tidy labels, in the file's own unit."""
    keypoints: KeypointFile | None = None
    rig: Rig | None = None
    depth: tuple[Path, ...] = ()
    """A folder for each depth camera. The images are read only as they are needed."""
    masks: Path | None = None
    edits: tuple[Edit, ...] = ()
    """Those of its edit file."""
    layout: Layout = field(default_factory=Layout)
    people_count: int | None = None
    people_names: tuple[str, ...] = ()
    """What the user says of who is in a take with no markers."""
    time_offsets: tuple[float, ...] | None = None
    """Each camera's, in seconds, once they have been found."""

    @property
    def origin(self) -> Path:
        """The file by which messages name it."""
        return self.paths.get("markers") or self.paths["keypoints"]

    def apply_marker_edits(self, edits: Sequence[Edit]) -> MarkerFile:
        """Its marker file with these edits made, still in the file's own unit."""
        assert self.markers is not None
        with naming(self.paths.get("edits") or self.origin):
            return replace(self.markers, markers=apply_edits(self.markers.markers, edits))


class ObjectMarkers(NamedTuple):
    """Labelled markers that are on no person, in metres."""

    name: str
    """The prefix of their labels, which may be blank."""
    markers: Markers
    is_a_prop: bool
    """Whether a layout says so."""


class EditedTakes(NamedTuple):
    """Each person's part of a recording, in metres and on one clock, with the user's edits made."""

    people: dict[str, TakeData]
    """By the prefix of their labels, which may be blank. Without markers, by name or as person1, person2, …"""
    edits: list[Edit]
    objects: tuple[ObjectMarkers, ...] = ()
    layout: Layout = Layout()

    @property
    def time_offsets(self) -> tuple[float, ...] | None:
        """The time of each camera's first frame, in seconds."""
        for take in self.people.values():
            if take.views and take.views.clocks is not None:
                return tuple(take.views.clocks[:, 1].tolist())
        return None


def extract_takes(recording: Recording, edit_lines: Sequence[str] = (), note: Note = ignore) -> EditedTakes:
    """Make a recording's edits, settle its unit and its cameras' clocks, and tell its people apart.

    Args:
        recording: The parsed files.
        edit_lines: Edits to make after those of the recording's edit file.
        note: Hears of labels that are left out, and of units and clocks that are corrected.

    Raises:
        InputError: It holds no body, or an edit names no marker or camera of it.
    """
    edits = [*recording.edits, *parse_edit_lines(edit_lines)]
    camera_names = recording.rig.names if recording.rig else ()
    view_edits = [edit for edit in edits if camera_of_edit(edit, camera_names) is not None]
    marker_edits = [edit for edit in edits if edit not in view_edits and edit.action != "repair"]
    takes = {}
    objects: tuple[ObjectMarkers, ...] = ()
    if recording.markers:
        file = recording.apply_marker_edits(marker_edits)
        people, unnamed, metres = people_in(default_body(), file, recording.layout, str(recording.origin), note)
        objects = _objects_in(file, people.keys(), recording.layout, metres)
        for prefix, markers in people.items():
            takes[prefix] = TakeData(
                recording.name, file.fps, file.first_frame, markers, unnamed=unnamed if unnamed.labels else None
            )
            if len(people) == 1:
                takes[prefix] = replace(takes[prefix], stated=file.stated)
    elif marker_edits:
        raise InputError(f"`{marker_edits[0]}`: {unknown('camera', marker_edits[0].labels[0], camera_names)}")
    if recording.keypoints:
        takes = _add_views(takes, recording, view_edits, note)
    if recording.depth:
        best_seen = max(takes.values(), key=lambda take: (bool(take.views), take.seen.sum()))
        depth = depth_of(recording.depth, best_seen, note)
        takes = {prefix: replace(take, depth=depth) for prefix, take in takes.items()}
    if recording.masks:
        masks = {prefix: masks_of(recording.masks, take, camera_names) for prefix, take in takes.items()}
        takes = {prefix: replace(take, masks=masks[prefix]) for prefix, take in takes.items()}
    return EditedTakes(takes, edits, objects, recording.layout)


def _objects_in(file: MarkerFile, people: Collection[str], layout: Layout, metres: float) -> tuple[ObjectMarkers, ...]:
    """The markers that have a prefix of their own, or that the layout puts on a prop. `metres` is the file's unit."""
    computed = computed_labels(file)
    groups: dict[tuple[str, bool], list[str]] = {}
    for label in compress(file.markers.labels, file.markers.seen.any(0)):
        prefix, name = split_prefix(label)
        entry = layout.of(name)
        is_a_prop = entry is not None and entry.site == PROP
        if is_a_prop or not (entry or prefix in people or is_unnamed(label) or label in computed):
            groups.setdefault(("" if prefix in people else prefix, is_a_prop), []).append(label)
    return tuple(
        ObjectMarkers(prefix, Markers(tuple(labels), metres * file.markers.select(tuple(labels)).positions), is_a_prop)
        for (prefix, is_a_prop), labels in groups.items()
    )


def _add_views(
    takes: dict[str, TakeData], recording: Recording, edits: Sequence[Edit], note: Note
) -> dict[str, TakeData]:
    """Give each person with markers their keypoints. If there are no such people, find them in the keypoints."""
    assert recording.keypoints is not None and recording.rig is not None
    path = recording.paths["keypoints"]
    count = recording.people_count

    def note_of_file(message: str) -> None:
        note(f"{path}: {message}")

    with naming(path):
        crowd = Crowd.of(recording.keypoints, recording.rig, note_of_file)
        if not takes and len(crowd.rig.names) < 2:
            raise InputError(ONE_CAMERA)
        people = on_one_rig(crowd, list(takes.values()), count, recording.time_offsets)
        if not takes and len(people) < (count or 1):
            raise InputError(f"two cameras agree on {len(people)} of its {count} people. Check --people.")
    first_seen = next(filter(None, people))
    for _, correction in dict.fromkeys(entry for person in people if person for entry in person.corrections):
        note_of_file(correction)
    if not takes:
        fps = float((first_seen.rates * first_seen.strides).max())
        frame_count = round(len(first_seen.keypoints) / first_seen.rates.max() * fps)
        with naming(path):
            check_points(frame_count, len(first_seen.names))
        numbered = [f"person{number + 1}" for number in range(len(people))] if len(people) > 1 else [""]
        takes = dict.fromkeys(
            recording.people_names or numbered, TakeData(recording.name, fps, 0, no_markers(frame_count))
        )
    cameras_in_use = {name.casefold() for name in first_seen.rig.names}
    edits = [edit for edit in edits if edit.labels[0].casefold() in cameras_in_use]
    with_views = dict(takes)
    for (prefix, take), detections in zip(takes.items(), people, strict=True):
        if detections:
            views = apply_view_edits(on_clock(detections, take.fps, len(take)), edits)
            with_views[prefix] = replace(take, views=views, doubts=take.doubts + detections.doubts)
    return with_views

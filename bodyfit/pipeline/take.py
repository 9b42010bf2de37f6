"""`bodyfit.Take`: one person's part of a recording, as a caller holds it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import Layout
from bodyfit.capture.take import TakeData
from bodyfit.geometry.projection import Cameras
from bodyfit.pipeline.arguments import QUIET, PathLike
from bodyfit.pipeline.arrays import Arrays, keypoints_from_array, markers_from_array, rig_from_cameras, skeleton_labels
from bodyfit.pipeline.checks import check_take
from bodyfit.pipeline.recording import EditedTakes, extract_takes
from bodyfit.pipeline.sources import NO_ARRAYS, Source, read_recording
from bodyfit.pipeline.threads import single_blas_thread


class Take:
    """One person's markers, keypoints or both, in metres and on one clock.

    `bodyfit.read_take` makes one from files. This constructor makes one from arrays, which it copies. They get the same
    treatment as files: labels are tidied, (0, 0, 0) counts as a gap, points that are not markers are left out, and a
    unit that gives no believable body is corrected::

        take = bodyfit.Take(positions, labels, fps=120)
        take = bodyfit.Take(keypoints=keypoints, cameras="Calib.toml", fps=60)

    Args:
        positions: Marker centres or 3D keypoints, (frames, markers, 3), with NaN in gaps.
        labels: One for each marker. Several people are told apart by prefixes, as in "Ann:LKNE".
        fps: Frames a second.
        unit: Of `positions`: "m", "dm", "cm", "mm" or "in".
        mirror: "x", "y" or "z": the axis to negate in markers that were exported mirrored.
        keypoints: (cameras, frames, points, 3), or (cameras, frames, people, points, 3): x and y in pixels, then a
            confidence from 0 to 1.
        keypoint_names: One for each point. Not needed for MediaPipe's 33 or 75, or with `keypoint_set`.
        keypoint_set: The points' order by its name, such as "body_25" or "halpe_26". It also names 3D keypoints
            that have no `labels`, and may then be "h36m_17".
        keypoint_fps: Frames a second of the keypoints, if that is not `fps`.
        cameras: A `bodyfit.Cameras` or a calibration file, in the order of the keypoints' first axis.
        masks: A folder of masks, with a folder for each camera. They shape the subject.
        people: Without markers: how many people there are, or their names, tallest first.
        person: Whom to take where there are several: a label prefix, one of `people`, or a number from 0.
        layout: A layout file, which says where labels are on the body.
        name: What messages and the subject's `calibrated_on` call the take.
        progress: Its `note` hears of what is left out or corrected.

    Raises:
        InputError: The arrays don't agree, or hold no body, or hold several people and none is chosen.
    """

    def __init__(
        self,
        positions: ArrayLike | None = None,
        labels: Sequence[str] | None = None,
        fps: float | None = None,
        *,
        unit: str = "m",
        mirror: str | None = None,
        keypoints: ArrayLike | None = None,
        keypoint_names: Sequence[str] | None = None,
        keypoint_set: str | None = None,
        keypoint_fps: float | None = None,
        cameras: Cameras | PathLike | None = None,
        masks: PathLike | None = None,
        people: int | Sequence[str] | None = None,
        person: str | int | None = None,
        layout: PathLike | None = None,
        name: str = "take",
        progress: Progress = QUIET,
    ) -> None:
        if positions is None and keypoints is None:
            raise InputError("A take needs `positions` with `labels` and `fps`, or `keypoints` with `cameras`.")
        if (keypoints is None) != (cameras is None):
            raise InputError("Give `keypoints` and `cameras` together.")
        if labels is None and keypoints is None and keypoint_set:
            labels = skeleton_labels(keypoint_set)
        arrays = Arrays(
            None if positions is None else markers_from_array(positions, labels, fps, unit),
            None if keypoints is None else keypoints_from_array(keypoints, keypoint_names, keypoint_fps or fps),
            rig_from_cameras(cameras) if isinstance(cameras, Cameras) else None,
        )
        fields = {"name": name, "cameras": cameras, "people": people, "keypoint_set": keypoint_set, "layout": layout}
        self._read(
            Source.checked(fields | arrays.names | {"arrays": arrays, "mirror": mirror, "masks": masks}),
            person,
            progress,
        )

    @classmethod
    def from_source(cls, source: Source, person: str | int | None, progress: Progress) -> "Take":
        """Read one person from the files that discovery found. Users call `bodyfit.read_take`."""
        take = cls.__new__(cls)
        take._read(source, person, progress)
        return take

    def _read(self, source: Source, person: str | int | None, progress: Progress) -> None:
        with single_blas_thread():
            recording = read_recording(source, progress.note)
            self._takes = extract_takes(recording, note=progress.note)
            self._person = _choose_person(self.people, person, recording.origin)
            check_take(recording, self.data)
        self._recording = replace(recording, time_offsets=self._takes.time_offsets)
        self.source = source.absolute().changed(arrays=NO_ARRAYS)
        """Where it was read from."""

    @property
    def data(self) -> TakeData:
        """Its `markers`, `views` and `depth`, in the form that the solver takes."""
        return self._takes.people[self._person]

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def fps(self) -> float:
        """Frames a second."""
        return self.data.fps

    @property
    def labels(self) -> tuple[str, ...]:
        """Of the markers, without the person's prefix."""
        return self.data.markers.labels

    @property
    def positions(self) -> Float[np.ndarray, "T K 3"]:
        """Of the markers, in metres, with NaN in gaps. They are read-only: make a new `Take` of a changed copy."""
        positions = self.data.markers.positions.view()
        positions.flags.writeable = False
        return positions

    @property
    def person(self) -> str:
        """Which of `people` this is."""
        return self._person

    @property
    def people(self) -> tuple[str, ...]:
        """Everyone in the recording, by label prefix or name. A person who is alone may have a blank one."""
        return tuple(self._takes.people)

    def positions_of(self, labels: Sequence[str]) -> Float[np.ndarray, "T K 3"]:
        """The positions of these markers in this order, in metres. One that the take lacks is NaN throughout.

        `take.positions_of(subject.markers)` gives frames in the order that a `Tracker` takes.
        """
        return self.data.markers.select(tuple(labels)).positions

    def with_person(self, person: str | int) -> "Take":
        """The take of another of `people`, by prefix, name or number from 0. Nothing is read again."""
        other = copy(self)
        other._person = _choose_person(self.people, person, self._recording.origin)
        check_take(self._recording, other.data)
        return other

    def extract(self, layout: Layout, edit_lines: Sequence[str] = ()) -> tuple[EditedTakes, str]:
        """Everyone's takes under another layout or further edits, and this person's prefix among them.

        Args:
            layout: Used in place of the take's own, unless it is empty.
            edit_lines: Edits to make after those of the take's edit file.
        """
        layout = layout if layout.markers else self.layout
        if layout == self.layout and not edit_lines:
            return self._takes, self._person
        takes = extract_takes(replace(self._recording, layout=layout), edit_lines)
        person = self._person if len(takes.people) > 1 else None
        return takes, _choose_person(tuple(takes.people), person, self._recording.origin)

    @property
    def layout(self) -> Layout:
        """What the layout file that it was read with says. Empty if there was none."""
        return self._recording.layout

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        camera_count = len(self.data.views.camera_names) if self.data.views else 0
        size = f"{len(self)} frames at {self.fps:g} Hz, {len(self.labels)} markers, {camera_count} cameras"
        return f"<Take {f'{self.name} {self.person}'.strip()}: {size}>"


def _choose_person(people: tuple[str, ...], person: str | int | None, origin: Path) -> str:
    if person is None:
        if len(people) > 1:
            raise InputError(f"{origin}: it holds {', '.join(map(repr, people))}. Choose one with `person`.")
        return people[0]
    if isinstance(person, str):
        by_folded_name = {name.casefold(): name for name in people}
        if person.casefold() not in by_folded_name:
            raise InputError(f"{origin}: {unknown('person', person, people)}")
        return person if person in people else by_folded_name[person.casefold()]
    if not 0 <= person < len(people):
        raise InputError(f"{origin}: `person` is {person}. It must be from 0 to {len(people) - 1}, or a name.")
    return people[person]

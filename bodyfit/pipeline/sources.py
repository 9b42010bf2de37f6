"""The files of one take, and reading them into a `Take` for each subject in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.model import default_body
from bodyfit.calibration.cameras.matching import camera_order
from bodyfit.calibration.models.motion_files import MOTION_SUFFIXES
from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.people import People
from bodyfit.capture.records import Record
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.subject import Layout
from bodyfit.capture.take import MarkerFile, Take, no_markers
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.editing import camera_of_edit, edited, edited_views
from bodyfit.cleanup.labels import tidied
from bodyfit.cleanup.markers import people_in
from bodyfit.cleanup.point_orders import point_names
from bodyfit.cleanup.views import on_clock, on_one_rig
from bodyfit.io.c3d import read_c3d
from bodyfit.io.cameras import camera_files, read_rig
from bodyfit.io.depth_images import telling_files
from bodyfit.io.edits_txt import read_edits
from bodyfit.io.files import check_points, digest, naming
from bodyfit.io.keypoints_json import json_views, place_on_video_clocks, read_json_keypoints
from bodyfit.io.keypoints_npz import read_keypoints
from bodyfit.io.layout_toml import read_layout
from bodyfit.io.marker_exports import EXPORT_SUFFIXES, read_marker_export
from bodyfit.io.take_npz import read_take_markers
from bodyfit.io.trc import read_trc
from bodyfit.io.video import Footage, view_names
from bodyfit.pipeline.depth import depth_of
from bodyfit.pipeline.motions import read_motion_markers

CAPTURE_READERS = {**dict.fromkeys(EXPORT_SUFFIXES, read_marker_export), ".trc": read_trc, ".c3d": read_c3d}
"""Where a take was exported in several ways, the later one wins."""
MARKER_READERS = CAPTURE_READERS | dict.fromkeys(MOTION_SUFFIXES, read_motion_markers) | {".npz": read_take_markers}
ONE_CAMERA = "one camera can't place a body in depth. Give a second camera, or markers."
SHORTEST_BASELINE = 0.02


class Source(Record):
    name: str
    markers: Path | None = None
    keypoints: Path | None = None
    cameras: Path | None = None
    videos: tuple[Path, ...] = ()
    depth: tuple[Path, ...] = ()
    """A folder of images for each depth camera."""
    people: People | None = None
    edits: Path | None = None
    layout: Path | None = None
    keypoint_set: str | None = None
    fps: float | None = None
    """Of keypoints in JSON, or of folders of images."""
    detected: bool = False
    """Whether `keypoints` is bodyfit's own file, made from the videos."""
    time_offsets: tuple[float, ...] | None = None
    """The cameras', once they have been found."""
    subject: str | None = None
    """Whose take the user says it is."""
    folder_subject: str | None = None
    """Whose take the folder tree suggests it is."""
    faults: dict[str, str] = {}
    """By field: why the folder leaves it in doubt."""

    def resolved(self, **fields: Any) -> "Source":
        """With the user's own choices, which settle those doubts."""
        return self.changed(**fields, faults={key: fault for key, fault in self.faults.items() if key not in fields})

    def absolute(self) -> "Source":
        """Workers may be in another folder."""
        paths = {key: path.absolute() for key, path in self if isinstance(path, Path)}
        lists = {key: tuple(path.absolute() for path in getattr(self, key)) for key in ("videos", "depth")}
        return self.changed(**paths, **lists)

    @property
    def people_named(self) -> tuple[str, ...]:
        return self.people if isinstance(self.people, tuple) and not self.markers else ()

    @property
    def people_count(self) -> int | None:
        return len(self.people) if isinstance(self.people, tuple) else self.people

    @property
    def data_files(self) -> dict[str, Path]:
        """Those that the fit depends on."""
        files = {"markers": self.markers, "keypoints": self.keypoints, "cameras": self.keypoints and self.cameras}
        files |= {"edits": self.edits, "layout": self.markers and self.layout}
        files |= {"depth": self.depth[0] if self.depth and not self.markers else None}
        return {kind: path for kind, path in files.items() if path}

    def files_of(self, kind: str) -> list[Path]:
        """Keypoints, cameras and depth can each spread over many."""
        path = self.data_files[kind]
        if kind == "depth":
            return [file for folder in self.depth for file in telling_files(folder)]
        if kind == "keypoints" and path.is_dir():
            return [file for files in json_views(path).values() for file in files]
        return camera_files(path, self.action) if kind == "cameras" else [path]

    def digests(self) -> dict[str, str]:
        return {kind: digest(*self.files_of(kind)) for kind in self.data_files}

    @property
    def action(self) -> str:
        """By which Fit3D files a take's cameras."""
        return (self.videos[0] if self.videos else self.origin or Path()).name.split(".")[0]

    @property
    def recordings(self) -> dict[str, Path]:
        return {kind: path for kind, path in self.data_files.items() if kind in ("markers", "keypoints")}

    def read_rig(self) -> Rig:
        if "cameras" in self.faults or self.cameras is None:
            missing = f"{self.origin}: no camera calibration was found for it. Give one with --cameras."
            raise InputError(self.faults.get("cameras", missing))
        rig = read_rig(self.cameras, self.action)
        if len(rig.names) > 1 and np.ptp(rig.cameras.positions, axis=0).max() < SHORTEST_BASELINE:
            raise InputError(
                f"{self.cameras}: its cameras are all in one place. Check its units or, if it gives only their lenses, "
                "place them with `bodyfit calibrate`."
            )
        return rig

    def read_edits(self) -> list[Edit]:
        return read_edits(self.edits) if self.edits else []

    def read_layout(self) -> Layout:
        return read_layout(self.layout, default_body()) if self.layout else Layout()

    @property
    def origin(self) -> Path | None:
        return self.markers or (None if self.detected else self.keypoints) or next(iter(self.videos), None)


def read_markers(source: Source, edits: Sequence[Edit]) -> MarkerFile:
    """Tidied and edited, but in the file's own unit."""
    assert source.markers is not None
    reader = MARKER_READERS.get(source.markers.suffix.lower())
    if reader is None:
        raise InputError(f"{source.markers}: not a marker file. Export it as one of {', '.join(MARKER_READERS)}.")
    file = tidied(reader(source.markers))
    with naming(source.edits or source.markers):
        return replace(file, markers=edited(file.markers, edits))


def read_takes(
    source: Source, note: Callable[[str], None] = lambda _: None, edits: Sequence[Edit] | None = None
) -> dict[str, Take]:
    """By their labels' prefix, which may be blank, or by number. The edits are by default those of its edit file."""
    if "keypoints" in source.faults:
        raise InputError(source.faults["keypoints"])
    takes = {}
    edits = source.read_edits() if edits is None else edits
    rig = source.read_rig() if source.keypoints else None
    of_views = [edit for edit in edits if camera_of_edit(edit, rig.names if rig else ()) is not None]
    of_markers = [edit for edit in edits if edit not in of_views and edit.action != "repair"]
    if source.markers:
        file = read_markers(source, of_markers)
        people, unnamed, _ = people_in(default_body(), file, source.read_layout(), str(source.markers), note)
        takes = {
            prefix: Take(source.name, file.fps, file.first_frame, markers, unnamed=unnamed if unnamed.labels else None)
            for prefix, markers in people.items()
        }
    elif of_markers and rig:
        raise InputError(f"`{of_markers[0]}`: {unknown('camera', of_markers[0].labels[0], rig.names)}")
    if rig:
        takes = _with_views(takes, source, rig, of_views, note)
    if not takes:
        raise InputError(
            f"{source.origin or source.name}: video alone needs its keypoints detected, which is turned off."
        )
    return takes


def read_any_keypoints(source: Source, note: Callable[[str], None] = lambda _: None) -> KeypointFile:
    """JSON has no frame rate or image size, so those are the videos'."""
    path = source.keypoints
    assert path is not None
    if path.is_dir() or path.suffix.lower() == ".json":
        keypoints, count, views = read_json_keypoints(path)
        with naming(path):
            order = camera_order(views, view_names(source.videos)) if source.videos else []
            footage = [Footage.of(source.videos[index]) for index in order]
            rates = [source.fps or own.fps for own in footage] or [source.fps]
            if not all(rates):
                raise InputError("JSON does not say its frame rate. Give it with --fps, or give the videos.")
            names = point_names(keypoints, count, source.keypoint_set, "/".join(path.parts[-2:]), note)
        keypoints = place_on_video_clocks(keypoints, footage)
        sizes = np.array([own.size for own in footage]) if footage else None
        return KeypointFile(keypoints, np.resize(np.array(rates, float), len(views)), names, views, sizes)
    file = read_keypoints(path)
    if source.keypoint_set and not file.names and file.keypoints.ndim > 3:
        with naming(path):
            return file._replace(
                names=point_names(file.keypoints, file.keypoints.shape[-2], source.keypoint_set, "", note)
            )
    return file


def _with_views(
    takes: dict[str, Take], source: Source, rig: Rig, edits: Sequence[Edit], note: Callable[[str], None]
) -> dict[str, Take]:
    path = source.videos[0].parent if source.detected else source.keypoints or Path()

    def told(message: str) -> None:
        note(f"{path}: {message}")

    file = read_any_keypoints(source, told)
    names = source.people_named
    with naming(path):
        crowd = Crowd.of(file, rig, told)
        if not takes and len(crowd.rig.names) < 2:
            raise InputError(ONE_CAMERA)
        found = on_one_rig(crowd, list(takes.values()), source.people_count, source.time_offsets)
        if not takes and len(found) < (source.people_count or 1):
            raise InputError(f"two cameras agree on {len(found)} of its {source.people_count} people. Check --people.")
    lead = next(filter(None, found))
    for _, correction in lead.corrections:
        told(correction)
    if not takes:
        fps = float((lead.rates * lead.strides).max())
        with naming(path):
            check_points(count := round(len(lead.keypoints) / lead.rates.max() * fps), len(lead.names))
        blank = Take(source.name, fps, 0, no_markers(count))
        numbered = [f"person{number + 1}" for number in range(len(found))] if len(found) > 1 else [""]
        takes = dict.fromkeys(names or numbered, blank)
    edits = [edit for edit in edits if edit.labels[0].casefold() in map(str.casefold, lead.rig.names)]
    takes = {
        prefix: replace(take, views=edited_views(on_clock(own, take.fps, len(take)), edits)) if own else take
        for (prefix, take), own in zip(takes.items(), found, strict=True)
    }
    if "depth" in source.data_files:
        depth = depth_of(source.depth, max(takes.values(), key=lambda take: take.seen.sum()), note)
        takes = {prefix: replace(take, depth=depth) for prefix, take in takes.items()}
    return takes

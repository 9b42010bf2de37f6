"""Where one take's data are, and parsing them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import InstanceOf

from bodyfit.body.model import default_body
from bodyfit.calibration.cameras.matching import camera_order, posed_views
from bodyfit.calibration.models.motion_files import MOTION_SUFFIXES, read_motion
from bodyfit.calibration.models.virtual_markers import virtual_markers
from bodyfit.capture.errors import InputError
from bodyfit.capture.people import People
from bodyfit.capture.records import Record
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.subject import Layout
from bodyfit.capture.take import MarkerFile, TakeData
from bodyfit.capture.wording import listing
from bodyfit.cleanup.labels import tidy_labels
from bodyfit.cleanup.point_orders import point_names
from bodyfit.io.c3d import read_c3d
from bodyfit.io.cameras import camera_files, read_rig
from bodyfit.io.depth_images import fingerprint_files
from bodyfit.io.edits_txt import read_edits
from bodyfit.io.files import digest, naming
from bodyfit.io.keypoint_clocks import place_on_video_clocks
from bodyfit.io.keypoints_json import json_views, read_json_keypoints
from bodyfit.io.keypoints_npz import read_keypoints
from bodyfit.io.layout_toml import read_layout
from bodyfit.io.marker_exports import EXPORT_SUFFIXES, read_marker_export
from bodyfit.io.take_npz import read_take_markers
from bodyfit.io.trc import read_trc
from bodyfit.io.video import Footage, view_names
from bodyfit.pipeline.arrays import Arrays
from bodyfit.pipeline.options import MirrorAxis
from bodyfit.pipeline.recording import Note, Recording, extract_takes, ignore


def read_motion_markers(path: Path) -> MarkerFile:
    """An animated skeleton, in BVH or FBX, as virtual markers."""
    return virtual_markers(default_body(), read_motion(path))


CAPTURE_READERS = {**dict.fromkeys(EXPORT_SUFFIXES, read_marker_export), ".trc": read_trc, ".c3d": read_c3d}
"""By suffix. Where a take was exported in several ways, the later one wins."""
MARKER_READERS = CAPTURE_READERS | dict.fromkeys(MOTION_SUFFIXES, read_motion_markers) | {".npz": read_take_markers}
SHORTEST_BASELINE = 0.02
"""Metres. Cameras that are all nearer to each other than this have not been placed."""
NO_ARRAYS = Arrays()


class Source(Record):
    """The files of one take, and what the user or the folder tree says of it."""

    name: str
    markers: Path | None = None
    keypoints: Path | None = None
    cameras: Path | None = None
    arrays: InstanceOf[Arrays] = NO_ARRAYS
    """Any of those three that the caller holds in memory. The path is then only a name for it."""
    videos: tuple[Path, ...] = ()
    depth: tuple[Path, ...] = ()
    """A folder of images for each depth camera."""
    masks: Path | None = None
    """With a folder of images for each camera."""
    people: People | None = None
    edits: Path | None = None
    layout: Path | None = None
    mirror: MirrorAxis | None = None
    keypoint_set: str | None = None
    fps: float | None = None
    """Of keypoints in JSON, or of folders of images."""
    detected: bool = False
    """Whether `keypoints` is bodyfit's own file, made from the videos."""
    time_offsets: tuple[float, ...] | None = None
    """The cameras', in seconds, once they have been found."""
    subject: str | None = None
    """Whose take the user says it is."""
    folder_subject: str | None = None
    """Whose take the folder tree suggests it is."""
    faults: dict[Literal["keypoints", "cameras"], str] = {}
    """The fields that the folder leaves in doubt, each with the error to raise if it is needed."""

    def with_choices(self, **fields: Any) -> "Source":
        """With fields that the user chose, which settles any doubt about those."""
        return self.changed(**fields, faults={key: fault for key, fault in self.faults.items() if key not in fields})

    def absolute(self) -> "Source":
        """With absolute paths, since workers may be in another folder."""
        paths = {key: path.absolute() for key, path in self if isinstance(path, Path)}
        lists = {key: tuple(path.absolute() for path in getattr(self, key)) for key in ("videos", "depth")}
        return self.changed(**(paths | self.arrays.names), **lists)

    @property
    def origin(self) -> Path | None:
        """The user's file that stands for the take: its markers, or else its keypoints, or else its first video."""
        return self.markers or (None if self.detected else self.keypoints) or next(iter(self.videos), None)

    @property
    def action(self) -> str:
        """The name under which Fit3D files this take's cameras."""
        path = self.videos[0] if self.videos else self.origin or Path()
        return path.name.split(".")[0]

    @property
    def likely_subject(self) -> str:
        """Whose take it seems to be before it is read. May be blank."""
        return self.subject or self.folder_subject or ""

    @property
    def people_named(self) -> tuple[str, ...]:
        """The names that the user gave to the people of a take with no markers."""
        return self.people if isinstance(self.people, tuple) and not self.markers else ()

    @property
    def people_count(self) -> int | None:
        return len(self.people) if isinstance(self.people, tuple) else self.people

    @property
    def data_files(self) -> dict[str, Path]:
        """The files that the fit depends on, by kind."""
        files = {
            "markers": self.markers,
            "keypoints": self.keypoints,
            "cameras": self.cameras if self.keypoints else None,
            "edits": self.edits,
            "layout": self.layout if self.markers else None,
            "depth": self.depth[0] if self.depth and self.keypoints else None,
        }
        return {kind: path for kind, path in files.items() if path}

    @property
    def recordings(self) -> dict[str, Path]:
        """Its marker and keypoint files, by kind."""
        return {kind: path for kind, path in self.data_files.items() if kind in ("markers", "keypoints")}

    def files_of(self, kind: str) -> list[Path]:
        """All the files of one kind. Keypoints, cameras and depth can each spread over many, and arrays have none."""
        path = getattr(self, kind)
        if not path or kind in self.arrays.names:
            return []
        if kind == "depth":
            return [file for folder in self.depth for file in fingerprint_files(folder)]
        if kind == "keypoints" and path.is_dir():
            return [file for files in json_views(path).values() for file in files]
        return camera_files(path, self.action) if kind == "cameras" else [path]

    def file_digests(self, kind: str) -> list[str]:
        """The SHA-256 of each file of one kind, or of the array that stands for them."""
        return [self.arrays.digest(kind)] if kind in self.arrays.names else list(map(digest, self.files_of(kind)))

    def digests(self) -> dict[str, str]:
        """One SHA-256 for each kind of `data_files`. Markers that are mirrored count as other markers."""
        digests = {
            kind: self.arrays.digest(kind) if kind in self.arrays.names else digest(*self.files_of(kind))
            for kind in self.data_files
        }
        return digests | ({"mirror": self.mirror} if self.mirror and self.markers else {})

    def without_unposed_videos(self) -> "Source":
        """Without the videos of cameras for which its calibration gives no place."""
        if self.videos:
            with suppress(InputError):  # It is raised again if the calibration is needed.
                kept = posed_views(view_names(self.videos), self.read_calibration())
                return self.changed(videos=tuple(self.videos[view] for view in kept) or self.videos)
        return self

    def read_rig(self) -> Rig:
        """The cameras of its calibration that have places. It raises as `read_calibration` does."""
        return self.read_calibration().posed

    def read_calibration(self) -> Rig:
        """All its cameras, even those that are unposed.

        Raises:
            InputError: It has none, or they can't be read, or they have not been placed.
        """
        if "cameras" in self.faults or self.cameras is None:
            missing = f"{self.origin}: no camera calibration was found for it. Give one with --cameras."
            raise InputError(self.faults.get("cameras", missing))
        rig = self.arrays.cameras or read_rig(self.cameras, self.action)
        if is_unplaced(rig):
            raise InputError(
                f"{self.cameras}: its cameras are all in one place. Check its units or, if it gives only their lenses, "
                "place them with `bodyfit calibrate`."
            )
        return rig


def is_unplaced(rig: Rig) -> bool:
    """Whether a calibration gives only the cameras' lenses, and so has them all in one place."""
    return len(rig.names) > 1 and np.ptp(rig.cameras.positions, axis=0).max() < SHORTEST_BASELINE


def read_recording(source: Source, note: Note = ignore) -> Recording:
    """Parse a take's files: its markers, keypoints, cameras, edit list and layout.

    Args:
        source: Where they are.
        note: Hears which order of keypoints was recognised.

    Raises:
        InputError: A file can't be read, or the take has neither markers nor keypoints.
    """
    if "keypoints" in source.faults:
        raise InputError(source.faults["keypoints"])
    if not source.recordings:
        raise InputError(
            f"{source.origin or source.name}: video alone needs its keypoints detected, which is turned off."
        )
    paths = source.data_files
    if source.detected:
        paths["keypoints"] = source.videos[0].parent

    def note_of_keypoints(message: str) -> None:
        note(f"{paths['keypoints']}: {message}")

    rig = source.read_calibration() if source.keypoints else None
    if rig and rig.unposed:
        note(f"{source.cameras}: it gives no place for {listing(rig.unposed)}, whose views are not used.")
    return Recording(
        name=source.name,
        paths=paths,
        edits=tuple(read_edits(source.edits)) if source.edits else (),
        rig=rig and rig.posed,
        markers=_read_markers(source, note) if source.markers else None,
        layout=read_layout(paths["layout"], default_body()) if "layout" in paths else Layout(),
        keypoints=read_any_keypoints(source, note_of_keypoints, rig) if rig else None,
        depth=source.depth if "depth" in paths else (),
        masks=source.masks,
        people_count=source.people_count,
        people_names=source.people_named,
        time_offsets=source.time_offsets,
    )


def read_takes(source: Source, note: Note = ignore) -> dict[str, TakeData]:
    """`read_recording`, then `extract_takes`: each person's take, by the prefix of their labels."""
    return extract_takes(read_recording(source, note), note=note).people


def read_any_keypoints(source: Source, note: Note = ignore, rig: Rig | None = None) -> KeypointFile:
    """A take's keypoints, from npz or JSON, without the views of any cameras that are unposed in `rig`.

    JSON has no frame rate, so that is the videos'.
    """
    path = source.keypoints
    assert path is not None
    if not source.arrays.keypoints and (path.is_dir() or path.suffix.lower() == ".json"):
        return _read_json_with_videos(path, source, note, rig)
    file = _of_posed_cameras(source.arrays.keypoints or read_keypoints(path), rig)
    if source.keypoint_set and not file.names and file.keypoints.ndim > 3:
        with naming(path):
            names = point_names(file.keypoints, file.keypoints.shape[-2], source.keypoint_set, "", note)
        return file._replace(names=names)
    return file


def _of_posed_cameras(file: KeypointFile, rig: Rig | None) -> KeypointFile:
    if not (rig and rig.unposed):
        return file
    return file.select(posed_views(file.views or [""] * len(file.keypoints), rig))


def _read_json_with_videos(path: Path, source: Source, note: Note, rig: Rig | None) -> KeypointFile:
    file, point_count, usual_set = read_json_keypoints(path)
    file = _of_posed_cameras(file, rig)
    with naming(path):
        order = camera_order(file.views or (), view_names(source.videos)) if source.videos else []
        videos = [Footage.of(source.videos[index]) for index in order]
        rates = [source.fps or video.fps for video in videos] or [source.fps]
        if not all(rates):
            raise InputError("JSON does not say its frame rate. Give it with --fps, or give the videos.")
        told = source.keypoint_set or usual_set
        names = point_names(file.keypoints, point_count, told, "/".join(path.parts[-2:]), note)
    return file._replace(
        keypoints=place_on_video_clocks(file.keypoints, videos),
        fps=np.resize(np.array(rates, float), len(file.keypoints)),
        names=names,
        sizes=np.array([video.size for video in videos]) if videos and file.sizes is None else file.sizes,
    )


def _read_markers(source: Source, note: Note) -> MarkerFile:
    assert source.markers is not None
    file = tidy_labels(source.arrays.markers or _read_marker_file(source.markers))
    for sentence in file.notes:
        note(f"{source.markers}: {sentence}")
    if not source.mirror:
        return file
    note(f"{source.markers}: its {source.mirror} coordinates are negated, as asked.")
    signs = np.array([-1 if axis == source.mirror else 1 for axis in "xyz"], np.float32)
    return replace(file, markers=replace(file.markers, positions=file.markers.positions * signs))


def _read_marker_file(path: Path) -> MarkerFile:
    reader = MARKER_READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: not a marker file. Export it as one of {', '.join(MARKER_READERS)}.")
    return reader(path)

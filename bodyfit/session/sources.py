"""The files of one take, and reading them into a `Take` for each subject in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bodyfit.body.model import default_body
from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Layout
from bodyfit.capture.take import MarkerFile, Take, Views, no_markers
from bodyfit.cleanup.editing import edited, names_camera, without_views
from bodyfit.cleanup.labels import tidied
from bodyfit.cleanup.markers import people_in
from bodyfit.cleanup.views import resampled, views_of
from bodyfit.geometry.projection import Cameras
from bodyfit.io.c3d import read_c3d
from bodyfit.io.cameras_toml import read_cameras
from bodyfit.io.edits_txt import read_edits
from bodyfit.io.keypoints_npz import read_keypoints
from bodyfit.io.layout_toml import read_layout
from bodyfit.io.marker_exports import EXPORT_SUFFIXES, read_marker_export
from bodyfit.io.take_npz import read_take_markers
from bodyfit.io.trc import read_trc

MARKER_READERS = {".c3d": read_c3d, ".trc": read_trc, ".npz": read_take_markers}
MARKER_READERS |= dict.fromkeys(EXPORT_SUFFIXES, read_marker_export)
MOST_FRAMES = 2_000_000
"""Over four hours at 120 Hz."""


class Source(Record):
    name: str
    markers: Path | None = None
    keypoints: Path | None = None
    cameras: Path | None = None
    videos: tuple[Path, ...] = ()
    edits: Path | None = None
    layout: Path | None = None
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
        return self.changed(**paths, videos=tuple(path.absolute() for path in self.videos))

    @property
    def data_files(self) -> dict[str, Path]:
        """Those that the fit depends on."""
        files = {"markers": self.markers, "keypoints": self.keypoints, "cameras": self.keypoints and self.cameras}
        files |= {"edits": self.edits, "layout": self.markers and self.layout}
        return {kind: path for kind, path in files.items() if path}

    @property
    def recordings(self) -> dict[str, Path]:
        return {kind: path for kind, path in self.data_files.items() if kind in ("markers", "keypoints")}

    def read_edits(self) -> list[Edit]:
        return read_edits(self.edits) if self.edits else []

    def read_layout(self) -> Layout:
        return read_layout(self.layout, default_body()) if self.layout else Layout()

    @property
    def origin(self) -> Path | None:
        return self.markers or self.keypoints or next(iter(self.videos), None)


def read_markers(source: Source, edits: Sequence[Edit]) -> MarkerFile:
    """Tidied and edited, but in the file's own unit."""
    assert source.markers is not None
    if (reader := MARKER_READERS.get(source.markers.suffix.lower())) is None:
        raise InputError(f"{source.markers}: not a .c3d, .trc, .csv or .tsv file. Export the markers as one of those.")
    file = tidied(reader(source.markers))
    try:
        return replace(file, markers=edited(file.markers, edits))
    except InputError as error:
        raise InputError(f"{source.edits or source.markers}: {error}") from error


def read_takes(
    source: Source, note: Callable[[str], None] = lambda _: None, edits: Sequence[Edit] | None = None
) -> dict[str, Take]:
    """By the prefix of their marker labels, which may be blank. The edits are by default those of its edit file."""
    for field, fault in source.faults.items():
        if field == "keypoints" or source.keypoints:
            raise InputError(fault)
    takes, edits = {}, source.read_edits() if edits is None else edits
    camera_names = read_cameras(source.cameras)[1] if edits and source.keypoints and source.cameras else ()
    of_markers = [edit for edit in edits if not names_camera(edit, camera_names) and edit.action != "repair"]
    if source.markers:
        file = read_markers(source, of_markers)
        people, unnamed, _ = people_in(default_body(), file, source.read_layout(), str(source.markers), note)
        takes = {
            prefix: Take(source.name, file.fps, file.first_frame, markers, unnamed=unnamed if unnamed.labels else None)
            for prefix, markers in people.items()
        }
    elif of_markers:
        raise InputError(f"`{of_markers[0]}`: {source.name} has no markers. Its cameras are {', '.join(camera_names)}.")
    if source.keypoints:
        ((prefix, take),) = _with_views(takes, source, source.keypoints, note).items()
        dropped = [edit for edit in edits if names_camera(edit, camera_names)]
        takes = {prefix: replace(take, views=take.views and without_views(take.views, dropped))}
    if not takes:
        raise InputError(
            f"{source.origin or source.name}: video alone can't be fitted. Give its keypoints, as an npz file."
        )
    if max(map(len, takes.values())) > MOST_FRAMES:
        raise InputError(f"{source.origin}: it has more than {MOST_FRAMES:,} frames. Split the take.")
    return takes


def views_on_clock(
    path: Path, cameras: Cameras, names: tuple[str, ...], offsets: Sequence[float], fps: float, count: int
) -> Views:
    file = read_keypoints(path)
    return resampled(views_of(file, cameras, names, str(path), lambda _: None), file.fps, fps, count)


def _with_views(takes: dict[str, Take], source: Source, path: Path, note: Callable[[str], None]) -> dict[str, Take]:
    if source.cameras is None:
        raise InputError(f"{path}: no camera calibration was found for it. Give a Pose2Sim TOML file with --cameras.")
    if len(takes) > 1:
        raise InputError(f"{path}: {source.markers} holds {len(takes)} people, and these keypoints could be anyone's.")
    file = read_keypoints(path)
    views = views_of(file, *read_cameras(source.cameras), str(path), note)
    if not takes:
        if len(views.camera_names) < 2:
            raise InputError(f"{path}: one camera can't place a body in depth. Give a second camera, or markers.")
        return {"": Take(source.name, file.fps, 0, no_markers(len(views.pixels)), views)}
    ((prefix, take),) = takes.items()
    if abs(len(views.pixels) / file.fps - len(take) / take.fps) > 0.25:
        seconds = f"{len(views.pixels) / file.fps:.1f} s and the markers {len(take) / take.fps:.1f} s"
        note(f"{path}: the keypoints last {seconds}. They are taken to start together.")
    return {prefix: replace(take, views=resampled(views, file.fps, take.fps, len(take)))}

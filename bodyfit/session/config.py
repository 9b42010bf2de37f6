"""`session.toml`: what a session holds and how to fit it. Paths in it are relative to its folder."""

from pathlib import Path
from typing import Any, Literal

from bodyfit.capture.people import People
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Traits
from bodyfit.capture.wording import fold_name
from bodyfit.io.toml_records import read_record
from bodyfit.pipeline.options import DetectionRate, Layer, MirrorAxis, Override, Rate

FILE_NAME = "session.toml"
LEVELS_ABOVE = 2
"""How far above the folder given its session's file and cameras are sought."""


class SubjectEntry(Layer, Traits):
    """A table under `[subjects]`: one subject's traits, and options for all their takes."""

    scan: Path | None = None
    file: Path | None = None
    """A subject saved by another run, used in place of calibrating."""


class TakeEntry(Record):
    """A table of `[[takes]]`. It amends the take with this marker file, keypoint file or name, or adds a take."""

    name: str
    subject: str | None = None
    markers: Path | None = None
    keypoints: Path | None = None
    cameras: Path | None = None
    videos: tuple[Path, ...] | None = None
    depth: tuple[Path, ...] | None = None
    masks: Path | None = None
    people: People | None = None
    edits: Path | None = None
    layout: Path | None = None
    mirror: MirrorAxis | None = None
    keypoint_set: str | None = None
    fps: Rate | None = None
    skip: bool = False


class Config(Layer):
    """The content of `session.toml`."""

    format_version: Literal[1] = 1
    cameras: Path | None = None
    model: Path | None = None
    layout: Path | None = None
    mirror: MirrorAxis | None = None
    keypoint_set: str | None = None
    fps: Rate | None = None
    detection_rate: DetectionRate | None = None
    people: People | None = None
    subjects: dict[str, SubjectEntry] = {}
    takes: tuple[TakeEntry, ...] = ()
    overrides: tuple[Override, ...] = ()

    def with_spelling(self, subject: str) -> "Config":
        """With this subject's settings under that very name, whatever the letter case in which it was typed."""
        alike = [entry for name, entry in self.subjects.items() if fold_name(name) == fold_name(subject)]
        return self.changed(subjects={subject: alike[0]} | self.subjects) if alike else self


def read_config(folder: Path) -> Config:
    """A folder's `session.toml` with its paths made absolute, or the defaults if it has none."""
    path = folder / FILE_NAME
    return _resolve_paths(read_record(path, Config), folder.absolute()) if path.exists() else Config()


def _resolve_paths(value: Any, folder: Path) -> Any:
    """With every path in it taken from `folder`."""
    if isinstance(value, Path):
        return folder / Path(str(value).replace("\\", "/")).expanduser()
    if isinstance(value, Record):
        return value.changed(**_resolve_paths({key: getattr(value, key) for key in value.model_fields_set}, folder))
    if isinstance(value, dict):
        return {key: _resolve_paths(item, folder) for key, item in value.items()}
    return tuple(_resolve_paths(item, folder) for item in value) if isinstance(value, tuple) else value

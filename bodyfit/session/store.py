"""The output folder.

    OUT/<take>/<subject>.fit.npz, .take.npz, .json    the current fit, the data it was fitted to, and its quality
    OUT/<take>/versions/<subject>/<key>/…             the same three for fits with other settings
    OUT/subjects/<subject>.toml, OUT/overrides.toml

A fit's key is a hash of all that it depends on. Every fit is first written as a version, its .json last, and then
copied into place before that version is removed, so an interruption or a full disk loses nothing that was finished.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import Quality
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Subject
from bodyfit.io.files import DRAFT_PATTERN, copy_file, digest, file_name, read_text, visible_paths, write_text
from bodyfit.io.subject_toml import read_subject, update_subject, write_subject
from bodyfit.io.toml_records import entry, inline, read_record
from bodyfit.session.layers import KeptOverrides

STATE_FOLDER = ".bodyfit"
PAGE_FOLDERS = ("report", "compare")
VERSIONS_KEPT = 10
SUFFIXES = (".take.npz", ".fit.npz", ".json")
SUCCESSOR_FILE = "replaced_by.txt"
"""In the folder of a version that was once the current fit: the key of the fit that took its place."""


class Summary(Record):
    """The content of a fit's .json file. It is written last, so it also shows that the fit is whole."""

    key: str
    """See `Job.key`."""
    frames: tuple[int, int]
    """Of the take."""
    recordings: dict[str, str]
    """The marker and keypoint files, relative to the fit's folder, and their hashes."""
    quality: Quality


@dataclass(frozen=True)
class FitFiles:
    """Where one fit's three files are."""

    folder: Path
    subject: str

    def path(self, suffix: str = ".fit.npz") -> Path:
        """One of the three files, by its suffix."""
        return self.folder / f"{self.subject}{suffix}"

    def summary(self) -> Summary | None:
        """Read the fit's summary. None unless all three files are there."""
        if all(self.path(suffix).exists() for suffix in SUFFIXES):
            with suppress(ValueError):
                return Summary.model_validate_json(self.path(".json").read_bytes())
        return None

    def version(self, key: str) -> "FitFiles":
        """The files of the version with this key."""
        return FitFiles(self.folder / "versions" / self.subject / key, self.subject)

    def versions(self) -> list["FitFiles"]:
        """Those that are whole, the newest first."""
        folders = sorted(self.version("*").folder.parent.glob("*"), key=lambda folder: -folder.stat().st_mtime_ns)
        return [files for files in (self.version(folder.name) for folder in folders) if files.summary()]

    def predecessor(self, key: str) -> "FitFiles | None":
        """The version whose place the fit with this key last took, if it is still kept."""
        notes = (files.folder / SUCCESSOR_FILE for files in self.versions())
        matching = [note for note in notes if note.exists() and note.read_text() == key]
        return self.version(max(matching, key=lambda note: note.stat().st_mtime_ns).parent.name) if matching else None

    def make_current(self, key: str) -> None:
        """Put the version with this key in place of the current fit, which becomes a version."""
        current = self.summary()
        if current:
            self._copy_to(self.version(current.key))
            write_text(self.version(current.key).folder / SUCCESSOR_FILE, key)
        self.version(key)._copy_to(self)
        shutil.rmtree(self.version(key).folder)

    def forget_old_versions(self) -> None:
        """Delete all but the newest `VERSIONS_KEPT` versions."""
        versions = sorted(self.version("*").folder.parent.glob("*"), key=lambda folder: -folder.stat().st_mtime_ns)
        for folder in versions[VERSIONS_KEPT:]:
            shutil.rmtree(folder)
        with suppress(OSError):
            self.version("*").folder.parent.rmdir()
            (self.folder / "versions").rmdir()

    def _copy_to(self, other: "FitFiles") -> None:
        other.path(".json").unlink(missing_ok=True)
        for suffix in SUFFIXES:
            copy_file(self.path(suffix), other.path(suffix))


@dataclass(frozen=True)
class Store:
    """An output folder."""

    root: Path

    def place(self, take: str, subject: str) -> FitFiles:
        """Where a subject's fit of a take goes. A take that is named like a folder of pages gets an underscore."""
        return FitFiles(self.root / (file_name(take) + "_" * (file_name(take).casefold() in PAGE_FOLDERS)), subject)

    def summary(self, files: FitFiles) -> Summary | None:
        """Of the current fit that has these files, if there is one."""
        return files.summary()

    def subject_file(self, name: str) -> Path:
        return self.root / "subjects" / f"{name}.toml"

    def subject_files(self) -> list[Path]:
        """The file of each saved subject."""
        return visible_paths((self.root / "subjects").glob("*.toml"))

    def save_subject(self, subject: Subject) -> Subject:
        """Save a subject, and return it as its file gives it back. A file that it replaces is kept in earlier/."""
        path = self.subject_file(subject.name)
        if not path.exists():
            write_subject(path, subject)
        elif read_subject(path).changed(name=subject.name) == subject:
            return subject
        else:
            self.keep_earlier_subject(subject.name)
            update_subject(path, subject)
        return read_subject(path)

    def keep_earlier_subject(self, name: str) -> None:
        """Copy a subject's file to earlier/, before it is replaced or edited."""
        path = self.subject_file(name)
        write_text(path.parent / "earlier" / f"{name}.{digest(path)[:8]}.toml", read_text(path))

    def state(self, name: str) -> dict:
        """Read a JSON file of the state folder. State only saves work, so a missing or damaged file is empty."""
        with suppress(OSError, ValueError):
            state = json.loads((self.root / STATE_FOLDER / f"{name}.json").read_bytes())
            if isinstance(state, dict):
                return state
        return {}

    def save_state(self, name: str, state: dict) -> None:
        """Write a JSON file of the state folder, if it has changed."""
        if state != self.state(name):
            write_text(self.root / STATE_FOLDER / f"{name}.json", json.dumps(state))

    def overrides(self) -> KeptOverrides:
        """Read what earlier commands asked for."""
        path = self.root / "overrides.toml"
        return read_record(path, KeptOverrides) if path.exists() else KeptOverrides()

    def save_overrides(self, kept: KeptOverrides) -> None:
        """Write `overrides.toml`, if it has changed."""
        if kept == self.overrides():
            return
        lines = ["# Settings from earlier commands, oldest first. --undo drops a take's last, --reset all of them.", ""]
        lines.append(entry("format_version", kept.format_version))
        if kept.detection_rate is not None:
            lines.append(entry("detection_rate", kept.detection_rate))
        lines += ["", "[takes]"]
        for name, overrides in kept.takes.items():
            fields = [override.model_dump(mode="json", exclude_defaults=True) for override in overrides]
            lines.append(f"{inline(name)} = {inline(fields)}")
        if kept.files:
            lines += ["", "[files]", *(entry(*item) for item in kept.model_dump(mode="json")["files"].items())]
        write_text(self.root / "overrides.toml", "\n".join(lines) + "\n")

    @contextmanager
    def locked(self, progress: Progress) -> Iterator[None]:
        """Hold the folder for one run, waiting for any other to end. The lock dies with its process.

        Raises:
            InputError: The folder can't be written to.
        """
        try:
            (self.root / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.root}: {error.strerror}. Give a folder that can be written to with -o.") from error
        lock = FileLock(self.root / STATE_FOLDER / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            progress.note(f"Another run is using {self.root}. Waiting for it to end.")
            lock.acquire()
        try:
            yield
        finally:
            for depth in (0, 1, 4):  # Drafts that killed processes left.
                for draft in self.root.glob("*/" * depth + DRAFT_PATTERN):
                    draft.unlink(missing_ok=True)
            lock.release()


@dataclass(frozen=True)
class EmptyStore(Store):
    """Stands in for an output folder when planning without one. It has no subjects, fits, state or overrides."""

    root: Path = Path(os.devnull)

    def summary(self, files: FitFiles) -> Summary | None:
        return None

    def subject_files(self) -> list[Path]:
        return []

    def state(self, name: str) -> dict:
        return {}

    def overrides(self) -> KeptOverrides:
        return KeptOverrides()

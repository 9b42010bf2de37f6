"""Where each take of an output folder came from, whether it is still there, and why it could not be fitted.

Each run of `bodyfit fit` writes this to `OUT/.bodyfit/takes.json`. `session.catalogue` reads it for the others.

A take counts as deleted only if its recording is missing while another one from the same *home* is in place. Its home
is the folder that was given to `bodyfit fit` or, if the path crosses a link or a mount point below that, the last of
those. When a whole home is missing, its disk is taken to be away, and its takes stay listed.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from bodyfit.capture.records import Record
from bodyfit.session.store import Store

STATE_NAME = "takes"


class Origin(Record):
    """Where one person's take was when `bodyfit fit` last saw it. Paths count from the output folder."""

    recording: str | None = None
    """The user's file that stands for the take. None for arrays."""
    home: str | None = None
    deleted: bool = False
    """Whether a run found it deleted. It then stays so while its disk is away."""
    replaced_by: str | None = None
    """The subject/take that this recording is now fitted as."""
    error: str = ""
    """Why the last run wrote no fit of it."""


class Origins(Record):
    """The content of `takes.json`, by subject/take."""

    fits: dict[str, Origin] = {}
    failures: dict[str, Origin] = {}

    @staticmethod
    def read(store: Store) -> "Origins":
        """Those of an output folder. One that 0.3.0 wrote has only its failures' messages."""
        with suppress(ValueError):
            state = store.state(STATE_NAME)
            if state:
                return Origins.model_validate(state)
            errors = TypeAdapter(dict[str, str]).validate_python(store.state("failures"))
            return Origins(failures={name: Origin(error=error) for name, error in errors.items()})
        return Origins()

    def write(self, store: Store) -> None:
        store.save_state(STATE_NAME, {"fits": {}} | self.model_dump(exclude_defaults=True))


class Presence:
    """Which recordings are in place now. Each is looked for once."""

    def __init__(self, out: Path, origins: Iterable[Origin]) -> None:
        self._out = out.resolve()
        recordings = {origin.recording for origin in origins if origin.recording}
        self._present = {recording for recording in recordings if os.path.lexists(self._path(recording))}
        self._homes_in_place = {folder for recording in self._present for folder in self._path(recording).parents}

    def is_missing(self, origin: Origin) -> bool:
        """Whether its recording was deleted, renamed, or is on a disk that is away."""
        return origin.recording is not None and origin.recording not in self._present

    def is_deleted(self, origin: Origin) -> bool:
        """Whether its recording is missing from a folder that is there."""
        home_is_there = origin.home is not None and self._path(origin.home) in self._homes_in_place
        return self.is_missing(origin) and (origin.deleted or home_is_there)

    def _path(self, relative: str) -> Path:
        return Path(os.path.normpath(self._out / relative))


def origin_of(recording: Path | None, inputs: Sequence[Path], out: Path, earlier: Origin | None = None) -> Origin:
    """Describe where a recording is.

    Args:
        recording: An absolute path, or None for arrays.
        inputs: The files and folders that the command named.
        out: The output folder.
        earlier: Its origin so far. A wider home is kept, so that refitting one file does not narrow it.
    """
    if recording is None:
        return Origin()
    out = out.resolve()
    recording = Path(os.path.normpath(recording))
    given = {Path(os.path.normpath((path if path.is_dir() else path.parent).absolute())) for path in inputs}
    if earlier and earlier.home:
        given.add(Path(os.path.normpath(out / earlier.home)))
    widest = next((folder for folder in reversed(recording.parents) if folder in given), recording.parent)
    home = next(folder for folder in recording.parents if folder == widest or folder.is_symlink() or folder.is_mount())
    return Origin(recording=os.path.relpath(recording, out), home=os.path.relpath(home, out))


def with_deletions(origins: Mapping[str, Origin], presence: Presence) -> dict[str, Origin]:
    """The same origins, each saying whether it is now deleted."""
    return {name: origin.changed(deleted=presence.is_deleted(origin)) for name, origin in origins.items()}

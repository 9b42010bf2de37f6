"""Writing a release over an earlier one: only what changed is written, and only its own files are ever deleted."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from bodyfit.capture.errors import InputError
from bodyfit.io.files import DRAFT_PATTERN, check_empty, digest, read_text, writing

CHECKSUMS = "SHA256SUMS"
DATASHEET = "DATASHEET.md"
JOURNAL = ".unfinished"
"""Lists each file before it is written, so that the run after an interrupted one knows it for the release's."""


class Changes(NamedTuple):
    """How many of a release's files a run wrote, found up to date, and deleted."""

    written: int
    unchanged: int
    deleted: int


class ReleaseFolder:
    """A release that is being written. Names are paths within it.

    Raises:
        InputError: The folder holds something else, or its datasheet has been edited.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checksums: dict[str, str] = {}
        self._written_count = 0
        self._earlier = {line[66:]: line[:64] for line in self._lines(CHECKSUMS)}
        is_unfinished = (folder / JOURNAL).is_file()
        if not (is_unfinished or self._earlier.keys() >= {DATASHEET, "load.py"}):
            check_empty(folder, "nothing else is released with it")
        datasheet = folder / DATASHEET
        is_ours = DATASHEET in self._lines(JOURNAL)
        if datasheet.exists() and not is_ours and digest(datasheet) != self._earlier.get(DATASHEET):
            raise InputError(f"{datasheet} has been edited. Move your text to a file for --about, and delete this one.")

    def put(self, name: str, content: bytes) -> None:
        if self._is_new(name, hashlib.sha256(content).hexdigest()):
            with writing(self.folder / name) as handle:
                handle.write(content)

    def put_json(self, name: str, document: Any) -> None:
        self.put(name, (json.dumps(document, indent=1, allow_nan=False) + "\n").encode())

    def copy(self, name: str, source: Path) -> None:
        """A true copy: through a link, a change to the release would change the source."""
        if self._is_new(name, digest(source)):
            with source.open("rb") as original, writing(self.folder / name) as handle:
                shutil.copyfileobj(original, handle)

    def finish(self) -> Changes:
        """Delete what earlier runs wrote and this one did not, and write the checksums."""
        stale_names = {*self._earlier, *self._lines(JOURNAL)} - {CHECKSUMS, *self._checksums}
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        stale = [path for path in files if self._name_of(path) in stale_names or path.match(DRAFT_PATTERN)]
        for path in stale:
            path.unlink()
            for parent in path.relative_to(self.folder).parents[:-1]:
                if not any((self.folder / parent).iterdir()):
                    (self.folder / parent).rmdir()
        self.put(CHECKSUMS, "".join(f"{sha256}  {name}\n" for name, sha256 in sorted(self._checksums.items())).encode())
        (self.folder / JOURNAL).unlink(missing_ok=True)
        return Changes(self._written_count, len(self._checksums) - self._written_count, len(stale))

    def _is_new(self, name: str, sha256: str) -> bool:
        """Count a file as the release's, and say whether it has to be written."""
        if name in self._checksums:
            raise InputError(f"Two takes would both be released as {name}. Rename one.")
        self._checksums[name] = sha256
        path = self.folder / name
        if path.is_file() and digest(path) == sha256:
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / JOURNAL).open("a", encoding="utf-8") as journal:
            print(name, file=journal)
        self._written_count += 1
        return True

    def _name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _lines(self, name: str) -> list[str]:
        path = self.folder / name
        return read_text(path).split("\n") if path.is_file() else []

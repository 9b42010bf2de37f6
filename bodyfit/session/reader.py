"""Reading each take of a run once.

The survey, the calibration and the fit all need a take's data, at different times and in different processes. Whichever
comes first parses the files, and the result is kept for the others: in memory up to a budget, and beyond that in a
temporary file. That file has no name, so nothing else can write to it, and it vanishes when the run ends in any way.
"""

import pickle
import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from bodyfit.pipeline.recording import EditedTakes, Recording, extract_takes
from bodyfit.pipeline.sources import Source, read_recording
from bodyfit.session.workers import Workers

MEMORY_BUDGET = 128 * 2**20
"""Bytes. That holds about a quarter of an hour of 53 markers at 120 Hz."""


class TakeReader:
    """The parsed takes of one run. Its methods may be called from several threads.

    Args:
        spill_folder: Where to keep what exceeds the budget. With None, or a full disk, that is parsed again if needed.
    """

    def __init__(self, spill_folder: Path | None) -> None:
        self._may_spill = spill_folder is not None
        folder = str(spill_folder) if spill_folder else None
        self._spool = SpooledTemporaryFile(MEMORY_BUDGET, dir=folder)  # noqa: SIM115  Until `close`.
        self._spans: dict[Hashable, tuple[int, int]] = {}
        self._spool_lock = threading.Lock()
        self._take_locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def keep(self, source: Source, recording: Recording, takes: EditedTakes) -> None:
        """Keep a parsed recording, and its people with only the edits of its edit file made."""
        self._put(_key_of(source), recording)
        self._put((_key_of(source), ()), takes)

    def recording(self, source: Source) -> Recording:
        """A take's parsed files."""
        return self._get(_key_of(source)) or read_recording(source)

    def takes(self, source: Source, edit_lines: Sequence[str], workers: Workers) -> EditedTakes:
        """Everyone's part of a take.

        Args:
            source: The take.
            edit_lines: Edits to make after those of its edit file.
            workers: They do whatever has not been done yet.
        """
        with self._spool_lock:
            take_lock = self._take_locks[_key_of(source)]
        with take_lock:
            key = (_key_of(source), tuple(edit_lines))
            takes = self._get(key)
            if takes is None:
                recording = self._get(_key_of(source))
                if recording is None:
                    recording, takes = workers.run(_read_and_extract, source, edit_lines)
                    self._put(_key_of(source), recording)
                else:
                    takes = workers.run(extract_takes, recording, edit_lines)
                self._put(key, takes)
            return takes

    def close(self) -> None:
        """Free the memory and the temporary file."""
        self._spans.clear()
        with suppress(OSError):  # Closing tries again to write what a full disk refused.
            self._spool.close()

    def _put(self, key: Hashable, value: object) -> None:
        content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._spool_lock:
            if self._spool.closed:
                return
            try:
                start = self._spool.seek(0, 2)
                if self._may_spill or start + len(content) <= MEMORY_BUDGET:
                    self._spool.write(content)
                    self._spool.flush()
                    self._spans[key] = (start, len(content))
            except OSError:
                self.close()  # The fits need the room more.

    def _get(self, key: Hashable) -> Any:
        with self._spool_lock:
            if key not in self._spans:
                return None
            start, size = self._spans[key]
            self._spool.seek(start)
            content = self._spool.read(size)
        return pickle.loads(content)


def _key_of(source: Source) -> Hashable:
    return source.name, tuple(source.data_files.items())


def _read_and_extract(source: Source, edit_lines: Sequence[str]) -> tuple[Recording, EditedTakes]:
    recording = read_recording(source)
    return recording, extract_takes(recording, edit_lines)

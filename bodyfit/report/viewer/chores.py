"""The viewer's slow work, which is done in a worker process so that playing stays smooth."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bodyfit.capture.errors import BodyfitError
from bodyfit.report.session_page import FEW_FRAMES, show_new_marks
from bodyfit.session.assessing import assessment_of
from bodyfit.session.outcomes import as_bodyfit_error
from bodyfit.session.saved import SavedFit
from bodyfit.session.workers import ThisProcess, Workers


class Chores:
    """Assesses fits so that they can be ranked, and shows new marks in the report.

    Args:
        out: The output folder.
        frame_count: Of all its fits. With few, no worker is started.
    """

    def __init__(self, out: Path, frame_count: int) -> None:
        self.errors: dict[Path, str] = {}
        """Why these fits could not be assessed."""
        self.done = 0
        self._out = out
        self._workers = ThisProcess() if frame_count < FEW_FRAMES else Workers(1)
        self._to_assess: dict[Path, None] = {}
        self._marked: set[str] = set()
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def assess(self, paths: Iterable[Path]) -> None:
        with self._changed:
            self._to_assess |= dict.fromkeys(paths)
            self._changed.notify()

    def update_report(self, take: str) -> None:
        with self._changed:
            self._marked.add(take)
            self._changed.notify()

    def close(self) -> None:
        """Stop, once the report shows every mark."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        if self._marked:
            show_new_marks(self._out, self._marked)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._marked or self._to_assess)
                if self._is_closed:
                    return
                marked = self._marked
                self._marked = set()
                path = next(iter(self._to_assess), None)
            if marked:
                with suppress(BodyfitError, OSError):  # The marks are stored, and the next report shows them.
                    self._workers.run(show_new_marks, self._out, marked)
            if path:
                try:
                    self._workers.run(_assess, path)
                except Exception as error:
                    self.errors[path] = str(as_bodyfit_error(error))
                with self._changed:
                    del self._to_assess[path]
                    self.done += 1


def _assess(path: Path) -> None:
    assessment_of(SavedFit(path))

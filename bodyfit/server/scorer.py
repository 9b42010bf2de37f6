"""Scoring the queued submissions, oldest first, away from the requests."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bodyfit.io.benchmark_files import TrackName
from bodyfit.server.ledger import Ledger, Outcome, State, Submission
from bodyfit.server.tracks import Track, score_upload
from bodyfit.session.workers import Workers

FAILURE = "The server could not score it. This does not count against your quota. Tell the organiser."
RETRY_SECONDS = 5
"""After the ledger could not be read or written, as on a full disk."""

_log = logging.getLogger(__name__)


class Scorer:
    """A thread that hands each submission to a worker process, so that parsing and scoring hold up no request."""

    def __init__(self, ledger: Ledger, tracks: Mapping[TrackName, Track]) -> None:
        self._ledger = ledger
        self._tracks = tracks
        self._workers = Workers(1)
        self._has_work = threading.Event()
        self._is_stopping = False

    def wake(self) -> None:
        """Call it once a submission has been queued."""
        self._has_work.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Score for as long as the block lasts. At its end the submission in hand is finished."""
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_stopping = True
            self.wake()
            thread.join()

    def _work(self) -> None:
        while True:
            self._has_work.clear()
            if self._is_stopping:
                return
            try:
                submission = self._ledger.next_queued()
                if submission:
                    self._ledger.finish(submission, *self._score(submission))
                else:
                    self._has_work.wait()
            except Exception:
                _log.exception("The queue of submissions could not be worked on.")
                self._has_work.wait(RETRY_SECONDS)

    def _score(self, submission: Submission) -> tuple[Outcome, str]:
        """Its outcome, and the key of the rules that gave it."""
        try:
            track = self._tracks[submission.declaration.track]
            return self._workers.run(score_upload, submission.file, track), track.rules_key
        except Exception:  # Its text might quote the truth, so only the organiser sees it.
            _log.exception("Submission %d could not be scored.", submission.id)
            return Outcome(State.FAILED, FAILURE), ""

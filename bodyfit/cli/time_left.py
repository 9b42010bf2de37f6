"""How long a stage of work has left."""

EARLIEST_SHARE = 0.1
EARLIEST_SECONDS = 60.0
"""There is no estimate until this share is done, or steps have been coming for this long."""
RECURRENCE = 0.25
"""The most that more compiling, such as for another subject's markers, is expected to add to the steady pace."""


class TimeLeft:
    """Estimates the time left from the pace so far.

    Args:
        total: The stage's steps.
        starts_slowly: Whether the wait for the first step is mostly start-up, which is not paid again for later ones.
    """

    def __init__(self, total: float, starts_slowly: bool) -> None:
        self._total = total
        self._done = 0.0
        self._start_up: float | None = None if starts_slowly else 0.0
        self._done_in_start_up = 0.0

    def after(self, steps: float, seconds: float) -> float | None:
        """The seconds left once so many more steps are done, so long after the stage began. None if it is too early."""
        self._done += steps
        if self._start_up is None and steps:
            self._start_up = seconds
            self._done_in_start_up = steps
        if self._start_up is None or self._done <= self._done_in_start_up:
            return None
        steady = seconds - self._start_up
        if self._done < EARLIEST_SHARE * self._total and steady < EARLIEST_SECONDS:
            return None
        pace = (steady + min(self._start_up, RECURRENCE * steady)) / (self._done - self._done_in_start_up)
        return pace * max(self._total - self._done, 0)

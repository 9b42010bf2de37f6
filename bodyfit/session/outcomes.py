"""What becomes of each subject in each take of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import BodyfitError, FitError, InputError
from bodyfit.capture.fit import Quality
from bodyfit.io.fit_npz import read_fit

State = Literal["fitted", "restored", "up to date", "to detect", "to fit", "to restore", "failed", "unreadable"]


@dataclass(frozen=True)
class Outcome:
    """What became of one subject in one take or, in a dry run, what would."""

    take: str
    subject: str
    state: State
    frames: int | None = None
    path: Path | None = None
    """Of the fit."""
    quality: Quality | None = None
    before: Quality | None = None
    """Of the fit that this one replaced."""
    error: str | None = None
    """For people: why the state is "failed" or "unreadable"."""
    overrides: str = ""
    """For people: the settings from the command line, now or earlier, that apply to it."""

    def load(self) -> Fit:
        """Read the fit.

        Raises:
            InputError: There is none.
        """
        if self.path is None:
            raise InputError(self.error or f"{self.take} has not been fitted.")
        return read_fit(self.path)

    def raise_error(self) -> None:
        """Raise an `InputError` if the take was unreadable, or a `FitError` if it failed."""
        if self.state == "unreadable":
            raise InputError(self.error)
        if self.state == "failed":
            raise FitError(self.error)


def as_bodyfit_error(error: Exception) -> BodyfitError:
    """Whatever went wrong with one take or subject, as an error that tells the user what to do."""
    if isinstance(error, BodyfitError):
        return error.with_traceback(None)  # The traceback would keep the take's arrays alive.
    if isinstance(error, OSError):
        return FitError(f"{error}. Make room or fix the permissions, then run again to resume.")
    return FitError(f"An error inside bodyfit: {repr(error)[:300]}. Please report it, with the take.")

"""The one record of an output folder: its takes, the current fit of each, its failures and its reviews.

Every command that reads an output folder starts here, so that they can't disagree::

    catalogue = Catalogue.read(out, only=["squat*"])
    for saved in catalogue.fits:
        joints = saved.fit.joints[catalogue.review(saved).passed()]
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.wording import listing
from bodyfit.io.files import visible_paths
from bodyfit.session.judging import Review
from bodyfit.session.layers import matches, no_such_take
from bodyfit.session.origins import Origin, Origins, Presence
from bodyfit.session.reviews import Mark, read_marks
from bodyfit.session.saved import FIT_SUFFIX, SavedFit
from bodyfit.session.store import Store


class Failure(NamedTuple):
    """A take that `bodyfit fit` called failed or unreadable."""

    subject: str
    """Blank if the take could not be read far enough to tell."""
    take: str
    error: str

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.take}"


class Retired(NamedTuple):
    """A fit that has left the lists. Its files are kept."""

    saved: SavedFit
    successor: str | None
    """The subject/take that its recording is now fitted as. None if the recording was deleted."""

    @property
    def reason(self) -> str:
        """For people."""
        return f"it is now {self.successor}" if self.successor else "its recording was deleted or renamed"


@dataclass(frozen=True)
class Catalogue:
    """What an output folder holds, or those of its takes that some globs choose."""

    out: Path
    fits: list[SavedFit]
    """The current fit of each person in each take, by take. One that was written but failed is among them."""
    failures: list[Failure]
    retired: list[Retired]
    away: frozenset[str]
    """The names of the fits whose recordings can't be reached for now."""
    marks: dict[str, list[Mark]]
    """By subject/take, oldest first. Those of earlier fits are among them."""

    @staticmethod
    def read(out: Path, only: Sequence[str] = ()) -> "Catalogue":
        """Read the record. No fit is opened.

        Args:
            out: The folder that `bodyfit fit` wrote.
            only: Globs that choose takes, by name or as subject/take. With none, all are chosen.

        Raises:
            InputError: It is no output folder, or no take matches.
        """
        origins = Origins.read(Store(out))
        presence = Presence(out, [*origins.fits.values(), *origins.failures.values()])
        fits = []
        retired = []
        away = set()
        for saved in stored_fits(out):
            origin = origins.fits.get(saved.name, Origin())
            if origin.replaced_by or presence.is_deleted(origin):
                retired.append(Retired(saved, origin.replaced_by))
                continue
            fits.append(saved)
            if presence.is_missing(origin):
                away.add(saved.name)
        errors = {saved.name: saved.fault for saved in fits if saved.fault}
        errors |= {name: origin.error for name, origin in origins.failures.items() if not presence.is_deleted(origin)}
        failures = [Failure(*_split(name), error) for name, error in errors.items()]
        if not (fits or failures or retired):
            raise InputError(
                f"{out}: it holds no takes' folders with fits. Give the folder that `bodyfit fit -o` wrote."
            )
        marks = defaultdict(list)
        for mark in read_marks(out):
            marks[mark.take].append(mark)
        return Catalogue(out, fits, failures, retired, frozenset(away), dict(marks)).chosen(only)

    def chosen(self, only: Sequence[str]) -> "Catalogue":
        """The part of it that matches any of these globs, or all of it if there are none.

        Raises:
            InputError: No take matches.
        """
        if not only:
            return self
        fits = [saved for saved in self.fits if matches(only, *_split(saved.name))]
        failures = [failure for failure in self.failures if matches(only, failure.subject, failure.take)]
        retired = [entry for entry in self.retired if matches(only, *_split(entry.saved.name))]
        if not (fits or failures or retired):
            names = [_split(saved.name) for saved in self.fits]
            raise no_such_take(only, (take for _, take in names), (subject for subject, _ in names))
        return Catalogue(self.out, fits, failures, retired, self.away, self.marks)

    def some_fits(self) -> list[SavedFit]:
        """`fits`, for a command that needs at least one.

        Raises:
            InputError: There are none. It says why.
        """
        if self.fits:
            return self.fits
        if self.failures:
            raise InputError(f"{self.out}: {self.failures[0].take} has no fit. {self.failures[0].error}")
        saved, _ = self.retired[0]
        raise InputError(f"{saved.name} is no longer listed, since {self.retired[0].reason}. Its fit is {saved.path}.")

    def usable_fits(self, progress: Progress) -> list[SavedFit]:
        """`fits`, without those that were rejected whole, or that failed and were not then accepted.

        Args:
            progress: Hears of each take that is left out, and of rejected frames in the others.

        Raises:
            InputError: None is left.
        """
        usable = []
        for saved in self.some_fits():
            review = self.review(saved)
            if review.marks and review.rejected.all():
                progress.note(f"{saved.name} is left out: it was rejected.")
            elif saved.fault and review.verdict != "accepted":
                progress.note(f"{saved.name} is left out: its fit failed.")
            else:
                usable.append(saved)
                if review.marks and review.rejected.any():
                    spans = [f"{first}:{last}" for first, last in review.spans(review.rejected)]
                    progress.note(f"{saved.name} has rejected frames: {listing(spans)}.")
        if not usable:
            raise InputError(f"{self.out}: these takes failed or were rejected. To use one anyway, name its file.")
        return usable

    def review(self, saved: SavedFit) -> Review:
        """What was found in one of its fits, and what reviewers decided."""
        return Review(saved, self.marks.get(saved.name, ()))


def saved_fits_in(out: Path, only: Sequence[str] = ()) -> list[SavedFit]:
    """The current fits of an output folder that match any of the globs in `only`, or all.

    Raises:
        InputError: There are none.
    """
    return Catalogue.read(out, only).some_fits()


def stored_fits(out: Path) -> list[SavedFit]:
    """Every fit in the takes' folders, listed or not."""
    return [SavedFit(path) for path in sorted(visible_paths(out.glob(f"*/*{FIT_SUFFIX}")))]


def _split(name: str) -> tuple[str, str]:
    subject, _, take = name.partition("/")
    return subject, take

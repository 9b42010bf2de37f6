"""The takes that the viewer offers, as they are on disk at each request. Its methods may run in several threads."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.skeleton import JOINT
from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.records import Record
from bodyfit.geometry.arrays import unit
from bodyfit.report.marker_moves import save_moved_marker
from bodyfit.report.pictures import videos_by_camera
from bodyfit.report.standing import details_of, standing_of
from bodyfit.report.take_page import command_line, rerun_arguments
from bodyfit.report.versions import describe_versions
from bodyfit.report.viewer.chores import Chores
from bodyfit.session.assessing import is_assessed
from bodyfit.session.catalogue import Catalogue
from bodyfit.session.judging import Review, worst_first
from bodyfit.session.origins import STATE_NAME
from bodyfit.session.reviews import FILE_NAME, Verdict, add_marks
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER, Store

FITS_IN_MEMORY = 6
TIMELINE_POINTS = 1000
RIVAL = "rival"
OTHER = "other"
"""The ids of the fit that `bodyfit compare` left, and of the one that the command named. Other ids are keys."""


class Choice(Record):
    """One fit of one take."""

    take: str
    """As subject/take."""
    version: str = ""
    """Blank for the current fit."""


class Decision(Choice):
    """What the reviewer made of the version that they saw."""

    verdict: Verdict
    frames: str | None = None
    finding: str = ""
    note: str = ""


class MarkerMove(Choice):
    marker: str
    offset_mm: tuple[float, float, float]


class Library:
    """An output folder, or one fit. The arguments are those of `Viewer`."""

    def __init__(self, path: Path, other: Path | None, only: Sequence[str]) -> None:
        self._lone = None if path.is_dir() else _opened(path.absolute())
        self._out = self._lone.out if self._lone else path.absolute()
        self._other = other and _opened(other.absolute()).path
        self._only = only
        self._lock = threading.RLock()
        self._reviews: dict[str, tuple[tuple, Review]] = {}
        self._files_stamp = self._stamp_of_files()
        self._catalogue = self._read_catalogue()
        summaries = [saved.place.summary() for saved in self._catalogue.some_fits()]
        self._chores = Chores(self._out, sum(summary.quality.frames for summary in summaries if summary))

    def close(self) -> None:
        self._chores.close()

    def stamp(self) -> dict[str, str]:
        """Values that change when the folder's files do, and when another take has been ranked."""
        return {"files": self._stamp_of_files(), "ranked": str(self._chores.done)}

    def takes(self) -> list[dict[str, Any]]:
        """The takes in the report's order: those with no fit, the ranked ones, and then those not yet ranked."""
        with self._lock:
            catalogue = self._current_catalogue()
            errors = {failure.name: failure.error for failure in catalogue.failures}
            reviews = {saved.name: self._ranked_review(catalogue, saved) for saved in catalogue.fits}
            ranked = worst_first(review for review in reviews.values() if review)
            unranked = [saved for saved in catalogue.fits if not reviews[saved.name]]
            self._chores.assess(saved.path for saved in unranked if saved.path not in self._chores.errors)
            errors |= {
                saved.name: self._chores.errors[saved.path] for saved in unranked if saved.path in self._chores.errors
            }
            rows: list[dict[str, Any]] = [{"name": name} for name in errors if name not in reviews]
            rows += [{"name": review.saved.name} | standing_of(review) for review in ranked]
            rows += [{"name": saved.name} for saved in unranked]
        return [row | {"error": errors.get(row["name"]), "has_fit": row["name"] in reviews} for row in rows]

    def open(self, choice: Choice) -> SavedFit:
        """The chosen fit, in memory.

        Raises:
            InputError: It is no longer there.
        """
        current = self._current(choice.take)
        summary = current.place.summary()
        if choice.version in ("", summary and summary.key):
            return _opened(current.path)
        path = self._versions(current).get(choice.version)
        if path is None:
            raise InputError(f"That version of {choice.take} is no longer kept. Choose another.")
        return _opened(path)

    def company(self, saved: SavedFit) -> list[SavedFit]:
        """The others in a fit's take whose files are still there."""
        return [_opened(other.path) for other in saved.company if other.path.exists()]

    def details(self, choice: Choice) -> dict[str, Any]:
        """All that the page shows of one fit, apart from its frames."""
        self._current_catalogue()
        saved = self.open(choice)
        current = self._current(choice.take)
        summary = current.place.summary()
        paths = {summary.key if summary else "": current.path} | self._versions(current)
        names = describe_versions(list(paths.values()))
        names[0] = f"current: {names[0]}" if summary else current.path.name
        if self._other:
            names[-1] = f"{self._other.parent.name}/{self._other.name}: {names[-1]}"
        fit = saved.fit
        across = fit.joints[0, JOINT["left_hip"]] - fit.joints[0, JOINT["right_hip"]]
        company = self.company(saved)
        if company:  # Seen from the side of the line between them, neither hides the other.
            apart = np.median(company[0].fit.joints[:, 0], axis=0) - np.median(fit.joints[:, 0], axis=0)
            across = apart * np.copysign(1, apart @ across) + 0.01 * across
        ahead = unit(np.cross(across, fit.up))
        markers = saved.subject.markers if "subject" in saved.record else {}
        details = {
            "name": choice.take,
            "id": choice.version or next(iter(paths)),
            "versions": [{"id": its_id, "name": name} for its_id, name in zip(paths, names, strict=True)],
            "span": (saved.first_row, saved.first_row + len(fit)),
            "fps": fit.fps,
            "axes": {"up": fit.up, "ahead": ahead, "left": np.cross(fit.up, ahead)},
            "cameras": saved.take.views.camera_names if saved.take.views else (),
            "offsets": {label: markers[label].offset_mm for label in saved.take.markers.labels if label in markers},
            "company": [other.name for other in company],
            "has_video": bool(videos_by_camera(saved)),
        }
        return self._judgement(saved) | details

    def mark(self, decision: Decision) -> None:
        """Store a verdict or a note.

        Raises:
            InputError: It is about another fit than the current one, or its frames are not in the take.
        """
        current = self._current(decision.take)
        if decision.version != current.summary.key:
            raise InputError(f"This is not the current fit of {decision.take}, so it was not marked. Look at that one.")
        marks = Review.of(current).new_marks(decision.verdict, decision.frames, decision.note, decision.finding)
        add_marks(current.out, marks)
        self._chores.update_report(decision.take)

    def move_marker(self, move: MarkerMove) -> str:
        """Save a marker's new offset to the subject's file, and return what to tell the user."""
        saved = self.open(move)
        current = self._current(move.take)
        if move.marker not in saved.subject.markers:
            raise InputError(f"{saved.name} has no marker {move.marker}.")
        fitted = saved.subject.markers[move.marker]
        with self._lock:
            path = save_moved_marker(Store(current.out), current.place.subject, move.marker, fitted, move.offset_mm)
        return f"Saved {move.marker} to {path}. Run `bodyfit fit` again to refit this subject's takes."

    def _judgement(self, saved: SavedFit) -> dict[str, Any]:
        """Findings and marks. A fit with no summary beside it, such as a rival's, has none."""
        if not saved.place.summary():
            return {"findings": [], "marks": [], "accepted": [], "rejected": [], "errors_mm": []}
        review = Review.of(saved)
        details = details_of(review) | standing_of(review)
        for values, finding in zip(details["findings"], review.findings, strict=True):
            values["command"] = command_line(rerun_arguments(saved, finding), saved.out)
        errors = review.assessment.likely_errors(review.findings)
        starts = np.arange(0, len(errors), 1 + len(errors) // TIMELINE_POINTS)
        return details | {"errors_mm": 1000 * np.maximum.reduceat(errors, starts)}

    def _current(self, take: str) -> SavedFit:
        """Nothing of it is read yet, so that it is as the disk has it now."""
        for saved in self._catalogue.fits:
            if saved.name == take:
                return SavedFit(saved.path)
        reasons = [failure.error for failure in self._catalogue.failures if failure.name == take]
        reasons += [
            f"It is no longer listed: {gone.reason}." for gone in self._catalogue.retired if gone.saved.name == take
        ]
        raise InputError(f"{take} has no fit. {reasons[0] if reasons else 'Its file has gone.'}")

    def _versions(self, current: SavedFit) -> dict[str, Path]:
        """The take's other fits, by id."""
        paths = {files.folder.name: files.path() for files in current.place.versions()}
        rival = current.out / "compare" / "fits" / current.path.parent.name / current.path.name
        return paths | ({RIVAL: rival} if rival.exists() else {}) | ({OTHER: self._other} if self._other else {})

    def _ranked_review(self, catalogue: Catalogue, saved: SavedFit) -> Review | None:
        """None until the fit is assessed. A review is kept for as long as its fit and its marks stay the same."""
        with suppress(BodyfitError, OSError):
            state = (_file_state(saved.path), catalogue.marks.get(saved.name))
            if saved.name in self._reviews and self._reviews[saved.name][0] == state:
                return self._reviews[saved.name][1]
            if saved.place.summary() and is_assessed(saved):
                review = catalogue.review(saved)
                standing_of(review)  # Any fault shows here, not halfway through the ranking.
                self._reviews[saved.name] = (state, review)
                return review
        return None

    def _current_catalogue(self) -> Catalogue:
        with self._lock:
            stamp = self._stamp_of_files()
            if stamp != self._files_stamp:
                self._catalogue = self._read_catalogue()
                self._files_stamp = stamp
                self._chores.errors.clear()
            return self._catalogue

    def _read_catalogue(self) -> Catalogue:
        if not self._lone:
            return Catalogue.read(self._out, self._only)
        saved = SavedFit(self._lone.path)
        return Catalogue(self._out, [saved], [], [], frozenset(), {saved.name: list(Review.of(saved).all_marks)})

    def _stamp_of_files(self) -> str:
        """A folder's time changes when a file in it is replaced or deleted, so one look covers a whole take."""
        folders = [self._lone.path.parent] if self._lone else list(self._out.glob("[!.]*/"))
        watched = [folder for folder in folders if folder.name != "report"]
        watched += [versions for folder in watched for versions in folder.glob("versions/*/")]
        watched += [self._out / FILE_NAME, self._out / STATE_FOLDER / f"{STATE_NAME}.json"]
        states = []
        for path in watched:
            with suppress(OSError):
                states.append(_file_state(path))
        return str(hash(tuple(states)))


def _file_state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _opened(path: Path) -> SavedFit:
    if not path.exists():
        raise InputError(f"{path}: there is no such fit. Check the path, or run `bodyfit fit` again.")
    return _read_whole(path, _file_state(path))


@lru_cache(maxsize=FITS_IN_MEMORY)
def _read_whole(path: Path, _state: tuple[int, ...]) -> SavedFit:
    """Its parts are read together, so that a refit can't pair one fit with another's data."""
    saved = SavedFit(path)
    _ = saved.take
    return saved

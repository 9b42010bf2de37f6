"""The work that workers do. JAX is imported inside the tasks, since the process that hands them out never needs it."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bodyfit.body.fit import Track, packed
from bodyfit.body.model import default_body
from bodyfit.body.placement import place_subject
from bodyfit.capture.errors import FitError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject, Traits
from bodyfit.capture.take import Take
from bodyfit.io.files import digest, write_text
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.take_npz import write_take
from bodyfit.session.jobs import Job
from bodyfit.session.prior_files import priors_with
from bodyfit.session.sources import Source, read_takes
from bodyfit.session.store import Summary
from bodyfit.session.workers import report


class Piece(NamedTuple):
    """All that it takes to fit one stretch."""

    take: Take
    subject: Subject
    settings: Settings
    share: float
    """Of its frames, those that are not overlap."""


class _Relay(Progress):
    def __init__(self) -> None:
        self.notes: list[str] = []

    def stage(self, name: str, total: int | None, unit: str = "") -> Advance:
        return lambda steps: report(steps / (total or 1))

    def note(self, message: str) -> None:
        self.notes.append(message)


def calibrate_subject(
    name: str, takes: Sequence[tuple[Source, str]], traits: Traits, prior_files: tuple[Path, ...]
) -> tuple[Subject, list[str]]:
    """From takes given as a source and a label prefix. Also returns what the user should be told."""
    from bodyfit.calibration.frames import thinned
    from bodyfit.calibration.subject import calibrate

    relay, frames = _Relay(), [thinned(read_takes(source)[prefix], len(takes)) for source, prefix in takes]
    return calibrate(default_body(), priors_with(prior_files), name, frames, traits, relay), relay.notes


def fit_piece(piece: Piece) -> Track:
    from bodyfit.fitting.result import fit_frames, problem_of

    problem = problem_of(default_body(), priors_with(piece.settings.priors), piece.settings, piece.subject, piece.take)
    return fit_frames(problem, lambda frames: report(frames * piece.share))


def fit_take(job: Job, share_out: Callable[[Iterable[Piece]], Iterable[Track]] | None = None) -> None:
    """Writes the fit as a version. `share_out` has other workers fit the stretches."""
    from bodyfit.evaluation.quality import quality_of
    from bodyfit.fitting.stretches import joined, stretches_of

    body, subject = default_body(), job.subject
    take = read_takes(job.source)[job.person.prefix].at(slice(*job.frames))
    if any(digest(path) != job.survey.digests[kind] for kind, path in job.source.data_files.items()):
        raise FitError("Its files changed during the run. Run again.")
    if (labels := tuple(label for label in take.markers.labels if label in subject.markers)) != take.markers.labels:
        take = replace(take, markers=take.markers.select(labels))

    stretches = stretches_of(take, job.schedule)
    pieces = (
        Piece(take.at(fitted), subject, settings, (own.stop - own.start) / (fitted.stop - fitted.start))
        for own, fitted, settings in stretches
    )
    track = joined(take, stretches, share_out(pieces) if share_out else map(fit_piece, pieces))
    placed = place_subject(body, subject, take, on_skin=job.schedule[0].paper)
    fit = packed(body, placed, take, track, json.dumps(job.record), job.up_axis)

    place = job.place.version(job.key)
    write_take(place.path(".take.npz"), take)
    write_fit(place.path(), fit)
    summary = Summary(key=job.key, frames=job.frames, recordings=job.recordings, quality=quality_of(fit, subject, take))
    write_text(place.path(".json"), summary.model_dump_json(indent=2))

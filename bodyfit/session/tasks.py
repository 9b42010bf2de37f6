"""The work that workers do. JAX is imported inside the tasks, since the process that hands them out never needs it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bodyfit.body.fit import Fit, Track, packed
from bodyfit.body.model import body_of
from bodyfit.body.placement import place_subject
from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import FitError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Layout, Subject, Traits
from bodyfit.capture.take import Take
from bodyfit.cleanup.glitches import steadied
from bodyfit.cleanup.labels import with_columns_as_labels
from bodyfit.cleanup.moves import split
from bodyfit.cleanup.view_repair import repaired_views
from bodyfit.evaluation.quality import quality_of
from bodyfit.fitting.stretches import joined, stretches_of
from bodyfit.io.files import write_text
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.take_npz import write_take
from bodyfit.session.cleaning import Cleaned, cleaned
from bodyfit.session.jobs import Job
from bodyfit.session.prior_files import priors_with
from bodyfit.session.sources import Source, read_takes
from bodyfit.session.store import Summary
from bodyfit.session.workers import report

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, or the like that has other workers do it."""


class Piece(NamedTuple):
    """All that it takes to fit one stretch."""

    take: Take
    subject: Subject
    settings: Settings
    share: float
    """Of its frames, those that are not overlap."""


class _Relay(Progress):
    def stage(self, name: str, total: int | None, unit: str = "") -> Advance:
        return lambda steps: report(steps / (total or 1))


def calibrate_subject(
    name: str,
    takes: Sequence[tuple[Source, str]],
    traits: Traits,
    layout: Layout,
    prior_files: tuple[Path, ...],
    model: str,
    shape: Subject | None,
) -> Subject:
    """From takes given as a source and a label prefix."""
    from bodyfit.calibration.frames import thinned
    from bodyfit.calibration.subject import calibrate

    frames = [repaired_views(thinned(steadied(read_takes(source)[prefix]), len(takes)))[0] for source, prefix in takes]
    if not any(map(len, frames)):
        frames = [thinned(with_columns_as_labels(read_takes(takes[0][0])[takes[0][1]]), 1)]
    return calibrate(body_of(model), priors_with(prior_files), name, frames, traits, _Relay(), layout, shape)


def fit_piece(piece: Piece) -> Track:
    from bodyfit.fitting.result import fit_frames, problem_of

    problem = problem_of(
        body_of(piece.subject.model), priors_with(piece.settings.priors), piece.settings, piece.subject, piece.take
    )
    return fit_frames(problem, lambda frames: report(frames * piece.share))


def fitted(
    take: Take,
    subject: Subject,
    schedule: dict[int, Settings],
    moves: Sequence[Edit] = (),
    record: str = "{}",
    up_axis: str | None = None,
    mapper: Mapper = map,
) -> Fit:
    body, parts = body_of(subject.model), split(take, subject, moves)
    stretches = stretches_of(parts.take, schedule)
    pieces = (
        Piece(parts.take.at(frames), parts.subject, settings, (own.stop - own.start) / (frames.stop - frames.start))
        for own, frames, settings in stretches
    )
    track = joined(parts.take, stretches, mapper(fit_piece, pieces))
    placed = place_subject(body, parts.subject, parts.take, on_skin=schedule[0].paper)
    fit = packed(body, placed, parts.take, track, record, up_axis)
    return replace(fit, markers=parts.merged(fit.markers), marker_labels=fit.marker_labels[: len(take.markers.labels)])


def fit_take(job: Job, mapper: Mapper = map) -> None:
    """Writes the fit as a version."""
    (result,) = mapper(_cleaned, [job])
    if job.source.digests() != job.survey.digests:
        raise FitError("Its files changed during the run. Run again.")
    edits = {kind: list(map(str, getattr(result, kind))) for kind in ("given", "found", "moves")}
    record = json.dumps(job.record | {"edits": edits | {"complete": result.complete}})
    fit = fitted(result.take, job.subject, job.schedule, result.moves, record, job.up_axis, mapper)

    place, repairs = job.place.version(job.key), Counter(edit.action for edit in result.found)
    quality = quality_of(fit, job.subject, result.take).changed(repairs=dict(repairs), repaired_share=result.touched)
    write_take(place.path(".take.npz"), result.take)
    write_fit(place.path(), fit)
    summary = Summary(key=job.key, frames=job.frames, recordings=job.recordings, quality=quality)
    write_text(place.path(".json"), summary.model_dump_json(indent=2))


def _cleaned(job: Job) -> Cleaned:
    return cleaned(job.source, job.person.prefix, job.subject, job.frames, job.cleaning)

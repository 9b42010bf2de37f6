"""The work that workers do. JAX is imported inside the tasks, since the process that hands them out never needs it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bodyfit.body.fit import Fit, TrackedPoses, fit_from_poses
from bodyfit.body.model import body_of
from bodyfit.body.placement import bind_subject
from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import BodyfitError, FitError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Layout, Subject, Traits
from bodyfit.capture.take import Take
from bodyfit.cleanup.glitches import steadied
from bodyfit.cleanup.labels import with_columns_as_labels
from bodyfit.cleanup.moves import Split, split
from bodyfit.cleanup.view_repair import repaired_views
from bodyfit.evaluation.quality import quality_of
from bodyfit.fitting.stretches import joined, stretches_of
from bodyfit.io.files import write_text
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.take_npz import write_take
from bodyfit.session.cleaning import Cleaned, Cleaning, cleaned, own_take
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
    from bodyfit.calibration.subject.calibrate import calibrate
    from bodyfit.calibration.subject.frames import thinned

    frames = [
        repaired_views(thinned(steadied(own_take(source, prefix, Cleaning())[0]), len(takes)))[0]
        for source, prefix in takes
    ]
    if not any(map(len, frames)):
        frames = [thinned(with_columns_as_labels(read_takes(takes[0][0])[takes[0][1]]), 1)]
    return calibrate(body_of(model), priors_with(prior_files), name, frames, traits, _Relay(), layout, shape)


def fit_piece(piece: Piece) -> TrackedPoses:
    from bodyfit.fitting.result import fit_frames, problem_of

    problem = problem_of(
        body_of(piece.subject.model), priors_with(piece.settings.priors), piece.settings, piece.subject, piece.take
    )
    return fit_frames(problem, lambda frames: report(frames * piece.share))


class Tracked(NamedTuple):
    """One person's poses in one take, before they are packed as a fit."""

    parts: Split
    schedule: dict[int, Settings]
    track: TrackedPoses

    def fit(self, record: str = "{}", up_axis: str | None = None) -> Fit:
        parts, body = self.parts, body_of(self.parts.subject.model)
        bound = bind_subject(body, parts.subject, parts.take, on_skin=self.schedule[0].paper)
        fit = fit_from_poses(body, bound, parts.take, self.track, record, up_axis)
        markers = parts.merged(fit.markers)
        return replace(fit, markers=markers, marker_labels=fit.marker_labels[: markers.shape[1]])


def tracked(people: Sequence[tuple[Split, dict[int, Settings]]], mapper: Mapper = map) -> list[Tracked]:
    """The people of one take."""
    cuts = [stretches_of(parts.take, schedule) for parts, schedule in people]
    pieces = (
        Piece(parts.take.at(frames), parts.subject, settings, (own.stop - own.start) / (frames.stop - frames.start))
        for (parts, _), stretches in zip(people, cuts, strict=True)
        for own, frames, settings in stretches
    )
    tracks = iter(mapper(fit_piece, pieces))
    alone = [
        Tracked(parts, schedule, joined(parts.take, stretches, islice(tracks, len(stretches))))
        for (parts, schedule), stretches in zip(people, cuts, strict=True)
    ]
    if len(alone) == 1:
        return alone
    (together,) = mapper(_parted, [alone])
    return [one._replace(track=track) for one, track in zip(alone, together, strict=True)]


def fitted(take: Take, subject: Subject, schedule: dict[int, Settings], moves: Sequence[Edit] = ()) -> Fit:
    return tracked([(split(take, subject, moves), schedule)])[0].fit()


def fit_take(jobs: Sequence[Job], mapper: Mapper = map) -> dict[str, str]:
    """Writes these people's fits of one take as versions. Returns, by subject, why any could not be fitted."""
    everyone = jobs[0].company or jobs
    results = dict(zip((job.subject.name for job in everyone), mapper(_cleaned, everyone), strict=True))
    if jobs[0].source.digests() != jobs[0].survey.digests:
        raise FitError("Its files changed during the run. Run again.")
    sound = {job.subject.name: (job, own) for job in everyone if not isinstance(own := results[job.subject.name], str)}
    people = [(split(result.take, job.subject, result.moves), job.schedule) for job, result in sound.values()]
    solved = dict(zip(sound, tracked(people, mapper) if people else (), strict=True))
    for job in (job for job in jobs if job.subject.name in sound):
        _write(job, sound[job.subject.name][1], solved[job.subject.name])
    return {job.subject.name: error for job in jobs if isinstance(error := results[job.subject.name], str)}


def _write(job: Job, result: Cleaned, solved: Tracked) -> None:
    edits = {kind: list(map(str, getattr(result, kind))) for kind in ("given", "found", "moves")}
    fit = solved.fit(json.dumps(job.record | {"edits": edits | {"complete": result.complete}}), job.up_axis)
    place = job.place.version(job.key)
    repairs = Counter(edit.action for edit in result.found)
    quality = quality_of(fit, job.subject, result.take).changed(repairs=dict(repairs), repaired_share=result.touched)
    write_take(place.path(".take.npz"), result.take)
    write_fit(place.path(), fit)
    summary = Summary(key=job.key, frames=job.frames, recordings=job.recordings, quality=quality)
    write_text(place.path(".json"), summary.model_dump_json(indent=2))


def _cleaned(job: Job) -> Cleaned | str:
    """Or what is wrong, which must not cost the others in the take their fits."""
    try:
        result = cleaned(job.source, job.person.prefix, job.subject, job.frames, job.cleaning)
        _ = result.take.well_seen
    except BodyfitError as error:
        return str(error)
    return result


def _parted(people: Sequence[Tracked]) -> list[TrackedPoses]:
    from bodyfit.fitting.parting import SoloFit, parted
    from bodyfit.fitting.result import problem_of

    def person(parts: Split, schedule: dict[int, Settings], track: TrackedPoses) -> SoloFit:
        weights = np.zeros(len(parts.take))
        body = body_of(parts.subject.model)
        priors = schedule[0].priors
        for first, settings in schedule.items():
            weights[first:] = settings.weight("collision") * (not settings.paper)
        take = replace(parts.take, depth=None)
        return SoloFit(problem_of(body, priors_with(priors), Settings(), parts.subject, take), track, weights)

    return parted([person(*one) for one in people])

"""The work that workers do. JAX is imported inside the tasks, since the process that hands them out never needs it."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bodyfit.body.model import body_of
from bodyfit.capture.errors import BodyfitError, FitError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.subject import Layout, Subject, Traits
from bodyfit.cleanup.glitches import steadied
from bodyfit.cleanup.labels import with_columns_as_labels
from bodyfit.cleanup.moves import split
from bodyfit.cleanup.view_repair import repaired_views
from bodyfit.evaluation.quality import quality_of
from bodyfit.io.files import write_text
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.stored_edits import edits_table
from bodyfit.io.take_npz import write_take
from bodyfit.pipeline.cleaning import Cleaned, Cleaning, cleaned, own_take
from bodyfit.pipeline.prior_files import priors_with
from bodyfit.pipeline.solve import Mapper, Tracked, tracked
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.session.jobs import Job
from bodyfit.session.store import Summary
from bodyfit.session.workers import report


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


def fit_take(jobs: Sequence[Job], mapper: Mapper = map) -> dict[str, str]:
    """Writes these people's fits of one take as versions. Returns, by subject, why any could not be fitted."""
    everyone = jobs[0].company or jobs
    results = dict(zip((job.subject.name for job in everyone), mapper(_cleaned, everyone), strict=True))
    if jobs[0].source.digests() != jobs[0].survey.digests:
        raise FitError("Its files changed during the run. Run again.")
    sound = {job.subject.name: (job, own) for job in everyone if not isinstance(own := results[job.subject.name], str)}
    people = [(split(result.take, job.subject, result.moves), job.schedule) for job, result in sound.values()]
    solved = dict(zip(sound, tracked(people, mapper, report) if people else (), strict=True))
    for job in (job for job in jobs if job.subject.name in sound):
        _write(job, sound[job.subject.name][1], solved[job.subject.name])
    return {job.subject.name: error for job in jobs if isinstance(error := results[job.subject.name], str)}


def _write(job: Job, result: Cleaned, solved: Tracked) -> None:
    edits = edits_table(result.given, result.found, result.moves)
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

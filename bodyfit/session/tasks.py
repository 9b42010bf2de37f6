"""The steps of a run that workers carry out. Each is a call of `pipeline`, with its progress reported."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bodyfit.capture.errors import BodyfitError, FitError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.take import TakeData
from bodyfit.io.files import write_text
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.take_npz import write_take
from bodyfit.pipeline.cleaning import CleanedTake, clean_take
from bodyfit.pipeline.recording import EditedTakes
from bodyfit.pipeline.solve import Mapper
from bodyfit.pipeline.track import ReadyPerson, TrackResult, solve_people
from bodyfit.session.jobs import Job
from bodyfit.session.store import Summary
from bodyfit.session.workers import report


class RelayedProgress(Progress):
    """Inside a task: reports each stage to the task's `advance`, as a share from 0 to 1."""

    def stage(self, name: str, total: int | None, unit: str = "") -> Advance:
        return lambda steps: report(steps / (total or 1))


class LoadedJob(NamedTuple):
    """A job with its data."""

    job: Job
    record: dict[str, Any]
    """What the fit's `settings` are to say. Its key is that of the job with its company."""
    takes: EditedTakes
    registration: TakeData | None


def track_take(people: Sequence[LoadedJob], mapper: Mapper = map) -> dict[str, TrackResult | BodyfitError]:
    """Clean and solve the people of one take.

    Args:
        people: Everyone who is fitted together.
        mapper: `map`, or the like that shares their cleaning and their stretches among workers.

    Returns:
        By subject: their fit, or why there is none. One person's fault does not cost the others their fits.
    """
    results: dict[str, TrackResult | BodyfitError] = {}
    ready = {}
    for (job, record, _, _), cleaned in zip(people, mapper(_clean, people), strict=True):
        if isinstance(cleaned, BodyfitError):
            results[job.subject_name] = cleaned
        else:
            ready[job.subject_name] = ReadyPerson(job.recipe, cleaned, record)
    if ready:
        results.update(zip(ready, solve_people(list(ready.values()), mapper, report), strict=True))
    return results


def store_take(people: Sequence[LoadedJob], wanted: Sequence[Job], mapper: Mapper = map) -> dict[str, BodyfitError]:
    """`track_take`, and write the fits of the `wanted` jobs as versions.

    Returns:
        By subject, why any of them could not be fitted.
    """
    if wanted[0].source.digests() != wanted[0].survey.digests:
        raise FitError("Its files changed during the run. Run again.")
    results = track_take(people, mapper)
    errors = {}
    for job in wanted:
        result = results.get(job.subject_name)
        if isinstance(result, TrackResult):
            _write_version(job, result)
        elif result:
            errors[job.subject_name] = result
    return errors


def _clean(person: LoadedJob) -> CleanedTake | BodyfitError:
    recipe = person.job.recipe
    try:
        return clean_take(
            person.takes, recipe.prefix, recipe.subject, recipe.frames, recipe.cleaning.repair, person.registration
        )
    except BodyfitError as error:
        return error


def _write_version(job: Job, result: TrackResult) -> None:
    files = job.files.version(job.key)
    write_take(files.path(".take.npz"), result.cleaned.take)
    write_fit(files.path(), result.fit)
    summary = Summary(key=job.key, frames=job.recipe.frames, recordings=job.recordings, quality=result.quality)
    write_text(files.path(".json"), summary.model_dump_json(indent=2))

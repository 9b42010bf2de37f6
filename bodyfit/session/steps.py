"""The two steps of a run, with or without an output folder: calibrating a subject, and fitting a take."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from bodyfit.capture.errors import BodyfitError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.fitting.stretches import stretch_count
from bodyfit.io.subject_toml import describe, placement_notes
from bodyfit.pipeline.cleaning import choose_registration
from bodyfit.pipeline.recording import EditedTakes
from bodyfit.pipeline.scanning import subject_from_scan_file
from bodyfit.pipeline.subject import calibrate_subject, select_calibration_frames, select_unlabelled_frames
from bodyfit.pipeline.track import registration_source
from bodyfit.session.jobs import Job
from bodyfit.session.reader import TakeReader
from bodyfit.session.subject_plan import SubjectPlan
from bodyfit.session.tasks import LoadedJob, RelayedProgress
from bodyfit.session.workers import Workers


def run_calibration(
    plan: SubjectPlan, reader: TakeReader, workers: Workers, progress: Progress, advance: Advance
) -> Subject:
    """Calibrate a subject from all their takes, of which only one at a time is in memory.

    Args:
        plan: The subject's takes and traits.
        reader: The run's takes.
        workers: They do the work.
        progress: Hears what was found.
        advance: Hears of the work done, as a share from 0 to 1.
    """
    first = plan.entries[0]
    prior_files = first.subject_entry.over(first.config.over(Settings())).priors
    with complete_progress(advance, 1) as advance_share:
        shape = _fit_scan(plan, workers, progress)
        frames = []
        for entry in plan.entries:
            takes = reader.takes(entry.source, plan.edit_lines.get(entry.source.name, ()), workers)
            frames.append(workers.run(select_calibration_frames, takes, entry.person.prefix, len(plan.entries)))
        if not any(map(len, frames)):
            takes = reader.takes(first.source, (), workers)
            frames = [workers.run(select_unlabelled_frames, takes, first.person.prefix)]
        arguments = (plan.name, frames, plan.traits, plan.layout, prior_files, plan.model, shape, RelayedProgress())
        subject = workers.run(calibrate_subject, *arguments, plan.silhouette_weight, advance=advance_share)
    distances = (entry.person.rigid_distances_mm for entry in plan.entries)
    subject = subject.changed(rigid_distances_mm=next(filter(None, distances), {}))
    for note in (describe(subject), *placement_notes(subject), *subject.corrections):
        progress.note(f"{plan.name}: {note}")
    return subject


def load_jobs(
    jobs: Sequence[Job], reader: TakeReader, workers: Workers
) -> tuple[list[LoadedJob], dict[str, BodyfitError]]:
    """Fetch the data for some jobs of one take, and for everyone else who is fitted together with them.

    Returns:
        Those who can be fitted, and by subject why the others can't.
    """
    with_company = {job.subject_name: job for job in jobs}
    takes_by_edits: dict[tuple[str, ...], EditedTakes] = {}
    people = []
    errors = {}
    for job in jobs[0].company or jobs:
        cleaning = job.recipe.cleaning
        try:
            if cleaning.edits not in takes_by_edits:
                takes_by_edits[cleaning.edits] = reader.takes(job.source, cleaning.edits, workers)
            registration = None
            if cleaning.registration:
                shown = reader.takes(registration_source(cleaning.registration, job.source), (), workers)
                registration = choose_registration(shown.people, job.recipe.prefix, cleaning.registration)
        except BodyfitError as error:
            errors[job.subject_name] = error
        else:
            record = with_company.get(job.subject_name, job).record()
            people.append(LoadedJob(job, record, takes_by_edits[cleaning.edits], registration))
    return people, errors


def run_on_take[Result](
    task: Callable[..., Result], job: Job, workers: Workers, advance: Advance, share: bool
) -> Result:
    """Run a task that solves one take.

    Args:
        task: It takes a `mapper`, by which it may share out its work.
        job: One of the take's.
        workers: They do the work.
        advance: Hears of frames solved.
        share: Whether to spread the take's people and stretches over the workers. Otherwise one worker does it all.
    """

    def map_on_workers(step: Callable[[Any], Any], items: Any) -> Iterator[Any]:
        return workers.each(partial(workers.run, step, advance=advance), items)

    if share and (stretch_count(len(job)) > 1 or job.company):
        return task(mapper=map_on_workers)
    return workers.run(task, advance=advance)


@contextmanager
def complete_progress(advance: Advance, total: float) -> Iterator[Advance]:
    """An `advance` whose amounts come to exactly `total`, though a task may fail, be tried twice, or report nothing."""
    reported = 0.0

    def advance_within_total(amount: float) -> None:
        nonlocal reported
        amount = min(amount, total - reported)
        reported += amount
        advance(amount)

    try:
        yield advance_within_total
    finally:
        advance_within_total(total)


def _fit_scan(plan: SubjectPlan, workers: Workers, progress: Progress) -> Subject | None:
    """The subject's shape from their scan. A bad scan that the user did not name is passed over."""
    if not isinstance(plan.scan, Path):
        return plan.scan
    try:
        return workers.run(subject_from_scan_file, plan.scan, plan.model, plan.traits)
    except BodyfitError as error:
        if plan.scan_needed:
            raise
        progress.note(f"{plan.name} is calibrated without their scan. {error}")
        return None

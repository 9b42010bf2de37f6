"""Carrying out a request into an output folder. One take's failure is its own."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import loky

from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.extras import import_extra
from bodyfit.capture.progress import Progress
from bodyfit.session.bookkeeping import record_run
from bodyfit.session.jobs import Job
from bodyfit.session.outcomes import Outcome, State, as_bodyfit_error
from bodyfit.session.plan import Plan
from bodyfit.session.planner import make_plan
from bodyfit.session.reader import TakeReader
from bodyfit.session.recalibration import Basis
from bodyfit.session.request import Request, gather
from bodyfit.session.steps import complete_progress, load_jobs, run_calibration, run_on_take
from bodyfit.session.store import STATE_FOLDER, Store
from bodyfit.session.subject_plan import Entry, SubjectPlan
from bodyfit.session.tasks import store_take
from bodyfit.session.workers import Workers

STATE_WHEN_DONE: dict[State, State] = {"to fit": "fitted", "to restore": "restored"}


class Forecast(NamedTuple):
    """What is to be done for one fit. It has no job if its subject is not calibrated, or it can't be fitted."""

    outcome: Outcome
    job: Job | None = None


def preview(request: Request, out: Path, progress: Progress) -> list[Outcome]:
    """What `run` would do. Nothing is written."""
    with closing(open_workers(request)) as workers, closing(TakeReader(None)) as reader:
        plan = make_plan(request, gather(request), Store(out.absolute()), reader, workers, progress)
    plan.announce(progress)
    outcomes = [outcome for entry in plan.entries for outcome, _ in _forecast(plan, entry)]
    undetected = [Outcome(source.name, source.likely_subject, "to detect") for source in plan.undetected]
    return outcomes + undetected + _unreadable_outcomes(plan)


def run(request: Request, out: Path, progress: Progress, only_one: bool = False) -> list[Outcome]:
    """Detect, calibrate and fit whatever an output folder lacks of a request.

    Args:
        request: What to fit.
        out: The output folder.
        progress: Hears how far the work has come.
        only_one: Whether to refuse a request for several fits.

    Returns:
        An outcome for each subject in each take, and for each step of a sweep.

    Raises:
        InputError: The request can't be carried out, or none of its takes can be read.
    """
    store = Store(out.absolute())
    with (
        closing(open_workers(request)) as workers,
        store.locked(progress),
        closing(TakeReader(store.root / STATE_FOLDER)) as reader,
    ):
        plan = make_plan(request, gather(request), store, reader, workers, progress, detectors=workers)
        plan.check_runnable(only_one)
        plan.announce(progress)
        for name, state in plan.state.items():
            store.save_state(name, state)
        failures = _calibrate_subjects(plan, reader, workers, progress)
        forecasts = [
            forecast for entry in plan.entries for forecast in _forecast(plan, entry, failures.get(entry.subject))
        ]
        if not request.sweep:
            store.save_overrides(plan.overrides)
        outcomes = _fit_takes(plan, forecasts, reader, workers, progress) + _unreadable_outcomes(plan)
        if not request.sweep:
            with suppress(OSError):  # A full disk must not hide the outcomes that tell of it.
                record_run(plan, outcomes, progress)
        return outcomes


def open_workers(request: Request) -> Workers:
    """The Dask cluster that a request names, or else processes on this machine."""
    if not request.scheduler:
        return Workers(request.jobs or loky.cpu_count())
    import_extra("distributed", "cluster")
    from bodyfit.session.cluster import Cluster

    return Cluster(request.scheduler)


def _unreadable_outcomes(plan: Plan) -> list[Outcome]:
    return [
        Outcome(source.name, source.likely_subject, "unreadable", error=str(error)) for source, error in plan.unreadable
    ]


def _calibrate_subjects(
    plan: Plan, reader: TakeReader, workers: Workers, progress: Progress
) -> dict[str, BodyfitError]:
    """Fill in the plan's subjects and save them. Returns the errors of those that failed, by name."""
    uncalibrated = [subject_plan for subject_plan in plan.subjects.values() if subject_plan.subject is None]
    advance = progress.stage("calibrating", len(uncalibrated), "subjects")
    errors = {}
    state_lock = Lock()

    def calibrate_and_save(subject_plan: SubjectPlan) -> None:
        try:
            if subject_plan.subject:
                subject_plan.subject = plan.store.save_subject(subject_plan.subject)
                return
            subject = run_calibration(subject_plan, reader, workers, progress, advance)
            subject_plan.subject = plan.store.save_subject(subject_plan.own_changes.apply(subject))
            basis = Basis(edits=subject_plan.lasting_edits, subject=subject)
            with state_lock:
                plan.state["calibrations"][subject_plan.name] = basis.model_dump(mode="json")
                plan.store.save_state("calibrations", plan.state["calibrations"])
        except Exception as error:
            errors[subject_plan.name] = as_bodyfit_error(error)

    list(workers.each(calibrate_and_save, plan.subjects.values()))
    return errors


def _forecast(plan: Plan, entry: Entry, calibration_error: BodyfitError | None = None) -> list[Forecast]:
    """One forecast for the entry, or one for each step of a sweep."""
    overrides = "; ".join(map(str, plan.overrides.takes.get(entry.name, ())))
    outcome = Outcome(entry.source.name, entry.subject, "to fit", entry.person.frames, overrides=overrides)
    if calibration_error:
        return [Forecast(replace(outcome, state="failed", error=str(calibration_error)))]
    if plan.subjects[entry.subject].subject is None:
        return [Forecast(outcome)]
    current = entry.current
    try:
        jobs = plan.jobs(entry)
        jobs[0][1].check_may_replace(current)
    except InputError as error:
        return [Forecast(replace(outcome, state="unreadable", error=str(error)))]
    forecasts = []
    for step, job in jobs:
        state: State = "to fit"
        if current and current.key == job.key:
            state = "up to date"
        elif job.files.version(job.key).summary():
            state = "to restore"
        before = current.quality if current and state != "up to date" and not step else None
        with_step = "; ".join(filter(None, (overrides, step)))
        forecasts.append(
            Forecast(replace(outcome, state=state, frames=len(job), before=before, overrides=with_step), job)
        )
    return forecasts


def _fit_takes(
    plan: Plan, forecasts: list[Forecast], reader: TakeReader, workers: Workers, progress: Progress
) -> list[Outcome]:
    """Solve what is to be fitted, the longest takes first, and put each fit in place as soon as it is done."""
    outcomes = [outcome for outcome, _ in forecasts]
    jobs = {index: job for index, (_, job) in enumerate(forecasts) if job}
    groups: dict[object, list[int]] = {}
    for index, job in jobs.items():
        fitted_together = (job.files.folder, *(member.key for member in job.company)) if job.company else index
        groups.setdefault(fitted_together, []).append(index)

    def unsolved_jobs(group: list[int]) -> list[Job]:
        return [jobs[index] for index in group if forecasts[index].outcome.state == "to fit"]

    def frame_count(group: list[int]) -> int:
        unsolved = unsolved_jobs(group)
        return len(unsolved[0]) * (len(unsolved[0].company) or 1) if unsolved else 0

    total = sum(map(frame_count, groups.values()))
    advance = progress.stage("fitting", total, "frames")

    def solve(group: list[int]) -> dict[str, BodyfitError]:
        unsolved = unsolved_jobs(group)
        is_large = frame_count(group) > total / workers.count / 2
        try:
            with complete_progress(advance, frame_count(group)) as advance_group:
                people, errors = load_jobs(unsolved, reader, workers)
                task = partial(store_take, people, unsolved)
                return errors | run_on_take(task, unsolved[0], workers, advance_group, share=is_large)
        except Exception as error:
            return {job.subject_name: as_bodyfit_error(error) for job in unsolved}

    def finish(group: list[int]) -> None:
        errors = solve(group) if unsolved_jobs(group) else {}
        for index in group:
            job = jobs[index]
            outcomes[index] = _put_in_place(
                outcomes[index], job, errors.get(job.subject_name), bool(plan.request.sweep)
            )

    list(workers.each(finish, sorted(groups.values(), key=lambda group: -frame_count(group))))
    for entry in plan.entries:
        entry.files.forget_old_versions()
    return outcomes


def _put_in_place(outcome: Outcome, job: Job, error: BodyfitError | None, is_sweep: bool) -> Outcome:
    """Once its version is written, a fit becomes the current one, unless it is a sweep's."""
    if error and outcome.state == "to fit":
        return replace(outcome, state="failed", error=str(error), before=None)
    try:
        files = job.files
        if outcome.state != "up to date" and is_sweep:
            files = files.version(job.key)
            files.folder.touch()
        elif outcome.state != "up to date":
            files.make_current(job.key)
        summary = files.summary()
        assert summary is not None
    except Exception as failure:
        return replace(outcome, state="failed", error=str(as_bodyfit_error(failure)), before=None)
    state = "failed" if summary.quality.fault else STATE_WHEN_DONE.get(outcome.state, outcome.state)
    return replace(outcome, state=state, path=files.path(), quality=summary.quality, error=summary.quality.fault)

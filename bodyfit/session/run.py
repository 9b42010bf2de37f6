"""Carrying out a plan. One take's failure is its own."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import loky

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.extras import import_extra
from bodyfit.capture.fit import Quality
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.wording import listing
from bodyfit.fitting.stretches import stretch_count
from bodyfit.io.fit_npz import read_fit
from bodyfit.io.subject_toml import account, describe
from bodyfit.pipeline.scanning import scanned_subject
from bodyfit.session import tasks
from bodyfit.session.jobs import Job
from bodyfit.session.plan import Plan, make_plan
from bodyfit.session.request import Request
from bodyfit.session.store import Store
from bodyfit.session.subject_plan import Entry, SubjectPlan
from bodyfit.session.workers import Workers

State = Literal["fitted", "restored", "up to date", "to detect", "to fit", "to restore", "failed", "unreadable"]


@dataclass(frozen=True)
class Outcome:
    """What became of one subject in one take."""

    take: str
    subject: str
    state: State
    frames: int | None = None
    path: Path | None = None
    quality: Quality | None = None
    before: Quality | None = None
    """Of the fit that this one replaced."""
    error: str | None = None
    overrides: str = ""
    """Settings from the command line, now or earlier, that apply to it."""

    def load(self) -> Fit:
        if self.path is None:
            raise InputError(self.error or f"{self.take} has not been fitted.")
        return read_fit(self.path)


def preview(request: Request, progress: Progress) -> list[Outcome]:
    """What `run` would do."""
    with closing(_workers(request)) as workers:
        plan = make_plan(request, workers, progress)
    _announce(plan, progress)
    outcomes = [outcome for entry in plan.entries for outcome, _ in _foreseen(plan, entry)]
    waiting = [
        Outcome(source.name, source.subject or source.folder_subject or "", "to detect") for source in plan.undetected
    ]
    return outcomes + waiting + _unreadable(plan)


def run(request: Request, progress: Progress, only_one: bool = False) -> list[Outcome]:
    with closing(_workers(request)) as workers, Store(request.out).locked(progress):
        plan = make_plan(request, workers, progress, detecting=True)
        if only_one and len(plan.entries) + len(plan.unreadable) > 1:
            names = ", ".join(entry.name for entry in plan.entries[:6])
            raise InputError(f"The input holds several fits ({names}). Choose one with `only`, or call `fit_session`.")
        if not plan.entries:
            raise InputError("\n".join(error for _, error in plan.unreadable))
        _announce(plan, progress)
        for name, state in plan.state.items():
            plan.store.save_state(name, state)
        failures = _calibrate(plan, workers, progress)
        foreseen = [pair for entry in plan.entries for pair in _foreseen(plan, entry, failures.get(entry.subject))]
        if not request.sweep:
            plan.store.save_overrides(plan.overrides)
        outcomes = _fit(plan, foreseen, workers, progress) + _unreadable(plan)
        if not request.sweep:
            _remember_failures(plan.store, outcomes)
        return outcomes


def _remember_failures(store: Store, outcomes: list[Outcome]) -> None:
    """For the report, which would otherwise not know of a take that has no fit."""
    tried = {name for outcome in outcomes for name in (f"{outcome.subject}/{outcome.take}", f"/{outcome.take}")}
    failures = {name: error for name, error in store.state("failures").items() if name not in tried}
    failures |= {
        f"{outcome.subject}/{outcome.take}": outcome.error for outcome in outcomes if outcome.error and not outcome.path
    }
    with suppress(OSError):  # A full disk must not hide the outcomes that tell of it.
        store.save_state("failures", failures)


def _workers(request: Request) -> Workers:
    if not request.scheduler:
        return Workers(request.jobs or loky.cpu_count())
    import_extra("distributed", "cluster")
    from bodyfit.session.cluster import Cluster

    return Cluster(request.scheduler)


def _announce(plan: Plan, progress: Progress) -> None:
    for cameras in dict.fromkeys(entry.source.data_files.get("cameras") for entry in plan.entries):
        if cameras and not plan.request.cameras:
            progress.note(f"Cameras: {cameras}")
    if (plan.request.depth or plan.request.people) and all(entry.source.markers for entry in plan.entries):
        progress.note("--depth and --people are not used, since they are for takes without markers.")
    for entry in plan.entries:
        current = entry.place.summary()
        if current and len(current.recordings) > len(entry.source.recordings):
            progress.note(
                f"{entry.name} was fitted to markers and keypoints, but now only {entry.source.origin} is given."
            )
    for name, planned in plan.subjects.items():
        takes = listing([entry.source.name for entry in planned.entries], most=6)
        progress.note(f"Subject {name}, {'calibrated earlier' if planned.subject else 'to calibrate'}: {takes}")
        if planned.subject:
            labels = {label for entry in planned.entries for label in entry.person.labels}
            unknown = labels - {*planned.subject.markers, *planned.subject.left_out}
            if unknown:
                progress.note(f"{name} has no place for {', '.join(sorted(unknown))}: left out until --recalibrate.")


def _unreadable(plan: Plan) -> list[Outcome]:
    return [
        Outcome(source.name, source.subject or source.folder_subject or "", "unreadable", error=error)
        for source, error in plan.unreadable
    ]


def _calibrate(plan: Plan, workers: Workers, progress: Progress) -> dict[str, str]:
    """Fills in the plan's subjects and saves them. Returns the errors of those that failed."""
    wanted = [planned for planned in plan.subjects.values() if planned.subject is None]
    advance = progress.stage("calibrating", len(wanted), "subjects")

    def settle(planned: SubjectPlan) -> tuple[str, str | None]:
        try:
            subject = planned.subject
            if subject is None:
                first = planned.entries[0]
                priors = first.subject_entry.over(first.config.over(Settings())).priors
                takes = [(entry.source, entry.person.prefix) for entry in planned.entries]
                with _accounted(advance, 1) as advanced:
                    arguments = (
                        planned.name,
                        takes,
                        planned.traits,
                        planned.layout,
                        priors,
                        planned.model,
                        _shape(planned, workers, progress),
                    )
                    subject = workers.run(tasks.calibrate_subject, *arguments, advance=advanced)
                distances = next(
                    (e.person.rigid_distances_mm for e in planned.entries if e.person.rigid_distances_mm), {}
                )
                subject = subject.changed(rigid_distances_mm=distances)
                for note in (describe(subject), *account(subject)):
                    progress.note(f"{planned.name}: {note}")
            planned.subject = plan.store.save_subject(subject)
        except Exception as error:
            return planned.name, _message(error)
        return planned.name, None

    return {name: error for name, error in workers.each(settle, plan.subjects.values()) if error}


def _shape(planned: SubjectPlan, workers: Workers, progress: Progress) -> Subject | None:
    if not isinstance(planned.scan, Path):
        return planned.scan
    try:
        return workers.run(scanned_subject, planned.scan, planned.model, planned.traits)
    except BodyfitError as error:
        if planned.scan_needed:
            raise
        progress.note(f"{planned.name} is calibrated without their scan. {error}")
        return None


def _foreseen(plan: Plan, entry: Entry, failure: str | None = None) -> list[tuple[Outcome, Job | None]]:
    overrides = "; ".join(map(str, plan.overrides.takes.get(entry.name, ())))
    outcome = Outcome(entry.source.name, entry.subject, "to fit", entry.person.frames, overrides=overrides)
    subject = plan.subjects[entry.subject].subject
    current = entry.place.summary()
    if failure or subject is None:
        return [(replace(outcome, state="failed", error=failure) if failure else outcome, None)]
    try:
        jobs = plan.jobs(entry, subject)
        jobs[0][1].check_replaces_its_own()
    except InputError as error:
        return [(replace(outcome, state="unreadable", error=str(error)), None)]
    foreseen: list[tuple[Outcome, Job | None]] = []
    for step, job in jobs:
        is_current = current is not None and current.key == job.key
        state: State = (
            "up to date" if is_current else "to restore" if job.place.version(job.key).summary() else "to fit"
        )
        before = None if is_current or step or current is None else current.quality
        named = "; ".join(filter(None, (overrides, step)))
        foreseen.append((replace(outcome, state=state, frames=len(job), before=before, overrides=named), job))
    return foreseen


def _fit(plan: Plan, foreseen: list[tuple[Outcome, Job | None]], workers: Workers, progress: Progress) -> list[Outcome]:
    jobs = {index: job for index, (_, job) in enumerate(foreseen) if job}
    groups: dict[object, list[int]] = {}
    for index, job in jobs.items():
        together = (job.place.folder, *(one.key for one in job.company)) if job.company else index
        groups.setdefault(together, []).append(index)
    unsolved = [[jobs[index] for index in group if foreseen[index][0].state == "to fit"] for group in groups.values()]
    sizes = [len(todo[0]) * (len(todo[0].company) or 1) if todo else 0 for todo in unsolved]
    total = sum(sizes)
    advance = progress.stage("fitting", total, "frames")
    outcomes = [outcome for outcome, _ in foreseen]

    def finish(work: tuple[int, list[int], list[Job]]) -> None:
        size, group, todo = work
        errors = {}
        try:
            with _accounted(advance, size) as advanced:
                errors = _solve(todo, workers, advanced, shared=size > total / workers.count / 2) if todo else {}
        except Exception as error:
            errors = {job.subject.name: _message(error) for job in todo}
        for index in group:
            own = errors.get(jobs[index].subject.name)
            outcomes[index] = _placed(outcomes[index], jobs[index], own, bool(plan.request.sweep))

    longest_first = sorted(zip(sizes, groups.values(), unsolved, strict=True), key=lambda work: -work[0])
    list(workers.each(finish, longest_first))
    for entry in plan.entries:
        entry.place.forget_old_versions()
    return outcomes


def _solve(jobs: list[Job], workers: Workers, advance: Advance, shared: bool) -> dict[str, str]:
    """A take that is a large part of all the work has its people and stretches shared out. Others have one worker."""
    if shared and (stretch_count(len(jobs[0])) > 1 or jobs[0].company):
        return tasks.fit_take(
            jobs, lambda task, items: workers.each(lambda x: workers.run(task, x, advance=advance), items)
        )
    return workers.run(tasks.fit_take, jobs, advance=advance)


def _placed(outcome: Outcome, job: Job, error: str | None, sweeping: bool) -> Outcome:
    """Once its version is written, a fit becomes the current one, unless it is a sweep's."""
    if error:
        return replace(outcome, state="failed", error=error, before=None)
    try:
        place = job.place
        if outcome.state != "up to date" and sweeping:
            place = place.version(job.key)
            place.folder.touch()
        elif outcome.state != "up to date":
            place.make_current(job.key)
        summary = place.summary()
        assert summary is not None
    except Exception as failure:
        return replace(outcome, state="failed", error=_message(failure), before=None)
    done: dict[State, State] = {"to fit": "fitted", "to restore": "restored"}
    state = "failed" if summary.quality.fault else done.get(outcome.state, outcome.state)
    return replace(outcome, state=state, path=place.path(), quality=summary.quality, error=summary.quality.fault)


@contextmanager
def _accounted(advance: Advance, total: float) -> Iterator[Callable[[float], None]]:
    """Makes up what a task leaves unreported: it may fail, be tried twice, or run on a cluster."""
    reported = 0.0

    def advanced(amount: float) -> None:
        nonlocal reported
        amount = min(amount, total - reported)
        reported += amount
        advance(amount)

    try:
        yield advanced
    finally:
        advanced(total)


def _message(error: Exception) -> str:
    if isinstance(error, BodyfitError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Make room or fix the permissions, then run again to resume."
    return f"An error inside bodyfit: {repr(error)[:300]}. Please report it, with the take."

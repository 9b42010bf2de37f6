"""Carrying out a request with no output folder: the fits are returned, and nothing is kept."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import loky

from bodyfit.capture.errors import BodyfitError, FitError
from bodyfit.capture.progress import Progress
from bodyfit.pipeline.track import TrackResult
from bodyfit.session.jobs import Job
from bodyfit.session.planner import make_plan
from bodyfit.session.reader import TakeReader
from bodyfit.session.request import Request, gather
from bodyfit.session.steps import complete_progress, load_jobs, run_calibration, run_on_take
from bodyfit.session.store import EmptyStore, Store
from bodyfit.session.tasks import track_take
from bodyfit.session.workers import Workers


def fit_in_memory(
    request: Request, reader: TakeReader, workers: Workers, progress: Progress, only_one: bool = False
) -> list[tuple[Job, TrackResult]]:
    """Calibrate and fit the people of one take, as `run` would into a new folder.

    Videos are the exception: they are detected by worker processes, into a temporary folder.

    Args:
        request: What to fit.
        reader: It keeps the parsed takes.
        workers: They do the work. They may be `ThisProcess`.
        progress: Hears how far the work has come.
        only_one: Whether to refuse a request for several fits.

    Returns:
        The job and the result of each person who was asked for.

    Raises:
        InputError: The take can't be read.
        FitError: Someone's fit can't be trusted.
    """
    located = gather(request)
    with ExitStack() as resources:
        store: Store = EmptyStore()
        detectors = None
        if request.detection_rate != 0 and any(source.videos and not source.keypoints for source, _ in located):
            store = Store(Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="bodyfit-"))))
            detectors = workers if request.scheduler else Workers(request.jobs or loky.cpu_count())
        plan = make_plan(request, located, store, reader, workers, progress, detectors)
        plan.check_runnable(only_one)
        plan.announce(progress)
        uncalibrated = [subject_plan for subject_plan in plan.subjects.values() if subject_plan.subject is None]
        advance = progress.stage("calibrating", len(uncalibrated), "subjects")
        chosen = {entry.subject for entry in plan.entries}

        def calibrate(name: str) -> None:
            try:
                subject = run_calibration(plan.subjects[name], reader, workers, progress, advance)
                plan.subjects[name].subject = plan.subjects[name].own_changes.apply(subject)
            except BodyfitError as error:
                if name in chosen:
                    raise FitError(str(error)) from error

        list(workers.each(calibrate, [subject_plan.name for subject_plan in uncalibrated]))
        jobs = [job for entry in plan.entries for _, job in plan.jobs(entry)]
        return list(zip(jobs, _track(jobs, reader, workers, progress), strict=True))


def _track(jobs: Sequence[Job], reader: TakeReader, workers: Workers, progress: Progress) -> list[TrackResult]:
    people, errors = load_jobs(jobs, reader, workers)
    frame_count = len(jobs[0]) * len(people)
    with complete_progress(progress.stage("fitting", frame_count, "frames"), frame_count) as advance:
        results = run_on_take(partial(track_take, people), jobs[0], workers, advance, share=True)
    trusted = []
    for job in jobs:
        result = errors.get(job.subject_name) or results[job.subject_name]
        if isinstance(result, BodyfitError):
            raise FitError(str(result)) from result
        if result.quality.fault:
            raise FitError(result.quality.fault)
        trusted.append(result)
    return trusted

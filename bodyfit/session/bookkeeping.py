"""Bringing an output folder's record up to date at the end of a run."""

import os
from collections.abc import Sequence
from pathlib import Path

from bodyfit.capture.progress import Progress
from bodyfit.pipeline.sources import Source
from bodyfit.session.catalogue import Retired, stored_fits
from bodyfit.session.origins import Origin, Origins, Presence, origin_of, with_deletions
from bodyfit.session.outcomes import Outcome
from bodyfit.session.plan import Plan
from bodyfit.session.reviews import add_marks, read_marks
from bodyfit.session.saved import SavedFit


def record_run(plan: Plan, outcomes: Sequence[Outcome], progress: Progress) -> None:
    """Note where the run's takes are and which of them failed, and retire the fits that it has shown to be obsolete."""
    out = plan.store.root
    before = Origins.read(plan.store)
    stored = {saved.name: saved for saved in stored_fits(out)}
    fits = {name: before.fits.get(name) or _origin_in_summary(saved, plan) for name, saved in stored.items()}

    def origin(source: Source, name: str) -> Origin:
        recording = None if source.origin in source.arrays.names.values() else source.origin
        return origin_of(recording, plan.request.inputs, out, fits.get(name) or before.failures.get(name))

    errors = {(outcome.subject, outcome.take): outcome.error for outcome in outcomes if not outcome.path}
    tried = {f"{outcome.subject}/{outcome.take}" for outcome in outcomes} | {f"/{outcome.take}" for outcome in outcomes}
    failures = {}
    fitted_as = {}
    for entry in plan.entries:
        name = SavedFit(entry.files.path()).name
        tried.add(name)
        error = errors.get((entry.subject, entry.source.name))
        if error:
            failures[name] = origin(entry.source, name).changed(error=error)
        else:
            fits[name] = origin(entry.source, name)
            everyone = [SavedFit(other.files.path()).name for other in plan.company[entry.source.origin]]
            fitted_as[fits[name].recording] = [name, *everyone]
    for source, fault in plan.unreadable:
        name = f"{source.likely_subject}/{source.name}"
        failures[name] = origin(source, name).changed(error=str(fault))
    fitted_as.pop(None, None)
    for name, failure in before.failures.items():
        is_other_name = failure.recording in fitted_as and name not in fitted_as[failure.recording]
        if name not in tried and not is_other_name:
            failures[name] = failure

    presence = Presence(out, [*fits.values(), *failures.values()])
    fits = with_deletions(fits, presence)
    in_place = {_content(stored[name]): name for name in fits if name in tried and not presence.is_missing(fits[name])}
    for name, fit in fits.items():
        names_now = fitted_as.get(fit.recording, [name])
        if name not in names_now:
            fits[name] = fit.changed(replaced_by=names_now[0])
        elif presence.is_missing(fit) and not fit.replaced_by:
            fits[name] = fit.changed(replaced_by=in_place.get(_content(stored[name])))
    for name, fit in fits.items():
        earlier = before.fits.get(name, Origin())
        if (fit.deleted or fit.replaced_by) and not (earlier.deleted or earlier.replaced_by):
            reason = Retired(stored[name], fit.replaced_by).reason
            progress.note(f"{name} leaves the lists, since {reason}. Its files are kept.")
        if fit.replaced_by in stored and not earlier.replaced_by:
            _hand_on_marks(stored[name], stored[fit.replaced_by])
    Origins(fits=fits, failures=with_deletions(failures, presence)).write(plan.store)


def _origin_in_summary(saved: SavedFit, plan: Plan) -> Origin:
    """For a fit that the record does not know, such as one of 0.3.0."""
    summary = saved.place.summary()
    recordings = summary.recordings if summary else ()
    paths = (Path(os.path.normpath(saved.path.parent / name)) for name in recordings)
    recording = next((path for path in paths if not path.is_relative_to(plan.store.root)), None)
    return origin_of(recording, plan.request.inputs, plan.store.root)


def _content(saved: SavedFit) -> object:
    """What stays the same when a take is renamed: whose it is, and the hashes of its recordings."""
    summary = saved.place.summary()
    return (saved.place.subject, *sorted(summary.recordings.values())) if summary and summary.recordings else saved.name


def _hand_on_marks(old: SavedFit, new: SavedFit) -> None:
    """A take keeps its marks under its new name. They hold only if its fit is the same, as their `fit` tells."""
    marks = [mark.changed(take=new.name) for mark in read_marks(old.out) if mark.take == old.name]
    if marks:
        add_marks(old.out, marks)

"""Drawing up a plan: who is in each take, which subjects need calibrating, and whether the options can work."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from bodyfit.capture.errors import BodyfitError, InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import Subject, Traits
from bodyfit.capture.wording import fold_name
from bodyfit.io.files import file_name
from bodyfit.io.subject_toml import read_subject
from bodyfit.pipeline.bodies import load_body
from bodyfit.pipeline.options import Layer, cleaning_of, parse_edit_lines, schedule_of
from bodyfit.pipeline.prior_files import load_priors
from bodyfit.pipeline.recipe import check_schedule
from bodyfit.pipeline.sources import Source
from bodyfit.pipeline.threads import single_blas_thread
from bodyfit.session.config import FILE_NAME, Config
from bodyfit.session.footage import with_detections
from bodyfit.session.identity import Roster
from bodyfit.session.layers import KeptOverrides, matches, no_such_take
from bodyfit.session.plan import Plan
from bodyfit.session.reader import TakeReader
from bodyfit.session.recalibration import lasting_edits, read_basis, review_basis, with_placements_by_hand
from bodyfit.session.request import LocatedTake, Request
from bodyfit.session.store import Store
from bodyfit.session.subject_plan import Entry, SubjectPlan, plan_subject
from bodyfit.session.survey import Survey, survey_all
from bodyfit.session.workers import ThisProcess, Workers


def make_plan(
    request: Request,
    takes: Sequence[LocatedTake],
    store: Store,
    reader: TakeReader,
    workers: Workers,
    progress: Progress,
    detectors: Workers | None = None,
) -> Plan:
    """Plan a request. Nothing is written but detected keypoints.

    Args:
        request: What to fit.
        takes: The takes that it names, from `gather`.
        store: What earlier runs left.
        reader: It keeps the takes that are parsed here.
        workers: They read the takes, if there are many.
        progress: Hears of the takes read, and of names in doubt.
        detectors: They detect keypoints in videos. With None, such takes are listed as `undetected`.

    Raises:
        InputError: The options can't work, or match no take.
    """
    plan = Plan(
        request, store, {name: store.state(name) for name in ("surveys", "subjects", "calibrations", "borrowed")}
    )
    for model in filter(None, {request.model or config.model for _, config in takes}):
        load_body(model)
    saved = {path.stem: read_subject(path).changed(name=path.stem) for path in store.subject_files()}
    borrowed = read_subject(request.subject_file) if request.subject_file else None
    given_name = file_name(borrowed.name) if borrowed else request.subject
    borrowed_by_name = {given_name: borrowed} if given_name and borrowed else {}

    sources = [source.changed(subject=given_name or source.subject).absolute() for source, _ in takes]
    sources = _apply_kept_files(plan, sources)
    takes = [LocatedTake(source, config) for source, (_, config) in zip(sources, takes, strict=True)]
    ready = _detect_keypoints(plan, takes, detectors, progress)
    surveys = survey_all([source for source, _ in ready], plan.state["surveys"], reader, workers, progress)
    everyone = _identify_people(plan, ready, surveys, saved | borrowed_by_name, progress)
    plan.entries = [entry for entry in everyone if request.chooses(entry.subject, entry.source.name)]
    if not (plan.entries or plan.unreadable or plan.undetected):
        raise no_such_take(request.only, (source.name for source in sources), (entry.subject for entry in everyone))
    if any(path.name == FILE_NAME or (path / FILE_NAME).exists() for path in request.inputs):
        _check_session_names(plan, [config for _, config in takes], everyone, progress)
    _update_overrides(plan)
    _plan_subjects(plan, everyone, saved, borrowed_by_name, progress)
    _check_options(plan, reader)
    return plan


def _apply_kept_files(plan: Plan, sources: list[Source]) -> list[Source]:
    """An edit list or a layout that a command once gave goes on applying, as its other settings do."""
    request = plan.request
    kept = plan.store.overrides()
    take_globs = [glob.rpartition("/")[2] for glob in request.only or ["*"]]
    is_chosen = [matches(take_globs, "", source.name) for source in sources]
    if request.edits and sum(is_chosen) != 1:
        raise InputError(f"--edits is for a single take, but {sum(is_chosen)} are chosen. Choose one with --only.")
    files_by_origin = dict(kept.files)
    for source, chosen in zip(sources, is_chosen, strict=True):
        files = {} if request.reset and chosen else dict(files_by_origin.get(str(source.origin), {}))
        if request.edits and chosen:
            files["edits"] = request.edits.absolute()
        if request.layout:
            files["layout"] = request.layout.absolute()
        files_by_origin[str(source.origin)] = files
    keeps_rate = request.detection_rate is None and not request.reset
    plan.overrides = KeptOverrides(
        detection_rate=kept.detection_rate if keeps_rate else request.detection_rate,
        files={origin: files for origin, files in files_by_origin.items() if files},
    )
    return [source.changed(**files_by_origin[str(source.origin)]) for source in sources]


def _detect_keypoints(
    plan: Plan, takes: Sequence[LocatedTake], detectors: Workers | None, progress: Progress
) -> list[LocatedTake]:
    """The takes that have all their data. The others go to the plan's `undetected` or `unreadable`."""
    ready = []
    for source, config in takes:
        rate = config.detection_rate if plan.overrides.detection_rate is None else plan.overrides.detection_rate
        is_chosen = plan.request.chooses(source.likely_subject, source.name)
        try:
            with_keypoints = with_detections(
                source, plan.store, rate, detectors if is_chosen else None, progress, plan.request.detector
            )
        except BodyfitError as error:
            plan.unreadable.append((source, error))
            continue
        if with_keypoints is not None:
            ready.append(LocatedTake(with_keypoints, config))
        elif is_chosen:
            plan.undetected.append(source)
    return ready


def _identify_people(
    plan: Plan,
    takes: Sequence[LocatedTake],
    surveys: Sequence[Survey | BodyfitError],
    subjects: dict[str, Subject],
    progress: Progress,
) -> list[Entry]:
    """An entry for everyone in every readable take, chosen or not, each with the name of their subject."""
    distances = {name: subject.rigid_distances_mm for name, subject in subjects.items()}
    roster = Roster(distances, plan.state["subjects"], progress)
    entries: dict[tuple[str, str], Entry] = {}
    for (source, config), survey in zip(takes, surveys, strict=True):
        if isinstance(survey, BodyfitError):
            if plan.request.chooses(source.likely_subject, source.name):
                plan.unreadable.append((source, survey))
            continue
        source = source.changed(time_offsets=survey.time_offsets)
        if source.subject and len(survey.people) > 1:
            progress.note(
                f"{source.name} holds {len(survey.people)} people, so they are named by their prefixes or numbers."
            )
        for person, name in zip(survey.people, roster.names_for(source, survey), strict=True):
            files = plan.store.place(source.name, name)
            entry = Entry(source, survey, person, name, config.with_spelling(name), files, plan.store.summary(files))
            other = entries.setdefault((files.folder.name.casefold(), name), entry)
            if other is not entry:
                raise InputError(
                    f"{other.source.origin} and {source.origin} are both {entry.name}. Rename one of them."
                )
    return list(entries.values())


def _plan_subjects(
    plan: Plan, everyone: list[Entry], saved: dict[str, Subject], borrowed: dict[str, Subject], progress: Progress
) -> None:
    """Fill in the plan's `company` and `subjects`: those who are chosen, and those who share their takes."""
    request = plan.request
    chosen = list(dict.fromkeys(entry.subject for entry in plan.entries))
    if len(chosen) > 1 and (request.traits.height_m or request.traits.weight_kg or request.scan):
        raise InputError(
            f"--height, --weight and --scan are one person's, but these are {', '.join(chosen)}. Use session.toml."
        )
    plan.company = {entry.source.origin: [] for entry in plan.entries}
    for entry in everyone:
        if entry.source.origin in plan.company:
            plan.company[entry.source.origin].append(entry)
    companions = [entry.subject for entries in plan.company.values() for entry in entries]
    # What the command says of a subject is not meant for those who are merely in their takes.
    for_companions = request.changed(traits=Traits(), scan=None, model=None, recalibrate=False)
    for name in dict.fromkeys([*chosen, *companions]):
        entries = [entry for entry in everyone if entry.subject == name]
        its_request = request if name in chosen else for_companions
        plan.subjects[name] = _plan_one_subject(
            plan, its_request, entries, saved.get(name), borrowed.get(name), progress
        )


def _plan_one_subject(
    plan: Plan,
    request: Request,
    entries: list[Entry],
    saved: Subject | None,
    borrowed: Subject | None,
    progress: Progress,
) -> SubjectPlan:
    """With the edits that their calibration depends on. If those have changed, a saved subject is calibrated again."""
    edit_lines = {}
    edits = {}
    for entry in entries:
        lines = cleaning_of(plan.layers(entry)).edits
        lasting = lasting_edits(parse_edit_lines(lines), entry.person.prefix, entry.person.frames)
        edit_lines[entry.source.name] = lines if lasting else ()
        edits[entry.source.name] = (*entry.person.lasting_edits, *lasting)
    name = entries[0].subject
    if not borrowed and entries[0].subject_entry.file:
        borrowed = read_subject(entries[0].subject_entry.file)
    if borrowed:
        borrowed = with_placements_by_hand(borrowed, saved, plan.state["borrowed"], name)
    basis = read_basis(plan.state["calibrations"], name)
    is_stale = False
    if saved and basis and not (borrowed or request.recalibrate or request.sweep):
        is_stale, note = review_basis(saved, basis, edits)
        if note:
            progress.note(note)
    subject_plan = plan_subject(request, entries, saved, borrowed, plan.store, basis, is_stale)
    return replace(subject_plan, edit_lines=edit_lines, lasting_edits=edits)


def _update_overrides(plan: Plan) -> None:
    """Apply the request's --reset, --undo and options to the overrides of the chosen takes."""
    request = plan.request
    by_take = dict(plan.store.overrides().takes)
    new = plan.as_override(request.layer)
    for entry in plan.entries:
        overrides = () if request.reset else by_take.get(entry.name, ())
        if request.undo:
            overrides = overrides[:-1]
        if request.layer != Layer() and overrides[-1:] != (new,):
            overrides = (*overrides, new)
        by_take[entry.name] = overrides
    plan.overrides = plan.overrides.changed(takes={name: overrides for name, overrides in by_take.items() if overrides})


def _check_options(plan: Plan, reader: TakeReader) -> None:
    """Refuse lambdas, priors and edits that can't work, before anything is calibrated or kept."""
    prior_files = set()
    for entry in plan.entries:
        for step in plan.request.sweep or [None]:
            schedule = schedule_of(plan.layers(entry, step), *plan.frames(entry))
            check_schedule(schedule, entry.survey.digests, entry.source.name)
            prior_files |= {settings.priors for settings in schedule.values() if settings.priors}
    for files in prior_files:
        load_priors(files)
    if plan.request.layer.edit:
        with single_blas_thread():
            for entry in plan.entries:
                reader.takes(entry.source, cleaning_of(plan.layers(entry)).edits, ThisProcess())


def _check_session_names(plan: Plan, configs: list[Config], entries: list[Entry], progress: Progress) -> None:
    """Settings for a misspelt subject or take would otherwise do nothing. One who is merely absent gets a note."""
    subjects = {entry.subject for entry in entries}
    present = set(map(fold_name, subjects))
    awaited = {source.likely_subject for source in (*plan.undetected, *(source for source, _ in plan.unreadable))}
    for config in {id(config): config for config in configs}.values():
        unlisted = present - set(map(fold_name, config.subjects))
        absent = [name for name in config.subjects if name not in awaited and fold_name(name) not in present]
        for name in absent:
            fault = f"session.toml: {unknown('subject', name, sorted(subjects))}"
            similar = get_close_matches(fold_name(name), unlisted, cutoff=0.7)
            # s01 and s02 are two people.
            is_misspelt = any(_numbers_in(name) == _numbers_in(other) for other in similar)
            if is_misspelt and config.subjects[name].model_fields_set:
                raise InputError(fault)
            progress.note(fault)
        for override in config.overrides:
            if not any(matches(override.takes, entry.subject, entry.source.name) for entry in entries):
                progress.note(f"session.toml: the override for {', '.join(override.takes)} matches no take here.")


def _numbers_in(name: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", name)))

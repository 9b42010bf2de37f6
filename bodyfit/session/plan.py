"""From a request to the subjects to calibrate and the fits to make. Planning writes only detections."""

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from bodyfit.capture.errors import BodyfitError, InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject, Traits
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.capture.wording import counted, folded
from bodyfit.io.files import file_name
from bodyfit.io.subject_toml import read_subject
from bodyfit.pipeline.bodies import body_from
from bodyfit.pipeline.cleaning import Cleaning
from bodyfit.pipeline.prior_files import priors_with
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.session.config import FILE_NAME, Config
from bodyfit.session.footage import with_detections
from bodyfit.session.identity import Roster
from bodyfit.session.jobs import Job
from bodyfit.session.layers import KeptOverrides, Layer, Override, cleaning_of, matches, no_such_take, schedule_of
from bodyfit.session.request import Request, gather
from bodyfit.session.store import Store
from bodyfit.session.subject_plan import Entry, SubjectPlan, subject_plan
from bodyfit.session.survey import survey_all
from bodyfit.session.workers import Workers


class Choices(NamedTuple):
    schedule: dict[int, Settings]
    up_axis: str | None
    cleaning: Cleaning


@dataclass
class Plan:
    request: Request
    store: Store
    state: dict[str, dict]
    """What the store should remember."""
    overrides: KeptOverrides = field(default_factory=KeptOverrides)
    entries: list[Entry] = field(default_factory=list)
    subjects: dict[str, SubjectPlan] = field(default_factory=dict)
    unreadable: list[tuple[Source, str]] = field(default_factory=list)
    undetected: list[Source] = field(default_factory=list)
    company: dict[Path | None, list[Entry]] = field(default_factory=dict)
    """Everyone in each chosen take, by its origin, whether or not they are chosen."""

    def layers(self, entry: Entry) -> list[Layer]:
        by_take = [o for o in entry.config.overrides if matches(o.takes, entry.subject, entry.source.name)]
        return [entry.config, entry.subject_entry, *by_take, *self.overrides.takes.get(entry.name, ())]

    def frames(self, entry: Entry) -> tuple[int, int]:
        """--frames crops a new fit. Of a fit that exists, it only limits where the new settings apply."""
        first, last = self.request.frames or (0, None)
        if first >= entry.person.frames:
            held = counted(entry.person.frames, "frame")
            raise InputError(f"--frames begins at {first}, but {entry.source.name} has {held}.")
        last = min(last or entry.person.frames, entry.person.frames)
        current = entry.place.summary()
        if current and current.frames[1] <= entry.person.frames:
            within = current.frames[0] <= first and last <= current.frames[1]
            if within if self.request.frames else self.request.undo:
                return current.frames
        return first, last

    def jobs(self, entry: Entry, subject: Subject) -> list[tuple[str, Job]]:
        """The entry's one job, or one for each step of a sweep, with that step's name."""
        if not _has_places(entry, subject):
            raise InputError(f"{subject.name} was calibrated with other markers than these. Use --recalibrate.")
        frames = self.frames(entry)
        jobs = []
        others = ((other, self.subjects[other.subject].subject) for other in self.company[entry.source.origin])
        company = [(other, known) for other, known in others if known and _has_places(other, known)]
        for step in self.request.sweep or (None,):
            together = tuple(self._job(*each, frames, step) for each in company) if len(company) > 1 else ()
            jobs.append((str(step or ""), replace(self._job(entry, subject, frames, step), company=together)))
        return jobs

    def choices(self, entry: Entry, frames: tuple[int, int], step: Layer | None) -> Choices:
        layers = self.layers(entry) + ([self._override(step)] if step else [])
        schedule = schedule_of(layers, *frames)
        for settings in schedule.values():
            if not any(settings.weight(kind) for kind in ("markers", "keypoints") if kind in entry.survey.digests):
                raise InputError(f"The lambdas turn off all the data of {entry.source.name}. Leave a data term on.")
        up_axis = next((layer.up_axis for layer in reversed(layers) if layer.up_axis), None)
        return Choices(schedule, up_axis, cleaning_of(layers))

    def _job(self, entry: Entry, subject: Subject, frames: tuple[int, int], step: Layer | None) -> Job:
        choices = self.choices(entry, frames, step)
        command = self.request.command
        return Job(entry.source, entry.survey, entry.person, subject, frames, *choices, entry.place, command)

    def keep_overrides(self) -> None:
        kept = dict(self.store.overrides().takes)
        request = self.request
        for entry in self.entries:
            own = () if request.reset else kept.get(entry.name, ())[: -1 if request.undo else None]
            if request.layer != Layer() and (new := self._override(request.layer),) != own[-1:]:
                own = (*own, new)
            kept[entry.name] = own
        self.overrides = self.overrides.changed(takes={name: own for name, own in kept.items() if own})

    def with_kept_files(self, sources: list[Source]) -> list[Source]:
        """An edit list or a layout that a command once gave goes on applying, as its other settings do."""
        request = self.request
        files = dict(self.store.overrides().files)
        chosen = [
            s for s in sources if any(matches([glob.rpartition("/")[2]], "", s.name) for glob in request.only or ["*"])
        ]
        if request.edits and len(chosen) != 1:
            raise InputError(f"--edits is for a single take, but {len(chosen)} are chosen. Choose one with --only.")
        rate = (
            self.store.overrides().detection_rate
            if request.detection_rate is None and not request.reset
            else request.detection_rate
        )
        for source in sources:
            own = {} if request.reset and source in chosen else dict(files.get(str(source.origin), {}))
            if request.edits and source in chosen:
                own["edits"] = request.edits.absolute()
            if request.layout:
                own["layout"] = request.layout.absolute()
            files[str(source.origin)] = own
        self.overrides = KeptOverrides(detection_rate=rate, files={origin: own for origin, own in files.items() if own})
        return [source.changed(**files[str(source.origin)]) for source in sources]

    def _override(self, layer: Layer) -> Override:
        return Override(**dict(layer)).changed(frames=self.request.frames)


def make_plan(request: Request, workers: Workers, progress: Progress, detecting: bool = False) -> Plan:
    store = Store(request.out.absolute())
    plan = Plan(request, store, {name: store.state(name) for name in ("surveys", "subjects")})
    found = gather(request)
    for model in filter(None, {request.model or config.model for _, config in found}):
        body_from(model)
    saved = {path.stem: read_subject(path).changed(name=path.stem) for path in store.subject_files()}
    borrowed = read_subject(request.subject_file) if request.subject_file else None
    told = file_name(borrowed.name) if borrowed else request.subject

    sources = plan.with_kept_files([source.changed(subject=told or source.subject).absolute() for source, _ in found])
    ready = []
    for source, (_, config) in zip(sources, found, strict=True):
        rate = next((rate for rate in (plan.overrides.detection_rate, config.detection_rate) if rate is not None), None)
        chosen = matches(request.only or ["*"], source.subject or source.folder_subject or "", source.name)
        try:
            with_keypoints = with_detections(
                source, store, rate, workers if detecting and chosen else None, progress, request.detector
            )
            if with_keypoints is not None:
                ready.append((with_keypoints, config))
            elif chosen:
                plan.undetected.append(source)
        except BodyfitError as error:
            plan.unreadable.append((source, str(error)))
    sources = [source for source, _ in ready]
    configs = [config for _, config in ready]
    surveys = survey_all(sources, plan.state["surveys"], workers, progress)
    sources = [
        source.changed(time_offsets=survey.time_offsets) for source, survey in zip(sources, surveys, strict=True)
    ]
    known = saved | ({told: borrowed} if told and borrowed else {})
    roster = Roster(
        {name: subject.rigid_distances_mm for name, subject in known.items()}, plan.state["subjects"], progress
    )
    everyone: dict[tuple[str, str], Entry] = {}
    for source, survey, config in zip(sources, surveys, configs, strict=True):
        if survey.error and matches(request.only or ["*"], source.subject or source.folder_subject or "", source.name):
            plan.unreadable.append((source, survey.error))
        if source.subject and len(survey.people) > 1:
            progress.note(
                f"{source.name} holds {len(survey.people)} people, so they are named by their prefixes or numbers."
            )
        for person, name in zip(survey.people, roster.names_for(source, survey), strict=True):
            entry = Entry(source, survey, person, name, config.spelling(name), store.place(source.name, name))
            other = everyone.setdefault((entry.place.folder.name.casefold(), name), entry)
            if other is not entry:
                raise InputError(
                    f"{other.source.origin} and {source.origin} are both {entry.name}. Rename one of them."
                )

    plan.entries = [e for e in everyone.values() if matches(request.only or ["*"], e.subject, e.source.name)]
    if not (plan.entries or plan.unreadable or plan.undetected):
        subjects = (entry.subject for entry in everyone.values())
        raise no_such_take(request.only, (source.name for source, _ in found), subjects)
    if any(path.name == FILE_NAME or (path / FILE_NAME).exists() for path in request.inputs):
        unread = (*plan.undetected, *(source for source, _ in plan.unreadable))
        awaited = {source.subject or source.folder_subject for source in unread}
        _check_names([config for _, config in found], list(everyone.values()), awaited, progress)
    names = list(dict.fromkeys(entry.subject for entry in plan.entries))
    if len(names) > 1 and (request.traits.height_m or request.traits.weight_kg or request.scan):
        raise InputError(
            f"--height, --weight and --scan are one person's, but these are {', '.join(names)}. Use session.toml."
        )
    plan.company = {entry.source.origin: [] for entry in plan.entries}
    for entry in everyone.values():
        plan.company.get(entry.source.origin, []).append(entry)
    # What the command says of a subject is not meant for those who are merely in their takes.
    unspoken = request.changed(traits=Traits(), scan=None, model=None, recalibrate=False)
    for name in dict.fromkeys([*names, *(entry.subject for entries in plan.company.values() for entry in entries)]):
        entries = [entry for entry in everyone.values() if entry.subject == name]
        own = request if name in names else unspoken
        plan.subjects[name] = subject_plan(own, name, entries, saved.get(name), borrowed if name == told else None)
    plan.keep_overrides()
    # Settings that can't work are refused here, before anything is calibrated or kept.
    every = [
        plan.choices(entry, plan.frames(entry), step) for entry in plan.entries for step in request.sweep or [None]
    ]
    for files in {settings.priors for choices in every for settings in choices.schedule.values() if settings.priors}:
        priors_with(files)
    for entry in plan.entries if request.layer.edit else ():
        cleaning = cleaning_of(plan.layers(entry))
        read_takes(entry.source, edits=cleaning.with_those_of(entry.source))
    return plan


def _has_places(entry: Entry, subject: Subject) -> bool:
    return not entry.person.labels or sum(label in subject.markers for label in entry.person.labels) >= FEWEST_POINTS


def _numbers(name: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", name)))


def _check_names(configs: list[Config], entries: list[Entry], awaited: set[str | None], progress: Progress) -> None:
    """Settings for a misspelt subject or take would otherwise do nothing. One who is merely absent gets a note."""
    subjects = {entry.subject for entry in entries}
    for config in {id(config): config for config in configs}.values():
        present = set(map(folded, subjects))
        unlisted = present - set(map(folded, config.subjects))
        for name in (name for name in config.subjects.keys() - awaited if folded(name) not in present):
            fault = f"session.toml: {unknown('subject', name, sorted(subjects))}"
            meant = get_close_matches(folded(name), unlisted, cutoff=0.7)
            # s01 and s02 are two people.
            if config.subjects[name].model_fields_set and any(_numbers(name) == _numbers(own) for own in meant):
                raise InputError(fault)
            progress.note(fault)
        for override in config.overrides:
            if not any(matches(override.takes, entry.subject, entry.source.name) for entry in entries):
                progress.note(f"session.toml: the override for {', '.join(override.takes)} matches no take here.")

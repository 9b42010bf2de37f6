"""A plan: the subjects to calibrate and the fits to make for one request. `session.planner` draws it up."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.wording import listing
from bodyfit.pipeline.options import Layer, Override, clip_frames
from bodyfit.pipeline.recipe import Recipe, has_enough_markers
from bodyfit.pipeline.sources import Source
from bodyfit.session.jobs import Job
from bodyfit.session.layers import KeptOverrides, matches
from bodyfit.session.request import Request
from bodyfit.session.store import Store
from bodyfit.session.subject_plan import Entry, SubjectPlan

NAMES_LISTED = 6


@dataclass
class Plan:
    """What a request comes to, given its takes and what the output folder holds."""

    request: Request
    store: Store
    state: dict[str, dict]
    """What the store should remember, by the name of its file."""
    overrides: KeptOverrides = field(default_factory=KeptOverrides)
    """Those of earlier commands, with this one's."""
    entries: list[Entry] = field(default_factory=list)
    """Each person in each take who is to be fitted."""
    subjects: dict[str, SubjectPlan] = field(default_factory=dict)
    unreadable: list[tuple[Source, BodyfitError]] = field(default_factory=list)
    undetected: list[Source] = field(default_factory=list)
    company: dict[Path | None, list[Entry]] = field(default_factory=dict)
    """Everyone in each chosen take, by its origin, whether or not they are chosen."""

    def layers(self, entry: Entry, sweep_step: Layer | None = None) -> list[Layer]:
        """The options that apply to an entry, the weakest first."""
        of_take = [
            override for override in entry.config.overrides if matches(override.takes, entry.subject, entry.source.name)
        ]
        layers = [entry.config, entry.subject_entry, *of_take, *self.overrides.takes.get(entry.name, ())]
        return [*layers, self.as_override(sweep_step)] if sweep_step else layers

    def as_override(self, layer: Layer) -> Override:
        """A layer of this request, limited to the request's frames."""
        return Override(**dict(layer)).changed(frames=self.request.frames)

    def frames(self, entry: Entry) -> tuple[int, int]:
        """The frames to fit. --frames crops a new fit. Of one that exists, it only limits where new settings apply."""
        first, last = clip_frames(self.request.frames, entry.person.frames, entry.source.name)
        current = entry.current
        if current and current.frames[1] <= entry.person.frames:
            is_within = current.frames[0] <= first and last <= current.frames[1]
            keeps_its_frames = is_within if self.request.frames else self.request.undo
            if keeps_its_frames:
                return current.frames
        return first, last

    def jobs(self, entry: Entry) -> list[tuple[str, Job]]:
        """The one job of an entry whose subject is calibrated, or one for each step of a sweep, with that step's name.

        Raises:
            InputError: The subject was calibrated with other markers.
        """
        if not self._can_be_tracked(entry):
            raise InputError(f"{entry.subject} was calibrated with other markers than these. Use --recalibrate.")
        frames = self.frames(entry)
        members = list(filter(self._can_be_tracked, self.company[entry.source.origin]))
        jobs = []
        for step in self.request.sweep or (None,):
            company = tuple(self._job(member, frames, step) for member in members) if len(members) > 1 else ()
            jobs.append((str(step or ""), replace(self._job(entry, frames, step), company=company)))
        return jobs

    def check_runnable(self, only_one: bool) -> None:
        """Refuse a plan with nothing to fit or, if `only_one`, with several fits."""
        if only_one and len(self.entries) + len(self.unreadable) > 1:
            names = ", ".join(entry.name for entry in self.entries[:NAMES_LISTED])
            raise InputError(f"The input holds several fits ({names}). Choose one with `only`, or call `fit_session`.")
        if not self.entries:
            raise InputError("\n".join(str(error) for _, error in self.unreadable))

    def announce(self, progress: Progress) -> None:
        """Tell the user of the decisions that were taken for them."""
        request = self.request
        for cameras in dict.fromkeys(entry.source.data_files.get("cameras") for entry in self.entries):
            if cameras and not request.cameras:
                progress.note(f"Cameras: {cameras}")
        if request.people and all(entry.source.markers for entry in self.entries):
            progress.note("--people is not used, since it is for takes without markers.")
        for entry in self.entries:
            if entry.current and len(entry.current.recordings) > len(entry.source.recordings):
                progress.note(
                    f"{entry.name} was fitted to markers and keypoints, but now only {entry.source.origin} is given."
                )
        for name, subject_plan in self.subjects.items():
            subject = subject_plan.subject
            takes = listing([entry.source.name for entry in subject_plan.entries], most=NAMES_LISTED)
            progress.note(f"Subject {name}, {'calibrated earlier' if subject else 'to calibrate'}: {takes}")
            if subject:
                labels = {label for entry in subject_plan.entries for label in entry.person.labels}
                new_labels = sorted(labels - {*subject.markers, *subject.left_out})
                if new_labels:
                    progress.note(f"{name} has no place for {', '.join(new_labels)}: left out until --recalibrate.")

    def _can_be_tracked(self, entry: Entry) -> bool:
        subject = self.subjects[entry.subject].subject
        return subject is not None and has_enough_markers(subject, entry.person.labels)

    def _job(self, entry: Entry, frames: tuple[int, int], sweep_step: Layer | None) -> Job:
        subject = self.subjects[entry.subject].subject
        assert subject is not None
        recipe = Recipe.from_layers(subject, entry.person.prefix, frames, self.layers(entry, sweep_step))
        return Job(entry.source, entry.survey, recipe, entry.files, self.request.command)

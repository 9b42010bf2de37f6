"""What is known of each subject before a run, and what they are to be calibrated from."""

from dataclasses import dataclass
from pathlib import Path

from bodyfit.body.model import DEFAULT, FIRST, default_body
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Layout, LayoutEntry, Subject, Traits
from bodyfit.io.files import digest, reading
from bodyfit.io.layout_toml import read_layout
from bodyfit.io.subject_toml import read_subject
from bodyfit.pipeline.bodies import body_from
from bodyfit.pipeline.sources import Source
from bodyfit.session.config import Config, SubjectEntry
from bodyfit.session.discovery import find_scans
from bodyfit.session.request import Request
from bodyfit.session.store import FitFiles, Store
from bodyfit.session.survey import Survey, SurveyedPerson


@dataclass(frozen=True)
class Entry:
    """One person in one take."""

    source: Source
    survey: Survey
    person: SurveyedPerson
    subject: str
    config: Config
    place: FitFiles

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.source.name}"

    @property
    def subject_entry(self) -> SubjectEntry:
        return self.config.subjects.get(self.subject, SubjectEntry())


@dataclass
class SubjectPlan:
    name: str
    entries: list[Entry]
    """All of the subject's takes, whether or not they are to be fitted, so that --only changes no result."""
    traits: Traits
    layout: Layout
    subject: Subject | None
    """None until it is calibrated."""
    model: str
    scan: Path | Subject | None
    """A file, or the shape that was found in one."""
    scan_needed: bool


def subject_plan(
    request: Request, name: str, entries: list[Entry], saved: Subject | None, borrowed: Subject | None
) -> SubjectPlan:
    listed = entries[0].subject_entry
    if not borrowed and listed.file:
        borrowed = read_subject(listed.file)
    shape = borrowed if borrowed and not (borrowed.markers or borrowed.keypoints) else None
    known = borrowed.changed(name=name) if borrowed and not shape else saved
    given = {
        key: value
        for traits in (listed, request.traits)
        for key in Traits.model_fields
        if (value := getattr(traits, key))
    }
    traits = (known.given if known else Traits()).changed(**given)
    if known and not request.recalibrate and traits != known.given:
        path = Store(request.out).subject_file(name)
        raise InputError(
            f"{name} was calibrated with another sex, height, weight or marker size ({path}). Add --recalibrate."
        )
    files = dict.fromkeys(entry.source.layout for entry in entries if entry.source.layout)
    layout = Layout(
        markers={label: laid for file in files for label, laid in read_layout(file, default_body()).markers.items()}
    )
    if (
        known
        and not request.recalibrate
        and any(known.layout.get(label) != laid for label, laid in layout.markers.items())
    ):
        raise InputError(f"{name} was calibrated with another layout than {next(iter(files))}. Add --recalibrate.")
    by_hand = {
        label: LayoutEntry(site=at.site, offset_mm=at.offset_mm, wand=at.wand)
        for label, at in (known.markers if known else {}).items()
        if at.by == "hand" or label in (known.layout if known and not files else ())
    }
    layout = Layout(markers=by_hand | layout.markers)
    file = request.model or entries[0].config.model
    earlier = shape or known
    model = body_from(file).label if file else earlier.model if earlier else DEFAULT
    if str(file).lower() == "default" and earlier and earlier.model == FIRST and (shape or not request.recalibrate):
        model = FIRST  # That was the default when the subject was made.
    scan, named = _scan_of(request, name, entries) if request.recalibrate or not known else (None, False)
    if shape and shape.model != model:
        raise InputError(f"The shape of {name} is of another body model. Run `bodyfit shape` with this --model.")
    if known and not request.recalibrate:
        with reading(request.scan or Path(), "a scan", "Check the path."):
            sha256 = (
                shape.scan
                if shape
                else digest(request.scan)
                if request.scan
                else None
                if request.no_scan
                else known.scan
            )
        if (model, sha256) != (known.model, known.scan):
            raise InputError(f"{name} was calibrated with another model or scan. Add --recalibrate.")
    if known and known.scan and known.model == model and not (shape or scan or request.no_scan):
        shape = known
    return SubjectPlan(
        name, entries, traits, layout, None if request.recalibrate else known, model, shape or scan, named
    )


def _scan_of(request: Request, name: str, entries: list[Entry]) -> tuple[Path | None, bool]:
    """Also whether the user named it."""
    if request.no_scan:
        return None, False
    named = request.scan or entries[0].subject_entry.scan
    if named:
        return named.absolute(), True
    scans = {own: path for folder in request.inputs if folder.is_dir() for own, path in find_scans(folder).items()}
    # A subject's own folder may be the one given.
    own = next((folder for folder in request.inputs if folder.resolve().name == name), None) and scans.get("")
    return (found.absolute() if (found := scans.get(name) or own) else None), False

"""What is known of each subject before a run, and what they are to be calibrated from."""

from dataclasses import dataclass, field
from pathlib import Path

from bodyfit.body.model import DEFAULT, SHIPPED, default_body
from bodyfit.capture.errors import InputError
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Layout, LayoutEntry, Subject, Traits
from bodyfit.capture.terms import SILHOUETTE
from bodyfit.io.files import digest, reading
from bodyfit.io.layout_toml import read_layout
from bodyfit.pipeline.bodies import load_body
from bodyfit.pipeline.sources import Source
from bodyfit.pipeline.subject import merge_layouts
from bodyfit.session.config import Config, SubjectEntry
from bodyfit.session.discovery import find_scans
from bodyfit.session.recalibration import Basis, OwnChanges, find_own_changes
from bodyfit.session.request import Request
from bodyfit.session.store import FitFiles, Store, Summary
from bodyfit.session.survey import Survey, SurveyedPerson


@dataclass(frozen=True)
class Entry:
    """One person in one take."""

    source: Source
    survey: Survey
    person: SurveyedPerson
    subject: str
    config: Config
    files: FitFiles
    current: Summary | None
    """Of the fit that the output folder held when the run began."""

    @property
    def name(self) -> str:
        """As `subject/take`."""
        return f"{self.subject}/{self.source.name}"

    @property
    def subject_entry(self) -> SubjectEntry:
        """What the session's file says of the subject."""
        return self.config.subjects.get(self.subject, SubjectEntry())


@dataclass
class SubjectPlan:
    """One subject of a run."""

    name: str
    entries: list[Entry]
    """All of the subject's takes, whether or not they are to be fitted, so that --only changes no result."""
    traits: Traits
    layout: Layout
    subject: Subject | None
    """None until it is calibrated."""
    model: str
    """The body model's label."""
    scan: Path | Subject | None
    """A file, or the shape that was found in one."""
    scan_needed: bool
    """Whether the user named the scan, so that a bad one is an error."""
    own_changes: OwnChanges
    """What the user changed in the subject's file."""
    silhouette_weight: float = 1.0
    edit_lines: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By take: the edits to make for calibration, after those of its edit file."""
    lasting_edits: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By take: those of either kind on which the calibration depends."""


def plan_subject(
    request: Request,
    entries: list[Entry],
    saved: Subject | None,
    borrowed: Subject | None,
    store: Store,
    basis: Basis | None,
    is_stale: bool,
) -> SubjectPlan:
    """Decide whether a subject must be calibrated, and from what.

    Args:
        request: What the command says of them.
        entries: All their takes.
        saved: Their calibration in the output folder, if any.
        borrowed: A subject's file that the command or the session names: a calibration, or only a shape.
        store: The output folder.
        basis: What `saved` was calibrated from, if that is known.
        is_stale: Whether edits have changed that, so that they must be calibrated again.

    Raises:
        InputError: They are calibrated, but with other traits, layout, model or scan, and --recalibrate is not given.
    """
    name = entries[0].subject
    listed = entries[0].subject_entry
    shape = borrowed if borrowed and not (borrowed.markers or borrowed.keypoints) else None
    calibrated = borrowed.changed(name=name) if borrowed and not shape else saved
    reused = None if request.recalibrate else calibrated

    traits = calibrated.given if calibrated else Traits()
    for given in (listed, request.traits):
        traits = traits.changed(**given.model_dump(include=set(Traits.model_fields), exclude_none=True))
    if reused and traits != reused.given:
        file = store.subject_file(name) if reused is saved else request.subject_file or listed.file
        raise InputError(
            f"{name} was calibrated with another sex, height, weight or marker size ({file}). Add --recalibrate."
        )
    own_changes = find_own_changes(calibrated, basis if calibrated is saved else None, not request.recalibrate)
    layout = _choose_layout(entries, calibrated, reused, own_changes)
    model = _choose_model(request.model or entries[0].config.model, shape or calibrated, is_kept=bool(shape or reused))
    if shape and shape.model != model:
        raise InputError(f"The shape of {name} is of another body model. Run `bodyfit shape` with this --model.")
    if reused and (model, _wanted_scan_digest(request, shape, reused)) != (reused.model, reused.scan):
        raise InputError(f"{name} was calibrated with another model or scan. Add --recalibrate.")
    if is_stale:
        reused = None
    named_scan = None
    scan = None
    if not (reused or request.no_scan):
        named_scan = request.scan or listed.scan
        scan = named_scan or _find_scan(request, name)
    if calibrated and calibrated.scan and calibrated.model == model and not (shape or scan or request.no_scan):
        shape = calibrated
    scan_or_shape = shape or (scan.absolute() if scan else None)
    settings = request.layer.over(listed.over(entries[0].config.over(Settings())))
    return SubjectPlan(
        name,
        entries,
        traits,
        layout,
        reused,
        model,
        scan_or_shape,
        bool(named_scan),
        own_changes,
        settings.lambda_of(SILHOUETTE),
    )


def _choose_layout(
    entries: list[Entry], calibrated: Subject | None, reused: Subject | None, own_changes: OwnChanges
) -> Layout:
    """The takes' layout files, over the markers that were placed by hand or, without files, by an earlier layout."""
    files = list(dict.fromkeys(entry.source.layout for entry in entries if entry.source.layout))
    layout = merge_layouts(read_layout(file, default_body()) for file in files)
    if reused and any(reused.layout.get(label) != entry for label, entry in layout.markers.items()):
        raise InputError(f"{reused.name} was calibrated with another layout than {files[0]}. Add --recalibrate.")
    if not calibrated:
        return layout
    kept = {
        label: LayoutEntry(site=marker.site, offset_mm=marker.offset_mm, wand=marker.wand, noise_mm=marker.noise_mm)
        for label, marker in calibrated.markers.items()
        if label in own_changes.markers or (label in calibrated.layout and not files)
    }
    return Layout(markers=kept | layout.markers)


def _choose_model(file: Path | None, earlier: Subject | None, is_kept: bool) -> str:
    """The label of the model that the user names, or else of the subject's earlier one."""
    if not file:
        return earlier.model if earlier else DEFAULT
    if str(file).lower() == "default" and earlier and earlier.model in SHIPPED and is_kept:
        return earlier.model  # That was the default when the subject was made.
    return load_body(file).label


def _wanted_scan_digest(request: Request, shape: Subject | None, reused: Subject) -> str | None:
    if shape:
        return shape.scan
    if request.scan:
        with reading(request.scan, "a scan", "Check the path."):
            return digest(request.scan)
    return None if request.no_scan else reused.scan


def _find_scan(request: Request, name: str) -> Path | None:
    """The subject's scan in the folders given. One of those may be the subject's own folder."""
    scans = {
        subject: path for folder in request.inputs if folder.is_dir() for subject, path in find_scans(folder).items()
    }
    is_own_folder = any(folder.resolve().name == name for folder in request.inputs)
    return scans.get(name) or (scans.get("") if is_own_folder else None)

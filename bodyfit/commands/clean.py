"""`bodyfit clean`: a marker file repaired, with its gaps filled, and the list of what was done."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bodyfit.body.model import default_body
from bodyfit.capture.edits import REPAIR_OFF, Cause, Edit
from bodyfit.capture.errors import FitError, InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.take import Markers
from bodyfit.cleanup.labels import computed_labels, is_unnamed
from bodyfit.cleanup.markers import people_in
from bodyfit.cleanup.moves import split
from bodyfit.commands.arguments import QUIET, PathLike
from bodyfit.commands.fit import request_of
from bodyfit.io.c3d import write_c3d
from bodyfit.io.edits_txt import SUFFIX, write_edits
from bodyfit.io.files import check_output
from bodyfit.pipeline.sources import read_markers
from bodyfit.session.request import Request, gather
from bodyfit.session.run import run
from bodyfit.session.saved import Saved
from bodyfit.session.workers import Workers

_CLEANING = {
    "edits",
    "edit",
    "layout",
    "repair",
    "registration",
    "subject",
    "jobs",
    "sex",
    "height",
    "weight",
    "marker_diameter",
}


class CleanedFile(NamedTuple):
    path: Path
    edit_list: Path
    edits: list[Edit]
    filled: int
    """Samples."""
    unfilled: int


def clean_file(request: Request, progress: Progress) -> CleanedFile:
    """The request's `out` is the C3D file to write."""
    (source, _), *others = gather(request)
    path = request.out
    # Not the name that would be taken for edits still to be made to the cleaned file.
    edit_list = path.with_name(f"{path.stem}.applied.txt")
    if others or not source.markers:
        raise InputError(f"{request.inputs[0]}: give one marker file.")
    if path.suffix.lower() != ".c3d":
        raise InputError(f"{path}: the cleaned file's name must end in .c3d.")
    if path.exists() and path.samefile(source.markers):
        raise InputError(f"{path}: that is the input, which is never changed. Choose another name.")
    check_output(path, is_folder=False)
    if path.exists() and not edit_list.exists():
        raise InputError(f"{path} exists, and is not from an earlier `bodyfit clean`. Choose another name.")
    if path.with_name(path.stem + SUFFIX).exists():
        raise InputError(f"{path.stem + SUFFIX} would be applied to {path} whenever that is read. Choose another name.")
    source = source.changed(edits=request.edits or source.edits, layout=request.layout or source.layout)
    with tempfile.TemporaryDirectory(prefix="bodyfit-") as scratch, closing(Workers(1)) as workers:
        people = []
        for outcome in run(request.changed(out=Path(scratch)), progress):
            if outcome.error or not outcome.path:
                raise (InputError if outcome.state == "unreadable" else FitError)(outcome.error)
            saved = Saved(outcome.path)
            people.append(
                (
                    saved.record,
                    saved.edits("given"),
                    saved.edits("found"),
                    saved.take.markers,
                    workers.run(_filled, saved.path),
                )
            )

    given = people[0][1]
    file = read_markers(source, given)
    metres = people_in(default_body(), file, source.read_layout(), str(source.markers), lambda _: None)[2]
    computed = computed_labels(file)
    tracks = {
        label: (track * np.float32(metres),) * 2
        for label, track in zip(file.markers.labels, file.markers.positions.swapaxes(0, 1), strict=True)
        if not is_unnamed(label) and label not in computed and np.isfinite(track).any()
    }
    for record, _, _, markers, positions in people:
        for column, label in enumerate(markers.labels):
            tracks[f"{record['prefix']}:{label}".removeprefix(":")] = (
                markers.positions[:, column],
                positions[:, column],
            )
    measured, whole = (Markers(tuple(tracks), np.stack(part, axis=1)) for part in zip(*tracks.values(), strict=True))
    made_up = whole.seen & ~measured.seen
    for edit in (edit for edit in given if edit.action == "interpolate"):
        made_up[edit.frames, [label.casefold().endswith(edit.labels[0].casefold()) for label in tracks]] = True
    write_c3d(path, whole, file.fps, file.first_frame, made_up)

    # A swap between two people is in both of their lists, and was made before any of their other repairs.
    found = dict.fromkeys(edit for _, _, own, *_ in people for edit in own)
    edits = [edit for edit in given if edit != REPAIR_OFF] + sorted(
        found, key=lambda edit: edit.cause != Cause.OTHER_PERSON
    )
    if source.edits and edit_list.exists() and edit_list.samefile(source.edits):
        edit_list = path.with_name(f"{path.stem}.applied.2.txt")
    write_edits(edit_list, [REPAIR_OFF] * all(record["edits"]["complete"] for record, *_ in people) + edits)
    return CleanedFile(path, edit_list, edits, int(made_up.sum()), int((~whole.seen).sum()))


def _filled(path: Path) -> np.ndarray:
    from bodyfit.cleanup.filling import filled
    from bodyfit.fitting.result import problem_of
    from bodyfit.priors.prior import default_priors

    saved = Saved(path)
    parts = split(saved.take, saved.subject, saved.edits("moves"))
    problem = problem_of(
        saved.fit.body, default_priors(), Settings(lambdas={"collision": 0}), parts.subject, parts.take
    )
    return parts.merged(filled(problem, saved.fit, parts.in_use))


def clean(markers: PathLike, out: PathLike, *, progress: Progress = QUIET, **options: Any) -> CleanedFile:
    """Write a marker file as a repaired C3D with its gaps filled, and beside it the list of the edits made.

    The options are `edits`, `edit`, `layout`, `repair`, `registration` and those of `fit_session` for the subject.
    """
    for name in options.keys() - _CLEANING:
        raise unknown("option", name, _CLEANING)
    return clean_file(request_of(markers, out, **options), progress)

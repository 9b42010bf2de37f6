"""`bodyfit clean`: a marker file repaired, with its gaps filled, and the list of what was done."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import default_body
from bodyfit.capture.edits import REPAIR_OFF, Cause, Edit
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.cleanup.labels import computed_labels, is_unnamed
from bodyfit.cleanup.markers import people_in
from bodyfit.cleanup.moves import split
from bodyfit.commands.fit import make_request
from bodyfit.io.c3d import write_c3d
from bodyfit.io.edits_txt import SUFFIX, write_edits
from bodyfit.io.files import check_output
from bodyfit.pipeline.arguments import QUIET, PathLike
from bodyfit.pipeline.recording import Recording, ignore
from bodyfit.pipeline.track import TrackResult
from bodyfit.session.in_memory import fit_in_memory
from bodyfit.session.reader import TakeReader
from bodyfit.session.request import gather
from bodyfit.session.run import open_workers


class CleanedFile(NamedTuple):
    """What `clean` wrote."""

    path: Path
    edit_list: Path
    edits: list[Edit]
    filled: int
    """How many samples were made up."""
    unfilled: int
    """How many are still missing."""


def clean(
    markers: PathLike,
    out: PathLike,
    *,
    edits: PathLike | None = None,
    edit: str | Sequence[str] | None = None,
    repair: bool | None = None,
    registration: PathLike | None = None,
    layout: PathLike | None = None,
    mirror: str | None = None,
    subject: PathLike | None = None,
    sex: str | None = None,
    height: float | None = None,
    weight: float | None = None,
    marker_diameter: float | None = None,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> CleanedFile:
    """Write a marker file as a repaired C3D with its gaps filled from the body, and beside it the edits made.

    Its other points are kept as they are. So are a C3D's analog channels, force plates, events and parameters.

    Args:
        markers: The marker file.
        out: The C3D file to write. The edits go to `<name>.applied.txt`.
        edits: An edit list, in place of `<take>.edits.txt`.
        edit: Further lines of an edit list, such as "swap LKNE RKNE 120:180".
        repair: Whether to mend swaps, spikes, ghosts and moved markers. It is on by default.
        registration: A marker file, such as a T-pose, that shows where the markers now sit.
        layout: A layout file, which says where labels are on the body.
        mirror: "x", "y" or "z": the axis to negate in markers that were exported mirrored.
        subject: A saved subject's file, used in place of calibrating.
        sex: "female" or "male". By default the likelier.
        height: The subject's stature, in metres.
        weight: The subject's mass, in kilograms.
        marker_diameter: In millimetres. The default is 14.
        jobs: How many worker processes to use. By default one for each core.
        progress: Hears how far the work has come.

    Raises:
        InputError: The input can't be read, or `out` would replace a file that `clean` did not write.
        FitError: No body explains the markers.
    """
    request = make_request(
        markers,
        edits=edits,
        edit=edit,
        repair=repair,
        registration=registration,
        layout=layout,
        mirror=mirror,
        subject=subject,
        sex=sex,
        height=height,
        weight=weight,
        marker_diameter=marker_diameter,
        jobs=jobs,
    )
    (source, _), *others = gather(request)
    if others or not source.markers:
        raise InputError(f"{markers}: give one marker file.")
    path = Path(out)
    # Not the name that would be taken for edits still to be made to the cleaned file.
    edit_list = path.with_name(f"{path.stem}.applied.txt")
    _check_destination(path, edit_list, source.markers)
    with closing(open_workers(request)) as workers, closing(TakeReader(None)) as reader:
        people = fit_in_memory(request, reader, workers, progress)
        source = people[0][0].source
        recording = reader.recording(source)
        given = people[0][1].cleaned.given
        file = recording.apply_marker_edits(given)
        measured = _tracks_in_metres(file, recording)
        filled = dict(measured)
        for job, result in people:
            positions = workers.run(_fill_gaps, result, job.recipe.subject)
            repaired = result.cleaned.take.markers
            for column, label in enumerate(repaired.labels):
                full_label = f"{job.recipe.prefix}:{label}".removeprefix(":")
                measured[full_label] = repaired.positions[:, column]
                filled[full_label] = positions[:, column]

    whole = _as_markers(_without_points_in_use(filled))
    made_up = whole.seen & ~_as_markers(measured).seen
    for interpolation in (line for line in given if line.action == "interpolate"):
        is_its_marker = [label.casefold().endswith(interpolation.labels[0].casefold()) for label in whole.labels]
        made_up[interpolation.frames, is_its_marker] = True
    original = source.markers if source.markers and source.markers.suffix.lower() == ".c3d" else None
    write_c3d(path, whole, file.fps, file.first_frame, made_up, original=original)

    # A swap between two people is in both of their lists, and was made before any of their other repairs.
    found = dict.fromkeys(line for _, result in people for line in result.cleaned.found)
    applied = [line for line in given if line != REPAIR_OFF]
    applied += sorted(found, key=lambda line: line.cause != Cause.OTHER_PERSON)
    if source.edits and edit_list.exists() and edit_list.samefile(source.edits):
        edit_list = path.with_name(f"{path.stem}.applied.2.txt")
    is_complete = all(result.cleaned.complete for _, result in people)
    write_edits(edit_list, [REPAIR_OFF, *applied] if is_complete else applied)
    computed = computed_labels(file)
    is_marker = np.array([not (is_unnamed(label) or label in computed) for label in whole.labels]) & whole.seen.any(0)
    return CleanedFile(path, edit_list, applied, int(made_up.sum()), int((~whole.seen[:, is_marker]).sum()))


def _check_destination(path: Path, edit_list: Path, marker_file: Path) -> None:
    if path.suffix.lower() != ".c3d":
        raise InputError(f"{path}: the cleaned file's name must end in .c3d.")
    if path.exists() and path.samefile(marker_file):
        raise InputError(f"{path}: that is the input, which is never changed. Choose another name.")
    check_output(path, is_folder=False)
    if path.exists() and not edit_list.exists():
        raise InputError(f"{path} exists, and is not from an earlier `bodyfit clean`. Choose another name.")
    if path.with_name(path.stem + SUFFIX).exists():
        raise InputError(f"{path.stem + SUFFIX} would be applied to {path} whenever that is read. Choose another name.")


def _tracks_in_metres(file: MarkerFile, recording: Recording) -> dict[str, Float[np.ndarray, "T 3"]]:
    """Every point of the file, whether or not it is on a person."""
    _, _, metres_per_unit = people_in(default_body(), file, recording.layout, str(recording.origin), ignore)
    tracks = file.markers.positions.swapaxes(0, 1) * np.float32(metres_per_unit)
    return dict(zip(file.markers.labels, tracks, strict=True))


def _without_points_in_use(tracks: dict[str, Float[np.ndarray, "T 3"]]) -> dict[str, Float[np.ndarray, "T 3"]]:
    """An unnamed point that the repair gave to a marker would otherwise be in the file twice."""
    named = np.stack([track for label, track in tracks.items() if not is_unnamed(label)], axis=1)
    unused = {
        label: np.where((track[:, None] == named).all(-1).any(1)[:, None], np.nan, track)
        for label, track in tracks.items()
        if is_unnamed(label)
    }
    return tracks | unused


def _as_markers(tracks: dict[str, Float[np.ndarray, "T 3"]]) -> Markers:
    return Markers(tuple(tracks), np.stack(list(tracks.values()), axis=1))


def _fill_gaps(result: TrackResult, subject: Subject) -> Float[np.ndarray, "T K 3"]:
    """A task for a worker: one person's markers, with their gaps filled from the fit."""
    from bodyfit.cleanup.filling import fill_gaps
    from bodyfit.fitting.problem import Problem
    from bodyfit.priors.prior import default_priors

    parts = split(result.cleaned.take, subject, result.cleaned.moves)
    settings = Settings(lambdas={"collision": 0})
    problem = Problem.of(result.fit.body, default_priors(), settings, parts.subject, parts.take)
    return parts.merged(fill_gaps(problem, result.fit, parts.in_use))

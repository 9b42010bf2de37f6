"""What planning needs to know of each take. It is remembered in the output folder until the take's files change."""

import json
from collections.abc import Sequence
from dataclasses import replace

from bodyfit import __version__
from bodyfit.capture.errors import BodyfitError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.io.files import digest
from bodyfit.pipeline.checks import check_take
from bodyfit.pipeline.recording import EditedTakes, Recording, extract_takes
from bodyfit.pipeline.sources import Source, read_recording
from bodyfit.pipeline.subject import measure_rigid_distances, measure_rigid_ranges
from bodyfit.pipeline.threads import single_blas_thread
from bodyfit.session.reader import TakeReader
from bodyfit.session.recalibration import lasting_edits
from bodyfit.session.workers import ThisProcess, Workers

FEW_FILES = 6
"""Reading this many is quicker than starting a worker."""


class SurveyedPerson(Record):
    """One person in a take."""

    prefix: str
    frames: int
    fps: float
    labels: tuple[str, ...]
    rigid_distances_mm: dict[str, float]
    rigid_ranges_mm: dict[str, tuple[float, float]] = {}
    """Over which each of those varies as the person moves."""
    lasting_edits: tuple[str, ...] = ()
    """Of the take's edit file."""


class Survey(Record):
    """Who is in a take, and the hashes of its files."""

    digests: dict[str, str]
    """Of the data files, by kind."""
    video_digests: tuple[str, ...]
    time_offsets: tuple[float, ...] | None
    """Of the cameras, in seconds."""
    corrections: tuple[tuple[str, str], ...]
    """See `Views.corrections`."""
    people: tuple[SurveyedPerson, ...]
    notes: tuple[str, ...]


def survey_all(
    sources: Sequence[Source], remembered: dict, reader: TakeReader, workers: Workers, progress: Progress
) -> list[Survey | BodyfitError]:
    """Survey the takes that are new or have changed.

    Args:
        sources: The takes.
        remembered: Earlier surveys, each stamped with its files' sizes and times. The new ones are added to it.
        reader: It keeps what is parsed here, for the rest of the run.
        workers: They read the takes, if there are many.
        progress: Hears of the takes read, and their notes.

    Returns:
        For each take its survey, or why it can't be read.
    """
    names = [str(source.origin or source.name) for source in sources]
    stamps = list(map(_stamp, sources))
    surveys: dict[int, Survey | BodyfitError] = {
        index: Survey.model_validate(remembered[name]["survey"])
        for index, (name, stamp) in enumerate(zip(names, stamps, strict=True))
        if remembered.get(name, {}).get("stamp") == stamp
    }
    unread = [index for index in range(len(sources)) if index not in surveys]
    advance = progress.stage("reading", len(unread), "takes")
    parser = ThisProcess() if len(unread) <= FEW_FILES else workers

    def read(index: int) -> Survey | BodyfitError:
        try:
            survey, recording, takes = parser.run(survey_take, sources[index])
        except BodyfitError as error:
            return error.with_traceback(None)  # The traceback would keep the take's arrays alive.
        finally:
            advance(1)
        reader.keep(sources[index], recording, takes)
        remembered[names[index]] = {"stamp": stamps[index], "survey": survey.model_dump(mode="json")}
        return survey

    if unread:
        with single_blas_thread():  # As in a worker, so that it makes no difference where a take is read.
            surveys |= dict(zip(unread, workers.each(read, unread), strict=True))
    for survey in (surveys[index] for index in unread):
        for note in survey.notes if isinstance(survey, Survey) else ():
            progress.note(note)
    return [surveys[index] for index in range(len(sources))]


def survey_take(source: Source) -> tuple[Survey, Recording, EditedTakes]:
    """Parse and check one take.

    Returns:
        Its survey, its parsed files, and its people.

    Raises:
        InputError: It can't be read, or no fit of it could be trusted.
    """
    notes: list[str] = []
    recording = read_recording(source, notes.append)
    takes = extract_takes(recording, note=notes.append)
    people = []
    corrections: tuple[tuple[str, str], ...] = ()
    for prefix, take in takes.people.items():
        check_take(recording, take)
        if take.views:
            corrections = tuple(dict.fromkeys(corrections + take.views.corrections))
        people.append(
            SurveyedPerson(
                prefix=prefix,
                frames=len(take),
                fps=take.fps,
                labels=take.markers.labels,
                rigid_distances_mm=measure_rigid_distances(take),
                rigid_ranges_mm=measure_rigid_ranges(take),
                lasting_edits=lasting_edits(takes.edits, prefix, len(take)),
            )
        )
    survey = Survey(
        digests=source.digests(),
        video_digests=tuple(digest(path) if path.is_file() else "" for path in source.videos),
        time_offsets=takes.time_offsets,
        corrections=corrections,
        people=tuple(people),
        notes=tuple(dict.fromkeys(notes)),
    )
    return survey, replace(recording, time_offsets=takes.time_offsets), takes


def _stamp(source: Source) -> str:
    """Text that changes whenever the take's survey could."""
    files = [file for kind in source.data_files for file in source.files_of(kind)]
    states = []
    for path in (*files, *source.videos):
        if path.exists():
            state = path.stat()
            states.append((str(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    arrays = list(map(source.arrays.digest, source.arrays.names))
    options = [source.faults, source.keypoint_set, source.fps, source.people, source.mirror]
    return json.dumps([__version__, list(source.data_files), options, states, arrays])

"""What planning needs to know of each take, read once and remembered until its files change."""

import json
from collections.abc import Sequence

import numpy as np

from bodyfit import __version__
from bodyfit.body.model import default_body
from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.capture.take import Take
from bodyfit.cleanup.markers import fingerprint
from bodyfit.fitting.noise import keypoint_noise
from bodyfit.geometry.arrays import of_known
from bodyfit.geometry.projection import rays
from bodyfit.geometry.triangulation import ray_distances
from bodyfit.io.files import digest
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.session.workers import Workers

FEW_FILES = 6
"""Reading this many is quicker than starting a worker."""
ASTRAY = 0.07
"""Metres. Well-calibrated cameras and a good detector give 0.01 to 0.03."""
OFF_THE_MARKERS = 0.11


class SurveyedPerson(Record):
    prefix: str
    frames: int
    fps: float
    labels: tuple[str, ...]
    rigid_distances_mm: dict[str, float]


class Survey(Record):
    digests: dict[str, str] = {}
    """Of the data files, by kind."""
    video_digests: tuple[str, ...] = ()
    time_offsets: tuple[float, ...] | None = None
    corrections: tuple[tuple[str, str], ...] = ()
    people: tuple[SurveyedPerson, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None


def survey_all(sources: Sequence[Source], remembered: dict, workers: Workers, progress: Progress) -> list[Survey]:
    """Updates `remembered`, in which each take's entry is stamped with its files' sizes and times."""
    names = [str(source.origin or source.name) for source in sources]
    stamps = list(map(_stamp, sources))
    surveys = {
        index: Survey.model_validate(remembered[name]["survey"])
        for index, (name, stamp) in enumerate(zip(names, stamps, strict=True))
        if remembered.get(name, {}).get("stamp") == stamp
    }
    unread = [index for index in range(len(sources)) if index not in surveys]
    advance = progress.stage("reading", len(unread), "takes")

    def read(index: int) -> Survey:
        try:
            survey = surveyed(sources[index]) if len(unread) <= FEW_FILES else workers.run(surveyed, sources[index])
            remembered[names[index]] = {"stamp": stamps[index], "survey": survey.model_dump(mode="json")}
        except BodyfitError as error:
            survey = Survey(error=str(error))
        advance(1)
        return survey

    surveys |= dict(zip(unread, workers.each(read, unread), strict=True))
    for note in (note for index in unread for note in surveys[index].notes):
        progress.note(note)
    return [surveys[index] for index in range(len(sources))]


def surveyed(source: Source) -> Survey:
    notes: list[str] = []
    people = []
    offsets = None
    corrections = tuple[tuple[str, str], ...]()
    for prefix, take in read_takes(source, notes.append).items():
        try:
            _ = (take.unnamed and not take.markers.labels) or take.well_seen
        except BodyfitError as error:
            raise InputError(f"{source.origin}: {error}") from error
        if take.views:
            _check_cameras(source, take.views.camera_names, keypoint_noise(take).by_camera, notes)
            _check_against_markers(source, take)
            corrections = take.views.corrections
            offsets = None if take.views.clocks is None else tuple(take.views.clocks[:, 1].tolist())
        distances = {
            f"{a} {b}": round(1000 * apart, 1) for (a, b), apart in fingerprint(default_body(), take.markers).items()
        }
        people.append(
            SurveyedPerson(
                prefix=prefix, frames=len(take), fps=take.fps, labels=take.markers.labels, rigid_distances_mm=distances
            )
        )
    videos = tuple(digest(path) if path.is_file() else "" for path in source.videos)
    return Survey(
        digests=source.digests(),
        time_offsets=offsets,
        corrections=corrections,
        video_digests=videos,
        people=tuple(people),
        notes=tuple(dict.fromkeys(notes)),
    )


def _check_cameras(source: Source, names: tuple[str, ...], misses: np.ndarray, notes: list[str]) -> None:
    """The fit takes the keypoints' noise from how well the cameras agree, so it would not notice that they don't."""
    astray = ", ".join(f"{name} by {miss:.2f} m" for name, miss in zip(names, misses, strict=True) if miss > ASTRAY)
    if astray and (misses > ASTRAY).sum() >= (misses > 0).sum() / 2:
        raise InputError(
            f"{source.origin}: the views don't meet in space ({astray}). Check that they are in the order of "
            f"{source.cameras}, at its image size, and in step. `bodyfit calibrate` can find their places and times."
        )
    if astray:
        notes.append(
            f"{source.origin}: these views miss the others, and count for little: {astray}. Calibrate them again."
        )


def _check_against_markers(source: Source, take: Take) -> None:
    """Views can agree with each other and still be in another frame, or on another clock, than the markers."""
    sample = take.at(slice(None, None, 1 + len(take) // 60))
    if sample.views is None or not sample.markers.seen.any():
        return
    cameras, directions = sample.views.cameras, rays(sample.views.cameras, sample.views.pixels)
    misses = np.fmin.reduce(
        [
            ray_distances(cameras, directions, marker[:, None, None])
            for marker in sample.markers.positions.swapaxes(0, 1)
        ]
    )
    # The nearer ones, since markers need not cover the body.
    miss = of_known(lambda known: np.percentile(known, 30), misses[sample.views.confidence > 0])
    if miss and miss > OFF_THE_MARKERS:
        raise InputError(
            f"{source.origin}: its keypoints pass {miss:.2f} m from the nearest marker. Put {source.cameras} in the "
            "markers' frame and on their clock with `bodyfit calibrate --markers`."
        )


def _stamp(source: Source) -> str:
    paths = [
        path
        for path in (*(file for kind in source.data_files for file in source.files_of(kind)), *source.videos)
        if path.exists()
    ]
    states = [
        (str(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path in paths for state in [path.stat()]
    ]
    return json.dumps(
        [__version__, list(source.data_files), source.faults, source.keypoint_set, source.fps, source.people, states]
    )

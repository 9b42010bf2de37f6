"""Takes that have videos but no keypoints: which of them to detect, and where the result is kept."""

import hashlib
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import loky

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.take import TakeData
from bodyfit.detection.aiming import SubjectTrack
from bodyfit.detection.checks import identity_of
from bodyfit.detection.detector import Detector
from bodyfit.io.files import digest, read_arrays
from bodyfit.pipeline.recording import ONE_CAMERA
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.session.detecting import Detection, detect
from bodyfit.session.masking import masks_folder
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER, Store
from bodyfit.session.workers import Workers


def with_detections(
    source: Source,
    store: Store,
    rate: float | None,
    workers: Workers | None,
    progress: Progress,
    detector: Detector | None = None,
) -> Source | None:
    """Give a take keypoints from its videos, unless it has some of its own.

    Args:
        source: The take's files.
        store: The output folder, which keeps each detector's keypoints for later runs.
        rate: Frames a second to detect. None is all of them, and 0 turns detection off.
        workers: None to use only keypoints that are already stored.
        progress: Hears of the work, and of videos that are not used.
        detector: By default MediaPipe.

    Returns:
        The take with its keypoint file, or None if that is yet to be made and there are no `workers`.

    Raises:
        InputError: The take has too few videos or no calibration, or detection fails.
    """
    if detector is not None and source.keypoints and source.videos:
        progress.note(f"{source.name}: the detector is not run, as the take has keypoints in {source.keypoints}.")
    if source.keypoints or not source.videos or rate == 0 or "keypoints" in source.faults:
        return source
    if source.markers and not (source.cameras or "cameras" in source.faults):
        progress.note(f"{source.name}: its videos are not used, as no camera calibration was found for them.")
        return source
    if not source.markers and len(source.videos) < 2:
        raise InputError(f"{source.origin}: {ONE_CAMERA}")
    source.read_rig()  # Raises if there is none.
    name = hashlib.sha256(str(source.videos[0].resolve()).encode()).hexdigest()[:16]
    if detector is not None:
        name += f"-{identity_of(detector)}"
    job = _detection_job(source, store.root / STATE_FOLDER / "detected" / f"{name}.npz", rate, detector)
    # Markers on the skin say more of the build than a mask of the clothes does.
    job = replace(job, with_masks=not (source.markers or source.masks))
    if not job.is_done():
        if workers is None:
            return None
        detect(job, workers, progress, f"detecting {source.name}")
    masks = source.masks or (masks_folder(job.path) if any(masks_folder(job.path).glob("*/*.png")) else None)
    return source.changed(keypoints=job.path, detected=True, masks=masks)


def detect_file(
    source: Source,
    path: Path,
    rate: float | None,
    fit: Path | None,
    jobs: int | None,
    progress: Progress,
    detector: Detector | None = None,
) -> None:
    """Detect a take's keypoints into a file of the user's choice, unless that is up to date.

    Args:
        source: The take's files.
        path: The npz file to write. One that bodyfit did not write is never replaced.
        rate: Frames a second to detect. None is all of them.
        fit: A fit of the take, to aim the detector by.
        jobs: Worker processes. By default one for each core.
        progress: Hears of the work.
        detector: By default MediaPipe.

    Raises:
        InputError: A file is missing, the arguments don't go together, or detection fails.
    """
    for file in (*source.videos, source.cameras, source.markers, fit):
        if file and not file.exists():
            raise InputError(f"{file}: there is no such file or folder. Check the path.")
    if path.suffix != ".npz" or not source.videos or rate == 0:
        raise InputError(f"{path}: give videos, a rate above zero, and a keypoint file whose name ends in .npz.")
    if (fit or source.markers) and not source.cameras:
        raise InputError("Aiming at markers or a fit needs --cameras.")
    job = _detection_job(source, path.absolute(), rate, detector, fit)
    if job.is_done():
        progress.note(f"{path} is up to date.")
        return
    if path.exists() and "key" not in read_arrays(path):
        raise InputError(f"{path}: it is there already, and is not one that bodyfit detected. Choose another name.")
    with closing(Workers(jobs or loky.cpu_count())) as workers:
        detect(job, workers, progress)


def _detection_job(
    source: Source, path: Path, rate: float | None, detector: Detector | None, fit: Path | None = None
) -> Detection:
    """Aimed by a fit, or else by the take's markers if they are one person's."""

    @cache
    def marker_takes() -> list[TakeData]:
        return list(read_takes(source.changed(keypoints=None, edits=None)).values()) if source.markers else []

    def subject_track() -> SubjectTrack | None:
        if fit:
            saved = SavedFit(fit)
            return SubjectTrack.of_fit(saved.fit, saved.first_row)
        takes = marker_takes()
        if len(takes) == 1 and takes[0].markers.labels:
            return SubjectTrack.of_markers(takes[0].markers, takes[0].fps)
        return None

    def subject_count() -> int | None:
        return 1 if fit else len(marker_takes()) or source.people_count

    rig = source.read_rig() if source.cameras else None
    aiming_digests = [digest(fit)] if fit else source.file_digests("markers")
    inputs = (*source.file_digests("cameras"), *aiming_digests, str(source.people_count))
    return Detection(source.videos, path, rig, subject_track, inputs, rate, source.fps, subject_count, detector)

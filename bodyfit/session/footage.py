"""Takes that have videos but no keypoints."""

import hashlib
from contextlib import closing
from functools import cache
from pathlib import Path

import loky

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.take import Take
from bodyfit.detection.aiming import Whereabouts
from bodyfit.io.cameras import camera_files
from bodyfit.io.files import digest, read_arrays
from bodyfit.pipeline.sources import ONE_CAMERA, Source, read_takes
from bodyfit.session.detecting import Detection, detect
from bodyfit.session.saved import Saved
from bodyfit.session.store import STATE_FOLDER, Store
from bodyfit.session.workers import Workers


def detected(
    source: Source, store: Store, rate: float | None, workers: Workers | None, progress: Progress
) -> Source | None:
    """With keypoints from its videos, which are kept. None if they are not there yet and there are no `workers`."""
    if source.keypoints or not source.videos or rate == 0 or "keypoints" in source.faults:
        return source
    if source.markers and not (source.cameras or "cameras" in source.faults):
        progress.note(f"{source.name}: its videos are not used, as no camera calibration was found for them.")
        return source
    if not source.markers and len(source.videos) < 2:
        raise InputError(f"{source.origin}: {ONE_CAMERA}")
    source.read_rig()  # Raises if there is none.
    name = hashlib.sha256(str(source.videos[0].resolve()).encode()).hexdigest()[:16]
    job = detection_of(source, store.root / STATE_FOLDER / "detected" / f"{name}.npz", rate)
    if not job.is_done():
        if workers is None:
            return None
        detect(job, workers, progress, f"detecting {source.name}")
    return source.changed(keypoints=job.path, detected=True)


def detection_of(source: Source, path: Path, rate: float | None, fit: Path | None = None) -> Detection:
    """Aimed by a fit, or else by the take's markers if they are one person's."""

    @cache
    def marked() -> list[Take]:
        return list(read_takes(source.changed(keypoints=None), edits=()).values()) if source.markers else []

    def whereabouts() -> Whereabouts | None:
        if fit:
            return Whereabouts.of_fit(Saved(fit).fit, Saved(fit).first_row)
        alone = len(takes := marked()) == 1 and takes[0].markers.labels
        return Whereabouts.of_markers(takes[0].markers, takes[0].fps) if alone else None

    def people() -> int | None:
        return 1 if fit else len(marked()) or source.people_count

    rig = source.read_rig() if source.cameras else None
    files = [
        *(camera_files(source.cameras, source.action) if source.cameras else ()),
        *filter(None, [fit or source.markers]),
    ]
    inputs = (*map(digest, files), str(source.people_count))
    return Detection(source.videos, path, rig, whereabouts, inputs, rate, source.fps, people)


def detect_file(
    source: Source, path: Path, rate: float | None, fit: Path | None, jobs: int | None, progress: Progress
) -> None:
    """`bodyfit detect`."""
    for missing in (
        file for file in (*source.videos, source.cameras, source.markers, fit) if file and not file.exists()
    ):
        raise InputError(f"{missing}: there is no such file or folder. Check the path.")
    if path.suffix != ".npz" or not source.videos or rate == 0:
        raise InputError(f"{path}: give videos, a rate above zero, and a keypoint file whose name ends in .npz.")
    if (fit or source.markers) and not source.cameras:
        raise InputError("Aiming at markers or a fit needs --cameras.")
    job = detection_of(source, path.absolute(), rate, fit)
    if job.is_done():
        return progress.note(f"{path} is up to date.")
    if path.exists() and "key" not in read_arrays(path):
        raise InputError(f"{path}: it is there already, and is not one that bodyfit detected. Choose another name.")
    with closing(Workers(jobs or loky.cpu_count())) as workers:
        return detect(job, workers, progress)

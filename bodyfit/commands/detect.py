"""`bodyfit detect`: keypoints from videos."""

from pathlib import Path

from bodyfit.capture.progress import Progress
from bodyfit.detection.checks import check_detector
from bodyfit.detection.detector import Detector
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of
from bodyfit.pipeline.sources import Source
from bodyfit.session.footage import detect_file


def detect(
    videos: Paths,
    out: PathLike,
    *,
    cameras: PathLike | None = None,
    markers: PathLike | None = None,
    fit: PathLike | None = None,
    people: int | None = None,
    detection_rate: float | None = None,
    fps: float | None = None,
    detector: Detector | None = None,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> None:
    """Find people's body and hand keypoints in one take's videos, and write them as an npz file.

    An interrupted call resumes, and one whose file is up to date does nothing.

    Args:
        videos: A video or a folder of images for each camera.
        out: The npz file to write.
        cameras: The camera calibration. With it, subjects are told from bystanders.
        markers: A marker file of the same take. The detector is aimed at it, and finds only the hands.
        fit: A `.fit.npz` file of the same take, to aim at in the same way.
        people: Over 1: find everyone. By default as many as the cameras agree on.
        detection_rate: Frames a second in which to detect. By default all.
        fps: Frames a second of folders of images.
        detector: A `bodyfit.Detector`, in place of MediaPipe.
        jobs: How many worker processes to use. By default one for each core.
        progress: Hears how far the work has come.

    Raises:
        InputError: A file can't be read, or `out` exists and bodyfit did not detect it.
    """
    source = Source.checked(
        {
            "name": "take",
            "videos": paths_of(videos),
            "cameras": cameras,
            "markers": markers,
            "fps": fps,
            "people": people,
        }
    )
    if detector is not None:
        check_detector(detector)
    detect_file(source.absolute(), Path(out), detection_rate, Path(fit) if fit else None, jobs, progress, detector)

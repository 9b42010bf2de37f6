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
    """Write the subjects' keypoints in one take's videos as an npz file. Markers or a fit aim at the hands alone."""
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

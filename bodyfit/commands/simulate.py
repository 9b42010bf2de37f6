"""`bodyfit simulate`: a session with known truth."""

from pathlib import Path

from bodyfit.capture.progress import Progress
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of


def simulate(
    folder: PathLike,
    motions: Paths = (),
    *,
    subjects: int | None = None,
    takes: int | None = None,
    seconds: float | None = None,
    fps: float | None = None,
    seed: int = 0,
    progress: Progress = QUIET,
) -> None:
    """Write a session with known truth, from exercises, kinds of group take or BVH files. By default, each exercise."""
    from bodyfit.simulation.session import simulate_session

    simulate_session(Path(folder), paths_of(motions), subjects, takes, seconds, fps, seed, progress)

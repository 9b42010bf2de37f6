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
    """Write a session with known truth: markers, four cameras and a scan, or a group among six RGB-D cameras.

    Args:
        folder: A new folder for the session. The true fits go to its `truth/`.
        motions: BVH files, or of "squat", "push_up", "burpee", "mule_kick", "curls" and "arms_crossed", which is the
            default. For a group: "jittering", "occlusion", "near_far" or "identity_swap".
        subjects: How many. By default one, or a group of three.
        takes: How many for each subject. By default one of each motion.
        seconds: The length of each take. By default one repetition.
        fps: Frames a second. By default 50, or 120 for a group.
        seed: Of the random bodies and faults.
        progress: Hears how far the work has come.
    """
    from bodyfit.simulation.session import simulate_session

    simulate_session(Path(folder), paths_of(motions), subjects, takes, seconds, fps, seed, progress)

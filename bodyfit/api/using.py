"""The calls that take fits elsewhere: to other models, programs, benchmarks and training sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bodyfit.api.arguments import QUIET, PathLike, Paths, globs_of, paths_of
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.session.bodies import body_from


def convert(
    source: PathLike, out: PathLike, model: PathLike, *, only: str | Sequence[str] = (), progress: Progress = QUIET
) -> dict[Path, float]:
    """Carry a fit, or an output folder's, to a model's file or to "default". Returns each one's distance in mm."""
    from bodyfit.session import exporting

    return exporting.convert(Path(source), Path(out), Path(model), globs_of(only), progress)


def export(
    source: PathLike, out: PathLike, *, only: str | Sequence[str] = (), progress: Progress = QUIET, **options: Any
) -> list[Path]:
    """Write a fit, or an output folder's, for another program.

    The options are `format`, `model`, `frames`, `fps` and `overwrite`.
    """
    from bodyfit.session import exporting

    request = exporting.Export.checked(options | {"source": source, "out": out, "only": globs_of(only)})
    return exporting.export(request, progress)


def make_benchmark(
    source: PathLike, out: PathLike, *, test: str | Sequence[str] = (), progress: Progress = QUIET, **options: Any
) -> dict[str, list[str]]:
    """Write a benchmark, and return its split. The options are `samples`, `seed`, `model` and `images`."""
    from bodyfit.session import benchmark

    request = benchmark.Benchmark.checked(options | {"source": source, "out": out, "test": globs_of(test)})
    return benchmark.make_benchmark(request, progress)


def evaluate(
    submissions: Paths,
    truth: PathLike,
    out: PathLike,
    *,
    joints: int = 17,
    right_leg_first: bool = False,
    model: PathLike | None = None,
    progress: Progress = QUIET,
) -> list[dict[str, Any]]:
    """Write the leaderboard of some submissions, and return its rows, best first."""
    from bodyfit.evaluation.protocol import Rules
    from bodyfit.report.leaderboard import write_leaderboard

    smplx = body_from(Path(model)) if model else None
    if joints not in (14, 17):
        raise InputError("Score on 17 joints, as the Fit3D paper does, or on 14, as its code does.")
    rules = Rules(joints, right_leg_first, smplx if smplx and smplx.name == "smplx" else None)
    return write_leaderboard(paths_of(submissions), Path(truth), Path(out), rules, progress)


def make_dataset(
    source: PathLike, out: PathLike, *, only: str | Sequence[str] = (), progress: Progress = QUIET, **options: Any
) -> tuple[int, int]:
    """Write a training set, and return how many samples it has and how many were left out.

    The options are `format`, `rate`, `model`, `split` and `images`.
    """
    from bodyfit.session.training_set import TrainingSet, write_training_set

    return write_training_set(
        TrainingSet.checked(options | {"source": source, "out": out, "only": globs_of(only)}), progress
    )

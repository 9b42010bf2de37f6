"""The calls that make simulated sessions, priors and shapes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from bodyfit.api.arguments import QUIET, PathLike, Paths, paths_of
from bodyfit.body.model import DEFAULT
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import Traits
from bodyfit.session.bodies import body_from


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


def train_prior(
    kind: Literal["body", "hand"],
    sources: Paths,
    output: PathLike,
    *,
    hold_out: Sequence[str] = (),
    steps: int | None = None,
    progress: Progress = QUIET,
) -> dict[str, float]:
    """Train and save a prior, with a picture of its samples beside it. Returns held-out log-likelihoods in nats."""
    from bodyfit.training.train_prior import train_prior

    return train_prior(kind, paths_of(sources), Path(output), hold_out, steps, progress)


def shape(
    scan: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    sex: str | None = None,
    height: float | None = None,
    weight: float | None = None,
) -> dict[str, Any]:
    """Write the subject, meshes and picture that a scan gives, and return its figures. A bad one raises `FitError`."""
    from bodyfit.session.scanning import write_shape

    traits = Traits.checked({"sex": sex, "height_m": height, "weight_kg": weight})
    return write_shape(Path(scan), body_from(Path(model or DEFAULT)).label, traits, Path(out))

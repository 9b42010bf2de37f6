"""`bodyfit train-prior`: a pose prior from your own motion."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from bodyfit.capture.extras import import_extra
from bodyfit.capture.progress import Progress
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of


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
    import_extra("optax", "train")
    import_extra("sklearn", "train")
    from bodyfit.training.train_prior import train_prior

    return train_prior(kind, paths_of(sources), Path(output), hold_out, steps, progress)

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
    """Train a pose prior on your own motion, and save it with a picture of its samples beside it.

    It needs the `train` extra.

    Args:
        kind: "body" or "hand".
        sources: BVH, FBX, AMASS or fit files, folders of them, or tar archives of BVH.
        output: The npz file to write, for the `priors` of a fit.
        hold_out: Globs for the clips to score on rather than train on. By default every tenth.
        steps: Of the optimiser. By default 40,000 for a body and 6,000 for a hand.
        progress: Hears how far the work has come.

    Returns:
        Mean log-likelihoods of the held-out poses, in nats, by the model that gives them.
    """
    import_extra("optax", "train")
    import_extra("sklearn", "train")
    from bodyfit.training.train_prior import train_prior

    return train_prior(kind, paths_of(sources), Path(output), hold_out, steps, progress)

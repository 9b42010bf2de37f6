"""The calls that read one file or take into memory."""

from pathlib import Path

from bodyfit.body.fit import Fit
from bodyfit.commands.arguments import PathLike
from bodyfit.pipeline.bodies import body_from, opened_fit


def load(path: PathLike, model: PathLike | None = None) -> Fit:
    """Read a `.fit.npz` file. A model of your own is needed only if it is new to this machine and has moved."""
    if model:
        body_from(Path(model))
    return opened_fit(Path(path))

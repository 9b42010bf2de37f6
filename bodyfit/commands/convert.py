"""`bodyfit convert`: fits in another body model."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bodyfit.calibration.models.conversion import converted
from bodyfit.capture.progress import Progress
from bodyfit.commands.arguments import QUIET, PathLike, globs_of
from bodyfit.commands.export import check_free, destinations
from bodyfit.io.fit_npz import write_fit
from bodyfit.pipeline.bodies import body_from
from bodyfit.session.saved import FIT_SUFFIX


def convert(
    source: PathLike, out: PathLike, model: PathLike, *, only: str | Sequence[str] = (), progress: Progress = QUIET
) -> dict[Path, float]:
    """Carry a fit, or an output folder's, to a model's file or to "default". Returns each one's distance in mm."""
    return _convert(Path(source), Path(out), Path(model), globs_of(only), progress)


def _convert(source: Path, out: Path, model: Path, only: Sequence[str], progress: Progress) -> dict[Path, float]:
    """Returns the millimetres that each is left from its source."""
    body = body_from(model)
    pairs = list(destinations(source, only, out, FIT_SUFFIX))
    misses = {}
    check_free(pairs, model, overwrite=True)
    advance = progress.stage("converting", sum(len(saved.fit) for saved, _ in pairs), "frames")
    for saved, path in pairs:
        fit, miss, _ = converted(saved.fit, body)
        record = saved.record | {"model_file": body.source, "converted_from": saved.fit.model}
        write_fit(path, replace(fit, settings=json.dumps(record)))
        misses[path] = 1000 * miss
        advance(len(fit))
    return misses

"""`bodyfit convert`: fits in another body model."""

import json
from dataclasses import replace
from pathlib import Path

from bodyfit.calibration.models.conversion import convert_fit
from bodyfit.capture.progress import Progress
from bodyfit.commands.export import check_free, destinations, fits_at
from bodyfit.pipeline.arguments import QUIET, Globs, PathLike, globs_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.session.saved import FIT_SUFFIX


def convert(
    source: PathLike, out: PathLike, model: PathLike, *, only: Globs = (), progress: Progress = QUIET
) -> dict[Path, float]:
    """Carry fits to another body model.

    Args:
        source: An output folder, or a `.fit.npz` file.
        out: A `.fit.npz` file for one fit, or a folder.
        model: Your own SMPL, SMPL-H or SMPL-X file, or "default".
        only: Globs that choose an output folder's takes, by name or as subject/take.
        progress: Hears of the frames converted.

    Returns:
        For each file written, the mean distance of its mesh from the original's, in millimetres.

    Raises:
        InputError: A fit or the model can't be read, or `out` would replace an input.
    """
    body = load_body(Path(model))
    pairs = destinations(fits_at(Path(source), globs_of(only)), Path(out), FIT_SUFFIX, Path(source).is_dir())
    check_free(pairs, Path(model), overwrite=True)
    advance = progress.stage("converting", sum(len(saved.fit) for saved, _ in pairs), "frames")
    distances_mm = {}
    for saved, path in pairs:
        fit, distance, _ = convert_fit(saved.fit, body)
        record = saved.record | {"model_file": body.source, "converted_from": saved.fit.model}
        replace(fit, settings=json.dumps(record)).save(path)
        distances_mm[path] = 1000 * distance
        advance(len(fit))
    return distances_mm

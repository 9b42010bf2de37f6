"""The body model that a user names: the default, or a file of theirs, which is registered once and then kept."""

import json
from dataclasses import fields
from pathlib import Path

from bodyfit.body.fit import Fit
from bodyfit.body.model import DEFAULT, SHIPPED, Body, body_of, cached_model_path
from bodyfit.capture.errors import InputError
from bodyfit.io.files import digest, naming, read_arrays, reading, write_arrays
from bodyfit.io.fit_npz import read_fit


def load_body(model: Path) -> Body:
    """The body model that a user names. A file is registered to the default body once, and then kept in the cache.

    Args:
        model: An SMPL, SMPL-H or SMPL-X file, or "default", or the label of a shipped body.

    Raises:
        InputError: It is no such file.
    """
    name = str(model).lower()
    if name in (*SHIPPED, "default"):
        return body_of(DEFAULT if name == "default" else name)
    with reading(model, "a body model", "Give an SMPL, SMPL-H or SMPL-X file, or `default`."):
        sha256 = digest(model)
    kept = cached_model_path(sha256)
    if not kept.exists():
        from bodyfit.calibration.models.registration import register_model
        from bodyfit.io.smpl_files import read_model

        file = read_model(model)
        with naming(model):
            body = register_model(file, sha256, str(model.resolve()))
        write_arrays(kept, {field.name: getattr(body, field.name) for field in fields(body)})
    return body_of(f"{read_arrays(kept, ['name'])['name']}:{sha256}")


def open_fit(path: Path) -> Fit:
    """Read a fit, and make sure of its body model. One that is no longer kept is registered again from its file.

    Raises:
        InputError: It is not a fit, or has more betas than its model.
    """
    fit = read_fit(path)
    try:
        body = body_of(fit.model)
    except InputError:
        source = Path(json.loads(fit.settings).get("model_file") or "")
        if source.is_file():
            load_body(source)
        return fit
    beta_count = len(body.shape_directions)
    if len(fit.detail) not in (0, body.vertex_count):
        raise InputError(
            f"{path}: its `detail` is not of its model's {body.vertex_count} vertices. Fit the take again."
        )
    if len(fit.betas) > beta_count:
        raise InputError(f"{path}: it has more betas than its model's {beta_count}. Fit the take again.")
    return fit

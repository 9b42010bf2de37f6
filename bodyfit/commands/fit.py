"""The calls that fit, clean, detect and calibrate."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import FitError, InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.take import Markers, Take
from bodyfit.commands.arguments import QUIET, PathLike, Paths, globs_of, paths_of
from bodyfit.geometry.projection import Cameras
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.io.take_npz import write_take
from bodyfit.session.config import LEVELS_ABOVE
from bodyfit.session.request import Request
from bodyfit.session.run import Outcome, preview, run
from bodyfit.session.store import VERSIONS_KEPT


def fit(
    markers: PathLike | Float[np.ndarray, "T K 3"] | None = None,
    out: PathLike | None = None,
    *,
    labels: Sequence[str] | None = None,
    fps: float | None = None,
    keypoints: PathLike | Float[np.ndarray, "C T N 3"] | None = None,
    keypoint_names: Sequence[str] | None = None,
    keypoint_fps: float | None = None,
    cameras: PathLike | Cameras | None = None,
    progress: Progress = QUIET,
    **options: Any,
) -> Fit:
    """Fit one subject in one take: from a marker file, a take folder or an array, from keypoints, or from both.

    Arrays need `fps`, and markers their `labels`. Nothing is kept on disk unless `out` is given. The other options
    are those of `fit_session`. Raises `InputError` or `FitError` rather than return a fit that can't be trusted.
    """
    with tempfile.TemporaryDirectory(prefix="bodyfit-") as scratch:
        # Deep enough that the search for cameras and session files above a take ends inside the scratch folder.
        folder = Path(scratch, *["arrays"] * LEVELS_ABOVE, "take")
        on_disk = isinstance(keypoints, str | os.PathLike) or bool(options.get("videos"))
        if not isinstance(markers, str | os.PathLike | None):
            markers = _marker_file(folder / "markers.npz", np.asarray(markers), labels, fps)
        if not isinstance(keypoints, str | os.PathLike | None):
            rate = keypoint_fps or fps
            if not rate:
                raise InputError("An array of keypoints needs `fps` or `keypoint_fps`.")
            file = KeypointFile(
                np.asarray(keypoints), rate, tuple(keypoint_names) if keypoint_names is not None else None
            )
            write_keypoints(keypoints := folder / "keypoints.npz", file)
        if isinstance(cameras, Cameras):
            names = tuple(f"cam{number + 1}" for number in range(len(cameras.size)))
            write_rig(
                folder / "cameras.toml",
                Rig(Cameras(*(np.asarray(field, float) for field in cameras)), names, np.zeros(len(names))),
            )
            cameras = folder / "cameras.toml"
        options |= {"keypoints": keypoints, "cameras": cameras, "fps": (keypoint_fps or fps) if on_disk else None}
        request = request_of(markers or (), out or Path(scratch, "out"), **options)
        if request.sweep:
            raise InputError("A sweep makes several fits. Call `fit_session`.")
        (outcome,) = run(request, progress, only_one=True)
        if outcome.error:
            raise (InputError if outcome.state == "unreadable" else FitError)(outcome.error)
        return outcome.load()


def fit_session(
    inputs: Paths, out: PathLike, *, dry_run: bool = False, progress: Progress = QUIET, **options: Any
) -> list[Outcome]:
    """Fit every take in some files or folders, as `bodyfit fit` does, redoing only what has changed.

    The options are the command's: `cameras`, `keypoints`, `videos`, `depth`, `people`, `lambdas` (a dict), `preset`,
    `solver`, `priors`, `only`, `frames`, `sweep` (a dict of lists), `reset`, `undo`, `recalibrate`, `subject`, `sex`,
    `height` (m), `weight` (kg), `marker_diameter` (mm), `layout`, `edits` (a file), `edit` (lines),
    `repair`, `registration`, `scan`, `no_scan`, `model`, `up_axis`, `jobs` and `scheduler`. A take that fails has
    `error` set. `detector`, a `bodyfit.Detector`, finds the keypoints in videos in place of MediaPipe.
    """
    return (preview if dry_run else run)(request_of(inputs, out, **options), progress)


_TRAITS = {"sex": "sex", "height": "height_m", "weight": "weight_kg", "marker_diameter": "marker_diameter_mm"}
_LAYER = ("preset", "solver", "lambdas", "priors", "up_axis", "edit", "repair", "registration")


def request_of(inputs: Paths, out: PathLike, **options: Any) -> Request:
    valid = [*_TRAITS, *_LAYER, *(Request.model_fields.keys() - {"inputs", "out", "traits", "layer"})]
    for name in options.keys() - valid:
        raise unknown("option", name, valid)
    options = {name: value for name, value in options.items() if value is not None}
    if "priors" in options:
        options["priors"] = [path.absolute() for path in paths_of(options["priors"])]
    if "registration" in options:
        options["registration"] = Path(options["registration"]).absolute()
    if "subject" in options:
        options["subject"] = os.fspath(options["subject"])
    only = options.pop("only", ())
    sweep = options.pop("sweep", {})
    if sweep and (options.get("reset") or options.get("undo")):
        raise InputError("A sweep changes no fit, so it can't reset or undo. Do that in a run of its own.")
    fields = {
        "inputs": paths_of(inputs),
        "out": out,
        "videos": paths_of(options.pop("videos", ())),
        "depth": paths_of(options.pop("depth", ())),
        "only": globs_of(only),
        "sweep": _sweep_steps(sweep),
        "traits": {field: options.pop(name) for name, field in _TRAITS.items() if name in options},
        "layer": {name: options.pop(name) for name in _LAYER if name in options},
    }
    return Request.checked(fields | options)


def _sweep_steps(sweep: Mapping[str, Sequence[float]]) -> list[dict[str, Any]]:
    steps = [
        {"lambdas": {name: value}}
        for name, values in sweep.items()
        for value in dict.fromkeys(np.ravel(values).tolist())
    ]
    if len(steps) > VERSIONS_KEPT:
        raise InputError(f"A sweep may try {VERSIONS_KEPT} values, which is how many versions of a fit are kept.")
    return steps


def _marker_file(path: Path, positions: np.ndarray, labels: Sequence[str] | None, fps: float | None) -> Path:
    if labels is None or not fps or positions.shape[1:] != (len(labels), 3) or positions.dtype.kind not in "fi":
        raise InputError(
            f"Markers must be a path, or an array (frames, markers, 3) with `labels` and `fps`. Got {positions.shape}."
        )
    write_take(path, Take("take", fps, 0, Markers(tuple(labels), positions)))
    return path

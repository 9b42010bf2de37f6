"""`bodyfit fit`: calibrate the subjects of some takes, and fit each take."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.detection.detector import Detector
from bodyfit.geometry.projection import Cameras
from bodyfit.pipeline.arguments import QUIET, FrameSpan, Globs, PathLike, Paths, globs_of, paths_of, without_none
from bodyfit.pipeline.arrays import Arrays, keypoints_from_array, markers_from_array, rig_from_cameras
from bodyfit.pipeline.options import Layer
from bodyfit.pipeline.threads import single_blas_thread
from bodyfit.session.in_memory import fit_in_memory
from bodyfit.session.outcomes import Outcome
from bodyfit.session.reader import TakeReader
from bodyfit.session.request import Request
from bodyfit.session.run import open_workers, preview, run
from bodyfit.session.store import VERSIONS_KEPT
from bodyfit.session.workers import ThisProcess

TRAIT_OF_OPTION = {"sex": "sex", "height": "height_m", "weight": "weight_kg", "marker_diameter": "marker_diameter_mm"}


class FitOptions(TypedDict, total=False):
    """The options that `fit` and `fit_session` share. `fit_session` describes them. None is the same as absent."""

    videos: Paths | None
    depth: Paths | None
    masks: PathLike | None
    people: int | str | Sequence[str] | None
    mirror: str | None
    keypoint_set: str | None
    detection_rate: float | None
    detector: Detector | None
    lambdas: Mapping[str, float] | None
    preset: str | None
    solver: str | None
    priors: Paths | None
    only: Globs | None
    frames: FrameSpan | None
    reset: bool
    undo: bool
    recalibrate: bool
    subject: PathLike | None
    sex: str | None
    height: float | None
    weight: float | None
    marker_diameter: float | None
    layout: PathLike | None
    edits: PathLike | None
    edit: str | Sequence[str] | None
    repair: bool | None
    registration: PathLike | None
    scan: PathLike | None
    no_scan: bool
    model: PathLike | None
    up_axis: str | None
    jobs: int | None
    scheduler: str | None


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
    **options: Unpack[FitOptions],
) -> Fit:
    """Fit one subject in one take: read it, calibrate the subject, and track them.

    Without `out`, no file is written and the work is done in this process, unless `jobs` is above 1, a `scheduler` is
    given, or videos need their keypoints detected. With `out`, it is done and stored as `fit_session` does it.

    Args:
        markers: A marker file, a take folder, or an array (frames, markers, 3) in metres with NaN in gaps.
        out: An output folder in which to keep the fit and its subject.
        labels: For an array of markers, one for each.
        fps: Frames a second of the arrays, of keypoints in JSON, or of folders of images.
        keypoints: A file, a folder of JSON, or an array (cameras, frames, points, 3): x and y in pixels, then a
            confidence from 0 to 1.
        keypoint_names: For an array of keypoints that are not in MediaPipe's order, one for each.
        keypoint_fps: Frames a second of the keypoints, if that is not `fps`.
        cameras: A calibration file, or a `bodyfit.Cameras`.
        progress: Hears how far the work has come.
        **options: Those of `fit_session`, but for `sweep` and `dry_run`.

    Returns:
        The fit, in metres and in the input's own axes.

    Raises:
        InputError: The input can't be used, or it holds several fits and `only` does not choose one.
        FitError: The fit can't be trusted.
    """
    arrays = Arrays()
    if not isinstance(markers, str | os.PathLike | None):
        arrays = replace(arrays, markers=markers_from_array(markers, labels, fps))
        markers = None
    if not isinstance(keypoints, str | os.PathLike | None):
        arrays = replace(arrays, keypoints=keypoints_from_array(keypoints, keypoint_names, keypoint_fps or fps))
        keypoints = None
    if isinstance(cameras, Cameras):
        arrays = replace(arrays, cameras=rig_from_cameras(cameras))
        cameras = None
    rate_of_files = (keypoint_fps or fps) if keypoints or options.get("videos") else None
    request = make_request(markers or (), keypoints=keypoints, cameras=cameras, fps=rate_of_files, **options)
    request = request.changed(arrays=arrays)
    if request.sweep:
        raise InputError("A sweep makes several fits. Call `fit_session`.")
    if out:
        (outcome,) = run(request, Path(out), progress, only_one=True)
        outcome.raise_error()
        return outcome.load()
    workers = open_workers(request) if request.scheduler or (request.jobs or 1) > 1 else ThisProcess()
    with closing(workers), closing(TakeReader(None)) as reader, single_blas_thread():
        ((_, result),) = fit_in_memory(request, reader, workers, progress, only_one=True)
    return result.fit


def fit_session(
    inputs: Paths,
    out: PathLike,
    *,
    keypoints: PathLike | None = None,
    cameras: PathLike | None = None,
    fps: float | None = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
    dry_run: bool = False,
    progress: Progress = QUIET,
    **options: Unpack[FitOptions],
) -> list[Outcome]:
    """Fit every take in some files or folders, as `bodyfit fit` does, redoing only what has changed.

    The work is done in worker processes, which stay warm for two minutes. No `__main__` guard is needed.

    Args:
        inputs: Marker, BVH or FBX files, take folders or session folders.
        out: The output folder.
        keypoints: One take's keypoints: an npz file, or a folder of JSON.
        cameras: A camera calibration, in place of any that is found near the takes.
        fps: Frames a second of keypoints in JSON, or of folders of images.
        sweep: Values of lambdas to try side by side, such as `{"body_prior": [0.1, 1]}`. It changes no current fit.
        dry_run: Return what would be done, and write nothing.
        progress: Hears how far the work has come.

    Keyword Args:
        videos: One take's videos, or folders of images, one for each camera.
        depth: One take's folders of 16-bit depth images, one for each camera.
        masks: One take's folder of masks, with a folder for each camera. They shape the subject.
        people: Without markers: how many subjects there are, or their names, tallest first.
        mirror: "x", "y" or "z": the axis to negate in markers that were exported mirrored.
        keypoint_set: The keypoints' order by its name, such as "body_25" or "halpe_26".
        detection_rate: Frames a second in which to detect keypoints. 0 turns detection off.
        detector: A `bodyfit.Detector` that finds the keypoints in videos, in place of MediaPipe.
        lambdas: Factors on the terms' weights, such as `{"temporal": 2}`. 0 turns a term off.
        preset: "default", or "paper" for the Fit3D paper's loss.
        solver: "fast", or "reference" for a textbook BFGS.
        priors: Files from `train_prior`, in place of the shipped pose priors.
        only: Globs that choose takes, by name or as subject/take.
        frames: As "A:B" or a slice. It crops a new fit. Of a fit that exists, it limits where new settings apply.
        reset: Drop all the overrides that earlier calls gave the takes.
        undo: Drop the takes' last override.
        recalibrate: Calibrate the subjects anew.
        subject: Whose takes these are: a name, or a saved subject's file.
        sex: "female" or "male". By default the likelier.
        height: The subject's stature, in metres.
        weight: The subject's mass, in kilograms.
        marker_diameter: In millimetres. The default is 14.
        layout: A layout file, which says where labels are on the body.
        edits: One take's edit list, in place of `<take>.edits.txt`.
        edit: Further lines of an edit list, such as "swap LKNE RKNE 120:180".
        repair: Whether to mend swaps, spikes, ghosts and moved markers. It is on by default.
        registration: A marker file, such as a T-pose, that shows where the markers now sit.
        scan: A body scan that gives the subject's shape.
        no_scan: Use none of the session's scans.
        model: Your own SMPL, SMPL-H or SMPL-X file, or "default".
        up_axis: Such as "+y" or "-z". By default it is found from the motion.
        jobs: How many worker processes to use. By default one for each core.
        scheduler: The address or the scheduler file of a Dask cluster to run on.

    Returns:
        An outcome for each subject in each take. One that failed has `error` set.

    Raises:
        InputError: An option can't be used, or no take can be read.
    """
    request = make_request(inputs, keypoints=keypoints, cameras=cameras, fps=fps, sweep=sweep, **options)
    return preview(request, Path(out), progress) if dry_run else run(request, Path(out), progress)


def make_request(inputs: Paths, **options: Any) -> Request:
    """Check the options of `fit_session`, and sort them into a request.

    Raises:
        InputError: One is unknown, or has a value that can't be used.
    """
    known = [*FitOptions.__annotations__, "keypoints", "cameras", "fps", "sweep"]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    options = without_none(**options)
    if "priors" in options:
        options["priors"] = [path.absolute() for path in paths_of(options["priors"])]
    if "registration" in options:
        options["registration"] = Path(options["registration"]).absolute()
    if "subject" in options:
        if not isinstance(options["subject"], str | os.PathLike):
            raise InputError("`subject` must be a name or a subject's file. Give a `Subject` to `bodyfit.track`.")
        options["subject"] = os.fspath(options["subject"])
    sweep = options.pop("sweep", {})
    if sweep and (options.get("reset") or options.get("undo")):
        raise InputError("A sweep changes no fit, so it can't reset or undo. Do that in a run of its own.")
    fields = {
        "inputs": paths_of(inputs),
        "videos": paths_of(options.pop("videos", ())),
        "depth": paths_of(options.pop("depth", ())),
        "only": globs_of(options.pop("only", ())),
        "sweep": _sweep_steps(sweep),
        "traits": {trait: options.pop(name) for name, trait in TRAIT_OF_OPTION.items() if name in options},
        "layer": {name: options.pop(name) for name in Layer.model_fields if name in options},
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

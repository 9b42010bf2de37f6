"""`bodyfit dataset`: sampled frames of every camera, with their boxes, keypoints and body parameters."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from jaxtyping import Float
from pydantic import BeforeValidator

from bodyfit.body.fit import Fit
from bodyfit.body.joint_sets import HMR_EXTRA, OPENPOSE_25, SMPL_24, joints_of
from bodyfit.body.smpl_parameters import smpl_rotations
from bodyfit.calibration.models.conversion import MOST_BETAS
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record, lower_case
from bodyfit.commands.export import choose_body, to_model
from bodyfit.geometry.projection import NEAREST_DEPTH, project
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.io.files import check_empty, file_name, read_text, reading, write_arrays
from bodyfit.pipeline.arguments import QUIET, PathLike, globs_of
from bodyfit.pipeline.options import Rate
from bodyfit.report.clips import Clip, clips_of
from bodyfit.session.saved import saved_in

MARGIN = 1.2
SMALLEST_BOX = 16

Arrays = dict[str, np.ndarray]


class TrainingSet(Record):
    source: Path
    out: Path
    format: Annotated[Literal["hum4d", "4dhumans"], BeforeValidator(lower_case)] = "hum4d"
    rate: Rate = 5.0
    model: Path | None = None
    split: Path | None = None
    only: tuple[str, ...] = ()
    images: bool = True


def write_training_set(request: TrainingSet, progress: Progress) -> tuple[int, int]:
    """Returns how many samples were written, and how many left out."""
    check_empty(request.out, "no rejected frame lingers in it")
    parts = list[Arrays]()
    kept = 0
    left_out = 0
    for clip, arrays, dropped in _samples(request, progress):
        kept = kept + len(arrays.get("imgname", ()))
        left_out = left_out + dropped
        if arrays and request.format == "hum4d":
            write_arrays(request.out / clip.saved.name / f"{file_name(clip.name)}.npz", arrays)
        elif arrays:
            parts.append(arrays)
    if not kept:
        raise InputError(f"{request.source}: none of these takes has cameras and frames that pass QA.")
    if parts:
        write_arrays(request.out / "train.npz", {key: np.concatenate([own[key] for own in parts]) for key in parts[0]})
    return kept, left_out


def _samples(request: TrainingSet, progress: Progress) -> Iterator[tuple[Clip, Arrays, int]]:
    fits = saved_in(request.source, request.only)
    for_hmr = request.format == "4dhumans"
    if request.split:
        with reading(request.split, "a benchmark's split", "Give the split.json that `bodyfit benchmark` wrote."):
            train = list(json.loads(read_text(request.split))["train"])
            fits = [saved for saved in fits if saved.place.subject in train]
            if not fits:
                raise InputError(f"none of its training subjects {train} has a fit here. Check their names.")
    advance = progress.stage("sampling", len(fits), "takes")
    for saved in fits:
        body = choose_body(saved.fit, request.model, ["smpl"] * for_hmr, request.format)
        for clip in clips_of(saved):
            stride = max(clip.rate / request.rate, 1)
            which = np.flatnonzero(np.isin(clip.frames, np.round(np.arange(0, clip.frames.max(initial=0) + 1, stride))))
            sampled = len(which)
            which = which[clip.sound[which]]
            if len(which):
                boxes = clip.boxes(clip.seen(saved.fit, which))
                which = which[(boxes[:, 2:] - boxes[:, :2]).min(1) > SMALLEST_BOX]
            if request.images:
                which = which[clip.write_images(request.out / "images", which)]
            if not len(which):
                yield clip, {}, sampled
                continue
            seen = to_model(clip.seen(saved.fit, which), body, 10 if for_hmr else MOST_BETAS)
            arrays = _placed(clip, seen, which)
            yield (
                clip,
                arrays | (_for_hmr(clip, seen, arrays) if for_hmr else _for_hum4d(clip, seen)),
                sampled - len(which),
            )
        advance(1)


def _placed(clip: Clip, seen: Fit, which: np.ndarray) -> Arrays:
    boxes = clip.boxes(seen)
    fx, fy = clip.camera.focal[0]
    cx, cy = clip.camera.centre[0]
    return {
        "imgname": np.array(clip.image_names(which)),
        "frame": clip.frames[which],
        "bbox_xyxy": boxes,
        "center": (boxes[:, :2] + boxes[:, 2:]) / 2,
        "scale": MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(1) / 200,
        "intrinsics": np.tile([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], (len(which), 1, 1)),
        "distortion": np.tile(np.r_[clip.camera.distortion[0], np.zeros(4)][:9], (len(which), 1)),
        "betas": np.tile(seen.betas, (len(which), 1)),
        "transl": seen.transl,
    }


def _for_hum4d(clip: Clip, seen: Fit) -> Arrays:
    joints = joints_of(seen, SMPL_24)
    arrays = {"keypoints3d": joints, "keypoints2d": _pixels(clip, joints), "joint_names": np.array(SMPL_24)}
    poses = to_axis_angle(smpl_rotations(seen.body, seen.pose())) if seen.body.source else seen.poses
    return arrays | {"model": np.array(seen.model), f"{seen.body.family}_poses": poses}


def _for_hmr(clip: Clip, seen: Fit, placed: Arrays) -> Arrays:
    """Its loader divides `scale` by 200 itself."""
    ones = np.ones(len(seen))
    poses = to_axis_angle(smpl_rotations(seen.body, seen.pose())).reshape(len(seen), -1)
    arrays = {"scale": 200 * placed["scale"], "body_pose": poses, "has_body_pose": ones, "has_betas": ones}
    for kind, names in (("body", OPENPOSE_25), ("extra", HMR_EXTRA)):
        joints = joints_of(seen, names)
        arrays[f"{kind}_keypoints_2d"] = _pixels(clip, joints)
        arrays[f"{kind}_keypoints_3d"] = np.pad(joints, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return arrays


def _pixels(clip: Clip, joints: Float[np.ndarray, "n N 3"]) -> Float[np.ndarray, "n N 3"]:
    """With a 1 for those within the image."""
    pixels = project(clip.lens, joints)[:, 0]
    within = ((pixels >= 0) & (pixels < clip.camera.size[0])).all(-1) & (joints[..., 2] > NEAREST_DEPTH)
    return np.concatenate([pixels, within[..., None]], axis=-1)


def make_dataset(
    source: PathLike, out: PathLike, *, only: str | Sequence[str] = (), progress: Progress = QUIET, **options: Any
) -> tuple[int, int]:
    """Write a training set, and return how many samples it has and how many were left out.

    The options are `format`, `rate`, `model`, `split` and `images`.
    """
    return write_training_set(
        TrainingSet.checked(options | {"source": source, "out": out, "only": globs_of(only)}), progress
    )

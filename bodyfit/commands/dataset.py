"""`bodyfit dataset`: sampled frames of every camera, with their boxes, keypoints and body parameters."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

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
from bodyfit.pipeline.arguments import QUIET, Globs, PathLike, globs_of
from bodyfit.pipeline.options import Rate
from bodyfit.report.clips import Clip, clips_of
from bodyfit.session.catalogue import Catalogue

MARGIN = 1.2
"""The side of a sample's crop, in lengths of the body's box."""
SMALLEST_BOX = 16
"""Pixels."""

Arrays = dict[str, np.ndarray]


class DatasetRequest(Record):
    """The arguments of `make_dataset`, checked."""

    source: Path
    out: Path
    format: Annotated[Literal["hum4d", "4dhumans"], BeforeValidator(lower_case)] = "hum4d"
    rate: Rate = 5.0
    model: Path | None = None
    split: Path | None = None
    only: tuple[str, ...] = ()
    images: bool = True


def make_dataset(
    source: PathLike,
    out: PathLike,
    *,
    format: str = "hum4d",
    rate: float = 5.0,
    model: PathLike | None = None,
    split: PathLike | None = None,
    only: Globs = (),
    images: bool = True,
    progress: Progress = QUIET,
) -> tuple[int, int]:
    """Write a training set from every camera, without the frames that fail QA or were rejected.

    Args:
        source: The folder that `fit_session` wrote.
        out: A new or empty folder.
        format: "hum4d", or "4dhumans", indices needs an SMPL `model`.
        rate: Frames a second to sample.
        model: Your own SMPL, SMPL-H or SMPL-X file, to convert to.
        split: A benchmark's `split.json`. Its test subjects are left out.
        only: Globs that choose takes, by name or as subject/take.
        images: Write the sampled frames as JPEG.
        progress: Hears how far the work has come.

    Returns:
        How many samples were written, and how many left out.

    Raises:
        InputError: `out` is not empty, or no take has cameras and frames that pass QA.
    """
    options = {"format": format, "rate": rate, "model": model, "split": split, "images": images}
    request = DatasetRequest.checked(options | {"source": source, "out": out, "only": globs_of(only)})
    check_empty(request.out, "no rejected frame lingers in it")
    parts: list[Arrays] = []
    kept = 0
    left_out = 0
    for clip, arrays, dropped in _sample_clips(request, progress):
        kept += len(arrays.get("imgname", ()))
        left_out += dropped
        if arrays and request.format == "hum4d":
            write_arrays(request.out / clip.saved.name / f"{file_name(clip.name)}.npz", arrays)
        elif arrays:
            parts.append(arrays)
    if not kept:
        raise InputError(f"{request.source}: none of these takes has cameras and frames that pass QA.")
    if parts:
        write_arrays(
            request.out / "train.npz", {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        )
    return kept, left_out


def _sample_clips(request: DatasetRequest, progress: Progress) -> Iterator[tuple[Clip, Arrays, int]]:
    """For each camera of each take: its samples, and how many of its sampled frames were left out."""
    catalogue = Catalogue.read(request.source, request.only)
    fits = catalogue.some_fits()
    for_hmr = request.format == "4dhumans"
    if request.split:
        with reading(request.split, "a benchmark's split", "Give the split.json that `bodyfit benchmark` wrote."):
            train = list(json.loads(read_text(request.split))["train"])
            fits = [saved for saved in fits if saved.place.subject in train]
            if not fits:
                raise InputError(f"none of its training subjects {train} has a fit here. Check their names.")
    advance = progress.stage("sampling", len(fits), "takes")
    for saved in fits:
        body = choose_body(saved.fit, request.model, ["smpl"] if for_hmr else [], request.format)
        for clip in clips_of(catalogue.review(saved)):
            stride = max(clip.rate / request.rate, 1)
            indices = np.flatnonzero(
                np.isin(clip.frames, np.round(np.arange(0, clip.frames.max(initial=0) + 1, stride)))
            )
            sampled = len(indices)
            indices = indices[clip.sound[indices]]
            if len(indices):
                boxes = clip.boxes(clip.seen(saved.fit, indices))
                indices = indices[(boxes[:, 2:] - boxes[:, :2]).min(1) > SMALLEST_BOX]
            if request.images:
                indices = indices[clip.write_images(request.out / "images", indices)]
            if not len(indices):
                yield clip, {}, sampled
                continue
            in_camera = to_model(clip.seen(saved.fit, indices), body, 10 if for_hmr else MOST_BETAS)
            arrays = _common_arrays(clip, in_camera, indices)
            yield (
                clip,
                arrays | (_hmr_arrays(clip, in_camera, arrays) if for_hmr else _hum4d_arrays(clip, in_camera)),
                sampled - len(indices),
            )
        advance(1)


def _common_arrays(clip: Clip, in_camera: Fit, indices: np.ndarray) -> Arrays:
    """The image, box, lens and shape of each sample, which both formats hold."""
    boxes = clip.boxes(in_camera)
    fx, fy = clip.camera.focal[0]
    cx, cy = clip.camera.centre[0]
    return {
        "imgname": np.array(clip.image_names(indices)),
        "frame": clip.frames[indices],
        "bbox_xyxy": boxes,
        "center": (boxes[:, :2] + boxes[:, 2:]) / 2,
        "scale": MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(1) / 200,
        "intrinsics": np.tile([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], (len(indices), 1, 1)),
        "distortion": np.tile(np.r_[clip.camera.distortion[0], np.zeros(4)][:9], (len(indices), 1)),
        "betas": np.tile(in_camera.betas, (len(indices), 1)),
        "transl": in_camera.transl,
    }


def _hum4d_arrays(clip: Clip, in_camera: Fit) -> Arrays:
    joints = joints_of(in_camera, SMPL_24)
    arrays = {"keypoints3d": joints, "keypoints2d": _project_joints(clip, joints), "joint_names": np.array(SMPL_24)}
    poses = (
        to_axis_angle(smpl_rotations(in_camera.body, in_camera.pose())) if in_camera.body.source else in_camera.poses
    )
    return arrays | {"model": np.array(in_camera.model), f"{in_camera.body.family}_poses": poses}


def _hmr_arrays(clip: Clip, in_camera: Fit, common: Arrays) -> Arrays:
    """The arrays of 4D-Humans. Its loader divides `scale` by 200 itself."""
    ones = np.ones(len(in_camera))
    poses = to_axis_angle(smpl_rotations(in_camera.body, in_camera.pose())).reshape(len(in_camera), -1)
    arrays = {"scale": 200 * common["scale"], "body_pose": poses, "has_body_pose": ones, "has_betas": ones}
    for kind, names in (("body", OPENPOSE_25), ("extra", HMR_EXTRA)):
        joints = joints_of(in_camera, names)
        arrays[f"{kind}_keypoints_2d"] = _project_joints(clip, joints)
        arrays[f"{kind}_keypoints_3d"] = np.pad(joints, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return arrays


def _project_joints(clip: Clip, joints: Float[np.ndarray, "n N 3"]) -> Float[np.ndarray, "n N 3"]:
    """x and y in pixels, then 1 for the joints within the image and 0 for the others."""
    pixels = project(clip.lens, joints)[:, 0]
    within = ((pixels >= 0) & (pixels < clip.camera.size[0])).all(-1) & (joints[..., 2] > NEAREST_DEPTH)
    return np.concatenate([pixels, within[..., None]], axis=-1)

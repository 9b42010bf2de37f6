"""`bodyfit dataset`: sampled frames of every camera, with their boxes, keypoints and body parameters."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
from jaxtyping import Float, Int
from PIL import Image
from pydantic import BeforeValidator

from bodyfit.body.fit import Fit
from bodyfit.body.joint_sets import HMR_EXTRA, OPENPOSE_25, SMPL_24, joints_of
from bodyfit.body.smpl_parameters import smpl_rotations
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record, lower_case
from bodyfit.commands.export import choose_body
from bodyfit.commands.sampling import in_model, is_for_training, recordings_of
from bodyfit.exports.shards import Sample, packed_arrays, portable_pickle, write_shards
from bodyfit.geometry.projection import project
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.io.benchmark_files import read_split
from bodyfit.io.files import check_empty, file_name, write_arrays, write_picture, writing
from bodyfit.pipeline.arguments import QUIET, Globs, PathLike, globs_of
from bodyfit.pipeline.options import Rate
from bodyfit.render.dense_labels import PART_NAMES, DenseLabels, Labeller, is_in_image
from bodyfit.report.clips import Clip, clips_of, image_name
from bodyfit.session.catalogue import Catalogue

MARGIN = 1.2
"""The side of a sample's crop, in lengths of the body's box."""
SCALE_UNIT = 200
"""Pixels. Trainers have measured a crop's `scale` in these since the MPII dataset."""
SMALLEST_BOX = 16
"""Pixels."""
HMR_KEYPOINTS = (*OPENPOSE_25, *HMR_EXTRA)
HMR_BETAS = 10

Label = Literal["mask", "parts", "depth", "visibility"]
type Arrays = dict[str, np.ndarray]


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
    labels: frozenset[Label] = frozenset()

    @property
    def is_sharded(self) -> bool:
        return self.format == "4dhumans"

    @property
    def keypoint_names(self) -> Sequence[str]:
        return HMR_KEYPOINTS if self.is_sharded else SMPL_24


@dataclass(frozen=True)
class Samples:
    """The n sampled frames of one person in one camera."""

    request: DatasetRequest
    clip: Clip
    indices: Int[np.ndarray, " n"]
    seen: Fit
    """The fit as it was made, in the camera's frame."""
    converted: Fit
    """The same in the model that was asked for."""
    company: Sequence[Clip]
    """The other people's clips from this camera."""

    @property
    def frames(self) -> Int[np.ndarray, " n"]:
        return self.clip.frames[self.indices]

    @property
    def image_names(self) -> list[str]:
        return [image_name(*self.clip.saved.name.split("/"), self.clip.name, frame=frame) for frame in self.frames]

    def pictures(self) -> Iterable[tuple[bytes | None, DenseLabels | None]]:
        """Each one's JPEG and dense labels, if they were asked for."""
        jpegs = self.clip.jpegs(self.frames) if self.request.images and self.clip.footage else repeat(None)
        labels = self._dense_labels() if self.request.labels else repeat(None, len(self.indices))
        return zip(jpegs, labels, strict=False)

    def _dense_labels(self) -> Iterator[DenseLabels]:
        labeller = Labeller(self.clip.lens, self.seen, self.request.keypoint_names)
        meshes = [other.meshes(self.frames) for other in self.company]
        for row in range(len(self.seen)):
            yield labeller.labels(row, [mesh for mesh in map(next, meshes) if mesh])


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
    labels: str | Sequence[str] = (),
    progress: Progress = QUIET,
) -> tuple[int, int]:
    """Write a training set from every camera, without the frames that fail QA or were rejected.

    Args:
        source: The folder that `fit_session` wrote.
        out: A new or empty folder.
        format: "hum4d", or "4dhumans" for WebDataset shards, which need an SMPL `model`.
        rate: Frames a second to sample.
        model: Your own SMPL, SMPL-H or SMPL-X file, to convert to.
        split: A benchmark's `split.json`. Only the takes with none but its training subjects are used.
        only: Globs that choose takes, by name or as subject/take.
        images: Write the sampled frames as JPEG.
        labels: Any of "mask", "parts", "depth" and "visibility", as a list or with commas; or "all".
        progress: Hears how far the work has come.

    Returns:
        How many samples were written, and how many left out.

    Raises:
        InputError: `out` is not empty, or no take has cameras and frames that pass QA.
    """
    options = {"format": format, "rate": rate, "model": model, "split": split, "images": images}
    request = DatasetRequest.checked(
        options | {"source": source, "out": out, "only": globs_of(only), "labels": _label_names(labels)}
    )
    check_empty(request.out, "no rejected frame lingers in it")
    counts = Counter[str]()
    sampled = _sample_takes(request, counts, progress)
    if request.is_sharded:
        write_shards(request.out, (sample for samples in sampled for sample in _shard_samples(samples)))
    else:
        for samples in sampled:
            _write_hum4d(samples)
    if not counts["kept"]:
        needs = "videos at hand" if request.is_sharded and request.images else "cameras"
        raise InputError(f"{request.source}: none of these takes has {needs} and frames that pass QA.")
    return counts["kept"], counts["sampled"] - counts["kept"]


def _label_names(labels: str | Sequence[str]) -> set[str]:
    names = set(",".join(globs_of(labels)).lower().replace(",", " ").split())
    for name in names - {"all", *get_args(Label)}:
        raise unknown("label", name, (*get_args(Label), "all"))
    return set(get_args(Label)) if "all" in names else names


def _sample_takes(request: DatasetRequest, counts: Counter[str], progress: Progress) -> Iterator[Samples]:
    """One clip's samples at a time. It counts the frames that were "sampled" and "kept"."""
    catalogue = Catalogue.read(request.source, request.only)
    fits = catalogue.some_fits()
    split = read_split(request.split) if request.split else None
    if split:
        fits = [saved for saved in fits if saved.place.subject in split["train"]]
        if not fits:
            raise InputError(
                f"{request.split}: none of its training subjects {split['train']} has a fit here. Check their names."
            )
    chosen = {saved.name for saved in fits}
    advance = progress.stage("sampling", len(fits), "takes")
    for people in recordings_of(fits):
        if split and not is_for_training(people, split):
            progress.note(f"{people[0].name} is left out: someone in it is not a training subject.")
        else:
            clips = [clip for saved in people for clip in clips_of(catalogue.review(saved)) if len(clip.frames)]
            if request.images and any(clip.footage is None for clip in clips):
                outcome = "is left out" if request.is_sharded else "has no images"
                progress.note(f"{people[0].name} {outcome}: its videos are not at hand.")
            for clip in (clip for clip in clips if clip.saved.name in chosen):
                company = [other for other in clips if other.name == clip.name and other is not clip]
                yield from _sample_clip(request, clip, company, counts)
        advance(sum(saved.name in chosen for saved in people))


def _sample_clip(
    request: DatasetRequest, clip: Clip, company: Sequence[Clip], counts: Counter[str]
) -> Iterator[Samples]:
    """Its samples, if it has any."""
    fit = clip.saved.fit
    body = choose_body(fit, request.model, ["smpl"] if request.is_sharded else [], request.format)
    stride = max(clip.rate / request.rate, 1)
    indices = np.flatnonzero(np.isin(clip.frames, np.round(np.arange(0, clip.frames.max() + 1, stride))))
    counts["sampled"] += len(indices)
    indices = indices[clip.sound[indices]]
    if request.images:
        can_be_shown = clip.footage is not None or not request.is_sharded
        indices = indices[clip.has_pictures(clip.frames[indices]) & can_be_shown]
    if len(indices):
        seen = clip.seen(fit, indices)
        boxes = clip.boxes(seen)
        is_large = (boxes[:, 2:] - boxes[:, :2]).min(1) > SMALLEST_BOX
        indices = indices[is_large & is_in_image(clip.lens, seen.joints).any(1)]
    if len(indices):
        counts["kept"] += len(indices)
        seen = clip.seen(fit, indices)
        converted = in_model(seen, body, HMR_BETAS if request.is_sharded else None)
        yield Samples(request, clip, indices, seen, converted, company)


def _common_arrays(samples: Samples) -> Arrays:
    """What both formats hold of each sample."""
    clip = samples.clip
    fit = samples.converted
    boxes = clip.boxes(fit)
    fx, fy = clip.camera.focal[0]
    cx, cy = clip.camera.centre[0]
    return {
        "frame": samples.frames,
        "bbox_xyxy": boxes,
        "center": (boxes[:, :2] + boxes[:, 2:]) / 2,
        "intrinsics": np.tile([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], (len(fit), 1, 1)),
        "distortion": np.tile(np.r_[clip.camera.distortion[0], np.zeros(4)][:9], (len(fit), 1)),
        "betas": np.tile(fit.betas, (len(fit), 1)),
        "transl": fit.transl,
    }


def _crop_scales(boxes: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "n 2"]:
    return MARGIN * (boxes[:, 2:] - boxes[:, :2]) / SCALE_UNIT


def _project_joints(clip: Clip, joints: Float[np.ndarray, "n N 3"]) -> Float[np.ndarray, "n N 3"]:
    """x and y in pixels, then 1 for the joints within the image and 0 for the others."""
    return np.concatenate([project(clip.lens, joints)[:, 0], is_in_image(clip.lens, joints)[..., None]], axis=-1)


def _label_images(labels: DenseLabels, wanted: frozenset[Label]) -> Arrays:
    millimetres = np.round(1000 * labels.depth).clip(0, 2**16 - 1).astype(np.uint16)
    images = {"mask": labels.parts > 0, "parts": labels.parts, "depth": millimetres}
    return {name: image for name, image in images.items() if name in wanted}


def _write_hum4d(samples: Samples) -> None:
    request = samples.request
    fit = samples.converted
    visibility = []
    for name, (jpeg, labels) in zip(samples.image_names, samples.pictures(), strict=True):
        if jpeg:
            with writing(request.out / "images" / name) as handle:
                handle.write(jpeg)
        if labels:
            visibility.append(labels.visibility)
            for kind, image in _label_images(labels, request.labels).items():
                write_picture((request.out / kind / name).with_suffix(".png"), Image.fromarray(image))
    joints = joints_of(fit, SMPL_24)
    poses = to_axis_angle(smpl_rotations(fit.body, fit.pose())) if fit.body.source else fit.poses
    arrays = _common_arrays(samples)
    arrays |= {"imgname": np.array(samples.image_names), "scale": _crop_scales(arrays["bbox_xyxy"]).max(1)}
    arrays |= {"keypoints3d": joints, "keypoints2d": _project_joints(samples.clip, joints)}
    arrays |= {"joint_names": np.array(SMPL_24), "model": np.array(fit.model), f"{fit.body.family}_poses": poses}
    if "visibility" in request.labels:
        arrays["visibility"] = np.array(visibility)
    if "parts" in request.labels:
        arrays["part_names"] = np.array(PART_NAMES)
    write_arrays(request.out / samples.clip.saved.name / f"{file_name(samples.clip.name)}.npz", arrays)


def _shard_samples(samples: Samples) -> Iterator[Sample]:
    """`data.pyd` is a list of people, here of one. The loader takes their mask from `detection.npz`."""
    wanted = samples.request.labels
    fit = samples.converted
    joints = joints_of(fit, HMR_KEYPOINTS)
    arrays = _common_arrays(samples)
    arrays |= {
        "scale": _crop_scales(arrays["bbox_xyxy"]),
        "keypoints_2d": _project_joints(samples.clip, joints),
        "keypoints_3d": np.pad(joints, ((0, 0), (0, 0), (0, 1)), constant_values=1),
        "body_pose": to_axis_angle(smpl_rotations(fit.body, fit.pose())).reshape(len(fit), -1),
        "has_body_pose": np.ones(len(fit)),
        "has_betas": np.ones(len(fit)),
    }
    arrays = {key: values if key == "frame" else values.astype(np.float32) for key, values in arrays.items()}
    for row, (name, (jpeg, labels)) in enumerate(zip(samples.image_names, samples.pictures(), strict=True)):
        person = {key: values[row] for key, values in arrays.items()} | {"extra_info": {"detection_npz_idx": 0}}
        members = {"jpg": jpeg} if jpeg else {}
        if labels:
            images = _label_images(labels, wanted)
            if "mask" in images:
                members["detection.npz"] = packed_arrays(masks=images.pop("mask")[None])
            if images:
                members["labels.npz"] = packed_arrays(**images)
            if "visibility" in wanted:
                person["visibility"] = labels.visibility
        yield Sample(name.removesuffix(".jpg"), members | {"data.pyd": portable_pickle([person])})

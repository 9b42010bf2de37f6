"""`bodyfit benchmark`: a test set, with a public template and a private truth, from fits or from Fit3D's release."""

import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bodyfit.body.fit import Fit
from bodyfit.body.joint_sets import H36M, joints_of
from bodyfit.body.model import Body
from bodyfit.body.smpl_parameters import smplx_fields
from bodyfit.calibration.models.conversion import MOST_BETAS
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.commands.export import to_model
from bodyfit.exports.datasets import as_json
from bodyfit.io.cameras_json import fit3d_camera
from bodyfit.io.files import check_empty, read_text, reading, write_text
from bodyfit.io.submissions import motion_type_in
from bodyfit.pipeline.arguments import QUIET, PathLike, globs_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.report.clips import Clip, clips_of
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.judging import Review
from bodyfit.session.saved import SavedFit

TEST_SHARE = 3 / 11
"""Of the subjects, as in Fit3D."""

Entry = tuple[str, str, dict[str, Any]]
"""A subject, an action, and what the truth holds for them."""


class BenchmarkRequest(Record):
    """The arguments of `make_benchmark`, checked."""

    source: Path
    out: Path
    test: tuple[str, ...] = ()
    samples: Annotated[int, Field(ge=0)] = 20
    """Frames a take. Zero is all."""
    seed: Annotated[int, Field(ge=0)] = 0
    model: Path | None = None
    images: bool = True

    def choose_camera(self, subject: str, action: str, count: int) -> int:
        """One of a take's `count` cameras at random. Adding a take changes no other take's."""
        return int(np.random.default_rng([self.seed, zlib.crc32(f"{subject}/{action}".encode())]).integers(count))

    def sample_indices(self, count: int) -> np.ndarray:
        """Equally spaced indices among `count` frames."""
        return np.arange(0, count, max(count // (self.samples or count or 1), 1))[: self.samples or None]


def make_benchmark(
    source: PathLike,
    out: PathLike,
    *,
    test: str | Sequence[str] = (),
    samples: int = 20,
    seed: int = 0,
    model: PathLike | None = None,
    images: bool = True,
    progress: Progress = QUIET,
) -> dict[str, list[str]]:
    """Make a benchmark for monocular methods: `split.json`, a public template and a private truth.

    Args:
        source: The folder that `fit_session` wrote, or the train folder of Fit3D's release.
        out: A new or empty folder.
        test: The test subjects. By default 3 in 11, at random.
        samples: Equally spaced frames of each take. 0 is all.
        seed: Of the split, and of each take's camera.
        model: Your own SMPL, SMPL-H or SMPL-X file, to convert to.
        images: Write the sampled frames as JPEG.
        progress: Hears how far the work has come.

    Returns:
        The subjects under "train" and "test".

    Raises:
        InputError: `out` is not empty, or no test take has cameras and frames that pass QA.
    """
    options = {"test": globs_of(test), "samples": samples, "seed": seed, "model": model, "images": images}
    request = BenchmarkRequest.checked(options | {"source": source, "out": out})
    check_empty(request.out, "no benchmark in use is changed")
    body = load_body(request.model) if request.model else None
    released = sorted(request.source.glob("*/joints3d_25"))
    fits = [] if released else saved_fits_in(request.source)
    subjects = {folder.parent.name for folder in released} | {saved.place.subject for saved in fits}
    split = _split_subjects(request, sorted(subjects))
    if released:
        entries = _entries_of_release(request, split["test"], body)
    else:
        tested = [saved for saved in fits if saved.place.subject in split["test"]]
        # A take of several people is one sequence, under the first of them.
        firsts = [saved for index, saved in enumerate(tested) if not set(saved.company) & set(tested[:index])]
        entries = _entries_of_fits(request, firsts, body, progress)
    truth: dict[str, dict] = {}
    template: dict[str, dict] = {}
    for subject, action, entry in entries:
        truth.setdefault(subject, {})[action] = entry
        blank = {"joints3d": {"joints3d": np.zeros((len(entry["other"]["video_fr_ids"]), len(H36M), 3))}}
        public = {key: value for key, value in entry["other"].items() if key != "repetitions"}
        template.setdefault(subject, {})[action] = {"other": public, "persons": [blank] * len(entry["persons"])}
    if not truth:
        raise InputError(f"{request.source}: no take of {', '.join(split['test'])} has cameras and sound frames.")
    write_text(request.out / "private" / "truth.json", as_json(truth))
    write_text(request.out / "public" / "template.json", as_json(template))
    write_text(request.out / "split.json", json.dumps(split, indent=2))
    return split


def _split_subjects(request: BenchmarkRequest, subjects: Sequence[str]) -> dict[str, list[str]]:
    for name in set(request.test) - set(subjects):
        raise unknown("subject", name, subjects)
    drawn = np.random.default_rng(request.seed).permutation(subjects)[: max(1, round(TEST_SHARE * len(subjects)))]
    test = sorted(request.test or drawn.tolist())
    return {"train": [name for name in subjects if name not in test], "test": test}


def _entries_of_fits(
    request: BenchmarkRequest, fits: Sequence[SavedFit], body: Body | None, progress: Progress
) -> Iterator[Entry]:
    advance = progress.stage("sampling", len(fits), "takes")
    for saved in fits:
        subject = saved.place.subject
        action = saved.path.parent.name
        clips = [
            clip for clip in clips_of(Review.of(saved)) if clip.sound[request.sample_indices(len(clip.frames))].any()
        ]
        advance(1)
        if not clips:
            progress.note(f"{saved.name} is left out: it has no cameras, or no frames that pass QA.")
            continue
        clip = clips[request.choose_camera(subject, action, len(clips))]
        indices = request.sample_indices(len(clip.frames))
        indices = indices[clip.sound[indices]]
        if request.images:
            indices = indices[clip.write_images(request.out / "public" / "images", indices)]
        model = body or saved.fit.body
        inputs = [*saved.record["paths"].values(), *(video["path"] for video in saved.record["videos"])]
        details = {
            "video_fr_ids": clip.frames[indices].tolist(),
            "camera": clip.name,
            "fps": clip.rate,
            "images": clip.image_names(indices),
            "cam_params": fit3d_camera(clip.camera),
            "model": model.label,
        }
        details |= motion_type_in(" ".join(Path(inputs[0]).parts[-7:]))
        details |= _read_repetitions(list(Path(inputs[-1]).parents[:3]), action)
        company_clips = (other for companion in saved.company for other in clips_of(Review.of(companion)))
        people = [clip, *(other for other in company_clips if other.name == clip.name and len(other.frames))]
        persons = [_person_truth(person, clip.frames[indices], model) for person in people]
        yield subject, action, {"other": details, "persons": persons}


def _person_truth(clip: Clip, frames: np.ndarray, body: Body) -> dict[str, dict[str, np.ndarray]]:
    """One person's joints, box and parameters in these video frames. NaN where they are away or in doubt."""
    indices = np.searchsorted(clip.frames, frames).clip(0, len(clip.frames) - 1)
    in_camera = to_model(clip.seen(clip.saved.fit, indices), body, 10 if body.name == "smplx" else MOST_BETAS)
    person = {
        "joints3d": {"joints3d": joints_of(in_camera, H36M)},
        "bbox": {"bbox": clip.boxes(in_camera)},
    } | _parameters(in_camera)
    known = (clip.frames[indices] == frames) & clip.sound[indices]
    return {
        kind: {name: np.where(known, values.T, np.nan).T for name, values in fields.items()}
        for kind, fields in person.items()
    }


def _parameters(fit: Fit) -> dict[str, dict[str, np.ndarray]]:
    if fit.body.name == "smplx":
        return {"smplx": smplx_fields(fit)}
    return {"bodyfit": {"poses": fit.poses, "betas": np.tile(fit.betas, (len(fit), 1)), "transl": fit.transl}}


def _entries_of_release(request: BenchmarkRequest, subjects: Sequence[str], body: Body | None) -> Iterator[Entry]:
    for path in (path for name in subjects for path in sorted((request.source / name / "joints3d_25").glob("*.json"))):
        subject_folder = path.parents[1]
        action = path.stem
        cameras = sorted(file for file in subject_folder.glob("camera_parameters/*/*.json") if file.stem == action)
        if not cameras:
            raise InputError(
                f"{subject_folder / 'camera_parameters'}: it has no camera for {action}. Unpack the release whole."
            )
        file = cameras[request.choose_camera(subject_folder.name, action, len(cameras))]
        with reading(path, "Fit3D's, with its cameras and parameters", "Unpack the release again."):
            camera = _read_json(file)
            joints = np.array(_read_json(path)["joints3d_25"])
            rotation = np.array(camera["extrinsics"]["R"])
            centre = np.ravel(camera["extrinsics"]["T"])
            indices = request.sample_indices(len(joints))
            person = {"joints3d": {"joints3d": (joints[indices, : len(H36M)] - centre) @ rotation.T}}
            if body and body.name == "smplx":
                fields = {
                    key: np.array(value)[indices]
                    for key, value in _read_json(subject_folder / "smplx" / path.name).items()
                }
                pelvis = body.rest_pelvis(fields["betas"])
                moved = {"transl": (fields["transl"] + pelvis - centre) @ rotation.T - pelvis}
                person["smplx"] = fields | moved | {"global_orient": rotation @ fields["global_orient"]}
        details = {"video_fr_ids": indices.tolist(), "camera": file.parent.name, "cam_params": camera}
        yield (
            subject_folder.name,
            action,
            {"other": details | _read_repetitions([subject_folder], action), "persons": [person]},
        )


def _read_repetitions(folders: Sequence[Path], action: str) -> dict[str, Any]:
    """The frames at which each repetition begins, from the first `rep_ann.json` in these folders that lists it."""
    for path in (folder / "rep_ann.json" for folder in folders):
        if path.exists():
            with reading(path, "Fit3D's repetitions", "It needs a list of frames for each action."):
                frames = _read_json(path).get(action)
                if frames:
                    return {"repetitions": frames}
    return {}


def _read_json(path: Path) -> Any:
    return json.loads(read_text(path))

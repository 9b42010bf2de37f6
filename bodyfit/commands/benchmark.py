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
from bodyfit.pipeline.bodies import body_from
from bodyfit.report.clips import Clip, clips_of
from bodyfit.session.saved import Saved, saved_in

TEST_SHARE = 3 / 11
"""Of the subjects, as in Fit3D."""

Entry = tuple[str, str, dict[str, Any]]
"""A subject, an action, and what the truth holds for them."""


class Benchmark(Record):
    source: Path
    out: Path
    test: tuple[str, ...] = ()
    samples: Annotated[int, Field(ge=0)] = 20
    """Frames a take. Zero is all."""
    seed: Annotated[int, Field(ge=0)] = 0
    model: Path | None = None
    images: bool = True

    def camera(self, subject: str, action: str, count: int) -> int:
        """Adding a take changes no other's."""
        return int(np.random.default_rng([self.seed, zlib.crc32(f"{subject}/{action}".encode())]).integers(count))

    def spaced(self, count: int) -> np.ndarray:
        return np.arange(0, count, max(count // (self.samples or count or 1), 1))[: self.samples or None]


def _write_benchmark(request: Benchmark, progress: Progress) -> dict[str, list[str]]:
    """Returns the split."""
    check_empty(request.out, "no benchmark in use is changed")
    body = body_from(request.model) if request.model else None
    released = sorted(request.source.glob("*/joints3d_25"))
    fits = [] if released else saved_in(request.source)
    split = _split(
        request, sorted({folder.parent.name for folder in released} | {saved.place.subject for saved in fits})
    )
    tested = [saved for saved in fits if saved.place.subject in split["test"]]
    # A take of several people is one sequence, under the first of them.
    tested = [saved for number, saved in enumerate(tested) if not any(o in tested[:number] for o in saved.company)]
    entries = _of_release(request, split["test"], body) if released else _of_fits(request, tested, body, progress)
    truth = dict[str, dict]()
    template = dict[str, dict]()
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


def _split(request: Benchmark, subjects: Sequence[str]) -> dict[str, list[str]]:
    for name in set(request.test) - set(subjects):
        raise unknown("subject", name, subjects)
    drawn = np.random.default_rng(request.seed).permutation(subjects)[: max(1, round(TEST_SHARE * len(subjects)))]
    test = sorted(request.test or drawn.tolist())
    return {"train": [name for name in subjects if name not in test], "test": test}


def _of_fits(request: Benchmark, fits: Sequence[Saved], body: Body | None, progress: Progress) -> Iterator[Entry]:
    advance = progress.stage("sampling", len(fits), "takes")
    for saved in fits:
        subject = saved.place.subject
        action = saved.path.parent.name
        clips = list(clips_of(saved))
        advance(1)
        clips = [clip for clip in clips if clip.sound[request.spaced(len(clip.frames))].any()]
        if not clips:
            progress.note(f"{saved.name} is left out: it has no cameras, or no frames that pass QA.")
            continue
        clip = clips[request.camera(subject, action, len(clips))]
        which = request.spaced(len(clip.frames))
        which = which[clip.sound[which]]
        which = which[clip.write_images(request.out / "public" / "images", which)] if request.images else which
        own = body or saved.fit.body
        paths = [Path(path) for path in (*saved.record["paths"].values(), *(v["path"] for v in saved.record["videos"]))]
        other = {"video_fr_ids": clip.frames[which].tolist(), "camera": clip.name, "fps": clip.rate}
        other |= {"images": clip.image_names(which), "cam_params": fit3d_camera(clip.camera), "model": own.label}
        other |= motion_type_in(" ".join(paths[0].parts[-7:])) | _repetitions(list(paths[-1].parents[:3]), action)
        theirs = [
            each for one in saved.company for each in clips_of(one) if each.name == clip.name and len(each.frames)
        ]
        yield (
            subject,
            action,
            {"other": other, "persons": [_person(each, clip.frames[which], own) for each in (clip, *theirs)]},
        )


def _person(clip: Clip, frames: np.ndarray, body: Body) -> dict[str, dict[str, np.ndarray]]:
    """NaN in those of the video's frames in which they are away, or their fit is in doubt."""
    which = np.searchsorted(clip.frames, frames).clip(0, len(clip.frames) - 1)
    seen = to_model(clip.seen(clip.saved.fit, which), body, 10 if body.name == "smplx" else MOST_BETAS)
    person = {"joints3d": {"joints3d": joints_of(seen, H36M)}, "bbox": {"bbox": clip.boxes(seen)}} | _parameters(seen)
    known = (clip.frames[which] == frames) & clip.sound[which]
    return {
        kind: {name: np.where(known, values.T, np.nan).T for name, values in fields.items()}
        for kind, fields in person.items()
    }


def _parameters(fit: Fit) -> dict[str, dict[str, np.ndarray]]:
    if fit.body.name == "smplx":
        return {"smplx": smplx_fields(fit)}
    return {"bodyfit": {"poses": fit.poses, "betas": np.tile(fit.betas, (len(fit), 1)), "transl": fit.transl}}


def _of_release(request: Benchmark, subjects: Sequence[str], body: Body | None) -> Iterator[Entry]:
    for path in (path for name in subjects for path in sorted((request.source / name / "joints3d_25").glob("*.json"))):
        home = path.parents[1]
        action = path.stem
        cameras = sorted(file for file in home.glob("camera_parameters/*/*.json") if file.stem == action)
        if not cameras:
            raise InputError(f"{home / 'camera_parameters'}: it has no camera for {action}. Unpack the release whole.")
        file = cameras[request.camera(home.name, action, len(cameras))]
        with reading(path, "Fit3D's, with its cameras and parameters", "Unpack the release again."):
            camera = _json(file)
            joints = np.array(_json(path)["joints3d_25"])
            turn = np.array(camera["extrinsics"]["R"])
            centre = np.ravel(camera["extrinsics"]["T"])
            which = request.spaced(len(joints))
            person = {"joints3d": {"joints3d": (joints[which, : len(H36M)] - centre) @ turn.T}}
            if body and body.name == "smplx":
                fields = {key: np.array(value)[which] for key, value in _json(home / "smplx" / path.name).items()}
                pelvis = body.rest_pelvis(fields["betas"])
                moved = {"transl": (fields["transl"] + pelvis - centre) @ turn.T - pelvis}
                person["smplx"] = fields | moved | {"global_orient": turn @ fields["global_orient"]}
        other = {"video_fr_ids": which.tolist(), "camera": file.parent.name, "cam_params": camera}
        yield home.name, action, {"other": other | _repetitions([home], action), "persons": [person]}


def _repetitions(folders: Sequence[Path], action: str) -> dict[str, Any]:
    """Fit3D marks the frames at which each begins."""
    for path in (folder / "rep_ann.json" for folder in folders):
        if path.exists():
            with reading(path, "Fit3D's repetitions", "It needs a list of frames for each action."):
                frames = _json(path).get(action)
                if frames:
                    return {"repetitions": frames}
    return {}


def _json(path: Path) -> Any:
    return json.loads(read_text(path))


def make_benchmark(
    source: PathLike, out: PathLike, *, test: str | Sequence[str] = (), progress: Progress = QUIET, **options: Any
) -> dict[str, list[str]]:
    """Write a benchmark, and return its split. The options are `samples`, `seed`, `model` and `images`."""
    request = Benchmark.checked(options | {"source": source, "out": out, "test": globs_of(test)})
    return _write_benchmark(request, progress)

"""`bodyfit benchmark`: a test set, with a public template and a private truth, from fits or from Fit3D's release."""

import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from jaxtyping import Int
from pydantic import Field

from bodyfit.body.fit import Fit
from bodyfit.body.joint_sets import H36M, joints_of
from bodyfit.body.model import Body
from bodyfit.body.smpl_parameters import smplx_fields
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.commands.sampling import draw_split, in_model, recordings_of
from bodyfit.exports.datasets import as_json
from bodyfit.io.benchmark_files import TrackName, images_folder, template_file, truth_file
from bodyfit.io.cameras_json import fit3d_camera
from bodyfit.io.files import check_empty, read_text, reading, write_text, writing
from bodyfit.io.submissions import motion_type_in
from bodyfit.pipeline.arguments import QUIET, PathLike, globs_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.release.pseudonyms import Pseudonyms
from bodyfit.report.clips import Clip, clips_of, image_name
from bodyfit.session.catalogue import Catalogue

FIT3D_FPS = 50


class Entry(NamedTuple):
    """One sequence of one track, in the fields of Fit3D's JSON."""

    track: TrackName
    subject: str
    action: str
    other: dict[str, Any]
    persons: list[dict[str, Any]]


class BenchmarkRequest(Record):
    """The arguments of `make_benchmark`, checked."""

    source: Path
    out: Path
    test: tuple[str, ...] = ()
    samples: Annotated[int, Field(ge=0)] = 20
    """Frames a take. Zero is all."""
    dense: bool = False
    seed: Annotated[int, Field(ge=0)] = 0
    model: Path | None = None
    images: bool = True
    pseudonyms: bool = False

    def choose_camera(self, subject: str, action: str, count: int) -> int:
        """One of a take's `count` cameras at random. Adding a take changes no other take's."""
        return int(np.random.default_rng([self.seed, zlib.crc32(f"{subject}/{action}".encode())]).integers(count))

    def frames_by_track(self, frames: Int[np.ndarray, " N"]) -> dict[TrackName, np.ndarray]:
        """Of a take's frames: the samples, spread over all of it, and for the dense track every one."""
        count = min(self.samples or len(frames), len(frames))
        tracks: dict[TrackName, np.ndarray] = {"sparse": frames[np.arange(count) * len(frames) // max(count, 1)]}
        if self.dense:
            tracks["dense"] = frames
        return tracks


def make_benchmark(
    source: PathLike,
    out: PathLike,
    *,
    test: str | Sequence[str] = (),
    samples: int = 20,
    dense: bool = False,
    seed: int = 0,
    model: PathLike | None = None,
    images: bool = True,
    pseudonyms: bool = False,
    progress: Progress = QUIET,
) -> dict[str, list[str]]:
    """Make a benchmark for monocular methods: `split.json`, a public template and a private truth.

    Args:
        source: The folder that `fit_session` wrote, or the train folder of Fit3D's release.
        out: A new or empty folder.
        test: The test subjects. By default 3 in 11, at random.
        samples: Equally spaced frames of each take. 0 is all.
        dense: Add a second track, of the joints in every frame, on which velocity and acceleration are scored too.
        seed: Of the split, and of each take's camera.
        model: Your own SMPL, SMPL-H or SMPL-X file, to convert to.
        images: Write the frames as JPEG.
        pseudonyms: Name the subjects as `pseudonyms.toml` in `source` does, which is made if need be.
        progress: Hears how far the work has come.

    Returns:
        The subjects under "train" and "test", by their own names.

    Raises:
        InputError: `out` is not empty, or no test take has cameras and frames that pass QA.
    """
    options = {"test": globs_of(test), "samples": samples, "dense": dense, "seed": seed, "model": model}
    request = BenchmarkRequest.checked(
        options | {"source": source, "out": out, "images": images, "pseudonyms": pseudonyms}
    )
    check_empty(request.out, "no benchmark in use is changed")
    body = load_body(request.model) if request.model else None
    released = {folder.parent.name for folder in request.source.glob("*/joints3d_25")}
    if released:
        if request.pseudonyms:
            raise InputError(f"{request.source}: Fit3D's subjects keep their names. Leave out --pseudonyms.")
        split = draw_split(released, request.test, request.seed)
        entries = list(_entries_of_release(request, split["test"], body))
    else:
        catalogue = Catalogue.read(request.source)
        split = draw_split({saved.place.subject for saved in catalogue.some_fits()}, request.test, request.seed)
        names = Pseudonyms.of_folder(request.source, split["train"] + split["test"]) if pseudonyms else Pseudonyms()
        entries = list(_entries_of_fits(request, catalogue, split["test"], body, names, progress))
    if not entries:
        raise InputError(f"{request.source}: no take of {', '.join(split['test'])} has cameras and sound frames.")
    for track in {entry.track for entry in entries}:
        _write_track(request.out, track, [entry for entry in entries if entry.track == track])
    write_text(request.out / "split.json", json.dumps(split, indent=2))
    return split


def _write_track(out: Path, track: TrackName, entries: Sequence[Entry]) -> None:
    truth: dict[str, dict] = {}
    template: dict[str, dict] = {}
    for _, subject, action, other, persons in entries:
        if action in truth.get(subject, ()):
            raise InputError(f"Two takes would both be published as {subject}/{action}. Rename one.")
        other = other | {"dense": True} if track == "dense" else other
        truth.setdefault(subject, {})[action] = {"other": other, "persons": persons}
        blank = {"joints3d": {"joints3d": np.zeros((len(other["video_fr_ids"]), len(H36M), 3))}}
        public = {key: value for key, value in other.items() if key != "repetitions"}
        template.setdefault(subject, {})[action] = {"other": public, "persons": [blank] * len(persons)}
    write_text(truth_file(out, track), as_json(truth))
    write_text(template_file(out, track), as_json(template))


def _entries_of_fits(
    request: BenchmarkRequest,
    catalogue: Catalogue,
    subjects: Sequence[str],
    body: Body | None,
    names: Pseudonyms,
    progress: Progress,
) -> Iterator[Entry]:
    """A take of several people is one sequence, under the first of them who is a test subject."""
    fits = [saved for saved in catalogue.fits if saved.place.subject in subjects]
    advance = progress.stage("sampling", len(fits), "takes")
    for people in recordings_of(fits):
        first = people[0]
        clips = [clip for saved in people for clip in clips_of(catalogue.review(saved)) if len(clip.frames)]
        views = [[clip for clip in clips if clip.name == name] for name in dict.fromkeys(clip.name for clip in clips)]
        views = [view for view in views if len(_usable_frames(request, view)["sparse"])]
        if views:
            view = views[request.choose_camera(first.place.subject, first.path.parent.name, len(views))]
            if request.images and view[0].footage is None:
                progress.note(f"{first.name} has no images: its videos are not at hand.")
            yield from _entries_of_view(request, names.subject(first.place.subject), view, body, names)
        else:
            progress.note(f"{first.name} is left out: it has no cameras, or no frames that pass QA.")
        advance(sum(saved.place.subject in subjects for saved in people))


def _usable_frames(request: BenchmarkRequest, view: Sequence[Clip]) -> dict[TrackName, np.ndarray]:
    """Each track's frames of one camera's video, without those in which nobody passes QA or that the video dropped."""
    covered = np.unique(np.concatenate([clip.frames for clip in view]))
    sound = np.concatenate([clip.frames[clip.sound] for clip in view])
    return {
        track: frames[np.isin(frames, sound) & view[0].has_pictures(frames)]
        for track, frames in request.frames_by_track(covered).items()
    }


def _entries_of_view(
    request: BenchmarkRequest, subject: str, view: Sequence[Clip], body: Body | None, names: Pseudonyms
) -> Iterator[Entry]:
    """Each track's entry for one camera's clips, of which there is one for each person. It writes the images too."""
    clip = view[0]
    take = clip.saved.path.parent.name
    action = names.text(take)
    camera = names.text(clip.name)
    model = body or clip.saved.fit.body.plain
    record = clip.saved.record
    inputs = [*record["paths"].values(), *(video["path"] for video in record["videos"])]
    about = {"camera": camera, "fps": clip.rate, "cam_params": fit3d_camera(clip.camera), "model": model.label}
    about |= motion_type_in(" ".join(Path(inputs[0]).parts[-7:]))
    about |= _read_repetitions(list(Path(inputs[-1]).parents[:3]), take)
    tracks = _usable_frames(request, view)
    if request.images and clip.footage:
        frames = tracks.get("dense", tracks["sparse"])
        for frame, jpeg in zip(frames, clip.jpegs(frames), strict=True):
            with writing(images_folder(request.out) / image_name(subject, action, camera, frame=frame)) as handle:
                handle.write(jpeg)
    for track, frames in tracks.items():
        images = [image_name(subject, action, camera, frame=frame) for frame in frames]
        persons = [_person_truth(person, frames, model, track) for person in view]
        yield Entry(track, subject, action, {"video_fr_ids": frames.tolist(), "images": images} | about, persons)


def _person_truth(clip: Clip, frames: np.ndarray, body: Body, track: TrackName) -> dict[str, dict[str, np.ndarray]]:
    """One person in these frames of the video. NaN where they are away or in doubt.

    The dense track has no parameters, which would make its file six times as large.
    """
    indices, is_covered = clip.indices_at(frames)
    in_camera = in_model(clip.seen(clip.saved.fit, indices), body, 10 if body.name == "smplx" else None)
    person = {"joints3d": {"joints3d": joints_of(in_camera, H36M)}, "bbox": {"bbox": clip.boxes(in_camera)}}
    if track == "sparse":
        person |= _parameters(in_camera)
    known = is_covered & clip.sound[indices]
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
            tracks = request.frames_by_track(np.arange(len(joints)))
            people: dict[TrackName, dict[str, Any]] = {
                track: {"joints3d": {"joints3d": (joints[frames, : len(H36M)] - centre) @ rotation.T}}
                for track, frames in tracks.items()
            }
            if body and body.name == "smplx":
                fields = {
                    key: np.array(value)[tracks["sparse"]]
                    for key, value in _read_json(subject_folder / "smplx" / path.name).items()
                }
                pelvis = body.rest_pelvis(fields["betas"])
                moved = {"transl": (fields["transl"] + pelvis - centre) @ rotation.T - pelvis}
                people["sparse"]["smplx"] = fields | moved | {"global_orient": rotation @ fields["global_orient"]}
        about = {"camera": file.parent.name, "fps": FIT3D_FPS, "cam_params": camera}
        about |= _read_repetitions([subject_folder], action)
        for track, frames in tracks.items():
            yield Entry(track, subject_folder.name, action, {"video_fr_ids": frames.tolist()} | about, [people[track]])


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

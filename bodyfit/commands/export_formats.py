"""The formats of `bodyfit export`: what each holds, and how a job is handed to its writer."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bodyfit.biomechanics.rajagopal import SEGMENTS_USED
from bodyfit.biomechanics.segments import segments_observed
from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.calibration.models.conversion import MOST_BETAS
from bodyfit.capture.extras import import_extra
from bodyfit.capture.progress import Progress
from bodyfit.capture.wording import listing
from bodyfit.exports import bvh, datasets, gltf, points, tables
from bodyfit.exports.scene import Performer, Scene, skinning_misses
from bodyfit.geometry.projection import Cameras
from bodyfit.io.scans import write_mesh
from bodyfit.io.trc import read_start_time
from bodyfit.session.saved import SavedFit

MESH_FILES = "[0-9]" * 6 + ".[op][bl][jy]"
"""A glob for the OBJ or PLY file of each frame."""
NOTABLE_MISS = 0.001
"""Metres. An export whose skin is anywhere further than this from the fit's says so."""


class Clip(NamedTuple):
    """A fit as it is to be exported: cut, resampled, converted and placed."""

    saved: SavedFit
    fit: Fit
    start: float
    """The take's time at its first row, in seconds."""


class Job(NamedTuple):
    """One file or folder to write."""

    path: Path
    clips: list[Clip]
    """One, or for a scene the people of one take."""
    unit: str
    progress: Progress


class Format(NamedTuple):
    """One format that fits can be exported in."""

    suffixes: tuple[str, ...]
    """The usual one first. There are none for a folder."""
    write: Callable[[Job], None]
    floor: Literal["by default", "on request", "never"]
    """When it is stood on the floor. It never is if it holds more than the fit, in the input's axes."""
    is_scene: bool = False
    has_units: bool = False
    """Whether its unit of length can be chosen."""
    models: tuple[str, ...] = ()
    """It holds the parameters of one of these body models, if any."""
    beta_count: int = MOST_BETAS
    place: Callable[[SavedFit, Body], Path] | None = None
    """Where a fit goes in a folder, if the format has its own layout."""
    file_of_take: Callable[[SavedFit], Path] | None = None
    """If takes share that place: the file in it that shows a take to be there."""


def _scene(job: Job) -> Scene:
    cameras = dict[str, Cameras]()
    for saved, fit, _ in job.clips:
        views = saved.take.views
        if views:
            cameras |= {name: views.cameras.select([index]) for index, name in enumerate(views.camera_names)}
        misses = skinning_misses(fit)
        if misses.max() > NOTABLE_MISS:
            job.progress.note(
                f"{saved.name}: without the model's pose correctives, the skin in {job.path.name} is "
                f"{1000 * misses.mean():.1f} mm from the fit's on average, and up to {1000 * misses.max():.1f} mm."
            )
    performers = [Performer(saved.place.subject, fit, start) for saved, fit, start in job.clips]
    return Scene.of(job.clips[0].saved.path.parent.name, performers, cameras)


def _write_usd(job: Job) -> None:
    import_extra("bodyfit.exports.usd", "usd").write_usd(job.path, _scene(job), job.unit)


def input_files(saved: SavedFit) -> list[Path]:
    """Where a fit's inputs may be: moved along with its output folder, or where they were when it was fitted."""
    summary = saved.place.summary()
    moved = [saved.path.parent / name for name in (summary.recordings if summary else ())]
    return [*moved, *map(Path, saved.record.get("paths", {}).values())]


def _recording(job: Job, suffix: str, consequence: str) -> Path | None:
    """The marker file that was fitted, if it is of this kind."""
    saved = job.clips[0].saved
    fitted = Path(saved.record.get("paths", {}).get("markers", ""))
    if fitted.suffix.lower() != suffix:
        return None
    found = next((path for path in input_files(saved) if path.name == fitted.name and path.is_file()), None)
    if not found:
        job.progress.note(f"{saved.name}: {fitted} is no longer there, so {consequence}.")
    return found


def _clock(job: Job) -> tables.Clock:
    """OpenSim matches motion with forces by time. It takes a TRC's times as they are, and starts a C3D's at 0."""
    ((_, fit, start),) = job.clips
    recording = _recording(job, ".trc", f"the times in {job.path.name} count from the take's start")
    origin = read_start_time(recording) if recording else 0
    rows = np.arange(len(fit))
    return tables.Clock(round(start * fit.fps) + rows, origin + start + rows / fit.fps)


def _write_mot(job: Job) -> None:
    ((saved, fit, _),) = job.clips
    observed = segments_observed(fit)
    unseen = [name.replace("_", " ") for name in SEGMENTS_USED if not observed[name].any()]
    if unseen:
        job.progress.note(f"{saved.name} has no data on these parts, so their angles are guesses: {listing(unseen)}.")
    tables.write_mot(job.path, fit, _clock(job))


def _write_events(job: Job) -> None:
    ((saved, fit, _),) = job.clips
    if not fit.contact.any():
        job.progress.note(f"{saved.name} has no gait events: its fit records no contact with a floor.")
    tables.write_events_csv(job.path, fit, _clock(job))


def _write_c3d(job: Job) -> None:
    ((saved, fit, _),) = job.clips
    original = _recording(job, ".c3d", f"{job.path.name} lacks its analog channels, events and parameters")
    points.write_points_c3d(job.path, fit, saved.place.subject, original)


def _mesh_format(suffix: str) -> Format:
    def write(job: Job) -> None:
        fit = job.clips[0].fit
        for earlier in job.path.glob(MESH_FILES):
            earlier.unlink()
        for row in range(len(fit)):
            write_mesh(job.path / f"{row:06}{suffix}", fit.vertices(row)[0], fit.faces)

    return Format((), write, "on request")


def _write_amass(job: Job) -> None:
    """AMASS's `gender` says which model to load, and those files are named for it."""
    fit = job.clips[0].fit
    model_name = str(Path(*Path(fit.body.source).parts[-2:])).lower()
    gender = next((word for word in ("neutral", "female", "male") if word in model_name), "neutral")
    datasets.write_amass(job.path, fit, gender)


def _amass_place(saved: SavedFit, body: Body) -> Path:
    """AMASS's loaders find their files by these endings."""
    return Path(saved.place.subject, f"{saved.path.parent.name}_{'poses' if body.name == 'smplh' else 'stageii'}.npz")


def _write_fit3d(job: Job) -> None:
    ((saved, fit, _),) = job.clips
    datasets.write_fit3d(job.path, saved.path.parent.name, fit, saved.take.views)


_FIT3D_JOINTS = Format(
    (),
    _write_fit3d,
    "never",
    beta_count=10,
    place=lambda saved, _: Path(saved.place.subject),
    file_of_take=lambda saved: Path("joints3d_25", f"{saved.path.parent.name}.json"),
)
FORMATS = {
    "glb": Format((".glb",), lambda job: gltf.write_glb(job.path, _scene(job)), "by default", is_scene=True),
    "usd": Format((".usd", ".usda", ".usdc", ".usdz"), _write_usd, "by default", is_scene=True, has_units=True),
    "bvh": Format(
        (".bvh",), lambda job: bvh.write_bvh(job.path, job.clips[0].fit, job.unit), "by default", has_units=True
    ),
    "mot": Format((".mot",), _write_mot, "by default"),
    "csv": Format(
        (".csv",), lambda job: tables.write_angles_csv(job.path, job.clips[0].fit, _clock(job)), "by default"
    ),
    "events": Format((".events.csv", ".csv"), _write_events, "by default"),
    "c3d": Format((".c3d",), _write_c3d, "never"),
    "trc": Format(
        (".trc",), lambda job: points.write_points_trc(job.path, job.clips[0].fit, _clock(job)), "on request"
    ),
    "obj": _mesh_format(".obj"),
    "ply": _mesh_format(".ply"),
    "amass": Format(
        (".npz",),
        _write_amass,
        "by default",
        models=("smplh", "smplx"),
        beta_count=datasets.AMASS_BETAS,
        place=_amass_place,
    ),
    "hum4d": Format(
        (".pkl",),
        lambda job: datasets.write_hum4d(job.path, job.clips[0].fit),
        "on request",
        models=("smpl",),
        beta_count=10,
    ),
    "fit3d": _FIT3D_JOINTS._replace(models=("smplx",)),
    "fit3d_joints": _FIT3D_JOINTS,
}

"""`bodyfit export`: fits in the formats of other programs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.body.smpl_parameters import TITLES
from bodyfit.calibration.models.conversion import MOST_BETAS, convert_fit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record, plain_key
from bodyfit.exports import datasets, gltf, skeletons
from bodyfit.io.files import MOST_FRAMES, check_output
from bodyfit.io.scans import write_mesh
from bodyfit.pipeline.arguments import QUIET, FrameSpan, Globs, PathLike, globs_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.pipeline.options import FrameRange, Rate
from bodyfit.pipeline.take import Take
from bodyfit.session.catalogue import Catalogue
from bodyfit.session.saved import FIT_SUFFIX, SavedFit, UnsavedFit

MESH_FILES = "[0-9]" * 6 + ".[op][bl][jy]"
"""A glob for the OBJ or PLY file of each frame."""


class Resampling(Record):
    """Which frames of the take to export, and at what rate."""

    frames: FrameRange | None = None
    fps: Rate | None = None


class Format(NamedTuple):
    """One format that fits can be exported in."""

    suffix: str
    """Blank for a folder."""
    write: Callable[[Path, Fit, SavedFit], None]
    models: tuple[str, ...] = ()
    """It holds the parameters of one of these body models, if any."""
    beta_count: int = MOST_BETAS
    file_of_take: Callable[[Path, SavedFit], Path] | None = None
    """For a format that is spread over a folder for each subject: the file that shows a take to be there."""


def _mesh_format(suffix: str) -> Format:
    def write(folder: Path, fit: Fit, _: SavedFit) -> None:
        for earlier in folder.glob(MESH_FILES):
            earlier.unlink()
        for row in range(len(fit)):
            write_mesh(folder / f"{row:06}{suffix}", fit.vertices(row)[0], fit.faces)

    return Format("", write)


def _write_fit3d(folder: Path, fit: Fit, saved: SavedFit) -> None:
    datasets.write_fit3d(folder, saved.path.parent.name, fit, saved.take.views)


def _fit3d_joints_file(out: Path, saved: SavedFit) -> Path:
    return out / saved.place.subject / "joints3d_25" / f"{saved.path.parent.name}.json"


def _write_amass(path: Path, fit: Fit, _: SavedFit) -> None:
    """AMASS's `gender` says which model to load, and those files are named for it."""
    model_name = str(Path(*Path(fit.body.source).parts[-2:])).lower()
    gender = next((word for word in ("neutral", "female", "male") if word in model_name), "neutral")
    datasets.write_amass(path, fit, gender)


FORMATS = {
    "glb": Format(".glb", lambda path, fit, _: gltf.write_glb(path, fit)),
    "bvh": Format(".bvh", lambda path, fit, _: skeletons.write_bvh(path, fit)),
    "c3d": Format(".c3d", lambda path, fit, _: skeletons.write_points_c3d(path, fit)),
    "trc": Format(".trc", lambda path, fit, _: skeletons.write_points_trc(path, fit)),
    "obj": _mesh_format(".obj"),
    "ply": _mesh_format(".ply"),
    "amass": Format(".npz", _write_amass, ("smplh", "smplx")),
    "hum4d": Format(".pkl", lambda path, fit, _: datasets.write_hum4d(path, fit), ("smpl",), 10),
    "fit3d": Format("", _write_fit3d, ("smplx",), 10, _fit3d_joints_file),
    "fit3d_joints": Format("", _write_fit3d, (), 10, _fit3d_joints_file),
}


def export(
    source: PathLike | Fit,
    out: PathLike,
    *,
    format: str | None = None,
    model: PathLike | None = None,
    only: Globs = (),
    frames: FrameSpan | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    take: Take | None = None,
    progress: Progress = QUIET,
) -> list[Path]:
    """Write fits for Blender, game engines, biomechanics tools or other datasets.

    Args:
        source: An output folder, a `.fit.npz` file, or a `Fit`.
        out: A file for one fit, or a folder. The people of one take can share a .glb file.
        format: "glb", "bvh", "c3d", "trc", "obj", "ply", "amass", "hum4d", "fit3d" or "fit3d-joints". By default it
            is told by the suffix of `out`.
        model: Your own SMPL, SMPL-H or SMPL-X file, to convert to first. Some formats need one.
        only: Globs that choose an output folder's takes, by name or as subject/take.
        frames: Only these of the take, as "A:B" or a slice: from 0, and without B.
        fps: Resample to this many frames a second.
        overwrite: Replace an earlier export. An input or a fit is never replaced.
        take: For a `Fit`: its take, whose name and cameras the Fit3D formats hold.
        progress: Hears of each fit written.

    Returns:
        The files or folders written.

    Raises:
        InputError: The format is not known or needs another model, or a file is in the way.
    """
    resampling = Resampling.checked({"frames": frames, "fps": fps})
    out = Path(out)
    model_file = Path(model) if model else None
    name = _choose_format(format, out)
    kind = FORMATS[name]
    if isinstance(source, Fit):
        pairs = destinations([UnsavedFit.of(source, take.data if take else None)], out, kind.suffix, from_folder=False)
    else:
        pairs = destinations(fits_at(Path(source), globs_of(only), progress), out, kind.suffix, Path(source).is_dir())
    if kind.file_of_take:
        check_free([(saved, kind.file_of_take(out, saved)) for saved, _ in pairs], model_file, overwrite)
        pairs = [(saved, out / saved.place.subject) for saved, _ in pairs]
    else:
        check_free(pairs, model_file, overwrite)
    advance = progress.stage("exporting", len(pairs), "takes")

    def prepare(saved: SavedFit) -> Fit:
        body = choose_body(saved.fit, model_file, kind.models, name)
        fit = to_model(_resample(saved, resampling), body, kind.beta_count if body.source else MOST_BETAS)
        advance(1)
        return fit

    if name == "glb" and len(pairs) > 1 and pairs[0][1] == pairs[1][1]:
        people = [saved for saved, _ in pairs]
        gltf.write_glb(out, *map(prepare, people), names=[saved.place.subject for saved in people])
        return [out]
    for saved, path in pairs:
        kind.write(path, prepare(saved), saved)
    return list(dict.fromkeys(path for _, path in pairs))


def choose_body(fit: Fit, model: Path | None, allowed: Sequence[str], format_name: str) -> Body:
    """The model that the user names, or else the fit's.

    Raises:
        InputError: The format holds only the `allowed` models, and this is none of them.
    """
    body = load_body(model) if model else fit.body
    if allowed and body.name not in allowed:
        wanted = " or ".join(TITLES[name] for name in allowed)
        raise InputError(f"{format_name} holds the parameters of {wanted}. Give your file of that model with --model.")
    return body


def to_model(fit: Fit, body: Body, beta_count: int) -> Fit:
    """A fit in this body model with at most so many betas. It is converted only if it has to be."""
    return fit if body is fit.body and len(fit.betas) <= beta_count else convert_fit(fit, body, beta_count)[0]


def fits_at(source: Path, only: Sequence[str], progress: Progress = QUIET) -> list[SavedFit]:
    """The fit in a file, or those of an output folder that match `only` and were neither rejected nor failed."""
    if not (source.is_dir() or source.name.lower().endswith(".npz")):
        raise InputError(f"{source}: give an output folder, or a {FIT_SUFFIX} file in one.")
    return Catalogue.read(source, only).usable_fits(progress) if source.is_dir() else [SavedFit(source)]


def destinations(fits: Sequence[SavedFit], out: Path, suffix: str, from_folder: bool) -> list[tuple[SavedFit, Path]]:
    """Where each fit is to be written: at `out` itself, or in it as `<take>/<subject><suffix>`.

    Args:
        fits: What is to be written.
        out: The file or folder that the user names.
        suffix: Of the format. Blank for one that is a folder.
        from_folder: Whether the fits were asked for as an output folder.

    Raises:
        InputError: `out` does not suit the format, or is one file for several fits.
    """
    is_file = bool(suffix) and out.name.lower().endswith(suffix)
    is_one_scene = suffix == ".glb" and all(saved in fits[0].company for saved in fits[1:])
    if is_file and len(fits) > 1 and not is_one_scene:
        raise InputError(f"{fits[0].out} holds {len(fits)} fits. Give a folder with -o, or choose one with --only.")
    file_suffixes = {kind.suffix for kind in FORMATS.values() if kind.suffix} | {".obj", ".ply"}
    if not is_file and out.suffix.lower() in file_suffixes:
        alternative = f", or a name that ends in {suffix}" if suffix else ""
        raise InputError(f"{out}: give a folder{alternative}.")
    check_output(out, is_folder=not is_file)
    if is_file or not (suffix or from_folder):
        return [(saved, out) for saved in fits]
    return [(saved, out / saved.path.parent.name / f"{saved.place.subject}{suffix}") for saved in fits]


def check_free(pairs: Sequence[tuple[SavedFit, Path]], model: Path | None, overwrite: bool) -> None:
    """Refuse destinations that are inputs or stored fits or, unless `overwrite`, that exist."""
    inputs = [model, *(saved.path for saved, _ in pairs)]
    inputs += [Path(path) for saved, _ in pairs for path in saved.record.get("paths", {}).values()]
    protected = {path.resolve() for path in inputs if path}
    for _, path in pairs:
        is_stored = path.name.endswith((FIT_SUFFIX, ".take.npz")) and path.with_suffix("").with_suffix(".json").exists()
        if path.resolve() in protected or is_stored:
            raise InputError(f"{path} is an input or a fit, which is never overwritten. Choose another name.")
        if not overwrite and (path.is_file() or any(path.glob(MESH_FILES))):
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")


def _choose_format(given: str | None, out: Path) -> str:
    by_suffix = {kind.suffix: name for name, kind in FORMATS.items() if kind.suffix}
    name = plain_key(given or by_suffix.get(out.suffix.lower(), ""))
    if not name:
        raise InputError(f"Choose a --format: {', '.join(FORMATS).replace('_', '-')}.")
    if name not in FORMATS:
        raise unknown("format", name, FORMATS)
    return name


def _resample(saved: SavedFit, resampling: Resampling) -> Fit:
    fit = saved.fit
    if not (resampling.frames or resampling.fps):
        return fit
    fps = resampling.fps or fit.fps
    first, last = resampling.frames or (saved.first_row, None)
    first = max(first - saved.first_row, 0)
    last = min(len(fit), (last or MOST_FRAMES) - saved.first_row)
    if first >= last:
        raise InputError(f"{saved.path} has frames {saved.first_row}:{saved.first_row + len(fit)}. Check --frames.")
    if (last - first) * fps / fit.fps > MOST_FRAMES:
        raise InputError(f"That would be over {MOST_FRAMES:,} frames. Choose a lower --fps.")
    return fit.at(np.arange(first, last - 1 + 1e-6, fit.fps / fps), fps)

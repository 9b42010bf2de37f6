"""`bodyfit export`: fits in the formats of other programs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.body.smpl_parameters import TITLES
from bodyfit.calibration.models.conversion import MOST_BETAS, converted
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record, plain_key
from bodyfit.commands.arguments import QUIET, PathLike, globs_of
from bodyfit.exports import datasets, gltf, skeletons
from bodyfit.io.files import MOST_FRAMES, check_output
from bodyfit.io.scans import write_mesh
from bodyfit.pipeline.bodies import body_from
from bodyfit.session.layers import FrameRange, Rate
from bodyfit.session.saved import FIT_SUFFIX, Saved, saved_in

NUMBERED = "[0-9]" * 6 + ".[op][bl][jy]"


class Export(Record):
    source: Path
    out: Path
    format: str | None = None
    model: Path | None = None
    only: tuple[str, ...] = ()
    frames: FrameRange | None = None
    fps: Rate | None = None
    overwrite: bool = False


class Format(NamedTuple):
    suffix: str
    """Blank for a folder."""
    write: Callable[[Path, Fit, Saved], None]
    models: tuple[str, ...] = ()
    """It takes one of these, if any."""
    beta_count: int = MOST_BETAS
    witness: Callable[[Path, Saved], Path | None] = lambda out, saved: None
    """For a format that is spread over a folder for each subject: the file that shows a take to be there."""


def _meshes(suffix: str) -> Format:
    def write(folder: Path, fit: Fit, _: Saved) -> None:
        for earlier in folder.glob(NUMBERED):
            earlier.unlink()
        for row in range(len(fit)):
            write_mesh(folder / f"{row:06}{suffix}", fit.vertices(row)[0], fit.faces)

    return Format("", write)


def _fit3d(folder: Path, fit: Fit, saved: Saved) -> None:
    datasets.write_fit3d(folder, saved.path.parent.name, fit, saved.take.views)


def _fit3d_joints_file(out: Path, saved: Saved) -> Path:
    return out / saved.place.subject / "joints3d_25" / f"{saved.path.parent.name}.json"


def _amass(path: Path, fit: Fit, _: Saved) -> None:
    """AMASS's `gender` says which model to load, and those files are named for it."""
    named = str(Path(*Path(fit.body.source).parts[-2:])).lower()
    gender = next((word for word in ("neutral", "female", "male") if word in named), "neutral")
    datasets.write_amass(path, fit, gender)


FORMATS = {
    "glb": Format(".glb", lambda path, fit, _: gltf.write_glb(path, fit)),
    "bvh": Format(".bvh", lambda path, fit, _: skeletons.write_bvh(path, fit)),
    "c3d": Format(".c3d", lambda path, fit, _: skeletons.write_points_c3d(path, fit)),
    "trc": Format(".trc", lambda path, fit, _: skeletons.write_points_trc(path, fit)),
    "obj": _meshes(".obj"),
    "ply": _meshes(".ply"),
    "amass": Format(".npz", _amass, ("smplh", "smplx")),
    "hum4d": Format(".pkl", lambda path, fit, _: datasets.write_hum4d(path, fit), ("smpl",), 10),
    "fit3d": Format("", _fit3d, ("smplx",), 10, _fit3d_joints_file),
    "fit3d_joints": Format("", _fit3d, (), 10, _fit3d_joints_file),
}


def _export(request: Export, progress: Progress) -> list[Path]:
    by_suffix = {kind.suffix: name for name, kind in FORMATS.items() if kind.suffix}
    name = plain_key(request.format or by_suffix.get(request.out.suffix.lower(), ""))
    if name not in FORMATS:
        raise (
            unknown("format", name, FORMATS)
            if name
            else InputError(f"Choose a --format: {', '.join(FORMATS).replace('_', '-')}.")
        )
    kind = FORMATS[name]
    pairs = list(destinations(request.source, request.only, request.out, kind.suffix))
    check_free(
        [(saved, kind.witness(request.out, saved) or path) for saved, path in pairs], request.model, request.overwrite
    )
    advance = progress.stage("exporting", len(pairs), "takes")

    def prepared(saved: Saved) -> Fit:
        body = needed_body(saved.fit, request.model, kind.models, name)
        fit = in_model(
            _resampled(saved, request.frames, request.fps), body, kind.beta_count if body.source else MOST_BETAS
        )
        advance(1)
        return fit

    if len(pairs) > 1 and pairs[0][1] == pairs[1][1]:
        people = [saved for saved, _ in pairs]
        gltf.write_glb(request.out, *map(prepared, people), names=[saved.place.subject for saved in people])
        return [request.out]
    written = [request.out / saved.place.subject if kind.witness(request.out, saved) else path for saved, path in pairs]
    for (saved, _), path in zip(pairs, written, strict=True):
        kind.write(path, prepared(saved), saved)
    return list(dict.fromkeys(written))


def needed_body(fit: Fit, model: Path | None, allowed: Sequence[str], purpose: str) -> Body:
    body = body_from(model) if model else fit.body
    if allowed and body.name not in allowed:
        wanted = " or ".join(TITLES[name] for name in allowed)
        raise InputError(f"{purpose} holds the parameters of {wanted}. Give your file of that model with --model.")
    return body


def in_model(fit: Fit, body: Body, beta_count: int) -> Fit:
    return fit if body is fit.body and len(fit.betas) <= beta_count else converted(fit, body, beta_count)[0]


def destinations(source: Path, only: Sequence[str], out: Path, suffix: str) -> Iterator[tuple[Saved, Path]]:
    if not (source.is_dir() or source.name.lower().endswith(".npz")):
        raise InputError(f"{source}: give an output folder, or a {FIT_SUFFIX} file in one.")
    fits = saved_in(source, only) if source.is_dir() else [Saved(source)]
    is_file = bool(suffix) and out.name.lower().endswith(suffix)
    one_scene = suffix == ".glb" and all(saved in fits[0].company for saved in fits[1:])
    if is_file and len(fits) > 1 and not one_scene:
        raise InputError(f"{source} holds {len(fits)} fits. Give a folder with -o, or choose one with --only.")
    if not is_file and out.suffix.lower() in (*(kind.suffix or ".obj" for kind in FORMATS.values()), ".ply"):
        raise InputError(f"{out}: give a folder" + f", or a name that ends in {suffix}" * bool(suffix) + ".")
    check_output(out, is_folder=not is_file)
    for saved in fits:
        whole = is_file or not (suffix or source.is_dir())
        yield saved, out if whole else out / saved.path.parent.name / f"{saved.place.subject}{suffix}"


def check_free(pairs: Sequence[tuple[Saved, Path]], model: Path | None, overwrite: bool) -> None:
    inputs = [model, *(saved.path for saved, _ in pairs)]
    inputs += [Path(path) for saved, _ in pairs for path in saved.record.get("paths", {}).values()]
    kept = {path.resolve() for path in inputs if path}
    for _, path in pairs:
        of_a_fit = path.name.endswith((FIT_SUFFIX, ".take.npz")) and path.with_suffix("").with_suffix(".json").exists()
        if path.resolve() in kept or of_a_fit:
            raise InputError(f"{path} is an input or a fit, which is never overwritten. Choose another name.")
        if not overwrite and (path.is_file() or any(path.glob(NUMBERED))):
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")


def _resampled(saved: Saved, frames: tuple[int, int | None] | None, fps: float | None) -> Fit:
    """`frames` are the take's."""
    fit = saved.fit
    first, last = frames or (saved.first_row, None)
    first = max(first - saved.first_row, 0)
    last = min(len(fit), (last or MOST_FRAMES) - saved.first_row)
    if first >= last:
        raise InputError(f"{saved.path} has frames {saved.first_row}:{saved.first_row + len(fit)}. Check --frames.")
    if (last - first) * (fps or fit.fps) / fit.fps > MOST_FRAMES:
        raise InputError(f"That would be over {MOST_FRAMES:,} frames. Choose a lower --fps.")
    rows = np.arange(first, last - 1 + 1e-6, fit.fps / (fps or fit.fps))
    return fit.at(rows, fps or fit.fps) if frames or fps else fit


def export(
    source: PathLike, out: PathLike, *, only: str | Sequence[str] = (), progress: Progress = QUIET, **options: Any
) -> list[Path]:
    """Write a fit, or an output folder's, for another program.

    The options are `format`, `model`, `frames`, `fps` and `overwrite`.
    """
    request = Export.checked(options | {"source": source, "out": out, "only": globs_of(only)})
    return _export(request, progress)

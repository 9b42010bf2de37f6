"""`bodyfit export`: fits in the formats of other programs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.body.smpl_parameters import TITLES
from bodyfit.calibration.models.conversion import convert_fit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.fit import NO_FLOOR
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record, plain_key
from bodyfit.capture.units import unit_symbol
from bodyfit.capture.wording import count_phrase, listing
from bodyfit.commands.export_formats import FORMATS, MESH_FILES, Clip, Format, Job, input_files
from bodyfit.io.files import MOST_FRAMES, check_output, file_name
from bodyfit.pipeline.arguments import QUIET, FrameSpan, Globs, PathLike, globs_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.pipeline.options import FrameRange, Rate
from bodyfit.pipeline.take import Take
from bodyfit.session.catalogue import Catalogue
from bodyfit.session.saved import FIT_SUFFIX, SavedFit, UnsavedFit


class ExportOptions(Record):
    """Which frames of the take to export, at what rate, in what unit and where. None leaves each as it usually is."""

    frames: FrameRange | None = None
    fps: Rate | None = None
    unit: Annotated[Literal["m", "cm", "mm"], BeforeValidator(lambda name: unit_symbol(str(name)))] | None = None
    floor: bool | None = None


def export(
    source: PathLike | Fit,
    out: PathLike,
    *,
    format: str | None = None,
    model: PathLike | None = None,
    only: Globs = (),
    frames: FrameSpan | None = None,
    fps: float | None = None,
    unit: str | None = None,
    floor: bool | None = None,
    overwrite: bool = False,
    take: Take | None = None,
    progress: Progress = QUIET,
) -> list[Path]:
    """Write fits for Blender, game engines, biomechanics tools or other datasets.

    Args:
        source: An output folder, a `.fit.npz` file, or a `Fit`. Of a folder, failed and rejected takes are left out.
        out: A file for one fit, or a folder. The people of one take can share a glb or USD file.
        format: "glb", "usd", "bvh", "mot", "csv", "events", "c3d", "trc", "obj", "ply", "amass", "hum4d", "fit3d" or
            "fit3d-joints". By default it is told by the suffix of `out`.
        model: Your own SMPL, SMPL-H or SMPL-X file, to convert to first. Some formats need one.
        only: Globs that choose an output folder's takes, by name or as subject/take.
        frames: Only these of the take, as "A:B" or a slice: from 0, and without B.
        fps: Resample to this many frames a second.
        unit: Of lengths in BVH and USD: "m", which is the default, "cm" or "mm".
        floor: Whether to level the fit's floor and put it at zero. By default that is done for the formats that have
            an up axis of their own, and the others keep the input's axes.
        overwrite: Replace an earlier export. An input or a fit is never replaced.
        take: For a `Fit`: its take, whose name and cameras the scenes and the Fit3D formats hold.
        progress: Hears of each file written, and of what an export leaves out.

    Returns:
        The files or folders written.

    Raises:
        InputError: The format is not known, needs another model or lacks an option, or a file is in the way.
    """
    options = ExportOptions.checked({"frames": frames, "fps": fps, "unit": unit, "floor": floor})
    out = Path(out)
    model_file = Path(model) if model else None
    name = _choose_format(format, out)
    kind = FORMATS[name]
    _check_options(name, options)
    is_folder = not isinstance(source, Fit) and Path(source).is_dir()
    if isinstance(source, Fit):
        fits: list[SavedFit] = [UnsavedFit.of(source, take.data if take else None)]
    else:
        fits = fits_at(Path(source), globs_of(only), progress)
    bodies = {saved.path: choose_body(saved.fit, model_file, kind.models, name) for saved in fits}
    pairs = _pairs(kind, fits, bodies, out, is_folder)
    in_the_way = [(saved, path / kind.file_of_take(saved) if kind.file_of_take else path) for saved, path in pairs]
    check_free(in_the_way, model_file, overwrite)
    if kind.is_scene and not is_folder and fits[0].company:
        others = listing([other.place.subject for other in fits[0].company])
        progress.note(f"This take also has {others}. For a scene of everyone, give the output folder and --only.")

    jobs = defaultdict(list)
    for saved, path in pairs:
        jobs[path, saved.path.parent].append(saved)
    advance = progress.stage("exporting", len(jobs), "files")
    for (path, _), people in jobs.items():
        clips = [_clip(saved, bodies[saved.path], kind, options, progress) for saved in people]
        kind.write(Job(path, clips, options.unit or "m", progress))
        advance(1)
    return list(dict.fromkeys(path for path, _ in jobs))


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


def destinations(
    fits: Sequence[SavedFit], out: Path, suffix: str, from_folder: bool, can_share: bool = False
) -> list[tuple[SavedFit, Path]]:
    """Where each fit is to be written: at `out` itself, or in it as `<take>/<subject><suffix>`.

    Args:
        fits: What is to be written.
        out: The file or folder that the user names.
        suffix: Of the format. Blank for one that is a folder.
        from_folder: Whether the fits were asked for as an output folder.
        can_share: Whether one file can hold all the people of a take.

    Raises:
        InputError: `out` does not suit the format, or is one file for several fits.
    """
    is_file = bool(suffix) and out.name.lower().endswith(suffix)
    is_one_scene = can_share and all(saved in fits[0].company for saved in fits[1:])
    if is_file and len(fits) > 1 and not is_one_scene:
        raise InputError(f"{fits[0].out} holds {len(fits)} fits. Give a folder with -o, or choose one with --only.")
    file_suffixes = {ending for kind in FORMATS.values() for ending in kind.suffixes} | {".obj", ".ply"}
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
    inputs += [path for saved, _ in pairs for path in input_files(saved)]
    protected = {path.resolve() for path in inputs if path}
    for _, path in pairs:
        is_stored = path.name.endswith((FIT_SUFFIX, ".take.npz")) and path.with_suffix("").with_suffix(".json").exists()
        if path.resolve() in protected or is_stored:
            raise InputError(f"{path} is an input or a fit, which is never overwritten. Choose another name.")
        if not overwrite and (path.is_file() or any(path.glob(MESH_FILES))):
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")


def _choose_format(given: str | None, out: Path) -> str:
    """By the longest suffix that the name has. Of two formats with the same one, the first."""
    suffixes = [(suffix, name) for name, kind in FORMATS.items() for suffix in kind.suffixes]
    matches = [(suffix, name) for suffix, name in suffixes if out.name.lower().endswith(suffix)]
    name = plain_key(given or max(matches, key=lambda match: len(match[0]), default=("", ""))[1])
    if not name:
        raise InputError(f"Choose a --format: {', '.join(FORMATS).replace('_', '-')}.")
    if name not in FORMATS:
        raise unknown("format", name, FORMATS)
    return name


def _check_options(name: str, options: ExportOptions) -> None:
    if options.unit and not FORMATS[name].has_units:
        with_units = " and ".join(other for other, kind in FORMATS.items() if kind.has_units)
        raise InputError(f"{name} has its own unit. --unit is for {with_units}.")
    if options.floor and FORMATS[name].floor == "never":
        raise InputError(f"{name} keeps the input's axes, which its force plates or cameras are in. Leave out --floor.")


def _pairs(
    kind: Format, fits: Sequence[SavedFit], bodies: dict[Path, Body], out: Path, from_folder: bool
) -> list[tuple[SavedFit, Path]]:
    """Each fit with where it goes. In a folder of scenes, those who share a take also get one together."""
    suffix = next((suffix for suffix in kind.suffixes if out.name.lower().endswith(suffix)), None)
    pairs = destinations(fits, out, suffix or next(iter(kind.suffixes), ""), from_folder, kind.is_scene)
    if suffix:
        return pairs
    if kind.place:
        return [(saved, out / kind.place(saved, bodies[saved.path])) for saved in fits]
    for saved, path in pairs[:] if kind.is_scene else ():
        names = sorted(other.place.subject for other in (saved, *saved.company) if other.path in bodies)
        if len(names) > 1:
            pairs.append((saved, path.with_stem(file_name("+".join(names)))))
    return pairs


def _clip(saved: SavedFit, body: Body, kind: Format, options: ExportOptions, progress: Progress) -> Clip:
    fit, start = _resample(saved, options)
    if fit.status.any():
        flagged = count_phrase(np.count_nonzero(fit.status), "frame")
        progress.note(f"{saved.name}: the export includes {flagged} that the fit flagged. The report shows which.")
    loses_detail = kind.models and len(fit.detail)
    beta_count = kind.beta_count if body.source else len(body.shape_directions)
    if body.identity != fit.body.identity or len(fit.betas) > beta_count or loses_detail:
        joints = fit.joints
        fit, skin_moved, _ = convert_fit(fit, body.plain, beta_count)
        joints_moved = np.linalg.norm(fit.joints - joints, axis=-1)[:, :BODY_JOINT_COUNT].mean()
        progress.note(
            f"{saved.name}: as {TITLES.get(body.name, body.name)} with {len(fit.betas)} betas, its skin is "
            f"{1000 * skin_moved:.1f} mm from the fit's on average, and its joint centres {1000 * joints_moved:.1f} mm."
        )
    if not (kind.floor == "by default" if options.floor is None else options.floor):
        return Clip(saved, replace(fit, floor=NO_FLOOR), start)
    # Everyone in a take stands on one floor, also when they are exported one by one.
    cast = sorted((saved, *saved.company), key=lambda other: (not other.fit.has_floor, other.name))
    fit = replace(fit, floor=cast[0].fit.floor, up_axis=cast[0].fit.up_axis)
    return Clip(saved, fit.upright("+y") if kind.floor == "on request" else fit, start)


def _resample(saved: SavedFit, options: ExportOptions) -> tuple[Fit, float]:
    """Also returns the take's time at the first row, in seconds."""
    fit = saved.fit
    if not (options.frames or options.fps):
        return fit, saved.first_row / fit.fps
    fps = options.fps or fit.fps
    first, last = options.frames or (saved.first_row, None)
    first = max(first - saved.first_row, 0)
    last = min(len(fit), (last or MOST_FRAMES) - saved.first_row)
    if first >= last:
        raise InputError(f"{saved.path} has frames {saved.first_row}:{saved.first_row + len(fit)}. Check --frames.")
    if (last - first) * fps / fit.fps > MOST_FRAMES:
        raise InputError(f"That would be over {MOST_FRAMES:,} frames. Choose a lower --fps.")
    return fit.at(np.arange(first, last - 1 + 1e-6, fit.fps / fps), fps), (saved.first_row + first) / fit.fps

"""`bodyfit calibrate`: lenses, places and clocks, each from what it is given for."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import loky
import numpy as np
from pydantic import Field

from bodyfit.body.model import default_body
from bodyfit.calibration.cameras import bundle, rig_by_subject, sync
from bodyfit.calibration.cameras.boards import Board, lens_from
from bodyfit.calibration.cameras.matching import camera_order, candidates
from bodyfit.calibration.cameras.rig_by_board import placed_by_board
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.capture.rig import Detections, Rig
from bodyfit.capture.subject import Traits
from bodyfit.cleanup.crowds import Crowd
from bodyfit.geometry.image_grids import joined
from bodyfit.io.camera_fields import rig_of
from bodyfit.io.cameras import camera_files, read_rig
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.files import naming, natural_key
from bodyfit.io.video import IMAGE_SUFFIXES, Footage, images_in, read_image, view_names
from bodyfit.pipeline.arguments import QUIET, PathLike, paths_of
from bodyfit.pipeline.options import DetectionRate, Rate
from bodyfit.pipeline.sources import Source, read_any_keypoints
from bodyfit.session.detecting import Detection, detect
from bodyfit.session.in_memory import fit_in_memory
from bodyfit.session.reader import TakeReader
from bodyfit.session.request import Request
from bodyfit.session.workers import Workers

MOST_PICTURES = 60
SYNC_REACH = 5.0
WORST_MISS = 0.02
"""Of a placed camera, as a share of its focal length."""


class RigRequest(Record):
    out: Path
    cameras: Path | None = None
    board: str | None = None
    intrinsics: tuple[Path, ...] = ()
    fisheye: bool = False
    extrinsics: tuple[Path, ...] = ()
    from_subject: bool = False
    keypoints: Path | None = None
    keypoint_set: str | None = None
    videos: tuple[Path, ...] = ()
    fps: Rate | None = None
    detection_rate: DetectionRate | None = None
    markers: Path | None = None
    traits: Traits = Traits()
    jobs: Annotated[int, Field(ge=1)] | None = None


class CalibratedRig(NamedTuple):
    rig: Rig
    misses_px: dict[str, float]
    """Each camera's, at the last step that it went through."""


def calibrate_rig(request: RigRequest, progress: Progress) -> CalibratedRig:
    _check(request)
    board = Board.parsed(request.board) if request.board else None
    with closing(Workers(request.jobs or loky.cpu_count())) as workers:
        if request.cameras:
            rig = read_rig(request.cameras)
            misses = np.full(len(rig.names), np.nan)
        elif board:
            rig, misses = _lenses(
                board, _sightings(board, request.intrinsics, workers, progress), request.fisheye, progress
            )
        placed = bool(np.ptp(rig.cameras.positions, axis=0).any()) and not request.from_subject
        if request.extrinsics and board:
            seen = _sightings(board, request.extrinsics, workers, progress, in_step=True)
            with naming(request.extrinsics[0]):
                rig = rig.select(camera_order(list(seen), rig.names))
                ways = candidates(rig, np.array([size for size, _ in seen.values()]))
                if any(len(own) > 1 for own in ways):
                    raise InputError("its pictures are turned a quarter from those that the lenses were calibrated on.")
                corners = np.stack(
                    [own[: min(len(own) for _, own in seen.values())] for _, own in seen.values()], axis=1
                )
                rig = placed_by_board(rig._replace(cameras=joined([own[0] for own in ways])), board, corners)
                placed = True
            misses = bundle.misses(rig.cameras, np.concatenate(corners, axis=1))
        if request.keypoints or request.videos:
            found = _by_subject(request, rig, placed, workers, progress)
            rig = found.rig
            misses = rig_by_subject.misses(found)
            placed = True
    if placed and (
        astray := [
            name
            for name, miss, focal in zip(rig.names, misses, rig.cameras.focal, strict=True)
            if miss > WORST_MISS * focal[0]
        ]
    ):
        raise FitError(
            f"{', '.join(astray)} still miss the others by up to {np.nanmax(misses):.0f} px, so nothing was "
            "written. Check the lenses and the order of the views. If the cameras were moved, add --from-subject."
        )
    write_rig(request.out, rig, placed)
    return CalibratedRig(rig, dict(zip(rig.names, misses.tolist(), strict=True)))


def _check(request: RigRequest) -> None:
    given = [
        request.cameras,
        request.keypoints,
        request.markers,
        *request.intrinsics,
        *request.extrinsics,
        *request.videos,
    ]
    for path in (path for path in given if path and not path.exists()):
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if request.out.suffix.lower() != ".toml":
        raise InputError(f"{request.out}: the calibration's name must end in .toml.")
    if request.cameras and request.out.exists() and any(map(request.out.samefile, camera_files(request.cameras))):
        raise InputError(f"{request.out}: that is an input, which is never changed. Choose another name.")
    if bool(request.cameras) == bool(request.intrinsics):
        raise InputError(
            "Give the lenses in one way: --cameras with a calibration, or --intrinsics with footage of a board."
        )
    if (request.intrinsics or request.extrinsics) and not request.board:
        raise InputError("Say which board it is, as --board checker:4x7:60 or charuco:4x5:54:40.5:DICT_4X4_1000.")
    if (request.markers or request.from_subject) and not (request.keypoints or request.videos):
        raise InputError("Give the subject's --video or --keypoints too.")


def _sightings(
    board: Board, paths: Sequence[Path], workers: Workers, progress: Progress, in_step: bool = False
) -> dict[str, tuple[tuple[int, int], np.ndarray]]:
    """By camera: its image size, and the corners in some of its pictures. The same frames, if they are `in_step`."""
    if len(paths) == 1 and paths[0].is_dir() and len(by_name := _by_camera(images_in(paths[0]))) > 1:
        paths = images_in(paths[0])
    if all(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
        by_name = _by_camera(paths)
        sources: dict[str, list[Path] | Footage] = dict(by_name)
    else:
        sources = dict(zip(view_names(paths), map(Footage.of, paths), strict=True))
    counts = [own.count if isinstance(own, Footage) else len(own) for own in sources.values()]
    advance = progress.stage("finding the board", len(sources), "cameras")

    def find(task: tuple[list[Path] | Footage, int]) -> tuple[tuple[int, int], np.ndarray]:
        count = min(counts) if in_step else task[1]
        found = workers.run(_corners, board, task[0], range(0, count, 1 + count // MOST_PICTURES))
        advance(1)
        return found

    return dict(zip(sources, workers.each(find, zip(sources.values(), counts, strict=True)), strict=True))


def _by_camera(images: Sequence[Path]) -> dict[str, list[Path]]:
    """By their folders or, in one folder, by their names as far as the first number: cam01 of cam01_05.jpg."""

    def camera(path: Path) -> str:
        numbered = re.match(r"(?i).*?cam\D*\d+", path.stem)
        return path.parent.name if len({image.parent for image in images}) > 1 or not numbered else numbered[0]

    ordered = sorted(images, key=lambda path: (natural_key(camera(path)), natural_key(path.name)))
    return {name: list(own) for name, own in groupby(ordered, camera)}


def _corners(board: Board, source: list[Path] | Footage, frames: range) -> tuple[tuple[int, int], np.ndarray]:
    pictures = (
        (picture for _, picture in source.pictures(frames))
        if isinstance(source, Footage)
        else (read_image(source[at]) for at in frames)
    )
    sizes, corners = zip(*((picture.shape[1::-1], board.corners(picture)) for picture in pictures), strict=True)
    if len(set(sizes)) > 1:
        raise InputError(
            f"{source.path if isinstance(source, Footage) else source[0]}: one camera's pictures differ in size."
        )
    return sizes[0], np.array(corners)


def _lenses(
    board: Board, seen: dict[str, tuple[tuple[int, int], np.ndarray]], fisheye: bool, progress: Progress
) -> tuple[Rig, np.ndarray]:
    cameras = {}
    errors = []
    for name, (size, corners) in seen.items():
        with naming(Path(name)):
            cameras[name], error, used = lens_from(board, list(corners), size, fisheye)
        progress.note(f"{name}: the board is in {used} of {len(corners)} pictures.")
        errors.append(error)
    return rig_of(cameras), np.array(errors)


def _by_subject(request: RigRequest, rig: Rig, placed: bool, workers: Workers, progress: Progress) -> Detections:
    with tempfile.TemporaryDirectory(prefix="bodyfit-") as scratch:
        path = request.keypoints or Path(scratch, "keypoints.npz")
        if not request.keypoints:
            detect(
                Detection(request.videos, path, rig if placed else None, rate=request.detection_rate, fps=request.fps),
                workers,
                progress,
            )
        source = Source(
            name="take", keypoints=path, videos=request.videos, keypoint_set=request.keypoint_set, fps=request.fps
        )
        file = read_any_keypoints(source, progress.note)
        fit = None
        if request.markers:
            markers = Request(inputs=(request.markers,), traits=request.traits)
            with closing(TakeReader(None)) as reader:
                ((_, result),) = fit_in_memory(markers, reader, workers, progress, only_one=True)
            fit = result.fit
    progress.stage("placing and timing the cameras", None)
    with naming(request.keypoints or request.videos[0].parent):
        crowd = Crowd.of(file, rig, progress.note)
        found = crowd.one() if placed else crowd.largest()
        if len(found.rig.names) < 2:
            raise InputError("it takes two cameras to calibrate from a subject.")
        if not placed:
            if not (fit or request.traits.height_m):
                progress.note("The scale is that of an adult of middling height. Give --height for the true one.")
            found = found._replace(rig=rig_by_subject.placed_by_subject(found, default_body(), request.traits.height_m))
        else:
            shifts = sync.among_views(
                found.rig.cameras,
                sync.lively(found)[1],
                found.rates,
                found.rig.offsets,
                min(SYNC_REACH, found.seconds / 4),
            )
            found = found.on_rig(offsets=found.rig.offsets + np.array([shift.seconds for shift in shifts]))
        return found._replace(rig=rig_by_subject.among_markers(found, fit, rigid=placed)) if fit else found


def calibrate(
    out: PathLike, *, height: float | None = None, progress: Progress = QUIET, **options: Any
) -> CalibratedRig:
    """Write a camera calibration as TOML, as `bodyfit calibrate` does, and return it with each camera's error.

    The options are the command's: `cameras`, `board`, `intrinsics`, `fisheye`, `extrinsics`, `videos`, `keypoints`,
    `keypoint_set`, `fps`, `detection_rate`, `from_subject`, `markers` and `jobs`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    options |= {
        name: [path.absolute() for path in paths_of(options.get(name, ()))]
        for name in ("intrinsics", "extrinsics", "videos")
    }
    return calibrate_rig(RigRequest.checked(options | {"out": out, "traits": {"height_m": height}}), progress)

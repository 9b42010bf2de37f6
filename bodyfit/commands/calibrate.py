"""`bodyfit calibrate`: lenses, places and clocks, each from what it is given for."""

import tempfile
from contextlib import closing
from itertools import compress
from pathlib import Path
from typing import Annotated, NamedTuple

import loky
import numpy as np
from pydantic import Field

from bodyfit.body.model import default_body
from bodyfit.calibration.cameras import rig_by_subject, sync
from bodyfit.calibration.cameras.boards import Board
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.capture.rig import Detections, Rig
from bodyfit.capture.subject import Traits
from bodyfit.capture.wording import listing
from bodyfit.cleanup.crowds import Crowd
from bodyfit.commands.calibrate_board import calibrate_lenses, find_board, place_cameras
from bodyfit.io.cameras import camera_files, read_rig
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.files import naming
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of
from bodyfit.pipeline.options import DetectionRate, Rate
from bodyfit.pipeline.sources import Source, read_any_keypoints
from bodyfit.session.detecting import Detection, detect
from bodyfit.session.in_memory import fit_in_memory
from bodyfit.session.reader import TakeReader
from bodyfit.session.request import Request, check_exist
from bodyfit.session.workers import Workers

SYNC_REACH = 5.0
"""Seconds by which a camera may be out of step."""
WORST_MISS = 0.02
"""Of a placed camera, as a share of its focal length."""


class RigRequest(Record):
    """The arguments of `calibrate`, checked."""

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
    """What `calibrate` wrote."""

    rig: Rig
    misses_px: dict[str, float]
    """Each camera's, at the last step that it went through."""


def calibrate(
    out: PathLike,
    *,
    cameras: PathLike | None = None,
    board: str | None = None,
    intrinsics: Paths | None = None,
    fisheye: bool = False,
    extrinsics: Paths | None = None,
    videos: Paths | None = None,
    keypoints: PathLike | None = None,
    keypoint_set: str | None = None,
    fps: float | None = None,
    detection_rate: float | None = None,
    from_subject: bool = False,
    markers: PathLike | None = None,
    height: float | None = None,
    jobs: int | None = None,
    progress: Progress = QUIET,
) -> CalibratedRig:
    """Find cameras' lenses, places and time offsets, from a board or a moving subject, and write them as TOML.

    Args:
        out: The TOML file to write.
        cameras: A calibration to start from. Give this or `intrinsics`.
        board: As "checker:4x7:60", "charuco:4x5:54:40.5" or a TOML file, with lengths in millimetres.
        intrinsics: Each camera's footage of the board, for its lens.
        fisheye: Fit OpenCV's fisheye model.
        extrinsics: Footage of the board that is in step across the cameras, for their places.
        videos: Each camera's footage of a moving subject, for their places and time offsets.
        keypoints: That subject's keypoints, in place of detecting them.
        keypoint_set: The keypoints' order by its name, such as "body_25" or "halpe_26".
        fps: Frames a second of keypoints in JSON, or of folders of images.
        detection_rate: Frames a second in which to detect. By default all.
        from_subject: Place the cameras anew by the subject, though `cameras` gives their places.
        markers: The same take's marker file. The cameras are put in its frame and on its clock.
        height: The subject's stature in metres, which gives the scale.
        jobs: How many worker processes to use. By default one for each core.
        progress: Hears how far the work has come.

    Returns:
        The rig, and each camera's reprojection error in pixels.

    Raises:
        InputError: A file can't be read, or the arguments don't go together.
        FitError: The cameras still disagree, so nothing was written.
    """
    request = RigRequest.checked(
        {
            "out": out,
            "cameras": cameras,
            "board": board,
            "intrinsics": [path.absolute() for path in paths_of(intrinsics or ())],
            "fisheye": bool(fisheye),
            "extrinsics": [path.absolute() for path in paths_of(extrinsics or ())],
            "videos": [path.absolute() for path in paths_of(videos or ())],
            "keypoints": keypoints,
            "keypoint_set": keypoint_set,
            "fps": fps,
            "detection_rate": detection_rate,
            "from_subject": bool(from_subject),
            "markers": markers,
            "traits": {"height_m": height},
            "jobs": jobs,
        }
    )
    _check_request(request)
    with closing(Workers(request.jobs or loky.cpu_count())) as workers:
        rig, misses, is_placed = _run_steps(request, workers, progress)
    is_outlier = misses > WORST_MISS * rig.cameras.focal[:, 0]
    if is_placed and is_outlier.any():
        raise FitError(
            f"{', '.join(compress(rig.names, is_outlier))} still miss the others by up to {np.nanmax(misses):.0f} px, "
            "so nothing was written. Check the lenses and the order of the views. If the cameras were moved, add "
            "--from-subject."
        )
    write_rig(request.out, rig, is_placed)
    return CalibratedRig(rig, dict(zip(rig.names, misses.tolist(), strict=True)))


def _run_steps(request: RigRequest, workers: Workers, progress: Progress) -> tuple[Rig, np.ndarray, bool]:
    """The rig, each camera's error in pixels, and whether the cameras have places as well as lenses."""
    board = Board.parsed(request.board) if request.board else None
    if request.cameras:
        rig = read_rig(request.cameras)
        misses = np.full(len(rig.names), np.nan)
    elif board:
        sightings = find_board(board, request.intrinsics, workers, progress)
        rig, misses = calibrate_lenses(board, sightings, request.fisheye, progress)
    is_placed = bool(np.ptp(rig.cameras.positions, axis=0).any()) and not request.from_subject
    if rig.unposed and is_placed and not request.extrinsics:
        raise InputError(
            f"{request.cameras}: it gives no place for {listing(rig.unposed)}. Place them all anew, with "
            "--from-subject or --extrinsics."
        )
    rig = rig._replace(unposed=())
    if request.extrinsics and board:
        sightings = find_board(board, request.extrinsics, workers, progress, in_step=True)
        with naming(request.extrinsics[0]):
            rig, misses = place_cameras(rig, board, sightings)
        is_placed = True
    if request.keypoints or request.videos:
        detections = _place_by_subject(request, rig, is_placed, workers, progress)
        return detections.rig, rig_by_subject.misses(detections), True
    return rig, misses, is_placed


def _check_request(request: RigRequest) -> None:
    footage = (*request.intrinsics, *request.extrinsics, *request.videos)
    check_exist(request.cameras, request.keypoints, request.markers, *footage)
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


def _place_by_subject(
    request: RigRequest, rig: Rig, is_placed: bool, workers: Workers, progress: Progress
) -> Detections:
    """The subject's keypoints, on a rig that is placed or, if it was placed already, put in step by their motion."""
    with tempfile.TemporaryDirectory(prefix="bodyfit-") as scratch:
        path = request.keypoints or Path(scratch, "keypoints.npz")
        if not request.keypoints:
            detect(
                Detection(
                    request.videos, path, rig if is_placed else None, rate=request.detection_rate, fps=request.fps
                ),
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
        detections = crowd.one() if is_placed else crowd.largest()
        if len(detections.rig.names) < 2:
            raise InputError("it takes two cameras to calibrate from a subject.")
        if not is_placed:
            if not (fit or request.traits.height_m):
                progress.note("The scale is that of an adult of middling height. Give --height for the true one.")
            detections = detections._replace(
                rig=rig_by_subject.calibrate_by_subject(detections, default_body(), request.traits.height_m)
            )
        else:
            shifts = sync.among_views(
                detections.rig.cameras,
                sync.limb_tracks(detections)[1],
                detections.rates,
                detections.rig.offsets,
                min(SYNC_REACH, detections.seconds / 4),
            )
            detections = detections.on_rig(
                offsets=detections.rig.offsets + np.array([shift.seconds for shift in shifts])
            )
        return (
            detections._replace(rig=rig_by_subject.align_to_markers(detections, fit, rigid=is_placed))
            if fit
            else detections
        )

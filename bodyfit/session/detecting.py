"""Detecting a take's keypoints in its videos, and choosing whom a tracking detector is to follow."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import HANDS, mirror_order
from bodyfit.calibration.cameras.matching import camera_order, camera_versions, choose_versions
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.detection import people
from bodyfit.detection.aiming import SubjectTrack
from bodyfit.detection.checks import identity_of, keypoint_names_of
from bodyfit.detection.detector import Aim, Detector, SegmentingDetector, TrackingDetector, box_of
from bodyfit.detection.following import Scene
from bodyfit.detection.mediapipe_detector import REVISION, MediaPipeDetector
from bodyfit.geometry.projection import Cameras, project
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.files import naming
from bodyfit.io.keypoint_clocks import at_frame_instants
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.io.video import Footage, view_names
from bodyfit.session.detection_pieces import Piece, PieceRunner, cut_into_pieces
from bodyfit.session.masking import detect_masks, masks_folder
from bodyfit.session.workers import Workers

FEWEST_AIMED_HANDS = 0.2
"""If a smaller share of the hands is where the markers say, the cameras are not in their frame or on their clock."""


@dataclass(frozen=True)
class Detection:
    """The job of detecting one take's keypoints."""

    videos: tuple[Path, ...]
    path: Path
    """Of the keypoint file."""
    rig: Rig | None = None
    subject_track: Callable[[], SubjectTrack | None] = lambda: None
    """Where markers or a fit say that the subject is. It is a call, so that a finished job reads no markers."""
    inputs: tuple[str, ...] = ()
    """What the rig, the subject's track and the people come from: the hashes of files, and any number given."""
    rate: float | None = None
    """Frames a second to detect. By default, all."""
    fps: float | None = None
    """Of folders of images."""
    people: Callable[[], int | None] = lambda: None
    """How many subjects there are, if that is known."""
    detector: Detector | None = None
    """By default MediaPipe, which is loaded only if there is something to detect."""
    with_masks: bool = False
    """Whether to put a lone subject's masks in the keypoint file's `masks_folder`, if the detector gives any."""

    @cached_property
    def key(self) -> str:
        """A hash of all that the result depends on. It is stored in the keypoint file."""
        detector = REVISION if self.detector is None else identity_of(self.detector)
        description = [detector, list(map(_fingerprint, self.videos)), self.inputs, self.rate, self.fps]
        return hashlib.sha256(json.dumps(description).encode()).hexdigest()[:16]

    def is_done(self) -> bool:
        """Whether the keypoint file holds this job's result.

        A file that does not say how its videos were sampled counted their pictures, which is right only at a constant
        rate. It takes reading the videos to know that, so it is no part of the key.
        """
        try:
            with np.load(self.path) as arrays:
                is_same_job = str(arrays["key"]) == self.key
                is_by_timestamp = "sampling" in arrays
        except OSError, ValueError, KeyError:
            return False
        return is_same_job and (is_by_timestamp or all(Footage.of(video).is_steady for video in self.videos))


def detect(job: Detection, workers: Workers, progress: Progress, title: str = "detecting") -> None:
    """Run a job, or the rest of one that was interrupted, and write its keypoint file.

    Raises:
        InputError: A video can't be read or doesn't suit the calibration, the detector misbehaves, or nobody is found.
    """
    footage = list(map(Footage.of, job.videos))
    detector = MediaPipeDetector.load(progress) if job.detector is None else job.detector
    views = view_names(job.videos)
    for video in footage:
        if not (job.fps or video.fps):
            raise InputError(f"{video.path}: a folder of images has no frame rate. Give it with --fps.")
    rates = np.array([job.fps or video.fps for video in footage])
    sizes = np.array([video.size for video in footage])
    strides = np.maximum(np.round(rates / (job.rate or np.inf)), 1).astype(int)
    with naming(job.videos[0].parent):
        rig = job.rig.select(camera_order(views, job.rig.names)) if job.rig else None
        orientations = camera_versions(rig, sizes) if rig else []
    offsets = rig.offsets if rig else np.zeros(len(footage))
    pieces: list[Piece] = []
    for camera, video in enumerate(footage):
        pieces += cut_into_pieces(camera, video, int(strides[camera]), rates[camera], offsets[camera])
    sampling = "" if all(video.is_steady for video in footage) else "-timestamps"
    folder = job.path.with_name(f".{job.path.stem}-{job.key}{sampling}")
    runner = PieceRunner(detector, pieces, folder, workers, progress, title)

    if isinstance(detector, TrackingDetector):
        keypoints = _follow_subjects(job, runner, orientations)
    else:
        keypoints = runner.detect("everyone", lambda _: None)
    for camera, video in enumerate(footage):
        keypoints[camera] = at_frame_instants(keypoints[camera], video, int(strides[camera]))
    is_occupied = keypoints[..., 2].any((0, 1, 3))
    if not is_occupied.any():
        raise InputError(f"{job.videos[0].parent}: nobody was found in its videos.")
    keypoints = keypoints[:, :, 0] if keypoints.shape[2] == 1 else keypoints[:, :, is_occupied]
    file = KeypointFile(keypoints, rates / strides, keypoint_names_of(detector), views, sizes, strides)
    shutil.rmtree(masks_folder(job.path), ignore_errors=True)
    if job.with_masks and isinstance(detector, SegmentingDetector) and keypoints.ndim == 4:
        detect_masks(detector, footage, file, masks_folder(job.path), workers)
    write_keypoints(job.path, file, key=job.key, sampling="timestamps")
    shutil.rmtree(folder, ignore_errors=True)


def _follow_subjects(
    job: Detection, runner: PieceRunner, orientations: list[list[Cameras]]
) -> Float[np.ndarray, "C T P N 3"]:
    """Aim a tracking detector by the markers or the fit if there is one, and otherwise by a first look at everyone.

    Args:
        job: What to detect.
        runner: Holds the detector.
        orientations: For each camera, the ways in which its calibration may fit its video. Empty if there is none.
    """
    scout = cache(runner.scout)
    cameras = None
    if orientations:
        is_ambiguous = any(len(ways) > 1 for ways in orientations)
        largest = (
            people.select_people(scout(), people.largest_person(scout())) if is_ambiguous else np.zeros((0, 0, 0, 0))
        )
        with naming(job.videos[0].parent):
            cameras = choose_versions(orientations, largest)
        track = job.subject_track()
        keypoints = _follow_track(job, runner, cameras, track) if track else None
        if keypoints is not None:
            return keypoints
    stereo_cameras = cameras if len(job.videos) > 1 else None
    subject, subject_count = _best_seen(stereo_cameras, scout(), keypoint_names_of(runner.detector))
    if (job.people() or subject_count) > 1:
        return runner.detect("crowd", lambda _: Aim(everyone=True))
    pixels = np.where(subject[..., 2:] > 0, subject[..., :2], np.nan)
    if stereo_cameras:  # A camera that missed the subject is told by the others.
        points = triangulate(stereo_cameras, subject[..., :2], subject[..., 2])
        pixels = np.where(np.isnan(pixels), project(stereo_cameras, points), pixels)
    return runner.detect("body", lambda piece: Aim(box=box_of(pixels[piece.number, piece.camera])))


def _follow_track(
    job: Detection, runner: PieceRunner, cameras: Cameras, track: SubjectTrack
) -> Float[np.ndarray, "C T P N 3"] | None:
    """The hands alone if the track has all else, or the body. None if the hands are not where the track says."""

    def aim_at_body(piece: Piece) -> Aim:
        return Aim(box=track.box(cameras.select([piece.camera]), piece.times[0]))

    def aim_at_hands(piece: Piece) -> Aim:
        return Aim(hands=track.hand_aim(cameras.select([piece.camera]), piece.times))

    hand_point_count = len(set(HANDS).intersection(keypoint_names_of(runner.detector)))
    if not (track.has_hands and track.covers_body and hand_point_count):
        return runner.detect("body", aim_at_body)
    keypoints = runner.detect("hands", aim_at_hands)
    picture_count = sum(len(piece.rows) for piece in runner.pieces)
    if (keypoints[..., 2] > 0).sum() >= FEWEST_AIMED_HANDS * hand_point_count * picture_count:
        return keypoints
    runner.progress.note(f"{job.videos[0].parent}: few hands are where they were expected, so the body is sought too.")
    return None


def _best_seen(
    cameras: Cameras | None, everyone: Float[np.ndarray, "T P C N 3"], names: tuple[str, ...]
) -> tuple[Float[np.ndarray, "T C N 3"], int]:
    """The person whom most cameras agree on in each frame, and the most people who are ever seen about as well.

    Without cameras to compare, it is the largest person in each image.
    """
    core, core_names = people.limb_keypoints(everyone, names)
    chosen = people.largest_person(core)
    subject_count = 1
    if cameras:
        for frame, detections in enumerate(core):
            scene = Scene(cameras, detections, mirror_order(core_names))
            groups = scene.people(scene.detected)
            chosen[frame] = groups[0] if len(groups) else people.NOBODY
            view_counts = (groups != people.NOBODY).sum(1)
            is_well_seen = view_counts >= people.SEEN_ALIKE * view_counts.max(initial=0)
            subject_count = max(subject_count, int(is_well_seen.sum()))
    return people.select_people(everyone, chosen), subject_count


def _fingerprint(path: Path) -> str:
    """Enough to tell one video from another without reading gigabytes on every run."""
    if path.is_dir():
        listing = [(file.name, file.stat().st_size) for file in sorted(path.rglob("*"))]
        return hashlib.sha256(str(listing).encode()).hexdigest()
    size = path.stat().st_size
    with path.open("rb") as handle:
        head = handle.read(2**20)
        handle.seek(max(size - 2**20, 0))
        tail = handle.read()
    return hashlib.sha256(head + tail + str(size).encode()).hexdigest()

"""Detecting a take's keypoints: in pieces of each video, side by side, which are kept so that a run can resume."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit import __version__
from bodyfit.body.keypoint_sets import BLAZEPOSE, MEDIAPIPE, mirror_order
from bodyfit.calibration.cameras.matching import agreeing, camera_order, candidates
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.detection import frames, people
from bodyfit.detection.aiming import Whereabouts
from bodyfit.detection.crowd import followed_crowd
from bodyfit.detection.following import Scene
from bodyfit.detection.mediapipe_release import check_release
from bodyfit.detection.models import Models, find_models
from bodyfit.detection.networks import networks
from bodyfit.geometry.projection import Cameras, project
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.files import naming, read_arrays, write_arrays
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.io.video import Footage, view_names
from bodyfit.session.workers import Workers, report

PIECE_LENGTH = 120
"""Detected frames. The subject is found anew among the bystanders at the start of each piece."""
FEWEST_AIMED_HANDS = 0.2
"""If a smaller share of the hands is where the markers say, the cameras are not in their frame or on their clock."""


@dataclass(frozen=True)
class Detection:
    videos: tuple[Path, ...]
    path: Path
    """Of the keypoint file."""
    rig: Rig | None = None
    whereabouts: Callable[[], Whereabouts | None] = lambda: None
    inputs: tuple[str, ...] = ()
    """What the rig, the whereabouts and the people come from: the hashes of files, and any number given."""
    rate: float | None = None
    fps: float | None = None
    """Of folders of images."""
    people: Callable[[], int | None] = lambda: None
    """How many subjects there are, if that is known."""

    @property
    def key(self) -> str:
        about = [__version__, list(map(_sketch, self.videos)), self.inputs, self.rate, self.fps]
        return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]

    def is_done(self) -> bool:
        try:
            with np.load(self.path) as arrays:
                return str(arrays["key"]) == self.key
        except (OSError, ValueError, KeyError):
            return False


class _Piece(NamedTuple):
    camera: int
    footage: Footage
    rows: slice
    stride: int
    times: Float[np.ndarray, " n"]

    @property
    def frames(self) -> range:
        return range(self.rows.start * self.stride, self.rows.stop * self.stride, self.stride)


def detect(job: Detection, workers: Workers, progress: Progress, title: str = "detecting") -> None:
    check_release()
    footage = list(map(Footage.of, job.videos))
    models = find_models(progress)
    names = view_names(job.videos)
    unknown_rate = next((own.path for own in footage if not (job.fps or own.fps)), None)
    if unknown_rate:
        raise InputError(f"{unknown_rate}: a folder of images has no frame rate. Give it with --fps.")
    rates = np.array([job.fps or own.fps for own in footage])
    sizes = np.array([own.size for own in footage])
    strides = np.maximum(np.round(rates / (job.rate or np.inf)), 1).astype(int)
    with naming(job.videos[0].parent):
        rig = job.rig and job.rig.select(camera_order(names, job.rig.names))
        ways = rig and candidates(rig, sizes)
    offsets = rig.offsets if rig else np.zeros(len(footage))
    counts = -(-np.array([own.count for own in footage]) // strides)
    pieces = [
        _Piece(
            camera,
            own,
            rows,
            int(strides[camera]),
            offsets[camera] + np.arange(rows.start, rows.stop) * strides[camera] / rates[camera],
        )
        for camera, own in enumerate(footage)
        for first in range(0, counts[camera], PIECE_LENGTH)
        for rows in [slice(first, min(first + PIECE_LENGTH, int(counts[camera])))]
    ]
    kept = job.path.with_name(f".{job.path.stem}-{job.key}")
    runner = _Runner(pieces, models, kept, workers, progress, title)
    whereabouts = job.whereabouts() if rig else None

    scouted = None if whereabouts and ways and all(len(own) == 1 for own in ways) else runner.scout()
    with naming(job.videos[0].parent):
        cameras = ways and agreeing(
            ways, np.zeros((0, 0, 0, 0)) if scouted is None else people.only(scouted, people.largest(scouted))
        )
    keypoints = None
    if cameras and (known := whereabouts) and known.has_hands:
        keypoints = runner.each(
            "hands", _hands, lambda piece: known.hand_aim(cameras.select([piece.camera]), piece.times)
        )
        if (keypoints[..., 2] > 0).sum() < FEWEST_AIMED_HANDS * 42 * counts.sum():
            progress.note(f"{job.videos[0].parent}: few hands are where they were expected, so the body is sought too.")
            keypoints = None
            whereabouts = None
    if keypoints is None and not whereabouts:
        scouted = runner.scout() if scouted is None else scouted
        subject, count = _best_seen(cameras if cameras and len(footage) > 1 else None, scouted)
        if (job.people() or count) > 1:
            keypoints = runner.each("crowds", _crowd, lambda _: None, (frames.MOST_PEOPLE,))
            keypoints = keypoints[:, :, keypoints[..., 2].any((0, 1, 3))]
    if keypoints is None and cameras and whereabouts:
        keypoints = runner.each(
            "bodies", _bodies, lambda piece: whereabouts.box(cameras.select([piece.camera]), piece.times[0])
        )
    elif keypoints is None:
        pixels = np.where(subject[..., 2:] > 0, subject[..., :2], np.nan)
        if cameras and len(footage) > 1:  # A camera that missed the subject is told by the others.
            pixels = np.where(
                np.isnan(pixels), project(cameras, triangulate(cameras, subject[..., :2], subject[..., 2])), pixels
            )
        keypoints = runner.each(
            "bodies", _bodies, lambda piece: frames.box_of(pixels[piece.rows.start // PIECE_LENGTH, piece.camera])
        )
    if not keypoints[..., 2].any():
        raise InputError(f"{job.videos[0].parent}: nobody was found in its videos.")
    write_keypoints(job.path, KeypointFile(keypoints, rates / strides, MEDIAPIPE, names, sizes, strides), key=job.key)
    shutil.rmtree(kept, ignore_errors=True)


@dataclass(frozen=True)
class _Runner:
    pieces: Sequence[_Piece]
    models: Models
    kept: Path
    workers: Workers
    progress: Progress
    title: str

    def each(
        self, kind: str, task: Callable[..., np.ndarray], aim: Callable[[_Piece], Any], crowd: tuple[int, ...] = ()
    ) -> Float[np.ndarray, "C T ... 75 3"]:
        todo = [piece for piece in self.pieces if not self._file(kind, piece).exists()]
        advance = self.progress.stage(self.title, sum(len(piece.times) for piece in todo), "frames")
        whole = np.zeros(
            (self.pieces[-1].camera + 1, max(piece.rows.stop for piece in self.pieces), *crowd, len(MEDIAPIPE), 3),
            np.float32,
        )
        for piece, found in zip(
            self.pieces,
            self.workers.each(lambda piece: self._run(kind, piece, advance, task, aim(piece)), self.pieces),
            strict=True,
        ):
            whole[piece.camera, piece.rows.start : piece.rows.start + len(found)] = found
        return whole

    def scout(self) -> Float[np.ndarray, "pieces P C 33 3"]:
        """Everyone in the first frame of each piece."""
        found = np.zeros(
            (
                1 + max(piece.rows.start for piece in self.pieces) // PIECE_LENGTH,
                frames.MOST_PEOPLE,
                self.pieces[-1].camera + 1,
                len(BLAZEPOSE),
                3,
            ),
            np.float32,
        )
        for piece, own in zip(
            self.pieces,
            self.workers.each(lambda piece: self._run("people", piece, lambda _: None, _everyone), self.pieces),
            strict=True,
        ):
            found[piece.rows.start // PIECE_LENGTH, : len(own), piece.camera] = own
        return found

    def _file(self, kind: str, piece: _Piece) -> Path:
        return self.kept / f"{kind}-{piece.camera}-{piece.rows.start}.npz"

    def _run(
        self, kind: str, piece: _Piece, advance: Advance, task: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
        path = self._file(kind, piece)
        if not path.exists():
            write_arrays(path, {"keypoints": self.workers.run(task, self.models, piece, *arguments, advance=advance)})
        return read_arrays(path)["keypoints"]


def _best_seen(
    cameras: Cameras | None, scouted: Float[np.ndarray, "T P C 33 3"]
) -> tuple[Float[np.ndarray, "T C 33 3"], int]:
    """The one whom most cameras agree on in each frame, and the most who are ever seen about as well."""
    core, names = people.core_of(scouted, BLAZEPOSE)
    chosen = people.largest(core)
    count = 1
    for frame, detections in enumerate(core if cameras else ()):
        assert cameras is not None
        scene = Scene(cameras, detections, mirror_order(names))
        views = ((found := scene.people(scene.detected)) != people.NOBODY).sum(1)
        chosen[frame] = found[0] if len(found) else people.NOBODY
        count = max(count, int((views >= people.SEEN_ALIKE * views.max(initial=0)).sum()))
    return people.only(scouted, chosen), count


def _crowd(models: Models, piece: _Piece, _: None) -> np.ndarray:
    with networks(models) as own:
        found = followed_crowd(own, (picture for _, picture in piece.footage.pictures(piece.frames)))
        return np.reshape([_counted(keypoints) for keypoints in found], (-1, frames.MOST_PEOPLE, len(MEDIAPIPE), 3))


def _everyone(models: Models, piece: _Piece) -> np.ndarray:
    with networks(models) as own:
        found = [frames.everyone(own, picture) for _, picture in piece.footage.pictures(piece.frames[:1])]
    return found[0] if found else np.zeros((0, len(BLAZEPOSE), 3))


def _bodies(models: Models, piece: _Piece, box: frames.Box | None) -> np.ndarray:
    with networks(models) as own:
        found = frames.followed(own, (picture for _, picture in piece.footage.pictures(piece.frames)), box)
        return np.reshape([_counted(keypoints) for keypoints in found], (-1, len(MEDIAPIPE), 3))


def _hands(models: Models, piece: _Piece, aim: frames.HandAim) -> np.ndarray:
    with networks(models) as own:
        hands = frames.Hands(own)
        found = [
            _counted(hands.in_picture(picture, aim.at(row)))
            for row, (_, picture) in enumerate(piece.footage.pictures(piece.frames))
        ]
    return np.pad(np.reshape(found, (-1, 42, 3)), ((0, 0), (len(BLAZEPOSE), 0), (0, 0)))


def _counted(keypoints: np.ndarray) -> np.ndarray:
    report(1)
    return keypoints


def _sketch(path: Path) -> str:
    """Enough to tell one video from another without reading gigabytes on every run."""
    if path.is_dir():
        return hashlib.sha256(
            str([(file.name, file.stat().st_size) for file in sorted(path.rglob("*"))]).encode()
        ).hexdigest()
    with path.open("rb") as handle:
        head = handle.read(2**20)
        handle.seek(max(path.stat().st_size - 2**20, 0))
        return hashlib.sha256(head + handle.read() + str(path.stat().st_size).encode()).hexdigest()

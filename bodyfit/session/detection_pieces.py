"""Running a detector on short pieces of each video. Each piece's result is kept, so that a run can resume."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Advance, Progress
from bodyfit.detection.checks import check_people, keypoint_names_of
from bodyfit.detection.detector import Aim, Detector, TrackingDetector
from bodyfit.io.files import read_arrays, write_arrays
from bodyfit.io.video import Footage
from bodyfit.session.workers import Workers, report

PIECE_LENGTH = 120
"""Detected frames. The subject is found anew among the bystanders at the start of each piece."""


class Piece(NamedTuple):
    """Some consecutive rows of one camera's keypoints. Row r is frame r × stride of its footage."""

    camera: int
    number: int
    """Among its camera's pieces."""
    footage: Footage
    stride: int
    rows: Int[np.ndarray, " n"]
    """Only those that have a picture: a dropped frame gets no detection."""
    times: Float[np.ndarray, " n"]
    """Of those rows on the take's clock, in seconds."""


def row_count(footage: Footage, stride: int) -> int:
    """How many rows of keypoints a camera has, with one for every `stride` frames."""
    return len(range(0, footage.count, stride))


def cut_into_pieces(camera: int, footage: Footage, stride: int, fps: float, offset: float) -> Iterator[Piece]:
    """One camera's pieces. Its first frame is at `offset` seconds on the take's clock."""
    all_rows = np.arange(row_count(footage, stride))
    has_picture = footage.has_pictures(all_rows * stride, within=stride / 2 if footage.video else 0)
    for number, start in enumerate(range(0, len(all_rows), PIECE_LENGTH)):
        rows = start + np.flatnonzero(has_picture[start : start + PIECE_LENGTH])
        if len(rows):
            yield Piece(camera, number, footage, stride, rows, offset + rows * stride / fps)


@dataclass(frozen=True)
class PieceRunner:
    """Runs one detector over a take's pieces."""

    detector: Detector
    pieces: Sequence[Piece]
    folder: Path
    """For the results of finished pieces."""
    workers: Workers
    progress: Progress
    title: str

    def scout(self) -> Float[np.ndarray, "pieces P C N 3"]:
        """Everyone in the first picture of each piece."""
        firsts = [piece._replace(rows=piece.rows[:1]) for piece in self.pieces]
        results = self._run_all("scout", firsts, lambda _: None, lambda _: None)
        people = self._empty(1 + max(piece.number for piece in firsts), results)
        for piece, result in zip(firsts, results, strict=True):
            people[piece.camera, piece.number : piece.number + len(result), : result.shape[1]] = result
        return people.transpose(1, 2, 0, 3, 4)

    def detect(self, stage: str, aim_of: Callable[[Piece], Aim | None]) -> Float[np.ndarray, "C T P N 3"]:
        """Keypoints in every row, with zeros for nobody.

        Args:
            stage: Tells this pass's kept results from those of another pass over the same pieces.
            aim_of: What a `TrackingDetector` is to follow in a piece. None has each picture searched by itself.
        """
        to_do = sum(len(piece.rows) for piece in self.pieces if not self._file(stage, piece).exists())
        advance = self.progress.stage(self.title, to_do, "frames")
        results = self._run_all(stage, self.pieces, aim_of, advance)
        keypoints = self._empty(max(row_count(piece.footage, piece.stride) for piece in self.pieces), results)
        for piece, result in zip(self.pieces, results, strict=True):
            keypoints[piece.camera, piece.rows[: len(result)], : result.shape[1]] = result
        return keypoints

    def _empty(self, length: int, results: list[np.ndarray]) -> Float[np.ndarray, "C length P N 3"]:
        most_people = max(result.shape[1] for result in results)
        return np.zeros((self.pieces[-1].camera + 1, length, most_people, *results[0].shape[2:]), np.float32)

    def _file(self, stage: str, piece: Piece) -> Path:
        return self.folder / f"{stage}-camera{piece.camera}-piece{piece.number}.npz"

    def _run_all(
        self, stage: str, pieces: Sequence[Piece], aim_of: Callable[[Piece], Aim | None], advance: Advance
    ) -> list[np.ndarray]:
        is_parallel = getattr(self.detector, "parallel", False)

        def run(piece: Piece) -> np.ndarray:
            path = self._file(stage, piece)
            if path.exists():
                return read_arrays(path)["keypoints"]
            if is_parallel:
                keypoints = self.workers.run(_detect_piece, self.detector, piece, aim_of(piece), advance=advance)
            else:
                keypoints = _detect_piece(self.detector, piece, aim_of(piece), advance)
            write_arrays(path, {"keypoints": keypoints})
            return keypoints

        return list(self.workers.each(run, pieces) if is_parallel else map(run, pieces))


def _detect_piece(
    detector: Detector, piece: Piece, aim: Aim | None, advance: Advance = report
) -> Float[np.ndarray, "n P N 3"]:
    """There are fewer rows than the piece has if the end of its video can't be decoded."""
    keypoint_count = len(keypoint_names_of(detector))
    pictures = piece.footage.pictures((piece.rows * piece.stride).tolist())
    images = (np.require(picture, requirements="W") for _, picture in pictures)  # A detector may draw on its image.
    outputs: Iterable[Any]
    if aim and isinstance(detector, TrackingDetector):
        outputs = detector.follow(images, aim)
    else:
        outputs = map(detector.detect, images)
    frames = []
    for output in outputs:
        frames.append(check_people(detector, output, keypoint_count))
        advance(1)
    if len(frames) > len(piece.rows) or next(images, None) is not None:
        raise InputError(f"The detector {detector.name!r} must yield once for each image that `follow` is given.")
    keypoints = np.zeros((len(frames), max([1, *map(len, frames)]), keypoint_count, 3), np.float32)
    for row, people in enumerate(frames):
        keypoints[row, : len(people)] = people
    return keypoints

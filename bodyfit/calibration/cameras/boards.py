"""Checkerboards and ChArUco boards: their corners in pictures, and a lens from those."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.geometry.projection import FISHEYE, OPENCV, Cameras, rays
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.camera_fields import camera_of
from bodyfit.io.files import LARGEST_SETTINGS, read_toml, reading
from bodyfit.io.video import opencv
from bodyfit.io.video_files import Picture

FEWEST_CORNERS = 6
FEWEST_VIEWS = 3
LARGEST_FOCAL_ERROR = 0.05
"""The standard deviation of the focal length, as a share of it."""
EXAMPLES = (
    "checker:4x7:60 (inner corners, mm), charuco:4x5:54:40.5:DICT_4X4_1000 (squares, mm, marker mm) or charuco.toml"
)


@dataclass(frozen=True)
class Board:
    """A calibration board. Lengths are in metres."""

    columns: int
    rows: int
    """Of inner corners."""
    square: float
    marker: float | None = None
    """The side of a ChArUco board's markers. None for a checkerboard."""
    dictionary: str = "DICT_4X4_1000"

    @staticmethod
    def parsed(text: str) -> "Board":
        """Read a board's description, which is like one of `EXAMPLES`.

        Raises:
            InputError: It is not, or no such board could be detected.
        """
        if text.lower().endswith(".toml"):
            with reading(Path(text), "Caliscope's board", "Give the board as text instead.", LARGEST_SETTINGS):
                table = read_toml(Path(text))
                side = 10 * float(table["square_size_override_cm"])
                sizes = f"{table['columns']}x{table['rows']}:{side}:{side * float(table['aruco_scale'])}"
                return Board.parsed(f"charuco:{sizes}:{table['dictionary']}")
        size = r"(\d\d?)[x×](\d\d?):(\d+\.?\d*)"
        board = None
        checker = re.fullmatch(f"(?i)(?:checker|chess)(?:board)?:{size}", text.strip())
        charuco = re.fullmatch(rf"(?i)charuco:{size}:(\d+\.?\d*)(?::(\w+))?", text.strip())
        if checker:
            columns, rows, square = checker.groups()
            board = Board(int(columns), int(rows), float(square) / 1000)
        elif charuco:
            columns, rows, square, marker, dictionary = charuco.groups(Board.dictionary)
            board = Board(
                int(columns) - 1, int(rows) - 1, float(square) / 1000, float(marker) / 1000, dictionary.upper()
            )
        if board is None or not board._can_be_found:
            raise InputError(f"{text!r} is not a board. Write it as {EXAMPLES}.")
        return board

    @property
    def _can_be_found(self) -> bool:
        if self.marker is None:
            return self.square > 0 and min(self.columns, self.rows) > 2
        return 0 < self.marker < self.square and min(self.columns, self.rows) > 1

    @property
    def points(self) -> Float[np.ndarray, "N 3"]:
        """The inner corners in the board's own frame, row by row, with z = 0."""
        return self.square * np.mgrid[:1, : self.rows, : self.columns][::-1].reshape(3, -1).T.astype(float)

    @property
    def is_symmetric(self) -> bool:
        """Whether it looks the same upside down."""
        return self.marker is None and (self.columns + self.rows) % 2 == 0

    def corners(self, picture: Picture) -> Float[np.ndarray, "N 2"]:
        """The pixel of each of `points` in an RGB picture. NaN where one is not found."""
        cv2 = opencv()
        pixels = np.full((self.rows * self.columns, 2), np.nan)
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        if self.marker is None:
            flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
            seen, corners = cv2.findChessboardCorners(grey, (self.columns, self.rows), flags=flags)
            if seen:
                radius = int(np.clip(np.linalg.norm(np.diff(corners.reshape(-1, 2), axis=0), axis=1).min() / 3, 2, 11))
                pixels[:] = cv2.cornerSubPix(grey, corners, (radius, radius), (-1, -1), (3, 30, 1e-3)).reshape(-1, 2)
            return pixels
        # Boards are also printed in negative, mirrored on their backs, and in the pattern that OpenCV had before 4.6.
        patterns = (False, True) if self.rows % 2 else (False,)
        for legacy, mirrored, image in product(patterns, (False, True), (grey, 255 - grey)):
            corners, ids, *_ = self._detector(legacy).detectBoard(cv2.flip(image, 1) if mirrored else image)
            points = self.points[:0] if ids is None else self.points[ids.ravel()]
            if len(points) >= FEWEST_CORNERS and np.linalg.matrix_rank(points - points[0]) > 1:
                x, y = corners.reshape(-1, 2).T
                pixels[ids.ravel()] = np.column_stack([grey.shape[1] - 1 - x if mirrored else x, y])
                break
        return pixels

    def _detector(self, legacy: bool) -> Any:
        aruco = opencv().aruco
        numbers = {name.upper(): getattr(aruco, name) for name in dir(aruco) if name.startswith("DICT_")}
        number = numbers.get(self.dictionary)
        if number is None:
            raise InputError(
                f"OpenCV has no dictionary called {self.dictionary}. They have names like {Board.dictionary}."
            )
        board = aruco.CharucoBoard(
            (self.columns + 1, self.rows + 1), self.square, self.marker, aruco.getPredefinedDictionary(number)
        )
        board.setLegacyPattern(legacy)
        return aruco.CharucoDetector(board)


def calibrate_lens(
    board: Board, views: Sequence[Float[np.ndarray, "N 2"]], size: tuple[int, int], fisheye: bool
) -> tuple[Cameras, float, int]:
    """Calibrate a camera's intrinsics and distortion, by OpenCV.

    Args:
        board: The board that was shown.
        views: Its corners in each picture, as `Board.corners` gives them.
        size: The pictures' width and height in pixels.
        fisheye: Whether to use the fisheye model rather than the radial and tangential one.

    Returns:
        The camera, at the origin; its RMS reprojection error in pixels; and the number of pictures used.

    Raises:
        InputError: The board is in too few pictures, or at too few angles.
    """
    cv2 = opencv()
    seen = [view for view in views if np.isfinite(view[:, 0]).any()]
    if len(seen) < FEWEST_VIEWS:
        raise InputError(f"the board is in {len(seen)} of its pictures, and {FEWEST_VIEWS} are needed. Check --board.")
    points = [board.points[np.isfinite(view[:, 0])] for view in seen]
    pixels = [view[np.isfinite(view[:, 0])] for view in seen]
    try:
        if fisheye:
            home = cv2 if hasattr(cv2, "CALIB_FIX_SKEW") else cv2.fisheye  # OpenCV 5 moved these flags.
            flags = home.CALIB_RECOMPUTE_EXTRINSIC | home.CALIB_FIX_SKEW
            error, matrix, distortion, *_ = cv2.fisheye.calibrate(
                [p[None] for p in points], [p[None] for p in pixels], size, None, None, flags=flags
            )
        else:
            points = [corners.astype(np.float32) for corners in points]
            pixels = [corners.astype(np.float32) for corners in pixels]
            error, matrix, distortion, _, _, deviations, *_ = cv2.calibrateCameraExtended(
                points, pixels, size, None, None, flags=cv2.CALIB_FIX_K3
            )
            if not deviations.ravel()[0] < LARGEST_FOCAL_ERROR * matrix[0, 0]:
                raise InputError(
                    "its pictures leave the focal length in doubt. Tilt the board more, in several directions."
                )
    except cv2.error as failure:
        raise InputError("its pictures determine no lens. Show the board at more angles and places.") from failure
    return (
        camera_of(matrix, distortion, np.zeros(3), np.zeros(3), size, FISHEYE if fisheye else OPENCV),
        float(error),
        len(seen),
    )


def solve_camera_pose(
    camera: Cameras, points: Float[np.ndarray, "N 3"], pixels: Float[np.ndarray, "N 2"], planar: bool
) -> Cameras:
    """Solve perspective-n-point: the camera, posed so that it sees these points at those pixels.

    Args:
        camera: One camera, of which only the lens is used.
        points: In the world. NaN where unknown.
        pixels: NaN where unseen.
        planar: Whether the points are a board's. Otherwise RANSAC is used, as some may be outliers.
    """
    cv2 = opencv()
    known = np.isfinite(points[:, 0] + pixels[:, 0])
    arguments = np.ascontiguousarray(points[known], float), ideal_pixels(camera, pixels[known]), np.eye(3), None
    if planar:
        _, turn, shift = cv2.solvePnP(*arguments, flags=cv2.SOLVEPNP_IPPE)
        turn, shift = cv2.solvePnPRefineLM(*arguments, turn, shift)
    else:
        _, turn, shift, _ = cv2.solvePnPRansac(
            *arguments, reprojectionError=0.02, iterationsCount=500, flags=cv2.SOLVEPNP_SQPNP
        )
    return camera._replace(rotation=from_axis_angle(turn.ravel())[None], translation=shift.reshape(1, 3))


def ideal_pixels(camera: Cameras, pixels: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, "N 2"]:
    """Normalised image coordinates: the pixels of a camera with no distortion and a focal length of one."""
    directions = rays(camera._replace(rotation=np.eye(3)[None]), pixels[None])[0]
    return np.ascontiguousarray(directions[:, :2] / directions[:, 2:], float)

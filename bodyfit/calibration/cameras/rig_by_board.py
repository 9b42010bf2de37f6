"""Where cameras stand, from a board that they saw at the same times."""

import numpy as np
from jaxtyping import Float

from bodyfit.calibration.cameras import bundle
from bodyfit.calibration.cameras.boards import Board, solve_camera_pose
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.geometry.image_grids import concatenate_cameras
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.projection import Cameras
from bodyfit.geometry.rotations import rotate

MOVING = 0.05
"""Metres that the board must travel for its views to be worth adjusting together."""


def calibrate_by_board(rig: Rig, board: Board, corners: Float[np.ndarray, "T C N 2"]) -> Rig:
    """Find the cameras' poses from a board.

    The world's frame is the board's, in the first frame in which most cameras see it. Its origin is the first corner,
    and z points toward the cameras.

    Args:
        rig: With calibrated lenses.
        board: The board that was shown.
        corners: Its corners' pixels in synchronised frames. NaN where unseen.

    Raises:
        InputError: The board is symmetric, or a camera never sees it together with the others.
    """
    if board.is_symmetric:
        raise InputError("this board looks the same upside down. Use one with an odd and an even count, or a ChArUco.")
    seen = np.isfinite(corners[..., 0]).any(-1)
    origin = int(seen.sum(1).argmax())
    cameras, boards = _chain_cameras(rig, board, corners, origin)
    shared = np.flatnonzero(seen.sum(1) > 1)
    if len(shared) > 2 and np.ptp([boards[frame].mean(0) for frame in shared.tolist()], axis=0).max() > MOVING:
        pixels = np.concatenate(corners[shared], axis=1)
        cameras, _ = bundle.adjust(cameras, lambda _: pixels, noise=1.0)
        # The adjustment leaves the scale and the world's frame free, so the board sets them again.
        measured = _distances(bundle.triangulate_points(cameras, corners[shared]))
        true = _distances(board.points)
        scale = np.nanmedian((true / (measured + 1e-12))[:, true > true.max() / 2])
        at_origin = scale * bundle.triangulate_points(cameras, corners[origin])
        known = np.isfinite(at_origin[:, 0])
        cameras = bundle.transform_cameras(
            cameras, *align(at_origin[known], board.points[known], np.ones(known.sum())), scale
        )
    upside_down = cameras.positions[seen[origin], 2].mean() < 0
    turn = np.diag([1.0, -1, -1]) if upside_down else np.eye(3)
    return rig._replace(cameras=bundle.transform_cameras(cameras, turn, np.zeros(3)))


def _chain_cameras(
    rig: Rig, board: Board, corners: Float[np.ndarray, "T C N 2"], origin: int
) -> tuple[Cameras, dict[int, Float[np.ndarray, "N 3"]]]:
    """Place each camera by a board whose pose is known, and by that camera the boards of the other frames it sees.

    Returns:
        The cameras, and the board's corners in the world by frame.
    """
    seen = np.isfinite(corners[..., 0]).any(-1)
    placed: dict[int, Cameras] = {}
    boards = {origin: board.points}

    def area_in_image(sighting: tuple[int, int]) -> float:
        return np.nan_to_num(np.nanstd(corners[sighting], axis=0).prod())

    for _ in rig.names:
        waiting = [camera for camera in range(len(rig.names)) if camera not in placed]
        sightings = [(frame, camera) for camera in waiting for frame in boards if seen[frame, camera]]
        if not sightings:
            missing = ", ".join(rig.names[camera] for camera in waiting)
            raise InputError(
                f"{missing} never saw the board at the same time as the others. Check --board and the footage."
            )
        best_frame, camera = max(sightings, key=area_in_image)
        views = {
            frame: solve_camera_pose(rig.cameras.select([camera]), board.points, corners[frame, camera], planar=True)
            for frame in np.flatnonzero(seen[:, camera]).tolist()
        }
        board_to_world = align(board.points, boards[best_frame], np.ones(len(board.points)))
        placed[camera] = bundle.transform_cameras(views[best_frame], *board_to_world)
        for frame, view in views.items():
            in_camera = rotate(view.rotation, board.points) + view.translation
            boards.setdefault(frame, (in_camera - placed[camera].translation) @ placed[camera].rotation[0])
    return concatenate_cameras([placed[camera] for camera in range(len(rig.names))]), boards


def _distances(points: Float[np.ndarray, "... N 3"]) -> Float[np.ndarray, "... N N"]:
    return np.linalg.norm(points[..., :, None, :] - points[..., None, :, :], axis=-1)

"""Where cameras stand, from a board that they saw at the same times."""

import numpy as np
from jaxtyping import Float

from bodyfit.calibration.cameras import bundle
from bodyfit.calibration.cameras.boards import Board, seen_from
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.geometry.image_grids import joined
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import rotate

MOVING = 0.05
"""Metres that the board must travel for its views to be worth adjusting together."""


def placed_by_board(rig: Rig, board: Board, corners: Float[np.ndarray, "T C N 2"]) -> Rig:
    """The world is the board's where most cameras first see it: the first corner, with z toward them."""
    if board.is_symmetric:
        raise InputError("this board looks the same upside down. Use one with an odd and an even count, or a ChArUco.")
    seen = np.isfinite(corners[..., 0]).any(-1)
    origin = int(seen.sum(1).argmax())
    placed = {}
    boards = {origin: board.points}
    # Each camera is placed by a board whose place is known, and then places the other boards that it sees.
    while waiting := [(c, t) for c in range(len(rig.names)) for t in boards if c not in placed and seen[t, c]]:
        camera, frame = max(waiting, key=lambda pair: np.nan_to_num(np.nanstd(corners[pair[::-1]], axis=0).prod()))
        own = {
            t: seen_from(rig.cameras.select([camera]), board.points, corners[t, camera], planar=True)
            for t in np.flatnonzero(seen[:, camera]).tolist()
        }
        placed[camera] = bundle.moved(own[frame], *align(board.points, boards[frame], np.ones(len(board.points))))
        for t, view in own.items():
            boards.setdefault(
                t,
                (rotate(view.rotation, board.points) + view.translation - placed[camera].translation)
                @ placed[camera].rotation[0],
            )
    missing = [name for camera, name in enumerate(rig.names) if camera not in placed]
    if missing:
        raise InputError(
            f"{', '.join(missing)} never saw the board at the same time as the others. Check --board and the footage."
        )
    cameras = joined([placed[camera] for camera in range(len(rig.names))])
    shared = np.flatnonzero(seen.sum(1) > 1)
    if len(shared) > 2 and np.ptp([boards[t].mean(0) for t in shared.tolist()], axis=0).max() > MOVING:
        pixels = np.concatenate(corners[shared], axis=1)
        cameras, _ = bundle.adjusted(cameras, lambda _: pixels, noise=1.0)
        points = bundle.points_from(cameras, corners[shared])
        apart, true = (
            np.linalg.norm(own[..., :, None, :] - own[..., None, :, :], axis=-1) for own in (points, board.points)
        )
        scale = np.nanmedian((true / (apart + 1e-12))[:, true > true.max() / 2])
        first = scale * bundle.points_from(cameras, corners[origin])
        known = np.isfinite(first[:, 0])
        cameras = bundle.moved(cameras, *align(first[known], board.points[known], np.ones(known.sum())), scale)
    upside_down = cameras.positions[seen[origin], 2].mean() < 0
    return rig._replace(
        cameras=bundle.moved(cameras, np.diag([1.0, -1, -1]) if upside_down else np.eye(3), np.zeros(3))
    )

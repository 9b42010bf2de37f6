"""The steps of `bodyfit calibrate` that use footage of a board: finding its corners, then lenses and places."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.calibration.cameras import bundle
from bodyfit.calibration.cameras.boards import Board, calibrate_lens
from bodyfit.calibration.cameras.matching import camera_order, camera_versions, is_turned
from bodyfit.calibration.cameras.rig_by_board import calibrate_by_board
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.rig import Rig
from bodyfit.geometry.image_grids import concatenate_cameras
from bodyfit.io.camera_fields import rig_of
from bodyfit.io.files import naming, natural_key
from bodyfit.io.video import IMAGE_SUFFIXES, Footage, images_in, read_image, view_names
from bodyfit.session.workers import Workers

MOST_PICTURES = 60
"""Of each camera, spread over its footage."""


class Sightings(NamedTuple):
    """The board as one camera saw it."""

    size: tuple[int, int]
    """The images' width and height."""
    corners: Float[np.ndarray, "pictures N 2"]
    """In pixels, with NaN for those not found."""


def find_board(
    board: Board, paths: Sequence[Path], workers: Workers, progress: Progress, in_step: bool = False
) -> dict[str, Sightings]:
    """Find a board's corners in some pictures of each camera.

    Args:
        board: What to look for.
        paths: A video or a folder of images for each camera, or images that are named for their cameras.
        workers: They each search one camera's pictures.
        progress: Hears of each camera done.
        in_step: Search the same frames of every camera.

    Returns:
        The sightings, by the camera's name.
    """
    if len(paths) == 1 and paths[0].is_dir() and len(_group_by_camera(images_in(paths[0]))) > 1:
        paths = images_in(paths[0])
    sources: dict[str, list[Path] | Footage]
    if all(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
        sources = dict(_group_by_camera(paths))
    else:
        sources = dict(zip(view_names(paths), map(Footage.of, paths), strict=True))
    counts = {name: source.count if isinstance(source, Footage) else len(source) for name, source in sources.items()}
    advance = progress.stage("finding the board", len(sources), "cameras")

    def search(name: str) -> Sightings:
        count = min(counts.values()) if in_step else counts[name]
        sightings = workers.run(_find_corners, board, sources[name], range(0, count, 1 + count // MOST_PICTURES))
        advance(1)
        return sightings

    return dict(zip(sources, workers.each(search, sources), strict=True))


def calibrate_lenses(
    board: Board, sightings: dict[str, Sightings], fisheye: bool, progress: Progress
) -> tuple[Rig, Float[np.ndarray, " C"]]:
    """Cameras with lenses but no places, and each one's reprojection error in pixels."""
    cameras = {}
    errors = []
    for name, (size, corners) in sightings.items():
        with naming(Path(name)):
            cameras[name], error, used_count = calibrate_lens(board, list(corners), size, fisheye)
        progress.note(f"{name}: the board is in {used_count} of {len(corners)} pictures.")
        errors.append(error)
    return rig_of(cameras), np.array(errors)


def place_cameras(rig: Rig, board: Board, sightings: dict[str, Sightings]) -> tuple[Rig, Float[np.ndarray, " C"]]:
    """A rig's cameras placed by sightings that are in step, and each one's reprojection error in pixels."""
    rig = rig.select(camera_order(list(sightings), rig.names))
    versions = camera_versions(rig, np.array([size for size, _ in sightings.values()]))
    if any(map(is_turned, versions)):
        raise InputError("its pictures are turned a quarter from those that the lenses were calibrated on.")
    picture_count = min(len(corners) for _, corners in sightings.values())
    corners = np.stack([corners[:picture_count] for _, corners in sightings.values()], axis=1)
    rig = calibrate_by_board(
        rig._replace(cameras=concatenate_cameras([of_camera[0] for of_camera in versions])), board, corners
    )
    return rig, bundle.misses(rig.cameras, np.concatenate(corners, axis=1))


def _group_by_camera(images: Sequence[Path]) -> dict[str, list[Path]]:
    """By their folders or, in one folder, by their names as far as the first number: cam01 of cam01_05.jpg."""
    in_one_folder = len({image.parent for image in images}) == 1

    def camera_name(path: Path) -> str:
        numbered = re.match(r"(?i).*?cam\D*\d+", path.stem)
        return numbered[0] if numbered and in_one_folder else path.parent.name

    ordered = sorted(images, key=lambda path: (natural_key(camera_name(path)), natural_key(path.name)))
    return {name: list(paths) for name, paths in groupby(ordered, camera_name)}


def _find_corners(board: Board, source: list[Path] | Footage, frames: range) -> Sightings:
    if isinstance(source, Footage):
        pictures = (picture for _, picture in source.pictures(frames))
    else:
        pictures = (read_image(source[frame]) for frame in frames)
    sizes = set()
    corners = []
    for picture in pictures:
        sizes.add(picture.shape[1::-1])
        corners.append(board.corners(picture))
    path = source.path if isinstance(source, Footage) else source[0]
    if len(sizes) != 1:
        raise InputError(f"{path}: one camera's pictures differ in size, or none can be read.")
    return Sightings(sizes.pop(), np.array(corners))

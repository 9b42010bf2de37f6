"""Matching a folder of masks to a take's cameras and frames."""

from pathlib import Path

from bodyfit.calibration.cameras.matching import camera_order
from bodyfit.capture.errors import InputError
from bodyfit.capture.masks import Masks
from bodyfit.capture.take import TakeData
from bodyfit.io.files import naming
from bodyfit.io.masks import LAYOUT, mask_files


def masks_of(folder: Path, take: TakeData, camera_names: tuple[str, ...]) -> Masks | None:
    """Give each mask to the frame of the take that is nearest in time. A take with no views has none.

    Args:
        folder: It has a folder for some or all of the cameras.
        take: One person's.
        camera_names: Of the whole calibration.

    Raises:
        InputError: The folders are not named for the cameras, or none of the masks is of a frame of the take.
    """
    views = take.views
    if views is None or views.clocks is None:
        return None
    files = mask_files(folder)
    with naming(folder):
        names = [camera_names[index] for index in camera_order(list(files), camera_names)]
    clocks = dict(zip(views.camera_names, views.clocks, strict=True))
    frames = list[tuple[tuple[str, Path], ...]]([()] * len(take))
    for name, images in zip(names, files.values(), strict=True):
        if name not in clocks:
            continue
        rate, offset = clocks[name]
        for number, path in images.items():
            frame = round((offset + number / rate) * take.fps)
            if 0 <= frame < len(take):
                frames[frame] += ((name, path.absolute()),)
    if not any(frames):
        raise InputError(f"{folder}: none of its masks is of a frame of {take.name}. {LAYOUT}")
    return Masks.of(frames)

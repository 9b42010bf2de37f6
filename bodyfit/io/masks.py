"""Masks: a folder for each camera, with images that are named for their video frames and are bright on people."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Bool
from PIL import Image

from bodyfit.capture.errors import InputError
from bodyfit.io.files import reading, visible_paths, write_picture
from bodyfit.io.video import images_in

LAYOUT = "Give a folder with one for each camera, which holds images such as 000120.png for video frame 120."


def mask_files(folder: Path) -> dict[str, dict[int, Path]]:
    """By the name of the camera's folder, and then by video frame, counted from 0.

    Raises:
        InputError: There are none, or an image's name has no number.
    """
    cameras: dict[str, dict[int, Path]] = {}
    for camera in visible_paths(folder.glob("*/")):
        cameras[camera.name] = {}
        for image in images_in(camera):
            numbers = re.findall(r"\d+", image.stem)
            if not numbers:
                raise InputError(f"{image}: its name has no frame number. {LAYOUT}")
            cameras[camera.name][int(numbers[-1])] = image
    if not any(cameras.values()):
        raise InputError(f"{folder}: it holds no masks. {LAYOUT}")
    return cameras


def read_mask(path: Path) -> Bool[np.ndarray, "H W"]:
    """Where an image is over half as bright as it gets, so that 0 and 1 do as well as 0 and 255, or a cut-out."""
    with reading(path, "a mask", "Save it as a PNG that is bright on the person."), Image.open(path) as image:
        values = np.asarray(image)
    if values.ndim == 3:
        is_cut_out = values.shape[2] in (2, 4) and np.ptp(values[..., -1]) > 0
        values = values[..., -1] if is_cut_out else values[..., :3].max(2)
    return values > values.max() / 2


def write_mask(folder: Path, camera: str, frame: int, mask: Bool[np.ndarray, "H W"]) -> None:
    write_picture(folder / camera / f"{frame:06}.png", Image.fromarray(mask))

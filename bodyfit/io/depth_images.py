"""Folders of 16-bit depth images, and the JSON that describes a RealSense camera."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt16
from PIL import Image

from bodyfit.capture.errors import InputError
from bodyfit.geometry.projection import Cameras
from bodyfit.io.camera_fields import camera_of, matrix_of
from bodyfit.io.files import natural_key, read_text, reading, visible_paths, write_text, writing
from bodyfit.io.video import by_frame

LEVELS_ABOVE = 5
LARGEST_DESCRIPTION = 2**20
TELLING_IMAGES = 8


class Sensor(NamedTuple):
    """A depth camera that is mounted on a colour camera."""

    camera: Cameras
    """Its world is the colour camera's frame."""
    metres_per_unit: float

    def beside(self, colour: Cameras) -> Cameras:
        """The depth camera in the world, given its calibrated colour camera."""
        rotation = self.camera.rotation[0]
        return self.camera._replace(
            rotation=rotation @ colour.rotation, translation=colour.translation @ rotation.T + self.camera.translation
        )


def holds_depth(folder: Path) -> bool:
    """Whether a folder has any PNG file."""
    return any(_images(folder))


def depth_images(folder: Path) -> list[Path]:
    """A file for each frame. Where one was dropped, the one before stands in, so that the others stay in step."""
    if not (folder.is_dir() and holds_depth(folder)):
        raise InputError(f"{folder}: it holds no PNG files. Give a folder of 16-bit depth images for each camera.")
    images = by_frame(visible_paths(_images(folder)))
    frames = list(images)
    durations = np.diff(frames, append=frames[-1] + 1)
    return [images[frame] for frame in np.repeat(frames, durations)]


def fingerprint_files(folder: Path) -> list[Path]:
    """The description and a few images: enough to tell one recording from another without reading gigabytes."""
    images = depth_images(folder)
    sample = [images[index] for index in np.linspace(0, len(images) - 1, TELLING_IMAGES).astype(int)]
    description = description_of(folder)
    return [description, *sample] if description else sample


def camera_folder(folder: Path) -> Path:
    """The folder that is named after the camera: that of the images or, for `cam1/depth`, the one above."""
    return folder.parent if folder.name.lower() == "depth" else folder


def description_of(folder: Path) -> Path | None:
    """The JSON that describes the camera of a folder of depth images, or None.

    It is in the camera's own folder or, if it is named after the camera, in any folder up to the session's.
    """
    home = camera_folder(folder)
    candidates = [*sorted(folder.glob("*.json")), *sorted(home.glob("*.json"))]
    for parent in islice(home.absolute().parents, LEVELS_ABOVE):
        for path in sorted(parent.glob("*.json")):
            has_its_name = natural_key(path.stem) == natural_key(home.name)
            if has_its_name or path.stem.casefold().endswith(f"_{home.name.casefold()}"):
                candidates.append(path)
    return next(filter(_describes_depth, candidates), None)


def read_sensor(path: Path) -> Sensor:
    """Read a depth camera's description. Raises `InputError` if it is damaged or can't be a camera's."""
    with reading(path, "a RealSense camera's description", "Write it as docs/people.md shows."):
        fields = json.loads(read_text(path))
        # librealsense gives the rotation column by column, so its rows as written take colour to depth.
        to_depth = np.reshape(fields["depth_to_color_rot"], (3, 3))
        lens = fields.get("dist_coeffs_depth", ())
        if np.any(lens) and fields.get("model_depth", "brown_conrady") != "brown_conrady":
            raise InputError(f"its depth lens is {fields['model_depth']}. Only brown_conrady may have coefficients.")
        matrix = matrix_of(fields["depth_fx_fy"], fields["depth_ppx_ppy"])
        translation = fields["depth_to_color_trans"]
        camera = camera_of(matrix, lens, to_depth, -to_depth @ translation, fields["size_depth"])
        is_finite = all(np.isfinite(field).all() for field in camera)
        if not (
            is_finite
            and 0 < fields["depth_scale"] <= 0.01
            and camera.focal.min() > 0
            and np.abs(translation).max() < 0.5
        ):
            raise InputError("its scale, focal lengths or translation can't be a camera's. Lengths are in metres.")
        return Sensor(camera, float(fields["depth_scale"]))


def write_sensor(path: Path, sensor: Sensor) -> None:
    """Write a description that `read_sensor` reads."""
    camera = sensor.camera
    fields = {"depth_fx_fy": camera.focal, "depth_ppx_ppy": camera.centre, "size_depth": camera.size.astype(int)}
    fields |= {"depth_to_color_rot": camera.rotation, "depth_to_color_trans": camera.positions}
    plain = {key: value[0].tolist() for key, value in fields.items()}
    write_text(path, json.dumps({"depth_scale": sensor.metres_per_unit} | plain, indent=1))


def read_depth(path: Path) -> UInt16[np.ndarray, "H W"]:
    """Read a depth image, in the sensor's units. Zero is a hole."""
    with reading(path, "a depth image", "Save it as a 16-bit grey PNG."), Image.open(path, formats=["PNG"]) as image:
        if not image.mode.startswith("I"):
            raise InputError("it is a picture of depth, with 8 bits or in colour. Save the 16-bit depth itself.")
        return np.asarray(image)


def write_depth(path: Path, metres: Float[np.ndarray, "H W"], metres_per_unit: float) -> None:
    """Write depths in metres as a 16-bit PNG in the sensor's units."""
    with writing(path) as handle:
        Image.fromarray(np.round(metres / metres_per_unit).astype(np.uint16)).save(handle, "PNG", compress_level=1)


def _images(folder: Path) -> Iterator[Path]:
    return folder.glob("[!.]*.[pP][nN][gG]")


def _describes_depth(path: Path) -> bool:
    return path.stat().st_size < LARGEST_DESCRIPTION and '"depth_scale"' in read_text(path)

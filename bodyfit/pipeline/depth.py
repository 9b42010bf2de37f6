"""A take's depth images: whose camera each folder is, where that camera stands, and each frame's image."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.calibration.cameras.matching import camera_order
from bodyfit.capture.depth import Depth, Exposure
from bodyfit.capture.errors import InputError
from bodyfit.capture.take import TakeData
from bodyfit.detection.people import CORE
from bodyfit.geometry.image_grids import crop_camera
from bodyfit.geometry.projection import Cameras, project, to_camera
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.depth_images import camera_folder, depth_images, description_of, read_depth, read_sensor
from bodyfit.io.files import naming
from bodyfit.io.video import view_names

COARSE_FOCAL = 220
"""Pixels are averaged in blocks of about 14 mm at 3 m."""
EDGE = 0.05
EDGE_AT_ONE_METRE = 0.006
"""A step between blocks of this many metres, plus this many times the squared distance, is an edge."""
CHECKED_FRAMES = 4
DEEPEST_JOINT = 0.16
DEEPEST_MARKER = 0.3
"""Metres that a joint, or a marker on the far side of the body, may lie behind the surface that the camera sees."""
LEAST_AGREEMENT = 0.4
"""The share of the joints that must lie just behind a camera's depth for it to be used."""
MILLIMETRES = 0.001


class _Stream(NamedTuple):
    """One depth camera and its images."""

    camera: Cameras
    metres_per_unit: float
    images: list[Path]
    rows: np.ndarray
    """The image for each frame of the take. It may be out of range."""


def depth_of(folders: Sequence[Path], take: TakeData, note: Callable[[str], None]) -> Depth:
    """Match folders of depth images to a take's cameras and frames.

    Args:
        folders: One for each depth camera, named like its colour camera, with an image for each video frame.
        take: One person's views. A camera whose depth is not where the keypoints put them is left out.
        note: Hears of the cameras that are left out.

    Raises:
        InputError: A folder has too few or too many images, or no camera's depth meets the keypoints.
    """
    views = take.views
    frames = list[tuple[Exposure, ...]]([()] * len(take))
    assert views is not None and views.clocks is not None
    names = [camera_folder(folder) for folder in folders]
    with naming(folders[0]):
        order = camera_order(view_names(names), views.camera_names)
    times = np.arange(len(take)) / take.fps
    misplaced = []
    for folder, index in zip(folders, order, strict=True):
        rate, offset = views.clocks[index]
        images = depth_images(folder)
        if abs(len(images) - len(take) / take.fps * rate) > 0.05 * len(images) + rate / 4:
            raise InputError(
                f"{folder}: it has {len(images)} images, and the video {len(take) / take.fps * rate:.0f} frames. "
                "Give one depth image for each."
            )
        rows = np.round((times - offset) * rate).astype(int)
        candidates = [
            _Stream(*candidate, images, rows)
            for candidate in _candidate_cameras(folder, images[0], views.cameras.select([index]))
        ]
        agreements = [_agreement(candidate, take, index) for candidate in candidates]
        if max(agreements) < LEAST_AGREEMENT:
            misplaced.append(str(folder))
            continue
        stream = candidates[int(np.argmax(agreements))]
        block = max(1, round(stream.camera.focal.mean() / COARSE_FOCAL))
        size = tuple(stream.camera.size[0].astype(int))
        camera = crop_camera(stream.camera, np.zeros(2), 1 / block, (size[0] // block, size[1] // block))
        for frame in np.flatnonzero((rows >= 0) & (rows < len(images))).tolist():
            read = partial(read_coarse_depth, images[rows[frame]], stream.metres_per_unit, block, size)
            frames[frame] += (Exposure(camera, read, float(rows[frame] / rate + offset - times[frame])),)
    fault = f"{', '.join(misplaced)}: the depth is not where the keypoints put the body"
    advice = "Check the depth's scale, its camera, and that it is in step with the video."
    if len(misplaced) == len(folders):
        raise InputError(f"{fault}. {advice}")
    if misplaced:
        note(f"{fault}, so it is left out. {advice}")
    return Depth.of(frames)


def read_coarse_depth(
    path: Path, metres_per_unit: float, block: int, size: tuple[int, int]
) -> Float[np.ndarray, "h w"]:
    """Read a depth image in metres, averaged over square blocks of pixels.

    It is NaN in holes and on both sides of an edge, where pixels fly between a body and its background.

    Args:
        path: A 16-bit image.
        metres_per_unit: Of its values.
        block: Pixels along a block's side.
        size: The width and height that it must have.
    """
    image = read_depth(path)
    if image.shape != size[::-1]:
        raise InputError(f"{path}: it is not {size[0]}×{size[1]}, as the others in its folder are. Replace it.")
    height = image.shape[0] // block * block
    width = image.shape[1] // block * block
    parts = [image[row:height:block, column:width:block] for row in range(block) for column in range(block)]
    count = np.sum([part > 0 for part in parts], axis=0, dtype=np.float32)
    metres = np.sum(parts, axis=0, dtype=np.float32) * metres_per_unit / np.where(2 * count > block**2, count, np.nan)
    at_edge = np.zeros(metres.shape, bool)
    for depths, flags in ((metres, at_edge), (metres.T, at_edge.T)):
        step = np.abs(np.diff(depths)) > EDGE + EDGE_AT_ONE_METRE * np.minimum(depths[:, 1:], depths[:, :-1]) ** 2
        flags[:, 1:] |= step
        flags[:, :-1] |= step
    return np.where(at_edge, np.nan, metres)


def _candidate_cameras(folder: Path, image: Path, colour: Cameras) -> list[tuple[Cameras, float]]:
    """The cameras that an image may be from, each with its metres per unit.

    Recorders save depth as the sensor sees it, or aligned to the colour image, and their files don't say which.
    """
    size = read_depth(image).shape[::-1]
    description = description_of(folder)
    sensor = description and read_sensor(description)
    candidates = []
    if sensor and tuple(sensor.camera.size[0]) == size:
        candidates.append((sensor.beside(colour), sensor.metres_per_unit))
    scales = size / colour.size[0]
    if abs(scales[0] / scales[1] - 1) < 0.002:
        aligned = crop_camera(colour, np.zeros(2), scales[0], (size[0], size[1]))
        candidates.append((aligned, sensor.metres_per_unit if sensor else MILLIMETRES))
    if not candidates:
        raise InputError(
            f"{folder}: its images are {size[0]}×{size[1]}, which suits neither the colour camera nor any description "
            "of the depth camera. Put its RealSense JSON beside them."
        )
    return candidates


def _agreement(stream: _Stream, take: TakeData, index: int) -> float:
    """Of the markers, or else of the joints that camera `index` detected, the share that lie just behind its depth."""
    views = take.views
    assert views is not None
    core = [k for k, name in enumerate(views.names) if name in CORE] or slice(None)
    has_markers = bool(take.markers.labels)
    seen = take.markers.seen if has_markers else (views.confidence[:, index] > 0)[:, core] & take.seen[:, core]
    usable = np.flatnonzero((seen.sum(1) >= seen.sum(1).max() / 2) & (stream.rows % len(stream.images) == stream.rows))
    agrees = []
    for frame in usable[:: 1 + len(usable) // CHECKED_FRAMES]:
        if has_markers:
            joints = take.markers.positions[frame, seen[frame]]
        else:
            joints = triangulate(views.cameras, views.pixels[frame], views.confidence[frame])[core][seen[frame]]
        x, y = project(stream.camera, joints)[0].round().clip(0, stream.camera.size[0] - 1).astype(int).T
        surface = read_depth(stream.images[stream.rows[frame]])[y, x] * stream.metres_per_unit
        behind = to_camera(stream.camera, joints)[0, :, 2] - surface
        agrees += ((behind > -0.04) & (behind < (DEEPEST_MARKER if has_markers else DEEPEST_JOINT))).tolist()
    return float(np.mean(agrees or [0]))

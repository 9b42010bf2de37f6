"""Which camera took which video, and how its image was turned, resized or cropped on the way."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.capture.wording import count_phrase, listing
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.image_grids import concatenate_cameras, crop_camera, rotate_camera
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import ray_gaps

LARGEST_CROP = 0.02
"""The share of an image's side that may have been cropped or padded."""
OFF_CENTRE = 0.15
"""Where a calibration has no image size, the principal point must be within this share of the middle."""


def camera_order(views: Sequence[str], cameras: Sequence[str]) -> list[int]:
    """Each view's camera: by the words in their names, by the numbers in them, or else by order.

    Args:
        views: The names of the videos or keypoint files.
        cameras: The names in the calibration.

    Raises:
        InputError: The names don't match, and the counts differ.
    """
    order = _order_by_name(views, cameras)
    if order is not None:
        return order
    if len(views) != len(cameras):
        raise InputError(
            f"its {count_phrase(len(views), 'view')} ({listing(views)}) can't be matched by name to the calibration's "
            f"{count_phrase(len(cameras), 'camera')} ({listing(cameras)}). Put its camera's name in each one's."
        )
    return list(range(len(views)))


def posed_views(views: Sequence[str], rig: Rig) -> list[int]:
    """The indices of the views, less those that are known to be of the rig's unposed cameras."""
    order = _order_by_name(views, rig.names)
    if order is None and len(views) != len(rig.names):
        return list(range(len(views)))
    return [view for view, camera in enumerate(order or range(len(views))) if rig.names[camera] not in rig.unposed]


def camera_versions(rig: Rig, sizes: Float[np.ndarray, "C 2"]) -> list[list[Cameras]]:
    """Adapt each camera's calibration to the size of its video.

    Args:
        rig: The calibration.
        sizes: Each video's width and height in pixels.

    Returns:
        For each camera the versions that suit its video's size. A video that was turned a quarter has one for each
        direction. One that may be a window on the sensor has that version first.

    Raises:
        InputError: A video's shape is not its calibration's, either way up.
    """
    versions_by_camera = []
    for index, (name, size) in enumerate(zip(rig.names, np.asarray(sizes, float), strict=True)):
        camera = rig.cameras.select([index])
        versions = []
        if rig.sized:
            upright = _resize(camera, size)
            tried = [upright] if upright else [_resize(rotate_camera(camera, quarters), size) for quarters in (1, 3)]
            versions = [version for version in tried if version]
            margins = (camera.size[0] - size) / 2
            if rig.windowed and margins.min() >= 0 and margins.any():
                versions.insert(0, crop_camera(camera, margins, 1, (size[0], size[1])))
        elif (np.abs(camera.centre / size - 0.5) < OFF_CENTRE).all():
            versions = [camera._replace(size=size[None])]
        if not versions:
            width, height = camera.size[0]
            raise InputError(
                f"camera {name} was calibrated at {'' if rig.sized else 'about '}{width:.0f}×{height:.0f}, but its "
                f"video is {size[0]:.0f}×{size[1]:.0f}. Calibrate it as it records, or give the video as it was "
                "recorded."
            )
        versions_by_camera.append(versions)
    return versions_by_camera


def choose_versions(versions: list[list[Cameras]], keypoints: Float[np.ndarray, "T C N 3"]) -> Cameras:
    """Choose each camera's version, so that its rays pass nearest to the other cameras'.

    Args:
        versions: From `camera_versions`.
        keypoints: Pixels and confidences.

    Raises:
        InputError: There is only one camera, and its video is turned.
    """
    if len(versions) == 1 and is_turned(versions[0]):
        raise InputError("the video is turned a quarter from its calibration, and one view can't show which way.")
    if len(versions) == 1 or all(len(options) == 1 for options in versions):
        return concatenate_cameras([options[0] for options in versions])
    keypoints = keypoints[:: 1 + len(keypoints) // 50]

    def gap(a: int, first: Cameras, b: int, second: Cameras) -> float:
        pair = concatenate_cameras([first, second])
        of_pair = keypoints[:, [a, b]]
        gaps = ray_gaps(pair, rays(pair, of_pair[..., :2]), 0)[:, 1]
        return float(
            np.nan_to_num(known_median(np.where((of_pair[..., 2] > 0).all(1), gaps, np.nan).ravel(), 0), nan=1)
        )

    gaps = {
        (a, b): np.array([[gap(a, x, b, y) for y in versions[b]] for x in versions[a]])
        for a, b in combinations(range(len(versions)), 2)
    }
    gaps |= {(b, a): table.T for (a, b), table in gaps.items()}
    costs = [sum(gaps[a, b].min(1) for b in range(len(versions)) if b != a) for a in range(len(versions))]
    return concatenate_cameras([options[int(np.argmin(cost))] for options, cost in zip(versions, costs, strict=True)])


def is_turned(versions: list[Cameras]) -> bool:
    """Whether one camera's versions are those of a video that was turned a quarter."""
    return not np.array_equal(versions[0].rotation, versions[-1].rotation)


def _order_by_name(views: Sequence[str], cameras: Sequence[str]) -> list[int] | None:
    by_words = _match_names([_words(name) for name in views], [_words(name) for name in cameras])
    return by_words or _match_names(_telling_numbers(views), _telling_numbers(cameras))


def _words(name: str) -> list[str]:
    """Its runs of letters and of digits, without leading zeros: "Cam_02" is ["cam", "2"]."""
    return [part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name.casefold())]


def _telling_numbers(names: Sequence[str]) -> list[list[str]]:
    """The numbers in each name, but for those that are the same in all, as a date or a take's number is."""
    numbers = [[word for word in _words(name) if word.isdecimal()] for name in names]
    if len(names) < 2 or len(set(map(len, numbers))) > 1:
        return numbers
    telling = [place for place, column in enumerate(zip(*numbers, strict=True)) if len(set(column)) > 1]
    return [[of_name[place] for place in telling] for of_name in numbers]


def _match_names(views: list[list[str]], cameras: list[list[str]]) -> list[int] | None:
    """For each view, the one camera whose words hold its own or are held in them. None unless that is one to one."""

    def within(short: list[str], long: list[str]) -> bool:
        return bool(short) and any(long[start : start + len(short)] == short for start in range(len(long)))

    order: list[int] = []
    for view in views:
        alike = [index for index, camera in enumerate(cameras) if within(view, camera) or within(camera, view)]
        if len(alike) != 1 or alike[0] in order:
            return None
        order.append(alike[0])
    return order


def _resize(camera: Cameras, size: Float[np.ndarray, " 2"]) -> Cameras | None:
    """The camera for images of this size, or None if their shape is another.

    Codecs pad an image at its right and bottom to a multiple of 16, so a few pixels more or less are taken there.
    """
    scales = size / camera.size[0]
    if abs(scales[0] / scales[1] - 1) > LARGEST_CROP:
        return None
    scale = 1 if np.abs(scales - 1).max() <= LARGEST_CROP else scales.max()
    return crop_camera(camera, np.zeros(2), scale, (size[0], size[1]))

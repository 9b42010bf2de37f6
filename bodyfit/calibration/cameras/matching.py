"""Which camera took which video, and how its image was turned, resized or cropped on the way."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.capture.wording import counted, listing
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.image_grids import cropped, joined, turned
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import ray_gaps

LARGEST_CROP = 0.02
OFF_CENTRE = 0.15
"""Where a calibration has no image size, the principal point must be within this share of the middle."""


def camera_order(views: Sequence[str], cameras: Sequence[str]) -> list[int]:
    """Each view's camera: by name, by the numbers in their names, or else by order."""

    def words(name: str) -> list[str]:
        return [part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name.casefold())]

    def within(short: list[str], long: list[str]) -> bool:
        return bool(short) and any(long[at : at + len(short)] == short for at in range(len(long)))

    def distinct(names: Sequence[str]) -> list[list[str]]:
        """The numbers that are not in every name, as a date or a take's number is."""
        numbers = [[word for word in words(name) if word.isdecimal()] for name in names]
        if len(names) < 2 or len(set(map(len, numbers))) > 1:
            return numbers
        return [[n for n, *others in zip(own, *numbers, strict=True) if set(others) != {n}] for own in numbers]

    for ours, theirs in ((list(map(words, views)), list(map(words, cameras))), (distinct(views), distinct(cameras))):
        found = [
            [index for index, camera in enumerate(theirs) if within(view, camera) or within(camera, view)]
            for view in ours
        ]
        if all(len(own) == 1 for own in found) and len({own[0] for own in found}) == len(views):
            return [own[0] for own in found]
    if len(views) != len(cameras):
        raise InputError(
            f"its {counted(len(views), 'view')} ({listing(views)}) can't be matched by name to the calibration's "
            f"{counted(len(cameras), 'camera')} ({listing(cameras)}). Put its camera's name in each one's."
        )
    return list(range(len(views)))


def candidates(rig: Rig, sizes: Float[np.ndarray, "C 2"]) -> list[list[Cameras]]:
    """For each camera, the ways in which its calibration could fit images of that size. Two if they were turned."""
    found = []
    for index, (name, size) in enumerate(zip(rig.names, np.asarray(sizes, float), strict=True)):
        camera = rig.cameras.select([index])
        if rig.sized:
            as_it_is = _stretched(camera, size)
            ways = [as_it_is] if as_it_is else [_stretched(turned(camera, quarters), size) for quarters in (1, 3)]
        else:
            ways = [camera._replace(size=size[None])] * bool((np.abs(camera.centre / size - 0.5) < OFF_CENTRE).all())
        fitting = [way for way in ways if way]
        if fitting:
            found.append(fitting)
        else:
            was = "{:.0f}×{:.0f}".format(*camera.size[0])
            raise InputError(
                f"camera {name} was calibrated at {'' if rig.sized else 'about '}{was}, but its video is "
                "{:.0f}×{:.0f}. Calibrate it as it records, or give the video as it was recorded.".format(*size)
            )
    return found


def agreeing(ways: list[list[Cameras]], keypoints: Float[np.ndarray, "T C N 3"]) -> Cameras:
    """The way for each camera under which the views meet best."""
    if all(len(own) == 1 for own in ways):
        return joined([own[0] for own in ways])
    if len(ways) < 2:
        raise InputError("the video is turned a quarter from its calibration, and one view can't show which way.")
    keypoints = keypoints[:: 1 + len(keypoints) // 50]

    def gap(a: int, first: Cameras, b: int, second: Cameras) -> float:
        pair = joined([first, second])
        own = keypoints[:, [a, b]]
        gaps = ray_gaps(pair, rays(pair, own[..., :2]), 0)[:, 1]
        return float(np.nan_to_num(known_median(np.where((own[..., 2] > 0).all(1), gaps, np.nan).ravel(), 0), nan=1))

    gaps = {
        (a, b): np.array([[gap(a, x, b, y) for y in ways[b]] for x in ways[a]])
        for a, b in combinations(range(len(ways)), 2)
    }
    gaps |= {(b, a): table.T for (a, b), table in gaps.items()}
    costs = [sum(gaps[a, b].min(1) for b in range(len(ways)) if b != a) for a in range(len(ways))]
    return joined([own[int(np.argmin(cost))] for own, cost in zip(ways, costs, strict=True)])


def _stretched(camera: Cameras, size: Float[np.ndarray, " 2"]) -> Cameras | None:
    """Codecs pad an image at its right and bottom to a multiple of 16, so a few pixels more or less are taken there."""
    scales = size / camera.size[0]
    if abs(scales[0] / scales[1] - 1) > LARGEST_CROP:
        return None
    scale = 1 if np.abs(scales - 1).max() <= LARGEST_CROP else scales.max()
    return cropped(camera, np.zeros(2), scale, (size[0], size[1]))

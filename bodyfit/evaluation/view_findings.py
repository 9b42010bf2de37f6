"""Findings about cameras: the likely reason why some keypoints are far from the fitted body."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.skeleton import SIDES
from bodyfit.capture.edits import Edit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.evaluation.findings import Finding, stretches
from bodyfit.evaluation.measures import on_hands, projected_keypoints
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import to_camera

CAMERA_AWAY = 0.03
HAND_AWAY = 0.03
"""Metres at the subject's distance by which a camera's or a hand's median keypoint must miss."""
TIMES_THE_OTHERS = 2.5
"""A camera must also miss by so many times as much as the others do."""
SHORTEST = 0.1
LONGEST_SHIFT = 0.3
"""Seconds: the shortest stretch that is listed, and the largest error of a camera's clock that is tried."""
LARGEST_PULL = 0.08
"""Metres of a camera's miss beyond which the robust loss lets go of it."""
SHARE_BESIDE_MARKERS = 0.1
"""How much say all the cameras have in a fit that has markers too."""


def of_views(fit: Fit, subject: Subject, take: TakeData, reprojection: Float[np.ndarray, "T C N"]) -> Iterator[Finding]:
    """Stretches in which one camera disagrees with the fit, or a hand does with every camera.

    Args:
        fit: The fit to judge.
        subject: As it was used.
        take: As it was fitted, with views.
        reprojection: Pixels from each keypoint to its site. NaN where it was not detected.
    """
    views = take.views
    assert views is not None
    hands = on_hands(take)
    depths = np.abs(to_camera(views.cameras, fit.joints[:, :1])[..., 2])
    metres = reprojection * (depths / views.cameras.focal.mean(1)[:, None]).astype(np.float32)
    by_camera = known_median(metres if hands.all() else metres[..., ~hands], axis=2)
    say = (SHARE_BESIDE_MARKERS if take.markers.labels else 1) / len(views.camera_names)
    for camera, name in enumerate(views.camera_names):
        misses = by_camera[:, camera]
        others = np.nan_to_num(known_median(np.delete(by_camera, camera, 1), axis=1))
        for first, last in stretches((misses > CAMERA_AWAY) & (misses > TIMES_THE_OTHERS * others), fit.fps, SHORTEST):
            cause, detail = _camera_fault(fit, subject, take, camera, first, last)
            error = say * min(np.nanmedian(misses[first:last]), LARGEST_PULL)
            worst = first + int(np.nanargmax(misses[first:last]))
            edit = Edit("drop", (name,), first, last)
            yield Finding(first, last, cause, f"{name} {detail}", error, edits=(edit,), worst=worst, camera=name)
    if not hands.any():
        return
    for side in SIDES:
        points = hands & np.char.startswith(views.names, side)
        misses = np.fmin.reduce(known_median(metres[..., points], axis=2), axis=1)
        for first, last in stretches(misses > HAND_AWAY, fit.fps, SHORTEST):
            worst = first + int(np.nanargmax(misses[first:last]))
            detail = f"The {side} hand is {1000 * misses[worst]:.0f} mm or more from its keypoints in every camera."
            error = np.nanmedian(misses[first:last])
            options = ("--lambda", "keypoints=3")
            wrist = (f"{side}_wrist",)
            yield Finding(first, last, "hand off track", detail, error, options, worst=worst, culprits=wrist)


def _camera_fault(fit: Fit, subject: Subject, take: TakeData, camera: int, first: int, last: int) -> tuple[str, str]:
    """A title and a sentence, by whether exchanging left and right or shifting in time would mend the view."""
    views = take.views
    reach = round(LONGEST_SHIFT * fit.fps)
    assert views is not None
    rows = np.arange(first, last, 1 + (last - first) // 30)
    shifts = np.arange(-reach, reach + 1, 1 + reach // 20)
    detected = np.where(views.confidence[rows, camera, :, None] > 0, views.pixels[rows, camera], np.nan)
    times = np.clip(np.r_[0, shifts][:, None] + rows, 0, len(fit) - 1)
    pixels = projected_keypoints(fit, subject, take, times.ravel())[:, camera].reshape(len(times), *detected.shape)

    def miss(projected: np.ndarray) -> np.ndarray:
        return np.nanmean(np.minimum(np.linalg.norm(projected - detected, axis=-1), 200), axis=(-2, -1))

    as_is = miss(pixels[0])
    shifted = miss(pixels[1:])
    if miss(pixels[0][:, mirror_order(views.names)]) < 0.6 * as_is:
        return "left and right swapped", "has the subject's left and right the wrong way round."
    if shifted.min() < 0.6 * as_is:
        shift = shifts[shifted.argmin()] / fit.fps
        return "camera out of sync", f"shows the subject {abs(shift):.2f} s too {'early' if shift > 0 else 'late'}."
    detail = f"misses the fit by {as_is:.0f} px, unlike the others."
    if last - first > 0.8 * len(fit):
        return "camera miscalibrated", f"{detail} Calibrate it again."
    return "bad view", f"{detail} Was it bumped, or did it see someone else?"

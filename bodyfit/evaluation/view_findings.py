"""Why keypoints are away from the fit."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.skeleton import SIDES
from bodyfit.capture.edits import Edit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.evaluation.findings import Finding, stretches
from bodyfit.evaluation.measures import on_hands, projected_keypoints
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import to_camera

CAMERA_AWAY = 0.03
OTHERS = 2.5
HAND_AWAY = 0.03
"""Metres at the subject's distance. A camera must also miss by so many times as much as the others do."""
SHORTEST = 0.1
LONGEST_SHIFT = 0.3


def of_views(fit: Fit, subject: Subject, take: Take, reprojection: Float[np.ndarray, "T C N"]) -> Iterator[Finding]:
    views = take.views
    hands = on_hands(take)
    assert views is not None
    depths = np.abs(to_camera(views.cameras, fit.joints[:, :1])[..., 2])
    metres = reprojection * (depths / views.cameras.focal.mean(1)[:, None]).astype(np.float32)
    by_camera = known_median(metres[..., ~hands] if not hands.all() else metres, axis=2)
    for camera, name in enumerate(views.camera_names):
        own = by_camera[:, camera]
        others = np.nan_to_num(known_median(np.delete(by_camera, camera, 1), axis=1))
        for first, last in stretches((own > CAMERA_AWAY) & (own > OTHERS * others), fit.fps, SHORTEST):
            cause, detail = _camera_fault(fit, subject, take, camera, first, last)
            size = np.nanmedian(own[first:last]) / CAMERA_AWAY
            edit = Edit("drop", (name,), first, last)
            yield Finding(
                first,
                last,
                cause,
                f"{name} {detail}",
                1.5 * size,
                edits=(edit,),
                camera=name,
                worst=first + int(np.nanargmax(own[first:last])),
            )
    for side in SIDES if hands.any() else ():
        points = hands & np.char.startswith(views.names, side)
        away = np.fmin.reduce(known_median(metres[..., points], axis=2), axis=1)
        for first, last in stretches(away > HAND_AWAY, fit.fps, SHORTEST):
            worst = first + int(np.nanargmax(away[first:last]))
            detail = f"The {side} hand is {1000 * away[worst]:.0f} mm or more from its keypoints in every camera."
            yield Finding(
                first,
                last,
                "hand off track",
                detail,
                np.nanmedian(away[first:last]) / HAND_AWAY,
                ("--lambda", "keypoints=3"),
                worst=worst,
            )


def _camera_fault(fit: Fit, subject: Subject, take: Take, camera: int, first: int, last: int) -> tuple[str, str]:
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

    now = miss(pixels[0])
    later = miss(pixels[1:])
    if miss(pixels[0][:, mirror_order(views.names)]) < 0.6 * now:
        return "left and right swapped", "has the subject's left and right the wrong way round."
    if later.min() < 0.6 * now:
        shift = shifts[later.argmin()] / fit.fps
        return "camera out of sync", f"shows the subject {abs(shift):.2f} s too {'early' if shift > 0 else 'late'}."
    whole = last - first > 0.8 * len(fit)
    advice = " Calibrate it again." if whole else " Was it bumped, or did it see someone else?"
    return (
        "camera miscalibrated" if whole else "bad view",
        f"misses the fit by {now:.0f} px, unlike the others.{advice}",
    )

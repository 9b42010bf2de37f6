"""The hand report: the reprojection error of the hands' joints in every frame, by camera, finger and time."""

from typing import Any

import numpy as np
from jaxtyping import Float

from bodyfit.body.hands import HAND_POINTS
from bodyfit.body.skeleton import SIDES
from bodyfit.evaluation.measures import hand_joints
from bodyfit.render.pictures import contact_sheet
from bodyfit.report.hand_scores import FITTED, UNSEEN, HandScore
from bodyfit.report.sections.parts import Picture, Section, Shown, Table, mean, means_along, median, worst_index

FINGER_OF_POINT = np.array([point.removesuffix("_tip").rstrip("123") for point in HAND_POINTS])
FINGERS = tuple(dict.fromkeys(FINGER_OF_POINT.tolist()))


def hand_section(shown: Shown, score: HandScore | None) -> Section | None:
    """None if no hand was detected."""
    if score is None or not np.isfinite(score.errors).any():
        return None
    errors = score.errors
    cameras = score.views.camera_names
    by_hand = means_along(errors, -1)
    note = f"The distance in the image from each of a hand's 21 joints to its detection, scored against {score.basis}."
    if score.basis == FITTED:
        note += " That flatters the fit."
    if UNSEEN in score.basis:
        note += " A few stretches of two seconds were refitted for it. The pictures show the fit to all the cameras."
    note += " “Worst” is the largest mean over the row's joints, in one frame and one camera."

    def summary(part: Float[np.ndarray, "T C N"], names: tuple[str, ...] = cameras) -> dict[str, Any]:
        record: dict[str, Any] = {"mean, px": mean(part), "median, px": median(part)}
        means = means_along(part, -1)
        worst = worst_index(means)
        if worst:
            record["worst, px"] = float(means[worst])
            record["worst camera"] = names[worst[1]] if len(names) > 1 else None
            record["worst frame"] = shown.frame(worst[0])
            record["worst at, s"] = shown.seconds(worst[0])
        return record | {"frames scored, %": 100 * float(np.isfinite(means).any(1).mean())}

    def during(rows: slice) -> dict[str, Any]:
        record: dict[str, Any] = {f"{side} hand, px": mean(errors[rows, :, hand]) for hand, side in enumerate(SIDES)}
        worst = worst_index(by_hand[rows])
        if worst:
            record["worst, px"] = float(by_hand[rows][worst])
            record["worst hand"] = SIDES[worst[2]]
            record["worst camera"] = cameras[worst[1]]
            record["worst frame"] = shown.frame(rows.start + worst[0])
        return record

    fingers = {
        (side, finger): errors[:, :, hand][..., finger == FINGER_OF_POINT]
        for hand, side in enumerate(SIDES)
        for finger in FINGERS
    }
    by_camera = [
        {"camera": name, "hand": side} | summary(errors[:, [camera], hand], (name,))
        for camera, name in enumerate(cameras)
        for hand, side in enumerate(SIDES)
    ]
    by_finger = [{"hand": side, "finger": finger} | summary(part) for (side, finger), part in fingers.items()]
    by_both = shown.by_time(lambda rows: {f"{' '.join(key)}, px": mean(part[rows]) for key, part in fingers.items()})
    lines = {
        f"{name} {side}": by_hand[:, camera, hand]
        for camera, name in enumerate(cameras)
        for hand, side in enumerate(SIDES)
    }
    return Section(
        "hands",
        "Hands",
        note,
        [picture for hand in range(len(SIDES)) for picture in _worst_picture(shown, score, by_hand[..., hand], hand)],
        [shown.chart("Each hand's mean error in each camera", "px", lines)],
        [
            Table.of("hands", "By camera", by_camera),
            Table.of("fingers", "By finger", by_finger),
            Table.of("hand_times", "By time", shown.by_time(during)),
            Table.of("fingers_by_time", "Mean error by finger and time", by_both),
        ],
        {
            "hand_reprojection_px": mean(errors),
            "hand_reprojection_median_px": median(errors),
            "hand_reprojection_worst_px": float(np.nanmax(by_hand)),
            "hand_scored_on": score.basis,
        },
    )


def _worst_picture(shown: Shown, score: HandScore, errors: Float[np.ndarray, "T C"], hand: int) -> list[Picture]:
    """One hand in the frame and the camera in which it is worst. None if it was never detected."""
    worst = worst_index(errors)
    if worst is None:
        return []
    row, camera = worst
    joints = hand_joints(shown.saved.fit, row)[hand]
    tiles = shown.moment(row).hand_views(score.views, camera, SIDES[hand], joints, shown.photographs([row], [camera]))
    place = f"{score.views.camera_names[camera]}, {shown.when(row)}"
    return [
        Picture(contact_sheet(tiles, 2), f"The {SIDES[hand]} hand at its worst: {errors[worst]:.1f} px in {place}.")
    ]

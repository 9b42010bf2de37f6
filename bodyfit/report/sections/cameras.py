"""How far each camera's body keypoints are from the fit."""

import numpy as np

from bodyfit.evaluation.measures import on_hands
from bodyfit.geometry.arrays import known_median
from bodyfit.render.pictures import contact_sheet
from bodyfit.report.sections.parts import Picture, Section, Shown, Table, mean, median, worst_index

NOTE = (
    "The distance in the image from each keypoint of the body to its site on the fit, on the keypoints that were "
    "fitted. A frame's error is the median over its keypoints."
)


def camera_section(shown: Shown) -> Section | None:
    """None if the take has no views of the body."""
    take = shown.saved.take
    if take.views is None:
        return None
    misses = shown.inspection.reprojection[..., ~on_hands(take)]
    by_frame = known_median(misses, axis=2)
    worst = worst_index(by_frame)
    if worst is None:
        return None
    names = take.views.camera_names
    records = []
    for camera, name in enumerate(names):
        record = {"camera": name, "mean, px": mean(misses[:, camera]), "median, px": median(misses[:, camera])}
        for row in worst_index(by_frame[:, camera]) or ():
            record["worst, px"] = float(by_frame[row, camera])
            record["worst frame"] = shown.frame(row)
            record["worst at, s"] = shown.seconds(row)
        records.append(record | {"frames seen, %": 100 * float(np.isfinite(by_frame[:, camera]).mean())})
    row, camera = worst
    tiles = shown.moment(row).tiles(shown.photographs([row]))
    caption = f"The largest error of any camera: {by_frame[worst]:.1f} px in {names[camera]}, {shown.when(row)}."
    return Section(
        "cameras",
        "Cameras",
        NOTE,
        [Picture(contact_sheet(tiles, 4), caption)],
        [shown.chart("The body's error in each camera", "px", dict(zip(names, by_frame.T, strict=True)))],
        [Table.of("cameras", "By camera", records)],
        {"body_reprojection_px": mean(misses)},
    )

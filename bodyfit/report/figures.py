"""The figures that sum up a fit on the report's pages, each with what it means."""

from typing import NamedTuple


class Figure(NamedTuple):
    title: str
    unit: str
    meaning: str
    digits: int = 1


FIGURES = {
    "score": Figure(
        "likely error",
        "mm",
        "How far off the worst joint is likely to be, in the worst quarter second that is not yet judged. "
        "It comes from the error bars and from the findings that are not repaired.",
        0,
    ),
    "joint_error_mm": Figure("expected error", "mm", "The body joints' median error bar.", 0),
    "residual_mm": Figure("residual", "mm", "The mean distance from the recorded markers to their sites on the fit."),
    "marker_surface_mm": Figure(
        "marker–surface", "mm", "The skin markers' mean distance from the mesh. Expect their stand-off, not zero."
    ),
    "standoff_deviation_mm": Figure("off stand-off", "mm", "How far that distance is from the stand-off, on average."),
    "wand_surface_mm": Figure("wands", "mm", "The mean distance from the mesh of the markers that are on wands."),
    "hand_reprojection_px": Figure("hands", "px", "The mean distance from the hands' joints to their detections."),
    "body_reprojection_px": Figure("body", "px", "The mean distance from the body's keypoints to their sites."),
    "penetration_cm3": Figure("penetration", "cm³", "How much of the body is inside itself, in a sample of frames."),
    "overlap_with_others_cm3": Figure("inside others", "cm³", "How much of it is inside other people, likewise."),
    "jitter_m_s2": Figure("jitter", "m/s²", "The joints' mean acceleration, true movement included."),
    "foot_sliding_mm_s": Figure("sliding", "mm/s", "The feet's mean speed while they are planted.", 0),
    "floor_penetration_mm": Figure(
        "in the floor", "mm", "The mean depth of the mesh's lowest vertex beneath the floor."
    ),
    "deepest_in_floor_mm": Figure("deepest in the floor", "mm", "The greatest depth of any vertex in any frame."),
    "stance_height_mm": Figure("stance height", "mm", "The mean height of a planted foot above the floor."),
    "unconverged_frames": Figure("unconverged", "frames", "Frames in which the solver ran out of steps.", 0),
}
"""By their columns in summary.csv."""
ON_SESSION_PAGE = (
    *("residual_mm", "marker_surface_mm", "hand_reprojection_px", "body_reprojection_px", "penetration_cm3"),
    *("jitter_m_s2", "foot_sliding_mm_s", "floor_penetration_mm", "unconverged_frames"),
)
COLUMNS = (
    "take subject frames seconds score likely_cause suspect_seconds repairs review residual_mm marker_surface_mm "
    "marker_surface_median_mm standoff_deviation_mm hand_reprojection_px hand_reprojection_median_px hand_scored_on "
    "body_reprojection_px penetration_cm3 jitter_m_s2 foot_sliding_mm_s floor_penetration_mm unconverged_frames "
    "no_data_frames little_data_frames off_track_frames error overlap_with_others_cm3 "
    "joint_error_mm doubtful_frames wand_surface_mm hand_reprojection_worst_px warning "
    "deepest_in_floor_mm stance_height_mm"
)
"""Of summary.csv."""

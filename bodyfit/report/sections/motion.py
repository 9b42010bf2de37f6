"""The sections that need no recorded data: error bars, joint angles, and contact with the floor, itself and others."""

import numpy as np

from bodyfit.biomechanics.angles import joint_angles
from bodyfit.body.skeleton import BODY_JOINT_COUNT, LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.capture.fit import Status
from bodyfit.evaluation.inspection import sample_rows
from bodyfit.evaluation.surface import overlap_between
from bodyfit.geometry.meshes import Mesh
from bodyfit.report.sections.parts import Section, Shown, mean, median

OVERLAP_FRAMES = (70, 8, 80)
"""One frame in so many is measured, but at least and at most so many."""
ERROR_BARS = (
    "How far the least certain joint of each limb is expected to be from the truth, given the data that there are. It "
    "assumes that the labels are right. Joints that no marker or keypoint was meant to show are left out."
)
ANGLES = (
    "In the ISB's conventions, from the anatomical position. A curve has a gap where its segments have no data. "
    "The command “bodyfit export --format csv” writes every angle in every frame."
)


def error_bar_section(shown: Shown) -> Section | None:
    """None for a fit that has no error bars."""
    errors = 1000 * shown.saved.fit.joint_error[:, :BODY_JOINT_COUNT]
    if not np.isfinite(errors).any():
        return None
    limbs = np.where(shown.inspection.equipped, LIMB_OF_JOINT, -1)[:BODY_JOINT_COUNT]
    lines = {
        name.replace("_", " "): errors[:, limbs == limb].max(1) for limb, name in enumerate(LIMB_NAMES) if limb in limbs
    }
    charts = [shown.chart("Expected error", "mm", lines)] if lines else []
    return Section("error-bars", "Error bars", ERROR_BARS, charts=charts, figures={"joint_error_mm": median(errors)})


def angle_section(shown: Shown) -> Section | None:
    """None if the data show no joint."""
    angles = joint_angles(shown.saved.fit)
    curves = {name.replace("_", " "): values for name, values in angles.items() if np.isfinite(values).any()}
    if not curves:
        return None
    return Section("angles", "Joint angles", ANGLES, charts=[shown.curves("Angle", "degrees", curves)])


def contact_section(shown: Shown) -> Section:
    saved = shown.saved
    fit = saved.fit
    rows, volumes = shown.inspection.penetration
    note = (
        f"Penetration is area times depth on a coarse mesh, in {len(rows)} frames. Creases, as at the hip, don't count."
    )
    section = Section("contact", "Floor and contact", note, figures={"penetration_cm3": 1e6 * volumes.mean()})
    if not fit.has_floor:
        section.note += (
            f" No floor was found, so none is drawn and nothing touches it. Up is taken to be {fit.up_axis}."
        )
    parts = zip(fit.contact_names.tolist(), fit.contact.T, strict=True)
    touching = {name.replace("_", " "): is_down for name, is_down in parts if is_down.any()}
    if touching:
        section.charts.append(shown.chart("What touches the floor", "", touching, kind="spans"))
    ground = shown.inspection.ground
    if ground:
        section.figures["foot_sliding_mm_s"] = mean(1000 * ground.sliding)
        section.figures["floor_penetration_mm"] = mean(1000 * ground.depth)
        section.figures["deepest_in_floor_mm"] = 1000 * float(ground.depth.max())
        section.figures["stance_height_mm"] = mean(1000 * ground.hover)
        lines = {"deepest vertex": 1000 * ground.depth, "planted foot": 1000 * np.fmax.reduce(ground.hover, axis=1)}
        section.charts.append(shown.chart("Depth in the floor, and height above it", "mm", lines, ground.frames))
    section.charts.append(shown.chart("The body inside itself", "cm³", {"penetration": 1e6 * volumes}, rows))
    if saved.company:
        rows = sample_rows(fit, OVERLAP_FRAMES)
        overlaps = np.zeros(len(rows))
        for index in np.flatnonzero(fit.status[rows] & Status.NO_DATA.value == 0):
            mesh = Mesh(fit.vertices(rows[index])[0], fit.faces)
            overlaps[index] = 1e6 * sum(overlap_between(mesh, other) for other in saved.others_at(rows[index]))
        section.figures["overlap_with_others_cm3"] = overlaps.mean()
        section.charts.append(shown.chart("The body inside other people", "cm³", {"overlap": overlaps}, rows))
    return section

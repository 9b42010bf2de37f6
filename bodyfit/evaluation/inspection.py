"""Measuring one fit for the QA report: its figures, tables, charts and findings. Lengths are in millimetres."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import BODY_JOINT_COUNT, SIDES
from bodyfit.capture.fit import Status
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.collision.parts import PART_NAMES, PART_OF_JOINT
from bodyfit.evaluation import findings, measures, surface
from bodyfit.evaluation.ground import ground
from bodyfit.evaluation.marker_findings import of_markers
from bodyfit.evaluation.view_findings import of_views
from bodyfit.geometry.arrays import known_median, summarise_finite
from bodyfit.geometry.meshes import Mesh

SURFACE_FRAMES = (40, 4, 200)
PENETRATION_FRAMES = (70, 3, 80)
CONTACT_FRAMES = (70, 8, 80)
"""One frame in so many is measured, but at least and at most so many."""
CHART_POINTS = 400


class Inspection(NamedTuple):
    """What a take's page shows."""

    figures: dict[str, Any]
    """A row of summary.csv."""
    tables: dict[str, list[dict[str, Any]]]
    charts: dict[str, dict[str, Any]]
    """Each has `frames`, and `lines` by name."""
    findings: list[findings.Finding]


def sample_rows(fit: Fit, rule: tuple[int, int, int]) -> np.ndarray:
    """Evenly spaced rows to measure. `rule` is: one in so many, but at least and at most so many."""
    one_in, fewest, most = rule
    return measures.spread_frames(fit, int(np.clip(len(fit) // one_in, fewest, most)))


def regions_of(fit: Fit, subject: Subject) -> np.ndarray:
    """Each marker's part of the body, without its side."""
    parts = PART_OF_JOINT[site_joints(fit.body, [subject.markers[label].site for label in fit.marker_labels])]
    return np.array(
        [PART_NAMES[part].removeprefix("left_").removeprefix("right_").replace("_", " ") for part in parts], str
    )


def inspect(
    fit: Fit,
    subject: Subject,
    take: TakeData,
    repairs: Sequence[findings.Finding],
    hands: Float[np.ndarray, "T C 2 21"] | None,
    cameras: Sequence[str],
) -> Inspection:
    """Measure a fit against its recording, and rank the stretches that need a look.

    Args:
        fit: The fit to measure.
        subject: As it was used.
        take: As it was fitted, after edits and repairs.
        repairs: Findings for what the repair did.
        hands: The reprojection error of the hands' joints in pixels, or None.
        cameras: The names of the cameras in `hands`.
    """
    result = Inspection({}, {}, {}, [])
    residuals = measures.residuals(fit, take)
    causes = [*findings.of_status(fit), *repairs, *of_markers(fit, subject, take, residuals)]
    if take.markers.labels:
        _add_marker_measures(result, fit, subject, take, 1000 * residuals)
    if take.views:
        misses = measures.reprojection(fit, subject, take)
        body = misses[..., ~measures.on_hands(take)]
        causes += of_views(fit, subject, take, misses)
        result.figures["body_reprojection_px"] = summarise_finite(np.mean, body)
        result.charts["views"] = _chart(dict(zip(take.views.camera_names, known_median(body, axis=2).T, strict=True)))
    if hands is not None and np.isfinite(hands).any():
        _add_hand_measures(result, hands, cameras)

    frames = sample_rows(fit, PENETRATION_FRAMES)
    floor = ground(fit, subject, take)
    volumes = surface.coarse_penetration(fit, frames)
    result.figures.update(
        penetration_cm3=1e6 * volumes.mean(), penetration_frames=len(frames), jitter_m_s2=measures.jitter(fit)
    )
    result.figures["joint_error_mm"] = summarise_finite(np.median, 1000 * fit.joint_error[:, :BODY_JOINT_COUNT])
    result.charts["penetration"] = _chart({"penetration": 1e6 * volumes}, frames)
    if floor:
        result.figures.update(
            foot_sliding_mm_s=summarise_finite(np.mean, 1000 * floor.sliding),
            floor_penetration_mm=1000 * floor.depth.mean(),
        )
        result.figures.update(deepest_in_floor_mm=1000 * floor.depth.max(), floor_height_mm=1000 * floor.floor)
        result.charts["floor"] = _chart({"beneath the floor": 1000 * floor.depth}, floor.frames)
    result.figures.update(
        {f"{flag.name.lower()}_frames": int(np.count_nonzero(fit.status & flag.value)) for flag in Status if flag.name}
    )
    symptoms = [*findings.of_motion(fit, take.markers.positions), *findings.of_contact(fit, frames, volumes, floor)]
    symptoms += findings.of_uncertainty(fit)
    result.findings.extend(findings.rank_findings(causes, symptoms, fit.fps))
    return result


def inspect_contact(result: Inspection, fit: Fit, others_at: Callable[[int], Sequence[Mesh]]) -> None:
    """Add to `result` how far the subject is inside other people, whose meshes `others_at` gives for a row."""
    frames = sample_rows(fit, CONTACT_FRAMES)
    volumes = np.zeros(len(frames))
    for index in np.flatnonzero(fit.status[frames] & Status.NO_DATA.value == 0):
        mesh = Mesh(fit.vertices(frames[index])[0], fit.faces)
        volumes[index] = 1e6 * sum(surface.overlap_between(mesh, other) for other in others_at(frames[index]))
    result.figures["overlap_with_others_cm3"] = volumes.mean()
    result.charts["overlap"] = _chart({"inside other people": volumes}, frames)


def _add_marker_measures(
    result: Inspection, fit: Fit, subject: Subject, take: TakeData, residuals: Float[np.ndarray, "T K"]
) -> None:
    frames = sample_rows(fit, SURFACE_FRAMES)
    labels = np.array(take.markers.labels)
    regions = regions_of(fit, subject)
    signed = 1000 * surface.marker_surface(fit, take, frames)
    wands = np.array([not subject.markers[label].on_skin for label in labels])
    distances = np.abs(signed)
    deviations = np.where(wands, np.nan, np.abs(signed - 1000 * subject.given.standoff))

    def figures(columns: np.ndarray) -> dict[str, float | None]:
        return {
            "residual_mm": summarise_finite(np.mean, residuals[:, columns]),
            "marker_surface_mm": summarise_finite(np.mean, distances[:, columns]),
            "marker_surface_median_mm": summarise_finite(np.median, distances[:, columns]),
            "standoff_deviation_mm": summarise_finite(np.mean, deviations[:, columns]),
        }

    result.figures.update(figures(np.arange(len(labels))), surface_frames=len(frames))
    result.tables["regions"] = [
        {"name": region} | figures(regions == region) for region in dict.fromkeys(regions.tolist())
    ]
    result.tables["markers"] = [
        {
            "name": f"{label} (wand)" if subject.markers[label].wand else label,
            "region": str(regions[column]),
            "missing": np.isnan(residuals[:, column]).mean(),
        }
        | figures(labels == label)
        for column, label in enumerate(labels.tolist())
    ]
    by_region = np.argsort(regions, kind="stable")
    result.charts["residuals"] = _chart({str(labels[column]): residuals[:, column] for column in by_region})
    over_time = {
        "mean": np.ma.masked_invalid(distances).mean(1).filled(np.nan),
        "median": known_median(distances, axis=1),
        "off the stand-off": np.ma.masked_invalid(deviations).mean(1).filled(np.nan),
    }
    result.charts["surface"] = _chart(over_time, frames)


def _add_hand_measures(result: Inspection, hands: Float[np.ndarray, "T C 2 21"], cameras: Sequence[str]) -> None:
    result.figures.update(
        hand_reprojection_px=summarise_finite(np.mean, hands),
        hand_reprojection_median_px=summarise_finite(np.median, hands),
    )
    by_frame = np.ma.masked_invalid(hands).mean(-1).filled(np.nan)
    rows = []
    lines = {}
    for camera, name in enumerate(cameras):
        for hand, side in enumerate(SIDES):
            errors = hands[:, camera, hand]
            rows.append(
                {
                    "name": f"{name}, {side} hand",
                    "mean": summarise_finite(np.mean, errors),
                    "median": summarise_finite(np.median, errors),
                    "seen": np.isfinite(errors).any(1).mean(),
                }
            )
            lines[f"{name} {side}"] = by_frame[:, camera, hand]
    result.tables["hands"] = rows
    result.charts["hands"] = _chart(lines)


def _chart(lines: dict[str, Float[np.ndarray, " N"]], frames: np.ndarray | None = None) -> dict[str, Any]:
    """Lines thinned to `CHART_POINTS`. Each point is the worst of its frames, so that no spike is lost."""
    table = np.array(list(lines.values()), float)
    starts = np.arange(0, table.shape[1], 1 + table.shape[1] // CHART_POINTS)
    worst = np.round(np.fmax.reduceat(table, starts, axis=1), 1)
    values = np.where(np.isfinite(worst), worst.astype(object), np.array(None)).tolist()
    return {
        "frames": (starts if frames is None else frames[starts]).tolist(),
        "lines": list(zip(lines, values, strict=True)),
    }

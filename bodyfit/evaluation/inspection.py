"""All that the QA report says of one fit. Lengths are in millimetres."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import SIDES
from bodyfit.capture.fit import Status
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.collision.parts import PART_NAMES, PART_OF_JOINT
from bodyfit.evaluation import findings, measures, surface
from bodyfit.evaluation.ground import ground
from bodyfit.evaluation.marker_findings import of_markers
from bodyfit.evaluation.view_findings import of_views
from bodyfit.geometry.arrays import known_median, of_known
from bodyfit.geometry.meshes import Mesh

SURFACE_FRAMES = (40, 4, 200)
PENETRATION_FRAMES = (70, 3, 80)
CONTACT_FRAMES = (70, 8, 80)
"""One frame in so many is measured, but at least and at most so many."""
CHART_POINTS = 400


class Inspection(NamedTuple):
    figures: dict[str, Any]
    """A row of summary.csv."""
    tables: dict[str, list[dict[str, Any]]]
    charts: dict[str, dict[str, Any]]
    """Each has `frames`, and `lines` by name."""
    findings: list[findings.Finding]


def sampled(fit: Fit, rule: tuple[int, int, int]) -> np.ndarray:
    return measures.spread_frames(fit, int(np.clip(len(fit) // rule[0], rule[1], rule[2])))


def regions_of(fit: Fit, subject: Subject) -> np.ndarray:
    """Each marker's part of the body, without its side."""
    parts = PART_OF_JOINT[site_joints(fit.body, [subject.markers[label].site for label in fit.marker_labels])]
    return np.array(
        [PART_NAMES[part].removeprefix("left_").removeprefix("right_").replace("_", " ") for part in parts], str
    )


def inspect(
    fit: Fit,
    subject: Subject,
    take: Take,
    repairs: Sequence[findings.Finding],
    hands: Float[np.ndarray, "T C 2 21"] | None,
    cameras: Sequence[str],
) -> Inspection:
    """`hands` is the reprojection error in pixels, in the cameras named."""
    result = Inspection({}, {}, {}, [])
    residuals = measures.residuals(fit, take)
    causes = [*findings.of_status(fit), *repairs, *of_markers(fit, subject, take, residuals)]
    if take.markers.labels:
        _markers(result, fit, subject, take, 1000 * residuals)
    if take.views:
        misses = measures.reprojection(fit, subject, take)
        body = misses[..., ~measures.on_hands(take)]
        causes += of_views(fit, subject, take, misses)
        result.figures["body_reprojection_px"] = of_known(np.mean, body)
        result.charts["views"] = _chart(dict(zip(take.views.camera_names, known_median(body, axis=2).T, strict=True)))
    if hands is not None and np.isfinite(hands).any():
        _hands(result, hands, cameras)

    frames = sampled(fit, PENETRATION_FRAMES)
    floor = ground(fit, subject, take)
    volumes = surface.coarse_penetration(fit, frames)
    result.figures.update(
        penetration_cm3=1e6 * volumes.mean(), penetration_frames=len(frames), jitter_m_s2=measures.jitter(fit)
    )
    result.charts["penetration"] = _chart({"penetration": 1e6 * volumes}, frames)
    if floor:
        result.figures.update(
            foot_sliding_mm_s=of_known(np.mean, 1000 * floor.sliding), floor_penetration_mm=1000 * floor.depth.mean()
        )
        result.figures.update(deepest_in_floor_mm=1000 * floor.depth.max(), floor_height_mm=1000 * floor.floor)
        result.charts["floor"] = _chart({"beneath the floor": 1000 * floor.depth}, floor.frames)
    result.figures.update(
        {f"{flag.name.lower()}_frames": int(np.count_nonzero(fit.status & flag.value)) for flag in Status if flag.name}
    )
    symptoms = [*findings.of_motion(fit, take.markers.positions), *findings.of_contact(fit, frames, volumes, floor)]
    result.findings.extend(findings.ranked(causes, symptoms, fit.fps))
    return result


def inspect_contact(result: Inspection, fit: Fit, others_at: Callable[[int], Sequence[Mesh]]) -> None:
    """Adds how far they are inside the other people of the take."""
    frames = sampled(fit, CONTACT_FRAMES)
    volumes = np.zeros(len(frames))
    for index in np.flatnonzero(fit.status[frames] & Status.NO_DATA.value == 0):
        own = Mesh(fit.vertices(frames[index])[0], fit.faces)
        volumes[index] = 1e6 * sum(surface.overlap_between(own, other) for other in others_at(frames[index]))
    result.figures["overlap_with_others_cm3"] = volumes.mean()
    result.charts["overlap"] = _chart({"inside other people": volumes}, frames)


def _markers(result: Inspection, fit: Fit, subject: Subject, take: Take, residuals: Float[np.ndarray, "T K"]) -> None:
    frames = sampled(fit, SURFACE_FRAMES)
    labels = np.array(take.markers.labels)
    regions = regions_of(fit, subject)
    signed = 1000 * surface.marker_surface(fit, take, frames)
    wands = np.array([subject.markers[label].wand for label in labels])
    distances = np.abs(signed)
    deviations = np.where(wands, np.nan, np.abs(signed - 1000 * subject.given.standoff))

    def figures(columns: np.ndarray) -> dict[str, float | None]:
        return {
            "residual_mm": of_known(np.mean, residuals[:, columns]),
            "marker_surface_mm": of_known(np.mean, distances[:, columns]),
            "marker_surface_median_mm": of_known(np.median, distances[:, columns]),
            "standoff_deviation_mm": of_known(np.mean, deviations[:, columns]),
        }

    result.figures.update(figures(np.arange(len(labels))), surface_frames=len(frames))
    result.tables["regions"] = [
        {"name": region} | figures(regions == region) for region in dict.fromkeys(regions.tolist())
    ]
    result.tables["markers"] = [
        {
            "name": label + " (wand)" * bool(wands[column]),
            "region": str(regions[column]),
            "missing": np.isnan(residuals[:, column]).mean(),
        }
        | figures(labels == label)
        for column, label in enumerate(labels.tolist())
    ]
    result.charts["residuals"] = _chart(
        {
            label: residuals[:, column]
            for column in np.argsort(regions, kind="stable")
            for label in [str(labels[column])]
        }
    )
    over_time = {
        "mean": np.ma.masked_invalid(distances).mean(1).filled(np.nan),
        "median": known_median(distances, axis=1),
    }
    result.charts["surface"] = _chart(
        over_time | {"off the stand-off": np.ma.masked_invalid(deviations).mean(1).filled(np.nan)}, frames
    )


def _hands(result: Inspection, hands: Float[np.ndarray, "T C 2 21"], cameras: Sequence[str]) -> None:
    result.figures.update(
        hand_reprojection_px=of_known(np.mean, hands), hand_reprojection_median_px=of_known(np.median, hands)
    )
    result.tables["hands"] = [
        {
            "name": f"{name}, {side} hand",
            "mean": of_known(np.mean, own),
            "median": of_known(np.median, own),
            "seen": np.isfinite(own).any(1).mean(),
        }
        for camera, name in enumerate(cameras)
        for index, side in enumerate(SIDES)
        for own in [hands[:, camera, index]]
    ]
    by_frame = np.ma.masked_invalid(hands).mean(-1).filled(np.nan)
    result.charts["hands"] = _chart(
        {f"{name} {side}": by_frame[:, c, s] for c, name in enumerate(cameras) for s, side in enumerate(SIDES)}
    )


def _chart(lines: dict[str, Float[np.ndarray, " N"]], frames: np.ndarray | None = None) -> dict[str, Any]:
    """Each point is the worst of the frames that it stands for, so that no spike is lost."""
    table = np.array(list(lines.values()), float)
    starts = np.arange(0, table.shape[1], 1 + table.shape[1] // CHART_POINTS)
    worst = np.round(np.fmax.reduceat(table, starts, axis=1), 1)
    values = np.where(np.isfinite(worst), worst.astype(object), np.array(None)).tolist()
    return {
        "frames": (starts if frames is None else frames[starts]).tolist(),
        "lines": list(zip(lines, values, strict=True)),
    }

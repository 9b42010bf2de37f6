"""What the last re-run of a take changed: its settings, its figures, its findings and its joints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_NAMES
from bodyfit.capture.wording import listing
from bodyfit.evaluation.findings import Finding, stretches
from bodyfit.report.sections.parts import Section, Shown, Table
from bodyfit.report.versions import describe_versions
from bodyfit.session.judging import Review
from bodyfit.session.saved import SavedFit

MOVED = 1.0
"""Millimetres by which a joint must differ for its frame to count as changed."""
MOST_LISTED = 40


def change_section(shown: Shown, earlier: SavedFit) -> Section:
    """Set a fit against the one whose place it took. Reviewers' marks play no part."""
    saved = shown.saved
    before = Review(earlier, ())
    now = Review(saved, ())
    now_name, earlier_name = describe_versions([saved.path, earlier.path])
    section = Section("changes", "What the last re-run changed", f"Before: {earlier_name}. Now: {now_name}.")
    records = []
    for (title, old), new in zip(_figures(before).items(), _figures(now).values(), strict=True):
        if old is not None and new is not None:
            records.append({"figure": title, "before": old, "now": new, "change": new - old})
    section.tables.append(Table.of("changed_figures", "Figures", records))
    findings = [*_only_in(before, now, "gone"), *_only_in(now, before, "new")]
    if findings:
        section.tables.append(Table.of("changed_findings", "Findings that went or came", findings))

    first = max(saved.first_row, earlier.first_row)
    last = min(fit.first_row + len(fit.fit) for fit in (saved, earlier))
    if first < last and saved.fit.fps == earlier.fit.fps:
        rows = np.arange(first, last) - saved.first_row
        earlier_joints = earlier.fit.joints[first - earlier.first_row : last - earlier.first_row, :BODY_JOINT_COUNT]
        moves = 1000 * np.linalg.norm(saved.fit.joints[rows, :BODY_JOINT_COUNT] - earlier_joints, axis=-1)
        lines = {"the joint that moved most": moves.max(1), "mean of the body joints": moves.mean(1)}
        section.charts.append(shown.chart("How far the joints moved", "mm", lines, rows))
        spans = [f"{first + start}:{first + stop}" for start, stop in stretches(moves.max(1) > MOVED, saved.fit.fps)]
        row, joint = np.unravel_index(moves.argmax(), moves.shape)
        if spans:
            name = JOINT_NAMES[joint].replace("_", " ")
            section.note += f" Joints moved by over {MOVED:g} mm in frames {listing(spans)}."
            section.note += f" The {name} moved most: {moves.max():.0f} mm in {shown.when(rows[row])}."
        else:
            section.note += f" No body joint moved by over {MOVED:g} mm."
    return section


def _figures(review: Review) -> dict[str, float | None]:
    quality = review.saved.summary.quality
    return {
        "likely error, mm": review.score,
        "time that needs a look, s": review.suspect_seconds,
        "residual, mm": quality.residual_mm,
        "body reprojection, median, px": quality.body_reprojection_px,
        "hand reprojection, median, px": quality.hand_reprojection_px,
        "jitter, m/s²": quality.jitter,
    }


def _only_in(review: Review, other: Review, change: str) -> list[dict[str, Any]]:
    """The findings of one fit for which the other has none with the same cause in any of the same frames."""

    def in_take(of_fit: Review) -> Sequence[Finding]:
        start = of_fit.saved.first_row
        return [found._replace(first=start + found.first, last=start + found.last) for found in of_fit.open_findings]

    theirs = in_take(other)
    return [
        {"change": change, "frames": f"{found.first}:{found.last}", "cause": found.cause, "detail": found.detail}
        for found in in_take(review)[:MOST_LISTED]
        if not any(found.cause == its.cause and found.overlaps(its) for its in theirs)
    ]

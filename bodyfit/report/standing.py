"""A reviewed fit as plain values. The report's pages and the viewer both show these, so they can't disagree."""

from typing import Any

from bodyfit.evaluation.findings import Finding
from bodyfit.session.judging import Review


def standing_of(review: Review) -> dict[str, Any]:
    """What a list of takes shows of one."""
    return {
        "score": review.score,
        "likely_cause": review.open_findings[0].cause if review.open_findings else "",
        "suspect_seconds": review.suspect_seconds,
        "review": review.standing,
    }


def details_of(review: Review) -> dict[str, Any]:
    """A take's findings, in the order of `review.findings`, and its marks. Frames are the take's."""
    saved = review.saved
    return {
        "name": saved.name,
        "key": saved.summary.key,
        "span": saved.summary.frames,
        "fps": review.assessment.fps,
        "verdict": review.verdict,
        "findings": [_finding_values(review, finding) for finding in review.findings],
        "accepted": review.spans(review.accepted),
        "rejected": review.spans(review.rejected),
        "marks": [mark.model_dump(mode="json") | {"is_current": mark in review.marks} for mark in review.all_marks],
    }


def _finding_values(review: Review, finding: Finding) -> dict[str, Any]:
    first, last = review.frames_of(finding)
    own = review.mark_on(finding)
    verdict = review.verdict_on(finding)
    return {
        "name": finding.name,
        "cause": finding.cause,
        "detail": finding.detail,
        "first": first,
        "last": last,
        "frames": f"{first}:{last}",
        "worst": first - finding.first + finding.shown_row,
        "error_mm": None if finding.repaired else 1000 * review.assessment.error_of(finding),
        "camera": finding.camera,
        "culprits": finding.culprits,
        "repaired": finding.repaired,
        "state": verdict.removeprefix("partly ") or ("repaired" if finding.repaired else "open"),
        "verdict": verdict,
        "own_verdict": own.verdict if own and own.verdict != "noted" else "",
        "note": own.note if own else "",
    }

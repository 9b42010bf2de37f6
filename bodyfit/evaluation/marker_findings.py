"""Why markers are away from their sites."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.placement import bind_subject, offset_turns
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.capture.edits import Edit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.evaluation.findings import Finding, stretches
from bodyfit.geometry.rotations import rotate, transpose

BRIEFLY_AWAY = 0.06
AWAY = 0.045
AWAY_FOR_LONG = 0.025
USUAL_RESIDUAL = 0.008
"""Metres from its site: for a moment, for longer, for seconds on end, and for the middling marker of a take."""
LONG_SECONDS = 1.5
SPIKE_SECONDS = 0.1


def of_markers(fit: Fit, subject: Subject, take: Take, residuals: Float[np.ndarray, "T K"]) -> Iterator[Finding]:
    if not np.isfinite(residuals).any():
        return
    usual = float(np.nanmedian(residuals))
    if usual > USUAL_RESIDUAL:
        detail = f"The middling marker is {1000 * usual:.0f} mm from its site. Another person, or markers put on again?"
        yield Finding(
            0, len(fit), "wrong subject", detail, 2 * usual / USUAL_RESIDUAL, ("--subject", f"{subject.name}_new")
        )
        return
    placed = bind_subject(fit.body, subject, take)
    away = residuals > AWAY
    labels = take.markers.labels
    for marker, own in enumerate(residuals.T):
        for first, last in stretches(own > AWAY_FOR_LONG, fit.fps, LONG_SECONDS):
            away[first:last, marker] |= own[first:last] > AWAY_FOR_LONG
    limbs = LIMB_OF_JOINT[placed.shows[: len(labels)].argmax(1)]

    # Swaps first, because a swapped pair would pass for a lost limb.
    for marker in np.flatnonzero(away.any(0)).tolist():
        for first, last in stretches(away[:, marker], fit.fps):
            rows = _some(first + np.flatnonzero(away[first:last, marker]))
            recorded = take.markers.positions[rows]
            sites = fit.markers[rows]
            crossed = np.linalg.norm(recorded[:, [marker]] - sites, axis=-1) + np.linalg.norm(
                recorded - sites[:, [marker]], axis=-1
            )
            votes = (crossed < 0.6 * (residuals[rows] + residuals[rows, marker, None])).mean(0)
            if votes[other := int(votes.argmax())] > 0.6:
                edit = Edit("swap", (labels[marker], labels[other]), first, last)
                away[first:last, [marker, other]] = False
                detail = f"{labels[marker]} and {labels[other]} are each nearer to the other's site."
                yield Finding(
                    first, last, "swapped labels", detail, 2 * residuals[rows, marker].mean() / AWAY, edits=(edit,)
                )
    for limb, name in enumerate(LIMB_NAMES):
        for first, last in stretches(away[:, limbs == limb].sum(1) > 1, fit.fps):
            own = np.nan_to_num(residuals[first:last]) * away[first:last] * (limbs == limb)
            worst = first + int(own.sum(1).argmax())
            away[first:last, limbs == limb] = False
            missed = ", ".join(np.array(labels)[own.any(0)])
            detail = f"The {name.replace('_', ' ')} is up to {1000 * own.max():.0f} mm from {missed}."
            yield Finding(
                first,
                last,
                "limb off track",
                detail,
                1.5 * own[own > 0].mean() / AWAY,
                ("--lambda", "body_prior=0.1"),
                worst=worst,
            )

    for marker in np.flatnonzero(away.any(0)).tolist():
        for first, last in stretches(away[:, marker], fit.fps):
            flagged = first + np.flatnonzero(away[first:last, marker])
            rows = _some(flagged)
            worst = int(flagged[residuals[flagged, marker].argmax()])
            if len(flagged) <= SPIKE_SECONDS * fit.fps and residuals[worst, marker] < BRIEFLY_AWAY:
                continue
            recorded = take.markers.positions[rows, marker]
            sites = fit.markers[rows, marker]
            misses = rotate(transpose(offset_turns(fit.body, placed, fit.pose(rows))[:, marker]), recorded - sites)
            shift = np.median(misses, axis=0)
            cause = "stray marker"
            edit = Edit("drop", (labels[marker],), first, last)
            if len(flagged) <= SPIKE_SECONDS * fit.fps:
                cause = "spike"
            elif recorded.std(0).sum() < 0.1 * sites.std(0).sum():
                cause = "stuck marker"
            elif residuals[worst, marker] < AWAY and first > fit.fps / 2 and last < len(fit) - fit.fps / 2:
                continue  # It came back, so it was the skin that moved.
            elif last - first > LONG_SECONDS * fit.fps and misses.std(0).sum() < 0.5 * np.linalg.norm(shift) < 0.1:
                cause = "moved marker"
                edit = edit._replace(action="move", shift_mm=tuple(np.round(1000 * shift).tolist()))
            detail = f"{labels[marker]} is up to {1000 * residuals[worst, marker]:.0f} mm from its site."
            yield Finding(
                first, last, cause, detail, max(1, residuals[flagged, marker].mean() / AWAY), edits=(edit,), worst=worst
            )


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // 60]

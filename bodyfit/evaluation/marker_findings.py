"""Findings about markers: the likely reason why some are far from their sites on the fitted body."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit
from bodyfit.body.placement import BoundSites, bind_subject, offset_jacobians
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.capture.edits import Edit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.evaluation.findings import Finding, stretches
from bodyfit.geometry.rotations import rotate, transpose

AWAY = 0.045
"""Metres from its site at which a marker is worth a look."""
SPIKE_SECONDS = 0.1
BRIEFLY_AWAY = 0.06
"""The same, for a marker that is away for `SPIKE_SECONDS` at most."""
LONG_SECONDS = 1.5
AWAY_FOR_LONG = 0.025
"""The same, for a marker that is away for `LONG_SECONDS` or more."""
USUAL_RESIDUAL = 0.008
"""The same, for the median of a whole take."""
USUAL_NOISE = 0.004
"""Of a skin marker. Those limits widen in proportion for a 3D keypoint that is noisier."""
PULL = 0.25
LARGEST_PULL = 0.025
"""A wrong marker takes its joint this share of the way with it, up to so many metres: the robust loss then lets go."""
LARGEST_LOSS = 0.2
"""Metres. When a limb's markers are further off than this, it is more likely they that are wrong than the limb."""


def of_markers(fit: Fit, subject: Subject, take: TakeData, residuals: Float[np.ndarray, "T K"]) -> Iterator[Finding]:
    """Explain each stretch in which markers are far from their sites.

    Swaps are looked for first, then limbs that are off track, then faults of one marker. Each claims the samples that
    it explains, since a swapped pair would otherwise pass for a lost limb.

    Args:
        fit: The fit to judge.
        subject: As it was used.
        take: As it was fitted.
        residuals: Metres from each marker to its site. NaN in gaps.
    """
    if not np.isfinite(residuals).any():
        return
    bound = bind_subject(fit.body, subject, take)
    as_skin_markers = residuals / np.maximum(bound.noise / USUAL_NOISE, 1)
    usual = float(np.nanmedian(residuals))
    if np.nanmedian(as_skin_markers) > USUAL_RESIDUAL:
        detail = f"The middling marker is {1000 * usual:.0f} mm from its site. Another person, or markers put on again?"
        options = ("--subject", f"{subject.name}_new")
        error = min(np.nanmedian(np.fmax.reduce(residuals, axis=1)), LARGEST_LOSS)
        yield Finding(0, len(fit), "wrong subject", detail, error, options)
        return
    away = as_skin_markers > AWAY
    for marker, of_marker in enumerate(as_skin_markers.T):
        for first, last in stretches(of_marker > AWAY_FOR_LONG, fit.fps, LONG_SECONDS):
            away[first:last, marker] |= of_marker[first:last] > AWAY_FOR_LONG
    yield from _swaps(fit, take, residuals, away)
    yield from _lost_limbs(fit, take, bound, residuals, away)
    yield from _single_markers(fit, take, bound, residuals, away)


def _swaps(fit: Fit, take: TakeData, residuals: np.ndarray, away: Bool[np.ndarray, "T K"]) -> Iterator[Finding]:
    """Pairs that are mostly much nearer to each other's sites. Their samples are cleared in `away`."""
    labels = take.markers.labels
    for marker in np.flatnonzero(away.any(0)).tolist():
        for first, last in stretches(away[:, marker], fit.fps):
            rows = _thin(first + np.flatnonzero(away[first:last, marker]))
            recorded = take.markers.positions[rows]
            sites = fit.markers[rows]
            to_their_sites = np.linalg.norm(recorded[:, [marker]] - sites, axis=-1)
            to_its_site = np.linalg.norm(recorded - sites[:, [marker]], axis=-1)
            as_labelled = residuals[rows] + residuals[rows, marker, None]
            votes = (to_their_sites + to_its_site < 0.6 * as_labelled).mean(0)
            other = int(votes.argmax())
            if votes[other] > 0.6:
                away[first:last, [marker, other]] = False
                edit = Edit("swap", (labels[marker], labels[other]), first, last)
                detail = f"{labels[marker]} and {labels[other]} are each nearer to the other's site."
                error = _pull(residuals[rows, marker])
                worst = int(rows[residuals[rows, marker].argmax()])
                yield Finding(
                    first, last, "swapped labels", detail, error, edits=(edit,), worst=worst, culprits=edit.labels
                )


def _lost_limbs(
    fit: Fit, take: TakeData, bound: BoundSites, residuals: np.ndarray, away: Bool[np.ndarray, "T K"]
) -> Iterator[Finding]:
    """Limbs with several markers away at once. Their samples are cleared in `away`."""
    labels = np.array(take.markers.labels)
    limbs = LIMB_OF_JOINT[bound.shows[: len(labels)].argmax(1)]
    for limb, name in enumerate(LIMB_NAMES):
        on_limb = limbs == limb
        for first, last in stretches(away[:, on_limb].sum(1) > 1, fit.fps):
            misses = np.nan_to_num(residuals[first:last]) * away[first:last] * on_limb
            away[first:last, on_limb] = False
            worst = first + int(misses.sum(1).argmax())
            missed = tuple(labels[misses.any(0)].tolist())
            detail = f"The {name.replace('_', ' ')} is up to {1000 * misses.max():.0f} mm from {', '.join(missed)}."
            error = min(misses[misses > 0].mean(), LARGEST_LOSS)
            options = ("--lambda", "body_prior=0.1")
            yield Finding(first, last, "limb off track", detail, error, options, worst=worst, culprits=missed)


def _single_markers(
    fit: Fit, take: TakeData, bound: BoundSites, residuals: np.ndarray, away: Bool[np.ndarray, "T K"]
) -> Iterator[Finding]:
    """A spike is brief, a stuck marker is still, and a moved one is off by a steady offset. Any other is a stray."""
    for marker in np.flatnonzero(away.any(0)).tolist():
        label = take.markers.labels[marker]
        for first, last in stretches(away[:, marker], fit.fps):
            flagged = first + np.flatnonzero(away[first:last, marker])
            worst = int(flagged[residuals[flagged, marker].argmax()])
            peak = residuals[worst, marker]
            is_brief = len(flagged) <= SPIKE_SECONDS * fit.fps
            if is_brief and peak < BRIEFLY_AWAY:
                continue
            rows = _thin(flagged)
            recorded = take.markers.positions[rows, marker]
            sites = fit.markers[rows, marker]
            offsets = rotate(transpose(offset_jacobians(fit.body, bound, fit.pose(rows))[:, marker]), recorded - sites)
            shift = np.median(offsets, axis=0)
            cause = "stray marker"
            edit = Edit("drop", (label,), first, last)
            if is_brief:
                cause = "spike"
            elif recorded.std(0).sum() < 0.1 * sites.std(0).sum():
                cause = "stuck marker"
            elif peak < AWAY and first > fit.fps / 2 and last < len(fit) - fit.fps / 2:
                continue  # It came back, so it was the skin that moved.
            elif last - first > LONG_SECONDS * fit.fps and offsets.std(0).sum() < 0.5 * np.linalg.norm(shift) < 0.1:
                cause = "moved marker"
                edit = edit._replace(action="move", shift_mm=tuple(np.round(1000 * shift).tolist()))
            detail = f"{label} is up to {1000 * peak:.0f} mm from its site."
            error = _pull(residuals[flagged, marker])
            yield Finding(first, last, cause, detail, error, edits=(edit,), worst=worst, culprits=(label,))


def _pull(residuals: Float[np.ndarray, " N"]) -> float:
    return min(PULL * residuals.mean(), LARGEST_PULL)


def _thin(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // 60]

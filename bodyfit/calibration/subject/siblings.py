"""Takes that disagree with the same person's other takes, and so would bend their calibration.

The takes are compared by the spacing of their markers, which needs no pose and no names. Swapped labels are put right
in the frames that are calibrated on, and markers or whole takes that still disagree are left out of those frames. The
repair of each take then finds the same faults against a sound subject.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.landmarks import REGIONS, expected_at
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites
from bodyfit.calibration.exchanges import Exchanges, cycles_of, twins_of
from bodyfit.calibration.spacing import ANOTHER_PERSON, FEWEST_PAIRS, WIDEST_PLATE, Spacing, distances
from bodyfit.calibration.subject.swaps import MOST_SWAPS, example_sites, sure_gain
from bodyfit.capture.subject import Layout, Traits
from bodyfit.capture.take import FEWEST_POINTS, MOVED, Markers, TakeData
from bodyfit.capture.wording import listing
from bodyfit.geometry.arrays import known_median
from bodyfit.priors.prior import Priors

SAMPLED_FRAMES = 10
BETWEEN_TAKES = 0.005
ON_MEAN_BODY = 0.012
"""Metres along each axis: how far a marker is from its place in another take, and from its site on the mean body."""
CLEAR_GAIN = 15.0
"""Of the distances' cost."""
ELSEWHERE = 0.03
"""Metres by which most of a marker's rigid distances must differ, for it to be somewhere else."""
UNLIKE = 0.009
"""Metres of median difference on one bone, at which a take is outvoted."""


class Reconciled(NamedTuple):
    """Takes to calibrate on, and sentences for the user."""

    takes: list[TakeData]
    corrections: list[str]
    doubts: list[str]


def reconcile_takes(body: Body, priors: Priors, takes: Sequence[TakeData], layout: Layout) -> Reconciled:
    """Make one person's takes agree, by repairing or leaving out what does not. Takes that agree are not changed.

    Args:
        body: The body model.
        priors: The pose priors.
        takes: Their candidate frames, in metres.
        layout: The labels that it places are not judged.
    """
    result = Reconciled(list(takes), [], [])
    everything = dict.fromkeys(label for take in takes for label in take.markers.labels)
    labels = tuple(label for label in everything if MOVED not in label and not layout.of(label))
    judged = [index for index, take in enumerate(takes) if len(_full_frames(take.markers.select(labels)))]
    if len(judged) < 2:
        return result
    siblings = [takes[index] for index in judged]
    on_mean_body = _spacing_on_mean_body(body, priors, labels)
    samples = np.array([_sample(take.markers.select(labels)) for take in siblings])
    # The take with the most motion shows best which distances are kept.
    measured = [Spacing.measured(take.markers.select(labels).positions) for take in siblings]
    liveliest = max(measured, key=lambda spacing: spacing.spreads[np.isfinite(spacing.spreads)].sum())
    spacing = _combine(liveliest.widened(BETWEEN_TAKES), on_mean_body)
    orders = _choose_labelling(_agreeing_orders(spacing, labels, samples), samples, on_mean_body)
    for row, order in enumerate(orders):
        if cycles_of(order):
            siblings[row] = _relabel(siblings[row], labels, order)
            pairs = ["/".join(labels[marker] for marker in cycle) for cycle in cycles_of(order)]
            result.corrections.append(
                f"{siblings[row].name} has swapped labels, unlike other takes, and calibration undid that: "
                f"{listing(pairs, most=len(pairs))}."
            )

    measured = [Spacing.measured(take.markers.select(labels).positions) for take in siblings]
    is_rigid = _rigid_pairs(measured, on_mean_body)
    lengths = np.array([known_median(distances(_sample(take.markers.select(labels))), axis=0) for take in siblings])
    lengths = np.where(is_rigid, lengths, np.nan)
    is_personal = np.isfinite(on_mean_body.lengths) | (known_median(lengths, axis=0) > WIDEST_PLATE)
    unlike = _find_unlike_takes([take.name for take in siblings], lengths[:, np.triu(is_personal)], result)
    rows = [row for row in range(len(siblings)) if row not in unlike]
    for row, is_misplaced in zip(rows, _misplaced_markers(lengths[rows], on_mean_body), strict=True):
        misplaced = np.array(labels)[is_misplaced].tolist()
        if misplaced:
            take = siblings[row]
            is_hidden = np.isin(take.markers.labels, misplaced)[:, None]
            siblings[row] = take.with_positions(np.where(is_hidden, np.nan, take.markers.positions))
            result.corrections.append(
                f"{take.name} has {listing(misplaced)} elsewhere than the other takes. Their place was used."
            )
    for index, take in zip(judged, siblings, strict=True):
        result.takes[index] = take
    for row in reversed(unlike):
        del result.takes[judged[row]]
    return result


def _spacing_on_mean_body(body: Body, priors: Priors, labels: tuple[str, ...]) -> Spacing:
    """Of the markers whose names give their sites. Nothing is known of the others."""
    places = {label: place for label, place in places_of_labels(labels).items() if place not in REGIONS}
    placements = [expected_at(body, places.get(label, "sacrum"), Traits().standoff).placement for label in labels]
    sites = example_sites(body, priors, bind_sites(body, np.zeros(1), placements).levers)
    return Spacing.posed(np.where(np.isin(labels, list(places))[:, None], sites, np.nan))


def _combine(measured: Spacing, on_mean_body: Spacing) -> Spacing:
    """The body knows of joints that a take does not move, and of markers that it lacks."""
    is_measured = np.isfinite(measured.spreads)
    at_least = np.where(np.isfinite(on_mean_body.spreads), on_mean_body.spreads, 0)
    return Spacing(
        np.where(is_measured, measured.lengths, on_mean_body.lengths),
        np.where(is_measured, np.maximum(measured.spreads, at_least), on_mean_body.widened(ON_MEAN_BODY).spreads),
    )


def _agreeing_orders(
    spacing: Spacing, labels: tuple[str, ...], samples: Float[np.ndarray, "N T K 3"]
) -> Int[np.ndarray, "N K"]:
    """For each take, the order of its markers that has this spacing."""
    exchanges = Exchanges(spacing, twins_of(labels)[None])
    orders = np.tile(np.arange(len(labels)), (len(samples), 1))
    for order, recorded in zip(orders, samples, strict=True):
        # Another person's take misses every distance, so that any exchange might gain by chance.
        sample = recorded / _size_ratio(recorded, spacing)
        for _ in range(MOST_SWAPS):
            swaps = exchanges.of_frames(sample[:, order], free=np.isfinite(sample[..., 0]).any(0))
            gains = sure_gain(spacing.gains(sample[:, order], swaps).T)
            if not (gains > CLEAR_GAIN).any():
                break
            order[:] = order[swaps[gains.argmax()]]
    return orders


def _size_ratio(sample: Float[np.ndarray, "T K 3"], spacing: Spacing) -> float:
    ratios = known_median(distances(sample), axis=0)[spacing.rigid] / np.maximum(spacing.lengths[spacing.rigid], 1e-3)
    return float(np.nanmedian(ratios)) if np.isfinite(ratios).sum() >= FEWEST_PAIRS else 1.0


def _choose_labelling(
    orders: Int[np.ndarray, "N K"], samples: Float[np.ndarray, "N T K 3"], on_mean_body: Spacing
) -> Int[np.ndarray, "N K"]:
    """The takes agree in these orders, but whose labels are right? Those of most, unless the mean body says no."""
    commonest = Counter(map(tuple, orders.tolist())).most_common()
    returns = np.argsort([order for order, _ in commonest], axis=1)
    agreed = np.concatenate([sample[:, order] for sample, order in zip(samples, orders, strict=True)])
    gains = on_mean_body.widened(ON_MEAN_BODY).gains(agreed, returns).mean(0)
    return orders[:, returns[(gains > gains.max() - CLEAR_GAIN / 2).argmax()]]


def _relabel(take: TakeData, labels: tuple[str, ...], order: Int[np.ndarray, " K"]) -> TakeData:
    sources = {label: labels[source] for label, source in zip(labels, order, strict=True)}
    moved = take.markers.select(tuple(sources.get(label, label) for label in take.markers.labels))
    return take.with_positions(moved.positions)


def _rigid_pairs(measured: list[Spacing], on_mean_body: Spacing) -> Bool[np.ndarray, "K K"]:
    """By the body for named markers. Others must be near, since everything is rigid in a static trial."""
    in_all = np.all([spacing.rigid | np.isinf(spacing.spreads) for spacing in measured], axis=0)
    is_near = known_median(np.array([spacing.lengths for spacing in measured]), axis=0) < 2 * WIDEST_PLATE
    is_rigid = np.where(np.isfinite(on_mean_body.lengths), on_mean_body.rigid, in_all & is_near)
    return np.asarray(is_rigid & ~np.eye(len(is_rigid), dtype=bool))


def _find_unlike_takes(names: list[str], lengths: Float[np.ndarray, "N pairs"], result: Reconciled) -> list[int]:
    """The rows of the takes that are unlike a majority. Without a majority, two that are far apart are a doubt."""
    differences = np.abs(lengths[:, None] - lengths)
    apart = np.nan_to_num(known_median(differences, axis=-1)) * (np.isfinite(differences).sum(-1) >= FEWEST_PAIRS)
    typical = int(apart.sum(1).argmin())
    unlike = np.flatnonzero(apart[typical] > UNLIKE).tolist()
    if 2 * len(unlike) < len(names):
        result.corrections.extend(
            f"{names[row]} was left out of the calibration: its markers' spacing differs from the other takes' by "
            f"{1000 * apart[typical, row]:.0f} mm. If it is another person, fit it as another subject."
            for row in unlike
        )
        return unlike
    first, second = max(combinations(range(len(names)), 2), key=lambda pair: apart[pair])
    if apart[first, second] > ANOTHER_PERSON:
        result.doubts.append(
            f"{names[first]} and {names[second]} look like two people: their markers' spacing differs by "
            f"{1000 * apart[first, second]:.0f} mm. Calibrate a subject for each."
        )
    return []


def _misplaced_markers(lengths: Float[np.ndarray, "N K K"], on_mean_body: Spacing) -> Bool[np.ndarray, "N K"]:
    """Those that sit far from their places in the other takes. The mean body breaks a tie, or else the first take."""
    is_tied = np.isfinite(lengths).sum(0) % 2 == 0
    casting_vote = np.where(np.isnan(on_mean_body.lengths), lengths[0], on_mean_body.lengths)
    usual = known_median(np.concatenate([lengths, np.where(is_tied, casting_vote, np.nan)[None]]), axis=0)
    return np.asarray((np.abs(lengths - usual) > ELSEWHERE).sum(2) > np.maximum(1, np.isfinite(lengths).sum(2) / 2))


def _full_frames(markers: Markers) -> np.ndarray:
    counts = markers.seen.sum(1)
    return np.flatnonzero(counts >= max(FEWEST_POINTS, 0.9 * counts.max(initial=0)))


def _sample(markers: Markers) -> Float[np.ndarray, "T K 3"]:
    full = _full_frames(markers)
    return markers.positions[full[np.linspace(0, len(full) - 1, SAMPLED_FRAMES).astype(int)]]

"""Takes that disagree with the same person's other takes, and so would bend their calibration.

The takes are compared by the distances between their named markers, which need no pose. Swapped labels are put right
in the frames that are calibrated on, and markers or whole takes that still disagree are left out of those frames. The
repair of each take then finds the same faults against a sound subject.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.landmarks import LANDMARKS, REGIONS, expected_at
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.body.skeleton import CARRIERS, JOINT_NAMES, SUBTREE, other_side
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import SEXES, Layout, Subject, Traits
from bodyfit.capture.take import FEWEST_POINTS, Markers, TakeData
from bodyfit.capture.wording import listing
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import start
from bodyfit.priors.prior import Priors

SAMPLED_FRAMES = 40
SPREADS = (0.008, 0.03, 0.04, 0.06)
"""Metres by which sound takes differ in the distance between markers that have none to three joints between them."""
LEAST_GAIN = 2.0
"""Of `_Comparison.cost`, for a swap to be tried. It must also save a third of what the moved markers cost."""
MOST_SWAPS = 8
TESTED_FRAMES = 4
UNCALIBRATED = 5.0
"""How many times the usual noise a marker is from its site on the mean body."""
CLEAR_GAIN = 6.0
"""Of a frame's loss on the mean body, for a swap to be made."""
ELSEWHERE = 0.03
"""Metres by which most of a marker's distances on its own bone must differ, for it to be somewhere else."""
UNLIKE = 0.009
ANOTHER_PERSON = 0.015
"""Metres of median difference on one bone: more than a sprint makes of a static trial, and than a new placing makes."""
FEWEST_PAIRS = 4

type Swap = tuple[tuple[int, int], ...]
"""Pairs of markers whose labels are exchanged together."""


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
    places = places_of_labels(list(dict.fromkeys(label for take in takes for label in take.markers.labels)))
    places = {label: place for label, place in places.items() if place not in REGIONS and not layout.of(label)}
    judged = [index for index, take in enumerate(takes) if len(_full_frames(take.markers.select(tuple(places))))]
    if len(judged) < 2:
        return result
    comparison = _Comparison.of(body, places, [takes[index] for index in judged])
    result.corrections.extend(_undo_swaps(body, priors, comparison))
    unlike = _find_unlike_takes(comparison, result)
    result.corrections.extend(_hide_misplaced_markers(comparison, unlike))
    for index, take in zip(judged, comparison.takes, strict=True):
        result.takes[index] = take
    for row in reversed(unlike):
        del result.takes[judged[row]]
    return result


@dataclass
class _Comparison:
    """N takes, and the median distances in metres between the K markers whose names give their sites."""

    labels: tuple[str, ...]
    places: list[str]
    joints: Int[np.ndarray, " K"]
    steps: Int[np.ndarray, "K K"]
    """How many joints are between two markers."""
    on_mean_body: Float[np.ndarray, "K K"]
    takes: list[TakeData]
    distances: Float[np.ndarray, "N K K"]

    @staticmethod
    def of(body: Body, places: dict[str, str], takes: list[TakeData]) -> "_Comparison":
        sites = [LANDMARKS.get(place, (place,))[0] for place in places.values()]
        joints = CARRIERS[site_joints(body, sites)]
        steps = (SUBTREE[:, joints, None] != SUBTREE[:, None, joints]).sum(0)
        shifts_mm = np.array([LANDMARKS.get(place, (place, (0, 0, 0)))[1] for place in places.values()])
        rest = t_posed_sites(body, np.zeros(1), sites) + shifts_mm / 1000
        distances = np.array([_median_distances(take.markers.select(tuple(places))) for take in takes])
        on_mean_body = np.linalg.norm(rest[:, None] - rest, axis=-1)
        return _Comparison(tuple(places), list(places.values()), joints, steps, on_mean_body, takes, distances)

    @property
    def on_one_bone(self) -> Bool[np.ndarray, "K K"]:
        return np.asarray((self.steps == 0) & ~np.eye(len(self.labels), dtype=bool))

    def of_siblings(self, row: int) -> Float[np.ndarray, "K K"]:
        return _median(np.delete(self.distances, row, axis=0))

    def cost(self, measured: Float[np.ndarray, "... K K"], usual: Float[np.ndarray, "K K"]) -> np.ndarray:
        """log(1 + (difference / spread)²) / (1 + steps) for each pair of markers on nearby bones, and else zero."""
        spreads = np.take(SPREADS, self.steps, mode="clip")
        weights = (self.steps < len(SPREADS)) / (1 + self.steps) * ~np.eye(len(self.labels), dtype=bool)
        return np.nan_to_num(np.log1p(((measured - usual) / spreads) ** 2) * weights)

    def order(self, swap: Swap) -> Int[np.ndarray, " K"]:
        order = np.arange(len(self.labels))
        order[np.ravel(swap)] = np.flip(swap, 1).ravel()
        return order


def _undo_swaps(body: Body, priors: Priors, comparison: _Comparison) -> list[str]:
    """Where a swap makes one take like the others, the mean body says which of the takes have it."""
    corrections = []
    tried: set[Swap] = set()
    for _ in range(MOST_SWAPS):
        gains = {swap: gain for row in range(len(comparison.takes)) for swap, gain in _suggest_swaps(comparison, row)}
        swap = max(gains.keys() - tried, key=lambda swap: (gains[swap], swap), default=None)
        if swap is None:
            break
        tried.add(swap)
        order = comparison.order(swap)
        pairs = listing(["/".join(comparison.labels[marker] for marker in pair) for pair in swap], most=len(swap))
        for row in np.flatnonzero(_gains_on_mean_body(body, priors, comparison, order) > CLEAR_GAIN).tolist():
            comparison.takes[row] = _relabel(comparison, row, swap)
            comparison.distances[row] = comparison.distances[row][np.ix_(order, order)]
            name = comparison.takes[row].name
            corrections.append(f"{name} has swapped labels, unlike other takes, and calibration undid that: {pairs}.")
    return corrections


def _suggest_swaps(comparison: _Comparison, row: int) -> list[tuple[Swap, float]]:
    """The swaps that would make this take much more like its siblings, each with its gain."""
    measured = comparison.distances[row]
    usual = comparison.of_siblings(row)
    before = comparison.cost(measured, usual)
    # Each marker's gain if it took another's trajectory and all the others stayed. It rules out most pairs at once.
    alone = before.sum(1) - comparison.cost(np.where(measured > 0, measured, np.nan)[:, None], usual).sum(-1)
    pairs = np.argwhere(np.triu(alone + alone.T > LEAST_GAIN, 1)).tolist()
    is_seen = np.isfinite(measured.diagonal())
    suggestions = []
    for candidate in [*(((first, second),) for first, second in pairs), *_limbs_across(comparison)]:
        swap = tuple(pair for pair in candidate if is_seen[list(pair)].all())
        if swap:
            order = comparison.order(swap)
            is_moved = order != np.arange(len(order))
            across = np.ix_(is_moved, ~is_moved)
            after = comparison.cost(measured[np.ix_(order, order)], usual)[across].sum()
            gain = float(before[across].sum() - after)
            if gain > max(LEAST_GAIN, after / 2):
                suggestions.append((swap, gain))
    return suggestions


def _limbs_across(comparison: _Comparison) -> list[Swap]:
    """Left for right in a limb, from each of its joints outward."""
    places = comparison.places
    twins = [
        (marker, places.index(other_side(place)))
        for marker, place in enumerate(places)
        if place.startswith("left") and other_side(place) in places and places.index(place) == marker
    ]
    roots = [joint for joint in np.unique(comparison.joints) if JOINT_NAMES[joint].startswith("left")]
    return [tuple(pair for pair in twins if SUBTREE[root, comparison.joints[pair[0]]]) for root in roots]


def _gains_on_mean_body(
    body: Body, priors: Priors, comparison: _Comparison, order: Int[np.ndarray, " K"]
) -> Float[np.ndarray, " N"]:
    """By how much the markers in this order lower the loss of each take's typical frame."""
    labels = comparison.labels
    places = dict(zip(labels, comparison.places, strict=True))
    placements = {label: expected_at(body, places[label], Traits().standoff).placement for label in labels}
    subject = Subject(name="", model=body.label, sex=SEXES[0], betas=(0.0,), markers=placements)
    samples = []
    for take in comparison.takes:
        markers = take.markers.select(labels)
        full = _full_frames(markers)
        samples.append(markers.positions[full[np.linspace(0, len(full) - 1, TESTED_FRAMES).astype(int)]])
    positions = np.concatenate(samples)
    both = TakeData("", comparison.takes[0].fps, 0, Markers(labels, np.concatenate([positions, positions[:, order]])))
    problem = Problem.of(body, priors, Settings(lambdas={"collision": 0}), subject, both)
    as_labelled, swapped = start(problem, np.arange(len(both)), UNCALIBRATED).loss.reshape(2, -1, TESTED_FRAMES)
    return np.median(as_labelled - swapped, axis=1)


def _relabel(comparison: _Comparison, row: int, swap: Swap) -> TakeData:
    """After a whole limb's swap the markers of unknown sites are hidden, since they may have gone with it."""
    take = comparison.takes[row]
    labels = take.markers.labels
    partner = {comparison.labels[a]: comparison.labels[b] for pair in swap for a, b in (pair, pair[::-1])}
    positions = take.markers.select(tuple(partner.get(label, label) for label in labels)).positions
    if len(swap) > 1:
        in_siblings = {label for other in comparison.takes if other is not take for label in other.markers.labels}
        positions[:, np.isin(labels, list(in_siblings - set(comparison.labels)))] = np.nan
    return take.with_positions(positions)


def _find_unlike_takes(comparison: _Comparison, result: Reconciled) -> list[int]:
    """The rows of the takes that are unlike a majority. Without a majority, two that are far apart are a doubt."""
    rigid = comparison.distances[:, np.triu(comparison.on_one_bone)]
    differences = np.abs(rigid[:, None] - rigid)
    apart = np.nan_to_num(_median(differences, axis=-1)) * (np.isfinite(differences).sum(-1) >= FEWEST_PAIRS)
    names = [take.name for take in comparison.takes]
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


def _hide_misplaced_markers(comparison: _Comparison, left_out: list[int]) -> list[str]:
    """Hide a marker in a take where it sits far from its place in the others. The mean body breaks a tie."""
    rows = [row for row in range(len(comparison.takes)) if row not in left_out]
    distances = np.where(comparison.on_one_bone, comparison.distances[rows], np.nan)
    is_tied = np.isfinite(distances).sum(0) % 2 == 0
    usual = _median(np.concatenate([distances, np.where(is_tied, comparison.on_mean_body, np.nan)[None]]))
    corrections = []
    for row, measured in zip(rows, distances, strict=True):
        far = (np.abs(measured - usual) > ELSEWHERE).sum(1)
        misplaced = np.array(comparison.labels)[far > np.maximum(1, np.isfinite(measured).sum(1) / 2)].tolist()
        if misplaced:
            take = comparison.takes[row]
            is_hidden = np.isin(take.markers.labels, misplaced)[:, None]
            comparison.takes[row] = take.with_positions(np.where(is_hidden, np.nan, take.markers.positions))
            corrections.append(
                f"{take.name} has {listing(misplaced)} elsewhere than the other takes. Their place was used."
            )
    return corrections


def _full_frames(markers: Markers) -> np.ndarray:
    counts = markers.seen.sum(1)
    return np.flatnonzero(counts >= max(FEWEST_POINTS, 0.9 * counts.max(initial=0)))


def _median_distances(markers: Markers) -> Float[np.ndarray, "K K"]:
    positions = markers.positions[:: 1 + len(markers.positions) // SAMPLED_FRAMES]
    return _median(np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1))


def _median(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Of the finite values, or NaN if there are none."""
    return np.ma.median(np.ma.masked_invalid(values), axis=axis).filled(np.nan)

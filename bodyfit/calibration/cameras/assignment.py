"""Which camera took which view, judged by how nearly the views' rays meet.

An assignment gives each view a camera, and says whether its picture is mirrored. Its score is

    Σ log(gap + floor) over the pairs of views  +  (C − 1) Σ (log(miss + floor) / 2 + surprise) over the views,

where a gap is between two views' rays, and a miss is from a view's rays to the markers, if there are any. The logarithm
makes it a negative log likelihood in which each pair's noise is unknown. The surprise is zero for a view that is left
as it was given.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.geometry.arrays import dot, known_median
from bodyfit.geometry.image_grids import concatenate_cameras, crop_camera
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import ray_distances

USUAL_GAP = 0.03
LARGEST_GAP = 0.06
"""Metres between two views' rays: what a good rig and detector stay under, and the most that is believed."""
LARGEST_MARKER_MISS = 0.1
"""Metres from a view's rays to the markers round the same joints."""
FLOOR = 0.003
CAP = 0.3
"""Metres. Distances below the first are all as good, and above the second all as bad."""
MOVED_SURPRISE = 0.2
MIRRORED_SURPRISE = 0.6
CLOSE = 0.2
"""Two assignments are too close to call if their scores differ by less than this for each pair of views."""
BEAM = 400
"""Partial assignments that the search keeps."""


@dataclass(frozen=True)
class Sightings:
    """A few moments of a take, as each view shows them."""

    pixels: Float[np.ndarray, "C T P n 2"]
    """Of the limbs' joints of P people, in any order. NaN where one is missing."""
    twins: list[int]
    """Each joint's index on the other side of the body."""
    marked: Float[np.ndarray, "T S n 3"] | None = None
    """Where markers put the same joints of S people."""


class Assignment(NamedTuple):
    """A camera for each view."""

    order: Int[np.ndarray, " C"]
    """The index of each view's camera in the calibration."""
    mirrored: Bool[np.ndarray, " C"]
    cameras: Cameras
    """In the views' order."""
    score: float
    with_lenses: bool = True
    """Whether the cameras brought their lenses, as when videos are mixed up, or only their places."""
    reflected: bool = False
    """Whether the calibration's world was left-handed, and is reflected through its origin."""


def view_gaps(cameras: Cameras, sightings: Sightings) -> Float[np.ndarray, " C"]:
    """Metres by which each view's rays pass those of most other views. NaN for a view that shares no moment."""
    count = len(cameras.size)
    bundles = [_Bundle.of(cameras.select([view]), pixels) for view, pixels in enumerate(sightings.pixels)]
    gaps = np.full((count, count), np.nan)
    for a, b in combinations(range(count), 2):
        gaps[[a, b], [b, a]] = _pair_gaps(bundles[a], bundles[b], sightings.twins)[0, 0]
    # The lower median, so that one bad view of three does not put the other two in doubt.
    middle = np.maximum(np.isfinite(gaps).sum(1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(gaps), middle, 1)[:, 0]


def rank_assignments(cameras: Cameras, sightings: Sightings) -> list[Assignment]:
    """The best believable assignment, then any that is too close to it to call.

    Rivals are built only if some view misses the others or the markers, or there are just two: exchanging those can
    leave their rays meeting in a mirror image of the subject.

    Args:
        cameras: In the order that was given for the views.
        sightings: From those views.

    Returns:
        Nothing if the order that was given stands, or if no other is believable.
    """
    count = len(cameras.size)
    is_suspect = (view_gaps(cameras, sightings) > USUAL_GAP) | (
        _marker_misses(cameras, sightings) > LARGEST_MARKER_MISS
    )
    if count < 2 or (count > 2 and not is_suspect.any()):
        return []
    # Only in a larger rig can views that agree be trusted not to do so by chance.
    if (~is_suspect).sum() < max(4, count / 2):
        is_suspect[:] = True
    rivals = sorted(_build_rivals(cameras, sightings, is_suspect), key=lambda rival: rival.score)
    best = rivals[0]
    is_changed = (best.order != np.arange(count)) | best.mirrored | best.reflected
    shown = replace(sightings, pixels=_flip(sightings.pixels, best.cameras.size[:, 0], best.mirrored))
    if (_marker_misses(best.cameras, shown) > LARGEST_MARKER_MISS).any():  # They may be on another clock.
        return rank_assignments(cameras, replace(sightings, marked=None))
    if not (is_changed.any() and (view_gaps(best.cameras, shown)[is_changed] < LARGEST_GAP).all()):
        return []
    margin = CLOSE * count * (count - 1) / 2
    close = [rival for rival in rivals if rival.score < best.score + margin and (rival.order != best.order).any()]
    return [best, *close[:1]]


class _Bundle(NamedTuple):
    """One view's rays, as each of K cameras would cast them."""

    origins: Float[np.ndarray, "K 3"]
    directions: Float[np.ndarray, "T n K P 3"]

    @staticmethod
    def of(cameras: Cameras, pixels: Float[np.ndarray, "T P n 2"]) -> "_Bundle":
        return _Bundle(cameras.positions, rays(cameras, pixels.swapaxes(1, 2)[:, :, None].astype(float)))


def _build_rivals(cameras: Cameras, sightings: Sightings, is_free: Bool[np.ndarray, " C"]) -> Iterator[Assignment]:
    """The best assignments of the free views among their cameras, for each way in which a rig can be mixed up."""
    choices = [np.flatnonzero(is_free) if free else np.array([view]) for view, free in enumerate(is_free)]
    for with_lenses in (True, False):
        options = [_camera_options(cameras, view, among, with_lenses) for view, among in enumerate(choices)]
        yield from (rival._replace(with_lenses=with_lenses) for rival in _search(options, choices, sightings))
    # A calibration in a left-handed world has every ray pointing away from the subject.
    reflected = cameras._replace(translation=-cameras.translation)
    in_place = [np.array([view]) for view in range(len(is_free))]
    rival = _search([reflected.select([view]) for view in range(len(is_free))], in_place, sightings)[0]
    yield rival._replace(reflected=True, score=rival.score + MIRRORED_SURPRISE * (len(is_free) - 1))


def _camera_options(cameras: Cameras, view: int, among: Int[np.ndarray, " K"], with_lenses: bool) -> Cameras:
    """The cameras that may have taken one view, each at that view's image size."""
    if not with_lenses:
        same_lens = cameras.select([view] * len(among))
        return same_lens._replace(rotation=cameras.rotation[among], translation=cameras.translation[among])
    width, height = cameras.size[view]
    scales = (cameras.size[view] / cameras.size).mean(1)
    # Sizes that nearly agree are one size, padded by a codec or guessed from the principal point.
    scales[np.abs(scales - 1) < 0.1] = 1
    return concatenate_cameras(
        [crop_camera(cameras.select([camera]), np.zeros(2), scales[camera], (width, height)) for camera in among]
    )


def _search(options: list[Cameras], choices: list[np.ndarray], sightings: Sightings) -> list[Assignment]:
    """The few best assignments, by a beam search that adds one view at a time.

    Args:
        options: For each view, the cameras that may have taken it.
        choices: Their indices in the calibration.
        sightings: From the views.
    """
    count = len(options)
    bundles: list[_Bundle] = []
    states = np.zeros((1, 0), int)
    taken = np.zeros((1, count), bool)
    scores = np.zeros(1)
    for view, (cameras, among, pixels) in enumerate(zip(options, choices, sightings.pixels, strict=True)):
        # A view's states are its cameras with the picture as it is, and then again with it mirrored.
        versions = _flip(np.stack([pixels, pixels]), cameras.size[[0, 0], 0], np.array([False, True]))
        directions = [_Bundle.of(cameras, version).directions for version in versions]
        both = concatenate_cameras([cameras, cameras])
        bundle = _Bundle(both.positions, np.concatenate(directions, axis=2))
        indices = np.tile(among, 2)
        surprises = MOVED_SURPRISE * (indices != view) + np.repeat([0, MIRRORED_SURPRISE], len(among))
        by_markers = _log_cost(_misses_of_rays(both, bundle, sightings)) / 2
        extended = scores[:, None] + (count - 1) * (surprises + by_markers)
        for earlier, earlier_bundle in enumerate(bundles):
            extended += _log_cost(_pair_gaps(earlier_bundle, bundle, sightings.twins))[states[:, earlier]]
        extended[taken[:, indices]] = np.inf
        kept = np.argsort(extended, axis=None)[: min(BEAM, np.isfinite(extended).sum())]
        rows, columns = np.unravel_index(kept, extended.shape)
        states = np.column_stack([states[rows], columns])
        taken = taken[rows] | (np.arange(count) == indices[columns, None])
        scores = extended[rows, columns]
        bundles.append(bundle)
    assignments = []
    for state, score in zip(states[:4], scores, strict=False):
        is_mirrored, picks = np.divmod(state, list(map(len, choices)))
        order = np.array([among[pick] for among, pick in zip(choices, picks, strict=True)])
        chosen = concatenate_cameras([cameras.select([pick]) for cameras, pick in zip(options, picks, strict=True)])
        assignments.append(Assignment(order, is_mirrored > 0, chosen, float(score)))
    return assignments


def _pair_gaps(first: _Bundle, second: _Bundle, twins: list[int]) -> Float[np.ndarray, "K L"]:
    """Metres between two views' rays, for each camera of the one with each of the other.

    Rays with directions d and e, whose origins are b apart, are nearest at s d and b + t e. With c = d·e,
    s = (d·b − c e·b) / (1 − c²) and t = (c d·b − e·b) / (1 − c²), and the squared gap is b·b − s d·b + t e·b.
    """
    baselines = (second.origins - first.origins[:, None])[:, :, None, None]
    directions = first.directions[:, :, :, None, :, None]
    along_first = dot(directions, baselines)
    sides = []
    for joints in (slice(None), twins):
        others = second.directions[:, joints][:, :, None, :, None, :]
        along_second = dot(others, baselines)
        cosines = dot(directions, others)
        first_depths = (along_first - cosines * along_second) / (1 + 1e-9 - cosines**2)
        second_depths = cosines * first_depths - along_second
        gaps = np.sqrt(np.abs(dot(baselines, baselines) - first_depths * along_first + second_depths * along_second))
        sides.append(np.where(np.minimum(first_depths, second_depths) <= 1e-3, CAP, gaps))
    return _summarise(np.concatenate(sides, axis=-1))


def _marker_misses(cameras: Cameras, sightings: Sightings) -> Float[np.ndarray, " C"]:
    """Metres from each view's rays to the markers. NaN without markers."""
    misses = []
    for view, pixels in enumerate(sightings.pixels):
        camera = cameras.select([view])
        misses.append(_misses_of_rays(camera, _Bundle.of(camera, pixels), sightings))
    return np.concatenate(misses)


def _misses_of_rays(cameras: Cameras, bundle: _Bundle, sightings: Sightings) -> Float[np.ndarray, " K"]:
    if sightings.marked is None:
        return np.full(len(bundle.origins), np.nan)
    either_side = np.concatenate([sightings.marked, sightings.marked[:, :, sightings.twins]], axis=1)
    misses = [
        ray_distances(cameras, bundle.directions, joints[:, :, None, None]) for joints in either_side.swapaxes(0, 1)
    ]
    return _summarise(np.stack(misses, axis=-1))


def _summarise(distances: Float[np.ndarray, "T n ... P Q"]) -> Float[np.ndarray, "..."]:
    """The median over the moments, of the best pairing of people, of the mean over their joints.

    The mean is (Σ √d / n)², which one stray joint moves little. A pairing needs half as many joints as the fullest.
    """
    counts = np.isfinite(distances).sum(1)
    means = (np.nansum(np.sqrt(np.minimum(distances, CAP)), axis=1) / np.maximum(counts, 1)) ** 2
    is_compared = (counts > 0) & (2 * counts >= counts.max((-2, -1), keepdims=True))
    return known_median(np.fmin.reduce(np.where(is_compared, means, np.nan), axis=(-2, -1)), axis=0)


def _log_cost(distances: np.ndarray) -> np.ndarray:
    """What can't be compared costs the same under every assignment."""
    return np.log(np.nan_to_num(distances, nan=USUAL_GAP) + FLOOR)


def _flip(
    pixels: Float[np.ndarray, "C T P n 2"], widths: Float[np.ndarray, " C"], is_mirrored: Bool[np.ndarray, " C"]
) -> Float[np.ndarray, "C T P n 2"]:
    """The pixels with some views mirrored left to right."""
    flipped = pixels.copy()
    flipped[is_mirrored, ..., 0] = widths[is_mirrored, None, None, None] - 1 - pixels[is_mirrored, ..., 0]
    return flipped

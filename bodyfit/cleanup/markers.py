"""From a marker file to each person's markers, in metres."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float

from bodyfit.body.landmarks import sites_of_labels
from bodyfit.body.marker_sets import common_affixes, places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT, PARENTS
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import IGNORE, PROP, Layout
from bodyfit.capture.take import FEWEST_POINTS, MarkerFile, Markers
from bodyfit.capture.units import METRES_PER_UNIT, unit_symbol
from bodyfit.capture.wording import listing
from bodyfit.cleanup.joint_centres import are_mirrored, find_keypoints
from bodyfit.cleanup.labels import VIRTUAL_POINT, computed_labels, is_unnamed, split_prefix, virtual_labels
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import rotate

BELIEVABLE_SIZE = 1.55
"""A body may be this many times larger or smaller than the mean adult's."""
BODY_SPAN = (0.55, 2.4)
"""Metres that the markers of a half or a whole body spread over."""
FEWEST_KNOWN = 4
FEWEST_UNKNOWN = 14
"""A group of points is taken for a person if it has so many known names, or else so many points."""
MOST_MARKERS = 256
FARTHEST_MARKER = 1e4
FRAME_RATES = (0.5, 20_000)
SAMPLED_FRAMES = 300


def people_in(
    body: Body, file: MarkerFile, layout: Layout, source: str, note: Callable[[str], None]
) -> tuple[dict[str, Markers], Markers, float]:
    """From a tidied file: the people by label prefix, which may be blank; the unnamed points; and metres per unit."""
    if not FRAME_RATES[0] <= file.fps <= FRAME_RATES[1]:
        raise InputError(f"{source}: its frame rate is {file.fps:g} Hz. Export it again with the true rate.")
    computed = computed_labels(file)
    left_out = {}
    groups: dict[str, dict[str, int]] = {}
    unnamed: dict[str, int] = {}
    for column in np.flatnonzero(file.markers.seen.any(0)).tolist():
        label = file.markers.labels[column]
        prefix, name = split_prefix(label)
        laid = layout.of(name)
        if laid and laid.site in (IGNORE, PROP):
            left_out[name] = "ignored by the layout" if laid.site == IGNORE else "part of a prop"
        elif is_unnamed(label) and not laid:
            unnamed[label] = column
        elif label in computed and not laid:
            left_out[name] = computed[label]
        else:
            groups.setdefault(prefix, {})[name] = column

    def gathered(columns: Mapping[str, int]) -> Markers:
        return Markers(tuple(columns), file.markers.positions[:, list(columns.values())])

    for columns in groups.values():
        for name, reason in _not_to_be_fitted(gathered(columns)).items():
            if not layout.of(name):
                left_out[name] = reason
                del columns[name]
    found = {prefix: gathered(columns) for prefix, columns in groups.items()}
    people = {prefix: markers for prefix, markers in found.items() if _could_be_person(markers, layout)}
    if any(len(places_of_labels(markers.labels)) >= FEWEST_KNOWN for markers in people.values()):
        people = {prefix: markers for prefix, markers in people.items() if not _is_prop(markers, layout)}
    loose = gathered(unnamed)
    if not people and loose.seen.sum(1).max(initial=0) < FEWEST_UNKNOWN:
        labels = listing([*(name for columns in groups.values() for name in columns), *left_out, *unnamed])
        raise InputError(
            f"{source}: it holds no body. That takes {FEWEST_POINTS} markers with {FEWEST_KNOWN} anatomical names "
            f"among them, or {FEWEST_UNKNOWN} points of any name, and it has {labels or 'none'}."
        )
    for prefix in groups.keys() - people.keys():
        left_out |= {f"{prefix}:{name}".removeprefix(":"): "not on a person" for name in groups[prefix]}
    for reason in dict.fromkeys(left_out.values()):
        note(
            f"{source}: left out, each as {reason}: {', '.join(name for name in left_out if left_out[name] == reason)}"
        )

    metres = _unit(body, next(iter(people.values()), loose), file.unit, source, note)
    for markers in people.values():
        if len(markers.labels) > MOST_MARKERS:
            raise InputError(f"{source}: one person has over {MOST_MARKERS} markers. Ignore some in a layout file.")
        affixes = " and ".join(repr(affix) for affix in common_affixes(markers.labels) if affix)
        if affixes:
            note(f"{source}: its labels are known names, but for the {affixes} that they share.")
        by_name = markers.select(tuple(label for label in markers.labels if not layout.of(label)))
        if _is_mirrored(body, _scaled(by_name, metres)):
            raise InputError(
                f"{source}: its markers are the mirror image of a body. Negate a level axis with --mirror (`mirror` "
                "in session.toml or Python), or leave that out if it is given, or exchange its left and right labels."
            )
    people = people or {"": gathered({})}
    return {prefix: _scaled(markers, metres) for prefix, markers in people.items()}, _scaled(loose, metres), metres


def rigid_distances(body: Body, markers: Markers, reach: int = 0) -> dict[tuple[str, str], float]:
    """Median distances between named markers on one bone or, with a `reach` of 1, on neighbouring bones too."""
    sites = sites_of_labels(markers.labels)
    joints = dict(zip(sites, site_joints(body, list(sites.values())), strict=True))
    pairs = [
        (a, b)
        for a, b in combinations(sorted(sites), 2)
        if joints[a] == joints[b] or (reach and (PARENTS[joints[a]] == joints[b] or PARENTS[joints[b]] == joints[a]))
    ]
    return {pair: float(np.median(apart)) for pair, apart in _distances(markers, pairs).items()}


def fingerprint(body: Body, markers: Markers) -> dict[tuple[str, str], float]:
    """Distances that tell one person's markers from another's."""
    if find_keypoints(markers):  # Their distances change more from take to take than from person to person.
        return {}
    named = rigid_distances(body, markers)
    if len(named) >= 8:
        return named
    # Any steady ones that are longer than a cluster's plate, which is the same on everyone.
    return named | {
        pair: float(np.median(apart))
        for pair, apart in _distances(markers, list(combinations(sorted(markers.labels), 2))).items()
        if 0.13 < apart[0] < 0.3 and apart.std() < 0.006
    }


def distance_ranges(markers: Markers, pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], np.ndarray]:
    """The 5th and the 95th percentile of the distance between each pair of markers."""
    return {pair: np.percentile(apart, (5, 95)) for pair, apart in _distances(markers, pairs).items()}


def _not_to_be_fitted(markers: Markers) -> dict[str, str]:
    """Those of one person's points that only the whole set shows to be no markers, each with the reason."""
    keypoints = find_keypoints(markers)
    if keypoints:
        return {label: "not a keypoint that has a site" for label in markers.labels if label not in keypoints}
    return dict.fromkeys(virtual_labels(markers), VIRTUAL_POINT)


def _sample(markers: Markers, fewest: float = 2) -> Float[np.ndarray, "frames K 3"]:
    usable = np.flatnonzero(markers.seen.sum(1) >= fewest)
    return markers.positions[usable[:: max(1, len(usable) // SAMPLED_FRAMES)]].astype(float)


def _distances(markers: Markers, pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], np.ndarray]:
    tracks = dict(zip(markers.labels, _sample(markers).swapaxes(0, 1), strict=True))
    apart = {(a, b): np.linalg.norm(tracks[a] - tracks[b], axis=1) for a, b in pairs}
    return {pair: values[np.isfinite(values)] for pair, values in apart.items() if np.isfinite(values).any()}


def _span(markers: Markers) -> float:
    """About the longest distance between two of them, in a typical frame. A few strays don't count."""
    sample = _sample(markers, max(2, markers.seen.sum(1).max() // 2))
    if not len(sample):
        return 0.0
    sample = sample[:: 1 + len(sample) // 30]
    # The median point is no middle: with the arms raised, it is at the shoulders.
    middle = np.nanpercentile(sample, (10, 90), axis=1, keepdims=True).mean(0)
    return 2 * float(np.median(np.nanpercentile(np.linalg.norm(sample - middle, axis=-1), 85, axis=1)))


def _could_be_person(markers: Markers, layout: Layout) -> bool:
    known = {*places_of_labels(markers.labels), *filter(layout.of, markers.labels)}
    return len(markers.labels) >= (FEWEST_POINTS if len(known) >= FEWEST_KNOWN else FEWEST_UNKNOWN)


def _is_prop(markers: Markers, layout: Layout) -> bool:
    """Beside a person with known names, a group with none that never bends."""
    if len({*places_of_labels(markers.labels), *filter(layout.of, markers.labels)}) >= FEWEST_KNOWN:
        return False
    distances = _distances(markers, list(combinations(markers.labels[:40], 2))).values()
    return all(apart.std() < 0.01 * _span(markers) for apart in list(distances)[:: 1 + len(distances) // 40])


def _is_mirrored(body: Body, markers: Markers) -> bool:
    """Judged by the trunk, which is nearly rigid. A pelvis alone is flat, so the legs then tell which way is up."""
    if find_keypoints(markers):
        return are_mirrored(markers)
    sites = sites_of_labels(markers.labels)
    limbs = np.array(LIMB_NAMES)[LIMB_OF_JOINT[site_joints(body, list(sites.values()))]]
    model = t_posed_sites(body, np.zeros(1), list(sites.values()))
    labels = np.array(list(sites), object)
    trunk = limbs == "trunk"
    if trunk.sum() < 3:
        return False
    whole = trunk | np.strings.endswith(limbs, "leg")
    (trunk_gain, trunk_miss), (gain, miss) = (
        _as_mirror_image(model[used], markers.select(tuple(labels[used])), share)
        for used, share in ((trunk, 1), (whole, 0.1))
    )
    # One swapped pair can make the mirror image the better fit, but never a good one.
    return (trunk_gain < 0.6 and trunk_miss < 0.1 and not gain > 1) or (gain < 0.6 and miss < 0.15)


def _as_mirror_image(model: Float[np.ndarray, "K 3"], markers: Markers, share: float) -> tuple[float, float]:
    """Its misfit as a share of the model's, and its 90th percentile, in the share of the frames that fit best."""
    # Otherwise the best would be those with the fewest markers.
    fewest = 0.9 * markers.seen.sum(1).max() if share < 1 else 0
    sample = _sample(markers, max(FEWEST_POINTS, fewest))
    if not len(sample):
        return np.nan, np.nan

    def misfits(points: np.ndarray) -> Float[np.ndarray, "frames K"]:
        rotations, shifts = align(points, np.nan_to_num(sample), np.isfinite(sample[..., 0]).astype(float))
        return np.linalg.norm(rotate(rotations[:, None], points) + shifts[:, None] - sample, axis=-1)

    both = np.stack([misfits(model), misfits(model * (-1, 1, 1))])
    own, mirrored = both[:, np.nanmean(both, axis=2).min(0).argsort()[: math.ceil(share * len(sample))]]
    return float(np.nanmean(mirrored) / np.nanmean(own)), np.nanpercentile(mirrored, 90)


def _unit(body: Body, markers: Markers, unit: str, source: str, note: Callable[[str], None]) -> float:
    """The file's unit if that makes a person of believable size, or else the unit that does."""
    sites = sites_of_labels(markers.labels)
    declared = unit_symbol(unit)
    on_mean_body = dict(zip(sites, t_posed_sites(body, np.zeros(1), list(sites.values())), strict=True))
    spans = [
        (np.linalg.norm(on_mean_body[a] - on_mean_body[b]), distance)
        for (a, b), distance in rigid_distances(body, markers, reach=1).items()
    ]
    ratios = [distance / float(expected) for expected, distance in spans if expected > 0.06]
    size, (low, high) = (
        (np.median(ratios), (1 / BELIEVABLE_SIZE, BELIEVABLE_SIZE)) if len(ratios) > 1 else (_span(markers), BODY_SPAN)
    )
    # With no names, a hand in millimetres is as large as a body in centimetres. Only m and mm are often confused.
    units = [*METRES_PER_UNIT] if len(ratios) > 1 or declared not in METRES_PER_UNIT else [declared, "m", "mm"]
    fitting = [name for name in units if low < size * METRES_PER_UNIT[name] < high or not (size or ratios)]
    if not fitting:
        raise InputError(
            f"{source}: it holds no adult's body, in any of {', '.join(dict.fromkeys(units))}. "
            "Check its units, and that its labels are on the right markers."
        )
    chosen = declared if declared in fitting else fitting[0]
    if chosen != declared:
        given = f"its unit is given as {unit.strip()!r}" if declared else "it gives no unit"
        note(f"{source}: {given}, but the body's size shows it to be {chosen}.")
    return METRES_PER_UNIT[chosen]


def _scaled(markers: Markers, metres: float) -> Markers:
    positions = markers.positions * np.float32(metres)
    positions[~(np.abs(positions) < FARTHEST_MARKER).all(-1)] = np.nan
    return Markers(markers.labels, positions)

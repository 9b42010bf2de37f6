"""From a marker file as recorded to each subject's known markers, in metres."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from jaxtyping import Float

from bodyfit.body.marker_sets import sites_of_labels
from bodyfit.body.model import Body
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT, PARENTS
from bodyfit.capture.errors import InputError
from bodyfit.capture.take import FEWEST_POINTS, MarkerFile, Markers
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import rotate

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
BELIEVABLE_SIZE = 1.55
"""A body may be this many times larger or smaller than the mean adult's."""
PLENTY_OF_MARKERS = 16
FARTHEST_MARKER = 1e4
SAMPLED_FRAMES = 300


def subjects_in(body: Body, file: MarkerFile, source: str, note: Callable[[str], None]) -> dict[str, Markers]:
    """By label prefix, which may be blank. Props, virtual points and unknown labels are left out."""
    if not 0 < file.fps < 1e5:
        raise InputError(f"{source}: its frame rate is {file.fps:g}. Export it again with the true rate.")
    positions = np.asarray(file.markers.positions, np.float32)
    # Many exporters write a missing marker as exactly (0, 0, 0).
    recorded = np.asarray(np.isfinite(positions).all(-1) & positions.any(-1))
    columns: dict[str, dict[str, list[int]]] = {}
    for column in np.flatnonzero(recorded.any(0)).tolist():
        prefix, _, label = file.markers.labels[column].rpartition(":")
        columns.setdefault(prefix.strip(), {}).setdefault(label.strip(), []).append(column)

    subjects, unused = {}, []
    for prefix, by_label in columns.items():
        known = sites_of_labels(list(by_label))
        named = sum(not label.startswith("*") for label in by_label)
        # A few names in common with another marker set would give a body that ignores most of the data.
        labels = tuple(known) if len(known) >= max(FEWEST_POINTS, min(named / 2, PLENTY_OF_MARKERS)) else ()
        unused += [label for label in by_label if label not in labels]
        if labels:
            merged = [_merged(positions[:, by_label[at]], recorded[:, by_label[at]], source, at) for at in labels]
            subjects[prefix] = _in_metres(body, Markers(labels, np.stack(merged, axis=1)), file.unit, source, note)
        if labels and _is_mirrored(body, subjects[prefix]):
            raise InputError(
                f"{source}: its markers are the mirror image of a body. Export it with right-handed axes, or "
                "exchange its left and right labels."
            )
    listing = ", ".join(unused[:8]) + ", …" * (len(unused) > 8)
    if not subjects:
        raise InputError(
            f"{source}: too few of its markers are recorded and have known labels (it has "
            f"{listing or 'none'}). Use the labels of the Vicon 53, CMU, Plug-in Gait or Motive Conventional set."
        )
    if unused:
        note(f"{source}: left out {len(unused)} points that are not known markers: {listing}")
    return subjects


def rigid_distances(body: Body, markers: Markers, reach: int = 0) -> dict[tuple[str, str], float]:
    """Median distances between markers on one bone or, with a `reach` of 1, on neighbouring bones too."""
    sites = sites_of_labels(markers.labels)
    joints = site_joints(body, [sites[label] for label in markers.labels])
    usable = np.flatnonzero(markers.seen.sum(1) > 1)
    sample = markers.positions[usable[:: max(1, len(usable) // SAMPLED_FRAMES)]].astype(float)
    distances = {}
    for a, b in combinations(np.argsort(markers.labels), 2):
        if joints[a] == joints[b] or (reach and (PARENTS[joints[a]] == joints[b] or PARENTS[joints[b]] == joints[a])):
            apart = np.linalg.norm(sample[:, a] - sample[:, b], axis=1)
            if np.isfinite(apart).any():
                distances[markers.labels[a], markers.labels[b]] = float(np.nanmedian(apart))
    return distances


def _is_mirrored(body: Body, markers: Markers) -> bool:
    """Judged by the trunk, which is nearly rigid and has a front, a top and a left."""
    sites = list(sites_of_labels(markers.labels).values())
    on_trunk = LIMB_OF_JOINT[site_joints(body, sites)] == LIMB_NAMES.index("trunk")
    usable = np.flatnonzero(markers.seen[:, on_trunk].sum(1) >= FEWEST_POINTS)
    if not len(usable):
        return False
    sample = markers.positions[usable[:: max(1, len(usable) // SAMPLED_FRAMES)]][:, on_trunk]
    seen, points = np.isfinite(sample[..., 0]), np.nan_to_num(sample)

    def misfit(model: np.ndarray) -> float:
        rotations, shifts = align(model, points, seen.astype(float))
        return np.linalg.norm(rotate(rotations[:, None], model) + shifts[:, None] - points, axis=-1)[seen].mean()

    model = t_posed_sites(body, np.zeros(1), sites)[on_trunk]
    return misfit(model * (-1, 1, 1)) < 0.6 * misfit(model)


def _merged(copies: Float[np.ndarray, "T copies 3"], recorded: np.ndarray, source: str, label: str) -> np.ndarray:
    """One label can be split over several columns, each holding some of the frames."""
    frames = np.arange(len(copies))
    first = copies[frames, recorded.argmax(1)]
    if (recorded & (copies != first[:, None]).any(-1)).any():
        raise InputError(f"{source}: two markers are both labelled {label}. Rename one, or give each subject a prefix.")
    return np.where(recorded.any(1, keepdims=True), first, np.nan)


def _in_metres(body: Body, markers: Markers, unit: str, source: str, note: Callable[[str], None]) -> Markers:
    """By the file's unit if that makes a person of believable size, or else by the unit that does."""
    sites, declared = sites_of_labels(markers.labels), unit.strip().lower()
    on_mean_body = dict(zip(sites, t_posed_sites(body, np.zeros(1), list(sites.values())), strict=True))
    spans = [
        (np.linalg.norm(on_mean_body[a] - on_mean_body[b]), distance)
        for (a, b), distance in rigid_distances(body, markers, reach=1).items()
    ]
    ratios = [distance / expected for expected, distance in spans if expected > 0.06]
    sizes = {name: np.median(ratios) * metres for name, metres in METRES_PER_UNIT.items()} if ratios else {declared: 1}
    fitting = [
        name for name, size in sizes.items() if name in METRES_PER_UNIT and 1 / BELIEVABLE_SIZE < size < BELIEVABLE_SIZE
    ]
    if not fitting:
        raise InputError(
            f"{source}: in none of {', '.join(METRES_PER_UNIT)} do its markers span an adult's body. "
            "Check its units, and that its labels are on the right markers."
        )
    chosen = declared if declared in fitting else fitting[0]
    if chosen != declared:
        note(f"{source}: its unit is given as {unit.strip()!r}, but the body's size shows it to be {chosen}.")
    positions = markers.positions * np.float32(METRES_PER_UNIT[chosen])
    return Markers(
        markers.labels, np.where((np.abs(positions) < FARTHEST_MARKER).all(-1, keepdims=True), positions, np.nan)
    )

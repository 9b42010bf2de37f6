"""Where markers put a detector's keypoints, with no fit of the body."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.body.skeleton import CARRIERS, PARENTS
from bodyfit.capture.take import Markers
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.rotations import rotate

NEAR = 0.05
"""Metres within which markers count about alike for a keypoint."""
MISPLACEMENT = 0.008
WANDER = 0.005
"""Metres along each axis by which the middle of a few markers lies off their sites, and moves with the skin."""
LEVER_ERROR = 0.15
"""The share of a keypoint's distance from its markers that adds to both."""


class MarkedKeypoints(NamedTuple):
    """Keypoint k is expected at `positions + turns · offset`, for an unknown offset of its own."""

    positions: Float[np.ndarray, "T K 3"]
    """NaN where the markers don't say."""
    turns: Float[np.ndarray, "T K 3 3"]
    spreads: Float[np.ndarray, " K"]
    """Of the offset along each axis, in metres."""
    wanders: Float[np.ndarray, "T K"]
    """The error that is left at each moment, along each axis, in metres."""

    @staticmethod
    def join(people: Sequence["MarkedKeypoints"]) -> "MarkedKeypoints":
        """Several people's keypoints as one set."""
        positions, turns, spreads, wanders = zip(*people, strict=True)
        return MarkedKeypoints(np.hstack(positions), np.hstack(turns), np.hstack(spreads), np.hstack(wanders))


def mark_keypoints(body: Body, markers: Markers, names: Sequence[str]) -> MarkedKeypoints:
    """Lay the mean body's markers round each keypoint rigidly on the recorded ones, and carry the keypoint along.

    Args:
        body: The body model.
        markers: At T moments.
        names: Of the keypoints.
    """
    shape = (len(markers.positions), len(names))
    spreads = np.hypot([KEYPOINT_SITES[name].spread_mm / 1000 for name in names], MISPLACEMENT)
    marked = MarkedKeypoints(np.full((*shape, 3), np.nan), np.zeros((*shape, 3, 3)), spreads, np.ones(shape))
    places = {label: place for label, place in places_of_labels(markers.labels).items() if place in body.site_names}
    markers = markers.select(tuple(places))
    recorded = np.nan_to_num(markers.positions).astype(float)
    sites = [*(KEYPOINT_SITES[name].site for name in names), *places.values()]
    keypoints, nominal = np.split(t_posed_sites(body, np.zeros(1), sites), [len(names)])
    keypoint_bones, marker_bones = np.split(CARRIERS[site_joints(body, sites)], [len(names)])
    for index, (keypoint, bone) in enumerate(zip(keypoints, keypoint_bones, strict=True)):
        is_adjacent = (marker_bones == bone) | (marker_bones == PARENTS[bone]) | (PARENTS[marker_bones] == bone)
        arms = nominal - keypoint
        nearness = markers.seen * is_adjacent / (1 + (arms**2).sum(1) / NEAR**2)
        rows = np.flatnonzero((nearness > 0).sum(1) >= 3)
        if not len(rows):
            continue
        turns, _ = align(np.broadcast_to(arms, recorded[rows].shape), recorded[rows], nearness[rows])
        # Only the nearest place it, since the subject's limbs are not the mean body's length.
        shares = nearness[rows] ** 2 / (nearness[rows] ** 2).sum(1, keepdims=True)
        guesses = recorded[rows] - rotate(turns[:, None], arms)
        positions = (shares[..., None] * guesses).sum(1)
        scatter = np.sqrt((shares * ((guesses - positions[:, None]) ** 2).mean(-1)).sum(1))
        levers = np.linalg.norm(shares @ arms, axis=1)
        marked.positions[rows, index] = positions
        marked.turns[rows, index] = turns
        marked.wanders[rows, index] = np.sqrt(WANDER**2 + (LEVER_ERROR * levers) ** 2 + scatter**2 / 4)
        marked.spreads[index] = np.hypot(spreads[index], LEVER_ERROR * np.median(levers))
    return marked

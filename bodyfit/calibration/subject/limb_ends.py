"""Naming the markers of a hand or a foot from the distances between them.

A hand or a foot is small, so a wrongly turned one still has skin near each of its markers. The distances between the
markers, and from the elbow or the knee, don't depend on that turn.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.landmarks import expected_at
from bodyfit.body.placement import bind_sites
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import JOINT, SIDES, SUBTREE
from bodyfit.body.skinning import pose_points
from bodyfit.calibration.shape_prior import usual_shape
from bodyfit.calibration.subject.explanation import Explanation
from bodyfit.capture.subject import Placement

ANYWHERE = 9.0
"""The cost, in −2 log probability, of a marker that is on no landmark and so could have been anywhere on the skin."""
PAIR_SPREAD = 0.028
BAR_SPREAD = 0.07
"""Metres: the standard deviation of the distance between two markers, and of its excess where they may be on wands."""
SIDE_SPREAD = 0.08
"""Metres from a landmark in the present pose. It only settles what distances can't: inner side or outer."""
STRETCHES = (0.9, 1.0, 1.1, 1.2)
STRETCH_SPREAD = 0.1
"""Factors on the usual length of the forearm or the shank, and their standard deviation."""
NEAREST_SHARE = 0.75
"""Of that length. Markers nearer to the elbow or the knee are not of the limb's end."""
BEAM_WIDTH = 300


class Landmark(NamedTuple):
    rarity: float
    """Its cost for being seldom marked."""
    reach_spread: float
    """Metres: the standard deviation of its distance from the elbow or the knee."""


class LimbEnd(NamedTuple):
    hinge: str
    joint: str
    landmarks: dict[str, Landmark]


HAND = LimbEnd(
    "elbow",
    "wrist",
    {
        "radial_wrist": Landmark(0, 0.015),
        "ulnar_wrist": Landmark(0, 0.015),
        "hand_back": Landmark(1, 0.025),
        "radial_hand": Landmark(4, 0.025),
        "ulnar_hand": Landmark(4, 0.025),
    },
)
FOOT = LimbEnd(
    "knee",
    "ankle",
    {
        "lateral_ankle": Landmark(0, 0.015),
        "medial_ankle": Landmark(2, 0.015),
        "heel": Landmark(0, 0.025),
        "first_metatarsal": Landmark(3, 0.035),
        "second_metatarsal": Landmark(1, 0.035),
        "fifth_metatarsal": Landmark(1, 0.035),
        "toe_top": Landmark(0, 0.04),
    },
)
RARITY = {
    f"{side}_{site}": landmark.rarity
    for end in (HAND, FOOT)
    for site, landmark in end.landmarks.items()
    for side in SIDES
}


def name_limb_end(explanation: Explanation, end: LimbEnd, side: str) -> dict[str, str | None]:
    """The likeliest landmark of each marker near one hand or foot, or None for one that is on none.

    Args:
        explanation: Refined, so that it has the markers on the right limb and the elbow or knee about in place.
        end: `HAND` or `FOOT`.
        side: One of `SIDES`.

    Returns:
        By label. It is empty if fewer than two markers are there.
    """
    table = explanation.table
    markers = explanation.subject.markers
    sample = explanation.fullest
    problem = sample.problem
    sites = [f"{side}_{site}" for site in end.landmarks]
    placements = [expected_at(table.body, site, table.standoff).placement for site in sites]
    joints = [Placement(site=f"{side}_{name}") for name in (end.hinge, end.joint)]
    bound = bind_sites(table.body, problem.bound.betas, placements, joints)
    posed = pose_points(table.body, problem.solvable(bound.levers), sample.poses)
    # The present limb may have shrunk or grown to suit the wrong landmarks.
    bound = bind_sites(table.body, usual_shape(table.body, bound.betas), placements, joints)
    landmarks = bound.points[:-2]
    hinge, joint = bound.points[-2:]

    on_limb = SUBTREE[JOINT[joints[0].site], site_joints(table.body, [marker.site for marker in markers.values()])]
    columns = np.flatnonzero(on_limb & problem.take.markers.seen.any(0))
    reaches = _median_distances(problem.take.markers.positions[:, columns], posed[:, -2:-1])[:, 0]
    is_near_end = reaches > NEAREST_SHARE * np.linalg.norm(joint - hinge)
    columns = columns[is_near_end]
    if len(columns) < 2:
        return {}
    tracks = problem.take.markers.positions[:, columns]

    excess = _median_distances(tracks, tracks)[:, None, :, None] - _distances(landmarks, landmarks)[:, None]
    on_wand = np.array([placement.wand for placement in placements])
    spreads = np.where((excess > 0) & (on_wand[:, None] | on_wand)[:, None], BAR_SPREAD, PAIR_SPREAD)
    pair_costs = np.nan_to_num(excess / spreads) ** 2
    rarities, reach_spreads = np.array(list(end.landmarks.values())).T
    costs = rarities + (_median_distances(tracks, posed[:, :-2]) / SIDE_SPREAD) ** 2 - ANYWHERE
    assignments = []
    for stretch in STRETCHES:
        expected = np.linalg.norm(landmarks - hinge + (stretch - 1) * (joint - hinge), axis=1)
        cost, choices = _best_assignment(
            costs + ((reaches[is_near_end, None] - expected) / reach_spreads) ** 2, pair_costs
        )
        assignments.append((cost + ((stretch - 1) / STRETCH_SPREAD) ** 2, choices.tolist()))
    labels = list(markers)
    return {labels[column]: [*sites, None][site] for column, site in zip(columns, min(assignments)[1], strict=True)}


def _distances(a: Float[np.ndarray, "... A 3"], b: Float[np.ndarray, "... B 3"]) -> Float[np.ndarray, "... A B"]:
    return np.linalg.norm(a[..., None, :] - b[..., None, :, :], axis=-1)


def _median_distances(a: Float[np.ndarray, "T A 3"], b: Float[np.ndarray, "T B 3"]) -> Float[np.ndarray, "A B"]:
    """NaN for a pair that is never seen together."""
    return np.ma.median(np.ma.masked_invalid(_distances(a, b)), axis=0).filled(np.nan)


def _best_assignment(
    costs: Float[np.ndarray, "P L"], pair_costs: Float[np.ndarray, "P L P L"]
) -> tuple[float, Int[np.ndarray, " P"]]:
    """Give points distinct landmarks at the least sum of both costs, by beam search. Landmark L is none, and free."""
    count = costs.shape[1]
    costs = np.pad(costs, ((0, 0), (0, 1)))
    pair_costs = np.pad(pair_costs + 1e6 * np.eye(count)[:, None], ((0, 0), (0, 1), (0, 0), (0, 1)))
    choices = np.zeros((1, 0), int)
    totals = np.zeros(1)
    for point in range(len(costs)):
        extended = totals[:, None] + costs[point] + pair_costs[np.arange(point), choices, point].sum(1)
        rows, landmarks = np.unravel_index(np.argsort(extended, axis=None)[:BEAM_WIDTH], extended.shape)
        choices = np.column_stack([choices[rows], landmarks])
        totals = extended[rows, landmarks]
    return float(totals[0]), choices[0]

"""Finding where markers sit when their names don't say: at the skin that they stay nearest to.

`search_poses` finds first poses without knowing which marker is where. `locate_markers` then places each marker, given
poses.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.landmarks import REGIONS, in_region
from bodyfit.body.placement import skin_jacobians
from bodyfit.body.sites import spread_vertices, vertex_normals
from bodyfit.body.skeleton import BODY_JOINT_COUNT, CARRIERS, JOINT_COUNT, LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.body.skinning import Pose, levers_of, pose_points
from bodyfit.calibration.subject.cloud import FEWEST_ANCHORS, Match, Targets, match_cloud
from bodyfit.fitting.problem import Problem
from bodyfit.geometry.rotations import rotate, transpose

SPACING = 0.03
"""Metres between the vertices that are tried."""
SEARCHED_FRAMES = 8
TRIES = 3
TRIES_WITHOUT_NAMES = 10
DISAGREEMENT = 400.0
"""The loss that it costs for two frames' markers to be placed a metre apart on average."""
STEADINESS = 1.5
"""How much a marker's wandering over a spot counts against it, beside its distance."""
ELSEWHERE = 0.15
"""Metres by which two matches must differ, on average over the markers, to be rivals."""
_BODY = np.arange(BODY_JOINT_COUNT)
_IS_LEG = LIMB_OF_JOINT[_BODY] >= LIMB_NAMES.index("left_leg")
COVERAGES = {
    "whole": _BODY,
    "lower": _BODY[_IS_LEG | np.isin(_BODY, REGIONS["pelvis"])],
    "upper": _BODY[~_IS_LEG],
}
"""The joints whose skin a marker set covers."""


class FirstPoses(NamedTuple):
    """Poses of a few frames that agree on where the markers are."""

    frames: Int[np.ndarray, " T"]
    poses: Pose
    cost: float
    """A frame's mean loss, with its disagreement."""


class Spot(NamedTuple):
    """Where a marker was found to sit. Lengths are in metres."""

    point: Float[np.ndarray, " 3"]
    """In the bind pose."""
    joint: int
    height: float
    """From the skin. Negative inside."""
    wander: float
    """The marker's median distance from this point, as that moves with the skin."""


class _Skin(NamedTuple):
    """Candidate places for a marker: vertices about `SPACING` apart, raised by the stand-off."""

    points: Float[np.ndarray, "M 3"]
    normals: Float[np.ndarray, "M 3"]
    weights: Float[np.ndarray, "M bones"]
    levers: Float[np.ndarray, "M bones 3"]
    joints: Int[np.ndarray, " M"]


def search_poses(
    problem: Problem, regions: Mapping[str, str], standoff: float, coverage: str = "whole"
) -> list[FirstPoses]:
    """Find poses for a few frames in which some markers have no known site.

    Each frame's points are matched to the skin from several starts. One match of each frame is then chosen, so that the
    frames agree on where the markers are, and the better half of the frames is kept.

    Args:
        problem: Of the frames to search among.
        regions: For each marker without a site, the region of the body that it may be in.
        standoff: Metres from the skin to a marker's centre.
        coverage: Which of `COVERAGES` the markers that may be anywhere are on.

    Returns:
        The best poses and, if the names don't fix the way that the body faces, the best that put the markers elsewhere.
    """
    skin = _sample_skin(problem, standoff)
    take = problem.take
    count = problem.marker_count
    named = np.array([label not in regions for label in take.markers.labels])
    named_regions = (REGIONS[region] for region in regions.values() if region != "anywhere")
    covered = np.isin(skin.joints, np.concatenate([COVERAGES[coverage], *named_regions]))
    skin = _Skin(*(field[covered] for field in skin))
    allowed = [in_region(regions.get(label, "anywhere"))[skin.joints] for label in take.markers.labels]
    targets = Targets(
        np.concatenate([problem.solvable(skin.levers), problem.levers[:count]]),
        np.hstack([allowed & ~named[:, None], np.diag(named)]),
        exclusive=False,
    )
    frames = outstretched_frames(take.markers.positions)
    anchored = is_anchored(take.markers.labels, regions)
    tries = TRIES if anchored else TRIES_WITHOUT_NAMES
    candidates = [match_cloud(problem, frame, take.markers.positions[frame], targets, tries) for frame in frames]
    places = np.concatenate([skin.points, problem.bound.points[:count], np.full((1, 3), np.nan)])

    def distance(match: Match, leader: Match) -> float:
        apart = np.linalg.norm(places[match.targets] - places[leader.targets], axis=1)[~named]
        return np.nansum(apart) / max(np.isfinite(apart).sum(), 1)

    def cost(match: Match, leader: Match) -> float:
        return match.loss + DISAGREEMENT * distance(match, leader)

    def agreeing_with(leader: Match) -> list[Match]:
        return [min(of_frame, key=lambda match: cost(match, leader)) for of_frame in candidates]

    def total_cost(leader: Match) -> float:
        return sum(cost(match, leader) for match in agreeing_with(leader))

    def follow(leader: Match, chosen: list[Match], kept: int) -> FirstPoses:
        best = np.argsort([cost(match, leader) for match in chosen])[:kept]
        poses = [chosen[index].pose for index in best]
        world = np.concatenate([pose.world for pose in poses])
        pelvis = np.concatenate([pose.pelvis for pose in poses])
        return FirstPoses(frames[best], Pose(world, pelvis), total_cost(leader) / len(frames))

    leaders = sorted((match for of_frame in candidates for match in of_frame), key=total_cost)
    half = (len(frames) + 1) // 2
    found = [follow(leaders[0], agreeing_with(leaders[0]), half)]
    others = [] if anchored else [match for match in leaders if distance(match, leaders[0]) > ELSEWHERE]
    for leader in others[:1]:
        chosen = [min(of_frame, key=lambda match: distance(match, leader)) for of_frame in candidates]
        agreeing = sum(distance(match, leader) < ELSEWHERE / 2 for match in chosen)
        found.append(follow(leader, chosen, min(half, agreeing)))
    return found


def is_anchored(labels: Sequence[str], regions: Mapping[str, str]) -> bool:
    """Whether enough labels say where they are to fix the way that the body lies and faces."""
    return len(labels) - list(regions.values()).count("anywhere") >= FEWEST_ANCHORS


def locate_markers(
    problem: Problem, poses: Pose, tracks: Float[np.ndarray, "T U 3"], regions: Sequence[str], standoff: float
) -> list[Spot | None]:
    """Place each marker at the point of the skin that it stays nearest to and moves least against.

    Args:
        problem: Gives the body and its current shape.
        poses: With all 52 joints.
        tracks: The markers' positions in those frames, in metres. NaN in gaps.
        regions: For each marker, the region of the body that it may be in.
        standoff: Metres from the skin to a marker's centre.

    Returns:
        Each marker's spot, or None if it is in none of these frames.
    """
    skin = _sample_skin(problem, standoff)
    posed = pose_points(problem.body, skin.levers, poses)
    spots: list[Spot | None] = []
    for track, region in zip(tracks.swapaxes(0, 1), regions, strict=True):
        seen = np.isfinite(track[:, 0])
        if not seen.any():
            spots.append(None)
            continue
        away = track[seen, None] - posed[seen]
        distances = np.sqrt(np.minimum(np.einsum("tmi,tmi->tm", away, away), 0.5**2)).mean(0)
        distances[~in_region(region)[skin.joints]] = np.inf
        # The nearest vertex of each of the nearest bones.
        order = np.argsort(distances)[:200]
        nearest = order[np.unique(skin.joints[order], return_index=True)[1]]
        local = rotate(transpose(skin_jacobians(problem.body, skin.weights[nearest], poses.at(seen))), away[:, nearest])
        offsets = np.median(local, axis=0)
        wander = np.median(np.linalg.norm(local - offsets, axis=-1), axis=0)
        best = (distances[nearest] + STEADINESS * wander).argmin()
        vertex = nearest[best]
        offset = offsets[best]
        outward = offset @ skin.normals[vertex]
        if np.linalg.norm(offset) >= 2 * SPACING:
            outward = np.copysign(np.linalg.norm(offset), outward)
        height = standoff + outward
        spots.append(Spot(skin.points[vertex] + offset, int(skin.joints[vertex]), float(height), float(wander[best])))
    return spots


def outstretched_frames(positions: Float[np.ndarray, "T K 3"]) -> np.ndarray:
    """Well-seen frames in which the body is long, as when it stands. The prior's example poses are nearest to those."""
    seen = np.isfinite(positions[..., 0]).sum(1)
    frames = np.flatnonzero(seen >= 0.85 * seen.max())
    lengths = np.linalg.norm(np.nanstd(positions[frames], axis=1), axis=1)
    longer = frames[np.argsort(-lengths)[: max(SEARCHED_FRAMES, len(frames) // 2)]]
    return longer[np.unique(np.linspace(0, len(longer) - 1, SEARCHED_FRAMES).astype(int))]


def _sample_skin(problem: Problem, standoff: float) -> _Skin:
    body = problem.body
    vertices = spread_vertices(body, SPACING)
    shaped = body.shaped(problem.bound.betas)
    normals = vertex_normals(shaped, body.faces)[vertices]
    weights = body.skin_weights[vertices]
    points = shaped[vertices] + standoff * normals
    levers = levers_of(body, shaped[-JOINT_COUNT:], points, weights)
    return _Skin(points, normals, weights, levers, CARRIERS[body.point_joints[vertices]])

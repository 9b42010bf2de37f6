"""Mix-ups that last a whole take: views given to the wrong cameras, and left for right in every view."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.skeleton import SIDES
from bodyfit.calibration.cameras.assignment import LARGEST_GAP, Assignment, Sightings, rank_assignments, view_gaps
from bodyfit.calibration.cameras.bundle import triangulate_points
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Detections
from bodyfit.capture.take import TakeData
from bodyfit.capture.wording import listing
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.rig_adjustment import markers_at_times
from bodyfit.detection.aiming import markers_near_keypoint
from bodyfit.detection.people import limb_keypoints
from bodyfit.geometry.arrays import dot, known_median, summarise_finite, unit
from bodyfit.geometry.projection import rays
from bodyfit.geometry.triangulation import ray_distances

MOMENTS = 16
MOST_COMPARED = 4
"""People in each picture."""
CLEAR_HANDEDNESS = 0.3
"""A body's is about 0.9, and its mirror image's as far below zero."""
CLEARLY_NEARER = 0.5
"""The share of the keypoints' distance to the markers that may remain once their sides are exchanged."""


def assign_cameras(crowd: Crowd, marked: Sequence[TakeData]) -> Crowd:
    """Give each view the camera under which the views agree best, with each other and with any markers.

    Args:
        crowd: Everyone who was detected, with the cameras as they were given.
        marked: The takes of those who wear markers.

    Raises:
        InputError: The views agree only if some are mirrored.
    """
    rig = crowd.rig
    ranked = rank_assignments(rig.cameras, _sample_crowd(crowd, marked))
    if not ranked:
        return crowd
    best = ranked[0]
    if best.mirrored.any():
        names = listing([name for name, mirrored in zip(rig.names, best.mirrored, strict=True) if mirrored])
        raise InputError(
            f"the picture is mirrored in {names}, as a phone's front camera records it, but the calibration is not. "
            "Flip the video back (ffmpeg's `-vf hflip`), and detect its keypoints again."
        )
    if best.reflected:
        correction = (
            "left-handed calibration",
            "The calibration's world is left-handed, which puts the subject behind every camera. Its three axes are "
            "reversed to suit.",
        )
    else:
        remedy = "Put the views and the calibration in one order."
        correction = ("cameras exchanged", f"{_describe(best, rig.names)}, and the fit takes them so. {remedy}")
    doubts = tuple(
        f"The cameras are mixed up, and the views don't settle how: {_describe(best, rig.names)}, or else "
        f"{_describe(rival, rig.names)}. Check which camera took which video."
        for rival in ranked[1:]
    )
    rig = rig._replace(cameras=best.cameras, offsets=rig.offsets[best.order] if best.with_lenses else rig.offsets)
    return crowd._replace(rig=rig, corrections=(correction,), doubts=doubts)


def doubt_stray_views(detections: Detections) -> Detections:
    """Add a doubt that names the views whose rays still miss the others', if there are any."""
    keypoints, names = limb_keypoints(detections.keypoints, detections.names)
    limbs = detections._replace(keypoints=keypoints, names=names)
    cameras = detections.rig.cameras
    pixels = limbs.at_times(limbs.seen_times(2 * MOMENTS))
    misses = ray_distances(cameras, rays(cameras, pixels), triangulate_points(cameras, pixels)[:, None])
    # Rays in one plane always meet in pairs, and two rays that miss each other share the miss.
    gaps = np.fmax(
        known_median(np.concatenate(misses, axis=1), axis=1),
        view_gaps(cameras, Sightings(pixels.swapaxes(0, 1)[:, :, None], mirror_order(names))),
    )
    strays = [f"{detections.rig.names[view]} by {gaps[view]:.2f} m" for view in np.flatnonzero(gaps > LARGEST_GAP)]
    if not strays:
        return detections
    doubt = (
        f"These views miss the others, and no exchange or adjustment of the cameras mends that: {', '.join(strays)}. "
        "Calibrate those cameras again, or leave their views out."
    )
    return detections._replace(doubts=(*detections.doubts, doubt))


def restore_sides(detections: Detections, markers: TakeData | None) -> Detections:
    """Exchange left and right in every view if the keypoints make the mirror image of a body.

    Where they show too little of a body for that, as with hands alone or one camera, the markers decide.

    Args:
        detections: One person's keypoints.
        markers: That person's take, if they wear markers.
    """
    times = detections.seen_times(2 * MOMENTS)
    pixels = detections.at_times(times)
    head, legs = _handedness(triangulate_points(detections.rig.cameras, pixels), detections.names)
    if np.minimum(head, legs) < -CLEAR_HANDEDNESS and np.maximum(head, legs) > CLEAR_HANDEDNESS:
        doubt = (
            f"Left and right are exchanged in the {'head' if head < 0 else 'legs'} but not in the rest, in every view. "
            "Check the keypoints' order, or name it with --keypoint-set."
        )
        return detections._replace(doubts=(*detections.doubts, doubt))
    handedness = summarise_finite(np.mean, np.array([head, legs])) or 0
    if abs(handedness) > CLEAR_HANDEDNESS:
        is_exchanged = handedness < 0
    else:
        is_exchanged = markers is not None and _is_nearer_crossed(detections, pixels, markers, times)
    if not is_exchanged:
        return detections
    correction = ("left and right swapped", "Every view has left for right, so the sides are exchanged to suit.")
    restored = detections._replace(
        keypoints=detections.keypoints[:, :, mirror_order(detections.names)],
        corrections=(*detections.corrections, correction),
    )
    if len(detections.rig.names) == 2 and markers is None:
        doubt = (
            "The keypoints made a mirror image of a body. Left and right are exchanged to suit, but two cameras in "
            "each other's places can do the same. Check which camera took which video."
        )
        return restored._replace(doubts=(*detections.doubts, doubt))
    return restored


def _handedness(points: Float[np.ndarray, "T N 3"], names: tuple[str, ...]) -> tuple[float, float]:
    """Of the head and of the legs: the median volume that unit vectors to the left, up and ahead span. NaN if unseen.

    The nose is ahead of the ears, and the toes are ahead of the ankles, in any pose.
    """

    def point(*options: str) -> Float[np.ndarray, "T 3"]:
        seen = [points[:, names.index(name)] for name in options if name in names]
        return seen[0] if seen else np.full((len(points), 3), np.nan)

    def middle(part: str) -> Float[np.ndarray, "T 3"]:
        return (point(f"left_{part}") + point(f"right_{part}")) / 2

    def volume(across: str, up: np.ndarray, ahead: np.ndarray) -> Float[np.ndarray, " T"]:
        left = point(f"left_{across}") - point(f"right_{across}")
        return dot(np.cross(unit(left), unit(up)), unit(ahead))

    head = volume("ear", middle("ear") - middle("shoulder"), point("nose") - middle("ear"))
    legs = []
    for side in SIDES:
        ankle = point(f"{side}_ankle")
        toe = point(f"{side}_foot_index", f"{side}_big_toe")
        legs.append(volume("hip", point(f"{side}_knee") - ankle, toe - ankle))
    return float(known_median(head, 0)), float(known_median(np.concatenate(legs), 0))


def _is_nearer_crossed(
    detections: Detections, pixels: Float[np.ndarray, "T C N 2"], markers: TakeData, times: Float[np.ndarray, " T"]
) -> bool:
    """Whether the keypoints' rays clearly pass the markers of the other side, and not their own."""
    cameras = detections.rig.cameras
    joints = _marked_joints(markers, detections.names, times)[:, None]
    directions = rays(cameras, pixels)
    straight = ray_distances(cameras, directions, joints)
    crossed = ray_distances(cameras, directions, joints[:, :, mirror_order(detections.names)])
    is_known = np.isfinite(straight + crossed)
    return bool(is_known.any() and np.median(crossed[is_known]) < CLEARLY_NEARER * np.median(straight[is_known]))


def _marked_joints(take: TakeData, names: Sequence[str], times: Float[np.ndarray, " T"]) -> Float[np.ndarray, "T n 3"]:
    """Where the markers put these keypoints at these times. NaN where they don't say."""
    markers = markers_at_times(take, times)
    return np.stack([markers_near_keypoint(markers, name) for name in names], axis=1)


def _sample_crowd(crowd: Crowd, marked: Sequence[TakeData]) -> Sightings:
    """The limbs of the surest people in each picture, at a few moments."""
    limbs, names = limb_keypoints(crowd.points, crowd.names)
    is_seen = limbs[..., 2].max((1, 3)) > 0
    camera = is_seen.sum(0).argmax()
    frames = np.flatnonzero(is_seen[:, camera])
    times = frames[:: 1 + len(frames) // MOMENTS] / crowd.rates[camera] + crowd.rig.offsets[camera]
    rows = np.round((times - crowd.rig.offsets[:, None]) * crowd.rates[:, None]).astype(int)
    keypoints = limbs[rows.clip(0, len(limbs) - 1), :, np.arange(len(rows))[:, None]]
    keypoints[(rows < 0) | (rows >= len(limbs))] = 0
    surest = np.argsort(-keypoints[..., 2].sum(-1), axis=2)[:, :, :MOST_COMPARED]
    keypoints = np.take_along_axis(keypoints, surest[..., None, None], 2)
    pixels = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan)
    joints = np.stack([_marked_joints(take, names, times) for take in marked], axis=1) if marked else None
    return Sightings(pixels, mirror_order(names), joints)


def _describe(assignment: Assignment, names: tuple[str, ...]) -> str:
    """Such as "cam1 sees from the place of cam3, cam3 from that of cam1"."""
    moved = [
        (name, names[camera]) for name, camera in zip(names, assignment.order, strict=True) if names[camera] != name
    ]
    if not moved:
        return "every camera is in its place"
    first = f"{moved[0][0]} sees from the place of {moved[0][1]}"
    return ", ".join([first, *(f"{view} from that of {camera}" for view, camera in moved[1:])])

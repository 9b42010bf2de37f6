"""Views that are wrong for a while: with left and right exchanged, or not of the subject at all."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import binary_closing, binary_opening

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.take import TakeData, Views
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.detection.aiming import markers_near_keypoint
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import rays
from bodyfit.geometry.triangulation import ray_distances, triangulate

PARTS = {
    Cause.MIRRORED_ARMS: (("shoulder", "elbow", "wrist"), ("pinky", "index", "thumb")),
    Cause.MIRRORED_HANDS: (("hand_wrist", "hand_middle1"), ("hand_",)),
    Cause.MIRRORED_EARS: (("ear",), ("eye", "mouth")),
    Cause.MIRRORED_LEGS: (("hip", "knee", "ankle"), ("heel", "foot_index", "big_toe", "small_toe")),
}
"""The keypoints that tell whether a part is exchanged, and the beginnings of the names of those that go with them."""
ASTRAY = 0.07
AGREED = 0.035
"""Metres by which a view's rays miss the others' point if it is wrong, and by which the others' may miss it."""
SHORTEST_LISTED = 0.1
HOLE = 9


def repair_views(take: TakeData, fixed: Bool[np.ndarray, "T C"] | None = None) -> tuple[TakeData, list[Edit]]:
    """Each view is judged by the others, or by the markers if there are too few. Brief repairs are not listed."""
    views = take.views
    if views is None:
        return take, []
    fixed = np.zeros(views.confidence.shape[:2], bool) if fixed is None else fixed
    parts = [name.partition("_")[2] for name in views.names]
    telling = np.flatnonzero([any(part in tellers for tellers, _ in PARTS.values()) for part in parts])
    names = [views.names[k] for k in telling]
    twins = np.array(mirror_order(views.names))
    if not names or (len(views.camera_names) < 3 and not take.markers.labels):
        return take, []
    views = replace(views, pixels=views.pixels.copy(), confidence=views.confidence.copy())
    by_markers = (
        np.stack([markers_near_keypoint(take.markers, name) for name in names], axis=1) if take.markers.labels else None
    )
    found: dict[tuple[str, Cause], np.ndarray] = {}
    for rows in (np.arange(first, min(first + 4096, len(take))) for first in range(0, len(take), 4096)):
        misses, crossed = _misses(views, rows, telling, mirror_order(names), by_markers)
        misses[fixed[rows]] = np.nan
        exchanged = _exchanged(misses, crossed, np.array(parts)[telling])
        for (cause, (tellers, others)), flipped in zip(PARTS.items(), exchanged, strict=True):
            order = np.where([p in tellers or p.startswith(others) for p in parts], twins, np.arange(len(twins)))
            frames, cameras = np.nonzero(flipped)
            for array in (views.pixels, views.confidence):
                array[rows[frames], cameras] = array[rows[frames], cameras][:, order]
            found.setdefault(("mirror", cause), np.zeros(fixed.shape, bool))[rows] = flipped
        changed = exchanged.any((0, 2))
        misses[changed] = _misses(views, rows[changed], telling, mirror_order(names), by_markers)[0]
        misses[fixed[rows]] = np.nan
        # Only the worst, since one wrong view makes the others look wrong to each other.
        usual = np.nan_to_num(known_median(misses, axis=-1))
        wrong = (usual > (ASTRAY if len(views.camera_names) > 2 else 2 * ASTRAY)) & (
            usual == usual.max(1, keepdims=True)
        )
        wrong = binary_opening(wrong, np.ones((2, 1), bool)) | (wrong & (usual > 2 * ASTRAY))
        views.confidence[rows] *= ~wrong[..., None]
        found.setdefault(("drop", Cause.BAD_VIEW), np.zeros(fixed.shape, bool))[rows] = wrong
    edits = [
        Edit(action, (name,), first, last).because(cause)
        for (action, cause), flags in found.items()
        for name, own in zip(views.camera_names, flags.T, strict=True)
        for first, last in runs_of(own)
        if last - first >= SHORTEST_LISTED * take.fps
    ]
    return replace(take, views=views), edits


def _exchanged(
    misses: Float[np.ndarray, "T C n"], crossed: Float[np.ndarray, "T C n"], parts: np.ndarray
) -> Bool[np.ndarray, "parts T C"]:
    known = np.isfinite(misses + crossed)
    members = np.array([np.isin(parts, own) for own, _ in PARTS.values()])
    now, then, counted = (
        np.einsum("tcn,pn->ptc", np.where(known, np.minimum(each, 0.5), 0), members)
        for each in (misses, crossed, ASTRAY)
    )
    clear = (counted > 1.5 * ASTRAY) & (now > counted) & (then < 0.4 * now) & (then < counted)
    # Where left and right pass each other nothing shows, and the frames around decide, or the view's other parts.
    between = binary_closing(clear, np.ones((1, HOLE, 1), bool)) & (then <= now)
    with_the_rest = (clear.sum(0) > 1) & (then <= now + counted / 2) & (members.sum(1) > 0)[:, None, None]
    return clear | between | with_the_rest


def _misses(
    views: Views, rows: np.ndarray, telling: np.ndarray, twins: list[int], by_markers: np.ndarray | None
) -> tuple[Float[np.ndarray, "T C n"], Float[np.ndarray, "T C n"]]:
    """How far each ray is from its own point as the others see it, and from that point's twin. NaN if not known."""
    cameras = views.cameras
    pixels = views.pixels[rows][:, :, telling]
    confidence = views.confidence[rows][:, :, telling]
    directions = np.where(confidence[..., None] > 0, rays(cameras, pixels), np.nan)
    count = len(views.camera_names)
    points = np.full((*confidence.shape, 3), np.nan)
    if count > 2:
        # Leaving each camera out in turn is needed only where they don't all agree.
        together = ray_distances(cameras, directions, triangulate(cameras, pixels, confidence)[:, None])
        doubtful = np.flatnonzero((together > ASTRAY / 2).sum(-1).max(1) > 2)
        for camera in range(count if len(doubtful) else 0):
            others = triangulate(
                cameras, pixels[doubtful], confidence[doubtful] * (np.arange(count) != camera)[:, None]
            )
            spread = np.delete(ray_distances(cameras, directions[doubtful], others[:, None]), camera, axis=1)
            agreed = ((spread < AGREED).sum(1) >= 2) & (known_median(np.fmax.reduce(spread, axis=1), axis=1) < ASTRAY)[
                :, None
            ]
            points[doubtful, camera] = np.where(agreed[..., None], others, np.nan)
    elif by_markers is not None:
        points[:] = by_markers[rows, None]
    return ray_distances(cameras, directions, points), ray_distances(cameras, directions, points[:, :, twins])

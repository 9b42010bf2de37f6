"""Which of the people detected in each view is the subject."""

from itertools import product

import numpy as np
from jaxtyping import Float, Int

from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import Cameras, rays
from bodyfit.geometry.triangulation import ray_distances, triangulate

CORE = tuple(f"{side}_{name}" for name in ("shoulder", "hip", "knee", "elbow") for side in ("left", "right"))
SAME_PERSON, NEAR_MARKERS = 0.15, 0.45
"""Metres by which a detection's rays may miss a person's joints, or the nearest of their markers."""
KEPT_GUESSES, JUMP_COST, RIVAL_SHARE = 48, 6.0, 0.7
NOBODY = -1


def core_of(people: Float[np.ndarray, "... N 3"], names: tuple[str, ...]) -> Float[np.ndarray, "... n 3"]:
    return people[..., [names.index(name) for name in CORE if name in names] or slice(None), :]


def nearest_to(
    cameras: Cameras, people: Float[np.ndarray, "T P C n 3"], markers: Float[np.ndarray, "T C K 3"]
) -> Int[np.ndarray, "T C"]:
    """The one whose joints lie among the markers, as those were when each camera's frame was taken."""
    misses = np.full(people.shape[:-1], np.inf)
    directions = rays(cameras, people[..., :2])
    for marker in np.moveaxis(markers, 2, 0):
        misses = np.fmin(misses, ray_distances(cameras, directions, marker[:, None, :, None]))
    misses = np.nan_to_num(
        known_median(np.where((people[..., 2] > 0) & np.isfinite(misses), misses, np.nan), axis=-1), nan=np.inf
    )
    return np.where(misses.min(1) < NEAR_MARKERS, misses.argmin(1), NOBODY)


def best_seen(cameras: Cameras, people: Float[np.ndarray, "T P C n 3"]) -> tuple[Int[np.ndarray, "T C"], bool]:
    """The one on whom the most cameras agree for longest. Also whether another is seen nearly as well."""
    count, crowd, views = people.shape[:3]
    directions, guesses = rays(cameras, people[..., :2]), []
    pairs = {tuple(sorted((a, (a + step) % views))) for a in range(views) for step in (1, 2) if step < views}
    for (a, b), i, j in product(sorted(pairs), range(crowd), range(crowd)):
        pair = np.stack([people[:, i, a], people[:, j, b]], axis=1)
        joints = triangulate(cameras.select([a, b]), pair[..., :2], pair[..., 2])
        misses = np.where(people[..., 2] > 0, ray_distances(cameras, directions, joints[:, None, None]), np.nan)
        support = np.nan_to_num(
            people[..., 2].mean(-1) * (1 - (known_median(misses, axis=-1) / SAME_PERSON) ** 2)
        ).clip(0)
        agreed = (support.max(1) > 0).sum(1) > 1
        guesses.append(
            (
                support.max(1).sum(1) * agreed,
                np.nan_to_num(known_median(joints, axis=1)),
                np.where((support.max(1) > 0) & agreed[:, None], support.argmax(1), NOBODY),
            )
        )
    scores, places, chosen = (np.stack(part, axis=1) for part in zip(*guesses, strict=True))
    frames, path = np.arange(count), _steadiest(scores, places)
    best = chosen[frames, path]
    others = np.where(((chosen == best[:, None]) & (chosen != NOBODY)).any(-1), 0, scores).max(1)
    return best, bool(others.sum() > RIVAL_SHARE * scores[frames, path].sum() > 0)


def largest(people: Float[np.ndarray, "T P C n 3"]) -> Int[np.ndarray, "T C"]:
    """For views that are not calibrated."""
    pixels = np.ma.masked_where(np.broadcast_to(people[..., 2:] <= 0, people[..., :2].shape), people[..., :2])
    sizes = pixels.std(-2).sum(-1).filled(0) * people[..., 2].mean(-1)
    return np.where(sizes.max(1) > 0, sizes.argmax(1), NOBODY)


def only(people: Float[np.ndarray, "T P C N 3"], chosen: Int[np.ndarray, "T C"]) -> Float[np.ndarray, "T C N 3"]:
    return (
        np.take_along_axis(people, chosen[:, None, :, None, None], axis=1)[:, 0] * (chosen != NOBODY)[..., None, None]
    )


def _steadiest(scores: Float[np.ndarray, "T G"], places: Float[np.ndarray, "T G 3"]) -> Int[np.ndarray, " T"]:
    """By Viterbi's method, the guesses with the most support that don't jump from one person to another."""
    kept = np.argsort(-scores, axis=1)[:, :KEPT_GUESSES]
    scores, places = np.take_along_axis(scores, kept, 1), np.take_along_axis(places, kept[..., None], 1)
    totals, came_from, last = np.zeros(kept.shape[1]), np.zeros(kept.shape, int), places[0]
    for frame, (own, place) in enumerate(zip(scores, places, strict=True)):
        # A guess with no support stays where its line was, so that someone who is hidden for a while is kept.
        jumps = (np.linalg.norm(place[:, None] - last, axis=-1) > 0.6) & (own > 0)[:, None]
        options = totals - JUMP_COST * jumps
        came_from[frame] = options.argmax(1)
        totals, last = options.max(1) + own, np.where((own > 0)[:, None], place, last[came_from[frame]])
    path = [int(totals.argmax())]
    for links in came_from[:0:-1]:
        path.append(int(links[path[-1]]))
    return kept[np.arange(len(kept)), path[::-1]]

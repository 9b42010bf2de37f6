"""Where cameras stand among themselves, from points that several of them see: a subject's joints, or a board's."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import approx_fprime, least_squares

from bodyfit.calibration.cameras.boards import ideal_pixels, seen_from
from bodyfit.capture.errors import InputError
from bodyfit.geometry.arrays import of_known
from bodyfit.geometry.image_grids import joined
from bodyfit.geometry.projection import Cameras, project
from bodyfit.geometry.rotations import from_axis_angle, rotate
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.video import opencv

FEWEST_SHARED = 30
ODD = 2.2
MENDED = 0.72
"""How many times as much as the others a camera must miss by, and the share of that which may remain once turned."""

Sightings = Float[np.ndarray, "C M 2"]
"""Pixels, NaN where a camera does not see a point."""


def points_from(cameras: Cameras, pixels: Float[np.ndarray, "... C M 2"]) -> Float[np.ndarray, "... M 3"]:
    return triangulate(cameras, pixels, np.isfinite(pixels[..., 0]).astype(float))


def moved(
    cameras: Cameras, rotation: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, " 3"], scale: float = 1.0
) -> Cameras:
    """The same cameras in a world whose points are `scale · rotation · x + shift`."""
    turned = cameras.rotation @ rotation.T
    return cameras._replace(rotation=turned, translation=scale * cameras.translation - rotate(turned, shift))


def nudged(cameras: Cameras, steps: Float[np.ndarray, "C 6"]) -> Cameras:
    return cameras._replace(
        rotation=from_axis_angle(steps[:, :3]) @ cameras.rotation, translation=cameras.translation + steps[:, 3:]
    )


def solved(
    residuals: Callable[[np.ndarray], np.ndarray], count: int, scale: float, owners: Int[np.ndarray, " R"] | None = None
) -> Float[np.ndarray, " n"]:
    """From zero, with outliers beyond `scale` let go. Residuals that are NaN count as none.

    With `owners`, three unknowns for each point follow the `count` shared ones. A residual depends on its owner's.
    """
    points = 0 if owners is None else int(owners.max()) + 1

    def spread(x: np.ndarray, step: np.ndarray) -> np.ndarray:
        return residuals(x + np.r_[step[:count], np.tile(step[count:], points)]).ravel()

    def slopes(x: np.ndarray) -> np.ndarray:
        found = np.nan_to_num(approx_fprime(np.zeros(count + 3 * bool(points)), partial(spread, x), 1e-3))
        if owners is None:
            return found
        return np.hstack(
            [found[:, :count], (np.eye(points)[owners, :, None] * found[:, None, count:]).reshape(len(found), -1)]
        )

    options = {"loss": "cauchy", "f_scale": scale, "x_scale": "jac", "ftol": 1e-4, "max_nfev": 20}
    return least_squares(
        lambda x: np.nan_to_num(residuals(x)).ravel(), np.zeros(count + 3 * points), slopes, **options
    ).x


def roughly_placed(cameras: Cameras, names: Sequence[str], pixels: Sightings) -> Cameras:
    """The pair that agrees best by its essential matrix, three metres apart, and then each other by their points."""
    cv2 = opencv()
    seen = np.isfinite(pixels[..., 0])
    pairs = []
    for a, b in combinations(range(len(seen)), 2):
        both = seen[a] & seen[b]
        if both.sum() >= FEWEST_SHARED:
            first, second = (ideal_pixels(cameras.select([c]), pixels[c, both]) for c in (a, b))
            essential, kept = cv2.findEssentialMat(first, second, np.eye(3), cv2.USAC_MAGSAC, 0.9999, 0.006)
            if essential is not None:
                count, rotation, shift, _ = cv2.recoverPose(essential[:3], first, second, np.eye(3), mask=kept)
                # Cameras that face each other, or the same way, say little of depth.
                pairs.append((count * np.sqrt(1.1 - rotation[2, 2] ** 2), a, b, rotation, 3 * shift.T))
    if not pairs:
        raise InputError("no two cameras see enough of the same points at the same time.")
    _, a, b, rotation, shift = max(pairs, key=lambda pair: pair[0])
    placed = {
        a: cameras.select([a])._replace(rotation=np.eye(3)[None], translation=np.zeros((1, 3))),
        b: cameras.select([b])._replace(rotation=rotation[None], translation=shift),
    }
    while len(placed) < len(seen):
        points = points_from(joined(list(placed.values())), pixels[list(placed)])
        shared = {c: (seen[c] & np.isfinite(points[:, 0])).sum() for c in range(len(seen)) if c not in placed}
        if shared[camera := max(shared, key=shared.__getitem__)] < FEWEST_SHARED:
            raise InputError(f"camera {names[camera]} sees too little of what two others see at the same time.")
        placed[camera] = seen_from(cameras.select([camera]), points, pixels[camera], planar=False)
    return joined([placed[camera] for camera in range(len(seen))])


def adjusted(
    cameras: Cameras, sightings: Callable[[np.ndarray], Sightings], noise: float
) -> tuple[Cameras, Float[np.ndarray, " C"]]:
    """Bundle adjustment with the points eliminated. `sightings` takes each camera's delay in frames, found too."""
    count = len(cameras.size)
    spread = cameras.positions.std(0).sum()

    def unpacked(x: np.ndarray) -> tuple[Cameras, np.ndarray]:
        steps = np.vstack([np.zeros(7), x.reshape(-1, 7)])
        return nudged(cameras, steps[:, :6] / 10), 10 * steps[:, 6]

    def residuals(x: np.ndarray) -> np.ndarray:
        now, delays = unpacked(x)
        pixels = sightings(delays)
        # The last two hold the scale and the delays where nothing else does.
        return np.r_[
            (project(now, points_from(now, pixels)) - pixels).ravel(),
            100 * (now.positions.std(0).sum() - spread),
            1e-3 * delays,
        ]

    return unpacked(solved(residuals, 7 * (count - 1), noise))


def misses(cameras: Cameras, pixels: Sightings) -> Float[np.ndarray, " C"]:
    """Each camera's median, in pixels."""
    apart = np.linalg.norm(project(cameras, points_from(cameras, pixels)) - pixels, axis=-1)
    return np.ma.median(np.ma.masked_invalid(apart), axis=1).filled(np.nan)


def odd_one_out(cameras: Cameras, pixels: Sightings) -> tuple[int, Cameras] | None:
    """A camera that misses what the others agree on, as one does that was bumped, and that camera turned to suit."""
    count = len(pixels)
    verdicts = []
    for camera in range(count if count > 2 else 0):
        others = [other for other in range(count) if other != camera]
        points = points_from(cameras.select(others), pixels[others])
        apart = np.linalg.norm(project(cameras, points) - pixels, axis=-1) / cameras.focal[:, :1]
        verdicts.append(
            (of_known(np.median, apart[others]) or np.inf, of_known(np.median, apart[camera]) or 0, camera, points)
        )
    if not verdicts:
        return None
    among_others, own, camera, points = min(verdicts, key=lambda verdict: verdict[0])
    alone = cameras.select([camera])

    def turned(x: np.ndarray) -> Cameras:
        turn = from_axis_angle(x / 10)
        return alone._replace(rotation=turn @ alone.rotation, translation=alone.translation @ turn.T)

    def residuals(x: np.ndarray) -> np.ndarray:
        return (project(turned(x), points)[0] - pixels[camera]) / alone.focal

    if own < ODD * among_others:
        return None
    turn = solved(residuals, 3, 2 * among_others)
    left = of_known(np.median, np.linalg.norm(residuals(turn), axis=-1))
    return (camera, turned(turn)) if left and left < min(MENDED * own, 2 * ODD * among_others) else None

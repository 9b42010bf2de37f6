"""Bundle adjustment: the cameras' relative poses, from points that several see, such as joints or a board's corners."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import approx_fprime, least_squares

from bodyfit.calibration.cameras.boards import ideal_pixels, solve_camera_pose
from bodyfit.capture.errors import InputError
from bodyfit.geometry.image_grids import concatenate_cameras
from bodyfit.geometry.projection import Cameras, project
from bodyfit.geometry.rotations import from_axis_angle, rotate
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.video import opencv

FEWEST_SHARED = 30
"""Points that two cameras must both see."""

Sightings = Float[np.ndarray, "C M 2"]
"""Pixels, NaN where a camera does not see a point."""


def triangulate_points(cameras: Cameras, pixels: Float[np.ndarray, "... C M 2"]) -> Float[np.ndarray, "... M 3"]:
    """Triangulate each point from the cameras that see it. NaN if fewer than two do."""
    return triangulate(cameras, pixels, np.isfinite(pixels[..., 0]).astype(float))


def transform_cameras(
    cameras: Cameras, rotation: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, " 3"], scale: float = 1.0
) -> Cameras:
    """The same cameras in a world whose points are `scale · rotation · x + shift`."""
    turned = cameras.rotation @ rotation.T
    return cameras._replace(rotation=turned, translation=scale * cameras.translation - rotate(turned, shift))


def step_cameras(cameras: Cameras, steps: Float[np.ndarray, "C 6"]) -> Cameras:
    """The cameras after a step each: an axis-angle rotation in radians, then a translation in metres."""
    return cameras._replace(
        rotation=from_axis_angle(steps[:, :3]) @ cameras.rotation, translation=cameras.translation + steps[:, 3:]
    )


def solve_robustly(
    residuals: Callable[[np.ndarray], np.ndarray], count: int, scale: float, owners: Int[np.ndarray, " R"] | None = None
) -> Float[np.ndarray, " n"]:
    """Minimise a Cauchy loss of the residuals, from zero, with a Jacobian by finite differences.

    Args:
        residuals: Of the unknowns. Those that are NaN count as zero.
        count: Of the unknowns that every residual may depend on.
        scale: The Cauchy scale, in the residuals' unit.
        owners: If given, three unknowns for each point follow the shared ones, and this is the one point that each
            residual depends on. All the points are then perturbed at once, so the Jacobian takes `count` + 3 steps.

    Returns:
        The unknowns.
    """
    point_count = 0 if owners is None else int(owners.max()) + 1

    def after_step(x: np.ndarray, step: np.ndarray) -> np.ndarray:
        return residuals(x + np.r_[step[:count], np.tile(step[count:], point_count)]).ravel()

    def jacobian(x: np.ndarray) -> np.ndarray:
        no_step = np.zeros(count + 3 if point_count else count)
        slopes = np.nan_to_num(approx_fprime(no_step, partial(after_step, x), 1e-3))
        if owners is None:
            return slopes
        by_point = np.eye(point_count)[owners, :, None] * slopes[:, None, count:]
        return np.hstack([slopes[:, :count], by_point.reshape(len(slopes), -1)])

    start = np.zeros(count + 3 * point_count)
    options = {"loss": "cauchy", "f_scale": scale, "x_scale": "jac", "ftol": 1e-4, "max_nfev": 20}
    return least_squares(lambda x: np.nan_to_num(residuals(x)).ravel(), start, jacobian, **options).x


def initial_cameras(cameras: Cameras, names: Sequence[str], pixels: Sightings) -> Cameras:
    """Poses to start a bundle adjustment from.

    The pair that agrees best is placed by its essential matrix, three metres apart. Each other camera is then placed by
    perspective-n-point, on the points that those already placed triangulate.

    Args:
        cameras: Of which only the lenses are used.
        names: Of the cameras, for messages.
        pixels: Of the points in each camera.

    Raises:
        InputError: A camera shares too few points with the others.
    """
    cv2 = opencv()
    seen = np.isfinite(pixels[..., 0])
    pairs = []
    for a, b in combinations(range(len(seen)), 2):
        both = seen[a] & seen[b]
        if both.sum() >= FEWEST_SHARED:
            first = ideal_pixels(cameras.select([a]), pixels[a, both])
            second = ideal_pixels(cameras.select([b]), pixels[b, both])
            essential, inliers = cv2.findEssentialMat(first, second, np.eye(3), cv2.USAC_MAGSAC, 0.9999, 0.006)
            if essential is not None:
                inlier_count, rotation, shift, _ = cv2.recoverPose(
                    essential[:3], first, second, np.eye(3), mask=inliers
                )
                # Cameras that face each other, or the same way, say little of depth.
                pairs.append((inlier_count * np.sqrt(1.1 - rotation[2, 2] ** 2), a, b, rotation, 3 * shift.T))
    if not pairs:
        raise InputError("no two cameras see enough of the same points at the same time.")
    _, a, b, rotation, shift = max(pairs, key=lambda pair: pair[0])
    placed = {
        a: cameras.select([a])._replace(rotation=np.eye(3)[None], translation=np.zeros((1, 3))),
        b: cameras.select([b])._replace(rotation=rotation[None], translation=shift),
    }
    while len(placed) < len(seen):
        points = triangulate_points(concatenate_cameras(list(placed.values())), pixels[list(placed)])
        shared = {c: (seen[c] & np.isfinite(points[:, 0])).sum() for c in range(len(seen)) if c not in placed}
        camera = max(shared, key=shared.__getitem__)
        if shared[camera] < FEWEST_SHARED:
            raise InputError(f"camera {names[camera]} sees too little of what two others see at the same time.")
        placed[camera] = solve_camera_pose(cameras.select([camera]), points, pixels[camera], planar=False)
    return concatenate_cameras([placed[camera] for camera in range(len(seen))])


def adjust(
    cameras: Cameras, sightings: Callable[[np.ndarray], Sightings], noise: float
) -> tuple[Cameras, Float[np.ndarray, " C"]]:
    """Refine the cameras' poses and delays, by the reprojection error of the points that they triangulate.

    The points are triangulated anew at each step, so they are no unknowns. The first camera and the rig's size are
    held.

    Args:
        cameras: The start.
        sightings: Gives the pixels, for each camera's delay in frames.
        noise: The Cauchy scale, in pixels.

    Returns:
        The cameras, and their delays in frames.
    """
    count = len(cameras.size)
    rig_size = cameras.positions.std(0).sum()

    def unpack(x: np.ndarray) -> tuple[Cameras, np.ndarray]:
        steps = np.vstack([np.zeros(7), x.reshape(-1, 7)])
        return step_cameras(cameras, steps[:, :6] / 10), 10 * steps[:, 6]

    def residuals(x: np.ndarray) -> np.ndarray:
        current, delays = unpack(x)
        pixels = sightings(delays)
        # The last two hold the scale and the delays where nothing else does.
        return np.r_[
            (project(current, triangulate_points(current, pixels)) - pixels).ravel(),
            100 * (current.positions.std(0).sum() - rig_size),
            1e-3 * delays,
        ]

    return unpack(solve_robustly(residuals, 7 * (count - 1), noise))


def misses(cameras: Cameras, pixels: Sightings) -> Float[np.ndarray, " C"]:
    """Each camera's median reprojection error in pixels, on the points that they all triangulate."""
    apart = np.linalg.norm(project(cameras, triangulate_points(cameras, pixels)) - pixels, axis=-1)
    return np.ma.median(np.ma.masked_invalid(apart), axis=1).filled(np.nan)

"""Refining a calibrated rig on one take, against the markers or else against the subject's own keypoints.

Each camera may turn about its centre and shift. The keypoints' places are eliminated, and so are two things that could
pass for an error of the rig: each keypoint's offset from where the markers put it, and its bias in each view, since a
detector sees a hip differently from the front and the side. That leaves a quadratic cost in the cameras' steps. The
rivals are then: nothing moved, one camera was bumped, the whole rig is off the markers' frame, and every camera is off.
Each is a Gaussian prior on the steps, and the one with the greatest evidence wins.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.calibration.cameras.bundle import triangulate_points
from bodyfit.calibration.cameras.marked_keypoints import MarkedKeypoints
from bodyfit.geometry.arrays import known_median, summarise_finite
from bodyfit.geometry.projection import Cameras, project, to_camera
from bodyfit.geometry.rotations import from_axis_angle, rotate, transpose

TURN = 0.02
SHIFT = 0.04
"""Radians and metres along each axis by which a calibration that is off is expected to be."""
VIEW_BIAS = 0.01
"""Metres along each image axis by which a detector steadily misplaces a keypoint in one view."""
LEAST_NOISE = 0.003
OUTLIER = 3.0
"""Metres, and the Cauchy scale in units of the noise."""
STEADY_SHARE = 0.4
"""Of the moments, the share that is taken to be sound in every view."""
MISLABELLED = 0.06
"""Metres from a keypoint at which its markers count half."""
DECISIVE = 5.0
"""The log of the Bayes factor that a change needs over leaving the rig alone."""
ITERATIONS = 5
FEWEST_SIGHTINGS = 60
NUDGE = 1e-5
"""Metres or radians, for finite differences."""


class Refinement(NamedTuple):
    """A better rig."""

    cameras: Cameras
    rival: str
    """What was wrong: "bumped", "frame" or "all"."""
    degrees: Float[np.ndarray, " C"]
    """By which each camera is turned."""
    metres: Float[np.ndarray, " C"]
    """By which each camera's aim moves at the subject."""


class _Quadratic(NamedTuple):
    """The cost θᵀ H θ / 2 − gᵀ θ of the steps θ: for each camera an axis-angle turn, then a shift, in the world."""

    curvature: Float[np.ndarray, "6C 6C"]
    pull: Float[np.ndarray, " 6C"]

    def solve(self, basis: Float[np.ndarray, "6C m"]) -> tuple[float, Float[np.ndarray, " 6C"]]:
        """The log evidence over θ = 0, and the likeliest θ, if θ = B z for standard normal z.

        With A = Bᵀ H B + I and b = Bᵀ g, they are (bᵀ A⁻¹ b − log det A) / 2 and B A⁻¹ b.
        """
        precision = basis.T @ self.curvature @ basis + np.eye(basis.shape[1])
        deviates = np.linalg.solve(precision, basis.T @ self.pull)
        steps = basis @ deviates
        return float(self.pull @ steps - np.linalg.slogdet(precision)[1]) / 2, steps


def refine_rig(
    cameras: Cameras, pixels: Float[np.ndarray, "T C K 2"], marked: MarkedKeypoints | None, independent: float
) -> Refinement | None:
    """Adjust the cameras if the take shows decisively that they are off.

    Args:
        cameras: As calibrated.
        pixels: Of K keypoints at T moments. NaN where one is missing.
        marked: Where markers put the same keypoints.
        independent: How many independent moments the T amount to.

    Returns:
        None if the rig is sound, or the take can't tell.
    """
    pixels = _steady_moments(cameras, pixels, marked)
    points = _place_points(cameras, pixels, marked)
    if np.isfinite(pixels[..., 0] + points[:, None, :, 0]).sum() < FEWEST_SIGHTINGS:
        return None
    middle = np.nanmedian(points, axis=(0, 1))
    rivals = list(_rivals(cameras, middle, marked is not None))
    steps = np.zeros(6 * len(cameras.size))
    winner = ""
    for _ in range(ITERATIONS if rivals else 0):
        cost = _linearise(cameras, steps, pixels, marked, independent)
        results = [cost.solve(basis) for _, basis in rivals]
        best = int(np.argmax([evidence for evidence, _ in results]))
        if results[best][0] < DECISIVE:
            return None
        winner = rivals[best][0]
        change = np.abs(results[best][1] - steps).max()
        steps = results[best][1]
        if change < 2e-4:
            break
    if not winner:
        return None
    refined = _move_cameras(cameras, steps)
    aim_shifts = (to_camera(refined, middle[None]) - to_camera(cameras, middle[None]))[:, 0]
    degrees = np.degrees(np.linalg.norm(steps.reshape(-1, 6)[:, :3], axis=1))
    return Refinement(refined, winner, degrees, np.linalg.norm(aim_shifts, axis=1))


def _steady_moments(
    cameras: Cameras, pixels: Float[np.ndarray, "T C K 2"], marked: MarkedKeypoints | None
) -> Float[np.ndarray, "T C K 2"]:
    """The pixels, less the moments at which a view misses in another way than it mostly does.

    An error of the rig is steady. A view that shows someone else for a while is not, but all its keypoints pull one
    way, and an innocent camera would be moved to suit them.
    """
    errors = (pixels - project(cameras, _place_points(cameras, pixels, marked))) / cameras.focal[:, None]
    by_view = known_median(errors, axis=2)
    departures = np.nan_to_num(np.linalg.norm(by_view - known_median(by_view, axis=0), axis=-1)).max(1)
    steady = departures <= OUTLIER * np.percentile(departures, 100 * STEADY_SHARE)
    return np.where(steady[:, None, None, None], pixels, np.nan)


def _rivals(
    cameras: Cameras, middle: Float[np.ndarray, " 3"], has_markers: bool
) -> Iterator[tuple[str, Float[np.ndarray, "6C m"]]]:
    """Each way in which a rig can be off, with a basis of the steps that it allows, in standard deviations."""
    count = len(cameras.size)
    separately = np.diag(np.tile(np.repeat([TURN, SHIFT], 3), count))
    if count > 2 or (has_markers and count > 1):  # Two views alone can't say which is at fault.
        for camera in range(count):
            yield "bumped", separately[:, 6 * camera : 6 * camera + 3]
            yield "bumped", separately[:, 6 * camera : 6 * camera + 6]
    if has_markers:
        blocks = np.zeros((count, 6, 6))
        blocks[:, :3, :3] = TURN * np.eye(3)
        blocks[:, 3:, :3] = TURN * np.cross(np.eye(3), (cameras.positions - middle)[:, None]).mT
        blocks[:, 3:, 3:] = SHIFT * np.eye(3)
        together = blocks.reshape(-1, 6)
        yield "frame", together[:, 3:]
        yield "frame", together
        yield "all", np.hstack([together, separately / 2])
    elif count > 1:
        yield "all", separately / 2


def _move_cameras(cameras: Cameras, steps: Float[np.ndarray, " 6C"]) -> Cameras:
    turns, shifts = np.split(steps.reshape(-1, 6), 2, axis=1)
    rotation = cameras.rotation @ transpose(from_axis_angle(turns))
    return cameras._replace(rotation=rotation, translation=-rotate(rotation, cameras.positions + shifts))


def _place_points(
    cameras: Cameras, pixels: Float[np.ndarray, "T C K 2"], marked: MarkedKeypoints | None
) -> Float[np.ndarray, "T K 3"]:
    """Triangulated, or by the markers where fewer than two views have a keypoint."""
    points = triangulate_points(cameras, pixels)
    return points if marked is None else np.where(np.isnan(points), marked.positions, points)


def _linearise(
    calibrated: Cameras,
    steps: Float[np.ndarray, " 6C"],
    pixels: Float[np.ndarray, "T C K 2"],
    marked: MarkedKeypoints | None,
    independent: float,
) -> _Quadratic:
    """The robust cost near these steps, with all other unknowns eliminated by Schur complements."""
    moments, count, keypoint_count, _ = pixels.shape
    cameras = _move_cameras(calibrated, steps)
    points = _place_points(cameras, pixels, marked)
    projected = project(cameras, points)
    metres_per_pixel = to_camera(cameras, points)[..., 2:] / cameras.focal[:, None]
    errors = (pixels - projected) * metres_per_pixel

    def slopes(nudged: list[np.ndarray]) -> Float[np.ndarray, "T C K 2 m"]:
        return (np.stack(nudged, axis=-1) - projected[..., None]) * metres_per_pixel[..., None] / NUDGE

    by_point = slopes([project(cameras, points + NUDGE * axis) for axis in np.eye(3)])
    trials = steps + NUDGE * np.tile(np.eye(6), count)
    by_camera = slopes([project(_move_cameras(calibrated, trial), points) for trial in trials])
    lengths = np.linalg.norm(errors, axis=-1)
    noise = max(summarise_finite(np.median, lengths) or 0, LEAST_NOISE)
    weights = np.nan_to_num(1 / np.sqrt(noise**2 + (lengths / OUTLIER) ** 2))

    # A keypoint's rows at one moment: two for each view, then three for the markers. Its columns: its place, its offset
    # and its biases (both in standard deviations), the cameras' steps, and the error.
    nuisances = 3 + 2 * count
    is_same_view = np.eye(count)[:, None, None, :, None]
    by_steps = (by_camera[..., None, :] * is_same_view).reshape(*errors.shape, -1)
    by_biases = np.broadcast_to(VIEW_BIAS * np.eye(2 * count).reshape(count, 1, 2, -1), (*errors.shape, 2 * count))
    seen = np.concatenate([by_point, np.zeros_like(by_point), by_biases, by_steps, errors[..., None]], axis=-1)
    rows = np.zeros((keypoint_count, moments, 2 * count + 3, seen.shape[-1]))
    rows[:, :, :-3] = (seen * weights[..., None, None]).transpose(2, 0, 1, 3, 4).reshape(rows[:, :, :-3].shape)
    if marked is not None:
        misses = marked.positions - points
        marker_rows = rows[:, :, -3:].swapaxes(0, 1)
        marker_rows[..., :3] = np.eye(3)
        marker_rows[..., 3:6] = -marked.turns * marked.spreads[:, None, None]
        marker_rows[..., -1] = misses
        marker_rows /= (marked.wanders * (1 + (misses**2).sum(-1) / MISLABELLED**2))[..., None, None]
    rows = np.nan_to_num(rows) * np.sqrt(min(independent / moments, 1))

    places, rest = np.split(rows, [3], axis=-1)
    rest = rest - places @ np.linalg.solve(places.mT @ places + 1e-6 * np.eye(3), places.mT @ rest)
    rest = rest.reshape(keypoint_count, -1, rest.shape[-1])
    normal = rest.mT @ rest
    coupling = normal[:, :nuisances, nuisances:]
    absorbed = coupling.mT @ np.linalg.solve(normal[:, :nuisances, :nuisances] + np.eye(nuisances), coupling)
    reduced = (normal[:, nuisances:, nuisances:] - absorbed).sum(0)
    curvature = reduced[:-1, :-1]
    return _Quadratic(curvature, reduced[:-1, -1] + curvature @ steps)

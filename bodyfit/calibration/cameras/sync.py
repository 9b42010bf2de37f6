"""Synchronising cameras: each one's clock offset, from the subject's motion.

A camera's frame f is at the time f / rate + offset. Rates are in Hz, and offsets and shifts in seconds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d

from bodyfit.capture.rig import Detections
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import Cameras, project, rays
from bodyfit.geometry.tracks import interpolate_track
from bodyfit.geometry.triangulation import ray_gaps

LIVELY = tuple(
    f"{side}_{name}" for name in ("wrist", "elbow", "knee", "ankle", "hand_wrist") for side in ("left", "right")
)
SAMPLES = 150
ROUNDS = 3
SHIFTS_AT_ONCE = 64
SMOOTHING = 1.2
"""Frames. Interpolating between two noisy frames averages them, which would favour offsets of half a frame."""
LEAST_OVERLAP = 0.4


class Shift(NamedTuple):
    """A correction to one camera's clock."""

    seconds: float
    """To add to the camera's offset."""
    left: float
    """The share of the error that remains."""


def limb_tracks(detections: Detections) -> tuple[list[str], Float[np.ndarray, "C T n 2"]]:
    """The names and the pixel tracks of the keypoints that move most: wrists, elbows, knees and ankles."""
    names = [name for name in LIVELY if name in detections.names]
    return names, tracks_of(detections.keypoints[:, :, [detections.names.index(name) for name in names]])


def tracks_of(keypoints: Float[np.ndarray, "T C N 3"]) -> Float[np.ndarray, "C T N 2"]:
    """Pixel tracks from pixels and confidences: a median of three frames, then a Gaussian. NaN where a point is
    missing."""
    pixels = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan).swapaxes(0, 1)
    windows = np.stack([np.roll(pixels, step, axis=1) for step in (-1, 0, 1)])
    windows[0, :, -1] = np.nan
    windows[2, :, 0] = np.nan
    steady = np.where(
        np.isnan(pixels), np.nan, np.where(np.isnan(windows).any(0), pixels, known_median(windows, axis=0))
    )
    weights = gaussian_filter1d(np.isfinite(steady).astype(np.float32), SMOOTHING, axis=1)
    sums = gaussian_filter1d(np.nan_to_num(steady), SMOOTHING, axis=1)
    return np.where(weights > 0.85, sums / np.maximum(weights, 0.85), np.nan)


def among_views(
    cameras: Cameras, tracks: Float[np.ndarray, "C T N 2"], rates: np.ndarray, offsets: np.ndarray, reach: float
) -> list[Shift]:
    """The shifts under which the cameras' rays meet best, by coordinate descent. The median shift is zero.

    Args:
        cameras: Calibrated.
        tracks: From `tracks_of`.
        rates: Of each camera.
        offsets: Of each camera, as they are now.
        reach: The largest shift to try.
    """
    times = np.linspace(offsets.max(), (offsets + tracks.shape[1] / rates).min(), SAMPLES)
    shifts = np.zeros(len(rates))

    def directions(camera: int, trials: np.ndarray) -> Float[np.ndarray, "shifts samples N 3"]:
        pixels = interpolate_track(tracks[camera], (times - offsets[camera] - trials[:, None]) * rates[camera])
        return rays(cameras.select([camera]), pixels[:, :, None])[:, :, 0]

    def cost(camera: int, current: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        all_rays = np.stack([directions(other, current[[other]])[0] for other in range(len(rates))], axis=1)
        return lambda trials: _capped_mean(
            np.delete(ray_gaps(cameras, all_rays, camera, directions(camera, trials)), camera, axis=2), 0.1
        )

    for round_number in range(ROUNDS):
        for camera, rate in enumerate(rates):
            shifts[camera] = _grid_search(
                cost(camera, shifts), shifts[camera], reach if round_number < 2 else 2 / rate, 1 / rate
            )
        shifts -= np.median(shifts)

    def error(camera: int, current: np.ndarray) -> float:
        return cost(camera, current)(current[[camera]])[0]

    return [
        Shift(float(shift), _share(error(camera, shifts), error(camera, 0 * shifts)))
        for camera, shift in enumerate(shifts)
    ]


def against_points(
    cameras: Cameras,
    tracks: Float[np.ndarray, "C T N 2"],
    rates: np.ndarray,
    offsets: np.ndarray,
    points: Float[np.ndarray, "M N 3"],
    fps: float,
    reach: float,
) -> list[Shift]:
    """The shifts under which each camera's keypoints follow known points best, give or take a steady bias.

    Args:
        cameras: Calibrated, in the points' frame.
        tracks: From `tracks_of`.
        rates: Of each camera.
        offsets: Of each camera, as they are now.
        points: Where each keypoint is, in metres, from time zero.
        fps: The points' rate.
        reach: The largest shift to try.
    """

    def shift_of(camera: int) -> Shift:
        detected = np.flatnonzero(np.isfinite(tracks[camera, ..., 0]).any(1))
        if not len(detected):
            return Shift(0.0, 1.0)
        frames = detected[:: 1 + len(detected) // SAMPLES]
        times = frames / rates[camera] + offsets[camera]
        projected = project(cameras.select([camera]), points)[:, 0]
        focal = cameras.focal[camera, 0]
        bias_limits = np.array([-0.02, 0.02]) * focal

        def cost(trials: np.ndarray) -> np.ndarray:
            misses = interpolate_track(projected, (times + trials[:, None]) * fps) - tracks[camera, frames]
            bias = np.clip(known_median(misses, axis=1), *bias_limits)
            return _capped_mean(np.linalg.norm(misses - bias[:, None], axis=-1) / focal, 0.05)

        best = _grid_search(cost, 0.0, reach, 1 / rates[camera])
        return Shift(best, _share(*cost(np.array([best, 0.0]))))

    return [shift_of(camera) for camera in range(len(tracks))]


def by_speed(tracks: Float[np.ndarray, "C T N 2"], rates: np.ndarray, reach: float) -> Float[np.ndarray, " C"]:
    """Rough offsets from the first camera, with no calibration.

    Upright cameras all see a point rise and fall together, so each offset is the lag at which the keypoints' vertical
    speeds correlate best with the first camera's.

    Args:
        tracks: From `tracks_of`.
        rates: Of each camera.
        reach: The largest offset to try.
    """
    times = np.arange(0, tracks.shape[1] / rates.min(), 1 / rates.max())
    speeds = [
        np.nan_to_num(np.gradient(interpolate_track(track, times * rate)[..., 1], axis=0))
        for track, rate in zip(tracks, rates, strict=True)
    ]
    spectra = [np.fft.rfft(np.tanh(speed / (2 * speed.std() + 1e-9)), 2 * len(times), axis=0) for speed in speeds]
    lags = np.fft.fftfreq(2 * len(times), rates.max() / (2 * len(times)))
    scores = (np.fft.irfft(spectra[0] * spectrum.conj(), 2 * len(times), axis=0).sum(1) for spectrum in spectra)
    return np.array([lags[np.where(np.abs(lags) <= reach, score, -np.inf).argmax()] for score in scores])


def _capped_mean(errors: Float[np.ndarray, "shifts ..."], cap: float) -> Float[np.ndarray, " shifts"]:
    """Each shift's mean error, with errors capped. A shift that leaves too little overlap gets the cap."""
    errors = errors.reshape(len(errors), -1)
    counts = np.isfinite(errors).sum(1)
    means = np.nansum(np.minimum(errors, cap), axis=1) / np.maximum(counts, 1)
    return np.where(counts > LEAST_OVERLAP * errors.shape[1] * min(1, 1.5 * counts.max() / errors.shape[1]), means, cap)


def _grid_search(cost: Callable[[np.ndarray], np.ndarray], middle: float, reach: float, step: float) -> float:
    """The shift of least cost within `reach` of `middle`, on ever finer grids. Of repetitions that fit alike, the
    nearest."""
    step = max(step, min(reach / 15, 0.08))
    for _ in range(3):
        grid = middle + step * np.arange(-np.ceil(reach / step), np.ceil(reach / step) + 1)
        costs = np.concatenate(
            [cost(grid[start : start + SHIFTS_AT_ONCE]) for start in range(0, len(grid), SHIFTS_AT_ONCE)]
        )
        middle = float(grid[(costs * (1 + 0.1 * np.minimum(np.abs(grid), 2))).argmin()])
        reach = step
        step = step / 5
    return middle


def _share(after: float, before: float) -> float:
    return float(after / before) if before > 0 else 1.0

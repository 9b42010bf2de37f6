"""Each camera's time offset, from the subject's motion."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d

from bodyfit.capture.rig import Detections
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import Cameras, project, rays
from bodyfit.geometry.tracks import between_frames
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
    seconds: float
    """To add to the camera's offset."""
    left: float
    """The share of the error that remains."""


def lively(found: Detections) -> tuple[list[str], Float[np.ndarray, "C T n 2"]]:
    """The names and the tracks of the points that move most."""
    names = [name for name in LIVELY if name in found.names]
    return names, tracks_of(found.keypoints[:, :, [found.names.index(name) for name in names]])


def tracks_of(keypoints: Float[np.ndarray, "T C N 3"]) -> Float[np.ndarray, "C T N 2"]:
    """Smoothed, and NaN where a point is missing."""
    pixels = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan).swapaxes(0, 1)
    windows = np.stack([np.roll(pixels, step, axis=1) for step in (-1, 0, 1)])
    windows[0, :, -1] = windows[2, :, 0] = np.nan
    steady = np.where(
        np.isnan(pixels), np.nan, np.where(np.isnan(windows).any(0), pixels, known_median(windows, axis=0))
    )
    weights, sums = (
        gaussian_filter1d(part, SMOOTHING, axis=1)
        for part in (np.isfinite(steady).astype(np.float32), np.nan_to_num(steady))
    )
    return np.where(weights > 0.85, sums / np.maximum(weights, 0.85), np.nan)


def among_views(
    cameras: Cameras, tracks: Float[np.ndarray, "C T N 2"], rates: np.ndarray, offsets: np.ndarray, reach: float
) -> list[Shift]:
    """The shifts under which the cameras' rays meet best. The middling camera keeps its time."""
    times = np.linspace(offsets.max(), (offsets + tracks.shape[1] / rates).min(), SAMPLES)
    shifts = np.zeros(len(rates))

    def directions(camera: int, later: np.ndarray) -> Float[np.ndarray, "shifts samples N 3"]:
        pixels = between_frames(tracks[camera], (times - offsets[camera] - later[:, None]) * rates[camera])
        return rays(cameras.select([camera]), pixels[:, :, None])[:, :, 0]

    def cost(camera: int, now: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        everyone = np.stack([directions(other, now[[other]])[0] for other in range(len(rates))], axis=1)
        return lambda later: _mean(
            np.delete(ray_gaps(cameras, everyone, camera, directions(camera, later)), camera, axis=2), 0.1
        )

    for round_number in range(ROUNDS):
        for camera, rate in enumerate(rates):
            shifts[camera] = _lowest(
                cost(camera, shifts), shifts[camera], reach if round_number < 2 else 2 / rate, 1 / rate
            )
        shifts -= np.median(shifts)
    before, after = (
        [cost(camera, now)(now[[camera]])[0] for camera in range(len(rates))] for now in (0 * shifts, shifts)
    )
    return [Shift(float(shift), _share(a, b)) for shift, a, b in zip(shifts, after, before, strict=True)]


def against_points(
    cameras: Cameras,
    tracks: Float[np.ndarray, "C T N 2"],
    rates: np.ndarray,
    offsets: np.ndarray,
    points: Float[np.ndarray, "M N 3"],
    fps: float,
    reach: float,
) -> list[Shift]:
    """The shifts under which each camera's keypoints follow these points best, give or take a steady offset."""
    found = []
    for camera, (track, rate) in enumerate(zip(tracks, rates, strict=True)):
        detected = np.flatnonzero(np.isfinite(track[..., 0]).any(1))
        frames = detected[:: 1 + len(detected) // SAMPLES]
        projected = project(cameras.select([camera]), points)[:, 0]

        def cost(
            later: np.ndarray, camera: int = camera, frames: np.ndarray = frames, projected: np.ndarray = projected
        ) -> np.ndarray:
            misses = (
                between_frames(projected, (frames / rates[camera] + offsets[camera] + later[:, None]) * fps)
                - tracks[camera, frames]
            )
            steady = np.clip(known_median(misses, axis=1), *np.array([-0.02, 0.02]) * cameras.focal[camera, 0])
            return _mean(np.linalg.norm(misses - steady[:, None], axis=-1) / cameras.focal[camera, 0], 0.05)

        best = _lowest(cost, 0.0, reach, 1 / rate) if len(frames) else 0.0
        found.append(Shift(best, _share(*cost(np.array([best, 0.0]))) if len(frames) else 1.0))
    return found


def by_speed(tracks: Float[np.ndarray, "C T N 2"], rates: np.ndarray, reach: float) -> Float[np.ndarray, " C"]:
    """Rough offsets with no calibration: upright cameras all see a point rise and fall together."""
    times = np.arange(0, tracks.shape[1] / rates.min(), 1 / rates.max())
    speeds = [
        np.nan_to_num(np.gradient(between_frames(track, times * rate)[..., 1], axis=0))
        for track, rate in zip(tracks, rates, strict=True)
    ]
    spectra = [np.fft.rfft(np.tanh(own / (2 * own.std() + 1e-9)), 2 * len(times), axis=0) for own in speeds]
    lags = np.fft.fftfreq(2 * len(times), rates.max() / (2 * len(times)))
    scores = (np.fft.irfft(spectra[0] * own.conj(), 2 * len(times), axis=0).sum(1) for own in spectra)
    return np.array([lags[np.where(np.abs(lags) <= reach, score, -np.inf).argmax()] for score in scores])


def _mean(errors: Float[np.ndarray, "shifts ..."], cap: float) -> Float[np.ndarray, " shifts"]:
    errors = errors.reshape(len(errors), -1)
    counts = np.isfinite(errors).sum(1)
    means = np.nansum(np.minimum(errors, cap), axis=1) / np.maximum(counts, 1)
    return np.where(counts > LEAST_OVERLAP * errors.shape[1] * min(1, 1.5 * counts.max() / errors.shape[1]), means, cap)


def _lowest(cost: Callable[[np.ndarray], np.ndarray], middle: float, reach: float, step: float) -> float:
    """On ever finer grids. Of repetitions that fit alike, the nearest."""
    step = max(step, min(reach / 15, 0.08))
    for _ in range(3):
        grid = middle + step * np.arange(-np.ceil(reach / step), np.ceil(reach / step) + 1)
        costs = np.concatenate([cost(grid[at : at + SHIFTS_AT_ONCE]) for at in range(0, len(grid), SHIFTS_AT_ONCE)])
        middle = float(grid[(costs * (1 + 0.1 * np.minimum(np.abs(grid), 2))).argmin()])
        reach = step
        step = step / 5
    return middle


def _share(after: float, before: float) -> float:
    return float(after / before) if before > 0 else 1.0

"""How noisy a take's keypoints are, judged by how well its cameras agree."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import KEYPOINT_SITES, WANDER
from bodyfit.capture.take import TakeData
from bodyfit.geometry.projection import project, to_camera
from bodyfit.geometry.triangulation import triangulate

SAMPLED_FRAMES = 200
UNMEASURED_NOISE = 0.02
"""Metres, for a single camera."""
RAYLEIGH_MEDIAN = 1.177


class KeypointNoise(NamedTuple):
    metres: Float[np.ndarray, " N"]
    """Along each image axis, at the subject's distance."""
    pixels_per_metre: Float[np.ndarray, " C"]
    by_camera: Float[np.ndarray, " C"]
    """The median metres by which each camera's keypoints miss the triangulated ones. Zero if it has none."""

    @property
    def pixels(self) -> Float[np.ndarray, "C N"]:
        """A camera that is clearly noisier than the others counts for less."""
        usual = np.median(self.by_camera[self.by_camera > 0]) if self.by_camera.any() else 1
        return (self.pixels_per_metre * np.maximum(1, self.by_camera / (1.5 * usual)))[:, None] * self.metres


def points_in_space(take: TakeData) -> Float[np.ndarray, "T S 3"]:
    """The markers, then the triangulated keypoints. NaN where unknown."""
    if take.views is None:
        return take.markers.positions
    keypoints = triangulate(take.views.cameras, take.views.pixels, take.views.confidence**2)
    return np.concatenate([take.markers.positions, keypoints], axis=1)


def keypoint_noise(take: TakeData) -> KeypointNoise:
    """One figure for the body and one for the hands, whose detectors differ."""
    usable = np.flatnonzero(take.seen.any(1))
    sample = take.at(usable[:: max(1, len(usable) // SAMPLED_FRAMES)])
    views = sample.views
    assert views is not None
    points = points_in_space(sample)
    depths = np.median(np.abs(to_camera(views.cameras, points[sample.seen])[..., 2]), axis=1)
    pixels_per_metre = views.cameras.focal.mean(1) / depths

    triangulated = points[:, len(take.markers.labels) :]
    misses = np.linalg.norm(project(views.cameras, triangulated) - views.pixels, axis=-1) / pixels_per_metre[:, None]
    # Triangulating uses up three of a point's 2C numbers, so the misses understate the noise.
    numbers = 2 * np.maximum((views.confidence > 0).sum(1, keepdims=True), 2)
    misses = misses * views.confidence * np.sqrt(numbers / (numbers - 3))
    known = [KEYPOINT_SITES[name] for name in views.names]
    on_hand = np.array([site.on_hand for site in known])
    metres = np.full(len(known), UNMEASURED_NOISE)
    for group in (on_hand, ~on_hand):
        measured = misses[..., group][(views.confidence[..., group] > 0) & np.isfinite(misses[..., group])]
        if measured.size:
            metres[group] = np.median(measured) / RAYLEIGH_MEDIAN
    counted = np.ma.masked_where(~np.isfinite(misses) | (views.confidence == 0), misses)
    by_camera = np.ma.median(counted.swapaxes(0, 1).reshape(len(pixels_per_metre), -1), axis=1).filled(0)
    wander = WANDER * np.array([site.spread_mm for site in known]) / 1000
    return KeypointNoise(np.hypot(metres, wander), pixels_per_metre, by_camera)

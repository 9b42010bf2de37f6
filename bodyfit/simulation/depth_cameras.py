"""HUM4D's rig of six RGB-D cameras, and what a stereo depth camera makes of a scene."""

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy.ndimage import uniform_filter

from bodyfit.geometry.projection import Cameras, look_at, rays
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.camera_fields import camera_of, matrix_of
from bodyfit.io.depth_images import Sensor
from bodyfit.render.raster import rasterise

RGBD_RATE = 15.0
RGBD_NAMES = tuple(f"cam{number}" for number in range(1, 7))
SENSOR = Sensor(
    camera_of(
        matrix_of((428, 428), (424.9, 243.2)), (), from_axis_angle(np.array([0, 0.004, 0])), (0.059, 0, 0), (848, 480)
    ),
    0.001,
)
"""Like a RealSense D455's."""
NOISE_AT_ONE_METRE = 0.002
"""Metres. It grows with the square of the depth, as a stereo camera's does."""
FARTHEST = 6.0
BLOTCH = 8
"""The pixels over which half of the noise is shared."""
HOLES = 1.9
"""The standard deviations beyond which a blotch is a hole, as 3% are."""
FLYING = 0.5
"""The share of the pixels at an edge whose depth falls between its two sides."""


def ring_cameras() -> Cameras:
    """Six colour cameras of 1280 × 720 pixels, 1.45 m up on a circle of 3 m radius."""
    angles = np.radians(np.arange(0, 360, 60))
    positions = np.column_stack([3 * np.cos(angles), 3 * np.sin(angles), np.full(6, 1.45)])
    cameras = look_at(positions, np.array([0, 0, 1.0]), np.array([0, 0, 1]), 645, (1280, 720))
    return cameras._replace(distortion=np.tile([-0.055, 0.063, -0.0008, 0.001, -0.02], (6, 1)))


class DepthCamera:
    """The depth sensor beside one colour camera, over a floor at z = 0."""

    def __init__(self, colour: Cameras) -> None:
        camera = SENSOR.beside(colour)
        self.camera = camera
        width, height = camera.size[0].astype(int)
        sight = rays(camera, np.mgrid[:height, :width][::-1].reshape(1, 2, -1).mT.astype(float))[0]
        to_floor = camera.positions[0, 2] / np.maximum(-sight[:, 2], 1e-6) * (sight @ camera.rotation[0, 2])
        self.floor = np.minimum(to_floor, 1.2 * FARTHEST).reshape(height, width)

    def image(self, vertices: np.ndarray, faces: np.ndarray, rng: np.random.Generator) -> Float[np.ndarray, "H W"]:
        """A noisy depth image of these triangles and the floor, in metres. Zero is a hole."""
        true = np.minimum(rasterise(self.camera, vertices, faces, np.zeros(len(vertices)))[1], self.floor)
        true = true.astype(np.float32)
        shape = np.array(true.shape)
        mixed = uniform_filter(true, 3)

        def coarse_noise(cell: int, resampling: Image.Resampling) -> np.ndarray:
            cells = Image.fromarray(rng.standard_normal(shape // cell, np.float32))
            return np.asarray(cells.resize(true.shape[::-1], resampling))

        blotches = coarse_noise(BLOTCH, Image.Resampling.BILINEAR)
        holes = coarse_noise(BLOTCH // 2, Image.Resampling.NEAREST)
        noise = (blotches / blotches.std() + rng.standard_normal(shape, np.float32)) / np.sqrt(2)
        seen = np.where((np.abs(mixed - true) > 0.03) & (rng.random(shape, np.float32) < FLYING), mixed, true)
        return (seen + NOISE_AT_ONE_METRE * seen**2 * noise) * (holes < HOLES) * (seen < FARTHEST)

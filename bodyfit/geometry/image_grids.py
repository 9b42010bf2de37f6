"""The same cameras, for images that were turned, resized or cropped."""

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.projection import FISHEYE, Cameras, lens_kinds

QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def crop_camera(
    camera: Cameras, corner: Float[np.ndarray, " 2"], scale: float | np.ndarray, size: tuple[int, int]
) -> Cameras:
    """The camera that sees an enlarged window of this one's image.

    Args:
        camera: One camera.
        corner: The window's top left corner, in pixels of the original image.
        scale: New pixels to each original one.
        size: The new image's width and height.
    """
    centre = (camera.centre - corner + 0.5) * scale - 0.5
    return camera._replace(focal=camera.focal * scale, centre=centre, size=np.array([size], float))


def rotate_camera(camera: Cameras, quarters: int) -> Cameras:
    """One camera whose image has been rotated clockwise by so many quarter turns."""
    for _ in range(quarters % 4):
        distortion = camera.distortion.copy()
        if lens_kinds(camera)[0] != FISHEYE:
            distortion[:, 2:4] = camera.distortion[:, [3, 2]] * (1, -1)
        centre = np.column_stack([camera.size[:, 1] - 1 - camera.centre[:, 1], camera.centre[:, 0]])
        rotation = QUARTER_TURN @ camera.rotation
        translation = camera.translation @ QUARTER_TURN.T
        camera = Cameras(rotation, translation, camera.focal[:, ::-1], centre, distortion, camera.size[:, ::-1])
    return camera


def concatenate_cameras(cameras: list[Cameras]) -> Cameras:
    """Several sets of cameras as one. Distortion coefficients are padded with zeros to the longest."""
    width = max(camera.distortion.shape[1] for camera in cameras)
    padded = []
    for camera in cameras:
        padding = ((0, 0), (0, width - camera.distortion.shape[1]))
        padded.append(camera._replace(distortion=np.pad(camera.distortion, padding)))
    return Cameras(*map(np.concatenate, zip(*padded, strict=True)))

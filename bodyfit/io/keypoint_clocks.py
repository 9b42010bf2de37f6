"""Putting keypoints on the steady clock of a video that dropped frames or varied its rate."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from bodyfit.geometry.arrays import known_median
from bodyfit.io.video import Footage

LONGEST_STEP = 0.25
"""Of a person's size in the image. Keypoints that move further between two rows are someone else's."""


def place_on_video_clocks(
    keypoints: Float[np.ndarray, "C pictures P N 3"], footage: Sequence[Footage]
) -> Float[np.ndarray, "C T P N 3"]:
    """Move each picture's keypoints to the frame at which it was taken, if a video dropped frames or varied its rate.

    OpenPose and MMPose count the pictures that they decode. A camera whose detections run past its video's last picture
    was detected on a constant-rate copy, and is left as it is.
    """
    irregular = {}
    for camera, video in enumerate(footage):
        picture_count = len(video.picture_frames)
        is_steady = np.array_equal(video.picture_frames, np.arange(picture_count))
        if video.video and not is_steady and not (keypoints[camera, picture_count:, ..., 2] > 0).any():
            irregular[camera] = video
    if not irregular:
        return keypoints
    row_count = keypoints.shape[1]
    frame_count = max(row_count, *(video.count for video in irregular.values()))
    placed = np.zeros((len(keypoints), frame_count, *keypoints.shape[2:]), keypoints.dtype)
    placed[:, :row_count] = keypoints
    for camera, video in irregular.items():
        frames = np.arange(video.count)
        pictures = video.nearest_pictures(frames)
        is_detected = video.has_pictures(frames) & (pictures < row_count)
        placed[camera] = 0
        placed[camera, frames[is_detected]] = keypoints[camera, pictures[is_detected]]
        placed[camera] = at_frame_instants(placed[camera], video)
    return placed


def at_frame_instants(
    keypoints: Float[np.ndarray, "T P N 3"], footage: Footage, stride: int = 1
) -> Float[np.ndarray, "T P N 3"]:
    """Interpolate each row from the moment of its picture to that of its frame, which may be half a frame away.

    A keypoint that is not also in the row on the other side of that moment stays where it is.

    Args:
        keypoints: One camera's. Row r was detected in the picture nearest to frame r × stride.
        footage: That camera's.
        stride: Frames to each row.
    """
    if footage.is_steady:
        return keypoints
    rows = np.arange(len(keypoints))
    taken = footage.picture_frames[footage.nearest_pictures(rows * stride)] / stride
    others = (rows + np.where(taken > rows, -1, 1)).clip(0, len(rows) - 1)
    spans = taken[others] - taken
    shares = np.divide(rows - taken, spans, out=np.zeros(len(rows)), where=spans != 0)
    pixels = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan)
    steps = pixels[others] - pixels
    sizes = np.linalg.norm(np.fmax.reduce(pixels, axis=2) - np.fmin.reduce(pixels, axis=2), axis=-1)
    is_same_person = known_median(np.linalg.norm(steps, axis=-1), axis=2) < LONGEST_STEP * sizes
    moved = keypoints.copy()
    moved[..., :2] += np.nan_to_num(steps) * (shares[:, None] * is_same_person)[..., None, None]
    return moved

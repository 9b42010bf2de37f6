"""A person's silhouette in real video, model-labelled by MediaPipe's pose network."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.capture.progress import Progress
from bodyfit.detection.mediapipe_release import import_mediapipe
from bodyfit.detection.models import find_models
from scoreboard.cache import MEMORY

MARGIN = 0.25
"""Round the person's keypoints, as a share of their extent. The crop keeps bystanders out."""


@MEMORY.cache
def silhouettes(
    video: Path, frames: Int[np.ndarray, " M"], keypoints: Float[np.ndarray, "M N 3"]
) -> Bool[np.ndarray, "M H W"]:
    """In some frames of a video, given the person's keypoints there. Empty where the network finds nobody."""
    mediapipe = import_mediapipe()
    vision = mediapipe.tasks.vision
    model = mediapipe.tasks.BaseOptions(model_asset_buffer=find_models(Progress()).pose.read_bytes())
    options = vision.PoseLandmarkerOptions(model, output_segmentation_masks=True, min_pose_detection_confidence=0.3)
    reader = cv2.VideoCapture(str(video))
    masks = []
    with vision.PoseLandmarker.create_from_options(options) as network:
        for frame, points in zip(frames, keypoints, strict=True):
            reader.set(cv2.CAP_PROP_POS_FRAMES, frame)
            picture = cv2.cvtColor(reader.read()[1], cv2.COLOR_BGR2RGB)
            crop = _crop(points[points[:, 2] > 0, :2], picture.shape[1::-1])
            found = network.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, picture[crop].copy())).segmentation_masks
            masks.append(np.zeros(picture.shape[:2], bool))
            if found:
                masks[-1][crop] = found[0].numpy_view().squeeze() > 0.5
    reader.release()
    return np.array(masks)


def _crop(pixels: Float[np.ndarray, "N 2"], size: tuple[int, int]) -> tuple[slice, slice]:
    """Its sides are multiples of four, since MediaPipe can't hand back a mask whose rows are padded."""
    margin = MARGIN * np.ptp(pixels, axis=0).max()
    left, top = 4 * (np.maximum(pixels.min(0) - margin, 0) // 4).astype(int)
    right, bottom = 4 * (np.minimum(pixels.max(0) + margin, size) // 4).astype(int)
    return slice(top, bottom), slice(left, right)

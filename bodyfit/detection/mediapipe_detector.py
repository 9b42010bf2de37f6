"""The default detector: MediaPipe's pose network, and its hand network in a crop round each wrist."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import BLAZEPOSE, HANDS, MEDIAPIPE
from bodyfit.capture.progress import Progress
from bodyfit.detection.crowd import follow_crowd
from bodyfit.detection.detector import Aim, Box
from bodyfit.detection.frames import find_everyone, follow_subject
from bodyfit.detection.hands import HandTracker
from bodyfit.detection.mediapipe_release import check_release
from bodyfit.detection.models import Models, find_models
from bodyfit.detection.networks import open_networks
from bodyfit.io.video_files import Picture

REVISION = "0.3.0"
"""The last release of bodyfit that changed what this detector finds. Its detections are stored under it."""
MASK_MARGIN = 0.25
"""Round the keypoints, as a share of their extent."""


@dataclass(frozen=True)
class MediaPipeDetector:
    """A `TrackingDetector` of 75 keypoints: 33 of the body, then 21 of the left hand and 21 of the right."""

    models: Models

    name = "mediapipe"
    keypoint_names = MEDIAPIPE
    parallel = True

    @staticmethod
    def load(progress: Progress) -> "MediaPipeDetector":
        """Check the installed release of MediaPipe, and only then find or download its models."""
        check_release()
        return MediaPipeDetector(find_models(progress))

    def detect(self, image: Picture) -> Float[np.ndarray, "P 75 3"]:
        """Everyone's body. The hands are left at zero, since only `follow` seeks them."""
        with open_networks(self.models) as networks:
            bodies = find_everyone(networks, image)
        return np.pad(bodies, ((0, 0), (0, len(HANDS)), (0, 0)))

    def segment(self, image: Picture, box: Box) -> Float[np.ndarray, "H W"] | None:
        """The pose network's mask, in a crop that keeps bystanders out."""
        margin = MASK_MARGIN * (box[1] - box[0]).max()
        corners = np.clip(box + np.array([[-margin], [margin]]), 0, image.shape[1::-1])
        (left, top), (right, bottom) = 4 * (corners // 4).astype(int)
        if right == left or bottom == top:
            return None
        with open_networks(self.models) as networks:
            mask = networks.mask(image[top:bottom, left:right])
        height, width, _ = image.shape
        return None if mask is None else np.pad(mask, ((top, height - bottom), (left, width - right)))

    def follow(self, images: Iterable[Picture], aim: Aim) -> Iterator[Float[np.ndarray, "... 75 3"]]:
        """The subject, everyone, or the subject's hands alone, which needs no pose network."""
        with open_networks(self.models) as networks:
            if aim.hands:
                tracker = HandTracker(networks)
                for frame, image in enumerate(images):
                    hands = tracker.find_hands(image, aim.hands.at(frame))
                    yield np.pad(hands, ((len(BLAZEPOSE), 0), (0, 0)))
            elif aim.everyone:
                yield from follow_crowd(networks, images)
            else:
                yield from follow_subject(networks, images, aim.box)

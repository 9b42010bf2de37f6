"""Where in each camera to look, when markers, a fit or the other cameras say where the subject is."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, SIDES
from bodyfit.capture.take import Markers
from bodyfit.detection.frames import Box, HandAim, box_of
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.projection import Cameras, project, to_camera
from bodyfit.geometry.tracks import between_frames

HAND_LENGTH = 0.19
NEAR_KEYPOINT = {
    "wrist": ("radial_wrist", "ulnar_wrist", "wrist_back"),
    "hand": ("hand_back", "radial_hand", "ulnar_hand", "any_hand"),
    "elbow": ("lateral_elbow", "medial_elbow"),
    "knee": ("lateral_knee", "medial_knee"),
    "ankle": ("lateral_ankle", "medial_ankle"),
}


class Whereabouts(NamedTuple):
    """In space, from time zero."""

    fps: float
    points: Float[np.ndarray, "T N 3"]
    """Any that span the body."""
    wrists: Float[np.ndarray, "T 2 3"]
    middles: Float[np.ndarray, "T 2 3"]
    """Of the hands."""

    @staticmethod
    def of_markers(markers: Markers, fps: float) -> "Whereabouts":
        wrists, hands, elbows = (
            np.stack([near(markers, f"{side}_{part}") for side in SIDES], 1) for part in ("wrist", "hand", "elbow")
        )
        onward = unit(np.where(np.isnan(hands), wrists - elbows, hands - wrists) + 0.1 * np.nan_to_num(wrists - elbows))
        return Whereabouts(fps, markers.positions, wrists, wrists + 0.45 * HAND_LENGTH * np.nan_to_num(onward))

    @staticmethod
    def of_fit(fit: Fit, first_row: int) -> "Whereabouts":
        joints = np.pad(fit.joints, ((first_row, 0), (0, 0), (0, 0)), constant_values=np.nan)
        wrists, middles = (joints[:, [JOINT[f"{side}_{name}"] for side in SIDES]] for name in ("wrist", "middle1"))
        return Whereabouts(fit.fps, joints[:, :BODY_JOINT_COUNT], wrists, middles)

    @property
    def has_hands(self) -> bool:
        return bool((np.isfinite(self.wrists[..., 0]).mean(0) > 0.5).all())

    def box(self, camera: Cameras, time: float) -> Box | None:
        return box_of(project(camera, self.points[int(np.clip(round(time * self.fps), 0, len(self.points) - 1))])[0])

    def hand_aim(self, camera: Cameras, times: Float[np.ndarray, " n"]) -> HandAim:
        wrists, middles = (between_frames(track, times * self.fps) for track in (self.wrists, self.middles))
        depths = to_camera(camera, middles)[:, 0, :, 2]
        middles[~(depths > 0)] = np.nan
        return HandAim(
            project(camera, wrists)[:, 0], project(camera, middles)[:, 0], HAND_LENGTH * camera.focal.mean() / depths
        )


def near(markers: Markers, keypoint: str) -> Float[np.ndarray, "T 3"]:
    """The mean of the markers whose names put them at a keypoint, such as `left_wrist`. NaN where there are none."""
    side, _, part = keypoint.partition("_")
    wanted = [f"{side}_{place}" for place in NEAR_KEYPOINT.get(part.removeprefix("hand_"), ())]
    own = markers.select(tuple(label for label, place in places_of_labels(markers.labels).items() if place in wanted))
    return np.where(
        own.seen.any(1, keepdims=True),
        np.nansum(own.positions, 1) / np.maximum(own.seen.sum(1, keepdims=True), 1),
        np.nan,
    )

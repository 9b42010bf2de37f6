"""Where in each camera to look, when markers or a fit say where the subject is."""

import re
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.fit import Fit
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, SIDES
from bodyfit.capture.take import Markers
from bodyfit.detection.detector import Box, HandAim, box_of
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.projection import Cameras, project, to_camera
from bodyfit.geometry.tracks import interpolate_track

HAND_LENGTH = 0.19
"""An adult's, in metres."""
NEAR_KEYPOINT = {
    "wrist": ("radial_wrist", "ulnar_wrist", "wrist_back"),
    "hand": ("hand_back", "radial_hand", "ulnar_hand", "any_hand"),
    "elbow": ("lateral_elbow", "medial_elbow"),
    "knee": ("lateral_knee", "medial_knee"),
    "ankle": ("lateral_ankle", "medial_ankle"),
}
"""The marker places round each keypoint."""
BODY_ENDS = ("(?<!fibular_)head|occiput", *(rf"{side}_\w*(ankle|heel|metatarsal|toe|foot)" for side in SIDES))
"""Patterns of the marker places on the head and on each foot."""


class SubjectTrack(NamedTuple):
    """Roughly where the subject is in each frame from time zero, in metres. NaN where that is not known."""

    fps: float
    points: Float[np.ndarray, "T N 3"]
    """Any that span the body."""
    wrists: Float[np.ndarray, "T 2 3"]
    middles: Float[np.ndarray, "T 2 3"]
    """Of the left and the right hand."""
    covers_body: bool = True
    """Whether the head and both feet are known, so that the views need add only the hands."""

    @staticmethod
    def of_markers(markers: Markers, fps: float) -> "SubjectTrack":
        """A hand points from its wrist's markers to its own or, if it has none, along the forearm."""

        def both_sides(part: str) -> Float[np.ndarray, "T 2 3"]:
            return np.stack([markers_near_keypoint(markers, f"{side}_{part}") for side in SIDES], 1)

        wrists = both_sides("wrist")
        hands = both_sides("hand")
        forearms = wrists - both_sides("elbow")
        directions = unit(np.where(np.isnan(hands), forearms, hands - wrists) + 0.1 * np.nan_to_num(forearms))
        middles = wrists + 0.45 * HAND_LENGTH * np.nan_to_num(directions)
        places = places_of_labels(markers.labels)
        seen = " ".join(places.get(label, "") for label in compress(markers.labels, markers.seen.any(0)))
        return SubjectTrack(fps, markers.positions, wrists, middles, all(re.search(end, seen) for end in BODY_ENDS))

    @staticmethod
    def of_fit(fit: Fit, first_row: int) -> "SubjectTrack":
        """From a fit that begins `first_row` frames into its take."""
        joints = np.pad(fit.joints, ((first_row, 0), (0, 0), (0, 0)), constant_values=np.nan)
        wrists = joints[:, [JOINT[f"{side}_wrist"] for side in SIDES]]
        middles = joints[:, [JOINT[f"{side}_middle1"] for side in SIDES]]
        return SubjectTrack(fit.fps, joints[:, :BODY_JOINT_COUNT], wrists, middles)

    @property
    def has_hands(self) -> bool:
        """Whether each wrist is known in over half of the frames."""
        return bool((np.isfinite(self.wrists[..., 0]).mean(0) > 0.5).all())

    def box(self, camera: Cameras, time: float) -> Box | None:
        """Round the subject in one camera's image, at a time in seconds."""
        frame = int(np.clip(round(time * self.fps), 0, len(self.points) - 1))
        return box_of(project(camera, self.points[frame])[0])

    def hand_aim(self, camera: Cameras, times: Float[np.ndarray, " n"]) -> HandAim:
        """The hands in one camera's image, at times in seconds. A hand behind the camera is not sought."""
        wrists = interpolate_track(self.wrists, times * self.fps)
        middles = interpolate_track(self.middles, times * self.fps)
        depths = to_camera(camera, middles)[:, 0, :, 2]
        middles[~(depths > 0)] = np.nan
        lengths = HAND_LENGTH * camera.focal.mean() / depths
        return HandAim(project(camera, wrists)[:, 0], project(camera, middles)[:, 0], lengths)


def markers_near_keypoint(markers: Markers, keypoint: str) -> Float[np.ndarray, "T 3"]:
    """The mean of the markers whose labels put them at a keypoint, such as `left_wrist`. NaN where none is seen."""
    side, _, part = keypoint.partition("_")
    places = [f"{side}_{place}" for place in NEAR_KEYPOINT.get(part.removeprefix("hand_"), ())]
    labels = tuple(label for label, place in places_of_labels(markers.labels).items() if place in places)
    nearby = markers.select(labels)
    seen_counts = nearby.seen.sum(1, keepdims=True)
    return np.where(seen_counts > 0, np.nansum(nearby.positions, 1) / np.maximum(seen_counts, 1), np.nan)

"""From keypoint arrays as a detector wrote them, with people in any order, to each subject's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.keypoint_sets import BLAZEPOSE, KEYPOINT_SITES, MEDIAPIPE, UNUSED
from bodyfit.calibration.cameras.matching import camera_order, camera_versions, choose_versions
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.people import MOST_PEOPLE
from bodyfit.capture.rig import Detections, KeypointFile, Rig
from bodyfit.capture.take import TakeData
from bodyfit.capture.wording import listing
from bodyfit.detection import people
from bodyfit.detection.identities import subjects_of
from bodyfit.geometry.projection import within_lens

LEAST_CONFIDENCE = 0.1
SURE = 0.35
GUESSED = 0.2
IMAGE_MARGIN = 0.25
"""Detectors guess at points somewhat beyond the image, by up to this share of its size."""


class Crowd(NamedTuple):
    """Everyone who was detected, each camera on its own clock."""

    rig: Rig
    names: tuple[str, ...]
    points: Float[np.ndarray, "T P C N 3"]
    rates: Float[np.ndarray, " C"]
    strides: Int[np.ndarray, " C"]
    corrections: tuple[tuple[str, str], ...] = ()
    doubts: tuple[str, ...] = ()
    """Both are about the rig, and so are handed on to everyone's `Detections`."""

    @staticmethod
    def of(file: KeypointFile, rig: Rig, note: Callable[[str], None]) -> "Crowd":
        points, names = _people(file, note)
        if file.views:
            rig = rig.select(camera_order(file.views, rig.names))
        elif points.shape[2] != len(rig.names):
            raise InputError(
                f"it holds {points.shape[2]} views, but the calibration has {len(rig.names)} cameras. "
                "The first axis of `keypoints` is the camera, in the calibration's order."
            )
        if file.sizes is not None:
            core = people.limb_keypoints(points, names)[0]
            rig = rig._replace(
                cameras=choose_versions(
                    camera_versions(rig, file.sizes), people.select_people(core, people.largest_person(core))
                )
            )
        has_no_ray = (points[..., 2] > 0) & ~within_lens(rig.cameras, points[..., :2])
        in_image = (np.abs(points[..., :2] / rig.cameras.size[:, None] - 0.5) < 0.5).all(-1)
        counts = (has_no_ray & in_image).sum((0, 1, 3))
        if counts.any():
            cameras = listing([f"{count:,} of {name}" for name, count in zip(rig.names, counts, strict=True) if count])
            note(
                f"keypoints are left out where a lens model folds back and gives no ray: {cameras}. To use them, "
                "calibrate the lens with the board in the image's corners too."
            )
        points[has_no_ray] = 0
        return Crowd(rig, names, points, file.rates, np.broadcast_to(file.stride, len(rig.names)))

    def subjects(self, marked: Sequence[TakeData] = (), count: int | None = None) -> list[Detections | None]:
        """Those who wear these markers or, with none, the tallest first. None for one whom no camera saw."""
        core, names = people.limb_keypoints(self.points, self.names)
        rig = self.rig
        times = np.arange(len(core))[:, None] / self.rates + rig.offsets
        if core.shape[1] == 1 and len(marked) < 2 and (count or 1) == 1:
            chosen = np.zeros((1, *times.shape), int)
        elif marked and all(take.markers.labels for take in marked):
            rows = np.round(times * marked[0].fps).astype(int).clip(0, len(marked[0]) - 1)
            chosen = people.assign_by_markers(rig.cameras, core, names, [take.markers for take in marked], rows)
        elif len(rig.names) > 1:
            fps = self.rates.max()
            first = rig.offsets.min()
            cameras = np.arange(len(rig.names))
            shared = np.arange(first, times.max() + 0.5 / fps, 1 / fps)[:, None]
            rows = np.round((shared - rig.offsets) * self.rates).astype(int)
            together = core[rows.clip(0, len(core) - 1), :, cameras] * (rows == rows % len(core))[..., None, None, None]
            chosen = subjects_of(rig.cameras, together.swapaxes(1, 2), names, fps, 1 if marked else count)
            if len(chosen) > MOST_PEOPLE:
                raise InputError(f"{len(chosen)} people are seen well in it. Say how many to fit with --people.")
            chosen = chosen[:, np.round((times - first) * fps).astype(int), cameras]
        else:
            chosen = people.largest_person(core)[None]
        found = [self._detections(own) for own in chosen]
        if not any(found):
            raise InputError("it holds no detection of the subject inside the cameras' images. Check the calibration.")
        return found

    def one(self, marked: TakeData | None = None) -> Detections:
        """The wearer of these markers, or else the best seen."""
        return next(filter(None, self.subjects([marked] if marked else (), 1)))

    def largest(self) -> Detections:
        """Cameras that have no places yet can't tell the subject from bystanders in any other way."""
        core = people.limb_keypoints(self.points, self.names)[0]
        return self._replace(points=people.select_people(self.points, people.largest_person(core))[:, None]).one()

    def _detections(self, chosen: Int[np.ndarray, "T C"]) -> Detections | None:
        keypoints = people.select_people(self.points, chosen)
        inside = np.abs(keypoints[..., :2] / self.rig.cameras.size[:, None] - 0.5) < 0.5 + IMAGE_MARGIN
        keypoints[..., 2] *= inside.all(-1)
        # A point that a detector is hardly ever sure of is its guess at a limb that is out of view.
        sure = (keypoints[..., 2] > SURE).sum(0) > GUESSED * (keypoints[..., 2] > 0).sum(0)
        keypoints[..., 2] *= sure | (keypoints[..., 2].max() < 2 * SURE)
        on_hand = np.array([KEYPOINT_SITES[name].on_hand for name in self.names])
        detected = np.asarray(keypoints[..., 2].any((0, 1)))
        if not detected.any():
            return None
        kept = np.flatnonzero(np.where(on_hand, detected[on_hand].any(), detected[~on_hand].any()))
        names = tuple(self.names[k] for k in kept)
        return Detections(
            self.rig, names, keypoints[:, :, kept], self.rates, self.strides, self.corrections, self.doubts
        )


def _people(file: KeypointFile, note: Callable[[str], None]) -> tuple[Float[np.ndarray, "T P C N 3"], tuple[str, ...]]:
    """The known points of those who are detected at all, with zeros for what is missing."""
    points = file.keypoints[:, :, None] if file.keypoints.ndim == 4 else file.keypoints
    if points.ndim != 5 or points.shape[-1] != 3 or not points.size:
        raise InputError(f"`keypoints` is {file.keypoints.shape}. It must be (cameras, frames, points, 3).")
    if not ((file.rates > 0) & (file.rates < 1e5)).all():
        raise InputError(f"`fps` is {file.rates.min():g}. Set it to the video's frame rate.")
    names = _names(file, points.shape[3])
    known = [index for index, name in enumerate(names) if name in KEYPOINT_SITES]
    left_out = [name for name in names if name not in KEYPOINT_SITES and not name.startswith(UNUSED)]
    if left_out:
        if not known:
            raise unknown("keypoint", left_out[0], KEYPOINT_SITES)
        note(f"left out, as their names are not known: {listing(left_out)}")
    points = points[:, :, :, known].transpose(1, 2, 0, 3, 4)
    points[~(np.isfinite(points).all(-1) & (points[..., 2] >= LEAST_CONFIDENCE))] = 0
    present = points[..., 2].any((0, 2, 3))
    if not present.any():
        raise InputError("it holds no detections. Check that the subject is in view.")
    if np.median(points[..., 2][points[..., 2] > 0]) > 2 or np.abs(points[..., :2]).max() < 4:
        raise InputError("each keypoint must be x and y in pixels, then a confidence from 0 to 1.")
    points[..., 2] = np.minimum(points[..., 2], 1)
    if present.sum() > MOST_PEOPLE:  # As from a tracker, which gives each passer-by a row of their own.
        surest = np.argsort(-points[..., 2].sum(-1), axis=1)[:, :MOST_PEOPLE]
        points = np.take_along_axis(points, surest[..., None, None], 1)
        present = np.ones(MOST_PEOPLE, bool)
    return points if present.all() else points[:, present], tuple(names[index] for index in known)


def _names(file: KeypointFile, count: int) -> tuple[str, ...]:
    names = file.names or {len(layout): layout for layout in (MEDIAPIPE, BLAZEPOSE)}.get(count, ())
    names = tuple(name.strip().lower().replace(" ", "_") for name in names)
    if len(set(names)) != count or len(names) != count:
        raise InputError(
            f"the order of its {count} keypoints is not known. Give MediaPipe's 75 (33 of the body, then the left "
            "and the right hand) or 33, name their set with --keypoint-set, or add `names`, one for each point."
        )
    return names

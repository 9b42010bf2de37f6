"""From keypoint arrays as a detector wrote them to one person's views on the take's clock."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import BLAZEPOSE, KEYPOINT_SITES, MEDIAPIPE, UNUSED
from bodyfit.calibration import sync
from bodyfit.calibration.bundle import odd_one_out
from bodyfit.calibration.matching import agreeing, camera_order, candidates
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.rig import Detections, KeypointFile, Rig
from bodyfit.capture.take import Take, Views
from bodyfit.detection import people
from bodyfit.detection.aiming import near
from bodyfit.geometry.image_grids import joined
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.geometry.tracks import between_frames

LEAST_CONFIDENCE, SURE, GUESSED = 0.1, 0.35, 0.2
IMAGE_MARGIN = 0.25
"""Detectors guess at points somewhat beyond the image, by up to this share of its size."""
SYNC_REACH, MARKER_SYNC_REACH = 0.4, 2.0
CLEARLY_BETTER, CLEARLY_NEARER_THE_MARKERS, SMALLEST_SHIFT = 0.85, 0.75, 0.3
"""The share of the error that may remain after a shift, and the frames that it must amount to."""
AT_ONCE, NEARLY_ON, STEADYING_FRAMES = 4096, 0.15, 30


def detections_of(
    file: KeypointFile, rig: Rig, markers: Take | None, note: Callable[[str], None], placed: bool = True
) -> Detections:
    """Cameras that are not `placed` can't tell the subject from bystanders, so the largest person is taken."""
    points, names = _people(file, note)
    if file.views:
        rig = rig.select(camera_order(file.views, rig.names))
    elif points.shape[2] != len(rig.names):
        raise InputError(
            f"it holds {points.shape[2]} views, but the calibration has {len(rig.names)} cameras. "
            "The first axis of `keypoints` is the camera, in the calibration's order."
        )
    core = people.core_of(points, names)
    if file.sizes is not None:
        rig = rig._replace(cameras=agreeing(candidates(rig, file.sizes), people.only(core, people.largest(core))))
    if points.shape[1] == 1:
        keypoints = points[:, 0]
    elif markers and markers.markers.labels and placed:
        rows = (
            np.round((np.arange(len(core))[:, None] / file.rates + rig.offsets) * markers.fps)
            .astype(int)
            .clip(0, len(markers) - 1)
        )
        keypoints = people.only(points, people.nearest_to(rig.cameras, core, markers.markers.positions[rows]))
    elif placed and len(rig.names) > 1:
        chosen, rival = people.best_seen(rig.cameras, core)
        if rival:
            raise InputError(
                "it holds two people whom the cameras see alike. Keep just the subject's, or give markers."
            )
        keypoints = people.only(points, chosen)
    else:
        keypoints = people.only(points, people.largest(core))
    keypoints[..., 2] *= (np.abs(keypoints[..., :2] / rig.cameras.size[:, None] - 0.5) < 0.5 + IMAGE_MARGIN).all(-1)

    # A point that a detector is hardly ever sure of is its guess at a limb that is out of view.
    sure = (keypoints[..., 2] > SURE).sum(0) > GUESSED * (keypoints[..., 2] > 0).sum(0)
    keypoints[..., 2] *= sure | (keypoints[..., 2].max() < 2 * SURE)

    on_hand, detected = (
        np.array([KEYPOINT_SITES[name].on_hand for name in names]),
        np.asarray(keypoints[..., 2].any((0, 1))),
    )
    if not detected.any():
        raise InputError("it holds no detection of the subject inside the cameras' images. Check the calibration.")
    kept = np.flatnonzero(np.where(on_hand, detected[on_hand].any(), detected[~on_hand].any()))
    return Detections(
        rig,
        tuple(names[k] for k in kept),
        keypoints[:, :, kept],
        file.rates,
        np.broadcast_to(file.stride, len(rig.names)),
    )


def synchronised(found: Detections, markers: Take | None) -> Detections:
    """With the offsets that the motion clearly shows. Genlocked cameras keep theirs."""
    (names, tracks), rig = sync.lively(found), found.rig
    points = np.stack([near(markers.markers, name) for name in names], axis=1) if markers and names else np.zeros(0)
    if markers and np.isfinite(points).any():
        reach = MARKER_SYNC_REACH + abs(found.seconds - len(markers) / markers.fps)
        shifts = sync.against_points(rig.cameras, tracks, found.rates, rig.offsets, points, markers.fps, reach)
        clear = np.array([shift.left < CLEARLY_NEARER_THE_MARKERS for shift in shifts])
    elif names and len(rig.names) > 1 and len(found.keypoints) > 20:
        shifts = sync.among_views(rig.cameras, tracks, found.rates, rig.offsets, SYNC_REACH)
        clear = np.full(len(shifts), min(shift.left for shift in shifts) < CLEARLY_BETTER)
    else:
        return found
    seconds = np.array([shift.seconds for shift in shifts])
    seconds *= clear & (np.abs(seconds) * found.rates * found.strides > SMALLEST_SHIFT)
    told = tuple(
        (
            "camera out of sync",
            f"{name} is {1000 * abs(own):.0f} ms {'late' if own < 0 else 'early'}, and is shifted to suit.",
        )
        for name, own in zip(rig.names, seconds, strict=True)
        if own
    )
    return found.on_rig(offsets=rig.offsets + seconds)._replace(corrections=found.corrections + told)


def steadied_rig(found: Detections) -> Detections:
    """With any one camera that was bumped turned back."""
    rig, pixels = found.rig, found.at_times(found.shared_times(STEADYING_FRAMES))
    if (odd := odd_one_out(rig.cameras, np.concatenate(pixels, axis=1))) is None:
        return found
    camera, turned = odd
    degrees = np.degrees(np.linalg.norm(to_axis_angle(turned.rotation @ rig.cameras.rotation[camera].T)))
    told = (
        "camera miscalibrated",
        f"{rig.names[camera]} misses the others, and is turned {degrees:.2f}° to suit. Calibrate it again.",
    )
    cameras = joined([turned if other == camera else rig.cameras.select([other]) for other in range(len(rig.names))])
    return found.on_rig(cameras=cameras)._replace(corrections=(*found.corrections, told))


def on_clock(found: Detections, fps: float, frame_count: int) -> Views:
    """Between two frames a keypoint needs to be in both, unless one is very near."""
    rig, shape = found.rig, (frame_count, *found.keypoints.shape[1:3])
    pixels, confidence = np.empty((*shape, 2), np.float32), np.empty(shape, np.float32)
    for camera, (rate, offset) in enumerate(zip(found.rates, rig.offsets, strict=True)):
        track = np.where(found.keypoints[:, camera, :, 2:] > 0, found.keypoints[:, camera], np.nan)
        for first in range(0, frame_count, AT_ONCE):
            rows = slice(first, min(first + AT_ONCE, frame_count))
            frames = (np.arange(rows.start, rows.stop) / fps - offset) * rate
            # The first and the last frame hold for as long as they are the nearest.
            held = np.where(
                np.abs(frames - (len(track) - 1) / 2) < len(track) / 2, frames.clip(0, len(track) - 1), frames
            )
            own, nearest = (
                between_frames(track, held),
                np.where(np.abs(held - held.round()) < NEARLY_ON, held.round(), -1),
            )
            own = np.nan_to_num(np.where(np.isnan(own), between_frames(track, nearest), own))
            # A detection that is spread over several frames must not count several times.
            pixels[rows, camera], confidence[rows, camera] = (
                own[..., :2],
                own[..., 2].clip(0, 1) * min(1, rate / fps) ** 0.5,
            )
    clocks = np.column_stack([found.rates * found.strides, rig.offsets])
    return Views(rig.cameras, rig.names, found.names, pixels, confidence, clocks, found.corrections)


def _people(file: KeypointFile, note: Callable[[str], None]) -> tuple[Float[np.ndarray, "T P C N 3"], tuple[str, ...]]:
    """The known points of those who are detected at all, with zeros for what is missing."""
    points = file.keypoints[:, :, None] if file.keypoints.ndim == 4 else file.keypoints
    if points.ndim != 5 or points.shape[-1] != 3 or not points.size:
        raise InputError(f"`keypoints` is {file.keypoints.shape}. It must be (cameras, frames, points, 3).")
    if not ((file.rates > 0) & (file.rates < 1e5)).all():
        raise InputError(f"`fps` is {file.rates.min():g}. Set it to the video's frame rate.")
    names = _names(file, points.shape[3])
    known = [index for index, name in enumerate(names) if name in KEYPOINT_SITES]
    if left_out := [name for name in names if name not in KEYPOINT_SITES and not name.startswith(UNUSED)]:
        if not known:
            raise unknown("keypoint", left_out[0], KEYPOINT_SITES)
        note(f"left out {len(left_out)} keypoints whose names are not known: {', '.join(left_out[:8])}")
    points = points[:, :, :, known].transpose(1, 2, 0, 3, 4)
    points[~(np.isfinite(points).all(-1) & (points[..., 2] >= LEAST_CONFIDENCE))] = 0
    if not (present := points[..., 2].any((0, 2, 3))).any():
        raise InputError("it holds no detections. Check that the subject is in view.")
    if np.median(points[..., 2][points[..., 2] > 0]) > 2 or np.abs(points[..., :2]).max() < 4:
        raise InputError("each keypoint must be x and y in pixels, then a confidence from 0 to 1.")
    points[..., 2] = np.minimum(points[..., 2], 1)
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

"""From one person's detections to their views on the take's clock."""

from collections.abc import Sequence

import numpy as np

from bodyfit.calibration.cameras import sync
from bodyfit.capture.rig import Detections
from bodyfit.capture.take import TakeData, Views
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.rig_adjustment import adjust_rig
from bodyfit.cleanup.view_identity import assign_cameras, doubt_stray_views, restore_sides
from bodyfit.detection.aiming import markers_near_keypoint
from bodyfit.geometry.tracks import interpolate_track

SYNC_REACH = 0.4
MARKER_SYNC_REACH = 2.0
FEWEST_TO_SYNC = 21
CLEARLY_BETTER = 0.85
CLEARLY_NEARER_THE_MARKERS = 0.75
SMALLEST_SHIFT = 0.3
"""The share of the error that may remain after a shift, and the frames that it must amount to."""
AT_ONCE = 4096
NEARLY_ON = 0.15


def on_one_rig(
    crowd: Crowd, marked: Sequence[TakeData], count: int | None, offsets: Sequence[float] | None
) -> list[Detections | None]:
    """Find each subject's keypoints, on a rig whose cameras are put in order, in step and in place.

    Args:
        crowd: Everyone who was detected.
        marked: The takes of those who wear markers.
        count: How many subjects there are, if none wears markers and that is known.
        offsets: The cameras' time offsets, if they were found before.

    Returns:
        One for each subject, or None if no camera saw them. The clocks are set by the best seen.
    """
    crowd = assign_cameras(crowd, marked)
    if offsets is not None:
        crowd = crowd._replace(rig=crowd.rig._replace(offsets=np.array(offsets)))
    people = _find_subjects(crowd, marked, count)
    if offsets is None:
        best = int(np.argmax([person.keypoints[..., 2].sum() if person else 0 for person in people]))
        lead = people[best]
        assert lead is not None
        timed = synchronised(lead._replace(corrections=()), marked[best] if marked else None)
        if (timed.rig.offsets != crowd.rig.offsets).any():  # People are told apart better in step.
            crowd = crowd._replace(rig=timed.rig, corrections=crowd.corrections + timed.corrections)
            people = _find_subjects(crowd, marked, count)
    return [person and doubt_stray_views(person) for person in adjust_rig(people, marked)]


def _find_subjects(crowd: Crowd, marked: Sequence[TakeData], count: int | None) -> list[Detections | None]:
    """`Crowd.subjects`, each with their sides put right."""
    return [
        person and restore_sides(person, marked[index] if marked else None)
        for index, person in enumerate(crowd.subjects(marked, count))
    ]


def synchronised(found: Detections, markers: TakeData | None) -> Detections:
    """With the offsets that the motion clearly shows. Genlocked cameras keep theirs."""
    if len(found.keypoints) < FEWEST_TO_SYNC:
        return found
    names, tracks = sync.limb_tracks(found)
    rig = found.rig
    points = (
        np.stack([markers_near_keypoint(markers.markers, name) for name in names], axis=1)
        if markers and names
        else np.zeros(0)
    )
    if markers and np.isfinite(points).any():
        reach = MARKER_SYNC_REACH + abs(found.seconds - len(markers) / markers.fps)
        shifts = sync.against_points(rig.cameras, tracks, found.rates, rig.offsets, points, markers.fps, reach)
        clear = np.array([shift.left < CLEARLY_NEARER_THE_MARKERS for shift in shifts])
    elif names and len(rig.names) > 1:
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


def on_clock(found: Detections, fps: float, frame_count: int) -> Views:
    """Between two frames a keypoint needs to be in both, unless one is very near."""
    rig = found.rig
    shape = (frame_count, *found.keypoints.shape[1:3])
    pixels = np.empty((*shape, 2), np.float32)
    confidence = np.empty(shape, np.float32)
    for camera, (rate, offset) in enumerate(zip(found.rates, rig.offsets, strict=True)):
        track = np.where(found.keypoints[:, camera, :, 2:] > 0, found.keypoints[:, camera], np.nan)
        for first in range(0, frame_count, AT_ONCE):
            rows = slice(first, min(first + AT_ONCE, frame_count))
            frames = (np.arange(rows.start, rows.stop) / fps - offset) * rate
            # The first and the last frame hold for as long as they are the nearest.
            held = np.where(
                np.abs(frames - (len(track) - 1) / 2) < len(track) / 2, frames.clip(0, len(track) - 1), frames
            )
            own = interpolate_track(track, held)
            nearest = np.where(np.abs(held - held.round()) < NEARLY_ON, held.round(), -1)
            own = np.nan_to_num(np.where(np.isnan(own), interpolate_track(track, nearest), own))
            # A detection that is spread over several frames must not count several times.
            pixels[rows, camera] = own[..., :2]
            confidence[rows, camera] = own[..., 2].clip(0, 1) * min(1, rate / fps) ** 0.5
    clocks = np.column_stack([found.rates * found.strides, rig.offsets])
    return Views(rig.cameras, rig.names, found.names, pixels, confidence, clocks, found.corrections)

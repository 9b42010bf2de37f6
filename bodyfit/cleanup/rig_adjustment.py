"""Adjusting a take's cameras to everyone in it, where the take shows that their calibration is off."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import default_body
from bodyfit.calibration.cameras import bundle
from bodyfit.calibration.cameras.marked_keypoints import MarkedKeypoints, mark_keypoints
from bodyfit.calibration.cameras.refinement import Refinement, refine_rig
from bodyfit.capture.rig import Detections
from bodyfit.capture.take import Markers, TakeData
from bodyfit.geometry.arrays import summarise_finite
from bodyfit.geometry.projection import Cameras
from bodyfit.geometry.tracks import interpolate_track

MOMENTS = 32
INDEPENDENT_TIME = 0.2
"""Seconds after which a detector's error is taken to be a new one."""
LANDMARKS = (
    "nose",
    "ear",
    "shoulder",
    "elbow",
    "wrist",
    "middle1",
    "hip",
    "knee",
    "ankle",
    "heel",
    "foot_index",
    "toe",
)
"""The ends of the names of the keypoints that are used. The rest of a face or a hand would only repeat their errors."""
CLEARLY_BETTER = 0.5
NO_WORSE = 1.05
"""The share of the worst view's miss that may remain at moments that were left out: without markers, and with them."""


def adjust_rig(people: Sequence[Detections | None], marked: Sequence[TakeData] = ()) -> list[Detections | None]:
    """Move the cameras if the keypoints, or the markers, show decisively that they are off.

    The change is found at one set of moments, and kept only if all the keypoints bear it out at another.

    Args:
        people: Each subject's keypoints, on one rig whose cameras are in step. None for one whom no camera saw.
        marked: The same people's takes, if they wear markers.

    Returns:
        The people, with the rig and a correction that says what changed.
    """
    landmarks = []
    left_out: list[np.ndarray] = []
    expected = []
    seconds = 0.0
    for index, person in enumerate(people):
        if person is None:
            continue
        rig = person.rig
        times = person.seen_times(2 * MOMENTS)
        pixels = person.at_times(times)
        used = [name for name in person.names if name.endswith(LANDMARKS)]
        landmarks.append(pixels[::2][:, :, [person.names.index(name) for name in used]])
        left_out.extend(pixels[1::2])
        seconds = max(seconds, np.ptp(times))
        if marked and used:
            expected.append(mark_keypoints(default_body(), markers_at_times(marked[index], times[::2]), used))
    by_markers = MarkedKeypoints.join(expected) if expected else None
    refinement = refine_rig(rig.cameras, np.concatenate(landmarks, 2), by_markers, 1 + seconds / INDEPENDENT_TIME)
    if refinement is None:
        return list(people)
    sightings = np.concatenate(left_out, axis=1)
    allowed = NO_WORSE if by_markers and np.isfinite(by_markers.positions).any() else CLEARLY_BETTER
    if _worst_miss(refinement.cameras, sightings) > allowed * _worst_miss(rig.cameras, sightings):
        return list(people)
    correction = ("camera miscalibrated", _describe(refinement, rig.names))
    return [
        person and person.on_rig(cameras=refinement.cameras)._replace(corrections=(*person.corrections, correction))
        for person in people
    ]


def markers_at_times(take: TakeData, times: Float[np.ndarray, " T"]) -> Markers:
    """A take's markers at times in seconds. They are missing beyond its ends."""
    return Markers(take.markers.labels, interpolate_track(take.markers.positions, times * take.fps))


def _worst_miss(cameras: Cameras, pixels: bundle.Sightings) -> float:
    """The largest of the views' median reprojection errors, in radians. Zero if no two views share a point."""
    return summarise_finite(np.max, bundle.misses(cameras, pixels) / cameras.focal[:, 0]) or 0


def _describe(refinement: Refinement, names: tuple[str, ...]) -> str:
    millimetres = 1000 * refinement.metres
    if refinement.rival == "bumped":
        camera = millimetres.argmax()
        return (
            f"{names[camera]} misses the others by {millimetres[camera]:.0f} mm at the subject, and is turned "
            f"{refinement.degrees[camera]:.2f}° to suit. Calibrate it again."
        )
    if refinement.rival == "frame":
        return (
            f"The cameras' frame is {millimetres.mean():.0f} mm and {refinement.degrees.mean():.2f}° off the markers' "
            "at the subject, and the rig is moved to suit. `bodyfit calibrate --markers` does that for good."
        )
    moves = ", ".join(f"{name} by {length:.0f} mm" for name, length in zip(names, millimetres, strict=True))
    return f"The cameras are off, and their aim at the subject is moved to suit: {moves}. Calibrate them again."

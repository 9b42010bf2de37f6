"""A rigid object's shape, and its pose in each frame, from its markers."""

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.calibration.props.rigidity import Tracks, sample_of
from bodyfit.calibration.spacing import distances
from bodyfit.capture.props import Prop
from bodyfit.capture.take import Markers
from bodyfit.geometry.arrays import as_float32, known_median
from bodyfit.geometry.procrustes import best_rotation
from bodyfit.geometry.rotations import frame_from, from_axis_angle, rotate, to_axis_angle

THINNEST = 0.01
"""Metres by which markers must stand off one line, as a root sum of squares, to show a turn about it."""
STRAY = 3
"""Tolerances from its place on the object at which a marker's label is taken to be wrong."""

type Shape = Float[np.ndarray, "M 3"]
type Rotations = Float[np.ndarray, "T 3 3"]
type Path = Float[np.ndarray, "T 3"]


def posed_prop(name: str, markers: Markers, tolerance: float) -> Prop:
    """Fit one rigid shape to some markers in every frame.

    What a frame does not show is interpolated: the whole pose in a gap, and the turn about their line where only two
    markers are seen. If all the markers are on one line, the object is given no spin about it.

    Args:
        name: Of the prop.
        markers: In metres. Two or more must be seen together in some frame.
        tolerance: Metres by which their distances may vary.
    """
    shape = shape_of(markers.positions[sample_of(markers.positions)])
    tracks = _without_strays(shape, markers.positions, STRAY * tolerance)
    seen = np.isfinite(tracks[..., 0])
    is_a_line = not shows_its_turn(shape, np.ones((1, len(shape)), bool))[0]
    observed = seen.sum(1) > 1 if is_a_line else shows_its_turn(shape, seen)
    shown = np.flatnonzero(observed if observed.any() else seen.sum(1) > 1)
    rotations, _ = pose_of(shape, tracks[shown])
    if is_a_line:
        axes = rotations[..., 0]
        rotations = frame_from(axes, np.linalg.eigh(axes.T @ axes)[1][:, 0])
    rotations, positions = pose_of(shape, tracks, _interpolated(rotations, shown, len(tracks)))
    placed = np.flatnonzero(seen.any(1))
    positions = np.column_stack([np.interp(np.arange(len(tracks)), placed, axis) for axis in positions[placed].T])
    return Prop(name, markers.labels, as_float32(shape), as_float32(rotations), as_float32(positions), observed)


def shape_of(tracks: Tracks) -> Shape:
    """The markers' median once the frames are aligned, in their principal axes, with x along the longest."""
    shape = tracks[np.isfinite(tracks[..., 0]).sum(1).argmax()].astype(float)
    for _ in range(3):
        is_known = np.isfinite(shape[:, 0])
        counts = np.isfinite(tracks[:, is_known, 0]).sum(1)
        frames = tracks[counts >= min(3, counts.max())]
        rotations, positions = pose_of(shape[is_known], frames[:, is_known])
        if not shows_its_turn(shape[is_known], np.ones((1, is_known.sum()), bool))[0] and is_known.all():
            break  # Frames of a line can't be aligned about it.
        shape = known_median(rotate(rotations.mT[:, None], frames - positions[:, None]), axis=0)
    shape = np.nan_to_num(shape - np.nanmean(shape, axis=0))
    axes = np.linalg.svd(shape)[2]
    return shape @ frame_from(axes[0], axes[1])


def pose_of(shape: Shape, tracks: Tracks, guesses: Rotations | None = None) -> tuple[Rotations, Path]:
    """The least-squares rotation and position of a shape in each frame. The position is NaN where no marker is seen.

    Args:
        shape: The markers in the object's own axes.
        tracks: With NaN in gaps.
        guesses: Rotations to keep to in whatever the markers leave open.
    """
    seen = np.isfinite(tracks[..., :1])
    counts = np.where(seen.any(1), seen.sum(1), np.nan)
    points = np.where(seen, tracks, 0).astype(float)
    middles = points.sum(1) / counts
    own_middles = (seen * shape).sum(1) / counts
    covariances = np.nan_to_num((seen * (points - middles[:, None])).mT @ (shape - own_middles[:, None]))
    rotations = best_rotation(covariances if guesses is None else covariances + THINNEST**2 * guesses)
    return rotations, middles - rotate(rotations, own_middles)


def shows_its_turn(shape: Shape, seen: Bool[np.ndarray, "T M"]) -> Bool[np.ndarray, " T"]:
    """Whether the markers that are seen in each frame are not all on one line."""
    weights = seen[..., None]
    centred = weights * (shape - (weights * shape).sum(1, keepdims=True) / np.maximum(weights.sum(1, keepdims=True), 1))
    return np.linalg.eigvalsh(centred.mT @ centred)[:, 1] > THINNEST**2


def _without_strays(shape: Shape, tracks: Tracks, limit: float) -> Tracks:
    """Drop, one at a time, the marker of a frame that breaks the most of its distances."""
    tracks = tracks.copy()
    lengths = distances(shape)
    frames = np.arange(len(tracks))
    while len(frames):
        own = tracks[frames]
        broken = np.zeros(own.shape[:2], int)
        for marker, usual in enumerate(lengths):
            broken += np.abs(np.linalg.norm(own - own[:, [marker]], axis=-1) - usual) > limit
        frames = frames[broken.any(1)]
        tracks[frames, broken[broken.any(1)].argmax(1)] = np.nan
    return tracks


def _interpolated(rotations: Rotations, frames: np.ndarray, count: int) -> Rotations:
    """In all `count` frames, from some of them: turning steadily between those, and still beyond them."""
    places = np.interp(np.arange(count), frames, np.arange(len(frames)))
    before = places.astype(int)
    steps = to_axis_angle(rotations.mT @ np.concatenate([rotations[1:], rotations[-1:]]))
    return rotations[before] @ from_axis_angle(steps[before] * (places - before)[:, None])

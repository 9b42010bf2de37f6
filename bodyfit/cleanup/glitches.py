"""Faults that show in a marker's own track, with no body: it sticks, or it leaps away and back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.calibration.exchanges import Exchanges, twins_of
from bodyfit.calibration.spacing import Spacing
from bodyfit.capture.take import MOVED, Markers, TakeData
from bodyfit.cleanup.assignment import Assignment
from bodyfit.cleanup.trajectories import runs_of, smooth_steps
from bodyfit.geometry.arrays import known_median

NEIGHBOURS = 3
SHORTEST_STUCK = 4
"""Frames in which a marker's coordinates don't change at all."""
MOVED_MEANWHILE = 0.008
SMALLEST_LEAP = 0.018
SHARED = 2.5
ROUGH = 4.0
"""A leap must also exceed these multiples of the neighbours' and of the track's own unevenness. A foot that lands
is no glitch."""
UNSURE = 0.035
"""The share of the neighbours' travel by which a path is in doubt, for each frame that it has to bridge."""
REACH = 4
LONGEST_BURST = 12
"""Frames: the sound ones that are fitted on each side of a burst of jumps, and the most between them."""
HARDEST_FLICK = 750.0
"""Metres a second squared: that of a hand that swings by 60 mm and back in 40 ms."""
FLICK_STRETCH = 0.3
"""The share of a marker's swing by which a distance may change, and still count as kept."""
CLEAN_LEAP = 1.3
MOST_MOVED = 2
LONGEST_EXCURSION = 1.5
"""Seconds."""


class Leap(NamedTuple):
    """One that the marker did not come back from."""

    marker: int
    frame: int
    vector: Float[np.ndarray, " 3"]
    margin: float
    """Its length over the least that would count."""


def without_glitches(take: TakeData) -> TakeData:
    """Without what can be seen to be wrong before there is a body. A marker that was moved becomes a second one."""
    labels = take.markers.labels
    positions = take.markers.positions
    count = len(labels)
    if count <= NEIGHBOURS:
        return take
    spacing = Spacing.measured(positions)
    assignment = Assignment.of(np.where(stuck(positions, spacing)[..., None], np.nan, positions), count, take.fps)
    spacing = Spacing.measured(assignment.positions())
    assignment.improve(Exchanges(spacing, twins_of(labels)[None]))
    positions = assignment.positions()
    found, leaps = spikes(positions, spacing, take.fps)
    positions[found] = np.nan
    moved = {}
    for marker, frame, _, margin in sorted(leaps, key=lambda leap: -leap.margin)[:MOST_MOVED]:
        label = f"{labels[marker]}{MOVED}{take.name}"
        if margin > CLEAN_LEAP and label not in moved:
            away = slice(frame, None) if frame > len(take) / 6 else slice(frame)
            moved[label] = np.full_like(positions[:, :1], np.nan)
            moved[label][away, 0] = positions[away, marker]
            positions[away, marker] = np.nan
    return replace(take, markers=Markers((*labels, *moved), np.concatenate([positions, *moved.values()], axis=1)))


def stuck(positions: Float[np.ndarray, "T K 3"], spacing: Spacing) -> Bool[np.ndarray, "T K"]:
    """The same coordinates again and again, while the markers around move."""
    found = np.zeros(positions.shape[:2], bool)
    for marker, track in enumerate(positions.swapaxes(0, 1)):
        for first, last in runs_of((track[1:] == track[:-1]).all(1)):
            # Coordinates that are stored coarsely repeat too, but then move on without a jump.
            released = last + 1 == len(track) or not np.linalg.norm(track[last + 1] - track[last]) < MOVED_MEANWHILE
            if last - first >= SHORTEST_STUCK and released:
                around = positions[first : last + 1, spacing.ties[marker, :NEIGHBOURS]]
                moved = np.nan_to_num(np.linalg.norm(around - around[0], axis=-1)).max(0)
                found[first + 1 : last + 1, marker] = np.median(moved) > MOVED_MEANWHILE
    return found


def spikes(
    positions: Float[np.ndarray, "T K 3"], spacing: Spacing, fps: float
) -> tuple[Bool[np.ndarray, "T K"], list[Leap]]:
    """Samples off the marker's path for a moment, or between a leap and its return; and the leaps that last."""
    seen = np.isfinite(positions[..., 0])
    lasting = list[Leap]()
    jumps = ~smooth_steps(positions, fps) & seen & np.roll(seen, 1, axis=0)
    found = np.zeros_like(seen)
    jumps[:1] = False
    for marker in np.flatnonzero(jumps.any(0)).tolist():
        own = jumps[:, marker]
        leaps = list[Leap]()
        for first, last in runs_of(own | (np.roll(own, 1) & np.roll(own, -1))):
            markers = [marker, *spacing.ties[marker, :NEIGHBOURS]]
            off, leap = _burst(positions, seen[:, marker] & ~found[:, marker], own, markers, first, last)
            if (leap or off.any()) and _is_flick(positions[first - 1 : last], spacing, marker, fps):
                continue
            found[first : last - 1, marker] = off
            earlier = leaps[-1] if leaps and first - leaps[-1].frame < LONGEST_EXCURSION * fps else None
            if leap and earlier and np.linalg.norm(leap.vector + earlier.vector) < 0.7 * np.linalg.norm(earlier.vector):
                found[leaps.pop().frame : leap.frame, marker] = True
            elif leap:
                leaps.append(leap)
        lasting += leaps
    return found & seen, lasting


def _is_flick(positions: Float[np.ndarray, "N K 3"], spacing: Spacing, marker: int, fps: float) -> bool:
    """Whether a marker's jumps are what a joint could do, and not too hard.

    It then keeps its distance from a marker that swings with it, or from two that are near the joint's axis.
    """
    track = positions[:, marker]
    if len(track) < 3 or np.linalg.norm(np.diff(track, 2, axis=0), axis=1).max() > HARDEST_FLICK / fps**2:
        return False
    tracks = positions[:, [marker, *spacing.ties[marker, :NEIGHBOURS]]]
    swing, *swings = np.linalg.norm(tracks - np.linspace(tracks[0], tracks[-1], len(tracks)), axis=-1).max(0)
    is_kept = np.ptp(np.linalg.norm(tracks[:, 1:] - track[:, None], axis=-1), axis=0) < FLICK_STRETCH * swing
    return bool((is_kept & (np.array(swings) > swing / 2)).any() or is_kept[:2].all())


def _burst(
    positions: np.ndarray,
    usable: Bool[np.ndarray, " T"],
    jumps: Bool[np.ndarray, " T"],
    markers: list[int],
    first: int,
    last: int,
) -> tuple[Bool[np.ndarray, " N"], Leap | None]:
    """For jumps into frames `first` to `last` − 1: a smooth path with one step is fitted to the samples round them."""
    inside = np.arange(first, last - 1)
    nothing = np.zeros(last - 1 - first, bool)
    before = np.arange(first - 1, max(first - 1 - REACH, -1), -1)
    after = np.arange(last - 1, min(last - 1 + REACH, len(usable)))
    # Only as far as the next jump or gap.
    before = before[np.cumprod(usable[before] & np.r_[True, ~jumps[before[:-1]]], dtype=bool)]
    after = after[np.cumprod(usable[after] & np.r_[True, ~jumps[after[1:]]], dtype=bool)]
    if min(len(before), len(after)) < 2 or len(inside) > LONGEST_BURST:
        return nothing, None
    around = np.r_[before, after]
    middle = (first + last) / 2 - 1
    curve = np.vander(np.r_[around, inside] - middle, min(4, len(around) - 2))
    tracks = positions[np.r_[around, inside]][:, markers].astype(float)
    tracks = (tracks - tracks[0]).reshape(len(curve), -1)

    steps = np.linalg.norm(np.diff(positions[first - 1 : last, markers[1:]], axis=0), axis=-1)
    smallest = SMALLEST_LEAP + UNSURE * len(inside) * np.nansum(known_median(steps, axis=1))

    def fitted(basis: np.ndarray) -> tuple[np.ndarray, Float[np.ndarray, "frames markers 3"]]:
        factors = np.linalg.pinv(basis[: len(around)]) @ tracks[: len(around)]
        return factors[-1].reshape(-1, 3), (tracks - basis @ factors).reshape(len(curve), -1, 3)

    def least(sizes: Float[np.ndarray, "... markers"], misses: np.ndarray) -> np.ndarray:
        rough = np.linalg.norm(misses[: len(around), 0], axis=1).mean()
        return smallest + SHARED * np.nan_to_num(known_median(sizes[..., 1:], axis=-1)) + ROUGH * rough

    step, misses = fitted(np.column_stack([curve, np.r_[around, inside] >= last - 1]))
    lengths = np.linalg.norm(step, axis=1)
    # The longer the burst, the less the two sides tell of a step between them.
    margin = lengths[0] / least(lengths, misses) / (1 + len(inside) / 3)
    if margin > 1:
        return ~nothing, Leap(markers[0], last - 1, step[0], float(margin))
    misses = fitted(curve)[1]
    sizes = np.linalg.norm(misses[len(around) :], axis=-1)
    return sizes[:, 0] > least(sizes, misses), None

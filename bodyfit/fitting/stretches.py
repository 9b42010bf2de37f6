"""Cutting a take into overlapping stretches that are fitted apart, and joining them with no seam.

The cuts depend on the take and its settings alone, so the result is the same however many workers there are.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from bodyfit.body.fit import TrackedPoses
from bodyfit.capture.settings import Settings
from bodyfit.capture.take import TakeData
from bodyfit.geometry.rotations import from_axis_angle, scale_rotations, to_axis_angle, transpose

STRETCH_LENGTH = 3000
OVERLAP_SECONDS = 0.6
"""Fitted on each side of a stretch and then dropped. The temporal term's reach is shorter."""
FADE_SECONDS = 0.1


class Stretch(NamedTuple):
    own: slice
    """The frames that it supplies."""
    fitted: slice
    """Those and the overlap."""
    settings: Settings

    @property
    def share(self) -> float:
        return (self.own.stop - self.own.start) / (self.fitted.stop - self.fitted.start)


def stretch_count(frame_count: int) -> int:
    return max(1, round(frame_count / STRETCH_LENGTH))


def stretches_of(take: TakeData, schedule: Mapping[int, Settings]) -> list[Stretch]:
    """`schedule` gives the settings from each frame on, beginning with frame 0."""
    count = stretch_count(len(take))
    overlap = round(OVERLAP_SECONDS * take.fps) + 2
    well_seen = take.well_seen
    fewest_nearby = minimum_filter1d(take.seen.sum(1), 2 * overlap + 1)
    leeway = STRETCH_LENGTH // 8
    cuts = {*schedule, len(take)}
    for even in np.arange(1, count) * len(take) // count:
        # Where the data are fullest, since a gap that straddled a cut would be bridged from one end only.
        nearby = even + np.array(sorted(range(-leeway, leeway + 1), key=abs))
        cuts.add(int(nearby[fewest_nearby[nearby].argmax()]))

    changes = sorted(schedule)
    stretches: list[Stretch] = []
    for first, last in pairwise(sorted(cuts)):
        # Out to a well-seen frame on each side, so that a gap is bridged from both ends and there is one to start from.
        before = well_seen[: np.searchsorted(well_seen, first, "right")][-1:]
        after = well_seen[np.searchsorted(well_seen, last - 1) :][:1]
        reach = np.r_[first, last - 1, before, after]
        fitted = slice(max(int(reach.min()) - overlap, 0), min(int(reach.max()) + 1 + overlap, len(take)))
        stretch = Stretch(slice(first, last), fitted, schedule[changes[bisect_right(changes, first) - 1]])
        if stretches and stretches[-1].settings == stretch.settings and stretches[-1].fitted.stop >= last + overlap:
            # Within one long gap: fitting it again for every stretch would take quadratic time.
            earlier = stretches.pop()
            stretch = stretch._replace(
                own=slice(earlier.own.start, last), fitted=slice(earlier.fitted.start, fitted.stop)
            )
        stretches.append(stretch)
    return stretches


def join_stretches(take: TakeData, stretches: list[Stretch], tracks: Iterable[TrackedPoses]) -> TrackedPoses:
    """The whole take's poses from those of its stretches. Each fades in over the one before."""
    whole = None
    fade = round(FADE_SECONDS * take.fps) + 1
    for (own, fitted, _), track in zip(stretches, tracks, strict=True):
        whole = whole or TrackedPoses(*(np.zeros((len(take), *part.shape[1:]), part.dtype) for part in track))
        frames = np.arange(max(own.start - fade, 0), min(own.stop + fade, len(take)))
        track = TrackedPoses(*(part[frames - fitted.start] for part in track))
        if own.start:
            shared = frames[frames < own.start + fade]
            rows = shared - frames[0]
            share = (1 + np.sin((shared - own.start + 0.5) / fade * np.pi / 2))[:, None] / 2
            old = from_axis_angle(whole.poses[shared])
            new = from_axis_angle(track.poses[rows])
            track.poses[rows] = to_axis_angle(old @ scale_rotations(transpose(old) @ new, share))
            track.pelvis[rows] = (1 - share) * whole.pelvis[shared] + share * track.pelvis[rows]
        for destination, part in zip(whole, track, strict=True):
            destination[frames] = part
    assert whole is not None
    return whole

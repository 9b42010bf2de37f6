"""Points between the frames at which they are known."""

import numpy as np
from jaxtyping import Float


def interpolate_track(
    track: Float[np.ndarray, "T N D"], frames: Float[np.ndarray, "..."]
) -> Float[np.ndarray, "... N D"]:
    """Interpolate trajectories at fractional frames.

    It is the Lagrange cubic through the four nearest frames, written as the line through the inner two less a term in
    the second differences. That term is dropped at the ends of the track and beside a gap.

    Args:
        track: N points in each frame, with NaN where one is missing.
        frames: Where to interpolate, counted from 0.

    Returns:
        The points. NaN outside the track, and unless a point is known on both sides.
    """

    def sample(whole_frames: np.ndarray) -> np.ndarray:
        return track[np.clip(whole_frames, 0, len(track) - 1)]

    frames = np.round(frames, 4)
    before = np.floor(frames).astype(int)
    fraction = (frames % 1).astype(np.float32)[..., None, None]
    start = sample(before)
    end = np.where(fraction > 0, sample(before + 1), start)
    start_curvature = sample(before - 1) - 2 * start + end
    end_curvature = start - 2 * end + sample(before + 2)
    curvature = np.nan_to_num((2 - fraction) * start_curvature + (1 + fraction) * end_curvature)
    is_interior = ((before > 0) & (before < len(track) - 2))[..., None, None]
    points = start + fraction * (end - start) - is_interior * fraction * (1 - fraction) / 6 * curvature
    points[(frames < 0) | (frames > len(track) - 1)] = np.nan
    return points

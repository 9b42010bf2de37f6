"""Points between the frames at which they are known."""

import numpy as np
from jaxtyping import Float


def between_frames(track: Float[np.ndarray, "T N D"], frames: Float[np.ndarray, "..."]) -> Float[np.ndarray, "... N D"]:
    """By a cubic through four frames, or a line through two. NaN unless the point is known on both sides."""
    frames = np.round(frames, 4)
    before = np.floor(frames).astype(int)
    share = (frames % 1).astype(np.float32)[..., None, None]
    earlier, start, end, later = (track[np.clip(before + step, 0, len(track) - 1)] for step in (-1, 0, 1, 2))
    end = np.where(share > 0, end, start)
    bends = (2 - share) * (earlier - 2 * start + end) + (1 + share) * (start - 2 * end + later)
    inner = ((before > 0) & (before < len(track) - 2))[..., None, None]
    points = start + share * (end - start) - inner * share * (1 - share) / 6 * np.nan_to_num(bends)
    points[(frames < 0) | (frames > len(track) - 1)] = np.nan
    return points

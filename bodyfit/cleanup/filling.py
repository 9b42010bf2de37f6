"""Filling a marker's gaps from its neighbours and from the body.

Where the neighbours predict it surely (`cleanup.gaps`), that is nearer than its site, since a marker is never quite at
its site. Where they don't, the body knows better: its bones keep their lengths, and it has its priors.
"""

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.skeleton import CARRIERS, PARENTS
from bodyfit.body.skinning import pose_points
from bodyfit.cleanup.gaps import predict_gaps
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.fitting.problem import Problem

BLIND_GAP = 0.5
"""Seconds. For longer than this, a limb with no data at all is left empty."""
BODY_DOUBT = 0.005
"""Metres along each axis. A prediction that is this uncertain counts as much as the site."""


def fill_gaps(problem: Problem, fit: Fit, wanted: Bool[np.ndarray, "T K"]) -> Float[np.ndarray, "T K 3"]:
    """The problem's markers, with the `wanted` samples filled wherever the body is known."""
    markers = problem.take.markers
    fps = problem.take.fps
    count = problem.marker_count
    positions = markers.positions.copy()
    seen = markers.seen
    guesses, variances = predict_gaps(markers.positions, fps)
    levers = problem.bound.levers[:count]
    sites = np.concatenate([pose_points(problem.body, levers, fit.pose(at)) for at in frame_blocks(len(fit))])
    offsets = (guesses - sites) / (1 + variances[..., None] / BODY_DOUBT**2)
    joints = CARRIERS[problem.bound.shows[:count].argmax(1)]
    for marker in np.flatnonzero(seen.any(0)).tolist():
        known = fit.observed[:, joints[marker]] | fit.observed[:, max(PARENTS[joints[marker]], 0)]
        for first, last in runs_of(~seen[:, marker]):
            known[first:last] |= first > 0 and last < len(seen) and last - first <= BLIND_GAP * fps
        frames, told = (
            np.flatnonzero(flags)
            for flags in (wanted[:, marker] & ~seen[:, marker] & known, np.isfinite(offsets[:, marker, 0]))
        )
        # With too few neighbours to predict from, the offset goes straight from one end of the gap to the other.
        shifts = np.transpose([np.interp(frames, told, axis) for axis in offsets[told, marker].T])
        positions[frames, marker] = sites[frames, marker] + shifts
    return positions

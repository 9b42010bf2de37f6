"""What a problem's frames say of the floor."""

import numpy as np
from jaxtyping import Bool

from bodyfit.body.skeleton import SUBTREE
from bodyfit.body.skinning import Pose
from bodyfit.fitting.noise import points_in_space
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.status import observed_joints, off_track
from bodyfit.fitting.terms import markers
from bodyfit.floor.plane import RESTING, SOMETIMES, Plane
from bodyfit.floor.postures import Postures
from bodyfit.floor.skin import ANKLES, skin_of


def postures_of(problem: Problem, poses: Pose) -> Postures:
    """All the problem's frames in these poses. One that is far from its data counts as having none."""
    is_sound = ~off_track(problem, np.arange(len(problem.take)), poses)
    observed = observed_joints(problem) & is_sound[:, None]
    whole = problem.with_fingers(poses)
    return Postures.of(problem.body, problem.bound, whole, observed, problem.take.markers.seen, foot_noise(problem))


def stands_on(problem: Problem, plane: Plane) -> bool:
    """Whether the feet's markers or keypoints are often just as high above a plane as when a foot is flat on it, and
    hardly ever lower. No pose is needed.
    """
    noise = foot_noise(problem)
    skin = skin_of(problem.body, problem.bound.betas)
    points = points_in_space(problem.take)
    gaps = []
    for pads, on_foot in zip(skin.pads, _sites_on_feet(problem), strict=True):
        if on_foot.sum() < 2:
            return False
        when_flat = problem.bound.levers[on_foot].sum(1)[:, 1] - skin.levers[pads[:2]].sum(1)[:, 1].mean()
        of_sites = points[:, on_foot] @ plane[:3] + plane[3] - when_flat
        gaps.append(np.where(np.ptp(of_sites, axis=1) < 3 * noise, of_sites.mean(1), np.inf))
    lower = np.min(gaps, axis=0)
    near = lower[np.abs(lower) < RESTING]
    if len(near) <= SOMETIMES * len(lower) or np.sum(lower < -RESTING) > 0.02 * len(near):
        return False
    return bool(np.median(np.abs(near)) < 1.25 * noise)


def foot_noise(problem: Problem) -> float:
    """Metres by which the data may misplace a foot: the noise of the best site on one."""
    noises = markers.NOISE * problem.noise_ratios
    if problem.noise:
        noises = np.append(noises, problem.noise.metres)
    on_feet = _sites_on_feet(problem).any(0)
    return float(noises[on_feet].min()) if on_feet.any() else markers.NOISE


def _sites_on_feet(problem: Problem) -> Bool[np.ndarray, "2 S"]:
    """Those that are recorded in most frames."""
    return SUBTREE[ANKLES][:, problem.bound.shows.argmax(1)] & (problem.take.seen.mean(0) > 0.5)

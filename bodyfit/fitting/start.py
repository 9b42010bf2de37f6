"""A pose from one frame's data alone, whichever way the body faces or lies.

Every example pose of the body prior is aligned rigidly with the frame's points. The best few are solved, with the data
first so soft that the prior leads, and then the best limbs of those solutions are put together.
"""

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.skeleton import BODY_JOINT_COUNT, LIMB_NAMES, LIMB_OF_JOINT, to_world, with_hands
from bodyfit.body.skinning import Pose
from bodyfit.fitting.noise import points_in_space
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution
from bodyfit.geometry.procrustes import align

TRIES = 3
SOFTENING = (25.0, 6.0)
"""The factors on the data's noise in the stages before the last."""
STAGE_SLACK = 10.0
"""Those stages need only lead to the right valley."""
TRUNK_WEIGHT = 4.0
SAMPLED_EVERY = 8
WORTHWHILE_GAIN = 0.02


def start(problem: Problem, which: Int[np.ndarray, " T"], softness: float = 1.0) -> Solution:
    """Solve frames with no pose to begin from.

    Args:
        problem: The take and its loss.
        which: Frames that each have `FEWEST_POINTS` markers or triangulated keypoints.
        softness: Multiplies the data's noise in the last stage.
    """
    repeated = which.repeat(TRIES)
    poses = _nearest_examples(problem, points_in_space(problem.take.at(which)))
    for stage in SOFTENING:
        poses = problem.for_start.solve(repeated, poses, stage, STAGE_SLACK).pose
    tried = problem.solve(repeated, poses, softness)

    frames = np.arange(len(which))
    best = frames * TRIES + tried.loss.reshape(-1, TRIES).argmin(1)
    by_limb = np.log1p((problem.misses(repeated, tried.pose) / (4 * softness)) ** 2) @ limbs_of_sites(problem)
    by_limb[best] -= 0.5  # Another try's limb must be clearly nearer its data.
    donors = frames[:, None] * TRIES + by_limb.reshape(len(which), TRIES, -1).argmin(1)
    joints = np.arange(problem.joint_count)
    assembled = Pose(tried.pose.world[donors[:, LIMB_OF_JOINT[joints]], joints], tried.pose.pelvis[donors[:, 0]])
    solution = problem.solve(which, assembled, softness)
    worse = tried.loss[best] < solution.loss
    return solution.with_frames(worse, tried.at(best[worse]))


def restart(problem: Problem, solution: Solution, softness: float) -> Solution:
    """The better of each frame's solution and a fresh start.

    If the worst frames and a sample of the rest gain nothing by one, the others are not tried.
    """
    frames = np.arange(len(solution.loss))
    sampled = (frames % SAMPLED_EVERY == 0) | (solution.loss >= np.quantile(solution.loss, 1 - 1 / SAMPLED_EVERY))
    for which in (frames[sampled], frames[~sampled]):
        if not len(which):
            break
        fresh = start(problem, which, softness)
        gains = solution.loss[which] - fresh.loss
        solution = solution.with_frames(which[gains > 0], fresh.at(gains > 0))
        if (gains < WORTHWHILE_GAIN * fresh.loss).all():
            break
    return solution


def limbs_of_sites(problem: Problem) -> Float[np.ndarray, "S limbs"]:
    """One-hot, in the order of `LIMB_NAMES`."""
    return np.eye(len(LIMB_NAMES))[LIMB_OF_JOINT[problem.bound.shows.argmax(1)]]


def example_poses(problem: Problem) -> Pose:
    """The body prior's examples and the T-pose, upright at the origin."""
    examples = problem.priors.body.examples
    local = np.tile(np.eye(3, dtype=np.float32), (len(examples) + 1, BODY_JOINT_COUNT, 1, 1))
    local[:-1, 1:] = examples
    world = to_world(with_hands(local, problem.priors.hand.examples[0]))[:, : problem.joint_count]
    return Pose(world, np.zeros((len(world), 3)))


def _nearest_examples(problem: Problem, points: Float[np.ndarray, "T S 3"]) -> Pose:
    """`TRIES` poses for each frame, in a row."""
    examples = example_poses(problem)
    sites = problem.sites(examples)
    limbs = limbs_of_sites(problem)
    # Each limb counts the same however many points it carries, and fingers hardly at all.
    importance = np.where(problem.bound.shows.argmax(1) < BODY_JOINT_COUNT, 1, 0.05)
    importance *= limbs @ (np.where(np.arange(limbs.shape[1]) == 0, TRUNK_WEIGHT, 1) / (importance @ limbs + 1))
    chosen = []
    for target in points:
        seen = np.isfinite(target[:, 0])
        shown = sites[:, seen]
        rotations, shifts = align(shown, target[seen], importance[seen])
        misses = rotations @ shown.mT + (shifts[..., None] - target[seen].T)
        best = np.argsort(np.sqrt((misses**2).sum(1)) @ importance[seen])[np.arange(TRIES) % len(sites)]
        chosen.append((rotations[best, None] @ examples.world[best], shifts[best]))
    return Pose(*map(np.concatenate, zip(*chosen, strict=True)))

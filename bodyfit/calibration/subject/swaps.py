"""Labels that are on each other's markers in all of some frames, as the body judges them.

A fit can hide a swap, by turning a forearm round or crossing the legs. Distances can hide one too, since a limb's
mirror image has the same. So each exchange that the distances don't rule out is solved, and is kept only if the loss
is clearly lower.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.model import Body
from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world, with_hands
from bodyfit.body.skinning import Pose, pose_points, t_pose
from bodyfit.calibration.exchanges import Exchanges, twins_by_place, twins_of
from bodyfit.calibration.spacing import Spacing
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import SOFTENING, STAGE_SLACK, start
from bodyfit.fitting.terms.markers import NOISE
from bodyfit.priors.prior import Priors

MOST_SWAPS = 8
MOST_TRIED = 6
RULED_OUT = -6.0
"""An exchange that gains less than this in the distances' cost is not solved."""
CLEAR_GAIN = 12.0
ANY_GAIN = 1.0
"""Of the loss: what it takes to overrule a name, and a label that was only guessed."""
SURE_SHARE = 0.7
"""Of the frames, in which it must be gained."""


def example_sites(body: Body, priors: Priors, levers: Float[np.ndarray, "K bones 3"]) -> Float[np.ndarray, "poses K 3"]:
    """Points of the body in the T-pose, and then in each of the priors' example poses, fingers and all."""
    examples = priors.body.examples
    local = np.tile(np.eye(3, dtype=np.float32), (len(examples), BODY_JOINT_COUNT, 1, 1))
    local[:, 1:] = examples
    hands = priors.hand.examples[np.arange(len(examples)) % len(priors.hand.examples)]
    world = np.concatenate([t_pose().world[None], to_world(with_hands(local, hands))]).astype(np.float32)
    return pose_points(body, levers, Pose(world, np.zeros((len(world), 3), np.float32)))


def exchanges_of(problem: Problem, softness: float = 1.0) -> Exchanges:
    """Of a problem's markers, with the spacing that they have on its body. `softness` multiplies their noise."""
    sites = example_sites(problem.body, problem.priors, problem.bound.levers[: problem.marker_count])
    spacing = Spacing.posed(sites).widened(np.hypot(problem.bound.noise, (softness - 1) * NOISE / 2))
    return Exchanges(spacing, np.stack([twins_of(problem.take.markers.labels), twins_by_place(sites[0])]))


def undo_swaps(
    problem: Problem,
    poses: Pose,
    softness: float,
    free: Bool[np.ndarray, " K"],
    exchanges: Exchanges | None = None,
    least_gain: float = CLEAR_GAIN,
) -> tuple[Int[np.ndarray, " K"], Pose]:
    """Find the labels that are exchanged in all of a problem's few frames.

    Args:
        problem: With the labels as they are.
        poses: Near its frames' solutions.
        softness: Multiplies the markers' noise.
        free: The markers that may be exchanged.
        exchanges: `exchanges_of` the problem, for a caller that has them already.
        least_gain: Of the loss, for an exchange to be kept.

    Returns:
        For each marker, the column of the problem's take that holds it; and the poses in that order.
    """
    exchanges = exchanges or exchanges_of(problem, softness)
    frames = np.arange(len(problem.take))
    order = np.arange(problem.marker_count)
    for _ in range(MOST_SWAPS):
        positions = problem.take.markers.positions[:, order]
        swaps = _suggestions(exchanges, positions, free)
        if not len(swaps):
            break
        present = problem.on(problem.take.with_positions(positions))
        current = present.solve(frames, poses, softness)
        poses = current.pose
        repeated = np.tile(frames, len(swaps))
        trial = problem.on(problem.take.at(repeated).with_positions(np.concatenate([positions[:, s] for s in swaps])))
        which = np.arange(len(repeated))
        tried = poses.at(repeated)
        for stage in SOFTENING:
            tried = trial.solve(which, tried, stage, STAGE_SLACK).pose
        solved = trial.solve(which, tried, softness)
        losses = solved.loss.reshape(len(swaps), -1)
        gains = sure_gain(current.loss - losses)
        best = int(gains.argmax())
        # The labels as they were may only have lost track.
        if gains[best] < least_gain or sure_gain(start(present, frames, softness).loss - losses[best]) < least_gain:
            break
        order = order[swaps[best]]
        poses = solved.pose.at(best * len(frames) + frames)
    return order, poses


def sure_gain(gains: Float[np.ndarray, "... T"]) -> Float[np.ndarray, "..."]:
    """What is gained in most frames."""
    return np.quantile(gains, 1 - SURE_SHARE, axis=-1)


def _suggestions(exchanges: Exchanges, positions: np.ndarray, free: np.ndarray) -> Int[np.ndarray, "C K"]:
    """The orders that the distances don't rule out, best first."""
    orders = exchanges.of_frames(positions, free)
    orders = orders[((orders != np.arange(len(free))) & np.isfinite(positions[..., 0]).any(0)).any(1)]
    gains = exchanges.spacing.gains(positions, orders).mean(0)
    best = np.argsort(-gains)[:MOST_TRIED]
    return orders[best[gains[best] > RULED_OUT]]

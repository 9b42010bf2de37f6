"""A take, a subject and the settings, turned into what the solver works on."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.correctives import marker_corrections
from bodyfit.body.fit import blocks
from bodyfit.body.hands import finger_axes
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites
from bodyfit.body.sites import proxy_levers
from bodyfit.body.skeleton import (
    BODY_JOINT_COUNT,
    HAND_JOINT_COUNT,
    JOINT,
    JOINT_COUNT,
    SIDES,
    SUBTREE,
    to_world,
    with_hands,
)
from bodyfit.body.skinning import Pose, hold_fingers, pose_points, t_pose
from bodyfit.capture.settings import Settings
from bodyfit.capture.take import Take
from bodyfit.collision.proxy import proxy_of
from bodyfit.fitting.depth_matching import Patches, no_planes, patches_of, planes_seen
from bodyfit.fitting.loss import Frame, Loss
from bodyfit.fitting.noise import KeypointNoise, keypoint_noise
from bodyfit.fitting.runtime import processor
from bodyfit.fitting.solver import Solution, SolveOptions, solve_each
from bodyfit.fitting.steps import sites_last, spread_out
from bodyfit.fitting.terms import body_prior, collision, depth, hand_prior, keypoints, markers, temporal
from bodyfit.geometry.projection import project
from bodyfit.geometry.rotations import to_6d
from bodyfit.priors.flow import padded
from bodyfit.priors.prior import Priors

MARKER_PADDING = 16
"""Marker counts are rounded up to a multiple of this, so that similar sets share a compiled program."""
BEYOND_KNUCKLE = ("2_back", "3_back", "_tip")
"""A marker on such a site tells how its finger is bent."""


@dataclass(frozen=True)
class Problem:
    body: Body
    priors: Priors
    settings: Settings
    take: Take
    bound: BoundSites
    """The take's markers and keypoints, in its order."""
    fingers: bool
    """Whether the fingers are solved. If not, they keep the hand prior's likeliest pose."""
    noise: KeypointNoise | None
    planes: depth.DepthData | None = None
    """What the depth cameras see of the skin in each frame, once there are poses to look it up by."""

    @staticmethod
    def of(body: Body, priors: Priors, settings: Settings, take: Take, bound: BoundSites) -> "Problem":
        fingers = any(site.endswith(BEYOND_KNUCKLE) for site in bound.sites[: len(take.markers.labels)])
        fingers |= any(KEYPOINT_SITES[name].on_hand for name in take.keypoint_names)
        fingers &= body.name != "smpl"
        return Problem(body, priors, settings, take, bound, fingers, keypoint_noise(take) if take.views else None)

    @property
    def joint_count(self) -> int:
        return JOINT_COUNT if self.fingers else BODY_JOINT_COUNT

    @property
    def marker_count(self) -> int:
        return len(self.take.markers.labels)

    @property
    def marker_precision(self) -> float:
        return 1 / (max(self.marker_count, 1) if self.settings.paper else markers.NOISE**2)

    @cached_property
    def rows(self) -> np.ndarray:
        """Where each of the take's sites lies among the loss's padded ones."""
        rows = np.arange(len(self.bound.points))
        return rows + (rows >= self.marker_count) * (-self.marker_count % MARKER_PADDING)

    @cached_property
    def levers(self) -> Float[np.ndarray, "S bones 3"]:
        return self.solvable(self.bound.levers)

    @cached_property
    def patches(self) -> Patches | None:
        return patches_of(self.body, self.bound.betas) if self.take.depth else None

    def solvable(self, levers: Float[np.ndarray, "... bones 3"]) -> Float[np.ndarray, "... fewer 3"]:
        return levers if self.fingers else hold_fingers(levers, self.priors.hand.examples[0])

    def with_fingers(self, poses: Pose) -> Pose:
        """All 52 joints."""
        if self.fingers:
            return poses
        in_wrists = to_world(with_hands(t_pose().world[:BODY_JOINT_COUNT], self.priors.hand.examples[0]))
        hands = np.split(in_wrists[BODY_JOINT_COUNT:].astype(poses.world.dtype), 2)
        fingers = (
            np.tensordot(poses.world[..., JOINT[f"{side}_wrist"], :, :], hand, (-1, 1)).swapaxes(-2, -3)
            for side, hand in zip(SIDES, hands, strict=True)
        )
        return poses._replace(world=np.concatenate([poses.world, *fingers], axis=-3))

    @cached_property
    def loss(self) -> Loss:
        weight = self.settings.weight
        robust = not self.settings.paper
        joints = self.joint_count
        padding = np.zeros((-self.marker_count % MARKER_PADDING, *self.levers.shape[1:]))
        coarse = self.solvable(proxy_levers(self.body, self.bound.betas))
        collision_term = collision.CollisionTerm if robust else collision.PaperCollisionTerm
        views = self.take.views
        body, hand = self.priors
        mirror = np.tile([1, -1, -1], HAND_JOINT_COUNT)
        on_skin = [self.solvable(self.patches.levers)] if self.patches else []
        loss = Loss(
            levers=sites_last(
                np.concatenate([self.levers[: self.marker_count], padding, self.levers[self.marker_count :], *on_skin])
            ),
            twist_axes=self.body.twist_axes,
            markers=markers.MarkerTerm(weight("markers"), robust / markers.OUTLIER**2),
            keypoints=keypoints.KeypointTerm(weight("keypoints"), robust / keypoints.OUTLIER**2, views.cameras)
            if views
            else None,
            collision=collision_term(weight("collision"), proxy_of(self.body, coarse, self.fingers)),
            body_prior=body_prior.BodyPriorTerm(
                weight("body_prior") * (body_prior.STRENGTH if robust else 1),
                robust * body_prior.YIELDING,
                robust * (weight("body_prior") > 0) * body_prior.STOP_STIFFNESS,
                to_6d(
                    np.concatenate([np.eye(3)[None], body.examples[0], np.tile(np.eye(3), (JOINT_COUNT, 1, 1))])[
                        :joints
                    ]
                ),
                robust * body_prior.REST_STIFFNESS * self._never_shown[:joints],
                padded(body.flow),
                spread_out(body.curvature, 1, joints),
            ),
            hand_prior=hand_prior.HandPriorTerm(
                weight("hand_prior") * (hand_prior.STRENGTH if robust else 1),
                robust * (weight("hand_prior") > 0) * hand_prior.STOP_STIFFNESS,
                finger_axes(self.body),
                padded(hand.flow),
                spread_out(hand.curvature, BODY_JOINT_COUNT, joints)
                + spread_out(hand.curvature * np.outer(mirror, mirror), JOINT_COUNT - HAND_JOINT_COUNT, joints),
            )
            if self.fingers
            else None,
            depth=depth.DepthTerm(weight("depth")) if self.patches else None,
        )
        return jax.device_put(jax.tree.map(_single, loss), processor())

    @property
    def _never_shown(self) -> Bool[np.ndarray, " J"]:
        """The legs, if no site on them is ever known, and then the spine beneath the lowest site."""
        known = self.take.detected.any(0) | (not self.take.detected.any())  # Unnamed points could be any marker.
        shown = np.asarray((self.bound.shows[known] > 0.25).any(0))
        legs = SUBTREE[[JOINT["left_hip"], JOINT["right_hip"]]].any(0)
        spine = np.isin(np.arange(JOINT_COUNT), [JOINT[f"spine{number}"] for number in (1, 2, 3)])
        return (legs | (spine & ~(shown & SUBTREE.T & ~np.eye(JOINT_COUNT, dtype=bool)).any(1))) & ~shown[legs].any()

    def frames(self, which: np.ndarray, softness: float = 1.0) -> Frame:
        """The data, with its noise multiplied by `softness`, and no temporal pull."""
        take = self.take.at(which)
        paper = self.settings.paper
        count = len(which)
        padding = (0, -self.marker_count % MARKER_PADDING)
        precision = take.markers.weights * self.marker_precision
        marker_data = markers.MarkerData(
            np.pad(np.nan_to_num(take.markers.positions), ((0, 0), padding, (0, 0))),
            np.pad(precision / softness**2, ((0, 0), padding)),
        )
        keypoint_data = None
        if take.views and self.noise:
            confidence = take.views.confidence
            precision = (confidence > 0) / confidence[0].size if paper else (confidence / self.noise.pixels) ** 2
            keypoint_data = keypoints.KeypointData(take.views.pixels, precision / softness**2)
        joints = self.joint_count
        free = temporal.TemporalData(np.zeros((count, joints, 6)), np.zeros((count, 3)), np.zeros((count, joints + 1)))
        planes = self.patches and no_planes(count, self.patches)
        if self.planes:
            normals, heights, precision = (part[which] for part in self.planes)
            planes = depth.DepthData(normals, heights, precision / softness**2)
        return jax.tree.map(_single, Frame(marker_data, keypoint_data, free, planes))

    def solve(self, which: np.ndarray, starts: Pose, softness: float = 1.0, slack: float = 1.0) -> Solution:
        """Frames by themselves, with no temporal term. `slack` multiplies the tolerance."""
        return solve_each("fast", self.loss, self.frames(which, softness), starts, SolveOptions(slack=slack))

    def sites(self, poses: Pose) -> Float[np.ndarray, "T S 3"]:
        return pose_points(self.body, self.levers, poses)

    def misses(self, which: np.ndarray, poses: Pose) -> Float[np.ndarray, "T S"]:
        """Each site's distance from its data in units of its noise, for a keypoint the median over its views.

        Zero where there is no data.
        """
        take = self.take.at(which)
        sites = self.sites(poses)
        misses = np.linalg.norm(sites[:, : self.marker_count] - take.markers.positions, axis=-1) / markers.NOISE
        misses *= np.sqrt(take.markers.weights)
        if take.views and self.noise:
            pixels = project(take.views.cameras, sites[:, self.marker_count :]) - take.views.pixels
            by_view = np.linalg.norm(pixels, axis=-1) / self.noise.pixels * take.views.confidence
            ranked = np.sort(np.where(take.views.confidence > 0, by_view, np.nan), axis=1)
            lower_middle = np.maximum(np.isfinite(ranked).sum(1, keepdims=True) - 1, 0) // 2
            misses = np.concatenate([misses, np.take_along_axis(ranked, lower_middle, 1)[:, 0]], axis=1)
        return np.nan_to_num(misses)

    def on(self, take: Take, planes: depth.DepthData | None = None) -> "Problem":
        """For other frames of the same markers and cameras, with nothing worked out anew."""
        other = replace(self, take=take, planes=planes)
        vars(other).update(rows=self.rows, levers=self.levers, patches=self.patches, loss=self.loss)
        return other

    def matched(self, poses: Pose) -> "Problem":
        """With the skin looked up in any depth images, as it is in these poses."""
        if not (self.take.depth and self.patches):
            return self
        return self.on(self.take, planes_seen(self.body, self.patches, self.take.depth, self.with_fingers(poses)))

    def corrected(self, poses: Pose) -> "Problem":
        """With the model's pose correctives, as they are in these poses, taken off the markers.

        They change so slowly with the pose that the solver need not know of them.
        """
        if not len(self.body.pose_directions) or not self.marker_count:
            return self
        shifts = [
            marker_corrections(self.body, self.bound, self.with_fingers(poses.at(at))) for at in blocks(len(self.take))
        ]
        return self.on(self.take.with_positions(self.take.markers.positions - np.concatenate(shifts)))

    @cached_property
    def without_collision(self) -> "Problem":
        other = self.on(self.take, self.planes)
        off = self.loss.collision._replace(weight=jax.device_put(np.float32(0), processor()))
        vars(other).update(loss=self.loss._replace(collision=off))
        return other


def _single(value: np.ndarray | float) -> np.ndarray:
    array = np.asarray(value)
    return np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32).reshape(array.shape)

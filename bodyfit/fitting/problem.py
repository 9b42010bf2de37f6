"""A take, a subject and a list of terms, turned into what the solver works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.correctives import marker_corrections
from bodyfit.body.fit import frame_blocks
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, bind_subject
from bodyfit.body.sites import anchor_levers, named_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_COUNT, SIDES, to_world, with_hands
from bodyfit.body.skinning import Pose, hold_fingers, pose_points, t_pose
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData, no_markers
from bodyfit.fitting.depth_matching import Patches, Planes, patches_of, planes_seen
from bodyfit.fitting.loss import Frame, Loss
from bodyfit.fitting.noise import KeypointNoise, keypoint_noise
from bodyfit.fitting.presets import terms_of
from bodyfit.fitting.runtime import in_32_bits
from bodyfit.fitting.solver import Solution, SolveOptions, solve_each
from bodyfit.fitting.term import DataTerm, Observation, Term
from bodyfit.fitting.terms import markers
from bodyfit.fitting.terms.temporal import TemporalTerm
from bodyfit.geometry.projection import project
from bodyfit.priors.prior import Priors

BEYOND_KNUCKLE = ("2_back", "3_back", "_tip")
"""A marker on such a site tells how its finger is bent."""


@dataclass(frozen=True)
class Problem:
    """Its S sites are the take's K markers and then its keypoints."""

    body: Body
    priors: Priors
    terms: Mapping[str, Term]
    """By name, with the lambdas in their weights. There is always a temporal one."""
    solver: str
    take: TakeData
    frame_numbers: Int[np.ndarray, " T"]
    """The row of the terms' own `data` that goes with each frame of `take`."""
    bound: BoundSites
    fingers: bool
    """Whether the fingers are solved. If not, they keep the hand prior's likeliest pose."""
    noise: KeypointNoise | None
    planes: Planes | None = None
    """What the depth cameras see of the skin in each frame, once there are poses to look it up by."""
    revisions: Mapping[str, Observation] = field(default_factory=dict)
    """The data, in every frame, of the terms that have revised theirs."""

    @staticmethod
    def of(
        body: Body,
        priors: Priors,
        settings: Settings,
        subject: Subject,
        take: TakeData,
        terms: Sequence[Term] | None = None,
        first_frame: int = 0,
    ) -> "Problem":
        """Data whose term is off play no part at all, not even in the start.

        Args:
            body: The subject's model.
            priors: Of the body's and the hands' poses.
            settings: The lambdas, the solver, and the preset that gives the terms.
            subject: With a place for each of the take's markers.
            take: The frames to fit.
            terms: In place of the preset's.
            first_frame: The row of the terms' `data` at which the take begins.
        """
        by_name = terms_of(settings, terms)
        by_name.setdefault("temporal", TemporalTerm(weight=0))
        weights = {name: term.weight for name, term in by_name.items()}
        if not {"markers", "keypoints"} & weights.keys():
            raise InputError("`terms` has no term for the markers or the keypoints. Add `*bodyfit.default_terms()`.")
        take = replace(
            take,
            markers=take.markers if weights.get("markers") else no_markers(len(take)),
            views=take.views if weights.get("keypoints") else None,
            depth=take.depth if weights.get("depth") else None,
        )
        if take.views or not take.markers.labels:
            _ = take.well_seen  # Raises if nothing is left. Labels may be blank for now, while points are unnamed.
        bound = bind_subject(body, subject, take, on_skin=markers_on_skin(by_name))
        fingers = any(site.endswith(BEYOND_KNUCKLE) for site in bound.sites[: len(take.markers.labels)])
        fingers |= any(KEYPOINT_SITES[name].on_hand for name in take.keypoint_names)
        fingers &= body.name != "smpl"
        noise = keypoint_noise(take) if take.views else None
        frame_numbers = first_frame + np.arange(len(take))
        return Problem(body, priors, by_name, settings.solver, take, frame_numbers, bound, fingers, noise)

    @property
    def joint_count(self) -> int:
        return JOINT_COUNT if self.fingers else BODY_JOINT_COUNT

    @property
    def marker_count(self) -> int:
        return len(self.take.markers.labels)

    @property
    def noise_ratios(self) -> Float[np.ndarray, " K"]:
        """Each marker's noise in units of a skin marker's. It is over 1 for 3D keypoints."""
        return np.maximum(self.bound.noise / markers.NOISE, 1).astype(np.float32)

    @property
    def temporal(self) -> TemporalTerm:
        term = self.terms["temporal"]
        assert isinstance(term, TemporalTerm)
        return term

    def weight(self, name: str) -> float:
        """Of the term with this name, or zero if there is none."""
        return self.terms[name].weight if name in self.terms else 0.0

    @cached_property
    def levers(self) -> Float[np.ndarray, "S bones 3"]:
        return self.solvable(self.bound.levers)

    @property
    def shown_joints(self) -> Bool[np.ndarray, " 52"]:
        """Those with a site on their own bone that is ever recorded."""
        detected = self.take.detected
        recorded = detected.any(0) | (not detected.any())  # Unnamed points could be any marker.
        return np.asarray((self.bound.shows[recorded] > 0.25).any(0))

    @cached_property
    def patches(self) -> Patches | None:
        return patches_of(self.body, self.bound.betas) if self.take.depth else None

    def named_levers(self, names: Sequence[str]) -> Float[np.ndarray, "N bones 3"]:
        """Of joints, sites on the skin, or the take's markers."""
        labels = self.take.markers.labels
        for name in set(names) - {*labels, *self.body.site_names}:
            raise unknown("joint, site or marker", name, (*labels, *self.body.site_names))
        by_name = dict(zip(labels, self.bound.levers, strict=False))
        for name in set(names) - set(labels):
            by_name[name] = anchor_levers(self.body, self.bound.betas, named_sites(self.body, [name]))[0]
        return self.solvable(np.array([by_name[name] for name in names]))

    def solvable(self, levers: Float[np.ndarray, "... bones 3"]) -> Float[np.ndarray, "... fewer 3"]:
        """Levers on the solved joints alone."""
        return levers if self.fingers else hold_fingers(levers, self.priors.hand.examples[0])

    def with_fingers(self, poses: Pose) -> Pose:
        """The poses with all 52 joints."""
        if self.fingers:
            return poses
        hands = np.split(self._fingers_in_wrists.astype(poses.world.dtype), 2)
        fingers = (
            np.tensordot(poses.world[..., JOINT[f"{side}_wrist"], :, :], hand, (-1, 1)).swapaxes(-2, -3)
            for side, hand in zip(SIDES, hands, strict=True)
        )
        return poses._replace(world=np.concatenate([poses.world, *fingers], axis=-3))

    @cached_property
    def _fingers_in_wrists(self) -> Float[np.ndarray, "30 3 3"]:
        return to_world(with_hands(t_pose().world[:BODY_JOINT_COUNT], self.priors.hand.examples[0]))[BODY_JOINT_COUNT:]

    @cached_property
    def prepared_terms(self) -> dict[str, Term]:
        """Those that have something to act on."""
        prepared = {name: term.prepare(self) for name, term in self.terms.items()}
        return {name: term for name, term in prepared.items() if term is not None}

    @cached_property
    def loss(self) -> Loss:
        levers = [term.levers(self) for term in self.prepared_terms.values() if isinstance(term, DataTerm)]
        return Loss.of(self.prepared_terms, np.concatenate(levers), self.body.twist_axes)

    def frames(self, which: Int[np.ndarray, " T"], softness: float = 1.0) -> Frame:
        """The data of these frames, with their noise multiplied by `softness`, and no temporal pull."""
        frames = {}
        for name, term in self.prepared_terms.items():
            revised = jax.tree.map(itemgetter(which), self.revisions.get(name))
            observation = revised or term.observe(self, which)
            if observation and isinstance(term, DataTerm):
                observation = observation._replace(precision=observation.precision / softness**2)
            if observation:
                frames[name] = observation
        return in_32_bits(frames)

    def solve(self, which: Int[np.ndarray, " T"], starts: Pose, softness: float = 1.0, slack: float = 1.0) -> Solution:
        """These frames by themselves, with no temporal pull. `slack` multiplies the tolerance."""
        return solve_each("fast", self.loss, self.frames(which, softness), starts, SolveOptions(slack=slack))

    def sites(self, poses: Pose) -> Float[np.ndarray, "T S 3"]:
        """The positions of the markers' and the keypoints' sites, in metres."""
        return pose_points(self.body, self.levers, poses)

    def misses(self, which: Int[np.ndarray, " T"], poses: Pose) -> Float[np.ndarray, "T S"]:
        """Each site's distance from its data in units of its noise, or zero if it has none.

        For a keypoint it is the median over its views.
        """
        take = self.take.at(which)
        sites = self.sites(poses)
        misses = np.linalg.norm(sites[:, : self.marker_count] - take.markers.positions, axis=-1) / markers.NOISE
        misses *= np.sqrt(take.markers.weights) / self.noise_ratios
        if take.views and self.noise:
            pixels = project(take.views.cameras, sites[:, self.marker_count :]) - take.views.pixels
            by_view = np.linalg.norm(pixels, axis=-1) / self.noise.pixels * take.views.confidence
            ranked = np.sort(np.where(take.views.confidence > 0, by_view, np.nan), axis=1)
            lower_middle = np.maximum(np.isfinite(ranked).sum(1, keepdims=True) - 1, 0) // 2
            misses = np.concatenate([misses, np.take_along_axis(ranked, lower_middle, 1)[:, 0]], axis=1)
        return np.nan_to_num(misses)

    def on(self, take: TakeData, frame_numbers: np.ndarray | None = None) -> "Problem":
        """For other frames of the same markers and cameras, with nothing worked out anew."""
        numbers = np.arange(len(take)) if frame_numbers is None else frame_numbers
        return self.with_data(take=take, frame_numbers=numbers, planes=None, revisions={})

    def with_data(self, **fields: Any) -> "Problem":
        """With other values of the fields that go frame by frame."""
        other = replace(self, **fields)
        for name in ("levers", "patches", "prepared_terms", "loss", "_fingers_in_wrists"):
            vars(other)[name] = getattr(self, name)
        return other

    def with_take(self, take: TakeData) -> "Problem":
        """For other data of the same frames."""
        return self.with_data(take=take)

    def at(self, frames: slice | np.ndarray) -> "Problem":
        return self.with_data(
            take=self.take.at(frames),
            frame_numbers=self.frame_numbers[frames],
            planes=self.planes and self.planes.at(frames),
            revisions=jax.tree.map(itemgetter(frames), self.revisions),
        )

    def revised(self, poses: Pose) -> tuple["Problem", Bool[np.ndarray, " T"]]:
        """With the data that the terms and the model give for these poses, and the frames in which those differ."""
        frames = np.arange(len(self.take))
        corrected = self.less_pose_correctives(poses)
        changed = np.full(len(frames), corrected is not self)
        revisions = {}
        for name, term in self.prepared_terms.items():
            revision = term.revise(self, poses)
            if revision is None:
                continue
            revisions[name] = revision
            for old, new in zip(jax.tree.leaves(term.observe(self, frames)), jax.tree.leaves(revision), strict=True):
                changed |= (old != new).reshape(len(frames), -1).any(1)
        return corrected.with_data(revisions=revisions), changed

    def with_depth_planes(self, poses: Pose) -> "Problem":
        """With the skin looked up in any depth images, as it is in these poses."""
        if not (self.take.depth and self.patches):
            return self
        planes = planes_seen(self.body, self.patches, self.take.depth, self.with_fingers(poses))
        return self.with_data(planes=planes)

    def less_pose_correctives(self, poses: Pose) -> "Problem":
        """With the model's pose correctives, as they are in these poses, taken off the markers.

        They change so slowly with the pose that the solver need not know of them.
        """
        if not len(self.body.pose_directions) or not self.marker_count:
            return self
        shifts = [
            marker_corrections(self.body, self.bound, self.with_fingers(poses.at(block)))
            for block in frame_blocks(len(self.take))
        ]
        return self.with_take(self.take.with_positions(self.take.markers.positions - np.concatenate(shifts)))

    @cached_property
    def for_start(self) -> "Problem":
        """With only the terms that guide the search for a first pose."""
        other = self.with_take(self.take)
        vars(other)["loss"] = self.loss.for_start()
        return other


def markers_on_skin(terms: Mapping[str, Term]) -> bool:
    return any(isinstance(term, markers.MarkerTerm) and term.on_skin for term in terms.values())

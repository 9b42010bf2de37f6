"""Live tracking: each frame is fitted as it arrives, from the frames before it alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from bodyfit.body.detail import own_body
from bodyfit.body.meshes import posed_points
from bodyfit.body.skeleton import JOINT_COUNT, to_local
from bodyfit.body.skinning import Pose, joint_levers, pose_points
from bodyfit.calibration.subject.swaps import undo_swaps
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.fit import Status
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import FEWEST_POINTS, Markers, TakeData
from bodyfit.fitting.forward import ForwardPass
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.solver import Solution
from bodyfit.fitting.start import example_poses, start
from bodyfit.fitting.status import frame_status
from bodyfit.fitting.term import Term
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.pipeline.arguments import Paths, paths_of, without_none
from bodyfit.pipeline.prior_files import load_priors

WIDEST_BODY = 10.0
"""Metres that most of a frame's markers can't span, unless they are in a smaller unit."""
SWAP_SEARCH_INTERVAL = 0.5
"""Seconds between searches for swapped labels, while a limb is far from its markers. One takes many steps' time."""
ONLY_FRAME = np.zeros(1, int)


@dataclass(frozen=True)
class LiveFrame:
    """One frame's fit, in metres and in the markers' axes. All NaN until a first frame has had six markers."""

    joints: Float[np.ndarray, "52 3"]
    status: Status
    _pose: Pose = field(repr=False)
    _problem: Problem = field(repr=False)

    @cached_property
    def poses(self) -> Float[np.ndarray, "52 3"]:
        """Parent-relative axis-angles in radians, as in a fit."""
        return to_axis_angle(to_local(self._problem.with_fingers(self._pose).world[0]))

    @property
    def transl(self) -> Float[np.ndarray, " 3"]:
        return self._pose.pelvis[0] - self._problem.body.rest_pelvis(self._problem.bound.betas)

    @property
    def markers(self) -> Float[np.ndarray, "K 3"]:
        """Where the body puts each marker, the missing ones too."""
        return self._problem.sites(self._pose)[0]

    def vertices(self) -> Float[np.ndarray, "V 3"]:
        """The mesh. It takes longer than the step did."""
        problem = self._problem
        return posed_points(problem.body, problem.bound.betas[None], problem.with_fingers(self._pose))[0, :-JOINT_COUNT]


class Tracker:
    """Fits a calibrated subject to a stream of marker frames, one at a time.

    It has no later frames to look at, so it does not smooth, and of all repairs it only undoes swapped labels. Making
    one compiles the solver, or loads it from the cache.

    Args:
        subject: From `fit_subject` or `read_subject`.
        fps: The stream's frames a second.
        labels: The order of the markers in each frame. By default that of `subject.markers`.
        terms: As for `track`. Row n of a term's `data` goes with the n-th call of `step`.
        lambdas: Factors on the built-in terms' weights.
        preset: "default" or "paper".
        priors: Files from `train_prior`, in place of the shipped pose priors.
    """

    def __init__(
        self,
        subject: Subject,
        fps: float,
        *,
        labels: Sequence[str] | None = None,
        terms: Sequence[Term] | None = None,
        lambdas: Mapping[str, float] | None = None,
        preset: str | None = None,
        priors: Paths | None = None,
    ) -> None:
        self.labels = tuple(subject.markers if labels is None else labels)
        for label in set(self.labels) - set(subject.markers):
            raise unknown(f"marker of {subject.name}", label, subject.markers)
        if not FEWEST_POINTS <= len(set(self.labels)) == len(self.labels):
            raise InputError(f"Live tracking needs at least {FEWEST_POINTS} markers, each named once.")
        if not 0 < fps < np.inf:
            raise InputError(f"`fps` is {fps}. Give the stream's frames a second.")
        self.fps = fps
        self._doubt = Status.DOUBTFUL if subject.doubts else Status(0)
        settings = Settings.checked(without_none(lambdas=lambdas, preset=preset, priors=priors and paths_of(priors)))
        blank = self._take(np.full((len(self.labels), 3), np.nan, np.float32))
        body = own_body(subject)
        self._problem = Problem.of(body, load_priors(settings.priors), settings, subject, blank, terms)
        # Labels are judged by the markers and the priors alone, whatever the terms.
        self._labelling = Problem.of(body, self._problem.priors, Settings(lambdas={"collision": 0}), subject, blank)
        self._joint_levers = self._problem.solvable(joint_levers(body, self._problem.bound.betas))
        for problem in (self._problem, self._labelling):
            problem.solve(ONLY_FRAME, example_poses(problem).at(ONLY_FRAME))
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far, as between two takes."""
        self._forward: ForwardPass | None = None
        self._frame_count = 0
        self._columns = np.arange(len(self.labels))
        self._next_swap_search = 0

    def step(self, positions: Float[np.ndarray, "K 3"]) -> LiveFrame:
        """Fit the next frame. Call it for every frame of the stream, also those in which nothing was seen.

        Args:
            positions: In metres, in the order of `labels`. A missing marker is NaN or (0, 0, 0).
        """
        positions = self._checked(positions)
        self._frame_count += 1
        problem = self._frame_problem(positions)
        if self._forward is None:
            if problem.take.seen.sum() < FEWEST_POINTS:
                return self._before_the_start(problem)
            self._forward = ForwardPass(start(problem, ONLY_FRAME).pose)
        solution, status = self._advance(self._forward, problem)
        if Status.OFF_TRACK in status and self._undo_swaps(problem.take, solution.pose):
            problem = self._frame_problem(positions)
            self._forward = ForwardPass(start(problem, ONLY_FRAME).pose)
            solution, status = self._advance(self._forward, problem)
        joints = pose_points(problem.body, self._joint_levers, solution.pose)[0]
        return LiveFrame(joints, status | self._doubt, solution.pose, problem)

    def _frame_problem(self, positions: Float[np.ndarray, "K 3"]) -> Problem:
        return self._problem.on(self._take(positions[self._columns]), np.array([self._frame_count - 1]))

    def _advance(self, forward: ForwardPass, problem: Problem) -> tuple[Solution, Status]:
        problem = problem.less_pose_correctives(forward.last_two.at(slice(1, 2)))
        solution, lost = forward.advance(problem, ONLY_FRAME)
        return solution, Status(int(frame_status(problem, solution, lost, usual_points=len(self.labels))[0]))

    def _undo_swaps(self, take: TakeData, pose: Pose) -> bool:
        """Whether another order of the labels explains this frame clearly better. It then holds for later frames."""
        if self._frame_count < self._next_swap_search or take.seen.sum() < FEWEST_POINTS:
            return False
        order, _ = undo_swaps(self._labelling.on(take), pose, 1.0, np.ones(len(self.labels), bool))
        swapped = bool((order != np.arange(len(order))).any())
        self._columns = self._columns[order]
        self._next_swap_search = self._frame_count + (0 if swapped else round(SWAP_SEARCH_INTERVAL * self.fps))
        return swapped

    def _take(self, positions: Float[np.ndarray, "K 3"]) -> TakeData:
        return TakeData("live", self.fps, 0, Markers(self.labels, positions[None]))

    def _checked(self, positions: Float[np.ndarray, "K 3"]) -> Float[np.ndarray, "K 3"]:
        positions = np.array(positions, np.float32)
        if positions.shape != (len(self.labels), 3):
            raise InputError(
                f"A frame must be ({len(self.labels)}, 3), in the order of `tracker.labels`. Got {positions.shape}."
            )
        seen = np.isfinite(positions).all(1) & positions.any(1)
        positions[~seen] = np.nan
        apart = np.abs(np.diff(positions[seen], axis=0)).max(1)
        if (apart > WIDEST_BODY).sum() > max(len(apart) / 2, 2):
            raise InputError(f"The markers are some {np.median(apart):.0f} apart. Give their positions in metres.")
        return positions

    @staticmethod
    def _before_the_start(problem: Problem) -> LiveFrame:
        nowhere = Pose(np.full((1, problem.joint_count, 3, 3), np.nan), np.full((1, 3), np.nan))
        status = Status.LITTLE_DATA if problem.take.seen.any() else Status.NO_DATA
        return LiveFrame(np.full((JOINT_COUNT, 3), np.nan), status, nowhere, problem)

"""The frames that a subject is calibrated on, and their poses so far."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int

from bodyfit.body.model import Body
from bodyfit.body.placement import bind_subject
from bodyfit.body.skinning import Pose
from bodyfit.capture.errors import FitError
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import FEWEST_POINTS, Markers, TakeData
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.start import example_poses, restart, start
from bodyfit.priors.prior import Priors

SOFTEST_WITH_DEPTH = 3
"""Until the data are this firm, the skin is too far off to be found in a depth image."""


@dataclass
class Sample:
    """Calibration frames from one camera rig."""

    take: TakeData
    problem: Problem
    """Its take lacks the points that are, for now, not taken for markers."""
    poses: Pose
    order: np.ndarray
    """For each marker, the recorded label that holds it."""

    @staticmethod
    def of(body: Body, priors: Priors, subject: Subject, take: TakeData) -> "Sample":
        take = replace(take, depth=take.depth and take.depth.kept())
        problem = Problem.of(body, priors, Settings(lambdas={"collision": 0}), subject, take)
        return Sample(
            take, problem, example_poses(problem).at(np.zeros(len(take), int)), np.arange(problem.marker_count)
        )

    @property
    def frames(self) -> np.ndarray:
        return np.arange(len(self.take))

    def start(self, subject: Subject, left_out: Collection[str], softness: float) -> None:
        self._pose_problem(subject, left_out)
        self.poses = start(self.problem, self.frames, softness).pose

    def follow(self, subject: Subject, left_out: Collection[str], softness: float, afresh: bool) -> None:
        self._pose_problem(subject, left_out)
        self.problem = self.problem.less_pose_correctives(self.poses)
        if softness <= SOFTEST_WITH_DEPTH:
            self.problem = self.problem.with_depth_planes(self.poses)
        solution = self.problem.solve(self.frames, self.poses, softness)
        self.poses = (restart(self.problem, solution, softness) if afresh else solution).pose

    def unknowns(self, subject: Subject) -> Int[np.ndarray, " U"]:
        """Where the betas and the offsets of its own sites lie among all of the subject's unknowns."""
        names = [*subject.markers, *subject.keypoints]
        rows = [names.index(name) for name in (*subject.markers, *self.take.keypoint_names)]
        return np.r_[: len(subject.betas), len(subject.betas) + (3 * np.c_[rows] + np.arange(3)).ravel()]

    def relabel(self, order: np.ndarray) -> None:
        self.take = self.take.with_positions(self.take.markers.positions[:, order])
        self.order = self.order[order]

    def _pose_problem(self, subject: Subject, left_out: Collection[str]) -> None:
        hidden = np.isin(self.take.markers.labels, list(left_out))[:, None]
        take = self.take.with_positions(np.where(hidden, np.nan, self.take.markers.positions))
        usable = take.seen.sum(1) >= FEWEST_POINTS // 2
        if not usable.any():
            raise FitError(f"There is no body in the markers of {subject.name}: none of them move as one's would.")
        self.take = self.take.at(usable)
        self.poses = self.poses.at(usable)
        self.problem = replace(
            self.problem,
            take=take.at(usable),
            frame_numbers=self.frames,
            planes=None,
            bound=bind_subject(self.problem.body, subject, take),
        )


def pooled(samples: Sequence[Sample]) -> tuple[Pose, Markers]:
    """The poses, with all 52 joints, and the markers of every frame."""
    poses = (sample.problem.with_fingers(sample.poses) for sample in samples)
    positions = np.concatenate([sample.take.markers.positions for sample in samples])
    return Pose(*map(np.concatenate, zip(*poses, strict=True))), Markers(samples[0].take.markers.labels, positions)

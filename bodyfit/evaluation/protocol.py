"""Scoring one sequence of a submission, as section 4 of the Fit3D paper does."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.body.joint_sets import H36M, joints_among
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import DEFAULT, Body, body_of
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose, t_pose
from bodyfit.body.smpl_parameters import pose_from_smpl
from bodyfit.capture.errors import InputError
from bodyfit.capture.sequences import PersonSequence, Sequence
from bodyfit.evaluation import metrics

FOURTEEN = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
OTHER_LEG = [0, 4, 5, 6, 1, 2, 3, *range(7, 17)]
LEAST_OVERLAP = 0.1
AT_ONCE = 64
NOBODY = -1
BODY_SPREAD = (0.02, 15.0)
"""The joints' standard deviations along the three axes add up to about 0.7 m. Beyond these, they are in other units."""


@dataclass(frozen=True)
class Rules:
    joints: int = 17
    right_leg_first: bool = False
    """Of the submissions' 17 joints."""
    smplx: Body | None = None


@dataclass(frozen=True)
class Posed:
    """A person, with what follows from their parameters. The truth's last meshes are kept for the next submission."""

    person: PersonSequence
    body: Body | None

    @staticmethod
    def of(person: PersonSequence, truth: Sequence, rules: Rules) -> "Posed":
        own = person.parameters
        if own is None:
            return Posed(person, None)
        body = rules.smplx if own.kind == "smplx" else body_of(str(truth.about.get("model", DEFAULT)))
        if body is None and person.joints is None:
            raise InputError("it has only `smplx` parameters. Give the SMPL-X model with --model.")
        if body and own.betas.shape[1] > len(body.shape_directions):
            raise InputError(f"`{own.kind}.betas` has more than the model's {len(body.shape_directions)}.")
        return Posed(person, body)

    @cached_property
    def present(self) -> Bool[np.ndarray, " T"]:
        parts = [
            own for own in (self.person.joints, *(self.person.parameters or ())[1:]) if isinstance(own, np.ndarray)
        ]
        return np.all([np.isfinite(own).reshape(len(own), -1).all(1) for own in parts], axis=0)

    @cached_property
    def betas(self) -> Float[np.ndarray, "T B"]:
        assert self.person.parameters is not None
        return np.nan_to_num(self.person.parameters.betas)

    @cached_property
    def pose(self) -> Pose:
        assert self.person.parameters is not None and self.body is not None
        kind, rotations, _, transl = self.person.parameters
        rotations = np.where(self.present[:, None, None, None], rotations, np.eye(3))
        transl = np.nan_to_num(transl)
        if kind == "smplx":
            return pose_from_smpl(self.body, rotations, self.betas, transl)
        return Pose(to_world(rotations), self.body.rest_pelvis(self.betas) + transl)

    @cached_property
    def joints(self) -> Float[np.ndarray, "T N 3"]:
        if self.person.joints is not None:
            return self.person.joints
        assert self.body is not None
        joints = [joints_among(self.body, self.points(rows), H36M) for rows in _blocks(np.arange(len(self.present)))]
        return np.concatenate(joints) + self.pose.pelvis[:, None]

    def points(self, rows: np.ndarray) -> Float[np.ndarray, "n P 3"]:
        """About the pelvis."""
        assert self.body is not None
        if vars(self).get("kept", (b"",))[0] != rows.tobytes():
            pose = Pose(self.pose.world[rows], np.zeros((len(rows), 3)))
            vars(self)["kept"] = rows.tobytes(), posed_points(self.body, self.betas[rows], pose)
        return vars(self)["kept"][1]


def scored(submitted: Sequence, truth: Sequence, true_people: list[Posed], rules: Rules) -> dict[str, float]:
    """Means over the people and frames that were matched. Misses and swaps are counts."""
    people = [Posed.of(person, truth, rules) for person in submitted.persons]
    if rules.right_leg_first:
        people = [_left_leg_first(own) for own in people]
    _check(submitted, truth, people, true_people)
    matches = _matched(people, true_people)
    errors = dict[str, list[np.ndarray]]()
    dense = truth.frames is None or bool((np.diff(truth.frames) == 1).all())
    for true, chosen in zip(true_people, matches.T, strict=True):
        joints = np.full_like(true.joints, np.nan)
        for number in np.unique(chosen[chosen != NOBODY]):
            for rows in _blocks(np.flatnonzero(chosen == number)):
                joints[rows] = people[number].joints[rows]
                for name, values in _errors(people[number], true, rows, rules):
                    errors.setdefault(name, []).append(values)
        if dense:
            values = 1000 * metrics.acceleration(_scored_joints(joints, rules), _scored_joints(true.joints, rules))
            errors.setdefault("accel_mm_per_frame2", []).append(values[np.isfinite(values)])
    means = {name: float(own.mean()) for name, parts in errors.items() if len(own := np.concatenate(parts))}
    misses = sum((true.present & (chosen == NOBODY)).sum() for true, chosen in zip(true_people, matches.T, strict=True))
    swaps = sum(np.count_nonzero(np.diff(chosen[chosen != NOBODY])) for chosen in matches.T)
    return means | {"misses": int(misses), "identity_swaps": int(swaps)}


def _errors(own: Posed, true: Posed, rows: np.ndarray, rules: Rules) -> Iterator[tuple[str, np.ndarray]]:
    predicted = own.joints[rows]
    wanted = true.joints[rows]
    pair = _scored_joints(predicted, rules), _scored_joints(wanted, rules)
    yield "translation_mm", 1000 * metrics.distance(predicted[:, :1], wanted[:, :1])
    yield "mpjpe_mm", 1000 * metrics.distance(*pair)
    yield "pa_mpjpe_mm", 1000 * metrics.procrustes(*pair)[0]
    if wanted.shape[1] == len(H36M):
        crossed = _scored_joints(predicted[:, OTHER_LEG], rules)
        yield "with_legs_exchanged", 1000 * metrics.procrustes(crossed, pair[1])[0]
    if own.body is None or own.body is not true.body:
        return
    points = (own.points(rows), true.points(rows))
    vertices = slice(-JOINT_COUNT)
    joints = slice(-JOINT_COUNT, BODY_JOINT_COUNT - JOINT_COUNT)
    yield "mpvpe_mm", 1000 * metrics.distance(*(each[:, vertices] for each in points))
    yield "pa_mpvpe_mm", 1000 * metrics.procrustes(*(each[:, vertices] for each in points))[0]
    count = max(own.betas.shape[1], true.betas.shape[1])
    betas = [np.pad(each.betas[rows], ((0, 0), (0, count - each.betas.shape[1]))) for each in (own, true)]
    apart = np.tensordot(np.float32(betas[0] - betas[1]), _t_posed_directions(own.body, count), 1).mT
    yield "mpvpe_t_mm", 1000 * metrics.distance(apart, np.zeros((1, 1, 3), np.float32))
    turns, true_turns = (each.pose.world[rows, :BODY_JOINT_COUNT] for each in (own, true))
    yield "mpjae_deg", metrics.angle(turns, true_turns)
    aligning = metrics.procrustes(*(each[:, joints].astype(float) for each in points))[1]
    yield "pa_mpjae_deg", metrics.angle(aligning[:, None] @ turns, true_turns)


def _scored_joints(joints: Float[np.ndarray, "T N 3"], rules: Rules) -> Float[np.ndarray, "T n 3"]:
    return (joints - joints[:, :1])[:, FOURTEEN if rules.joints == len(FOURTEEN) else slice(None)]


@cache
def _t_posed_directions(body: Body, count: int) -> Float[np.ndarray, "B 3 V"]:
    upright = t_pose().at(np.newaxis).at(np.zeros(count + 1, int))
    points = posed_points(body, np.eye(count + 1, count), upright)[:, :-JOINT_COUNT].mT
    return points[:-1] - points[-1]


def _left_leg_first(own: Posed) -> Posed:
    joints = own.person.joints
    return (
        own
        if joints is None or joints.shape[1] != len(H36M)
        else Posed(own.person._replace(joints=joints[:, OTHER_LEG]), own.body)
    )


def _matched(people: list[Posed], true_people: list[Posed]) -> Int[np.ndarray, "T true"]:
    """By their boxes if all have them, as Fit3D's server does, and otherwise by where their joints are."""
    matches = np.full((len(true_people[0].present), len(true_people)), NOBODY)
    if len(people) == len(true_people) == 1:
        return np.where(true_people[0].present, 0, NOBODY)[:, None]
    boxed = all(
        own.person.boxes is not None and np.nan_to_num(own.person.boxes).any() for own in (*people, *true_people)
    )
    costs = np.full((*matches.shape, len(people)), np.inf)
    for (row, true), (column, own) in ((a, b) for a in enumerate(true_people) for b in enumerate(people)):
        if boxed and own.person.boxes is not None and true.person.boxes is not None:
            shared = metrics.overlap(own.person.boxes, true.person.boxes)
            cost = np.where(shared > LEAST_OVERLAP, 1 - shared, np.inf)
        else:
            cost = metrics.distance(own.joints, true.joints)
        costs[:, row, column] = np.where(own.present & true.present, cost, np.inf)
    for frame, table in enumerate(costs):
        rows, columns = linear_sum_assignment(np.minimum(table, 1e6))
        matches[frame, rows] = np.where(np.isfinite(table[rows, columns]), columns, NOBODY)
    return matches


def _check(submitted: Sequence, truth: Sequence, people: list[Posed], true_people: list[Posed]) -> None:
    if None not in (submitted.frames, truth.frames) and submitted.frames != truth.frames:
        raise InputError("`other.video_fr_ids` are not the template's.")
    true = true_people[0]
    for number, own in enumerate(people):
        if own.joints.shape != true.joints.shape:
            raise InputError(
                f"the `joints` of person {number} are {own.joints.shape}, and the truth's {true.joints.shape}."
            )
        both = own.present & true.present
        sizes = [np.median(each.joints[both].std(1).sum(1)) if both.any() else 1 for each in (own, true)]
        if not BODY_SPREAD[0] < sizes[1] < BODY_SPREAD[1]:
            raise InputError("the truth's `joints` are not of a body in metres. Convert them.")
        if not BODY_SPREAD[0] < sizes[0] < BODY_SPREAD[1]:
            raise InputError(f"the `joints` of person {number} are not of a body in metres. Is the template filled in?")
    if len(true_people) == 1 and (lacking := true.present & ~np.any([own.present for own in people], axis=0)).any():
        raise InputError(f"`persons` has no prediction, or NaN, in row {lacking.argmax()}. Every frame needs one.")


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(AT_ONCE, len(rows), AT_ONCE))

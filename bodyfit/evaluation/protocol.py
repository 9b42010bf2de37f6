"""Scoring one sequence of a submission, as section 4 of the Fit3D paper does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product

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

LSP_JOINTS = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
"""The 14 of Human3.6M's 17 joints that many papers score."""
OTHER_LEG = [0, 4, 5, 6, 1, 2, 3, *range(7, 17)]
"""The order of the 17 with the legs exchanged."""
LEAST_OVERLAP = 0.1
"""The intersection over union that two boxes need to be one person's."""
AT_ONCE = 64
NOBODY = -1
BODY_SPREAD = (0.02, 15.0)
"""The joints' standard deviations along the three axes add up to about 0.7 m. Beyond these, they are in other units."""


@dataclass(frozen=True)
class Rules:
    """How submissions are read and scored."""

    joints: int = 17
    """17, or 14 for `LSP_JOINTS`."""
    right_leg_first: bool = False
    """Of the submissions' 17 joints."""
    smplx: Body | None = None
    """The model for `smplx` parameters, if the user has it."""


@dataclass(frozen=True)
class Posed:
    """One person of a sequence, with the joints and meshes that follow from their parameters, in metres."""

    person: PersonSequence
    body: Body | None
    _last_points: dict[bytes, np.ndarray] = field(default_factory=dict, init=False, repr=False, compare=False)
    """By the rows that they are of. The truth's are used again for the next submission."""

    @staticmethod
    def of(person: PersonSequence, truth: Sequence, rules: Rules) -> "Posed":
        """A person with the body model that their parameters are for.

        Raises:
            InputError: That model is needed but not given, or it has fewer betas.
        """
        parameters = person.parameters
        if parameters is None:
            return Posed(person, None)
        body = rules.smplx if parameters.kind == "smplx" else body_of(str(truth.about.get("model", DEFAULT)))
        if body is None and person.joints is None:
            raise InputError("it has only `smplx` parameters. Add `joints3d`, or score with an SMPL-X --model.")
        if body and parameters.betas.shape[1] > len(body.shape_directions):
            raise InputError(f"`{parameters.kind}.betas` has more than the model's {len(body.shape_directions)}.")
        return Posed(person, body)

    @cached_property
    def present(self) -> Bool[np.ndarray, " T"]:
        """The frames in which all that is given of them is finite."""
        given = (self.person.joints, *(self.person.parameters or ()))
        arrays = [array for array in given if isinstance(array, np.ndarray)]
        return np.all([np.isfinite(array).reshape(len(array), -1).all(1) for array in arrays], axis=0)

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
        """Those given, or else Human3.6M's from the mesh."""
        if self.person.joints is not None:
            return self.person.joints
        assert self.body is not None
        joints = [joints_among(self.body, self.points(rows), H36M) for rows in _blocks(np.arange(len(self.present)))]
        return np.concatenate(joints) + self.pose.pelvis[:, None]

    def points(self, rows: np.ndarray) -> Float[np.ndarray, "n P 3"]:
        """The vertices and then the body's joints in these rows, relative to the pelvis."""
        assert self.body is not None
        key = rows.tobytes()
        if key not in self._last_points:
            pose = Pose(self.pose.world[rows], np.zeros((len(rows), 3)))
            self._last_points.clear()
            self._last_points[key] = posed_points(self.body, self.betas[rows], pose)
        return self._last_points[key]


def score_sequence(submitted: Sequence, truth: Sequence, true_people: list[Posed], rules: Rules) -> dict[str, float]:
    """Score one sequence.

    Args:
        submitted: The prediction.
        truth: The ground truth.
        true_people: The truth's people, made once for all submissions.
        rules: How to score.

    Returns:
        Each metric's mean over the people and frames that were matched, and three counts: the true `poses`, the
        `misses` among them, and `identity_swaps`.

    Raises:
        InputError: The prediction does not fit the truth's frames, joints or unit.
    """
    people = [Posed.of(person, truth, rules) for person in submitted.persons]
    if rules.right_leg_first:
        people = [_left_leg_first(person) for person in people]
    _check(submitted, truth, people, true_people)
    matches = _match_people(people, true_people)
    errors = dict[str, list[np.ndarray]]()
    for true, chosen in zip(true_people, matches.T, strict=True):
        joints = np.full_like(true.joints, np.nan)
        for number in np.unique(chosen[chosen != NOBODY]):
            for rows in _blocks(np.flatnonzero(chosen == number)):
                joints[rows] = people[number].joints[rows]
                for name, values in _errors(people[number], true, rows, rules):
                    errors.setdefault(name, []).append(values)
        for name, values in _temporal_errors(_scored_joints(joints, rules), _scored_joints(true.joints, rules), truth):
            errors.setdefault(name, []).append(values[np.isfinite(values)])
    pooled = {name: np.concatenate(parts) for name, parts in errors.items()}
    means = {name: float(values.mean()) for name, values in pooled.items() if len(values)}
    misses = sum((true.present & (chosen == NOBODY)).sum() for true, chosen in zip(true_people, matches.T, strict=True))
    swaps = sum(np.count_nonzero(np.diff(chosen[chosen != NOBODY])) for chosen in matches.T)
    poses = sum(true.present.sum() for true in true_people)
    return means | {"poses": int(poses), "misses": int(misses), "identity_swaps": int(swaps)}


def is_in_metres(person: Posed) -> bool:
    """Whether a person's joints spread as far as a body's do. True of one who is never there."""
    if not person.present.any():
        return True
    return BODY_SPREAD[0] < np.median(person.joints[person.present].std(1).sum(1)) < BODY_SPREAD[1]


def have_boxes(people: Iterable[PersonSequence]) -> bool:
    """Whether all of these people have bounding boxes, by which they can be matched. Zeros stand for none."""
    return all(person.boxes is not None and person.boxes.any() for person in people)


def _temporal_errors(
    joints: Float[np.ndarray, "T N 3"], true: Float[np.ndarray, "T N 3"], truth: Sequence
) -> Iterator[tuple[str, np.ndarray]]:
    """Each temporal metric's name, and its values over the runs of consecutive frames. A sparse track has none."""
    follows = np.diff(truth.frames or range(len(true))) == 1
    if not (follows.all() or truth.about.get("dense")):
        return
    acceleration = metrics.acceleration(joints, true)[follows[1:] & follows[:-1]]
    yield "accel_mm_per_frame2", 1000 * acceleration
    fps = truth.about.get("fps")
    if fps:
        yield "velocity_mm_per_s", 1000 * fps * metrics.velocity(joints, true)[follows]
        yield "accel_m_per_s2", fps**2 * acceleration


def _errors(person: Posed, true: Posed, rows: np.ndarray, rules: Rules) -> Iterator[tuple[str, np.ndarray]]:
    """Each metric's name, and its value in each of these rows."""
    all_joints = person.joints[rows]
    all_true_joints = true.joints[rows]
    joints = _scored_joints(all_joints, rules)
    true_joints = _scored_joints(all_true_joints, rules)
    yield "translation_mm", 1000 * metrics.distance(all_joints[:, :1], all_true_joints[:, :1])
    yield "mpjpe_mm", 1000 * metrics.distance(joints, true_joints)
    yield "pa_mpjpe_mm", 1000 * metrics.procrustes(joints, true_joints)[0]
    if all_true_joints.shape[1] == len(H36M):
        crossed = _scored_joints(all_joints[:, OTHER_LEG], rules)
        yield "with_legs_exchanged", 1000 * metrics.procrustes(crossed, true_joints)[0]
    if person.body is None or person.body is not true.body:
        return

    points = person.points(rows)
    true_points = true.points(rows)
    vertices = slice(-JOINT_COUNT)
    yield "mpvpe_mm", 1000 * metrics.distance(points[:, vertices], true_points[:, vertices])
    yield "pa_mpvpe_mm", 1000 * metrics.procrustes(points[:, vertices], true_points[:, vertices])[0]

    count = max(person.betas.shape[1], true.betas.shape[1])
    beta_errors = _pad_betas(person.betas[rows], count) - _pad_betas(true.betas[rows], count)
    apart = np.tensordot(np.float32(beta_errors), _t_posed_directions(person.body, count), 1).mT
    yield "mpvpe_t_mm", 1000 * metrics.distance(apart, np.zeros((1, 1, 3), np.float32))

    turns = person.pose.world[rows, :BODY_JOINT_COUNT]
    true_turns = true.pose.world[rows, :BODY_JOINT_COUNT]
    yield "mpjae_deg", metrics.angle(turns, true_turns)
    body_joints = slice(-JOINT_COUNT, BODY_JOINT_COUNT - JOINT_COUNT)
    aligning = metrics.procrustes(points[:, body_joints].astype(float), true_points[:, body_joints].astype(float))[1]
    yield "pa_mpjae_deg", metrics.angle(aligning[:, None] @ turns, true_turns)


def _pad_betas(betas: Float[np.ndarray, "T B"], count: int) -> Float[np.ndarray, "T count"]:
    return np.pad(betas, ((0, 0), (0, count - betas.shape[1])))


def _scored_joints(joints: Float[np.ndarray, "T N 3"], rules: Rules) -> Float[np.ndarray, "T n 3"]:
    """The joints that count, relative to the pelvis."""
    return (joints - joints[:, :1])[:, LSP_JOINTS if rules.joints == len(LSP_JOINTS) else slice(None)]


@lru_cache(maxsize=4)
def _t_posed_directions(body: Body, count: int) -> Float[np.ndarray, "B 3 V"]:
    """How each beta moves the vertices in the T-pose, relative to the pelvis."""
    upright = t_pose().at(np.newaxis).at(np.zeros(count + 1, int))
    points = posed_points(body, np.eye(count + 1, count), upright)[:, :-JOINT_COUNT].mT
    return points[:-1] - points[-1]


def _left_leg_first(posed: Posed) -> Posed:
    joints = posed.person.joints
    if joints is None or joints.shape[1] != len(H36M):
        return posed
    return Posed(posed.person._replace(joints=joints[:, OTHER_LEG]), posed.body)


def _match_people(people: list[Posed], true_people: list[Posed]) -> Int[np.ndarray, "T true"]:
    """In each frame, the predicted person for each true one, or `NOBODY`.

    They are matched by their boxes if all have them, as Fit3D's server does, and otherwise by where their joints are.
    """
    matches = np.full((len(true_people[0].present), len(true_people)), NOBODY)
    if len(people) == len(true_people) == 1:
        return np.where(true_people[0].present, 0, NOBODY)[:, None]
    boxed = have_boxes(posed.person for posed in (*people, *true_people))
    costs = np.full((*matches.shape, len(people)), np.inf)
    for (row, true), (column, posed) in product(enumerate(true_people), enumerate(people)):
        if boxed and posed.person.boxes is not None and true.person.boxes is not None:
            shared = metrics.overlap(posed.person.boxes, true.person.boxes)
            cost = np.where(shared > LEAST_OVERLAP, 1 - shared, np.inf)
        else:
            cost = metrics.distance(posed.joints, true.joints)
        costs[:, row, column] = np.where(posed.present & true.present, cost, np.inf)
    for frame, table in enumerate(costs):
        rows, columns = linear_sum_assignment(np.minimum(table, 1e6))
        matches[frame, rows] = np.where(np.isfinite(table[rows, columns]), columns, NOBODY)
    return matches


def _check(submitted: Sequence, truth: Sequence, people: list[Posed], true_people: list[Posed]) -> None:
    if None not in (submitted.frames, truth.frames) and submitted.frames != truth.frames:
        raise InputError("`other.video_fr_ids` are not the template's.")
    true = true_people[0]
    for number, person in enumerate(people):
        if person.joints.shape != true.joints.shape:
            raise InputError(
                f"the `joints` of person {number} are {person.joints.shape}, and the truth's {true.joints.shape}."
            )
        if not is_in_metres(person):
            raise InputError(f"the `joints` of person {number} are not of a body in metres. Is the template filled in?")
    if len(true_people) > 1:
        return
    lacking = true.present & ~np.any([person.present for person in people], axis=0)
    if lacking.any():
        raise InputError(f"`persons` has no prediction, or NaN, in row {lacking.argmax()}. Every frame needs one.")


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(AT_ONCE, len(rows), AT_ONCE))

"""Terms from outside the package."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import marker_take, problem_for, true_subject

import bodyfit
from bodyfit.body.derivatives import apply_step
from bodyfit.body.skeleton import JOINT
from bodyfit.body.skinning import Pose
from bodyfit.fitting import stretches
from bodyfit.fitting.loss import term_costs
from bodyfit.fitting.skeleton import Skeleton
from bodyfit.fitting.term import Observation

RIGHT_ARM = ("RUPA", "RELB", "RIEL", "RWRE", "RIWR", "ROWR", "RIHAND", "ROHAND")


class WristTarget(bodyfit.SiteTerm):
    sites = ("right_wrist",)

    def residuals(self, positions, data):
        return (positions - data) / 0.002


class Coupled(bodyfit.SiteTerm):
    sites = ("left_wrist", "right_heel", "LKNE")
    robust_loss = bodyfit.Cauchy(2.0)

    def residuals(self, positions, data):
        return jnp.stack([positions[0] - positions[1], positions[1] * positions[2]]) / 0.3


class StraightKnee(bodyfit.Term):
    stiffness = 1.0

    def residuals(self, skeleton, data):
        return self.stiffness * (skeleton.local[JOINT["left_knee"]] - jnp.eye(3)).ravel()


class Branching(bodyfit.Term):
    least: float

    def residuals(self, skeleton, data):
        return skeleton.pelvis if skeleton.pelvis[2] < self.least else 0.0


def one_frame(term):
    take, truth = marker_take("squat")
    problem = problem_for(take, terms=[*bodyfit.default_terms(), term])
    pose = truth.pose(40).at(0)
    return problem, Pose(np.float32(pose.world[:22]), np.float32(pose.pelvis))


@pytest.mark.parametrize("term", [Coupled(weight=3), StraightKnee(stiffness=2.0)], ids=lambda term: type(term).__name__)
def test_a_terms_curvature_is_that_of_finite_differences(term):
    problem, pose = one_frame(term)
    prepared = problem.prepared_terms[type(term).__name__]
    axes = problem.body.twist_axes
    nothing = Observation(None, 1.0)
    residuals = jax.jit(lambda step: prepared.residuals_at(Skeleton.of(apply_step(pose, step), axes), nothing))
    jacobian = np.stack([(residuals(step) - residuals(-step)) / 4e-3 for step in 2e-3 * np.eye(69)], axis=-1)
    squared = (np.asarray(residuals(np.zeros(69))) ** 2).sum(-1)
    weights = 3 / (1 + squared / 4) if isinstance(term, Coupled) else np.ones(9)
    expected = np.einsum("r,rdm,rdn->mn", weights, jacobian, jacobian)
    found = jax.jit(lambda: prepared.curvature(Skeleton.of(pose, axes), nothing, axes).matrix)()
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


def test_a_term_costs_its_weight_times_its_robust_loss():
    problem, pose = one_frame(Coupled(weight=3))
    truth = marker_take("squat")[1]
    frame = jax.tree.map(lambda array: array[0], problem.frames(np.array([40])))
    wrist, heel, knee = Skeleton.of(pose, problem.body.twist_axes).positions(
        problem.prepared_terms["Coupled"].site_levers
    )
    np.testing.assert_allclose(wrist, truth.joints[40, JOINT["left_wrist"]], atol=1e-5)
    np.testing.assert_allclose(knee, truth.markers[40, problem.take.markers.labels.index("LKNE")], atol=0.02)
    squared = np.array([(np.array(vector) ** 2).sum() for vector in (wrist - heel, heel * knee)]) / 0.09
    cost = jax.jit(term_costs)(problem.loss, frame, pose)["Coupled"]
    assert float(cost) == pytest.approx(3 * 4 * np.log1p(squared / 4).sum(), rel=1e-4)


def test_a_terms_rows_go_with_their_frames_through_stretches_and_gaps(monkeypatch):
    take, truth = marker_take("curls")
    positions = take.markers.positions.copy()
    positions[20:110, [take.markers.labels.index(label) for label in RIGHT_ARM]] = np.nan
    hidden = bodyfit.Take(positions, labels=take.markers.labels, fps=take.fps)
    wrist = truth.joints[:, JOINT["right_wrist"]]
    targets = wrist + np.array([0.05, 0, 0])
    targets[:30] = targets[100:] = np.nan
    monkeypatch.setattr(stretches, "STRETCH_LENGTH", 60)
    fit = bodyfit.track(
        hidden, true_subject(), terms=[*bodyfit.default_terms(), WristTarget(data=targets)], repair=False
    )
    found = fit.joints[:, JOINT["right_wrist"]]
    assert np.ptp(wrist[40:90], axis=0).max() > 0.2
    # Round frame 63 two stretches are cross-faded, and they may have put the free elbow in different places.
    assert np.linalg.norm(found - targets, axis=-1)[np.r_[40:57, 69:90]].max() < 0.01
    plain = bodyfit.track(hidden, true_subject(), repair=False).joints[:, JOINT["right_wrist"]]
    assert np.linalg.norm(found - plain, axis=-1)[np.r_[:12, 118:190]].max() < 0.002
    assert json.loads(fit.settings)["terms"]["WristTarget"] == {"class": "test_terms.WristTarget", "weight": 1.0}


def test_the_default_list_is_the_default_and_lambdas_scale_it():
    take, _ = marker_take("squat")
    take = bodyfit.Take(take.markers.positions[:30], labels=take.markers.labels, fps=take.fps)
    options = {"lambdas": {"body_prior": 20}, "repair": False}
    listed = bodyfit.track(take, true_subject(), terms=bodyfit.default_terms(), **options)
    np.testing.assert_array_equal(listed.joints, bodyfit.track(take, true_subject(), **options).joints)
    assert np.abs(listed.joints - bodyfit.track(take, true_subject(), repair=False).joints).max() > 0.002


def test_a_term_from_outside_is_traced_anew_for_each_take():
    """Its code may read a variable that has changed since."""
    first, second = (one_frame(StraightKnee())[0].loss for _ in range(2))
    assert jax.tree.structure(first) != jax.tree.structure(second)
    assert not first.is_built_in
    usual, heavier = (problem_for(marker_take("squat")[0], lambdas={"markers": value}).loss for value in (1, 2))
    assert jax.tree.structure(usual) == jax.tree.structure(heavier)
    assert usual.is_built_in


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda: WristTarget(data=np.zeros((7, 3))), r"WristTarget must be arrays with a row for each of 130 frames"),
        (lambda: WristTarget(sites=("right_wirst",)), "Did you mean right_wrist"),
        (lambda: WristTarget(wieght=2), "Did you mean weight"),
        (lambda: StraightKnee(weight=-1), "weight of StraightKnee"),
        (lambda: StraightKnee(stiffness=Path()), "must be numbers"),
        (lambda: StraightKnee, "instances"),
        (Branching, r"Give it as Branching\(least=…\)"),
        (lambda: Branching(least=0.5), "`jnp.where` in place of an `if`"),
    ],
)
def test_a_faulty_term_is_named(term, message):
    take, _ = marker_take("squat")
    take = bodyfit.Take(take.markers.positions, labels=take.markers.labels, fps=take.fps)
    with pytest.raises(bodyfit.InputError, match=message):
        bodyfit.track(take, true_subject(), terms=[*bodyfit.default_terms(), term()], repair=False)


def test_a_list_with_no_data_term_is_refused():
    with pytest.raises(bodyfit.InputError, match="default_terms"):
        problem_for(marker_take("squat")[0], terms=[StraightKnee()])


def test_the_barbell_example_brings_a_hidden_hand_nearer(data):
    example = Path(__file__).parents[1] / "examples" / "custom_term.py"
    printed = subprocess.run(
        [sys.executable, example, data / "markers/vicon53/squat.c3d"], capture_output=True, text=True, check=True
    ).stdout
    plain, held = (float(line.split(" is ")[1].split()[0]) for line in printed.splitlines()[1:])
    assert held < plain / 2

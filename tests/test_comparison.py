"""The MoSh++ reimplementation, and the comparison with it."""

import csv

import numpy as np
import pytest
from helpers import save_c3d
from scipy.optimize import least_squares
from scipy.stats import bootstrap, multivariate_normal
from selenium.webdriver.common.by import By

import bodyfit
from bodyfit.baselines.dogleg import dogleg
from bodyfit.baselines.mosh import model as mosh_model
from bodyfit.baselines.rigid_fill import rigid_fill
from bodyfit.body.skeleton import to_world
from bodyfit.body.skinning import Pose, joint_levers, pose_points, t_pose
from bodyfit.capture.take import Markers, TakeData
from bodyfit.evaluation.comparison import Paired, compare_errors
from bodyfit.evaluation.withholding import edge_jumps
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.session.saved import SavedFit


def test_the_dogleg_finds_scipys_minimum():
    def residuals(x):
        return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0], x[1] - 3])

    def linearised(x):
        jacobian = np.array([[-20 * x[0], 10], [-1, 0], [0, 1]])
        return residuals(x) @ residuals(x), residuals(x) @ jacobian, jacobian.T @ jacobian

    np.testing.assert_allclose(
        dogleg(linearised, np.array([0.2, -4]), 1e-9), least_squares(residuals, [0.2, -4]).x, atol=1e-3
    )


def test_its_kinematics_are_the_bodys(body, rng):
    angles = rng.normal(0, 0.4, (52, 3))
    levers = joint_levers(body, np.zeros(1))
    angles[mosh_model.TOES] = 0
    ours = pose_points(body, levers, Pose(to_world(from_axis_angle(angles)), np.ones(3)))
    unknowns = np.r_[1, 1, 1, angles[mosh_model.free_joints(52)].ravel()]
    np.testing.assert_allclose(
        mosh_model.skin_points(levers, body.twist_axes, t_pose().world, unknowns), ours, atol=1e-5
    )


def test_its_prior_is_the_best_components_log_likelihood(rng):
    prior = mosh_model.mixture()
    parts = [
        multivariate_normal(mean, np.linalg.inv(w.astype(float) @ w.T))
        for mean, w in zip(prior.means, prior.whitening, strict=True)
    ]
    poses = prior.means[:3] + rng.normal(0, 0.05, (3, 63))
    costs = [
        -max(part.logpdf(pose) + np.log(weight) for part, weight in zip(parts, prior.weights, strict=True))
        for pose in poses
    ]
    on_device = mosh_model.Mixture(*map(mosh_model.jnp.asarray, prior))
    squares = [float((on_device.residuals(np.r_[0, 0, 0, pose].reshape(22, 3)) ** 2).sum()) for pose in poses]
    np.testing.assert_allclose(np.diff(squares), np.diff(costs), atol=0.01)


def test_intervals_agree_with_scipys_and_widen_for_samples_that_go_together(rng):
    ours = rng.normal(5, 1, 400)
    frames = np.arange(400)
    apart = compare_errors([Paired.of(ours, ours + 1, frames, 0.5)], "mean")
    np.testing.assert_allclose(apart[0][1:], bootstrap([ours], np.mean, rng=rng).confidence_interval, atol=0.02)
    np.testing.assert_allclose(apart[2], -1)
    together = compare_errors([Paired.of(np.repeat(ours[:10], 40), ours, frames, 20)], "median")[0]
    assert together.high - together.low > 3 * (apart[0].high - apart[0].low)
    assert [
        estimate.value for estimate in compare_errors([Paired.of(frames % 4.0, 0 * ours + 2, frames, 20)], "worse")
    ] == [
        25,
        50,
        -25,
    ]


def test_compare_runs_a_converged_reimplementation_and_says_what_it_is(tmp_path, browser):
    save_c3d(tmp_path / "<i>.c3d", "burpee", seconds=5)
    bodyfit.fit_session(tmp_path / "<i>.c3d", tmp_path / "out")
    comparison = bodyfit.compare(tmp_path / "out", jobs=1)
    ours, theirs, _ = comparison.table["residual, mm"]
    gaps = comparison.table["gap error, mm"]
    assert ours.value < theirs.value < 5.5
    assert ours.value < gaps[0].value < gaps[1].value < 14
    assert comparison.table["marker–surface, median, mm"][1].value == pytest.approx(9.5, abs=1)
    browser.get(comparison.page.as_uri())
    text = browser.find_element(By.TAG_NAME, "body").text
    assert "subject/<i>" in text
    assert f"{gaps[1].value:.2f}" in text
    assert text.count("MoSh++ (reimplementation)") == 3
    assert browser.execute_script("return document.images[0].naturalWidth") == 1320
    with (tmp_path / "out/compare/comparison.csv").open(encoding="utf-8") as handle:
        assert "MoSh++ (reimplementation)" in next(csv.reader(handle))
    assert SavedFit(next(tmp_path.glob("out/compare/fits/*/*.fit.npz"))).record["method"] == "MoSh++ (reimplementation)"


def test_rigid_fill_is_exact_on_a_rigid_body_and_chooses_its_donors_there(rng):
    turns = from_axis_angle(np.cumsum(rng.normal(0, 0.1, (40, 3)), axis=0))
    truth = np.concatenate([rng.normal(size=(4, 3)) @ turns, rng.normal(size=(40, 3, 3))], axis=1)
    gappy = truth.copy()
    gappy[10:25, 0] = np.nan
    np.testing.assert_allclose(rigid_fill(gappy, 0, 10, 25, 3), truth[10:25, 0], atol=1e-9)


def test_a_jump_is_measured_at_both_edges_of_a_gap_and_a_steady_offset_is_none():
    take = TakeData("still", 100, 0, Markers(("a", "b"), np.zeros((100, 2, 3))))
    hidden = np.zeros((100, 2), bool)
    hidden[30:60, 1] = True
    np.testing.assert_allclose(edge_jumps(0.1 + hidden[..., None] * [0, 0.02, 0], take, hidden), [0.02, 0.02])

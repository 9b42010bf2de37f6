from dataclasses import replace

import numpy as np
import pytest
from helpers import calibrated_on, marker_take, problem_for, tracked, true_subject

import bodyfit
from bodyfit.body.skeleton import JOINT
from bodyfit.body.skinning import Pose, joint_levers, pose_points
from bodyfit.calibration.subject.schur import joint_sensitivity
from bodyfit.evaluation.findings import of_status, of_uncertainty
from bodyfit.fitting import uncertainty
from bodyfit.fitting.terms.markers import NOISE

LEFT_ARM = ("LUPA", "LELB", "LIEL", "LWRE", "LIWR", "LOWR", "LIHAND", "LOHAND")
WRIST = JOINT["left_wrist"]


def held_still(count):
    """One frame's true markers, many times over, and its pose."""
    take, truth = marker_take("squat")
    rows = np.full(count, 40)
    pose = truth.pose(rows)
    return take.at(rows).with_positions(truth.markers[rows]), Pose(pose.world[:, :22], pose.pelvis)


def solved_joints(problem, starts):
    pose = problem.solve(np.arange(len(problem.take)), starts, slack=0.01).pose
    return pose_points(problem.body, problem.solvable(joint_levers(problem.body, problem.bound.betas)), pose)


def test_the_pose_error_is_the_scatter_that_marker_noise_causes(rng):
    take, poses = held_still(256)
    noisy = take.with_positions(take.markers.positions + rng.normal(0, NOISE, take.markers.positions.shape))
    joints = solved_joints(problem_for(noisy, lambdas={"collision": 0}), poses)[:, :22]
    scatter = np.sqrt(joints.var(0).sum(-1))
    stated = uncertainty.pose_errors(problem_for(take.at(slice(2))), poses.at(slice(2)))[0, :22]
    # The prior's share of the error is a bias, which no scatter shows.
    assert (scatter < 1.2 * stated).all()
    assert np.median(scatter / stated) > 0.75


def test_the_joints_follow_a_change_of_placement_or_shape_as_the_sensitivity_says():
    take, poses = held_still(1)
    subject = true_subject()
    problem = problem_for(take, lambdas={"collision": 0})
    sensitivity = joint_sensitivity(problem, problem.solve(np.arange(1), poses).pose)[0]
    knee = subject.markers["LKNE"]
    shifted = subject.markers | {"LKNE": knee.changed(offset_mm=tuple(np.add(knee.offset_mm, (0, 0, 4))))}
    column = len(subject.betas) + 3 * take.markers.labels.index("LKNE") + 2
    taller = (subject.betas[0] + 0.05, *subject.betas[1:])
    for other, expected in (
        (subject.changed(markers=shifted), 0.004 * sensitivity[..., column]),
        (subject.changed(betas=taller), 0.05 * sensitivity[..., 0]),
    ):
        moved = solved_joints(problem_for(take, other, lambdas={"collision": 0}), poses) - solved_joints(problem, poses)
        assert np.linalg.norm((moved[0] - expected)[:22]) < 0.25 * np.linalg.norm(expected[:22])


def test_a_hidden_arm_is_stated_to_be_uncertain_and_is_listed():
    take, truth = marker_take("curls", seconds=6)
    positions = take.markers.positions.copy()
    positions[100:200, [take.markers.labels.index(label) for label in LEFT_ARM]] = np.nan
    fit = tracked(take.with_positions(positions))
    errors = np.linalg.norm(fit.joints - truth.joints, axis=-1)[:, WRIST]
    assert errors[100:200].max() > 0.1
    assert np.mean(errors[100:200] < 2 * fit.joint_error[100:200, WRIST]) > 0.9
    assert fit.joint_error[:80, WRIST].mean() < 0.01 < fit.joint_error[:80, JOINT["left_index3"]].min()
    (finding,) = of_uncertainty(fit)
    assert 95 < finding.first < finding.worst < finding.last < 205
    assert not list(of_uncertainty(replace(fit, joint_error=np.nan * fit.joint_error)))


def test_a_subject_with_fewer_markers_has_wider_error_bars_which_reach_the_fit(tmp_path):
    take, _ = marker_take("squat")
    positions = np.where(np.isin(take.markers.labels, LEFT_ARM[:5])[:, None], np.nan, take.markers.positions)
    full = calibrated_on(take)
    elbow = JOINT["left_elbow"]
    assert calibrated_on(take.with_positions(positions)).joint_error_mm[elbow] > 1.3 * full.joint_error_mm[elbow]

    bodyfit.write_subject(tmp_path / "ann.toml", full.changed(joint_error_mm=(80.0,) * 52, doubts=("Too tall.",)))
    short = bodyfit.Take(take.markers.positions[:10], labels=take.markers.labels, fps=take.fps)
    bodyfit.track(short, bodyfit.read_subject(tmp_path / "ann.toml")).save(tmp_path / "ann.fit.npz")
    fit = bodyfit.load(tmp_path / "ann.fit.npz")
    assert fit.joint_error[:, :22] == pytest.approx(0.08, abs=0.003)
    assert (fit.status == bodyfit.Status.DOUBTFUL).all()
    assert [finding.detail for finding in of_status(fit)] == ["Too tall."]

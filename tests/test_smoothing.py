"""The temporal model, on a still body whose right forearm alone moves, and on takes that show only the legs."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import marker_take, problem_for, tracked, true_subject

from bodyfit.body.placement import bind_subject
from bodyfit.body.skeleton import JOINT, to_local, to_world
from bodyfit.body.skinning import Pose, pose_points
from bodyfit.capture.take import Markers, TakeData
from bodyfit.fitting.bandwidth import camera_noise
from bodyfit.geometry import quaternions
from bodyfit.geometry.banded import roughness, smooth_tracks
from bodyfit.geometry.rotations import from_axis_angle

FOREARM = 0.35
"""Metres from the elbow to the hand's markers, roughly."""


def bending(body, travel, fps, noise=0.00015):
    """The take, the true poses, and the true path of a marker on the hand."""
    take, truth = marker_take("curls")
    still = truth.pose(np.full(len(travel), 20))
    local = to_local(still.world)
    local[:, JOINT["right_elbow"]] @= from_axis_angle(np.outer(travel / FOREARM, [0, 1, 0]))
    poses = Pose(to_world(local), still.pelvis)
    sites = pose_points(body, bind_subject(body, true_subject(), take).levers, poses)
    rng = np.random.default_rng(0)
    skin = rng.normal(0, 0.003, sites.shape[1:])
    positions = np.float32(sites + skin + rng.normal(0, noise, sites.shape))
    return TakeData("bending", fps, 0, Markers(take.markers.labels, positions)), poses, sites[:, hand_marker(take)]


def hand_marker(take):
    return take.markers.labels.index("ROHAND")


def fitted_and_true(body, travel, fps, noise=0.00015):
    take, _, true = bending(body, travel, fps, noise)
    fitted = tracked(take).markers[:, hand_marker(take)]
    return fitted - fitted.mean(0), true - true.mean(0)


def accelerations(fit):
    return np.linalg.norm(np.diff(fit.joints, 2, axis=0), axis=-1).mean(0) * fit.fps**2


@pytest.mark.parametrize(("hertz", "noise"), [(8, 0.00015), (15, 0.00015), (15, 0.0005)])
def test_a_tremor_is_kept(body, hertz, noise):
    fitted, true = fitted_and_true(body, 0.01 * np.sin(2 * np.pi * hertz * np.arange(120) / 120), 120, noise)
    assert 0.9 < (fitted * true).sum() / (true**2).sum() < 1.1


def test_a_rebound_goes_all_the_way(body):
    fitted, true = fitted_and_true(body, 0.25 * np.abs(np.sin(np.linspace(-8, 8, 121).clip(-1.57, 1.57))), 120)
    misses = fitted - true
    assert np.linalg.norm(misses[60] - misses[[52, 68]].mean(0)) < 0.004


@pytest.mark.parametrize("fps", [30, 60])
def test_a_flick_is_kept(body, fps):
    fitted, true = fitted_and_true(body, 0.06 * np.exp(-((np.arange(-15, 16) / fps / 0.02) ** 2)), fps)
    assert np.linalg.norm(fitted[15]) > 0.9 * np.linalg.norm(true[15])


@pytest.mark.parametrize("noise", [0.0002, 0.002])
def test_the_cameras_noise_is_told_from_the_skins_and_from_motion(body, noise):
    take, poses, _ = bending(body, 0.02 * np.sin(np.arange(120)), 120, noise)
    problem = problem_for(take)
    solved = problem.solve(np.arange(120), Pose(poses.world[:, :22], poses.pelvis))
    assert camera_noise(problem, solved.pose) == pytest.approx(noise, rel=0.25)


def test_a_still_body_stays_still(body):
    take, _, _ = bending(body, np.zeros(120), 120, 0.0005)
    assert accelerations(tracked(take)).max() < 0.05 * accelerations(tracked(take, lambdas={"temporal": 0})).max()


def test_parts_without_markers_are_calm():
    take, _ = marker_take("squat", fps=120)
    parts = ("FWT", "MWT", "BWT", "HIP", "KNE", "KNI", "SHN", "ANK", "HEL", "MT1", "MT5", "TOE")
    legs = [label[1:] in parts for label in take.markers.labels]
    fit = tracked(take.with_positions(np.where(np.array(legs)[:, None], take.markers.positions, np.nan)))
    shaking = accelerations(fit)
    assert shaking[[JOINT["head"], JOINT["left_wrist"], JOINT["right_wrist"]]].max() < 2 * shaking[JOINT["pelvis"]]


@pytest.mark.parametrize("fps", [5, 2000])
def test_any_rate_gives_a_close_fit(fps):
    take, truth = marker_take("squat")
    fit = tracked(replace(take, fps=fps).at(slice(40)))
    assert np.linalg.norm(fit.joints - truth.joints[:40], axis=-1)[:, :22].mean() < 0.008


def test_the_banded_solution_is_that_of_dense_least_squares(rng):
    tracks = rng.normal(size=(2, 3, 12))
    weights = rng.uniform(0.01, 1, (3, 12))
    on_jerk = rng.uniform(0, 5, (3, 9))
    differences = np.diff(np.eye(12), 3, axis=0)
    found = smooth_tracks(tracks, weights, roughness(on_jerk, 3, 12))
    for row in range(3):
        matrix = np.diag(weights[row]) + differences.T * on_jerk[row] @ differences
        np.testing.assert_allclose(found[:, row].T, np.linalg.solve(matrix, (weights[row] * tracks[:, row]).T))


def test_quaternions_stay_continuous_through_whole_turns():
    turns = from_axis_angle(np.linspace(0, 20, 100)[:, None, None] * np.eye(3))
    tracks = quaternions.continuous(turns)
    assert np.abs(np.diff(tracks)).max() < 0.11
    np.testing.assert_allclose(quaternions.matrices(3 * tracks), turns, atol=1e-6)

from dataclasses import replace

import numpy as np
import pytest
from helpers import marker_take, simulated, tracked

from bodyfit.capture.take import Markers
from bodyfit.cleanup.gaps import bridge_gaps, predict_gaps
from bodyfit.evaluation import measures
from bodyfit.geometry.rotations import from_axis_angle

FPS = 100


def hinged(rng, seconds=6):
    """Two tumbling bones with five points each. The first point slides by 2 cm with the hinge's angle."""
    times = np.arange(seconds * FPS) / FPS
    angle = np.sin(4 * times) + 0.4 * np.sin(9.3 * times)
    points = np.tile(
        rng.uniform(-0.1, 0.1, (10, 3)) + np.repeat([[-0.2, 0, 0], [0.2, 0, 0]], 5, axis=0), (len(times), 1, 1)
    )
    points[:, 0, 1] += 0.02 * angle**2
    points[:, 5:] = points[:, 5:] @ from_axis_angle(np.outer(angle, [0, 0, 1])).mT
    turns = from_axis_angle(np.column_stack([times, np.sin(times), 2 * np.cos(times)]))
    return np.float32(points @ turns.mT + np.outer(times**2, [0.1, 0, 0.05])[:, None])


def without(positions, frames, markers):
    gappy = positions.copy()
    gappy[frames, markers] = np.nan
    return gappy


@pytest.mark.parametrize("gap", [slice(250, 350), slice(0, 80), slice(520, None)])
def test_skin_that_slides_with_the_pose_is_learnt(rng, gap):
    truth = hinged(rng)
    gappy = without(truth, gap, 0)
    positions, variances = predict_gaps(gappy, FPS)
    assert np.linalg.norm(positions - truth, axis=-1).max() < 0.002
    assert np.isnan(gappy[gap, 0]).all()
    np.testing.assert_array_equal(variances > 0, np.isnan(gappy[..., 0]))


def test_a_short_gap_follows_the_markers_own_curve():
    times = np.arange(40.0)[:, None, None] / FPS
    truth = np.float32(times * [1, 2, 0] + times**2 * [0, -5, 20])
    np.testing.assert_allclose(predict_gaps(without(truth, np.r_[5, 20:25], 0), FPS).positions, truth, atol=1e-5)


def test_a_marker_that_moves_by_itself_is_trusted_only_near_its_sightings(rng):
    truth = hinged(rng)
    truth[:, 0] += rng.normal(0, 0.0005, truth[:, 0].shape).cumsum(0).cumsum(0) / 10
    markers = bridge_gaps(Markers(tuple("abcdefghij"), without(truth, slice(200, 400), 0)), FPS, 0.004)
    assert min(markers.weights[[200, 399], 0]) > 0.5 > 0.1 > markers.weights[300, 0]
    assert (markers.weights[:, 1:] == 1).all()


def test_nothing_is_made_of_nothing(rng):
    gappy = without(without(hinged(rng), slice(None), 3), slice(100, 200), slice(1, None))
    np.testing.assert_array_equal(predict_gaps(gappy, FPS).positions, gappy)


def test_the_mesh_does_not_jump_when_a_hands_markers_vanish():
    take, _ = marker_take("curls", seconds=8)
    hand = np.isin(take.markers.labels, ["LOWR", "LIWR", "LWRE", "LIHAND", "LOHAND"])
    assert hand.sum() == 5
    whole = tracked(take)
    gappy = tracked(take.with_positions(without(take.markers.positions, slice(280, 330), hand)))
    apart = gappy.markers[:, hand] - whole.markers[:, hand]
    assert np.linalg.norm(np.diff(apart, axis=0)[[278, 279, 329, 330]], axis=-1).max() < 0.008  # 0.09 unbridged.


def test_the_fit_is_hardly_shakier_than_the_truth():
    take, truth = marker_take("burpee")
    assert 0.9 < measures.jitter(tracked(take)) / measures.jitter(truth) < 1.1


@pytest.mark.parametrize("recording", [marker_take, simulated])
def test_a_quick_movement_is_not_blunted(recording):
    take, truth = recording("burpee")
    usual, hurried = (measures.joint_errors(tracked(replace(take, fps=fps)), truth)[:, :22] for fps in (50, 200))
    assert hurried.mean() < 1.5 * usual.mean()

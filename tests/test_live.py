import numpy as np
import pytest
from helpers import marker_take, tracked, true_subject

import bodyfit
from bodyfit import Status


def replay(positions, take):
    tracker = bodyfit.Tracker(true_subject(), take.fps, labels=take.markers.labels)
    return [tracker.step(frame) for frame in positions]


def distances(frames, joints):
    return np.linalg.norm([frame.joints for frame in frames] - joints, axis=-1)


def test_live_frames_are_near_the_whole_takes_through_gaps():
    take, _ = marker_take("burpee")
    assert not take.markers.seen.all()
    frames = replay(take.markers.positions, take)
    whole = tracked(take)
    assert distances(frames, whole.joints).mean() < 0.005
    assert not any(frame.status for frame in frames)
    assert np.linalg.norm(frames[50].vertices() - whole.vertices(50)[0], axis=-1).mean() < 0.005
    assert np.linalg.norm(frames[50].markers - whole.markers[50], axis=-1).mean() < 0.005
    np.testing.assert_allclose(frames[50].transl, whole.transl[50], atol=0.01)
    assert np.abs(frames[50].poses - whole.poses[50])[1:].mean() < 0.02


def test_it_waits_for_markers_and_finds_the_body_after_a_dropout():
    take, truth = marker_take("squat")
    positions = take.markers.positions.copy()
    positions[:3] = positions[40:70] = 0
    positions[2, :4] = take.markers.positions[2, :4]
    positions[70:] += 2
    frames = replay(positions, take)
    assert [frame.status for frame in frames[1:4]] == [Status.NO_DATA, Status.LITTLE_DATA, 0]
    assert np.isnan(frames[2].joints).all()
    assert all(frame.status == Status.NO_DATA and np.isfinite(frame.joints).all() for frame in frames[40:70])
    assert distances(frames[70:], truth.joints[70:] + 2)[:, :22].mean(1).max() < 0.01


def test_swapped_labels_are_undone_for_as_long_as_they_last():
    take, _ = marker_take("squat")
    pair = [take.markers.labels.index(label) for label in ("LKNE", "LANK")]
    positions = take.markers.positions.copy()
    positions[30:80, pair] = positions[30:80, pair[::-1]]
    frames = replay(positions, take)
    assert not any(frame.status for frame in frames)
    assert distances(frames, tracked(take).joints)[:, :22].mean(1).max() < 0.005


def test_a_doubtful_subjects_frames_are_doubtful():
    take, _ = marker_take("squat")
    tracker = bodyfit.Tracker(true_subject().changed(doubts=("Too tall.",)), take.fps, labels=take.markers.labels)
    assert tracker.step(take.markers.positions[0]).status == Status.DOUBTFUL


def test_a_frame_in_the_wrong_shape_or_unit_is_refused():
    take, _ = marker_take("squat")
    tracker = bodyfit.Tracker(true_subject(), take.fps)
    with pytest.raises(bodyfit.InputError, match=r"\(53, 3\)"):
        tracker.step(take.markers.positions[0, :50])
    with pytest.raises(bodyfit.InputError, match="in metres"):
        tracker.step(1000 * take.markers.positions[0])
    with pytest.raises(bodyfit.InputError, match="Did you mean LKNE"):
        bodyfit.Tracker(true_subject(), take.fps, labels=["LKNEE", *take.markers.labels[:9]])

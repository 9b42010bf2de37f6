"""Choosing among rival explanations of a subject's markers, and doubting the best."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import calibrated_on, marker_take, relabelled, true_subject

import bodyfit
from bodyfit.body.anthropometry import stature
from bodyfit.body.marker_sets import VICON_53
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import LIMB_OF_JOINT
from bodyfit.calibration.subject.explanation import NOISE_SCALES, Explanation
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.calibration.subject.plausibility import judge
from bodyfit.calibration.subject.sample import Sample
from bodyfit.calibration.subject.score import Rival, score
from bodyfit.capture.subject import Layout, Traits

LOWER_BODY = [
    side + name
    for side in "LR"
    for name in ["FWT", "BWT", "HIP", "KNE", "KNI", "SHN", "ANK", "HEL", "MT5", "MT1", "TOE"]
]


def few_frames(exercise):
    take, truth = marker_take(exercise)
    return take.at(np.linspace(0, len(take) - 1, 12).astype(int)), truth


def test_mirrored_markers_are_refused_with_an_axis_that_keeps_them_upright():
    take, _ = few_frames("squat")
    with pytest.raises(bodyfit.FitError, match=r"are mirrored.*--mirror x"):
        calibrated_on(take.with_positions(take.markers.positions * [1, -1, 1]))


def test_the_mirror_option_negates_an_axis(data, tmp_path):
    path = data / "markers/hard/golfswing.c3d"
    recorded = bodyfit.read_take(path)
    (tmp_path / "session.toml").write_text(f'mirror = "Y"\n[[takes]]\nname = "swing"\nmarkers = "{path.as_posix()}"')
    from_arrays = bodyfit.Take(recorded.positions, recorded.labels, recorded.fps, mirror="y")
    for mirrored in (bodyfit.read_take(path, mirror="y"), bodyfit.read_take(tmp_path), from_arrays):
        np.testing.assert_array_equal(mirrored.positions, recorded.positions * [1, -1, 1])
    assert bodyfit.read_take(path, mirror="y").source.digests() != recorded.source.digests()
    with pytest.raises(bodyfit.InputError, match="mirror"):
        bodyfit.read_take(path, mirror="w")


def test_a_height_that_the_markers_contradict_is_doubted(body):
    take, truth = few_frames("squat")
    height = stature(body, truth.betas) + 0.16
    (doubt,) = calibrated_on(take, height_m=height).doubts
    assert f"the height given is {height:.2f} m" in doubt


def test_a_close_rival_that_faces_the_other_way_is_a_doubt(body, priors):
    take, _ = few_frames("squat")
    table = MarkerTable(body, Layout(), Traits().standoff)
    table.enter(VICON_53)
    subject = true_subject().changed(keypoints={})
    sample = Sample.of(body, priors, subject, take)
    forwards = Explanation(table, subject, [sample])
    forwards.refine(lambda _: None, first_round=len(NOISE_SCALES) - 1)
    backwards = forwards.copy()
    backwards.fullest.poses = sample.poses._replace(world=np.diag([-1, -1, 1]) @ sample.poses.world)
    best = Rival(forwards, score(forwards))

    def worse_by(cost):
        return best.score._replace(poses=best.score.poses + cost)

    (doubt,) = judge([best, Rival(backwards, worse_by(10))])
    assert "another way round" in doubt
    assert not judge([best, Rival(backwards, worse_by(100))])
    assert not judge([best, Rival(forwards, worse_by(10))])
    (doubt,) = judge([Rival(forwards, worse_by(3000))])
    assert "poses that people don't" in doubt

    footless = forwards.copy()
    footless.table.regions = dict.fromkeys(("LKNE", "LKNI", "LSHN"), "anywhere")
    footless.table.left_out = dict.fromkeys(("LANK", "LHEL", "LMT1", "LMT5", "LTOE"), "it is too far from the body")
    (doubt,) = judge([best._replace(explanation=footless)])
    assert "No marker was found on the left foot" in doubt


def test_legs_without_names_are_fitted_the_right_way_round(body):
    take, _ = few_frames("squat")
    hidden = np.where(np.isin(VICON_53, LOWER_BODY)[:, None], take.markers.positions, np.nan)
    numbers = {label: f"q{number}" for number, label in enumerate(VICON_53)}
    subject = calibrated_on(relabelled(take.with_positions(hidden), numbers))
    found = [subject.markers[numbers[label]].site for label in LOWER_BODY]
    true = [true_subject().markers[label].site for label in LOWER_BODY]
    assert LIMB_OF_JOINT[site_joints(body, found)].tolist() == LIMB_OF_JOINT[site_joints(body, true)].tolist()
    assert subject.markers[numbers["LHEL"]].site == "left_heel"
    assert not subject.doubts


def test_an_inertial_suits_bony_points_are_doubted(data):
    recorded = bodyfit.read_take(data / "c3d_conformance/vendors/xsens_Basketball.c3d").data
    take = recorded.at(np.linspace(0, len(recorded) - 1, 12).astype(int))
    take = replace(take, markers=take.markers.select(take.markers.labels[-53:]))  # A count that is compiled already.
    assert "virtual points on the bones" in " ".join(calibrated_on(take).doubts)

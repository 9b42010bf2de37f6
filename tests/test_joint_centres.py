"""3D keypoints as the input."""

import numpy as np
import pytest
from helpers import marker_take, true_subject

import bodyfit
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.landmarks import expected_at
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.placement import bind_sites
from bodyfit.body.skeleton_names import SKELETONS, keypoints_of_labels
from bodyfit.body.skinning import pose_points
from bodyfit.capture.subject import Placement
from bodyfit.capture.take import Markers
from bodyfit.cleanup.joint_centres import find_keypoints
from bodyfit.evaluation import measures


def sited(placements, exercise="squat"):
    """Where these placements are throughout a simulated take, and its truth."""
    _, truth = marker_take(exercise)
    levers = bind_sites(truth.body, np.array(true_subject().betas), placements).levers
    return pose_points(truth.body, levers, truth.pose()), truth


def skeleton(names, exercise="squat"):
    return sited([Placement(site=KEYPOINT_SITES.get(name, ("spine2",))[0]) for name in names], exercise)


@pytest.mark.parametrize(
    ("labels", "keypoints"),
    [
        ("Nose RHip LBigToe REye Neck CHip", "nose right_hip left_big_toe right_eye"),
        ("left_foot_index RIGHT_EAR shoulder_l root", "left_foot_index right_ear left_shoulder"),
        ("RKnee RFoot LHand Spine Thorax", "right_knee right_ankle left_wrist"),
        ("RAnkle LWrist RFoot LHand", "right_ankle left_wrist"),
        ("RightUpLeg RightLeg LeftArm LeftShoulder", "right_hip right_knee left_shoulder"),
    ],
)
def test_many_tools_names_for_keypoints(labels, keypoints):
    assert keypoints_of_labels(labels.split()) == dict(zip(labels.split(), keypoints.split(), strict=False))


@pytest.mark.parametrize("name", SKELETONS)
def test_every_common_skeleton_is_recognised(name):
    take = bodyfit.Take(skeleton(SKELETONS[name])[0][:5], fps=50, keypoint_set=name)
    assert find_keypoints(take.data.markers) == {key: key for key in SKELETONS[name] if key in KEYPOINT_SITES}


def test_skin_markers_with_the_names_of_joints_stay_markers(body):
    parts = ("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle", "Heel", "Toe")
    places = places_of_labels([side + part for side in "LR" for part in parts])
    on_skin = [expected_at(body, place.replace("any_hip", "trochanter"), 0.01).placement for place in places.values()]
    assert not find_keypoints(Markers(tuple(places), sited(on_skin)[0]))


def test_markers_that_were_predicted_from_the_keypoints_are_left_out():
    take, _ = marker_take("squat")
    labels = [*SKELETONS["coco_17"], *(f"{label}_study" for label in take.markers.labels)]
    positions = np.hstack([skeleton(SKELETONS["coco_17"])[0], take.markers.positions])
    assert bodyfit.Take(positions, labels, 50).labels == SKELETONS["coco_17"]


def test_mirrored_keypoints_are_refused():
    with pytest.raises(bodyfit.InputError, match="mirror"):
        bodyfit.Take(skeleton(SKELETONS["coco_17"])[0] * (-1, 1, 1), fps=50, keypoint_set="coco_17")


def test_noisy_keypoints_are_fitted_with_no_standoff(rng, tmp_path):
    positions, truth = skeleton(SKELETONS["blazepose"], "burpee")
    take = bodyfit.Take(positions + rng.normal(0, 0.015, positions.shape), fps=50, keypoint_set="blazepose")
    subject = bodyfit.fit_subject(take)
    assert subject.markers["left_elbow"].site == "left_elbow"
    assert subject.markers["left_elbow"].noise_mm == pytest.approx(16, abs=3)
    bodyfit.write_subject(tmp_path / "subject.toml", subject)
    assert bodyfit.read_subject(tmp_path / "subject.toml") == subject
    fit = bodyfit.track(take, subject)
    assert measures.joint_errors(fit, truth)[:, :22].mean() < 0.02
    assert not fit.status.any()

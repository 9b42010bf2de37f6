"""Keypoints in JSON, laid out as each program writes them."""

import json

import numpy as np
import pytest

from bodyfit.io.keypoints_json import read_json_keypoints

POSES = np.random.default_rng(0).uniform((0, 0, 0.3), (900, 700, 1), (2, 14, 25, 3)).round(2)
POSES[:, :6] = 0  # Nobody is there at first.
HAND = np.full((21, 3), 0.5)


def mmpose(pose):
    return [{"keypoints": pose[:, :2].tolist(), "keypoint_scores": pose[:, 2].tolist()}] if pose.any() else []


def pose2sim(pose):
    lost = {"person_id": [-1], "pose_keypoints_2d": [np.nan] * 75, "hand_left_keypoints_2d": []}
    there = {"pose_keypoints_2d": np.where(pose > 0, pose, np.nan).ravel().tolist()}
    return {"version": 1.3, "people": [*[lost] * 9, {}, there, lost]}


def easymocap(pose):
    people = [{"personID": 0, "keypoints": pose.tolist(), "handr2d": HAND.tolist()}] if pose.any() else []
    return {"filename": "images/1/000000.jpg", "height": 720, "width": 1280, "annots": people, "isKeyframe": False}


def mmpose_demo(pose):
    return {"meta_info": {"dataset_name": "coco"}, "instance_info": mmpose(pose)}


@pytest.mark.parametrize("document_of", [pose2sim, easymocap, mmpose, mmpose_demo])
def test_a_file_for_each_image_gives_the_same_keypoints_whoever_wrote_it(tmp_path, document_of):
    for (camera, frame), _ in np.ndenumerate(POSES[..., 0, 0]):
        path = tmp_path / f"cam{camera}" / f"{frame:06d}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document_of(POSES[camera, frame]), indent=2))
    file, pose_size, keypoint_set = read_json_keypoints(tmp_path)
    assert (file.views, pose_size) == (("cam0", "cam1"), 25)
    np.testing.assert_allclose(file.keypoints[..., :25, :], POSES[:, :, None], atol=1e-4)
    np.testing.assert_array_equal(read_json_keypoints(tmp_path / "cam1").file.keypoints, file.keypoints[1:])
    if document_of is easymocap:
        assert (keypoint_set, file.sizes.tolist()) == ("body_25", [[1280, 720]] * 2)
        np.testing.assert_array_equal(file.keypoints[0, -1, 0, 25:], [*0 * HAND, *HAND])


@pytest.mark.parametrize("is_demo", [False, True])
def test_mmposes_file_of_a_video(tmp_path, is_demo):
    for camera, poses in enumerate(POSES):
        frames = [{"frame_id": frame + is_demo, "instances": mmpose(pose)} for frame, pose in enumerate(poses)]
        document = {"meta_info": {"sigmas": [0.025] * 999}, "instance_info": frames} if is_demo else frames
        (tmp_path / f"cam{camera}.json").write_text(json.dumps(document))
    np.testing.assert_allclose(read_json_keypoints(tmp_path).file.keypoints, POSES[:, :, None], atol=1e-4)


def test_pose2sims_own_file_with_lost_identities(data):
    path = data / "formats/pose2sim_nan_slots_cam01_001040.json"
    people = np.array([person["pose_keypoints_2d"] for person in json.loads(path.read_text())["people"]], np.float32)
    there = np.nan_to_num(people[np.isfinite(people).any(1)])
    assert len(people) > 8 > len(there) > 0
    assert sorted(read_json_keypoints(path).file.keypoints.reshape(len(there), -1).tolist()) == sorted(there.tolist())

"""Keypoints on the way in: formats, bystanders, clocks, and views that are wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated, tracked

from bodyfit.body.keypoint_sets import HANDS, KEYPOINT_SETS, MEDIAPIPE, mirror_order
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.take import no_markers
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.rig_adjustment import adjust_rig
from bodyfit.cleanup.view_repair import repair_views
from bodyfit.cleanup.views import on_clock, synchronised
from bodyfit.evaluation import measures
from bodyfit.geometry.projection import project
from bodyfit.geometry.tracks import interpolate_track
from bodyfit.pipeline.sources import Source, read_any_keypoints
from bodyfit.simulation.recording import CAMERA_NAMES, standard_cameras

RIG = Rig(standard_cameras(), CAMERA_NAMES, np.zeros(4))
OPENPOSE = "nose neck right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist mid_hip right_hip"


def keypoints_of(take):
    return np.concatenate([take.views.pixels, take.views.confidence[..., None]], axis=-1).swapaxes(0, 1)


def detections(keypoints, fps=50, markers=None):
    return Crowd.of(KeypointFile(keypoints, fps), RIG, print).one(markers)


def in_order(names):
    """The simulated keypoints in another detector's order. Points that MediaPipe lacks are missing."""
    keypoints = np.pad(keypoints_of(simulated("squat")[0])[:, :5], ((0, 0), (0, 0), (0, 1), (0, 0)))
    return keypoints[:, :, [MEDIAPIPE.index(name) if name in MEDIAPIPE else -1 for name in names]]


def read(folder, **options):
    return Crowd.of(read_any_keypoints(Source(name="", keypoints=folder, fps=50, **options)), RIG, print).one()


def assert_as_simulated(found, frames=slice(5)):
    np.testing.assert_allclose(found.keypoints[frames], in_order(found.names).swapaxes(0, 1)[frames], atol=1e-3)
    assert "left_wrist" in found.names


def test_the_published_orders():
    assert KEYPOINT_SETS["body_25"][:10] == tuple(OPENPOSE.split())
    assert [
        KEYPOINT_SETS["body_25b"].index(name) for name in ("left_eye", "left_ankle", "left_heel", "right_big_toe")
    ] == [1, 15, 21, 22]
    assert [KEYPOINT_SETS[name].index("left_hand_wrist") for name in ("coco_wholebody", "halpe_136")] == [91, 94]
    assert KEYPOINT_SETS["halpe_26"][20:22] == ("left_big_toe", "right_big_toe")


def test_openpose_folders_need_their_order_told_and_it_is_checked(tmp_path):
    poses = in_order(KEYPOINT_SETS["body_25"])
    hands = in_order(HANDS).reshape(4, 5, 2, 63)
    for camera, frame in np.ndindex(4, 5):
        person = {"pose_keypoints_2d": poses[camera, frame].ravel().tolist()}
        person |= {
            f"hand_{side}_keypoints_2d": own.tolist()
            for side, own in zip(("left", "right"), hands[camera, frame], strict=True)
        }
        (tmp_path / f"cam{camera + 1}_json").mkdir(exist_ok=True)
        if frame != 1:
            (tmp_path / f"cam{camera + 1}_json/v_{frame:012}_keypoints.json").write_text(
                json.dumps({"people": [person]})
            )
    found = read(tmp_path, keypoint_set="BODY-25")
    assert_as_simulated(found, [0, 2, 3, 4])
    assert (found.keypoints[1].any(), len(found.names)) == (False, 65)
    for options, cause in (({}, "body_25 or body_25b"), ({"keypoint_set": "body_25b"}, "not in the order")):
        with pytest.raises(InputError, match=cause):
            read(tmp_path, **options)


@pytest.mark.parametrize("name", ["coco_17", "coco_wholebody", "halpe_26", "halpe_136"])
def test_mmpose_files(tmp_path, name):
    for camera, frames in enumerate(in_order(KEYPOINT_SETS[name])):
        demo = camera % 2
        listed = [
            {
                "frame_id": n + demo,
                "instances": [{"keypoints": own[:, :2].tolist(), "keypoint_scores": own[:, 2].tolist()}],
            }
            for n, own in enumerate(frames)
        ]
        (tmp_path / f"cam{camera + 1}.json").write_text(
            json.dumps({"meta_info": {}, "instance_info": listed} if demo else listed)
        )
    assert_as_simulated(read(tmp_path))


def test_real_json_files(data):
    for path, told, wrist in (("openpose_body25_hands", "body_25", 4), ("mmpose_wholebody/SOUP.json", None, 10)):
        file = read_any_keypoints(Source(name="", keypoints=data / "keypoints" / path, fps=25, keypoint_set=told))
        points = file.keypoints[0, :, 0, :, :2]
        own, other = (
            np.median(np.linalg.norm(points[:, file.names.index(f"{side}_hand_wrist")] - points[:, wrist], axis=1))
            for side in ("right", "left")
        )
        assert own < other / 3


@pytest.mark.parametrize(
    ("shape", "value", "cause"),
    [
        ((3, 5, 75, 3), (400, 400, 1), "3 views.*4 cameras"),
        ((4, 5, 25, 3), (400, 400, 1), "order of its 25 keypoints"),
        ((4, 5, 75, 3), (0.4, 0.4, 1), "in pixels"),
        ((4, 5, 75, 3), (0, 0, 0), "no detections"),
        ((4, 5, 75, 2), (400, 400), "must be"),
    ],
)
def test_doubtful_keypoints_are_refused(shape, value, cause):
    with pytest.raises(InputError, match=cause):
        detections(np.broadcast_to(np.float32(value), shape))


def test_a_bystander_is_whoever_few_cameras_see_or_has_no_markers(rng):
    take, truth = simulated("burpee")
    subject = keypoints_of(take)
    other = keypoints_of(take)
    other[..., :2] = project(RIG.cameras, truth.joints[:, np.arange(75) % 52] + np.array([0.3, 0.9, 0])).swapaxes(0, 1)
    order = rng.random((4, len(take), 2)).argsort(-1)[..., None, None]
    for cameras, markers in ((2, None), (4, take)):
        crowd = np.take_along_axis(
            np.stack([subject, other * (np.arange(4) < cameras)[:, None, None, None]], axis=2), order, 2
        )
        assert (detections(crowd, markers=markers).keypoints == detections(subject).keypoints).all((2, 3)).mean() > 0.97
    assert len(Crowd.of(KeypointFile(crowd, 50), RIG, print).subjects()) == 2


def test_between_frames_is_exact_for_a_cubic():
    track = (np.arange(8.0) ** 3)[:, None, None]
    np.testing.assert_allclose(
        interpolate_track(track, np.array([-0.1, 0, 2.5, 4.25, 7, 7.1])).ravel(),
        [np.nan, 0, 2.5**3, 4.25**3, 343, np.nan],
        rtol=1e-6,
    )


@pytest.mark.parametrize("fps", [15, 50, 59.94])
def test_video_of_another_rate_length_and_start_comes_onto_the_markers_clock(fps):
    take, _ = simulated("burpee", seconds=5, fps=120)
    starts = np.array([0.5, 0.5, 0.81, 0.33])
    tracks = np.where(keypoints_of(take)[..., 2:] > 0, keypoints_of(take), np.nan)
    video = np.stack(
        [
            interpolate_track(own, (np.arange(int(3.5 * fps)) / fps + start) * 120)
            for own, start in zip(tracks, starts, strict=True)
        ]
    )
    found = synchronised(detections(video, fps), take)
    assert np.abs(found.rig.offsets - starts).max() < 0.25 / fps
    views = on_clock(found, 120, len(take))
    both = (views.confidence > 0) & (take.views.confidence > 0)
    assert np.median(np.linalg.norm(views.pixels - take.views.pixels, axis=-1)[both]) < 6
    assert not views.confidence[530:].any()


def test_views_are_brought_into_step_with_each_other_only_if_they_are_out():
    take, _ = simulated("burpee", seconds=5, fps=120)
    video = np.stack(
        [own[start : start + 560 : 4] for own, start in zip(keypoints_of(take), (8, 8, 13, 2), strict=True)]
    )
    found = synchronised(detections(video, 30), None)
    np.testing.assert_allclose(120 * found.rig.offsets, [0, 0, 5, -6], atol=1)
    assert [text[:4] for _, text in found.corrections] == ["cam3", "cam4"]
    assert adjust_rig([synchronised(detections(keypoints_of(take), 120), None)])[0].corrections == ()


def test_a_bumped_camera_is_named_and_turned_back():
    take, truth = simulated("burpee")
    keypoints = keypoints_of(take)
    keypoints[2, ..., :2] += 12, -7
    (found,) = adjust_rig([detections(keypoints)])
    assert [(cause, text[:4]) for cause, text in found.corrections] == [("camera miscalibrated", "cam3")]
    moved = project(found.rig.cameras, truth.joints[0]) - project(RIG.cameras, truth.joints[0])
    np.testing.assert_allclose(moved.mean(1), [(0, 0), (0, 0), (12, -7), (0, 0)], atol=1)


@pytest.mark.parametrize(("pixels", "frames"), [(120, slice(50, 90)), (120, slice(20, 80)), (40, slice(50, 90))])
def test_no_camera_is_moved_because_one_shows_someone_else_for_a_while(pixels, frames):
    take, _ = simulated("squat")
    keypoints = keypoints_of(take)
    keypoints[2, frames, :, 0] += pixels
    (found,) = adjust_rig([detections(keypoints)], [take])
    assert not found.corrections


@pytest.mark.parametrize(("fault", "action"), [("mirrored", "mirror"), ("someone else", "drop")])
def test_a_view_that_is_wrong_for_a_while_does_no_harm(fault, action):
    take, truth = simulated("burpee")
    take = replace(take, markers=no_markers(len(take)))
    pixels = take.views.pixels.copy()
    confidence = take.views.confidence.copy()
    if fault == "mirrored":
        pixels[60:120, 1], confidence[60:120, 1] = (
            own[60:120, 1][:, mirror_order(MEDIAPIPE)] for own in (pixels, confidence)
        )
    else:
        pixels[60:120, 1] += 90
    repaired, edits = repair_views(replace(take, views=replace(take.views, pixels=pixels, confidence=confidence)))
    assert {(edit.action, edit.labels) for edit in edits} == {(action, ("cam2",))}
    assert repair_views(take)[1] == []
    assert (
        measures.joint_errors(tracked(repaired), truth).mean()
        < 1.15 * measures.joint_errors(tracked(take), truth).mean()
    )


@pytest.mark.parametrize("cameras", [1, 0])
def test_a_hand_seen_by_one_camera_or_none(cameras, priors):
    take, truth = simulated("curls", seconds=8)
    confidence = take.views.confidence.copy()
    confidence[100:, :, 33:54] *= (np.arange(4) == confidence[100:, :, 33:54].sum((0, 2)).argmax())[:, None] * cameras
    fit = tracked(replace(take, views=replace(take.views, confidence=confidence)))
    fingers = fit.joints[:, 22:37] - fit.joints[:, 20:21]
    assert np.linalg.norm(np.diff(fingers, 2, axis=0), axis=-1)[95:].max() < 0.025
    if cameras:
        assert measures.joint_errors(fit, truth)[100:, 22:37].mean() < 0.012
    else:
        relaxed = tracked(replace(take, views=None)).poses[-1, 22:37]
        assert np.abs(fit.poses[-1, 22:37] - relaxed).max() < 0.25 < np.abs(fit.poses[:100, 22:37] - relaxed).max()

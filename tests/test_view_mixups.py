"""Views that are mixed up for a whole take, rigs that are off, and views that would jolt a fit."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated

import bodyfit
from bodyfit.body.keypoint_sets import MEDIAPIPE, mirror_order
from bodyfit.calibration.cameras.bundle import step_cameras, transform_cameras, triangulate_points
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.take import no_markers
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.view_steadying import steady_views
from bodyfit.cleanup.views import on_one_rig
from bodyfit.geometry.projection import look_at, project
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.cameras import read_rig
from bodyfit.simulation.recording import standard_cameras

CAMERAS = standard_cameras()
CROSSED = mirror_order(MEDIAPIPE)


def burpee_keypoints():
    views = simulated("burpee")[0].views
    return np.concatenate([views.pixels, views.confidence[..., None]], axis=-1).swapaxes(0, 1)


def settled(keypoints, cameras=CAMERAS, markers=False):
    """The one subject's detections, with the cameras' clocks taken as known."""
    count = len(keypoints)
    rig = Rig(cameras, tuple(f"cam{number + 1}" for number in range(count)), np.zeros(count))
    marked = [simulated("burpee")[0]] if markers else []
    return on_one_rig(Crowd.of(KeypointFile(keypoints, 50), rig, print), marked, None, [0] * count)[0]


def causes(detections):
    return [cause for cause, _ in detections.corrections]


def rig_error(cameras):
    """Metres by which these cameras misplace the true joints."""
    joints = simulated("burpee")[1].joints[::10, :22]
    return np.linalg.norm(triangulate_points(cameras, project(CAMERAS, joints)) - joints, axis=-1).mean()


def real_views(data):
    folder = data / "video/pose2sim_single"
    return np.load(folder / "keypoints_mediapipe.npz")["keypoints"][:, :, 0], read_rig(
        folder / "Calib_scene.toml"
    ).cameras


@pytest.mark.parametrize("markers", [False, True])
@pytest.mark.parametrize("views", [[0, 1], [0, 1, 2], [0, 1, 2, 3]])
def test_sound_views_are_left_alone(views, markers):
    found = settled(burpee_keypoints()[views], CAMERAS.select(views), markers)
    assert (found.corrections, found.doubts) == ((), ())
    np.testing.assert_array_equal(found.rig.cameras.translation, CAMERAS.translation[views])


@pytest.mark.parametrize("count", [2, 3, 5, 12])
def test_cameras_in_any_order_are_put_right(count, rng):
    views = simulated("burpee")[0].views
    points = triangulate(CAMERAS, views.pixels[::5], views.confidence[::5])
    angles = np.linspace(0, 2 * np.pi, max(count, 3), endpoint=False)[:count] + rng.normal(0, 0.1, count)
    places = np.column_stack([np.cos(angles), np.sin(angles), rng.uniform(0.2, 0.6, count)])
    cameras = look_at(places * rng.uniform(3.5, 5, (count, 1)), np.array([0, 0, 1]), np.eye(3)[2], 1100, (900, 900))
    pixels = project(cameras, points).swapaxes(0, 1)
    keypoints = np.concatenate([pixels + rng.normal(0, 3, pixels.shape), np.ones_like(pixels[..., :1])], axis=-1)
    order = [1, 0, *(2 + rng.permutation(count - 2))]
    found = settled(keypoints[order], cameras)
    np.testing.assert_allclose(found.rig.cameras.positions, cameras.positions[order], atol=1e-6)
    assert causes(found) == ["cameras exchanged"]
    assert "cam1 sees from the place of cam2, cam2 from that of cam1" in found.corrections[0][1]


def test_markers_settle_what_a_symmetric_ring_leaves_in_doubt():
    keypoints = burpee_keypoints()[[2, 1, 0, 3]]
    found = settled(keypoints, markers=True)
    np.testing.assert_allclose(found.rig.cameras.positions, CAMERAS.positions[[2, 1, 0, 3]], atol=1e-6)
    assert found.doubts == ()
    assert "don't settle how" in settled(keypoints).doubts[0]


def test_a_mirrored_video_is_named():
    keypoints = burpee_keypoints()
    keypoints[2] = keypoints[2][:, CROSSED]
    keypoints[2, ..., 0] = 899 - keypoints[2, ..., 0]
    with pytest.raises(bodyfit.InputError, match="mirrored in cam3,"):
        settled(keypoints)


def test_a_left_handed_calibration_is_reflected():
    found = settled(burpee_keypoints(), CAMERAS._replace(translation=-CAMERAS.translation))
    assert causes(found) == ["left-handed calibration"]
    assert rig_error(found.rig.cameras) < 1e-4


def test_a_view_of_something_else_is_doubted_and_moves_no_other_camera():
    keypoints = burpee_keypoints()
    keypoints[1] = np.roll(keypoints[1], 60, axis=0)
    found = settled(keypoints)
    (doubt,) = found.doubts
    assert (doubt.count("cam2 by"), doubt.count(" by ")) == (1, 1)
    np.testing.assert_allclose(found.rig.cameras.positions[[0, 2, 3]], CAMERAS.positions[[0, 2, 3]], atol=1e-6)


@pytest.mark.parametrize("first_keypoint", [0, 33], ids=["by handedness", "hands, by markers"])
def test_left_for_right_in_every_view_is_put_right(first_keypoint):
    keypoints = burpee_keypoints()
    keypoints[:, :, :first_keypoint] = 0
    found = settled(keypoints[:, :, CROSSED], markers=first_keypoint > 0)
    assert (causes(found), found.doubts) == (["left and right swapped"], ())
    np.testing.assert_array_equal(found.keypoints, settled(keypoints).keypoints)


def test_legs_alone_exchanged_in_every_view_are_doubted():
    (doubt,) = settled(burpee_keypoints()[:, :, [*range(23), *CROSSED[23:33], *range(33, 75)]]).doubts
    assert "in the legs" in doubt


@pytest.mark.parametrize("first_keypoint", [0, 33], ids=["body", "hands"])
def test_a_rig_off_the_markers_frame_is_moved_back(first_keypoint):
    keypoints = burpee_keypoints()
    keypoints[:, :, :first_keypoint] = 0
    found = settled(keypoints, transform_cameras(CAMERAS, np.eye(3), np.array([0.03, 0, 0])), markers=True)
    assert "off the markers'" in found.corrections[0][1]
    assert rig_error(found.rig.cameras) < 0.005


def test_cameras_that_are_all_far_off_are_refined_against_the_body(rng):
    cameras = step_cameras(CAMERAS, rng.normal(0, 0.04, (4, 6)))
    found = settled(burpee_keypoints(), cameras)
    pixels = project(CAMERAS, simulated("burpee")[1].joints[::10, :22])

    def miss(rig):
        return np.linalg.norm(project(rig, triangulate_points(rig, pixels)) - pixels, axis=-1).mean()

    assert causes(found) == ["camera miscalibrated"]
    assert miss(found.rig.cameras) < miss(cameras) / 3


def test_real_mix_ups_give_the_sound_take(data):
    keypoints, cameras = real_views(data)
    sound = settled(keypoints, cameras)
    order = [2, 1, 0, 3]
    misplaced = cameras._replace(rotation=cameras.rotation[order], translation=cameras.translation[order])
    found = settled(keypoints[:, :, CROSSED], misplaced)
    assert (causes(found)[:2], found.doubts) == (["cameras exchanged", "left and right swapped"], ())
    np.testing.assert_array_equal(found.keypoints, sound.keypoints)
    np.testing.assert_allclose(found.rig.cameras.positions, sound.rig.cameras.positions, atol=1e-6)


def test_one_of_three_real_views_cannot_throw_a_leg(data):
    keypoints, cameras = real_views(data)
    take = bodyfit.Take(keypoints=keypoints[:3], cameras=cameras.select([0, 1, 2]), fps=60).data
    steadied = steady_views(take, np.zeros((len(take), 3), bool))
    ankle = take.views.names.index("right_ankle")

    def longest_step(views):
        track = triangulate(views.cameras, views.pixels, views.confidence**2)[44:54, ankle]
        return np.linalg.norm(np.diff(track, axis=0), axis=1).max()

    assert (steadied.views.confidence[48, :, ankle] > 0).tolist() == [True, False, True]
    assert longest_step(steadied.views) < 0.06 < 0.15 < longest_step(take.views)


def test_a_true_flick_is_kept_and_one_views_leap_is_dropped():
    take, _ = simulated("burpee")
    points = np.repeat(triangulate(CAMERAS, take.views.pixels[0], take.views.confidence[0])[None], 40, axis=0)
    leg = [MEDIAPIPE.index(name) for name in ("left_knee", "left_ankle", "left_heel")]
    points[10, leg] += 0.2 * CAMERAS.rotation[0, 0]
    pixels = project(CAMERAS, np.nan_to_num(points))
    pixels[30, 0, leg, 0] += 60
    views = replace(take.views, pixels=pixels, confidence=np.ones(pixels.shape[:3]))
    steadied = steady_views(replace(take.at(slice(40)), views=views), np.zeros((40, 4), bool))
    assert np.argwhere(steadied.views.confidence < 1).tolist() == [[30, 0, point] for point in leg]


@pytest.mark.parametrize(("count", "is_faded"), [(4, True), (2, False)])
def test_a_view_that_comes_and_goes_is_faded_where_others_can_stand_in(count, is_faded):
    take, _ = simulated("burpee")
    views = take.views.of_cameras(list(range(count)))
    confidence = np.ones_like(views.confidence)
    confidence[60:120:4, 0] = 0
    take = replace(take, views=replace(views, confidence=confidence))
    weights = steady_views(take, np.ones((len(take), count), bool)).views.confidence[:, :, 0]
    assert (weights[:, 1:] == 1).all()
    assert (weights[:45, 0] == 1).all()
    assert (np.abs(np.diff(weights[:, 0])).max() < 0.11) == is_faded


def test_a_hand_that_flickers_counts_for_less_unless_markers_hold_the_arm():
    take, _ = simulated("burpee")
    confidence = np.ones_like(take.views.confidence)
    confidence[np.arange(len(take)) != 50, 0, 33:54] = 0
    take = replace(take, views=replace(take.views, confidence=confidence))
    fixed = np.ones((len(take), 4), bool)
    np.testing.assert_array_equal(steady_views(take, fixed).views.confidence, confidence)
    weights = steady_views(replace(take, markers=no_markers(len(take))), fixed).views.confidence
    np.testing.assert_allclose(weights[50, 0, [0, 33, 54]], [1, 1 / 9, 1], rtol=1e-5)

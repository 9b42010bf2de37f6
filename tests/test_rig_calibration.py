"""`bodyfit calibrate`, on drawn boards and a simulated subject."""

import cv2
import numpy as np
import pytest
from helpers import command, simulated
from PIL import Image

import bodyfit
from bodyfit.body.anthropometry import stature
from bodyfit.calibration.cameras.boards import Board
from bodyfit.calibration.cameras.bundle import transform_cameras
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.projection import look_at, project
from bodyfit.geometry.rotations import from_axis_angle, rotate, to_axis_angle
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras import read_rig
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints

CAMERAS = look_at(np.array([[-0.2, 0, -0.7], [0.35, 0.1, -0.65]]), np.zeros(3), np.array([0, -1, 0]), 700, (800, 600))
STARTS = np.array([24, 26, 31, 21])


def picture_of_board(kind):
    """Five by six squares of 100 pixels, in a white margin of one square."""
    if kind == "checker":
        squares = np.kron(np.indices((6, 5)).sum(0) % 2 * 255, np.ones((100, 100))).astype(np.uint8)
    else:
        squares = cv2.aruco.CharucoBoard(
            (5, 6), 4, 3, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        ).generateImage((500, 600))
    return cv2.GaussianBlur(np.pad(squares, 100, constant_values=255), (0, 0), 1.5)


@pytest.mark.parametrize(
    ("kind", "board"), [("checker", "checker:4x5:40"), ("charuco", "ChArUco:5x6:40:30:dict_4x4_50")]
)
def test_lenses_and_places_from_a_board(tmp_path, rng, kind, board):
    texture = picture_of_board(kind)
    corners = np.float32([(0, 0), (700, 0), (700, 800), (0, 800)])
    for frame in range(8):
        points = np.c_[corners - (350, 400), np.zeros(4)] * 0.0004 @ from_axis_angle(
            rng.uniform(-0.45, 0.45, 3)
        ).T + rng.uniform(-0.07, 0.07, 3)
        for camera, pixels in enumerate(project(CAMERAS, points)):
            warp = cv2.getPerspectiveTransform(corners - 0.5, pixels.astype(np.float32))
            Image.fromarray(cv2.warpPerspective(texture, warp, (800, 600), borderValue=128)).save(
                tmp_path / f"cam{camera}_{frame}.png"
            )
    rig, misses = bodyfit.calibrate(
        tmp_path / "rig.toml", board=board, intrinsics=tmp_path, extrinsics=tmp_path, jobs=1
    )
    np.testing.assert_allclose(read_rig(tmp_path / "rig.toml").cameras.focal, 700, rtol=0.01)
    assert max(misses.values()) < 0.4
    assert np.linalg.norm(np.subtract(*rig.cameras.positions)) == pytest.approx(
        np.linalg.norm(np.subtract(*CAMERAS.positions)), abs=0.005
    )
    assert (rig.cameras.positions[:, 2] > 0.3).all()


def test_real_boards(data, tmp_path):
    folder = data / "calibration"
    rig, _ = bodyfit.calibrate(
        tmp_path / "a.toml", board="checker:4x7:60", intrinsics=sorted(folder.glob("pose2sim_checkerboard/cam01*"))
    )
    np.testing.assert_allclose(
        rig.cameras.focal, read_rig(folder / "pose2sim/Calib_scene.toml").cameras.focal[:1], rtol=0.01
    )
    video = folder / "caliscope_charuco/calibration/intrinsic/cam_1.mp4"
    rig, _ = bodyfit.calibrate(
        tmp_path / "a.toml", board=str(folder / "caliscope_charuco/charuco.toml"), intrinsics=video
    )
    np.testing.assert_allclose(rig.cameras.focal, 760, rtol=0.1)


@pytest.fixture
def lost_rig(tmp_path, rng):
    """A take's files, with its cameras in another frame and each beginning at its own time."""
    take, truth = simulated("burpee", seconds=5, fps=120)
    views = take.views
    points = np.concatenate([views.pixels, views.confidence[..., None]], axis=-1)
    write_keypoints(
        tmp_path / "k.npz", KeypointFile(np.stack([points[at : at + 560 : 4, c] for c, at in enumerate(STARTS)]), 30)
    )
    write_c3d(tmp_path / "m.c3d", take.markers, take.fps)
    write_rig(
        tmp_path / "c.toml",
        Rig(
            transform_cameras(views.cameras, from_axis_angle(rng.normal(size=3)), np.ones(3)),
            views.camera_names,
            np.zeros(4),
        ),
    )
    return {"cameras": tmp_path / "c.toml", "keypoints": tmp_path / "k.npz"}, views.cameras, truth


def test_a_rig_is_found_among_the_markers_and_refused_until_it_is(lost_rig, tmp_path):
    files, cameras, truth = lost_rig
    with pytest.raises(bodyfit.InputError, match="bodyfit calibrate"):
        bodyfit.fit(tmp_path / "m.c3d", **files)
    rig, _ = bodyfit.calibrate(tmp_path / "out.toml", markers=tmp_path / "m.c3d", **files)
    middle = truth.joints.mean((0, 1))
    assert (
        np.linalg.norm(
            np.subtract(*(rotate(own.rotation, middle) + own.translation for own in (rig.cameras, cameras))), axis=1
        ).max()
        < 0.005
    )
    assert np.degrees(np.linalg.norm(to_axis_angle(rig.cameras.rotation.mT @ cameras.rotation), axis=1)).max() < 0.2
    np.testing.assert_allclose(120 * read_rig(tmp_path / "out.toml").offsets, STARTS, atol=1)


def test_places_and_times_from_the_subject_alone(lost_rig, tmp_path, body):
    files, cameras, truth = lost_rig
    rig, _ = bodyfit.calibrate(tmp_path / "out.toml", from_subject=True, height=stature(body, truth.betas), **files)
    found = rig.cameras.positions
    true = cameras.positions
    scale = np.linalg.norm(true.std(0)) / np.linalg.norm(found.std(0))
    turn, shift = align(scale * found, true, np.ones(4))
    assert scale == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(scale * found @ turn.T + shift, true, atol=0.02)
    np.testing.assert_allclose(found[:, 2], true[:, 2], atol=0.2)
    np.testing.assert_allclose(120 * (rig.offsets - rig.offsets[0]), STARTS - STARTS[0], atol=1)


def test_bad_requests_name_their_cause(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    done = command(
        "calibrate", "-o", tmp_path / "a.toml", "--board", "checker:4x7:60", "--intrinsics", tmp_path / "a.png"
    )
    assert (done.returncode, "in 0 of its pictures" in done.stderr, (tmp_path / "a.toml").exists()) == (2, True, False)
    with pytest.raises(bodyfit.InputError, match="checker:4x7:60"):
        Board.parsed("4 by 7")

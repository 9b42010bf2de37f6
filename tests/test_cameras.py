"""Lens models, calibration formats, and matching cameras to their videos."""

import json
import pickle

import cv2
import numpy as np
import pytest
import tomlkit
from helpers import simulated
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.calibration.cameras.matching import camera_order, camera_versions, choose_versions
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.cleanup.crowds import Crowd
from bodyfit.geometry.image_grids import concatenate_cameras, rotate_camera
from bodyfit.geometry.projection import FISHEYE, FIT3D, OPENCV, project, rays, within_lens
from bodyfit.geometry.triangulation import ray_distances
from bodyfit.io.camera_fields import camera_of
from bodyfit.io.cameras import read_rig
from bodyfit.io.cameras_toml import write_rig
from bodyfit.session.request import Request, gather

K = np.array([[900, 0, 650], [0, 910, 350], [0, 0, 1.0]])
D = np.array([-0.2, 0.05, 0.004, -0.003, 0.01])
TURN = np.array([0.3, -0.5, 0.2])
T = np.array([0.1, -0.2, 3.0])
R = Rotation.from_rotvec(TURN).as_matrix()
CENTRE = -R.T @ T
POINTS = np.random.default_rng(0).uniform(-0.8, 0.8, (40, 3))
LENSES = [(OPENCV, D), (OPENCV, np.r_[D, 0.1, -0.02, 0.01]), (FISHEYE, D[:4] / 4), (FIT3D, D)]


def by_opencv(distortion=D):
    return cv2.projectPoints(POINTS, TURN, T, K, distortion)[0][:, 0]


def by_fit3ds_formula():
    local = (POINTS - CENTRE) @ R.T
    ideal = local[:, :2] / local[:, 2:]
    k1, k2, p1, p2, k3 = D
    r2 = (ideal**2).sum(1, keepdims=True)
    bent = ideal * (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + ideal @ [[p2], [p1]]) + r2 * [p2, p1]
    return bent * K.diagonal()[:2] + K[:2, 2]


@pytest.mark.parametrize(("lens", "distortion"), LENSES)
def test_each_lens_projects_as_its_owner_does_and_comes_back(tmp_path, lens, distortion):
    fisheye = cv2.fisheye.projectPoints(POINTS[None], TURN, T, K, distortion[:4])[0][0]
    expected = {OPENCV: by_opencv(distortion), FISHEYE: fisheye, FIT3D: by_fit3ds_formula()}[lens]
    write_rig(tmp_path / "a.toml", Rig(camera_of(K, distortion, R, T, (1280, 720), lens), ("a",), np.array([0.25])))
    camera, _, offsets, *_ = read_rig(tmp_path / "a.toml")
    np.testing.assert_allclose(project(camera, POINTS)[0], expected, atol=1e-6)
    assert ray_distances(camera, rays(camera, expected[None]), POINTS[None]).max() < 1e-5
    np.testing.assert_allclose(
        project(rotate_camera(camera, 1), POINTS)[0], np.c_[719 - expected[:, 1], expected[:, 0]], atol=1e-6
    )
    assert offsets == [0.25]


def test_a_fisheyes_rays_reach_its_edge():
    camera = camera_of(K, D[:4] / 10, np.eye(3), np.zeros(3), lens=FISHEYE)
    angles = np.radians([5, 40, 75])
    directions = np.c_[np.sin(angles), 0 * angles, np.cos(angles)]
    np.testing.assert_allclose(rays(camera, project(camera, directions))[0], directions, atol=1e-4)


@pytest.mark.parametrize(
    ("distortion", "is_whole"),
    [
        ([-0.29, 0, 0, 0, 0], False),
        ([-0.29, 0.09, 0.002, -0.001, -0.01], True),
        ([0.3, 0.1, 0.01, 0.01, 0], True),
        ([-0.23, 4.7, 0.009, -0.038, -16.6], False),
        ([0.8, 0.1, 0.001, 0.001, 0, 1.15, 0.3, 0.02], True),
    ],
)
def test_undistortion_inverts_the_lens_across_the_image_or_marks_the_pixel(distortion, is_whole):
    camera = camera_of(K, distortion, np.eye(3), np.zeros(3), (1280, 720))
    pixels = np.mgrid[0:1280:65j, 0:720:37j].reshape(1, 2, -1).mT
    has_ray = within_lens(camera, pixels)[0]
    back = cv2.projectPoints(rays(camera, pixels)[0], np.zeros(3), np.zeros(3), K, np.array(distortion, float))[0][:, 0]
    assert has_ray.all() == is_whole
    assert np.abs(back - pixels[0])[has_ray].max() < 1e-3
    assert np.isfinite(back).all()


def test_keypoints_beyond_the_fold_of_a_lens_are_left_out_and_counted():
    """r (1 − 0.29 r²) is greatest at 0.715, which is 643 px from the principal point."""
    rig = Rig(camera_of(K, [-0.29], R, T, (1280, 720)), ("wide",), np.zeros(1))
    points = np.array([[[[650 - 638, 350, 1], [650 - 646, 350, 1]]]], float)
    notes = []
    crowd = Crowd.of(KeypointFile(points, 30, ("nose", "left_eye")), rig, notes.append)
    assert crowd.points[..., 2].ravel().tolist() == [1, 0]
    assert "1 of wide" in notes[0]


def written(kind, folder):
    table = f"size = [1280, 720]\nmatrix = {K.tolist()}\ndistortions = {D.tolist()}\n"
    if kind == "anipose":
        table += f"rotation = {TURN.tolist()}\ntranslation = {(1000 * T).tolist()}\n"
        files = {"a.toml": f"[cam_0]\nname = 'A'\n{table}[metadata]\nerror = 1"}
    elif kind == "caliscope":
        table += f"rotation = {R.tolist()}\ntranslation = {T.tolist()}\n"
        files = {"a.toml": f"[cameras.0]\n{table}[cameras.1]\nignore = true"}
    elif kind == "qualisys":
        pose = {f"r{i + 1}{j + 1}": value for (i, j), value in np.ndenumerate(np.diag([1, -1, -1]) @ R)} | dict(
            zip("xyz", 1000 * CENTRE, strict=True)
        )
        lens = {"focalLengthU": 64 * 900, "focalLengthV": 64 * 910, "centerPointU": 64 * 660, "centerPointV": 64 * 350}
        lens |= dict(
            zip(
                (
                    "radialDistortion1",
                    "radialDistortion2",
                    "tangentalDistortion1",
                    "tangentalDistortion2",
                    "radialDistortion3",
                ),
                D,
                strict=True,
            )
        )
        tags = {"fov_video": {"left": 10, "right": 1289, "top": 0, "bottom": 719}, "transform": pose, "intrinsic": lens}
        inner = "".join(
            f"<{tag} " + " ".join(f'{key}="{value}"' for key, value in own.items()) + "/>" for tag, own in tags.items()
        )
        both = f'<camera serial="1" model="Miqus M3"/><camera serial="2" model="Miqus Hybrid">{inner}</camera>'
        files = {"a.qca.txt": f"<calibration><cameras>{both}</cameras></calibration>"}
    elif kind == "panoptic":
        camera = {
            "name": "00_00",
            "resolution": [1280, 720],
            "K": K.tolist(),
            "distCoef": D.tolist(),
            "R": R.tolist(),
            "t": (100 * T[:, None]).tolist(),
        }
        files = {"a.json": json.dumps({"cameras": [camera]})}
    elif kind == "fit3d":
        lens = {"f": [[900, 910]], "c": [[650, 350]], "k": [D[[0, 1, 4]].tolist()], "p": [D[2:4].tolist()]}
        files = {
            "50591643/squat.json": json.dumps(
                {"extrinsics": {"R": R.tolist(), "T": [CENTRE.tolist()]}, "intrinsics_w_distortion": lens}
            )
        }
    elif kind == "easymocap":
        for name, matrices in (
            ("intri.yml", {"K": K, "dist": D[None]}),
            ("extri.yml", {"R": TURN[:, None], "T": T[:, None]}),
        ):
            storage = cv2.FileStorage(str(folder / name), cv2.FILE_STORAGE_WRITE)
            storage.write("names", ["01"])
            for key, matrix in matrices.items():
                storage.write(f"{key}_01", matrix)
            storage.release()
        return folder / "intri.yml"
    else:
        fields = {
            "intrinsicMat": K,
            "distortion": D[None],
            "imageSize": np.array([[720.0], [1280]]),
            "rotation": R.T.copy().T,
            "translation": 1000 * T[:, None],
        }
        (folder / "Cam0").mkdir()
        (folder / "Cam0/cameraIntrinsicsExtrinsics.pickle").write_bytes(pickle.dumps(fields, int(kind[-1])))
        return folder
    ((name, text),) = files.items()
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder if kind == "fit3d" else folder / name


@pytest.mark.parametrize(
    "kind",
    ["anipose", "caliscope", "qualisys", "panoptic", "fit3d", "easymocap", "opencap 2", "opencap 4", "opencap 5"],
)
def test_every_format_gives_the_same_camera(tmp_path, kind):
    rig = read_rig(written(kind, tmp_path), "squat")
    np.testing.assert_allclose(
        project(rig.cameras, POINTS), [by_fit3ds_formula() if kind == "fit3d" else by_opencv()], atol=1e-6
    )
    assert rig.sized == (rig.cameras.size.tolist() == [[1280, 720]]) == (kind not in ("fit3d", "easymocap"))


def test_vicons_polynomial_corrects_raw_pixels(tmp_path):
    position, turn = (" ".join(map(str, numbers)) for numbers in (1000 * CENTRE, Rotation.from_matrix(R).as_quat()))
    lens = 'FOCAL_LENGTH="900" PRINCIPAL_POINT="650 350" VICON_RADIAL2="Vicon3Parameter 650 350 1e-7 2e-14 0"'
    frame = f'<KeyFrame {lens} POSITION="{position}" ORIENTATION="{turn}"/>'
    (tmp_path / "a.xcp").write_text(
        f'<Cameras><Camera DEVICEID="21" SENSOR_SIZE="1280 720"><KeyFrames>{frame}</KeyFrames></Camera></Cameras>'
    )
    assert read_rig(tmp_path / "a.xcp").windowed
    raw = project(read_rig(tmp_path / "a.xcp").cameras, POINTS)[0] - K[:2, 2]
    r2 = (raw**2).sum(1, keepdims=True)
    local = POINTS @ R.T + T
    np.testing.assert_allclose(raw * (1 + 1e-7 * r2 + 2e-14 * r2**2), 900 * local[:, :2] / local[:, 2:], atol=0.02)


def test_real_calibrations(data):
    folder = data / "calibration"
    ours, converted = (
        read_rig(folder / "pose2sim" / name).cameras for name in ("Calib.qca.txt", "Calib_qualisys.toml")
    )
    for field in ("rotation", "translation", "focal", "centre", "size"):
        np.testing.assert_allclose(getattr(ours, field), getattr(converted, field), atol=1e-5)
    np.testing.assert_allclose(ours.distortion, 64 * converted.distortion, atol=1e-6)
    assert len(read_rig(folder / "caliscope_4cam/camera_array.toml").names) == 4
    assert read_rig(folder / "opencv_yaml/c1_to_c2_params_color_test_test.yml").cameras.translation[
        1, 0
    ] == pytest.approx(0.7966, abs=1e-4)
    assert read_rig(folder / "opencap_intrinsics/Deployed/cameraIntrinsics.pickle").cameras.size.tolist() == [
        [720, 1280]
    ]


@pytest.mark.parametrize("layout", ["camera_array", "config"])
def test_the_views_of_caliscopes_unposed_cameras_are_left_out(tmp_path, layout):
    views = simulated("burpee")[0].views
    write_rig(tmp_path / "all.toml", Rig(views.cameras, ("cam_1", "cam_2", "cam_3", "cam_4"), np.zeros(4)))
    tables = tomlkit.loads((tmp_path / "all.toml").read_text()).unwrap()
    tables["cam_2"] |= {"rotation": "null", "translation": "null"}
    if layout == "config":
        tables |= {"stereo_1_3": {"rotation": R.tolist(), "translation": T.tolist()}, "charuco": {"rows": 5}}
    else:
        tables = {"cameras": {name[-1]: table for name, table in tables.items()}}
    path = tmp_path / "some.toml"
    path.write_text(tomlkit.dumps(tables))
    keypoints = np.concatenate([views.pixels, views.confidence[..., None]], axis=-1).swapaxes(0, 1)[:, :10]
    for given in (keypoints, keypoints[[0, 2, 3]]):
        found = bodyfit.Take(keypoints=given, keypoint_names=views.names, cameras=path, fps=50).data.views
        assert found.camera_names == ("cam_1", "cam_3", "cam_4")
        np.testing.assert_allclose(found.cameras.positions, views.cameras.positions[[0, 2, 3]], atol=0.02)
    videos = tuple(tmp_path / f"port_{number}.mp4" for number in (1, 2, 3))
    for video in videos:
        video.touch()
    assert gather(Request(inputs=(), videos=videos, cameras=path))[0].source.videos == videos[::2]


def test_caliscopes_own_file_with_unposed_cameras(data):
    rig = read_rig(data / "formats/caliscope_unposed_camera_array.toml")
    assert (rig.unposed, rig.posed.names) == (("cam_4", "cam_5"), ("cam_1", "cam_2", "cam_3", "cam_6"))


def test_a_smaller_video_of_a_vicon_camera_is_a_window_or_a_resized_whole_as_the_rays_show():
    views = simulated("burpee")[0].views
    cameras = views.cameras._replace(size=np.tile([1000.0, 900], (4, 1)))

    def as_recorded(pixels):
        windows = [pixels[..., camera, :, :] - corner for camera, corner in enumerate([(0, 90), (100, 90), (0, 0)])]
        return np.stack([*windows, (pixels[..., 3, :, :] + 0.5) * 0.8 - 0.5], axis=-3)

    rig = Rig(cameras, views.camera_names, np.zeros(4), windowed=True)
    versions = camera_versions(rig, np.array([(1000, 720), (800, 720), (1000, 900), (800, 720)]))
    found = choose_versions(versions, np.concatenate([as_recorded(views.pixels), views.confidence[..., None]], axis=-1))
    np.testing.assert_allclose(project(found, POINTS), as_recorded(project(cameras, POINTS)), atol=1e-6)


def test_no_calibration_can_run_code_or_swell(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    files = {
        "a.pickle": pickle.dumps({"intrinsicMat": Trap()}),
        "a.xcp": b'<!DOCTYPE a [<!ENTITY b "c">]><Cameras>&b;</Cameras>',
        "a.yml": f"names: !!python/object/apply:os.mkdir ['{tmp_path}/sprung']".encode(),
        "b.yml": b"a: &a [1]\nb: [*a, *a]",
        "a.toml": b"[a]\nmatrix = 1",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=name):
            read_rig(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("views", "cameras", "order"),
    [
        ("cam02 cam01", "int_cam01_img int_cam02_img", [1, 0]),
        ("cam10 cam1", "CAM_1 CAM_2 CAM_10", [2, 0]),
        ("Trial3.2125.x Trial3.2124.x", "2124 2125", [1, 0]),
        ("take1_2 take1_1", "cam1 cam2", [1, 0]),
        ("left right", "a b", [0, 1]),
        ("cam0 cam1", "cam1 cam2", [0, 1]),
    ],
)
def test_views_find_their_cameras(views, cameras, order):
    assert camera_order(views.split(), cameras.split()) == order


def test_turned_resized_and_cropped_videos_are_recognised():
    views = simulated("burpee")[0].views
    cameras = views.cameras._replace(size=np.tile([1000.0, 900], (4, 1)))
    rig = Rig(cameras, views.camera_names, np.zeros(4))
    keypoints = np.concatenate([views.pixels, views.confidence[..., None]], axis=-1)
    x = views.pixels[..., 0]
    y = views.pixels[..., 1]
    keypoints[:, 0, :, :2] = np.stack([899 - y, x], -1)[:, 0]
    keypoints[:, 1, :, :2] = np.stack([y, 999 - x], -1)[:, 1]
    keypoints[:, 2, :, :2] = (views.pixels[:, 2] + 0.5) / 2 - 0.5
    found = choose_versions(
        camera_versions(rig, np.array([(900, 1000), (900, 1000), (500, 450), (992, 900)])), keypoints
    )
    x, y = np.moveaxis(project(cameras, POINTS), -1, 0)
    expected = [
        np.c_[899 - y[0], x[0]],
        np.c_[y[1], 999 - x[1]],
        (np.c_[x[2], y[2]] + 0.5) / 2 - 0.5,
        np.c_[x[3], y[3]],
    ]
    np.testing.assert_allclose(project(concatenate_cameras([found]), POINTS), expected, atol=1e-6)
    with pytest.raises(InputError, match="cam1 was calibrated at 1000×900, but its video is 1920×1080"):
        camera_versions(rig, np.tile([1920, 1080], (4, 1)))
    with pytest.raises(InputError, match="can't be matched"):
        camera_order(["left", "right"], rig.names)

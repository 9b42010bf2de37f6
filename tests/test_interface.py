"""The contract: the command line, the Python calls and the fit's file."""

import json
import subprocess
import sys
from contextlib import nullcontext

import cv2
import numpy as np
import pytest
import trimesh
from helpers import command, marker_take, save_c3d, simulated, trc_text
from PIL import Image
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import PARENTS
from bodyfit.cli import main
from bodyfit.cli.app import spread_videos
from bodyfit.geometry.projection import look_at
from bodyfit.render.raster import rasterise
from bodyfit.session import workers


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "ein Ordner, 日本語"
    done = command("demo", "-o", folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_demo_fits_every_exercise_and_ends_with_its_report(demo):
    paths = sorted((demo / "out").glob("*/s01.fit.npz"))
    assert len(paths) == 6
    for path in paths:
        fit = bodyfit.load(path)
        truth = bodyfit.load(demo / "session/truth" / path.parent.name / path.name)
        assert np.linalg.norm(fit.vertices([0, 50]) - truth.vertices([0, 50]), axis=-1).mean() < 0.01
        assert fit.up_axis == "+z"
        assert not fit.status.any()
    assert "Nothing in them looks wrong" in (demo / "out/report/index.html").read_text()


def test_the_simulated_scan_is_the_true_body(demo):
    truth = bodyfit.load(demo / "session/truth/squat/s01.fit.npz")
    points = trimesh.load(demo / "session/s01/scan.ply").vertices
    assert np.ptp(points[:, 2]) == pytest.approx(np.ptp(truth.body.shaped(truth.betas)[:, 1]), abs=0.02)


def test_the_simulator_has_the_standard_faults():
    take, truth = simulated("burpee", seconds=10)
    assert (~take.markers.seen).mean() == pytest.approx(0.03, abs=0.003)
    misses = take.markers.positions - truth.markers
    assert np.sqrt(np.nanmean((misses**2).sum(-1))) == pytest.approx(np.hypot(0.005, 0.001 * np.sqrt(3)), rel=0.05)
    assert 0.5 < (take.views.confidence > 0).mean() < 0.9
    assert len(truth.betas) == 96


def test_a_fit_holds_what_is_promised(demo, body):
    path = demo / "out/burpee/s01.fit.npz"
    file = np.load(path, allow_pickle=False)
    fit = bodyfit.load(path)
    shapes = {"betas": (160,), "poses": (190, 52, 3), "transl": (190, 3), "joints": (190, 52, 3), "joint_names": (52,)}
    shapes |= {"markers": (190, 53, 3), "marker_labels": (53,), "status": (190,), "observed": (190, 52)}
    shapes |= {"joint_error": (190, 52), "floor": (4,), "contact": (190, 14), "contact_names": (14,)}
    shapes |= {"detail": (body.vertex_count, 3), "prop_names": (0,), "prop_observed": (190, 0), "prop_markers": (0, 3)}
    shapes |= {"prop_rotations": (190, 0, 3), "prop_positions": (190, 0, 3)}
    shapes |= {"prop_marker_labels": (0,), "prop_of_marker": (0,)}
    scalars = ("format_version", "model", "settings", "fps", "first_frame", "up_axis")
    assert {key: file[key].shape for key in file} == shapes | dict.fromkeys(scalars, ())
    assert set(json.loads(fit.settings)["inputs"]) == {"markers", "keypoints", "cameras"}
    assert fit.marker_labels[0] == "ARIEL"
    assert fit.vertices(range(3)).shape == (3, fit.faces.max() + 1, 3)

    # SMPL's forward kinematics, from the T-pose.
    rest = t_posed_sites(body, fit.betas, fit.joint_names.tolist()) + body.shaped(fit.betas)[-52]
    turns = [Rotation.from_rotvec(fit.poses[:, 0])]
    joints = [rest[0] + fit.transl]
    for joint, parent in list(enumerate(PARENTS))[1:]:
        joints.append(joints[parent] + turns[parent].apply(rest[joint] - rest[parent]))
        turns.append(turns[parent] * Rotation.from_rotvec(fit.poses[:, joint]))
    np.testing.assert_allclose(np.stack(joints, axis=1), fit.joints, atol=2e-5)


def test_arrays_give_the_same_fit_as_files(demo):
    take = np.load(demo / "out/curls/s01.take.npz")
    session = demo / "session"
    keypoints = np.load(session / "s01/curls/keypoints.npz")["keypoints"]
    cameras = bodyfit.Cameras(*(take[f"camera_{field}"] for field in bodyfit.Cameras._fields))
    arrays = {"labels": take["marker_labels"], "fps": 50, "keypoints": keypoints, "cameras": cameras}
    fit = bodyfit.fit(take["markers"], subject=demo / "out/subjects/s01.toml", **arrays)
    np.testing.assert_allclose(fit.joints, bodyfit.load(demo / "out/curls/s01.fit.npz").joints, atol=2e-4)


def test_views_alone_are_fitted_and_drawn_over_video(demo, tmp_path):
    videos = [tmp_path / f"cam{number}.avi" for number in range(4)]
    for number, path in enumerate(videos):
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 50, (900, 900))
        for frame in range(25):
            writer.write(np.full((900, 900, 3), (60 * number, 0, 10 * frame), np.uint8))
        writer.release()
    session = demo / "session"
    views = ["--keypoints", session / "s01/push_up/keypoints.npz", "--cameras", session / "cameras.toml"]
    assert command("fit", *views, "--video", *videos, "-o", tmp_path / "out").returncode == 0
    path = tmp_path / "out/push_up/subject.fit.npz"
    fit = bodyfit.load(path)
    truth = bodyfit.load(session / "truth/push_up/s01.fit.npz")
    assert np.linalg.norm(fit.joints - truth.joints, axis=-1).mean() < 0.015
    assert (fit.markers.shape, fit.up_axis) == ((100, 0, 3), "+z")
    assert command("render", path, "--frame", 20).returncode == 0
    picture = np.asarray(Image.open(path.with_name("subject.png")))
    np.testing.assert_allclose(picture[len(picture) // 2 + 60, 165], (200, 0, 120), atol=6)


def test_views_that_meet_in_no_order_are_refused(demo):
    keypoints = np.load(demo / "session/s01/burpee/keypoints.npz")["keypoints"]
    keypoints[:2, ..., :2] = keypoints[:2, ..., 1::-1].copy()
    with pytest.raises(bodyfit.InputError, match="don't meet in space"):
        bodyfit.fit(keypoints=keypoints, fps=50, cameras=demo / "session/cameras.toml")


@pytest.fixture(scope="module")
def push_up_joints():
    """As fitted in metres, Z up."""
    take, _ = marker_take("push_up")
    return bodyfit.fit(take.markers.positions, labels=take.markers.labels, fps=take.fps).joints


@pytest.mark.parametrize(("up", "turn"), [("+y", (-np.pi / 2, 0, 0)), ("-z", (np.pi, 0, 0))])
def test_a_trc_in_other_units_and_axes_is_fitted_in_those_axes(tmp_path, push_up_joints, up, turn):
    take, _ = marker_take("push_up")
    rotation = Rotation.from_rotvec(turn).as_matrix()
    (tmp_path / "a.TRC").write_text(trc_text(take.markers.labels, 100 * take.markers.positions @ rotation.T, unit="cm"))
    fit = bodyfit.fit(tmp_path / "a.TRC")
    assert fit.up_axis == up
    assert np.linalg.norm(fit.joints - push_up_joints @ rotation.T, axis=-1)[:, :22].mean() < 0.0005


def test_two_people_in_one_file_get_a_fit_each(tmp_path):
    takes = {name: marker_take("squat", seed)[0].markers for seed, name in enumerate(("Ann", "Bo"))}
    labels = [f"{name}:{label}" for name, markers in takes.items() for label in markers.labels]
    (tmp_path / "duo.trc").write_text(trc_text(labels, np.hstack([m.positions for m in takes.values()]), unit="m"))
    with pytest.raises(bodyfit.InputError, match="fit_session"):
        bodyfit.fit(tmp_path / "duo.trc")
    for outcome in bodyfit.fit_session(tmp_path / "duo.trc", tmp_path / "out", up_axis="Z"):
        assert (
            np.nanmean(np.linalg.norm(outcome.load().markers - takes.pop(outcome.subject).positions, axis=-1)) < 0.005
        )
    assert not takes


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.c3d"], "missing.c3d"),
        (["empty.c3d"], "empty.c3d"),
        (["a.c3d", "--lambda", "body_pior=2"], "Did you mean body_prior"),
        (["a.c3d", "--lambda", "markers=-1"], "from 0"),
        (["a.c3d", "--lambda", "markers=nan"], "finite"),
        (["a.c3d", "--lambda", "markers"], "body_prior=0.1"),
        (["a.c3d", "--lambda", "markers=0"], "turn off all the data"),
        (["a.c3d", "--preset", "papr"], "paper"),
        (["a.c3d", "--only", "b"], "no take called"),
        (["a.c3d", "--frames", "900:"], "has 130 frames"),
        (["a.c3d", "--height", "175"], "height"),
        (["a.c3d", "--up-axis", "w"], "axis"),
        (["a.c3d", "--prior", "empty.c3d"], "empty.c3d"),
        (["a.c3d", "--edit", "swap LKNEE RKNE 1:5"], "Did you mean LKNE"),
        (["a.c3d", "--scheduler", "missing.json"], "missing.json"),
    ],
)
def test_bad_usage_exits_with_2_names_the_cause_and_is_not_kept(tmp_path, monkeypatch, capsys, words, cause):
    save_c3d(tmp_path / "a.c3d")
    (tmp_path / "empty.c3d").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["bodyfit", "fit", *words, "-o", "out"])
    monkeypatch.setattr(workers, "warming_up", nullcontext)  # It would end the workers that other tests reuse.
    with pytest.raises(SystemExit, match=r"^2$"):
        main()
    assert cause in "".join(capsys.readouterr())
    assert not list(tmp_path.glob("out/[!.]*"))


def test_help_imports_nothing_heavy():
    script = "import sys, bodyfit.cli; print({'numpy', 'jax', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_shell_glob_of_videos():
    assert spread_videos(["--video", "a.mp4", "b.MP4", "take.c3d"]) == [
        "--video",
        "a.mp4",
        "--video",
        "b.MP4",
        "take.c3d",
    ]


def test_the_rasteriser_draws_the_nearer_of_two_spheres_at_its_true_size():
    sphere = trimesh.creation.icosphere(4, radius=0.5)
    both = trimesh.util.concatenate([sphere.copy().apply_translation((0, 0, -2)), sphere])
    camera = look_at(np.array([[0, 0, 4.0]]), np.zeros(3), np.array([0, 1, 0]), 400, (160, 120))
    _, depth = rasterise(camera, both.vertices, both.faces)
    assert depth[60, 80] == pytest.approx(3.5, abs=0.002)
    assert np.isfinite(depth).sum() == pytest.approx(np.pi * 400**2 * 0.25 / (16 - 0.25), rel=0.01)

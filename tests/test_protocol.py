"""Benchmarks, their metrics and leaderboards."""

import copy
import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.spatial
from helpers import command, simulated
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.body.joint_sets import H36M, joints_of
from bodyfit.evaluation import metrics
from bodyfit.geometry.rotations import from_axis_angle, to_axis_angle
from bodyfit.io.files import write_arrays

SEEDS = st.integers(0, 2**31)


@pytest.fixture(scope="module")
def bench(fitted_session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    assert bodyfit.make_benchmark(fitted_session, folder, test="bo", samples=8) == {"train": ["ann"], "test": ["bo"]}
    return folder


@pytest.fixture
def score(bench, tmp_path):
    def run(change, truth=bench / "private/truth.json", **options):
        submission = json.loads(truth.read_text())
        for entry in (entry for actions in submission.values() for entry in actions.values()):
            change(entry["persons"][0])
        (tmp_path / "mine.json").write_text(json.dumps(submission))
        return bodyfit.evaluate(tmp_path / "mine.json", truth, tmp_path / "board", **options)[0]

    return run


def edit(kind, key, function, alone=True):
    def change(person):
        person[kind][key] = function(np.array(person[kind][key])).tolist()
        for other in person.keys() - {kind} if alone else ():
            del person[other]

    return change


@given(SEEDS)
def test_procrustes_is_scipys_and_never_mirrors(seed):
    rng = np.random.default_rng(seed)
    true = rng.normal(size=(17, 3))
    predicted = true + rng.normal(0, 0.2, true.shape)
    moved = rng.uniform(0.2, 5) * Rotation.random(rng=rng).apply(predicted) + rng.normal(size=3)
    theirs = np.linalg.norm(np.subtract(*scipy.spatial.procrustes(true, predicted)[:2]), axis=1).mean()
    ours = metrics.procrustes(np.stack([predicted, moved, true * (-1, 1, 1)]), np.stack([true] * 3))[0]
    np.testing.assert_allclose(ours[:2], theirs * np.linalg.norm(true - true.mean(0)))
    assert ours[2] > 0.2


@given(SEEDS)
def test_angles_are_geodesic_and_acceleration_ignores_a_steady_drift(seed):
    first = Rotation.random(5, rng=seed)
    second = Rotation.random(5, rng=seed + 1)
    ours = metrics.angle(first.as_matrix()[None], second.as_matrix()[None])
    np.testing.assert_allclose(ours, np.degrees((first.inv() * second).magnitude()).mean())
    true = np.random.default_rng(seed).normal(size=(6, 17, 3))
    times = np.arange(6)[:, None, None]
    np.testing.assert_allclose(metrics.acceleration(true + 3 * times + times**2 * np.array([0, 3, 4]), true), 10)


def test_the_template_is_blank_and_the_truth_is_in_the_cameras_frame(bench, fitted_session, tmp_path):
    template, truth = (
        json.loads((bench / name).read_text()) for name in ("public/template.json", "private/truth.json")
    )
    other, (person,) = truth["bo"]["squat"].values()
    assert template["bo"]["squat"]["persons"] == [{"joints3d": {"joints3d": np.zeros((8, 17, 3)).tolist()}}]
    take, fit = simulated("squat", 1)
    assert other["video_fr_ids"] == np.linspace(0, len(fit), 8, endpoint=False).astype(int).tolist()
    camera = take.views.cameras.select([take.views.camera_names.index(other["camera"])])
    ankles = fit.joints[other["video_fr_ids"]][:, [7, 8]] @ camera.rotation[0].T + camera.translation
    np.testing.assert_allclose(np.array(person["joints3d"]["joints3d"])[:, [3, 6]], ankles, atol=1e-4)
    bodyfit.make_benchmark(fitted_session, tmp_path, test="bo", samples=8)
    assert (tmp_path / "private/truth.json").read_bytes() == (bench / "private/truth.json").read_bytes()


def test_joint_errors_worked_out_by_hand(score):
    shifted = edit("joints3d", "joints3d", lambda joints: joints + (0, 0.3, 0.4) + 0.034 * np.eye(17, 3, -13))
    row = score(shifted)
    assert (row["translation_mm"], row["mpjpe_mm"]) == pytest.approx((500, 3 * 34 / 17), abs=0.01)
    assert ("mpvpe_mm" in row, row["joints"]) == (False, 17)
    assert score(shifted, joints=14)["mpjpe_mm"] == pytest.approx(3 * 34 / 14, abs=0.01)
    crossed = edit("joints3d", "joints3d", lambda joints: joints[:, [0, 4, 5, 6, 1, 2, 3, *range(7, 17)]])
    with pytest.raises(bodyfit.InputError, match="--right-leg-first"):
        score(crossed)
    assert score(crossed, right_leg_first=True)["mpjpe_mm"] == 0


def test_errors_of_parameters_worked_out_by_hand(score, body):
    def turned(poses, joint):
        poses[:, joint] = to_axis_angle(
            from_axis_angle(np.array([0, np.radians(11), 0])) @ from_axis_angle(poses[:, joint])
        )
        return poses

    whole, head = (
        score(edit("bodyfit", "poses", lambda poses, joint=joint: turned(poses, joint))) for joint in (0, 15)
    )
    assert [
        whole[key] for key in ("mpjae_deg", "pa_mpjae_deg", "pa_mpvpe_mm", "pa_mpjpe_mm", "mpvpe_t_mm")
    ] == pytest.approx([11, 0, 0, 0, 0], abs=0.01)
    assert (whole["mpvpe_mm"] > 30, head["mpjae_deg"]) == (True, pytest.approx(11 / 22, abs=1e-3))
    fit = simulated("squat", 1)[1]
    upright = fit.with_pose(fit.pose(0)._replace(world=np.tile(np.eye(3), (1, 52, 1, 1))))
    meshes = [type(fit)(**vars(upright) | {"betas": betas}) for betas in (fit.betas, 0 * fit.betas)]
    expected = 1000 * np.linalg.norm(meshes[0].vertices(0) - meshes[1].vertices(0), axis=-1).mean()
    assert score(edit("bodyfit", "betas", lambda betas: 0 * betas[:, :3]))["mpvpe_t_mm"] == pytest.approx(
        expected, abs=0.01
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (edit("joints3d", "joints3d", lambda joints: joints[:-1]), r"persons\[0\].joints3d.joints3d` is \(7, 17, 3\)"),
        (edit("joints3d", "joints3d", lambda joints: 1000 * joints), "in metres"),
        (edit("joints3d", "joints3d", lambda joints: 0 * joints), "template"),
        (edit("joints3d", "joints3d", lambda joints: np.nan * joints), "NaN, in row 0"),
        (lambda person: person["bodyfit"].pop("transl"), "bodyfit.transl` is missing"),
    ],
)
def test_a_malformed_submission_is_refused_with_its_take_and_field(score, change, cause):
    with pytest.raises(bodyfit.InputError, match=rf"mine\.json: bo/curls: .*{cause}"):
        score(change)


def test_people_are_matched_and_misses_and_swaps_counted(tmp_path):
    one = joints_of(simulated("squat")[1], H36M)[:10]
    truth = np.stack([one, one + np.array([1, 0, 0])], axis=1)
    predicted = np.concatenate([truth[:6], truth[6:, ::-1]])
    predicted[2, 0] = np.nan
    for name, joints in (("truth", truth), ("mine", predicted)):
        np.savez(tmp_path / f"{name}.npz", joints=joints)
    (row,) = bodyfit.evaluate(tmp_path / "mine.npz", tmp_path / "truth.npz", tmp_path)
    assert [row[key] for key in ("mpjpe_mm", "misses", "identity_swaps", "accel_mm_per_frame2")] == [0, 1, 2, 0]


def test_the_leaderboard_of_hum4d_folders_shows_ties_and_motion_types(tmp_path, rng, browser):
    joints = simulated("squat")[1].joints[:30, :24]
    for number in range(8):
        for name, noise in {"truth": 0, "<b>good": 0.02 + 0.002 * (-1) ** number, "=alike": 0.02, "bad": 0.05}.items():
            path = tmp_path / name / ("ID Swap", "Jittering")[number % 2] / f"Group Spin/take_{number}.npz"
            write_arrays(path, {"keypoints3d": joints + rng.normal(0, noise, joints.shape)})
    done = command(
        "eval",
        *(tmp_path / name for name in ("bad", "<b>good", "=alike")),
        "--truth",
        tmp_path / "truth",
        "-o",
        tmp_path / "o",
    )
    assert "on 24 joints" in done.stdout, done.stderr
    rows = list(csv.DictReader((tmp_path / "o/leaderboard.csv").open()))
    assert [row["tied_with_above"] for row in rows] == ["", "True", "False"]
    assert {row["method"] for row in rows} == {"<b>good", "'=alike", "bad"}
    browser.get((tmp_path / "o/index.html").as_uri())
    assert all(
        text in browser.find_element("tag name", "main").text for text in ("<b>good", "a tie", "ID Swap", "Group Spin")
    )
    (tmp_path / "bad/Jittering/Group Spin/take_3.npz").unlink()
    with pytest.raises(bodyfit.InputError, match="take_3 is missing"):
        bodyfit.evaluate(tmp_path / "bad", tmp_path / "truth", tmp_path / "o")


def test_fit3ds_release_serves_as_truth_with_its_repetitions(fitted_session, model_file, tmp_path, score):
    options = {"model": model_file("smplx"), "test": "bo", "samples": 5}
    bodyfit.export(fitted_session, tmp_path / "train", format="fit3d", model=options["model"], only="bo/squat")
    (tmp_path / "train/bo/rep_ann.json").write_text('{"squat": [3, 90]}')
    bodyfit.make_benchmark(tmp_path / "train", tmp_path / "b", **options)
    truth = tmp_path / "b/private/truth.json"
    assert json.loads(truth.read_text())["bo"]["squat"]["other"]["repetitions"] == [3, 90]
    row = score(edit("smplx", "transl", copy.copy), truth, model=options["model"])
    assert [row[key] for key in ("translation_mm", "mpjpe_mm", "mpvpe_mm")] == pytest.approx([0, 0, 0], abs=0.3)


def test_samples_are_spread_over_the_whole_take_and_the_dense_track_scores_motion(fitted_session, tmp_path, score):
    bodyfit.make_benchmark(fitted_session, tmp_path / "b", test="bo", samples=80, dense=True)
    sparse, dense = (json.loads((tmp_path / f"b/private/{name}.json").read_text()) for name in ("truth", "truth_dense"))
    count = len(simulated("squat", 1)[1])
    frames = sparse["bo"]["squat"]["other"]["video_fr_ids"]
    assert (len(frames), frames[0], set(np.diff([*frames, count]))) == (80, 0, {1, 2})
    assert dense["bo"]["squat"]["other"]["video_fr_ids"] == list(range(count))

    def shaking(joints):
        joints[:, 16, 0] += 0.017 * (-1) ** np.arange(len(joints))
        return joints

    row = score(edit("joints3d", "joints3d", shaking), tmp_path / "b/private/truth_dense.json")
    expected = {"mpjpe_mm": 1, "velocity_mm_per_s": 2 * 50, "accel_mm_per_frame2": 4, "accel_m_per_s2": 0.004 * 50**2}
    assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert "velocity_mm_per_s" not in score(edit("joints3d", "joints3d", shaking), tmp_path / "b/private/truth.json")


def test_everyone_in_a_take_is_in_its_one_sequence(pair_session, tmp_path, monkeypatch):
    shutil.copytree(pair_session, tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    bodyfit.review("out", "ann/squat", "rejected", "0:20")
    bodyfit.make_benchmark("out", "b", test=["ann", "bo"], samples=4, pseudonyms=True)
    ((subject, takes),) = json.loads(Path("b/private/truth.json").read_text()).items()
    known = [np.isfinite(person["joints3d"]["joints3d"]).all((1, 2)).tolist() for person in takes["squat"]["persons"]]
    assert known == [[False, False, True, True], [True] * 4]
    assert subject in ("p01", "p02")
    assert all(
        Path("b/public/images", name).exists() and name[:3] == subject for name in takes["squat"]["other"]["images"]
    )
    (row,) = bodyfit.evaluate("b/private/truth.json", "b/private/truth.json", "board")
    assert (row["mpvpe_mm"], row["misses"]) == (0, 0)


def test_the_papers_analysis_worked_out_by_hand(tmp_path):
    """One wrist is off by 17 times each error, which makes that error the MPJPE."""
    joints = joints_of(simulated("squat")[1], H36M)[:3]
    errors_mm = {"truth": [0, 0, 0, 0], "base": [40, 10, 30, 20], "tuned": [25, 9, 26, 12], "guess": [70, 50, 40, 10]}
    for method, errors in errors_mm.items():
        for exercise, error in zip("abcd", errors, strict=True):
            write_arrays(tmp_path / method / f"{exercise}.npz", {"joints": joints + 0.017 * error * np.eye(17, 3, -16)})
    methods = [tmp_path / name for name in ("base", "tuned", "guess")]
    options = {"trained_on_data": "tuned", "own_intrinsics": "guess"}
    rows = bodyfit.evaluate(methods, tmp_path / "truth", tmp_path / "o", gain=("tuned", "base"), **options)
    assert [(row["method"], row["trained_on_data"], row["true_intrinsics"]) for row in rows] == [
        ("tuned", True, True),
        ("base", False, True),
        ("guess", False, False),
    ]
    assert [(row["against_above"], row["tied_with_above"]) for row in rows[1:]] == [
        ("too few sequences to test", False)
    ] * 2
    assert "a tie" not in (tmp_path / "o/index.html").read_text()
    difficulty, gain = (list(csv.DictReader((tmp_path / f"o/{name}.csv").open())) for name in ("difficulty", "gain"))
    assert [(row["exercise"], float(row["mpjpe_mm"])) for row in difficulty] == [
        ("a", 45),
        ("c", 32),
        ("b", 23),
        ("d", 14),
    ]
    assert [(row["exercise"], float(row["gain_mm"])) for row in gain] == [("a", 15), ("c", 4), ("d", 8), ("b", 1)]
    assert float(gain[0]["correlation"]) == pytest.approx(np.corrcoef([40, 30, 20, 10], [15, 4, 8, 1])[0, 1], abs=1e-3)
    rows = bodyfit.evaluate(methods[::-1], tmp_path / "truth", tmp_path / "o", sort="translation_mm", **options)
    assert (rows[-1]["method"], rows[-1]["rank"]) == ("guess", None)
    with pytest.raises(bodyfit.InputError, match="Did you mean tuned"):
        bodyfit.evaluate(methods, tmp_path / "truth", tmp_path / "o", trained_on_data="tunde")

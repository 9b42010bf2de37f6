import pickle

import ezc3d
import numpy as np
import pytest
from helpers import marker_take, save_c3d, simulated, trc_text, true_subject

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.cleanup.markers import subjects_in
from bodyfit.cleanup.views import resampled, views_of
from bodyfit.io import files
from bodyfit.io.c3d import read_c3d
from bodyfit.io.cameras_toml import read_cameras, write_cameras
from bodyfit.io.fit_npz import read_fit, write_fit
from bodyfit.io.keypoints_npz import KeypointFile, read_keypoints
from bodyfit.io.subject_toml import read_subject, write_subject
from bodyfit.io.trc import read_trc
from bodyfit.simulation.recording import CAMERA_NAMES, standard_cameras

LABELS = ("C7", "L ASI", "RASI")
POSITIONS = np.array([[[1.5, 2, 3], [4, 5, 6], [7, 8, 9]], [[1, 2, 3], [np.nan] * 3, [-7.25, 8, 9]]] * 2)
TRC = trc_text(LABELS, POSITIONS)


def known_markers(body, file):
    return subjects_in(body, file, "take.c3d", lambda _: None)


def assert_as_ezc3d_reads(path):
    ours, theirs = read_c3d(path), ezc3d.c3d(str(path))
    count = len(ours.markers.labels)
    assert list(ours.markers.labels) == theirs["parameters"]["POINT"]["LABELS"]["value"][:count]
    assert (ours.fps, ours.first_frame) == (
        theirs["header"]["points"]["frame_rate"],
        theirs["header"]["points"]["first_frame"] + 1,
    )
    np.testing.assert_allclose(ours.markers.positions, theirs["data"]["points"][:3].T[:, :count], atol=1e-3)


def test_a_written_c3d_reads_as_ezc3d_reads_it(tmp_path):
    path = save_c3d(tmp_path / "a.c3d")
    assert_as_ezc3d_reads(path)
    np.testing.assert_allclose(
        read_c3d(path).markers.positions, 1000 * marker_take("squat")[0].markers.positions, atol=1e-3
    )


@pytest.mark.parametrize(
    "name", ["vicon53/squat", "pig_pycgm/Movement_trial", "optitrack_ktk/kinematics_tennis_serve_nan"]
)
def test_real_c3d_files_read_as_ezc3d_reads_them(data, name):
    assert_as_ezc3d_reads(data / "markers" / f"{name}.c3d")


def test_a_c3d_of_more_than_255_points(tmp_path, rng):
    file = ezc3d.c3d()
    file["parameters"]["POINT"]["RATE"]["value"] = [100]
    file["parameters"]["POINT"]["LABELS"]["value"] = [f"P{number}" for number in range(300)]
    file["data"]["points"] = rng.normal(size=(4, 300, 5))
    file.write(str(tmp_path / "a.c3d"))
    assert read_c3d(tmp_path / "a.c3d").markers.labels[299] == "P299"


@pytest.mark.parametrize("keep", [0, 1, 300, 700, 0.5])
def test_a_cut_c3d_is_refused_by_name(tmp_path, keep):
    path = save_c3d(tmp_path / "cut.c3d")
    whole = path.read_bytes()
    path.write_bytes(whole[: keep if isinstance(keep, int) else len(whole) // 2])
    with pytest.raises(InputError, match=r"cut\.c3d"):
        read_c3d(path)


@pytest.mark.parametrize(
    "text",
    [
        TRC,
        "\ufeff" + TRC.replace("\n", "\r\n"),
        TRC.replace("\t", ","),
        TRC.replace("\t", ";").replace(".", ","),
        "My session\n\n" + TRC.replace("\n", "\n\t\t\n"),
        TRC.replace("DataRate", "DATARATE").replace("Units", "units").replace("\n", "\t\t\n"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split("\t")) for line in TRC.splitlines()),
        TRC.replace("3.00000\t\t\t", "3.00000\tNaN\tnan\t#N/A"),
    ],
)
def test_a_trc_as_people_save_it(tmp_path, text):
    (tmp_path / "a.trc").write_bytes(text.encode())
    file = read_trc(tmp_path / "a.trc")
    assert (file.markers.labels, file.fps, file.unit, file.first_frame) == (LABELS, 50, "mm", 1)
    np.testing.assert_array_equal(file.markers.positions, POSITIONS)


def test_frames_left_out_of_a_trc_keep_their_place(tmp_path):
    (tmp_path / "a.trc").write_text(TRC.replace("\n4\t0.060", "\n6\t0.100"))
    assert read_trc(tmp_path / "a.trc").markers.seen.any(1).tolist() == [True, True, True, False, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "DataRate"),
        (TRC[: TRC.index("\n4\t")], "ends after 3 of its 4"),
        (TRC.replace("-7.25000", "oops"), "line 8.*oops"),
        (TRC.replace("\t\t\tRASI", ""), "line 7 has 11 columns"),
        (TRC.replace("\n3\t", "\n2\t"), "count upward"),
    ],
)
def test_a_bad_trc_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.trc").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.trc.*{cause}"):
        read_trc(tmp_path / "bad.trc")


@pytest.mark.parametrize(
    ("scale", "unit"), [(1, "m"), (1000, "MM "), (1000, ""), (100, ""), (1 / 0.0254, ""), (1, "mm")]
)
def test_any_unit_gives_metres(body, scale, unit):
    markers = marker_take("squat")[0].markers
    file = MarkerFile(Markers(markers.labels, np.nan_to_num(markers.positions) * scale), 50, unit=unit)
    np.testing.assert_allclose(known_markers(body, file)[""].positions, markers.positions, atol=1e-5)


def test_prefixes_part_subjects_and_other_points_are_left_out(body):
    markers = marker_take("squat")[0].markers
    labels = [f"{name}:{label.lower()}" for name in ("Ann", "Bo") for label in markers.labels] + [
        "Bat:C7",
        "Ann:LKneeAngles",
        "*3",
    ]
    positions = np.concatenate([markers.positions, markers.positions + 1, markers.positions[:, :3]], axis=1)
    found = known_markers(body, MarkerFile(Markers(tuple(labels), positions), 50))
    assert {name: len(own.labels) for name, own in found.items()} == {"Ann": 53, "Bo": 53}


def test_another_marker_set_is_refused_though_it_shares_some_names(body):
    markers = marker_take("squat")[0].markers
    labels = (*markers.labels[:8], *(f"cluster{number}" for number in range(45)))
    with pytest.raises(InputError, match="known labels"):
        known_markers(body, MarkerFile(Markers(labels, markers.positions), 50))


def test_left_handed_axes_are_refused(body):
    markers = marker_take("burpee")[0].markers
    with pytest.raises(InputError, match="mirror image"):
        known_markers(body, MarkerFile(Markers(markers.labels, markers.positions * (1, -1, 1)), 50))


def test_a_repeated_label_is_merged_or_refused(body):
    markers = marker_take("squat")[0].markers
    positions = np.concatenate([markers.positions, markers.positions[:, :1] + 0.1], axis=1)
    file = MarkerFile(Markers((*markers.labels, markers.labels[0]), positions), 50)
    with pytest.raises(InputError, match="both labelled ARIEL"):
        known_markers(body, file)
    positions[:, -1], positions[60:, 0], positions[:60, -1] = markers.positions[:, 0], np.nan, np.nan
    np.testing.assert_array_equal(known_markers(body, file)[""].positions, markers.positions)


def test_cameras_come_back_as_written(tmp_path):
    write_cameras(tmp_path / "a.toml", standard_cameras(), CAMERA_NAMES)
    cameras, names = read_cameras(tmp_path / "a.toml")
    assert names == CAMERA_NAMES
    for found, expected in zip(cameras, standard_cameras(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    for old, new, cause in (("fisheye = false", "fisheye = true", "pinhole"), ("rotation", "turn", "rotation")):
        (tmp_path / "b.toml").write_text((tmp_path / "a.toml").read_text().replace(old, new))
        with pytest.raises(InputError, match=rf"b\.toml.*{cause}"):
            read_cameras(tmp_path / "b.toml")


@pytest.mark.parametrize(
    ("shape", "value", "cause"),
    [
        ((3, 5, 75, 3), (400, 400, 1), "3 views.*4 cameras"),
        ((4, 5, 25, 3), (400, 400, 1), "order of its 25 keypoints"),
        ((4, 5, 2, 75, 3), (400, 400, 1), "2 people"),
        ((4, 5, 75, 3), (0.4, 0.4, 1), "in pixels"),
        ((4, 5, 75, 2), (400, 400), "must be"),
    ],
)
def test_doubtful_keypoints_are_refused(shape, value, cause):
    with pytest.raises(InputError, match=cause):
        views_of(KeypointFile(np.broadcast_to(value, shape), 50), standard_cameras(), CAMERA_NAMES, "k.npz", print)


def test_views_move_to_the_markers_clock():
    views = simulated("squat")[0].views
    faster = resampled(views, 50, 100, 300)
    both = (views.confidence[10] > 0) & (views.confidence[11] > 0)
    np.testing.assert_allclose(faster.pixels[20], views.pixels[10])
    np.testing.assert_allclose(faster.pixels[21][both], views.pixels[10:12].mean(0)[both], atol=1e-3)
    np.testing.assert_array_equal(faster.confidence[21] > 0, both)
    assert not faster.confidence[259:].any()


def test_no_npz_can_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "a.npz", keypoints=np.array([Trap()]), fps=50)
    (tmp_path / "b.npz").write_bytes(pickle.dumps(Trap()))
    for name in ("a.npz", "b.npz"):
        for reader in (read_keypoints, read_fit):
            with pytest.raises(InputError, match=name):
                reader(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_INPUT", 100_000)
    np.savez_compressed(tmp_path / "a.npz", keypoints=np.zeros(100_000), fps=50)
    with pytest.raises(InputError, match="holds more than"):
        read_keypoints(tmp_path / "a.npz")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(ZeroDivisionError), files.writing(tmp_path / "a") as handle:
        handle.write(b"new" * (1 // 0))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_subject_comes_back_as_written_and_mistakes_are_named(body, tmp_path):
    path = tmp_path / "s.toml"
    subject = true_subject().changed(name='a "b"\nc', rigid_distances_mm={"C7 T10": 250.0})
    write_subject(path, body, subject)
    assert read_subject(path, body) == subject
    text = path.read_text()
    for old, new, cause in (('"c7"', '"c8"', "Did you mean c7"), ("wand =", "wnad =", "Did you mean wand")):
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=cause):
            read_subject(path, body)


def test_a_fit_from_a_newer_release_is_refused(tmp_path):
    write_fit(tmp_path / "a.npz", simulated("squat")[1])
    np.savez(tmp_path / "b.npz", **dict(np.load(tmp_path / "a.npz")) | {"format_version": 2})
    with pytest.raises(InputError, match="newer"):
        read_fit(tmp_path / "b.npz")

import pickle
import re

import c3d
import ezc3d
import numpy as np
import pytest
from helpers import marker_take, save_c3d, simulated, trc_text, true_subject, unmeasured

from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Layout
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.cleanup.labels import tidy_labels
from bodyfit.cleanup.markers import people_in
from bodyfit.io import files
from bodyfit.io.c3d import read_c3d, write_c3d
from bodyfit.io.fbx import read_fbx
from bodyfit.io.fit_npz import read_fit, write_fit
from bodyfit.io.keypoints_npz import read_keypoints
from bodyfit.io.marker_exports import is_marker_export, read_marker_export
from bodyfit.io.subject_toml import read_subject, write_subject
from bodyfit.io.toml_records import editing_toml
from bodyfit.io.trc import read_trc

LABELS = ("C7", "L ASI", "RASI")
POSITIONS = np.array([[[1.5, 2, 3], [4, 5, 6], [7, 8, 9]], [[1, 2, 3], [np.nan] * 3, [-7.25, 8, 9]]] * 2)
TRC = trc_text(LABELS, POSITIONS)


def known_markers(body, file):
    return people_in(body, tidy_labels(file), Layout(), "take.c3d", lambda _: None)[0]


def assert_as_ezc3d_reads(path):
    ours = read_c3d(path)
    theirs = ezc3d.c3d(str(path))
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


@pytest.mark.parametrize("sample", ["sample01", "sample02", "sample08"])
def test_every_encoding_of_a_conformance_sample_gives_the_same_points(data, sample):
    paths = sorted((data / "c3d_conformance" / sample).glob("*.[cC]3[dD]"))
    assert len(paths) > 3
    for path in paths:
        ours = read_c3d(path)
        first = read_c3d(paths[0])
        assert (ours.markers.labels, ours.fps) == (first.markers.labels, first.fps)
        np.testing.assert_allclose(ours.markers.positions, first.markers.positions, atol=0.3)
        with path.open("rb") as handle:
            theirs = np.array([points for _, points, _ in c3d.Reader(handle).read_frames()])
        np.testing.assert_allclose(
            ours.markers.positions, np.where(theirs[..., 3:4] < 0, np.nan, theirs[..., :3]), atol=1e-3
        )


def test_the_vendors_files_hold_bodies_of_human_size(data, body):
    paths = sorted((data / "c3d_conformance/vendors").glob("*.c3d"))
    assert len(paths) == 5
    for path in paths:
        notes = []
        people, unnamed, metres = people_in(body, tidy_labels(read_c3d(path)), Layout(), "", notes.append)
        assert (len(people), metres) == (1, 0.001)
        assert max(len(people[""].labels), len(unnamed.labels)) >= 25


def test_a_c3d_of_more_than_65535_frames_with_its_filled_samples_flagged(tmp_path, rng):
    markers = Markers(("A",), rng.normal(size=(66_000, 1, 3)).astype(np.float32))
    filled = np.zeros((66_000, 1), bool)
    filled[1] = True
    write_c3d(tmp_path / "a.c3d", markers, 120, 7, filled)
    file = read_c3d(tmp_path / "a.c3d")
    np.testing.assert_allclose(file.markers.positions, 1000 * markers.positions, atol=1e-3)
    assert file.first_frame == 7
    assert unmeasured(tmp_path / "a.c3d", 3)[:, 0].tolist() == [False, True, False]


def export_text(kind):
    def rows(start, separator=",", scale=1, missing=""):
        cells = [[missing if np.isnan(x) else f"{x * scale:g}" for x in row.ravel()] for row in POSITIONS]
        return "".join(separator.join([*start(frame), *row]) + "\n" for frame, row in enumerate(cells))

    names = ",,,".join(LABELS) + ",,"
    axes = ",".join("XYZ" * 3)
    if kind == "nexus":
        devices = "Devices\n1000\n,,Plate\nFrame,Sub Frame,Fx\n,,N\n1,0,3\n\n"
        head = f"Trajectories\n50\n,,{names}\nFrame,Sub Frame,{axes}\n,,{','.join(['mm'] * 9)}\n"
        return devices + head + rows(lambda frame: (str(frame + 1), "0")) + "\nJoints\n50\n"
    if kind == "old nexus":
        return f"Title\nDate:\n\nTRAJECTORIES\n50,Hz\n,{names}\nField #,{axes}\n" + rows(
            lambda frame: (str(frame + 1),)
        )
    if kind == "motive":
        head = "Format Version,1.23,Export Frame Rate,50,Total Exported Frames,4,Length Units,Millimeters\n\n"
        head += f",Type,Bone,Bone,Bone,{','.join(['Marker'] * 9)}\n,Name,Hip,Hip,Hip,{','.join(np.repeat(LABELS, 3))}\n"
        return head + f"Frame,Time (Seconds),X,Y,Z,{axes}\n" + rows(lambda frame: (str(frame + 1), "0", "1", "2", "3"))
    head = "NO_OF_FRAMES\t4\nFREQUENCY\t50\nMARKER_NAMES\t" + "\t".join(LABELS) + "\n"
    if kind == "bare qualisys":
        return head + rows(lambda _: (), "\t", missing="NULL")
    titles = "Frame\tTime\t" + "\t".join(f"{label} {axis}" for label in LABELS for axis in "XYZ") + "\n"
    return head + titles + rows(lambda frame: (str(frame + 1), "0.0"), "\t", missing="NULL")


@pytest.mark.parametrize("kind", ["nexus", "old nexus", "motive", "qualisys", "bare qualisys"])
def test_every_text_export_gives_the_same_take_however_it_was_saved(tmp_path, kind):
    text = export_text(kind)
    path = tmp_path / "a.csv"
    european = text.replace(",", ";").replace("\t", ";").replace(".", ",")
    for variant in (text, "\ufeffMy take\r\n" + text.replace("\n", "\r\n\r\n"), european, text.replace(",", "\t")):
        path.write_bytes(variant.encode())
        file = read_marker_export(path)
        assert is_marker_export(path)
        assert (file.markers.labels, file.fps, file.unit, file.first_frame) == (LABELS, 50, "mm", 1)
        np.testing.assert_array_equal(file.markers.positions, POSITIONS)
    path.write_text("take,residual\nwalk,3\n")
    assert not is_marker_export(path)


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("vicon_Sample_Static.csv", (275, 141), 174.5749),
        ("vicon_nexus_trajectories.csv", (580, 51), 44.1628),
        ("motive_1.23_rigid_body.csv", (499, 4), 3.833445),
        ("qualisys_hand_arm.tsv", (6000, 21), 110.406),
    ],
)
def test_real_text_exports(data, name, shape, first):
    positions = read_marker_export(data / "markers/text_exports" / name).markers.positions
    assert (positions.shape[:2], positions[0, 0, 0]) == (shape, pytest.approx(first, abs=1e-3))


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
    ("text", "rows", "note"),
    [
        (TRC[: TRC.index("\n4\t") + 1], [0, 1, 2], "3 rows, where its header says 4"),
        (TRC.replace("\n50\t", "\n100\t"), [0, 1, 2, 3], "at 50 Hz. Its header says 100 Hz"),
        (TRC.replace("\n3\t", "\n2\t"), [0, 1, 2, 3], "placed by their times"),
        (TRC.replace("\t0.060", "\t0.200"), [0, 1, 2, 10], "placed by their times"),
        (TRC.replace("\n50\t", "\n50\t\t"), [0, 1, 2, 3], "^$"),
        (re.sub(r"\t0\.0(\d0)\t", r"\t\1\t", TRC), [0, 1, 2, 3], "^$"),
    ],
)
def test_a_stale_trc_header_gives_way_to_the_rows_as_in_opensim(tmp_path, text, rows, note):
    (tmp_path / "a.trc").write_text(text)
    file = read_trc(tmp_path / "a.trc")
    assert (file.fps, file.unit, np.flatnonzero(file.markers.seen.any(1)).tolist()) == (50, "mm", rows)
    assert re.search(note, "".join(file.notes))


def test_opensims_own_cropped_trc(data):
    file = read_trc(data / "formats/opensim_walk_free_01.trc")
    assert (file.markers.positions.shape, file.fps, file.first_frame) == ((73, 41, 3), 60, 185)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("walk\n", "DataRate"),
        (TRC[:-12], "middle of line 10"),
        (TRC.replace("\t0.020", "\t0.090").replace("\n50\t", "\n100\t"), "times.*suit neither"),
        (TRC.replace("\tY2", ""), "three columns"),
        (TRC[: TRC.index("\n1\t")], "ends after its header"),
        (TRC.replace("-7.25000", "oops"), "line 8.*oops"),
        (TRC.replace("\t\t\tRASI", "").replace("\tX3\tY3\tZ3", ""), "line 7 has 11 columns"),
        (re.sub(r"\n\d\t[\d.]+", "\n1\t0", TRC), "count upward"),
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


def test_a_subjects_name_may_be_joined_by_an_underscore(body):
    markers = marker_take("squat")[0].markers
    file = MarkerFile(Markers(tuple(f"Skeleton_01_{label}" for label in markers.labels), markers.positions), 50)
    assert {name: own.labels for name, own in known_markers(body, file).items()} == {"Skeleton_01": markers.labels}


def test_a_prop_is_no_body(body):
    markers = marker_take("squat")[0].markers
    with pytest.raises(InputError, match="holds no body"):
        known_markers(body, MarkerFile(Markers(tuple("abcde"), markers.positions[:, :5]), 50))


def test_left_handed_axes_are_refused(body):
    markers = marker_take("burpee")[0].markers
    with pytest.raises(InputError, match="mirror image"):
        known_markers(body, MarkerFile(Markers(markers.labels, markers.positions * (1, -1, 1)), 50))


def test_a_repeated_label_is_one_marker_in_pieces_or_two_markers(body):
    markers = marker_take("squat")[0].markers
    positions = np.concatenate([markers.positions, markers.positions[:, :1] + 0.1], axis=1)
    file = MarkerFile(Markers((*markers.labels, markers.labels[0]), positions), 50)
    assert known_markers(body, file)[""].labels == (*markers.labels, "ARIEL~2")
    positions[:, -1] = markers.positions[:, 0]
    positions[60:, 0] = np.nan
    positions[:60, -1] = np.nan
    np.testing.assert_array_equal(known_markers(body, file)[""].positions, markers.positions)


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
    write_subject(path, subject)
    assert read_subject(path) == subject
    text = path.read_text()
    for old, new, cause in (('"c7"', '"c8"', "Did you mean c7"), ("wand =", "wnad =", "Did you mean wand")):
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=cause):
            read_subject(path)


def test_a_fit_from_a_newer_release_is_refused(tmp_path):
    write_fit(tmp_path / "a.npz", simulated("squat")[1])
    np.savez(tmp_path / "b.npz", **dict(np.load(tmp_path / "a.npz")) | {"format_version": 2})
    with pytest.raises(InputError, match="newer"):
        read_fit(tmp_path / "b.npz")


def test_an_edit_to_a_toml_file_keeps_the_rest_as_typed(tmp_path):
    path = tmp_path / "a.toml"
    typed = b'# Mine\r\n[markers]\r\n"R.Knee" = { site = "knee",   offset_mm = [0, 0, 0] }  # taped\r\n'
    path.write_bytes(typed)
    with pytest.raises(KeyError), editing_toml(path) as document:
        document["markers"]["R.Knee"]["site"] = document["missing"]
    with editing_toml(path) as document:
        document["markers"]["R.Knee"]["offset_mm"] = [1.5, 2.0, 3.0]
    assert path.read_bytes() == typed.replace(b"[0, 0, 0]", b"[1.5, 2.0, 3.0]")


SWINGING_LEG = """; FBX 7.4.0 project file
FBXHeaderExtension: { FBXVersion: 7400 }
GlobalSettings: { Properties70: {
    P: "UnitScaleFactor", "double", "Number", "", 1
    P: "TimeMode", "enum", "", "", 6
} }
Objects: {
    Model: 1, "Model::hip", "LimbNode" { Properties70: { P: "Lcl Translation", "Lcl Translation", "", "A", 0, 90, 0 } }
    Model: 2, "Model::knee", "LimbNode" { Properties70: { P: "Lcl Translation", "Lcl Translation", "", "A", 0,-40,0 } }
    AnimationStack: 3, "AnimStack::swing", "" { Properties70: {
        P: "LocalStart", "KTime", "Time", "", 0
        P: "LocalStop", "KTime", "Time", "", 46186158000
    } }
    AnimationLayer: 4, "AnimLayer::base", "" { }
    AnimationCurveNode: 5, "AnimCurveNode::R", "" { }
    AnimationCurve: 6, "AnimCurve::", "" {
        KeyTime: *2 { a: 0, 46186158000 }
        KeyValueFloat: *2 { a: 0, 90 }
        KeyAttrFlags: *1 { a: 4 }
        KeyAttrDataFloat: *4 { a: 0, 0, 0, 0 }
        KeyAttrRefCount: *1 { a: 2 }
    }
}
Connections: {
    C: "OO", 1, 0
    C: "OO", 2, 1
    C: "OO", 4, 3
    C: "OO", 5, 4
    C: "OP", 5, 1, "Lcl Rotation"
    C: "OP", 6, 5, "d|Z"
}
"""


def test_an_fbx_animation_is_sampled_at_its_rate_in_metres(tmp_path):
    """The hip turns a quarter about z in one second, at 30 Hz and in centimetres."""
    (tmp_path / "leg.fbx").write_text(SWINGING_LEG)
    angles = np.linspace(0, np.pi / 2, 31)
    knee = np.column_stack([0.4 * np.sin(angles), 0.9 - 0.4 * np.cos(angles), 0 * angles])
    motions = read_fbx(tmp_path / "leg.fbx")
    assert [(motion.fps, motion.names[1:]) for motion in motions] == [(30, ("hip", "knee"))] * 3
    for motion in motions:
        np.testing.assert_allclose(motion.positions[:, 2], knee, atol=1e-6)
        np.testing.assert_allclose(motion.turns[:, 1] @ motion.offsets[2], knee - (0, 0.9, 0), atol=1e-6)

"""Damaged, contradictory and oversized inputs get an error that names them, or the right result."""

import io
import json
import os
import pickle
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import cv2
import ezc3d
import numpy as np
import pytest
import trimesh
from helpers import marker_take, save_c3d, simulated, trc_text
from PIL import Image
from test_cameras import written
from test_formats import LABELS, POSITIONS, TRC, export_text, known_markers

import bodyfit
from bodyfit.body.model import ASSETS
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.capture.subject import Layout, LayoutEntry
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.cleanup.markers import people_in
from bodyfit.io.bvh import read_bvh
from bodyfit.io.c3d import read_c3d, write_c3d
from bodyfit.io.cameras import read_rig
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.depth_images import depth_images
from bodyfit.io.edits_txt import read_edits
from bodyfit.io.fit_npz import read_fit
from bodyfit.io.keypoints_json import read_json_keypoints
from bodyfit.io.marker_exports import read_marker_export
from bodyfit.io.scans import read_scan
from bodyfit.io.subject_toml import read_subject
from bodyfit.io.take_npz import read_stored_take
from bodyfit.io.trc import read_trc
from bodyfit.io.video import Footage
from bodyfit.pipeline.prior_files import load_priors
from bodyfit.pipeline.sources import Source, read_motion_markers
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.survey import survey_take
from bodyfit.training.poses import clips_in

ODD_VALUES = (b"0", b"-1", b"nan", b"inf", b"1e308", b"1e-30", b"999999999", b"", b"[]", b'""')
OPENPOSE = json.dumps({"people": [{"pose_keypoints_2d": [5.0, 6.0, 0.9] * 25}]})


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A folder with a small, sound file of each kind."""
    folder = tmp_path_factory.mktemp("sound")
    shutil.unpack_archive(Path(__file__).parent / "released/0.2.0.zip", folder)
    markers = read_c3d(folder / "session/s01/squat/markers.c3d").markers
    texts = {f"{kind}.csv": export_text(kind) for kind in ("nexus", "motive", "qualisys")}
    texts |= {"a.trc": trc_text(markers.labels, markers.positions), "openpose.json": OPENPOSE}
    for name, text in (texts | {"a.edits.txt": "swap LKNE RKNE 1:3\nmove LTHI 2: 12 -30 4\n"}).items():
        (folder / name).write_text(text)
    for kind in ("anipose", "qualisys", "panoptic", "easymocap", "opencap 4"):
        written(kind, folder)
    bodyfit.export(folder / "out/squat/s01.fit.npz", folder / "a.bvh")
    trimesh.creation.icosphere(1).export(folder / "a.ply")
    return folder


def as_take(path):
    return survey_take(Source(name="a", markers=path))


def damaged(content, is_npz, rng):
    if is_npz:
        arrays = dict(np.load(io.BytesIO(content)))
        stream = io.BytesIO()
        array = arrays[key := rng.choice(list(arrays))]
        changes = (array[None], array.T, array.ravel()[:0], array.ravel()[1:], np.full(array.shape, np.nan))
        np.savez(stream, **arrays | {key: changes[rng.integers(len(changes))]})
        return stream.getvalue()
    at = rng.integers(min(len(content), rng.choice([30, 700, 10**6])))
    numbers = list(re.finditer(rb"[\d.]+", content))
    number = numbers[rng.integers(min(len(numbers), rng.choice([10, 10**6])))]
    return (
        content[:at],
        content[:at] + content[at + rng.integers(1, 40) :],
        content[:at] + rng.bytes(2) + content[at + 2 :],
        content[: number.start()] + ODD_VALUES[rng.integers(len(ODD_VALUES))] + content[number.end() :],
    )[rng.integers(4)]


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("session/s01/squat/markers.c3d", as_take),
        ("a.trc", as_take),
        ("a.bvh", as_take),
        *((f"{kind}.csv", read_marker_export) for kind in ("nexus", "motive", "qualisys")),
        *((name, read_rig) for name in ("a.toml", "a.qca.txt", "a.json", "Cam0/cameraIntrinsicsExtrinsics.pickle")),
        ("openpose.json", read_json_keypoints),
        ("a.edits.txt", read_edits),
        ("out/subjects/s01.toml", read_subject),
        ("out/squat/s01.fit.npz", lambda path: read_fit(path).upright("+y")),
        ("out/squat/s01.take.npz", lambda path: read_stored_take(path).seen),
    ],
)
def test_a_damaged_file_is_read_or_refused_by_name(sound, tmp_path, rng, name, use):
    content = (sound / name).read_bytes()
    path = tmp_path / Path(name).name
    refusals = []
    use(sound / name)
    for _ in range(25):
        path.write_bytes(damaged(content, name.endswith(".npz"), rng))
        try:
            use(path)
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 5
    assert all(refusal.startswith(str(path)) for refusal in refusals)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b"[" * 10**5, "nested too deeply"),
        ("a.toml", b"a = " + b"[" * 10**5, "nested too deeply"),
        ("a.toml", b"a." * 10**5 + b"a = 1", "nested too deeply"),
        ("a.toml", b"#" * (2**24 + 1), "over 16 MB"),
        ("a.yml", b"a: " + b"[" * 10**5, "deeply nested"),
        ("a.pickle", b"\x80\x04})" + b"\x85" * 10**6 + b"Ns.", "nested too deeply"),
        ("a.pickle", b"\x80\x04}r\xff\xff\xff\x0f.", "damaged pickle"),
        ("a.pickle", b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_size_and_nesting_have_limits(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_rig(tmp_path / name)


def test_an_archives_members_are_never_written(sound, tmp_path, body):
    (tmp_path / "in").mkdir()
    with tarfile.open(tmp_path / "in/a.tar", "w") as archive:
        archive.add(sound / "a.bvh", "../escaped.bvh")
    assert len(list(clips_in(body, [tmp_path / "in/a.tar"]))) == 1
    assert not list(tmp_path.rglob("*.bvh"))


def test_a_c3d_is_written_with_any_labels_and_frame_numbers(tmp_path, rng):
    markers = Markers(("Fuß", "膝", *(f"P{n}" for n in range(298))), rng.normal(size=(3, 300, 3)).astype(np.float32))
    write_c3d(tmp_path / "a.c3d", markers, 59.94, 70_000)
    ours = read_c3d(tmp_path / "a.c3d")
    theirs = ezc3d.c3d(str(tmp_path / "a.c3d"))
    point = theirs["parameters"]["POINT"]
    assert (*point["LABELS"]["value"], *point["LABELS2"]["value"]) == ours.markers.labels == markers.labels
    np.testing.assert_allclose(theirs["data"]["points"][:3].T, 1000 * markers.positions, atol=1e-3)
    assert ours.first_frame == 70_000


def test_a_c3d_whose_last_frame_wrapped_round_is_read_whole(tmp_path):
    write_c3d(path := tmp_path / "a.c3d", Markers(("A",), np.ones((66_000, 1, 3), np.float32)), 120)
    path.write_bytes(path.read_bytes()[:8] + (66_000 - 2**16).to_bytes(2, "little") + path.read_bytes()[10:])
    assert len(read_c3d(path).markers.positions) == 66_000


def test_a_thinned_table_gets_its_true_rate(tmp_path):
    def thinned(text):
        return re.sub(r"(?m)^(\d)(?=[,\t])", lambda number: str(2 * int(number[1])), text)

    (tmp_path / "a.csv").write_text(thinned(export_text("nexus")))
    assert read_marker_export(tmp_path / "a.csv").fps == 25
    for stated in (50, 100):
        (tmp_path / "a.trc").write_text(thinned(TRC).replace("\n50\t", f"\n{stated}\t"))
        assert read_trc(tmp_path / "a.trc").fps == 50


def test_a_trcs_blank_label_is_a_point_with_no_name(tmp_path):
    (tmp_path / "a.trc").write_text(TRC.replace(LABELS[1], ""))
    markers = read_trc(tmp_path / "a.trc").markers
    assert markers.labels == ("C7", "", "RASI")
    np.testing.assert_array_equal(markers.positions, POSITIONS)


def test_a_takes_notes_may_run_over_several_lines(tmp_path):
    (tmp_path / "a.csv").write_text(export_text("motive").replace("1.23,", '1.23,Take Notes,"left heel\nfell off",'))
    np.testing.assert_array_equal(read_marker_export(tmp_path / "a.csv").markers.positions, POSITIONS)


def test_a_lost_column_is_refused_rather_than_shifting_the_others(tmp_path):
    (tmp_path / "a.csv").write_text(export_text("nexus").replace("X,Y,Z,X", "X,Z,X", 1))
    with pytest.raises(InputError, match="X, Y and Z"):
        read_marker_export(tmp_path / "a.csv")


def test_a_bvh_is_read_however_it_is_spaced_but_not_with_two_skeletons(sound, tmp_path):
    text = (sound / "a.bvh").read_text()
    path = tmp_path / "a.bvh"
    path.write_text(re.sub(r"\s+\{", "{", text).replace(": ", ":"))
    np.testing.assert_array_equal(read_bvh(path).positions, read_bvh(sound / "a.bvh").positions)
    skeleton = re.sub("CHANNELS.*", "", text[text.index("ROOT") : text.index("MOTION")])
    beside = skeleton
    inside = skeleton.replace("ROOT", "JOINT") + "}"
    for both in (text.replace("MOTION", beside + "MOTION"), re.sub(r"\}(?=\s*MOTION)", inside, text)):
        path.write_text(both)
        with pytest.raises(InputError, match="2 skeletons"):
            read_motion_markers(path)


def test_a_mirrored_skeleton_is_refused(sound, tmp_path):
    text = re.sub(
        r"(OFFSET\s+\S+\s+\S+\s+)(\S+)", lambda own: f"{own[1]}{-float(own[2])}", (sound / "a.bvh").read_text()
    )
    (tmp_path / "a.bvh").write_text(text)
    with pytest.raises(InputError, match="mirror"):
        read_motion_markers(tmp_path / "a.bvh")


def test_a_mirrored_lower_body_is_refused_whatever_else_a_layout_says(body):
    markers = marker_take("squat")[0].markers
    legs = markers.select(tuple(filter(re.compile("[FB]WT|HIP|KNE|SHN|ANK|HEL|TOE").search, markers.labels)))
    assert known_markers(body, MarkerFile(legs, 50))[""].labels == legs.labels
    mirrored = MarkerFile(replace(legs, positions=legs.positions * (1, -1, 1)), 50)
    with pytest.raises(InputError, match="mirror image"):
        people_in(body, mirrored, Layout(markers={"Bat": LayoutEntry(site="ignore")}), "a.c3d", print)


def test_something_small_with_no_known_names_is_not_taken_for_a_body_in_other_units(body):
    positions = 100 * marker_take("squat")[0].markers.positions
    markers = Markers(tuple(f"P{number}" for number in range(53)), positions)
    assert known_markers(body, MarkerFile(markers, 50, unit="Centimeters"))
    with pytest.raises(InputError, match="no adult's body"):
        known_markers(body, MarkerFile(markers, 50, unit="mm"))


def test_cameras_that_were_never_placed_are_refused(sound, tmp_path):
    rig = read_rig(sound / "session/cameras.toml")
    write_rig(tmp_path / "a.toml", Rig(rig.cameras._replace(translation=np.zeros((4, 3))), rig.names, rig.offsets))
    with pytest.raises(InputError, match="all in one place"):
        bodyfit.fit(keypoints=sound / "session/s01/squat/keypoints.npz", cameras=tmp_path / "a.toml")


def test_an_empty_keypoint_file_does_not_hide_its_camera(tmp_path):
    for path in (tmp_path / camera / f"{frame}.json" for camera in ("cam1", "cam2") for frame in range(3)):
        path.parent.mkdir(exist_ok=True)
        path.write_text(OPENPOSE)
    (tmp_path / "cam2/0.json").write_text("")
    with pytest.raises(InputError, match=r"cam2/0\.json: it is empty"):
        read_json_keypoints(tmp_path)


def test_a_video_may_have_any_name_but_must_be_whole(tmp_path, rng):
    writer = cv2.VideoWriter(str(path := tmp_path / "膝 ü %d.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (32, 32))
    for picture in rng.integers(0, 255, (60, 32, 32, 3), np.uint8):
        writer.write(picture)
    writer.release()
    assert len(list(Footage.of(path).pictures(range(99)))) == 60
    path = path.rename(tmp_path / os.fsdecode(b"caf\xe9.avi"))
    assert Footage.of(path).count == 60
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match="of its 60 frames"):
        list(Footage.of(path).pictures(range(99)))


def test_dropped_images_keep_their_places(tmp_path):
    for number in (1, 2, 3, 5, 6):
        Image.new("L", (4, 4), number).save(tmp_path / f"cam1_{number:04}.png")
    assert [picture.max() for _, picture in Footage.of(tmp_path).pictures(range(9))] == [1, 2, 3, 0, 5, 6]
    assert [path.stem[-1] for path in depth_images(tmp_path)] == list("123356")


def test_a_changed_prior_a_flat_scan_and_a_truth_in_millimetres_are_refused(tmp_path):
    arrays = dict(np.load(ASSETS / "hand_prior.npz"))
    for key, changed in (("mix", arrays["mix"] * np.nan), ("whitening", arrays["whitening"][1:])):
        np.savez(tmp_path / "prior.npz", **arrays | {key: changed})
        with pytest.raises(InputError, match=key):
            load_priors((tmp_path / "prior.npz",))
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n")
    with pytest.raises(InputError, match="no area"):
        read_scan(tmp_path / "a.obj")
    np.savez(tmp_path / "a.npz", joints=1000 * simulated("squat")[1].joints[:, :17])
    with pytest.raises(InputError, match="truth's `joints` are not of a body in metres"):
        bodyfit.evaluate(tmp_path / "a.npz", tmp_path / "a.npz", tmp_path / "board")


def test_the_twins_that_macos_leaves_are_passed_over(sound, tmp_path):
    for name in ("session", "out"):
        shutil.copytree(sound / name, tmp_path / name)
    for path in list(tmp_path.rglob("*.*")):
        path.with_name(f"._{path.name}").write_bytes(pickle.dumps("\nmatrix = 1"))
    (tmp_path / "session/session.toml").unlink()
    (outcome,) = bodyfit.fit_session(tmp_path / "session", tmp_path / "out", dry_run=True)
    assert (outcome.subject, outcome.error, len(saved_fits_in(tmp_path / "out"))) == ("s01", None, 1)


def test_a_subjects_name_given_for_a_take_gets_a_hint(sound):
    with pytest.raises(InputError, match=r"Did you mean s01/\*"):
        saved_fits_in(sound / "out", ["s01"])


def test_a_misspelt_subjects_settings_stop_the_run_but_an_absent_ones_do_not(tmp_path):
    save_c3d(tmp_path / "anna1/a.c3d")
    (tmp_path / "session.toml").write_text("[subjects.anna2]\nsex = 'female'")
    assert bodyfit.fit_session(tmp_path, tmp_path / "out", dry_run=True)[0].state == "to fit"
    (tmp_path / "session.toml").write_text("[subjects.Anna1]\npriors = ['theirs.npz']")
    with pytest.raises(InputError, match=r"theirs\.npz"):
        bodyfit.fit_session(tmp_path, tmp_path / "out", dry_run=True)
    (tmp_path / "session.toml").write_text("[subjects.Ana1]\nsex = 'female'")
    with pytest.raises(InputError, match="Did you mean anna1"):
        bodyfit.fit_session(tmp_path, tmp_path / "out", dry_run=True)

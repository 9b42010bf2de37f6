import numpy as np
import pytest
from helpers import simulated

from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.io.cameras_toml import write_rig
from bodyfit.session.discovery import find_scans, find_takes
from bodyfit.session.request import Request, gather


def tree(root, *files):
    for name in files:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npz":
            np.savez(path, keypoints=np.zeros(1))
        else:
            path.write_text("[cam]\nmatrix = 1" if "calib" in name.lower() or "cameras" in name else "")
    return root


def found(*inputs, **options):
    sources = (source for source, _ in gather(Request(inputs=inputs, **options)))
    return {(source.subject or source.folder_subject, source.name): source for source in sources}


def test_a_flat_folder(tmp_path):
    names = ("walk.c3d", "walk.trc", "walk 2.C3D", "run.trc", "walk.keypoints.npz", "walk 2.1234.mp4", "cameras.toml")
    takes = found(tree(tmp_path, *names, "._walk.c3d", "notes.txt", "out/.bodyfit/lock", "out/export.c3d"))
    assert set(takes) == {(None, "walk"), (None, "walk 2"), (None, "run")}
    walk = takes[None, "walk"]
    other = takes[None, "walk 2"]
    assert (walk.markers.name, walk.keypoints.name, walk.cameras.name) == (
        "walk.c3d",
        "walk.keypoints.npz",
        "cameras.toml",
    )
    assert (walk.videos, len(other.videos), other.keypoints) == ((), 1, None)


def test_subject_and_take_trees(tmp_path):
    files = ("ann/walk.c3d", "ann/static.c3d", "ann/scan.ply", "bo/walk/markers.c3d", "bo/walk/keypoints.npz")
    root = tree(tmp_path, *files, "cy/day1/walk.c3d", "cy/day2/walk.c3d", "markers/di/jump.c3d", "cameras.toml")
    assert set(found(root)) == {
        *(("ann", "walk"), ("ann", "static"), ("bo", "walk")),
        *(("cy", "day1_walk"), ("cy", "day2_walk"), ("di", "jump")),
    }
    assert find_scans(root) == {"ann": root / "ann/scan.ply"}
    assert found(root / "bo/walk")[None, "walk"].cameras == root / "cameras.toml"


def test_no_take_is_dropped_or_given_anothers_keypoints(tmp_path):
    files = ("ann/mocap/day1/walk.c3d", "ann/mocap/day2/walk.c3d", "bo/walk.c3d", "bo/run.keypoints.npz")
    takes = found(tree(tmp_path, *files))
    assert set(takes) == {("ann", "day1_walk"), ("ann", "day2_walk"), ("bo", "walk"), ("bo", "run")}
    assert takes["bo", "walk"].keypoints is None


def test_fit3d(tmp_path):
    kinds = (("videos", "mp4"), ("camera_parameters", "json"))
    files = [
        f"train/s03/{kind}/{camera}/{action}.{suffix}"
        for kind, suffix in kinds
        for camera in ("50591643", "58860488")
        for action in ("squat", "mule_kick")
    ]
    takes = found(
        tree(
            tmp_path,
            *files,
            "train/s03/markers/squat.c3d",
            "test/s02/videos/squat.mp4",
            "test/s02/camera_parameters/squat.json",
        )
    )
    assert {key: len(take.videos) for key, take in takes.items()} == {
        ("s03", "squat"): 2,
        ("s03", "mule_kick"): 2,
        ("s02", "squat"): 1,
    }
    assert takes["s03", "squat"].markers.name == "squat.c3d"


def test_hum4d(tmp_path):
    inside = ("cam_239222301218/0.png", "cam_239222301219/0.png", "mocap data/capture.c3d")
    takes = found(
        tree(tmp_path, *(f"Jittering/Group Jump/mocap suit/take_00{n}/{file}" for n in (1, 2) for file in inside))
    )
    assert set(takes) == {(None, f"Group Jump_mocap suit_take_00{n}") for n in (1, 2)}
    assert all(len(take.videos) == 2 and take.markers for take in takes.values())


def test_pose2sim(tmp_path):
    inside = ("videos/cam01.mp4", "videos/cam02.mp4", "pose-3d/points.trc", "Config.toml")
    files = [f"Trial_{n}/{file}" for n in (1, 2) for file in inside]
    takes = found(tree(tmp_path, *files, "calibration/Calib_scene.toml", "calibration/intrinsics/cam01.mp4"))
    assert set(takes) == {(None, "Trial_1"), (None, "Trial_2")}
    assert all(
        take.cameras.name == "Calib_scene.toml" and len(take.videos) == 2 and not take.markers
        for take in takes.values()
    )


def test_doubt_is_a_fault_until_the_user_chooses(tmp_path):
    root = tree(tmp_path / "take", "keypoints.npz", "Calib_a.toml", "Calib_b.toml")
    assert "--cameras" in found(root)[None, "take"].faults["cameras"]
    assert found(root, cameras=root / "Calib_b.toml")[None, "take"].faults == {}


def test_the_session_file_corrects_skips_and_adds(tmp_path):
    root = tree(tmp_path / "day", "a.c3d", "b.c3d", "c.c3d", "../elsewhere/d.c3d")
    entries = ("name = 'first'\nmarkers = 'a.c3d'\nSubject = 'Ann'", "name = 'b'\nskip = true")
    entries += (r"name = 'd'" "\n" r"markers = '..\elsewhere\d.c3d'",)
    (root / "session.toml").write_text("".join(f"[[takes]]\n{entry}\n" for entry in entries))
    assert set(found(root)) == {("Ann", "first"), (None, "c"), (None, "d")}
    assert set(found(root / "a.c3d")) == {("Ann", "first")}


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("prest = 'paper'", "Did you mean preset"),
        ("[lambdas]\nbody_pior = 2", "Did you mean body_prior"),
        ("[subjects.ann]\nheight = 1.7", "Did you mean height_m"),
        ("[subjects.ann]\nheight_m = 170", "height_m.*170"),
        ("[[takes]]\nname = 'aa'", "Did you mean a"),
        ("[[overrides]]\nframes = '9-12'", "A:B"),
        ("lambdas = {markers = 0,5}", "line 1"),
    ],
)
def test_a_mistake_in_the_session_file_is_named(tmp_path, text, hint):
    (tree(tmp_path, "a.c3d") / "session.toml").write_text(text)
    with pytest.raises(InputError, match=rf"session\.toml.*{hint}"):
        found(tmp_path)


def test_a_calibration_of_lenses_alone_is_passed_over_whatever_its_comments_say(tmp_path):
    cameras = simulated("squat", seconds=1)[0].views.cameras
    rig = Rig(cameras, ("a", "b", "c", "d"), np.zeros(4))
    write_rig(tmp_path / "lenses.toml", rig._replace(cameras=cameras._replace(translation=np.zeros((4, 3)))))
    write_rig(tmp_path / "placed.toml", rig, placed=False)
    (tmp_path / "keypoints.npz").touch()
    (source,) = find_takes(tmp_path)
    assert (source.cameras, source.faults) == (tmp_path / "placed.toml", {})

"""`bodyfit release`: what a stranger gets, what they must not get, and a second run."""

import ast
import hashlib
import json
import re
import runpy
import shutil
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from filmed_pair import FRAMES

import bodyfit
from bodyfit.body.model import default_body
from bodyfit.capture.props import Prop
from bodyfit.commands import release as releasing
from bodyfit.geometry.projection import FISHEYE, FIT3D, OPENCV, project
from bodyfit.io.take_npz import read_stored_take, write_take
from bodyfit.release.pseudonyms import Pseudonyms


@pytest.fixture
def out(pair_session, tmp_path):
    return shutil.copytree(pair_session, tmp_path / "out")


def reader(folder):
    return runpy.run_path(str(folder / "load.py"))


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


def test_numpy_alone_gives_the_same_mesh_of_a_scanned_subject_in_any_pose(out, tmp_path, rng, monkeypatch):
    body = default_body()
    path = out / "squat/ann.fit.npz"
    fit = bodyfit.load(path)
    fit = replace(
        fit,
        betas=np.float32(rng.normal(size=len(body.shape_directions))),
        detail=np.float16(rng.normal(0, 0.004, (body.vertex_count, 3))),
        poses=np.float32(rng.normal(0, 0.9, fit.poses.shape) * (np.arange(FRAMES) > 0)[:, None, None]),
        transl=fit.transl + 9,
        floor=np.array([0, 0, 1, -0.01]),
        contact=rng.random(fit.contact.shape) < 0.5,
        joint_error=np.full_like(fit.joint_error, 0.012),
    )
    turns = np.tile(np.eye(3), (FRAMES, 1, 1))
    fit = fit.with_props([Prop("bar", ("a", "b", "c"), np.eye(3), turns, fit.transl, np.ones(FRAMES, bool))])
    fit.save(path)
    bodyfit.review(out, "ann/squat", "rejected", "5:15")
    folder = tmp_path / "release"
    bodyfit.make_release(out, folder)

    source = ast.parse((folder / "load.py").read_text(), feature_version=(3, 9))
    imports = [node for node in ast.walk(source) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", node.names[0].name) for node in imports} - sys.stdlib_module_names == {"numpy"}
    theirs = reader(folder)["load"](folder / "fits/squat/ann.fit.npz")
    for frames in (0, -1, [3, 1], slice(20, 40, 2)):
        assert np.linalg.norm(theirs.vertices(frames) - fit.vertices(frames), axis=-1).max() < 1e-5
    assert theirs.passed.tolist() == [frame not in range(5, 15) for frame in range(FRAMES)]
    for key in ("faces", "joints", "contact", "floor", "joint_error", "prop_positions", "prop_markers"):
        np.testing.assert_array_equal(getattr(theirs, key), getattr(fit, key))
    np.testing.assert_array_equal(bodyfit.load(theirs.path).vertices(2), fit.vertices(2))

    datasheet = (folder / "DATASHEET.md").read_text()
    assert re.search(r"(?m)^\| ann \| 1 \| 40 \| 75\.0 \|.* 12\.0 \|$", datasheet)
    described = set(re.findall(r"`(\w+)`", datasheet))
    assert set(np.load(theirs.path)) - described == set()
    monkeypatch.setitem(sys.modules, "load", type(sys)("load"))
    vars(sys.modules["load"]).update(reader(folder))
    names = {}
    exec(re.search(r"(?s)```python\n(.*?)```", datasheet)[1], names)
    assert (names["joints"].shape, names["pixels"].shape) == ((30, 52, 3), (body.vertex_count, 2))


def test_the_cameras_project_and_keep_time_as_bodyfits_do(out, tmp_path):
    rigs = {}
    for name, kinds in {"ann": (OPENCV, FISHEYE), "bo": (FIT3D, OPENCV)}.items():
        take = read_stored_take(out / f"squat/{name}.take.npz")
        distortion = np.array([[-0.2, 0.1, 0.01, -0.02, 0.03, 0.1, 0.02, 0.01, kind] for kind in kinds])
        rigs[name] = take.views.cameras._replace(distortion=distortion)
        views = replace(take.views, cameras=rigs[name], clocks=np.array([[50, 0], [25, 0.1]]))
        write_take(out / f"squat/{name}.take.npz", replace(take, views=views))
    bodyfit.make_release(out, tmp_path / "release")
    for name, rig in rigs.items():
        fit = reader(tmp_path / "release")["load"](tmp_path / f"release/fits/squat/{name}.fit.npz")
        pixels = np.stack([camera.project(fit.joints) for camera in fit.cameras], axis=1)
        np.testing.assert_allclose(pixels, project(rig, fit.joints), atol=1e-3)
        assert fit.cameras[1].rows([0, 10]).tolist() == [5, 25]


def test_no_name_path_or_footage_leaves_and_a_second_run_writes_only_what_changed(out, tmp_path):
    folder = tmp_path / "release"
    (out / "squat").rename(out / "AnnSquat")
    (out / "reviews.toml").unlink()
    bodyfit.review(out, "bo/*", "accepted", note="ann was tired")
    bodyfit.make_release(out, folder, footage=True)
    assert (folder / "footage/AnnSquat/ann/cam2/000039.png").stat().st_nlink == 1
    (folder / "LICENCE.txt").write_text("The lab's own file.")
    (about := tmp_path / "about.md").write_text("\ufeff# Squats\r\n\r\nCC BY 4.0\r\n")

    changes = bodyfit.make_release(out, folder, pseudonyms=True, about=about)
    ann = tomllib.loads((out / "pseudonyms.toml").read_text())["subjects"]["ann"]
    files = files_in(folder)
    assert changes.deleted == 2 * FRAMES + 4
    assert (f"fits/{ann}Squat/{ann}.fit.npz" in files, (folder / "footage").exists()) == (True, False)
    assert files["DATASHEET.md"].read_text().startswith("# Squats\n\nCC BY 4.0\n")
    for name, path in files.items():
        arrays = np.load(path).values() if path.suffix == ".npz" else ()
        text = str([array.tolist() for array in arrays if array.dtype.kind == "U"]) if arrays else path.read_text()
        assert not re.search(r"\b(ann|Ann(?!y)\w*|bo)\b|private_footage|pytest-|\.c3d", f"{name} {text}"), name
    listed = {line[66:]: line[:64] for line in files.pop("SHA256SUMS").read_text().splitlines()}
    del files["LICENCE.txt"]
    assert listed == {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}

    def rewritten():
        before = {name: path.stat().st_ino for name, path in files_in(folder).items()}
        bodyfit.make_release(out, folder, pseudonyms=True, about=about)
        return {name for name, path in files_in(folder).items() if path.stat().st_ino != before[name]}

    assert rewritten() == set()
    bodyfit.review(out, "ann/*", "rejected", "0:3")
    assert rewritten() == {f"fits/{ann}Squat/{ann}.fit.npz", "takes.json", "DATASHEET.md", "SHA256SUMS"}
    with pytest.raises(bodyfit.InputError, match="released with --pseudonyms"):
        bodyfit.make_release(out, folder)
    files["DATASHEET.md"].write_text("My own words.")
    with pytest.raises(bodyfit.InputError, match="has been edited"):
        rewritten()
    with pytest.raises(bodyfit.InputError, match="is not empty"):
        bodyfit.make_release(out, out)


def test_what_an_interrupted_run_wrote_does_not_linger(out, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(releasing, "put_body", lambda *_: 1 / 0)
        bodyfit.make_release(out, tmp_path / "release")
    bodyfit.review(out, "ann/*", "rejected")
    assert bodyfit.make_release(out, tmp_path / "release").deleted == 2
    assert not [name for name in files_in(tmp_path / "release") if "ann." in name or name.startswith(".")]


def test_a_benchmarks_answers_are_withheld(fitted_session, out, tmp_path):
    (split := tmp_path / "split.json").write_text(json.dumps({"train": ["ann"], "test": ["bo"]}))
    bodyfit.make_release(fitted_session, tmp_path / "release", split=split, only="squat")
    assert [take["subject"] for take in reader(tmp_path / "release")["takes"]()] == ["ann"]
    assert json.loads((tmp_path / "release/split.json").read_text()) == json.loads(split.read_text())
    split.write_text(json.dumps({"train": ["ann"], "test": ["Bo, misspelt"]}))
    with pytest.raises(bodyfit.InputError, match="no take has only its training subjects"):
        bodyfit.make_release(out, tmp_path / "together", split=split)


def test_a_fit_in_a_licensed_model_is_released_in_the_default_body(out, model_file, tmp_path):
    path = out / "squat/ann.fit.npz"
    original = bodyfit.load(path)
    bodyfit.convert(path, tmp_path / "smpl.fit.npz", model_file("smpl"))
    licensed = bodyfit.load(tmp_path / "smpl.fit.npz")
    settings = json.loads(licensed.settings)
    settings["subject"] |= {"model": licensed.model, "betas": licensed.betas.tolist()}
    replace(licensed, settings=json.dumps(settings)).save(path)
    folder = tmp_path / "release"
    bodyfit.make_release(out, folder, only="ann/*")
    (take,) = reader(folder)["takes"]()
    fit = reader(folder)["load"](take["fit"])
    assert [path.stem for path in folder.glob("bodies/*.npz")] == [default_body().name]
    assert (0 < take["conversion_mm"] < 10, "smpl" in fit.settings + fit.model) == (True, False)
    assert np.linalg.norm(fit.vertices(9) - original.vertices(9), axis=-1).mean() < 0.02


def test_names_are_replaced_as_labs_spell_them_and_nowhere_else(tmp_path):
    names = Pseudonyms({"Ann Smith": "p01", "bo": "p02", "s1": "p03", "12": "p04", "Zoe\u0308": "p05"})
    spellings = {"ann_smith_walk": "p01_walk", "SMITH01": "p0101", "walkAnn": "walkp01", "Bo:LKNE": "p02:LKNE"}
    spellings |= {"S1-jump": "p03-jump", "zoë 2": "p05 2"} | {same: same for same in ("elbow_boxing", "s12", "cam12")}
    assert {text: names.text(text) for text in spellings} == spellings
    (tmp_path / "pseudonyms.toml").write_text('[Subjects]\nann = "alpha"  # agreed\n')
    names = Pseudonyms.of_folder(tmp_path, ["ann", "p01"])
    assert [names.subject("ann"), names.subject("p01")] == ["alpha", "p02"]
    assert "# agreed" in (tmp_path / "pseudonyms.toml").read_text()
    for wrong, cause in (('a = "x"\nb = "X"', "same pseudonym"), ('a = "../x"', "subjects.a")):
        (tmp_path / "pseudonyms.toml").write_text(f"[subjects]\n{wrong}")
        with pytest.raises(bodyfit.InputError, match=cause):
            Pseudonyms.of_folder(tmp_path, ["a"])

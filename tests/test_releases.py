"""What released versions stored still opens whole.

Each archive in `released/` is a simulated session and its output folder, as that version wrote them, and in `mesh.npz`
every hundredth vertex of the fit as that version skinned it.
"""

import csv
import json
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bodyfit
from bodyfit.body.model import body_of
from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.commands.review import list_marks
from bodyfit.io.c3d import read_c3d
from bodyfit.io.subject_toml import read_subject
from bodyfit.pipeline import recipe
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.config import read_config
from bodyfit.session.reviews import read_marks
from bodyfit.session.store import Store

RELEASED = Path(__file__).parent / "released"
ARCHIVES = sorted(RELEASED.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def release(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / request.param.stem)
    return tmp_path / request.param.stem


def holds(whole, part):
    """Whether every value that a file gave is in the record read from it."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part, strict=True))
    return whole == part


def test_a_fit_and_its_subject_give_the_same_mesh(release):
    path = release / "out/squat/s01.fit.npz"
    mesh = np.load(release / "mesh.npz")["vertices"]
    fit = bodyfit.load(path)
    subject = read_subject(release / "out/subjects/s01.toml")
    for key, stored in np.load(path).items():
        np.testing.assert_array_equal(getattr(fit, key), stored)
    as_subject = replace(fit, model=body_of(subject.model).identity, betas=np.array(subject.betas, np.float32))
    for own in (fit, as_subject):
        np.testing.assert_allclose(own.vertices()[:, ::100], mesh, atol=1e-5)


def test_everything_beside_a_fit_is_read(release):
    out = release / "out"
    (saved,) = saved_fits_in(out)
    take = np.load(out / "squat/s01.take.npz")
    np.testing.assert_array_equal(saved.take.markers.positions, take["markers"])
    np.testing.assert_array_equal(saved.take.views.pixels, take["pixels"])
    np.testing.assert_array_equal(saved.take.views.cameras.rotation, take["camera_rotation"])
    assert holds(saved.summary.model_dump(mode="json"), json.loads((out / "squat/s01.json").read_text()))
    assert [step.lambdas.get("body_prior") for step in saved.schedule.values()] == [None, 0.1, None]
    records = {"subjects/s01.toml": read_subject(out / "subjects/s01.toml"), "overrides.toml": Store(out).overrides()}
    for name, record in records.items():
        assert holds(record.model_dump(mode="json"), tomllib.loads((out / name).read_text()))
    assert saved.subject == records["subjects/s01.toml"]
    config = read_config(release / "session")
    assert (config.subjects["s01"].height_m, config.overrides[0].frames) == (1.7, (2, 4))
    assert config.takes[0].markers.is_file()
    marks = [(mark.verdict, mark.frames, mark.note, mark.fit) for mark in read_marks(out)]
    assert marks == [("rejected", (1, 3), "left heel off", saved.summary.key)] * (release.name != "0.1.0")


def test_its_folder_is_reported_on_and_planned_with_its_subject_and_overrides(release):
    page = bodyfit.write_report(release / "out", jobs=1)
    row = dict(zip(*(line.split(",") for line in page.with_name("summary.csv").read_text().splitlines()), strict=False))
    assert float(row["residual_mm"]) == pytest.approx(
        saved_fits_in(release / "out")[0].summary.quality.residual_mm, abs=0.02
    )
    (outcome,) = bodyfit.fit_session(release / "session", release / "out", dry_run=True)
    assert (outcome.subject, outcome.error) == ("s01", None)
    assert outcome.before or outcome.state == "up to date"
    assert "temporal=2.0 up_axis=+z" in outcome.overrides


def test_a_folder_of_0_3_0_is_rerun_reported_and_exported_with_its_reviews_and_overrides(tmp_path, monkeypatch):
    """A fit's key holds the version and its terms, which are held at 0.3.0's here. Nothing else may change it."""
    monkeypatch.setattr(recipe, "__version__", "0.3.0")
    monkeypatch.setattr(recipe, "TERMS", [name for name in recipe.TERMS if name != "floor"])
    shutil.unpack_archive(RELEASED / "0.3.0.zip", tmp_path)
    out = tmp_path / "out"
    typed = {name: (out / name).read_bytes() for name in ("overrides.toml", "reviews.toml", "subjects/s01.toml")}
    old = bodyfit.load(out / "squat/s01.fit.npz")
    assert [outcome.state for outcome in bodyfit.fit_session(tmp_path / "session", out, jobs=1)] == ["up to date"]

    shutil.rmtree(out / "squat")
    assert [outcome.state for outcome in bodyfit.fit_session(tmp_path / "session", out, jobs=1)] == ["fitted"]
    (saved,) = saved_fits_in(out)
    assert {name: (out / name).read_bytes() for name in typed} == typed
    assert np.linalg.norm(saved.fit.joints - old.joints, axis=-1).mean() < 2e-3
    assert {frame: settings.lambdas for frame, settings in saved.schedule.items()} == {
        0: {"temporal": 2},
        2: {"body_prior": 0.1, "temporal": 2},
        4: {"temporal": 2},
    }
    assert saved.take.markers.select(("LTOE",)).seen[:3, 0].tolist() == [True, False, True]

    assert [(mark.frames, is_current) for mark, is_current in list_marks(out)] == [((1, 3), True)]
    summary = bodyfit.write_report(out, images=False, jobs=1).with_name("summary.csv")
    assert [row["review"] for row in csv.DictReader(summary.read_text().splitlines())] == ["partly rejected"]
    assert bodyfit.make_dataset(out, tmp_path / "set", images=False) == (12, 8)
    assert {tuple(np.load(path)["frame"]) for path in (tmp_path / "set").rglob("*.npz")} == {(0, 3, 4)}
    bodyfit.export(out, tmp_path / "squat.c3d")
    exported = read_c3d(tmp_path / "squat.c3d")
    joints = (
        exported.markers.select(tuple(f"{name}_JC" for name in old.joint_names)).positions
        * METRES_PER_UNIT[exported.unit]
    )
    assert np.linalg.norm(joints - saved.fit.joints, axis=-1).mean() < 1e-4

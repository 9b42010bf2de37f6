import errno
import json
import shutil

import numpy as np
import pytest
from helpers import command, marker_take, save_c3d, subject_of

import bodyfit
from bodyfit.capture.subject import Placement
from bodyfit.pipeline.options import Layer, Override, schedule_of
from bodyfit.report.marker_moves import save_moved_marker
from bodyfit.session import store
from bodyfit.session.catalogue import Catalogue


@pytest.fixture(scope="module")
def fitted_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("fitted")
    for subject, seed, takes in (("ann", 1, ("squat", "mule_kick")), ("bo", 2, ("squat",))):
        for take in takes:
            save_c3d(root / "day" / subject / f"{take}.c3d", take, seed)
    assert states(bodyfit.fit_session(root / "day", root / "out")) == dict.fromkeys(ALL, "fitted")
    return root


@pytest.fixture
def session(fitted_once, tmp_path):
    shutil.copytree(fitted_once, tmp_path, dirs_exist_ok=True)
    return tmp_path / "day", tmp_path / "out"


BY_HAND = Placement(site="c7", offset_mm=(12, 0, -9), by="hand")
ALL = ("ann/mule_kick", "ann/squat", "bo/squat")


def states(outcomes):
    return {f"{outcome.subject}/{outcome.take}": outcome.state for outcome in outcomes}


def changed(outcomes):
    return {name: state for name, state in states(outcomes).items() if state != "up to date"}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def lambdas_of(path):
    return [step["lambdas"] for step in json.loads(bodyfit.load(path).settings)["schedule"]]


def test_a_file_given_by_itself_keeps_its_subject(session):
    day, out = session
    assert states(bodyfit.fit_session(day / "bo/squat.c3d", out)) == {"bo/squat": "up to date"}


def test_names_stay_text_on_the_terminal(tmp_path):
    save_c3d(tmp_path / "[bold]a\x1b[2J.c3d")
    assert "[bold]a?[2J" in command("fit", tmp_path, "-o", tmp_path / "out", "--dry-run").stdout


def test_nothing_is_redone_when_nothing_changed_even_if_moved(session):
    day, out = session
    inputs = snapshot(day)
    fits = snapshot(out / "squat")
    assert changed(bodyfit.fit_session(day, out)) == {}
    assert (snapshot(day), snapshot(out / "squat")) == (inputs, fits)


def test_a_new_or_changed_take_changes_no_other_fit(session):
    day, out = session
    subjects = snapshot(out / "subjects")
    save_c3d(day / "ann/curls.c3d", "curls", 1)
    save_c3d(day / "bo/squat.c3d", "squat", 2, seconds=1)
    (day / "ann/mule_kick.c3d").unlink()
    assert changed(bodyfit.fit_session(day, out)) == {"ann/curls": "fitted", "bo/squat": "fitted"}
    assert snapshot(out / "subjects") == subjects
    assert set(changed(bodyfit.fit_session(day, out, only="ann/*", recalibrate=True))) == {"ann/curls", "ann/squat"}
    assert next((out / "subjects/earlier").iterdir()).read_bytes() == subjects[out / "subjects/ann.toml"]


def test_an_override_is_kept_undone_and_reset(session):
    day, out = session
    path = out / "mule_kick/ann.fit.npz"
    first = (out / "mule_kick/ann.fit.npz").read_bytes()
    done = command("fit", day, "-o", out, "--only", "mule_kick*", "--lambda", "body_prior=0.1")
    assert (done.returncode, done.stdout.count("→"), "squat" in done.stdout) == (0, 2, False)
    second = path.read_bytes()
    assert changed(bodyfit.fit_session(day, out)) == {}
    bodyfit.fit_session(day, out, only="MULE_KICK", lambdas={"temporal": 2})
    assert (lambdas_of(path)[0]["body_prior"], lambdas_of(path)[0]["temporal"]) == (0.1, 2)
    assert changed(bodyfit.fit_session(day, out, undo=True)) == {"ann/mule_kick": "restored"}
    assert path.read_bytes() == second != first
    assert changed(bodyfit.fit_session(day, out, reset=True)) == {"ann/mule_kick": "restored"}
    assert path.read_bytes() == first


def test_settings_layer(session):
    day, out = session
    (day / "session.toml").write_text(
        "lambdas = { markers = 2, temporal = 2, collision = 2, body_prior = 2 }\n"
        "[subjects.ann]\nlambdas = { temporal = 3, collision = 3, body_prior = 3 }\n"
        "[[overrides]]\ntakes = 'mule*'\nframes = '20:'\nlambdas = { collision = 4, body_prior = 4 }\n"
    )
    bodyfit.fit_session(day, out, lambdas={"body_prior": 5})
    found = [*lambdas_of(out / "squat/bo.fit.npz"), *lambdas_of(out / "mule_kick/ann.fit.npz")]
    assert [[row[name] for name in ("markers", "temporal", "collision", "body_prior")] for row in found] == [
        *([2, 2, 2, 5], [2, 3, 3, 5], [2, 3, 4, 5])
    ]


def test_a_schedule_changes_only_where_the_settings_do():
    layers = [
        Layer(lambdas={"markers": 2}),
        Override(frames="10:30", preset="paper"),
        Override(frames="5:50", lambdas={"markers": 2}),
    ]
    assert {frame: settings.preset for frame, settings in schedule_of(layers, 8, 40).items()} == {
        0: "default",
        2: "paper",
        22: "default",
    }


def test_frames_limit_an_override_or_crop_a_new_fit(session, tmp_path):
    day, out = session
    before = bodyfit.load(out / "squat/bo.fit.npz")
    after = bodyfit.fit(day, out, only="bo/*", frames="60:90", lambdas={"body_prior": 100})
    moved = np.linalg.norm(after.joints - before.joints, axis=-1).mean(1)
    assert moved[66:84].min() > 0.003 > 5 * np.r_[moved[:50], moved[100:]].max()
    cropped = bodyfit.fit(day / "bo/squat.c3d", tmp_path / "new", frames="60:90", subject=out / "subjects/bo.toml")
    assert (len(cropped), cropped.first_frame) == (30, 61)
    np.testing.assert_allclose(cropped.joints[5:25], before.joints[65:85], atol=2e-3)


def test_a_cropped_fit_keeps_its_frames(session, tmp_path):
    day, out = session
    options = {"markers": day / "bo/squat.c3d", "out": tmp_path / "new", "subject": out / "subjects/bo.toml"}
    first = bodyfit.fit(frames=slice(60), **options)
    assert len(bodyfit.fit(frames="20:30", lambdas={"temporal": 5}, **options)) == 60
    np.testing.assert_array_equal(bodyfit.fit(undo=True, **options).poses, first.poses)
    assert len(bodyfit.fit(**options)) == 130
    for frames in (5, slice(0, 100, 10)):
        with pytest.raises(bodyfit.InputError, match="A:B"):
            bodyfit.fit(frames=frames, **options)


def test_another_recording_of_the_same_name_does_not_replace_a_fit(session, tmp_path):
    _, out = session
    save_c3d(tmp_path / "day2/bo/squat.c3d", "squat", 2, seconds=1)
    (outcome,) = bodyfit.fit_session(tmp_path / "day2", out)
    assert "another recording" in outcome.error
    assert len(bodyfit.load(out / "squat/bo.fit.npz")) == 130


def test_a_sweep_changes_no_fit_and_its_choice_is_instant(session):
    day, out = session
    first = (out / "squat/bo.fit.npz").read_bytes()
    outcomes = bodyfit.fit_session(day, out, only="bo/*", sweep={"body_prior": [0.1, 1, 10]})
    residuals = [outcome.quality.residual_mm for outcome in outcomes]
    assert residuals == sorted(set(residuals))
    assert [lambdas_of(outcome.path)[0]["body_prior"] for outcome in outcomes] == [0.1, 1, 10]
    assert changed(bodyfit.fit_session(day, out)) == {}
    assert (out / "squat/bo.fit.npz").read_bytes() == first
    assert changed(bodyfit.fit_session(day, out, only="bo/*", lambdas={"body_prior": 10})) == {"bo/squat": "restored"}


def test_an_edited_subject_is_used_and_other_traits_need_recalibrating(session):
    day, out = session
    path = out / "subjects/bo.toml"
    path.write_text("\n".join(line for line in path.read_text().splitlines() if not line.startswith("ARIEL =")))
    assert changed(bodyfit.fit_session(day, out)) == {"bo/squat": "fitted"}
    assert len(bodyfit.load(out / "squat/bo.fit.npz").marker_labels) == 52
    with pytest.raises(bodyfit.InputError, match="--recalibrate"):
        bodyfit.fit_session(day, out, only="bo/*", height=1.8)
    save_moved_marker(store.Store(out), "bo", "C7", BY_HAND, BY_HAND.offset_mm)
    recalibrated = subject_of(bodyfit.fit(day, out, only="bo/*", sex="Female", recalibrate=True))
    assert (recalibrated.sex, recalibrated.markers["C7"]) == ("female", BY_HAND)


def test_a_marker_placed_by_hand_on_a_borrowed_subject_stays_until_their_own_file_moves_it(session, tmp_path):
    day, out = session
    borrowed = shutil.copy(out / "subjects/bo.toml", tmp_path)

    def fitted_marker():
        return subject_of(bodyfit.fit(day / "bo", out, subject=borrowed, frames=":9")).markers["C7"]

    save_moved_marker(store.Store(out), "bo", "C7", BY_HAND, BY_HAND.offset_mm)
    assert fitted_marker() == fitted_marker() == BY_HAND  # The second run has a record of the file.
    subject = bodyfit.read_subject(borrowed)
    in_own_file = BY_HAND.changed(offset_mm=(-5, 0, -9))
    bodyfit.write_subject(borrowed, subject.changed(markers=subject.markers | {"C7": in_own_file}))
    assert fitted_marker() == in_own_file


def test_a_long_edit_recalibrates_and_keeps_the_users_changes(session):
    day, out = session
    path = out / "subjects/bo.toml"
    by_hand = 'C7 = { site = "c7", offset_mm = [12.0, 0.0, -9.0] }  # under the collar'
    lines = [by_hand if line.startswith("C7 = { site") else line for line in path.read_text().splitlines()]
    path.write_text(
        "\n".join(["# Measured on Monday", *(line for line in lines if not line.startswith("T10 = { site"))])
    )
    before = bodyfit.read_subject(path)
    (day / "bo/squat.edits.txt").write_text("drop LKNE 5:\n")
    assert changed(bodyfit.fit_session(day, out)) == {"bo/squat": "fitted"}
    after = bodyfit.read_subject(path)
    assert after.betas != before.betas
    assert (after.markers["C7"], "T10" in after.markers) == (before.markers["C7"].changed(by="hand"), False)
    assert all(comment in path.read_text() for comment in ("# Measured on Monday", "# under the collar"))
    assert changed(bodyfit.fit_session(day, out, dry_run=True)) == {}


def test_a_subject_with_no_record_of_its_edits_stays_frozen(session):
    day, out = session
    (out / ".bodyfit/calibrations.json").unlink()
    (day / "ann/squat.edits.txt").write_text("drop LKNE\n")
    assert changed(bodyfit.fit_session(day, out, dry_run=True)) == {"ann/squat": "to fit"}


def test_one_bad_take_does_not_stop_the_rest(session):
    day, out = session
    (day / "ann/broken.c3d").write_bytes(b"\x02P" + bytes(40))
    save_c3d(day / "ann/curls.c3d", "curls", 1)
    done = command("fit", day, "-o", out)
    assert done.returncode == 1
    assert "broken.c3d" in done.stdout
    assert "1 fitted" in done.stdout
    assert "Traceback" not in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert "frames/s" in done.stderr


def test_two_people_are_never_merged_silently(tmp_path):
    for name, exercise, seed in (("a", "squat", 1), ("b", "squat", 2), ("c", "burpee", 1), ("d", "curls", 2)):
        save_c3d(tmp_path / "day" / f"{name}.c3d", exercise, seed, prefix="../Actor:")
    plan = bodyfit.fit_session(tmp_path / "day", tmp_path / "out", dry_run=True)
    assert [outcome.subject for outcome in plan] == ["_._Actor", "_._Actor_2"] * 2
    assert not (tmp_path / "out").exists()
    told = command("fit", tmp_path / "day", "-o", tmp_path / "out", "--dry-run", "--subject", "Ann")
    assert told.stderr.count("looks like another person") == 2


def test_another_person_under_a_saved_subjects_name_gets_their_own(session):
    day, out = session
    save_c3d(day / "ann/curls.c3d", "curls", 3)
    assert changed(bodyfit.fit_session(day, out, dry_run=True)) == {"ann_2/curls": "to fit"}


def test_init_writes_what_it_found_and_changes_no_fit(session):
    day, out = session
    (day / "ann/scan.ply").touch()
    shutil.copy(day / "bo/squat.c3d", day / "bo/Static01.c3d")
    assert command("init", day).returncode == 0
    text = (day / "session.toml").read_text()
    assert all(part in text for part in ('scan = "ann/scan.ply"', 'markers = "bo/squat.c3d"', "static trial"))
    assert changed(bodyfit.fit_session(day, out, dry_run=True)) == {"bo/Static01": "to fit"}
    assert command("init", day).returncode == 2


@pytest.mark.parametrize("failing_rename", range(6))
def test_a_failure_while_replacing_a_fit_loses_neither(session, monkeypatch, failing_rename):
    day, out = session
    first = (out / "squat/bo.fit.npz").read_bytes()
    replace = store.Path.replace
    calls = []

    def failing(path, target):
        calls.extend([path] * target.name.startswith("bo."))
        if len(calls) == failing_rename + 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(store.Path, "replace", failing)
        (outcome,) = bodyfit.fit_session(day, out, only="bo/*", lambdas={"temporal": 3})
    assert "No space left" in outcome.error
    assert changed(bodyfit.fit_session(day, out)) == {"bo/squat": "restored"}
    assert lambdas_of(out / "squat/bo.fit.npz")[0]["temporal"] == 3
    assert changed(bodyfit.fit_session(day, out, reset=True)) == {"bo/squat": "restored"}
    assert (out / "squat/bo.fit.npz").read_bytes() == first


def test_a_take_that_its_subject_does_not_explain_fails(session, rng):
    _, out = session
    take, _ = marker_take("squat", 2)
    positions = take.markers.positions.copy()
    positions[:, 30:] += rng.normal(0, 0.08, (23, 3))
    with pytest.raises(bodyfit.FitError, match="far from its data"):
        bodyfit.fit(positions, labels=take.markers.labels, fps=50, subject=out / "subjects/bo.toml")


def listed(out):
    catalogue = Catalogue.read(out)
    return sorted(saved.name for saved in catalogue.fits), [failure.name for failure in catalogue.failures]


def test_a_deleted_take_leaves_the_lists_and_one_that_is_away_does_not(session, tmp_path):
    day, out = session
    (day / "ann/broken.c3d").write_bytes(b"no")
    (day / "bo").rename(tmp_path / "disk")
    (day / "bo").symlink_to(tmp_path / "disk")
    bodyfit.fit_session(day, out)
    assert listed(out) == (list(ALL), ["ann/broken"])
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    (day / "ann/broken.c3d").unlink()
    (day / "ann/mule_kick.c3d").rename(tmp_path / "bin.c3d")
    assert listed(out) == (["ann/squat", "bo/squat"], [])
    assert Catalogue.read(out).away == {"bo/squat"}
    assert sorted(path.parent.name for path in bodyfit.export(out, tmp_path / "bvh", format="bvh")) == ["squat"] * 2

    bodyfit.fit_session(day, out)
    day.rename(tmp_path / "elsewhere")
    assert listed(out) == (["ann/squat", "bo/squat"], [])
    (tmp_path / "elsewhere").rename(day)
    (tmp_path / "bin.c3d").rename(day / "ann/mule_kick.c3d")
    assert listed(out) == (list(ALL), [])
    assert changed(bodyfit.fit_session(day, out)) == {}


def test_a_take_under_a_new_name_or_subject_is_listed_once_and_keeps_its_marks(session):
    day, out = session
    bodyfit.review(out, "bo/squat", "rejected", "10:20", "heel")
    (day / "bo/squat.c3d").rename(day / "bo/lunge.c3d")
    bodyfit.fit_session(day, out)
    catalogue = Catalogue.read(out, ["bo/*"])
    assert [(old.saved.name, old.successor) for old in catalogue.retired] == [("bo/squat", "bo/lunge")]
    assert np.flatnonzero(catalogue.review(catalogue.fits[0]).rejected).tolist() == list(range(10, 20))

    bodyfit.fit_session(day, out, only="mule_kick", subject=out / "subjects/bo.toml")
    assert listed(out)[0] == ["ann/squat", "bo/lunge", "bo/mule_kick"]
    assert changed(bodyfit.fit_session(day, out, only="mule_kick", subject="ann")) == {}
    assert listed(out) == (["ann/mule_kick", "ann/squat", "bo/lunge"], [])
    assert (out / "squat/bo.fit.npz").exists()

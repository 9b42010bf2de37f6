"""The calls that work in the caller's process: read_take, Take, fit_subject, track, and what takes their results."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import marker_take, save_c3d, simulated, trc_text, true_subject
from threadpoolctl import threadpool_info, threadpool_limits

import bodyfit
from bodyfit.capture.progress import Progress
from bodyfit.io.c3d import read_c3d
from bodyfit.pipeline import sources
from bodyfit.pipeline.threads import single_blas_thread
from bodyfit.session import reader, run
from bodyfit.session.workers import ThisProcess

RELEASED = Path(__file__).parent / "released/0.3.0.zip"


class Notes(Progress):
    def __init__(self):
        self.messages = []

    def note(self, message):
        self.messages.append(message)


@pytest.fixture(scope="module")
def squat(tmp_path_factory):
    return save_c3d(tmp_path_factory.mktemp("take") / "squat.c3d", seconds=1)


@pytest.fixture(scope="module")
def duo(tmp_path_factory):
    """Two people's markers in one file, a metre apart."""
    takes = {name: marker_take("squat", seed, seconds=1)[0].markers for seed, name in enumerate(("Ann", "Bo"))}
    labels = [f"{name}:{label}" for name, markers in takes.items() for label in markers.labels]
    positions = np.hstack([takes["Ann"].positions, takes["Bo"].positions + np.array([1, 0, 0])])
    path = tmp_path_factory.mktemp("take") / "duo.trc"
    path.write_text(trc_text(labels, positions, unit="m"))
    return path


@pytest.fixture(scope="module")
def tracked(squat):
    take = bodyfit.read_take(squat)
    return take, bodyfit.track(take, true_subject())


def distance_mm(first, second):
    return 1000 * np.linalg.norm(first.joints - second.joints, axis=-1).max()


def test_the_calls_give_the_commands_subject_and_joints(squat, tmp_path):
    options = {"lambdas": {"temporal": 2}, "edit": "drop LKNE 10:20", "frames": "5:45"}
    (outcome,) = bodyfit.fit_session(squat, tmp_path, jobs=1, height=1.75, **options)
    take = bodyfit.read_take(squat)
    subject = bodyfit.fit_subject([take], height=1.75)
    assert subject == bodyfit.read_subject(tmp_path / "subjects/subject.toml")
    fit = bodyfit.track(take, subject, **options)
    assert distance_mm(fit, outcome.load()) < 0.01
    assert json.loads(fit.settings).items() <= json.loads(outcome.load().settings).items()
    assert distance_mm(bodyfit.fit(squat, height=1.75, **options), fit) == 0


def test_people_who_are_tracked_together_get_the_commands_joints(duo, tmp_path):
    subjects = {name: true_subject(seed).changed(name=name) for seed, name in enumerate(("Ann", "Bo"))}
    for name, subject in subjects.items():
        bodyfit.write_subject(tmp_path / "subjects" / f"{name}.toml", subject)
    (tmp_path / ".bodyfit").mkdir()
    recording = sources.digest(duo)
    (tmp_path / ".bodyfit/subjects.json").write_text(json.dumps({f"{recording} {name} ": name for name in subjects}))
    (outcome,) = bodyfit.fit_session(duo, tmp_path, only="Bo/*", jobs=1)
    fit = bodyfit.track(bodyfit.read_take(duo, person="bo"), subjects["Bo"], others={"Ann": subjects["Ann"]})
    assert distance_mm(fit, outcome.load()) < 0.01


def test_the_calls_leave_jax_the_environment_and_the_disk_alone(squat, tmp_path):
    script = """
import os, sys, jax, numpy, psutil, threadpoolctl, bodyfit, scipy.linalg

def state():
    threads = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
    return dict(jax.config.values), dict(os.environ), threads, psutil.Process().children()

def record(event, arguments):
    if event in ("subprocess.Popen", "os.fork", "os.posix_spawn", "tempfile.mkdtemp", "tempfile.mkstemp"):
        events.append(event)

before = state()
events = []
sys.addaudithook(record)
take = bodyfit.read_take(sys.argv[1])
fit = bodyfit.track(take, bodyfit.read_subject(sys.argv[2]))
from_arrays = bodyfit.fit(take.positions, labels=take.labels, fps=take.fps)
assert numpy.abs(fit.joints - from_arrays.joints)[:, :22].mean() < 0.02
assert state() == before
assert not events, events
"""
    bodyfit.write_subject(tmp_path / "true.toml", true_subject())
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", script, squat, tmp_path / "true.toml"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["true.toml"]


def test_calls_that_overlap_in_threads_give_blas_its_threads_back():
    def thread_counts():
        return {library["num_threads"] for library in threadpool_info()}

    with threadpool_limits(2):
        before = thread_counts()
        first = single_blas_thread()
        first.__enter__()
        with single_blas_thread():
            first.__exit__(None, None, None)
            assert thread_counts() == {1}
        assert thread_counts() == before


def test_arrays_are_tidied_and_scaled_as_a_file_is(squat):
    from_file = bodyfit.read_take(squat)
    positions = np.nan_to_num(1000 * from_file.positions)
    positions = np.hstack([positions, positions[:, :1]])
    labels = [f"Ann:{label}" for label in (*from_file.labels, "LKneeAngles")]
    notes = Notes()
    take = bodyfit.Take(positions, labels, 50, progress=notes)
    assert (take.person, take.labels, take.fps, len(take)) == ("Ann", from_file.labels, 50, 50)
    np.testing.assert_allclose(take.positions, from_file.positions, atol=1e-6)
    assert ["LKneeAngles" in notes.messages[0], "to be mm" in notes.messages[1]] == [True, True]
    assert np.isnan(take.positions_of(["nowhere", "LKNE"])).all((0, 2)).tolist() == [True, False]


def test_keypoints_come_from_a_folder_a_file_or_an_array(tmp_path):
    shutil.unpack_archive(RELEASED, tmp_path)
    folder = tmp_path / "session/s01/squat"
    both = bodyfit.read_take(folder)
    views = both.data.views
    keypoints = np.load(folder / "keypoints.npz")["keypoints"]
    alone = (
        bodyfit.read_take(folder / "keypoints.npz"),
        bodyfit.Take(keypoints=keypoints, cameras=views.cameras, fps=both.fps),
        bodyfit.Take(keypoints=keypoints, cameras=tmp_path / "session/cameras.toml", keypoint_fps=both.fps),
    )
    assert len(both.labels) == 53
    for take in alone:
        assert take.labels == ()
        np.testing.assert_array_equal(take.data.views.pixels, views.pixels)


def test_one_of_several_people_must_be_chosen(duo):
    with pytest.raises(bodyfit.InputError, match=r"duo.trc: it holds 'Ann', 'Bo'. Choose one with `person`"):
        bodyfit.read_take(duo)
    with pytest.raises(bodyfit.InputError, match="Did you mean Ann"):
        bodyfit.read_take(duo, person="Anne")
    bo = bodyfit.read_take(duo, person=1)
    assert (bo.person, bo.people, bo.with_person("ann").person) == ("Bo", ("Ann", "Bo"), "Ann")
    assert np.nanmean(bo.positions - bo.with_person("Ann").positions, axis=(0, 1))[0] > 0.8


def bad_arrays():
    take, _ = simulated("squat", seconds=1)
    markers = {"positions": take.markers.positions, "labels": take.markers.labels, "fps": 50}
    cameras = take.views.cameras
    keypoints = np.concatenate([take.views.pixels, take.views.confidence[..., None]], axis=-1).swapaxes(0, 1)
    views = {"keypoints": keypoints, "cameras": cameras, "fps": 50}
    return [
        ({}, "needs `positions`"),
        (markers | {"labels": None}, "no labels"),
        (markers | {"labels": take.markers.labels[1:]}, r"\(50, 53, 3\), 52 labels"),
        (markers | {"positions": take.markers.positions[0]}, r"\(frames, markers, 3\)"),
        (markers | {"positions": "squat.c3d"}, "`read_take` reads files"),
        (markers | {"positions": [[1.0, 2.0], [3.0]]}, "as many values"),
        (markers | {"positions": np.nan * take.markers.positions}, "holds no body"),
        (markers | {"positions": take.markers.positions * (-1, 1, 1)}, "mirror image"),
        (markers | {"fps": -50}, "`fps` is -50"),
        (markers | {"unit": "feet"}, "no unit called"),
        (views | {"cameras": None}, "together"),
        (views | {"fps": None}, "needs `fps`"),
        (views | {"keypoints": keypoints[0]}, r"\(cameras, frames, points, 3\)"),
        (views | {"keypoints": keypoints[:3]}, "3 views"),
        (views | {"cameras": cameras._replace(focal=cameras.focal[:, 0])}, "`focal` is"),
        (views | {"cameras": cameras._replace(translation=1000 * cameras.translation)}, "in metres"),
    ]


def test_bad_arrays_are_refused_with_their_cause():
    for arguments, cause in bad_arrays():
        with pytest.raises(bodyfit.InputError, match=cause):
            bodyfit.Take(**arguments)


def test_bad_arguments_are_refused_with_their_cause(squat, tmp_path):
    take = bodyfit.read_take(squat)
    subject = true_subject()
    for name in "ab":
        shutil.copy(squat, tmp_path / f"{name}.c3d")
    calls = {
        "no such file": lambda: bodyfit.read_take(tmp_path / "c.c3d"),
        r"several takes \(a, b\)": lambda: bodyfit.read_take(tmp_path),
        "list of takes": lambda: bodyfit.fit_subject([squat]),
        "height": lambda: bodyfit.fit_subject([take], height=175),
        "read_take": lambda: bodyfit.track(squat, subject),
        "read_subject": lambda: bodyfit.track(take, "ann.toml"),
        "other markers": lambda: bodyfit.track(take, subject.changed(markers={})),
        "Did you mean body_prior": lambda: bodyfit.track(take, subject, lambdas={"body_pior": 2}),
        "turn off all the data": lambda: bodyfit.track(take, subject, lambdas={"markers": 0}),
        "has 50 frames": lambda: bodyfit.track(take, subject, frames="60:"),
        "Did you mean LKNE": lambda: bodyfit.track(take, subject, edit="drop LKNEE 1:5"),
    }
    for cause, call in calls.items():
        with pytest.raises(bodyfit.InputError, match=cause):
            call()


def test_a_fit_is_saved_whole_or_not_at_all(tracked, tmp_path, monkeypatch):
    _, fit = tracked
    fit.save(tmp_path / "new/squat.fit.npz")
    with pytest.raises(bodyfit.InputError, match="export"):
        fit.save(tmp_path / "squat.glb")

    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        fit.upright("+y").save(tmp_path / "new/squat.fit.npz")
    (path,) = (tmp_path / "new").iterdir()
    np.testing.assert_array_equal(bodyfit.load(path).vertices(7), fit.vertices(7))


def test_a_fit_in_memory_is_exported_and_drawn_as_its_file_is(tracked, squat, tmp_path):
    take, fit = tracked
    fit.save(tmp_path / "squat.fit.npz")
    for name, source in {"memory": fit, "file": tmp_path / "squat.fit.npz"}.items():
        bodyfit.export(source, tmp_path / f"{name}.bvh", frames="10:30", fps=25)
    assert (tmp_path / "memory.bvh").read_bytes() == (tmp_path / "file.bvh").read_bytes()
    assert bodyfit.export(fit, tmp_path / "all", format="c3d") == [tmp_path / "all/squat/true.c3d"]
    assert len(read_c3d(tmp_path / "all/squat/true.c3d").markers.positions) == 50
    with pytest.raises(bodyfit.InputError, match="is an input"):
        bodyfit.export(fit, squat, overwrite=True)
    bare = bodyfit.picture(fit, [3])
    assert bare == bodyfit.picture(tmp_path / "squat.fit.npz", [3]) != bodyfit.picture(fit, [3], take=take)


@pytest.fixture
def parses(monkeypatch):
    """The names of the marker and edit files that are parsed. Workers' tasks run in this process, to be counted."""
    names = []

    def counting(read):
        return lambda path: names.append(path.name) or read(path)

    for suffix in (".c3d", ".trc"):
        monkeypatch.setitem(sources.MARKER_READERS, suffix, counting(sources.MARKER_READERS[suffix]))
    monkeypatch.setattr(sources, "read_edits", counting(sources.read_edits))
    monkeypatch.setattr(run, "Workers", lambda count: ThisProcess())
    return names


def test_a_run_parses_each_file_once(duo, tmp_path, parses, monkeypatch):
    monkeypatch.setattr(reader, "MEMORY_BUDGET", 1000)  # So that the takes spill to the disk.
    take = Path(shutil.copy(duo, tmp_path))
    take.with_suffix(".edits.txt").write_text("drop Ann:LKNE 1:4\n")
    out = tmp_path / "out"
    for options, state, expected in (
        ({"edit": "drop Bo:RKNE 1:4"}, "fitted", ["duo.edits.txt", "duo.trc"]),
        ({}, "up to date", []),
        ({"sweep": {"temporal": [2, 3]}}, "fitted", ["duo.edits.txt", "duo.trc"]),
    ):
        parses.clear()
        assert {outcome.state for outcome in bodyfit.fit_session(take, out, **options)} == {state}
        assert parses == expected
    assert {path.name for path in (out / ".bodyfit").iterdir()} <= {
        "lock",
        "subjects.json",
        "surveys.json",
        "calibrations.json",
        "takes.json",
    }


def test_cleaning_a_file_parses_it_once(squat, tmp_path, parses):
    bodyfit.write_subject(tmp_path / "true.toml", true_subject())
    cleaned = bodyfit.clean(squat, tmp_path / "clean.c3d", subject=tmp_path / "true.toml")
    assert (parses, cleaned.unfilled) == (["squat.c3d"], 0)


def test_takes_beyond_the_budget_are_parsed_again_if_there_is_nowhere_to_keep_them(
    squat, tmp_path, parses, monkeypatch
):
    monkeypatch.setattr(reader, "MEMORY_BUDGET", 1000)
    for folder in (None, tmp_path / "gone"):
        parses.clear()
        takes = reader.TakeReader(folder)
        lengths = [
            len(takes.takes(sources.Source(name="a", markers=squat), (), ThisProcess()).people[""]) for _ in "12"
        ]
        assert (lengths, len(parses)) == ([50, 50], 2)

"""The scoreboard's own mechanics: its distances, what it withholds, its splits, its cache and its simulation."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from joblib import Memory
from scoreboard import cache, distances, measures, methods, scoring, table, withholding
from scoreboard.cases import MarkerTake, OnFloor, Simulated, Standing, TwoTakes, UnseenCamera
from scoreboard.recording import MESH_FRAME_COUNT, Failure, NotSupported, Recording, Result
from scoreboard.rows import ROWS, Row
from scoreboard.soma import body as soma_body
from scoreboard.soma import skin_motion
from scoreboard.soma.markers import STANDOFF
from scoreboard.soma.motion import read_motion
from scoreboard.splits import REPORT, TUNING

BALL = trimesh.creation.icosphere(4)


def ball_result(recording, radius=1.0):
    vertices = np.tile(radius * BALL.vertices, (MESH_FRAME_COUNT, 1, 1))
    return Result(vertices, BALL.faces, vertices[0], np.zeros((len(recording), 52, 3)), recording.markers)


def markers_on_ball(count=20, radius=1.0):
    points = radius * BALL.vertices[np.random.default_rng(0).choice(len(BALL.vertices), count, replace=False)]
    return Recording(50, tuple(f"M{number}" for number in range(count)), np.tile(points, (150, 1, 1)))


@pytest.fixture
def take_on_ball(monkeypatch):
    monkeypatch.setattr(MarkerTake, "recording", lambda _: markers_on_ball(radius=1 + STANDOFF))
    return MarkerTake("ball.c3d", withheld="M3 M7")


def test_distances_to_a_ball_are_those_of_geometry():
    directions = trimesh.creation.icosphere(1).vertices @ trimesh.transformations.euler_matrix(1, 2, 3)[:3, :3]
    radii = np.linspace(0.5, 1.5, len(directions))
    heights = distances.heights_above(radii[:, None] * directions, BALL.vertices, BALL.faces)
    np.testing.assert_allclose(heights, radii - 1, atol=2e-3)
    assert distances.vertex_areas(BALL.vertices, BALL.faces).sum() == pytest.approx(4 * np.pi, rel=3e-3)
    assert distances.volume(BALL.vertices, BALL.faces) == pytest.approx(4 / 3 * np.pi, rel=3e-3)


def test_the_outlines_of_two_discs_are_their_radii_apart():
    radii = np.hypot(*np.mgrid[-80:80, -80:80])
    assert distances.outline_distance(radii < 50, radii < 60) == pytest.approx(10, abs=0.5)


def test_withheld_markers_never_reach_the_method(take_on_ball):
    def fit(recording):
        everything = take_on_ball.recording()
        assert set(everything.labels) - set(recording.labels) == {"M3", "M7"}
        assert not np.isin(recording.markers[..., 0], everything.positions(["M3", "M7"])[..., 0]).any()
        return ball_result(recording, radius=1.004)

    assert measures.unseen_marker_error(take_on_ball, fit) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("filler", ["none", "own"])
def test_a_method_that_only_repeats_its_input_has_no_gap_error_to_show(take_on_ball, filler):
    def fit(recording, fill_gaps):
        assert fill_gaps == (filler == "own")
        return ball_result(recording)

    assert np.isnan(measures.gap_error(take_on_ball, fit, filler))


def test_the_shared_filler_restores_a_rigid_body(take_on_ball):
    assert measures.gap_error(take_on_ball, lambda recording, fill_gaps: ball_result(recording), "rigid") < 1e-3


def test_the_halves_share_no_marker_and_each_covers_every_part():
    centres = np.repeat(np.arange(5), 4)[:, None] * [1.0, 0, 0]
    points = centres + np.random.default_rng(0).normal(0, 0.03, centres.shape)
    recording = replace(markers_on_ball(), markers=np.tile(points, (10, 1, 1)))
    first, second = withholding.halves(recording)
    assert sorted(first.labels + second.labels) == sorted(recording.labels)
    assert np.bincount(first.markers[0, :, 0].round().astype(int)).tolist() == [2] * 5


def test_the_splits_share_nothing_and_serve_every_row():
    def ingredients(split):
        for wrapped in (case for cases in split.values() for case in cases):
            case = wrapped.take if isinstance(wrapped, OnFloor | Standing) else wrapped
            match case:
                case Simulated():
                    yield from (case.build, ("motion", case.motion), ("seed", case.seed))
                case TwoTakes():
                    yield from (case.first.path, case.second.path)
                case UnseenCamera():
                    yield case.folder
                case _:
                    yield case.path

    assert not set(ingredients(REPORT)) & set(ingredients(TUNING))
    assert all(REPORT[row.cases] and row.cases in TUNING for row in ROWS.values())


RUNS = []


def counted_run(recording, settings, fill_gaps):
    RUNS.append(settings)
    return ball_result(recording)


def test_a_rival_is_run_again_only_when_its_input_settings_or_source_change(tmp_path, monkeypatch):
    monkeypatch.setattr(
        methods, "_kept_outcome", Memory(tmp_path / "kept", verbose=0).cache(methods._kept_outcome.func)
    )
    monkeypatch.setattr(methods, "digest", lambda patterns: cache.digest(patterns, tmp_path))
    source = tmp_path / "rival.py"
    source.write_text("first")
    rival = methods.Method("rival", counted_run, {"weight": 1}, ("rival.py",))
    recording = markers_on_ball()

    def runs(method, recording):
        RUNS.clear()
        method.fit(recording)
        return len(RUNS)

    assert [runs(rival, recording), runs(rival, markers_on_ball())] == [1, 0]
    assert runs(rival, replace(recording, markers=recording.markers + 1e-6)) == 1
    assert runs(rival._replace(settings={"weight": 2}), recording) == 1
    source.write_text("second")
    assert runs(rival, recording) == 1
    assert [runs(rival._replace(sources=()), recording) for _ in range(2)] == [1, 1]


def test_only_the_rivals_are_kept_and_their_sources_exist():
    assert not methods.METHODS["bodyfit"].sources
    assert cache.digest(methods.METHODS["mosh"].sources) != cache.digest(methods.METHODS["momentum"].sources)


def test_a_failure_shows_in_the_table_and_data_that_a_method_cannot_use_do_not(take_on_ball):
    def raising(error):
        def run(recording, settings, fill_gaps):
            raise error

        return run

    runs = {"sound": counted_run, "refusing": raising(Failure("too short")), "unable": raising(NotSupported())}
    rivals = {name: methods.Method(name, run, {}) for name, run in runs.items()}
    rows = {"unseen": Row("unseen markers", "withheld", measures.unseen_marker_error)}
    scores = scoring.score_case(take_on_ball, rows, rivals)
    (row,) = table.summary_rows(scores, rows, rivals)
    assert [row[name] for name in runs] == ["0.0", "failed", table.NOT_SUPPORTED]
    assert table.cell(scores) == "1 failed; the rest 0.0"


def test_the_simulation_imports_nothing_of_bodyfit():
    imported = set()
    for path in Path(soma_body.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {getattr(node, "module", None) or alias.name for alias in node.names}
    assert "scoreboard.soma.body" in imported
    assert all(name.startswith("scoreboard.soma") for name in imported if name.startswith(("bodyfit", "scoreboard")))


def test_the_skeleton_repeats_the_stored_motion(data):
    folder = data / "truth/soma_body"
    soma = soma_body.read_body(folder)
    path = next(folder.glob("motion_01*"))
    joints = soma.posed_joints(read_motion(path, soma, 30))
    stored = np.load(path)["posed_joints"][: len(joints)]
    for column, name in enumerate((folder / "joints30.txt").read_text().split()):
        if not name.endswith("End"):
            np.testing.assert_allclose(joints[:, soma.names.index(name)], stored[:, column], atol=1e-3)


def test_a_simulated_person_has_their_build_and_skin_that_moves_as_measured(data):
    case = TUNING["adults"][1]
    capture = case.capture()
    body = capture.body
    assert body.stature == pytest.approx(case.build.stature)
    assert 985 * body.volume / body.stature**2 == pytest.approx(case.build.body_mass_index, rel=0.01)

    meshes = body.posed_vertices(capture.motion.at(case.recording().mesh_frames))
    heights = distances.heights_above(capture.markers[case.recording().mesh_frames[0]], meshes[0], body.faces)
    assert np.median(heights) == pytest.approx(STANDOFF, abs=3e-4)

    measured = skin_motion.measure(data / "truth/skin_motion")
    assert 0.004 < measured.sizes["thigh"] < 0.025
    thigh = np.flatnonzero(body.moved_by("LeftLeg") > 0.95)[::20]
    slides = skin_motion.draw_slides(measured, body, capture.motion, thigh, np.random.default_rng(0))
    assert np.sqrt((slides**2).sum(-1).mean()) == pytest.approx(measured.sizes["thigh"], rel=0.15)

    def swollen_truth(recording):
        swollen = replace(body, vertices=body.vertices + 0.003 * body.normals)
        return Result(swollen.posed_vertices(capture.motion.at(recording.mesh_frames)), body.faces, None, None, None)

    assert measures.surface_error(case, swollen_truth) == pytest.approx(3, abs=0.3)

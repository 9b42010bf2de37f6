"""The QA measures, and the report's pages in a headless browser."""

import csv
import html
import json
import re
import shlex
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import igl
import numpy as np
import pytest
from browsing import layout_faults
from helpers import simulated, true_subject, wait_for
from PIL import Image, ImageColor
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from typer.testing import CliRunner

import bodyfit
from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.capture.edits import parse_edit
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.cleanup.editing import apply_edits
from bodyfit.cli.app import app
from bodyfit.cli.display import show_worst
from bodyfit.cli.time_left import TimeLeft
from bodyfit.commands.review import import_marks
from bodyfit.evaluation import findings, measures, surface
from bodyfit.evaluation.ground import ground
from bodyfit.evaluation.inspection import Inspection
from bodyfit.evaluation.skin_distances import skin_distances
from bodyfit.geometry.projection import project
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.io.subject_toml import write_subject
from bodyfit.io.video import Footage
from bodyfit.io.video_files import write_video
from bodyfit.render import pictures
from bodyfit.report.hand_scores import Scoring, hand_score
from bodyfit.report.pages import slug
from bodyfit.report.sections.hands import hand_section
from bodyfit.report.sections.markers import marker_section
from bodyfit.report.sections.parts import Shown
from bodyfit.report.viewer.library import Library
from bodyfit.session.reviews import read_marks
from bodyfit.session.saved import SavedFit, UnsavedFit

MARKUP = '<b>&"x'
FORMULA = "=1+1"
PLANTED = {MARKUP: "swapped labels", "gap": "missing data", "late": "camera out of sync", "bystander": "bad view"}


def keypoints_of(views):
    return np.concatenate([views.pixels, views.confidence[..., None]], axis=-1).swapaxes(0, 1)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A session of one sound take and four with a fault each, fitted and reported."""
    root = tmp_path_factory.mktemp("qa")
    take, _ = simulated("squat")
    write_subject(root / "ann.toml", true_subject().changed(name="ann"))
    write_rig(root / "day/cameras.toml", Rig(take.views.cameras, take.views.camera_names, np.zeros(4)))
    for name in (FORMULA, *PLANTED):
        lines = {MARKUP: ["swap LKNE RKNE 30:70"], "gap": [f"drop {label} 40:70" for label in take.markers.labels]}
        keypoints = keypoints_of(take.views)
        if name == "gap":
            keypoints[:, 40:70] = 0
        elif name == "late":
            keypoints[1] = np.roll(keypoints[1], 5, axis=0)
        elif name == "bystander":
            keypoints[2, 50:90, :, 0] += 120
        write_c3d(
            root / "day" / name / "markers.c3d",
            apply_edits(take.markers, list(map(parse_edit, lines.get(name, ())))),
            50,
        )
        write_keypoints(root / "day" / name / "keypoints.npz", KeypointFile(keypoints, 50))
    for camera in take.views.camera_names:
        write_video(root / "day" / FORMULA / f"{camera}.webm", [Image.new("RGB", (90, 90), "red")] * len(take), 50)
    (root / "day/broken.c3d").write_bytes(b"no")
    bodyfit.fit_session(root / "day", root / "out", subject=root / "ann.toml")
    bodyfit.write_report(root / "out")
    return root / "out"


@pytest.fixture
def own(out, tmp_path):
    return shutil.copytree(out, tmp_path / "out")


def summary(out):
    with (out / "report/summary.csv").open(newline="") as handle:
        return {row["take"]: row for row in csv.DictReader(handle)}


def table(out, take, name):
    return list(csv.DictReader((out / f"report/data/{slug(f'ann/{take}')}-{name}.csv").read_text().splitlines()))


def redness(out):
    images = (np.asarray(Image.open(path), float) for path in (out / "report/images").glob("*.jpg"))
    return max(((picture[..., 0] > 200) & (picture[..., 1] < 60)).mean() for picture in images)


def test_marker_surface_agrees_with_libigl_on_the_whole_mesh(rng):
    take, truth = simulated("arms_crossed")
    take = take.with_positions(take.markers.positions + rng.normal(0, 0.04, (53, 3)) * (rng.random((53, 1)) < 0.5))
    frames = np.array([0, 40, 80])
    for frame, ours in zip(frames, surface.marker_surface(truth, take, frames), strict=True):
        seen = take.markers.seen[frame]
        vertices = truth.vertices(frame)[0].astype(float)
        points = take.markers.positions[frame, seen].astype(float)
        faces = truth.faces.astype(np.int64)
        np.testing.assert_allclose(
            np.abs(ours[seen]), np.sqrt(igl.point_mesh_squared_distance(points, vertices, faces)[0]), atol=1e-6
        )
        assert np.mean((ours[seen] < 0) == (igl.winding_number(vertices, faces, points) > 0.5)) > 0.95


def test_hand_reprojection_is_the_distance_to_the_keypoints():
    take, truth = simulated("curls")
    exact = measures.projected_keypoints(truth, true_subject().changed(keypoints={}), take, slice(None))
    errors = measures.hand_reprojection(truth, replace(take.views, pixels=exact + np.array([3, 4])))
    assert errors.shape[1:] == (4, 2, 21)
    np.testing.assert_allclose(errors[np.isfinite(errors)], 5, atol=0.01)


def faulty(kind):
    """A true fit with its data, one of which is spoilt in frames 60 to 160."""
    take, fit = simulated("squat", seconds=5)
    positions = take.markers.positions.copy()
    pixels = take.views.pixels.copy()
    during = slice(60, 160)
    shift = np.zeros((len(fit), 1, 3), np.float32)
    confidence = take.views.confidence.copy()
    knee = 21
    hand = 15
    if kind == "swapped labels":
        positions[during, [knee, hand]] = positions[during, [hand, knee]]
    elif kind == "spike":
        positions[100, 0] += 0.2
    elif kind == "stuck marker":
        positions[during, 0] = positions[59, 0]
    elif kind == "moved marker":
        positions[during, 2] += fit.pose(during).world[:, 6] @ (0.06, 0, 0)
    elif kind == "limb off track":
        positions[during, 13:16] += 0.15
    elif kind == "wrong subject":
        positions += np.random.default_rng(0).normal(0, 0.015, (53, 3))
    elif kind == "left and right swapped":
        for array in (pixels, confidence):
            array[during, 1] = array[during, 1][:, mirror_order(take.views.names)]
    elif kind == "camera out of sync":
        pixels[8:, 1] = pixels[:-8, 1].copy()
        confidence[8:, 1] = confidence[:-8, 1].copy()
    elif kind == "camera miscalibrated":
        pixels[:, 1] += 25
    elif kind == "hand off track":
        pixels[during, :, 33:54] += 25
    elif kind == "through the floor":
        shift[..., 2] = -0.1 * np.sin(np.linspace(0, np.pi, len(fit)))[:, None] ** 8
    elif kind == "leap":
        shift[during, :, 0] = 0.15
    elif kind == "jitter":
        fit = replace(fit, joints=fit.joints + 0.05 * (np.arange(len(fit)) == 100)[:, None, None].astype(np.float32))
    elif kind == "unconverged":
        fit = replace(fit, status=np.where(np.arange(len(fit)) // 20 == 5, 4, 0).astype(np.uint8))
    fit = replace(fit, transl=fit.transl + shift[:, 0], joints=fit.joints + shift, markers=fit.markers + shift)
    views = None if shift.any() else replace(take.views, pixels=pixels, confidence=confidence)
    return fit, replace(take.with_positions(positions + shift), views=views)


CAUSES = (
    "swapped labels,spike,stuck marker,moved marker,limb off track,wrong subject,left and right swapped,"
    "camera out of sync,camera miscalibrated,hand off track,through the floor,leap,jitter,unconverged"
)


@pytest.mark.parametrize("cause", [None, *CAUSES.split(",")])
def test_each_fault_is_given_its_cause(cause):
    fit, take = faulty(cause)
    found = Inspection(fit, true_subject(), take).assess().findings
    assert [finding.cause for finding in found[:1]] == ([cause] if cause else [])


def test_penetration_and_sliding_are_found():
    take, fit = simulated("squat", seconds=5)
    sliding = replace(fit, transl=fit.transl + np.outer(np.arange(len(fit)) / 50, [0.2, 0, 0]).astype(np.float32))
    assert np.nanmean(ground(fit, true_subject(), take).sliding) < 0.06
    floor = ground(sliding, true_subject(), take)
    assert np.nanmean(floor.sliding) == pytest.approx(0.2, abs=0.04)
    poses = fit.poses.copy()
    poses[:, [1, 2]] = (0, 0, -0.25), (0, 0, 0.25)
    crossed = replace(fit, poses=poses)
    frames = np.array([0, 100])
    volumes = surface.coarse_penetration(crossed, frames)
    np.testing.assert_allclose(volumes, surface.penetration(crossed, frames), rtol=0.4)
    assert {finding.cause for finding in findings.of_contact(fit, frames, volumes, floor)} == {
        "penetration",
        "foot sliding",
    }


def test_what_is_unrepaired_ranks_first_in_one_order_and_names_stay_text(out, capsys):
    rows = summary(out)
    causes = {name: row["likely_cause"] for name, row in rows.items()}
    assert list(causes.items())[:2] == [("broken", ""), ("gap", "missing data")]
    assert (causes[MARKUP], causes[f"'{FORMULA}"]) == ("", "")
    found = {name: table(out, name, "findings")[0]["cause"] for name in PLANTED}
    assert found == PLANTED
    scores = [float(row["score"]) for row in list(rows.values())[1:]]
    assert scores == sorted(scores, reverse=True)
    show_worst(out / "report/summary.csv")
    printed = [line.split()[0] for line in capsys.readouterr().out.partition("likely cause")[2].splitlines()[1:]]
    assert printed == [name for name, cause in causes.items() if cause]
    with closing(Library(out, None, ())) as library:
        assert [row["name"].partition("/")[2] for row in library.takes()] == [name.lstrip("'") for name in rows]
    sound = rows[f"'{FORMULA}"]
    assert (sound["hand_scored_on"], sound["subject"]) == ("the fitted detections", "ann")
    assert float(sound["marker_surface_mm"]) == pytest.approx(9.5, abs=1.5)
    assert 2 < float(sound["residual_mm"]) < 6 > float(sound["hand_reprojection_px"]) - 2 > 1


def test_the_pages_open_offline_and_their_marks_reach_the_disk(own, browser, tmp_path):
    def click(selector):
        browser.find_element(By.CSS_SELECTOR, selector).send_keys(Keys.ENTER)

    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.get((own / "report/index.html").as_uri())
    names = [name.lstrip("'") for name in summary(own)][1:]
    assert [link.text for link in browser.find_elements(By.CSS_SELECTOR, "#takes a")] == names
    assert not browser.find_elements(By.CSS_SELECTOR, "#takes b")
    assert layout_faults(browser) == []
    browser.find_element(By.LINK_TEXT, "gap").click()
    charts = browser.find_elements(By.CSS_SELECTOR, ".chart")
    assert len(browser.find_elements(By.CSS_SELECTOR, ".chart .plot-container")) == len(charts) > 6
    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth > 600)")
    assert "flatters" in browser.find_element(By.ID, "about-hands").text
    click("#findings [value=accepted]")
    for name, text in {"first": "5", "last": "9", "note": MARKUP}.items():
        browser.find_element(By.NAME, name).send_keys(Keys.CONTROL + "a", Keys.NULL, text)
    click("#mark-frames [value=rejected]")
    assert layout_faults(browser) == []
    click("#save-marks")

    wait_for((tmp_path / "marks.json").exists)
    import_marks(own, tmp_path / "marks.json")
    stored = [(mark.verdict, mark.frames, mark.finding.partition(":")[0], mark.note) for mark in read_marks(own)]
    assert stored == [("accepted", (40, 70), "missing data", ""), ("rejected", (5, 9), "", MARKUP)]
    browser.refresh()
    assert not browser.find_element(By.ID, "unsaved").is_displayed()
    assert MARKUP in browser.find_element(By.ID, "marks").text
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    assert not browser.execute_script(
        "return performance.getEntriesByType('resource').filter(e => /^http/.test(e.name))"
    )
    judged = summary(own)["gap"]
    assert (judged["review"], judged["likely_cause"] != "missing data") == ("partly rejected", True)
    assert float(judged["score"]) < float(table(own, "gap", "findings")[0]["error_mm"])

    bodyfit.review(own, "gap", "accepted", "5:9")
    import_marks(own, tmp_path / "marks.json")
    assert (read_marks(own)[1].verdict, read_marks(own)[1].note) == ("accepted", MARKUP)


def test_a_findings_command_runs_as_shown_outdates_a_mark_and_the_page_says_what_changed(own):
    bodyfit.review(own, MARKUP, "accepted")
    page = own / f"report/takes/{slug(f'ann/{MARKUP}')}.html"
    words = shlex.split(html.unescape(re.search('class="command">(.*?)<', page.read_text())[1]))
    assert "1 fitted" in CliRunner().invoke(app, words[1:]).stdout
    others = {path: path.read_bytes() for path in own.glob("report/*/*") if not path.name.startswith(page.stem)}
    bodyfit.write_report(own, only=MARKUP)
    assert others.keys() <= set(own.glob("report/*/*"))
    rows = summary(own)
    assert (len(rows), rows[MARKUP]["likely_cause"], rows[MARKUP]["review"]) == (6, "swapped labels", "")
    assert [(row["change"], row["cause"]) for row in table(own, MARKUP, "changed_findings")] == [
        ("new", "swapped labels")
    ]
    assert re.search(r"Before: default settings .* Now: keep LKNE 30:70, keep RKNE 30:70", page.read_text())


def test_footage_is_shown_unless_left_out_or_away_and_a_video_is_made_on_request(out, tmp_path):
    folder = shutil.copytree(out.parent / "day" / FORMULA, tmp_path / "day/take")
    short = tmp_path / "short"
    bodyfit.fit_session(
        folder, short, subject=out.parent / "ann.toml", cameras=out.parent / "day/cameras.toml", frames=":9"
    )
    folder.rename(tmp_path / "away")
    bodyfit.write_report(short)
    assert "lack footage" in summary(short)["take"]["warning"]
    (tmp_path / "away").rename(folder)
    bodyfit.write_report(short)
    assert (redness(short) > 0.3, summary(short)["take"]["warning"]) == (True, "")
    bodyfit.write_report(short, images=False, videos=True)
    assert redness(short) < 0.02
    assert Footage.of(next(short.glob("report/images/*.webm"))).size == (1320, 530)


def test_hands_can_be_scored_on_what_was_not_fitted(own, tmp_path):
    keypoints = keypoints_of(simulated("squat")[0].views)
    keypoints[..., 0] += 20
    write_keypoints(tmp_path / "other" / f"{FORMULA}.npz", KeypointFile(keypoints, 50))
    scores = {}
    scores["the fitted detections"] = float(summary(own)[f"'{FORMULA}"]["hand_reprojection_px"])
    for options in ({"second_keypoints": tmp_path / "other/{take}.npz"}, {"unseen_camera": True}):
        bodyfit.write_report(own, only=FORMULA, **options)
        row = summary(own)[f"'{FORMULA}"]
        scores[row["hand_scored_on"]] = float(row["hand_reprojection_px"])
    assert (
        scores["the fitted detections"] < scores["cameras left out of the fit"] < 10 < 19 < scores["a second detector"]
    )
    keypoints[:, :, 33:] = 0
    write_keypoints(tmp_path / "handless.npz", KeypointFile(keypoints, 50))
    score = hand_score(SavedFit(own / "gap/ann.fit.npz"), Scoring(second_keypoints=str(tmp_path / "handless.npz")))
    assert (score.basis, "no hand keypoints" in score.shortfall) == ("the fitted detections", True)


def shown(fit, take, subject):
    settings = json.dumps({"subject": subject.model_dump(mode="json"), "frames": [1000, 1000 + len(fit)]})
    return Shown(UnsavedFit(Path("squat/ann.fit.npz"), replace(fit, settings=settings), take), with_footage=False)


def records(section, name):
    (found,) = (table for table in section.tables if table.name == name)
    return [dict(zip(found.columns, row, strict=True)) for row in found.rows]


def has_colour(picture, colour):
    return (np.asarray(picture.image) == colour).all(-1).any()


def test_the_marker_report_has_every_frame_keeps_wands_and_keypoints_apart_and_points_at_the_worst():
    take, fit = simulated("squat")
    positions = take.markers.positions.copy()
    knee, wand, keypoint = map(take.markers.labels.index, ("LKNE", "C7", "ARIEL"))
    positions[77, knee] = fit.markers[77, knee] + (0.3, 0, 0)
    positions[:, [wand, keypoint], 2] += 0.1
    markers = true_subject().markers
    changes = {"C7": markers["C7"].changed(wand=True), "ARIEL": markers["ARIEL"].changed(noise_mm=20)}
    fit = replace(fit, floor=np.array([0.0, 0, 1, 0]), contact=np.ones_like(fit.contact))
    take = take.with_positions(positions)
    section = marker_section(shown(fit, take, true_subject().changed(markers=markers | changes)))
    exact = 1000 * np.abs(surface.marker_surface(fit, take, np.arange(0, len(fit), 7)))
    assert section.figures["marker_surface_mm"] == pytest.approx(
        np.nanmean(np.delete(exact, [wand, keypoint], 1)), 0.04
    )
    assert section.figures["wand_surface_mm"] == pytest.approx(np.nanmean(exact[:, wand]), 0.04)
    assert [row["marker"] for row in records(section, "wands") + records(section, "keypoints")] == ["C7", "ARIEL"]
    assert "surface mean, mm" not in records(section, "keypoints")[0]
    for name in ("markers", "regions", "times"):
        worst = max(records(section, name), key=lambda row: row["worst residual, mm"])
        assert (worst["worst frame"], worst["worst residual, mm"]) == (1077, pytest.approx(300, abs=0.1))
    assert sum(row["frames"] for row in records(section, "times")) == len(fit)
    assert section.pictures[0].caption.startswith("LKNE is 300 mm from its site in frame 1077")
    for colour in (ImageColor.getrgb(pictures.CALLOUT), pictures.FLOOR, pictures.CONTACT):
        assert has_colour(section.pictures[0], colour)


def test_the_worst_hand_is_in_every_table_and_pictured_with_its_detections_however_far_off():
    take, fit = simulated("curls")
    pixels = take.views.pixels.copy()
    confidence = take.views.confidence.copy()
    right = np.char.startswith(take.views.names, "right_hand")
    confidence[50:60, 2, right] = 0
    confidence[55, 2, right] = 1
    pixels[55, 2, right] = project(take.views.cameras, measures.hand_joints(fit, 55)[1])[2] + (150, 200)
    page = shown(fit, replace(take, views=replace(take.views, pixels=pixels, confidence=confidence)), true_subject())
    section = hand_section(page, hand_score(page.saved, Scoring()))
    for name in ("hands", "fingers", "hand_times"):
        worst = max(records(section, name), key=lambda row: row["worst, px"])
        assert (worst["worst frame"], worst["worst, px"]) == (1055, pytest.approx(250, abs=0.1))
    picture = section.pictures[1]
    assert picture.caption.startswith("The right hand at its worst: 250.0 px in cam3, frame 1055")
    close_up = replace(picture, image=picture.image.crop((330, 0, 660, 420)))
    assert has_colour(close_up, ImageColor.getrgb(pictures.KEYPOINT))


def test_skin_distances_agree_with_a_search_of_the_whole_mesh(rng):
    take, truth = simulated("burpee")
    positions = take.markers.positions + rng.normal(0, 0.08, (len(take), 53, 3)) * (
        rng.random((len(take), 53, 1)) < 0.02
    )
    take = take.with_positions(positions)
    frames = np.arange(3, len(take), 19)
    misses = np.abs(np.abs(skin_distances(truth, take)[frames]) - np.abs(surface.marker_surface(truth, take, frames)))
    assert np.nanmean(misses) < 1e-4
    assert np.nanpercentile(misses, 99) < 0.002


def test_a_long_takes_curves_keep_their_peaks_in_order():
    take, fit = simulated("squat")
    wave = np.sin(np.arange(50_000) / 3000) + (np.arange(50_000) == 31_234) * 5.0
    ((_, values),) = shown(fit, take, true_subject()).curves("", "", {"wave": 10 * wave}).series
    assert len(values) <= 1200
    assert (min(values), max(values)) == (-10, round(10 * wave.max(), 1))
    assert np.all(np.diff(values[:100]) >= 0)


@pytest.mark.parametrize("start_up", [0, 60, 600])
def test_the_time_left_is_right_to_a_factor_of_two_however_long_the_start_took(start_up, rng):
    times = start_up + rng.exponential(0.7, 1000).cumsum()
    estimate = TimeLeft(len(times), starts_slowly=True)
    estimates = [estimate.after(1, seconds) for seconds in times]
    assert estimates[:50] == [None] * 50
    ratios = np.array(estimates[100:950]) / (times[-1] - times[100:950])
    assert 0.5 < ratios.min() < ratios.max() < 2

"""The QA measures, and the pages and the viewer in a headless browser."""

import csv
import json
import shlex
import shutil
import threading
from dataclasses import replace

import igl
import numpy as np
import pytest
from helpers import command, simulated, true_subject, wait_for
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import bodyfit
from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.capture.edits import parse_edit
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.cleanup.editing import apply_edits
from bodyfit.evaluation import findings, measures, surface
from bodyfit.evaluation.ground import ground
from bodyfit.evaluation.inspection import inspect
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.io.subject_toml import read_subject, write_subject
from bodyfit.io.video import Footage
from bodyfit.io.video_files import write_video
from bodyfit.report.viewer import Viewer
from bodyfit.session.reviews import read_marks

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


def redness(out):
    pictures = (np.asarray(Image.open(path), float) for path in (out / "report/images").glob("*.jpg"))
    return max(((picture[..., 0] > 200) & (picture[..., 1] < 60)).mean() for picture in pictures)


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
    elif kind == "jitter":
        fit = replace(fit, joints=fit.joints + 0.05 * (np.arange(len(fit)) == 100)[:, None, None].astype(np.float32))
    elif kind == "unconverged":
        fit = replace(fit, status=np.where(np.arange(len(fit)) // 20 == 5, 4, 0).astype(np.uint8))
    fit = replace(fit, transl=fit.transl + shift[:, 0], joints=fit.joints + shift, markers=fit.markers + shift)
    views = None if shift.any() else replace(take.views, pixels=pixels, confidence=confidence)
    return fit, replace(take.with_positions(positions + shift), views=views)


CAUSES = (
    "swapped labels,spike,stuck marker,moved marker,limb off track,wrong subject,left and right swapped,"
    "camera out of sync,camera miscalibrated,hand off track,through the floor,jitter,unconverged"
)


@pytest.mark.parametrize("cause", [None, *CAUSES.split(",")])
def test_each_fault_is_given_its_cause(cause):
    fit, take = faulty(cause)
    found = inspect(fit, true_subject(), take, [], None, ()).findings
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


def test_planted_faults_rank_first_with_their_causes_and_names_stay_text(out):
    rows = summary(out)
    assert (next(iter(rows)), list(rows)[-1]) == ("broken", f"'{FORMULA}")
    assert {name: rows[name]["likely_cause"].removesuffix(" (repaired)") for name in PLANTED} == PLANTED
    sound = rows[f"'{FORMULA}"]
    assert (sound["score"], sound["hand_scored_on"], sound["subject"]) == ("0.0", "the fitted detections", "ann")
    assert float(sound["marker_surface_mm"]) == pytest.approx(9.5, abs=1.5)
    assert 2 < float(sound["residual_mm"]) < 6 > float(sound["hand_reprojection_px"]) - 2 > 1


def test_the_pages_open_offline_and_their_marks_can_be_kept(own, browser, tmp_path):
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.get((own / "report/index.html").as_uri())
    assert [link.text for link in browser.find_elements(By.CSS_SELECTOR, "#takes a")] == [
        name.lstrip("'") for name in summary(own)
    ][1:]
    assert not browser.find_elements(By.CSS_SELECTOR, "#takes b")
    browser.find_element(By.LINK_TEXT, MARKUP).click()
    assert browser.find_element(By.TAG_NAME, "h1").text.startswith(MARKUP)
    assert len(browser.find_elements(By.CSS_SELECTOR, ".chart .plot-container")) == 6
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth)") == [1320]
    assert "flatters" in browser.find_element(By.ID, "basis").text
    browser.find_element(By.CSS_SELECTOR, "#findings [value=rejected]").click()
    browser.refresh()
    browser.find_element(By.ID, "save-marks").click()
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    assert not browser.execute_script(
        "return performance.getEntriesByType('resource').filter(e => /^http/.test(e.name))"
    )

    wait_for((tmp_path / "marks.json").exists)
    assert "30:70  rejected" in command("review", own, "--from", tmp_path / "marks.json").stdout
    bodyfit.review(own, "gap", "accepted", note="as expected")
    bodyfit.write_report(own)
    assert [summary(own)[name]["review"] for name in (MARKUP, "gap", "late")] == ["partly rejected", "accepted", ""]
    assert summary(own)["gap"]["score"] == "0.0"


def test_a_findings_command_runs_as_shown_and_outdates_a_mark(out, own):
    (path,) = (out / ".bodyfit/report").glob("ann-b-x-*/*/qa.json")
    words = [
        str(own) if word == str(out) else word
        for word in shlex.split(json.loads(path.read_text())["findings"][0]["command"])
    ]
    bodyfit.review(own, MARKUP, "accepted")
    assert "1 fitted" in command(*words[1:]).stdout
    bodyfit.write_report(own, only=MARKUP)
    assert [(row["likely_cause"], row["review"]) for row in summary(own).values()] == [("swapped labels", "")]


def test_footage_is_shown_unless_left_out_and_a_video_is_made_on_request(out, own):
    assert redness(out) > 0.3
    bodyfit.write_report(own, only=FORMULA, images=False)
    assert redness(own) < 0.02
    short = bodyfit.fit_session(
        out.parent / "day" / FORMULA, own.parent / "short", subject=out.parent / "ann.toml", frames=":9"
    )
    bodyfit.write_report(short[0].path.parent.parent, videos=True)
    assert Footage.of(next(own.parent.glob("short/report/images/*.webm"))).size == (1320, 530)


def test_hands_can_be_scored_on_what_was_not_fitted(own, tmp_path):
    keypoints = keypoints_of(simulated("squat")[0].views)
    keypoints[..., 0] += 20
    write_keypoints(tmp_path / "other" / f"{FORMULA}.npz", KeypointFile(keypoints, 50))
    scores = {}
    for options in ({}, {"second_keypoints": tmp_path / "other/{take}.npz"}, {"unseen_camera": True}):
        bodyfit.write_report(own, only=FORMULA, **options)
        (row,) = summary(own).values()
        scores[row["hand_scored_on"]] = float(row["hand_reprojection_px"])
    assert (
        scores["the fitted detections"] < scores["cameras left out of the fit"] < 10 < 19 < scores["a second detector"]
    )


def test_the_viewer_shows_two_fits_moves_a_marker_and_serves_no_other_site(own, browser, body):
    viewer = Viewer(own, own / "late/ann.fit.npz", only=[MARKUP], port=0)
    stop = threading.Event()
    threading.Thread(target=viewer.play, args=(stop,)).start()

    def field(label):
        path = f"//label[text()='{label}']/ancestor::div[.//input][1]//input[not(@type='hidden')]"
        return wait_for(lambda: browser.find_elements(By.XPATH, path))[0]

    def press(text):
        browser.execute_script(
            "arguments[0].click()",
            wait_for(lambda: [e for e in browser.find_elements(By.XPATH, f"//*[text()='{text}']") if e.is_displayed()])[
                -1
            ],
        )

    try:
        browser.get(viewer.address)
        assert field("Take").get_attribute("value") == f"ann/{MARKUP}"
        field("Frame").send_keys(Keys.CONTROL + "a", Keys.NULL, "50")
        wait_for(lambda: "1.00 s. Residual" in browser.find_element(By.TAG_NAME, "body").text)
        assert len(viewer.figures) == 2
        field("Marker").click()
        press("ARIEL")
        wait_for(lambda: viewer.handle.visible)
        field("Offset mm").send_keys(Keys.CONTROL + "a", Keys.NULL, "25")
        wait_for(lambda: viewer.offset.value[0] == 25)
        press("Save to the subject")
        press("rejected")
        moved = wait_for(lambda: (at := read_subject(own / "subjects/ann.toml").markers["ARIEL"]).by == "hand" and at)
        assert moved.offset_mm[0] == 25
        assert [(mark.take, mark.verdict) for mark in wait_for(lambda: read_marks(own))] == [
            (f"ann/{MARKUP}", "rejected")
        ]
        assert viewer.server.get_host() == "127.0.0.1"
        assert not browser.execute_script(
            "return performance.getEntriesByType('resource').filter(e => /^http(?!:..127)/.test(e.name))"
        )
        with pytest.raises(InvalidStatus, match="403"):
            connect(viewer.address.replace("http", "ws"), origin="https://example.org", proxy=None)
    finally:
        stop.set()
        browser.get("about:blank")
        viewer.server.stop()

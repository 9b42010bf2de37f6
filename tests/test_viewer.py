"""The viewer: its server, and its page in a headless browser, through to what is on disk."""

import io
import json
import threading
from base64 import b64decode
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import requests
from browsing import layout_faults
from helpers import simulated, true_subject, wait_for
from PIL import Image
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from bodyfit.capture.errors import InputError
from bodyfit.capture.props import Prop
from bodyfit.evaluation.quality import quality_of
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.subject_toml import read_subject, write_subject
from bodyfit.io.take_npz import write_take
from bodyfit.io.video_files import write_video
from bodyfit.report.viewer.frames import FrameRequest, describe_frame
from bodyfit.report.viewer.library import Choice, Decision, Library
from bodyfit.report.viewer.server import Viewer
from bodyfit.session.reviews import read_marks
from bodyfit.session.store import Store, Summary

MARKUP = "<b>&x"
TAKE = f"ann/{MARKUP}"


def store(out, name, subject, key, shift=0.0, unconverged=(), **record):
    """The true squat as a take's current fit, as `bodyfit fit` would put it in place."""
    take, fit = simulated("squat")
    status = np.isin(np.arange(len(fit)), unconverged).astype(np.uint8) * 4
    record |= {"subject": true_subject().model_dump(mode="json"), "paths": {"markers": "a.c3d"}, "key": key}
    fit = replace(fit, settings=json.dumps(record), status=status, floor=np.array([0.0, 0, 1, 0]))
    fit = fit.moved(np.eye(3), np.array([shift, 0, 0]))
    take = take.with_positions(take.markers.positions + np.array([shift, 0, 0]))
    place = Store(out).place(name, subject)
    write_fit(place.version(key).path(), fit)
    write_take(place.version(key).path(".take.npz"), replace(take, views=None) if shift else take)
    summary = Summary(key=key, frames=(0, len(fit)), recordings={}, quality=quality_of(fit, true_subject(), take))
    place.version(key).path(".json").write_text(summary.model_dump_json())
    place.make_current(key)
    return fit


@pytest.fixture
def out(tmp_path):
    """A filmed take with two findings, in whose first video frame n has the grey 2n; and a take of two people."""
    out = tmp_path / "out"
    videos = [tmp_path / f"cam{number}.webm" for number in (1, 2, 3, 4)]
    write_video(videos[0], (Image.new("RGB", (32, 32), (2 * frame,) * 3) for frame in range(120)), 50)
    store(out, MARKUP, "ann", "aaa", unconverged=np.r_[20:50, 90:93], videos=[{"path": str(path)} for path in videos])
    for subject, shift in (("ann", -0.5), ("bo", 0.5)):
        store(out, "pair", subject, subject, shift, company=["ann", "bo"], inputs={})
    write_subject(out / "subjects/ann.toml", true_subject().changed(name="ann"))
    return out


@pytest.fixture
def viewer(out):
    viewer = Viewer(out, port=0)
    thread = threading.Thread(target=viewer.serve)
    thread.start()
    yield viewer
    viewer.stop()
    thread.join()


def test_through_a_camera_the_mesh_is_where_opencv_puts_it_and_the_video_is_in_step(out):
    take, fit = simulated("squat")
    cameras = take.views.cameras
    with closing(Library(out, None, ())) as library:
        for frame in (60, 61, 100, 7):
            scene = describe_frame(library, FrameRequest(take=TAKE, frame=frame, camera="cam1"))
            picture = cv2.imdecode(np.frombuffer(b64decode(scene["picture"]), np.uint8), cv2.IMREAD_GRAYSCALE)
            assert picture.mean() == pytest.approx(2 * frame, abs=1.1)
        without = describe_frame(library, FrameRequest(take=TAKE, frame=7, camera="cam2"))
    assert "picture" not in without
    assert "no longer in" in without["readout"][-1]

    def pixels(points):
        return points[:, :2] / points[:, 2:] * scene["lens"]["focal"] + scene["lens"]["centre"]

    matrix = np.array([[1100, 0, 450], [0, 1100, 450], [0, 0, 1.0]])
    pose = (cv2.Rodrigues(cameras.rotation[0])[0], cameras.translation[0])
    expected = cv2.projectPoints(fit.vertices(7)[0].astype(float), *pose, matrix, cameras.distortion[0])[0][:, 0]
    vertices = np.frombuffer(b64decode(scene["figures"][0]["vertices"]), "<f4").reshape(-1, 3)
    np.testing.assert_allclose(pixels(vertices), expected, atol=0.02)
    detected = take.views.pixels[7, 0, take.views.confidence[7, 0] > 0]
    np.testing.assert_allclose(pixels(scene["keypoints"]["detected"]), detected, atol=0.02)


def test_everyone_the_floor_contacts_and_props_are_in_the_scene(out):
    fit = store(out, "pair", "bo", "new", 0.5, company=["ann", "bo"], inputs={})
    turns = np.tile(np.eye(3), (len(fit), 1, 1))
    bar = Prop("bar", ("a", "b", "c"), 0.1 * np.eye(3), turns, fit.joints[:, 20], np.ones(len(fit), bool))
    contact = np.tile(fit.contact_names == "left_toe", (len(fit), 1))
    write_fit(out / "pair/bo.fit.npz", replace(fit.with_props([bar]), contact=contact))
    with closing(Library(out, None, ())) as library:
        scene = describe_frame(library, FrameRequest(take="bo/pair", frame=30))
        (out / "pair/ann.fit.npz").unlink()
        alone = describe_frame(library, FrameRequest(take="bo/pair", frame=30))
    assert [[figure["subject"] for figure in each["figures"]] for each in (scene, alone)] == [["bo", "ann"], ["bo"]]
    assert (scene["floor"].size > 0, np.abs(scene["floor"][..., 2]).max()) == (True, pytest.approx(0))
    np.testing.assert_allclose(scene["contacts"][0, 1:].mean(0), fit.joints[30, 10] * (1, 1, 0), atol=1e-6)
    prop = np.frombuffer(b64decode(scene["figures"][0]["props"][0]["vertices"]), "<f4").reshape(-1, 3)
    assert np.linalg.norm(prop - fit.joints[30, 20], axis=1).max() < 0.12


def test_a_verdict_on_a_fit_that_was_since_replaced_is_refused_and_a_lone_file_marks_its_own_take(out, monkeypatch):
    monkeypatch.chdir(out / "pair")
    with closing(Library(Path("bo.fit.npz"), None, ())) as library:
        seen = library.details(Choice(take="bo/pair"))
        store(out, "pair", "bo", "new", 0.5)
        with pytest.raises(InputError, match="not the current fit"):
            library.mark(Decision(take="bo/pair", version=seen["id"], verdict="accepted"))
        library.mark(Decision(take="bo/pair", version="new", verdict="rejected", frames="3:9"))
        assert [(mark.take, mark.fit) for mark in read_marks(out)] == [("bo/pair", "new")]
        library.mark(Decision(take="bo/pair", version="new", verdict="cleared"))
    assert read_marks(out) == ()


def test_it_answers_no_other_site(viewer, out):
    session = requests.Session()
    session.trust_env = False
    decision = {"take": TAKE, "version": "aaa", "verdict": "rejected"}
    for headers in ({"Origin": "https://other.invalid"}, {"Host": "other.invalid"}):
        assert session.post(f"{viewer.address}/api/mark", json=decision, headers=headers).status_code == 403
    assert session.get(f"{viewer.address}/api/take", params={"take": TAKE, "version": "../../x"}).status_code == 409
    assert read_marks(out) == ()
    assert session.post(f"{viewer.address}/api/mark", json=decision).ok


def test_a_take_is_judged_by_keys_in_one_tab_while_it_is_refitted_and_another_goes(viewer, out, browser):
    def element(name):
        return browser.find_element(By.ID, name)

    def until(name, text):
        wait_for(lambda: text in element(name).text)

    def press(keys):
        ActionChains(browser).send_keys(keys).perform()

    def stage():
        address = browser.execute_script("return arguments[0].toDataURL()", element("stage"))
        return np.asarray(Image.open(io.BytesIO(b64decode(address.partition(",")[2]))), int)

    try:
        browser.get(f"{viewer.address}/#take=ann/%3Cb%3E%26x&frame=0")
        until("takes", "unconverged")
        until("readout", "Median error")
        assert (element("title").text, browser.find_elements(By.CSS_SELECTOR, "#title b")) == (TAKE, [])
        press("n")
        until("time", "0.70 s")
        picture = stage()
        assert np.median(picture[..., 1]) == pytest.approx(70, abs=2)
        assert 0.03 < np.mean(picture[..., 2] > picture[..., 0] + 8) < 0.3  # The mesh is bluish, and the video grey.
        press("a")
        until("message", "accepted")
        press("n")
        until("time", "1.82 s")
        element("note").send_keys("not here", Keys.ESCAPE)
        press("r")
        until("message", "rejected")
        stored = [(mark.verdict, mark.frames, bool(mark.finding), mark.note) for mark in read_marks(out)]
        assert stored == [("accepted", (20, 50), True, ""), ("rejected", (90, 93), True, "not here")]

        element("mover").click()
        Select(element("marker")).select_by_visible_text("ARIEL")
        element("offset").find_element(By.TAG_NAME, "input").send_keys(Keys.CONTROL + "a", Keys.NULL, "25")
        element("save-marker").click()
        until("message", "Saved ARIEL")
        moved = read_subject(out / "subjects/ann.toml").markers["ARIEL"]
        assert (moved.by, moved.offset_mm[0]) == ("hand", 25)
        assert layout_faults(browser) == []

        first_tab = browser.current_window_handle
        browser.switch_to.new_window("tab")
        browser.get(f"{viewer.address}/#take=bo/pair&frame=10")
        until("time", "0.20 s")
        (out / "pair/bo.fit.npz").unlink()
        until("fault", "bo/pair")
        browser.close()
        browser.switch_to.window(first_tab)
        assert (element("title").text, element("time").text) == (TAKE, "1.82 s")

        step = {"from_frame": 0, "preset": "default", "solver": "fast", "lambdas": {"temporal": 3}}
        store(out, MARKUP, "ann", "bbb", 0.02, schedule=[step])
        until("message", "refitted")
        assert Select(element("version")).first_selected_option.text == "current: temporal=3 [bbb]"
        Select(element("against")).select_by_visible_text("default settings [aaa]")
        until("readout", "differ by 20.0 mm")
        assert not browser.execute_script(
            "return performance.getEntriesByType('resource').filter(e => /^http(?!:..127)/.test(e.name))"
        )
        assert not [entry for entry in browser.get_log("browser") if entry["source"] == "javascript"]
    finally:
        browser.get("about:blank")

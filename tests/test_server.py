"""The evaluation server, as a real process on a loopback port, from curl's side and from a browser's."""

import io
import json
import re
import subprocess
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest
import requests
from helpers import COMMAND, wait_for
from selenium.webdriver import ActionChains, Keys

import bodyfit
from bodyfit.server import ledger

QUOTA = 3


class Server(NamedTuple):
    address: str
    process: subprocess.Popen

    def ask(self, method, path, token="", **options):
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return session.request(method, self.address + path, headers=headers, timeout=120, **options)

    def upload(self, token, content, name="mine.json", wait=100, **fields):
        return self.ask("POST", f"api/submissions?wait={wait}", token, files={"file": (name, content)}, data=fields)


@contextmanager
def serving(bench):
    words = [*COMMAND, "serve", bench, "--port", "0", "--quota", str(QUOTA), "--limit", "1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(re.search(r"http://\S+", process.stdout.readline())[0], process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def bench(fitted_session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    bodyfit.make_benchmark(fitted_session, folder, test=["ann", "bo"], samples=6, dense=True)
    (folder / "public/images").mkdir()
    (folder / "public/images/a.jpg").write_bytes(b"a picture")
    return folder


@pytest.fixture(scope="module")
def early_token(bench):
    """Of a team whose upload a first server accepted just before it was killed."""
    token = bodyfit.add_team(bench, "Early")
    with serving(bench) as first:
        assert first.upload(token, prediction(bench, 0.05), wait=0).status_code == 202
    assert ledger.Ledger(bench).next_queued()
    return token


@pytest.fixture(scope="module")
def server(bench, early_token):
    with serving(bench) as running:
        yield running
        running.process.terminate()
        assert running.process.wait(60) == 0


def prediction(bench, noise, truth="truth.json", change=lambda joints: joints):
    rng = np.random.default_rng(0)
    document = json.loads((bench / "private" / truth).read_text())
    for take in (take for takes in document.values() for take in takes.values()):
        joints = np.array(take["persons"][0]["joints3d"]["joints3d"])
        joints = change(joints + rng.normal(0, noise, joints.shape))
        take["persons"] = [{"joints3d": {"joints3d": joints.round(4).tolist()}}]
    return json.dumps(document)


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr(name, content)
    return archive.getvalue()


def test_a_kill_loses_no_accepted_submission(server, early_token):
    assert server.ask("GET", "api/submissions/1?wait=100", early_token).json()["state"] == "scored"


def test_its_scores_are_evals_rounded_on_either_track(server, bench, tmp_path):
    token = bodyfit.add_team(bench, "Careful")
    for track, truth in (("sparse", "truth.json"), ("dense", "truth_dense.json")):
        (path := tmp_path / "mine.json").write_text(prediction(bench, 0.02, truth))
        (row,) = bodyfit.evaluate(path, bench / "private" / truth, tmp_path / track)
        answer = server.upload(token, zipped("../a/mine.json", path.read_text()), "mine.ZIP", track=track).json()
        assert answer["scores"] == {key: round(row[key], 1) for key in answer["scores"]}
        assert ("mpjpe_mm" in answer["scores"], "accel_m_per_s2" in answer["scores"]) == (True, track == "dense")
    assert [row["method"] for row in server.ask("GET", "api/leaderboard?track=dense").json()["rows"]] == [
        "mine (Careful)"
    ]


def test_a_bad_upload_is_told_its_fault_and_costs_nothing(server, bench, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    token = bodyfit.add_team(bench, "Careless")
    np.savez(pickled := io.BytesIO(), joints=np.array([Trap()]))
    template = server.ask("GET", "template.json").content
    faults = [
        ("a.json", prediction(bench, 0, change=lambda joints: joints[1:]), 422, r"ann/curls: `persons\[0\].joints3d"),
        ("a.json", template, 422, "ann/curls: .*template filled in"),
        ("a.json", "[" * 200_000, 422, "submission.json"),
        ("a.npz", pickled.getvalue(), 422, "submission.npz"),
        ("a.zip", zipped("a.json", " " * 2**21), 422, "over the size limit when unpacked"),
        ("a.json", " " * (2**20 + 1), 413, "over 1 MB"),
        ("a.pkl", "x", 400, "must end in"),
    ]
    for name, content, status, cause in faults:
        answer = server.upload(token, content, name)
        assert (answer.status_code, bool(re.search(cause, answer.text))) == (status, True), answer.text
        assert not re.search(rf"{bench.name}|\d\.\d\d", answer.text)
    assert not (tmp_path / "ran").exists()
    assert server.ask("GET", "api/submissions", token).json()["left_today"] == QUOTA


def test_only_aggregates_are_public_and_tokens_are_kept_hashed(server, bench, early_token):
    assert server.address.startswith("http://127.0.0.1:")
    old_token = bodyfit.add_team(bench, "Curious")
    token = bodyfit.add_team(bench, "curious")
    assert [server.upload(given, "{}").status_code for given in ("", old_token)] == [401, 401]
    assert server.ask("GET", "api/submissions/1", token).status_code == 404
    assert server.ask("GET", "private/truth.json", token).status_code == 404
    assert server.ask("GET", "template.json?track=../private/truth").status_code == 400
    assert server.ask("GET", "images.tar").status_code == 401
    with tarfile.open(fileobj=io.BytesIO(server.ask("GET", "images.tar", token).content)) as archive:
        assert archive.extractfile("images/a.jpg").read() == b"a picture"
    server.ask("GET", "api/submissions/1?wait=100", early_token)
    public = server.ask("GET", "api/leaderboard").text
    assert ("squat" in public, "ann/" in public, "p_against" in public) == (True, False, False)
    stored = [path for path in (bench / "private/server").iterdir() if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in stored)
    with pytest.raises(bodyfit.InputError, match="served already"):
        bodyfit.serve(bench, port=0)


def test_twenty_uploads_at_once_get_their_scores_and_no_team_exceeds_its_quota(server, bench, monkeypatch):
    names = [f"Crowd {number}" for number in range(7)]
    tokens = [bodyfit.add_team(bench, name) for name in names]
    content = prediction(bench, 0.1)
    with ThreadPoolExecutor(28) as threads:
        answers = list(threads.map(lambda token: server.upload(token, content), tokens * (QUOTA + 1)))
    assert sorted(answer.status_code for answer in answers) == [200] * 21 + [429] * 7
    records = ledger.Ledger(bench)
    monkeypatch.setattr(ledger, "_now", lambda: "2999-01-01T00:00:00+00:00")
    assert records.uploads_left(records.team_with(tokens[0]), QUOTA) == QUOTA
    for name in names:
        bodyfit.remove_team(bench, name)
    assert "Crowd" not in server.ask("GET", "").text


def test_a_team_uploads_by_keyboard_and_its_name_stays_text(server, bench, browser, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    token = bodyfit.add_team(bench, name)
    (path := tmp_path / "mine.json").write_text(prediction(bench, 0.001, change=lambda joints: joints + 0.5))
    browser.get_log("browser")
    browser.get(server.address + "submit")
    browser.find_element("id", "file").send_keys(str(path))
    browser.find_element("id", "token").send_keys(token)
    keys = (Keys.TAB * 2, "<b>far", Keys.TAB * 2, "n", Keys.TAB, "y", Keys.TAB * 2, Keys.ENTER)
    ActionChains(browser).send_keys(*keys).perform()
    status = browser.find_element("id", "status")
    wait_for(lambda: "good" in status.get_attribute("class") or "error" in status.get_attribute("class"))
    assert re.match(rf"Scored: .*MPJPE.*{re.escape(name)} has 2 submissions left", status.text)

    def methods():
        return [cell.text for cell in browser.find_elements("css selector", "#leaderboard tbody th")]

    browser.find_element("link text", "Leaderboard").send_keys(Keys.ENTER)
    assert wait_for(methods)[0] == f"<b>far ({name})"
    text = browser.find_element("tag name", "main").text
    assert all(words in text for words in ("too few sequences to test", "Hardest", "true intrinsics", "The gain is"))
    browser.find_element("link text", "translation").send_keys(Keys.ENTER)
    wait_for(lambda: "sort=" in browser.current_url)
    assert methods()[-1] == f"<b>far ({name})"
    assert browser.get_log("browser") == []

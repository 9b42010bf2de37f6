"""Detection. A stand-in for the networks, which finds coloured dots, needs neither models nor footage."""

import http.server
import shutil
import sys
import threading
import tomllib
import zipfile
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from helpers import simulated
from packaging.requirements import Requirement
from PIL import Image, ImageDraw

import bodyfit
from bodyfit.body.keypoint_sets import BLAZEPOSE
from bodyfit.capture.progress import Progress
from bodyfit.capture.rig import Rig
from bodyfit.detection import mediapipe_detector, models
from bodyfit.detection.aiming import SubjectTrack
from bodyfit.detection.mediapipe_release import CHECKED_RELEASES, import_mediapipe
from bodyfit.geometry.image_grids import crop_camera
from bodyfit.geometry.projection import project
from bodyfit.io.cameras import read_rig
from bodyfit.io.keypoints_npz import read_keypoints
from bodyfit.io.video import view_names
from bodyfit.session import detecting, detection_pieces
from bodyfit.session.request import Request, gather
from bodyfit.session.workers import Workers

FRAMES = 6
SIZE = 300


class Here(Workers):
    def _run(self, task, arguments, advance):
        return task(*arguments)


class DotFinder:
    """A red dot is the subject's pelvis, a green one a bystander's, and a blue one a wrist."""

    def __init__(self, fail_at=None):
        self.calls = []
        self.fail_at = fail_at

    def pose(self, picture, track=None):
        self.calls.append("pose" if track else "search")
        if self.calls.count("pose") == self.fail_at:
            raise KeyboardInterrupt
        for channel in (1, 0):
            dot = self._dot(picture, channel)
            if dot is not None:
                spread = np.c_[np.arange(len(BLAZEPOSE)) % 2 * 2 - 1, np.arange(len(BLAZEPOSE)) - 16]
                return np.c_[dot + (0.6, 2) * spread, np.ones(len(BLAZEPOSE))]
        return None

    def hand(self, picture, track):
        self.calls.append("hand")
        dot = self._dot(picture, 2, nearest=True)
        return None if dot is None else (dot + np.outer(np.arange(21), [0, -3]), float(track == "left"))

    def forget(self, track):
        pass

    @staticmethod
    def _dot(picture, channel, nearest=False):
        pixels = np.argwhere(picture[..., channel].astype(int) - np.delete(picture, channel, 2).max(2) > 100)[:, ::-1]
        if nearest and len(pixels):
            pixels = pixels[np.linalg.norm(pixels - pixels[np.linalg.norm(pixels - 112, axis=1).argmin()], axis=1) < 50]
        return pixels.mean(0) if len(pixels) else None


@pytest.fixture
def scene(tmp_path, monkeypatch):
    take, truth = simulated("squat")
    rig = Rig(take.views.cameras, take.views.camera_names, np.zeros(4))
    small = crop_camera(rig.cameras, np.zeros(2), 1 / 3, (SIZE, SIZE))
    pixels = project(small, truth.joints[:FRAMES, [0, 20, 21]])
    for camera, frame in np.ndindex(4, FRAMES):
        picture = Image.new("RGB", (SIZE, SIZE), "grey")
        for at, colour in zip(
            [*pixels[frame, camera], (25, 200)], ("red", "blue", "blue", "lime" if camera == 0 else "grey"), strict=True
        ):
            ImageDraw.Draw(picture).circle(tuple(at), 2, colour)
        (tmp_path / f"cam{camera + 1}").mkdir(exist_ok=True)
        picture.save(tmp_path / f"cam{camera + 1}/{frame}.png")
    monkeypatch.setattr(mediapipe_detector, "find_models", lambda _: None)
    monkeypatch.setattr(detection_pieces, "PIECE_LENGTH", 3)

    def run(finder, **options):
        monkeypatch.setattr(mediapipe_detector, "open_networks", contextmanager(lambda _: (yield finder)))
        job = detecting.Detection(
            tuple(sorted(tmp_path.glob("cam*")))[::-1], tmp_path / "k.npz", rig, fps=50, **options
        )
        detecting.detect(job, Here(1), Progress())
        assert job.is_done()
        return read_keypoints(job.path)

    return run, pixels[:, ::-1].swapaxes(0, 1), take


def test_the_subject_is_followed_past_a_bystander_and_a_run_resumes(scene, tmp_path):
    run, pixels, _ = scene
    with pytest.raises(KeyboardInterrupt):
        run(DotFinder(fail_at=10))
    file = run(resumed := DotFinder())
    assert (resumed.calls.count("search"), resumed.calls.count("pose") <= 4 * FRAMES - 9) == (0, True)
    assert (file.views, file.sizes.tolist()) == (("cam4", "cam3", "cam2", "cam1"), [[SIZE, SIZE]] * 4)
    np.testing.assert_allclose(file.keypoints[:, :, 16, :2], pixels[:, :, 0], atol=2.5)
    assert not list(tmp_path.glob(".k-*"))


def test_with_several_people_everyone_is_followed(scene):
    run, pixels, _ = scene
    keypoints = run(DotFinder(), people=lambda: 2).keypoints
    assert (keypoints[..., 2].any(-1).sum(-1) == np.c_[[1, 1, 1, 2]]).all()
    np.testing.assert_allclose(
        keypoints[3, :, :, 16, :2], np.stack([[(25, 200)] * FRAMES, pixels[3, :, 0]], 1), atol=2.5
    )


def test_markers_aim_at_the_hands_with_no_body_network_at_a_lower_rate(scene):
    run, pixels, take = scene
    file = run(finder := DotFinder(), subject_track=lambda: SubjectTrack.of_markers(take.markers, 50), rate=25)
    assert (set(finder.calls), file.fps.tolist(), file.stride.tolist()) == ({"hand"}, [25] * 4, [2] * 4)
    wrists = file.keypoints[:, :, [33, 54]]
    assert (wrists[..., 2] > 0).mean() > 0.7
    assert np.median(np.linalg.norm(wrists[..., :2] - pixels[:, ::2, 1:], axis=-1)[wrists[..., 2] > 0]) < 1.5


def test_folders_of_images_are_a_takes_videos(scene, tmp_path):
    ((source, _),) = gather(Request(inputs=(tmp_path,)))
    assert view_names(source.videos) == ("cam1", "cam2", "cam3", "cam4")
    with pytest.raises(bodyfit.InputError, match="no camera calibration"):
        bodyfit.fit(tmp_path)


@pytest.fixture
def model_site(tmp_path, monkeypatch):
    """A local server that stands in for Google's, with the hashes of what it serves. Yields its folder."""
    site = tmp_path / "site"
    for name, published in models.PUBLISHED.items():
        path = site / published.folder / name
        path.parent.mkdir(parents=True)
        zipfile.ZipFile(path, "w").close()
        monkeypatch.setitem(models.PUBLISHED, name, published._replace(sha256=sha256(path.read_bytes()).hexdigest()))
    monkeypatch.setattr(models, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("BODYFIT_MODELS", raising=False)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(models, "ADDRESS", f"http://127.0.0.1:{server.server_port}")
        yield site
        server.shutdown()


def test_models_are_downloaded_once_or_their_absence_is_explained(model_site, monkeypatch):
    found = models.find_models(Progress())
    shutil.rmtree(model_site)
    assert models.find_models(Progress()) == found
    found.hand.unlink()
    with pytest.raises(bodyfit.InputError, match="BODYFIT_MODELS"):
        models.find_models(Progress())
    monkeypatch.setenv("BODYFIT_MODELS", str(found.pose.parent))
    with pytest.raises(bodyfit.InputError, match=r"hand_landmarker\.task: there is no such model"):
        models.find_models(Progress())


def test_a_model_with_another_hash_is_used_only_from_the_users_own_folder(model_site, monkeypatch):
    def alter(path):
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("other", "weights")

    found = models.find_models(Progress())
    published = found.hand.read_bytes()
    alter(found.hand)
    assert models.find_models(Progress()).hand.read_bytes() == published
    alter(found.hand)
    alter(next(model_site.rglob("hand_landmarker.task")))
    with pytest.raises(bodyfit.InputError, match="SHA-256"):
        models.find_models(Progress())
    monkeypatch.setenv("BODYFIT_MODELS", str(found.hand.parent))
    assert models.find_models(Progress()).hand.read_bytes() != published


@pytest.mark.parametrize("release", ["0.10.21", "0.10.35", "0.10.33.post1", "1.5.0"])
def test_an_unchecked_mediapipe_is_refused_before_it_is_imported(release, tmp_path, monkeypatch):
    (tmp_path / f"mediapipe-{release}.dist-info").mkdir()
    (tmp_path / f"mediapipe-{release}.dist-info/METADATA").write_text(f"Name: mediapipe\nVersion: {release}\n")
    (tmp_path / "mediapipe.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mediapipe", raising=False)
    with pytest.raises(bodyfit.InputError, match=rf"{release} .*pip install mediapipe==0\.10\.33"):
        import_mediapipe()
    monkeypatch.setattr(mediapipe_detector, "find_models", lambda _: pytest.fail("the models were sought"))
    with pytest.raises(bodyfit.InputError, match=release):
        mediapipe_detector.MediaPipeDetector.load(Progress())


def test_mediapipes_detections_keep_the_key_that_release_0_3_0_gave_them(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"frames")
    job = detecting.Detection((tmp_path / "a.mp4",), tmp_path / "k.npz", inputs=("abc", "None"), rate=15.0)
    assert job.key == "f507a0f568e66719"


def test_the_video_extra_admits_only_checked_releases_of_mediapipe():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    (requirement,) = [Requirement(line) for line in project["optional-dependencies"]["video"] if "mediapipe" in line]
    releases = [f"{minor}.{patch}" for minor in ("0.9", "0.10", "0.11", "1.0") for patch in range(100)]
    assert tuple(requirement.specifier.filter(releases)) == CHECKED_RELEASES


def test_real_videos_are_fitted_in_one_command_past_the_bystanders(data, tmp_path, monkeypatch):
    if not (data.parent / "models").is_dir():
        pytest.skip("MediaPipe's models are not beside the recordings")
    monkeypatch.setenv("BODYFIT_MODELS", str(data.parent / "models"))
    folder = data / "video/pose2sim_single"
    options = {"videos": sorted(folder.glob("*.mp4")), "cameras": folder / "Calib.qca.txt", "detection_rate": 10}
    (outcome,) = bodyfit.fit_session((), tmp_path, **options)
    fit = outcome.load()
    assert (len(fit), fit.fps, fit.up_axis) == (pytest.approx(100, abs=3), 60, "+z")
    assert max(outcome.quality.body_reprojection_px, outcome.quality.hand_reprojection_px) < 14
    assert (
        np.linalg.norm(fit.joints[:, 0] - read_rig(options["cameras"]).cameras.positions[:, None], axis=-1).max() < 4.3
    )
    assert [again.state for again in bodyfit.fit_session((), tmp_path, **options)] == ["up to date"]

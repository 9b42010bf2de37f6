"""A user's own detector, on videos in which each joint is a dot of its own colour."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import simulated

import bodyfit
from bodyfit.body.keypoint_sets import KEYPOINT_SETS
from bodyfit.body.skeleton import JOINT
from bodyfit.capture.rig import Rig
from bodyfit.detection.checks import check_people, identity_of
from bodyfit.detection.people import CORE
from bodyfit.geometry.image_grids import crop_camera
from bodyfit.geometry.projection import project
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import read_keypoints

FRAMES = 16
DROPPED = range(5, 9)
"""By the second camera."""
SIZE = 450


class Dots(bodyfit.Detector):
    keypoint_names = CORE

    def __init__(self, name="dots"):
        self.name = name
        self.threads = []
        self.lock = threading.Lock()  # Like a GPU session, it can't be pickled.

    def detect(self, image):
        self.threads.append(threading.current_thread())
        person = np.full((len(CORE), 3), np.nan)
        for y, x in np.argwhere(image[..., 0]):
            person[image[y, x, 0] - 1] = (x, y, 1)
        return person[None]


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """Its folder, its videos, the dots' pixels (C, T, N, 2) and the true joints."""
    folder = tmp_path_factory.mktemp("dots") / "squat"
    recorded, truth = simulated("squat")
    cameras = crop_camera(recorded.views.cameras, np.zeros(2), 1 / 2, (SIZE, SIZE))._replace(size=np.full((4, 2), SIZE))
    write_rig(folder / "cameras.toml", Rig(cameras, recorded.views.camera_names, np.zeros(4)))
    joints = truth.joints[30 : 30 + FRAMES, [JOINT[name] for name in CORE]]
    pixels = project(cameras, joints).round().astype(int).swapaxes(0, 1)
    videos = [folder / f"{name}.mov" for name in recorded.views.camera_names]
    for camera, path in enumerate(videos):
        with av.open(path, "w") as container:
            stream = container.add_stream("png", 50)
            stream.cctx.width = SIZE
            stream.cctx.height = SIZE
            stream.cctx.pix_fmt = "rgb24"
            for number in sorted(set(range(FRAMES)) - set(DROPPED if camera == 1 else ())):
                image = np.zeros((SIZE, SIZE, 3), np.uint8)
                image[pixels[camera, number, :, 1], pixels[camera, number, :, 0], 0] = 1 + np.arange(len(CORE))
                frame = av.VideoFrame.from_ndarray(image, format="rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return folder, videos, pixels, joints


def test_keypoints_are_stored_in_step_and_for_one_detector_only(take, tmp_path):
    _, videos, pixels, _ = take
    path = tmp_path / "k.npz"
    detector = Dots()
    bodyfit.detect(videos, path, detector=detector)
    file = read_keypoints(path)
    assert (file.names, file.fps.tolist()) == (CORE, [50] * 4)
    assert detector.threads == [threading.current_thread()] * (4 * FRAMES - len(DROPPED))
    seen = file.keypoints[..., 2] > 0
    assert np.argwhere(~seen.any(2)).tolist() == [[1, frame] for frame in DROPPED]
    np.testing.assert_array_equal(file.keypoints[seen][:, :2], pixels[seen])
    for other, detects_again in ((Dots(), False), (Dots("other weights"), True)):
        bodyfit.detect(videos, path, detector=other)
        assert bool(other.threads) == detects_again


def test_a_take_is_fitted_from_its_keypoints(take, tmp_path):
    folder, _, _, joints = take
    fit = bodyfit.fit(folder, tmp_path, detector=Dots(), jobs=1)
    assert np.linalg.norm(fit.joints[:, [JOINT[name] for name in CORE]] - joints, axis=-1).mean() < 0.02
    again = Dots()
    assert [outcome.state for outcome in bodyfit.fit_session(folder, tmp_path, detector=again)] == ["up to date"]
    assert not again.threads


def test_a_scripts_own_class_runs_in_workers_without_mediapipe_or_opencv(take, tmp_path):
    for module in ("mediapipe", "cv2"):
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    (tmp_path / "script.py").write_text(
        "import os, sys, bodyfit\n"
        "class Mine:\n"
        "    name = 'mine'\n"
        "    keypoint_names = ['Left Knee', 'tail']\n"
        "    parallel = True\n"
        "    def detect(self, image):\n"
        "        return [[os.getpid() != MAIN, 9, 1], [5, 5, 1]]\n"
        "MAIN = os.getpid()\n"
        "bodyfit.detect(sys.argv[1], 'k.npz', detector=Mine(), jobs=1)\n"
    )
    subprocess.run([sys.executable, "script.py", take[1][0]], cwd=tmp_path, check=True)
    file = read_keypoints(tmp_path / "k.npz")
    assert (file.names, file.keypoints[0, -1, 0].tolist()) == (("left_knee", "tail"), [1, 9, 1])


def detector_with(output=None, **members):
    defaults = {"name": "mine", "keypoint_names": "coco_17", "detect": lambda self, image: output}
    return type("Mine", (), defaults | members)()


def test_identity_follows_the_code_but_not_where_it_stands():
    first = detector_with(detect=lambda self, image: image[0] + 1)
    same = detector_with(detect=lambda self, image: image[0] + 1)
    corrected = detector_with(detect=lambda self, image: image[0] + 2)
    assert identity_of(first) == identity_of(same) != identity_of(corrected)


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        (Dots, r"instance .* Dots\(\)"),
        ("rtmpose", "str is not a detector"),
        (detector_with(name=None), "Mine needs a `name`"),
        (detector_with(keypoint_names="coco17"), "Did you mean coco_17"),
        (detector_with(keypoint_names=17), "must be the name of a set"),
        (detector_with(keypoint_names=["nose", "Nose"]), "'nose' 2 times"),
        (detector_with(keypoint_names=["l_knee"]), "Did you mean left_knee"),
        (detector_with(np.ones((1, 17, 2))), r"\(1, 17, 2\).*\(people, 17, 3\)"),
        (detector_with(np.ones((1, 26, 3))), r"\(1, 26, 3\).*\(people, 17, 3\)"),
        (detector_with((np.ones((1, 17, 2)), np.ones((1, 17)))), "a tuple that is not one array"),
        (detector_with({"keypoints": []}), "a dict that is not one array"),
        (detector_with([]), "nobody was found"),
        (detector_with(follow=lambda self, images, aim: [None]), "once for each image"),
    ],
)
def test_a_faulty_detector_is_told_what_to_change(detector, message, take, tmp_path):
    with pytest.raises(bodyfit.InputError, match=message):
        bodyfit.detect(take[1][:1], tmp_path / "k.npz", detector=detector)
    assert not (tmp_path / "k.npz").exists()


def test_the_surest_of_a_large_crowd_are_kept():
    crowd = np.arange(12.0)[:, None, None] * np.ones((17, 3))
    assert check_people(detector_with(), crowd, 17)[:, 0, 0].tolist() == list(range(11, 3, -1))


def test_the_manuals_example_detects_and_its_sets_are_the_known_ones(take, tmp_path):
    page = (Path(__file__).parents[1] / "docs/detectors.md").read_text()
    example = {}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], example)
    detector = example["LabDetector"](lambda _: (np.full((2, 26, 2), 7), np.ones((2, 26))), "weights")
    bodyfit.detect(take[1][:1], tmp_path / "k.npz", detector=detector, detection_rate=25)
    assert read_keypoints(tmp_path / "k.npz").keypoints.shape == (1, FRAMES // 2, 2, 26, 3)
    for name, points in KEYPOINT_SETS.items():
        assert re.search(rf"`{name}`.* \| {len(points)} \|", page)

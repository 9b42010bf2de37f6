"""Reading and writing video, against OpenCV and against pictures that show their own number."""

import http.server
import threading
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from bodyfit.capture.errors import InputError
from bodyfit.io.keypoint_clocks import place_on_video_clocks
from bodyfit.io.video import Footage
from bodyfit.io.video_files import write_video
from bodyfit.session.detecting import Detection


def film(path, frames=range(60), codec="libx264", rotation=0):
    """At 30 Hz, with B-frames. The right half of each picture is as bright as four times its frame."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 30, {"g": "10", "bf": "2"})
        stream.cctx.width = 64
        stream.cctx.height = 48
        stream.set_display_rotation(rotation)
        for number in frames:
            pixels = np.full((48, 64, 3), 4 * number, np.uint8)
            pixels[:16, :32] = (200, 30, 90)
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_seeking_gives_what_reading_does(footage, frames):
    read = dict(footage.pictures(range(footage.count)))
    for frame in frames:
        np.testing.assert_array_equal(dict(footage.pictures([frame]))[frame], read[frame])


@pytest.mark.parametrize(
    ("name", "codec", "rotation"),
    [
        ("a.mp4", "libx264", 0),
        ("a.mkv", "libx264", 0),
        ("a.avi", "libx264", 0),
        ("a.avi", "mpeg4", 0),
        ("a.mpg", "mpeg2video", 0),
        ("a.mov", "libx264", -90),
        ("a.mov", "libx264", 180),
    ],
)
def test_a_constant_rate_video_is_read_as_opencv_reads_it(name, codec, rotation, tmp_path):
    footage = Footage.of(film(tmp_path / name, codec=codec, rotation=rotation))
    assert (footage.count, footage.fps, footage.size) == (60, 30, (48, 64) if rotation == -90 else (64, 48))
    capture = cv2.VideoCapture(str(footage.path))
    theirs = [capture.read()[1][..., ::-1] for _ in range(60)]
    np.testing.assert_allclose([picture for _, picture in footage.pictures(range(99))], theirs, atol=1)
    assert_seeking_gives_what_reading_does(footage, range(60))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_frames_keep_their_times_when_others_are_dropped(name, tmp_path):
    taken = [*range(20), *range(26, 40), *range(40, 61, 2)]
    footage = Footage.of(film(tmp_path / name, taken))
    assert (footage.count, footage.fps) == (61, pytest.approx(30, abs=0.1))
    np.testing.assert_allclose(footage.timestamps, np.array(taken) / 30, atol=1e-3)
    assert np.flatnonzero(footage.has_pictures(range(61))).tolist() == taken
    shown = [picture[30:, 40:].mean() / 4 for _, picture in footage.pictures(taken)]
    np.testing.assert_allclose(shown, taken, atol=0.8)
    assert_seeking_gives_what_reading_does(footage, range(61))
    by_picture = np.reshape(taken, (1, -1, 1, 1, 1)) + np.ones(3)
    by_frame = place_on_video_clocks(by_picture, [footage])[0, :, 0, 0, 0]
    assert by_frame.tolist() == [frame + 1 if frame in taken else 0 for frame in range(61)]


def test_keypoints_are_moved_from_their_pictures_moments_to_their_frames(tmp_path):
    """A phone that slows from 30 to 24 Hz in dim light. Someone runs across the image at 20 px a frame."""
    taken = np.r_[0:30, 30:50:1.25]
    footage = replace(Footage.of(film(tmp_path / "a.mp4", range(len(taken)))), picture_frames=taken)
    person = np.array([[0, 0, 1], [10, 300, 1]])
    by_picture = person + 20 * taken[:, None, None] * (1, 0, 0)
    by_frame = place_on_video_clocks(by_picture[None, :, None], [footage])[0, :-1, 0]
    np.testing.assert_allclose(by_frame, person + 20 * np.arange(49)[:, None, None] * (1, 0, 0), atol=1e-6)


@pytest.mark.parametrize(("taken", "is_in_step"), [(range(20), True), ([*range(8), *range(12, 20)], False)])
def test_detections_that_counted_pictures_stay_valid_only_at_a_constant_rate(taken, is_in_step, tmp_path):
    job = Detection((film(tmp_path / "a.mp4", taken),), tmp_path / "k.npz")
    np.savez(job.path, key=job.key)
    assert job.is_done() == is_in_step
    np.savez(job.path, key=job.key, sampling="timestamps")
    assert job.is_done()


@pytest.mark.parametrize(("name", "pictures"), [("drop6.mp4", 594), ("vfr.mp4", 540)])
def test_real_irregular_videos_are_put_on_their_own_clock(name, pictures, data):
    footage = Footage.of(data / "formats" / name)
    assert (footage.fps, footage.count, len(footage.timestamps)) == (30, 600, pictures)
    assert_seeking_gives_what_reading_does(footage, range(0, 600, 37))


def test_a_written_video_is_read_frame_for_frame(tmp_path):
    write_video(tmp_path / "a.webm", (Image.new("RGB", (64, 48), (frame, 128, 0)) for frame in range(250)), 25)
    footage = Footage.of(tmp_path / "a.webm")
    assert (footage.size, footage.count, footage.fps) == ((64, 48), 250, 25)
    reds = {frame: picture[..., 0].mean() for frame, picture in footage.pictures([240, 20, 999])}
    assert reds == pytest.approx({20: 20, 240: 240}, abs=4)
    (tmp_path / "b.mp4").write_bytes(b"no video")
    with pytest.raises(InputError, match=r"b\.mp4"):
        Footage.of(tmp_path / "b.mp4")


def test_a_video_in_an_unknown_codec_is_refused(tmp_path):
    path = film(tmp_path / "a.mkv")
    path.write_bytes(path.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_MPEG4/ISO/XYZ"))
    with pytest.raises(InputError, match=r"a\.mkv: .*convert it to H\.264"):
        Footage.of(path)


def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, monkeypatch):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    film(tmp_path / "other.ts")
    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
        files = {
            "list.mp4": "ffconcat version 1.0\nfile other.ts\n",
            "local.m3u8": playlist.format("other.ts"),
            "remote.m3u8": playlist.format(f"http://127.0.0.1:{server.server_port}/other.ts"),
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(InputError, match="not a video"):
                Footage.of(tmp_path / name)
        server.shutdown()
    assert not requests

"""What a C3D file holds besides its markers is kept when they are written again. ezc3d is the judge."""

import ezc3d
import numpy as np
import pytest

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import Markers
from bodyfit.io.c3d import read_c3d, write_c3d
from bodyfit.io.c3d_events import Event, read_events
from bodyfit.io.c3d_file import read_c3d_file

LAYOUT = {"POINT": ("FRAMES", "DATA_START", "SCALE", "LABELS", "DESCRIPTIONS", "UNITS")}
"""The parameters that may differ when all points are written again."""


def opened(path):
    return ezc3d.c3d(str(path), extract_forceplat_data=True)


def events_of(file):
    """Seconds after the file's first frame, by label and context."""
    group = file["parameters"]["EVENT"]
    header = file["header"]["points"]
    times = np.array([60, 1]) @ group["TIMES"]["value"] - header["first_frame"] / header["frame_rate"]
    return list(zip(group["LABELS"]["value"], group["CONTEXTS"]["value"], times.round(4).tolist(), strict=True))


def save_lab_file(path, markers, fps=100, unit="mm"):
    """With a force plate at ten times the rate, two events and a group of the lab's own. It begins at frame 201."""
    per_metre = {"mm": 1000, "m": 1}[unit]
    file = ezc3d.c3d()
    file["parameters"]["POINT"]["RATE"]["value"] = [fps]
    file["parameters"]["POINT"]["UNITS"]["value"] = [unit]
    file["parameters"]["POINT"]["LABELS"]["value"] = list(markers.labels)
    file["parameters"]["ANALOG"]["RATE"]["value"] = [10 * fps]
    file["parameters"]["ANALOG"]["LABELS"]["value"] = ["Fx", "Fy", "Fz", "Mx", "My", "Mz"]
    file["header"]["points"]["first_frame"] = 200
    file["data"]["points"] = per_metre * markers.positions.T.astype(float)
    seconds = np.arange(10 * len(markers.positions)) / (10 * fps)
    file["data"]["analogs"] = (500 + 100 * np.sin(np.outer(np.arange(1, 7), 3 * seconds)))[None]
    corners = np.array([[0.6, 0.4, 0], [0, 0.4, 0], [0, 0, 0], [0.6, 0, 0]]).T[..., None]
    plate = {"USED": [1], "TYPE": [2], "ZERO": [1, 10], "CHANNEL": np.arange(1, 7)[:, None]}
    for name, value in (plate | {"CORNERS": per_metre * corners, "ORIGIN": np.zeros((3, 1))}).items():
        file["parameters"]["FORCE_PLATFORM"][name]["value"] = np.array(value)
    file.add_parameter("PROCESSING", "Bodymass", 71.5)
    file.add_event([0, 200 / fps + 0.1], "Left", "Foot Strike")
    file.add_event([0, 200 / fps + 0.5], "Right", "Foot Off")
    file.write(str(path))
    return path


@pytest.fixture
def markers(rng):
    return Markers(tuple("ABCDE"), (rng.normal(size=(5, 3)) + np.linspace(0, 1, 100)[:, None, None]).astype(np.float32))


@pytest.mark.parametrize("unit", ["mm", "m"])
def test_a_cut_keeps_the_plates_and_events_in_step(tmp_path, markers, unit):
    original = save_lab_file(tmp_path / "lab.c3d", markers, unit=unit)
    added = [Event("Foot Off", "Right", 0.1), Event("Foot Off", "Left", 0.3)]
    write_c3d(tmp_path / "cut.c3d", markers.at(slice(30, 80)), 100, 231, original=original, events=added)
    before = opened(original)
    after = opened(tmp_path / "cut.c3d")
    np.testing.assert_array_equal(after["data"]["analogs"], before["data"]["analogs"][..., 300:800])
    np.testing.assert_allclose(after["data"]["points"], before["data"]["points"][..., 30:80], rtol=1e-6)
    for key in ("force", "center_of_pressure"):
        np.testing.assert_array_equal(after["data"]["platform"][0][key], before["data"]["platform"][0][key][:, 300:800])
    assert events_of(after) == [("Foot Off", "Right", 0.2), ("Foot Off", "Left", 0.3)]
    assert after["parameters"]["PROCESSING"]["Bodymass"]["value"] == [71.5]
    assert after["parameters"]["FORCE_PLATFORM"]["ZERO"]["value"].tolist() == [0, 0]  # Its frames were cut.


@pytest.mark.parametrize(("fps", "analog_rate"), [(50, 1000), (30, 1020), (200, 1000)])
def test_another_rate_keeps_them_in_step_too(tmp_path, markers, fps, analog_rate):
    original = save_lab_file(tmp_path / "lab.c3d", markers)
    rows = np.arange(5, 95, 100 / fps).round().astype(int)
    write_c3d(tmp_path / "a.c3d", markers.at(rows), fps, 206, original=original)
    after = opened(tmp_path / "a.c3d")
    assert after["header"]["analogs"]["frame_rate"] == analog_rate
    force = after["data"]["analogs"][0, 2]
    np.testing.assert_allclose(force, 500 + 100 * np.sin(9 * (0.05 + np.arange(len(force)) / analog_rate)), atol=0.01)
    assert events_of(after) == [("Foot Strike", "Left", 0.05), ("Foot Off", "Right", 0.45)]


def test_mirrored_markers_take_their_plates_along_and_another_recording_is_refused(tmp_path, markers):
    original = save_lab_file(tmp_path / "lab.c3d", markers)
    write_c3d(tmp_path / "a.c3d", Markers(markers.labels, markers.positions * (1, -1, 1)), 100, 201, original=original)
    assert opened(tmp_path / "a.c3d")["data"]["platform"][0]["corners"][:, 0].tolist() == [600, -400, 0]
    with pytest.raises(InputError, match=r"lab\.c3d.*markers that were fitted"):
        write_c3d(tmp_path / "b.c3d", Markers(markers.labels, markers.positions + 9), 100, 201, original=original)
    with pytest.raises(InputError, match=r"lab\.c3d.*frames that were fitted"):
        write_c3d(tmp_path / "b.c3d", markers, 100, 202, original=original)


def test_a_long_walks_events_go_on_in_further_lists(tmp_path, markers):
    events = [Event("Foot Strike", ("Left", "Right")[n % 2], n / 4, icon=1) for n in range(2400)]
    write_c3d(tmp_path / "a.c3d", markers, 100, events=events)
    assert read_events(read_c3d_file(tmp_path / "a.c3d").parameters) == events
    parameters = ezc3d.c3d(str(tmp_path / "a.c3d"))["parameters"]
    assert parameters["EVENT"]["TIMES2"]["value"][:, 0].tolist() == [1, 3.75]
    assert parameters["EVENT_CONTEXT"]["LABELS"]["value"] == ["Left", "Right"]


@pytest.mark.parametrize(
    "name",
    [
        "c3d_conformance/sample01/Eb015vi",
        "c3d_conformance/vendors/Sample_Jump2",
        "markers/nimble/JA1Gait35",
        "truth/known_subjects/fmc_179cm",
    ],
)
def test_a_real_file_is_kept_whole(data, tmp_path, name):
    assert_kept_whole(data / f"{name}.c3d", tmp_path / "a.c3d")


def assert_kept_whole(original, path):
    file = read_c3d(original)
    markers = Markers(file.markers.labels, file.markers.positions / 1000)
    write_c3d(path, markers, file.fps, file.first_frame, original=original)
    before = opened(original)
    after = opened(path)
    np.testing.assert_allclose(after["data"]["points"], before["data"]["points"], atol=1e-3, rtol=1e-6)
    np.testing.assert_array_equal(after["data"]["analogs"], before["data"]["analogs"])
    np.testing.assert_equal(list(map(dict, after["data"]["platform"])), list(map(dict, before["data"]["platform"])))
    np.testing.assert_equal(dict(after["header"]["events"]), dict(before["header"]["events"]))
    for group, parameters in before["parameters"].items():
        for key in parameters.keys() - LAYOUT.get(group, ()):
            np.testing.assert_equal(after["parameters"][group][key], parameters[key], f"{group}:{key}")
